"""The loops over data sets that run as machine code."""

from typing import NamedTuple

import numpy as np

from talweg.arrays import Flags, Floats
from talweg.fitting import constrained
from talweg.fitting.solvers import keeps_digits
from talweg.kernel.frames import Pointing, point_at
from talweg.kernel.jittable import Routine, call, jittable
from talweg.optimize import levenberg_marquardt as lm
from talweg.optimize.bounds import Bounds
from talweg.optimize.linear_algebra import invert
from talweg.optimize.reweighting import ReweightedObjective, with_reweighting
from talweg.optimize.status import Status

# Standard deviations. A solver that ends farther from the minimum has been stopped by rounding.
_FARTHEST = 0.1

_solve = with_reweighting(lm.levenberg_marquardt)
_solve_constrained = constrained.solve


class Minima(NamedTuple):
    """A row for each data set. It goes in with the starts, and the rows to fit as converged."""

    points: Floats
    values: Floats
    inverses: Floats
    """Of the curvature."""
    converged: Flags
    precise: Flags
    """Whether the inverse has digits enough to give the errors."""
    multipliers: Floats
    """The μ of L = F - Σ μ c."""

    @classmethod
    def starting(cls, points: Floats, wanted: Flags, k: int, constraints: int) -> Minima:
        count = len(points)
        return cls(
            points, np.zeros(count), np.zeros((count, k, k)), wanted, np.zeros(count, bool),
            np.zeros((count, constraints)),
        )  # fmt: skip


class LoopSettings(NamedTuple):
    """What all fits of a block have in common."""

    pointing: Pointing
    bounds: Bounds
    options: lm.SolverOptions
    most_inflation: float


@jittable
def fit_each(task: ReweightedObjective, settings: LoopSettings, out: Minima, work: lm.Work) -> None:
    """Minimise the rows of ``out`` that are marked converged, and invert each curvature."""
    for row in range(len(out.points)):
        if not out.converged[row]:
            continue
        point_at(settings.pointing, row)
        x = out.points[row]
        status = _solve(task, x, settings.bounds, settings.options, work)
        value = out.values[row] = work.quadratic[0]
        out.converged[row] = status == Status.CONVERGED and work.report[lm.DISTANCE] <= _FARTHEST
        if out.converged[row]:
            for j in range(len(work.active)):
                work.active[j] = False
            inverse = out.inverses[row]
            inflation = invert(work.quadratic, work.active, work.right, work.factor, inverse)
            out.precise[row] = inflation <= settings.most_inflation and keeps_digits(
                inflation, value, inverse, x
            )


@jittable
def fit_each_constrained(
    task: ReweightedObjective, settings: LoopSettings, out: Minima, work: lm.Work
) -> None:
    """Give points and multipliers only, since the curvature at the end holds the penalties."""
    for row in range(len(out.points)):
        if not out.converged[row]:
            continue
        point_at(settings.pointing, row)
        x = out.points[row]
        status = _solve_constrained(task, x, settings.bounds, settings.options, work)
        out.converged[row] = status == Status.CONVERGED
        for j in range(out.multipliers.shape[1]):
            out.multipliers[row, j] = task.objective.terms.multipliers[j]  # type: ignore[attr-defined]


@jittable
def evaluate_each(
    routine: Routine, pointing: Pointing, points: Floats, wanted: Flags, out: Floats
) -> None:
    for row in range(len(points)):
        if wanted[row]:
            point_at(pointing, row)
            call(routine, points[row], out[row])
