"""Inputs on which fitters tend to go quietly wrong. Each right answer has a closed form."""

import numpy as np
import pytest
from cases import (
    assert_fit,
    bell,
    both_ways,
    generalised_least_squares,
    kinds_of,
    line,
    noisy,
)
from scipy import optimize

import talweg as tw

started_or_not = pytest.mark.parametrize("started", [True, False], ids=["started", "searched"])
pytestmark = [both_ways, started_or_not]

X = np.linspace(-2, 2, 21)
Y = noisy(line, X, (3, -0.4), 0.1)


def straight(x, y, sigma):
    values, matrix, _ = generalised_least_squares(
        np.column_stack([x**0, x]), y, sigma**2 * np.eye(len(x))
    )
    return values, np.sqrt(np.diagonal(matrix))


def linearised(model, x, y, sigma, truth):
    """SciPy's fit in units in which all is of order 1."""
    values, matrix = optimize.curve_fit(
        model, x, y, truth, np.full(len(x), sigma), True, xtol=1e-14, ftol=1e-14
    )
    return values, np.sqrt(np.diagonal(matrix))


def decline(x, a, rate):
    return a * np.exp(-rate * x)


def test_a_drift_against_the_seconds_since_1970(form, started):
    epoch = 1.8e9
    result = tw.fit(tw.LeastSquares(form(line), epoch + 5 * X, Y, 0.1), [1, 1] if started else None)
    (level, slope), (level_error, slope_error) = straight(5 * X, Y, 0.1)
    errors = [np.hypot(level_error, epoch * slope_error), slope_error]
    assert_fit(result, [level - slope * epoch, slope], errors, 1e-3, 1e-3)


def test_a_cross_section_beside_a_large_amplitude(form, started):
    y, units = noisy(decline, X + 2, (5, 0.8), 0.05), np.array([1e4, 1e-23])
    cost = tw.LeastSquares(form(decline), 1e23 * (X + 2), 1e4 * y, 500)
    result = tw.fit(cost, [4e4, 1e-23] if started else None, bounds={"rate": (0, None)})
    values, errors = linearised(decline, X + 2, y, 0.05, (5, 0.8))
    assert_fit(result, values * units, errors * units)


def test_a_tiny_answer_from_a_start_of_zero(form, started):
    result = tw.fit(tw.LeastSquares(form(line), X, 1e-21 * Y, 1e-22), [0, 0] if started else None)
    assert_fit(result, *(1e-21 * np.array(straight(X, Y, 0.1))))


def test_a_line_at_gigahertz_from_a_start_of_ones(form, started):
    def peak(x, height, mu, sigma):
        return height * bell(x, mu, sigma)

    y, units = noisy(peak, X, (4, 0.3, 0.5), 0.1), np.array([1, 1e3, 1e3])
    cost = tw.LeastSquares(form(peak), 9.2e9 + 1e3 * X, y, 0.1)
    values, errors = linearised(peak, X, y, 0.1, (4, 0.3, 0.5))
    result = tw.fit(cost, [1, 1, 1] if started else None)
    assert_fit(result, values * units + (0, 9.2e9, 0), errors * units, 1e-3, 1e-3)


def test_an_answer_on_its_bound_keeps_its_error_and_gets_an_interval(form, started):
    cost = tw.LeastSquares(form(line), X, Y, 0.1)
    result = tw.fit(cost, [1, 1] if started else None, bounds={"b": (0, 1e300)})
    (_, slope), errors = straight(X, Y, 0.1)
    assert_fit(result, [Y.mean(), 0], errors)
    assert result.interval("b") == pytest.approx((0, slope + np.hypot(slope, errors[1])), rel=1e-4)
    assert "at-bound" in kinds_of(result)


def test_a_product_is_determined_and_its_factors_are_not(form, started):
    cost = tw.LeastSquares(form(lambda x, a, b, c: a * b * x + c), X, Y, 0.1)
    with pytest.warns(tw.FitWarning, match=r"only a\*b"):
        result = tw.fit(cost, [1, 2, 0] if started else None)
    values, errors = straight(X, Y, 0.1)
    assert [*result.errors.values()] == pytest.approx([np.inf, np.inf, errors[0]])
    assert result.propagate("a*b") == pytest.approx((values[1], errors[1]))


def test_masked_fill_values_in_a_column_of_single_precision(form, started):
    y = Y.astype(np.float32)
    column = np.ma.masked_equal(np.where(abs(X) == 1, -9999, y), -9999)[:, None]
    result = tw.fit(tw.LeastSquares(form(line), list(X), column, 0.1), [1, 1] if started else None)
    assert_fit(result, *straight(X[abs(X) != 1], y[abs(X) != 1], 0.1))
    assert result.ndf == 17


@pytest.mark.parametrize("flaw", ["rounds", "writes into x"])
def test_an_awkward_model(form, started, flaw):
    def awkward(x, a, rate):
        if flaw == "rounds":
            return decline(x, a, rate).astype(np.float32)
        x *= -rate
        return a * np.exp(x)

    y = noisy(decline, X, (2, 0.6), 0.05)
    result = tw.fit(tw.LeastSquares(form(awkward), X, y, 0.05), [1, 1] if started else None)
    assert_fit(result, *linearised(decline, X, y, 0.05, (2, 0.6)), 2e-3, 2e-3)


def test_an_impedance_is_fitted_on_both_parts(form, started):
    def parallel(w, r, c):
        return 1 / (1 / r + 1j * w * c)

    def stacked(_, r, c):
        return parallel(w, r, c).view(float)

    w = np.geomspace(0.05, 20, 15)
    y, units = noisy(stacked, None, (3, 0.4), 0.03), np.array([1e3, 1e-9])
    cost = tw.LeastSquares(form(parallel), 1e6 * w, 1e3 * y.view(complex), 30)
    values, errors = linearised(stacked, np.arange(30), y, 0.03, (3, 0.4))
    assert_fit(tw.fit(cost, units if started else None), values * units, errors * units)


def test_a_profile_that_levels_off_leaves_the_interval_open(form, started):
    def saturation(x, top, half):
        return top * x / (half + x)

    def profile(half):
        shape = x / (half + x)
        return (y @ y - (shape @ y) ** 2 / (shape @ shape)) / 0.25**2

    x = np.arange(1.0, 10)
    y = saturation(x, 40, 90)
    result = tw.fit(tw.LeastSquares(form(saturation), x, y, 0.25), [20, 30] if started else None)
    lowest = optimize.brentq(lambda half: profile(half) - 1, 1, 90)
    assert result.interval("half") == pytest.approx((lowest, np.inf), rel=1e-4)


@pytest.mark.parametrize("weight", [1, 25])
def test_a_sparse_histogram_of_lifetimes_with_empty_bins(form, started, weight):
    """Counts in equal bins that reach far into the tail follow a geometric distribution."""
    times = np.random.default_rng(2).exponential(2e-6, 40)
    counts, edges = np.histogram(times, 80, (0, 8e-5))
    cost = tw.Binned(
        form(lambda t, tau: np.exp(-t / tau)),
        weight * counts,
        edges,
        variances=weight**2 * counts if weight > 1 else None,
    )
    mean = counts @ np.arange(80) / 40
    tau = 1e-6 / np.log1p(1 / mean)
    error = tau**2 / 1e-6 / np.sqrt(40 * mean * (1 + mean))
    assert_fit(tw.fit(cost, [1e-6] if started else None), [tau], [error], 1e-3, 1e-3)


def test_weighted_lifetimes(form, started):
    random = np.random.default_rng(3)
    times, weights = random.exponential(1e-12, 300), random.uniform(0.1, 30, 300)
    cost = tw.Unbinned(form(lambda t, tau: np.exp(-t / tau)), times, (0, np.inf), weights)
    tau = np.average(times, weights=weights)
    error = np.linalg.norm(weights * (times - tau)) / weights.sum()
    assert_fit(tw.fit(cost, [2e-12] if started else None), [tau], [error], 1e-3, 1e-3)
