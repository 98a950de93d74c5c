"""BFGS in limited memory."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.kernel.jittable import Record, jittable, record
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
from talweg.optimize.vectors import combine, copy, dot, keep, multiply, weighted_dot


@record
class _Counts(Record):
    pairs: int  # ever stored; the newest overwrites the oldest
    scale: float  # of the metric, from the newest pair


class _History(NamedTuple):
    """The last m steps s and changes of gradient y."""

    steps: Floats  # (m, d)
    changes: Floats  # (m, d)
    curvatures: Floats  # (m,), s·y
    weights: Floats  # (m,)
    counts: _Counts


@jittable
def two_loop_direction(objective: Objective, state: State, history: _History) -> float:
    """-H g, where H is a multiple of the metric after BFGS updates by the remembered pairs."""
    steps, changes, curvatures, weights, counts = history
    m, pairs, curvature = len(steps), counts.pairs, dot(state.step, state.change)
    if state.progress.iterations > 0 and 0 < curvature < np.inf:
        copy(state.step, steps[pairs % m])
        copy(state.change, changes[pairs % m])
        curvatures[pairs % m] = curvature
        counts.scale = curvature / weighted_dot(state.change, state.change, state.metric)
        counts.pairs = pairs = pairs + 1
    if pairs == 0:
        steepest_direction(objective, state, ())
        state.progress.step_length = first_length(state)
        return np.inf
    direction, oldest = state.direction, max(pairs - m, 0)
    multiply(-1.0, state.free, state.projected_gradient, direction)
    for pair in range(pairs - 1, oldest - 1, -1):
        k = pair % m
        weights[k] = dot(steps[k], direction) / curvatures[k]
        combine(1.0, direction, -weights[k], changes[k], direction)
    multiply(counts.scale, state.metric, direction, direction)
    for pair in range(oldest, pairs):
        k = pair % m
        weight = weights[k] - dot(changes[k], direction) / curvatures[k]
        combine(1.0, direction, weight, steps[k], direction)
    keep(state.free, direction)
    state.progress.step_length = 1.0
    return 1.0


_SOLVER = descent(two_loop_direction, line_search(LOOSE))


@dataclass(frozen=True)
class LBFGS(LocalMethod):
    """BFGS from the last ``memory`` steps alone: Nocedal, Math. Comp. 35, 773 (1980).

    The first choice for thousands of variables, since time and memory grow only as d. It is
    slower than BFGS on a small problem that is badly conditioned.
    """

    memory: int = 10
    name = "lbfgs"

    def __post_init__(self) -> None:
        self._require("memory", 1, 1000, "[]")

    def plan(self, task: Task) -> Recipe:
        def history() -> _History:
            pairs, numbers = np.zeros((2, self.memory, task.lower.size)), np.zeros((2, self.memory))
            return _History(pairs[0], pairs[1], numbers[0], numbers[1], _Counts())

        return Recipe(_SOLVER, history, budget=100_000)


DEFAULT = LBFGS()
