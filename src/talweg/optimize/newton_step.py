"""Newton's step within a box, for Newton's method and for checking every other."""

from talweg.arrays import Floats
from talweg.kernel.portable import call, portable
from talweg.optimize import cholesky
from talweg.optimize.objective import Objective
from talweg.optimize.vectors import copy, fill, keep, multiply
from talweg.optimize.walk import EVALUATIONS, Walk


@portable
def evaluate_hessian(objective: Objective, walk: Walk) -> None:
    """Put the value, gradient and Hessian at x into the walk's ``ledger``."""
    call(objective.hessian, walk.x, walk.ledger)
    walk.numbers[EVALUATIONS] += 1


@portable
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


@portable
def load_free_hessian(walk: Walk, matrix: Floats) -> None:
    """The Hessian of the free variables, with rows of the identity for those that are held."""
    d = walk.x.size
    for i in range(d):
        copy(walk.ledger[1 + d + i * d : 1 + 2 * d + i * d], matrix[i])
    for i in range(d):
        if walk.free[i] == 0:
            fill(0.0, matrix[i])
            for j in range(d):
                matrix[j, i] = 0.0
            matrix[i, i] = 1.0


@portable
def solve_free(walk: Walk, factor: Floats, gradient: Floats, out: Floats) -> None:
    """out = -H⁻¹ gradient for the free variables, and 0 for the others."""
    multiply(-1.0, gradient, walk.free, out)
    keep(walk.free, out)
    cholesky.solve(factor, out)
