"""Newton's method, safeguarded or plain."""

import math
from dataclasses import dataclass

import numpy as np

from talweg.arrays import Floats
from talweg.kernel.jittable import jittable
from talweg.optimize.box import move
from talweg.optimize.descent import (
    accept_trial,
    descent,
    first_length,
    project_gradient,
    steepest_direction,
)
from talweg.optimize.line_search import LOOSE, line_search
from talweg.optimize.method import LocalMethod, Recipe
from talweg.optimize.newton_step import (
    NewtonSystem,
    factor_free,
    hessian_at,
    isolate_active,
    new_system,
    predict_active_set,
    solve_free,
)
from talweg.optimize.objective import Objective
from talweg.optimize.state import State, gradient_at
from talweg.optimize.status import Status
from talweg.optimize.task import Task
from talweg.optimize.vectors import EPSILON, combine, copy, dot, fill, keep, multiply, relative_size

_MOST_VARIABLES = 2000  # a choice: a step then takes about a second


@jittable
def shifted_direction(objective: Objective, state: State, system: NewtonSystem) -> float:
    """-(H + τ W)⁻¹ g, with τ = 0 if H is positive definite and else large enough to lead down."""
    hessian_at(objective, state, system)
    predict_active_set(state, system)
    if not _solve_shifted(state, system):
        steepest_direction(objective, state, ())
        state.progress.step_length = first_length(state)
        return np.inf
    combine(1.0, system.to_bound, 1.0, state.step, state.direction)
    state.progress.step_length = 1.0
    return 1.0


@jittable
def _solve_shifted(state: State, system: NewtonSystem) -> bool:
    """Put the step of the free variables into ``state.step``; False if there is no finite one."""
    shift, definite, weights = 0.0, False, state.trial
    fill(0.0, system.ridge)
    for _ in range(60):
        if factor_free(system, 4 * EPSILON):
            solve_free(system, state.projected_gradient, state.step)
            length = relative_size(state.step, state.x, state.typical)
            # The first shift that works leaves the matrix nearly singular, and the step wild.
            if shift == 0 or (definite and length <= 1):
                state.progress.shift = shift
                return math.isfinite(length)
            definite = True
        if shift == 0:
            _weigh(state, system, weights)
            shift = max(1e-14, 1e-2 * state.progress.shift)
        else:
            shift *= 2.0 if definite else 5.0
        multiply(shift, weights, system.free, system.ridge)
    return False


@jittable
def _weigh(state: State, system: NewtonSystem, weights: Floats) -> None:
    """Fill the diagonal W with a curvature for each variable, so that τ has no units."""
    largest = 0.0
    for i in range(weights.size):
        size = max(abs(state.x[i]), state.typical[i])
        curvature = abs(system.hessian[i, i]) if system.free[i] != 0 else 0.0
        weights[i] = max(curvature, abs(state.projected_gradient[i]) / size)
        largest = max(largest, weights[i] * size * size)
    for i in range(weights.size):
        if weights[i] == 0:
            weights[i] = largest / max(abs(state.x[i]), state.typical[i]) ** 2


@jittable
def plain_direction(objective: Objective, state: State, system: NewtonSystem) -> float:
    """-H⁻¹ g whatever the signs of H, by Gaussian elimination with partial pivoting."""
    d, matrix, step = state.x.size, system.hessian, state.direction
    hessian_at(objective, state, system)
    isolate_active(state.free, matrix)
    multiply(-1.0, state.free, state.projected_gradient, step)
    for i in range(d):
        pivot = i
        for j in range(i + 1, d):
            pivot = j if abs(matrix[j, i]) > abs(matrix[pivot, i]) else pivot
        copy(matrix[pivot], state.trial)
        copy(matrix[i], matrix[pivot])
        copy(state.trial, matrix[i])
        step[i], step[pivot] = step[pivot], step[i]
        for j in range(i + 1, d):
            ratio = matrix[j, i] / matrix[i, i]
            combine(1.0, matrix[j], -ratio, matrix[i], matrix[j])
            step[j] -= ratio * step[i]
    for i in range(d - 1, -1, -1):
        step[i] = (step[i] - dot(matrix[i, i + 1 :], step[i + 1 :])) / matrix[i, i]
    keep(state.free, step)
    return 1.0


@jittable
def whole_step(objective: Objective, state: State, system: NewtonSystem) -> Status:
    """Take the direction as the step, whatever the function does there."""
    if math.isnan(dot(state.direction, state.direction)):
        return Status.NO_PROGRESS
    move(state.x, 1.0, state.direction, state.lower, state.upper, state.trial)
    value = gradient_at(objective, state, state.trial)
    if not value < np.inf:
        return Status.DIVERGED
    accept_trial(state, value)
    project_gradient(state, state.x)
    return (
        Status.RUNNING
        if relative_size(state.step, state.x, state.typical) > 4 * EPSILON
        else Status.NO_PROGRESS
    )


_SAFEGUARDED = descent(shifted_direction, line_search(LOOSE))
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

    def plan(self, task: Task) -> Recipe:
        d = task.lower.size
        self._require_few(d, _MOST_VARIABLES)
        if self.safeguarded:
            return Recipe(_SAFEGUARDED, lambda: new_system(d), budget=5000, uses_hessian=True)
        return Recipe(_PLAIN, lambda: new_system(d), budget=1000, restarts=False, uses_hessian=True)


DEFAULT = Newton()
