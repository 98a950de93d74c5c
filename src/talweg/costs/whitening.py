"""Turn residuals into independent ones of unit variance, as nodes of the graph."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from talweg.data.noise import Noise
from talweg.graph.nodes import Graph, Node


class Deviations(NamedTuple):
    """Sources of uncertainty as standard deviations: independent ones, and common shifts."""

    own: list[Node]
    shifts: list[Node]

    @classmethod
    def of(cls, graph: Graph, axis: int, sources: Sequence[Noise]) -> "Deviations":
        found = cls([], [])
        for source in sources:
            plain, correlation = source.size, source.correlation
            size = graph.number(plain) if isinstance(plain, float) else graph.column(plain, axis)
            for share, sizes in ((1 - correlation, found.own), (correlation, found.shifts)):
                if share > 0:
                    sizes.append(size if share == 1 else size * graph.number(math.sqrt(share)))
        return found

    def plus(self, other: "Deviations", scale: Node | None) -> "Deviations":
        """With other sources, whose sizes are multiplied by a column."""
        own, shifts = ([size * scale for size in sizes] for sizes in other)
        return Deviations(self.own + own, self.shifts + shifts)

    @property
    def variance(self) -> Any:
        """Of the independent parts."""
        return sum((size * size for size in self.own), 0.0)

    def whitened(self, residual: Node, axis: int) -> tuple[Node, list[Node], Node]:
        """The pulls, the fitted amount of each shift, and the weight of each point."""
        weight = residual.graph.apply("reciprocal", in_quadrature(self.own))
        shifts = [shift * weight for shift in self.shifts]
        return *without_shifts(residual * weight, shifts, axis), weight

    def with_x(self, in_x: "Deviations", slope: Node, roughness: Node | None) -> "Deviations":
        both = self.plus(in_x, slope)
        return both if roughness is None else both._replace(own=[*both.own, roughness])

    def regression(
        self, in_x: "Deviations", axis: int, slope: Node, roughness: Node
    ) -> tuple[Callable[[Node], Node], Node]:
        """An `errors_in_x.Regression` for the independent part of the errors in x."""
        both, coupling = self.with_x(in_x, slope, roughness), in_x.variance * slope

        def shift_for(residual: Node) -> Any:
            pulls, _, weight = both.whitened(residual, axis)
            return coupling * weight * pulls

        return shift_for, in_x.variance - coupling * coupling / both.variance


def in_quadrature(deviations: Sequence[Node]) -> Node:
    first, *rest = deviations
    return np.sqrt(sum((other * other for other in rest), first * first)) if rest else first


def without_shifts(residual: Node, shifts: Sequence[Node], axis: int) -> tuple[Node, list[Node]]:
    """Take fully correlated sources out of whitened residuals, in time linear in the points.

    With the columns U for their shifts, r' (1 + U U')^-1 r is the least value of |r - U b|^2 +
    |b|^2. This gives r - U b and b there. Unlike Woodbury's form, no two large sums are subtracted.
    """
    total = residual.graph.total
    count = len(shifts)
    system: list[list[Any]] = [
        [total(shifts[min(i, j)] * shifts[max(i, j)], axis) + float(i == j) for j in range(count)]
        + [total(shifts[i] * residual, axis)]
        for i in range(count)
    ]
    for pivot, row in enumerate(system):  # Gauss-Jordan; the matrix is positive definite
        row[:] = [element / row[pivot] for element in row]
        for other in system:
            if other is not row:
                other[:] = [a - other[pivot] * b for a, b in zip(other, row, strict=True)]
    amounts = [row[-1] for row in system]
    for amount, shift in zip(amounts, shifts, strict=True):
        residual = residual - amount * shift
    return residual, amounts
