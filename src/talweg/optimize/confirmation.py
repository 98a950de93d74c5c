"""The quick check of a claimed minimum: it must be the bottom of a smooth bowl.

The Hessian is positive definite, Newton's step is negligible, and the function's values rise as
the Hessian says in every direction. The last is what tells x² from x³, and catches a wrong
gradient. Whatever fails this is left to the slower examination.
"""

import math
from typing import NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.kernel.jittable import jittable
from talweg.optimize.box import move, room
from talweg.optimize.newton_step import (
    conjugate_direction,
    evaluate_hessian,
    factor_free,
    hold_at_bounds,
    solve_free,
)
from talweg.optimize.objective import Objective
from talweg.optimize.vectors import EPSILON, combine, copy, dot, fill, relative_size
from talweg.optimize.walk import Walk, gradient_at, value_at

CONFIRMED, FARTHER, DOUBTFUL = range(3)

LAST_DIGITS = 1e4 * EPSILON
"""A relative step that the rounding within a function can hide."""

# Choices. Below the pivot, rounding decides the sign of the curvature. The probe is short enough
# for a smooth function to be quadratic, and long enough for its rise to be well above rounding.
_LEAST_PIVOT = 1e-9
_PROBE = 1e-5


class Goal(NamedTuple):
    """How close is close enough. Both must hold, so that neither units nor origins matter."""

    distance: float  # relative to the size of each variable
    gain: float  # what the function may still fall


@jittable
def is_met(goal: Goal, distance: float, gain: float, rounding: float) -> bool:
    """Whether a better point this far away and this much lower is not worth going to."""
    if gain <= rounding or distance <= 4 * EPSILON:
        return True
    return distance <= goal.distance and gain <= goal.gain


@jittable
def confirm(objective: Objective, walk: Walk, goal: Goal) -> tuple[int, float]:
    """The verdict on the walk's point, and how much further the function can fall."""
    d = walk.x.size
    evaluate_hessian(objective, walk)
    hold_at_bounds(walk)
    fill(0.0, walk.step)
    if not factor_free(walk, walk.step, _LEAST_PIVOT):
        return DOUBTFUL, np.nan
    gradient = walk.ledger[1 : 1 + d]
    solve_free(walk, gradient, walk.step)
    gain = 0.0
    for i in range(d):
        if walk.free[i] != 0 or walk.direction[i] != 0:
            gain -= gradient[i] * (walk.direction[i] + 0.5 * walk.step[i])
    combine(1.0, walk.step, 1.0, walk.direction, walk.step)
    if not math.isfinite(gain + dot(walk.step, walk.step)):
        return DOUBTFUL, np.nan
    rounding = 4 * EPSILON * abs(walk.ledger[0])
    distance = _relative_distance(objective, walk)
    if not is_met(goal, distance, gain, rounding):
        return FARTHER, gain
    return CONFIRMED if _rises_all_round(objective, walk, gain + rounding) else DOUBTFUL, gain


@jittable
def _relative_distance(objective: Objective, walk: Walk) -> float:
    """The length of Newton's step, relative to the place of the minimum.

    A variable whose best value cannot be told from zero is measured by its typical size. A second
    step, from the end of the first, shows which those are: 1e-19 is not zero if it matters.
    """
    d, target, scale = walk.x.size, walk.trial, walk.gradient
    move(walk.x, 1.0, walk.step, walk.lower, walk.upper, target)
    gradient_at(objective, walk, target, walk.there)
    solve_free(walk, walk.there[1:], walk.change)
    blur = 4 * EPSILON * abs(walk.there[0])
    for i in range(d):
        if walk.free[i] != 0:
            curvature = walk.ledger[1 + d + i * d + i]
            blur += curvature * (LAST_DIGITS * target[i]) ** 2 - walk.there[1 + i] * walk.change[i]
        elif walk.direction[i] != 0 and walk.there[1 + i] * walk.direction[i] > 0:
            return np.inf  # the minimum is near the bound, but not on it
    for i in range(d):
        curvature = walk.ledger[1 + d + i * d + i]
        matters = walk.free[i] != 0 and curvature * target[i] ** 2 > 1e3 * blur
        vanishing = abs(target[i]) < 1e3 * abs(walk.change[i])
        scale[i] = abs(target[i]) if matters and not vanishing else walk.typical[i]
    return relative_size(walk.step, target, scale)


@jittable
def _rises_all_round(objective: Objective, walk: Walk, blur: float) -> bool:
    """Probe both ways along d conjugate directions, and inward from each bound."""
    value, direction = walk.ledger[0], walk.direction
    copy(walk.trial, walk.change)
    centre = walk.change
    for i in range(walk.x.size):
        if walk.lower[i] == walk.upper[i]:
            continue
        conjugate_direction(walk, i, direction)
        length = _PROBE / relative_size(direction, walk.x, walk.typical)
        if walk.free[i] == 0:
            length = length if centre[i] == walk.lower[i] else -length
            if not _rise(objective, walk, centre, length, value) >= -blur:
                return False
            continue
        length = max(length, math.sqrt(1e3 * blur))
        for _ in range(2):
            combine(-1.0, direction, 0.0, direction, direction)
            if room(centre, direction, walk.lower, walk.upper) < length:
                return False
            # The direction has unit curvature, so the function should rise by length² / 2.
            if not 0.4 < _rise(objective, walk, centre, length, value) / length**2 < 0.6:
                return False
    return True


@jittable
def _rise(objective: Objective, walk: Walk, centre: Floats, length: float, value: float) -> float:
    move(centre, length, walk.direction, walk.lower, walk.upper, walk.trial)
    return value_at(objective, walk, walk.trial) - value
