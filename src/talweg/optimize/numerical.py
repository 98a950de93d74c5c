"""Routines for a scalar function that can only be called: derivatives by differences.

Near a minimum the slope vanishes, so a step cannot be chosen by its effect, as it is for a model's
columns. It is the one over which the function is most nearly a parabola: shorter ones drown in
rounding, longer ones feel the higher derivatives. No point outside the box is ever evaluated.
"""

import math
from collections.abc import Callable

import numpy as np

from talweg.arrays import Floats
from talweg.optimize.objective import Objective, Timed
from talweg.optimize.vectors import EPSILON

_RATIO = 6.0  # between the steps that are compared
_USUAL = EPSILON ** (1 / 3)
# A choice: for more variables, NumPy's loops are as quick as a compiled solver's.
_MOST_FOR_RELAY = 1000

Side = tuple[float, float]
"""An offset along an axis, and the function's change there."""
Stencil = tuple[Side, Side]


class Numerical:
    """A Python function, with its own gradient if it has one, as the routines of an objective."""

    def __init__(
        self,
        function: Callable[[Floats], float],
        gradient: Callable[[Floats], Floats] | None,
        box: tuple[Floats, Floats],
        typical: Floats,
    ) -> None:
        self.function, self.own_gradient, self.typical = function, gradient, typical
        self.lower, self.upper = box
        self._anchor = np.zeros(typical.size)  # where the steps were chosen
        self._steps: Floats | None = None
        self._lows, self._highs = self.lower.tolist(), self.upper.tolist()

    def objective(self) -> Objective:
        routines = (self.value, self.gradient, self.hessian)
        return Objective(
            *map(Timed, routines) if self.typical.size <= _MOST_FOR_RELAY else routines
        )

    def calibrate(self, x: Floats, typical: Floats) -> None:
        """Choose the steps anew before they are next used, which by some methods is never."""
        near = self._steps is not None and (np.abs(x - self._anchor) <= 1e-3 * self._steps).all()
        if typical is not self.typical or not near:
            self._steps, self.typical = None, typical

    def value(self, x: Floats, out: Floats) -> None:
        out[0] = self.function(x)

    def gradient(self, x: Floats, out: Floats) -> None:
        out[0] = centre = self.function(x)
        if not math.isfinite(centre):
            out[1 : 1 + x.size] = np.nan
        elif self.own_gradient:
            out[1 : 1 + x.size] = self.own_gradient(x)
        else:
            for i, step in enumerate(self._steps_at(x).tolist()):
                out[1 + i] = _parabola(self._stencil(x, centre, i, step))[0]

    def hessian(self, x: Floats, out: Floats) -> None:
        d = x.size
        self.gradient(x, out)
        hessian = out[1 + d : 1 + d + d * d].reshape(d, d)
        if not math.isfinite(out[0]):
            hessian[:] = np.nan
        elif self.own_gradient:
            for i, step in enumerate(self._steps_at(x).tolist()):
                ends = [self._moved(x, i, side) for side in (step, -step)]
                span = ends[0][i] - ends[1][i]
                change = self.own_gradient(ends[0]) - self.own_gradient(ends[1])
                hessian[i] = change / span if span else 0.0
            hessian[:] = 0.5 * (hessian + hessian.T)
        else:
            self._second_differences(x, float(out[0]), hessian)

    def _second_differences(self, x: Floats, centre: float, hessian: Floats) -> None:
        """They magnify rounding twice, so their steps are longer."""
        stencils = [
            self._stencil(x, centre, i, 8 * h) for i, h in enumerate(self._steps_at(x).tolist())
        ]
        for i, along in enumerate(stencils):
            hessian[i, i] = _parabola(along)[1]
            for j, across in enumerate(stencils[:i]):
                twists = areas = 0.0
                for (a, rise_a), (b, rise_b) in zip(along, across, strict=True):
                    corner = self._moved(self._moved(x, i, a), j, b)
                    twist = self.function(corner) - centre - rise_a - rise_b
                    twists, areas = twists + twist, areas + a * b
                # Stencils that face opposite ways have areas that cancel, and then one must do.
                if abs(areas) < 0.5 * abs(a * b):
                    twists, areas = twist, a * b
                hessian[i, j] = hessian[j, i] = twists / areas if areas else 0.0

    def _moved(self, x: Floats, i: int, offset: float) -> Floats:
        moved = x.copy()
        moved[i] = min(max(x.item(i) + offset, self._lows[i]), self._highs[i])
        return moved

    def _stencil(self, x: Floats, centre: float, i: int, step: float) -> Stencil:
        """To both sides if the box and the function's domain allow, and else twice to one."""
        here, low, high, moved = x.item(i), self._lows[i], self._highs[i], x.copy()
        step = min(step, 0.5 * max(high - here, here - low))
        first = None
        for offset in (step, -step, 0.5 * step, -0.5 * step):
            if low <= (there := here + offset) <= high:
                moved[i] = there
                change = self.function(moved) - centre
                if math.isfinite(change):
                    if first:
                        return first, (there - here, change)
                    first = (there - here, change)
        return (math.nan, math.nan), (math.nan, math.nan)

    def _steps_at(self, x: Floats) -> Floats:
        if self._steps is None:
            self._anchor, centre = x.copy(), self.function(x)
            self._steps = np.array([self._choose(x, centre, i) for i in range(x.size)])
        # A variable that has since outgrown its size takes its step along.
        return self._steps * np.maximum(
            np.abs(x) / np.maximum(np.abs(self._anchor), self.typical), 1
        )

    def _choose(self, x: Floats, centre: float, i: int) -> float:
        """Shorten the step until the parabolas of two successive ones agree no better."""
        size = max(abs(float(x[i])), float(self.typical[i]))
        # Two steps that the box cuts to the same length would agree, however long they are.
        longest = 0.5 * max(self._highs[i] - x.item(i), x.item(i) - self._lows[i])
        step, rounding = min(1e-3 * size, longest) or 1e-3 * size, 4 * EPSILON * abs(centre)
        wide = self._stencil(x, centre, i, step)
        while _effect(wide) <= 1e5 * rounding and step < min(1e-2 * max(size, 1.0), longest):
            step = min(step * _RATIO**2, longest)
            wide = self._stencil(x, centre, i, step)
        first, widest = step, wide
        best, least, worse = _USUAL * size, np.inf, 0
        for _ in range(60):
            narrow = self._stencil(x, centre, i, step / _RATIO)
            misfit, effect = _misfit(narrow, wide), _effect(wide)
            blur = _RATIO**2 * (rounding + EPSILON * effect)
            error = (misfit + blur) / step
            if misfit < 0.03 * effect and error < least * (0.1 if worse else 1.0):
                best, least, worse = step / 2, error, 0
                if misfit < _RATIO * blur and effect < abs(centre):
                    return best  # the rounding of a shorter step would outweigh all of this misfit
            elif least < np.inf or effect <= rounding:
                worse += 1
            step, wide = step / _RATIO, narrow
            # A step that dwarfs the function's value may be far beyond the variable's true scale.
            enough = least < np.inf and step < 1e-8 * size and not effect > 1e8 * abs(centre) > 0
            if worse == 2 or enough or step < 100 * EPSILON * abs(x[i]):
                break
        # Noise is what leaves a misfit that no shorter step removes, and a longer one outgrows it.
        if misfit > 1e3 * blur and (least == np.inf or best == first / 2):
            for step in (first * _RATIO, first * _RATIO**2):
                narrow, widest = widest, self._stencil(x, centre, i, step)
                misfit = _misfit(narrow, widest)
                if misfit < 0.1 * _effect(widest) and misfit / step < least:
                    best, least = step / 2, misfit / step
        return float(best)


def _misfit(narrow: Stencil, wide: Stencil) -> float:
    """How far the parabola through one stencil misses the other."""
    slope, curvature = _parabola(narrow)
    return sum(abs(rise - (slope + 0.5 * curvature * a) * a) for a, rise in wide)


def _effect(stencil: Stencil) -> float:
    return abs(stencil[0][1]) + abs(stencil[1][1])


def _parabola(stencil: Stencil) -> tuple[float, float]:
    """The slope and the curvature at zero."""
    (a, rise_a), (b, rise_b) = stencil
    if a == 0 or b == 0 or a == b:
        return 0.0, 0.0
    curvature = 2 * (rise_a / a - rise_b / b) / (a - b)
    return rise_a / a - 0.5 * curvature * a, curvature
