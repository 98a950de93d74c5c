"""Newton's step within a box, for Newton's method and for checking every other.

The walk's ledger holds the value, the gradient and the Hessian. The first d rows of its memory
hold the Hessian's factors, as `linear_algebra` lays them out.
"""

import numpy as np

from talweg.arrays import Floats
from talweg.kernel.jittable import call, interpreted_as, jittable
from talweg.optimize.linear_algebra import INDEFINITE, SOLVED, factorise, substitute
from talweg.optimize.objective import Objective
from talweg.optimize.vectors import fill, keep, multiply
from talweg.optimize.walk import EVALUATIONS, Needs, Walk

# A choice: beyond so many variables, CPython leaves the loops of a factorisation to LAPACK.
_MOST_FOR_LOOPS = 12


def hessian_needs(d: int, *settings: float) -> Needs:
    """The arrays of a walk that takes Newton's steps."""
    return Needs((d + 1, d), 1 + d + d * d, settings)


@jittable
def evaluate_hessian(objective: Objective, walk: Walk) -> None:
    """Put the value, gradient and Hessian at x into the walk's ``ledger``."""
    call(objective.hessian, walk.x, walk.ledger)
    walk.numbers[EVALUATIONS] += 1


@jittable
def hold_at_bounds(walk: Walk) -> None:
    """Hold each variable that its own Newton step would carry to a bound, and send it there."""
    d, derivatives = walk.x.size, walk.ledger
    for i in range(d):
        slope, curvature = derivatives[1 + i], derivatives[1 + d + i * d + i]
        way = (walk.lower[i] if slope > 0 else walk.upper[i]) - walk.x[i]
        reaches = way == 0 or 0 < curvature * abs(way) <= abs(slope)
        held = walk.lower[i] == walk.upper[i] or (slope != 0 and reaches)
        walk.free[i] = 0.0 if held else 1.0
        walk.direction[i] = way if held else 0.0


@jittable
def isolate_held(walk: Walk) -> None:
    """Give the held variables rows of the identity, as their own may not be finite."""
    d, hessian = walk.x.size, walk.ledger[1 + walk.x.size :]
    for i in range(d):
        if walk.free[i] == 0:
            for j in range(d):
                hessian[i * d + j] = hessian[j * d + i] = 0.0
            hessian[i * d + i] = 1.0


@jittable
def factor_free(walk: Walk, ridge: Floats, least_pivot: float) -> bool:
    """Factorise the free variables' Hessian plus diag(ridge).

    False if that is not positive definite, or if a pivot keeps less than ``least_pivot`` of its
    diagonal element: a test of rank that does not depend on the units of the variables.
    """
    d = walk.x.size
    isolate_held(walk)
    fill(0.0, walk.memory[d])
    if _factorise(walk.ledger, walk.memory[d], ridge, walk.memory[:d]) != SOLVED:
        return False
    for i in range(d):
        if not walk.memory[i, i] * (walk.ledger[1 + d + i * d + i] + ridge[i]) * least_pivot < 1:
            return False
    return True


@jittable
def solve_free(walk: Walk, gradient: Floats, out: Floats) -> None:
    """out = -H⁻¹ gradient for the free variables, and 0 for the others."""
    multiply(-1.0, gradient, walk.free, out)
    keep(walk.free, out)
    _substitute(walk.memory[: out.size], out)


@jittable
def conjugate_direction(walk: Walk, i: int, out: Floats) -> None:
    """One of d directions of unit curvature that are conjugate: L⁻ᵀ eᵢ / √Dᵢ = H⁻¹ L eᵢ √Dᵢ."""
    root = walk.memory[i, i] ** -0.5
    for j in range(out.size):
        out[j] = 0.0 if j < i else root if j == i else root * walk.memory[j, i]
    _substitute(walk.memory[: out.size], out)


def _factorise_in_python(model: Floats, active: Floats, ridge: Floats, factor: Floats) -> int:
    d = ridge.size
    if d <= _MOST_FOR_LOOPS:
        return factorise(model, active != 0, ridge, factor)
    try:
        lower = np.linalg.cholesky(model[1 + d :].reshape(d, d) + np.diag(ridge))
    except np.linalg.LinAlgError:
        return INDEFINITE
    np.divide(lower, lower.diagonal(), out=factor)
    np.fill_diagonal(factor, lower.diagonal() ** -2)
    return SOLVED


@interpreted_as(_factorise_in_python)
def _factorise(model: Floats, active: Floats, ridge: Floats, factor: Floats) -> int:
    return factorise(model, active, ridge, factor)  # type: ignore[arg-type]


def _substitute_in_python(factor: Floats, vector: Floats) -> None:
    if vector.size <= _MOST_FOR_LOOPS:
        substitute(factor, vector, vector)
        return
    from scipy.linalg.blas import dtrsv

    halfway = dtrsv(factor.T, vector, trans=1, diag=1)
    vector[:] = dtrsv(factor.T, halfway * factor.diagonal(), diag=1)


@interpreted_as(_substitute_in_python)
def _substitute(factor: Floats, vector: Floats) -> None:
    substitute(factor, vector, vector)
