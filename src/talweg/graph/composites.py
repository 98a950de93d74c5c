"""NumPy functions that are written in the operations of the table, and so need no row."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from talweg.graph import voigt

# Up to this exponent, repeated multiplication stays within a few units in the last place.
LARGEST_WHOLE_POWER = 16

_NUMBERS = int | float | np.integer | np.floating


def power(base: Any, exponent: Any) -> Any:
    """Whole and half exponents become products and a root, which are faster than ``pow``."""
    if not issubclass(type(exponent), _NUMBERS):
        if issubclass(type(base), float) and base == math.e:
            return np.exp(exponent)
        return _graph_of(base, exponent).apply("power", base, exponent)
    graph = base.graph
    if not abs(exponent) <= LARGEST_WHOLE_POWER or (2 * exponent) % 1:
        return graph.apply("power", base, exponent)
    if exponent == 2:
        return graph.apply("square", base)
    if exponent == 0:
        return graph.spread(1.0, base.axis)
    if exponent < 0:
        return graph.apply("reciprocal", power(base, -exponent))
    if exponent == 0.5:
        return graph.apply("sqrt", base)
    whole = whole_power(base.as_number(), int(exponent), operator.mul)
    return whole * graph.apply("sqrt", base) if exponent % 1 else whole


def whole_power(base: Any, exponent: int, multiply: Callable[[Any, Any], Any]) -> Any:
    """By repeated squaring, for an exponent from 1 up."""
    if exponent == 1:
        return base
    half = whole_power(base, exponent // 2, multiply)
    return multiply(multiply(half, half), base) if exponent % 2 else multiply(half, half)


def _graph_of(*operands: Any) -> Any:
    return next(operand.graph for operand in operands if hasattr(operand, "graph"))


def faddeeva(part: str, x: Any, y: Any) -> Any:
    """The real or imaginary part of w(x + iy), which is a Voigt profile of variance 1/2."""
    profile = _graph_of(x, y).apply(voigt.row_name(0, part), x, math.sqrt(0.5), y)
    return math.sqrt(math.pi) * profile


def _maximum(a: Any, b: Any) -> Any:
    return np.where((a >= b) | (a != a), a, b)


def _minimum(a: Any, b: Any) -> Any:
    return np.where((a <= b) | (a != a), a, b)


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    raised = +a if low is None else np.maximum(a, low)
    return raised if high is None else np.minimum(raised, high)


def _heaviside(a: Any, at_zero: Any) -> Any:
    return np.where(a == 0, at_zero, np.where(a < 0, 0.0, np.sign(a)))


def _sinc(x: Any) -> Any:
    # Near zero the quotient's derivatives cancel, so there the Taylor series stands in.
    angle = math.pi * x
    series = [(-1) ** k / math.factorial(2 * k + 1) for k in range(5, -1, -1)]
    return np.where(abs(angle) < 0.1, _polyval(series, angle * angle), np.sin(angle) / angle)


def _exprel(x: Any) -> Any:
    series = [1 / math.factorial(k) for k in range(11, 0, -1)]  # for the same reason
    quotient = np.where(x == math.inf, x, np.expm1(x) / x)
    return np.where(abs(x) < 0.1, _polyval(series, x), quotient)


def _polyval(p: Any, x: Any) -> Any:
    value, *rest = p
    for coefficient in rest:
        value = value * x + coefficient
    return value if rest else value + 0 * x


def _logaddexp(a: Any, b: Any) -> Any:
    high, low = np.where(a >= b, a, b), np.where(a >= b, b, a)
    return high + np.log1p(np.exp(np.where((a == b) & np.isinf(a), 0.0, low - high)))


def _gamma_sign(a: Any) -> Any:
    return np.where((a < 0) & (np.floor(a) % 2 == 1), -1.0, 1.0)


def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = np.where(condition, choice, default)
    return default


def _piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Any:
    conditions = list(condlist) if type(condlist) in (list, tuple) else [condlist]
    if len(funclist) == len(conditions) + 1:
        conditions.append(~functools.reduce(operator.or_, conditions))
    if not hasattr(x, "graph"):
        x = _graph_of(*conditions).lift(x)
    y = _full_like(x, 0.0)
    for condition, piece in zip(conditions, funclist, strict=True):
        y[condition] = piece(x[condition], *args, **kw) if callable(piece) else piece
    return y


def _full_like(a: Any, fill_value: Any, dtype: Any = None) -> Any:
    if a.rank == 3:
        return a.arrays.call(np.full, (a.shape, fill_value, dtype or a.dtype), {})
    kind = a.dtype if dtype is None else np.dtype(dtype)
    if dtype is None and a.real.may_be_integer:
        raise a.graph.refusal()  # the real array would truncate what is written to it
    if kind not in (np.float64, np.complex128):
        raise TypeError
    column = a.graph.spread(0.0, len(a.shape) and a.real.axis).astype(kind)
    return column.overwritten(fill_value) if column.axis else column + fill_value


def _unchanged(a: Any, axes: None = None) -> Any:
    """For a function that leaves a column as it is."""
    if a.rank > 1 or a.size == 1 or axes is not None:
        raise TypeError
    return a


def _reshape(a: Any, shape: Any) -> Any:
    if shape not in (-1, (-1,), a.size, (a.size,)):
        raise TypeError
    return _unchanged(a)


def _angle(z: Any, deg: bool = False) -> Any:
    angle = np.arctan2(z.imag, z.real)
    return np.degrees(angle) if deg else angle


def _nan_to_num(x: Any, *, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    largest = np.finfo(float).max
    high, low = largest if posinf is None else posinf, -largest if neginf is None else neginf
    return _select([x != x, x == math.inf, x == -math.inf], [nan, high, low], x)


COMPOSITES: dict[str, Callable[..., Any]] = {
    "power": power,
    "float_power": power,
    "exp10": lambda a: power(10.0, a),
    "positive": lambda a: +a,
    "conjugate": lambda a: +a,
    "fabs": lambda a: abs(a),
    "maximum": _maximum,
    "minimum": _minimum,
    "fmax": lambda a, b: np.where((a >= b) | (b != b), a, b),
    "fmin": lambda a, b: np.where((a <= b) | (b != b), a, b),
    "heaviside": _heaviside,
    "floor_divide": lambda a, b: np.rint(np.where(b == 0, a, a - a % b) / b),
    "fmod": lambda a, b: np.copysign(np.abs(a) % np.abs(b), a),
    "logaddexp": _logaddexp,
    "deg2rad": lambda a: a * (math.pi / 180),
    "radians": lambda a: a * (math.pi / 180),
    "rad2deg": lambda a: a * (180 / math.pi),
    "degrees": lambda a: a * (180 / math.pi),
    "isnan": lambda a: a != a,
    "isinf": lambda a: abs(a) == math.inf,
    "isfinite": lambda a: abs(a) < math.inf,
    "logical_not": lambda a: a == 0,
    "xlog1py": lambda a, b: np.where((a == 0) & (b <= -1), 0.0, a * np.log1p(b)),
    "beta": lambda a, b: (
        _gamma_sign(a)
        * _gamma_sign(b)
        * _gamma_sign(a + b)
        * np.exp(_graph_of(a, b).apply("betaln", a, b))
    ),
    "log_expit": lambda a: -_logaddexp(0.0, -a),
    "ellipk": lambda m: math.pi / 2 * m.graph.apply("hyp2f1", 0.5, 0.5, 1.0, m),
    "ellipe": lambda m: math.pi / 2 * m.graph.apply("hyp2f1", -0.5, 0.5, 1.0, m),
    "exprel": _exprel,
    "erfi": lambda a: np.exp(a * a) * faddeeva("imag", a, 0.0),
    "dawsn": lambda a: (math.sqrt(math.pi) / 2) * faddeeva("imag", a, 0.0),
}
"""Ufuncs, by name."""

ARRAY_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "clip": _clip,
    "sinc": _sinc,
    "i0": lambda x: x.compute("i0", (x,)),
    "polyval": _polyval,
    "select": _select,
    "piecewise": _piecewise,
    "nan_to_num": _nan_to_num,
    "real": lambda val: val.real,
    "imag": lambda val: val.imag,
    "angle": _angle,
    "full_like": _full_like,
    "zeros_like": lambda a, dtype=None: _full_like(a, 0.0, dtype),
    "empty_like": lambda a, dtype=None: _full_like(a, 0.0, dtype),
    "ones_like": lambda a, dtype=None: _full_like(a, 1.0, dtype),
    "copy": lambda a: +a,
    "ravel": _unchanged,
    "reshape": _reshape,
    "squeeze": _unchanged,
    "atleast_1d": _unchanged,
    "transpose": _unchanged,
    "shape": lambda a: a.shape,
    "ndim": lambda a: len(a.shape),
    "size": lambda a: math.prod(a.shape),
}
"""Other functions of NumPy, by name. One that raises ``TypeError`` is left to NumPy itself."""
