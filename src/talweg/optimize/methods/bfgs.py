"""The quasi-Newton method of Broyden, Fletcher, Goldfarb and Shanno."""

from dataclasses import dataclass

import numpy as np

from talweg.arrays import Floats
from talweg.kernel.jittable import interpreted_as, jittable
from talweg.optimize.descent import descent, downhill
from talweg.optimize.line_search import LOOSE, first_length, line_search
from talweg.optimize.method import LocalMethod, MethodPlan
from talweg.optimize.objective import Objective
from talweg.optimize.task import Task
from talweg.optimize.vectors import combine, dot, keep, squared_length
from talweg.optimize.walk import AGE, LENGTH, OWN, Needs, Walk

_UPDATES = OWN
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
def secant_direction(objective: Objective, walk: Walk) -> float:
    """-H g, after H has been made to carry the last change of gradient y into the last step s."""
    inverse, s, y = walk.memory, walk.step, walk.change
    curvature = dot(s, y)
    if walk.numbers[AGE] > 0 and 0 < curvature < np.inf:
        if walk.numbers[_UPDATES] == 0:
            # The method mends a matrix that is too large far sooner than one that is too small.
            softness = squared_length(s, walk.metric) / curvature
            for i in range(s.size):
                inverse[i, i] = softness * walk.metric[i]
        walk.numbers[_UPDATES] += 1
        # H += s uᵀ + u sᵀ with u = ((1 + yᵀHy / sᵀy) s / 2 - H y) / sᵀy
        u = walk.trial
        _apply(1.0, inverse, y, u)
        expected = dot(y, u) / curvature
        # For that reason H first grows as a whole if it fell short (Al-Baali, 1998).
        growth = 1 / expected if 0 < expected < 1 else 1.0
        combine(0.5 * (1 + growth * expected) / curvature, s, -growth / curvature, u, u)
        _update(growth, s, u, inverse)
    if walk.numbers[_UPDATES] == 0:
        downhill(objective, walk)
        walk.numbers[LENGTH] = first_length(walk)
        return np.inf
    _apply(-1.0, inverse, walk.gradient, walk.direction)
    keep(walk.free, walk.direction)
    walk.numbers[LENGTH] = 1.0
    return 1.0


_SOLVER = descent(secant_direction, line_search)


@dataclass(frozen=True)
class BFGS(LocalMethod):
    """Learn the inverse Hessian from the gradients along the way (1970).

    The usual choice for a smooth function of up to some hundreds of variables when second
    derivatives are dear. It often copes with kinks too. It keeps a d × d matrix.
    """

    name = "bfgs"

    def plan(self, task: Task) -> MethodPlan:
        d = task.lower.size
        self._require_few(d, _MOST_VARIABLES)
        return MethodPlan(_SOLVER, Needs(memory=(d, d), settings=(LOOSE,)), budget=10_000 + 100 * d)


DEFAULT = BFGS()
