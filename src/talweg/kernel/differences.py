"""Derivatives of an opaque function, with as few calls of it as their precision allows."""

import itertools
import math
from collections.abc import Callable, Collection, Sequence
from functools import partial

import numpy as np

from talweg.arrays import Floats
from talweg.kernel.forward import PRECISE, Forward
from talweg.kernel.steps import EPSILON, Gauge, Step, representable, search

Point = list[np.float64]
"""NumPy's own numbers, so that a model divides by zero as it would in any other fitter."""

# Multiples of the step, and their weights, for a first derivative that is exact on a parabola.
_STENCILS = {
    0: ((-1, -0.5), (1, 0.5)),
    1: ((0, -1.5), (1, 2.0), (2, -0.5)),
    -1: ((0, 1.5), (-1, -2.0), (-2, 0.5)),
}

# In one-sided steps: the move within which derivatives are kept, and the step of a second one.
_BARELY, _WIDE = 30.0, 4e3
# With more values than this, the noise of one-sided differences averages out.
_MOST_TO_POLISH = 2000
# A few values can all be level at once, as a cost is at its minimum, and then tell no step.
_FEWEST_FOR_FORWARD = 4
_MOST_FAILURES_OF_FORWARD = 3


class _Visit:
    """One point, and what has been computed there."""

    def __init__(self, point: Point, centre: Floats) -> None:
        self.point, self.centre = point, centre
        self.known: dict[tuple[int, ...], Floats] = {(): centre}


class Differences:
    """A function from a vector to a column, with its first and second derivatives.

    One-sided differences serve for as long as they prove precise, and a point that has barely
    moved keeps the last ones. Otherwise each step is searched for, with central differences.

    Once the function has worked, an exception counts as leaving its domain, and gives NaN. It may
    return the same array each time. Its values are known to the rounding of ``floor`` at best.
    """

    def __init__(
        self,
        function: Callable[[Point], Floats],
        bounds: Sequence[tuple[float, float]],
        floor: float = 0.0,
        label: str = "",
    ) -> None:
        self.function, self.bounds, self.floor, self.label = function, bounds, floor, label
        self.precision = EPSILON
        """The relative error to expect in the latest first derivatives."""
        self._noise = EPSILON
        self._steps: dict[int, Step] = {}
        self._searched: Point = []
        """Where the steps and the noise were last looked for."""
        self._visit: _Visit | None = None
        self._forward: Forward | None = None
        self._forwarded: _Visit | None = None
        """The latest visit with derivatives, if those were one-sided."""
        self._chances = _MOST_FAILURES_OF_FORWARD
        self.fine = False
        """Whether steps that would be one-sided are widened to both sides."""

    def be_careful(self) -> None:
        """Search for the steps at every point from now on."""
        if self._visit is not None and self._forwarded is not None:
            self._visit = _Visit(self._visit.point, self._visit.centre)
        self._forward, self._forwarded, self._chances = None, None, 0

    def polish(self) -> bool:
        """Become `fine`, if that gains any digits."""
        visit = self._visit
        if visit and self._forwarded and len(visit.centre) <= _MOST_TO_POLISH:
            self._visit = self._forwarded = _Visit(visit.point, visit.centre)
            self.fine = True
        return self.fine

    def witness(self) -> Callable[[], bool]:
        """What tells later whether the function still gives the values that it gave last."""
        visit = self._visit and _Visit(self._visit.point, self._visit.centre)
        return partial(self._repeats, visit, 10.0)

    def repeats(self) -> bool:
        """Whether another call at the last point gives its values again, as rough ones do too."""
        return self._repeats(self._visit, 0.0)

    def call_again(self) -> None:
        """Replace the values at the last point by those of a new call."""
        if self._visit is not None:
            self._visit = _Visit(self._visit.point, self._call(self._visit.point).copy())

    @np.errstate(all="ignore")
    def _repeats(self, visit: _Visit | None, noises: float) -> bool:
        if visit is None or not math.isfinite(size := visit.centre.dot(visit.centre)):
            return True
        change = self._call(visit.point) - visit.centre
        slack = max(noises * self._noise, 1e-9) * (math.sqrt(size) + self.floor)
        return math.sqrt(change.dot(change)) <= slack

    def derivative(self, point: Floats, order: tuple[int, ...]) -> Floats:
        """The function differentiated by the arguments that ``order`` lists."""
        return self.derivatives(list(point), [order])[0]

    @np.errstate(all="ignore")
    def derivatives(self, point: Point, orders: Collection[tuple[int, ...]]) -> list[Floats]:
        visit = self._visit
        if visit is None or visit.point != point:
            visit = self._visit = _Visit(point, self._call(point).copy())
        known = visit.known
        if wanted := {j: None for order in orders for j in order if (j,) not in known}:
            centre = visit.centre
            if not (math.isfinite(centre.dot(centre)) or math.isfinite(centre.sum())):
                return [centre] * len(orders)
            if not self._by_forward(visit, wanted):
                self._by_search(visit, wanted)
        for order in orders:
            if order not in known:
                known[order] = self._higher(visit, order)
        return [known[order] for order in orders]

    def _call(self, point: Point) -> Floats:
        try:
            return self.function(point)
        except Exception:
            if self._visit is None:
                raise
            return np.full_like(self._visit.centre, np.nan)

    def _by_forward(self, visit: _Visit, wanted: dict[int, None]) -> bool:
        forward, last, point, rows = self._forward, self._forwarded, visit.point, None
        if forward is None or not wanted.keys() <= forward.sizes.keys():
            if self._steps or not self._chances or len(visit.centre) < _FEWEST_FOR_FORWARD:
                return False
            arguments = wanted | (forward.sizes if forward else {})
            guesses = {j: 3e-8 * (abs(float(point[j])) or 1.0) for j in arguments}
            forward = self._forward = Forward(guesses, self.bounds, self.floor, tuned=False)
        elif last is not None and forward.error <= PRECISE:
            reach = 1.0 if self.fine else _BARELY
            if len(last.known) > 1 and forward.within(reach, point, last.point):
                visit.known.update(last.known | visit.known)
                return True
            if self.fine:
                rows = forward.central(self._call, point, len(visit.centre))
        if rows is None:
            rows = forward.jacobian(self._call, point, visit.centre)
        if rows is None:
            self._chances -= 1
            return False
        for i, j in enumerate(forward.sizes):  # to run off the end of an array takes microseconds
            visit.known[j,] = rows[i]
        self._forwarded, self.precision = visit, forward.error
        return True

    def _by_search(self, visit: _Visit, wanted: dict[int, None]) -> None:
        # What was learnt far out on a plateau, or where an argument had no effect, would mislead.
        if any(
            abs(old) > 1e3 * abs(new) for old, new in zip(self._searched, visit.point, strict=False)
        ):
            self._noise = EPSILON
            self._steps = {j: step._replace(error=1.0) for j, step in self._steps.items()}
        gauge, steps, self._searched = Gauge(visit.centre, self.floor), self._steps, visit.point
        for j in wanted | (self._forward.sizes if self._forward else {}):
            change, value = partial(self._change, visit, j), float(visit.point[j])
            last = steps[j] if j in steps and steps[j].error < 0.1 else None
            visit.known[(j,)], steps[j], self._noise = search(
                change, value, last, gauge, self._noise
            )
        self.precision = max([self._noise, *(step.error for step in steps.values() if step.reach)])
        self._forward = self._forwarded = None
        if self._chances and len(visit.centre) >= _FEWEST_FOR_FORWARD:
            sizes = {j: step.one_sided for j, step in steps.items()}
            if all(step.error * step.size < PRECISE * sizes[j] for j, step in steps.items()):
                self._forward = Forward(sizes, self.bounds, self.floor, tuned=True)

    def _change(self, visit: _Visit, j: int, distance: float) -> Floats:
        moved = visit.point[:]
        moved[j] += distance
        low, high = self.bounds[j]
        if not low <= moved[j] <= high and low <= visit.point[j] <= high:
            return np.full_like(visit.centre, np.nan)
        return self._call(moved) - visit.centre

    def _wide_step(self, j: int, value: float) -> tuple[float, int]:
        """The step for a second derivative, and the side that has room for it."""
        if self._forward and self._forwarded:
            size, side = _WIDE * self._forward.sizes[j], 0
        else:
            size, side = self._steps[j].wide or self._steps[j].size, self._steps[j].side
        low, high = self.bounds[j]
        size = representable(value, min(size, (high - low) / 8))
        return size, side or int(value - 2 * size < low) - int(value + 2 * size > high)

    def _higher(self, visit: _Visit, order: tuple[int, ...]) -> Floats:
        """Differences of differences."""
        stencils = []
        for j in order:
            size, side = self._wide_step(j, float(visit.point[j]))
            stencils.append([(j, k * size, weight / size) for k, weight in _STENCILS[side]])
        total = np.zeros(len(visit.centre))
        for corner in itertools.product(*stencils):
            moves, weight = dict.fromkeys(order, 0.0), 1.0
            for j, distance, factor in corner:
                moves[j], weight = moves[j] + distance, weight * factor
            if any(moves.values()):
                moved = visit.point[:]
                for j, distance in moves.items():
                    moved[j] += distance
                total += weight * (self._call(moved) - visit.centre)
        return total
