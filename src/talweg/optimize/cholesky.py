"""Cholesky's factorisation of a matrix of any size, quick at both speeds."""

import math

import numpy as np

from talweg.arrays import Floats
from talweg.kernel.portable import interpreted_as, portable
from talweg.optimize.vectors import combine, dot


def _factor_by_lapack(matrix: Floats, least_pivot: float) -> bool:
    try:
        lower = np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return False
    definite = (lower.diagonal() ** 2 > least_pivot * matrix.diagonal()).all()
    matrix[:] = lower
    return bool(definite)


@interpreted_as(_factor_by_lapack)
def factor(matrix: Floats, least_pivot: float) -> bool:
    """Overwrite the lower triangle of A with L, where A = L Lᵀ.

    False if A is not positive definite, or if a pivot keeps less than ``least_pivot`` of its
    diagonal element: a test of rank that does not depend on the units of the variables.
    """
    for i in range(len(matrix)):
        for j in range(i + 1):
            rest = matrix[i, j] - dot(matrix[i, :j], matrix[j, :j])
            if j < i:
                matrix[i, j] = rest / matrix[j, j]
            elif rest > 0 and rest > least_pivot * matrix[i, i]:
                matrix[i, i] = math.sqrt(rest)
            else:
                return False
    return True


@portable
def solve_transposed(lower: Floats, vector: Floats) -> None:
    """Overwrite b with L⁻ᵀ b."""
    for i in range(vector.size - 1, -1, -1):
        vector[i] /= lower[i, i]
        combine(1.0, vector[:i], -vector[i], lower[i, :i], vector[:i])


@portable
def solve(lower: Floats, vector: Floats) -> None:
    """Overwrite b with (L Lᵀ)⁻¹ b."""
    for i in range(vector.size):
        vector[i] = (vector[i] - dot(lower[i, :i], vector[:i])) / lower[i, i]
    solve_transposed(lower, vector)
