"""One-sided differences by all arguments at once: the cheap way for a smooth, precise column.

Each step is sized so that it changes the column by the square root of the rounding. One more call,
half way along all steps together, shows their noise and their truncation error.
"""

import math
import operator
from collections.abc import Callable, Sequence

import numpy as np

from talweg.arrays import Floats
from talweg.kernel.steps import EPSILON, representable

PRECISE = 1e-5
"""The largest relative error of a derivative with which a fit may end."""

_EFFECT = 2e-8
_WIDEST = 300.0  # a choice
_CENTRAL = 200.0  # takes the square root of the rounding to near its cube root
# These are choices: the error that still points a solver the right way, the factor by which a
# guessed step may miss its effect, and that by which a checked one's may drift.
_USABLE, _MISS, _DRIFT = 1e-2, 1e3, 30.0


class Forward:
    """Steps for some arguments. ``sizes`` are guesses, unless they are said to be ``tuned``."""

    def __init__(
        self,
        sizes: dict[int, float],
        bounds: Sequence[tuple[float, float]],
        floor: float,
        tuned: bool,
    ) -> None:
        self.sizes, self.bounds, self.floor, self.tuned = sizes, bounds, floor, tuned
        self.error, self.is_new = math.inf, True
        self._checked: list[float] = []

    def jacobian(
        self, call: Callable[[list[np.float64]], Floats], point: list[np.float64], centre: Floats
    ) -> Floats | None:
        """A row for each argument, or None if the function is too rough for this method."""
        rows = np.empty((len(self.sizes), len(centre)))
        steps = [self._step(call, point, j, centre, rows[i]) for i, j in enumerate(self.sizes)]
        effects = list(map(math.sqrt, np.vecdot(rows, rows).tolist()))
        drifts = list(map(operator.truediv, effects, self._checked))
        if not (drifts and min(drifts) > 1 / _DRIFT and sum(drifts) < _DRIFT * len(drifts)):
            level = math.sqrt(centre.dot(centre) + len(centre) * self.floor * self.floor)
            wanted, self.tuned = _EFFECT * level, self.tuned and not self._checked
            for i, j in enumerate(() if self.tuned else self.sizes):
                if 0 < effects[i] < wanted / _MISS or wanted * _MISS < effects[i] < math.inf:
                    self.sizes[j] *= wanted / effects[i]
                    steps[i] = self._step(call, point, j, centre, rows[i])
                    effects[i] = math.sqrt(rows[i].dot(rows[i]))
            if not all(0 < effect < math.inf for effect in effects):
                return None
            rounding = self._mismatch(call, point, steps, centre, rows) + EPSILON * level / 4
            self.error = 2 * rounding / min(effects)
            self._checked = effects if self.error <= PRECISE else []
            if not self._checked:
                if self.tuned or not self.error <= _USABLE:
                    return None
                for j, step, effect in zip(self.sizes, steps, effects, strict=True):
                    self.sizes[j] = abs(step) * wanted / effect
                self.tuned = True
        rows /= np.array(steps)[:, None]
        return rows

    def widen_if_straight(self, moves: list[float], change: Floats, rows: list[Floats]) -> None:
        """Lengthen the steps if the last Jacobian has predicted the ``change`` over long moves.

        A linear function has no truncation error, so that gains digits without a call.
        """
        factor = min(
            _WIDEST,
            *(
                abs(move) / size / _MISS
                for move, size in zip(moves, self.sizes.values(), strict=True)
            ),
        )
        miss = change - np.dot(moves, rows)
        if factor > 1 and miss.dot(miss) <= (10 * self.error) ** 2 * change.dot(change):
            self.sizes = {j: factor * size for j, size in self.sizes.items()}
            self._checked = [factor * effect for effect in self._checked]
        self.is_new = False

    def within(self, steps: float, point: list[np.float64], other: list[np.float64]) -> bool:
        """Whether two points are so close. An argument that has no step must not move at all."""
        for j, here in enumerate(point):
            if abs(here - other[j]) > steps * self.sizes.get(j, 0.0):
                return False
        return True

    def central(
        self, call: Callable[[list[np.float64]], Floats], point: list[np.float64], count: int
    ) -> Floats | None:
        """The Jacobian with two more digits for twice the calls, or None if there is no room."""
        rows, spans = np.empty((len(self.sizes), count)), []
        for i, (j, size) in enumerate(self.sizes.items()):
            row, above, below = rows[i], point[:], point[:]
            above[j], below[j] = point[j] + _CENTRAL * size, point[j] - _CENTRAL * size
            if not self.bounds[j][0] <= below[j] < above[j] <= self.bounds[j][1]:
                return None
            row[:] = call(above)
            row -= call(below)
            spans.append(above[j] - below[j])
        rows /= np.array(spans)[:, None]
        return rows if math.isfinite(np.add.reduce(rows, None)) else None

    def _step(
        self,
        call: Callable[[list[np.float64]], Floats],
        point: list[np.float64],
        j: int,
        centre: Floats,
        change: Floats,
    ) -> float:
        """Fill ``change`` for a step that stays in bounds, and return that step."""
        (low, high), value, size = self.bounds[j], float(point[j]), self.sizes[j]
        if value + size > high >= value:
            size = -size if value - size >= low else math.nan
        step, moved = representable(value, size), point[:]
        moved[j] += step
        np.subtract(call(moved) if step == step else step, centre, change)
        return step

    def _mismatch(
        self,
        call: Callable[[list[np.float64]], Floats],
        point: list[np.float64],
        steps: list[float],
        centre: Floats,
        rows: Floats,
    ) -> float:
        moved, shares = point[:], []
        for j, step in zip(self.sizes, steps, strict=True):
            moved[j] += step / 2
            shares.append((moved[j] - point[j]) / step)
        miss = call(moved) - centre
        miss -= np.dot(shares, rows)
        return math.sqrt(miss.dot(miss))
