"""Newton's step within a box, for Newton's method and for checking every other."""

from typing import NamedTuple

import numpy as np
lazy from scipy.linalg.blas import dtrsv

from talweg.arrays import Flags, Floats
from talweg.kernel.jittable import call, interpreted_as, jittable
from talweg.optimize.linear_algebra import SOLVED, factorise, substitute
from talweg.optimize.objective import Objective
from talweg.optimize.state import State
from talweg.optimize.vectors import keep, multiply

# A choice: beyond so many variables, CPython leaves the loops of a factorisation to LAPACK.
_MOST_FOR_LOOPS = 12


class NewtonSystem(NamedTuple):
    """The equations (H + diag(ridge)) step = -g in d variables."""

    buffer: Floats  # what the Hessian's routine writes to
    gradient: Floats  # (d,), a view of it
    hessian: Floats  # (d, d), a view of it
    free: Floats  # 0 for a variable in the active set of the bounds, else 1
    to_bound: Floats  # the step of each active variable to its bound
    ridge: Floats
    factor: Floats  # (d, d), L D Lᵀ as `linear_algebra.factorise` lays it out
    none_active: Flags  # all false, since `isolate_active` has taken those variables out


def new_system(d: int) -> NewtonSystem:
    buffer, zeros = np.zeros(1 + d + d * d), np.zeros
    views = buffer[1 : 1 + d], buffer[1 + d :].reshape(d, d)
    arrays = zeros(d), zeros(d), zeros(d), zeros((d, d)), zeros(d, np.bool_)
    return NewtonSystem._make((buffer, *views, *arrays))


@jittable
def hessian_at(objective: Objective, state: State, system: NewtonSystem) -> float:
    """Fill the system for ``state.x``, and return the function's value."""
    call(objective.hessian, state.x, system.buffer)
    state.progress.evaluations += 1
    value: float = system.buffer[0]
    return value


@jittable
def predict_active_set(state: State, system: NewtonSystem) -> None:
    """Take as active each variable that its own Newton step would carry to a bound."""
    for i in range(state.x.size):
        gradient, curvature = system.gradient[i], system.hessian[i, i]
        way = (state.lower[i] if gradient > 0 else state.upper[i]) - state.x[i]
        reaches = way == 0 or 0 < curvature * abs(way) <= abs(gradient)
        active = state.lower[i] == state.upper[i] or (gradient != 0 and reaches)
        system.free[i] = 0.0 if active else 1.0
        system.to_bound[i] = way if active else 0.0


@jittable
def isolate_active(free: Floats, hessian: Floats) -> None:
    """Give the active variables rows of the identity, as their own may not be finite."""
    for i in range(free.size):
        if free[i] == 0:
            for j in range(free.size):
                hessian[i, j] = hessian[j, i] = 0.0
            hessian[i, i] = 1.0


@jittable
def factor_free(system: NewtonSystem, least_pivot: float) -> bool:
    """Cholesky's factorisation for the free variables.

    False if the matrix is not positive definite, or if a pivot keeps less than ``least_pivot`` of
    its diagonal element: a test of rank that does not depend on the units of the variables.
    """
    isolate_active(system.free, system.hessian)
    if not _factorise(system):
        return False
    for i in range(system.free.size):
        if not system.factor[i, i] * (system.hessian[i, i] + system.ridge[i]) * least_pivot < 1:
            return False
    return True


@jittable
def solve_free(system: NewtonSystem, gradient: Floats, out: Floats) -> None:
    """out = -H⁻¹ gradient for the free variables, and 0 for the others."""
    multiply(-1.0, gradient, system.free, out)
    keep(system.free, out)
    _substitute(system.factor, out)


@jittable
def conjugate_direction(system: NewtonSystem, i: int, out: Floats) -> None:
    """One of d directions of unit curvature that are conjugate: L⁻ᵀ eᵢ / √Dᵢ = H⁻¹ L eᵢ √Dᵢ."""
    root = system.factor[i, i] ** -0.5
    for j in range(out.size):
        out[j] = 0.0 if j < i else root if j == i else root * system.factor[j, i]
    _substitute(system.factor, out)


def _factorise_in_python(system: NewtonSystem) -> bool:
    if system.ridge.size <= _MOST_FOR_LOOPS:
        return factorise(system.buffer, system.none_active, system.ridge, system.factor) == SOLVED
    try:
        lower = np.linalg.cholesky(system.hessian + np.diag(system.ridge))
    except np.linalg.LinAlgError:
        return False
    np.divide(lower, lower.diagonal(), out=system.factor)
    np.fill_diagonal(system.factor, lower.diagonal() ** -2)
    return True


@interpreted_as(_factorise_in_python)
def _factorise(system: NewtonSystem) -> bool:
    return factorise(system.buffer, system.none_active, system.ridge, system.factor) == SOLVED


def _substitute_in_python(factor: Floats, vector: Floats) -> None:
    if vector.size <= _MOST_FOR_LOOPS:
        substitute(factor, vector, vector)
        return
    halfway = dtrsv(factor.T, vector, trans=1, diag=1)
    vector[:] = dtrsv(factor.T, halfway * factor.diagonal(), diag=1)


@interpreted_as(_substitute_in_python)
def _substitute(factor: Floats, vector: Floats) -> None:
    substitute(factor, vector, vector)
