"""A convolution as a model: on numbers, and as nodes with exact derivatives."""

import copy
import itertools
import math
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any

import numpy as np

from talweg.arrays import Floats, Integers
from talweg.data.inputs import frozen
from talweg.errors import InputError
from talweg.graph.formula import Formula, applied
from talweg.graph.nodes import Node
from talweg.models.base import Model
from talweg.models.convolution.landmarks import Operand
from talweg.models.convolution.quadrature import Integrand, Quadrature, derivatives_up_to
from talweg.models.convolution.table import TERMS, Table, finite_ends
from talweg.models.densities.combinations import combination, with_fractions
from talweg.models.model import ModelLike, as_model, formula_model
from talweg.models.purity import ImpureError, Pure
from talweg.models.shapes import IN_FORMULAS, uniform

_PRICE = 8e-3
_FEWEST_FOR_TABLE = 10 * TERMS  # a choice: a table has about as many points of its own
_PRECISION = 1e-4  # to which two calls with other points agree


def convolve(shape: ModelLike, kernel: ModelLike) -> Model:
    """The integral of ``shape(x - u) * kernel(u)`` over all u, with the kernel scaled to unit area.

    Each is a built-in shape, a function or a formula in x, and the model has the parameters of
    both. It serves as the shape of events or bins, and as a curve. If both have a ``mu``, that of
    a built-in kernel is 0; any other name that they share is one parameter.
    """
    first, second = (
        with_fractions(as_model(given, place=f"convolve: {place}"))
        for given, place in ((shape, "shape"), (kernel, "kernel"))
    )
    for each in (first, second):
        if each.open_ended or hasattr(each, "shares") or (each.is_formula and not each.variables):
            raise InputError(
                f"convolve: {each.label} must be a function of x and of named parameters, such as "
                "'gauss(x, 0, sigma)'."
            )
    is_built_in = any(second.function is each.function for each in IN_FORMULAS.values())
    if is_built_in and "mu" in first.names and "mu" in second.names:
        arguments = [(np.float64(0) if name == "mu" else name,) for name in ("x", *second.names)]
        second = formula_model(Formula(applied(second, *arguments)), second.label)
    names = tuple(dict.fromkeys((*first.names, *second.names)))
    function = Convolution(first, second, names)
    return Model(
        function,
        names,
        f"convolve({first.label}, {second.label})",
        {**second.starts, **first.starts},
        {**second.bounds, **first.bounds},
        function.integral if function.smeared.integrand({}).is_traced else None,
    )


@lru_cache(32)
def _cache_slot(*fingerprints: Hashable) -> list[Integrand]:
    return []


class _Smeared:
    """The convolution with a kernel of any area. It keeps its latest table."""

    def __init__(
        self, shape: Model, kernel: Model, names: tuple[str, ...], ends: Any = None
    ) -> None:
        self.models, self.names = (shape, kernel), names
        self.ends = ends
        """Of the data, if it is their shape. Their events and their range then share a table."""
        self._table: Table | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Smeared, (*self.models, self.names, self.ends)

    def integrand(self, near: Mapping[str, float]) -> Integrand:
        """Traced anew, unless both functions provably do what they did."""
        slot: list[Integrand] = []
        with suppress(ImpureError):
            slot = _cache_slot(self.names, *(each.fingerprint() for each in self.models))
        if not slot:
            shape, kernel = (Operand.of(each, near) for each in self.models)
            slot.append(Integrand(shape, kernel, self.names))
        return slot[0]

    def table(self, integrand: Integrand, order: int, values: Floats, x: Floats) -> Table:
        """One for rising x."""
        if self.ends is not None and self.ends[0] <= x[0] <= x[-1] <= self.ends[1]:
            x = self.ends
        if (table := self._table) and (table.cuts[0], table.cuts[-1]) == (x[0], x[-1]):
            own = table.quadrature
            if own.integrand is integrand and own.order == order and (own.point == values).all():
                return table
        finite = x[np.isfinite(x)] if np.isfinite(x).any() else np.zeros(1)
        quadrature = Quadrature(integrand, order, values, finite[0], finite[-1])
        self._table = table = Table.of(quadrature, *finite_ends(quadrature, x[0], x[-1]))
        return table

    def column(self, x: Floats, are_edges: bool, values: Sequence[Any]) -> Any:
        """The values at rising x, or the integrals between them; as a node if any value is one."""
        nodes = [each for each in values if isinstance(each, Node)]
        if any(np.ndim(each) for each in values):
            raise InputError(
                "The parameters of a convolution must be the same for all points. For a resolution "
                "that differs from event to event, use exp_gauss or voigt."
            )
        if not nodes:
            integrand = self.integrand(dict(zip(self.names, values, strict=True)))
            return _Expansion(self, integrand, x, are_edges)(0, np.array(values, float))
        graph, integrand = nodes[0].graph, self.integrand({})
        if not integrand.is_traced:
            raise graph.refusal()
        axis = graph.new_axis(len(x) - are_edges)
        node = graph.expansion(_Expansion(self, integrand, x, are_edges), values, axis)
        graph.tolerances[node.index] = _PRECISION
        return node


@dataclass(frozen=True)
class _Expansion:
    """`_Smeared.column` with its derivatives, as a graph takes it."""

    smeared: _Smeared
    integrand: Integrand
    x: Floats
    are_edges: bool

    @property
    def price(self) -> float:
        """Nominal seconds for a call, by which a search shares out its work."""
        return _PRICE

    @np.errstate(all="ignore")
    def __call__(self, order: int, point: Floats) -> Floats:
        x, values = self.x, np.array(point)
        if self.are_edges or len(x) > _FEWEST_FOR_TABLE:
            table = self.smeared.table(self.integrand, order, values, x)
            rows = table.integrals(x) if self.are_edges else table(x)
        else:
            rows = Quadrature(self.integrand, order, values, x[0], x[-1])(x)
        return (rows[_all_derivatives(order, len(values))] if order > 1 else rows).ravel()


@cache
def _all_derivatives(order: int, count: int) -> Integers:
    """For each sequence of parameters, the position of that derivative among the distinct ones."""
    distinct = derivatives_up_to(order, count)
    every = (by for n in range(order + 1) for by in itertools.product(range(count), repeat=n))
    return np.array([distinct.index(tuple(sorted(by))) for by in every])


class Convolution(Pure):
    """The function of `convolve`."""

    traces_truly = True
    """It has checked the traces of its shape and its kernel itself."""

    def __init__(self, shape: Model, kernel: Model, names: tuple[str, ...]) -> None:
        self.kernel, self.names = kernel, names
        self.smeared, self.level = (
            _Smeared(shape, kernel, names),
            _Smeared(uniform, kernel, kernel.names),
        )

    def fingerprint(self, depth: int = 0) -> Hashable:
        raise ImpureError  # its graph holds the points

    def on_range(self, model: Model, ends: tuple[float, float]) -> Model:
        """A model of this function, as the shape of data between these ends."""
        own = copy.copy(self)
        if math.isfinite(ends[1] - ends[0]):
            own.smeared = _Smeared(*self.smeared.models, self.names, np.array(ends))
        return replace(model, function=own, integral=model.integral and own.integral)

    def _area(self, values: Sequence[Any]) -> Any:
        """That of the kernel, in closed form if it is a weighted sum of built-in shapes."""
        if self.smeared.ends is not None:  # a shape is normalised anyway
            return 1.0
        known, kernel = dict(zip(self.names, values, strict=True)), self.kernel
        terms: Any = [(lambda _: 1.0, kernel)]
        if (parts := combination(kernel)) and parts.coefficients:
            terms = list(zip(parts.coefficients, parts.shapes.values(), strict=True))
        if not all(each.integral for _, each in terms):
            return _rows(
                self.level.column(np.zeros(1), False, [*map(known.get, kernel.names)]), 0, None
            )
        ends = np.array([-math.inf, math.inf])
        for name in (n for n in kernel.names if kernel.bounds.get(n) == (0, math.inf)):
            known[name] = np.maximum(known[name], 1e-150)  # a peak of no width has its area too
        with np.errstate(all="ignore"):
            return sum(
                share(known) * each.integral(*ends, *map(known.get, each.names))
                for share, each in terms
            )

    def __call__(self, x: Any, *values: Any) -> Any:
        points = np.asarray(x.value if isinstance(x, Node) else x, float)
        if not np.isfinite(points).all():
            raise InputError("A convolution needs finite x.")
        distinct, rows = np.unique(points, return_inverse=True)
        if not len(distinct):
            return points
        column = self.smeared.column(distinct, False, values)
        return _rows(column, rows.reshape(points.shape), x) / self._area(values)

    def integral(self, low: Any, high: Any, *values: Any) -> Any:
        """Between two numbers, or over each of some adjacent bins."""
        lows, highs = (
            np.asarray(end.value if isinstance(end, Node) else end, float) for end in (low, high)
        )
        edges = np.union1d(lows, highs)
        column = self.smeared.column(edges, True, values)
        return _rows(column, edges.searchsorted(lows), low) / self._area(values)


def _rows(column: Any, rows: Any, like: Any) -> Any:
    """Some rows of an array, or of a node along the axis of another."""
    if not isinstance(column, Node):
        return column[rows]
    graph = column.graph
    if not np.ndim(rows):
        return graph.take(column, graph.number(rows))
    index = frozen(1.0 * rows)
    return graph.take(
        column, graph.column(index, like.axis) if isinstance(like, Node) else graph.lift(index)
    )
