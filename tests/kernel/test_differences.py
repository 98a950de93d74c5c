"""Derivatives of opaque functions, against closed forms."""

import numpy as np
import pytest
from untraceable import number

import talweg as tw
from talweg.kernel.differences import Differences

X = np.linspace(0.1, 5, 40)
OPEN = [(-np.inf, np.inf)] * 3


def peak(p, x=X):
    return p[0] * np.exp(-0.5 * ((x - p[1]) / p[2]) ** 2)


def slopes_of_peak(p, x=X):
    z, value = (x - p[1]) / p[2], peak(p, x)
    return [value / p[0], value * z / p[2], value * z * z / p[2]]


def worst_error(differences, point, exact):
    found = differences.derivatives(list(np.array(point, float)), [(0,), (1,), (2,)])
    return max(abs(a - b).max() / abs(b).max() for a, b in zip(found, exact, strict=True))


@pytest.mark.parametrize(
    ("function", "tolerance"),
    [
        (peak, 1e-6),
        (lambda p: peak(p) + 1e4, 1e-5),
        (lambda p: peak(p).astype(np.float32).astype(float), 1e-3),
        (lambda p: np.round(peak(p), 7), 1e-3),
        (lambda p: peak(p) * (1 + 1e-9 * np.sin(1e12 * X * sum(p))), 3e-4),
    ],
    ids=["smooth", "on a plinth", "single precision", "rounded", "noisy"],
)
def test_derivatives_suit_the_precision_of_the_function(function, tolerance):
    differences = Differences(function, OPEN)
    for point in ([2.1, 2.3, 0.7], [2.5, 2.2, 0.9], [3.3, 1.7, 0.6]):
        error = worst_error(differences, point, slopes_of_peak(point))
        assert error < max(tolerance, 10 * differences.precision) < 0.03
    assert error < tolerance


def test_a_narrow_peak_far_from_the_origin():
    x, point = 1.7e9 + X, [1e-20, 1.7e9 + 2.3, 0.7]
    differences = Differences(lambda p: peak(p, x), OPEN)
    assert worst_error(differences, point, slopes_of_peak(point, x)) < 1e-5


def test_a_smooth_function_costs_one_call_for_each_argument_and_stays_in_bounds():
    calls = []

    def function(p):
        calls.append(p)
        return peak(p)

    differences = Differences(function, [(0, 3), (2.3, 9), (0, 0.7)])
    for point in ([2, 2.5, 0.6], [2.2, 2.4, 0.65], [3, 2.3, 0.7]):
        before = len(calls)
        assert worst_error(differences, point, slopes_of_peak(point)) < 1e-5
    assert len(calls) - before == 4
    assert all(a <= 3 and mu >= 2.3 and sigma <= 0.7 for a, mu, sigma in calls)


@pytest.mark.parametrize("careful", [False, True])
def test_second_derivatives(careful):
    differences, point = Differences(peak, OPEN), np.array([2.1, 2.3, 0.7])
    if careful:
        differences.use_best_differences()
    z = (X - 2.3) / 0.7
    for order, factor in {(0, 1): z / 0.7 / 2.1, (1, 1): (z * z - 1) / 0.49}.items():
        assert differences.derivative(point, order) == pytest.approx(peak(point) * factor, abs=1e-5)


def test_an_interrupt_in_an_opaque_model_reaches_the_user(speed):
    error = KeyboardInterrupt()
    calls = []

    def model(x, a, mu, sigma):
        calls.append(number(a))
        if len(calls) == 12:
            raise error
        return peak([a, mu, sigma], x)

    with pytest.raises(type(error)) as caught:
        tw.fit(tw.LeastSquares(model, X, peak([2, 2, 1]), 0.1), [1, 1.5, 1.5])
    assert caught.value is error
    assert len(calls) == 12
