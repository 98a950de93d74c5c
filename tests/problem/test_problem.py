import numpy as np
import pytest
from scipy.optimize import curve_fit

import talweg as tw

X = np.linspace(0, 5, 300)
TRUTH = np.column_stack([[2, 1, 3, 1.5, 2.5], np.arange(5) + 0.5, np.linspace(0.1, 0.2, 5)]).ravel()


def lorentzians(x, *p):
    return sum(p[i] / (1 + ((x - p[i + 1]) / p[i + 2]) ** 2) for i in range(0, len(p), 3))


def test_a_large_model_is_compiled_in_full_only_once_that_pays():
    y = np.random.default_rng(4).normal(lorentzians(X, *TRUTH), 0.05)
    values, covariance = curve_fit(
        lorentzians, X, y, TRUTH, np.full(len(X), 0.05), absolute_sigma=True, xtol=1e-13, ftol=1e-13
    )
    errors = np.sqrt(covariance.diagonal())
    results = [tw.fit(tw.LeastSquares(lorentzians, X, y, 0.05), list(1.02 * TRUTH))]
    assert not results[0].estimate.problem.is_in_sums()
    results += [
        tw.fit(tw.LeastSquares(lorentzians, X, y, 0.05), list(1.02 * TRUTH)) for _ in range(60)
    ]
    assert results[-1].estimate.problem.is_in_sums()
    for result in results[0], results[-1]:
        assert abs((list(result.values.values()) - values) / errors).max() < 1e-4
        assert list(result.errors.values()) == pytest.approx(errors, rel=1e-5)
