"""Posteriors with several modes or a long tail, against quadrature."""

import warnings

import numpy as np
import pytest
from scipy import stats

import talweg as tw
from talweg.kernel import switch

both_methods = pytest.mark.parametrize("method", ["metropolis", "importance"])
X = np.linspace(0, 30, 90)
LINES = np.random.default_rng(1).normal(3 / (1 + (X - 8) ** 2) + 3 / (1 + (X - 21) ** 2), 1)
T = np.linspace(0.2, 3, 12)
CHARGE = np.random.default_rng(1).normal(4 * -np.expm1(-T / 4), 0.08)


def drawn(result, method="metropolis"):
    with switch.forced("compiled"):
        return result.sample(12_000, 1, method)


def marginal(shapes, y, sigma):
    """The cumulative shares of some rows of shapes, with a positive height integrated out."""
    precisions = np.sum(shapes**2, axis=1) / sigma**2
    z = shapes @ y / sigma**2 / np.sqrt(precisions)
    logarithms = z**2 / 2 - np.log(precisions) / 2 + stats.norm.logcdf(z)
    density = np.exp(logarithms - logarithms.max())
    return np.cumsum(density) / density.sum()


def distance(samples, name, grid, shares):
    order = np.argsort(samples.values[name])
    found = np.interp(grid, samples.values[name][order], np.cumsum(samples.weights[order]))
    return abs(found - shares).max()


@both_methods
@pytest.mark.parametrize("start", [None, (3, 8), (3, 21)])
def test_each_mode_gets_its_share(method, start):
    grid = np.linspace(0, 30, 6001)
    shares = marginal(1 / (1 + (X - grid[:, None]) ** 2), LINES, 1)
    assert 0.1 < shares[3000] < 0.9
    with warnings.catch_warnings(action="ignore", category=tw.FitWarning):
        cost = tw.LeastSquares("h/(1 + (x - m)^2)", X, LINES, 1.0)
        samples = drawn(tw.fit(cost, start, bounds={"h": (0, 30), "m": (0, 30)}), method)
    assert not samples.doubts
    assert distance(samples, "m", grid, shares) < 0.03


@both_methods
def test_a_long_tail_gets_its_share(method):
    grid = np.linspace(0.01, 500, 50_000)
    shares = marginal(-np.expm1(-T / grid[:, None]), CHARGE, 0.08)
    assert 0.03 < 1 - shares[5000] < 0.9  # beyond 50, where the estimate is near 4
    cost = tw.LeastSquares("u*(1 - exp(-x/tau))", T, CHARGE, 0.08)
    samples = drawn(tw.fit(cost, (4, 4), bounds={"tau": (0, 500)}), method)
    assert distance(samples, "tau", grid, shares) < 0.03


def test_a_tail_without_end_is_named():
    result = tw.fit(tw.LeastSquares("u*(1 - exp(-x/tau))", T, CHARGE, 0.08), (4, 4))
    with pytest.warns(tw.FitWarning, match="levels off along tau"):
        drawn(result)


def test_deep_wells_of_a_custom_cost():
    cost = tw.Custom("-2*log(exp(-50*(u - 1)^2) + 0.2*exp(-12.5*(u - 4)^2))", "chi2")
    samples = drawn(tw.fit(cost, [1], bounds={"u": (0, 6)}))
    assert np.mean(samples.values["u"] > 2.5) == pytest.approx(0.4 / 1.4, abs=0.02)


def test_modes_under_relative_errors_are_warned_of():
    cost = tw.LeastSquares(
        "10 + h/(1 + (x - m)^2)", X, 10 + LINES, tw.Uncertainty(0.1, relative=True)
    )
    with warnings.catch_warnings(action="ignore", category=tw.FitWarning):
        samples = drawn(tw.fit(cost, bounds={"h": (0, 30), "m": (0, 30)}))
    assert "several modes" in " ".join(samples.doubts)


def test_many_small_sets_without_uncertainties_are_warned_of():
    sets = np.random.default_rng(0).normal(1, 0.1, (10, 3))
    with pytest.warns(tw.FitWarning, match="too small to tell their own scatters"):
        drawn(tw.fit(sum(tw.LeastSquares("m + 0*x", range(3), y) for y in sets)))


def test_the_scatter_of_each_data_set_is_integrated_out():
    sets = np.random.default_rng(0).normal(1, [[0.1], [0.3]], (2, 5))
    grid = np.linspace(0, 2, 4001)
    density = np.prod(np.sum((sets - grid[:, None, None]) ** 2, axis=2) ** -2.5, axis=1)
    samples = drawn(tw.fit(sum(tw.LeastSquares("m + 0*x", range(5), y) for y in sets)))
    assert distance(samples, "m", grid, np.cumsum(density) / density.sum()) < 0.025
