"""What `Estimate` and `goodness` find for one fit, for all the minima of a block at once."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from talweg.arrays import Flags, Floats
from talweg.fitting.score import error_factors, scattered
from talweg.graph.algebra import Algebra
from talweg.graph.nodes import Node
from talweg.inference.goodness import Goodness, goodness_at
from talweg.kernel.routine import bind_nodes
from talweg.optimize.levenberg_marquardt import KINK
from talweg.studies.drivers import Minima
from talweg.studies.loop import CompiledLoop, Data


class Readout:
    """The columns for the minima in ``good``, from which those that prove unfit are taken."""

    def __init__(
        self, loop: CompiledLoop, data: Data, minima: Minima, good: Flags, measured: bool
    ) -> None:
        self.loop, self.problem, self.data, self.minima = loop, loop.problem, data, minima
        self.good, self.k, self.measured = good, len(loop.problem.free), measured

    def _at_minima(self, routine: Any) -> Floats:
        return self.loop.evaluate(routine, self.data, self.minima.points, self.good)

    def columns(self) -> dict[Hashable, Floats]:
        problem, minima, k = self.problem, self.minima, self.k
        covariance = curvature = 2 * minima.inverses
        if any(term.sandwich for term in problem.terms):
            covariance, curvature = self._sandwiched()
        elif parts := scattered(problem):
            pulls, rows = (self._at_minima(problem.form(n, parts)) for n in ("residuals", "rows"))
            factors = error_factors(problem, pulls, rows.reshape(len(rows), k, -1), curvature)
            covariance = curvature * factors[:, :, None] * factors[:, None, :]
        ndf, squares = np.full(len(self.good), float(problem.measurements - k)), minima.values
        if problem.conditions:
            ndf += self.loop.active(minima).sum(axis=1)
        if penalties := [j for j, part in enumerate(problem.parts) if part.is_penalty]:
            penalty = self._at_minima(problem.form("steps", penalties))
            ndf += 0.5 * (penalty[:, 1 + k : -1] * curvature.reshape(-1, k * k)).sum(axis=1)
            ndf += ((problem.box[KINK] > 0) & (minima.points[:, :k] == 0)).sum(axis=1)
            squares = squares - penalty[:, 0]
        if problem.scaled_afterwards:
            self.good &= ndf > 0
            covariance = covariance * (np.maximum(squares, 0.0) / ndf)[:, None, None]
        columns = self._parameters(covariance)
        quality = goodness_at(problem, minima.values, ndf, self._built)
        return columns | {"minimum": minima.values} | goodness_columns(quality, self.measured)

    def _built(self, build: Callable[[Algebra], list[Node]]) -> Floats:
        return self._at_minima(self.loop.routine(build)).T

    def _parameters(self, covariance: Floats) -> dict[Hashable, Floats]:
        problem, points, names = self.problem, self.minima.points, self.problem.setup.names
        columns: dict[Hashable, Floats] = {}
        for j, name in enumerate(problem.free):
            columns["value", name] = points[:, j].copy()
            columns["error", name] = np.sqrt(covariance[:, j, j])
        if others := [name for name in names if name not in problem.free]:
            nodes = [problem.scope.parameters[name] for name in others]
            found = self._at_minima(bind_nodes(nodes, 1, self.k)).reshape(
                -1, 1 + self.k, len(nodes)
            )
            for j, name in enumerate(others):
                columns["value", name], slopes = found[:, 0, j].copy(), found[:, 1:, j]
                variances = np.einsum("ni,nij,nj->n", slopes, covariance, slopes)
                columns["error", name] = np.sqrt(np.maximum(variances, 0.0))
        return columns

    def _sandwiched(self) -> tuple[Floats, Floats]:
        k = self.k
        found = self._at_minima(self.problem.form("sandwich")).reshape(-1, 2, k, k)
        errors = np.sqrt(np.diagonal(self.minima.inverses, axis1=1, axis2=2))
        units = errors[:, :, None] * errors[:, None, :]
        bread = found[:, 0] * units
        self.good &= np.isfinite(bread + found[:, 1]).all(axis=(1, 2))
        bread[~self.good] = np.eye(k)
        self.good &= np.linalg.eigvalsh(bread)[:, 0] > 1e-3
        bread[~self.good] = np.eye(k)
        inverse = np.linalg.inv(bread) * units
        return 2 * inverse @ found[:, 1] @ inverse, 2 * inverse


def goodness_columns(quality: Goodness, measured: bool) -> dict[Hashable, Any]:
    """For measured data a p-value that would mislead is withheld. Toys show how far it misleads."""
    columns: dict[Hashable, Any] = {"chi2": quality.chi2, "ndf": quality.ndf}
    if quality.mean is not None:
        columns["chi2 mean"] = np.where(measured & quality.sparse, np.nan, quality.mean)
        columns["chi2 variance"] = quality.variance
    return columns
