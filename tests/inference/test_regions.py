"""Intervals, profiles and contours where there are several minima, against scans on a grid."""

import pickle
import re
import warnings

import numpy as np
import pytest
from cases import DECAY_START, DECAY_T, DECAY_Y, both_ways, decay
from matplotlib.path import Path
from scipy import optimize, stats

import talweg as tw
from talweg.fitting import restart
from talweg.inference.profiles import delta_chi2_at

RISE = stats.chi2(1).ppf(0.95)
X = np.linspace(0, 30, 90)
PLACES = np.linspace(0, 30, 3001)


def line(x, height, place):
    return height / (1 + (x - place) ** 2)


TWO_LINES = np.random.default_rng(1).normal(line(X, 3, 8) + line(X, 3, 21), 1)


def scanned(y, shapes):
    """For each row of shapes: the least sum of squares, and the height with its error."""
    norms = np.sum(shapes**2, axis=1)
    heights = shapes @ y / norms
    return y @ y - heights**2 * norms, heights, norms**-0.5


def quietly(call, *arguments, **options):
    with warnings.catch_warnings(action="ignore", category=tw.FitWarning):
        return call(*arguments, **options)


@both_ways
@pytest.mark.parametrize("start", [None, (3, 8), (3, 21)])
@pytest.mark.parametrize("yerr", [1.0, None])
def test_an_interval_spans_both_pieces(form, start, yerr):
    y = TWO_LINES
    squares, heights, errors = scanned(y, line(X, 1, PLACES[:, None]))
    room = (
        squares.min() - squares + (RISE if yerr else stats.f(1, 88).ppf(0.95) * squares.min() / 88)
    )
    inside = room > 0
    assert np.ptp(PLACES[inside]) > 10
    result = quietly(tw.fit, tw.LeastSquares(form(line), X, y, yerr), start)
    ends = quietly(result.interval, "place", 0.95)
    assert ends == pytest.approx(PLACES[inside][[0, -1]], abs=0.011)
    arms = np.sqrt(room[inside]) * errors[inside]
    expected = min(heights[inside] - arms), max(heights[inside] + arms)
    assert quietly(result.interval, "height", 0.95) == pytest.approx(expected, abs=1e-3)


def test_a_lower_minimum_that_the_search_finds_is_named():
    y = TWO_LINES
    squares = scanned(y, line(X, 1, PLACES[:, None]))[0]
    lowest = PLACES[np.argmin(squares)]
    result = tw.fit(tw.LeastSquares(line, X, y, 1.0), (3, 29 - lowest))
    with pytest.warns(tw.FitWarning, match="Another is lower") as caught:
        result.interval("place")
    depth = float(re.search(r"lower by (\S+)", str(caught[0].message))[1])
    assert depth == pytest.approx(result.chi2 - squares.min(), abs=2e-3)
    assert caught[0].filename == __file__


def test_a_profile_is_the_lowest_of_its_branches():
    y = TWO_LINES
    result = quietly(tw.fit, tw.LeastSquares(line, X, y, 1.0))
    places, rises = result.profile("place")
    exact = scanned(y, line(X, 1, places[:, None]))[0] - result.chi2
    assert rises == pytest.approx(exact, abs=1e-4)
    assert min(np.sum((rises < 9.01) & side) for side in (places < 15, places > 15)) > 20
    shapes = line(X, 1, PLACES[:, None])
    for height in (1.8, 2.6, 4.2):
        exact = np.sum((y - height * shapes) ** 2, axis=1).min() - result.chi2
        assert delta_chi2_at(result.estimate, "height", height) == pytest.approx(exact, abs=2e-3)
    for end in pickle.loads(pickle.dumps(result)).interval("place", 0.95):
        assert delta_chi2_at(result.estimate, "place", end) == pytest.approx(RISE, abs=1e-3)


def test_the_rise_outside_the_bounds_and_of_a_line():
    result = tw.fit(tw.LeastSquares(decay, DECAY_T, DECAY_Y, 0.1), bounds={"tau": (1, 3)})
    assert delta_chi2_at(result.estimate, "tau", 3.5) == np.inf
    mean = tw.fit(tw.LeastSquares("m + 0*x", range(4), [1, 2, 3, 4], 2.0))
    assert delta_chi2_at(mean.estimate, "m", 5.5) == pytest.approx(9)


@pytest.mark.parametrize("pair", [("place", "height"), ("height", "place")])
def test_a_contour_has_a_loop_for_each_piece(pair):
    y = TWO_LINES
    result = quietly(tw.fit, tw.LeastSquares(line, X, y, 1.0))
    points = result.contour(*pair, 0.95, 301)[:, [pair.index("place"), pair.index("height")]]

    def rises(points):
        return np.sum((y - line(X, points[:, 1:], points[:, :1])) ** 2, axis=1) - result.chi2

    assert rises(points) == pytest.approx(np.full(301, 5.99146), abs=1e-3)
    trials = np.random.default_rng(0).uniform((6, 1), (23, 5), (10_000, 2))
    inside = rises(trials) < 5.99146
    assert np.count_nonzero(Path(points).contains_points(trials) != inside) < 0.02 * inside.sum()
    for count in (4, 13):
        assert result.contour(*pair, 0.95, count).shape == (count, 2)


@pytest.mark.parametrize("start", [(-1, -1), (-3, 0.1)])
def test_a_ring_has_a_hole(start):
    result = tw.fit(tw.Custom("16*(sqrt(u^2 + v^2) - 3)^2 + 0.1*u + 0.2*v", "chi2"), start)
    points = result.contour("u", "v", points=400)
    trials = np.random.default_rng(0).uniform(-4, 4, (10_000, 2))
    costs = 16 * (np.hypot(*trials.T) - 3) ** 2 + trials @ (0.1, 0.2)
    inside = costs < result.minimum + 2.29575
    wrong = Path(points).contains_points(trials) != inside
    assert np.count_nonzero(wrong) < 0.02 * inside.sum()


@both_ways
def test_two_distant_runs_leave_the_number_of_turns_open(form):
    def wave(t, a, b, w):
        return a * np.sin(w * t) + b * np.cos(w * t)

    random = np.random.default_rng(4)
    t = np.sort(random.uniform(0, 4, 36)) + np.repeat([0, 150], 18)
    y = random.normal(wave(t, 3, 2, 5), 1)
    grid = np.linspace(4.5, 5.5, 10_001)
    bases = np.linalg.qr(np.stack([np.sin(grid[:, None] * t), np.cos(grid[:, None] * t)], 2))[0]
    gains = np.sum((y @ bases) ** 2, axis=1)
    inside = grid[gains > gains.max() - RISE]
    result = tw.fit(tw.LeastSquares(form(wave), t, y, 1.0), (3, 2, 5))
    assert np.ptp(inside) > 50 * result.errors["w"]
    assert quietly(result.interval, "w", 0.95) == pytest.approx(inside[[0, -1]], abs=2e-4)


def test_two_clusters_of_events():
    random = np.random.default_rng(0)
    events = np.r_[random.normal(2, 0.1, 22), random.normal(6, 0.1, 22), random.uniform(0, 8, 200)]

    def cost(mu):
        ratios = 8 * stats.norm.pdf(events, mu, 0.1) - 1
        found = optimize.minimize_scalar(lambda f: -2 * np.log1p(f * ratios).sum(), bounds=(0, 1))
        return found.fun

    grid = np.r_[np.linspace(1.8, 2.2, 81), np.linspace(5.8, 6.2, 81)]
    costs = np.array([cost(mu) for mu in grid])
    inside = grid[costs < costs.min() + 9]
    assert np.ptp(inside) > 3
    shapes = {"s": tw.shapes.gauss, "b": tw.shapes.uniform}
    start = {"s": 20, "b": 200, "mu": 2}
    result = tw.fit(tw.Unbinned(shapes, events, (0, 8)), start, fixed={"sigma": 0.1})
    assert quietly(result.interval, "mu", 0.9973) == pytest.approx(inside[[0, -1]], abs=0.006)


def test_a_weak_piece_that_moves_leaves_the_strong_one_its_name():
    y = TWO_LINES + line(X, 15, 14)
    cost = tw.LeastSquares("a/(1 + (x - m)^2) + b/(1 + (x - n)^2)", X, y, 1.0)
    result = tw.fit(cost, (15, 14, 3, 21))
    assert quietly(result.interval, "m", 0.99) == pytest.approx((14, 14), abs=0.3)
    low, high = quietly(result.interval, "n", 0.99)
    assert low < 8 < 21 < high


def test_a_start_that_chose_a_peak_keeps_its_interval():
    y = TWO_LINES / 50 + line(X, 1, 3) + line(X, 2, 14) + line(X, 1, 26)
    result = quietly(tw.fit, tw.LeastSquares(line, X, y, 0.02), (1, 3))
    assert result.interval("place", 0.95) == pytest.approx((3, 3), abs=0.2)


@both_ways
@pytest.mark.parametrize("yerr", [0.1, 0.03, None])
def test_a_well_determined_fit_is_spared_the_search(monkeypatch, form, yerr):
    monkeypatch.delattr(restart, "minima")
    y = np.random.default_rng(0).normal(line(X, 1, 8), 0.1)
    for result in (
        tw.fit(tw.LeastSquares(form(line), X, y, yerr), (1, 8)),
        tw.fit(tw.LeastSquares(form(decay), DECAY_T, DECAY_Y, yerr), DECAY_START),
    ):
        for name, value in result.values.items():
            half = np.ptp(result.interval(name, 0.95)) / 2
            assert half == pytest.approx(2 * result.errors[name], rel=0.1), value


def test_the_report_and_the_corner_plot_show_both_pieces():
    result = quietly(tw.fit, tw.LeastSquares(line, X, TWO_LINES, 1.0))
    assert result.summary.intervals["place"] == pytest.approx(result.interval("place"))
    assert np.ptp(result.summary.intervals["place"]) > 10
    (edges,) = result.plot_corner(cl=0.95).axes[2].collections
    assert max(np.ptp(edge[:, 1]) for edge in edges.get_segments()) < 1  # no line joins them
