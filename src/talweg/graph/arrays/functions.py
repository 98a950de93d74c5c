"""NumPy's functions on whole arrays. A rule takes the trace's `Arrays`, then NumPy's arguments."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from talweg.graph.arrays import interpolation, layout, linear
from talweg.graph.arrays.layout import MOST_UNROLLED, axis_of, boxed
from talweg.graph.arrays.traced import Arrays
from talweg.graph.nodes import Node
from talweg.graph.symbols import concrete, holds_symbol

Rule = Callable[..., Any]


def _moving(function: Any) -> Rule:
    """For a function that rearranges its first argument."""

    def rule(arrays: Arrays, a: Any, *rest: Any, **options: Any) -> Any:
        rest, options = concrete(rest), {key: concrete(each) for key, each in options.items()}
        return arrays.moved(lambda numbers: function(numbers, *rest, **options), a)

    return rule


def _joining(function: Any) -> Rule:
    """For a function that rearranges the members of its first argument."""

    def rule(arrays: Arrays, members: Any, *rest: Any, **options: Any) -> Any:
        if "dtype" in options or "out" in options:
            raise TypeError
        return arrays.moved(lambda *numbers: function(numbers, *rest, **options), *members)

    return rule


def _pairing(function: Any) -> Rule:
    """For a function that rearranges all its positional arguments."""
    return lambda arrays, *given, **options: arrays.moved(
        functools.partial(function, **options), *given
    )


def _transpose(arrays: Arrays, a: Any, axes: Any = None) -> Any:
    array = arrays.of(a)
    if len(array.layout.long) > 1:
        return arrays.moved(lambda numbers: numbers.transpose(axes), array)
    shape = np.broadcast_to(0, array.shape).transpose(axes).shape
    return arrays.result(array.items.transpose(axes), shape)


def _reshape(arrays: Arrays, a: Any, shape: Any, order: str = "C") -> Any:
    array = arrays.of(a)
    if not array.layout.long:
        items = array.items.reshape(shape, order=order)
        return arrays.result(items, items.shape)
    return arrays.moved(lambda numbers: numbers.reshape(shape, order=order), array)


def _stack(arrays: Arrays, members: Any, axis: int = 0) -> Any:
    whole = arrays.of(list(members))
    order = list(range(1, whole.ndim))
    order.insert(normalize_axis_index(axis, whole.ndim), 0)
    return _transpose(arrays, whole, order)


def _pad(
    arrays: Arrays, array: Any, pad_width: Any, mode: str = "constant", constant_values: Any = 0
) -> Any:
    if mode in ("edge", "reflect", "symmetric", "wrap"):
        return arrays.moved(lambda numbers: np.pad(numbers, pad_width, mode), array)  # type: ignore[call-overload]
    if mode != "constant":
        raise TypeError
    return arrays.moved(
        lambda a, c: np.pad(a, pad_width, constant_values=c), array, constant_values
    )


def _total(item: Any, graph: Any, axis: int) -> Any:
    return layout.by_parts(graph, lambda part: graph.total(part, axis), item)


def _place_of_largest(column: Node) -> Node:
    graph = column.graph
    column, rows = graph.stored(column, column.axis), graph.lift(np.arange(1.0 * column.size))
    return -graph.largest(np.where(column == graph.largest(column), -rows, -math.inf))  # type: ignore[arg-type]


def _extreme(sign: float, item: Any, graph: Any, axis: int) -> Node:
    """By way of its place, so that it has the derivative of that row."""
    column = graph.spread(item, axis)
    return graph.take(column, _place_of_largest(sign * column))  # type: ignore[no-any-return]


def _folding(pair: Any, over_rows: Callable[..., Any] | None = None) -> Rule:
    """For a reduction by a ufunc. ``over_rows(item, graph, axis)`` reduces one column."""

    def rule(arrays: Arrays, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
        array, graph = arrays.of(a), arrays.graph
        axes = normalize_axis_tuple(range(array.ndim) if axis is None else axis, array.ndim)
        shape = tuple(1 if j in axes else n for j, n in enumerate(array.shape))
        if (
            over_rows
            and array.items.size > MOST_UNROLLED
            and not any(map(axis_of, array.items.flat))
        ):
            array = arrays.of(+array)
        if pair is np.add and array.dtype == bool:  # which it counts
            array = arrays.of(array * 1.0)
        items, long = array.items, array.layout.long
        for j in set(axes) - set(long):
            items = np.frompyfunc(lambda a, b: pair(a, b), 2, 1).reduce(items, j, keepdims=True)
        if set(long) & set(axes):
            rows = graph.axis_for(math.prod(array.shape[j] for j in long))
            reduce = over_rows
            if not set(long) <= set(axes):
                reduce = _segment_sum(array.shape, shape, long) if pair is np.add else None
            if reduce is None:
                raise graph.refusal()
            items = np.frompyfunc(lambda item: reduce(item, graph, rows), 1, 1)(items)
        if not keepdims:
            items = np.squeeze(items, axes) if axes else items
            shape = tuple(n for j, n in enumerate(shape) if j not in axes)
        return arrays.result(items, shape)

    return rule


def _segment_sum(shape: layout.Shape, reduced: layout.Shape, long: layout.Shape) -> Rule:
    extent = [reduced[j] for j in long]
    places = np.arange(1.0 * math.prod(extent)).reshape(extent)
    places = np.broadcast_to(places, [shape[j] for j in long]).ravel()

    def reduce(item: Any, graph: Any, axis: int) -> Any:
        index, target = graph.column(places, axis), graph.axis_for(math.prod(extent))
        return layout.by_parts(graph, lambda part: graph.scatter(part, index, target), item)

    return reduce


_sum = _folding(np.add, _total)
_max = _folding(np.maximum, functools.partial(_extreme, 1.0))
_min = _folding(np.minimum, functools.partial(_extreme, -1.0))


def _mean(arrays: Arrays, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    total = _sum(arrays, a := arrays.of(a), axis, keepdims=keepdims)
    return total / (a.size // np.size(total))


def _skipping(reduce: Rule, neutral: float) -> Rule:
    return lambda arrays, a, axis=None: reduce(
        arrays, np.where(np.isnan(a := arrays.of(a)), neutral, a), axis
    )


def _var(
    arrays: Arrays, a: Any, axis: Any = None, *, ddof: float = 0, keepdims: bool = False
) -> Any:
    deviations = (a := arrays.of(a)) - _mean(arrays, a, axis, keepdims=True)
    total = _sum(arrays, _squared(deviations), axis, keepdims=keepdims)
    return total / (a.size // np.size(total) - ddof)


def _squared(z: Any) -> Any:
    return z.real**2 + z.imag**2 if z.dtype == complex else z * z


def _average(arrays: Arrays, a: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return _mean(arrays, a, axis)
    a, weights = arrays.of(a), arrays.of(weights)
    if a.shape != weights.shape:
        raise TypeError
    return _sum(arrays, a * weights, axis) / _sum(arrays, weights, axis)


def _norm(arrays: Arrays, x: Any, *, axis: int | None = None, keepdims: bool = False) -> Any:
    return np.sqrt(_sum(arrays, _squared(arrays.of(x)), axis, keepdims=keepdims))


def _bincount(arrays: Arrays, x: Any, weights: Any, minlength: int = 0) -> Any:
    graph, length = arrays.graph, len(np.bincount(x := concrete(x), minlength=minlength))
    if arrays.of(weights).shape != np.shape(x):
        raise graph.refusal()
    totals = graph.scatter(
        arrays.flat(weights), arrays.flat(1.0 * np.asarray(x)), graph.axis_for(length)
    )
    return arrays.shaped(totals, (length,))


def _reduceat(arrays: Arrays, array: Any, indices: Any) -> Any:
    indices = np.asarray(concrete(indices))
    if arrays.of(array).ndim != 1 or (np.diff(indices) <= 0).any():
        raise TypeError
    runs = np.repeat(np.arange(len(indices)), np.diff(indices, append=len(array)))
    return _bincount(arrays, runs, array[indices[0] :])


def _along(array: Any, axis: int, part: slice) -> Any:
    return array[(slice(None),) * normalize_axis_index(axis, array.ndim) + (part,)]


def _diff(
    arrays: Arrays, a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None
) -> Any:
    a = arrays.of(a)
    if prepend is not None or append is not None:
        if a.ndim > 1:
            raise TypeError
        a = RULES[np.hstack](arrays, [each for each in (prepend, a, append) if each is not None])
    for _ in range(n):
        a = _along(a, axis, slice(1, None)) - _along(a, axis, slice(-1))
    return a


def trapezoids(arrays: Arrays, y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    """The area between each point and the next."""
    y = arrays.of(y)
    if x is not None:
        dx = (
            _diff(arrays, x, 1, axis if np.ndim(x) > 1 else 0)
            if holds_symbol(x)
            else np.diff(x, 1, axis if np.ndim(x) > 1 else 0)
        )
        if np.ndim(dx) == 1:
            dx = dx[(slice(None),) + (None,) * (y.ndim - 1 - normalize_axis_index(axis, y.ndim))]
    return dx * (_along(y, axis, slice(1, None)) + _along(y, axis, slice(-1))) / 2.0


def _trapezoid(arrays: Arrays, y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    return _sum(arrays, trapezoids(arrays, y, x, dx, axis), axis)


def _cumsum(arrays: Arrays, a: Any, axis: int | None = None) -> Any:
    a, axis = (arrays.of(a), axis) if axis is not None else (arrays.of(_reshape(arrays, a, -1)), 0)
    if a.items.shape[axis] == a.shape[axis] <= MOST_UNROLLED:
        return arrays.result(np.cumsum(a.items, axis), a.shape)
    forward = functools.partial(np.cumsum, axis=axis)
    return linear.multilinear(
        arrays, [a], forward, lambda v: np.flip(forward(np.flip(v, axis)), axis)
    )


def _linspace(arrays: Arrays, start: Any, stop: Any, num: int = 50, endpoint: bool = True) -> Any:
    if np.ndim(start) or np.ndim(stop):
        raise TypeError
    return start + (stop - start) * np.linspace(0.0, 1.0, num, endpoint)


def _full(arrays: Arrays, shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    if np.dtype(dtype) not in (float, complex):
        raise TypeError
    shape = np.broadcast_to(0, shape).shape
    array = constant(arrays, shape, 0j if np.dtype(dtype) == complex else 0.0)
    return array.overwritten(fill_value + (0j if np.dtype(dtype) == complex else 0.0))


def constant(arrays: Arrays, shape: layout.Shape, value: Any) -> Any:
    """An array of one number, into which anything can be written."""
    rows = [j for j, n in enumerate(shape) if n == arrays.graph.lengths[arrays.graph.watch.axis]]
    long = layout.long_dimensions(shape, rows[:1])
    extent = [1 if j in long else n for j, n in enumerate(shape)]
    return arrays.of(arrays.result(np.broadcast_to(boxed(value), extent).copy(), shape))


def _isclose(arrays: Arrays, a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    return (abs(a - b) <= atol + rtol * abs(b)) | (a == b)


_MOVING = (
    "broadcast_to delete diag diagonal expand_dims flip fliplr flipud moveaxis repeat roll rot90 "
    "split array_split squeeze swapaxes take tile tril triu atleast_1d atleast_2d"
)

RULES: dict[Any, Rule] = {
    **{vars(np)[name]: _moving(vars(np)[name]) for name in _MOVING.split()},
    **{f: _joining(f) for f in (np.concatenate, np.hstack, np.vstack, np.dstack, np.column_stack)},
    **{f: _pairing(f) for f in (np.append, np.meshgrid, np.broadcast_arrays)},
    **{f: _moving(f) for f in (np.fft.fftshift, np.fft.ifftshift)},
    np.sum: _sum,
    **dict.fromkeys([np.max, np.amax], _max),
    **dict.fromkeys([np.min, np.amin], _min),
    np.insert: lambda arrays, arr, obj, values, axis=None: arrays.moved(
        lambda a, v: np.insert(a, obj, v, axis), arr, values
    ),
    np.ravel: lambda arrays, a, order="C": _reshape(arrays, a, -1, order),
    np.reshape: _reshape,
    np.transpose: _transpose,
    np.stack: _stack,
    np.pad: _pad,
    np.prod: _folding(np.multiply),
    np.any: lambda arrays, a, axis=None: _sum(arrays, arrays.of(a) != 0, axis) > 0,
    np.all: lambda arrays, a, axis=None: _sum(arrays, arrays.of(a) == 0, axis) == 0,
    np.ptp: lambda arrays, a, axis=None: _max(arrays, a, axis) - _min(arrays, a, axis),
    np.argmax: lambda arrays, a: _place_of_largest(arrays.flat(a)),
    np.argmin: lambda arrays, a: _place_of_largest(-arrays.flat(a)),
    np.nansum: _skipping(_sum, 0.0),
    np.nanmax: _skipping(_max, -math.inf),
    np.nanmin: _skipping(_min, math.inf),
    np.mean: _mean,
    np.average: _average,
    np.var: _var,
    np.std: lambda arrays, *given, **options: np.sqrt(_var(arrays, *given, **options)),
    np.trace: lambda arrays, a: _sum(arrays, arrays.moved(np.diagonal, a), -1),
    np.linalg.norm: _norm,
    np.bincount: _bincount,
    np.add.reduceat: _reduceat,
    np.cumsum: _cumsum,
    np.diff: _diff,
    np.trapezoid: _trapezoid,
    np.linspace: _linspace,
    np.full: _full,
    **dict.fromkeys([np.where, np.nonzero], lambda arrays, mask: (mask != 0,)),
    np.isclose: _isclose,
    np.isposinf: lambda arrays, x: x == math.inf,
    np.isneginf: lambda arrays, x: x == -math.inf,
    **linear.RULES,
    **interpolation.RULES,
}
