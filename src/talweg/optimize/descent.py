"""A descent method is a direction, a step control and the stopping rule that they share."""

import math
from collections.abc import Callable

import numpy as np

from talweg.arrays import Floats
from talweg.kernel.jittable import jittable
from talweg.optimize.box import mark_free
from talweg.optimize.objective import Objective
from talweg.optimize.status import Status
from talweg.optimize.vectors import (
    combine,
    copy,
    dot,
    keep,
    multiply,
    relative_size,
    squared_length,
)
from talweg.optimize.walk import (
    AGE,
    IDLE,
    LOWEST_VALUE,
    RESOLUTION,
    SOFTEST,
    Move,
    Solver,
    Walk,
    gradient_at,
    iterate,
)

Direction = Callable[[Objective, Walk], float]
"""Fills ``walk.direction`` and returns the multiple of it at which it expects the minimum, or
infinity if it cannot tell."""


def descent(direction: Direction, step_control: Move) -> Solver:
    """The solver that lets ``step_control`` move along each ``direction``."""

    @jittable
    def survey(objective: Objective, walk: Walk) -> Status:
        steepness = relative_size(walk.gradient, walk.typical, walk.typical)
        if steepness == 0:
            return Status.SMALL_STEP
        if math.isnan(steepness):
            return Status.NO_PROGRESS
        reach = direction(objective, walk)
        distance = reach * relative_size(walk.direction, walk.x, walk.typical)
        return Status.SMALL_STEP if distance <= walk.numbers[RESOLUTION] else Status.RUNNING

    return iterate(_begin, survey, step_control)


@jittable
def _begin(objective: Objective, walk: Walk) -> None:
    gradient_at(objective, walk, walk.x, walk.here)
    reduce_gradient(walk, walk.x)
    walk.numbers[SOFTEST] = np.inf


@jittable
def reduce_gradient(walk: Walk, x: Floats) -> None:
    """Find the variables that the gradient, taken at x, presses against their bounds."""
    mark_free(x, -1.0, walk.here[1:], walk.lower, walk.upper, walk.free)
    copy(walk.here[1:], walk.gradient)
    keep(walk.free, walk.gradient)


@jittable
def downhill(objective: Objective, walk: Walk) -> float:
    """The direction of steepest descent."""
    multiply(-1.0, walk.metric, walk.gradient, walk.direction)
    return cautious_reach(walk)


@jittable
def cautious_reach(walk: Walk) -> float:
    """How far a gradient points if the function is as soft as it has ever been seen to be."""
    softest: float = walk.numbers[SOFTEST]
    return 1 / softest if softest < np.inf else np.inf


@jittable
def note_curvature(walk: Walk, step: Floats) -> None:
    """Remember the least curvature, in the walk's metric, that any step has met."""
    curvature = dot(step, walk.change) / squared_length(step, walk.metric)
    if 0 < curvature < walk.numbers[SOFTEST]:
        walk.numbers[SOFTEST] = curvature


@jittable
def arrive(walk: Walk) -> None:
    """Make the trial point the current one."""
    combine(1.0, walk.trial, -1.0, walk.x, walk.step)
    combine(1.0, walk.there[1:], -1.0, walk.here[1:], walk.change)
    keep(walk.free, walk.change)
    copy(walk.trial, walk.x)
    copy(walk.there, walk.here)


@jittable
def is_idle(walk: Walk) -> bool:
    """Whether the value has stopped falling.

    Exact slopes lead on after the values have stopped telling points apart, and a method that has
    needed many iterations needs many more for that, so patience grows with age.
    """
    numbers = walk.numbers
    numbers[IDLE] += 1
    if walk.here[0] < numbers[LOWEST_VALUE]:
        numbers[LOWEST_VALUE], numbers[IDLE] = walk.here[0], 0
    return bool(numbers[IDLE] > 8 + 0.2 * numbers[AGE])
