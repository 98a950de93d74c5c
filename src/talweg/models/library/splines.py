"""Stand-ins for SciPy's interpolators of one variable, as piecewise polynomials."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import interpolate

from talweg.graph.arrays import interpolation
from talweg.graph.arrays.traced import Arrays
from talweg.graph.symbols import concrete, holds_symbol, varies
from talweg.models.library.language import bound, from_table

_DEGREES = {"slinear": 1, "quadratic": 2, "cubic": 3}
_MOST_FITTED_VALUES = 500  # a choice: their coefficients are a dense matrix

Outside = tuple[Any, Any] | None
"""The values below and above the knots, or None to continue the outer pieces."""


def _pieces(spline: Any, breaks: Any, degree: int) -> Any:
    """The Taylor coefficients (degree + 1, intervals, ...) of a spline, highest power first."""
    if isinstance(spline, interpolate.PPoly):
        return spline.c
    return np.array([spline(breaks[:-1], k) / math.factorial(k) for k in range(degree, -1, -1)])


def _curve(arrays: Arrays, breaks: Any, pieces: Any, outside: Outside) -> Callable[[Any], Any]:
    def at(x: Any) -> Any:
        x = x if varies(x) else np.asarray(concrete(x), float)
        inner = breaks[1:-1] if len(breaks) > 2 else np.array([math.inf])
        value = interpolation.piecewise_polynomial(arrays, x, inner, breaks[:-1], list(pieces))
        return _limited(x, breaks[0], breaks[-1], outside, value)

    return at


def _limited(x: Any, low: Any, high: Any, outside: Outside, value: Any) -> Any:
    return (
        value
        if outside is None
        else np.where(x < low, outside[0], np.where(x > high, outside[1], value))
    )


def _of_object(arrays: Arrays, real: Any) -> Callable[[Any], Any]:
    """The function of an interpolator that was made of numbers."""
    none: Outside = (math.nan, math.nan)
    if isinstance(real, interpolate.interp1d):
        spline, kind = getattr(real, "_spline", None), real._kind
        kind = "linear" if kind == "linear" else spline.k if spline else kind
        return _interp1d(  # type: ignore[no-any-return]
            arrays, real.x, real.y, kind, bounds_error=real.bounds_error, fill_value=real.fill_value
        )
    if isinstance(real, interpolate.UnivariateSpline):
        spline = interpolate.BSpline(*real._eval_args)
        ends = spline(real.get_knots()[[0, -1]])
        outside = [None, (0.0, 0.0), none, tuple(ends)][real.ext]
    else:
        spline, outside = real, None if real.extrapolate else none
    if spline.extrapolate == "periodic" or spline.c.dtype != float:
        raise TypeError
    is_basis = isinstance(spline, interpolate.BSpline)
    breaks = np.unique(spline.t[spline.k : -spline.k or None]) if is_basis else spline.x
    if (pieces := _pieces(spline, breaks, spline.k if is_basis else 0)).ndim != 2 or breaks[
        0
    ] > breaks[-1]:
        raise TypeError
    return _curve(arrays, breaks, pieces, outside)


def _through(
    arrays: Arrays, x: Any, y: Any, make: Callable[..., Any], degree: int, outside: Outside
) -> Any:
    """A spline through values that may be fitted, in which its coefficients are linear."""
    x = np.asarray(concrete(x), float)
    if arrays.of(y).shape != x.shape or (varies(y) and len(x) > _MOST_FITTED_VALUES):
        raise TypeError
    spline = make(x, np.eye(len(x)) if varies(y) else concrete(y))
    breaks = np.unique(spline.t) if isinstance(spline, interpolate.BSpline) else x
    pieces = _pieces(spline, breaks, degree)
    return _curve(
        arrays, breaks, [each @ arrays.of(y) for each in pieces] if varies(y) else pieces, outside
    )


def _interp1d(
    arrays: Arrays,
    x: Any,
    y: Any,
    kind: Any = "linear",
    *,
    bounds_error: Any = None,
    fill_value: Any = math.nan,
    assume_sorted: bool = False,
    copy: bool = True,
) -> Any:
    """A point beyond the ends, at which the real one may raise, gives NaN."""
    outside: Outside = fill_value if type(fill_value) is tuple else (fill_value, fill_value)
    if isinstance(fill_value, str):
        outside = None
    elif bounds_error or bounds_error is None:
        outside = math.nan, math.nan
    if not varies(x):
        order = np.argsort(x := np.asarray(concrete(x), float))
        x, y = x[order], arrays.of(y)[order] if varies(y) else np.asarray(concrete(y))[order]
    if kind != "linear":
        if type(degree := _DEGREES.get(kind, kind)) is not int or not degree:
            raise TypeError
        return _through(
            arrays, x, y, lambda x, y: interpolate.make_interp_spline(x, y, degree), degree, outside
        )

    def at(new: Any) -> Any:
        value = interpolation.interp(arrays, new, x, y)
        for end, near, beyond in (
            ((0, 1, np.minimum), (-1, -2, np.maximum)) if outside is None else ()
        ):
            value = value + (y[near] - y[end]) / (x[near] - x[end]) * beyond(new - x[end], 0.0)
        return _limited(new, x[0], x[-1], outside, value)

    return at


def _cubic(
    arrays: Arrays, x: Any, y: Any, *, bc_type: Any = "not-a-knot", extrapolate: Any = None
) -> Any:
    if bc_type not in ("not-a-knot", "natural", "clamped") or extrapolate == "periodic":
        raise TypeError
    outside = (math.nan, math.nan) if extrapolate is False else None
    return _through(
        arrays, x, y, lambda x, y: interpolate.CubicSpline(x, y, bc_type=bc_type), 3, outside
    )


def _basis(arrays: Arrays, x: Any, y: Any, k: int = 3) -> Any:
    return _through(arrays, x, y, lambda x, y: interpolate.make_interp_spline(x, y, k), k, None)


def _by_coefficients(arrays: Arrays, t: Any, c: Any, k: int) -> Any:
    t = np.asarray(concrete(t), float)
    breaks, c = np.unique(t[k : len(t) - k]), arrays.of(c)
    pieces = _pieces(interpolate.BSpline(t, np.eye(len(c)), k), breaks, k)
    return _curve(arrays, breaks, [each @ c for each in pieces], None)


def _splev(arrays: Arrays, x: Any, tck: Any) -> Any:
    if varies(tck):
        return _by_coefficients(arrays, *tck)(x)
    return _of_object(arrays, interpolate.BSpline(*tck))(x)


_MAKERS = {
    "interp1d": _interp1d,
    "CubicSpline": _cubic,
    "make_interp_spline": _basis,
    "InterpolatedUnivariateSpline": _basis,
    "BSpline": _by_coefficients,
}
_OF_NUMBERS = (
    "UnivariateSpline PchipInterpolator Akima1DInterpolator PPoly make_smoothing_spline make_splrep"
)
_KINDS = interpolate.interp1d, interpolate.UnivariateSpline, interpolate.BSpline, interpolate.PPoly


class _Interpolator:
    """A real interpolator, which can also be called at places that vary."""

    def __init__(self, arrays: Arrays, real: Any) -> None:
        self._real = real
        self._call = bound(
            arrays,
            lambda arrays, x: _of_object(arrays, real)(x),
            real,
            holds_symbol if arrays.graph.watch.per_point else varies,
        )

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self._call(*arguments, **options)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)


def stand_in(arrays: Arrays, real: Any) -> Any:
    name = getattr(real, "__name__", "")
    if isinstance(real, _KINDS):
        return _Interpolator(arrays, real)
    if name not in (*_MAKERS, *_OF_NUMBERS.split()):
        return from_table({"splev": _splev})(arrays, real)

    def refuse(*_: Any, **__: Any) -> Any:
        raise TypeError

    def make(*arguments: Any, **options: Any) -> Any:
        return _Interpolator(arrays, real(*arguments, **options))

    rule: Any = _MAKERS.get(name, refuse)
    return bound(arrays, rule, make)
