"""Grid search with refinement."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.errors import InputError
from talweg.kernel import switch
from talweg.kernel.jittable import jittable, variant
from talweg.optimize.method import LocalMethod, Recipe
from talweg.optimize.objective import Objective
from talweg.optimize.state import State, iterate, new_state, value_at
from talweg.optimize.status import Status
from talweg.optimize.task import Outcome, Task
from talweg.optimize.vectors import combine, copy, fill, relative_size

# Choices: the evaluations that take some tens of seconds, and the refinements that are usual.
_MOST_NATIVE, _MOST_INTERPRETED = 5e8, 5e6
_LEVELS = 50
_SLICE = 1 << 16


class _Grid(NamedTuple):
    points: int  # on each side
    low: Floats  # a corner
    high: Floats  # the opposite one
    half_width: Floats  # of the next grid


@jittable
def _scan(objective: Objective, state: State, grid: _Grid, first: int, last: int) -> None:
    """Move x to the lowest of the numbered points of the grid, if that is lower."""
    points, low, high, _ = grid
    for number in range(first, last):
        digits = number
        for i in range(state.x.size):
            if low[i] < high[i]:
                share = (digits % points) / (points - 1)
                state.trial[i] = min(low[i] + share * (high[i] - low[i]), high[i])
                digits //= points
            else:
                state.trial[i] = low[i]
        value = value_at(objective, state, state.trial)
        if value < state.progress.value:
            state.progress.value = value
            copy(state.trial, state.x)


@jittable
def _begin(objective: Objective, state: State, grid: _Grid) -> None:
    state.progress.value = value_at(objective, state, state.x)


@jittable
def _is_fine(objective: Objective, state: State, grid: _Grid) -> Status:
    if relative_size(grid.half_width, state.x, state.typical) <= state.progress.resolution:
        return Status.SMALL_STEP
    return Status.NO_PROGRESS if state.progress.idle_iterations > 40 else Status.RUNNING


@jittable
def _refine(objective: Objective, state: State, grid: _Grid) -> Status:
    """Lay a grid around the best point; narrow it unless the new best point is near its rim."""
    count = 1
    for i in range(state.x.size):
        grid.low[i] = max(state.x[i] - grid.half_width[i], state.lower[i])
        grid.high[i] = min(state.x[i] + grid.half_width[i], state.upper[i])
        count *= grid.points if grid.low[i] < grid.high[i] else 1
    copy(state.x, state.change)
    _scan(objective, state, grid, 0, count)
    combine(1.0, state.x, -1.0, state.change, state.change)
    fill(1e-300, state.direction)
    reach = relative_size(state.change, grid.half_width, state.direction)
    # In a slanting valley the best point of a grid can be many cells from the minimum.
    combine(max(0.5, 2 * reach), grid.half_width, 0.0, grid.half_width, grid.half_width)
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
        state, grid = new_state(x, np.ones(x.size), task), _Grid(first, task.lower, task.upper, x)
        state.progress.value, count = task.value(x), first**d
        objective = task.without_hessian
        scan = variant(_scan, objective.value)
        for done in range(0, count, _SLICE):
            ahead = 5e-6 * (count - done)
            switch.run(scan, objective, state, grid, done, min(done + _SLICE, count), ahead=ahead)
        row = np.append(state.progress.value, state.x)[None]
        scanned = Outcome(
            state.x,
            state.progress.value,
            Status.SMALL_STEP,
            0,
            count + 1,
            (row,) if task.record else (),
        )
        return super().minimise(task, state.x).after(scanned)

    def plan(self, task: Task) -> Recipe:
        d, first, later = self._sides(task)

        def grid() -> _Grid:
            cell = (task.upper - task.lower) / (first - 1)
            return _Grid(later, np.zeros(cell.size), np.zeros(cell.size), cell)

        budget = int(_MOST_NATIVE if task.native else _MOST_INTERPRETED) // later**d
        return Recipe(_SOLVER, grid, min(budget, 10_000), restarts_lower=True, first_slice=1)

    def _sides(self, task: Task) -> tuple[int, int, int]:
        """The number of dimensions, and the points a side of the first grid and of the rest."""
        d = max(int(np.count_nonzero(task.lower < task.upper)), 1)
        first = self.points or max(5, round(1e4 ** (1 / d)) | 1)
        return d, int(first), {1: 5, 2: 11, 3: 7}.get(d, 5)


DEFAULT = Grid()
