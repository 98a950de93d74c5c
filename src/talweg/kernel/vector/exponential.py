"""Exponentials and logarithms."""

import math
import sys

from talweg.kernel.ir import Value
from talweg.kernel.vector.coefficients import EXP, LN2, LOG, LOG10_2
from talweg.kernel.vector.polynomials import ROUNDER, polynomial

# With twice the bias of an exponent, so that each half of the integer is a biased exponent.
_SHIFT = ROUNDER + 2046


def _reduced(x: Value) -> tuple[Value, Value]:
    """k + _SHIFT and r, for x = k ln 2 + r with |r| <= ln(2) / 2."""
    shifted = x.times_plus(1 / math.log(2), _SHIFT)
    k = shifted - _SHIFT
    return shifted, k.times_plus(-LN2[1], k.times_plus(-LN2[0], x))


def _small_expm1(r: Value) -> Value:
    return (r * r).times_plus(polynomial(r, EXP), r)


def _half_power(shifted: Value) -> Value:
    """Half of 2^k, which itself may overflow when the result does not."""
    return ((shifted.bits() - 1024) << 52).from_bits()


def _scaled_exp(shifted: Value, r: Value, vanishes: Value) -> Value:
    """2^k exp(r). Two factors make up 2^k, so subnormal results and overflow need no case."""
    half = shifted.bits() >> 1
    first, second = (half << 52).from_bits(), ((shifted.bits() - half) << 52).from_bits()
    return _small_expm1(r).times_plus(first, first) * vanishes.choose(0.0, second)


def exp(x: Value, correction: Value | None = None) -> Value:
    """exp(x + correction), where the correction is far below the last bit of x."""
    # A product that underflows takes a hundred cycles, so a vanishing result is never computed.
    vanishes = x < -745.14
    shifted, r = _reduced(vanishes.choose(0.0, x.at_most(710.0)))
    return _scaled_exp(shifted, r if correction is None else r + correction, vanishes)


def exp_or_zero(x: Value) -> Value:
    """exp(x), or zero where that is below about 1e-300."""
    shifted, r = _reduced(x.at_most(710.0))
    excess, half = (
        (x < -691.0).choose(0.0, part) for part in (_small_expm1(r), _half_power(shifted))
    )
    return 2.0 * excess.times_plus(half, half)


def _exp2(x: Value) -> Value:
    vanishes = x < -1075.0
    x = vanishes.choose(0.0, x.at_most(1025.0))
    shifted = x + _SHIFT
    return _scaled_exp(shifted, (x - (shifted - _SHIFT)) * math.log(2), vanishes)


def expm1(x: Value) -> Value:
    shifted, r = _reduced(x.at_most(710.0).at_least(-40.0))
    half = _half_power(shifted)
    return (abs(x) < 2.0**-54).choose(x, 2.0 * _small_expm1(r).times_plus(half, half - 0.5))


def split(x: Value) -> tuple[Value, Value]:
    """k and f, for x = 2^k (1 + f) with 1 + f between sqrt(1/2) and sqrt(2).

    Where the logarithm of x is not finite, k is that logarithm.
    """
    k, f = x.code.shared(f"split {x.name}", lambda: _split(x))
    return k, f


def _split(x: Value) -> list[Value]:
    code = x.code

    def normalised() -> list[Value]:
        subnormal = x < sys.float_info.min
        finite = subnormal.choose(54.0, x.equals(math.inf).choose(-math.inf, 0.0))
        offset = (x > 0.0).choose(finite, x.equals(0.0).choose(math.inf, math.nan))
        return [x * subnormal.choose(2.0**54, 1.0), offset + bias]

    bias, lowest = code.constant(2.0**52 + 1023), code.constant(math.sqrt(0.5)).bits()
    normal = (x >= sys.float_info.min) & (x < math.inf)
    x, bias = code.mended(~normal, normalised, [x, bias])
    moved = x.bits() + (code.constant(1.0).bits() - lowest)
    k = ((moved >> 52) | code.constant(2.0**52).bits()).from_bits() - bias
    return [k, ((moved & (2**52 - 1)) + lowest).from_bits() - 1.0]


def _small_log1p(f: Value) -> Value:
    """log(1 + f) = 2 artanh(s) with s = f / (2 + f), and 2 s = f - s f."""
    s = f / (f + 2.0)
    return s.times_plus((s * s).times_plus(polynomial(s * s, LOG), -f), f)


def log(x: Value) -> Value:
    k, f = split(x)
    return k.times_plus(math.log(2), _small_log1p(f))


def _log2(x: Value) -> Value:
    k, f = split(x)
    return _small_log1p(f).times_plus(1 / math.log(2), k)


def _log10(x: Value) -> Value:
    """With log10(2) in two parts, so that the powers of ten give whole numbers."""
    k, f = split(x)
    rest = _small_log1p(f).times_plus(
        math.log10(math.e), k.at_most(1e4).at_least(-1e4) * LOG10_2[1]
    )
    return k.times_plus(LOG10_2[0], rest)


def log1p(x: Value) -> Value:
    """log(1 + x), plus the first order of what was lost in rounding the sum."""
    total = 1.0 + x
    lost = (x - (total - 1.0)) / total
    return x.equals(0.0).choose(x, log(total) + lost.equals(lost).choose(lost, 0.0))


def _xlogy(x: Value, y: Value) -> Value:
    return (x.equals(0.0) & y.equals(y)).choose(0.0, x * log(y))


def _expit(x: Value) -> Value:
    small = exp(-abs(x))
    return (x < 0.0).choose(small, 1.0) * (1.0 / (1.0 + small))


def _logit(x: Value) -> Value:
    """log1p((p - q) / q), from the smaller q of the two probabilities."""
    excess = 2.0 * x - 1.0
    smaller = (x < 0.5).choose(x, 1.0 - x)
    size = log1p(abs(excess) / abs(smaller))
    return x.code.rarely(~(smaller > 1e-300), lambda: log(x / (1.0 - x)), size.signed_as(excess))


FUNCTIONS = {
    "exp": exp,
    "exp2": _exp2,
    "expm1": expm1,
    "log": log,
    "log2": _log2,
    "log10": _log10,
    "log1p": log1p,
    "xlogy": _xlogy,
    "expit": _expit,
    "logit": _logit,
}
