"""Products, convolutions, Fourier transforms and linear systems, which NumPy itself computes."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from talweg.graph.arrays.layout import MOST_UNROLLED, Shape
from talweg.graph.arrays.traced import Arrays
from talweg.graph.complex import Complex
from talweg.graph.nodes import Node
from talweg.graph.operators import Multilinear
from talweg.graph.symbols import concrete, varies


class _OnColumns:
    """A function of arrays as one of columns, which hold the imaginary parts after the real."""

    def __init__(
        self, function: Callable[..., Any], shapes: Sequence[Shape | None], known: Sequence[Any]
    ) -> None:
        self.function, self.shapes, self.known = function, shapes, known

    def __call__(self, *columns: Any) -> Any:
        rest, operands = iter(columns), list(self.known)
        for j, shape in enumerate(self.shapes):
            if shape is not None:
                column, size = next(rest), math.prod(shape)
                column = column if len(column) == size else column[:size] + 1j * column[size:]
                operands[j] = column.reshape(shape)
        found = self.function(*operands).ravel()
        return np.concatenate((found.real, found.imag)) if found.dtype.kind == "c" else found


def _packed(arrays: Arrays, operand: Any) -> Node:
    column, graph = arrays.flat(operand), arrays.graph
    if type(column) is Complex:
        return graph.join([column.real, column.imag], graph.axis_for(2 * column.shape[0]))
    return graph.stored(column, column.axis)


def multilinear(
    arrays: Arrays,
    operands: Sequence[Any],
    function: Callable[..., Any],
    *transposes: Callable[..., Any],
) -> Any:
    """A function that is linear in each operand. ``transposes`` are those of `Multilinear`."""
    moving = [j for j, each in enumerate(operands) if varies(each)]
    known = [None if j in moving else np.array(concrete(each)) for j, each in enumerate(operands)]
    if not moving:
        return function(*known)
    graph, traced = arrays.graph, {j: arrays.of(operands[j]) for j in moving}
    like = np.asarray(
        function(
            *(
                np.ones(traced[j].shape, np.result_type(traced[j].dtype, float))
                if j in traced
                else each
                for j, each in enumerate(known)
            )
        )
    )
    if like.dtype not in (float, complex):
        raise graph.refusal()
    shapes = [traced[j].shape if j in traced else None for j in range(len(operands))]
    columns, variants = (
        [_packed(arrays, each) for each in traced.values()],
        [_OnColumns(function, shapes, known)],
    )
    if transposes and like.dtype == float:
        variants += [
            _OnColumns(transposes[j], [*shapes[:j], like.shape, *shapes[j + 1 :]], known)
            for j in moving
        ]
    callee = graph.callee(Multilinear([column.size for column in columns], *variants))
    axis = graph.axis_for(like.size * (1 + (like.dtype == complex)))
    found: Any = graph.structural("multilinear", (axis, 0), axis, callee, *columns)
    if like.dtype == complex:
        half = graph.axis_for(like.size)
        found = Complex(graph, (graph.window(found, 0, half), graph.window(found, like.size, half)))
    return arrays.shaped(found, like.shape)


def linear_rule(function: Callable[..., Any]) -> Callable[..., Any]:
    """The rule for a function that is linear in its first argument."""

    def rule(arrays: Arrays, first: Any, *rest: Any, **options: Any) -> Any:
        rest, options = concrete(rest), {key: concrete(each) for key, each in options.items()}
        if np.any(function(np.zeros(arrays.of(first).shape), *rest, **options)):
            raise TypeError  # an option adds a constant
        return multilinear(arrays, [first], lambda a: function(a, *rest, **options))

    return rule


def solved(
    arrays: Arrays, a: Any, b: Any, solve: Callable[..., Any], product: Callable[..., Any]
) -> Any:
    """``solve(a, b)``, which is the x of the shape of b for which ``product(a, x)`` is b."""
    if not varies(a):
        return multilinear(arrays, [a, b], solve)
    graph, (a, b) = arrays.graph, map(arrays.of, (a, b))
    if complex in (a.dtype, b.dtype):
        raise graph.refusal()
    callees = (
        graph.callee(
            Multilinear((a.size, b.size), _OnColumns(each, (a.shape, b.shape), (None, None)))
        )
        for each in (solve, product)
    )
    columns = _packed(arrays, a), _packed(arrays, b)
    axis = columns[1].axis
    return arrays.shaped(graph.structural("solved", axis, axis, *callees, *columns), b.shape)


def _matmul(arrays: Arrays, a: Any, b: Any) -> Any:
    """Short products and few long ones are fused with their factors. BLAS does the rest."""
    a, b = (
        each if type(each) is np.ndarray and each.dtype != object else arrays.of(each)
        for each in (a, b)
    )
    if not (0 < a.ndim <= 2 and 0 < b.ndim <= 2) or a.shape[-1] != b.shape[0]:
        raise arrays.graph.refusal()
    inner = b.shape[0]
    if a.size * b.size // inner**2 <= MOST_UNROLLED:
        terms = arrays.compute("multiply", [a[..., None] if b.ndim == 2 else a, b])
        return arrays.call(np.sum, [terms, -b.ndim], {})
    if inner <= MOST_UNROLLED:
        left = a[..., None] if a.ndim == b.ndim == 2 else a
        return sum(left[:, j] * b[j] if a.ndim == 2 else a[j] * b[j] for j in range(inner))
    return multilinear(
        arrays,
        [a, b],
        np.matmul,
        lambda c, b: c @ b.T if b.ndim == 2 else np.multiply.outer(c, b),
        lambda a, c: a.T @ c if a.ndim == 2 else np.multiply.outer(a, c),
    )


def _dot(arrays: Arrays, a: Any, b: Any) -> Any:
    is_scaling = not (arrays.of(a).ndim if varies(a) else np.ndim(a)) or not (
        arrays.of(b).ndim if varies(b) else np.ndim(b)
    )
    return arrays.compute("multiply", [a, b]) if is_scaling else _matmul(arrays, a, b)


def _outer(arrays: Arrays, a: Any, b: Any) -> Any:
    a, b = (
        np.ravel(arrays.of(each) if varies(each) or type(each) is Node else each) for each in (a, b)
    )
    return a[:, None] * b


def _einsum(arrays: Arrays, subscripts: str, *operands: Any, optimize: Any = False) -> Any:
    return multilinear(
        arrays, operands, functools.partial(np.einsum, subscripts, optimize=optimize)
    )


def _convolve(arrays: Arrays, a: Any, v: Any, mode: str = "full") -> Any:
    lengths = len(a), len(v)

    def transposed(other: Any, result: Any) -> Any:
        cut = sum(lengths) - 1 - len(result)
        return np.correlate(np.pad(result, (cut // 2, cut - cut // 2)), other, "valid")

    function = functools.partial(np.convolve, mode=mode)
    return multilinear(arrays, [a, v], function, lambda c, v: transposed(v, c), transposed)


def _solve(arrays: Arrays, a: Any, b: Any) -> Any:
    return solved(arrays, a, b, np.linalg.solve, np.matmul)


class _Unavailable:
    """A part of a result that the trace does not have."""

    def __init__(self, graph: Any) -> None:
        self.graph = graph

    def _refuse(self, *_: Any) -> Any:
        raise self.graph.refusal()

    __getattr__ = __bool__ = __eq__ = __ne__ = __len__ = __getitem__ = __array__ = _refuse


def _lstsq(arrays: Arrays, a: Any, b: Any, rcond: float | None = None) -> Any:
    """By the normal equations, with the step of refinement that gives back the digits they lose."""
    a = arrays.of(a) if varies(a) else np.asarray(a)
    if a.shape[0] < a.shape[1] or (rcond or 0.0) > 1e-10:
        raise TypeError
    normal = a.T @ a
    x = _solve(arrays, normal, _matmul(arrays, a.T, b))
    x = x + _solve(arrays, normal, _matmul(arrays, a.T, b - _matmul(arrays, a, x)))
    return x, *[_Unavailable(arrays.graph)] * 3


_FOURIER = "fft ifft rfft irfft fft2 ifft2 rfft2 irfft2"

RULES: dict[Any, Callable[..., Any]] = {
    np.matmul: _matmul,
    np.dot: _dot,
    np.outer: _outer,
    np.einsum: _einsum,
    np.convolve: _convolve,
    np.correlate: lambda arrays, a, v, mode="valid": multilinear(
        arrays, [a, v], functools.partial(np.correlate, mode=mode)
    ),
    np.linalg.solve: _solve,
    np.linalg.inv: lambda arrays, a: _solve(arrays, a, np.eye(len(a))),
    np.linalg.lstsq: _lstsq,
    np.gradient: linear_rule(np.gradient),
    **{getattr(np.fft, name): linear_rule(getattr(np.fft, name)) for name in _FOURIER.split()},
}
