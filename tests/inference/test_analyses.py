"""Limits, tests, propagation and the make-up of errors."""

import math

import numpy as np
import pytest
from cases import (
    DECAY_START,
    DECAY_T,
    DECAY_Y,
    FIVE_ERRORS,
    FIVE_X,
    FIVE_Y,
    bell,
    both_ways,
    decay,
    five_points,
    line,
    noisy,
    peak_on_slope,
    values_of,
)
from scipy import optimize, special, stats
from untraceable import number

import talweg as tw
from talweg import Covariance, Uncertainty

DESIGN = np.column_stack([np.ones(5), FIVE_X])


@pytest.mark.parametrize(("x", "limit"), [(-1, 1.412), (0, 1.960), (2, 3.656)])
@pytest.mark.parametrize("bounds", [None, {"mu": (0, None)}])
def test_cls_limits_of_a_unit_gaussian(x, limit, bounds):
    for cost in (
        tw.LeastSquares("mu", [0], [x], 1.0),
        tw.Prior(mu=(x, 1)),
        tw.Custom(f"(mu - {x})^2", "chi2"),
    ):
        assert tw.fit(cost, [1], bounds=bounds).upper_limit("mu") == pytest.approx(limit, abs=5e-4)


def test_cls_limit_of_a_count_with_an_uncertain_background():
    def profiled(s, n, mean):
        def cost(b):
            return 2 * (s + b - n + special.xlogy(n, n / (s + b))) + (b - mean) ** 2 / 4

        found = optimize.minimize_scalar(cost, bounds=(1, 50), options={"xatol": 1e-10})
        return found.fun, found.x

    def cls(s):
        background = profiled(0, 25, 20)[1]
        q, expected = profiled(s, 25, 20)[0] ** 0.5, profiled(s, background, background)[0] ** 0.5
        return stats.norm.sf(q) / stats.norm.cdf(expected - q)

    result = tw.fit(tw.Counts("s + b", [0], [25]) + tw.Prior(b=(20, 2)), {"s": 1})
    assert result.upper_limit("s", 0.9, "asymptotic") == pytest.approx(
        optimize.brentq(lambda s: cls(s) - 0.1, 6, 30), rel=1e-5
    )


@both_ways
def test_the_limit_from_events_is_that_from_fine_bins(form):
    events, mixture = peak_on_slope(0, 300), {"s": form(bell), "b": tw.shapes.exponential}
    limits = [
        tw.fit(
            cost + tw.Prior(sigma=(0.1, 0.005)), {"s": 5, "tau": 1}, fixed={"mu": 1}
        ).upper_limit("s")
        for cost in (
            tw.Unbinned(mixture, events, (0, 2)),
            tw.Binned(mixture, np.histogram(events, 1000, (0, 2))),
        )
    ]
    assert limits[0] == pytest.approx(limits[1], rel=3e-3)


def test_the_asymptotic_limit_with_no_events():
    """With n = 0 and no background, q = 2 s in the data and in the Asimov data, so CLs = 2 (1 -
    Phi(sqrt q)).
    """
    result = tw.fit(tw.Counts("s", [0], [0]), [1], bounds={"s": (0, None)})
    limit = result.upper_limit("s", method="asymptotic")
    assert limit == pytest.approx(stats.norm.ppf(0.975) ** 2 / 2)


@pytest.mark.parametrize(
    "function", ["-a/b", lambda b, a: -a / b, lambda a, b, sign=-1: sign * number(a) / b]
)
def test_propagate(function):
    result = tw.fit(five_points())
    a, b = values_of(result)
    gradient = np.array([-1 / b, a / b**2])
    assert result.propagate(function) == pytest.approx(
        (-a / b, (gradient @ result.covariance @ gradient) ** 0.5)
    )
    with pytest.raises(tw.InputError, match="no parameter 'c'"):
        result.propagate("a + c")


@both_ways
@pytest.mark.parametrize(
    "model",
    [
        line,
        lambda x, a, b: a + b * (x - x[0]),
        lambda x, a, b: a + b * np.interp(x, [0, 9], [0, 9]),
    ],
)
def test_predict(form, model):
    plain, result = tw.fit(five_points()), tw.fit(five_points(model=form(model)), [1, 1])
    x = np.array([[4.5, 1.5], [7.0, 1.0]])
    design = np.stack([np.ones_like(x), x], axis=-1)
    value, error = result.predict(x)
    assert value == pytest.approx(design @ values_of(plain))
    assert error == pytest.approx(np.sum(design @ plain.covariance * design, axis=-1) ** 0.5)
    assert result.predict(7) == pytest.approx((value[1, 0], error[1, 0]))


def test_predict_keeps_the_mean_of_the_fitted_x_or_refuses():
    def centred(x, a, b):
        return a + b * (x - x.mean())

    assert tw.fit(five_points(model=centred)).predict(9) == pytest.approx(
        tw.fit(five_points()).predict(9)
    )
    hidden = tw.fit(five_points(model=lambda x, a, b: centred(x, number(a), b)), [1, 1])
    with pytest.raises(tw.InputError, match="depends on the whole array"):
        hidden.predict(9)


def test_predict_with_timestamps_keeps_its_digits():
    far = tw.fit(tw.LeastSquares(line, FIVE_X + 1.7e9, FIVE_Y, FIVE_ERRORS))
    assert far.predict(1.7e9 + 2) == pytest.approx(tw.fit(five_points()).predict(2), rel=1e-5)
    assert far.decorrelate().pivot == pytest.approx(1.7e9 + 1.468227, abs=1e-3)


def test_predict_gives_events_per_unit_and_asks_which_part():
    events = np.random.default_rng(1).exponential(2, 100)
    cost = tw.Unbinned({"n": tw.shapes.exponential}, events, (0, np.inf))
    density = 100 / events.mean()
    assert tw.fit(cost, {"tau": 1}).predict(0) == pytest.approx((density, density * 0.02**0.5))
    both = tw.fit(cost + five_points(), {"tau": 1, "a": 1, "b": 1})
    assert both.predict(0, part=1)[0] == pytest.approx(1.460139333)
    with pytest.raises(tw.InputError, match="part=1 for LeastSquares"):
        both.predict(0)


def test_decorrelate():
    result = tw.fit(five_points())
    found = result.decorrelate()
    assert found.pivot == pytest.approx(1.468227424749, abs=1e-9)
    assert found.combinations @ result.covariance @ found.combinations.T == pytest.approx(
        np.diag(found.errors**2), abs=1e-15
    )
    assert found.values == pytest.approx(found.combinations @ values_of(result))


@pytest.mark.parametrize("dense", [False, True])
def test_budget(dense):
    smooth = 0.02 * np.exp(-abs(FIVE_X - FIVE_X[:, None]))
    yerr = Uncertainty(FIVE_ERRORS, name="reading") + Uncertainty(0.2, correlation=1, name="zero")
    matrices = {
        "reading": np.diag([*FIVE_ERRORS**2, 0]),
        "zero": np.pad(np.full((5, 5), 0.04), (0, 1)),
        "prior on b": np.diag([0] * 5 + [0.01]),
    }
    if dense:
        yerr, matrices["drift"] = yerr + Covariance(smooth, name="drift"), np.pad(smooth, (0, 1))
    design, weight = np.vstack([DESIGN, [0, 1]]), np.linalg.inv(sum(matrices.values()))
    estimator = np.linalg.solve(design.T @ weight @ design, design.T @ weight)
    budget = tw.fit(five_points(yerr) + tw.Prior(b=(0.5, 0.1))).budget()
    for row, name in zip(estimator, "ab", strict=True):
        assert budget[name] == pytest.approx(
            {source: abs(row @ matrix @ row) ** 0.5 for source, matrix in matrices.items()},
            abs=1e-8,
        )


def test_budget_with_x_errors_adds_up():
    result = tw.fit(tw.LeastSquares(line, FIVE_X, FIVE_Y, 0.3, 0.4), [1, 1])
    shares = result.budget()["b"]
    assert math.hypot(*shares.values()) == pytest.approx(result.errors["b"])
    assert shares["xerr"] / shares["yerr"] == pytest.approx(0.4 * result.values["b"] / 0.3)


def test_fisher_bound():
    result = tw.fit(tw.LeastSquares(decay, DECAY_T, DECAY_Y), DECAY_START)
    assert result.fisher_bound() == pytest.approx(result.covariance, rel=1e-5)

    result = tw.fit(
        tw.Unbinned(tw.shapes.lorentz, np.random.default_rng(1).standard_cauchy(200), (None, None)),
        [0, 1],
    )
    assert result.fisher_bound() == pytest.approx(
        2 * result.values["gamma"] ** 2 / 200 * np.eye(2), abs=1e-8
    )

    counts = np.array([3, 9, 6, 15, 11])
    result = tw.fit(tw.Counts(line, FIVE_X, counts), [1, 1])
    assert result.fisher_bound() == pytest.approx(
        np.linalg.inv(DESIGN.T / (DESIGN @ values_of(result)) @ DESIGN)
    )


@pytest.mark.parametrize("yerr", [FIVE_ERRORS, None])
def test_compare_matches_the_test_of_one_parameter(yerr):
    simple, full = tw.fit(five_points(yerr, "a")), tw.fit(five_points(yerr))
    comparison, single = tw.compare(simple, full), full.test("b", 0)
    assert (comparison.statistic, comparison.ndf) == (pytest.approx(single.statistic**2), 1)
    assert (comparison.pvalue, comparison.significance) == pytest.approx(
        (single.pvalue, single.significance)
    )
    expected = (
        stats.linregress(FIVE_X, FIVE_Y).pvalue
        if yerr is None
        else 2 * stats.norm.sf(0.447730932477 / 0.095164148546)
    )
    assert single.pvalue == pytest.approx(expected)


def test_a_significance_beyond_the_smallest_double():
    x = np.arange(100.0)
    y = noisy(line, x, (0, 1), 1)
    simple, full = (tw.fit(tw.LeastSquares(model, x, y, 1.0)) for model in ("a", line))
    assert tw.compare(simple, full).significance == pytest.approx(
        full.test("b").statistic, rel=1e-6
    )


def test_compare_refuses_what_is_not_nested():
    full = tw.fit(five_points())
    with pytest.raises(tw.InputError, match="more free parameters"):
        tw.compare(full, tw.fit(five_points(model="a")))
    with pytest.raises(tw.InputError, match="same data"):
        tw.compare(tw.fit(tw.LeastSquares("a", FIVE_X, FIVE_Y + 1, FIVE_ERRORS)), full)
    with pytest.raises(tw.InputError, match="same data"):
        tw.compare(tw.fit(five_points(0.1, "a")), full)
    with pytest.raises(tw.FitError, match="fits worse"):
        tw.compare(full, tw.fit(five_points(model="a*sin(9*x) + b*sin(7*x) + c/x^9")))


def test_with_every_parameter_fixed_no_source_has_a_share():
    assert tw.fit(five_points(), fixed={"a": 1, "b": 1}).budget() == {"a": {}, "b": {}}


@pytest.mark.parametrize("extra", [0.0, tw.Covariance(0.01 * np.eye(12))])
def test_a_comparison_takes_relative_errors_from_the_full_fit(extra):
    x = np.linspace(0, 5, 12)
    y = (1 + 2 * x) * np.random.default_rng(3).normal(1, 0.2, 12)
    cost = tw.LeastSquares("a + b*x", x, y, tw.Uncertainty(0.2, relative=True) + extra)
    full = tw.fit(cost)
    found = tw.compare(tw.fit(cost, fixed={"a": 1}), full)
    assert found.statistic == pytest.approx(((full.values["a"] - 1) / full.errors["a"]) ** 2, 1e-4)


def test_fits_with_equal_covariances_can_be_compared():
    x, matrix = np.arange(4.0), np.eye(4) + 0.5
    fits = [tw.fit(tw.LeastSquares(f, x, x**2, tw.Covariance(matrix))) for f in ("a*x", "a*x + b")]
    assert tw.compare(*fits).statistic == pytest.approx(fits[0].chi2 - fits[1].chi2)


def test_a_limit_needs_a_level_above_a_half():
    with pytest.raises(tw.InputError, match=r"cl=0\.95"):
        tw.fit(tw.LeastSquares("a*x", [1, 2], [1, 2], 1.0)).upper_limit("a", 0.05)


def test_a_test_can_leave_an_active_inequality():
    cost = tw.LeastSquares("b*x", [1.0], [0.5], 1.0)
    found = tw.fit(cost, constraints=tw.Inequality("-b")).test("b", -1)
    assert found.statistic == pytest.approx((1.5**2 - 0.5**2) ** 0.5)
