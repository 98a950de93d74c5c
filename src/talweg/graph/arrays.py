"""Trace a function of one vector, which may index it, multiply it by matrices and sum over data."""

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from talweg.graph.leaks import Wrapper
from talweg.graph.nodes import Graph, Node
from talweg.graph.tape import SCALAR
from talweg.graph.tracing import trace

# A choice: an array no longer than this, or than the vector, is a set of scalars and not data.
_SHORT = 12


def trace_vector(
    graph: Graph, function: Callable[[Any], Any], start: Sequence[float]
) -> list[Node] | None:
    """The scalars that a function gives for a vector like ``start``, or None if it is opaque.

    An array of nodes serves most functions and is quickest. Those that compare it, or combine it
    with arrays of data, get a second try with a `TracedArray`.
    """
    d = len(start)
    outputs: list[int] = []

    def run(wrap: bool) -> float:
        vector = np.fromiter(map(graph.parameter, range(d)), object, d)
        returned = _bare(function(TracedArray(vector, _Data(graph, d)) if wrap else vector))
        nodes = list(map(graph.lift, [returned] if type(returned) is Node else np.ravel(returned)))
        if any(node.axis for node in nodes):
            raise graph.refusal()
        outputs[:] = (node.index for node in nodes)
        return 0.0

    traced = any(trace(graph, SCALAR, run, wrap, point=start) is not None for wrap in (False, True))
    return [Node(graph, index) for index in outputs] if traced else None


class _Data:
    """Turns long arrays into columns, with one axis for each length."""

    def __init__(self, graph: Graph, d: int) -> None:
        self.graph, self.short = graph, max(d, _SHORT)
        self.axes: dict[int, int] = {}

    def lift(self, item: Any) -> Any:
        if type(item) is Node or np.ndim(item) != 1 or len(item) <= self.short:
            return item
        if type(item) not in (np.ndarray, list, tuple):
            raise self.graph.refusal()  # it may have a mask, an index or units
        array = np.asarray(item)
        if array.dtype.kind not in "biuf":
            return item
        if len(array) not in self.axes:
            self.axes[len(array)] = self.graph.new_axis(len(array))
        column = self.graph.column(array.astype(float, order="C"), self.axes[len(array)])
        return column != 0 if array.dtype.kind == "b" else column


class TracedArray(NDArrayOperatorsMixin, Wrapper):
    """A node, scalar or column, or an array of scalar nodes, behind NumPy's interface."""

    def __init__(self, content: Any, data: _Data) -> None:
        self.content, self.data = content, data

    def _wrap(self, result: Any) -> Any:
        holds_nodes = type(result) is Node or getattr(result, "dtype", None) == np.dtype(object)
        return TracedArray(result, self.data) if holds_nodes else result

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        out = options.pop("out", None)
        if method != "__call__" or options or (out and type(out[0]) is not TracedArray):
            raise self.data.graph.refusal()
        operation = self._product if ufunc is np.matmul else self._elementwise(ufunc)
        result = operation(*_bare(inputs))
        if out and out[0].ndim:  # as with an array, every name for it sees the change
            if type(out[0].content) is Node:
                out[0].content = result
            else:
                out[0].content[...] = result
            return out[0]
        return self._wrap(result)

    def _elementwise(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def apply(*operands: Any) -> Any:
            if not any(getattr(item, "dtype", None) == np.dtype(object) for item in operands):
                operands = tuple(map(self.data.lift, operands))
            if all(type(item) is Node or np.ndim(item) == 0 for item in operands):
                return function(*operands)
            if any(type(item) is Node and item.axis for item in operands):
                raise self.data.graph.refusal()
            boxed = [
                np.fromiter([item], object).reshape(()) if type(item) is Node else item
                for item in operands
            ]
            return np.frompyfunc(lambda *items: function(*items), len(operands), 1)(*boxed)

        return apply

    def _product(self, left: Any, right: Any) -> Any:
        if type(left) is Node or type(right) is Node:
            if np.ndim(left) != 1 or np.ndim(right) != 1:
                raise self.data.graph.refusal()
            return self._sum(self._elementwise(np.multiply)(left, right))
        left, right = np.asarray(left), np.asarray(right)
        if left.ndim == 2 and right.ndim == 1 and len(left) > self.data.short:
            columns = map(self.data.lift, left.T)
            return functools.reduce(
                operator.add, (a * b for a, b in zip(right, columns, strict=True))
            )
        return left.astype(object) @ right.astype(object)

    def _sum(self, content: Any, **options: Any) -> Any:
        if type(content) is not Node:
            return np.sum(content, **options)
        if options.keys() - {"axis"} or options.get("axis") not in (None, 0, -1):
            raise self.data.graph.refusal()
        return self.data.graph.total(content, content.axis)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        arguments = _bare(arguments)
        first, alone = arguments[0], len(arguments) == 1 and not options
        if function is np.sum and len(arguments) == 1:
            result = self._sum(first, **options)
        elif function is np.mean and alone:
            result = self._sum(first) / first.size
        elif function is np.linalg.norm and alone:
            result = np.sqrt(self._sum(first * first))
        elif function in (np.max, np.min, np.amax, np.amin) and alone and type(first) is not Node:
            pick = np.maximum if function in (np.max, np.amax) else np.minimum
            result = functools.reduce(pick, first.flat)
        elif function is np.dot and not options:
            result = self._product(*arguments)
        elif function in (np.where, np.clip) and not options:
            result = self._elementwise(function)(*arguments)
        else:
            result = function(*arguments, **options)
        return self._wrap(result)

    def __getattr__(self, name: str) -> Any:
        if name in ("sum", "mean", "max", "min", "prod", "dot", "clip"):
            return functools.partial(getattr(np, name), self)
        if name in ("shape", "size", "ndim"):
            return getattr(self.content, name)
        if name == "T" and type(self.content) is not Node:
            return self._wrap(self.content.T)
        if name in ("copy", "ravel", "reshape"):
            return lambda *arguments: self._wrap(getattr(self.content, name)(*arguments))
        raise AttributeError(name)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if type(self.content) is Node and not self.content.axis and dtype is None:
            return np.fromiter([self], object).reshape(())
        return np.array(self.content, dtype=dtype, copy=copy)

    def __len__(self) -> int:
        return len(self.content)

    def __iter__(self) -> Iterator[Any]:
        return map(self._wrap, self.content)

    def __getitem__(self, key: Any) -> Any:
        return self._wrap(self.content[key])

    def __bool__(self) -> bool:
        return bool(self.content)

    def __float__(self) -> float:
        return float(self.content)


def _bare(item: Any) -> Any:
    """Without the wrappers, also inside lists and arrays."""
    if type(item) is TracedArray:
        return _bare(item.content)
    if type(item) in (list, tuple):
        return type(item)(map(_bare, item))
    holds_objects = type(item) is np.ndarray and item.dtype == object
    if holds_objects and any(type(element) is TracedArray for element in item.flat):
        return np.fromiter(map(_bare, item.flat), object, item.size).reshape(item.shape)[()]
    return item
