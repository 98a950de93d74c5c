"""Circular functions and their inverses."""

import math

from talweg.kernel.ir import Value
from talweg.kernel.vector.coefficients import ARCTAN, COS, HALF_PI, SIN
from talweg.kernel.vector.polynomials import ROUNDER, polynomial

# Up to here, three doubles of pi / 2 leave every digit of the remainder right, and the rounding of
# the quotient stays within the margin of the polynomials. The C library takes the rest.
_LARGEST_ANGLE = 2.0**40


def sine_and_cosine(x: Value) -> list[Value]:
    """Both at once, because the derivative of either needs the other."""
    return x.code.shared(f"sine and cosine {x.name}", lambda: _sine_and_cosine(x))


def _sine_and_cosine(x: Value) -> list[Value]:
    code, shifted = x.code, x.times_plus(2 / math.pi, ROUNDER)
    quarters, r = shifted.bits(), x
    for part in HALF_PI:
        r = (shifted - ROUNDER).fused(-part, r)
    square = r * r
    sine = x.equals(0.0).choose(x, (r * square).times_plus(polynomial(square, SIN), r))
    cosine = square.times_plus(polynomial(square, COS), 1.0)
    odd = (quarters & 1).differs(0)
    usual = [
        (odd.choose(a, b).bits() ^ ((turns & 2) << 62)).from_bits()
        for a, b, turns in ((cosine, sine, quarters), (sine, cosine, quarters + 1))
    ]
    huge = abs(x) > _LARGEST_ANGLE
    return code.mended(huge, lambda: [code.library("sin", x), code.library("cos", x)], usual)


def _tan(x: Value) -> Value:
    sine, cosine = sine_and_cosine(x)
    return sine / cosine


def _angle(y: Value, x: Value) -> Value:
    """arctan2, unless both are zero or infinite or their sum overflows."""
    steep = abs(y) > abs(x)
    short, long = steep.choose(abs(x), abs(y)), steep.choose(abs(y), abs(x))
    turned = short + short > long  # then the angle is measured from the diagonal
    t = turned.choose(short - long, short) / turned.choose(short + long, long)
    angle = (t * (t * t)).times_plus(polynomial(t * t, ARCTAN), t)
    angle = angle + turned.choose(math.pi / 4, 0.0)
    angle = steep.choose(math.pi / 2 - angle, angle)
    return (x < 0.0).choose(math.pi - angle, angle).signed_as(y)


def _arctan2(y: Value, x: Value) -> Value:
    size = abs(x) + abs(y)
    unusual = size.equals(0.0) | size.equals(math.inf)
    return x.code.rarely(unusual, lambda: x.code.library("atan2", y, x), _angle(y, x))


def _other_side(x: Value) -> Value:
    return ((1.0 - x) * (1.0 + x)).root()


FUNCTIONS = {
    "sin": lambda x: sine_and_cosine(x)[0],
    "cos": lambda x: sine_and_cosine(x)[1],
    "tan": _tan,
    "arctan": lambda x: _angle(x, x.code.constant(1.0)),
    "arcsin": lambda x: _angle(x, _other_side(x)),
    "arccos": lambda x: _angle(_other_side(x), x),
    "arctan2": _arctan2,
}
