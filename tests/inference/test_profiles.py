"""Intervals, profiles and contours, against closed forms and iminuit's MINOS."""

import numpy as np
import pytest
from cases import (
    DECAY_START,
    DECAY_T,
    FIVE_ERRORS,
    both_ways,
    decay,
    errors_of,
    five_points,
    line,
    minuit,
    noisy,
    peak_on_slope,
    values_of,
)
from matplotlib.path import Path
from scipy import optimize, stats

import talweg as tw

ROUGH_Y = noisy(decay, DECAY_T, (5, 2, 0.5), 0.6)


def rough_chi2(p):
    return np.sum(((ROUGH_Y - decay(DECAY_T, *p)) / 0.6) ** 2)


def area(points):
    x, y = points.T
    return 0.5 * (x @ np.roll(y, -1) - y @ np.roll(x, -1))


@both_ways
@pytest.mark.parametrize("yerr", [FIVE_ERRORS, None])
@pytest.mark.parametrize("cl", [0.6826894921370859, 0.95])
def test_a_line_has_the_closed_forms(form, yerr, cl, speed):
    result = tw.fit(five_points(yerr, form(line)), [1, 1])
    half = (stats.t(3) if yerr is None else stats.norm).ppf((1 + cl) / 2)
    for name, value, error in zip(result.names, values_of(result), errors_of(result), strict=True):
        assert result.interval(name, cl) == pytest.approx(
            (value - half * error, value + half * error), abs=1e-7
        )
    level = 2 * stats.f(2, 3).ppf(cl) if yerr is None else stats.chi2(2).ppf(cl)
    offsets = result.contour("a", "b", cl, 101) - values_of(result)
    assert offsets.shape == (101, 2)
    assert np.sum(offsets @ np.linalg.inv(result.covariance) * offsets, axis=1) == pytest.approx(
        level, rel=1e-6
    )
    assert area(offsets) == pytest.approx(
        np.pi * level * np.linalg.det(result.covariance) ** 0.5, rel=1e-3
    )
    places, rises = result.profile("b")
    assert rises == pytest.approx(
        ((places - result.values["b"]) / result.errors["b"]) ** 2, abs=1e-7
    )
    assert not result.summary.intervals


@both_ways
def test_a_decay_agrees_with_minos(form, speed):
    result = tw.fit(tw.LeastSquares(form(decay), DECAY_T, ROUGH_Y, 0.6), DECAY_START)
    found = minuit(rough_chi2, DECAY_START).minos(cl=0.9)
    for name, ends in found.merrors.items():
        assert np.subtract(result.interval(name, 0.9), found.values[name]) == pytest.approx(
            (ends.lower, ends.upper), rel=1e-3
        )
    for a, tau in result.contour("a", "tau", points=12):
        lowest = optimize.minimize_scalar(lambda c, a=a, tau=tau: rough_chi2((a, tau, c))).fun
        assert lowest - result.chi2 == pytest.approx(2.29575, abs=1e-4)
    assert "tau" in result.summary.intervals


def test_a_small_signal_agrees_with_minos():
    events, start = peak_on_slope(25, 60), {"s": 25, "b": 60, "mu": 1, "sigma": 0.1, "tau": 1}

    def cost(p):
        peak = stats.norm.pdf(events, p[2], p[3]) / np.ptp(stats.norm.cdf([0, 2], p[2], p[3]))
        return (
            2 * (p[0] + p[1])
            - 2
            * np.log(
                p[0] * peak + p[1] * np.exp(-events / p[4]) / (-p[4] * np.expm1(-2 / p[4]))
            ).sum()
        )

    found = minuit(cost, start).minos()
    result = tw.fit(
        tw.Unbinned({"s": tw.shapes.gauss, "b": tw.shapes.exponential}, events, (0, 2)), start
    )
    for name, ends in found.merrors.items():
        assert np.subtract(result.interval(name), found.values[name]) == pytest.approx(
            (ends.lower, ends.upper), rel=2e-3
        )


@both_ways
def test_a_side_without_end_is_infinite(form):
    def saturation(x, top, half):
        return top * x / (half + x)

    x = np.arange(1.0, 9)
    y = noisy(saturation, x, (30, 70), 0.01)
    result = tw.fit(tw.LeastSquares(form(saturation), x, y, 0.25), [20, 40])

    def rise(half):
        basis = x / (half + x)
        return (y @ y - (basis @ y) ** 2 / (basis @ basis)) / 0.25**2 - result.chi2

    assert result.interval("half") == pytest.approx(
        (optimize.brentq(lambda h: rise(h) - 1, 1, 70), np.inf)
    )
    assert result.interval("top")[1] == np.inf
    with pytest.raises(tw.InputError, match="no end along top"):
        result.contour("top", "half")


@both_ways
def test_an_interval_from_a_bound(form):
    free = tw.fit(five_points())
    slope, error = free.values["b"], free.errors["b"]
    result = tw.fit(five_points(model=form(line)), [1, 1], bounds={"b": (0.6, 5)})
    assert result.interval("b") == pytest.approx((0.6, slope + np.hypot(0.6 - slope, error)))
    assert result.errors["b"] == pytest.approx(error)
    assert "b" in result.summary.intervals


@pytest.mark.parametrize("pair", [("a", "b"), ("b", "a")])
def test_a_contour_is_clipped_at_bounds(pair):
    bounds = {"a": (None, 1.6), "b": (0.4, None)}
    result, free = tw.fit(five_points(), bounds=bounds), tw.fit(five_points())
    points = result.contour(*pair, points=400)
    assert area(points) > 0
    points = points[:, [pair.index("a"), pair.index("b")]]
    assert (points[:, 0].max(), points[:, 1].min()) == (
        pytest.approx(min(1.6, points[:, 0].max())),
        0.4,
    )
    trials = np.random.default_rng(1).uniform((1.1, 0.2), (1.8, 0.7), (20_000, 2))
    offsets = trials - values_of(free)
    inside = np.sum(offsets @ np.linalg.inv(free.covariance) * offsets, axis=1) < 2.29575
    inside &= (trials[:, 0] <= 1.6) & (trials[:, 1] >= 0.4)
    assert np.count_nonzero(Path(points).contains_points(trials) != inside) < 5


@pytest.mark.parametrize("pair", [("u", "v"), ("v", "u")])
def test_a_contour_follows_a_bent_valley(pair):
    result = tw.fit(tw.Custom("(u - 0.3)^2 + 400*(v - u^2)^2", "chi2"), [0, 1])
    points = result.contour(*pair, points=300)
    u, v = points[:, pair.index("u")], points[:, pair.index("v")]
    assert (u - 0.3) ** 2 + 400 * (v - u**2) ** 2 == pytest.approx(2.29575, abs=1e-4)
    assert area(points) == pytest.approx(np.pi * 2.29575 / 20, rel=0.01)


def test_intervals_of_an_ill_conditioned_fit():
    t = np.linspace(0, 8, 20)
    y = noisy(lambda t, a, w: a * np.sin(w * t + 1), t, (2, 1), 0.1)
    near = tw.fit(tw.LeastSquares("a*sin(w*x + phase)", t, y, 0.1), [2, 1, 1])
    w = near.values["w"]
    far = tw.fit(
        tw.LeastSquares("a*sin(w*x + phase)", t + 1e7, y, 0.1),
        [2, w, near.values["phase"] - w * 1e7],
    )
    for name in ("a", "w"):
        assert far.interval(name) == pytest.approx(
            near.interval(name), abs=1e-3 * near.errors[name]
        )


def test_a_lower_minimum_is_never_ignored():
    result = tw.fit(tw.Custom("0.4*(a^2 - 1)^2 + 0.2*a", "chi2"), [1.2])
    assert result.values["a"] > 0
    for analysis in (result.interval, result.profile):
        with pytest.raises(tw.FitError, match="lower minimum") as caught:
            analysis("a")
        assert caught.value.result.values["a"] == pytest.approx(min(np.roots([1.6, 0, -1.6, 0.2])))
    with pytest.warns(tw.FitWarning, match="lower minimum"):
        assert "lower minimum" in " ".join(str(result).split())


def test_the_interval_of_a_tied_parameter():
    result = tw.fit(
        tw.LeastSquares(decay, DECAY_T, ROUGH_Y, 0.6),
        {"a": 4, "rate": 1, "c": 0},
        tied={"tau": "1/rate"},
    )
    assert result.interval("tau") == pytest.approx(
        tw.fit(tw.LeastSquares(decay, DECAY_T, ROUGH_Y, 0.6), DECAY_START).interval("tau"), rel=1e-5
    )


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda result: result.interval("b", 95), "For 95 %, write cl=0.95"),
        (lambda result: result.interval("b", 0), "between 0 and 1"),
        (lambda result: result.upper_limit("b", 95), "write cl=0.95"),
        (lambda result: result.contour("a", "b", 68), "write cl=0.68"),
        (lambda result: result.interval("slope"), "no parameter 'slope'"),
        (lambda result: result.interval("b", method="minos"), "no method 'minos'"),
        (lambda result: result.contour("a", "a"), "two different"),
        (lambda result: result.contour("a", "b", points=2), "points is 2"),
    ],
)
def test_bad_input(ask, message):
    with pytest.raises(tw.InputError, match=message):
        ask(tw.fit(five_points()))


def test_the_contour_of_weighted_events_has_the_shape_of_the_sandwich():
    events = np.random.default_rng(0).normal(size=50_000)
    cost = tw.Unbinned(tw.shapes.gauss, events, (None, None), np.where(events > 2, 8.0, 1.0))
    result = tw.fit(cost, [0, 1])
    offsets = result.contour("mu", "sigma", points=20) - values_of(result)
    squares = np.sum(offsets @ np.linalg.inv(result.covariance) * offsets, axis=1)
    assert squares == pytest.approx(np.full(20, 2.29575), rel=0.03)
