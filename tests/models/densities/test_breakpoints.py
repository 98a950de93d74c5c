"""Histograms of shapes whose ends, jumps, kinks and poles move, against distribution functions."""

import numpy as np
import pytest
from cases import bell, both_ways, values_of
from newton import assert_minimum_of
from scipy import optimize, special, stats

import talweg as tw
from talweg.models.densities.breakpoints import Heights, Located, Solved
from talweg.models.model import as_model

EDGES = np.linspace(0, 12, 17)


def gamma(x, at, k, s):
    return np.where(x > at, abs(x - at) ** (k - 1) * np.exp(-x / s), 0.0)


def box(x, middle, half):
    return 1.0 * (abs(x - middle) < half)


def tent(x, low, top, high):
    return np.maximum(np.minimum((x - low) / (top - low), (high - x) / (high - top)), 0.0)


def falling(x, s, xi):
    return np.maximum(1 + xi * x / s, 0.0) ** (-1 / xi - 1)


CASES = {
    "pole": (gamma, lambda at, k, s: stats.gamma(k, at, s), (1.1, 0.55, 3.0)),
    "root": (gamma, lambda at, k, s: stats.gamma(k, at, s), (1.1, 1.4, 2.0)),
    "two jumps": (box, lambda middle, half: stats.uniform(middle - half, 2 * half), (5.2, 3.4)),
    "kinks": (tent, lambda a, m, b: stats.triang((m - a) / (b - a), a, b - a), (1.0, 4.1, 10.2)),
    "curved end": (falling, lambda s, xi: stats.genpareto(xi, 0, s), (6.9, -0.7)),
}


def deviance_of(distribution, counts, edges=EDGES):
    def deviance(p):
        shares = np.diff(distribution(*p).cdf(edges))
        return (
            2
            * special.xlogy(counts, counts / (counts.sum() * shares / shares.sum() + 1e-300)).sum()
        )

    return deviance


def histogram_of(case, edges=EDGES):
    _, distribution, truth = CASES[case]
    return np.histogram(distribution(*truth).rvs(8000, np.random.default_rng(4)), edges)[0]


@both_ways
@pytest.mark.parametrize("case", CASES)
def test_values_and_errors_follow_the_distribution_function(form, case):
    shape, distribution, truth = CASES[case]
    counts = histogram_of(case)
    result = tw.fit(tw.Binned(form(shape), counts, EDGES), truth)
    assert_minimum_of(deviance_of(distribution, counts), result, 2e-3)
    assert result.chi2 == pytest.approx(
        deviance_of(distribution, counts)(values_of(result)), abs=1e-4
    )


@both_ways
def test_a_threshold_and_its_interval_cross_the_edges_of_bins(form):
    edges = np.r_[-np.inf, 0.5, 1.08, 1.1, 1.12, 2, 3, 5, 8, np.inf]

    def over_flat(x, at, h):
        return np.where(x > at, h, 1.0) * np.exp(-abs(x) / 2)

    def cdf(at, h):
        plain = stats.laplace.cdf(edges, 0, 2)
        return plain + (h - 1) * np.maximum(plain - stats.laplace.cdf(at, 0, 2), 0)

    shares = np.diff(cdf(1.11, 1.5))
    counts = np.round(3000 * shares / shares.sum())

    def deviance(at, h):
        shares = np.diff(cdf(at, h))
        return 2 * counts @ np.log(counts / counts.sum() / shares * shares.sum())

    result = tw.fit(tw.Binned(form(over_flat), counts, edges), {"at": 0.8, "h": 1.2})
    low, high = result.interval("at", 0.99)
    assert low < 1.08 < 1.12 < high
    for end in low, high:
        rise = optimize.minimize_scalar(lambda h, at=end: deviance(at, h), (1.3, 1.6)).fun
        assert rise - result.chi2 == pytest.approx(stats.chi2.ppf(0.99, 1), abs=0.01)


def test_the_lower_of_the_minima_on_both_sides_of_a_bin_edge():
    cost = tw.Binned("where(x < at, 1, 4)", [100, 100, 125, 370, 400, 400], np.arange(7))
    ends = [tw.fit(cost, {"at": at}).values["at"] for at in (2.9, 3.1)]
    places = np.linspace(2.5, 3.5, 2001)
    masses = np.diff(np.arange(7) + 3 * np.maximum(np.arange(7) - places[:, None], 0))
    best = places[np.argmax(np.log(masses / masses.sum(axis=1)[:, None]) @ cost.histogram.counts)]
    assert ends == pytest.approx([best, best], abs=1e-3)


def test_toys_of_a_threshold_have_pulls_of_unit_width():
    result = tw.fit(tw.Binned(gamma, histogram_of("root"), EDGES), CASES["root"][2])
    pulls = result.toys(150, seed=1).pulls["at"]
    assert abs(pulls.mean()) < 0.3
    assert pulls.std() == pytest.approx(1, abs=0.2)


def test_a_pole_without_an_integral_is_refused_with_its_place():
    with pytest.raises(tw.InputError, match=r"no finite integral .* near x = 1\.1,"):
        tw.fit(tw.Binned(gamma, histogram_of("pole"), EDGES), (1.1, -0.3, 3))


@pytest.mark.parametrize(
    ("formula", "places"),
    [
        ("sqrt(max(1 - (x/a)^2, 0))", [-2, 2]),
        ("abs(log(x) - 1) < a/b", np.exp([0.6, 1.4])),
        ("max(a*x + 1, b - x)", [4 / 3]),
        ("where((x - a)*(b - x) > 0, abs(x - a), 0)", [2, 5]),
        ("abs(x - 1) + a*x^b", []),
    ],
)
def test_breakpoints_are_solved_and_located_alike(formula, places):
    model, values = as_model(formula), {"a": 2.0, "b": 5.0}
    vector, x = np.array([values[name] for name in model.names]), np.linspace(-3, 7, 11)
    solved = Solved.of(model, x, values)(vector)
    located = Located.of(Heights(model, x, -3, 7), vector, x)
    assert np.unique(solved.round(12)) == pytest.approx(places)
    assert ([] if located is None else located(vector)) == pytest.approx(places, abs=1e-9)


def test_a_narrow_peak_or_noise_is_no_breakpoint():
    def noisy(x, mu, sigma):
        return bell(x, mu, 1.0) * (1 + 1e-7 * np.sin(1e12 * x))

    for function in bell, noisy:
        heights = Heights(as_model(function), EDGES, 0, 12)
        assert Located.of(heights, np.array([5.0, 1e-3]), EDGES) is None
