"""Step control by a search for Wolfe's conditions along a path that is projected into the box.

Nocedal and Wright, Numerical Optimization, chapter 3. Where values differ by no more than their
rounding the slopes decide alone, as in Hager and Zhang, SIAM J. Optim. 16, 170 (2005).
"""

import math

import numpy as np

from talweg.kernel.jittable import jittable
from talweg.optimize.box import mark_free, move, onward_slope, room
from talweg.optimize.descent import arrive, is_idle, note_curvature, reduce_gradient
from talweg.optimize.objective import Objective
from talweg.optimize.status import Status
from talweg.optimize.vectors import EPSILON, combine, dot, keep, relative_size
from talweg.optimize.walk import AGE, LENGTH, NOISE, SETBACKS, Walk, gradient_at, has_escaped

_SUFFICIENT_DECREASE = 1e-4  # the textbook's c₁
_TRIALS = 80

# A walk's first setting: the share of the slope that may be left at the end of a step, c₂.
LOOSE = 0.9
"""For a direction that sets its own length: try that, and take any fair step."""
CLOSE = 0.1
"""Exact on a quadratic, and cheap elsewhere."""
EXACT = 1e-9

Sample = tuple[float, float, float]
"""A length of step, and the value and the slope there."""


@jittable
def first_length(walk: Walk) -> float:
    """With nothing known, a step that changes no variable by more than a tenth of its size."""
    return 0.1 / relative_size(walk.direction, walk.x, walk.typical)


@jittable
def _guess(walk: Walk) -> float:
    """The length at which this step would gain as much, to first order, as the last did."""
    last_gain = dot(walk.change, walk.step) - dot(walk.gradient, walk.step)
    length = last_gain / -dot(walk.gradient, walk.direction)
    if walk.numbers[AGE] == 0 or not 0 < length < np.inf:
        return first_length(walk)
    return min(length, 100 * float(walk.numbers[LENGTH]))


@jittable
def line_search(objective: Objective, walk: Walk) -> Status:
    """Step along the walk's direction."""
    flatness = walk.settings[0]
    length = walk.numbers[LENGTH] if flatness == LOOSE else _guess(walk)
    keep(walk.free, walk.direction)
    mark_free(walk.x, 1.0, walk.direction, walk.lower, walk.upper, walk.step)
    keep(walk.step, walk.direction)
    if is_idle(walk) or _has_setbacks(walk) or not -np.inf < dot(walk.gradient, walk.direction) < 0:
        return Status.NO_PROGRESS
    length = _search(objective, walk, length, flatness)
    if length == 0 or relative_size(walk.step, walk.x, walk.typical) == 0:
        return Status.NO_PROGRESS
    walk.numbers[LENGTH] = length
    arrive(walk)
    reduce_gradient(walk, walk.x)
    note_curvature(walk, walk.step)
    return Status.RUNNING


@jittable
def _has_setbacks(walk: Walk) -> bool:
    """Whether searches keep failing, as they do once slopes and values contradict each other."""
    walk.numbers[SETBACKS] *= 0.9
    return bool(walk.numbers[SETBACKS] > 2)


@jittable
def _search(objective: Objective, walk: Walk, length: float, flatness: float) -> float:
    """The length of an acceptable step, with the walk's trial point there; 0 if none is found."""
    value, slope = walk.here[0], dot(walk.gradient, walk.direction)
    slack = 4 * EPSILON * abs(value) + walk.numbers[NOISE]
    corner = room(walk.x, walk.direction, walk.lower, walk.upper) * (1 + 4 * EPSILON)
    # A change of length below this moves no variable.
    combine(1e-50, walk.typical, 0.0, walk.typical, walk.step)
    grain = EPSILON / relative_size(walk.direction, walk.x, walk.step)
    low, high = (0.0, value, slope), (np.inf, np.nan, np.nan)
    best, lowest = 0.0, value
    width = earlier_width = np.inf
    earlier_slope, modelled = slope, False
    for _ in range(_TRIALS):
        sample = _sample(objective, walk, length)
        if sample[1] < value and (sample[1] < -1e300 or has_escaped(walk.trial, walk.typical)):
            return length
        promised = _SUFFICIENT_DECREASE * min(dot(walk.gradient, walk.step), 0.0)
        if not (sample[1] <= min(value + promised, low[1]) + slack and math.isfinite(sample[2])):
            high = sample
        else:
            # Past a corner of the path, as at a kink of the function, the slope may never vanish.
            lenient = flatness == LOOSE or length >= corner
            flat = sample[2] >= flatness * slope and (lenient or sample[2] <= -flatness * slope)
            if flat and (lenient or modelled or sample[2] == 0):
                return length
            if sample[1] <= lowest:
                best, lowest = length, sample[1]
            if sample[2] > 0:
                high = sample
            elif high[0] < np.inf:
                low = sample
            else:
                length, modelled = _extrapolate(low, sample)
                low = sample
                continue
        span = high[0] - low[0]
        fraction, modelled = _interpolate(low, high, slack)
        if abs(low[0] + fraction * span - length) <= max(1e-10 * length, grain):
            if (modelled and best == length) or _is_rounding(sample, value + slack, slope):
                return length
            if span <= max(1e-10 * length, 4 * grain):
                break
        if span > 0.5 * earlier_width and not (
            modelled and sample[2] ** 2 < 0.1 * earlier_slope**2
        ):
            fraction, modelled = 0.5, False
        earlier_width, width, earlier_slope = width, span, sample[2]
        length = low[0] + fraction * span
        if length < corner < high[0] and not modelled:
            length = corner  # or a variable could approach its bound for ever
    walk.numbers[SETBACKS] += 1
    if best > 0:
        _sample(objective, walk, best)
    return best


@jittable
def _is_rounding(sample: Sample, highest: float, first_slope: float) -> bool:
    """Whether what is left of the slope, where the length has no more digits, is its rounding."""
    return sample[1] <= highest and abs(sample[2]) <= -1e-2 * first_slope


@jittable
def _sample(objective: Objective, walk: Walk, length: float) -> Sample:
    move(walk.x, length, walk.direction, walk.lower, walk.upper, walk.trial)
    combine(1.0, walk.trial, -1.0, walk.x, walk.step)
    gradient_at(objective, walk, walk.trial, walk.there)
    slope = onward_slope(walk.trial, walk.there[1:], walk.direction, walk.lower, walk.upper)
    return length, walk.there[0], slope


@jittable
def _extrapolate(near: Sample, far: Sample) -> tuple[float, bool]:
    """Where the slope's secant reaches zero, and whether that was close enough to be used."""
    if far[2] <= near[2]:
        return 8 * far[0], False
    length = far[0] + (far[0] - near[0]) * far[2] / (near[2] - far[2])
    return min(length, 8 * far[0]), length <= 8 * far[0]


@jittable
def _interpolate(low: Sample, high: Sample, slack: float) -> tuple[float, bool]:
    """The fraction of the bracket to try next, and whether it is the minimum of a model."""
    span = high[0] - low[0]
    rise, first, last = high[1] - low[1], low[2] * span, high[2] * span
    if not math.isfinite(rise):
        return 0.2, False
    if last > 0 and abs(rise - 0.5 * (first + last)) <= 100 * slack:
        fraction = first / (first - last)
    elif rise > -10 * first or not math.isfinite(last):
        # A cubic would creep down a steep wall.
        fraction = 0.5 * first / (first - rise)
        if fraction < 0.02:
            return 0.02, False
    else:
        bend = first + last - 3 * rise
        root = math.sqrt(max((bend / first) ** 2 - last / first, 0.0)) * -first
        fraction = 1 - (last + root - bend) / (last - first + 2 * root)
    return (fraction, True) if 0 < fraction < 1 else (0.5, False)
