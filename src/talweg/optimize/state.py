"""The state of a local method, and the loop that they all share."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.kernel.jittable import Record, call, jittable, record
from talweg.optimize.objective import Objective
from talweg.optimize.status import Status
from talweg.optimize.task import Task
from talweg.optimize.vectors import copy, dot

# A choice: beyond the ratio of any two quantities in SI units that one would take for each other.
_HORIZON = 1e45


@record
class Progress(Record):
    """The scalars of a `State`."""

    value: float
    first_value: float
    lowest_value: float
    iterations: int  # -1 before the start has been evaluated
    idle_iterations: int  # since the lowest value last fell
    evaluations: int
    resolution: float  # the relative step below which the method stops
    step_length: float  # as a multiple of the direction
    least_curvature: float  # along any step so far
    failures: float  # a fading count of failed line searches
    shift: float  # that last made the Hessian positive definite


class State(NamedTuple):
    """What every local method keeps between iterations. The vectors have length d."""

    x: Floats
    gradient: Floats
    free: Floats  # 0 for a variable in the active set of the bounds, else 1
    projected_gradient: Floats  # 0 in the active set
    direction: Floats
    step: Floats  # the last one
    change: Floats  # of the gradient over that step
    trial: Floats
    buffer: Floats  # (1 + d,), what the objective's routines write to
    trial_gradient: Floats  # a view of it
    metric: Floats  # a diagonal preconditioner, proportional to the inverse Hessian at best
    typical: Floats  # the size of each variable, for when it is near zero
    lower: Floats
    upper: Floats
    progress: Progress


Stage = Callable[[Objective, State, Any], Status]
"""A part of an iteration. Its last argument is the method's own memory and settings."""

Solver = Callable[[Objective, State, Any, Floats, int], Status]


def new_state(x: Floats, metric: Floats, task: Task) -> State:
    """The state before the first iteration from x."""
    vectors, buffer = [np.zeros(x.size) for _ in range(7)], np.zeros(1 + x.size)
    given = metric, task.typical, task.lower, task.upper
    return State._make((x.copy(), *vectors, buffer, buffer[1:], *given, Progress(iterations=-1)))


def iterate(begin: Callable[[Objective, State, Any], None], test: Stage, advance: Stage) -> Solver:
    """The solver that calls ``begin`` once, and then ``test`` and ``advance`` until either stops.

    It pauses after ``count`` iterations and can be resumed. Unless ``path`` has no rows, each
    iteration writes its value and point to one.
    """

    @jittable
    def solver(objective: Objective, state: State, memory: Any, path: Floats, count: int) -> Status:
        progress = state.progress
        if progress.iterations < 0:
            progress.iterations = 0
            begin(objective, state, memory)
            progress.first_value = progress.lowest_value = progress.value
        for row in range(count):
            status = test(objective, state, memory)
            if status == Status.RUNNING:
                status = advance(objective, state, memory)
            if status != Status.RUNNING:
                return status
            value = progress.value
            progress.iterations += 1
            progress.idle_iterations += 1
            if value < progress.lowest_value:
                progress.lowest_value, progress.idle_iterations = value, 0
            if len(path):
                path[row, 0] = value
                copy(state.x, path[row, 1:])
            if has_escaped(state.x, value, state.typical):
                return Status.UNBOUNDED if value <= progress.first_value else Status.DIVERGED
        return Status.RUNNING

    return solver


@jittable
def has_escaped(x: Floats, value: float, typical: Floats) -> bool:
    """Whether a point is as good as infinitely far away or infinitely low."""
    return value < -1e300 or dot(x, x) > _HORIZON**2 * max(1.0, dot(typical, typical))


@jittable
def value_at(objective: Objective, state: State, x: Floats) -> float:
    """The function's value, with infinity for NaN so that such a point loses every comparison."""
    call(objective.value, x, state.buffer)
    state.progress.evaluations += 1
    value: float = state.buffer[0]
    return value if value == value else np.inf


@jittable
def gradient_at(objective: Objective, state: State, x: Floats) -> float:
    """Fill ``state.trial_gradient``, and return the function's value."""
    call(objective.gradient, x, state.buffer)
    state.progress.evaluations += 1
    value: float = state.buffer[0]
    return value
