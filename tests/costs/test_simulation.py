"""Drawn data follow the distribution that their cost describes."""

import numpy as np
import pytest
from cases import FIVE_ERRORS, FIVE_X, FIVE_Y, five_points, line, opaque
from experiments import EVENTS, LINE, RANGE
from scipy import stats

import talweg as tw
from talweg.costs.sets.data_sets import DataSets

MEANS = line(FIVE_X, **LINE)
NEIGHBOURS = 0.04 * 0.5 ** abs(FIVE_X - FIVE_X[:, None])


def drawn(cost, truth, sets, noise="normal"):
    return DataSets.drawn(cost.simulation(truth, noise, None), np.random.default_rng(1), sets)


def assert_moments(rows, means, covariance):
    errors, noise = np.sqrt(np.diagonal(covariance)), len(rows) ** -0.5
    np.testing.assert_allclose((rows.mean(axis=0) - means) / errors, 0, atol=4 * noise)
    units = np.outer(errors, errors)
    np.testing.assert_allclose((np.cov(rows.T) - covariance) / units, 0, atol=8 * noise)


@pytest.mark.parametrize("noise", ["normal", "uniform", "laplace"])
@pytest.mark.parametrize(
    ("yerr", "covariance"),
    [
        (FIVE_ERRORS, np.diag(FIVE_ERRORS**2)),
        (tw.Uncertainty(0.2, correlation=0.3), 0.04 * (0.7 * np.eye(5) + 0.3)),
        (tw.Covariance(NEIGHBOURS), NEIGHBOURS),
        (tw.Uncertainty(0.1) + tw.Covariance(np.full((5, 5), 0.02)), 0.01 * np.eye(5) + 0.02),
        (
            tw.Uncertainty(0.1) + tw.Uncertainty(0.05, relative=True, correlation=1.0),
            0.01 * np.eye(5) + 0.05**2 * np.outer(MEANS, MEANS),
        ),
    ],
)
def test_measurements_have_the_stated_covariance(yerr, covariance, noise):
    assert_moments(drawn(five_points(yerr), LINE, 50_000, noise).arrays["y"], MEANS, covariance)


def test_a_calibration_scales_the_relative_errors_with_the_curve():
    yerr = tw.Uncertainty(0.01, relative=True) + tw.Uncertainty(0.3, relative=True, correlation=1)
    ratios = drawn(five_points(yerr), LINE, 20_000).arrays["y"] / MEANS
    high = ratios[ratios.mean(axis=1) > 1.3]
    assert np.std(high[:, 0] / high[:, 1]) == pytest.approx(0.01 * 2**0.5, rel=0.05)


def test_errors_in_x_move_x_and_not_y():
    cost = tw.LeastSquares(line, FIVE_X, FIVE_Y, 0.1, tw.Uncertainty(0.1, relative=True))
    arrays = drawn(cost, LINE, 50_000).arrays
    covariance = np.diag(np.r_[0.01 * FIVE_X**2, np.full(5, 0.01)])
    assert_moments(np.hstack([arrays["x 0"], arrays["y"]]), np.r_[FIVE_X, MEANS], covariance)


def test_counts_are_poisson():
    counts = drawn(tw.Counts(line, FIVE_X, [1] * 5), LINE, 50_000).arrays["counts"]
    assert_moments(counts, MEANS, np.diag(MEANS))


def test_bins_are_poisson_if_extended_and_else_multinomial():
    counts, edges = [20, 10, 10], [0, 1, 2, 4]
    shares = np.diff(stats.expon.cdf(edges)) / stats.expon.cdf(4)
    cost = tw.Binned({"n": tw.shapes.exponential}, counts, edges)
    found = drawn(cost, {"n": 70, "tau": 1}, 50_000).arrays["counts"]
    assert_moments(found, 70 * shares, np.diag(70 * shares))
    found = drawn(tw.Binned(tw.shapes.exponential, counts, edges), {"tau": 1}, 50_000)
    assert_moments(found.arrays["counts"], 40 * shares, stats.multinomial(40, shares).cov())


@pytest.mark.parametrize(
    ("shape", "truth", "ends", "law"),
    [
        (tw.shapes.gauss, {"mu": 1.3, "sigma": 1e-3}, (-50, 50), stats.norm(1.3, 1e-3)),
        (tw.shapes.gauss, {"mu": 7, "sigma": 2}, (None, None), stats.norm(7, 2)),
        (tw.shapes.lorentz, {"mu": 1, "gamma": 0.2}, (None, None), stats.cauchy(1, 0.2)),
        (tw.shapes.exponential, {"tau": 30}, (0, None), stats.expon(0, 30)),
        ("x^k * (2 - x)", {"k": 2.5}, RANGE, stats.beta(3.5, 2, 0, 2)),
        (opaque(lambda x, k: x**k), {"k": 3}, RANGE, stats.powerlaw(4, 0, 2)),
        (lambda x, k: np.where(x < 0.7, k, 0.0), {"k": 1}, RANGE, stats.uniform(0, 0.7)),
    ],
)
def test_events_follow_any_shape(shape, truth, ends, law):
    sets = drawn(tw.Unbinned(shape, EVENTS, ends), truth, 200)
    assert set(np.diff(sets.offsets)) == {len(EVENTS)}
    assert stats.kstest(sets.arrays["events"], law.cdf).pvalue > 0.01


def test_weighted_events_follow_the_shape_and_keep_their_weights_in_place():
    events = np.random.default_rng(2).uniform(*RANGE, 2000)
    cost = tw.Unbinned(tw.shapes.exponential, events, RANGE, np.exp(-events))
    x, weights = (drawn(cost, {"tau": 1}, 200).arrays[name] for name in ("events", "weights"))
    assert np.average(x, weights=weights) == pytest.approx(stats.truncexpon(2).mean(), abs=0.004)
    np.testing.assert_allclose(weights, np.exp(-x), rtol=0.1)


def test_a_negative_density_is_refused():
    with pytest.raises(tw.InputError, match="No events can be drawn"):
        drawn(tw.Unbinned("1 + slope * x", EVENTS, RANGE), {"slope": -0.7}, 1)
