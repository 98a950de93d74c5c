"""The places at which a model jumps, kinks or has a pole, as functions of its parameters.

They are solved from the model's graph where that is possible, and located numerically otherwise.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from talweg.arrays import Flags, Floats
from talweg.data.inputs import Variables, map_variables, variable_list
from talweg.graph.breakpoints import UnsolvedError, breakpoints, copied
from talweg.graph.evaluation import evaluate
from talweg.graph.nodes import Graph, Node
from talweg.graph.tape import REDUCTIONS
from talweg.models.base import Model
from talweg.models.scope import Call, Scope
from talweg.models.x_derivatives import is_elementwise

# Choices: the pieces in which breakpoints are looked for, the points in each look, and the factor
# by which a fourth difference must stand above the usual one to mark a breakpoint.
_MOST_PIECES, _POINTS, _PROMINENT = 32, 96, 30.0

KINK = 1.5
"""The `orders` below this are those of kinks, jumps and poles, and not of smooth joins."""


@dataclass(frozen=True)
class Solved:
    """Breakpoints as scalars on a graph whose parameters are the model's own, in their order."""

    model: Node
    nodes: list[Node]
    columns: list[Floats]
    """For each breakpoint, the values of the variable along which it lies."""

    @classmethod
    def of(cls, model: Model, x: Variables, values: Mapping[str, float]) -> Solved | None:
        """Solve each comparison in the graph for x. None if that fails, or the model is opaque."""
        names = tuple(map(str, range(len(model.names))))
        near = {str(j): values[name] for j, name in enumerate(model.names) if name in values}
        scope = Scope(names, {}, near)
        axis = scope.graph.new_axis(len(variable_list(x)[0]))
        top = scope.traced(replace(model, names=names), x, axis, list(scope.parameters.values()))
        if top is None:
            return None
        try:
            pairs = breakpoints(top)
        except UnsolvedError, RecursionError:
            return None
        # At eight arbitrary points, drop breakpoints that coincide with another or do not move.
        trials = np.sin(np.arange(1.0, 1 + 8 * len(names)) ** 2).reshape(-1, 8)
        trials[:, :4] = np.exp(trials[:, :4])
        nodes, columns, seen = [], [], list[tuple[int, Floats]]()
        for column, node in pairs:
            places = np.nan_to_num(evaluate(top.graph, [node.index], trials)[0] + np.zeros(8))
            others = [places[0], *(each for index, each in seen if index == column.index)]
            if not any(np.allclose(places, each, rtol=1e-12, atol=0) for each in others):
                seen.append((column.index, places))
                nodes.append(node)
                columns.append(top.graph.data[column.index])
        return cls(top, nodes, columns)

    def __call__(self, values: Floats) -> Floats:
        return np.array(evaluate(self.model.graph, [node.index for node in self.nodes], values))

    def across(self, j: int, places: Floats, values: Floats) -> Floats:
        """The model at some places along the variable of breakpoint j.

        Any other variable has the value of the data point that is nearest to them.
        """
        source, graph = self.model.graph, Graph()
        axis, row = graph.new_axis(len(places)), np.argmin(abs(self.columns[j] - places[0]))
        leaves = {source.parameter(i).index: graph.parameter(i) for i in range(len(values))}
        for index in source.ancestors([self.model.index]):
            if source.entries[index][0] == "column":
                rows = source.data[index]
                is_own = np.array_equal(rows, self.columns[j])
                leaves[index] = graph.column(places, axis) if is_own else graph.number(rows[row])
            elif source.entries[index][0] in REDUCTIONS:
                leaves[index] = graph.number(evaluate(source, [index], values)[0])
        (heights,) = copied([self.model], graph, leaves, axis)
        return evaluate(graph, [graph.spread(heights, axis).index], values)[0]  # type: ignore[no-any-return]

    def is_pointwise(self, x: Floats) -> bool:
        """Whether the graph is one formula in x, and so holds for any other x too."""
        graph = self.model.graph
        variables = [Node(graph, index) for index, values in graph.data.items() if values is x]
        return not (graph.looked_at or graph.read) and is_elementwise(self.model, variables)


@dataclass(frozen=True)
class Located:
    """Breakpoints that were found numerically at some values, and are tracked from there."""

    heights: Heights
    near: Floats
    offsets: Floats
    slopes: Floats
    """(breakpoints, parameters). Each breakpoint lies near offset + slopes @ parameters."""
    curved: Flags
    """The breakpoints that are not linear in the parameters, and so are searched at each call."""
    _latest: list[tuple[bytes, Floats]] = field(default_factory=list)

    @classmethod
    def of(cls, heights: Heights, near: Floats, cuts: Floats) -> Located | None:
        """Search by fourth differences between the ``cuts``, which crowd where the model has
        detail. None if no breakpoint moves with the parameters.
        """
        places = all_breakpoints(lambda x: heights(x, near), cuts)
        if len(places):
            places = places[heights.orders(near, places) < KINK]
        if not len(places):
            return None
        sizes, span = np.where(near == 0, 1.0, abs(near)), heights.span

        def moved(change: Floats, guesses: Floats) -> Floats:
            return heights.located(near + change, guesses, 1e-4 * span + 1e-5 * abs(guesses))

        slopes = np.array([moved(step, places) - places for step in np.diag(1e-7 * sizes)])
        slopes = slopes.reshape(len(near), len(places)).T
        slopes = np.where(abs(slopes) > 1e-11 * span, slopes, 0.0) / (1e-7 * sizes)
        halves = np.round(2 * slopes) / 2
        slopes = np.where(abs(slopes - halves) < 1e-3 * abs(halves), halves, slopes)
        places, slopes = places[slopes.any(axis=1)], slopes[slopes.any(axis=1)]
        if not len(places):
            return None
        offsets, noise = places - slopes @ near, 1e-11 * span + 1e-14 * abs(places)
        offsets[abs(offsets) < noise] = 0.0
        change = 1e-3 * sizes / np.arange(1, len(near) + 1)
        guesses = offsets + slopes @ (near + change)
        return cls(heights, near, offsets, slopes, abs(moved(change, guesses) - guesses) > noise)

    def __call__(self, values: Floats) -> Floats:
        places: Floats = self.offsets + self.slopes @ values
        if not self.curved.any():
            return places
        for key, known in self._latest[:]:  # several users ask about one point in turn
            if key == values.tobytes():
                return known
        reach = abs(self.slopes[self.curved]) @ abs(values - self.near) + 1e-6 * self.heights.span
        places[self.curved] = self.heights.located(values, places[self.curved], reach)
        self._latest[:] = [(values.tobytes(), places)]
        return places


@dataclass(frozen=True)
class Heights:
    """A model of one variable, called on numbers between ``low`` and ``high``."""

    model: Model
    like: Variables
    """Any x of the kind that the model takes."""
    low: float
    high: float

    @property
    def span(self) -> float:
        return self.high - self.low

    def __call__(self, x: Floats, values: Floats) -> Floats:
        """At points of any shape. What is not finite counts as 0."""
        flat = x.clip(self.low, self.high).ravel()
        order, heights = np.argsort(flat), np.empty(x.size)
        call = Call(self.model, map_variables(self.like, lambda _: flat[order]), x.size)
        with np.errstate(all="ignore"):
            heights[order] = call(values)
        return np.where(np.isfinite(heights), heights, 0.0).reshape(x.shape)

    def located(self, values: Floats, guesses: Floats, reach: Floats) -> Floats:
        """The breakpoint within reach of each guess."""
        brackets = np.clip([guesses - reach, guesses + reach], self.low, self.high)
        return _zoomed(lambda x: self(x, values), *brackets)[0]

    def orders(self, values: Floats, places: Floats) -> Floats:
        """`orders_at` those places that lie inside, and infinity for the others."""
        found = orders_at(lambda x: self(x, values), places, 1e-7 * self.span)
        return np.where((self.low < places) & (places < self.high), found, math.inf)


def orders_at(function: Callable[[Floats], Floats], places: Floats, step: float) -> Floats:
    """The power p with which a function departs from a smooth curve at each place, as |x|^p.

    It is negative for a pole, 0 for a jump, 1 for a kink, and infinite if there is nothing.
    """
    steps = np.maximum(step, 100 * np.spacing(abs(places)))
    offsets = np.multiply.outer(np.outer(steps, [1, 100]), np.arange(-2.5, 3))
    heights = function(places[:, None, None] + offsets)
    fine, coarse = abs(np.diff(heights, 4)).max(axis=2).T
    seen = fine > 1e-13 * abs(heights[:, 0]).max(axis=1)
    with np.errstate(all="ignore"):
        return np.where(seen, np.log(coarse / fine) / math.log(100), math.inf)


def _roughness(
    function: Callable[[Floats], Floats], low: Floats, high: Floats
) -> tuple[Floats, Floats]:
    """A grid (brackets, points), and its fourth differences, scaled so that 1 is prominent."""
    grid = np.linspace(low, high, _POINTS, axis=1)
    heights = function(grid)
    differences = abs(np.diff(heights, 4))
    usual = np.sort(differences)[:, _POINTS // 2] + 1e-15 * abs(heights).max(axis=1) + 1e-250
    return grid, differences / (_PROMINENT * usual[:, None])


def _zoomed(
    function: Callable[[Floats], Floats], low: Floats, high: Floats
) -> tuple[Floats, Floats]:
    """Narrow each bracket on its largest fourth difference, for as long as that is prominent.

    Returns the middles and the widths.
    """
    low, high, rows = low.copy(), high.copy(), np.arange(len(low))
    least = 4 * np.spacing(np.maximum(abs(low), abs(high)))
    while len(rows := rows[high[rows] - low[rows] > least[rows]]):
        grid, roughness = _roughness(function, low[rows], high[rows])
        kept = np.flatnonzero(roughness.max(axis=1) > 1)
        rows, first = rows[kept], roughness[kept].argmax(axis=1)
        low[rows], high[rows] = grid[kept, first], grid[kept, first + 4]
    return (low + high) / 2, high - low


def all_breakpoints(function: Callable[[Floats], Floats], cuts: Floats) -> Floats:
    """The places at which a function is still rough under a ten-thousandfold magnification."""
    cuts = np.append(cuts[: -1 : len(cuts) // _MOST_PIECES + 1], cuts[-1])
    overlap = 0.06 * np.diff(cuts)
    brackets = np.clip([cuts[:-1] - overlap, cuts[1:] + overlap], cuts[0], cuts[-1])
    grid, roughness = _roughness(function, *brackets)
    if not roughness.max() > 1:
        return np.zeros(0)
    around = np.lib.stride_tricks.sliding_window_view(np.pad(roughness, [(0,), (4,)]), 9, axis=1)
    rows, first = np.nonzero((roughness > 1) & (around.argmax(axis=2) == 4))
    low, high = grid[rows, first], grid[rows, first + 4]
    places, widths = _zoomed(function, low, high)
    places = np.sort(places[widths < 1e-4 * (high - low)])
    return places[np.diff(places, prepend=-np.inf) > 1e-9 * (cuts[-1] - cuts[0])]  # type: ignore[no-any-return]
