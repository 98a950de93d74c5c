"""Unequal error bars, by Barlow's variance that is linear in the deviation (physics/0406120).

Bars a below and b above have the size sqrt(a b) and the skew (b - a) / size. For a residual z in
units of that size the pull is z / sqrt(1 - skew z), which is -1 and 1 at the ends of the bars. On
the short side it has a pole, so beyond `REACH` it goes on along its tangent.
"""

from typing import Any

import numpy as np

from talweg.arrays import Floats

REACH = 3.0
"""A choice, in standard deviations: two bars say little about the likelihood farther out."""


def _residual_and_slope(pull: Any, skew: Any) -> tuple[Any, Any]:
    """The residual that has a pull within the reach, and its derivative by that."""
    half = pull * skew / 2
    root = np.sqrt(half * half + 1)
    return pull * (root - half), (root - half) ** 2 / root


def pull_of(residual: Any, skew: Any) -> Any:
    """For numbers, arrays or nodes."""
    low, high = (_residual_and_slope(end, skew)[0] for end in (-REACH, REACH))
    inside = np.where(residual < low, low, np.where(residual > high, high, residual))
    variance = 1 - skew * inside
    return (inside + (residual - inside) * (1 + variance) / (2 * variance)) / np.sqrt(variance)


def arms(size: Floats, skew: Floats) -> Floats:
    """The bars (2, points) below and above."""
    return size * abs(np.array([_residual_and_slope(end, skew)[0] for end in (1.0, -1.0)]))


def drawn(pulls: Floats, skew: Any, random: np.random.Generator) -> Floats:
    """Residuals whose pulls have these sizes, with the signs that leave a fit unbiased.

    As in the density exp(-pull² / 2), a side is the likelier, the wider it is.
    """
    inside = np.minimum(abs(pulls), REACH)
    (above, wide), (below, narrow) = (_residual_and_slope(s * inside, skew) for s in (1, -1))
    is_above, rest = random.random(pulls.shape) * (wide + narrow) < wide, abs(pulls) - inside
    return np.asarray(np.where(is_above, above + wide * rest, below - narrow * rest))
