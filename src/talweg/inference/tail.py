"""The upper tail of the chi-square distribution.

SciPy has it, but importing ``scipy.special`` takes longer than all the rest of a first fit.
"""

import math

_PRECISION = 1e-16


def chi2_tail(chi2: float, ndf: float) -> float:
    """The regularised incomplete gamma function Q(ndf / 2, chi2 / 2); DLMF 8.7.1 and 8.9.2."""
    a, x = ndf / 2, chi2 / 2
    if not 0 < x < math.inf:
        return math.nan if math.isnan(x) else float(x <= 0)
    factor = math.exp(a * math.log(x) - x - math.lgamma(a))
    return 1 - factor * _series(a, x) if x < a + 1 else factor and factor * _fraction(a, x)


def _series(a: float, x: float) -> float:
    total = term = 1 / a
    while term > _PRECISION * total:
        a += 1
        term *= x / a
        total += term
    return total


def _fraction(a: float, x: float) -> float:
    """1 / (x + 1 - a - 1 (1 - a) / (x + 3 - a - 2 (2 - a) / ...)), as a sum of its corrections."""
    denominator = x + 1 - a
    total = correction = ratio = 1 / denominator
    n = 0
    while abs(correction) > _PRECISION * total:
        n, denominator = n + 1, denominator + 2
        ratio = 1 / (denominator + n * (a - n) * ratio)
        correction *= denominator * ratio - 1
        total += correction
    return total
