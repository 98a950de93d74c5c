"""Derivatives of an opaque function, with as few calls of it as their precision allows."""

import itertools
import math
import operator
from collections.abc import Callable, Collection, Sequence
from functools import partial

import numpy as np

from talweg.arrays import Floats
from talweg.kernel.forward import PRECISE, Forward
from talweg.kernel.parabolas import parabola
from talweg.kernel.steps import EPSILON, RelativeNorm, Step, representable, search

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
_GAIN_OF_CENTRAL = 100.0
_PRECISION_OF_PARABOLAS = 1e-10
_STILL = 0.3  # a choice, in the steps of second derivatives
# With more values than this, the noise of one-sided differences averages out.
_MOST_TO_POLISH = 2000
# A few values can all be level at once, as a cost is at its minimum, and then tell no step.
_FEWEST_FOR_FORWARD = 4
_MOST_FAILURES_OF_FORWARD = 3


class _Evaluation:
    """One point, and what has been computed there."""

    def __init__(self, point: Point, centre: Floats) -> None:
        self.point, self.centre = point, centre
        self.known: dict[tuple[int, ...], Floats] = {(): centre}
        self.spans: dict[int, float] = {}
        """The steps of those second derivatives by one argument that were taken on both sides."""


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
        self._latest: _Evaluation | None = None
        self._forward: Forward | None = None
        self._by_forward_at: _Evaluation | None = None
        """The latest evaluation with derivatives, if those were one-sided."""
        self._forward_tries = _MOST_FAILURES_OF_FORWARD
        self._parabola_steps: dict[int, float] = {}
        self._curved_at: _Evaluation | None = None
        """The latest evaluation whose second derivatives were computed."""
        self.fine = False
        """Whether steps that would be one-sided are widened to both sides."""

    def use_best_differences(self) -> None:
        """Search for the steps at every point from now on."""
        if self._latest is not None and (self._by_forward_at or self._parabola_steps):
            self._latest = _Evaluation(self._latest.point, self._latest.centre)
        self._forward, self._by_forward_at, self._forward_tries = None, None, 0
        self._parabola_steps = {}

    def polish(self) -> bool:
        """Become `fine`, if that gains any digits."""
        evaluation = self._latest
        if evaluation and self._by_forward_at and len(evaluation.centre) <= _MOST_TO_POLISH:
            self._latest = self._by_forward_at = _Evaluation(evaluation.point, evaluation.centre)
            self.fine = True
        return self.fine

    def witness(self) -> Callable[[], bool]:
        """A check, for later, of whether the function still gives the values that it gave last."""
        evaluation = self._latest and _Evaluation(self._latest.point, self._latest.centre)
        return partial(self._repeats, evaluation, 10.0)

    def repeats(self) -> bool:
        """Whether another call at the last point gives its values again, as rough ones do too."""
        is_smooth = self._by_forward_at and self._forward and self._forward.error <= 1e-6
        return bool(is_smooth) or self._repeats(self._latest, 0.0)

    def call_again(self) -> None:
        """Replace the values at the last point by those of a new call."""
        if self._latest is not None:
            self._latest = _Evaluation(self._latest.point, self._call(self._latest.point).copy())

    @np.errstate(all="ignore")
    def _repeats(self, evaluation: _Evaluation | None, noises: float) -> bool:
        if evaluation is None or not math.isfinite(
            size := evaluation.centre.dot(evaluation.centre)
        ):
            return True
        change = self._call(evaluation.point) - evaluation.centre
        slack = max(noises * self._noise, 1e-9) * (math.sqrt(size) + self.floor)
        return math.sqrt(change.dot(change)) <= slack

    def derivative(self, point: Floats, order: tuple[int, ...]) -> Floats:
        """The function differentiated by the arguments that ``order`` lists."""
        return self.derivatives(list(point), [order])[0]

    @np.errstate(all="ignore")
    def derivatives(self, point: Point, orders: Collection[tuple[int, ...]]) -> list[Floats]:
        evaluation = self._latest
        if evaluation is None or evaluation.point != point:
            evaluation = self._latest = _Evaluation(point, self._call(point).copy())
        known = evaluation.known
        if wanted := {j: None for order in orders for j in order if (j,) not in known}:
            centre = evaluation.centre
            if not (math.isfinite(centre.dot(centre)) or math.isfinite(centre.sum())):
                return [centre] * len(orders)
            if not (self._by_forward(evaluation, wanted) or self._by_parabolas(evaluation, wanted)):
                self._by_search(evaluation, wanted)
        if missing := [order for order in orders if order not in known]:
            self._add_higher(evaluation, missing)
        return [known[order] for order in orders]

    def _call(self, point: Point) -> Floats:
        try:
            return self.function(point)
        except Exception:
            if self._latest is None:
                raise
            return np.full_like(self._latest.centre, np.nan)

    def _by_forward(self, evaluation: _Evaluation, wanted: dict[int, None]) -> bool:
        forward, last, point, rows = self._forward, self._by_forward_at, evaluation.point, None
        if forward is None or not wanted.keys() <= forward.sizes.keys():
            if (
                self._steps
                or not self._forward_tries
                or len(evaluation.centre) < _FEWEST_FOR_FORWARD
            ):
                return False
            arguments = wanted | (forward.sizes if forward else {})
            guesses = {j: 3e-8 * (abs(float(point[j])) or 1.0) for j in arguments}
            forward = self._forward = Forward(guesses, self.bounds, self.floor, tuned=False)
        elif last is not None and forward.error <= PRECISE:
            reach = 1.0 if self.fine else _BARELY
            if len(last.known) > 1 and forward.within(reach, point, last.point):
                evaluation.known.update(last.known | evaluation.known)
                return True
            if forward.is_new and not self.fine and all((j,) in last.known for j in forward.sizes):
                moves = [float(point[j] - last.point[j]) for j in forward.sizes]
                earlier = [last.known[j,] for j in forward.sizes]
                forward.widen_if_straight(moves, evaluation.centre - last.centre, earlier)
            if self.fine:
                rows = forward.central(self._call, point, len(evaluation.centre))
        gain = 1.0 if rows is None else _GAIN_OF_CENTRAL
        if rows is None:
            rows = forward.jacobian(self._call, point, evaluation.centre)
        if rows is None:
            self._forward_tries -= 1
            return False
        for i, j in enumerate(forward.sizes):  # to run off the end of an array takes microseconds
            evaluation.known[j,] = rows[i]
        self._by_forward_at, self.precision = evaluation, forward.error / gain
        return True

    def _by_parabolas(self, evaluation: _Evaluation, wanted: dict[int, None]) -> bool:
        """For a cost, which is one number with a ``floor``."""
        if len(evaluation.centre) > 1 or not self.floor or not self._forward_tries:
            return False
        level, found = abs(evaluation.centre.item()) + self.floor, {}
        for j in wanted:
            change, value = (
                partial(self._change_of_number, evaluation, j),
                float(evaluation.point[j]),
            )
            if not (each := parabola(change, value, level, self._parabola_steps.pop(j, None))):
                self._forward_tries -= 1
                return False
            found[j], self._parabola_steps[j] = each, each.next_step
        for j, (step, slope, curvature, _) in found.items():
            evaluation.known[j,], evaluation.known[j, j] = np.array([[slope], [curvature]])
            evaluation.spans[j] = step
        self.precision = _PRECISION_OF_PARABOLAS
        return True

    def _change_of_number(self, evaluation: _Evaluation, j: int, distance: float) -> float:
        return self._change(evaluation, j, distance).item()

    def _by_search(self, evaluation: _Evaluation, wanted: dict[int, None]) -> None:
        # What was learnt far out on a plateau, or where an argument had no effect, would mislead.
        if any(
            abs(old) > 1e3 * abs(new)
            for old, new in zip(self._searched, evaluation.point, strict=False)
        ):
            self._noise = EPSILON
            self._steps = {j: step._replace(error=1.0) for j, step in self._steps.items()}
        norm, steps, self._searched = (
            RelativeNorm(evaluation.centre, self.floor),
            self._steps,
            evaluation.point,
        )
        for j in wanted | (self._forward.sizes if self._forward else {}):
            change, value = partial(self._change, evaluation, j), float(evaluation.point[j])
            last = steps[j] if j in steps and steps[j].error < 0.1 else None
            evaluation.known[(j,)], steps[j], self._noise = search(
                change, value, last, norm, self._noise
            )
        self.precision = max([self._noise, *(step.error for step in steps.values() if step.reach)])
        self._forward = self._by_forward_at = None
        if self._forward_tries and len(evaluation.centre) >= _FEWEST_FOR_FORWARD:
            sizes = {j: step.one_sided for j, step in steps.items()}
            if all(step.error * step.size < PRECISE * sizes[j] for j, step in steps.items()):
                self._forward = Forward(sizes, self.bounds, self.floor, tuned=True)

    def _change(self, evaluation: _Evaluation, j: int, distance: float) -> Floats:
        moved = evaluation.point[:]
        moved[j] += distance
        low, high = self.bounds[j]
        if not low <= moved[j] <= high and low <= evaluation.point[j] <= high:
            return np.full_like(evaluation.centre, np.nan)
        return self._call(moved) - evaluation.centre

    def _wide_step(self, j: int, value: float) -> tuple[float, int]:
        """The step for a second derivative, and the side that has room for it."""
        if self._forward and self._by_forward_at:
            size, side = _WIDE * self._forward.sizes[j], 0
        elif j not in self._steps:
            size, side = self._parabola_steps[j], 0
        else:
            size, side = self._steps[j].wide or self._steps[j].size, self._steps[j].side
        low, high = self.bounds[j]
        size = representable(value, min(size, (high - low) / 8))
        return size, side or int(value - 2 * size < low) - int(value + 2 * size > high)

    def _add_higher(self, evaluation: _Evaluation, orders: list[tuple[int, ...]]) -> None:
        """Second derivatives are kept while the point stays well within their steps."""
        known, last = evaluation.known, self._curved_at
        if last and self._forward_tries and all(order in last.known for order in orders):
            moves = enumerate(map(operator.sub, evaluation.point, last.point))
            if all(abs(move) <= _STILL * last.spans.get(j, 0.0) for j, move in moves):
                known.update({order: each for order, each in last.known.items() if len(order) > 1})
                return
        self._curved_at = evaluation
        for order in orders:
            if order not in known:
                second = self._second(evaluation, *order) if len(order) == 2 else None
                known[order] = self._higher(evaluation, order) if second is None else second

    def _second(self, evaluation: _Evaluation, i: int, j: int) -> Floats | None:
        """From two calls on a diagonal through the point, or None if there is no room for them."""
        known, spans, point = evaluation.known, evaluation.spans, evaluation.point

        def bend(*arguments: int) -> Floats:
            above, below = point[:], point[:]
            for m in arguments:
                above[m], below[m] = point[m] + spans[m], point[m] - spans[m]
            total = self._call(above) - evaluation.centre
            total += self._call(below) - evaluation.centre
            return total

        for m in {i, j} - spans.keys():
            size, side = self._wide_step(m, float(point[m]))
            if side:
                return None
            spans[m] = 2 * size
            known[m, m] = bend(m) / spans[m] ** 2
        if i == j:
            return known[i, i]
        own = known[i, i] * spans[i] ** 2 + known[j, j] * spans[j] ** 2
        return (bend(i, j) - own) / (2 * spans[i] * spans[j])

    def _higher(self, evaluation: _Evaluation, order: tuple[int, ...]) -> Floats:
        """A derivative of second or higher order, from a product of first-order stencils."""
        stencils = []
        for j in order:
            size, side = self._wide_step(j, float(evaluation.point[j]))
            stencils.append([(j, k * size, weight / size) for k, weight in _STENCILS[side]])
        total = np.zeros(len(evaluation.centre))
        for corner in itertools.product(*stencils):
            moves, weight = dict.fromkeys(order, 0.0), 1.0
            for j, distance, factor in corner:
                moves[j], weight = moves[j] + distance, weight * factor
            if any(moves.values()):
                moved = evaluation.point[:]
                for j, distance in moves.items():
                    moved[j] += distance
                total += weight * (self._call(moved) - evaluation.centre)
        return total
