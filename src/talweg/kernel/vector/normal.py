"""The error function, and the normal distribution's other integrals."""

import math

from talweg.kernel.ir import Value
from talweg.kernel.vector.coefficients import ERF, ERFCX
from talweg.kernel.vector.exponential import exp, log, log1p
from talweg.kernel.vector.polynomials import polynomial


def _exp_of_square(x: Value, factor: float) -> Value:
    """exp(factor x^2) for a power of two, without the error from rounding the square."""
    size = abs(x).at_most(40.0)
    return exp((factor * size) * size, (factor * size).product_error(size))


def _erfcx_of_size(x: Value) -> Value:
    inverse = 1.0 / (abs(x) + 4.0)
    fraction = (abs(x) > 1e17).choose(1.0, abs(x) * inverse)
    return inverse * polynomial(fraction.times_plus(2.0, -1.0), ERFCX)


def _erfc_of_size(x: Value) -> Value:
    return _exp_of_square(x, -1.0) * _erfcx_of_size(x)


def _erf(x: Value) -> Value:
    far = (1.0 - _erfc_of_size(x)).signed_as(x)
    return (abs(x) < 1.0).choose(x * polynomial(x * x, ERF), far)


def _erfc(x: Value) -> Value:
    return (x < 0.0).choose(2.0 - _erfc_of_size(x), _erfc_of_size(x))


def _erfcx(x: Value) -> Value:
    mirrored = _erfcx_of_size(x)
    return x.code.rarely(x < 0.0, lambda: 2.0 * _exp_of_square(x, 1.0) - mirrored, mirrored)


def _normal_tail(x: Value) -> Value:
    return _exp_of_square(x, -0.5) * (0.5 * _erfcx_of_size(x * math.sqrt(0.5)))


def _log_ndtr(x: Value) -> Value:
    lower = (-0.5 * x).times_plus(x, log(0.5 * _erfcx_of_size(x * math.sqrt(0.5))))
    return (x < 0.0).choose(lower, log1p(-_normal_tail(x)))


FUNCTIONS = {
    "gaussian": lambda x: _exp_of_square(x, -1.0),
    "erf": _erf,
    "erfc": _erfc,
    "erfcx": _erfcx,
    "ndtr": lambda x: (x < 0.0).choose(_normal_tail(x), 1.0 - _normal_tail(x)),
    "log_ndtr": _log_ndtr,
}
