"""Derivatives of an opaque function, by differences whose steps follow each argument's effect.

A step that follows an argument's magnitude fails for a peak at 1e9 that is 1 wide, and for an
offset that happens to be near 0. So each step is found from the function itself: long enough that
the change stands far above the function's noise, and short enough that the function is straight.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from talweg.arrays import Floats

_EPSILON = float(np.finfo(float).eps)
_SINGLE_EPSILON = float(np.finfo(np.float32).eps)
_MOST_TRIALS = 14
_LEAP = 1e4

# Multiples of the step, and their weights, for a first derivative that is exact on a parabola.
_STENCILS = {
    0: ((-1, -0.5), (1, 0.5)),
    1: ((0, -1.5), (1, 2.0), (2, -0.5)),
    -1: ((0, 1.5), (-1, -2.0), (-2, 0.5)),
}


@dataclass(frozen=True)
class _Step:
    """What is known of one argument near ``point``."""

    point: Floats
    size: float
    side: int
    """0 if there is room on both sides, or else the direction in which there is."""
    error: float = 1.0
    """The relative error of the derivative that is due to noise."""
    reach: float = 0.0
    """The distance over which the derivative changes by as much as itself."""


class Differences:
    """A function from a vector to a column, with its first and second derivatives.

    Once it has worked, an arithmetic error or a ``ValueError`` counts as leaving its domain.
    """

    def __init__(
        self, function: Callable[[Floats], Floats], bounds: Sequence[tuple[float, float]]
    ) -> None:
        self.function, self.bounds = function, bounds
        self.careful = False
        """Whether to go without one-sided differences, which take half the calls."""
        self.noise = _EPSILON
        self._steps: dict[int, _Step] = {}
        self._known: tuple[bytes, dict[tuple[int, ...], Floats]] = (b"", {})
        self._shape: tuple[int, ...] | None = None

    @property
    def precision(self) -> float:
        """The relative error to expect in a first derivative."""
        worst = max((step.error for step in self._steps.values() if step.reach), default=0.0)
        return worst if self.careful else max(worst, math.sqrt(self.noise))

    def be_careful(self) -> None:
        self.careful, self._known = True, (b"", {})

    def derivative(self, point: Floats, order: tuple[int, ...]) -> Floats:
        """The function differentiated by the arguments that ``order`` lists."""
        key, known = self._known
        if key != point.tobytes():
            known = {(): self._call(point)}
            self._known = (point.tobytes(), known)
        if order not in known:
            with np.errstate(all="ignore"):
                if not np.isfinite(known[()]).all():
                    return known[()]
                if len(order) == 1:
                    known[order] = self._first(point, known[()], order[0])
                else:
                    for j in order:
                        self.derivative(point, (j,))
                    known[order] = self._higher(point, known[()], order)
        return known[order]

    def _call(self, point: Floats) -> Floats:
        try:
            with np.errstate(all="ignore"):
                values = self.function(point)
        except (ArithmeticError, ValueError):
            if self._shape is None:
                raise
            return np.full(self._shape, np.nan)
        self._shape = values.shape
        return values

    def _moved(self, point: Floats, j: int, distance: float) -> Floats:
        moved = point.copy()
        moved[j] += distance
        low, high = self.bounds[j]
        if not low <= moved[j] <= high and low <= point[j] <= high:
            return np.full(self._shape or (), np.nan)
        return self._call(moved)

    def _first(self, point: Floats, centre: Floats, j: int) -> Floats:
        step = self._steps.get(j)
        if step and not self.careful and step.error < 1e-8 and self._is_near(point, step.point):
            size = min(step.size, 2 * math.sqrt(step.error * step.size * step.reach))
            size = _representable(point[j], size * (step.side or 1))
            slope = self._moved(point, j, size) - centre
            slope *= 1 / size
            if math.isfinite(slope.sum()):
                return slope
        return self._calibrated(point, centre, j)

    def _is_near(self, point: Floats, earlier: Floats) -> bool:
        return all(abs(point[j] - earlier[j]) <= step.reach for j, step in self._steps.items())

    def _calibrated(self, point: Floats, centre: Floats, j: int) -> Floats:
        """Search for the step that balances noise against bending, and differentiate with it."""
        magnitude = np.abs(centre)
        weights = 1 / (magnitude + (1e-3 * magnitude.mean() or 1.0))

        def norm(change: Floats) -> float:
            weighted = change * weights
            return math.sqrt(np.einsum("i,i", weighted, weighted))

        level = norm(centre) or 1e-300
        first = self._steps[j].size if j in self._steps else 1e-5 * (abs(point[j]) or 1.0)
        size, too_short, too_long, grain = first, 0.0, math.inf, 0.0
        best = (math.inf, np.zeros_like(centre), _Step(point.copy(), first, 0))
        for _ in range(_MOST_TRIALS):
            size = _representable(point[j], size)
            side, change, bend = self._probe(point, centre, j, size)
            effect, curve = norm(change), norm(bend)
            noise = self.noise * (level + abs(point[j]) * effect / size)
            if not math.isfinite(effect + curve):
                wanted = size / _LEAP
            elif max(effect, curve) < 100 * noise:
                wanted = size * _LEAP
            else:
                wanted = size * _stretch(effect, curve, noise, self.noise)
                if (
                    wanted < size / 8
                    and curve < 0.3 * effect
                    and self._is_noise(point, centre, j, size, side, curve, norm)
                ):
                    self.noise = max(self.noise, curve / math.sqrt(6) / level)
                    too_long = math.inf
                    continue
                grain = curve if curve > 0.3 * effect else grain
                error = (noise + min(curve, curve * curve / (effect or curve))) / size
                if error < best[0]:
                    reach = size * effect / curve if curve > 10 * noise else math.inf
                    step = _Step(point.copy(), size, side, noise / max(effect, noise), reach)
                    best = (error, change / size, step)
                if size / 8 <= wanted <= size * 8:
                    break
            too_short, too_long = (size, too_long) if wanted > size else (too_short, size)
            if too_long < 16 * too_short:
                if not self.noise * level * 100 < grain < 1e-4 * level:
                    break
                # Nothing at all below some step and a small jump above it: the output is rounded.
                self.noise, too_long, best = grain / level, math.inf, (math.inf, *best[1:])
                wanted = size * 100
            size = wanted if too_short < wanted < too_long else math.sqrt(too_short * too_long)
        self._steps[j] = best[2]
        return best[1]

    def _probe(
        self, point: Floats, centre: Floats, j: int, size: float
    ) -> tuple[int, Floats, Floats]:
        """The side with room, and the first and second differences there."""
        above, below = self._moved(point, j, size), self._moved(point, j, -size)
        sides = [side for side, values in ((1, above), (-1, below)) if math.isfinite(values.sum())]
        if len(sides) != 1:
            if self.noise < _SINGLE_EPSILON and _is_single(above) and _is_single(below):
                self.noise = _SINGLE_EPSILON
            return 0, (above - below) * 0.5, (above - centre) + (below - centre)
        side = sides[0]
        near = (above if side > 0 else below) - centre
        bend = self._moved(point, j, 2 * side * size) - centre - 2 * near
        return side, side * (near - 0.5 * bend), bend

    def _is_noise(
        self,
        point: Floats,
        centre: Floats,
        j: int,
        size: float,
        side: int,
        curve: float,
        norm: Callable[[Floats], float],
    ) -> bool:
        """A real bend is the same from step to step, and noise is not."""
        nodes = [
            self._moved(point, j, size * (k + 2 * side)) if k + 2 * side else centre
            for k in range(-2, 3)
        ]
        return norm(np.diff(nodes, 4, axis=0)[0]) > curve

    def _higher(self, point: Floats, centre: Floats, order: tuple[int, ...]) -> Floats:
        """Differences of differences, with longer steps since they magnify noise twice."""
        stencils = []
        for j in order:
            step, (low, high) = self._steps[j], self.bounds[j]
            size = _representable(point[j], step.size * step.error**-0.125)
            side = step.side or int(point[j] - 2 * size < low) - int(point[j] + 2 * size > high)
            stencils.append([(j, k * size, weight / size) for k, weight in _STENCILS[side]])
        total = np.zeros_like(centre)
        for corner in itertools.product(*stencils):
            moved = point.copy()
            for j, distance, _ in corner:
                moved[j] += distance
            if (moved != point).any():
                total += math.prod(weight for *_, weight in corner) * (self._call(moved) - centre)
        return total


def _stretch(effect: float, curve: float, noise: float, relative_noise: float) -> float:
    """The factor that would take a step to its best length.

    The error is noise / effect + (curve / effect)**2 / 6. Where no bend shows, a third derivative
    still may, so the step grows only until the noise is negligible.
    """
    straight = noise / (effect or noise) * relative_noise**-0.75
    if curve < 10 * noise:
        return max(straight, 1.0)
    return max((3 * noise * effect / curve**2) ** (1 / 3), 1 / _LEAP)  # type: ignore[no-any-return]


def _representable(value: float, step: float) -> float:
    """The step as it is after being added to the value."""
    return float((value + step) - value) or math.copysign(math.ulp(value), step)


def _is_single(values: Floats) -> bool:
    """Whether values were rounded to single precision, and are not just round numbers."""
    sample = values[:: len(values) // 16 + 1]
    if not (sample.astype(np.float32) == sample).all():
        return False
    return bool(
        (values.astype(np.float32) == values).all() and (np.frexp(values)[0] * 2**16 % 1).any()
    )
