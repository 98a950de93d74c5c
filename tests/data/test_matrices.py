import pickle

import numpy as np
import pytest
from cases import line, values_of

import talweg as tw

X = np.arange(6.0)
Y = np.array([0.9, 3.2, 4.8, 7.1, 9.3, 10.8])
MATRIX = 0.04 * np.exp(-abs(X - X[:, None]) / 2) * np.outer(1 + X, 1 + X)


def generalised(matrix):
    design = np.c_[np.ones_like(X), X]
    weighted = np.linalg.solve(matrix, design).T
    return np.linalg.solve(weighted @ design, weighted @ Y)


def test_a_covariance_is_whole_after_it_was_factorised():
    given = MATRIX.copy()
    source = tw.Covariance(given)
    for each in (source, source, pickle.loads(pickle.dumps(source))):
        for extra, yerr in ((0, each), (0.09, each + tw.Uncertainty(0.3))):
            result = tw.fit(tw.LeastSquares(line, X, Y, yerr))
            assert values_of(result) == pytest.approx(generalised(MATRIX + extra * np.eye(6)))
    assert (source.matrix == MATRIX).all()
    assert (given == MATRIX).all()


def test_a_singular_covariance_is_whole_after_it_was_refused():
    matrix = np.outer(1 + X, 1 + X) + np.diag([1.0, 1, 1, 0, 0, 0])
    source = tw.Covariance(matrix)
    for _ in range(2):
        with pytest.raises(tw.InputError, match="not positive definite: its first 5"):
            tw.LeastSquares(line, X, Y, source)
    result = tw.fit(tw.LeastSquares(line, X, Y, source + tw.Uncertainty(1.0)))
    assert values_of(result) == pytest.approx(generalised(matrix + np.eye(6)))
