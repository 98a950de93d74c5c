"""Step control by a search for Wolfe's conditions along a path that is projected into the box.

Nocedal and Wright, Numerical Optimization, chapter 3. Where values differ by no more than their
rounding the slopes decide alone, as in Hager and Zhang, SIAM J. Optim. 16, 170 (2005). A slope
here is the derivative by the step length.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from talweg.kernel.jittable import jittable
from talweg.optimize.box import mark_free, move, onward_slope, room
from talweg.optimize.descent import accept_trial, first_length, note_curvature, project_gradient
from talweg.optimize.objective import Objective
from talweg.optimize.state import Stage, State, gradient_at, has_escaped
from talweg.optimize.status import Status
from talweg.optimize.vectors import EPSILON, combine, dot, keep, relative_size

_SUFFICIENT_DECREASE = 1e-4  # the textbook's c₁
_TRIALS = 80

# Values of c₂, the share of the first slope that may be left at the end of a step.
LOOSE = 0.9
"""For a direction that sets its own step length: try that, and apply the weak conditions."""
CLOSE = 0.1
"""Exact on a quadratic, and cheap elsewhere."""
EXACT = 1e-9


class Sample(NamedTuple):
    """One point of the path."""

    length: float
    value: float
    slope: float


def line_search(c2: float) -> Stage:
    """The step control with this constant in the curvature condition."""

    @jittable
    def step(objective: Objective, state: State, memory: Any) -> Status:
        return _step(objective, state, c2)

    return step


@jittable
def _step(objective: Objective, state: State, c2: float) -> Status:
    progress = state.progress
    length = progress.step_length if c2 == LOOSE else _initial_length(state)
    keep(state.free, state.direction)
    mark_free(state.x, 1.0, state.direction, state.lower, state.upper, state.step)
    keep(state.step, state.direction)
    start = Sample(0.0, progress.value, dot(state.projected_gradient, state.direction))
    # Exact gradients lead on after the values have stopped telling points apart, and a method that
    # has needed many iterations needs many more for that.
    idle = progress.idle_iterations >= 8 + 0.2 * progress.iterations
    # Searches keep failing once slopes and values contradict each other.
    progress.failures *= 0.9
    if idle or progress.failures > 2 or not -np.inf < start.slope < 0:
        return Status.NO_PROGRESS
    found = _search(objective, state, start, length, c2)
    if found.length == 0 or relative_size(state.step, state.x, state.typical) == 0:
        return Status.NO_PROGRESS
    progress.step_length = found.length
    accept_trial(state, found.value)
    project_gradient(state, state.x)
    note_curvature(state, state.step)
    return Status.RUNNING


@jittable
def _initial_length(state: State) -> float:
    """The length at which this step would gain as much, to first order, as the last did."""
    last_gain = dot(state.change, state.step) - dot(state.projected_gradient, state.step)
    length = last_gain / -dot(state.projected_gradient, state.direction)
    if state.progress.iterations == 0 or not 0 < length < np.inf:
        return first_length(state)
    return min(length, 100 * state.progress.step_length)


@jittable
def _search(objective: Objective, state: State, start: Sample, length: float, c2: float) -> Sample:
    """An acceptable step, which is left as the trial point; ``start`` if there is none."""
    rounding = 4 * EPSILON * abs(start.value)
    corner = room(state.x, state.direction, state.lower, state.upper) * (1 + 4 * EPSILON)
    # A change of length below this moves no variable.
    combine(1e-50, state.typical, 0.0, state.typical, state.step)
    grain = EPSILON / relative_size(state.direction, state.x, state.step)
    low, high, best = start, Sample(np.inf, np.nan, np.nan), start
    width = earlier_width = np.inf
    interpolated = False
    for _ in range(_TRIALS):
        trial = _sample(objective, state, length)
        if trial.value < start.value and has_escaped(state.trial, trial.value, state.typical):
            return trial
        decrease = _SUFFICIENT_DECREASE * min(dot(state.projected_gradient, state.step), 0.0)
        highest = min(start.value + decrease, low.value) + rounding
        if not (trial.value <= highest and math.isfinite(trial.slope)):
            high = trial
        else:
            # Past a corner of the path, as at a kink of the function, the slope may never vanish.
            weak = c2 == LOOSE or length >= corner
            strong = trial.slope <= -c2 * start.slope and (interpolated or trial.slope == 0)
            if trial.slope >= c2 * start.slope and (weak or strong):
                return trial
            best = trial if trial.value <= best.value else best
            if trial.slope > 0:
                high = trial
            elif high.length < np.inf:
                low = trial
            else:
                length, interpolated = _extrapolate(low, trial)
                low = trial
                continue
        span = high.length - low.length
        fraction, interpolated = _interpolate(low, high, rounding)
        if abs(low.length + fraction * span - length) <= max(1e-10 * length, grain):
            # The length has no more digits, so a small slope that is left is rounding error.
            if trial.value <= start.value + rounding and abs(trial.slope) <= -1e-2 * start.slope:
                return trial
            if span <= max(1e-10 * length, 4 * grain):
                break
        if span > 0.5 * earlier_width:
            fraction, interpolated = 0.5, False
        earlier_width, width = width, span
        length = low.length + fraction * span
    state.progress.failures += 1
    return _sample(objective, state, best.length) if best.length > 0 else start


@jittable
def _sample(objective: Objective, state: State, length: float) -> Sample:
    move(state.x, length, state.direction, state.lower, state.upper, state.trial)
    combine(1.0, state.trial, -1.0, state.x, state.step)
    value = gradient_at(objective, state, state.trial)
    slope = onward_slope(
        state.trial, state.trial_gradient, state.direction, state.lower, state.upper
    )
    return Sample(length, value, slope)


@jittable
def _extrapolate(near: Sample, far: Sample) -> tuple[float, bool]:
    """Where the slope's secant reaches zero, and whether that was close enough to be used."""
    if far.slope <= near.slope:
        return 8 * far.length, False
    length = far.length + (far.length - near.length) * far.slope / (near.slope - far.slope)
    return min(length, 8 * far.length), length <= 8 * far.length


@jittable
def _interpolate(low: Sample, high: Sample, rounding: float) -> tuple[float, bool]:
    """The fraction of the bracket to try next, and whether it is the minimum of a polynomial."""
    span = high.length - low.length
    rise, first, last = high.value - low.value, low.slope * span, high.slope * span
    if not math.isfinite(rise):
        return 0.2, False
    if last > 0 and abs(rise - 0.5 * (first + last)) <= 100 * rounding:
        fraction = first / (first - last)
    elif rise > -10 * first or not math.isfinite(last):
        # A parabola, since a cubic would creep down a steep wall.
        fraction = 0.5 * first / (first - rise)
        if fraction < 0.02:
            return 0.02, False
    else:
        d1 = first + last - 3 * rise  # the textbook's equation 3.59
        d2 = math.sqrt(max((d1 / first) ** 2 - last / first, 0.0)) * -first
        fraction = 1 - (last + d2 - d1) / (last - first + 2 * d2)
    return (fraction, True) if 0 < fraction < 1 else (0.5, False)
