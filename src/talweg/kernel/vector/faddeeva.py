"""The Faddeeva function w(z), and the rows of the Voigt profile that rest on it."""

import functools
import math
import sys
from dataclasses import dataclass
from typing import Any

from talweg.graph import voigt
from talweg.kernel.ir import Value
from talweg.kernel.vector.exponential import exp
from talweg.kernel.vector.trigonometric import sine_and_cosine

# With nodes half a unit apart the rule's error is exp(-4 pi^2), and the first weight that is left
# out is exp(-6.5^2). Both are below rounding, and the nodes are exact in binary.
_NODES = 13


@dataclass(frozen=True)
class _Complex:
    real: Value
    imag: Value

    def __add__(self, other: Any) -> _Complex:
        if isinstance(other, float):
            return _Complex(self.real + other, self.imag)
        return _Complex(self.real + other.real, self.imag + other.imag)

    def __mul__(self, other: Any) -> _Complex:
        if not isinstance(other, _Complex | complex):
            return _Complex(self.real * other, self.imag * other)
        return _Complex(
            self.real.times_plus(other.real, -(self.imag * other.imag)),
            self.real.times_plus(other.imag, self.imag * other.real),
        )

    def __truediv__(self, other: _Complex) -> _Complex:
        return self * other.inverse()

    def inverse(self) -> _Complex:
        size = self.real.times_plus(self.real, self.imag * self.imag)
        return _Complex(self.real, -self.imag) * (1.0 / size)


def _turned(length: Value, angle: Value) -> _Complex:
    sine, cosine = sine_and_cosine(angle)
    return _Complex(cosine, sine) * length


def _faddeeva(x: Value, signed_y: Value) -> list[Value]:
    """The trapezoidal rule for w = (i / pi) int exp(-t^2) / (z - t) dt, corrected for its pole.

    This is the method of Al Azah and Chandler-Wilde (SIAM J. Numer. Anal. 59, 2021). Of two
    interleaved sets of nodes, each lane takes the one that lies further from x.
    """
    y, quarters = abs(signed_y), (4.0 * x).nearest()
    whole = (0.5 * quarters).nearest().differs(0.5 * quarters)
    real_square, imag_square = (x - y) * (x + y), 2.0 * x * y
    radius_squared = x.times_plus(x, y * y)
    real = imag = x.code.constant(0.0)
    for k in reversed(range(_NODES)):
        first, second = (k / 2) ** 2, (k / 2 + 0.25) ** 2
        node_squared = whole.choose(first, second)
        weight = whole.choose(math.exp(-first) if k else 0.5, math.exp(-second))
        distance = real_square - node_squared
        term = weight / distance.times_plus(distance, imag_square * imag_square)
        real = term.times_plus(radius_squared + node_squared, real)
        imag = term.times_plus(radius_squared - node_squared, imag)
    gaussian = _turned(2.0 * exp(-real_square), -imag_square)
    enclosed = y < 2 * math.pi  # further up, the pole lies outside the contour
    divisor = _turned(exp(4 * math.pi * y), math.pi * (quarters - 4.0 * x)) + 1.0
    pole = gaussian / divisor
    real = real.times_plus(y * (1 / math.pi), enclosed.choose(pole.real, 0.0))
    imag = imag.times_plus(x * (1 / math.pi), enclosed.choose(pole.imag, 0.0))
    below = signed_y < 0.0  # there w(z) = 2 exp(-z^2) - w(-z)
    return [
        below.choose(gaussian.real - real, real),
        below.choose(imag - gaussian.imag, imag),
    ]


def _wide_inverse(u: _Complex) -> _Complex:
    """1 / u, also where the square of its size would overflow or underflow."""
    size, most = abs(u.real) + abs(u.imag), sys.float_info.max
    scale = (size > 1e150).choose(2.0**-600, (size < 1e-150).choose(2.0**600, 1.0))
    finite = _Complex(*(part.at_most(most).at_least(-most) for part in (u.real, u.imag)))
    return (finite * scale).inverse() * size.equals(math.inf).choose(0.0, scale)


def _corrections(real: Value, imag: Value, sigma: Value) -> list[Value]:
    terms = voigt.far_corrections(_Complex(real, imag), sigma)
    return [half for term in terms for half in (term.real, term.imag)]


def _profile(order: int, part: str, x: Value, sigma: Value, gamma: Value) -> Value:
    code, u, scale = x.code, _Complex(x, gamma), math.sqrt(0.5) / sigma
    z, inverse = u * scale, _wide_inverse(u)
    near = voigt.is_near(z.real, z.imag)

    def faddeeva() -> list[Value]:
        return code.called("faddeeva", _faddeeva, z.real, z.imag)

    def corrections() -> list[Value]:
        return code.called("corrections", _corrections, inverse.real, inverse.imag, sigma)

    # Data are usually sorted, so most vectors need only one of the two.
    key = f"voigt {x.name} {sigma.name} {gamma.name}"
    w = code.shared(f"near {key}", lambda: code.if_any(near, faddeeva))
    halves = code.shared(f"far {key}", lambda: code.if_any(~near, corrections))
    inner = voigt.near_derivative(
        order, _Complex(*w) * (scale * (1 / math.sqrt(math.pi))), u, sigma
    )
    outer = voigt.far_derivative(order, list(map(_Complex, halves[::2], halves[1::2])), inverse)
    spike = (abs(x) + abs(sigma) + abs(gamma)).equals(0.0)
    return spike.choose(math.inf, near.choose(getattr(inner, part), getattr(outer, part)))


FUNCTIONS = {
    voigt.row_name(order, part): functools.partial(_profile, order, part)
    for order in range(voigt.ORDERS)
    for part in ("real", "imag")
}
