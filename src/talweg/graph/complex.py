"""Complex numbers in a trace, as pairs of real nodes."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from talweg.graph.composites import LARGEST_WHOLE_POWER, faddeeva, whole_power
from talweg.graph.symbols import Symbol

Parts = tuple[Any, Any]
"""A real and an imaginary part. Each is a node, or a float while it is a plain constant."""


class Complex(Symbol):
    """A complex scalar or column."""

    __slots__ = ("graph", "parts")
    rank = 1

    def __init__(self, graph: Any, parts: Parts) -> None:
        self.graph = graph
        self.parts: list[Any] = [
            np.float64(p) if _is_constant(p) else graph.lift(p).as_number() for p in parts
        ]

    @property
    def axis(self) -> int:
        return max(0 if _is_constant(part) else int(part.axis) for part in self.parts)

    @property
    def shape(self) -> tuple[int, ...]:
        return (self.graph.lengths[self.axis],) if self.axis else ()

    @property
    def dtype(self) -> Any:
        return np.dtype(complex)

    @property
    def varies(self) -> bool:
        return any(not _is_constant(part) and part.varies for part in self.parts)

    @property
    def real(self) -> Any:
        return self._view(0)

    @property
    def imag(self) -> Any:
        return self._view(1)

    def _view(self, position: int) -> Any:
        """The part itself and not a copy, since writing to either changes both."""
        if _is_constant(self.parts[position]) or self.parts[position].axis != self.axis:
            self.parts[position] = self.graph.spread(self.parts[position], self.axis)
        return self.parts[position]

    def compute(self, name: str, operands: Sequence[Any]) -> Any:
        if self.broadcasts(operands):
            return self.graph.watch.arrays.compute(name, operands)
        return complex_result(self.graph, name, operands)

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        return +self if np.dtype(dtype) == complex else self.lent().astype(dtype)

    def __len__(self) -> int:
        return self.shape[0]

    def lent(self) -> Any:
        value = np.empty(self.shape, complex)
        value.real, value.imag = self.real.value, self.imag.value
        value.flags.writeable = False
        return (
            self.graph.watch.lend(value, self.real.index, self.imag.index)
            if self.axis
            else value[()]
        )

    def overwritten(self, result: Any) -> Self:
        real, imag = Complex(self.graph, parts_of(self.graph, result)).parts
        self.real.overwritten(real)
        self.imag.overwritten(imag)
        return self


def is_complex(value: Any) -> bool:
    kind = type(value)
    return kind is Complex or (not issubclass(kind, Symbol) and np.iscomplexobj(value))


def complex_result(graph: Any, name: str, operands: Sequence[Any]) -> Any:
    """Apply an elementwise function to operands of which some are complex."""
    if name == "where" and not is_complex(operands[0]):
        choices = zip(*(parts_of(graph, choice) for choice in operands[1:]), strict=True)
        return Complex(graph, tuple(graph.apply(name, operands[0], *pair) for pair in choices))
    if name not in RULES:
        raise graph.refusal()
    result = RULES[name](*(parts_of(graph, operand) for operand in operands))
    return Complex(graph, result) if type(result) is tuple else result


def parts_of(graph: Any, value: Any) -> Parts:
    if type(value) is Complex:
        return value.parts[0], value.parts[1]
    parts = (np.real(value), np.imag(value)) if is_complex(value) else (value, 0.0)
    if hasattr(value, "units"):
        raise graph.refusal()
    real, imag = (np.float64(p) if _is_constant(p) else graph.lift(p).as_number() for p in parts)
    return real, imag


def _is_constant(part: Any) -> bool:
    return issubclass(type(part), float | int | np.floating | np.integer)


def _is_zero(part: Any) -> bool:
    return _is_constant(part) and part == 0


def _plus(a: Any, b: Any) -> Any:
    return b if _is_zero(a) else a if _is_zero(b) else a + b


def _times(a: Any, b: Any) -> Any:
    """A constant zero stays one, so that ``1j * x`` costs nothing."""
    return 0.0 if _is_zero(a) or _is_zero(b) else a * b


def _add(z: Parts, w: Parts) -> Parts:
    # Adding zero turns -0 into 0, which decides the side of a branch cut.
    return _plus(z[0], w[0]), z[1] + w[1]


def _subtract(z: Parts, w: Parts) -> Parts:
    return _add(z, (-w[0], -w[1]))


def _multiply(z: Parts, w: Parts) -> Parts:
    (a, b), (c, d) = z, w
    real = _plus(_times(a, c), -_times(b, d))
    if (_is_zero(a) or _is_zero(d)) and (_is_zero(b) or _is_zero(c)):
        return real, a * d + b * c  # a zero, but with the sign that NumPy gives it
    return real, _plus(_times(a, d), _times(b, c))


def _divide(z: Parts, w: Parts) -> Parts:
    c, d = w
    if _is_zero(c):
        return _multiply(z, (0.0, np.divide(-1.0, d)))
    size = c * c + d * d
    return _multiply(z, (c / size, -d / size))


def _polar(length: Any, angle: Any) -> Parts:
    return length * np.cos(angle), length * np.sin(angle)


def _exp(z: Parts) -> Parts:
    return _polar(np.exp(z[0]), z[1])


def _log(z: Parts) -> Parts:
    return np.log(np.hypot(*z)), np.arctan2(z[1], z[0])


def _sqrt(z: Parts) -> Parts:
    """The larger part first, since the other would cancel."""
    a, b = z
    larger = np.sqrt(0.5 * (np.hypot(a, b) + np.where(a >= 0, a, -a)))
    smaller, sign = np.where(larger == 0, 0.0, 0.5 * b / larger), np.copysign(1.0, b)
    return np.where(a >= 0, larger, sign * smaller), np.where(a >= 0, smaller, sign * larger)


def _power(z: Parts, w: Parts) -> Parts:
    if not _is_zero(w[1]):
        return _exp(_multiply(w, _log(z)))
    exponent = w[0]
    if _is_constant(exponent) and exponent == 0.5:
        return _sqrt(z)
    if _is_constant(exponent) and 0 < abs(exponent) <= LARGEST_WHOLE_POWER and exponent % 1 == 0:
        raised = whole_power(z, int(abs(exponent)), _multiply)
        return raised if exponent > 0 else _divide((1.0, 0.0), raised)
    return _polar(np.power(np.hypot(*z), exponent), exponent * np.arctan2(z[1], z[0]))


def _tanh(z: Parts) -> Parts:
    """In a form that neither overflows nor cancels."""
    real, sine, cosine = np.tanh(z[0]), np.sin(z[1]), np.cos(z[1])
    size = cosine**2 + (real * sine) ** 2
    return real / size, sine * cosine * (1 / np.cosh(z[0])) ** 2 / size


def _tan(z: Parts) -> Parts:
    return _tanh(z[::-1])[::-1]


def _wofz(z: Parts) -> Parts:
    return faddeeva("real", *z), faddeeva("imag", *z)


def _erfc(z: Parts) -> Parts:
    """From the right half plane, where neither factor overflows before the result does."""
    sign = np.where(z[0] < 0, -1.0, 1.0)
    a, b = sign * z[0], sign * z[1]
    real, imag = _multiply(_exp(((b - a) * (b + a), -2 * a * b)), _wofz((-b, a)))
    return 1 - sign + sign * real, sign * imag


RULES: dict[str, Callable[..., Any]] = {
    "add": _add,
    "subtract": _subtract,
    "multiply": _multiply,
    "divide": _divide,
    "power": _power,
    "positive": lambda z: z,
    "negative": lambda z: (-z[0], -z[1]),
    "conjugate": lambda z: (z[0], -z[1]),
    "reciprocal": lambda z: _divide((1.0, 0.0), z),
    "square": lambda z: _multiply(z, z),
    "absolute": lambda z: np.hypot(*z),
    "sqrt": _sqrt,
    "exp": _exp,
    "log": _log,
    "log10": lambda z: tuple(part / math.log(10) for part in _log(z)),
    "sin": lambda z: (np.sin(z[0]) * np.cosh(z[1]), np.cos(z[0]) * np.sinh(z[1])),
    "cos": lambda z: (np.cos(z[0]) * np.cosh(z[1]), -np.sin(z[0]) * np.sinh(z[1])),
    "tan": _tan,
    "sinh": lambda z: (np.sinh(z[0]) * np.cos(z[1]), np.cosh(z[0]) * np.sin(z[1])),
    "cosh": lambda z: (np.cosh(z[0]) * np.cos(z[1]), np.sinh(z[0]) * np.sin(z[1])),
    "tanh": _tanh,
    "erf": lambda z: _subtract((1.0, 0.0), _erfc(z)),
    "erfc": _erfc,
    "erfcx": lambda z: _wofz((-z[1], z[0])),
    "wofz": _wofz,
}
"""The functions that take complex operands, by NumPy's or SciPy's name."""
