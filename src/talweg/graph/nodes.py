"""Graphs, and the nodes that stand in for arrays while a function is traced."""

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from talweg.arrays import Floats
from talweg.graph.composites import COMPOSITES, power
from talweg.graph.evaluation import evaluate
from talweg.graph.operations import OPERATIONS, is_logical
from talweg.graph.tape import MOST_NODES, SCALAR, Tape, UntraceableError


class Graph(Tape):
    """A tape, and the ways to make nodes on it."""

    def __init__(self) -> None:
        super().__init__()
        self.constants: dict[float, int] = {}
        self.own_arrays: dict[int, int] = {}
        # What follows is the state of the trace in progress; see `tracing.trace`.
        self.traced_axis = SCALAR
        self.node_limit = sys.maxsize
        self.refused = False
        self.overwritten: list[tuple[Floats, Floats]] = []

    def parameter(self, position: int) -> "Node":
        """One element of the vector that the kernel is called with."""
        return Node(self, self.record(("parameter", position), SCALAR, True))

    def number(self, value: float) -> "Node":
        """A scalar of the data. Unlike a constant, it is never merged with an equal one."""
        return Node(self, self.store("number", float(value)))

    def column(self, values: Floats, axis: int) -> "Node":
        """A contiguous array of the data, which nobody may change afterwards."""
        index = self.own_arrays[id(values)] = self.store("column", values, axis)
        return Node(self, index)

    def constant(self, value: float) -> "Node":
        index = self.constants.get(value)
        if index is None:
            index = self.constants[value] = self.store("number", float(value))
        return Node(self, index)

    def lift(self, value: Any) -> "Node":
        """The node for whatever a model combines with one."""
        kind = type(value)
        if kind is Node:
            if value.graph is not self:
                raise self.refusal()
            return value  # type: ignore[no-any-return]
        if kind is float or kind is int or kind is np.float64:
            return self.constant(value)
        if id(value) in self.own_arrays and self.data[self.own_arrays[id(value)]] is value:
            return Node(self, self.own_arrays[id(value)])
        array = np.asanyarray(value)
        if (
            type(array) is not np.ndarray
            or array.dtype.kind not in "biuf"
            or hasattr(value, "units")
        ):
            raise self.refusal()
        if array.size == 1 and array.ndim <= 1:
            node = self.constant(float(array.item()))
        elif array.shape == (self.lengths[self.traced_axis],):
            node = self.column(array.astype(float, order="C"), self.traced_axis)
        else:
            raise self.refusal()
        return node != 0 if array.dtype.kind == "b" else node

    def apply(self, name: str, *operands: Any) -> "Node":
        """An operation of the table."""
        entry: list[Any] = [name, None]
        axis, varies = SCALAR, False
        for operand in operands:
            index = (
                operand if type(operand) is Node and operand.graph is self else self.lift(operand)
            ).index
            entry.append(index)
            axis = axis or self.axes[index]
            varies = varies or self.varies[index]
        index = self.record(tuple(entry), axis, varies)
        if index > self.node_limit:
            raise self.refusal()
        return Node(self, index)

    def structural(self, name: str, detail: Any, axis: int, *operands: "Node") -> "Node":
        """An operation whose axis is not that of its operands."""
        indices = [operand.index for operand in operands]
        varies = any(self.varies[index] for index in indices)
        return Node(self, self.record((name, detail, *indices), axis, varies))

    def spread(self, value: Any, axis: int) -> "Node":
        """The value on every row of an axis."""
        node = self.lift(value)
        return +node if node.axis == axis else self.structural("spread", axis, axis, node)

    def total(self, node: "Node", axis: int) -> "Node":
        """The sum over an axis."""
        if axis == SCALAR:
            return node
        return self.structural("total", None, SCALAR, self.spread(node, axis))

    def largest(self, node: "Node") -> "Node":
        """The greatest row. It has no derivative, and is for shifts that cancel."""
        return (
            self.structural("largest", None, SCALAR, node)
            if node.axis
            else self.apply("held", node)
        )

    def block(self, values: Any) -> "Node":
        """A contiguous array that a map reads as a whole."""
        return Node(self, self.store("block", values))

    def mapped(self, name: str, node: "Node", block: "Node", source: int, target: int) -> "Node":
        """A linear map from a column on one axis to a column on another.

        ``"whiten"`` solves L z = node for a block that holds L in Fortran order.
        ``"bin_totals"`` sums the rows between neighbours in a block of offsets.
        """
        return self.structural(name, target, target, self.spread(node, source), block)

    def opaque(self, function: Any, arguments: Sequence["Node"], axis: int) -> "Node":
        """The column that a Python function gives for some scalars.

        The detail lists the arguments by which it has been differentiated.
        """
        stored = Node(self, self.store("function", function))
        return self.structural("opaque", (axis, ()), axis, stored, *arguments)

    def begin_trace(self, axis: int) -> None:
        self.traced_axis, self.refused = axis, False
        self.node_limit = len(self.entries) + MOST_NODES

    def forget_from(self, first: int) -> None:
        super().forget_from(first)
        self.constants = {key: index for key, index in self.constants.items() if index < first}
        self.own_arrays = {key: index for key, index in self.own_arrays.items() if index < first}

    def refusal(self) -> UntraceableError:
        """End the trace, even if the model catches the exception and carries on."""
        self.refused = True
        return UntraceableError()


def _operator(name: str, reflected: bool = False) -> Callable[["Node", Any], Any]:
    def forward(self: "Node", other: Any) -> Any:
        if type(other) in _PLAIN:
            return self.graph.apply(name, self, other)
        return _dispatch(self.graph, name, (self, other))

    def backward(self: "Node", other: Any) -> Any:
        if type(other) in _PLAIN:
            return self.graph.apply(name, other, self)
        return _dispatch(self.graph, name, (other, self))

    return backward if reflected else forward


def _general(name: str, reflected: bool = False) -> Callable[["Node", Any], Any]:
    if reflected:
        return lambda self, other: _dispatch(self.graph, name, (other, self))
    return lambda self, other: _dispatch(self.graph, name, (self, other))


def _in_place(name: str) -> Callable[["Node", Any], Any]:
    def update(self: "Node", other: Any) -> Any:
        result = _dispatch(self.graph, name, (self, other))
        if not self.axis or type(result) is not Node:
            return result
        self.index = result.index  # as with an array, every name for it sees the change
        return self

    return update


def _conversion(convert: Callable[[Any], Any]) -> Callable[["Node"], Any]:
    return lambda self: convert(self.value)


class Node:
    """A scalar or a column of a graph, which behaves as far as it can like a NumPy array.

    One that depends on no parameter gives its value to whatever asks for it. One that does
    refuses, which ends the trace: a branch is never frozen.
    """

    __slots__ = ("graph", "index")
    __array_priority__ = __pandas_priority__ = 10_000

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
    def arguments(self) -> list["Node"]:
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
        return is_logical(self.operation)

    @property
    def value(self) -> Any:
        if self.varies:
            raise self.graph.refusal()
        return evaluate(self.graph, [self.index], ())[0]

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.size,) if self.axis else ()

    @property
    def size(self) -> int:
        return self.graph.lengths[self.axis]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> Any:
        return np.dtype(bool if self.logical else float)

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        return self * 1.0 if np.dtype(dtype) == np.float64 else self.value.astype(dtype)

    def copy(self) -> "Node":
        return Node(self.graph, self.index)

    def ravel(self) -> "Node":
        return self

    def __len__(self) -> int:
        if not self.axis:
            raise TypeError("a scalar has no length")
        return self.size

    def __iter__(self) -> Iterator[Any]:
        return iter(self.value)

    def __getitem__(self, key: Any) -> Any:
        return self.value[_concrete(key)]

    def __setitem__(self, key: Any, value: Any) -> None:
        mask, new = self.graph.lift(key), self.graph.lift(value)
        if not (mask.logical and mask.axis) or new.axis:
            raise self.graph.refusal()
        self.index = self.graph.apply("where", mask, new, self).index

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in OPERATIONS or name in COMPOSITES:  # how NumPy works on arrays of objects
            return lambda *others: _dispatch(self.graph, name, (self, *others))
        if not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(self.value, name)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.value, dtype=dtype, copy=copy)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        name = _traceable_name(ufunc) if method == "__call__" else None
        if name and not options:
            return _dispatch(self.graph, name, inputs)
        if name and list(options) == ["out"]:
            return _written(options["out"][0], _dispatch(self.graph, name, inputs))
        return _on_values(getattr(ufunc, method), inputs, options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        name = function.__name__
        if name == "where" and len(arguments) == 3:
            return _dispatch(self.graph, name, arguments)
        if name in COMPOSITES and vars(np).get(name) is function:
            return COMPOSITES[name](*arguments, **options)
        return _on_values(function, arguments, options)

    def __pow__(self, exponent: Any) -> Any:
        if type(exponent) is int:
            return power(self, exponent)
        return _dispatch(self.graph, "power", (self, exponent))

    def __neg__(self) -> "Node":
        return self.graph.apply("negative", self)

    def __abs__(self) -> "Node":
        return self.graph.apply("absolute", self)

    def __invert__(self) -> Any:
        return _dispatch(self.graph, "invert", (self,))

    __pos__, flatten = copy, copy
    __add__, __radd__, __iadd__ = _general("add"), _operator("add", True), _in_place("add")
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", True)
    __mul__, __rmul__ = _general("multiply"), _operator("multiply", True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", True)
    __mod__, __rmod__ = _operator("remainder"), _operator("remainder", True)
    __floordiv__, __rfloordiv__ = _general("floor_divide"), _general("floor_divide", True)
    __isub__, __imul__ = _in_place("subtract"), _in_place("multiply")
    __itruediv__, __imod__ = _in_place("divide"), _in_place("remainder")
    __rpow__, __ipow__ = _general("power", True), _in_place("power")
    __and__ = __rand__ = _general("bitwise_and")
    __or__ = __ror__ = _general("bitwise_or")
    __xor__ = __rxor__ = _general("bitwise_xor")
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")
    __bool__, __float__, __int__ = _conversion(bool), _conversion(float), _conversion(int)


_PLAIN = frozenset({Node, float, int, np.float64})

# NumPy reads these operations as logic when all their operands are true or false.
_AS_LOGIC = {
    "add": "logical_or",
    "multiply": "logical_and",
    "bitwise_and": "logical_and",
    "bitwise_or": "logical_or",
    "bitwise_xor": "logical_xor",
    "invert": "logical_not",
}


def _dispatch(graph: Graph, name: str, operands: Sequence[Any]) -> Any:
    """Apply the NumPy function of that name to operands of which at least one is a node."""
    if name in _AS_LOGIC:
        operands = [graph.lift(operand) for operand in operands]
        if operands[0].logical and operands[-1].logical:
            name = _AS_LOGIC[name]
    if name in COMPOSITES:
        return COMPOSITES[name](*operands)
    if name not in OPERATIONS:
        raise graph.refusal()
    return graph.apply(name, *operands)


def _traceable_name(ufunc: Any) -> str | None:
    """A ufunc's name if it has a rule and is NumPy's or SciPy's, not a user's namesake."""
    name: str = ufunc.__name__
    if name not in OPERATIONS and name not in COMPOSITES and name not in _AS_LOGIC:
        return None
    if vars(np).get(name) is ufunc or getattr(sys.modules.get("scipy.special"), name, 0) is ufunc:
        return name
    return None


def _written(out: Any, result: Node) -> Node:
    """Store a result in a ufunc's ``out``, as ``y += a * x`` does when y is a real array."""
    if type(out) is Node:
        out.index = result.graph.spread(result, out.axis).index
        return out
    if out.dtype != np.float64 or out.shape != (result.graph.lengths[result.graph.traced_axis],):
        raise result.graph.refusal()
    # The array cannot hold the result. It holds NaN until the trace ends, so that a later use of
    # it under another name shows.
    before = out.copy()
    out.fill(np.nan)
    result.graph.overwritten.append((out, before))
    return result.graph.spread(result, result.graph.traced_axis)


def _on_values(function: Callable[..., Any], arguments: Any, options: dict[str, Any]) -> Any:
    """Call a function that has no rule, which works if no operand depends on a parameter."""
    return function(
        *_concrete(arguments), **{key: _concrete(item) for key, item in options.items()}
    )


def _concrete(item: Any) -> Any:
    if type(item) is Node:
        return item.value
    return type(item)(map(_concrete, item)) if type(item) in (list, tuple) else item
