"""The integral of a conditional shape at each event, interpolated in what is given.

Its logarithm is a Chebyshev series in each continuous variable, and is tabulated for each value of
a label. So the work grows as events + nodes, and not as their product.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce
from itertools import batched
from typing import Any

import numpy as np

from talweg.arrays import Floats
from talweg.data.histogram_axes import MOST_LEVELS, Columns
from talweg.data.inputs import frozen
from talweg.graph.nodes import Node
from talweg.models.polynomials import chebyshev_terms

# Choices: the terms along a variable at first, and in all. Beyond that their code takes longer to
# compile than it saves.
_FIRST_TERMS, _MOST_TERMS = 6, 200
# A choice: a variable that spans more than this factor is expanded in its logarithm.
_WIDE = 3.0


@dataclass(frozen=True)
class _Basis:
    """Functions of one variable, and as many points at which they interpolate."""

    levels: Floats
    count: int

    @property
    def is_label(self) -> bool:
        return len(self.levels) <= MOST_LEVELS

    @property
    def _is_wide(self) -> bool:
        return bool(0 < _WIDE * self.levels[0] < self.levels[-1])

    @property
    def _ends(self) -> Floats:
        return np.log(self.levels[[0, -1]]) if self._is_wide else self.levels[[0, -1]]

    @property
    def points(self) -> Floats:
        if self.is_label:
            return self.levels
        low, high = self._ends
        points = low + (high - low) * np.sin(np.linspace(0, math.pi / 2, self.count)) ** 2
        return np.clip(np.exp(points) if self._is_wide else points, *self.levels[[0, -1]])  # type: ignore[no-any-return]

    def at(self, x: Any) -> list[Any]:
        if self.is_label:
            return [np.where(x == level, 1.0, 0.0) for level in self.levels.tolist()]
        low, high = self._ends.tolist()
        u = ((np.log(x) if self._is_wide else x) - (low + high) / 2) * (2 / (high - low))
        return chebyshev_terms(u, self.count)

    @property
    def to_coefficients(self) -> Floats:
        return np.linalg.inv(np.transpose(np.broadcast_arrays(*self.at(self.points))))


@dataclass(frozen=True)
class Interpolation:
    """The product of a basis for each given variable."""

    bases: Mapping[str, _Basis]

    @classmethod
    def first(cls, levels: Columns) -> Interpolation:
        counts = {n: len(x) if len(x) <= MOST_LEVELS else _FIRST_TERMS for n, x in levels.items()}
        return cls({name: _Basis(levels[name], count) for name, count in counts.items()})

    @property
    def counts(self) -> list[int]:
        return [basis.count for basis in self.bases.values()]

    @property
    def is_affordable(self) -> bool:
        return math.prod(self.counts) <= _MOST_TERMS

    @property
    def rows(self) -> Columns:
        """The points at which it needs the integral."""
        grids = np.meshgrid(*(basis.points for basis in self.bases.values()), indexing="ij")
        return {name: grid.ravel() for name, grid in zip(self.bases, grids, strict=True)}

    @property
    def _to_coefficients(self) -> Floats:
        return reduce(np.kron, [basis.to_coefficients for basis in self.bases.values()])  # type: ignore[arg-type]

    def rough(self, logs: Floats, tolerance: float) -> list[str]:
        """The variables along which the last two terms matter, for these values at the `rows`."""
        sizes = abs(self._to_coefficients @ logs).reshape(self.counts)
        return [
            name
            for axis, (name, basis) in enumerate(self.bases.items())
            if not (basis.is_label or sizes.take([-2, -1], axis).max() <= tolerance)
        ]

    def refined(self, rough: list[str]) -> Interpolation:
        finer = {n: replace(b, count=b.count * 3 // 2) for n, b in self.bases.items() if n in rough}
        return Interpolation({**self.bases, **finer})

    def at(self, logs: Node, given: Mapping[str, Node]) -> Any:
        """The interpolant at each event, from a column of its values at the `rows`."""
        graph = logs.graph
        terms: list[Any] = [
            graph.total(graph.column(frozen(row), logs.axis) * logs, logs.axis)
            for row in self._to_coefficients
        ]
        for name, basis in reversed(list(self.bases.items())):
            functions = basis.at(given[name])
            terms = [
                sum(term * function for term, function in zip(some, functions, strict=True))
                for some in batched(terms, basis.count, strict=True)
            ]
        return terms[0]
