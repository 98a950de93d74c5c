"""The profile likelihood ratio of each toy, for one value of one parameter."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from talweg.arrays import Floats
from talweg.fitting.estimate import Estimate
from talweg.fitting.local_fit import concluded, minimum_from
from talweg.inference.profiler import LowerMinimumError, Profiler
from talweg.kernel import switch
from talweg.problem.problem import Problem
from talweg.studies import table
from talweg.studies.block import Block
from talweg.studies.fitter import Fitter, Outcome, blank, completed
from talweg.studies.table import Rows


@dataclass(frozen=True)
class Ratios:
    """The profile's Δχ² with ``name`` at ``value``, as a measure that a `Runner` takes of toys.

    It needs no errors, so a toy counts even if it leaves a parameter undetermined.
    """

    fitter: Fitter
    name: str
    value: float
    one_sided: bool
    """Whether an estimate above the value counts as no evidence against it."""

    @property
    def is_compiled(self) -> bool:
        return self.fitter.is_compiled

    def rows(self, block: Block, deadline: float) -> Rows:
        fitter, loop = self.fitter, self.fitter.loop
        rows, good = blank(["ratio"], block.count), np.zeros(block.count, bool)
        if loop is not None:
            problem, j = loop.problem, loop.problem.free.index(self.name)
            data = loop.data(block)
            free = loop.minimise(data, loop.starts(block, fitter.start), fitter.options)
            good = fitter.accurate(block, free, errors=False)
            wanted = good & (free.points[:, j] < self.value) if self.one_sided else good
            points, k = free.points.copy(), len(problem.free)
            points[:, :k] = fitter.near[:k]
            points[:, j] = self.value
            bounds = problem.bounds.fixing(j, self.value)
            held = loop.minimise(data, points, fitter.options, wanted, bounds)
            good = good & (~wanted | fitter.accurate(block, held, errors=False))
            ratios = in_chi2(problem, free.values, held.values)
            rows.columns["ratio"] = np.where(wanted, ratios, 0.0)
        return completed(rows, block, np.flatnonzero(~good), self._alone, deadline)

    def _alone(self, block: Block, row: int) -> Outcome:
        estimate = refitted(self.fitter, block, row)
        if not estimate.solution.converged:
            return table.FAILED, {}, estimate.notes[-1].message
        if self.one_sided and estimate.values[self.name] >= self.value:
            return table.CONVERGED, {"ratio": 0.0}, ""
        try:
            ratio = profiled(estimate, self.name, self.value)[0]
        except LowerMinimumError:  # the held fit is the best that is known
            ratio = 0.0
        return table.CONVERGED, {"ratio": ratio}, ""


def refitted(fitter: Fitter, block: Block, row: int) -> Estimate:
    """One descent on a toy's data, without the checks and restarts of a whole fit."""
    setup = block.setup(fitter.setup, row)
    problem = Problem(setup, setup.starts)
    return concluded(*minimum_from(problem, problem.point(setup.starts), fitter.options))


@switch.unhurried()
def profiled(estimate: Estimate, name: str, value: float) -> tuple[float, Mapping[str, float]]:
    """The ratio for one fit, and all parameters at the point that gives it."""
    profiler = Profiler(estimate, name)
    point, delta_chi2 = profiler.at(value)
    lowest = np.array([profiler.minimum])
    ratio = in_chi2(profiler.problem, lowest, lowest + delta_chi2 * profiler.scale)
    return float(ratio[0]), profiler.problem.values(point)


def in_chi2(problem: Problem, lowest: Floats, raised: Floats) -> Floats:
    """Δχ² between costs (n,). Without uncertainties, the unit is each toy's scatter."""
    increase: Floats = np.maximum(raised - lowest, 0.0)
    if not problem.scaled_afterwards:
        return increase
    with np.errstate(all="ignore"):
        return increase / lowest * (problem.measurements - len(problem.free))
