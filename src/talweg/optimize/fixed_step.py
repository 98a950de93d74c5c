"""Step control by a rate: the engine of gradient descent, momentum and Nesterov's method."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.errors import unknown_name
from talweg.kernel.jittable import Record, jittable, record
from talweg.optimize.box import move
from talweg.optimize.descent import (
    accept_trial,
    descent,
    evaluate_current,
    first_length,
    note_curvature,
    project_gradient,
    steepest_direction,
)
from talweg.optimize.method import LocalMethod, Recipe
from talweg.optimize.objective import Objective
from talweg.optimize.state import State, gradient_at, value_at
from talweg.optimize.status import Status
from talweg.optimize.task import Task
from talweg.optimize.vectors import (
    EPSILON,
    combine,
    copy,
    dot,
    fill,
    keep,
    relative_size,
    squared_length,
    weighted_dot,
)

SCHEDULES = ("constant", "inverse", "inverse-square", "exponential", "delayed")
_CONSTANT, _INVERSE, _INVERSE_SQUARE, _EXPONENTIAL, _DELAYED = range(len(SCHEDULES))

# A choice: how fast a rate that is found from the curvature may grow in each iteration.
_GROWTH = 1.1


@record
class _Scales(Record):
    """What the steps so far have shown of the function."""

    greatest_curvature: float
    first_gain: float


class _Memory(NamedTuple):
    rate: float  # NaN if it follows the curvature
    beta: float
    looks_ahead: bool
    schedule: int
    decay: float
    delay: int
    gradient_point: Floats  # where the present gradient was taken
    next_gradient_point: Floats
    shift: Floats
    scales: _Scales


@jittable
def _schedule(memory: _Memory, k: int) -> tuple[float, float]:
    """The factor on the rate in iteration k, and the sum of it and all those to come."""
    if memory.schedule == _INVERSE:
        return 1 / (k + 1), np.inf
    if memory.schedule == _INVERSE_SQUARE:
        return 1 / (k + 1) ** 2, 1 / (k + 0.5)
    if memory.schedule == _EXPONENTIAL:
        factor = math.exp(-memory.decay * k)
        return factor, factor / -math.expm1(-memory.decay)
    if memory.schedule == _DELAYED:
        return min(1.0, memory.delay / (k + 1)), np.inf
    return 1.0, np.inf


@jittable
def _rated_step(objective: Objective, state: State, memory: _Memory) -> Status:
    """Δ ← β Δ + η · direction and x ← x + Δ; the next gradient is taken at x or at x + β Δ."""
    progress, scales, automatic = state.progress, memory.scales, math.isnan(memory.rate)
    if progress.iterations == 0:
        progress.step_length = first_length(state) if automatic else memory.rate
        scales.first_gain = -progress.step_length * dot(state.projected_gradient, state.direction)
        copy(state.x, memory.gradient_point)
    factor, remaining = _schedule(memory, progress.iterations)
    # All the steps to come, put together, would cover a thousandth of the way that is left.
    if 0 < remaining * progress.step_length * scales.greatest_curvature < 1e-3 or _is_idle(state):
        return Status.NO_PROGRESS
    first = progress.first_value
    for _ in range(200):
        rate = factor * progress.step_length
        value, curvature = _try_step(objective, state, memory, rate)
        if not automatic:
            if not value - first <= 1e9 * (abs(first) + scales.first_gain):
                return Status.DIVERGED
            break
        # Beyond 2 / curvature a step makes things worse. One over a ridge can do so unforeseen.
        if value <= first + 1e-9 * abs(first) and not rate * curvature > 2:
            progress.step_length = min(_GROWTH * progress.step_length, 1 / max(curvature, 1e-300))
            break
        stable = 1 / max(rate * curvature, 2.0)
        progress.step_length *= max(0.1, stable) if value < np.inf else 0.1
        _drop_momentum(objective, state, memory)
    else:
        return Status.NO_PROGRESS
    scales.greatest_curvature = max(scales.greatest_curvature, curvature)
    accept_trial(state, value)
    note_curvature(state, memory.shift)
    copy(memory.next_gradient_point, memory.gradient_point)
    project_gradient(state, memory.gradient_point)
    return Status.RUNNING


@jittable
def _try_step(
    objective: Objective, state: State, memory: _Memory, rate: float
) -> tuple[float, float]:
    """The value at the trial point, and the curvature between the last two gradients."""
    shift, ahead = memory.shift, memory.next_gradient_point
    combine(memory.beta, state.step, rate, state.direction, shift)
    move(state.x, 1.0, shift, state.lower, state.upper, state.trial)
    if memory.looks_ahead:
        combine(1.0, state.trial, -1.0, state.x, shift)
        move(state.trial, memory.beta, shift, state.lower, state.upper, ahead)
        value = value_at(objective, state, state.trial)
        value = value if gradient_at(objective, state, ahead) < np.inf else np.inf
    else:
        copy(state.trial, ahead)
        value = gradient_at(objective, state, ahead)
    combine(1.0, ahead, -1.0, memory.gradient_point, shift)
    combine(1.0, state.trial_gradient, -1.0, state.gradient, state.change)
    keep(state.free, state.change)
    moved = squared_length(shift, state.metric)
    change = weighted_dot(state.change, state.change, state.metric)
    return value, math.sqrt(change / moved) if moved else 0.0


@jittable
def _drop_momentum(objective: Objective, state: State, memory: _Memory) -> None:
    fill(0.0, state.step)
    if memory.looks_ahead:
        copy(state.x, memory.gradient_point)
        evaluate_current(objective, state)
        steepest_direction(objective, state, memory)


@jittable
def _is_idle(state: State) -> bool:
    """Whether the steps are tiny and have long brought no gain. Long steps are oscillation."""
    if state.progress.idle_iterations < 100 + 0.2 * state.progress.iterations:
        return False
    return relative_size(state.step, state.x, state.typical) < math.sqrt(EPSILON)


_SOLVER = descent(steepest_direction, _rated_step)


@dataclass(frozen=True, kw_only=True)
class RatedMethod(LocalMethod):
    """A method whose steps are the gradient times a rate η.

    With ``rate=None``, η follows the inverse of the curvature that the steps meet. In iteration k
    it is multiplied by the ``schedule``: 1 (``"constant"``), 1 / (k + 1) (``"inverse"``),
    1 / (k + 1)² (``"inverse-square"``), exp(-decay · k) (``"exponential"``), or 1 for ``delay``
    iterations and then delay / (k + 1) (``"delayed"``).
    """

    rate: float | None = None
    schedule: str = "constant"
    decay: float = 0.01
    delay: int = 100

    def __post_init__(self) -> None:
        self._require("rate", 0.0)
        self._require("decay", 0.0)
        self._require("delay", 1, ends="[)")
        if self.schedule not in SCHEDULES:
            raise unknown_name(self.schedule, SCHEDULES, "schedule", type(self).__name__)

    def _plan(self, task: Task, beta: float, lookahead: bool) -> Recipe:
        rate = np.nan if self.rate is None else float(self.rate)
        schedule = SCHEDULES.index(self.schedule), float(self.decay), int(self.delay)

        def memory() -> _Memory:
            rows = np.zeros((3, task.lower.size))
            arrays = rows[0], rows[1], rows[2]
            return _Memory(rate, float(beta), lookahead, *schedule, *arrays, _Scales())

        # A rate or schedule that the user chose is followed to the letter.
        restarts = self.rate is None and self.schedule == "constant"
        return Recipe(_SOLVER, memory, 200_000, restarts, keeps_units=self.rate is not None)
