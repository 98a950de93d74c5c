"""Bessel functions of the first kind, of orders 0 and 1."""

import functools
import math

from talweg.kernel.ir import Value
from talweg.kernel.vector import coefficients as tables
from talweg.kernel.vector.exponential import exp
from talweg.kernel.vector.polynomials import polynomial
from talweg.kernel.vector.trigonometric import sine_and_cosine


def _with_parity(order: int, x: Value, of_size: Value) -> Value:
    return (x < 0.0).choose(-of_size, of_size) if order else of_size


def _oscillating(order: int, x: Value) -> Value:
    """Far out, sqrt(2 / (pi x)) (P cos t - Q sin t), with t = x - pi/4 - order pi/2."""
    size = abs(x)
    near = polynomial((x * x).times_plus(1 / 32, -1.0), (tables.J0_NEAR, tables.J1_NEAR)[order])
    inverse, (sine, cosine) = 1.0 / size, sine_and_cosine(size)
    p = polynomial(inverse * inverse, (tables.J0_COSINE, tables.J1_COSINE)[order])
    q = polynomial(inverse * inverse, (tables.J0_SINE, tables.J1_SINE)[order]) * inverse
    plus, minus = sine + cosine, sine - cosine
    wave = p * minus + q * plus if order else p * plus - q * minus
    far = _with_parity(order, x, wave * inverse.root() * (1 / math.sqrt(math.pi)))
    return (size < 8.0).choose(near * x if order else near, far)


def _modified(order: int, scaled: bool, x: Value) -> Value:
    size = abs(x)
    near = polynomial(x * x, (tables.I0_NEAR, tables.I1_NEAR)[order])
    near = near * x if order else near
    far = polynomial(1.0 / size, (tables.I0_FAR, tables.I1_FAR)[order]) / size.root()
    far = _with_parity(order, x, far)
    return (size < 16.0).choose(*((near * exp(-size), far) if scaled else (near, far * exp(size))))


FUNCTIONS = {
    "j0": functools.partial(_oscillating, 0),
    "j1": functools.partial(_oscillating, 1),
    "i0": functools.partial(_modified, 0, False),
    "i1": functools.partial(_modified, 1, False),
    "i0e": functools.partial(_modified, 0, True),
    "i1e": functools.partial(_modified, 1, True),
}
