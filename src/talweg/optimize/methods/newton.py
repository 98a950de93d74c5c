"""Newton's method, safeguarded or plain."""

import math
from dataclasses import dataclass

import numpy as np

from talweg.kernel.jittable import jittable
from talweg.optimize.box import move
from talweg.optimize.descent import arrive, descent, downhill, reduce_gradient
from talweg.optimize.line_search import LOOSE, first_length, line_search
from talweg.optimize.method import LocalMethod, MethodPlan
from talweg.optimize.newton_step import (
    evaluate_hessian,
    factor_free,
    hessian_needs,
    hold_at_bounds,
    isolate_held,
    solve_free,
)
from talweg.optimize.objective import Objective
from talweg.optimize.status import Status
from talweg.optimize.task import Task
from talweg.optimize.vectors import EPSILON, combine, copy, dot, fill, keep, multiply, relative_size
from talweg.optimize.walk import LENGTH, OWN, Walk, gradient_at

_SHIFT = OWN  # the last one that was needed
_MOST_VARIABLES = 2000  # a choice: a step then takes about a second


@jittable
def shifted_direction(objective: Objective, walk: Walk) -> float:
    """-(H + τ W)⁻¹ g, with τ = 0 if H is positive definite and else large enough to lead down."""
    evaluate_hessian(objective, walk)
    hold_at_bounds(walk)
    walk.numbers[LENGTH] = 1.0
    for _ in range(walk.x.size):
        if not _solve_shifted(walk):
            reduce_gradient(walk, walk.x)
            downhill(objective, walk)
            walk.numbers[LENGTH] = first_length(walk)
            return np.inf
        if not _hold_blocked(walk):
            break
    combine(1.0, walk.direction, 1.0, walk.step, walk.direction)
    reduce_gradient(walk, walk.x)
    return 1.0


@jittable
def _solve_shifted(walk: Walk) -> bool:
    """Put the step of the free variables into ``walk.step``; False if there is no finite one."""
    shift, definite, ridge = 0.0, False, walk.step
    for _ in range(60):
        fill(0.0, ridge)
        if shift > 0:
            multiply(shift, walk.trial, walk.free, ridge)
        if factor_free(walk, ridge, 4 * EPSILON):
            solve_free(walk, walk.gradient, walk.step)
            length = relative_size(walk.step, walk.x, walk.typical)
            # The first shift that works leaves the matrix nearly singular, and the step wild.
            if shift == 0 or (definite and length <= 1):
                walk.numbers[_SHIFT] = shift
                return math.isfinite(length)
            definite = True
        if shift == 0:
            _weigh(walk)
            shift = max(1e-14, 1e-2 * walk.numbers[_SHIFT])
        else:
            shift *= 2.0 if definite else 5.0
    return False


@jittable
def _weigh(walk: Walk) -> None:
    """W, in ``walk.trial``: a curvature for each variable, so that τ has no units."""
    d, largest = walk.x.size, 0.0
    for i in range(d):
        size = max(abs(walk.x[i]), walk.typical[i])
        curvature = abs(walk.ledger[1 + d + i * d + i]) if walk.free[i] != 0 else 0.0
        walk.trial[i] = max(curvature, abs(walk.gradient[i]) / size)
        largest = max(largest, walk.trial[i] * size * size)
    for i in range(d):
        if walk.trial[i] == 0:
            walk.trial[i] = largest / max(abs(walk.x[i]), walk.typical[i]) ** 2


@jittable
def _hold_blocked(walk: Walk) -> bool:
    """Hold the variables that the step would push out of the box at once; True if any are."""
    found = False
    for i in range(walk.x.size):
        bound = walk.lower[i] if walk.step[i] < 0 else walk.upper[i]
        if walk.step[i] != 0 and walk.x[i] == bound:
            walk.free[i], found = 0.0, True
    return found


@jittable
def plain_direction(objective: Objective, walk: Walk) -> float:
    """-H⁻¹ g whatever the signs of H, by Gaussian elimination with partial pivoting."""
    d, matrix, step = walk.x.size, walk.memory, walk.direction
    evaluate_hessian(objective, walk)
    isolate_held(walk)
    for i in range(d):
        copy(walk.ledger[1 + d + i * d : 1 + 2 * d + i * d], matrix[i])
    combine(-1.0, walk.gradient, 0.0, walk.gradient, step)
    for i in range(d):
        pivot = i
        for j in range(i + 1, d):
            pivot = j if abs(matrix[j, i]) > abs(matrix[pivot, i]) else pivot
        copy(matrix[pivot], walk.trial)
        copy(matrix[i], matrix[pivot])
        copy(walk.trial, matrix[i])
        step[i], step[pivot] = step[pivot], step[i]
        for j in range(i + 1, d):
            ratio = matrix[j, i] / matrix[i, i]
            combine(1.0, matrix[j], -ratio, matrix[i], matrix[j])
            step[j] -= ratio * step[i]
    for i in range(d - 1, -1, -1):
        step[i] = (step[i] - dot(matrix[i, i + 1 :], step[i + 1 :])) / matrix[i, i]
    keep(walk.free, step)
    return 1.0


@jittable
def whole_step(objective: Objective, walk: Walk) -> Status:
    """Step control that exerts none."""
    if math.isnan(dot(walk.direction, walk.direction)):
        return Status.NO_PROGRESS
    move(walk.x, 1.0, walk.direction, walk.lower, walk.upper, walk.trial)
    gradient_at(objective, walk, walk.trial, walk.there)
    if not walk.there[0] < np.inf:
        return Status.DIVERGED
    arrive(walk)
    reduce_gradient(walk, walk.x)
    return (
        Status.RUNNING
        if relative_size(walk.step, walk.x, walk.typical) > 4 * EPSILON
        else Status.NO_PROGRESS
    )


_SAFEGUARDED = descent(shifted_direction, line_search)
_PLAIN = descent(plain_direction, whole_step)


@dataclass(frozen=True)
class Newton(LocalMethod):
    """Step to the minimum of the local parabola, x - H⁻¹∇F: one step on a quadratic.

    It needs the fewest iterations and is indifferent to the units of the variables. By default
    a Hessian that is not positive definite is shifted, a line search shortens the step, and
    saddle points are left (Nocedal and Wright, Numerical Optimization, section 3.4). With
    ``safeguarded=False`` it does none of these: it is drawn to any stationary point, and
    diverges even on √(1 + x²) from 1.1.
    """

    safeguarded: bool = True
    name = "newton"

    def plan(self, task: Task) -> MethodPlan:
        d = task.lower.size
        self._require_few(d, _MOST_VARIABLES)
        needs = hessian_needs(d, LOOSE)
        if self.safeguarded:
            return MethodPlan(_SAFEGUARDED, needs, budget=5000, uses_hessian=True)
        return MethodPlan(
            _PLAIN, needs, budget=1000, leaves_saddles=False, restarts=False, uses_hessian=True
        )


DEFAULT = Newton()
