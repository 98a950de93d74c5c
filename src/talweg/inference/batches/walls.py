"""The errors of Poisson fits that end where an empty bin is about to expect a negative count."""

from dataclasses import replace

import numpy as np

from talweg.arrays import Flags, Floats
from talweg.costs.base import Sum
from talweg.inference.batches.block import Block
from talweg.inference.batches.drivers import Minima
from talweg.inference.batches.loop import Data, Loop
from talweg.inference.batches.projection import projected_inverses
from talweg.inference.problem import Problem


class Walls:
    """As in `Estimate.at`, those errors come from the cost without its `Term.wall`."""

    def __init__(self, loop: Loop, near: Floats) -> None:
        self.loop, self.near = loop, near
        self._loop: Loop | None = None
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
        """Replace the inverses in some rows, and give those rows for which that succeeded."""
        problem, k = self.loop.problem, len(self.loop.problem.free)
        if problem.conditions or problem.sandwiched:
            return np.zeros(block.count, bool)
        bare, done = self._bare(block), rows.copy()
        models = bare.evaluate(bare.problem.form("errors"), bare.data(block), minima.points, rows)
        hessians = models[rows, 1 + k : 1 + k + k * k].reshape(-1, k, k)
        minima.inverses[rows], done[rows] = projected_inverses(hessians, hessians[:, :0])
        return done

    def _bare(self, like: Block) -> Loop:
        if self._loop is None:
            problem = self.loop.problem
            parts = (
                part.replaced(stiffness=0.0) if j in self.parts else part
                for j, part in enumerate(problem.parts)
            )
            setup = replace(problem.setup, cost=Sum(*parts))
            bare = Problem(setup, problem.values(self.near), problem.scope.cuts)
            self._loop = Loop.of(bare, like, self.loop.fits)
            assert self._loop is not None
        return self._loop
