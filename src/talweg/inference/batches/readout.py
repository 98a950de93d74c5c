"""What `Estimate` and `goodness` find for one fit, for all the minima of a block at once."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from talweg.arrays import Flags, Floats
from talweg.graph.algebra import Algebra
from talweg.graph.nodes import Node
from talweg.inference.batches.drivers import Minima
from talweg.inference.batches.loop import Data, Loop
from talweg.inference.goodness import is_sparse
from talweg.inference.problem import Problem
from talweg.kernel.routine import bind_nodes
from talweg.optimize.levenberg_marquardt import KINK


def kinds(problem: Problem) -> set[str]:
    return {each.goodness for each in problem.expressions}


def has_chi2(problem: Problem) -> bool:
    return "nothing" not in kinds(problem) and kinds(problem) != {"penalty"}


def follows_chi2(problem: Problem) -> bool:
    """Whether the chi2 distribution applies, given enough counts."""
    unknown = any(each.scatter is not None for each in problem.expressions)
    return kinds(problem) <= {"chi2", "deviance"} and not unknown


class Readout:
    """The columns for the minima in ``good``, from which those that prove unfit are taken."""

    def __init__(self, loop: Loop, data: Data, minima: Minima, good: Flags) -> None:
        self.loop, self.problem, self.data, self.minima = loop, loop.problem, data, minima
        self.good, self.k = good, len(loop.problem.free)

    def _at_minima(self, routine: Any) -> Floats:
        return self.loop.evaluate(routine, self.data, self.minima.points, self.good)

    def columns(self) -> dict[Hashable, Floats]:
        problem, minima, k = self.problem, self.minima, self.k
        covariance = curvature = 2 * minima.inverses
        if any(term.sandwich for term in problem.terms):
            covariance, curvature = self._sandwiched()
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
        columns.update(minimum=minima.values, ndf=ndf, chi2=np.maximum(squares, 0.0))
        if problem.setup.lacks_all_errors and any(
            each.scatter is not None for each in problem.expressions
        ):
            columns["chi2"] = self._at_minima(self.loop.routine("squares", self._squares))[:, 0]
        return columns

    def sparse(self) -> Flags:
        """Whether there are too few counts for the deviance to follow chi2."""
        if "deviance" not in kinds(self.problem):
            return np.zeros(len(self.good), bool)
        return is_sparse(*self._at_minima(self.loop.routine("sparse", self._thin_bins)).T)  # type: ignore[no-any-return]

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

    def _squares(self, graph: Algebra) -> list[Node]:
        totals = [
            graph.total((graph.adopt(each.pulls) * graph.adopt(each.scatter)) ** 2, each.pulls.axis)
            for each in self.problem.expressions
            if each.scatter is not None and each.pulls is not None
        ]
        return [sum(totals[1:], totals[0])]

    def _thin_bins(self, graph: Algebra) -> list[Node]:
        """The number of bins, and of those that expect less than 1 and less than 5."""
        totals = [graph.constant(0.0)] * 3
        for each in self.problem.expressions:
            if each.goodness == "deviance" and each.expected is not None:
                scales = graph.adopt(each.observed.get("scales", graph.constant(1.0)))
                counts, axis = graph.adopt(each.expected) * scales, each.terms[0].axis
                for j, level in enumerate((np.inf, 1.0, 5.0)):
                    thin: Any = np.where((counts < level) & (scales > 0), 1.0, 0.0)
                    totals[j] = totals[j] + graph.total(thin, axis)
        return totals
