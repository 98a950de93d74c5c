"""Where a function of one variable has peaks and edges, and how wide the peaks are."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.graph.breakpoints import UnsolvedError, breakpoints, copied
from talweg.graph.nodes import Node
from talweg.models.base import Model
from talweg.models.densities.breakpoints import KINK, all_breakpoints, orders_at
from talweg.models.densities.factors import Replay, pointwise_trace
from talweg.models.scope import Call

_LARGEST_EXPONENT = 600.0
# The distances at which a peak is looked for, as shares of the span, on both sides of a place.
_DISTANCES = 2.0 ** np.arange(-40, 14)
_SIDES = np.array([-1.0, 1.0])[:, None, None]
# Choices: the relative change that is more than rounding, and the widths within which two places
# are one peak.
_CHANGE, _SAME = 1e-3, 4.0
# A choice, in widths: the first cuts round a peak. They go on by factors of 3.
_CUTS = np.concatenate([[1.5], 5 * 3.0 ** np.arange(40)])


class Landmarks(NamedTuple):
    """Those of a function at some values of its parameters."""

    peaks: list[tuple[float, float]]
    """The centre and the width of each."""
    breaks: Floats
    """Its breakpoints, if need be with places at which nothing happens."""
    edges: Floats
    """Those at which it jumps, kinks or has a pole."""


def graded(width: float, reach: float, cuts: Floats = _CUTS) -> Floats:
    """The offsets of a mesh that is as fine as a peak at its centre, and grows away from it."""
    side = width * cuts[: cuts.searchsorted(reach / width) + 1]
    return np.concatenate([-side[::-1], [0.0], side])


@dataclass(frozen=True)
class Operand:
    """A shape or a kernel, and unless it is opaque what its graph shows."""

    model: Model
    function: Replay | None = None
    breaks: tuple[Replay, ...] = ()
    roots: tuple[Replay, ...] = ()
    """Where each straight line in x that it holds, such as (x - mu) / sigma, is 0."""

    @classmethod
    def of(cls, model: Model, near: Mapping[str, float]) -> Operand:
        if traced := pointwise_trace(model, np.linspace(-3.1, 4.3, 16), near):
            top, columns = traced

            def replay(node: Node) -> Replay:
                return Replay(
                    top.graph, node.index, columns, range(len(model.names)), _LARGEST_EXPONENT
                )

            with suppress(UnsolvedError, RecursionError):
                places = {node.index: node for _, node in breakpoints(top)}.values()
                return cls(
                    model, replay(top), (*map(replay, places),), (*map(replay, _roots(top)),)
                )
        return cls(model)

    def __call__(self, x: Floats, values: Floats) -> Floats:
        """At points of any shape. What is not finite counts as 0."""
        if self.function:
            heights = self.function(x, *values) + np.zeros(x.shape)
        else:
            heights = Call(self.model, x.ravel(), x.size)(values).reshape(x.shape)
        return np.where(np.isfinite(heights), heights, 0.0)

    def landmarks(self, values: Floats, low: float, high: float) -> Landmarks:
        """``low`` and ``high`` tell the scale, and where an opaque function may matter."""
        span = 2.0 ** np.ceil(np.log2(high - low))
        breaks = np.array([place(None, *values) for place in self.breaks], float)
        # A parameter's value is where a peak would be that the graph does not show.
        seeds = np.concatenate([[place(None, *values) for place in self.roots], values, [0.0]])
        if self.function is None:
            grid = np.linspace(low - span, high + span, 4096)
            seeds = np.append(seeds, grid[np.argmax(abs(self(grid, values)))])
            ends = [
                centre + graded(width, span) for centre, width in self._peaks(seeds, values, span)
            ]
            cuts = np.unique(np.concatenate([grid[::512], *ends]))
            breaks = all_breakpoints(lambda x: self(x, values), cuts)
        peaks = self._peaks(np.concatenate([seeds, breaks]), values, span)
        if not len(edges := breaks[np.isfinite(breaks)]):
            return Landmarks(peaks, breaks, edges)
        # The step must be on the scale of the finest detail.
        step = 2e-4 * min([span, *(width for _, width in peaks)])
        orders = orders_at(lambda x: self(x, values), edges, step)
        return Landmarks(peaks, breaks, edges[orders < KINK])

    def _peaks(self, seeds: Floats, values: Floats, span: float) -> list[tuple[float, float]]:
        """The width at a place is the first distance d at which d |f(d) - f(2 d)| has a maximum."""
        seeds, distances = seeds[np.isfinite(seeds)], span * _DISTANCES
        heights = self(seeds[:, None] + _SIDES * distances, values)
        changes = abs(heights[..., 1:] - heights[..., :-1])
        masses = (changes * (changes > _CHANGE * abs(heights[..., 1:]))).sum(axis=0) * distances[
            :-1
        ]
        is_top = (masses[:, 1:-1] > masses[:, :-2]) & (masses[:, 1:-1] >= masses[:, 2:])
        widths = np.where(is_top.any(axis=1), distances[1 + is_top.argmax(axis=1)], np.inf)
        peaks: list[tuple[float, float]] = []
        for j in np.lexsort([-abs(heights[..., 0]).max(axis=0), widths]).tolist():
            centre, width = seeds.item(j), widths.item(j)
            if width < np.inf and all(abs(centre - other) > _SAME * width for other, _ in peaks):
                peaks.append((centre, width))
        return peaks


def _roots(top: Node) -> list[Node]:
    graph, lines, found = top.graph, set[int](), []
    for index in graph.ancestors([top.index]):
        name, _, *arguments = graph.entries[index]
        columns = [each for each in arguments if graph.axes[each]]
        if name == "column":
            x = index
            lines.add(index)
        elif columns and lines.issuperset(columns):
            is_scaled = name == "multiply" or (name == "divide" and columns == arguments[:1])
            if name in ("add", "subtract", "negative") or (is_scaled and len(columns) == 1):
                lines.add(index)
            if name in ("add", "subtract"):
                leaves = {i: Node(graph, i) for i in graph.ancestors([index]) if not graph.axes[i]}
                at_0, at_1 = (
                    copied([Node(graph, index)], graph, leaves | {x: graph.constant(at)}, 0)[0]
                    for at in (0.0, 1.0)
                )
                found.append(at_0 / (at_0 - at_1))
    return found
