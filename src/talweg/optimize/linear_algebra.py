"""The linear systems of a damped Newton step, on the layout that a curvature routine fills.

``quadratic`` is the buffer of a `Quadratic`.
"""

import functools
import math
from collections.abc import Callable

import numpy as np
lazy from scipy.sparse import csc_array
lazy from scipy.sparse.linalg import splu

from talweg.arrays import Flags, Floats
from talweg.kernel.jittable import jittable
from talweg.optimize.quadratic import Quadratic

SOLVED, SINGULAR, INDEFINITE = 0, 1, 2

# A pivot below this share of its diagonal element is rounding error.
# Choices: the size and the share of elements that are not zero, beyond which SuperLU beats LAPACK.
_MOST_DENSE, _SPARSE = 200, 0.05
_SMALLEST_PIVOT = 1e-14
# A semidefinite matrix can round to a pivot this negative, when an earlier one was tiny.
_MOST_NEGATIVE_PIVOT = -1e-7


@jittable
def factorise(quadratic: Floats, active: Flags, ridge: Floats, factor: Floats) -> int:
    """Cholesky's L D L' of curvature + diag(ridge), with 1 / D on the diagonal of ``factor``.

    A variable in the active set gets 1 / D = 0, which takes it out of the system.
    """
    k = len(active)
    outcome = SOLVED
    for i in range(k):
        row = 1 + k + i * k
        diagonal = quadratic[row + i] + ridge[i]
        pivot = diagonal
        for j in range(i):
            element = quadratic[row + j]
            for m in range(j):
                element -= factor[m, i] * factor[j, m]
            factor[j, i] = element  # above the diagonal lies L D, transposed
            factor[i, j] = element * factor[j, j]
            pivot -= element * factor[i, j]
        if active[i]:
            factor[i, i] = 0.0
        elif pivot > _SMALLEST_PIVOT * abs(diagonal):
            factor[i, i] = 1 / pivot
        elif not pivot >= _MOST_NEGATIVE_PIVOT * abs(diagonal):
            return INDEFINITE
        elif diagonal > 0:
            factor[i, i], outcome = 1 / (_SMALLEST_PIVOT * diagonal), SINGULAR
        elif quadratic[1 + i] == 0:  # the variable has no effect
            factor[i, i], outcome = 0.0, SINGULAR
        else:  # a gradient with no curvature
            return INDEFINITE
    return outcome


@jittable
def substitute(factor: Floats, right: Floats, solution: Floats) -> None:
    """Solve L D L' solution = right."""
    k = len(right)
    for i in range(k):
        value = right[i]
        for j in range(i):
            value -= factor[i, j] * solution[j]
        solution[i] = value
    for i in range(k - 1, -1, -1):
        value = solution[i] * factor[i, i]
        for j in range(i + 1, k):
            value -= factor[j, i] * solution[j]
        solution[i] = value


@jittable
def solve_by_cholesky(
    quadratic: Floats, active: Flags, ridge: Floats, right: Floats, factor: Floats, solution: Floats
) -> int:
    """Solve (curvature + diag(ridge)) solution = right, for the variables that are not active."""
    outcome = factorise(quadratic, active, ridge, factor)
    if outcome != INDEFINITE:
        substitute(factor, right, solution)
    return outcome


def solve_by_lapack(
    quadratic: Floats, active: Flags, ridge: Floats, right: Floats, factor: Floats, solution: Floats
) -> int:
    """As `solve_by_cholesky`, for many variables in CPython, where its loops take milliseconds."""
    free = np.flatnonzero(~active)
    matrix = Quadratic(quadratic, len(active)).curvature.take(free, 0).take(free, 1)
    matrix.flat[:: len(free) + 1] += ridge[free]
    if (solve := _factorised(matrix)) is None:  # the loops tell singular from indefinite
        return solve_by_cholesky(quadratic, active, ridge, right, factor, solution)
    solution[:] = 0.0
    solution[free] = solve(right[free])
    return SOLVED


def invert_by_lapack(curvature: Floats) -> tuple[Floats | None, float]:
    """The inverse if there is one, and the variance inflation factor that `invert` gives."""
    units = np.sqrt(np.outer(curvature.diagonal(), curvature.diagonal()))
    if (solve := _factorised(curvature / units)) is None:
        return None, math.inf
    inverse = solve(np.eye(len(units)))
    if not (inverse.diagonal() > 0).all():
        return None, math.inf
    return (inverse + inverse.T) / (2 * units), float(inverse.diagonal().max())


def _factorised(matrix: Floats) -> Callable[[Floats], Floats] | None:
    """What solves a system with the matrix, or None unless that is positive definite.

    A large one that is mostly zero, as for blocks with a shared border, is factorised as such.
    """
    diagonal = matrix.diagonal()
    try:
        if len(matrix) > _MOST_DENSE and np.count_nonzero(matrix) < _SPARSE * matrix.size:
            factors = splu(csc_array(matrix), "COLAMD", 0.0, options={"SymmetricMode": True})
            pivots, solve = factors.U.diagonal()[factors.perm_c], factors.solve
        else:
            pivots = np.linalg.cholesky(matrix).diagonal() ** 2
            solve = functools.partial(np.linalg.solve, matrix)
    except np.linalg.LinAlgError, RuntimeError:
        return None
    return solve if (pivots > _SMALLEST_PIVOT * abs(diagonal)).all() else None


def solve_by_qr(
    quadratic: Floats, active: Flags, ridge: Floats, right: Floats, factor: Floats, solution: Floats
) -> int:
    """Solve from R, where R'R is the curvature. That loses half as many digits as Cholesky does.

    Directions in which R is zero to its precision are left out.
    """
    view, free = Quadratic(quadratic, len(active)), ~active
    precision, qr_factor = float(view.precision), view.qr_factor
    solution[:] = 0.0
    if free.any():
        stacked = np.vstack([qr_factor[:, free], np.diag(np.sqrt(ridge[free]))])
        if not math.isfinite(np.vdot(stacked, stacked)):
            return INDEFINITE
        factor_of_inverse, null_space = inverse_factor(stacked, precision)
        if null_space.size:
            gradients = null_space.T @ (
                right[free] / np.maximum(np.linalg.norm(stacked, axis=0), 1e-150)
            )
            if abs(gradients).max() > 0.01 + 10 * precision * math.sqrt(abs(quadratic[0])):
                return INDEFINITE  # a gradient with no curvature
        solution[free] = factor_of_inverse @ (factor_of_inverse.T @ right[free])
    return SOLVED


def inverse_factor(qr_factor: Floats, precision: float) -> tuple[Floats, Floats]:
    """W with W W' = (R'R)^-1 for a QR factor R, and as columns the null space of R.

    The columns of R are scaled to unit length first, so that no unit matters. The null
    space is orthonormal in those scaled variables.
    """
    lengths = np.sqrt(np.einsum("ij,ij->j", qr_factor, qr_factor))
    lengths[lengths == 0] = 1.0
    _, singular, directions = np.linalg.svd(qr_factor / lengths)
    rank = int(np.count_nonzero(singular > precision))
    return directions[:rank].T / singular[:rank] / lengths[:, None], directions[rank:].T


@jittable
def invert(
    quadratic: Floats, active: Flags, scratch: Floats, factor: Floats, inverse: Floats
) -> float:
    """Invert the curvature, and return the largest variance inflation factor, or infinity.

    That factor, by which the others widen one variable's variance, is about the condition number.
    """
    k = len(active)
    for j in range(k):
        scratch[j] = 0.0
    if factorise(quadratic, active, scratch, factor) != SOLVED:
        return math.inf
    inflation = 1.0
    for j in range(k):
        scratch[j] = 1.0
        substitute(factor, scratch, inverse[j])
        scratch[j] = 0.0
        if not inverse[j, j] > 0:  # it is all rounding
            return math.inf
        inflation = max(inflation, inverse[j, j] * quadratic[1 + k + j * k + j])
        for i in range(j):
            inverse[i, j] = inverse[j, i]
    return inflation
