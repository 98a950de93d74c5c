"""Trace arrays of parameters: the vector of `minimize`, and the array parameters of a fit.

Such an array is a NumPy array of nodes. One of its dimensions may run over the rows of the data.
That one has the length 1 among the nodes, each of which is then a whole column.
"""

import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from talweg.graph.composites import ARRAY_FUNCTIONS
from talweg.graph.leaks import Wrapper
from talweg.graph.nodes import Graph, Node
from talweg.graph.operations import ufunc_named
from talweg.graph.symbols import Symbol, dispatch
from talweg.graph.tape import SCALAR
from talweg.graph.tracing import trace

# A choice: an array no longer than this, or than the vector, is a set of scalars and not data.
_SHORT = 12

_FOLDS = {"sum": np.add, "mean": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}


def trace_vector(
    graph: Graph, function: Callable[[Any], Any], start: Sequence[float]
) -> list[Node] | None:
    """The scalars that a function gives for a vector like ``start``, or None if it is opaque.

    A plain array of nodes serves most functions and is quickest. Those that compare it, or combine
    it with arrays of data, get a second try with a `TracedArray`.
    """
    d = len(start)
    outputs: list[int] = []

    def run(wrap: bool) -> float:
        vector = np.fromiter(map(graph.parameter, range(d)), object, d)
        returned = _bare(function(Arrays(graph, max(d, _SHORT)).of(vector) if wrap else vector))
        nodes = list(map(graph.lift, [returned] if type(returned) is Node else np.ravel(returned)))
        if any(node.axis for node in nodes):
            raise graph.refusal()
        outputs[:] = (node.index for node in nodes)
        return 0.0

    traced = any(trace(graph, SCALAR, run, wrap, point=start) is not None for wrap in (False, True))
    return [Node(graph, index) for index in outputs] if traced else None


class Arrays:
    """Makes the `TracedArray`s of one trace, and tells rows of data from other dimensions.

    In a fit the rows are those of its data. For `minimize`, each length beyond ``short`` is a set
    of rows, over which a function may also sum.
    """

    def __init__(self, graph: Graph, short: float = math.inf) -> None:
        self.graph, self.short, axis = graph, short, graph.watch.axis
        self.axes = {graph.lengths[axis]: axis} if graph.lengths[axis] > 1 else {}

    def of(self, item: Any) -> TracedArray:
        """A node, an array of scalar nodes, or real numbers."""
        if type(item) is TracedArray:
            return item
        if issubclass(type(item), Symbol) or not np.ndim(item):
            axis, items = getattr(item, "axis", SCALAR), np.fromiter([item], object)
            return (
                TracedArray(self, items, -1, axis) if axis else TracedArray(self, items.reshape(()))
            )
        if type(item) not in (np.ndarray, list, tuple):
            raise self.graph.refusal()  # it may have a mask, an index or units
        array = np.asarray(_bare(item))
        long = [j for j, n in enumerate(array.shape) if n in self.axes or n > self.short]
        if array.dtype.kind not in "biuf" or not long:
            return TracedArray(self, array.astype(object))
        length = array.shape[long[0]]
        axis = self.axes.setdefault(length, self.axes.get(length) or self.graph.new_axis(length))
        rows = np.moveaxis(array, long[0], -1)
        columns = (self.graph.column(row.astype(float), axis) for row in rows.reshape(-1, length))
        items = np.fromiter((c != 0 if array.dtype == bool else c for c in columns), object)
        items = np.expand_dims(items.reshape(rows.shape[:-1]), long[0])
        return TracedArray(self, items, long[0] - array.ndim, axis)

    def result(self, items: Any, rows: int = 0, axis: int = SCALAR) -> Any:
        """A new array. In a fit, a scalar or a column is a plain node, which can do more."""
        items = items if type(items) is np.ndarray else np.fromiter([items], object).reshape(())
        if self.short < math.inf or items.ndim > bool(rows):
            return TracedArray(self, items, rows, axis)
        item = items.item()
        return self.graph.spread(item, axis) if rows and not getattr(item, "axis", 0) else item

    def compute(self, name: str, operands: Sequence[Any]) -> Any:
        """An elementwise function, with NumPy's broadcasting."""
        arrays = list(map(self.of, operands))
        rows, axis = next(((a.rows, a.row_axis) for a in arrays if a.rows), (0, SCALAR))
        for array in arrays if rows else ():
            is_across = array.ndim >= -rows and array.items.shape[rows] > 1
            if is_across or (array.rows and (array.rows, array.row_axis) != (rows, axis)):
                raise self.graph.refusal()

        def element(*items: Any) -> Any:
            if any(issubclass(type(item), Symbol) for item in items):
                return dispatch(name, items)
            return np.where(*items)[()] if name == "where" else ufunc_named(name)(*items)

        each = np.frompyfunc(element, len(arrays), 1)
        return self.result(each(*(array.items for array in arrays)), rows, axis)


class TracedArray(Symbol, Wrapper):
    """Nodes behind NumPy's interface. ``rows`` is the dimension of the data, counted from the end,
    or 0 if there is none; ``row_axis`` is the graph's axis for it.
    """

    rank = 3

    def __init__(self, arrays: Arrays, items: Any, rows: int = 0, axis: int = SCALAR) -> None:
        self.arrays, self.graph, self.items = arrays, arrays.graph, items
        self.rows, self.row_axis = rows, axis

    @property
    def axis(self) -> int:
        """Not 0 for any array, since arithmetic in place must change it."""
        return self.row_axis or -self.ndim

    @property
    def content(self) -> Any:
        return self.items.item() if self.ndim == bool(self.rows) else self.items

    @property
    def shape(self) -> tuple[int, ...]:
        shape = list(self.items.shape)
        if self.rows:
            shape[self.rows] = self.graph.lengths[self.row_axis]
        return tuple(shape)

    @property
    def ndim(self) -> int:
        return int(self.items.ndim)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def T(self) -> Any:
        return self._like(self.items.T, self.rows and -1 - self.ndim - self.rows)

    def _like(self, items: Any, rows: int) -> Any:
        return self.arrays.result(items, rows, self.row_axis if rows else SCALAR)

    def compute(self, name: str, operands: Sequence[Any]) -> Any:
        return self.arrays.compute(name, operands)

    def lent(self) -> Any:
        if self.ndim > bool(self.rows):
            raise self.graph.refusal()
        return self.graph.lift(self.content).lent()

    def overwritten(self, result: Any) -> Self:
        if (new := self.arrays.of(result)).shape != self.shape:
            raise self.graph.refusal()
        self.items[...] = new.items
        return self

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        if not self.rows:
            is_gather = type(key) is np.ndarray and key.dtype.kind in "iu" and key.size > len(self)
            if is_gather and (index := self.arrays.of(key % len(self))).rows and self.ndim == 1:
                self.items[[key.min(), key.max()]]  # raises as the real array would
                return sum(np.where(index == j, item, 0.0) for j, item in enumerate(self.items))
            return self._like(self.items[key], 0)
        if type(key) in (list, np.ndarray) and np.ndim(key) == 1 and self.ndim > -self.rows:
            return self._like(self.items[key], self.rows)
        parts = key if type(key) is tuple else (key,)
        if not all(p is None or p is ... or isinstance(p, int | np.integer | slice) for p in parts):
            raise self.graph.refusal()
        # In a view of the full shape, only the rows have a length and no stride.
        view = np.broadcast_to(self.items, self.shape)[(*parts, ...) if ... not in parts else parts]
        length, steps = self.shape[self.rows], [getattr(part, "step", None) or 1 for part in parts]
        kept = [j for j in range(-view.ndim, 0) if (view.shape[j], view.strides[j]) == (length, 0)]
        if len(kept) != 1 or min(steps) < 0:
            raise self.graph.refusal()
        return self._like(view.take([0], kept[0]), kept[0])

    def __setitem__(self, key: Any, value: Any) -> None:
        if self.rows or (new := self.arrays.of(value)).rows:
            raise self.graph.refusal()
        self.items[key] = new.items

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if self.rows:
            raise self.graph.refusal()
        items = self.items if self.ndim else np.fromiter([self], object).reshape(())
        return np.array(items, dtype=dtype, copy=copy)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if ufunc is np.matmul and method == "__call__" and not options:
            return self._product(*inputs)
        return super().__array_ufunc__(ufunc, method, *inputs, **options)

    def __matmul__(self, other: Any) -> Any:
        return self._product(self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return self._product(other, self)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        name = function.__name__.removeprefix("a" if function in (np.amax, np.amin) else "")
        if name in _FOLDS:
            return self.arrays.of(arguments[0])._folded(name, *arguments[1:], **options)
        if function is np.linalg.norm and len(arguments) == 1 and not options:
            return np.sqrt(np.sum(self * self))
        if function in (np.dot, np.interp, np.outer) and not options:
            rule: Any = {np.dot: self._product, np.interp: _interpolated, np.outer: _outer}[
                function
            ]
            return rule(*arguments)
        if name in ("where", "clip", "polyval", "sinc", "select", "shape", "ndim", "size"):
            return super().__array_function__(function, types, arguments, options)
        # Any other function of NumPy's only moves or adds nodes, or else fails on them.
        return self._wrapped(function(*_bare(arguments, True), **options))

    def _wrapped(self, found: Any) -> Any:
        if type(found) in (list, tuple):
            return type(found)(map(self._wrapped, found))
        holds_nodes = type(found) is Node or getattr(found, "dtype", None) == np.dtype(object)
        return self._like(found, 0) if holds_nodes else found

    def _folded(self, name: str, axis: Any = None, keepdims: bool = False) -> Any:
        axes = normalize_axis_tuple(range(self.ndim) if axis is None else axis, self.ndim)
        items, rows = self.items, self.rows
        if rows and self.ndim + rows in axes:
            # A model's rows must not mix, since masks, samples and toys take some without others.
            if self.arrays.short == math.inf or _FOLDS[name] is not np.add:
                raise self.graph.refusal()
            total = functools.partial(self.graph.total, axis=self.row_axis)
            items, rows = np.frompyfunc(total, 1, 1)(items), 0
        fold = np.frompyfunc(lambda a, b: _FOLDS[name](a, b), 2, 1)
        for each in axes:
            items = fold.reduce(items, each, keepdims=True)
        if not keepdims:
            items, rows = (
                items.squeeze(axes),
                rows and rows + sum(a > self.ndim + rows for a in axes),
            )
        found = self._like(items, rows)
        return found / math.prod(self.shape[each] for each in axes) if name == "mean" else found

    def _product(self, left: Any, right: Any) -> Any:
        """The matrix product of vectors and matrices."""
        left, right = self.arrays.of(left), self.arrays.of(right)
        if not (0 < left.ndim <= 2 and 0 < right.ndim <= 2) or left.shape[-1] != right.shape[0]:
            raise self.graph.refusal()
        if right.ndim == 2:
            return self.arrays.of(left[..., None] * right)._folded("sum", -2)
        return self.arrays.of(left * right)._folded("sum", -1)


def _add_methods() -> None:
    for name in (*_FOLDS, "dot", "cumsum", "ravel", "transpose"):
        setattr(TracedArray, name, functools.partialmethod(getattr(np, name)))
    shaped = lambda self, *shape: np.reshape(self, shape[0] if len(shape) == 1 else shape)  # noqa: E731
    TracedArray.reshape = shaped  # type: ignore[attr-defined]


_add_methods()


def _outer(a: Any, b: Any) -> Any:
    if np.ndim(a) != 1 or np.ndim(b) != 1:
        raise TypeError
    return a[:, None] * b


def _interpolated(x: Any, grid: Any, values: Any) -> Any:
    """``np.interp`` as a sum of ramps, one for each step of the grid."""
    grid, values = list(grid), list(values)
    steps = zip(grid[:-1], grid[1:], values[:-1], values[1:], strict=True)
    ramps = (
        (b - a) * ARRAY_FUNCTIONS["clip"]((x - low) / (high - low), 0, 1)
        for low, high, a, b in steps
    )
    return functools.reduce(operator.add, ramps, values[0])


def _bare(item: Any, without_rows: bool = False) -> Any:
    """Without the wrappers, also inside lists and arrays."""
    if type(item) in (TracedArray, Node) and without_rows and getattr(item, "rows", item.axis):
        raise item.graph.refusal()
    if type(item) is TracedArray:
        return _bare(item.content)
    if type(item) in (list, tuple):
        return type(item)(_bare(each, without_rows) for each in item)
    holds_objects = type(item) is np.ndarray and item.dtype == object
    if holds_objects and any(type(element) is TracedArray for element in item.flat):
        return np.fromiter(map(_bare, item.flat), object, item.size).reshape(item.shape)[()]
    return item
