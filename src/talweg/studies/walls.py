"""The errors of Poisson fits that end where an empty bin is about to expect a negative count."""

from dataclasses import replace

import numpy as np

from talweg.arrays import Flags, Floats
from talweg.costs.base import Sum
from talweg.optimize.levenberg_marquardt import LOWER, UPPER
from talweg.problem.problem import Problem
from talweg.studies.block import Block
from talweg.studies.drivers import Minima
from talweg.studies.loop import CompiledLoop, Data
from talweg.studies.projection import projected_inverses


class Walls:
    """As in `Estimate.at`, those errors come from the cost without its `Term.wall`."""

    def __init__(self, loop: CompiledLoop, near: Floats) -> None:
        self.loop, self.near = loop, near
        self._loop: CompiledLoop | None = None
        self.parts = [
            j
            for j, each in enumerate(loop.problem.expressions)
            if each.terms and each.terms[0].wall is not None
        ]

    def touched(self, block: Block, data: Data, minima: Minima) -> Flags:
        """The minima that rest on a wall."""
        exposed = np.zeros(block.count, bool)
        for sets in (block.parts[j] for j in self.parts):
            if "counts" in sets.arrays:
                exposed |= sets.arrays["counts"].min(axis=1) == 0
            else:
                exposed |= sets.template.without_wall() is not None
        exposed &= minima.converged
        if not exposed.any():
            return exposed
        heights = self.loop.evaluate(self.loop.problem.form("wall"), data, minima.points, exposed)
        return heights[:, 0] > 0

    def seen_through(self, block: Block, minima: Minima, rows: Flags) -> Flags:
        """Mend some of the minima in place, and give those for which that succeeded."""
        problem, k = self.loop.problem, len(self.loop.problem.free)
        if problem.conditions or problem.sandwiched:
            return np.zeros(block.count, bool)
        bare, done = self._bare(block), rows.copy()
        self._to_zero(self.loop.data(block), minima, rows)
        models = bare.evaluate(bare.problem.form("errors"), bare.data(block), minima.points, rows)
        hessians = models[rows, 1 + k : 1 + k + k * k].reshape(-1, k, k)
        minima.inverses[rows], done[rows] = projected_inverses(hessians, hessians[:, :0])
        return done

    def _to_zero(self, data: Data, minima: Minima, rows: Flags) -> None:
        """Where the wall stands at a parameter's 0, move the minima there."""
        problem, points = self.loop.problem, minima.points.copy()
        nearest = np.argmin(abs(points[:, : len(problem.free)]), axis=1)
        points[np.arange(len(points)), nearest] = 0.0
        rows = rows & (problem.box[LOWER, nearest] <= 0) & (problem.box[UPPER, nearest] >= 0)
        values, left, before = (
            self.loop.evaluate(problem.form(name), data, places, rows)[:, 0]
            for name, places in (("value", points), ("wall", points), ("wall", minima.points))
        )
        moved = (left == 0) & (values <= minima.values + 4 * before)
        minima.points[moved], minima.values[moved] = points[moved], values[moved]

    def _bare(self, like: Block) -> CompiledLoop:
        if self._loop is None:
            problem = self.loop.problem
            parts = (
                part.replaced(stiffness=0.0) if j in self.parts else part
                for j, part in enumerate(problem.parts)
            )
            setup = replace(problem.setup, cost=Sum(*parts))
            bare = Problem(setup, problem.values(self.near), problem.scope.cuts)
            self._loop = CompiledLoop.of(bare, like, self.loop.fits)
            assert self._loop is not None
        return self._loop
