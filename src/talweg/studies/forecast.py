"""Foresee each toy's minimum from one pass at the truth, which saves the solver a step or two.

With the toy's gradient g and Hessian H at the truth, the minimum lies at the offset d for which
g + H d + T d d / 2 = 0. The curvature G of Gauss and Newton and the third derivatives T hardly
depend on the noise, so all toys share them, and to second order

    first = -G^-1 g,    d = first - G^-1 (g + H first + T first first / 2).

The series also foretells the cost there. A toy that ends at another cost may have been carried over
a ridge or a pole, and is fitted again from the truth.
"""

from typing import NamedTuple

import numpy as np

from talweg.arrays import Flags, Floats
from talweg.fitting.local_fit import Options
from talweg.graph.operations import is_step
from talweg.graph.tape import SCALAR
from talweg.kernel import switch
from talweg.kernel.frames import Pointing, point_at
from talweg.kernel.jittable import Routine, call, jittable
from talweg.optimize.levenberg_marquardt import KINK, LOWER, UPPER
from talweg.problem.problem import Problem
from talweg.studies.drivers import Minima
from talweg.studies.loop import CompiledLoop, Data
from talweg.studies.projection import projected_inverses

# Choices. With more parameters, T costs more than it saves. A correction of more standard
# deviations shows that the series fails, and the solver's careful steps are needed.
_MOST_PARAMETERS, _MOST_CORRECTION = 6, 0.5
# A choice, in chi2: by how much the cost at the minimum may differ from the foretold one.
_MOST_MISS = 0.1


class Series(NamedTuple):
    """What all toys share."""

    inverse: Floats
    third: Floats
    box: Floats
    unit: float
    """The rise of the cost over one standard deviation."""


def series_for(loop: CompiledLoop, like: Data, truth: Floats) -> Series | None:
    """From one data set, or None unless the cost is a smooth and curved sum of squares."""
    problem, k = loop.problem, len(truth)
    if not problem.only_squares or problem.is_linear or problem.conditions:
        return None
    if k != len(problem.free) or k > _MOST_PARAMETERS or problem.box[KINK].any():
        return None
    if _has_corners(problem):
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
    return Series(inverse, np.array(third), problem.box.copy(), float(unit))


def _has_corners(problem: Problem) -> bool:
    """A kink that passes the data points leaves many minima, too shallow to tell by their cost."""
    graph = problem.graph
    residuals = [term.inner.index for term in problem.terms if term.inner is not None]
    operations = {
        graph.entries[index][0]
        for index in graph.ancestors(residuals)
        if graph.varies[index] and graph.axes[index] != SCALAR
    }
    return "absolute" in operations or any(map(is_step, operations))


def foreseen_minima(loop: CompiledLoop, series: Series, data: Data, truths: Floats) -> Minima:
    """The minima that `CompiledLoop.minimise` finds from the truth, in fewer steps."""
    points = truths.copy()
    foretold = foresee(loop, series, data, points)
    minima = loop.minimise(data, points, Options())
    confirmed = minima.converged & (abs(minima.values - foretold) < _MOST_MISS * series.unit)
    missed = ~(confirmed | np.isnan(foretold))
    if (rows := np.flatnonzero(missed)).size:
        for held, again in zip(minima, loop.minimise(data, truths, Options(), missed), strict=True):
            held[rows] = again[rows]
    return minima


def foresee(loop: CompiledLoop, series: Series, data: Data, points: Floats) -> Floats:
    """Move points from the truth toward their minima. Gives the costs there, or NaN if unmoved."""
    routine, pointing = loop.pointed(loop.problem.form("exact"), data)
    k = points.shape[1]
    work, costs = (np.empty(2 + k + k * k), *np.empty((3, k))), np.full(len(points), np.nan)
    ahead = loop.fits * 1e-4
    switch.run(
        _foresee_each, routine, pointing, series, points, data.regular, costs, work, ahead=ahead
    )
    return costs


@jittable
def _foresee_each(
    exact: Routine,
    pointing: Pointing,
    series: Series,
    points: Floats,
    wanted: Flags,
    costs: Floats,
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
        cost = model[0]
        for i in range(k):
            linear, quadratic = 0.0, 0.0
            for j in range(k):
                bend = 0.0
                for m in range(k):
                    bend += series.third[i, j, m] * first[m]
                linear += model[1 + k + i * k + j] * first[j]
                quadratic += bend * first[j]
            left[i] = model[1 + i] + linear + quadratic / 2
            cost += (model[1 + i] + linear / 2 + quadratic / 6) * first[i]
        gain, inside = 0.0, True
        for i in range(k):
            second = 0.0
            for j in range(k):
                second -= series.inverse[i, j] * left[j]
            gain -= 0.5 * second * left[i]
            target[i] = points[row, i] + first[i] + second
            inside &= series.box[LOWER, i] <= target[i] <= series.box[UPPER, i]
        if inside and gain < _MOST_CORRECTION**2 * series.unit:
            costs[row] = cost - gain
            for i in range(k):
                points[row, i] = target[i]
