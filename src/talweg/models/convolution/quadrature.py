"""The integral of shape(x - u) kernel(u) over all u, with its derivatives by the parameters.

For each x, Gauss panels are graded toward the peaks of both functions, end at their breakpoints,
and are halved until the last terms of the integrand's Legendre series are small.
"""

import copy
import itertools
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
lazy from numpy.polynomial.legendre import legvander

from talweg.arrays import Floats, Integers
from talweg.graph.algebra import Algebra
from talweg.graph.derivatives import Derivatives
from talweg.graph.logarithms import take_apart
from talweg.graph.nodes import Graph, Node
from talweg.kernel.routine import BoundKernel, Kernel, bind
from talweg.models.convolution.landmarks import Landmarks, Operand, graded
from talweg.models.densities.cubature import unit_rule

_ORDER = 16
# The error of a panel as a share of the integral, and what is accepted at a pole or in noise.
_TOLERANCE, _WORST_ERROR = 1e-9, 1e-5
_MOST_ROUNDS, _MOST_PANELS = 60, 300  # choices; the second for each x, in all rounds
# Derivatives by a width cancel as its inverse square. Below this share of the other function's
# width, and so at 0, the convolution is continued as a straight line, which errs by its square.
_NARROWEST, _NARROWEST_AT_EDGE = 1e-4, 1e-8


def derivatives_up_to(order: int, count: int) -> list[tuple[int, ...]]:
    """The distinct ones by so many parameters, each as the parameters by which it is taken."""
    return [
        by
        for n in range(order + 1)
        for by in itertools.combinations_with_replacement(range(count), n)
    ]


@cache
def _last_terms() -> Floats:
    """What takes the weighted values on a panel to the sizes of the last two Legendre terms."""
    points = 2 * unit_rule(_ORDER)[0] - 1
    return legvander(points, _ORDER - 1)[:, -2:] * np.sqrt(2 * _ORDER)  # type: ignore[no-any-return]


class _Panels(NamedTuple):
    rows: Integers
    """The x of each."""
    ends: Floats
    """Shape (2, panels). An endless panel is the image of [0, 1) under reach t / (1 - t)."""
    follow: Floats
    """The derivatives (2, panels, breakpoints) of the ends by each breakpoint."""

    def chosen(self, kept: Any) -> _Panels:
        return _Panels(self.rows[kept], self.ends[:, kept], self.follow[:, kept])

    def nodes(self, reach: float) -> tuple[Floats, Floats]:
        (low, high), (t, weights) = self.ends[..., None], unit_rule(_ORDER)
        u, slopes = low + (high - low) * t, (high - low) * weights
        for side, sign in ((0, -1.0), (1, 1.0)):
            endless = np.isinf(self.ends[side])
            end = self.ends[1 - side, endless, None]
            scale = sign * (reach + abs(end))
            u[endless], slopes[endless] = (
                end + scale * (t / (1 - t)),
                abs(scale) * (weights / (1 - t) ** 2),
            )
        return u, slopes

    def halved(self, reach: float) -> _Panels:
        (low, high), follow = self.ends, self.follow.mean(axis=0)
        middle = np.where(np.isinf(high), low + 3 * (reach + abs(low)), (low + high) / 2)
        middle = np.where(np.isinf(low), high - 3 * (reach + abs(high)), middle)
        return _Panels(
            np.tile(self.rows, 2),
            np.concatenate([[low, middle], [middle, high]], axis=1),
            np.concatenate([[self.follow[0], follow], [follow, self.follow[1]]], axis=1),
        )


class Integrand:
    """shape(x - u) kernel(u), as machine code unless one of them is opaque."""

    def __init__(self, shape: Operand, kernel: Operand, names: Sequence[str]) -> None:
        self.operands, self.count = (shape, kernel), len(names)
        self.positions = [[*map(names.index, each.model.names)] for each in self.operands]
        self.is_traced = all(each.function for each in self.operands)
        self._compiled: dict[tuple[int, bool], tuple[Kernel, Graph, list[int]]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_compiled": {}}

    def _compile(self, order: int, moves: bool) -> tuple[Kernel, Graph, list[int]]:
        """If the nodes ``moves`` with the breakpoints, the derivatives obey Leibniz's rule."""
        graph = Graph()
        nodes, panels = graph.new_axis(_ORDER), graph.new_axis(1)
        own = [[graph.parameter(j) for j in positions] for positions in self.positions]
        pairs = zip(self.operands, own, strict=True)
        breaks = (
            [graph.lift(at(None, *values)) for each, values in pairs for at in each.breaks]
            if moves
            else []
        )
        columns = [graph.column(np.zeros(_ORDER), nodes) for _ in range(3 + 2 * len(breaks))]
        block, (x, u, weight, *slopes) = graph.block(np.array([0, _ORDER])), columns
        for place, (of_u, of_weight) in zip(
            breaks, itertools.batched(slopes, 2, strict=True), strict=True
        ):
            shift = graph.apply("definite", place - graph.apply("held", place))
            u, weight = u + of_u * shift, weight + of_weight * shift
        first, second = (
            take_apart(graph.lift(each.function(at, *values)))  # type: ignore[misc]
            for each, at, values in zip(self.operands, (x - u, u), own, strict=True)
        )
        top = weight * first.times(second).relative_to()

        def build(algebra: Algebra) -> list[Node]:
            derivative, found = Derivatives(algebra).of, {(): algebra.adopt(top)}
            for *by, last in derivatives_up_to(order, self.count)[1:]:
                found[*by, last] = derivative(found[*by,], algebra.parameter(last))  # type: ignore[index]
            values, *others = found.values()
            totals = (
                algebra.mapped("bin_totals", each, algebra.adopt(block), nodes, panels)
                for each in others
            )
            return [values, *(algebra.spread(each, panels) for each in totals)]

        kernel = bind(graph, ("convolution", order, self.count, top.index), build).kernel
        return kernel, graph, [each.index for each in (block, *columns)]

    def on(
        self, order: int, values: Floats, x: Floats, panels: _Panels, reach: float
    ) -> tuple[Floats, Floats]:
        """The weighted values (panels, nodes), and each derivative's sum on each panel."""
        u, weights = panels.nodes(reach)
        x = np.repeat(x[panels.rows], _ORDER)
        if not self.is_traced:
            (shape, kernel), (first, second) = self.operands, self.positions
            heights = shape(x.reshape(u.shape) - u, values[first]) * kernel(u, values[second])
            return heights * weights, np.zeros((0, len(u)))
        key, arrays = (
            (order, bool(panels.follow.shape[2])),
            [np.arange(len(u) + 1) * _ORDER, x, u, weights],
        )
        t, unit_weights = unit_rule(_ORDER)
        for low, high in np.moveaxis(panels.follow, 2, 0)[..., None]:
            arrays += low + (high - low) * t, (high - low) * unit_weights
        if key not in self._compiled:
            self._compiled[key] = self._compile(*key)
        code, graph, leaves = self._compiled[key]
        tape = copy.copy(graph)
        tape.data, tape.lengths = (
            graph.data | dict(zip(leaves, arrays, strict=True)),
            [1, u.size, len(u)],
        )
        out = BoundKernel(code, tape).at(values)
        return out[: u.size].reshape(u.shape), out[u.size :].reshape(-1, len(u))


class Quadrature:
    """The integrals at some values, with their derivatives up to an order, for x in a range."""

    def __init__(
        self, integrand: Integrand, order: int, values: Floats, low: float, high: float
    ) -> None:
        self.integrand, self.order = integrand, order
        self.point = self.values = values
        self.rows = len(derivatives_up_to(order, len(values)))
        span = high - low or abs(low) or 1.0
        self.ranges = (low, low + span), (-span / 2, span / 2)
        self.shape, self.kernel = self._landmarks(0), self._landmarks(1)
        self.raised: tuple[int, float] | None = None
        """A width that is too narrow to integrate, and by how much it has been raised."""
        if integrand.is_traced:
            self._raise_width(span)
        # Beyond this distance in u from any peak, the integrand has only its tails.
        self.reach = max(
            [
                max(abs(low - a - b), abs(high - a - b), 3 * v, 3 * w)
                for a, v in self.shape.peaks or [(low, 0.0)]
                for b, w in self.kernel.peaks
            ],
            default=span,
        )
        pairs = zip(integrand.operands, (self.shape, self.kernel), strict=True)
        self.moves = bool(order or self.raised) and any(
            at.parameters and place in marks.edges
            for each, marks in pairs
            for at, place in zip(each.breaks, marks.breaks, strict=False)
        )

    def _landmarks(self, side: int) -> Landmarks:
        values = self.values[self.integrand.positions[side]]
        return self.integrand.operands[side].landmarks(values, *self.ranges[side])

    def _raise_width(self, span: float) -> None:
        for side, (own, other) in enumerate(itertools.permutations([self.shape, self.kernel])):
            model, positions = self.integrand.operands[side].model, self.integrand.positions[side]
            share = _NARROWEST_AT_EDGE if len(other.edges) else _NARROWEST
            least = share * min([span, *(width for _, width in other.peaks)])
            pairs = zip(positions, model.names, strict=True)
            widths = [j for j, name in pairs if model.bounds.get(name) == (0, np.inf)]
            if widths and all(width < 2 * least for _, width in own.peaks):
                j = min(widths, key=self.values.__getitem__)
                if 0 <= self.values[j] < least:
                    self.raised, self.values = (j, least - self.values[j]), self.values.copy()
                    self.values[j] = least
                    self.shape, self.kernel = self._landmarks(0), self._landmarks(1)
                    return

    def _first_panels(self, x: Floats) -> _Panels:
        x = x[:, None]
        peaks = [(x - at, w) for at, w in self.shape.peaks] + [
            (0 * x + at, w) for at, w in self.kernel.peaks
        ]
        breaks = np.hstack([x - self.shape.breaks, 0 * x + self.kernel.breaks])
        parts = [x * [0, 0] + [-np.inf, np.inf], breaks, *([] if peaks else [0 * x])]
        for j, (centre, width) in enumerate(peaks):
            cuts = centre + (offsets := graded(width, self.reach))
            for other, its_width in peaks[:j] + peaks[j + 1 :]:  # whose mesh may be finer there
                cuts[
                    np.maximum(abs(cuts - other), its_width) < 0.8 * np.maximum(abs(offsets), width)
                ] = np.nan
            parts.append(cuts)
        cuts = np.sort(np.hstack(parts), axis=1)
        rows, places = np.nonzero(cuts[:, 1:] > cuts[:, :-1])
        ends = np.array([cuts[rows, places], cuts[rows, places + 1]])
        if not self.moves:
            return _Panels(rows, ends, np.zeros((2, len(rows), 0)))
        # Of breakpoints that coincide, the first leads. An infinite end follows the other.
        is_at = np.where(np.isinf(ends), ends[::-1], ends)[..., None] == breaks[rows]
        signs = np.repeat([-1.0, 1.0], [len(self.shape.breaks), len(self.kernel.breaks)])
        return _Panels(rows, ends, signs * (is_at & (is_at.cumsum(axis=2) == 1)))

    def __call__(self, x: Floats) -> Floats:
        """An array (derivatives, len(x)), with NaN where there is no integral."""
        sums = self._sums(x, max(self.order, 1) if self.raised else self.order)
        if self.raised:
            sums[0] -= self.raised[1] * sums[1 + self.raised[0]]
        return sums[: self.rows]

    def _sums(self, x: Floats, order: int) -> Floats:
        panels, count, spent = self._first_panels(x), len(x), 0
        sizes = np.zeros(count)
        sums = np.zeros((len(derivatives_up_to(order, len(self.values))), count))
        for rounds_left in range(_MOST_ROUNDS, -1, -1):
            values, derivatives = self.integrand.on(order, self.values, x, panels, self.reach)
            own, last = abs(values) @ np.ones(_ORDER), abs(values @ _last_terms()) @ np.ones(2)
            wholes = (sizes + np.bincount(panels.rows, own, count))[panels.rows] + 1e-300
            # Gauss's rule is exact to twice the degree, so its error is nearly the square of those.
            errors = last * np.sqrt(last / (own + 1e-300)) / wholes
            is_rough = errors > _TOLERANCE
            table = np.vstack([values @ np.ones(_ORDER), derivatives])
            spent += len(own)
            is_last = not rounds_left or spent > _MOST_PANELS * (count + 10)
            is_narrow = np.diff(panels.ends, axis=0)[0] < 1e-13 * (
                abs(panels.ends).max(axis=0) + abs(x[panels.rows])
            )
            table[0, (errors > _WORST_ERROR) & (is_narrow | is_last)] = np.nan
            is_rough &= ~(is_narrow | is_last)
            table[:, is_rough] = own[is_rough] = 0.0
            places = panels.rows + count * np.arange(len(sums))[:, None]
            sums += np.bincount(places.ravel(), table.ravel(), sums.size).reshape(sums.shape)
            if not is_rough.any():
                break
            sizes += np.bincount(panels.rows, own, count)
            panels = panels.chosen(is_rough).halved(self.reach)
        return sums
