"""Powers and roots."""

import math

from talweg.kernel.ir import Value
from talweg.kernel.vector.coefficients import LN2, LONG_LOG, TWO_THIRDS
from talweg.kernel.vector.exponential import exp, log, split
from talweg.kernel.vector.polynomials import polynomial


def _sum_exactly(larger: Value, smaller: Value) -> tuple[Value, Value]:
    total = larger + smaller
    return total, smaller - (total - larger)


def _long_log(x: Value) -> tuple[Value, Value]:
    """log(x) as a sum of two doubles, since a power magnifies its error up to 745 times.

    It is k ln 2 + 2 s + 2 s^3 / 3 + ... with s = f / (2 + f). Each name that ends in ``low`` is
    what rounding took from its namesake.
    """
    k, f = split(x)
    s = f / (f + 2.0)
    s_low = (-s).fused(f, s.times_plus(-2.0, f)) * s.times_plus(-0.5, 0.5)
    square = s * s
    cube = square * s
    cube_low = s.product_error(s).times_plus(s, square.product_error(s))
    third = cube * TWO_THIRDS[0]
    third_low = cube.times_plus(TWO_THIRDS[1], cube.product_error(TWO_THIRDS[0]))
    low = cube_low.times_plus(TWO_THIRDS[0], k.times_plus(LN2[1], third_low))
    low = s_low.times_plus(square.times_plus(2.0, 2.0), low)
    low = (cube * square).times_plus(polynomial(square, LONG_LOG), low)
    series, series_low = _sum_exactly(s + s, third)
    high, high_low = _sum_exactly(k * LN2[0], series)
    low = low + (series_low + high_low)
    return _sum_exactly(high, (abs(k) < math.inf).choose(low, 0.0))


def power(base: Value, exponent: Value) -> Value:
    code = base.code
    high, low = _long_log(abs(base))
    product = exponent * high
    correction = exponent.times_plus(low, exponent.product_error(high))
    size = exp(product, (abs(product) < 746.0).choose(correction, 0.0))

    def special() -> Value:
        """The rules of C's ``pow`` for signs, zeros, infinities and NaN."""
        whole = exponent.nearest().equals(exponent)
        odd = whole & (0.5 * exponent).nearest().differs(0.5 * exponent)
        one = exponent.equals(0.0) | base.equals(1.0) | (base.equals(-1.0) & whole)
        unsigned = one.choose(1.0, size)
        undefined = (base < 0.0) & (base > -math.inf) & ~whole
        return undefined.choose(math.nan, odd.choose(unsigned.signed_as(base), unsigned))

    return code.rarely(~(base > 0.0) | product.differs(product), special, size)


def _cbrt(x: Value) -> Value:
    """An estimate by logarithms, and one step of Newton's method."""
    size = abs(x)
    root = exp(log(size) * (1 / 3))
    better = (size / (root * root) - root).times_plus(1 / 3, root)
    return ((size > 0.0) & (size < math.inf)).choose(better.signed_as(x), x)


def _hypot(a: Value, b: Value) -> Value:
    square = a.times_plus(a, b * b)
    in_range = (square > 1e-290) & (square < math.inf)
    return a.code.rarely(~in_range, lambda: a.code.library("hypot", a, b), square.root())


FUNCTIONS = {"power": power, "cbrt": _cbrt, "hypot": _hypot}
