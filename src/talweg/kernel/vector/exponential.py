"""The exponential and the logarithm."""

import math
from collections.abc import Sequence

from talweg.kernel.ir import Value

# ln 2 in two parts. The first ends in zeros, so that its product with an exponent is exact.
_LN2_HIGH = float.fromhex("0x1.62e42feep-1")
_LN2_LOW = float.fromhex("0x1.a39ef35793c76p-33")

# Adding this leaves the nearest integer in the low bits.
_ROUNDER = 1.5 * 2.0**52


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Horner's rule, from the constant term up."""
    value = x.code.constant(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        value = value.times_plus(x, coefficient)
    return value


def exp(x: Value) -> Value:
    """exp(x) = 2**k * exp(r), with |r| <= ln(2) / 2."""
    # A product that underflows takes a hundred cycles, so a vanishing result is never computed.
    vanishes = x < -745.14
    x = vanishes.choose(0.0, (x > 710.0).choose(710.0, x))
    shifted = x.times_plus(1 / math.log(2), _ROUNDER + 2046)
    k = shifted - (_ROUNDER + 2046)
    r = k.times_plus(-_LN2_LOW, k.times_plus(-_LN2_HIGH, x))
    series = polynomial(r, [1 / math.factorial(power) for power in range(14)])
    # Two factors make up 2**k, so that subnormal results and overflow need no case of their own.
    half = shifted.bits() >> 1
    first, second = (half << 52).from_bits(), ((shifted.bits() - half) << 52).from_bits()
    return series * first * vanishes.choose(0.0, second)


def log(x: Value) -> Value:
    """log(x) = k ln 2 + 2 artanh(f / (2 + f)), with 1 + f between sqrt(1/2) and sqrt(2)."""
    subnormal = x < 2.0**-1022
    bits = (x * subnormal.choose(2.0**54, 1.0)).bits()
    lowest = x.code.constant(math.sqrt(0.5)).bits()
    moved = bits + (x.code.constant(1.0).bits() - lowest)
    biased = ((moved >> 52) | x.code.constant(2.0**52).bits()).from_bits()
    k = biased - subnormal.choose(2.0**52 + 1077, 2.0**52 + 1023)
    f = ((moved & (2**52 - 1)) + lowest).from_bits() - 1.0
    s = f / (f + 2.0)
    tail = (s * s) * polynomial(s * s, [2 / power for power in range(3, 22, 2)])
    result = k.times_plus(_LN2_HIGH, s.times_plus(tail - f, k * _LN2_LOW) + f)
    unusual = x.equals(0.0).choose(-math.inf, (x < 0.0).choose(math.nan, x))
    return ((x > 0.0) & (x < math.inf)).choose(result, unusual)


FUNCTIONS = {"exp": exp, "log": log}
