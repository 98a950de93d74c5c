"""Small simulated data sets and models that many tests share."""

import functools

import numpy as np
import pytest
from untraceable import number

import talweg as tw

FIVE_X = np.arange(1.0, 6.0)
FIVE_Y = np.array([1.94759, 1.90523, 2.65621, 4.20916, 3.44776])
FIVE_ERRORS = np.array([0.10, 0.30, 0.25, 0.50, 0.75])


def line(x, a, b):
    return a + b * x


def decay(t, a, tau, c):
    return a * np.exp(-t / tau) + c


def bell(x, mu, sigma):
    return np.exp(-0.5 * ((x - mu) / sigma) ** 2)


def opaque(model):
    """The same model, in a form that cannot be traced."""

    @functools.wraps(model, updated=())
    def hidden(x, *values):
        return model(np.asarray(x), *map(number, values))

    return hidden


both_ways = pytest.mark.parametrize("form", [lambda model: model, opaque], ids=["traced", "opaque"])


def noisy(model, x, truth, sigma, seed=1):
    y = model(x, *truth)
    return y + sigma * np.random.default_rng(seed).normal(size=np.shape(y))


DECAY_T = np.linspace(0, 8, 20)
DECAY_Y = noisy(decay, DECAY_T, (5, 2, 0.5), 0.1)
DECAY_START = {"a": 4, "tau": 1.5, "c": 0.2}


def five_points(yerr=FIVE_ERRORS, model=line):
    return tw.LeastSquares(model, FIVE_X, FIVE_Y, yerr)


def peak_on_slope(signal, background, seed=1):
    """Events on (0, 2): a Gaussian at 1, 0.1 wide, on an exponential of lifetime 1."""
    generator = np.random.default_rng(seed)
    slope = -np.log1p(generator.random(background) * np.expm1(-2))
    return np.concatenate([generator.normal(1, 0.1, signal), slope])


def generalised_least_squares(design, y, covariance):
    """Values, covariance and chi2 by the textbook formula."""
    weight = np.linalg.inv(covariance)
    matrix = np.linalg.inv(design.T @ weight @ design)
    values = matrix @ design.T @ weight @ y
    residuals = y - design @ values
    return values, matrix, residuals @ weight @ residuals


def values_of(result):
    return np.array([result.values[name] for name in result.names])


def errors_of(result):
    return np.array([result.errors[name] for name in result.names])


def kinds_of(result):
    return {note.kind for note in result.notes}


def assert_fit(result, values, errors, sigmas=1e-4, share=1e-4):
    np.testing.assert_array_less(
        abs(values_of(result) - values), np.nextafter(sigmas * np.asarray(errors), np.inf)
    )
    np.testing.assert_allclose(errors_of(result), errors, rtol=share)


def assert_same_fit(result, other, sigmas=1e-4, share=1e-4):
    assert_fit(result, values_of(other), errors_of(other), sigmas, share)


def minuit(cost, start, limits=None):
    """iminuit's fit of a function of one vector, at a tight tolerance."""
    from iminuit import Minuit

    found = Minuit(cost, list(start.values()), name=list(start))
    found.tol, found.strategy = 1e-5, 2
    for name, ends in (limits or {}).items():
        found.limits[name] = ends
    return found.migrad().hesse()
