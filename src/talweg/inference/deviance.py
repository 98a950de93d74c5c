"""The exact mean and variance of the Poisson deviance of one bin.

They tend to 1 and 2 for large counts, but the mean is 1.04 at 6 counts, and over thousands of
bins that excess outweighs the spread of the sum.
"""

import functools
from typing import Any

import numpy as np

from talweg.arrays import Floats

# With these, the mean is right to 2e-4 and the variance to 3e-3, at any expected count.
_DEGREE, _NODES, _MIDDLE = 20, 80, 2.0
# Beyond this expected count, two terms of the expansion in 1 / mu are as good as the sum.
_AMPLE = 100.0


def excess_moments(expected: Any) -> tuple[Any, Any]:
    """The mean less 1 and the variance less 2, for an array or a node of expected counts."""
    deviation = np.sqrt(np.maximum(expected, 0.0))
    mapped, damping = (deviation - _MIDDLE) / (deviation + _MIDDLE), 1 / (1 + deviation * deviation)
    mean, variance = (np.polyval(each, mapped) * damping for each in _polynomials())
    return mean, variance


@functools.cache
def _polynomials() -> list[list[float]]:
    """Least-squares fits at Chebyshev nodes, so that a kernel can compute the moments too."""
    mapped = np.cos(np.pi * (np.arange(_NODES) + 0.5) / _NODES)
    mu = (_MIDDLE * (1 + mapped) / (1 - mapped)) ** 2
    mean, variance = _summed(np.minimum(mu, _AMPLE))
    excess = (
        np.where(mu < _AMPLE, mean - 1, (1 + 1 / mu) / (6 * mu)),
        np.where(mu < _AMPLE, variance - 2, (2 + 4 / mu) / (3 * mu)),
    )
    return [np.polyfit(mapped, each * (1 + mu), _DEGREE).tolist() for each in excess]


def _summed(mu: Floats) -> tuple[Floats, Floats]:
    n = np.arange(2 * _AMPLE)[:, None]
    chances = np.exp(n * np.log(mu) - mu - np.cumsum(np.log(np.maximum(n, 1)), axis=0))
    deviances = 2 * (mu - n + n * np.log(np.maximum(n, 1) / mu))
    mean = np.sum(chances * deviances, axis=0)
    return mean, np.sum(chances * deviances**2, axis=0) - mean**2
