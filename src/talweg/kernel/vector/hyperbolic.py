"""Hyperbolic functions and their inverses."""

import math

from talweg.kernel.ir import Value
from talweg.kernel.vector.exponential import exp, expm1, log1p

# Past this, a square overflows, and 1 has long been lost beside the argument.
_HUGE = 1e150


def _sinh_and_cosh(x: Value) -> list[Value]:
    def late() -> list[Value]:
        """Both stay finite a little longer than the exponential does."""
        root = exp(0.5 * abs(x))
        return [0.5 * root * root] * 2

    def both() -> list[Value]:
        excess = expm1(abs(x))
        inverse = 1.0 / (excess + 1.0)
        usual = [0.5 * excess.times_plus(inverse, excess), 0.5 * (excess + 1.0 + inverse)]
        return x.code.mended(abs(x) > 700.0, late, usual)

    return x.code.shared(f"sinh and cosh {x.name}", both)


def _tanh(x: Value) -> Value:
    excess = expm1((2.0 * abs(x)).at_most(40.0))
    return (excess / (excess + 2.0)).signed_as(x)


def _arcsinh(x: Value) -> Value:
    size, huge = abs(x), abs(x) > _HUGE
    excess = size + x * x / (1.0 + x.times_plus(x, 1.0).root())
    return (log1p(huge.choose(size, excess)) + huge.choose(math.log(2), 0.0)).signed_as(x)


def _arccosh(x: Value) -> Value:
    above, huge = (x < 1.0).choose(math.nan, x - 1.0), x > _HUGE
    excess = above + (above * (x + 1.0)).root()
    return log1p(huge.choose(x, excess)) + huge.choose(math.log(2), 0.0)


def _arctanh(x: Value) -> Value:
    return (0.5 * log1p(2.0 * abs(x) / (1.0 - abs(x)))).signed_as(x)


FUNCTIONS = {
    "sinh": lambda x: _sinh_and_cosh(x)[0].signed_as(x),
    "cosh": lambda x: _sinh_and_cosh(x)[1],
    "tanh": _tanh,
    "arcsinh": _arcsinh,
    "arccosh": _arccosh,
    "arctanh": _arctanh,
}
