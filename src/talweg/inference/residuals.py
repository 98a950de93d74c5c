"""The residuals and pulls of a fit, in the shape of its data."""

import math
from typing import Any, NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.costs.base import Cost, Expression
from talweg.fitting.estimate import Estimate
from talweg.graph.nodes import Node
from talweg.problem.problem import Problem


class FittedPart(NamedTuple):
    """One cost of a sum at the minimum. Its rows are points or bins, or a prior's parameters."""

    problem: Problem
    position: int
    point: Floats
    variance: float | None
    """As `Estimate.variance`."""

    @classmethod
    def each_of(cls, estimate: Estimate) -> list[FittedPart]:
        problem = estimate.problem
        return [
            cls(problem, j, estimate.point, estimate.variance) for j in range(len(problem.parts))
        ]

    @property
    def cost(self) -> Cost:
        return self.problem.parts[self.position]

    @property
    def expression(self) -> Expression:
        return self.problem.expressions[self.position]

    def column(self, node: Node) -> Floats:
        """A node's value in each row. Complex data have all real parts first."""
        return self.problem.column(node, self.expression.terms[0].axis, self.point)

    def _in_rows(self, node: Node | None) -> Any:
        if node is None:
            return None
        column, points = self.column(node), self.cost.points
        if points and points.y.dtype.kind == "c":
            return column[: len(points.y)] + 1j * column[len(points.y) :]
        return column

    @property
    def value(self) -> float:
        """Its share of the cost."""
        terms = self.expression.terms
        return sum(float(self.problem.column(t.value, t.axis, self.point).sum()) for t in terms)

    @property
    def scatter(self) -> float:
        """That which was estimated for data without uncertainties."""
        if (own := self.expression.scatter) is not None:
            return float(self.column(own)[0])
        return math.sqrt(self.variance or 0.0)

    def residuals(self) -> Any:
        """Data minus model. None for a cost that has no measured values, as events have not."""
        cost = self.cost
        if (means := getattr(cost, "means", None)) is not None:
            values = self.problem.values(self.point)
            return means - [values[name] for name in cost.names]
        observed = cost.points.y if cost.points else getattr(cost.histogram or cost, "counts", None)
        expected = None if observed is None else self._in_rows(self.expression.expected)
        return None if expected is None else observed - expected

    def pulls(self) -> Any:
        """The residuals in standard deviations, decorrelated if the errors are correlated."""
        if hasattr(self.cost, "means"):
            terms = (term.inner for term in self.expression.terms)
            return -np.hstack([self.column(inner) for inner in terms if inner is not None])
        if not self.cost.scatter_unknown:
            return self._in_rows(self.expression.pulls)
        with np.errstate(invalid="ignore", divide="ignore"):
            return self.residuals() / self.scatter


def in_shape(cost: Cost, rows: Any) -> Any:
    """A number for each row in the shape of the data, masked where they were."""
    if rows is None or not (cost.points or cost.histogram):
        return rows
    if points := cost.points:
        shape, hidden = points.shape, points.hidden
        if hidden is not None:
            rows, kept = np.zeros(hidden.size, rows.dtype), rows
            rows[~hidden.ravel()] = kept
    else:
        assert cost.histogram
        shape, used = getattr(cost.histogram, "shape", rows.shape), cost.histogram.used
        hidden = None if used is None or used.all() else used == 0
    if hidden is None:
        return np.array(rows).reshape(shape)
    return np.ma.array(np.where(hidden.ravel(), np.nan, rows), mask=hidden.ravel()).reshape(shape)
