"""Tests of residuals for what a fit has missed: a bump, a wave, or any smooth pattern."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from talweg.arrays import Floats
from talweg.starts.periodogram import periodogram

_DEPTH = 0.25  # a choice: uneven points are searched for waves up to about their mean rate


def autocorrelation(residuals: Floats) -> float:
    """The correlation of neighbours, in standard deviations: for noise it is -1/n ± 1/sqrt(n)."""
    count, squares = len(residuals), float(residuals.dot(residuals))
    return (float(residuals[1:].dot(residuals[:-1])) / (squares or 1.0) + 1 / count) * math.sqrt(
        count
    )


def gap_residuals(events: Floats, density: Floats | float) -> Floats:
    """For n sorted events, the cube roots of their n - 1 gaps times the density there.

    Those products are exponential, so their roots are nearly normal (Wilson and Hilferty, 1931).
    """
    return np.cbrt(np.diff(events) * density)


def window_chi2(residuals: Floats, widest: int) -> Iterator[tuple[int, int, Floats]]:
    """The scan statistic: the chi2 that a box would take from residuals of unit variance.

    Yields each width 1, 2, 4, ... with the stride of its windows and the chi2 of each window.
    """
    sums = np.concatenate([[0.0], np.cumsum(residuals)])
    for width in (2**power for power in range(min(widest, len(residuals)).bit_length())):
        stride = max(width // 4, 1)
        yield width, stride, (sums[width::stride] - sums[:-width:stride]) ** 2 / width


def strongest_feature(residuals: Floats, periodic_in: Sequence[Floats] = ()) -> float:
    """The most chi2 that a box, a smooth curve or a sine in some variable could take from ordered
    residuals (n,), in units of their variance. Noise gives about 2 ln n.
    """
    count = len(residuals)
    residuals = residuals / math.sqrt(residuals.dot(residuals) / count)
    gains = [float(chi2.max()) for _, _, chi2 in window_chi2(residuals, count)]
    gains.append((autocorrelation(residuals) - 2) * math.sqrt(count))
    gains += [
        2 * periodogram(x, residuals, _DEPTH)[0].max() / count for x in periodic_in if np.ptp(x)
    ]
    return float(max(gains))
