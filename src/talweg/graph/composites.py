"""NumPy functions that are written in the operations of the table, and so need no row."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from talweg.graph.tape import UntraceableError

# Up to this exponent, repeated multiplication stays within a few units in the last place.
_LARGEST_WHOLE_POWER = 16


def power(base: Any, exponent: Any) -> Any:
    """Whole and half exponents become products and a root, which are faster than ``pow``."""
    if not isinstance(exponent, int | float | np.integer | np.floating):
        if isinstance(base, int | float) and base == math.e:
            return np.exp(exponent)
        graph = getattr(base, "graph", None) or exponent.graph
        return graph.apply("power", base, exponent)
    if not abs(exponent) <= _LARGEST_WHOLE_POWER or (2 * exponent) % 1:
        return base.graph.apply("power", base, exponent)
    if exponent == 0:
        return base.graph.spread(1.0, base.axis)
    if exponent < 0:
        return np.reciprocal(power(base, -exponent))
    if exponent == 0.5:
        return np.sqrt(base)
    if exponent % 1:
        return power(base, exponent - 0.5) * np.sqrt(base)
    if exponent == 1:
        return +base
    even = np.square(power(base, exponent // 2))
    return even * base if exponent % 2 else even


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


def _polyval(p: Any, x: Any) -> Any:
    value, *rest = p
    for coefficient in rest:
        value = value * x + coefficient
    return value if rest else value + 0 * x


def _logaddexp(a: Any, b: Any) -> Any:
    high, low = np.where(a >= b, a, b), np.where(a >= b, b, a)
    return high + np.log1p(np.exp(np.where((a == b) & np.isinf(a), 0.0, low - high)))


def _select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = np.where(condition, choice, default)
    return default


def _full_like(a: Any, fill_value: Any, dtype: Any = None) -> Any:
    if np.dtype(dtype) != np.float64 or (dtype is None and a.logical):
        raise UntraceableError
    return a.graph.spread(fill_value, a.axis)


def _nan_to_num(x: Any, *, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    largest = np.finfo(float).max
    high, low = largest if posinf is None else posinf, -largest if neginf is None else neginf
    return _select([x != x, x == math.inf, x == -math.inf], [nan, high, low], x)


COMPOSITES: dict[str, Callable[..., Any]] = {
    "power": power,
    "float_power": power,
    "positive": lambda a: +a,
    "fabs": lambda a: abs(a),
    "maximum": _maximum,
    "minimum": _minimum,
    "fmax": lambda a, b: np.where((a >= b) | (b != b), a, b),
    "fmin": lambda a, b: np.where((a <= b) | (b != b), a, b),
    "clip": _clip,
    "heaviside": _heaviside,
    "floor_divide": lambda a, b: np.rint((a - a % b) / b),
    "sinc": _sinc,
    "polyval": _polyval,
    "logaddexp": _logaddexp,
    "deg2rad": lambda a: a * (math.pi / 180),
    "radians": lambda a: a * (math.pi / 180),
    "rad2deg": lambda a: a * (180 / math.pi),
    "degrees": lambda a: a * (180 / math.pi),
    "isnan": lambda a: a != a,
    "isinf": lambda a: abs(a) == math.inf,
    "isfinite": lambda a: abs(a) < math.inf,
    "logical_not": lambda a: a == 0,
    "select": _select,
    "nan_to_num": _nan_to_num,
    "full_like": _full_like,
    "zeros_like": lambda a, dtype=None: _full_like(a, 0.0, dtype),
    "empty_like": lambda a, dtype=None: _full_like(a, 0.0, dtype),
    "ones_like": lambda a, dtype=None: _full_like(a, 1.0, dtype),
    "copy": lambda a: +a,
    "ravel": lambda a: a.ravel(),
    "shape": lambda a: a.shape,
    "ndim": lambda a: a.ndim,
    "size": lambda a: a.size,
}
