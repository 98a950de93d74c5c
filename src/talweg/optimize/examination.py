"""The thorough check of a claimed minimum: try hard to find a lower point.

It decides the cases that the quick check leaves open, which are degenerate minima, kinks, saddle
points, plateaus, asymptotes and poles. Derivatives only suggest where to look; values decide.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from talweg.arrays import Floats
from talweg.optimize.confirmation import LAST_DIGITS, Goal, is_met
from talweg.optimize.kinks import has_kink, ridge_directions
from talweg.optimize.local_model import LocalModel, local_model
from talweg.optimize.neighbourhood import LEVEL, RISES, WALL, LowerPoint, Neighbourhood
from talweg.optimize.status import Status
from talweg.optimize.task import DENSE_LIMIT, Task
from talweg.optimize.vectors import EPSILON


@dataclass(frozen=True)
class Finding:
    """A verdict, with the lowest point that was seen and what was learnt on the way."""

    stop: Status
    x: Floats
    value: float
    evaluations: int
    noise: float
    diagonal: Floats
    ignored: tuple[int, ...]


def examine(task: Task, x: Floats, goal: Goal, fallen: float, exhausted: bool) -> Finding:
    """Judge x, to which a method has descended by ``fallen``.

    If the method is ``exhausted``, the point is also good enough where what remains is below the
    rounding of the terms that make up the function: a quartic minimum has no more digits to give.
    """
    with np.errstate(all="ignore"):
        return _Examination(Neighbourhood(task, x), goal, fallen, exhausted).run()


class _Examination:
    def __init__(self, around: Neighbourhood, goal: Goal, fallen: float, exhausted: bool) -> None:
        self.around, self.fallen = around, fallen
        self.model: LocalModel = local_model(around)
        self.kinked = has_kink(around)
        # Differences across a kink give a curvature that says nothing of the function's terms.
        self.diagonal = self.model.diagonal * (not self.kinked)
        if not around.task.exact and self.diagonal.any():
            # Their steps may also have reached a wall that is far steeper than anything near x.
            self.diagonal = np.fmin(self.diagonal, around.curvature_limits())
        around.noise += (8 * EPSILON) ** 2 * float(self.diagonal @ around.x**2)
        spread = float(self.diagonal @ around.size**2)
        # Far from the origin the terms need not be that large, so the descent sets a limit too.
        hidden = min(EPSILON * spread, 1e-6 * fallen)
        last_resorts = [Goal(1e-4, hidden), Goal(LAST_DIGITS, np.inf)]
        self.goals = [goal, *last_resorts] if exhausted else [goal]
        self.lowest = LowerPoint(around.x, around.value, RISES)
        self.floor = around.value  # the lowest value that is as good as reached
        self.ignored: list[int] = []

    def run(self) -> Finding:
        stop = self._verdict()
        around, lowest = self.around, self.lowest
        found = (lowest.x, lowest.value, around.evaluations, around.noise, self.diagonal)
        return Finding(stop, *found, tuple(self.ignored))

    def _verdict(self) -> Status:
        around, model = self.around, self.model
        if self._beats(around.descend(model.step, is_step=True)):
            return self._refuted()
        axes = np.eye(around.x.size) if around.x.size <= DENSE_LIMIT else np.zeros((0, 0))
        level = asymptote = wall = 0
        lines = [*model.directions, *axes]
        for k, line in enumerate(lines):
            ways = around.descend(line), around.descend(-line)
            if self._beats(min(ways, key=lambda way: way.value)):
                return self._refuted()
            ends = [way.end for way in ways]
            wall += WALL in ends
            if ends == [LEVEL, LEVEL]:
                level += 1
                self.ignored += [k - len(model.directions)] * (k >= len(model.directions))
            elif LEVEL in ends:
                asymptote += not around.rises_abruptly(-line if ends[0] == LEVEL else line)
        if any(map(self._beats, self._along_valleys())):
            return self._refuted()
        if self._is_singular():
            return Status.SINGULAR
        if wall:
            return Status.EDGE
        if asymptote:
            return Status.ASYMPTOTE
        if level == len(lines):
            return Status.PLATEAU
        # Far out along a valley, rounding across it hides its slope.
        hidden = (model.profilers and not self.kinked) or around.noise > 1e-3 * self.fallen
        if hidden and self.fallen and around.task.is_far(around.x):
            return Status.ASYMPTOTE
        if self.kinked:
            if around.x.size > DENSE_LIMIT:
                return Status.STALLED
            descents = map(around.descend, ridge_directions(around))
            return Status.STALLED if any(map(self._beats, descents)) else Status.CONVERGED
        # The derivatives promise a gain that the values do not show: one of them is wrong.
        promised = not self._is_met(around.x + model.step, 0.01 * model.gain)
        return Status.STALLED if promised and around.task.exact else Status.CONVERGED

    def _is_met(self, x: Floats, gain: float) -> bool:
        noise = self.around.noise
        distance = self.around.gap(x) if gain > noise else 0.0
        return any(is_met(goal, distance, gain, noise) for goal in self.goals)

    def _beats(self, found: LowerPoint) -> bool:
        """Whether a point is lower by enough, and far enough away, to refute the claim."""
        if found.value < self.lowest.value:
            self.lowest = found
        if self._is_met(found.x, self.around.value - found.value):
            self.floor = min(self.floor, found.value)
            return False
        # Along a level valley, a far point may be lower only by being nearer to its floor.
        return self.floor - found.value > self.around.noise + (self.around.value - self.floor)

    def _refuted(self) -> Status:
        """A saddle if the way down that was found owes little to the slope, and else a stall."""
        around = self.around
        way = self.lowest.x - around.x
        way *= 0.2 / max(0.2, around.distance(self.lowest.x))
        moved = way != 0
        slope = around.gradient_at(around.x)[moved] @ way[moved]
        fall = around.value - around.value_at(around.x + way)
        return Status.SADDLE if abs(slope) <= 0.01 * fall else Status.STALLED

    def _along_valleys(self) -> Iterator[LowerPoint]:
        """Step along each soft direction and back down to the floor, which may bend."""
        around, model = self.around, self.model
        if not model.across.size:
            return
        for line in model.directions[: min(model.profilers, 3)]:
            for length in (1e-1, -1e-1, 1e-2, -1e-2, 1e-3, -1e-3, 1e-5, -1e-5):
                x = around.task.clip(around.x + length * around.unit(line))
                value = around.value_at(x)
                for _ in range(12):
                    slopes = np.nan_to_num(around.gradient_at(x), posinf=0, neginf=0) @ model.across
                    nearer = around.task.clip(x - model.across @ slopes)
                    lower = around.value_at(nearer) if np.isfinite(nearer).all() else np.inf
                    if not lower < value:
                        break
                    x, value = nearer, lower
                yield LowerPoint(x, value, RISES)

    def _is_singular(self) -> bool:
        """Whether the last digits of x move the function as much as the whole descent did."""
        around = self.around
        shift = 1e-3 * around.random_direction()
        nudge = 4 * np.sign(shift) * np.spacing(np.abs(around.x))
        nudges = [nudge, -nudge, *(np.diag(nudge) if nudge.size <= DENSE_LIMIT else ())]
        changes = (abs(around.value_at(around.x + side) - around.value) for side in nudges)
        beside = max((change for change in changes if change < np.inf), default=0.0)
        # A variable that is nearly zero has digits to spare, so a pole there shows only nearer in.
        small = np.abs(around.x) < 1e-7 * around.size
        inward = min(around.value_at(np.where(small, k * around.x, around.x)) for k in (1e-3, 0))
        jump = max(around.noise, around.value - min(self.lowest.value, inward), beside)
        if jump <= max(1e-3 * self.fallen, 1e3 * EPSILON * abs(around.value)):
            return False
        rise = max(around.value_at(around.x + side) - around.value for side in (shift, -shift))
        return jump > 1e-3 * rise
