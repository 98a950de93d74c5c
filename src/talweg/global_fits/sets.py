"""The data sets of a global fit: evaluate or minimise them all, each at its own point."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from talweg.arrays import Flags, Floats, Integers
from talweg.errors import InputError
from talweg.fitting.solution import TOLERANCE
from talweg.kernel import switch
from talweg.kernel.frames import Frames, Pointing, point_at
from talweg.kernel.jittable import jittable
from talweg.optimize import levenberg_marquardt as lm
from talweg.optimize.bounds import Bounds
from talweg.optimize.objective import Objective
from talweg.optimize.quadratic import Quadratic
from talweg.optimize.vectors import copy
from talweg.problem.problem import Problem
from talweg.problem.setup import Setup
from talweg.studies.block import Block
from talweg.studies.loop import CompiledLoop, Data

# Choices: the evaluations in a typical global fit, and the steps that one data set gets in each.
_EVALUATIONS, _MOST_ITERATIONS = 6, 200

_NOWHERE = Pointing(*np.zeros((3, 0), np.int64), np.zeros((0, 1), np.int64))  # type: ignore[call-arg]


class Sets:
    """Data sets with one setup, in which the shared parameters count as free.

    Those that differ only in their arrays share one compiled loop. Any other, such as one with an
    opaque model, a mask or quadrature, has a problem of its own. Points have the shape
    (count, inputs), and ``near`` holds values of the free parameters for each data set.
    """

    def __init__(self, setup: Setup, block: Block, near: Floats, labels: Any = None) -> None:
        self.setup, self.block, self.labels, self.count = setup, block, labels, block.count
        self._latest: tuple[int, Setup] | None = None
        self.problem = problem = Problem(setup, self._named(near[0]))
        fits = _EVALUATIONS * self.count
        self.loop = None if problem.checks else CompiledLoop.of(problem, block, fits)
        self.looped = block.regular(1) & (self.loop is not None)
        self.alone = {
            row: self.problem_of(row, near[row]) for row in np.flatnonzero(~self.looped).tolist()
        }
        self.measurements = problem.measurements + block.surplus + np.zeros(self.count)
        for row, own in self.alone.items():
            self.measurements[row] = own.measurements

    def __getstate__(self) -> dict[str, Any]:
        return {key: item for key, item in vars(self).items() if key not in ("data", "_frames")}

    def _named(self, point: Floats) -> dict[str, float]:
        return dict(zip(self.setup.free, point.tolist(), strict=False))

    def name(self, row: int) -> str:
        """What a message calls a data set."""
        return f"data set {row}" if self.labels is None else f"data set {str(self.labels[row])!r}"

    def setup_of(self, row: int) -> Setup:
        """The fit of one data set on its own. The latest is kept, as it is often wanted again."""
        try:
            if self._latest is None or self._latest[0] != row:
                self._latest = row, self.block.setup(self.setup, row)
            return self._latest[1]
        except InputError as refusal:
            raise InputError(f"In {self.name(row)}: {refusal}") from None

    def problem_of(self, row: int, near: Floats) -> Problem:
        return Problem(self.setup_of(row), self._named(near))

    def values_of(self, row: int, point: Floats) -> Mapping[str, float]:
        return self.setup_of(row).completed(self._named(point))

    @cached_property
    def data(self) -> Data:
        assert self.loop is not None
        return self.loop.data(self.block)

    @cached_property
    def _frames(self) -> Frames:
        assert self.loop is not None
        routines: list[Any] = [*self.problem.task().objective[1:]]
        return Frames(routines, self.loop.places)

    def first_points(self, values: Floats) -> Floats:
        """The points for values (count, k) of the free parameters, before any reweighting."""
        if self.problem.inputs == values.shape[1]:
            return values.copy()
        points = np.tile(self.problem.point(self._named(values[0])), (self.count, 1))
        points[:, : values.shape[1]] = values
        lagged = enumerate(self.problem.scope.lagged, values.shape[1])
        if unknown := [j for j, each in lagged if each.first is None]:
            points[:, unknown] = self.evaluate(lambda problem: problem.form("firsts"), points)
        return points

    def evaluate(self, routine_of: Callable[[Problem], Any], points: Floats) -> Floats:
        """What a routine writes for each data set. It must write as many numbers for all."""
        if self.loop is None:
            return np.array([routine_of(own).at(points[row]) for row, own in self.alone.items()])
        found = self.loop.evaluate(routine_of(self.problem), self.data, points, self.looped)
        for row, own in self.alone.items():
            found[row] = routine_of(own).at(points[row])
        return found

    def minimise(self, points: Floats, held: Flags) -> tuple[Integers, Quadratic]:
        """Minimise each data set in place, but for the ``held`` (count, k) and the lagged inputs.

        Returns the `Status` of each, and its quadratic in all k free parameters.
        """
        problem, k = self.problem, held.shape[1]
        statuses = np.zeros(self.count, np.int64)
        quadratics = np.empty((self.count, len(Quadratic.empty(k).buffer)))
        options = problem.solver_options(TOLERANCE, _MOST_ITERATIONS, 0.0)
        solver = problem.bounds, problem.bounds.copy(), options, lm.workspace(k, problem.inputs, 0)
        ahead = _EVALUATIONS * self.count * (2e-4 + 2e-7 * k**3)

        def run(objective: Objective, pointing: Pointing, wanted: Flags, rows: slice) -> None:
            table = wanted, held[rows], points[rows], statuses[rows], quadratics[rows]
            switch.run(_minimise_each, objective, pointing, solver, table, ahead=ahead)

        if self.looped.any():
            (first, last), pointing = self._frames.pointed(self.data.words)
            run(Objective(first, first, last), pointing, self.looped, slice(None))
        for row, own in self.alone.items():
            run(own.task().objective, _NOWHERE, np.ones(1, bool), slice(row, row + 1))
        return statuses, Quadratic(quadratics, k)


@jittable
def _minimise_each(
    objective: Objective,
    pointing: Pointing,
    solver: tuple[Bounds, Bounds, lm.SolverOptions, lm.Work],
    table: tuple[Flags, Flags, Floats, Integers, Floats],
) -> None:
    limits, bounds, options, work = solver
    wanted, held, points, statuses, quadratics = table
    for row in range(len(points)):
        if wanted[row]:
            point_at(pointing, row)
            x = points[row]
            for j in range(held.shape[1]):
                bounds.lower[j] = x[j] if held[row, j] else limits.lower[j]
                bounds.upper[j] = x[j] if held[row, j] else limits.upper[j]
            statuses[row] = lm.levenberg_marquardt(objective, x, bounds, options, work).value
            copy(work.quadratic, quadratics[row])
