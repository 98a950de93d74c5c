"""Direct search for a lower point, where the second-order conditions decide nothing.

That is at degenerate minima, kinks, saddle points, plateaus, asymptotes and poles. Derivatives only
suggest the directions to search; values decide.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from talweg.arrays import Floats
from talweg.optimize.status import Status
from talweg.optimize.task import DENSE_LIMIT, Task
from talweg.optimize.vectors import EPSILON
from talweg.optimize.verification.kinks import has_kink, sampled_directions
from talweg.optimize.verification.neighbourhood import Neighbourhood, Ray
from talweg.optimize.verification.quadratic_model import quadratic_model
from talweg.optimize.verification.second_order import LAST_DIGITS, Tolerance, is_within


@dataclass(frozen=True)
class Verdict:
    """What kind of point it is, and the lowest one that the search saw."""

    status: Status
    x: Floats
    value: float
    evaluations: int
    noise: float
    """A bound on the rounding error of the function's values."""
    diagonal: Floats
    """The sizes of the Hessian's diagonal, or 0 where it is not known."""
    ignored: tuple[int, ...]
    """The variables on which the function does not depend here."""


def probe(task: Task, x: Floats, tolerance: Tolerance, fall: float, exhausted: bool) -> Verdict:
    """Judge x, at which the function is lower than at the start by ``fall``.

    If the method is ``exhausted``, the point is also good enough where what remains is below the
    rounding of the terms that make up the function: a quartic minimum has no more digits to give.
    """
    with np.errstate(all="ignore"):
        search = _Search(Neighbourhood(task, x), tolerance, fall, exhausted)
        status, around, lowest = search.classify(), search.around, search.lowest
    learnt = (around.evaluations, around.noise, search.diagonal, tuple(search.ignored))
    return Verdict(status, lowest.x, lowest.value, *learnt)


class _Search:
    def __init__(
        self, around: Neighbourhood, tolerance: Tolerance, fall: float, exhausted: bool
    ) -> None:
        self.around, self.fall, self.model = around, fall, quadratic_model(around)
        self.diagonal = self.model.diagonal
        if not around.task.exact and self.diagonal.any():
            # The steps of differences may have reached a wall that is far steeper than all near x.
            self.diagonal = np.fmin(self.diagonal, around.curvature_limits())
        around.noise += (8 * EPSILON) ** 2 * float(self.diagonal @ around.x**2)  # from rounding x
        # Far from the origin the terms need not be that large, so the fall sets a limit too.
        hidden = min(EPSILON * float(self.diagonal @ around.size**2), 1e-6 * fall)
        last_resorts = [Tolerance(1e-4, hidden), Tolerance(LAST_DIGITS, np.inf)]
        self.tolerances = [tolerance, *last_resorts] if exhausted else [tolerance]
        self.lowest = Ray(around.x, around.value)
        self.reached = around.value  # the lowest value within the tolerance
        self.ignored: list[int] = []

    def classify(self) -> Status:
        around, model = self.around, self.model
        if self._refutes(around.search(model.step)):
            return self._saddle_or_stall()
        axes = np.eye(around.x.size) if around.x.size <= DENSE_LIMIT else np.zeros((0, 0))
        lines, level_lines, asymptote, edge = [*model.directions, *axes], 0, False, False
        for axis, line in enumerate(lines, -len(model.directions)):
            ahead, behind = around.search(line), around.search(-line)
            if self._refutes(behind if behind.value < ahead.value else ahead):
                return self._saddle_or_stall()
            edge |= ahead.blocked or behind.blocked
            if ahead.level and behind.level:
                level_lines += 1
                self.ignored += [axis] * (axis >= 0)
            elif ahead.level or behind.level:
                asymptote |= not around.rises_abruptly(-line if ahead.level else line)
        if any(map(self._refutes, self._along_valleys())):
            return self._saddle_or_stall()
        if self._is_singular():
            return Status.SINGULAR
        if edge or asymptote:
            return Status.EDGE if edge else Status.ASYMPTOTE
        if level_lines == len(lines):
            return Status.PLATEAU
        kinked = has_kink(around)
        # Far out along a valley, rounding across it hides its descent.
        hidden = (model.valleys and not kinked) or around.noise > 1e-3 * self.fall
        if hidden and self.fall and around.task.is_far(around.x):
            return Status.ASYMPTOTE
        if kinked and (
            around.x.size > DENSE_LIMIT
            or any(self._refutes(around.search(line)) for line in sampled_directions(around))
        ):
            return Status.STALLED
        if around.task.exact and not kinked:
            # If the derivatives promise a gain that the values do not show, the gradient is wrong.
            gain = (
                -0.5 * around.gradient_at(around.x)[model.step != 0] @ model.step[model.step != 0]
            )
            if not self._is_negligible(around.x + model.step, 0.01 * gain):
                return Status.STALLED
        return Status.CONVERGED

    def _is_negligible(self, x: Floats, gain: float) -> bool:
        distance, noise = self.around.distance(x), self.around.noise
        return any(is_within(tolerance, distance, gain, noise) for tolerance in self.tolerances)

    def _refutes(self, found: Ray) -> bool:
        """Whether a point is lower by enough, and far enough away, for x to be no minimum."""
        around, gain = self.around, self.around.value - found.value
        if found.value < self.lowest.value:
            self.lowest = found
        if self._is_negligible(found.x, gain):
            self.reached = min(self.reached, found.value)
            return False
        # Along a level valley, a far point may be lower only by being nearer to its floor.
        return self.reached - found.value > around.noise + (around.value - self.reached)

    def _saddle_or_stall(self) -> Status:
        """A saddle if the way down that was found owes little to the gradient."""
        around = self.around
        way = self.lowest.x - around.x
        way *= 0.2 / max(0.2, around.distance(self.lowest.x))
        first_order = around.gradient_at(around.x)[way != 0] @ way[way != 0]
        gain = around.value - around.value_at(around.x + way)
        return Status.SADDLE if abs(first_order) <= 0.01 * gain else Status.STALLED

    def _along_valleys(self) -> Iterator[Ray]:
        """Step along each valley, which may be curved, and back to its floor by Newton's steps."""
        around, model = self.around, self.model
        if not model.across.size:
            return
        for line in model.directions[: min(model.valleys, 3)]:
            for length in (1e-1, -1e-1, 1e-2, -1e-2, 1e-3, -1e-3, 1e-5, -1e-5):
                x = around.task.clip(around.x + length * around.unit(line))
                value = around.value_at(x)
                for _ in range(12):
                    gradient = np.nan_to_num(around.gradient_at(x), posinf=0, neginf=0)
                    nearer = around.task.clip(x - model.across @ (gradient @ model.across))
                    lower = around.value_at(nearer) if np.isfinite(nearer).all() else np.inf
                    if not lower < value:
                        break
                    x, value = nearer, lower
                yield Ray(x, value)

    def _is_singular(self) -> bool:
        """Whether the last digits of x move the function as much as the whole descent did."""
        around = self.around
        shift = 1e-3 * around.random_direction()
        nudge = 4 * np.sign(shift) * np.spacing(np.abs(around.x))
        changes = [abs(around.value_at(around.x + side) - around.value) for side in (nudge, -nudge)]
        # A variable that is nearly zero has digits to spare, so a pole there shows only nearer in.
        small = np.abs(around.x) < 1e-7 * around.size
        inward = min(around.value_at(np.where(small, k * around.x, around.x)) for k in (1e-3, 0))
        beside = max((change for change in changes if change < np.inf), default=0.0)
        jump = max(around.noise, around.value - min(self.lowest.value, inward), beside)
        if jump <= max(1e-3 * self.fall, 1e3 * EPSILON * abs(around.value), sys.float_info.min):
            return False
        rise = max(around.value_at(around.x + side) - around.value for side in (shift, -shift))
        return jump > 1e-3 * rise
