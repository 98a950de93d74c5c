"""The profile of a cost along the position of one jump of its model, read as a distribution.

Such a profile is smooth only while the jump stays between the same two data points, which is called
a cell here. Its curvature says nothing, and its rise does not follow chi2. But exp(-rise / 2), as a
density of the position, gives errors and intervals that cover: exactly for the end of a
distribution (Pitman, Biometrika 30, 1939), and asymptotically for any jump (Ibragimov and
Has'minskii, Statistical Estimation, 1981, chapter 5).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from talweg.arrays import Flags, Floats, Integers

Probe = Callable[[float, Floats], tuple[float, Floats]]
"""For a position and a point nearby: the least cost with the jump there, and its point."""

# These are choices. A stretch is split while it may hold this share of the probability, or while
# it hides cells and one of its ends is within so much chi2 of the best.
_SHARE, _NEAR = 2e-3, 6.0
_MOST_PROBES = 800
_FLAT = 0.05  # a choice: the change of chi2 across a cell that prefers no place in it
LEVEL = 1e-3
"""Differences in chi2 below this are none."""


@dataclass(frozen=True)
class Scan:
    """The profile at some rising positions."""

    positions: Floats
    cells: Integers
    delta_chi2s: Floats
    """In chi2, above the lowest."""
    points: Floats

    @classmethod
    def of(cls, probe: Probe, cell_edges: Floats, start: float, point: Floats, unit: float) -> Scan:
        """Probe outward from ``start`` in doubling strides, then bisect wherever it matters.

        ``unit`` is the cost that counts as 1 in chi2.
        """
        found: dict[float, tuple[int, float, Floats]] = {}
        margin, last = clearance(cell_edges), len(cell_edges) - 2

        def visit(position: float, cell: int, near: Floats) -> Floats:
            if position not in found:
                found[position] = cell, *probe(position, near)
            return found[position][2]

        def visit_cell(cell: int, near: Floats) -> Floats:
            low, high = cell_edges[cell : cell + 2].tolist()
            inset = min(margin, (high - low) / 2)
            return visit(high - inset, cell, visit(low + inset, cell, near))

        home = int(np.clip(np.searchsorted(cell_edges, start) - 1, 0, last))
        visit(
            float(np.clip(start, cell_edges[home] + margin, cell_edges[home + 1] - margin)),
            home,
            point,
        )
        visit_cell(home, point)
        for end in (0, last):
            stride, near = 1, point
            while stride < 2 * abs(end - home):
                near = visit_cell(home + int(np.clip(end - home, -stride, stride)), near)
                stride *= 2
        while True:
            positions = np.array(sorted(found))
            cells, costs, points = map(np.array, zip(*map(found.get, positions), strict=True))
            with np.errstate(invalid="ignore"):
                scan = cls(positions, cells, (costs - costs.min()) / unit, points)
            gaps = scan._unresolved(margin) if np.isfinite(costs.min()) else np.zeros(0, np.int64)
            if not len(gaps) or len(found) > _MOST_PROBES:
                return scan
            for j in gaps:
                near = points[j + int(costs[j + 1] < costs[j])]
                if cells[j] == cells[j + 1]:
                    visit(float(positions[j : j + 2].mean()), cells[j], near)
                else:
                    visit_cell((cells[j] + cells[j + 1]) // 2, near)

    def _unresolved(self, margin: float) -> Integers:
        """The stretches between neighbouring positions that need another probe, the worst first."""
        widths, passed = np.diff(self.positions), np.diff(self.cells)
        lower = np.minimum(self.delta_chi2s[:-1], self.delta_chi2s[1:])
        shares = widths * np.exp(-lower / 2) / (self._masses().sum() + 1e-300)
        with np.errstate(invalid="ignore"):
            changes = abs(np.diff(self.delta_chi2s))
        # A whole cell may bend between level ends, and so may the sides of a minimum inside one.
        sizes = np.bincount(self.cells)[self.cells[1:]]
        bent = (changes > 1) | ((sizes == 2) & (shares > 10 * _SHARE))
        # Inside a cell the tails are followed further, since they weigh in the mean square.
        best = int(np.argmin(self.delta_chi2s))
        inside = 0 < best < len(widths) and not passed[best - 1 : best + 1].any()
        within = (bent & (shares > 0.02 * _SHARE)) | (inside & (lower == 0) & (changes > LEVEL))
        hidden = (passed > 1) & ((shares > _SHARE) | (lower < _NEAR))
        gaps = np.flatnonzero(hidden | ((passed == 0) & within & (widths > 2 * margin)))
        return gaps[np.argsort(lower[gaps])][:32]

    def _slopes(self) -> Floats:
        """For each stretch, how far the logarithm of the density falls, taking it as straight."""
        falls = np.diff(np.minimum(self.delta_chi2s, 1000.0)) / 2
        return np.where(abs(falls) < 1e-9, 1e-9, falls)

    def _masses(self) -> Floats:
        falls, higher = abs(self._slopes()), np.minimum(self.delta_chi2s[:-1], self.delta_chi2s[1:])
        return np.diff(self.positions) * np.exp(-higher / 2) * -np.expm1(-falls) / falls

    def quantiles(self, shares: Floats) -> Floats:
        """The positions below which lie given shares of the probability."""
        masses = self._masses()
        below = np.append(0.0, np.cumsum(masses))
        j = np.searchsorted(below[1:-1], shares * below[-1])
        part, falls = (shares * below[-1] - below[j]) / masses[j], self._slopes()[j]
        along = -np.log1p(part.clip(0, 1 - 1e-12) * np.expm1(-falls)) / falls
        return self.positions[j] + along * np.diff(self.positions)[j]  # type: ignore[no-any-return]

    def points_at(self, positions: Floats) -> Floats:
        """By interpolation, with a row for each position."""
        return np.array([np.interp(positions, self.positions, row) for row in self.points.T]).T

    def level_stretches(self, positions: Floats) -> tuple[Floats, Floats]:
        """For each position, the ends of its cell if the cost is level there, or else itself."""
        firsts = np.flatnonzero(np.diff(self.cells, prepend=-1))
        lasts = np.append(firsts[1:], len(self.cells)) - 1
        delta_chi2s = np.minimum(self.delta_chi2s, 1000.0)
        spans = np.maximum.reduceat(delta_chi2s, firsts) - np.minimum.reduceat(delta_chi2s, firsts)
        j = np.maximum(np.searchsorted(self.positions[firsts], positions, "right") - 1, 0)
        low, high = self.positions[firsts[j]], self.positions[lasts[j]]
        level: Flags = (spans[j] < _FLAT) & (positions <= high)
        return np.where(level, low, positions), np.where(level, high, positions)


def clearance(cell_edges: Floats) -> float:
    """How far a jump stays from a data point, so that rounding cannot take it across."""
    inner = (
        cell_edges[1:-1] if len(cell_edges) > 3 else cell_edges
    )  # the outer two may lie far from the data
    return float(1e-9 * np.ptp(inner) / len(inner) + 1e-14 * abs(inner).max())
