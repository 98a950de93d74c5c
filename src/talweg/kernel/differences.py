"""Derivatives of an opaque function, with as few calls of it as their precision allows."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import numpy as np

from talweg.arrays import Floats
from talweg.kernel.steps import EPSILON, Gauge, Step, representable, search

# Multiples of the step, and their weights, for a first derivative that is exact on a parabola.
_STENCILS = {
    0: ((-1, -0.5), (1, 0.5)),
    1: ((0, -1.5), (1, 2.0), (2, -0.5)),
    -1: ((0, 1.5), (-1, -2.0), (-2, 0.5)),
}

_SEARCH, _FORWARD, _REUSE = range(3)


class _Visit:
    """One point, what has been computed there, and how its first derivatives are to be had."""

    def __init__(self, point: list[float], centre: Floats, plan: int) -> None:
        self.point, self.centre, self.plan = point, centre, plan
        self.known: dict[tuple[int, ...], Floats] = {(): centre}
        self.finite = math.isfinite(centre.sum())
        self.gauge: Gauge | None = None


class Differences:
    """A function from a vector to a column, with its first and second derivatives.

    Steps are searched for, with central differences, at the first point and again when a solver
    is about to arrive. In between, one-sided differences halve the calls, and a point that has
    barely moved keeps the last derivatives.

    Once the function has worked, an arithmetic error or a ``ValueError`` counts as leaving its
    domain. It may return the same array each time. Its values are known to the rounding of
    ``floor`` at best.
    """

    def __init__(
        self,
        function: Callable[[Floats], Floats],
        bounds: Sequence[tuple[float, float]],
        floor: float = 0.0,
    ) -> None:
        self.function, self.bounds, self.floor = function, bounds, floor
        self.careful = False
        """Whether to search for steps at every point."""
        self.noise = EPSILON
        self._steps: dict[int, Step] = {}
        self._visit: _Visit | None = None
        self._differenced: _Visit | None = None
        self._searched: list[float] = []
        self._searches = 0

    @property
    def precision(self) -> float:
        """The relative error to expect in a first derivative."""
        worst = max((step.error for step in self._steps.values() if step.reach), default=0.0)
        return max(worst, self.noise if self.careful else math.sqrt(self.noise))

    def be_careful(self) -> None:
        self.careful = True
        if self._visit is not None and self._visit.plan != _SEARCH:
            self._visit = _Visit(self._visit.point, self._visit.centre, _SEARCH)

    def derivative(self, point: Floats, order: tuple[int, ...]) -> Floats:
        """The function differentiated by the arguments that ``order`` lists."""
        return self.derivatives(point.tolist(), [order])[0]

    def derivatives(self, point: list[float], orders: Iterable[tuple[int, ...]]) -> list[Floats]:
        with np.errstate(all="ignore"):
            visit = self._visit
            if visit is None or visit.point != point:
                visit = self._visit = _Visit(point, self._call(point).copy(), self._plan(point))
            return [self._derivative(visit, order) for order in orders]

    def _derivative(self, visit: _Visit, order: tuple[int, ...]) -> Floats:
        if order not in visit.known:
            if not visit.finite:
                return visit.centre
            visit.known[order] = (
                self._first(visit, order[0]) if len(order) == 1 else self._higher(visit, order)
            )
        return visit.known[order]

    def _call(self, point: list[float]) -> Floats:
        try:
            return self.function(np.array(point))
        except (ArithmeticError, ValueError):
            if self._visit is None:
                raise
            return np.full_like(self._visit.centre, np.nan)

    def _plan(self, point: list[float]) -> int:
        if self.careful or self._differenced is None or self.precision > 1e-6:
            return _SEARCH
        steps, last = self._steps.items(), self._differenced.point
        if not all(step.reach for _, step in steps):
            return _SEARCH
        drift = max(abs(point[j] - self._searched[j]) / step.reach for j, step in steps)
        stride = max(abs(point[j] - last[j]) / step.size for j, step in steps)
        if drift > 30 or (stride < 300 and (drift > 0.3 or self._searches == 1)):
            return _SEARCH
        others_still = all(j in self._steps or point[j] == last[j] for j in range(len(point)))
        return _REUSE if stride < 0.03 and others_still else _FORWARD

    def _change(self, visit: _Visit, j: int, distance: float) -> Floats:
        moved = visit.point[:]
        moved[j] += distance
        low, high = self.bounds[j]
        if not low <= moved[j] <= high and low <= visit.point[j] <= high:
            return np.full_like(visit.centre, np.nan)
        return self._call(moved) - visit.centre

    def _first(self, visit: _Visit, j: int) -> Floats:
        step, value, earlier = self._steps.get(j), visit.point[j], self._differenced
        if visit.plan == _REUSE and earlier is not None and (j,) in earlier.known:
            return earlier.known[(j,)]
        if visit.plan != _REUSE:
            self._differenced = visit
        if visit.plan != _SEARCH and step and step.reach:
            size = min(step.size, 2 * math.sqrt(step.error * step.size * step.reach))
            size = representable(value, size * (step.side or 1))
            slope = self._change(visit, j, size)
            slope *= 1 / size
            if 0 < abs(slope.sum()) < math.inf:
                return slope
        if visit.gauge is None:
            visit.gauge = Gauge(visit.centre, self.floor)
            self._searched, self._searches = visit.point, self._searches + 1
        size = step.size if step else 1e-5 * (abs(value) or 1.0)
        slope, self._steps[j], self.noise = search(
            partial(self._change, visit, j), value, size, visit.gauge, self.noise
        )
        return slope

    def _higher(self, visit: _Visit, order: tuple[int, ...]) -> Floats:
        """Differences of differences."""
        stencils = []
        for j in order:
            self._derivative(visit, (j,))
            step, (low, high), value = self._steps[j], self.bounds[j], visit.point[j]
            size = representable(value, min(step.wide or step.size, (high - low) / 8))
            side = step.side or int(value - 2 * size < low) - int(value + 2 * size > high)
            stencils.append([(j, k * size, weight / size) for k, weight in _STENCILS[side]])
        total = np.zeros_like(visit.centre)
        for corner in itertools.product(*stencils):
            moved = visit.point[:]
            for j in set(order):
                moved[j] += sum(distance for i, distance, _ in corner if i == j)
            if moved != visit.point:
                total += math.prod(weight for *_, weight in corner) * (
                    self._call(moved) - visit.centre
                )
        return total
