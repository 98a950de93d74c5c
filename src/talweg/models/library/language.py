"""Stand-ins for Python's builtins, ``math``, and the functions of NumPy that make arrays."""

import builtins
import functools
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from talweg.graph.arrays.functions import constant
from talweg.graph.arrays.traced import Arrays
from talweg.graph.symbols import concrete, dispatch, holds_symbol, is_symbol, varies

Rule = Callable[..., Any]


def bound(arrays: Arrays, rule: Rule, real: Any, applies: Callable[[Any], bool] = varies) -> Rule:
    """A function that follows the rule where that ``applies`` to its arguments."""

    def call(*arguments: Any, **options: Any) -> Any:
        if not applies([arguments, list(options.values())]):
            return real(*concrete(arguments), **{k: concrete(v) for k, v in options.items()})
        try:
            return rule(arrays, *arguments, **options)
        except TypeError as error:  # an argument that the rule does not cover
            raise arrays.graph.refusal(
                "Leave out the options that Tracing does not list"
            ) from error

    return call


def from_table(table: Mapping[str, Rule], applies: Callable[[Any], bool] = varies) -> Rule:
    """The ``stand_in`` of a library whose rules go by name."""

    def stand_in(arrays: Arrays, real: Any) -> Any:
        rule = table.get(getattr(real, "__name__", ""))
        return real if rule is None else bound(arrays, rule, real, applies)

    return stand_in


def unlisted(arrays: Arrays, item: Any) -> Any:
    """The array for a list that a vectorised loop has filled with its one element."""
    if type(item) is not list or len(item) != 1 or not arrays.graph.watch.has_looped:
        return item
    element = arrays.of(item[0])
    if element.ndim == 2 and len(element) in arrays.graph.watch.outer_loops:
        return element if element.shape[1] > 1 else element[:, 0]
    rows = arrays.graph.lengths[arrays.graph.watch.axis]
    return arrays.call(np.moveaxis, (element, -1, 0), {}) if element.shape[-1:] == (rows,) else item


def _array(
    arrays: Arrays,
    a: Any,
    dtype: Any = None,
    *,
    copy: Any = True,
    order: Any = None,
    ndmin: int = 0,
) -> Any:
    if dtype is not None and np.dtype(dtype) not in (float, complex):
        raise TypeError
    a = unlisted(arrays, a)
    a = a if is_symbol(a) else arrays.of(a)
    a = a[(None,) * (ndmin - a.ndim)] if ndmin > a.ndim else a
    if dtype is not None and a.dtype != dtype:
        return a.astype(dtype)
    return a.copy() if copy else a


def _fromiter(arrays: Arrays, items: Any, dtype: Any, count: int = -1) -> Any:
    items = list(items)
    return _array(arrays, items, dtype) if holds_symbol(items) else np.fromiter(items, dtype, count)


def _filled(arrays: Arrays, real: Any, value: Any = None) -> Rule:
    """For ``np.zeros``, ``np.zeros_like`` and their kin, whose result may have to take nodes."""

    def make(first: Any = None, *rest: Any, **options: Any) -> Any:
        first = options.pop("shape") if first is None else first
        fill: Any = value if value is not None else rest[0] if rest else options.get("fill_value")
        if holds_symbol(fill) and real is np.full:
            return arrays.call(np.full, (first, *rest), options)
        if is_symbol(first) or holds_symbol(fill):
            like = arrays.of(first)
            if like.dtype not in (float, complex) or getattr(first, "may_be_integer", False):
                return real(like, *rest, **options)
            first = np.zeros(like.shape, like.dtype)
        array = real(
            first,
            *(0.0 if each is fill else each for each in rest) if holds_symbol(fill) else rest,
            **options,
        )
        if array.dtype not in (float, complex) or np.ndim(fill) or not array.size:
            return array
        return constant(arrays, array.shape, fill + array.dtype.type(0))

    return make


def _extreme(pair: Any, whole: Any) -> Rule:
    def rule(arrays: Arrays, *items: Any) -> Any:
        if len(items) > 1:
            return functools.reduce(pair, items)
        members = unlisted(arrays, items[0])
        return whole(members, 0) if is_symbol(members) else functools.reduce(pair, members)

    return rule


def _with_list(arrays: Arrays, rule: Rule, real: Any) -> Rule:
    """For a builtin that takes any iterable, which must be spent to see what it holds."""

    def call(first: Any, *rest: Any, **options: Any) -> Any:
        first = list(first) if hasattr(first, "__next__") else first
        if options or not holds_symbol([first, rest]):
            return real(first, *rest, **options)
        return rule(arrays, first, *rest)

    return call


def _sum(arrays: Arrays, items: Any, start: Any = 0) -> Any:
    items = unlisted(arrays, items)
    return start + np.sum(items, 0) if is_symbol(items) else sum(items, start)


def _counter(arrays: Arrays) -> Any:
    """The index of a vectorised loop."""
    graph = arrays.graph
    counter = graph.lift(np.arange(graph.lengths[graph.watch.axis]))
    graph.watch.counters.add(counter.index)
    return graph.watch.loop_over(counter)


def _is_vectorised(arrays: Arrays, length: Any) -> bool:
    watch = arrays.graph.watch
    return watch.loops == "vectorised" and length == arrays.graph.lengths[watch.axis] > 1


def _range(arrays: Arrays, *ends: Any) -> Any:
    steps = range(*ends)
    return (
        (_counter(arrays),)
        if steps == range(len(steps)) and _is_vectorised(arrays, len(steps))
        else steps
    )


def _enumerate(arrays: Arrays, iterable: Any, start: int = 0) -> Any:
    if is_symbol(iterable) and iterable.ndim == 1 and _is_vectorised(arrays, len(iterable)):
        return iter(
            [(_counter(arrays) + start if start else _counter(arrays), arrays.flat(iterable))]
        )
    return enumerate(iterable, start)


def _zip(arrays: Arrays, *iterables: Any, strict: bool = False) -> Any:
    is_column = [
        is_symbol(each) and each.ndim == 1 and _is_vectorised(arrays, len(each))
        for each in iterables
    ]
    return zip(*(map(arrays.flat, iterables) if any(is_column) else iterables), strict=strict)


def _converter(real: Any, convert: Callable[..., Any]) -> Any:
    """A stand-in for a type of number, which also serves in ``isinstance`` and as a ``dtype``."""

    class Converter(type):
        dtype = np.dtype(real)

        def __call__(cls, *given: Any) -> Any:
            found = convert(*given) if any(map(is_symbol, given)) else real(*given)
            return _TYPES.get(found, found) if real is type else found

        def __instancecheck__(cls, instance: Any) -> bool:
            return isinstance(instance, real)

        def __getattr__(cls, name: str) -> Any:
            return getattr(real, name)

    return Converter(real.__name__, (), {})


def _as_float(value: Any) -> Any:
    return (
        (value.item() if value.rank == 3 and value.size == 1 else value) * 1.0
        if value.rank == 3
        else value.astype(float)
    )


def _as_int(value: Any) -> Any:
    return np.trunc(value * 1.0) if value.varies or value.size > 1 else int(value)


_TYPES = {
    float: _converter(float, _as_float),
    np.float64: _converter(np.float64, _as_float),
    int: _converter(int, _as_int),
    complex: _converter(complex, lambda real, imag=0.0: real + 1j * imag),
}

_TYPES[type] = _converter(
    type,
    lambda value: (
        np.ndarray if value.ndim and not value.graph.watch.per_point else _TYPES[np.float64]
    ),
)

_SAME_NAME = """exp exp2 expm1 log2 log10 log1p sqrt cbrt sin cos tan sinh cosh tanh hypot erf erfc
gamma fabs floor ceil trunc copysign fmod isnan isinf isfinite degrees radians"""
_MATH = {
    **{name: name for name in _SAME_NAME.split()},
    **{f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    "pow": "power",
    "lgamma": "gammaln",
}  # fmt: skip


def _elementwise(name: str, kind: Any, _: Arrays, *operands: Any) -> Any:
    if len(operands) > 2:
        raise TypeError
    return dispatch(name, [each * kind(1) for each in operands])


def _log(kind: Any, _: Arrays, x: Any, base: Any = None) -> Any:
    return np.log(x * kind(1)) if base is None else np.log(x * kind(1)) / np.log(base)


_RULES: dict[Any, Rule] = {
    math.factorial: lambda _, n: dispatch("gamma", [n + 1.0]),
    math.isclose: lambda _, a, b, rel_tol=1e-9, abs_tol=0.0: (
        abs(a - b) <= np.maximum(rel_tol * np.maximum(abs(a), abs(b)), abs_tol)
    ),
    np.array: _array,
    **dict.fromkeys(
        [np.asarray, np.asanyarray, np.ascontiguousarray], functools.partial(_array, copy=False)
    ),
}
_REDUCTIONS: dict[Any, Rule] = {
    max: _extreme(lambda a, b: np.where(b > a, b, a), np.max),
    min: _extreme(lambda a, b: np.where(b < a, b, a), np.min),
    sum: _sum,
    math.fsum: _sum,
    math.prod: lambda _, items: functools.reduce(operator.mul, items),
}
_LOOPS: dict[Any, Rule] = {range: _range, enumerate: _enumerate, zip: _zip, np.fromiter: _fromiter}
_FILLS = {
    **dict.fromkeys([np.zeros, np.zeros_like, np.empty, np.empty_like], 0.0),
    **dict.fromkeys([np.ones, np.ones_like], 1.0),
    **dict.fromkeys([np.full, np.full_like]),
}


def stand_in(arrays: Arrays, real: Any, library: str) -> Any:
    name = getattr(real, "__name__", "")
    if (
        library.partition(".")[0] not in ("builtins", "cmath", "math", "numba", "numpy")
        or not real.__hash__
    ):
        return real
    real = builtins.range if name == "prange" else real
    if real in _TYPES:
        return _TYPES[real]
    if real in _LOOPS:
        return functools.partial(_LOOPS[real], arrays)
    if real in _FILLS:
        return _filled(arrays, real, _FILLS[real])
    if real in _REDUCTIONS:
        return _with_list(arrays, _REDUCTIONS[real], real)
    if real in _RULES:
        return bound(arrays, _RULES[real], real, holds_symbol)
    if library in ("math", "cmath") and name in (*_MATH, "log"):
        rule = _log if name == "log" else functools.partial(_elementwise, _MATH[name])
        return bound(
            arrays,
            functools.partial(rule, float if library == "math" else complex),
            real,
            holds_symbol,
        )
    return (
        functools.partial(_on_lists, arrays, real)
        if real in arrays.rules and type(real) is not np.ufunc
        else real
    )


class Joiner:
    """Stands for ``np.r_`` or ``np.c_``."""

    def __init__(self, arrays: Arrays, real: Any) -> None:
        self.arrays, self.real = arrays, real

    def __getitem__(self, parts: Any) -> Any:
        if not varies(parts):
            return self.real[concrete(parts)]
        return self.arrays.call(np.hstack if self.real is np.r_ else np.column_stack, [parts], {})


def _on_lists(arrays: Arrays, function: Any, *arguments: Any, **options: Any) -> Any:
    """NumPy does not look for stand-ins inside a list."""
    arguments = tuple(unlisted(arrays, each) for each in arguments)
    if any(not is_symbol(each) and varies(each) for each in arguments):
        return arrays.call(function, arguments, options)
    return function(*arguments, **options)
