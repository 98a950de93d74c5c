"""From a variation at -1 and +1 standard deviation to any value of its parameter.

These are HistFactory's smooth schemes (Cranmer et al., CERN-OPEN-2012-016), which pyhf calls code4p
and code4. Each is a polynomial of sixth order within +-1, and meets the curve outside with two
continuous derivatives. They take numbers, arrays or nodes.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from talweg.arrays import Floats

EVEN_PART = np.array([0, 0, 15, 0, -10, 0, 3]) / 8
"""The polynomial that stands for |alpha| within +-1, in rising powers."""

_POWERS = np.arange(1, 7)
# The value, slope and second derivative of each of those powers, at -1 and at +1.
_CONDITIONS = np.array(
    [
        factor * side ** (_POWERS + order)
        for order, factor in enumerate([_POWERS**0, _POWERS, _POWERS * (_POWERS - 1)])
        for side in (-1.0, 1.0)
    ]
)


def _polynomial(alpha: Any, coefficients: Sequence[Any]) -> Any:
    total = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * alpha + coefficient
    return total


def even_part(alpha: Any) -> Any:
    """A morphed bin is nominal + alpha (up - down) / 2 + even_part ((up + down) / 2 - nominal)."""
    return np.where(abs(alpha) < 1, _polynomial(alpha * alpha, EVEN_PART[::2].tolist()), abs(alpha))


def scale_coefficients(down: Any, up: Any) -> Floats:
    """The slopes of ln(factor) below -1 and above +1, then the polynomial between: (9, ...)."""
    below, above = -np.log(down), np.log(up)
    targets = [down - 1, up - 1, down * below, up * above, down * below**2, up * above**2]
    return np.array([below, above, np.ones_like(below), *np.linalg.solve(_CONDITIONS, targets)])


def scale_factor(alpha: Any, coefficients: Sequence[Any]) -> Any:
    """up^alpha above +1, down^-alpha below -1, and 1 at 0."""
    below, above, *between = coefficients
    outside = np.exp(alpha * np.where(alpha < 0, below, above))
    return np.where(abs(alpha) < 1, _polynomial(alpha, between), outside)
