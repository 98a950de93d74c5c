"""Run the solver, or any routine, on one data set after another without leaving machine code."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from talweg.arrays import Flags, Floats, Integers
from talweg.costs.sets.data_sets import find_leaves
from talweg.graph.algebra import Algebra
from talweg.graph.nodes import Node
from talweg.inference.batches.block import Block
from talweg.inference.descent import keeps_digits, most_inflation
from talweg.inference.fitting import Options
from talweg.inference.problem import Problem
from talweg.kernel import switch
from talweg.kernel.frames import Frames, Place, Pointing, point_at, words_for
from talweg.kernel.portable import Routine, allocating, call, portable
from talweg.kernel.routine import BoundKernel, bind
from talweg.optimize import levenberg_marquardt as lm
from talweg.optimize.damping import FIRST_DAMPING
from talweg.optimize.linear_algebra import invert
from talweg.optimize.objective import Objective
from talweg.optimize.rounds import Task, in_rounds

# A fit that needs more is in trouble. It is left to the ordinary path, and holds up no block.
_MOST_ITERATIONS = 200
# Standard deviations. A solver that ends farther from the minimum has been stopped by rounding.
_FARTHEST = 0.1

_solve = in_rounds(lm.levenberg_marquardt)


class Minima(NamedTuple):
    """A row for each data set."""

    points: Floats
    values: Floats
    inverses: Floats
    """Of the curvature."""
    converged: Flags
    precise: Flags
    """Whether the inverse has digits enough to give the errors."""


@portable
def _fit_rows(
    task: Task, pointing: Pointing, box: Floats, rule: lm.Rule, renewing: bool, limit: float,
    out: Minima, work: lm.Work,
) -> None:  # fmt: skip
    for row in range(len(out.points)):
        if not out.converged[row]:
            continue
        point_at(pointing, row)
        x = out.points[row]
        if renewing:
            status = _solve(task, x, box, rule, work)
        else:
            status = lm.levenberg_marquardt(task.objective, x, box, rule, work)
        value = out.values[row] = work.model[0]
        out.converged[row] = status == lm.CONVERGED and work.report[lm.DISTANCE] <= _FARTHEST
        if out.converged[row]:
            for j in range(len(work.pinned)):
                work.pinned[j] = False
            inverse = out.inverses[row]
            inflation = invert(work.model, work.pinned, work.right, work.factor, inverse)
            out.precise[row] = inflation <= limit and keeps_digits(inflation, value, inverse, x)


@allocating
def _fit_each(
    task: Task, pointing: Pointing, box: Floats, rule: lm.Rule, renewing: bool, limit: float,
    out: Minima,
) -> None:  # fmt: skip
    """``out`` comes with the starts as its points, and the rows to fit marked as converged."""
    k, inputs = box.shape[1], out.points.shape[1]
    work = lm.workspace(k, inputs, inputs - k)
    _fit_rows(task, pointing, box, rule, renewing, limit, out, work)


@portable
def _evaluate_each(
    routine: Routine, pointing: Pointing, points: Floats, wanted: Flags, out: Floats
) -> None:
    for row in range(len(points)):
        if wanted[row]:
            point_at(pointing, row)
            call(routine, points[row], out[row])


class Data(NamedTuple):
    """A block as the words of frames."""

    words: Integers
    regular: Flags
    arrays: list[Mapping[str, Floats]]
    """What the words point at, which must live as long as they do."""


class Loop:
    """A problem whose routines can be pointed at blocks like a given one. Threads may share it.

    ``fits`` is how many fits lie ahead, which decides whether the solver is worth compiling.
    """

    def __init__(
        self, problem: Problem, leaves: Sequence[Mapping[str, Sequence[int]]], fits: int
    ) -> None:
        self.problem, self.leaves, self.fits = problem, leaves, fits
        self.places: list[Place] = [
            ("axis" if name == "length" else "leaf", index)
            for found in leaves
            for name, indices in found.items()
            for index in indices
        ]
        self._frames: dict[Hashable, Frames] = {}

    @classmethod
    def of(cls, problem: Problem, like: Block, fits: int) -> "Loop | None":
        """The loop, or None if some of the work needs Python or a graph for each data set."""
        if problem.scope.opaque or not problem.free:
            return None
        if not isinstance(problem.model("steps"), BoundKernel):
            return None
        leaves = []
        for part, each, sets in zip(problem.parts, problem.expressions, like.parts, strict=True):
            found = find_leaves(part, each, problem.graph, sets.arrays) if sets.arrays else {}
            if found is None:
                return None
            leaves.append(
                found | ({} if sets.offsets is None else {"length": [each.terms[0].axis]})
            )
        leaves.append({name: [problem.scope.parameters[name].index] for name in like.fixed})
        return cls(problem, leaves, fits)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_frames": {}}

    def data(self, block: Block, fewest_events: int = 1) -> Data:
        arrays = [*(sets.real_arrays() for sets in block.parts), block.fixed]
        rows = []
        offsets = [*(sets.offsets for sets in block.parts), None]
        for found, held, ends in zip(self.leaves, arrays, offsets, strict=True):
            words = words_for(held, ends)
            for name, indices in found.items():
                is_length = ends is not None and name == "length"
                rows += [np.diff(ends) if is_length else words[name]] * len(indices)  # type: ignore[arg-type]
        table = np.array(rows, np.int64).reshape(len(rows), block.count)
        return Data(table, block.regular(fewest_events), arrays)

    def starts(self, block: Block, shared: Floats) -> Floats:
        """A point for each data set."""
        points, box = np.tile(shared, (block.count, 1)), self.problem.box
        for j, name in enumerate(self.problem.free):
            if name in block.starts:
                points[:, j] = np.clip(block.starts[name], box[lm.LOWER, j], box[lm.UPPER, j])
        return points

    def minimise(
        self,
        data: Data,
        points: Floats,
        options: Options,
        wanted: Flags | None = None,
        box: Floats | None = None,
    ) -> Minima:
        """Descend from the points, in place. In another box, held inputs stay as they are."""
        problem, count, k = self.problem, len(points), len(self.problem.free)
        if "task" not in self._frames:
            (steps, _, last), renew = problem.task()
            self._frames["task"] = Frames([steps, last, renew], self.places)  # type: ignore[list-item]
        (first, last, renew), pointing = self._frames["task"].pointed(data.words)
        rule = problem.rule(
            options.tolerance,
            min(options.max_iterations, _MOST_ITERATIONS),
            0.0 if problem.is_linear else FIRST_DAMPING,
        )
        chosen = data.regular.copy() if wanted is None else data.regular & wanted
        minima = Minima(
            points, np.zeros(count), np.zeros((count, k, k)), chosen, np.zeros(count, bool)
        )
        switch.run(
            _fit_each,
            Task(Objective(first, first, last), renew),
            pointing,
            problem.box if box is None else box,
            rule,
            box is None,
            most_inflation(problem),
            minima,
            ahead=self.fits * (2e-4 + 2e-7 * k**3),
        )
        return minima

    def evaluate(self, routine: BoundKernel, data: Data, points: Floats, wanted: Flags) -> Floats:
        """What a routine writes at each data set's point, and NaN where it is not wanted."""
        if routine.kernel not in self._frames:
            self._frames[routine.kernel] = Frames([routine], self.places)
        (pointed,), pointing = self._frames[routine.kernel].pointed(data.words)
        out = np.full((len(points), routine.size), np.nan)
        switch.run(_evaluate_each, pointed, pointing, points, wanted, out, ahead=self.fits * 1e-5)
        return out

    def routine(self, name: str, build: Callable[[Algebra], Sequence[Node]]) -> BoundKernel:
        """The routine for scalars that follow from the problem's expressions."""
        if name not in self._frames:
            shape = tuple(
                None if node is None else node.index
                for each in self.problem.expressions
                for node in (each.expected, each.pulls, each.scatter)
            )
            bound = bind(self.problem.graph, (name, shape), build)
            self._frames[name] = Frames([bound], self.places)
        return self._frames[name].routines[0]
