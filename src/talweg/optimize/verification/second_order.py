"""The second-order sufficient conditions, checked against the function's values.

The Hessian is positive definite, Newton's step is negligible, and the values rise as the Hessian
predicts in every direction. The last is what tells x² from x³, and catches a wrong gradient.
"""

import math
from typing import NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.kernel.jittable import jittable
from talweg.optimize.box import move, room
from talweg.optimize.newton_step import (
    NewtonSystem,
    conjugate_direction,
    factor_free,
    hessian_at,
    predict_active_set,
    solve_free,
)
from talweg.optimize.objective import Objective
from talweg.optimize.state import State, gradient_at, value_at
from talweg.optimize.status import Status
from talweg.optimize.vectors import EPSILON, combine, dot, relative_size

LAST_DIGITS = 1e4 * EPSILON
"""A relative step that the rounding within a function can hide."""

# Choices. Below the pivot, rounding decides the sign of the curvature. The probe is short enough
# for a smooth function to be quadratic, and long enough for its rise to be well above rounding.
_LEAST_PIVOT = 1e-9
_PROBE = 1e-5


class Tolerance(NamedTuple):
    """How close is close enough. Both must hold, so that neither units nor origins matter."""

    distance: float  # relative to the size of each variable
    gain: float  # by how much the function may still fall


@jittable
def is_within(tolerance: Tolerance, distance: float, gain: float, rounding: float) -> bool:
    """Whether a better point this far away and this much lower is not worth going to."""
    if gain <= rounding or distance <= 4 * EPSILON:
        return True
    return distance <= tolerance.distance and gain <= tolerance.gain


@jittable
def second_order_test(
    objective: Objective, state: State, system: NewtonSystem, work: Floats, tolerance: Tolerance
) -> tuple[Status, float]:
    """The verdict on ``state.x``, and the gain that Newton's step predicts.

    It is ``CONVERGED``, ``RUNNING`` if that step is still too long, or ``ILL_CONDITIONED`` if the
    function is no convex quadratic here, which leaves the question open. ``work`` has the
    shape (4, d). The method whose state it is can go on afterwards.
    """
    step, end = work[0], work[1]
    value = hessian_at(objective, state, system)
    predict_active_set(state, system)
    if not factor_free(system, _LEAST_PIVOT):
        return Status.ILL_CONDITIONED, np.nan
    solve_free(system, system.gradient, step)
    gain = 0.0
    for i in range(state.x.size):
        if system.free[i] != 0 or system.to_bound[i] != 0:
            gain -= system.gradient[i] * (system.to_bound[i] + 0.5 * step[i])
    combine(1.0, step, 1.0, system.to_bound, step)
    if not math.isfinite(gain + dot(step, step)):
        return Status.ILL_CONDITIONED, np.nan
    rounding = 4 * EPSILON * abs(value)
    if not is_within(tolerance, _relative_distance(objective, state, system, work), gain, rounding):
        return Status.RUNNING, gain
    rises = _rises_as_predicted(objective, state, system, end, work[2], value, gain + rounding)
    return Status.CONVERGED if rises else Status.ILL_CONDITIONED, gain


@jittable
def _relative_distance(
    objective: Objective, state: State, system: NewtonSystem, work: Floats
) -> float:
    """The length of Newton's step ``work[0]``, relative to its end, which goes to ``work[1]``.

    A variable whose best value cannot be told from zero is measured by its typical size. A second
    step, from the end of the first, shows which those are: 1e-19 is not zero if it matters.
    """
    step, end, second_step, scale = work[0], work[1], work[2], work[3]
    move(state.x, 1.0, step, state.lower, state.upper, end)
    error = 4 * EPSILON * abs(gradient_at(objective, state, end))
    solve_free(system, state.trial_gradient, second_step)
    for i in range(end.size):
        if system.free[i] != 0:
            error += system.hessian[i, i] * (LAST_DIGITS * end[i]) ** 2
            error -= state.trial_gradient[i] * second_step[i]
        elif system.to_bound[i] != 0 and state.trial_gradient[i] * system.to_bound[i] > 0:
            return np.inf  # the minimum is near the bound, but not on it
    for i in range(end.size):
        matters = system.free[i] != 0 and system.hessian[i, i] * end[i] ** 2 > 1e3 * error
        vanishing = abs(end[i]) < 1e3 * abs(second_step[i])
        scale[i] = abs(end[i]) if matters and not vanishing else state.typical[i]
    return relative_size(step, end, scale)


@jittable
def _rises_as_predicted(
    objective: Objective,
    state: State,
    system: NewtonSystem,
    centre: Floats,
    direction: Floats,
    value: float,
    error: float,
) -> bool:
    """Probe both ways along d conjugate directions, and inward from bounds."""
    for i in range(centre.size):
        if state.lower[i] == state.upper[i]:
            continue
        conjugate_direction(system, i, direction)
        length = _PROBE / relative_size(direction, state.x, state.typical)
        if system.free[i] == 0:
            length = length if centre[i] == state.lower[i] else -length
            if not _value_along(objective, state, centre, length, direction) - value >= -error:
                return False
            continue
        length = max(length, math.sqrt(1e3 * error))
        for _ in range(2):
            combine(-1.0, direction, 0.0, direction, direction)
            if room(centre, direction, state.lower, state.upper) < length:
                return False
            # The direction has unit curvature, so the function should rise by length² / 2.
            if (
                not 0.4
                < (_value_along(objective, state, centre, length, direction) - value) / length**2
                < 0.6
            ):
                return False
    return True


@jittable
def _value_along(
    objective: Objective, state: State, centre: Floats, length: float, direction: Floats
) -> float:
    move(centre, length, direction, state.lower, state.upper, state.trial)
    return value_at(objective, state, state.trial)
