"""Grid search with refinement."""

from dataclasses import dataclass

import numpy as np

from talweg.arrays import Floats
from talweg.errors import InputError
from talweg.kernel import switch
from talweg.kernel.jittable import jittable
from talweg.optimize.method import LocalMethod, MethodPlan
from talweg.optimize.objective import Objective
from talweg.optimize.status import Status
from talweg.optimize.task import Outcome, Task
from talweg.optimize.vectors import combine, copy, fill, relative_size
from talweg.optimize.walk import IDLE, RESOLUTION, Needs, Walk, iterate, new_walk, value_at, variant

# Choices: the evaluations that take some tens of seconds, and the refinements that are usual.
_MOST_NATIVE, _MOST_INTERPRETED = 5e8, 5e6
_LEVELS = 50
_SLICE = 1 << 16

# The walk's step is the half width of the grid, and its memory holds the grid's two corners.


@jittable
def _scan(objective: Objective, walk: Walk, first: int, last: int) -> None:
    """Move x to the lowest of the numbered points of the grid, if that is lower."""
    points, low, high = int(walk.settings[0]), walk.memory[0], walk.memory[1]
    for number in range(first, last):
        digits = number
        for i in range(walk.x.size):
            if low[i] < high[i]:
                share = (digits % points) / (points - 1)
                walk.trial[i] = min(low[i] + share * (high[i] - low[i]), high[i])
                digits //= points
            else:
                walk.trial[i] = low[i]
        value = value_at(objective, walk, walk.trial)
        if value < walk.here[0]:
            walk.here[0] = value
            copy(walk.trial, walk.x)


@jittable
def _begin(objective: Objective, walk: Walk) -> None:
    walk.here[0] = value_at(objective, walk, walk.x)
    combine(walk.settings[1], walk.upper, -walk.settings[1], walk.lower, walk.step)


@jittable
def _is_fine(objective: Objective, walk: Walk) -> Status:
    if relative_size(walk.step, walk.x, walk.typical) <= walk.numbers[RESOLUTION]:
        return Status.SMALL_STEP
    return Status.NO_PROGRESS if walk.numbers[IDLE] > 40 else Status.RUNNING


@jittable
def _refine(objective: Objective, walk: Walk) -> Status:
    """Lay a grid around the best point; narrow it unless the new best point is near its rim."""
    points, count, before = int(walk.settings[0]), 1, walk.here[0]
    for i in range(walk.x.size):
        walk.memory[0, i] = max(walk.x[i] - walk.step[i], walk.lower[i])
        walk.memory[1, i] = min(walk.x[i] + walk.step[i], walk.upper[i])
        count *= points if walk.memory[0, i] < walk.memory[1, i] else 1
    copy(walk.x, walk.change)
    _scan(objective, walk, 0, count)
    walk.numbers[IDLE] = 0 if walk.here[0] < before else walk.numbers[IDLE] + 1
    combine(1.0, walk.x, -1.0, walk.change, walk.change)
    fill(1e-300, walk.direction)
    reach = relative_size(walk.change, walk.step, walk.direction)
    # In a slanting valley the best point of a grid can be many cells from the minimum.
    combine(max(0.5, 2 * reach), walk.step, 0.0, walk.step, walk.step)
    return Status.RUNNING


_SOLVER = iterate(_begin, _is_fine, _refine)


@dataclass(frozen=True)
class Grid(LocalMethod):
    """Try ``points`` values of each variable in all combinations, then refine around the best.

    It needs a box and no start, and finds the global minimum if the first grid resolves its
    basin. The work is pointsᵈ, so it is for a few variables; a grid that could not finish is
    refused. By default the first grid has about 10⁴ points, and at least five a side.
    """

    points: int | None = None
    name = "grid"
    is_global = True

    def __post_init__(self) -> None:
        self._require("points", 2, ends="[)")

    def minimise(self, task: Task, x: Floats) -> Outcome:
        task.require_box(self.name)
        d, first, later = self._sides(task)
        limit = _MOST_NATIVE if task.native else _MOST_INTERPRETED
        if first**d + _LEVELS * later**d > limit:
            raise InputError(
                f"method: a grid of {first} points a side in {d} dimensions, with its "
                f"refinements, needs more than {limit:.0e} evaluations and could not finish. "
                "Use fewer points, or method='annealing'."
            )
        walk = new_walk(x, np.ones(x.size), task, Needs(memory=(2, x.size), settings=(first,)))
        walk.memory[:] = task.lower, task.upper
        walk.here[0], count = task.value(x), first**d
        objective = task.without_hessian
        scan = variant(_scan, objective.value)
        for done in range(0, count, _SLICE):
            ahead = 5e-6 * (count - done)
            switch.run(scan, objective, walk, done, min(done + _SLICE, count), ahead=ahead)
        row = np.concatenate([walk.here[:1], walk.x])[None]
        scanned = Outcome(
            walk.x, walk.here[0], Status.SMALL_STEP, 0, count + 1, (row,) if task.record else ()
        )
        return super().minimise(task, walk.x).after(scanned)

    def plan(self, task: Task) -> MethodPlan:
        d, first, later = self._sides(task)
        needs = Needs(memory=(2, task.lower.size), settings=(later, 1 / (first - 1)))
        budget = int(_MOST_NATIVE if task.native else _MOST_INTERPRETED) // later**d
        return MethodPlan(_SOLVER, needs, min(budget, 10_000), follows_examiner=True, first_slice=1)

    def _sides(self, task: Task) -> tuple[int, int, int]:
        """The number of dimensions, and the points a side of the first grid and of the rest."""
        d = max(int(np.count_nonzero(task.lower < task.upper)), 1)
        first = self.points or max(5, round(1e4 ** (1 / d)) | 1)
        return d, int(first), {1: 5, 2: 11, 3: 7}.get(d, 5)


DEFAULT = Grid()
