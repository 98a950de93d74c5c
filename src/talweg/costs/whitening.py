"""Turn residuals into independent ones of unit variance, as nodes of the graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from talweg.graph.nodes import Node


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
