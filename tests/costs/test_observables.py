"""Events and bins in several dimensions, against likelihoods and integrals written with SciPy."""

import pickle
import tracemalloc

import boost_histogram as bh
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import talweg as tw
from talweg import shapes

RANDOM = np.random.default_rng(0)
M = np.r_[RANDOM.normal(4, 0.5, 300), RANDOM.exponential(5, 900)]
T = np.r_[RANDOM.exponential(1.5, 300), RANDOM.exponential(0.6, 900)]
EVENTS, RANGES = {"m": M, "t": T}, {"m": (0, 10), "t": (0, 6)}
INSIDE = (M < 10) & (T < 6)
PRODUCTS = {
    "s": "gauss(m, mu, sigma)*exponential(t, tau)",
    "b": "exponential(m, fall)*exponential(t, prompt)",
}
TRUTH = {"s": 300, "b": 800, "mu": 4, "sigma": 0.5, "tau": 1.5, "fall": 5, "prompt": 0.6}
NORMAL = "exp(-((x - a)^2 - 2*rho*(x - a)*y + y^2)/(2*(1 - rho^2)))"
X, Y = RANDOM.multivariate_normal([0.2, 0], [[1, 0.6], [0.6, 1]], 1000).T


def predicted(cost, **values):
    return cost.predict(values)


def within(distribution, x, *windows):
    return distribution.pdf(x) / np.diff(distribution.cdf(windows)).sum()


@pytest.fixture(scope="module")
def result():
    return tw.fit(tw.Unbinned(PRODUCTS, EVENTS, RANGES))


@pytest.mark.parametrize(
    "signal",
    [
        PRODUCTS["s"],
        "exp(-(m - mu)^2/(2*sigma^2) - t/tau)",
        lambda x, mu, sigma, tau: (
            np.where(x[1] >= 0, shapes.gauss(x[0], mu, sigma), 0) / np.exp(x[1] / tau)
        ),
        {"m": shapes.gauss, "t": "exp(-x/tau)"},
    ],
)
def test_a_product_is_normalised_in_its_windows(signal):
    windows = [(0, 3.5), (4, 10)]
    cost = tw.Unbinned(signal, pd.DataFrame(EVENTS), {"m": windows, "t": (0, 6)})
    kept = INSIDE & ((M < 3.5) | (M > 4))
    expected = within(stats.norm(4, 0.7), M[kept], *windows) * within(
        stats.expon(0, 2), T[kept], (0, 6)
    )
    assert predicted(cost, mu=4, sigma=0.7, tau=2) == pytest.approx(expected, rel=1e-9, abs=0)


def test_a_fit_without_starts_finds_the_minimum_of_scipy_s_likelihood(result):
    def cost(s, b, mu, sigma, tau, fall, prompt):
        m, t = M[INSIDE], T[INSIDE]
        peak = within(stats.norm(mu, sigma), m, (0, 10)) * within(stats.expon(0, tau), t, (0, 6))
        rest = within(stats.expon(0, fall), m, (0, 10)) * within(stats.expon(0, prompt), t, (0, 6))
        return 2 * (s + b) - 2 * np.log(s * peak + b * rest).sum()

    values = np.array([result.values[name] for name in TRUTH])
    assert result.minimum == pytest.approx(cost(*values), abs=1e-6)
    assert result.minimum < cost(**TRUTH)
    for step in 0.05 * result.covariance / np.sqrt(result.covariance.diagonal())[:, None]:
        rises = [cost(*(values + sign * step)) - result.minimum for sign in (-1, 1)]
        assert rises == pytest.approx([0.05**2] * 2, rel=0.05)


def test_bins_of_a_correlated_gaussian_hold_its_integrals():
    counts, x, y = np.histogram2d(X, Y, 6, [(-3, 3), (-2, 2)])
    normal = stats.multivariate_normal([0.2, 0], [[1, 0.8], [0.8, 1]])
    shares = np.diff(np.diff(normal.cdf(np.dstack(np.meshgrid(x, y, indexing="ij"))), axis=0))
    histogram = bh.Histogram(bh.axis.Variable(x), bh.axis.Variable(y)).fill(X, Y)
    for given in [(counts, {"x": x, "y": y}), [(counts, x, y)], [histogram]]:
        found = predicted(tw.Binned(NORMAL, *given), a=0.2, rho=0.8)
        assert found == pytest.approx(shares.ravel() * counts.sum() / shares.sum(), abs=1e-5)


def test_four_correlated_dimensions():
    columns = dict(zip("xyzw", RANDOM.uniform(0, 1, (4, 20)), strict=True))
    cost = tw.Unbinned("cos(k*(x + y + z + w))", columns, dict.fromkeys(columns, (0, 1)))
    expected = np.cos(0.3 * sum(columns.values())) / (((np.exp(0.3j) - 1) / 0.3j) ** 4).real
    assert predicted(cost, k=0.3) == pytest.approx(expected, rel=1e-7)


def test_a_curved_edge_is_followed():
    near = X**2 + Y**2 < 2
    model = "exp(-k*(x^2 + y^2))*(x^2 + y^2 < 2)"
    cost = tw.Unbinned(model, {"x": X[near], "y": Y[near]}, {"x": (-3, 3), "y": (-3, 3)})
    expected = np.exp(-(X**2 + Y**2)[near]) / (np.pi * -np.expm1(-2))
    assert predicted(cost, k=1) == pytest.approx(expected, rel=1e-7)


def test_a_slanted_edge_moves_with_its_parameter():
    cost = tw.Unbinned("x + y < c", {"x": [0.1], "y": [0.2]}, {"x": (0, 1), "y": (0, 3)})
    assert cost(2.0) == pytest.approx(2 * np.log(2 - 0.5))
    assert cost.grad(2.0) == pytest.approx([2 / (2 - 0.5)])
    with pytest.raises(tw.InputError, match="c moves an edge"):
        tw.fit(cost, [2.0])


ERRORS = 0.05 + RANDOM.gamma(3, 0.1, 1000)
TIMES = {"t": RANDOM.normal(RANDOM.exponential(1.5, 1000), ERRORS), "dt": ERRORS}


def smeared(x, tau):
    return shapes.exp_gauss(x[0], tau, 0, x[1])


@pytest.mark.parametrize("model", ["exp_gauss(t, tau, 0, dt)", smeared])
def test_a_conditional_density_is_normalised_for_each_event(model):
    kept = (TIMES["t"] > 0) & (TIMES["t"] < 5)
    each = stats.exponnorm(1.2 / ERRORS[kept], 0, ERRORS[kept])
    expected = each.pdf(TIMES["t"][kept]) / (each.cdf(5) - each.cdf(0))
    cost = tw.Unbinned(model, TIMES, {"t": (0, 5)}, given="dt")
    assert predicted(cost, tau=1.2) == pytest.approx(expected, rel=1e-7)


def test_labels_and_thresholds_may_be_given():
    t, tag, cut = (
        T[T < 6],
        RANDOM.choice([-1.0, 1.0], (T < 6).sum()),
        6 * RANDOM.random((T < 6).sum()),
    )
    events, ranges = {"t": t, "q": tag, "cut": cut}, {"t": (0, 6)}
    mixing = tw.Unbinned("exp(-t)*(1 + q*d*cos(t))", events, ranges, given="q")
    areas = -np.expm1(-6) + 0.5 * tag * integrate.quad(lambda t: np.exp(-t) * np.cos(t), 0, 6)[0]
    assert predicted(mixing, d=0.5) == pytest.approx(
        np.exp(-t) * (1 + 0.5 * tag * np.cos(t)) / areas
    )
    # Its integral has a kink in what is given, so it cannot be interpolated.
    trigger = tw.Unbinned("exp(-t/tau)*(t > cut - 3)", events, ranges, given="cut")
    expected = np.exp(-t) * (t > cut - 3) / (np.exp(-np.maximum(cut - 3, 0)) - np.exp(-6))
    assert predicted(trigger, tau=1) == pytest.approx(expected)


def test_a_conditional_fit_holds_no_more_than_twice_its_input():
    many = {name: np.tile(column, 400) for name, column in TIMES.items()}
    tw.fit(tw.Unbinned(smeared, TIMES, {"t": (-3, 20)}, given="dt"), [1.4])
    tracemalloc.start()
    tw.fit(tw.Unbinned(smeared, many, {"t": (-3, 20)}, given="dt"), [1.4])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * sum(column.nbytes for column in many.values())


def test_toys_follow_a_correlated_density():
    cost = tw.Unbinned(NORMAL, {"x": X, "y": Y}, {"x": (None, None), "y": (None, None)})
    drawn = cost.simulation({"a": 1, "rho": 0.9}, "normal", None).sample(
        np.random.default_rng(1), 20
    )
    x, y = drawn["events"] - 1, drawn["events y"]
    for unit_normal in (x, y, (x - y) / np.sqrt(0.2)):
        assert stats.kstest(unit_normal, "norm").pvalue > 0.01


def test_goodness_sees_a_correlation_that_the_model_lacks(result):
    ranges = {"x": (-4, 4), "y": (-4, 4)}
    wrong = tw.fit(tw.Unbinned("gauss(x, a, 1)*gauss(y, 0, 1)", {"x": X, "y": Y}, ranges), [0])
    assert wrong.goodness(19, seed=1) == 0.05 < result.goodness(19, seed=1)


def test_sweights_add_up_and_subtract_the_background():
    fit = tw.fit(tw.Unbinned({"s": "gauss(x, 4, 0.5)", "2*b": "exponential(x, 5)"}, M, (0, 10)))
    weights, kept = fit.sweights(), M < 10
    f = np.array(
        [within(each, M[kept], (0, 10)) for each in (stats.norm(4, 0.5), stats.expon(0, 5))]
    )
    covariance = fit.covariance * np.outer([1, 2], [1, 2])
    expected = covariance @ f / ([fit.values["s"], 2 * fit.values["b"]] @ f)
    assert np.array([*weights.values()])[:, kept] == pytest.approx(expected, abs=1e-4)
    assert not weights["s"][~kept].any()
    assert np.average(T, weights=weights["s"]) == pytest.approx(1.5, abs=0.25)


@pytest.mark.parametrize("shape", [shapes.exponential, "exp(-x/tau)"])
def test_sidebands_give_the_events_between_them(shape):
    fit = tw.fit(tw.Unbinned({"b": shape}, M, [(6, 10), (0, 2)]))
    assert fit.values["b"] == pytest.approx(((M < 2) | ((M > 6) & (M < 10))).sum())
    expected = fit.propagate(
        "b*(exp(-2/tau) - exp(-6/tau))/(1 - exp(-2/tau) + exp(-6/tau) - exp(-10/tau))"
    )
    assert fit.integral((2, 6))["b"] == pytest.approx(expected)


def test_masked_bins_do_not_count_toward_the_expected_deviance():
    counts, edges = np.histogram(np.random.default_rng(2).exponential(5, 9000), 20, (0, 10))
    fit = tw.fit(tw.Binned(shapes.exponential, np.ma.array(counts, mask=edges[1:] % 2 == 0), edges))
    assert fit.pvalue == pytest.approx(stats.chi2.sf(fit.chi2, fit.ndf), rel=0.02)


def test_projections_and_integrals_agree_with_the_marginals(result):
    values, result = result.values, pickle.loads(pickle.dumps(result))
    peak = stats.norm(values["mu"], values["sigma"])
    assert result.integral({"m": (4, 5)})["s"][0] == pytest.approx(
        values["s"] * np.diff(peak.cdf([4, 5]))[0]
    )
    above = result.plot().axes[0]
    width, (x, y) = float(above.get_ylabel().split()[-1]), above.lines[-2].get_data()
    assert y == pytest.approx(values["s"] * width * peak.pdf(x), abs=0.1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: tw.Unbinned(PRODUCTS, EVENTS, {"m": (0, 10)}), "column t, which has no range"),
        (lambda: tw.Unbinned(smeared, TIMES, {"t": (0, 5)}), "column dt has no range"),
        (lambda: tw.Unbinned(PRODUCTS, {"m": M}, RANGES), "no column 't'"),
        (lambda: tw.Unbinned(PRODUCTS, EVENTS, (0, 10)), "which columns are the observables"),
        (lambda: tw.Unbinned(PRODUCTS, {"m": M, "t": T[1:]}, RANGES), "1199 values"),
        (lambda: tw.Unbinned(PRODUCTS, EVENTS, RANGES, given="t"), "both in range and given"),
        (lambda: tw.Unbinned(shapes.gauss, EVENTS, RANGES), "a shape of one variable"),
        (lambda: tw.Unbinned(shapes.gauss, M, [(0, 5), (4, 8)]), r"overlap.*\(0, 8\)"),
        (lambda: tw.Unbinned("a", EVENTS, dict.fromkeys("vwxyz", (0, 1))), "up to 4 dimensions"),
        (
            lambda: tw.Binned(NORMAL, np.ones((2, 3)), {"x": range(4), "y": range(3)}),
            "4 edges for x",
        ),
        (
            lambda: tw.fit(tw.Unbinned("a*exp(-m*t/k)", EVENTS, RANGES), [1, 9]),
            "only sets the height",
        ),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(tw.InputError, match=message):
        make()
