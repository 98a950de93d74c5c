"""Uncertainties of a fitted size, on simulated data."""

import numpy as np
import pytest
import statsmodels.api as sm
from interpreting import interpreted  # noqa: F401
from scipy import optimize

import talweg as tw

RANDOM = np.random.default_rng(7)
X = np.linspace(1, 10, 14)
SIGMA = RANDOM.uniform(0.1, 0.9, 14)
Y = 1 + 0.5 * X + np.hypot(SIGMA, 0.6) * RANDOM.normal(size=14)
DESIGN = sm.add_constant(X)
S = tw.Uncertainty("s")


def fitted(yerr, model="a + b*x", y=Y, xerr=None, **options):
    return tw.fit(tw.LeastSquares(model, X, y, yerr, xerr), **options)


def restricted_fit(covariance, y=Y):
    """Patterson and Thompson's estimate with dense matrices: s, the values and their covariance."""

    def at(s):
        inverse = np.linalg.inv(covariance(s))
        matrix = np.linalg.inv(DESIGN.T @ inverse @ DESIGN)
        values = matrix @ DESIGN.T @ inverse @ y
        r = y - DESIGN @ values
        logs = np.linalg.slogdet(inverse)[1] + np.linalg.slogdet(matrix)[1]
        return r @ inverse @ r - logs, values, matrix

    s = optimize.minimize_scalar(lambda s: at(s)[0], bounds=(0, 5), options={"xatol": 1e-10}).x
    return s, *at(s)[1:]


@pytest.mark.parametrize("times", [None, SIGMA])
def test_a_scale_gives_the_regression_of_statsmodels(times):
    source, weights = tw.Uncertainty("s", times=times), 1 if times is None else times**-2
    result, peer = fitted(source), sm.WLS(Y, DESIGN, weights).fit()
    assert list(result.values.values()) == pytest.approx([*peer.params, peer.scale**0.5])
    assert list(result.errors.values()) == pytest.approx([*peer.bse, (peer.scale / 24) ** 0.5])
    assert (result.ndf, result.pvalue, result.chi2) == (12, None, pytest.approx(12))
    assert result.interval("b", 0.95) == pytest.approx(peer.conf_int()[1], rel=1e-4)
    assert result.test("a").pvalue == pytest.approx(peer.pvalues[0], rel=1e-4)
    assert result.interval("a + 3*b", 0.95) == pytest.approx(
        peer.t_test([1, 3]).conf_int()[0], rel=1e-4
    )
    assert tw.compare(fitted(source, "a"), result).pvalue == pytest.approx(peer.f_pvalue, rel=1e-4)
    assert result.aic == pytest.approx(peer.aic + 2)
    assert result.r_squared == pytest.approx(peer.rsquared)
    expected = peer.get_prediction(DESIGN, weights=np.ones(14) * weights).conf_int(obs=True).T
    assert np.array(result.band(X, 0.95, True)) == pytest.approx(expected, rel=1e-5)


def test_one_name_pools_the_scatter_of_several_sets():
    def fit(first, second):
        return tw.fit(
            tw.LeastSquares(first, X[:5], Y[:5], S) + tw.LeastSquares(second, X[5:], Y[5:], S)
        )

    left = np.arange(14) < 5
    peer = sm.OLS(Y, np.c_[left, left * X, ~left, ~left * X]).fit()
    apart = fit("a + b*x", "c + d*x")
    assert apart.values["s"] == pytest.approx(peer.scale**0.5)
    assert apart.errors["s"] == pytest.approx((peer.scale / 20) ** 0.5)
    assert apart.test("b").pvalue == pytest.approx(peer.pvalues[1], rel=1e-4)
    test = tw.compare(fit("a + b*x", "a + b*x"), apart)
    assert (test.statistic, test.pvalue) == pytest.approx(
        peer.compare_f_test(sm.OLS(Y, DESIGN).fit())[:2], rel=1e-4
    )


def test_separate_sizes_are_as_cautious_as_sets_without_errors():
    def fit(*errors):
        halves = slice(0, None, 2), slice(1, None, 2)
        return tw.fit(
            sum(
                tw.LeastSquares("a + b*x", X[h], Y[h], e)
                for h, e in zip(halves, errors, strict=True)
            )
        )

    named, bare = fit(S, tw.Uncertainty("t")), fit(None, None)
    assert named.interval("b", 0.95) == pytest.approx(
        bare.interval("b", 0.95), abs=0.1 * bare.errors["b"]
    )


@pytest.mark.parametrize("shift", [0.0, 0.3])
def test_an_intrinsic_scatter_is_that_of_the_restricted_likelihood(shift):
    shifts = shift * np.sin(X)
    result = fitted(SIGMA + S + tw.Uncertainty(shifts, correlation=1))
    s, values, matrix = restricted_fit(
        lambda s: np.diag(SIGMA**2 + s * s) + np.outer(shifts, shifts)
    )
    assert list(result.values.values()) == pytest.approx([*values, s], rel=1e-5)
    assert result.covariance[:2, :2] == pytest.approx(matrix, rel=1e-4)
    assert result.test("s", 0).pvalue < 0.05
    assert tw.rank(fitted(SIGMA + tw.Uncertainty(shifts, correlation=1)), result).best is result


def test_an_intrinsic_scatter_that_is_not_there_ends_at_zero():
    result, known = fitted(4 * SIGMA + S), fitted(4 * SIGMA)
    assert result.values == pytest.approx({**known.values, "s": 0})
    assert result.errors["b"] == pytest.approx(known.errors["b"])
    low, high = result.interval("s", 0.95)
    assert low == 0 < high < 3
    assert "at its bound" in result.report()


def test_a_relative_size_is_the_dispersion_of_a_gamma_regression():
    y = np.exp(1 - 0.3 * X) * (1 + 0.1 * RANDOM.normal(size=14))
    result = fitted(tw.Uncertainty("s", relative=True), "exp(a + b*x)", y)
    peer = sm.GLM(y, DESIGN, sm.families.Gamma(sm.families.links.Log())).fit(tol=1e-12)
    assert list(result.values.values()) == pytest.approx([*peer.params, peer.scale**0.5], rel=1e-5)
    assert result.errors["b"] == pytest.approx(peer.bse[1], rel=1e-4)


def test_with_errors_in_x_the_slope_is_yorks_at_that_scatter():
    result = fitted(SIGMA + S, xerr=0.5)
    s, b = result.values["s"], result.values["b"]
    assert b == pytest.approx(fitted(np.hypot(SIGMA, s), xerr=0.5).values["b"], rel=1e-5)
    expected = restricted_fit(lambda s: np.diag(SIGMA**2 + s * s + (0.5 * b) ** 2))[0]
    assert s == pytest.approx(expected, rel=0.03)


def test_it_is_a_parameter_like_any_other():
    assert fitted(S, fixed={"s": 0.7}).pvalue == pytest.approx(fitted(0.7).pvalue)
    assert fitted(S, bounds={"s": (2, 3)}).values["s"] == 2
    assert fitted(SIGMA + S, start={"s": 0}).values["s"] == pytest.approx(
        fitted(SIGMA + S).values["s"], rel=1e-4
    )
    cost = tw.LeastSquares("a + b*x", X, Y, S)
    assert tw.fit(cost + tw.Prior(s=(2, 1e-3))).values["s"] == pytest.approx(2, abs=1e-3)
    result = tw.fit(cost)
    for toys in (result.toys(300, seed=1), tw.toys(cost, 300, truth=result.values, seed=1)):
        assert np.mean(toys.values["s"] ** 2) == pytest.approx(result.values["s"] ** 2, rel=0.08)
    assert np.isfinite(result.bootstrap(20, seed=1).values["s"]).all()
    assert result.budget()["b"] == {"s": pytest.approx(result.errors["b"])}


@pytest.mark.parametrize("yerr", [S, SIGMA + S])
def test_fit_each_agrees_with_single_fits(yerr):
    sets = Y + 0.5 * RANDOM.normal(size=(12, 14))
    fits = tw.fit_each(tw.LeastSquares("a + b*x", X, sets, yerr))
    for row in (1, 10):
        single = fitted(yerr, y=sets[row])
        assert fits.values["s"][row] == pytest.approx(single.values["s"], rel=1e-4)
        assert fits.errors["b"][row] == pytest.approx(single.errors["b"], rel=1e-4)


@pytest.mark.parametrize("is_long", [False, True])
def test_a_global_fit_pools_the_size(is_long):
    sets = np.array([Y, 2 + Y[::-1] + X, Y + np.sin(X)])
    labels, x = np.repeat(range(3), 14), np.tile(X, 3)
    kept = np.arange(42) >= 3 * is_long
    peer = sm.OLS(sets.ravel()[kept], np.c_[labels[:, None] == range(3), x][kept]).fit()
    data = (x[kept], sets.ravel()[kept]) if is_long else (X, sets)
    cost = tw.LeastSquares("a + b*x", *data, S)
    result = tw.fit(cost, shared="b", by=labels[kept] if is_long else None)
    assert (result.values["s"], result.ndf) == pytest.approx((peer.scale**0.5, peer.df_resid))
    assert result.errors["a"] == pytest.approx(peer.bse[:3], rel=1e-5)
    assert result.interval("b", 0.95) == pytest.approx(peer.conf_int()[3], rel=1e-4)
    expected = peer.get_prediction([0, 1, 0, 4]).conf_int(obs=True)[0]
    assert result.band(4.0, 0.95, True, group=1) == pytest.approx(expected, rel=1e-5)
    assert result.aic == pytest.approx(peer.aic + 2)
    assert "restricted likelihood" in result.report()
    assert result.chi2 == pytest.approx(peer.df_resid)
    groups = labels[kept] if is_long else None
    bare = (tw.fit(tw.LeastSquares("a + b*x", *data), shared=each, by=groups) for each in ("b", []))
    test = tw.compare(result, tw.fit(cost, shared=[], by=groups))
    assert test.pvalue == pytest.approx(tw.compare(*bare).pvalue, rel=1e-4)


def test_a_global_fit_has_nearly_the_intrinsic_scatter_of_a_sum():
    sets = [Y, Y + np.sin(X)]
    whole = fitted(SIGMA + S, y=sets, shared="b")
    parts = (tw.LeastSquares(f"a{j} + b*x", X, y, SIGMA + S) for j, y in enumerate(sets))
    summed = tw.fit(sum(parts))
    assert whole.values["s"] == pytest.approx(summed.values["s"], abs=0.05 * summed.errors["s"])
    assert whole.errors["s"] == pytest.approx(summed.errors["s"], rel=0.03)
    assert whole.toys(3, seed=1).failed == 0


@pytest.mark.parametrize("unit", [1e-9, 1e6])
def test_a_peak_needs_no_start_in_any_unit(unit):
    x = np.linspace(0, 50, 80)
    y = unit * (5 * np.exp(-((x - 31) ** 2) / 8) + 0.3 * RANDOM.normal(size=80))
    result, bare = (
        tw.fit(tw.LeastSquares("h*exp(-(x - m)**2/(2*w**2))", x, y, e)) for e in (S, None)
    )
    assert result.interval("m", 0.95) == pytest.approx(bare.interval("m", 0.95), abs=1e-4)
    assert result.errors["h"] == pytest.approx(bare.errors["h"], rel=1e-4)


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda: tw.Uncertainty("2*s"), "times=array"),
        (lambda: tw.Uncertainty(0.1, times=SIGMA), "goes with a fitted size"),
        (lambda: tw.Uncertainty("s", correlation=1), "drawn only once"),
        (lambda: fitted("s"), r"write tw.Uncertainty\('s'\)"),
        (lambda: fitted(tw.Uncertainty("a")), "another name"),
        (lambda: fitted(0.1, xerr=S), "xerr cannot have a fitted size"),
        (lambda: fitted(tw.Covariance(np.eye(14)) + S), "covariance matrix"),
        (lambda: fitted(S, y=2 * X), "passes through all points"),
        (lambda: tw.compare(fitted(SIGMA), fitted(SIGMA + S)), "same fitted uncertainties"),
    ],
)
def test_bad_input_is_refused_with_its_mend(attempt, words):
    with pytest.raises(tw.InputError, match=words):
        attempt()
