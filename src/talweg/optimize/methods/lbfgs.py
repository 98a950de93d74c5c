"""BFGS in limited memory."""

from dataclasses import dataclass

import numpy as np

from talweg.kernel.jittable import jittable
from talweg.optimize.descent import descent, downhill
from talweg.optimize.line_search import LOOSE, first_length, line_search
from talweg.optimize.method import LocalMethod, MethodPlan
from talweg.optimize.objective import Objective
from talweg.optimize.task import Task
from talweg.optimize.vectors import combine, copy, dot, keep, multiply, weighted_dot
from talweg.optimize.walk import AGE, LENGTH, OWN, Needs, Walk

_PAIRS = OWN  # how many have ever been stored; the newest overwrites the oldest
_SCALE = OWN + 1


@jittable
def two_loop_direction(objective: Objective, walk: Walk) -> float:
    """-H g, where H is a multiple of the metric after BFGS updates by the remembered pairs."""
    room = len(walk.memory) // 2
    steps, changes = walk.memory[:room], walk.memory[room:]
    curvatures, weights = walk.ledger[:room], walk.ledger[room:]
    pairs, curvature = int(walk.numbers[_PAIRS]), dot(walk.step, walk.change)
    if walk.numbers[AGE] > 0 and 0 < curvature < np.inf:
        copy(walk.step, steps[pairs % room])
        copy(walk.change, changes[pairs % room])
        curvatures[pairs % room] = curvature
        walk.numbers[_SCALE] = curvature / weighted_dot(walk.change, walk.change, walk.metric)
        walk.numbers[_PAIRS] = pairs = pairs + 1
    if pairs == 0:
        downhill(objective, walk)
        walk.numbers[LENGTH] = first_length(walk)
        return np.inf
    direction, oldest = walk.direction, max(pairs - room, 0)
    multiply(-1.0, walk.free, walk.gradient, direction)
    for pair in range(pairs - 1, oldest - 1, -1):
        k = pair % room
        weights[k] = dot(steps[k], direction) / curvatures[k]
        combine(1.0, direction, -weights[k], changes[k], direction)
    multiply(walk.numbers[_SCALE], walk.metric, direction, direction)
    for pair in range(oldest, pairs):
        k = pair % room
        weight = weights[k] - dot(changes[k], direction) / curvatures[k]
        combine(1.0, direction, weight, steps[k], direction)
    keep(walk.free, direction)
    walk.numbers[LENGTH] = 1.0
    return 1.0


_SOLVER = descent(two_loop_direction, line_search)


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

    def plan(self, task: Task) -> MethodPlan:
        needs = Needs((2 * self.memory, task.lower.size), 2 * self.memory, (LOOSE,))
        return MethodPlan(_SOLVER, needs, budget=100_000)


DEFAULT = LBFGS()
