"""The gamma function, its logarithm, and the derivatives of that."""

import functools
import math

from talweg.kernel.ir import Value
from talweg.kernel.vector.coefficients import BERNOULLI, GAMMALN
from talweg.kernel.vector.exponential import exp, log
from talweg.kernel.vector.polynomials import polynomial
from talweg.kernel.vector.powers import power
from talweg.kernel.vector.trigonometric import sine_and_cosine

# From here on, the tabulated terms of Stirling's series reach rounding for every derivative.
_LARGE = 10


def _stirling(order: int, inverse: Value) -> Value:
    """The sum of B[2k] (2k + order - 1)! / (2k)! / x^(2k - 2), from k = 1."""
    coefficients = [
        number * math.factorial(2 * k + order - 1) / math.factorial(2 * k)
        for k, number in enumerate(BERNOULLI, 1)
    ]
    return polynomial(inverse * inverse, coefficients)


def _stepped(x: Value) -> tuple[Value, Value]:
    """For a small positive x, gammaln(2 + t) with |t| <= 1/2, and the factors that lead from there.

    Gamma(x) is Gamma(2 + t) divided by them below 3/2, and times them above.
    """
    whole = (x + 0.5).floor()
    factors = (x < 0.5).choose(x * (1.0 + x), (x < 1.5).choose(x, 1.0))
    for k in range(1, _LARGE - 1):
        factors = (whole >= k + 2.0).choose(factors * (x - k), factors)
    return (x - whole) * polynomial(x - whole, GAMMALN), factors


def _gammaln(x: Value) -> Value:
    small, (central, factors) = x < _LARGE, _stepped(x)
    logarithm, inverse = log(small.choose(factors, x)), 1.0 / x
    rest = inverse.times_plus(_stirling(-1, inverse), 0.5 * math.log(2 * math.pi) - 0.5)
    stepped = central + (x < 1.5).choose(-logarithm, logarithm)
    value = small.choose(stepped, (x - 0.5).times_plus(logarithm - 1.0, rest))
    return x.code.rarely(x < 0.0, lambda: x.code.library("lgamma", x), value)


def _gamma(x: Value) -> Value:
    def large() -> Value:
        capped = x.at_most(200.0)
        inverse, root = 1.0 / capped, power(capped, 0.5 * capped - 0.25)
        series = exp(inverse * _stirling(-1, inverse))
        return math.sqrt(2 * math.pi) * series * exp(-capped) * root * root

    code, (central, factors) = x.code, _stepped(x)
    value = exp(central) * (x < 1.5).choose(1.0 / factors, factors)
    value = code.rarely(x >= _LARGE, large, value)
    return code.rarely(x < 0.0, lambda: code.library("tgamma", x), value)


def _raised(x: Value, exponent: int) -> Value:
    return x * _raised(x, exponent - 1) if exponent > 1 else x


def _polygamma(order: int, signed: Value) -> Value:
    """Step up by psi(x) = psi(x + 1) - 1 / x to where the asymptotic series holds."""
    code, negative = signed.code, signed < 0.0
    x = negative.choose(1.0 - signed, signed)
    small, factorial = x < _LARGE, math.factorial(order)

    def steps() -> list[Value]:
        terms = [_raised(1.0 / (x + k if k else x), order + 1) for k in reversed(range(_LARGE))]
        return [sum(terms[1:], terms[0])]

    def reflected() -> Value:
        """By psi(x) = psi(1 - x) - pi cot(pi x), and its derivatives."""
        sine, cosine = sine_and_cosine(math.pi * (signed - signed.nearest()))
        cotangent, first = cosine / sine, -1.0 / (sine * sine)
        derivatives = [cotangent, first, -2.0 * cotangent * first, -first * (4.0 + 6.0 * first)]
        pole = math.nan if order == 0 else (-1) ** (order + 1) * math.inf
        mirrored = (-1) ** order * value - math.pi ** (order + 1) * derivatives[order]
        return sine.equals(0.0).choose(pole, mirrored)

    large = small.choose(x + _LARGE, x)
    inverse = 1.0 / large
    series = inverse * inverse.times_plus(_stirling(order, inverse), factorial / 2)
    size = (series + factorial / order) * _raised(inverse, order) if order else series - log(large)
    size = size + factorial * small.choose(code.if_any(small, steps)[0], 0.0)
    value = size if order % 2 else -size
    return code.rarely(negative, reflected, value)


FUNCTIONS = {
    "gamma": _gamma,
    "gammaln": _gammaln,
    "psi": functools.partial(_polygamma, 0),
    "trigamma": functools.partial(_polygamma, 1),
    "tetragamma": functools.partial(_polygamma, 2),
    "pentagamma": functools.partial(_polygamma, 3),
}
