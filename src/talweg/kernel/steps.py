"""Find the step for a difference quotient from the function itself.

A step that follows an argument's magnitude fails for a peak at 1e9 that is 1 wide, and for an
offset that happens to be near 0. The right one is long enough that the change stands far above the
function's noise, and short enough that the function is straight.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from talweg.arrays import Floats

EPSILON = float(np.finfo(float).eps)
_SINGLE_EPSILON = float(np.finfo(np.float32).eps)
_MOST_TRIALS = 16
_LEAP = 1e4


class Step(NamedTuple):
    """What is known of one argument near some point."""

    size: float
    side: int = 0
    """0 if there is room on both sides, or else the direction in which there is."""
    error: float = 1.0
    """The relative error that noise leaves in the derivative."""
    reach: float = 0.0
    """The distance over which the derivative changes by as much as itself; 0 if there is none."""
    wide: float = 0.0
    """The step for a second derivative, which magnifies noise twice."""

    @property
    def one_sided(self) -> float:
        """The step at which a one-sided difference has as much noise as bend."""
        return min(self.size, 2 * math.sqrt(self.error * self.size * self.reach))


class Gauge:
    """Measures changes of a function's values, each relative to its own size."""

    def __init__(self, centre: Floats, floor: float) -> None:
        self.centre, magnitude = centre, abs(centre) + floor
        self.weights = 1 / (magnitude + (1e-3 * magnitude.sum() / len(magnitude) or 1.0))
        weighted = magnitude * self.weights
        self.level = math.sqrt(weighted.dot(weighted)) or 1e-100

    def __call__(self, change: Floats) -> float:
        weighted = change * self.weights
        return math.sqrt(weighted.dot(weighted))


def representable(value: float, step: float) -> float:
    """The step as it is after being added to the value."""
    return float((value + step) - value) or math.copysign(math.ulp(value), step)


def search(
    change: Callable[[float], Floats], value: float, last: Step | None, gauge: Gauge, noise: float
) -> tuple[Floats, Step, float]:
    """The derivative, its step, and the function's relative noise as it now appears.

    ``change(distance)`` is how the function changes when the argument moves from ``value``.
    ``last`` is the step that was found at an earlier point.
    """
    size, fresh = last.size if last else 1e-5 * (abs(value) or 1.0), last is None
    too_short, too_long, grain, known_noise = 0.0, math.inf, 0.0, noise
    least, slope, step = math.inf, None, Step(size)
    for _ in range(_MOST_TRIALS):
        size = representable(value, size)
        side, rise, bend = _probe(change, size)
        effect, curve = gauge(rise), gauge(bend)
        if len(rise) == 1:  # at its minimum a cost has no slope, and its bend must give the scale
            effect = max(effect, 0.01 * math.sqrt(curve * gauge.level))
        if noise < _SINGLE_EPSILON and effect and _is_single(gauge.centre, rise, bend):
            noise = _SINGLE_EPSILON
        blur = noise * gauge.level + EPSILON * abs(value) * effect / size
        if not math.isfinite(effect + curve):
            wanted = size / _LEAP
        elif max(effect, curve) < 100 * blur:
            wanted = size * _LEAP
        else:
            wanted = size * _stretch(effect, curve, blur, noise)
            suspect = (wanted < size / 8 or (fresh and curve > 10 * blur)) and curve < 0.3 * effect
            if suspect and _is_noise(change, size, side, gauge, curve):
                noise, too_long = max(noise, curve / math.sqrt(6) / gauge.level), math.inf
                continue
            grain = curve if curve > 0.3 * effect else grain
            error = blur / max(effect, blur) + min(curve / (effect or curve), 1.0) ** 2
            if error <= least:
                least, slope, step = (
                    error,
                    rise * (1 / size),
                    _describe(size, side, effect, curve, blur),
                )
            if size / 8 <= wanted <= size * 8:
                break
        too_short, too_long = (size, too_long) if wanted > size else (too_short, size)
        if too_long < 16 * too_short:
            if not 100 * noise < grain / gauge.level < 1e-4 or least < 0.1:
                break
            # Nothing at all below some step and a small jump above it: the output is rounded.
            noise, too_long, least, wanted = grain / gauge.level, math.inf, math.inf, size * 100
        size = wanted if too_short < wanted < too_long else math.sqrt(too_short * too_long)
    if least > 0.01:  # an argument without effect has only met the rounding of its own long steps
        noise = known_noise
    return (np.zeros_like(gauge.centre) if slope is None else slope), step, noise


def _describe(size: float, side: int, effect: float, curve: float, blur: float) -> Step:
    error = blur / max(effect, blur)
    reach = size * effect / curve if curve > 10 * blur else math.inf
    return Step(size, side, error, reach, size * error**-0.125)


def _probe(change: Callable[[float], Floats], size: float) -> tuple[int, Floats, Floats]:
    """The side with room, and the first and second differences there."""
    above, below = change(size), change(-size)
    bend = above + below
    if not math.isfinite(bend.sum()):
        for side, near in ((1, above), (-1, below)):
            if math.isfinite(near.sum()):
                bend = change(2 * side * size) - 2 * near
                return side, side * (near - 0.5 * bend), bend
    above -= below
    above *= 0.5
    return 0, above, bend


def _stretch(effect: float, curve: float, blur: float, noise: float) -> float:
    """The factor that would take a step to its best length.

    The error is blur / effect + (curve / effect)**2 / 6. Where no bend shows, a third derivative
    still may, so the step grows only until the noise is negligible.
    """
    if curve < 10 * blur:
        return max(blur / (effect or blur) * math.pow(noise, -0.75), 1.0)
    return max(math.cbrt(3 * blur * effect / curve / curve), 1 / _LEAP)


def _is_noise(
    change: Callable[[float], Floats], size: float, side: int, gauge: Gauge, curve: float
) -> bool:
    """A real bend is the same from step to step, and noise is not."""
    weights = zip(range(2 * side - 2, 2 * side + 3), (1, -4, 6, -4, 1), strict=True)
    return gauge(sum(weight * change(k * size) for k, weight in weights if k)) > curve  # type: ignore[arg-type]


def _is_single(centre: Floats, rise: Floats, bend: Floats) -> bool:
    """Whether values were rounded to single precision, and are not just round numbers."""
    middle = len(centre) // 2
    if np.float32(centre[middle]).item() != centre[middle]:
        return False
    above = centre + (rise + 0.5 * bend)
    return bool(
        (above.astype(np.float32) == above).all() and (np.frexp(above)[0] * 2**16 % 1).any()
    )
