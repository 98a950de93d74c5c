"""A descent method is a direction and a step control, with a stopping rule that all share."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from talweg.arrays import Floats
from talweg.kernel.jittable import jittable
from talweg.optimize.box import mark_free
from talweg.optimize.objective import Objective
from talweg.optimize.state import Solver, Stage, State, gradient_at, iterate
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

Direction = Callable[[Objective, State, Any], float]
"""Fills ``state.direction`` and returns the multiple of it at which it expects the minimum, or
infinity if it cannot tell."""


def descent(direction: Direction, step_control: Stage) -> Solver:
    """The solver that lets ``step_control`` move along each ``direction``."""

    @jittable
    def test(objective: Objective, state: State, memory: Any) -> Status:
        steepness = relative_size(state.projected_gradient, state.typical, state.typical)
        if steepness == 0:
            return Status.SMALL_STEP
        if math.isnan(steepness):
            return Status.NO_PROGRESS
        length = direction(objective, state, memory)
        distance = length * relative_size(state.direction, state.x, state.typical)
        return Status.SMALL_STEP if distance <= state.progress.resolution else Status.RUNNING

    return iterate(_begin, test, step_control)


@jittable
def _begin(objective: Objective, state: State, memory: Any) -> None:
    evaluate_current(objective, state)
    state.progress.least_curvature = np.inf


@jittable
def evaluate_current(objective: Objective, state: State) -> None:
    """Set the value, the gradient and the active set for ``state.x``."""
    state.progress.value = gradient_at(objective, state, state.x)
    copy(state.trial_gradient, state.gradient)
    project_gradient(state, state.x)


@jittable
def project_gradient(state: State, x: Floats) -> None:
    """Set the active set and the projected gradient, for a gradient that was taken at x."""
    mark_free(x, -1.0, state.gradient, state.lower, state.upper, state.free)
    copy(state.gradient, state.projected_gradient)
    keep(state.free, state.projected_gradient)


@jittable
def steepest_direction(objective: Objective, state: State, memory: Any) -> float:
    """The `Direction` -M g, for the metric M."""
    multiply(-1.0, state.metric, state.projected_gradient, state.direction)
    return longest_step(state)


@jittable
def longest_step(state: State) -> float:
    """The multiple of -M g that reaches the minimum if the curvature is the least yet seen."""
    least = state.progress.least_curvature
    return 1 / least if least < np.inf else np.inf


@jittable
def first_length(state: State) -> float:
    """With nothing known, a step length that changes no variable by more than a tenth."""
    return 0.1 / relative_size(state.direction, state.x, state.typical)


@jittable
def note_curvature(state: State, step: Floats) -> None:
    """Update the least curvature with the secant over a step, in the state's metric."""
    curvature = dot(step, state.change) / squared_length(step, state.metric)
    if 0 < curvature < state.progress.least_curvature:
        state.progress.least_curvature = curvature


@jittable
def accept_trial(state: State, value: float) -> None:
    """Make the trial point the current one."""
    combine(1.0, state.trial, -1.0, state.x, state.step)
    combine(1.0, state.trial_gradient, -1.0, state.gradient, state.change)
    keep(state.free, state.change)
    copy(state.trial, state.x)
    copy(state.trial_gradient, state.gradient)
    state.progress.value = value
