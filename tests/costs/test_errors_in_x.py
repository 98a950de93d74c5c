"""Errors in x, on simulated data."""

import numpy as np
import pytest
from cases import (
    DECAY_T,
    DECAY_Y,
    assert_fit,
    assert_same_fit,
    both_ways,
    decay,
    errors_of,
    line,
    opaque,
    values_of,
)
from scipy import optimize

import talweg as tw
from talweg import Covariance, Uncertainty

ONE, T = np.eye(20), DECAY_T + 0.5
SOURCES = pytest.mark.parametrize(
    ("yerr", "in_y", "xerr", "in_x"),
    [
        (0.1, 0.01 * ONE, 0.1, 0.01 * ONE),
        (None, 0, 0.2, 0.04 * ONE),
        (Covariance(0.01 * ONE + 0.003), 0.01 * ONE + 0.003, 0.1, 0.01 * ONE),
        (0.1, 0.01 * ONE, Covariance(0.01 * ONE + 0.003), 0.01 * ONE + 0.003),
        (0.1, 0.01 * ONE, Uncertainty(0.03, relative=True), lambda t: np.diag(0.03 * t) ** 2),
        (
            0.1,
            0.01 * ONE,
            0.05 + Uncertainty(0.02, True, 1),
            lambda t: 0.0025 * ONE + 4e-4 * np.outer(t, t),
        ),
    ],
)


def solved(residuals, start):
    found = optimize.least_squares(residuals, start, jac="3-point", xtol=1e-14, ftol=1e-14)
    return found.x, np.linalg.inv(found.jac.T @ found.jac), 2 * found.cost


@both_ways
@SOURCES
def test_a_line_has_the_effective_variance(form, yerr, in_y, xerr, in_x):
    y = np.random.default_rng(1).normal(1 + 0.7 * T, 0.15)

    def whitened(p):
        return np.linalg.solve(np.linalg.cholesky(in_y + p[1] ** 2 * spread), y - line(T, *p))

    true_x = T
    for _ in range(4):  # relative errors are shares of the true x, from the last round's line
        spread = in_x(true_x) if callable(in_x) else in_x
        values, covariance, chi2 = solved(whitened, [1, 1])
        own = in_x(0 * T) if callable(in_x) and spread[0, 1] else spread  # without a common gain
        gain = values[1] * own @ np.linalg.inv(in_y + values[1] ** 2 * own)
        true_x = T + gain @ (y - line(T, *values))
    result = tw.fit(tw.LeastSquares(form(line), T, y, yerr, xerr), [1, 1])
    # A gain that follows the true x makes Gauss-Newton errors depend a little on the whitening.
    share = 1e-3 if own is spread else 2e-3
    assert_fit(result, values, np.sqrt(covariance.diagonal()), 1e-3, share)
    assert result.chi2 == pytest.approx(chi2, rel=1e-5)


@both_ways
@SOURCES
def test_a_curve_is_fitted_as_if_each_true_x_were_a_parameter(form, yerr, in_y, xerr, in_x):
    random = np.random.default_rng(2)
    in_y, in_x = in_y + 1e-10 * ONE, in_x(T) if callable(in_x) else in_x
    x = random.multivariate_normal(T, in_x)
    y = random.multivariate_normal(decay(T, 5, 2, 0.5), in_y)
    roots, lift = [np.linalg.cholesky(each) for each in (in_x, in_y)], 0.0

    def whitened(p):
        misses = x - p[3:], y + lift - decay(p[3:], *p[:3])
        return np.concatenate(list(map(np.linalg.solve, roots, misses)))

    values = np.r_[5, 2, 0.5, x]
    for _ in range(3):  # Fuller's correction, from the last round's curve
        values, covariance, _ = solved(whitened, values)
        (a, tau, _), true_x = values[:3], values[3:]
        slope = np.diag(-a / tau * np.exp(-true_x / tau))
        remaining = np.linalg.inv(np.linalg.inv(in_x) + slope @ np.linalg.solve(in_y, slope))
        lift = -0.5 * slope.diagonal() / tau * remaining.diagonal()
    result = tw.fit(tw.LeastSquares(form(decay), x, y, yerr, xerr), [5, 2, 0.5])
    assert_fit(result, values[:3], np.sqrt(covariance.diagonal())[:3], 0.1, 0.05)


def logistic(x, top, middle, width):
    return top / (1 + np.exp((middle - x) / width))


def wave(x, height, pace, phase):
    return height * np.sin(pace * x + phase)


@pytest.mark.parametrize(
    ("model", "truth", "xerr", "yerr"),
    [
        (logistic, (4, 5, 0.8), 0.35, Uncertainty(0.04)),
        (wave, (3, 1.5, 0.2), 0.12, Uncertainty(0.05)),
        (decay, (8, 2, 1), 0.25, Uncertainty(0.08, relative=True)),
    ],
)
def test_many_points_on_a_curve_leave_no_bias(model, truth, xerr, yerr):
    random, true_x, pulls = np.random.default_rng(3), np.linspace(0, 10, 600), []
    curve = model(true_x, *truth)
    for _ in range(100):
        y = random.normal(curve, yerr.size * (curve if yerr.relative else 1))
        result = tw.fit(tw.LeastSquares(model, random.normal(true_x, xerr), y, yerr, xerr), truth)
        pulls.append(
            [
                (result.values[n] - v) / result.errors[n]
                for n, v in zip(result.names, truth, strict=True)
            ]
        )
    assert abs(np.mean(pulls, axis=0)).max() < 0.4
    # The height of a wave rests on its crests, where the errors are on the safe side.
    assert (np.std(pulls, axis=0) > [0.7 if model is wave else 0.8, 0.8, 0.8]).all()
    assert np.std(pulls, axis=0).max() < 1.2


@pytest.mark.parametrize("yerr", [0.2, 1.0])
def test_relative_errors_in_x_leave_a_line_unbiased(yerr):
    random, true_x = np.random.default_rng(5), np.linspace(1, 10, 20_000)
    x, y = true_x * random.normal(1, 0.1, len(true_x)), random.normal(1 + 2 * true_x, yerr)
    result = tw.fit(tw.LeastSquares(line, x, y, yerr, Uncertainty(0.1, relative=True)), [1, 2])
    assert (abs(values_of(result) - [1, 2]) < 3 * errors_of(result)).all()
    assert result.chi2 == pytest.approx(result.ndf, abs=3 * np.sqrt(2 * result.ndf))


def test_points_beneath_a_crest_leave_the_cost_a_parabola():
    random, true_x, rises = np.random.default_rng(3), np.linspace(0, 12, 300), []
    for _ in range(40):
        x, y = random.normal(true_x, 0.15), random.normal(wave(true_x, 2, 1.5, 0.3), 0.1)
        cost = tw.LeastSquares(wave, x, y, 0.1, 0.15)
        result = tw.fit(cost, [2, 1.5, 0.3])
        step = 2 * result.covariance[2] / result.errors["phase"]
        rises += [cost(values_of(result) + sign * step) - result.minimum for sign in (-1, 1)]
    assert np.mean(rises) == pytest.approx(4, abs=0.5)
    assert np.std(rises) < 0.6


def test_an_opaque_model_of_the_time_since_the_first_point():
    def since(t, a, tau, c):
        return decay(t - t[0], a, tau, c)

    found, known = (
        tw.fit(tw.LeastSquares(model, DECAY_T, DECAY_Y, 0.1, 0.1), [5, 2, 0.5])
        for model in (opaque(since), decay)
    )
    assert_same_fit(found, known, 0.02, 0.02)


def test_a_point_at_the_end_of_an_opaque_model_s_domain():
    x = np.r_[1e-3, 1:12]
    y = np.random.default_rng(4).normal(2 * x**1.5, 0.1)
    found, known = (
        tw.fit(tw.LeastSquares(form(lambda x, a, k: a * x**k), x, y, 0.1, 0.05), [2, 1.5])
        for form in (opaque, lambda model: model)
    )
    assert_same_fit(found, known, 0.05, 0.01)


@pytest.mark.parametrize("seed", range(6))
def test_an_opaque_line_with_a_common_offset_in_x(seed):
    y, xerr = (
        np.random.default_rng(seed).normal(1 + 0.7 * T, 0.15),
        0.05 + Uncertainty(0.05, False, 1),
    )
    found, known = (
        tw.fit(tw.LeastSquares(model, T, y, 0.1, xerr), [1, 1]) for model in (opaque(line), line)
    )
    assert_same_fit(found, known, 1e-3, 1e-3)
