"""The logarithm of the gamma function, and its derivatives."""

import functools
import math
from fractions import Fraction

from talweg.kernel.ir import Value
from talweg.kernel.vector.exponential import log, polynomial

# From here on, so many terms of Stirling's series reach rounding for every order.
_LARGE = 10
_TERMS = 11


@functools.cache
def _bernoulli(n: int) -> Fraction:
    earlier = sum((math.comb(n + 1, k) * _bernoulli(k) for k in range(n)), Fraction(0))
    return -earlier / (n + 1) if n else Fraction(1)


def _stirling(order: int, inverse: Value) -> Value:
    """The sum of B[2k] (2k + order - 1)! / (2k)! / x^(2k - 2), from k = 1."""
    coefficients = [
        float(_bernoulli(k) * math.factorial(k + order - 1) / math.factorial(k))
        for k in range(2, 2 * _TERMS + 1, 2)
    ]
    return polynomial(inverse * inverse, coefficients)


def _raised(x: Value, exponent: int) -> Value:
    return x * _raised(x, exponent - 1) if exponent > 1 else x


def _polygamma(order: int, signed: Value) -> Value:
    """Step up by psi(x) = psi(x + 1) - 1 / x to where the asymptotic series holds."""
    code, negative = signed.code, signed < 0.0
    x = negative.choose(1.0 - signed, signed)
    small, factorial = x < float(_LARGE), float(math.factorial(order))

    def steps() -> list[Value]:
        terms = [_raised(1.0 / (x + k if k else x), order + 1) for k in reversed(range(_LARGE))]
        return [sum(terms[1:], terms[0])]

    def reflected() -> Value:
        cotangent = 1.0 / code.library("tan", math.pi * (signed - code.intrinsic("rint", signed)))
        cosecant_squared = cotangent.times_plus(cotangent, 1.0)
        slopes = [
            cotangent,
            -cosecant_squared,
            2.0 * cotangent * cosecant_squared,
            cosecant_squared * (4.0 - 6.0 * cosecant_squared),
        ]
        return (-1.0) ** order * value - math.pi ** (order + 1) * slopes[order]

    large = small.choose(x + _LARGE, x)
    inverse = 1.0 / large
    series = inverse * inverse.times_plus(_stirling(order, inverse), factorial / 2)
    size = (series + factorial / order) * _raised(inverse, order) if order else series - log(large)
    size = size + factorial * small.choose(code.if_any(small, steps)[0], 0.0)
    value = size if order % 2 else -size
    return code.rarely(negative, reflected, value)


FUNCTIONS = {
    "trigamma": functools.partial(_polygamma, 1),
    "tetragamma": functools.partial(_polygamma, 2),
    "pentagamma": functools.partial(_polygamma, 3),
}
