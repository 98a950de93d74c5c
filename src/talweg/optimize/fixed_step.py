"""Step control by a rate: the engine of gradient descent, momentum and Nesterov's method."""

import math
from dataclasses import dataclass

import numpy as np

from talweg.errors import unknown_name
from talweg.kernel.jittable import jittable
from talweg.optimize.box import move
from talweg.optimize.descent import arrive, descent, downhill, note_curvature, reduce_gradient
from talweg.optimize.line_search import first_length
from talweg.optimize.method import LocalMethod, MethodPlan
from talweg.optimize.objective import Objective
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
from talweg.optimize.walk import (
    AGE,
    FIRST_VALUE,
    IDLE,
    LENGTH,
    LOWEST_VALUE,
    OWN,
    Needs,
    Walk,
    gradient_at,
    value_at,
)

SCHEDULES = ("constant", "inverse", "inverse-square", "exponential", "delayed")
_CONSTANT, _INVERSE, _INVERSE_SQUARE, _EXPONENTIAL, _DELAYED = range(5)

_RATE, _BETA, _LOOKAHEAD, _SCHEDULE, _DECAY, _DELAY = range(6)  # positions in the settings
_STIFFEST = OWN  # the greatest curvature met along any step
_FIRST_GAIN = OWN + 1

# A choice: how fast a rate that is found from the curvature may grow in each iteration.
_GROWTH = 1.1


@jittable
def _schedule(walk: Walk) -> tuple[float, float]:
    """The factor on the rate in this iteration, and the sum of it and all those to come."""
    kind, k, decay = walk.settings[_SCHEDULE], walk.numbers[AGE], walk.settings[_DECAY]
    if kind == _INVERSE:
        return 1 / (k + 1), np.inf
    if kind == _INVERSE_SQUARE:
        return 1 / (k + 1) ** 2, 1 / (k + 0.5)
    if kind == _EXPONENTIAL:
        return math.exp(-decay * k), math.exp(-decay * k) / -math.expm1(-decay)
    if kind == _DELAYED:
        return min(1.0, walk.settings[_DELAY] / (k + 1)), np.inf
    return 1.0, np.inf


@jittable
def rated_step(objective: Objective, walk: Walk) -> Status:
    """Δ ← β Δ + η · direction and x ← x + Δ; the next gradient is taken at x or at x + β Δ."""
    numbers, automatic = walk.numbers, math.isnan(walk.settings[_RATE])
    if numbers[AGE] == 0:
        numbers[LENGTH] = first_length(walk) if automatic else walk.settings[_RATE]
        numbers[_FIRST_GAIN] = -numbers[LENGTH] * dot(walk.gradient, walk.direction)
        copy(walk.x, walk.memory[1])
    factor, remaining = _schedule(walk)
    # All the steps to come, put together, would cover a thousandth of the way that is left.
    if 0 < remaining * numbers[LENGTH] * numbers[_STIFFEST] < 1e-3 or _is_idle(walk):
        return Status.NO_PROGRESS
    for _ in range(200):
        rate = factor * numbers[LENGTH]
        curvature = _try_step(objective, walk, rate)
        finite = walk.there[0] < np.inf
        if not automatic:
            if not finite or _has_exploded(walk):
                return Status.DIVERGED
            break
        # Beyond 2 / curvature a step makes things worse, so it is taken back.
        too_long = rate * curvature > 2 or _rose_unforeseen(walk)
        if finite and not too_long:
            numbers[LENGTH] = min(_GROWTH * numbers[LENGTH], 1 / max(curvature, 1e-300))
            break
        numbers[LENGTH] *= max(0.1, min(0.5, 1 / (rate * curvature))) if finite else 0.1
        _halt(objective, walk)
    else:
        return Status.NO_PROGRESS
    numbers[_STIFFEST] = max(numbers[_STIFFEST], curvature)
    arrive(walk)
    note_curvature(walk, walk.memory[0])
    copy(walk.memory[2], walk.memory[1])
    reduce_gradient(walk, walk.memory[1])
    return Status.RUNNING


@jittable
def _try_step(objective: Objective, walk: Walk, rate: float) -> float:
    """Evaluate the trial point, and return the curvature between the last two gradients."""
    shift, before, ahead = walk.memory[0], walk.memory[1], walk.memory[2]
    beta = walk.settings[_BETA]
    combine(beta, walk.step, rate, walk.direction, shift)
    move(walk.x, 1.0, shift, walk.lower, walk.upper, walk.trial)
    if walk.settings[_LOOKAHEAD]:
        combine(1.0, walk.trial, -1.0, walk.x, shift)
        move(walk.trial, beta, shift, walk.lower, walk.upper, ahead)
        value = value_at(objective, walk, walk.trial)
        gradient_at(objective, walk, ahead, walk.there)
        walk.there[0] = value if walk.there[0] < np.inf else np.inf
    else:
        copy(walk.trial, ahead)
        gradient_at(objective, walk, ahead, walk.there)
    combine(1.0, ahead, -1.0, before, shift)
    combine(1.0, walk.there[1:], -1.0, walk.here[1:], walk.change)
    keep(walk.free, walk.change)
    moved = squared_length(shift, walk.metric)
    return math.sqrt(weighted_dot(walk.change, walk.change, walk.metric) / moved) if moved else 0.0


@jittable
def _rose_unforeseen(walk: Walk) -> bool:
    """Whether the step ended above the start of the whole descent, as one over a ridge can."""
    first: float = walk.numbers[FIRST_VALUE]
    return bool(walk.there[0] > first + 1e-9 * abs(first))


@jittable
def _halt(objective: Objective, walk: Walk) -> None:
    """Drop the momentum, and with it the look ahead."""
    fill(0.0, walk.step)
    if walk.settings[_LOOKAHEAD]:
        copy(walk.x, walk.memory[1])
        gradient_at(objective, walk, walk.x, walk.here)
        reduce_gradient(walk, walk.x)
        downhill(objective, walk)


@jittable
def _has_exploded(walk: Walk) -> bool:
    first: float = walk.numbers[FIRST_VALUE]
    return bool(walk.there[0] - first > 1e9 * (abs(first) + walk.numbers[_FIRST_GAIN]))


@jittable
def _is_idle(walk: Walk) -> bool:
    """Whether the steps are tiny and have long brought no gain. Long steps are oscillation."""
    numbers = walk.numbers
    numbers[IDLE] += 1
    if walk.here[0] < numbers[LOWEST_VALUE]:
        numbers[LOWEST_VALUE], numbers[IDLE] = walk.here[0], 0
    if numbers[IDLE] < 100 + 0.2 * numbers[AGE]:
        return False
    return relative_size(walk.step, walk.x, walk.typical) < math.sqrt(EPSILON)


_SOLVER = descent(downhill, rated_step)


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

    def _plan(self, task: Task, beta: float, lookahead: bool) -> MethodPlan:
        rate = np.nan if self.rate is None else self.rate
        settings = (rate, beta, lookahead, SCHEDULES.index(self.schedule), self.decay, self.delay)
        needs = Needs(memory=(3, task.lower.size), settings=settings)
        # A rate or schedule that the user chose is followed to the letter.
        own_way = self.rate is None and self.schedule == "constant"
        return MethodPlan(
            _SOLVER, needs, 200_000, own_way, own_way, keeps_units=self.rate is not None
        )
