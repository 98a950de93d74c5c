"""The quasi-Newton method of Broyden, Fletcher, Goldfarb and Shanno."""

from dataclasses import dataclass

import numpy as np

from talweg.arrays import Floats
from talweg.kernel.jittable import interpreted_as, jittable
from talweg.optimize.descent import (
    descent,
    first_length,
    steepest_direction,
)
from talweg.optimize.line_search import LOOSE, line_search
from talweg.optimize.method import LocalMethod, Recipe
from talweg.optimize.objective import Objective
from talweg.optimize.state import State
from talweg.optimize.task import Task
from talweg.optimize.vectors import combine, dot, keep, squared_length

_MOST_VARIABLES = 5000  # a choice: the matrix then takes 200 MB


@interpreted_as(lambda alpha, matrix, vector, out: np.multiply(alpha, matrix @ vector, out))
def _apply(alpha: float, matrix: Floats, vector: Floats, out: Floats) -> None:
    """out = α A v."""
    for i in range(out.size):
        out[i] = alpha * dot(matrix[i], vector)


@interpreted_as(
    lambda alpha, a, b, matrix: np.add(alpha * matrix, np.outer(a, b) + np.outer(b, a), matrix)
)
def _update(alpha: float, a: Floats, b: Floats, matrix: Floats) -> None:
    """A ← α A + a bᵀ + b aᵀ."""
    for i in range(a.size):
        for j in range(a.size):
            matrix[i, j] = alpha * matrix[i, j] + (a[i] * b[j] + b[i] * a[j])


@jittable
def secant_direction(objective: Objective, state: State, inverse: Floats) -> float:
    """-H g, after H has been made to carry the last change of gradient y into the last step s.

    H, the (d, d) ``inverse``, is zero until a step has met positive curvature.
    """
    s, y = state.step, state.change
    curvature = dot(s, y)
    if state.progress.iterations > 0 and 0 < curvature < np.inf:
        if inverse[0, 0] == 0:
            # The method mends a matrix that is too large far sooner than one that is too small.
            scale = squared_length(s, state.metric) / curvature
            for i in range(s.size):
                inverse[i, i] = scale * state.metric[i]
        # H += s uᵀ + u sᵀ with u = ((1 + yᵀHy / sᵀy) s / 2 - H y) / sᵀy
        u = state.trial
        _apply(1.0, inverse, y, u)
        expected = dot(y, u) / curvature
        # For that reason H first grows as a whole if it fell short (Al-Baali, 1998).
        growth = 1 / expected if 0 < expected < 1 else 1.0
        combine(0.5 * (1 + growth * expected) / curvature, s, -growth / curvature, u, u)
        _update(growth, s, u, inverse)
    if inverse[0, 0] == 0:
        steepest_direction(objective, state, ())
        state.progress.step_length = first_length(state)
        return np.inf
    _apply(-1.0, inverse, state.projected_gradient, state.direction)
    keep(state.free, state.direction)
    state.progress.step_length = 1.0
    return 1.0


_SOLVER = descent(secant_direction, line_search(LOOSE))


@dataclass(frozen=True)
class BFGS(LocalMethod):
    """Learn the inverse Hessian from the gradients along the way (1970).

    The usual choice for a smooth function of up to some hundreds of variables when second
    derivatives are dear. It often copes with kinks too. It keeps a d × d matrix.
    """

    name = "bfgs"

    def plan(self, task: Task) -> Recipe:
        d = task.lower.size
        self._require_few(d, _MOST_VARIABLES)
        return Recipe(_SOLVER, lambda: np.zeros((d, d)), budget=10_000 + 100 * d)


DEFAULT = BFGS()
