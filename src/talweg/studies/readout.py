"""The numbers at the minima of a block, by the rules that end a single fit."""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any

import numpy as np

from talweg.arrays import Flags, Floats
from talweg.costs.base import Sum
from talweg.fitting.conclusion import conclude, moved_to_zero, values_and_gradients
from talweg.fitting.covariance import ParameterCovariance, is_held_by_gradient
from talweg.fitting.projection import TangentSpace
from talweg.inference.goodness import Goodness, goodness_at
from talweg.problem.problem import Problem
from talweg.studies.block import Block
from talweg.studies.drivers import Minima
from talweg.studies.loop import CompiledLoop, Data


class Readout:
    """Reads the minima that a loop finds near some point.

    ``measured`` data are not simulated ones; see `goodness_columns`.
    """

    def __init__(self, loop: CompiledLoop, near: Floats, measured: bool) -> None:
        self.loop, self.problem, self.near, self.measured = loop, loop.problem, near, measured
        self.walled = [
            j
            for j, each in enumerate(self.problem.expressions)
            if any(term.wall is not None for term in each.terms)
        ]
        self._smooth: CompiledLoop | None = None

    def columns(
        self, block: Block, data: Data, minima: Minima, wanted: Flags
    ) -> tuple[dict[Hashable, Floats], Flags, Flags]:
        """The columns, the rows in which they hold, and the rows that end on a bound or a wall.

        What needs a QR factor does not hold, and is left to a single fit.
        """
        problem, loop, good = self.problem, self.loop, minima.precise
        at_bound, on_wall = loop.at_bound(minima), self._on_wall(block, data, minima)
        if on_wall.any():
            good = good & ~on_wall | self._through_wall(block, data, minima, on_wall & ~at_bound)
        if not problem.only_squares and (held := good & at_bound).any():
            gradients = loop.quadratics(data, minima.points, held).gradient
            good = good & ~is_held_by_gradient(gradients, minima.inverses)
        good = good & wanted

        evaluate, matrices = loop.evaluator(data, good), 2 * minima.inverses
        plain = ParameterCovariance(matrices, matrices, removed=loop.active(minima))
        covariance, ndf, _ = conclude(
            problem, evaluate, minima.points, minima.values, plain, block.surplus
        )
        columns: dict[Hashable, Floats] = {"minimum": minima.values}
        for j, name in enumerate(problem.free):
            columns["value", name] = minima.points[:, j].copy()
            columns["error", name] = np.sqrt(covariance.matrix[:, j, j])
        if others := [name for name in problem.setup.names if name not in problem.free]:
            values, gradients = values_and_gradients(problem, evaluate, minima.points, others)
            errors = covariance.errors(gradients)
            for j, name in enumerate(others):
                columns["value", name] = values[:, j].copy()
                columns["error", name] = errors[:, j].copy()
        quality = goodness_at(
            problem,
            minima.values,
            np.full(block.count, ndf, float),
            lambda build: evaluate(loop.routine(build), minima.points).T,
        )
        good = good & np.isfinite(covariance.matrix[:, 0, 0])
        return columns | goodness_columns(quality, self.measured), good, at_bound | on_wall

    def _on_wall(self, block: Block, data: Data, minima: Minima) -> Flags:
        """`Problem.is_on_wall` for each minimum. Only a data set with an empty bin can be."""
        exposed = np.zeros(block.count, bool)
        for sets in (block.parts[j] for j in self.walled):
            if sets.offsets is not None:
                exposed[:] = True
            elif "counts" in sets.arrays:
                exposed |= sets.arrays["counts"].min(axis=1) == 0
            else:
                exposed |= sets.template.without_wall() is not None
        if not (exposed := exposed & minima.converged).any():
            return exposed
        return self.loop.evaluate(self.problem.form("wall"), data, minima.points, exposed)[:, 0] > 0

    def _through_wall(self, block: Block, data: Data, minima: Minima, rows: Flags) -> Flags:
        """Give some minima the errors of the cost without its wall, in place. Where that worked."""
        problem, done = self.problem, np.zeros(block.count, bool)
        if problem.conditions or problem.sandwiched:
            return done
        minima.points[:], minima.values[:] = moved_to_zero(
            problem, self.loop.evaluator(data, rows), minima.points, minima.values
        )
        smooth = self._smooth = self._smooth or self._without_wall(block)
        found = smooth.quadratics(smooth.data(block), minima.points, rows, "errors")
        space = TangentSpace.of(found.diagonal[rows], found.curvature[rows, :0])
        factors, done[rows] = space.inverse_factor(found.curvature[rows])
        minima.inverses[rows] = factors @ factors.swapaxes(1, 2)
        return done

    def _without_wall(self, like: Block) -> CompiledLoop:
        problem = self.problem
        parts = (
            part.replaced(stiffness=0.0) if j in self.walled else part
            for j, part in enumerate(problem.parts)
        )
        setup = replace(problem.setup, cost=Sum(*parts))
        smooth = Problem(setup, problem.values(self.near), problem.scope.cuts)
        loop = CompiledLoop.of(smooth, like, self.loop.fits)
        assert loop is not None
        return loop


def goodness_columns(quality: Goodness, measured: bool) -> dict[Hashable, Any]:
    """For measured data a p-value that would mislead is withheld. Toys show how far it misleads."""
    columns: dict[Hashable, Any] = {"chi2": quality.chi2, "ndf": quality.ndf}
    if quality.mean is not None:
        columns["chi2 mean"] = np.where(measured & quality.sparse, np.nan, quality.mean)
        columns["chi2 variance"] = quality.variance
    return columns
