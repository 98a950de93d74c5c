"""Intervals of weakly determined curves, against a scan with the linear parameters solved."""

import warnings

import numpy as np
import pytest
from cases import opaque
from scipy import optimize

import talweg as tw
from talweg.inference.profiler import Profiler

X = np.linspace(0, 5, 30)
RISE = 3.841458820694124
PEAK = {"s": tw.shapes.gauss, "b": tw.shapes.exponential}


def weak_decay(seed):
    y = 1 + 0.25 * np.exp(-X / 2) + np.random.default_rng(seed).normal(0, 0.1, 30)
    return y, tw.fit(tw.LeastSquares("a*exp(-x/tau) + c", X, y, 0.1), bounds={"tau": (0, None)})


@pytest.mark.parametrize("seed", [0, 4, 17, 23])
def test_an_interval_spans_a_valley_that_turns_back(seed):
    y, result = weak_decay(seed)
    ends = []
    for tau in np.geomspace(1e-2, 1e5, 1000):
        design = np.c_[np.exp(-X / tau), np.ones(30)] / 0.1
        inverse = np.linalg.pinv(design)
        best = inverse @ y / 0.1
        room = result.chi2 + RISE - np.sum((design @ best - y / 0.1) ** 2)
        if room > 0:
            ends += [best[0] + sign * room**0.5 * np.linalg.norm(inverse[0]) for sign in (-1, 1)]
    expected = min(ends), max(ends) if max(ends) < 1e3 else np.inf
    assert result.interval("a", 0.95) == pytest.approx(expected, rel=0.01)


def test_a_logistic_curve_seen_up_to_its_middle(speed):
    x = np.linspace(0, 5, 15)
    y = 10 / (1 + np.exp(5 - x)) + np.random.default_rng(6).normal(0, 0.2, 15)
    result = tw.fit(tw.LeastSquares("top/(1 + exp(-k*(x - x0)))", x, y, 0.2), [10, 1, 5])
    assert result.interval("top", 0.95)[1] == result.interval("x0", 0.95)[1] == np.inf

    def as_an_exponential(k):
        curve = np.exp(k * x)
        return (y @ y - (curve @ y) ** 2 / (curve @ curve)) / 0.04 - result.chi2 - RISE

    lowest = optimize.brentq(as_an_exponential, 0.3, 0.7)
    assert result.interval("k", 0.95)[0] == pytest.approx(lowest, rel=1e-3)


@pytest.mark.parametrize("seed", [2, 3])
def test_a_fit_that_ends_on_a_plateau_warns(seed):
    with pytest.warns(tw.FitWarning, match="tau.*(plateau|no finite error)"):
        weak_decay(seed)


@pytest.mark.parametrize("seed", range(4))
def test_a_place_within_rounding_of_the_minimum_does_not_throw_a_walk_off(seed):
    def peak(x, a, m):
        return a * np.exp(-2 * (x - m) ** 2)

    y = peak(X, 1, 2.5) + np.random.default_rng(seed).normal(0, 0.02, 30)
    result = tw.fit(tw.LeastSquares(peak, X, y, 0.02), [1, 2.5])
    a, m = result.contour("a", "m").T[:, :, None]
    rises = np.sum((peak(X, a, m) - y) ** 2, axis=1) / 0.02**2 - result.chi2
    assert rises == pytest.approx(2.29575, rel=1e-3)
    assert result.profile("a").delta_chi2.max() == pytest.approx(9, rel=1e-3)


def test_a_minimum_in_the_rounding_of_a_smooth_formula_warns():
    x = np.linspace(0.2, 6, 20)
    y = 0.2 * x + np.random.default_rng(6).normal(0, 0.15, 20)
    with pytest.warns(tw.FitWarning):
        tw.fit(tw.LeastSquares("a*(1 - exp(-x/t))", x, y, 0.15), bounds={"t": (0, None)})


def test_a_long_last_step_along_a_flat_direction_is_not_taken_on_trust():
    x = np.linspace(0, 10, 40)
    y = np.exp(-0.5 * (x - 5) ** 2) + np.random.default_rng(23).normal(0, 0.05, 40)
    cost = tw.LeastSquares("a*crystal_ball(x, mu, sigma, alpha, n)", x, y, 0.05)
    with warnings.catch_warnings(action="ignore", category=tw.FitWarning):
        result = tw.fit(cost)
    a, *others = result.values.values()
    residuals = a * tw.shapes.crystal_ball(x, *others) - y
    assert result.chi2 == pytest.approx(residuals @ residuals / 0.05**2)


def test_a_flat_background_under_an_exponential():
    random = np.random.default_rng(10)
    events = np.r_[random.normal(5, 0.3, 333), random.uniform(0, 10, 1000)]
    with pytest.warns(tw.FitWarning, match="tau"):
        result = tw.fit(tw.Unbinned(PEAK, events, (0, 10)))
    flat = tw.fit(tw.Unbinned({**PEAK, "b": tw.shapes.uniform}, events, (0, 10)))
    assert result.values["s"] == pytest.approx(flat.values["s"], abs=0.1)
    assert result.errors["s"] == pytest.approx(flat.errors["s"], rel=0.01)


def test_a_yield_with_no_event_near_its_peak():
    cost = tw.Unbinned(PEAK, [0.3, 0.8, 1.1, 1.6, 2.8, 3.1], (0, 10))
    result = tw.fit(cost, fixed={"mu": 7, "sigma": 0.2})
    assert result.interval("s", 0.95) == pytest.approx((0, RISE / 2), rel=1e-3)  # the cost is 2 s
    assert result.errors["s"] == pytest.approx(0.5)
    assert result.upper_limit("s") == pytest.approx(-np.log(0.05), rel=5e-3)


def test_the_limit_on_a_clear_signal_of_free_shape_is_the_end_of_its_profile():
    y = 1 + 5 * np.exp(-X / 2) + np.random.default_rng(0).normal(0, 0.1, 30)
    result = tw.fit(tw.LeastSquares("a*exp(-x/tau) + c", X, y, 0.1))
    assert result.upper_limit("a") == pytest.approx(result.interval("a", 0.9)[1], rel=1e-5)


def test_a_tie_across_a_pole_has_no_ends():
    cost = tw.LeastSquares("x/tau", [1.0], [0.1], 1.0)
    assert tw.fit(cost, {"k": 1}, tied={"tau": "1/k"}).interval("tau") == (-np.inf, np.inf)


def dose_response(seed, form):
    def hill(x, b, t, e, h):
        with np.errstate(all="ignore"):
            return b + (t - b) / (1 + (e / x) ** h)

    x, start = np.logspace(-2, 2, 14), (0.1, 1, 1.5, 1.2)
    y = hill(x, *start) + np.random.default_rng(seed).normal(0, 0.1, 14)
    return tw.fit(tw.LeastSquares(form(hill), x, y, 0.1), start)


def test_a_profile_far_out_does_not_spoil_an_opaque_models_differences():
    ours, exact = (Profiler(dose_response(16, f).estimate, "h") for f in (opaque, lambda f: f))
    assert ours.scan(np.array([0.07]))[0][0, 2] > 1e9  # the other parameters diverge here
    upward = ours.bounds.copy()
    upward.lower[3] = ours.best[3]
    upper = ours.ends_from(ours.best, RISE, upward).points[1, 3]
    assert exact.at(upper)[1] == pytest.approx(RISE, rel=1e-3)


def test_a_profile_stays_below_the_level_of_its_ends():
    values, rises = dose_response(10, lambda f: f).profile("h")
    assert rises[abs(values) > 0.01].max() < 9.01  # at h = 0 the curve is a constant
