"""Foresee each toy's minimum from one pass at the truth, which saves the solver a step or two.

With the toy's gradient g and Hessian H at the truth, the minimum lies at the offset d for which
g + H d + T d d / 2 = 0. The curvature G of Gauss and Newton and the third derivatives T hardly
depend on the noise, so all toys share them, and to second order

    first = -G^-1 g,    d = first - G^-1 (g + H first + T first first / 2).
"""

from typing import NamedTuple

import numpy as np

from talweg.arrays import Flags, Floats
from talweg.inference.batches.loop import Data, Loop
from talweg.inference.batches.projection import projected_inverses
from talweg.kernel import switch
from talweg.kernel.frames import Pointing, point_at
from talweg.kernel.portable import Routine, call, portable
from talweg.optimize.levenberg_marquardt import KINK, LOWER, UPPER

# Choices. With more parameters, T costs more than it saves. A correction of more standard
# deviations shows that the series fails, and the solver's careful steps are needed.
_MOST_PARAMETERS, _MOST_CORRECTION = 6, 0.5


class Series(NamedTuple):
    """What all toys share."""

    inverse: Floats
    third: Floats
    box: Floats
    most_gain: float
    """From the second term of the series."""


def series_for(loop: Loop, like: Data, truth: Floats) -> Series | None:
    """From one data set, or None unless the cost is a curved sum of squares."""
    problem, k = loop.problem, len(truth)
    if not problem.only_squares or problem.is_linear or problem.conditions:
        return None
    if k != len(problem.free) or k > _MOST_PARAMETERS or problem.box[KINK].any():
        return None

    def model(name: str, point: Floats) -> tuple[float, Floats]:
        (found,) = loop.evaluate(problem.form(name), like, point[None].copy(), like.regular)
        return found[0], found[1 + k : -1].reshape(k, k)

    value, curvature = model("steps", truth)
    unit = value / problem.measurements if problem.scaled_afterwards else 1.0
    with np.errstate(all="ignore"):
        (inverse,), (sound,) = projected_inverses(curvature[None], np.zeros((1, 0, k)))
        if not sound:
            return None
        steps = 1e-3 * np.sqrt(unit * np.diagonal(inverse))
        third = [
            (model("exact", truth + move)[1] - model("exact", truth - move)[1]) / (2 * step)
            for move, step in zip(np.diag(steps), steps, strict=True)
        ]
    return Series(inverse, np.array(third), problem.box.copy(), _MOST_CORRECTION**2 * unit)


def foresee(loop: Loop, series: Series, data: Data, points: Floats) -> None:
    """Move points from the truth toward their minima."""
    routine, pointing = loop.pointed(loop.problem.form("exact"), data)
    k = points.shape[1]
    work = np.empty(2 + k + k * k), *np.empty((3, k))
    switch.run(
        _foresee_each, routine, pointing, series, points, data.regular, work, ahead=loop.fits * 1e-4
    )


@portable
def _foresee_each(
    exact: Routine,
    pointing: Pointing,
    series: Series,
    points: Floats,
    wanted: Flags,
    work: tuple[Floats, Floats, Floats, Floats],
) -> None:
    model, first, left, target = work
    k = len(first)
    for row in range(len(points)):
        if not wanted[row]:
            continue
        point_at(pointing, row)
        call(exact, points[row], model)
        for i in range(k):
            total = 0.0
            for j in range(k):
                total -= series.inverse[i, j] * model[1 + j]
            first[i] = total
        for i in range(k):
            total = model[1 + i]
            for j in range(k):
                bend = 0.0
                for m in range(k):
                    bend += series.third[i, j, m] * first[m]
                total += (model[1 + k + i * k + j] + 0.5 * bend) * first[j]
            left[i] = total
        gain, inside = 0.0, True
        for i in range(k):
            second = 0.0
            for j in range(k):
                second -= series.inverse[i, j] * left[j]
            gain -= 0.5 * second * left[i]
            target[i] = points[row, i] + first[i] + second
            inside &= series.box[LOWER, i] <= target[i] <= series.box[UPPER, i]
        if inside and gain < series.most_gain:
            for i in range(k):
                points[row, i] = target[i]
