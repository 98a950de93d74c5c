"""Bisection on the sign of the derivative."""

import math
from dataclasses import dataclass

import numpy as np

from talweg.errors import InputError
from talweg.kernel.jittable import Record, jittable, record
from talweg.optimize.descent import evaluate_current
from talweg.optimize.method import LocalMethod, Recipe
from talweg.optimize.objective import Objective
from talweg.optimize.state import State, gradient_at, iterate
from talweg.optimize.status import Status
from talweg.optimize.task import Task


@record
class _Bracket(Record):
    left: float
    right: float


@jittable
def _begin(objective: Objective, state: State, bracket: _Bracket) -> None:
    bracket.left, bracket.right = state.lower[0], state.upper[0]
    state.progress.step_length = 0.1 * max(abs(state.x[0]), state.typical[0])
    evaluate_current(objective, state)


@jittable
def _is_level(objective: Objective, state: State, bracket: _Bracket) -> Status:
    if state.gradient[0] == 0:
        return Status.SMALL_STEP
    return Status.NO_PROGRESS if math.isnan(state.gradient[0]) else Status.RUNNING


@jittable
def _halve(objective: Objective, state: State, bracket: _Bracket) -> Status:
    """Keep the side toward which the function falls. An open side is first searched by doubling."""
    progress, x, gradient = state.progress, state.x[0], state.gradient[0]
    far = bracket.left if gradient > 0 else bracket.right
    bracket.left, bracket.right = min(x, far), max(x, far)
    if math.isinf(far):
        trial = x - math.copysign(progress.step_length, gradient)
        progress.step_length *= 2
    elif abs(far - x) > progress.resolution * max(abs(x), state.typical[0]):
        trial = 0.5 * x + 0.5 * far
    elif far != x and (far == state.lower[0] or far == state.upper[0]):
        trial = far
    else:
        return Status.SMALL_STEP
    for _ in range(60):
        if trial == x or (trial == far and abs(far - x) <= abs(x) * 1e-15):
            break
        state.trial[0] = trial
        value = gradient_at(objective, state, state.trial)
        # A point that is higher though it still slopes onward lies beyond a hill.
        higher = value > progress.value + 1e-9 * abs(progress.value)
        if value < np.inf and not (higher and state.trial_gradient[0] * gradient >= 0):
            state.x[0], state.gradient[0], progress.value = trial, state.trial_gradient[0], value
            return Status.RUNNING
        far, trial = trial, 0.5 * x + 0.5 * trial
        bracket.left, bracket.right = min(x, far), max(x, far)
    return Status.NO_PROGRESS


_SOLVER = iterate(_begin, _is_level, _halve)


@dataclass(frozen=True)
class Bisection(LocalMethod):
    """Halve an interval on the sign of F′, until F′ is zero or the interval is short enough.

    For one variable. It gains one binary digit in each iteration whatever the function, kinks
    included. The interval is the bounds; where there is none, doubling steps find one.
    """

    name = "bisection"

    def plan(self, task: Task) -> Recipe:
        if task.lower.size != 1:
            raise InputError(
                f"method: 'bisection' is for one variable, not {task.lower.size}. Use 'auto'."
            )
        return Recipe(_SOLVER, _Bracket, budget=3000)


DEFAULT = Bisection()
