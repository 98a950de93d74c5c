"""A change of variable under which quadrature panels end at each breakpoint and move with it.

The m breakpoints cut each bin into m + 1 segments, most of which are empty. Each segment is a unit
interval of a new variable t. As a function of t, a shape has its jumps, kinks and poles at whole
numbers whatever the parameters are, so fixed panels in t give exact derivatives.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from talweg.arrays import Floats

# A node keeps this share of a breakpoint's value away from it, so that rounding leaves it on its
# own side.
_CLEARANCE = 1e-15
# A choice: the panels of a range, for as long as nothing is known of the shape.
_FEWEST_PANELS = 16


@dataclass(frozen=True)
class Segments:
    """The map from t to x, for some bins and a number of breakpoints."""

    edges: Floats
    count: int
    reach: tuple[float, float]
    """Finite ends around the data. Beyond them a breakpoint in an endless bin is not followed."""

    @cached_property
    def edges_in_t(self) -> Floats:
        finite = np.arange(len(self.edges)) * (self.count + 1.0)
        return np.where(np.isinf(self.edges), self.edges, finite)

    def even_cuts(self) -> Floats:
        bins = len(self.edges) - 1
        parts = -(-_FEWEST_PANELS // bins)
        return np.arange(bins * (self.count + 1) * parts + 1) / parts

    def _ordered(self, breakpoints: Sequence[Any]) -> list[Any]:
        """The breakpoints clipped to `reach`, by an insertion sort that works on nodes too."""
        low, high = self.reach
        places = [
            np.where(place > low, np.where(place < high, place, high), low) for place in breakpoints
        ]
        for last in range(1, len(places)):
            for j in range(last, 0, -1):
                a, b = places[j - 1 : j + 1]
                places[j - 1 : j + 1] = np.where(b < a, b, a), np.where(b < a, a, b)
        return places

    def in_x(
        self, t: Floats, breakpoints: Sequence[Any], column: Callable[[Floats], Any] = np.asarray
    ) -> tuple[Any, Any]:
        """x and dx/dt. For breakpoints that are nodes, ``column`` makes a node of an array."""
        last = (len(self.edges) - 1) * (self.count + 1) - 1
        cells = np.clip(np.floor(t), 0, last).astype(np.intp)
        bins, segments = np.divmod(cells, self.count + 1)
        finite = np.clip(self.edges, *self.reach)
        shares, position = column(t - cells), column(segments.astype(float))
        left, right = column(finite[bins]), column(finite[bins + 1])
        start: Any = -np.inf
        end: Any = np.inf
        for j, place in enumerate(self._ordered(breakpoints)):
            start = np.where(position == j + 1, place, start)
            end = np.where(position == j, place, end)
        low, high = (
            np.where(at < left, left, np.where(at < right, at, right)) for at in (start, end)
        )
        if np.isinf(self.edges).any():
            # The outer segment of an endless bin goes on at a fixed slope.
            span = self.reach[1] - self.reach[0]
            is_first = column(1.0 * ((cells == 0) & np.isinf(self.edges[0])))
            is_last = column(1.0 * ((cells == last) & np.isinf(self.edges[-1])))
            low = np.where(is_first > 0, high - span, low)
            high = np.where(is_last > 0, low + span, high)
        width = high - low
        x = low + shares * width
        least = 1e-3 * _CLEARANCE * (right - left)
        for side, sign in ((start, 1.0), (end, -1.0)):
            limit = side + sign * (_CLEARANCE * abs(side) + least)
            x = np.where(sign * (x - limit) < 0, limit, x)
        # A breakpoint on the left edge of a bin opens a segment there as soon as it moves up.
        is_open = (width > 0) | ((end == left) & (end > self.reach[0]))
        return np.where(is_open, x, 0.5 * (left + right)), width

    def in_t(self, x: Floats, breakpoints: Floats) -> Floats:
        """t for those x that lie inside the range."""
        x = x[(self.edges[0] < x) & (x < self.edges[-1])]
        cells = (np.searchsorted(self.edges, x) - 1) * (self.count + 1.0)
        cells += np.searchsorted(self._ordered(list(breakpoints)), x)
        middles, widths = self.in_x(cells + 0.5, list(breakpoints))
        return cells + 0.5 + (x - middles) / np.where(widths > 0, widths, np.inf)  # type: ignore[no-any-return]

    def resolution(self, t: Floats, breakpoints: Floats) -> Floats:
        """The least change in t that changes x."""
        x, widths = self.in_x(t, list(breakpoints))
        return np.maximum(np.spacing(abs(t)), np.spacing(abs(x)) / widths)  # type: ignore[no-any-return]
