"""Bisection on the sign of the slope."""

import math
from dataclasses import dataclass

import numpy as np

from talweg.errors import InputError
from talweg.kernel.jittable import jittable
from talweg.optimize.method import LocalMethod, MethodPlan
from talweg.optimize.objective import Objective
from talweg.optimize.status import Status
from talweg.optimize.task import Task
from talweg.optimize.vectors import copy
from talweg.optimize.walk import LENGTH, OWN, RESOLUTION, Walk, gradient_at, iterate

_LEFT, _RIGHT = OWN, OWN + 1


@jittable
def _begin(objective: Objective, walk: Walk) -> None:
    walk.numbers[_LEFT], walk.numbers[_RIGHT] = walk.lower[0], walk.upper[0]
    walk.numbers[LENGTH] = 0.1 * max(abs(walk.x[0]), walk.typical[0])
    gradient_at(objective, walk, walk.x, walk.here)


@jittable
def _is_level(objective: Objective, walk: Walk) -> Status:
    slope = walk.here[1]
    return (
        Status.SMALL_STEP
        if slope == 0
        else Status.NO_PROGRESS
        if math.isnan(slope)
        else Status.RUNNING
    )


@jittable
def _halve(objective: Objective, walk: Walk) -> Status:
    """Keep the side that the slope falls toward. An open side is first searched by doubling."""
    numbers, x, slope = walk.numbers, walk.x[0], walk.here[1]
    numbers[_RIGHT if slope > 0 else _LEFT] = x
    far = numbers[_LEFT if slope > 0 else _RIGHT]
    if math.isinf(far):
        walk.trial[0] = x - math.copysign(numbers[LENGTH], slope)
        numbers[LENGTH] *= 2
    elif abs(far - x) > numbers[RESOLUTION] * max(abs(x), walk.typical[0]):
        walk.trial[0] = 0.5 * x + 0.5 * far
    elif far != x and (far == walk.lower[0] or far == walk.upper[0]):
        walk.trial[0] = far
    else:
        return Status.SMALL_STEP
    for _ in range(60):
        if walk.trial[0] == x or (walk.trial[0] == far and abs(far - x) <= abs(x) * 1e-15):
            return Status.NO_PROGRESS
        gradient_at(objective, walk, walk.trial, walk.there)
        # A point that is higher though it still slopes onward lies beyond a hill.
        beyond = walk.there[1] * slope >= 0 and walk.there[0] > walk.here[0] + 1e-9 * abs(
            walk.here[0]
        )
        if walk.there[0] < np.inf and not beyond:
            copy(walk.trial, walk.x)
            copy(walk.there, walk.here)
            return Status.RUNNING
        numbers[_LEFT if slope > 0 else _RIGHT] = far = walk.trial[0]
        walk.trial[0] = 0.5 * x + 0.5 * far
    return Status.NO_PROGRESS


_SOLVER = iterate(_begin, _is_level, _halve)


@dataclass(frozen=True)
class Bisection(LocalMethod):
    """Halve an interval on the sign of F′, until F′ is zero or the interval is short enough.

    For one variable. It gains one binary digit in each iteration whatever the function, kinks
    included. The interval is the bounds; where there is none, doubling steps find one.
    """

    name = "bisection"

    def plan(self, task: Task) -> MethodPlan:
        if task.lower.size != 1:
            raise InputError(
                f"method: 'bisection' is for one variable, not {task.lower.size}. Use 'auto'."
            )
        return MethodPlan(_SOLVER, budget=3000)


DEFAULT = Bisection()
