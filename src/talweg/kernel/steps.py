"""Finite differences, and their steps as found from the function itself.

A step that follows an argument's magnitude fails for a peak at 1e9 that is 1 wide, and for an
offset that happens to be near 0. The right one is long enough that the change stands far above the
function's noise, and short enough that the function is straight. A cost near its minimum has
no slope, and there the step is the one over which it is most nearly a parabola.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from talweg.arrays import Floats

EPSILON = float(np.finfo(float).eps)
_SINGLE_EPSILON = float(np.finfo(np.float32).eps)
_MOST_TRIALS = 16
_JUMP = 1e4
_RATIO = 6.0  # between the steps whose parabolas are compared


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
        """The step at which a one-sided difference has as much noise as truncation error."""
        return min(self.size, 2 * math.sqrt(self.error * self.size * self.reach))


class RelativeNorm:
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
    change: Callable[[float], Floats],
    value: float,
    last: Step | None,
    norm: RelativeNorm,
    noise: float,
) -> tuple[Floats, Step, float]:
    """The derivative, its step, and the function's relative noise as it now appears.

    ``change(distance)`` is how the function changes when the argument moves from ``value``.
    ``last`` is the step that was found at an earlier point, or a guess with the error 1.
    """
    size, fresh = last.size if last else 1e-5 * (abs(value) or 1.0), not last or last.error == 1
    too_short, too_long, quantum, known_noise = 0.0, math.inf, 0.0, noise
    least, derivative, step = math.inf, None, Step(size)
    for _ in range(_MOST_TRIALS):
        size = representable(value, size)
        side, first, second = differences(change, size)
        effect, curvature = norm(first), norm(second)
        if len(first) == 1:  # at its minimum a cost has no slope, and its curvature gives the scale
            effect = max(effect, 0.01 * math.sqrt(curvature * norm.level))
        if noise < _SINGLE_EPSILON and effect and _is_single(norm.centre, first, second):
            noise = _SINGLE_EPSILON
        rounding = noise * norm.level + EPSILON * abs(value) * effect / size
        if not math.isfinite(effect + curvature):
            wanted = size / _JUMP
        elif max(effect, curvature) < 100 * rounding:
            wanted = size * _JUMP
        else:
            wanted = size * _stretch(effect, curvature, rounding, noise)
            suspect = (
                wanted < size / 8 or (fresh and curvature > 10 * rounding)
            ) and curvature < 0.3 * effect
            if suspect and _is_noise(change, size, side, norm, curvature):
                noise, too_long = max(noise, curvature / math.sqrt(6) / norm.level), math.inf
                continue
            quantum = curvature if curvature > 0.3 * effect else quantum
            error = (
                rounding / max(effect, rounding) + min(curvature / (effect or curvature), 1.0) ** 2
            )
            if error <= least:
                least, derivative, step = (
                    error,
                    first * (1 / size),
                    _describe(size, side, effect, curvature, rounding),
                )
            if size / 8 <= wanted <= size * 8:
                break
        too_short, too_long = (size, too_long) if wanted > size else (too_short, size)
        if too_long < 16 * too_short:
            if not 100 * noise < quantum / norm.level < 1e-4 or least < 0.1:
                break
            # Nothing at all below some step and a small jump above it: the output is rounded.
            noise, too_long, least, wanted = quantum / norm.level, math.inf, math.inf, size * 100
        size = wanted if too_short < wanted < too_long else math.sqrt(too_short * too_long)
    if least > 0.01:  # an argument without effect has only met the rounding of its own long steps
        noise = known_noise
    return (np.zeros_like(norm.centre) if derivative is None else derivative), step, noise


def search_parabola(
    change: Callable[[float], float], value: float, centre: float, size: float, longest: float
) -> float:
    """The step for a scalar function with the value ``centre``, by an argument of some ``size``.

    It is shortened until the parabolas over two successive steps agree no better.
    """

    def parabola(step: float) -> tuple[float, float]:
        exact = representable(value, step)
        _, first, second = differences(change, exact)
        return first * (step / exact), 0.5 * second * (step / exact) ** 2

    def misfit_of(narrow: tuple[float, float], wide: tuple[float, float]) -> float:
        return _largest(wide[0] - _RATIO * narrow[0], wide[1] - _RATIO**2 * narrow[1])

    step, rounding = min(1e-3 * size, longest) or 1e-3 * size, 4 * EPSILON * abs(centre)
    wide = parabola(step)
    while _largest(*wide) <= 1e5 * rounding and step < longest:
        step = min(step * _RATIO**2, longest)
        wide = parabola(step)
    first, widest = step, wide
    best, least, worse = math.cbrt(EPSILON) * size, math.inf, 0
    for _ in range(60):
        narrow = parabola(step / _RATIO)
        misfit, effect = misfit_of(narrow, wide), _largest(*wide)
        noise = _RATIO**2 * (rounding + EPSILON * effect)
        error = (misfit + noise) / step
        if misfit < 0.03 * effect and error < least * (0.1 if worse else 1.0):
            best, least, worse = step / 2, error, 0
            if misfit < _RATIO * noise and effect < abs(centre):
                return best  # the rounding of a shorter step would outweigh all of this misfit
        elif least < math.inf or effect <= rounding:
            worse += 1
        step, wide = step / _RATIO, narrow
        # A step that dwarfs the function's value may be far beyond the variable's true scale.
        enough = least < math.inf and step < 1e-8 * size and not effect > 1e8 * abs(centre) > 0
        if worse == 2 or enough or step < 100 * EPSILON * abs(value):
            break
    # Noise is what leaves a misfit that no shorter step removes, and a longer one outgrows it.
    if misfit > 1e3 * noise and (least == math.inf or best == first / 2):
        for step in (first * _RATIO, first * _RATIO**2):
            narrow, widest = widest, parabola(step)
            misfit = misfit_of(narrow, widest)
            if misfit < 0.1 * _largest(*widest) and misfit / step < least:
                best, least = step / 2, misfit / step
    return best


def _largest(odd: float, even: float) -> float:
    """The sum over both sides of the size of a change with these odd and even parts."""
    return 2 * max(abs(odd), abs(even))


def _describe(size: float, side: int, effect: float, curvature: float, rounding: float) -> Step:
    error = rounding / max(effect, rounding)
    reach = size * effect / curvature if curvature > 10 * rounding else math.inf
    return Step(size, side, error, reach, size * error**-0.125)


def _is_finite(values: Any) -> bool:
    return math.isfinite(values if isinstance(values, float) else values.sum())


def differences(change: Callable[[float], Any], size: float) -> tuple[int, Any, Any]:
    """The side with room, and the first and second differences of a float or an array there.

    They are central, with the side 0, unless ``change`` is not finite on one side.
    """
    above, below = change(size), change(-size)
    second = above + below
    if not _is_finite(second):
        for side, near in ((1, above), (-1, below)):
            if _is_finite(near):
                second = change(2 * side * size) - 2 * near
                return side, side * (near - 0.5 * second), second
    above -= below
    above *= 0.5
    return 0, above, second


def _stretch(effect: float, curvature: float, rounding: float, noise: float) -> float:
    """The factor that would take a step to its best length.

    The error is rounding / effect + (curvature / effect)**2 / 6. Where no curvature shows, a third
    derivative still may, so the step grows only until the noise is negligible.
    """
    if curvature < 10 * rounding:
        return max(rounding / (effect or rounding) * math.pow(noise, -0.75), 1.0)
    return max(math.cbrt(3 * rounding * effect / curvature / curvature), 1 / _JUMP)


def _is_noise(
    change: Callable[[float], Floats], size: float, side: int, norm: RelativeNorm, curvature: float
) -> bool:
    """A real curvature is the same from step to step, and noise is not."""
    weights = zip(range(2 * side - 2, 2 * side + 3), (1, -4, 6, -4, 1), strict=True)
    return norm(sum(weight * change(k * size) for k, weight in weights if k)) > curvature  # type: ignore[arg-type]


def _is_single(centre: Floats, first: Floats, second: Floats) -> bool:
    """Whether values were rounded to single precision, and are not just round numbers."""
    middle = len(centre) // 2
    if np.float32(centre[middle]).item() != centre[middle]:
        return False
    above = centre + (first + 0.5 * second)
    return bool(
        (above.astype(np.float32) == above).all() and (np.frexp(above)[0] * 2**16 % 1).any()
    )
