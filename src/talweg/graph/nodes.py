"""Graphs, and the nodes that stand in for real arrays while a function is traced."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from talweg.arrays import Floats
from talweg.graph import boundary, kinds, selection
from talweg.graph.complex import Complex, complex_result, is_complex
from talweg.graph.composites import power
from talweg.graph.evaluation import evaluate
from talweg.graph.operations import LOGICAL
from talweg.graph.operators import STORED, Expandable
from talweg.graph.symbols import Symbol, dispatch
from talweg.graph.tape import SCALAR, Tape, UntraceableError
from talweg.graph.watch import Watch


class Graph(Tape):
    """A tape, and the ways to make nodes on it."""

    def __init__(self) -> None:
        super().__init__()
        self.constants: dict[float | str, int] = {}
        self.own_arrays: dict[int, int] = {}
        self.watch = Watch()
        self.looked_at = False
        """Whether the data have shaped the graph, other than through what is in `read`."""
        self.limits: dict[int, tuple[int, bool, float]] = {}
        """For each guard in a trace: a parameter, whether it is bounded above, and where."""
        self.doubts: list[int] = []
        """Entries that are true where a traced quadrature is too coarse."""
        self.read: set[int] = set()
        """The columns whose values a traced function has been given."""

    def copy(self) -> Graph:
        graph = Graph()
        graph.continue_from(self)
        graph.constants, graph.own_arrays = dict(self.constants), dict(self.own_arrays)
        return graph

    def parameter(self, position: int) -> Node:
        """One element of the vector that the kernel is called with."""
        return Node(self, self.record(("parameter", position), SCALAR, True))

    def number(self, value: float) -> Node:
        """A scalar of the data. Unlike a constant, it is never merged with an equal one."""
        return Node(self, self.store("number", float(value)))

    def column(self, values: Floats, axis: int) -> Node:
        """A contiguous array of the data, which nobody may change afterwards."""
        index = self.own_arrays[id(values)] = self.store("column", values, axis)
        return Node(self, index)

    def axis_for(self, length: int) -> int:
        """The one axis of this length in the trace that is in progress."""
        axes = self.watch.axes
        return axes.get(length) or axes.setdefault(length, self.new_axis(length))

    def constant(self, value: float) -> Node:
        key = value or str(float(value))  # the two zeros are equal, but not the same
        index = self.constants.get(key)
        if index is None:
            index = self.constants[key] = self.store("number", float(value))
        return Node(self, index)

    def lift(self, value: Any) -> Node:
        """The node for whatever a model combines with one."""
        kind = type(value)
        if kind is Node:
            if value.graph is not self:
                raise self.refusal()
            return value  # type: ignore[no-any-return]
        if kind is float or kind is np.float64:
            return self.constant(value)
        if kind is int:
            node = self.constant(value)
            self.watch.integers.add(node.index)
            return node
        index = self.own_arrays.get(id(value), -1)
        if self.data.get(index, self) is value and self.watch.allows(self.axes[index]):
            return Node(self, index)
        lender = self.watch.lender(value)
        return boundary.lifted(self, value) if lender is None else Node(self, lender)

    def apply(self, name: str, *operands: Any) -> Node:
        """An operation of the table."""
        entry: tuple[Any, ...] = (name, None)
        axis, varies = SCALAR, False
        for operand in operands:
            if type(operand) is not Node or operand.graph is not self:
                operand = self.lift(operand)
            index = operand.index
            entry += (index,)
            if (own := self.axes[index]) and own != axis:
                if axis:
                    raise self.refusal()
                axis = own
            varies = varies or self.varies[index]
        index = self.record(entry, axis, varies)
        if index > self.watch.alarm:
            self.watch.check(index)
        return Node(self, index)

    def structural(self, name: str, detail: Any, axis: int, *operands: Node) -> Node:
        """An operation whose axis is not that of its operands."""
        indices = [operand.index for operand in operands]
        varies = any(self.varies[index] for index in indices)
        return Node(self, self.record((name, detail, *indices), axis, varies))

    def spread(self, value: Any, axis: int) -> Node:
        """The value on every row of an axis."""
        node = self.lift(value)
        return +node if node.axis == axis else self.structural("spread", axis, axis, node)

    def total(self, node: Node, axis: int) -> Node:
        """The sum over an axis."""
        if axis == SCALAR:
            return node
        return self.structural("total", None, SCALAR, self.spread(node, axis))

    def largest(self, node: Node) -> Node:
        """The greatest row. It has no derivative, and is for shifts that cancel."""
        return (
            self.structural("largest", None, SCALAR, node)
            if node.axis
            else self.apply("held", node)
        )

    def block(self, values: Any) -> Node:
        """A contiguous array that a map reads as a whole."""
        return Node(self, self.store("block", values))

    def mapped(self, name: str, node: Node, block: Node, source: int, target: int) -> Node:
        """A linear map from a column on one axis to a column on another.

        ``"whiten"`` solves L z = node for a block that holds L in Fortran order.
        ``"bin_totals"`` sums the rows between neighbours in a block of offsets.
        """
        return self.structural(name, target, target, self.spread(node, source), block)

    def vector(self, first: int, axis: int) -> Node:
        """Consecutive elements of the vector that the kernel is called with, as a column."""
        return Node(self, self.record(("vector", (axis, first)), axis, True))

    def stored(self, value: Any, axis: int) -> Node:
        """The value as a column in memory, whose rows can be read in any order."""
        node = self.spread(value, axis)
        return node if node.operation in STORED else self.structural("stored", axis, axis, node)

    def join(self, parts: Sequence[Any], axis: int) -> Node:
        """Scalars and columns end to end."""
        nodes = [self.stored(n, n.axis) if n.axis else n for n in map(self.lift, parts)]
        return self.structural("join", axis, axis, *nodes)

    def window(self, table: Node, offset: int, axis: int) -> Node:
        """As many rows of a column as an axis has, or for a scalar one row."""
        if axis == SCALAR:
            return self.take(table, self.constant(offset))
        operands = self.stored(table, table.axis), self.constant(offset)
        return self.structural("window", axis, axis, *operands)

    def take(self, table: Node, index: Node, name: str = "take") -> Node:
        """The rows of a column that an index names, or another of the `LOOKUPS`."""
        return self.structural(name, None, index.axis, self.stored(table, table.axis), index)

    def scatter(self, values: Any, index: Node, axis: int) -> Node:
        """For each row of an axis, the sum of the values whose index names it."""
        operands = (self.stored(each, index.axis) for each in (values, index))
        return self.structural("scatter", axis, axis, *operands)

    def expansion(self, function: Expandable, point: Sequence[Any], axis: int) -> Node:
        """The column that a function gives for some scalars. The detail is as for `opaque`."""
        joined = self.join(point, self.new_axis(len(point)))
        return self.structural("expansion", (axis, ()), axis, self.callee(function), joined)

    def callee(self, function: Any) -> Node:
        """The Python object behind one of the `CALLS`."""
        return Node(self, self.store("callee", function))

    def opaque(self, function: Any, arguments: Sequence[Node], axis: int) -> Node:
        """The column that a Python function gives for some scalars.

        The detail lists the arguments by which it has been differentiated.
        """
        stored = Node(self, self.store("function", function))
        return self.structural("opaque", (axis, ()), axis, stored, *arguments)

    def replacement(self, array: Any, result: Any) -> Any:
        return boundary.replacement(self, array, result)

    def forget_from(self, first: int) -> None:
        super().forget_from(first)
        self.limits = {index: each for index, each in self.limits.items() if index < first}
        self.doubts = [index for index in self.doubts if index < first]
        self.read = {index for index in self.read if index < first}
        self.constants = {key: index for key, index in self.constants.items() if index < first}
        self.own_arrays = {key: index for key, index in self.own_arrays.items() if index < first}

    def refusal(self, mend: str = "") -> UntraceableError:
        return self.watch.refusal(mend)


def _operators(name: str) -> tuple[Callable[[Node, Any], Any], ...]:
    """The plain and the reflected form, with a short way for the commonest operands."""
    is_logic = name in ("add", "multiply")

    def forward(self: Node, other: Any) -> Any:
        if type(other) in _PLAIN and not (
            is_logic and self.graph.entries[self.index][0] in LOGICAL
        ):
            return self.graph.apply(name, self, other)
        return dispatch(name, (self, other))

    def backward(self: Node, other: Any) -> Any:
        if type(other) in _PLAIN:
            return self.graph.apply(name, other, self)
        return dispatch(name, (other, self))

    return forward, backward


class Node(Symbol):
    """A real or logical scalar or column of a graph."""

    __slots__ = ("graph", "index")
    graph: Graph
    rank = 0

    def __init__(self, graph: Graph, index: int) -> None:
        self.graph = graph
        self.index = index

    @property
    def operation(self) -> str:
        return self.graph.entries[self.index][0]  # type: ignore[no-any-return]

    @property
    def detail(self) -> Any:
        return self.graph.entries[self.index][1]

    @property
    def arguments(self) -> list[Node]:
        return [Node(self.graph, index) for index in self.graph.entries[self.index][2:]]

    @property
    def axis(self) -> int:
        return self.graph.axes[self.index]

    @property
    def varies(self) -> bool:
        """Whether it depends on a parameter."""
        return self.graph.varies[self.index]

    @property
    def logical(self) -> bool:
        return self.operation in LOGICAL

    @property
    def value(self) -> Any:
        if self.varies:
            raise self.graph.refusal()
        graph = self.graph
        graph.read.update(
            filter(graph.axes.__getitem__, graph.data.keys() & graph.ancestors([self.index]))
        )
        return evaluate(graph, [self.index], ())[0]

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.size,) if self.axis else ()

    @property
    def size(self) -> int:
        return self.graph.lengths[self.axis]

    @property
    def dtype(self) -> Any:
        return np.dtype(bool if self.logical else float)

    @property
    def may_be_integer(self) -> bool:
        """Whether the real call might hold integers, which truncate what is written to them."""
        return kinds.may_be_integer(self.graph, self.index)

    @property
    def real(self) -> Node:
        return self

    @property
    def imag(self) -> Node:
        return self.graph.spread(0.0, self.axis)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that a traced function which asks ``isinstance`` takes the real call's branch."""
        return (np.ndarray if self.axis else np.float64) if self.graph.watch.active else Node

    def as_number(self) -> Node:
        """A copy, in which true and false are 1 and 0."""
        return self.graph.apply("where", self, 1.0, 0.0) if self.logical else +self

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        if np.dtype(dtype) == np.complex128:
            return Complex(self.graph, (self, 0.0))
        if np.dtype(dtype) != np.float64:
            is_counted = self.varies and np.dtype(dtype).kind == "i"
            return np.trunc(self.as_number()) if is_counted else self.value.astype(dtype)
        return self.as_number() if copy or self.logical else self

    def compute(self, name: str, operands: Sequence[Any]) -> Any:
        for operand in operands:
            if type(operand) not in _PLAIN:
                if self.broadcasts(operands):
                    return self.graph.watch.arrays.compute(name, operands)
                if is_complex(operand):
                    return complex_result(self.graph, name, operands)
        return (complex_result if name == "wofz" else kinds.compute)(self.graph, name, operands)

    def lent(self) -> Any:
        return self.graph.watch.lend(self.value, self.index)

    def overwritten(self, result: Any) -> Self:
        graph = self.graph
        new = graph.lift(result)
        narrower = self.logical and not (new.logical and new.axis)
        if not self.axis or narrower or graph.watch.is_lent(self.index):
            raise graph.refusal()
        self.index = graph.spread(new if self.logical else new.as_number(), self.axis).index
        return self

    def __getitem__(self, key: Any) -> Any:
        mask = selection.as_mask(self, key) if self.graph.watch.active else None
        return super().__getitem__(key) if mask is None else selection.Selection(self, mask)

    def __setitem__(self, key: Any, value: Any) -> None:
        selection.assign(self, key, value)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        holder = boundary.as_element(self, sys._getframe(1)) if dtype in (None, object) else None
        return super().__array__(dtype, copy) if holder is None else holder

    def __len__(self) -> int:
        if not self.axis:
            raise TypeError("a scalar has no length")
        return self.size

    def __pow__(self, exponent: Any) -> Any:
        if type(exponent) is int and not self.logical:
            return power(self, exponent)
        return dispatch("power", (self, exponent))

    def __neg__(self) -> Node:
        return self.graph.apply("negative", self)

    def __pos__(self) -> Node:
        return Node(self.graph, self.index)

    def conj(self) -> Node:
        return self

    conjugate = conj
    __add__, __radd__ = _operators("add")
    __sub__, __rsub__ = _operators("subtract")
    __mul__, __rmul__ = _operators("multiply")
    __truediv__, __rtruediv__ = _operators("divide")


_PLAIN = frozenset({Node, float, int, np.float64})
