"""Ten thousand variables with the user's gradient."""

import tracemalloc

import numpy as np
import pytest
from optimize.landscapes import RATED, failure, interpreted  # noqa: F401
from scipy.linalg import solveh_banded
from scipy.optimize import rosen, rosen_der

import talweg as tw

D = 10_000
TARGET = np.sin(np.linspace(0, 20, D)) + np.random.default_rng(1).normal(0, 0.3, D)


def smoothing(x):
    return 0.5 * np.sum((x - TARGET) ** 2) + 0.5 * np.sum(np.diff(x) ** 2)


def slopes(x):
    return x - TARGET - np.diff(np.diff(x), prepend=0, append=0)


@pytest.mark.parametrize(
    "method", ["auto", "lbfgs", "conjugate-gradient", "steepest-descent", *RATED]
)
def test_first_order_methods_need_memory_in_proportion(method):
    bands = np.array([np.full(D, -1.0), [2, *[3] * (D - 2), 2]])
    tw.minimize(lambda x: x @ x, np.ones(200), gradient=lambda x: 2 * x, method=method)  # imports
    tracemalloc.start()
    try:
        found = tw.minimize(smoothing, np.zeros(D), gradient=slopes, method=method)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    np.testing.assert_allclose(found.x, solveh_banded(bands, TARGET), atol=1e-6)
    assert peak < 100 * 8 * D


def test_bounds_on_every_variable():
    found = tw.minimize(smoothing, np.zeros(D), gradient=slopes, bounds=[(0, 0.8)] * D)
    np.testing.assert_allclose(np.clip(found.x - slopes(found.x), 0, 0.8), found.x, atol=1e-6)


def test_a_constraint_with_its_gradient():
    total = tw.Equality(np.sum, gradient=np.ones_like)
    found = tw.minimize(smoothing, np.zeros(D), gradient=slopes, constraints=total)
    assert abs(found.x.mean()) < 1e-9
    assert found.multipliers[0] == pytest.approx(TARGET.mean(), rel=1e-5)


def test_a_curved_valley():
    found = tw.minimize(rosen, np.full(2000, 1.3), gradient=rosen_der, method="lbfgs")
    np.testing.assert_allclose(found.x, 1, atol=1e-6)


def test_a_saddle_that_no_gradient_shows_is_not_taken_for_a_minimum():
    signs = np.where(np.arange(D) == 77, -1.0, 1.0)
    last = failure(lambda x: signs @ x**2, 1.0 * (signs > 0), gradient=lambda x: 2 * signs * x)
    assert last.status == "unbounded"


@pytest.mark.parametrize("method", ["newton", "bfgs", "nelder-mead"])
def test_a_method_with_a_square_matrix_is_refused(method):
    with pytest.raises(tw.InputError, match="Use 'lbfgs'"):
        tw.minimize(smoothing, np.zeros(D), gradient=slopes, method=method)
