"""The state of a local method, and the one loop that drives them all."""

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple, cast

import numpy as np

from talweg.arrays import Floats
from talweg.kernel.jittable import Function, Routine, call, jittable
from talweg.optimize.objective import Objective
from talweg.optimize.status import Status
from talweg.optimize.task import Task
from talweg.optimize.vectors import copy, dot

# Positions in `Walk.numbers`.
AGE = 0  # iterations since the method began
EVALUATIONS = 1
RESOLUTION = 2  # the relative distance from the minimum at which the method should settle
NOISE = 3  # the rounding of the function, where it has been measured
FIRST_VALUE = 4
LOWEST_VALUE = 5
IDLE = 6  # iterations since the lowest value last fell
LENGTH = 7  # of the last step, in units of its direction
SOFTEST = 8  # the least curvature met along any step
SETBACKS = 9  # a fading count of line searches that failed
OWN = 10  # from here on, the method's own
_NUMBERS = OWN + 4

# A choice: beyond the ratio of any two quantities in SI units that one would take for each other.
_HORIZON = 1e45


class Walk(NamedTuple):
    """All that a local method knows. It lives outside the solver, which can so be resumed."""

    x: Floats
    here: Floats  # value and gradient at x
    trial: Floats
    there: Floats  # value and gradient at the trial point
    free: Floats  # 0 for a variable that the gradient presses against its bound, else 1
    gradient: Floats  # of the free variables, and 0 for the others
    direction: Floats
    step: Floats  # the last one
    change: Floats  # of the gradient over that step
    metric: Floats  # a guess at the diagonal of the inverse Hessian, up to a factor
    typical: Floats  # the size of each variable, for when it is near zero
    lower: Floats
    upper: Floats
    memory: Floats  # a matrix for the method's own use
    ledger: Floats  # a vector for the method's own use
    settings: Floats
    numbers: Floats


Move = Callable[[Objective, Walk], Status]
Solver = Callable[[Objective, Walk, Floats, int], Status]


class Needs(NamedTuple):
    """The sizes of a method's own arrays, and its settings."""

    memory: tuple[int, int] = (0, 0)
    ledger: int = 0
    settings: tuple[float, ...] = ()


def new_walk(x: Floats, metric: Floats, task: Task, needs: Needs) -> Walk:
    """A walk that has yet to begin at x."""
    d, zeros = x.size, np.zeros
    numbers = zeros(_NUMBERS)
    numbers[AGE] = -1
    points = (x.copy(), zeros(d + 1), zeros(d), zeros(d + 1))
    vectors = (zeros(d), zeros(d), zeros(d), zeros(d), zeros(d), metric)
    own = (zeros(needs.memory), zeros(needs.ledger), np.array(needs.settings, float))
    return Walk(*points, *vectors, task.typical, task.lower, task.upper, *own, numbers)


def variant(solver: Function, routine: Routine) -> Function:
    """The solver itself, or a twin for each way of composing routines, which compiles apart."""
    layers: list[type] = []
    while isinstance(routine, tuple):
        layers.append(type(routine))
        routine = routine[0]
    return cast(Function, _twin(solver, *layers)) if layers else solver


@functools.cache
def _twin(solver: Any, *layers: type) -> FunctionType:
    twin = FunctionType(solver.__code__, solver.__globals__, closure=solver.__closure__)
    twin.__dict__.update(solver.__dict__)
    return twin


def iterate(begin: Callable[[Objective, Walk], None], survey: Move, advance: Move) -> Solver:
    """The solver that begins once, and advances for as long as a survey finds no reason to stop.

    It pauses after ``count`` iterations, and writes each one's value and point to a row of
    ``path`` unless that has no rows.
    """

    @jittable
    def solver(objective: Objective, walk: Walk, path: Floats, count: int) -> Status:
        numbers = walk.numbers
        if numbers[AGE] < 0:
            numbers[AGE] = 0
            begin(objective, walk)
            numbers[FIRST_VALUE] = numbers[LOWEST_VALUE] = walk.here[0]
        for row in range(count):
            stop = survey(objective, walk)
            if stop == Status.RUNNING:
                stop = advance(objective, walk)
            if stop != Status.RUNNING:
                return stop
            numbers[AGE] += 1
            if len(path):
                path[row, 0] = walk.here[0]
                copy(walk.x, path[row, 1:])
            if walk.here[0] < -1e300 or has_escaped(walk.x, walk.typical):
                return Status.UNBOUNDED if walk.here[0] <= numbers[FIRST_VALUE] else Status.DIVERGED
        return Status.RUNNING

    return solver


@jittable
def has_escaped(x: Floats, typical: Floats) -> bool:
    """Whether a point is as good as infinitely far away."""
    return dot(x, x) > _HORIZON**2 * max(1.0, dot(typical, typical))


@jittable
def value_at(objective: Objective, walk: Walk, x: Floats) -> float:
    """The function's value, with infinity for NaN so that such a point loses every comparison."""
    call(objective.value, x, walk.there)
    walk.numbers[EVALUATIONS] += 1
    value: float = walk.there[0]
    return value if value == value else np.inf


@jittable
def gradient_at(objective: Objective, walk: Walk, x: Floats, out: Floats) -> None:
    """Fill ``out`` with the value and the gradient."""
    call(objective.gradient, x, out)
    walk.numbers[EVALUATIONS] += 1
