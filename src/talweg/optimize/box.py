"""Bounds by projection and an active set, as loops under Numba and NumPy calls in CPython."""

import numpy as np

from talweg.arrays import Flags, Floats
from talweg.kernel.jittable import interpreted_as


def _blocked(x: Floats, direction: Floats, lower: Floats, upper: Floats) -> Flags:
    return ((x <= lower) & (direction < 0)) | ((x >= upper) & (direction > 0))


def _is_open(lower: Floats, upper: Floats) -> bool:
    """Whether there is no bound at all, which spares many passes over many variables."""
    return bool(lower[lower.argmax()] == -np.inf and upper[upper.argmin()] == np.inf)


@interpreted_as(
    lambda x, length, direction, lower, upper, out: np.minimum(
        np.maximum(x + length * direction, lower), upper, out=out
    )
)
def move(
    x: Floats, length: float, direction: Floats, lower: Floats, upper: Floats, out: Floats
) -> None:
    """out = x + length · direction, projected into the box."""
    for i in range(x.size):
        moved = x[i] + length * direction[i]
        out[i] = lower[i] if moved < lower[i] else upper[i] if moved > upper[i] else moved


@interpreted_as(
    lambda x, sign, direction, lower, upper, out: (
        out.fill(1.0)
        if _is_open(lower, upper)
        else np.copyto(
            out, np.where(_blocked(x, sign * direction, lower, upper) | (lower == upper), 0.0, 1.0)
        )
    )
)
def mark_free(
    x: Floats, sign: float, direction: Floats, lower: Floats, upper: Floats, out: Floats
) -> None:
    """out = 1 for each variable that can follow sign · direction, and 0 where a bound stops it."""
    for i in range(x.size):
        heading = sign * direction[i]
        blocked = (x[i] <= lower[i] and heading < 0) or (x[i] >= upper[i] and heading > 0)
        out[i] = 0.0 if blocked or lower[i] == upper[i] else 1.0


@interpreted_as(
    lambda x, gradient, direction, lower, upper: np.where(
        _blocked(x, direction, lower, upper) | (direction == 0), 0.0, gradient
    ).dot(direction)
)
def onward_slope(
    x: Floats, gradient: Floats, direction: Floats, lower: Floats, upper: Floats
) -> float:
    """The slope of the function along the projected path as it leaves x."""
    slope = 0.0
    for i in range(x.size):
        if (direction[i] < 0 and x[i] > lower[i]) or (direction[i] > 0 and x[i] < upper[i]):
            slope += gradient[i] * direction[i]
    return slope


@interpreted_as(
    lambda x, direction, lower, upper: (
        np.inf
        if _is_open(lower, upper)
        else np.min(
            (np.where(direction < 0, lower, upper) - x) / direction,
            where=direction != 0,
            initial=np.inf,
        )
    )
)
def room(x: Floats, direction: Floats, lower: Floats, upper: Floats) -> float:
    """The length of step at which the first variable meets its bound."""
    length = np.inf
    for i in range(x.size):
        if direction[i] != 0:
            bound = lower[i] if direction[i] < 0 else upper[i]
            length = min(length, (bound - x[i]) / direction[i])
    return length
