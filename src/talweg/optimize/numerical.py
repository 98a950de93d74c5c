"""The routines of an objective or of constraints that can only be called.

`kernel.steps` chooses the steps and takes the differences, as it does for an opaque model. Here the
steps are kept between calibrations, since a minimiser asks for far more gradients than a fit.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from talweg.arrays import Floats
from talweg.kernel.steps import (
    EPSILON,
    RelativeNorm,
    Step,
    differences,
    representable,
    search,
    search_parabola,
)
from talweg.optimize.objective import Objective, Timed
from talweg.optimize.task import Constraints

# A choice: for more variables, NumPy's loops are as quick as a compiled solver's.
_MOST_FOR_CALLBACK = 1000


class Numerical:
    """A function of d variables that gives a float or m values. It is never called outside the box.

    Its own ``gradient``, if it has one, gives the shape (d,) or (m, d).
    """

    def __init__(
        self,
        function: Callable[[Floats], Any],
        gradient: Callable[[Floats], Floats] | None,
        box: tuple[Floats, Floats],
        typical: Floats,
    ) -> None:
        self.function, self.own_gradient, self.typical = function, gradient, typical
        self.lower, self.upper = box[0].tolist(), box[1].tolist()
        self._anchor = np.zeros(typical.size)  # where the steps were chosen
        self._steps: Floats | None = None

    def objective(self) -> Objective:
        routines = (self._value, self._gradient, self._hessian)
        return Objective(
            *map(Timed, routines) if len(self.lower) <= _MOST_FOR_CALLBACK else routines
        )

    def calibrate(self, x: Floats, typical: Floats) -> None:
        """Choose the steps anew before they are next used, which by some methods is never."""
        near = self._steps is not None and (np.abs(x - self._anchor) <= 1e-3 * self._steps).all()
        if typical is not self.typical or not near:
            self._steps, self.typical = None, typical

    def _value(self, x: Floats, out: Floats) -> None:
        out[0] = self.function(x)

    def _gradient(self, x: Floats, out: Floats) -> None:
        out[0] = centre = self.function(x)
        out[1 : 1 + x.size] = self.jacobian(x, centre) if math.isfinite(centre) else np.nan

    def _hessian(self, x: Floats, out: Floats) -> None:
        self._gradient(x, out)
        hessian = self.hessian(x).ravel() if math.isfinite(out[0]) else np.nan
        out[1 + x.size : 1 + x.size + x.size**2] = hessian

    def jacobian(self, x: Floats, centre: Any) -> Floats:
        """The first derivatives, of the shape (d,) or (m, d), where the value is ``centre``."""
        if self.own_gradient:
            return self.own_gradient(x)
        return np.array(
            [first / h for h, _, first, _ in self._along(self.function, x, centre, 1)]
        ).T

    def hessian(self, x: Floats, weights: Floats | None = None) -> Floats:
        """The (d, d) second derivatives of the function, or of a weighted sum of its values."""
        inner = self.own_gradient or self.function
        function = (
            inner if weights is None else lambda x: weights[weights != 0] @ inner(x)[weights != 0]
        )
        centre = function(x)
        if self.own_gradient:
            hessian = np.array(
                [first / h for h, _, first, _ in self._along(function, x, centre, 1)]
            )
            return np.asarray(0.5 * (hessian + hessian.T))
        # Second differences magnify rounding twice, so their steps are longer.
        axes, hessian = list(self._along(function, x, centre, 8)), np.zeros((x.size, x.size))
        for i, (h, side_i, first_i, second_i) in enumerate(axes):
            hessian[i, i] = second_i / h / h
            for j, (k, side_j, first_j, second_j) in enumerate(axes[:i]):
                corners = [(side_i or 1, side_j or 1)] if side_i or side_j else [(1, 1), (-1, -1)]
                for a, b in corners:
                    moved = x.copy()
                    moved[i] = min(max(x.item(i) + a * h, self.lower[i]), self.upper[i])
                    separate = a * first_i + b * first_j + 0.5 * (second_i + second_j)
                    mixed = self._change(function, moved, centre, j, b * k) - separate
                    hessian[i, j] += a * b * mixed / len(corners) / h / k
                hessian[j, i] = hessian[i, j]
        return hessian

    def _along(
        self, function: Callable[[Floats], Any], x: Floats, centre: Any, factor: float
    ) -> Iterator[tuple[float, int, Any, Any]]:
        """For each axis, a multiple of its step and the `differences` over that."""
        if self._steps is None:
            self._anchor, self._steps = x.copy(), self._search(x)
        # A variable that has since outgrown its size takes its step along.
        growth = np.maximum(np.abs(x) / np.maximum(np.abs(self._anchor), self.typical), 1)
        for i, step in enumerate((factor * growth * self._steps).tolist()):
            step = representable(x.item(i), min(step, (self.upper[i] - self.lower[i]) / 5) or step)
            yield step, *differences(partial(self._change, function, x, centre, i), step)

    def _change(
        self, function: Callable[[Floats], Any], x: Floats, centre: Any, i: int, distance: float
    ) -> Any:
        """How a function changes along one axis; NaN outside the box."""
        moved, lower, upper = x.copy(), self.lower[i], self.upper[i]
        moved[i] = there = x.item(i) + distance if lower < upper else lower
        if not lower <= there <= upper:
            return centre * math.nan
        return function(moved) - centre

    def _search(self, x: Floats) -> Floats:
        centre, steps = self.function(x), np.maximum(np.abs(x), self.typical)
        for i, size in enumerate(steps.tolist()):
            change, value = partial(self._change, self.function, x, centre, i), x.item(i)
            room = 0.5 * max(self.upper[i] - value, value - self.lower[i])
            longest = min(1e-2 * max(size, 1.0), room)
            if np.ndim(centre):
                step = search(change, value, Step(1e-5 * size), RelativeNorm(centre, 0.0), EPSILON)[
                    1
                ].size
                steps[i] = min(step, longest)
            else:
                steps[i] = search_parabola(change, value, centre, size, longest)
        return steps


def stacked(
    parts: Sequence[Numerical], sizes: Sequence[int], least_multipliers: Floats
) -> Constraints:
    """The constraints whose values are those of all parts, each of which gives so many."""
    d, m, ends = len(parts[0].lower), least_multipliers.size, np.cumsum(sizes).tolist()
    rows = [slice(end - size, end) for end, size in zip(ends, sizes, strict=True)]

    def values(x: Floats, out: Floats) -> None:
        for part, own in zip(parts, rows, strict=True):
            out[own] = part.function(x)

    def jacobian(x: Floats, out: Floats) -> None:
        values(x, out)
        for part, own in zip(parts, rows, strict=True):
            out[m : m + m * d].reshape(m, d)[own] = part.jacobian(x, out[own])

    def curvature(inputs: Floats, out: Floats) -> None:
        x, weights, out[: d * d] = inputs[:d], inputs[d:], 0.0
        for part, own in zip(parts, rows, strict=True):
            if weights[own].any():
                out[: d * d] += part.hessian(x, weights[own]).ravel()

    return Constraints(Timed(values), Timed(jacobian), Timed(curvature), least_multipliers)
