"""A p-value for the goodness of any fit, from the rank of its misfit among refitted toys."""

from dataclasses import dataclass, replace

import numpy as np

from talweg.costs.base import Cost, Sum
from talweg.costs.event_histograms import histogram_like, in_bins
from talweg.costs.sets.data_sets import DataSets
from talweg.errors import InputError
from talweg.fitting.estimate import Estimate
from talweg.fitting.local_fit import Options
from talweg.inference import goodness
from talweg.inference.scatter import scatters_of
from talweg.problem.dependence import free_sizes
from talweg.problem.problem import Problem
from talweg.studies import table
from talweg.studies.block import Block
from talweg.studies.fitter import Fitter, Outcome, completed
from talweg.studies.ratios import refitted
from talweg.studies.schedule import Runner
from talweg.studies.table import Rows
from talweg.studies.toys import Repetitions, Study, simulated

# Misfits that differ by less than this share are those of equal data.
_TIE = 1e-9


def calibrated_pvalue(
    estimate: Estimate, options: Options, toys: int, seed: int, runner: Runner
) -> tuple[float, int]:
    """The Monte Carlo p-value, and the number of toys that failed.

    The data count as one more toy, so the p-value is valid for any number, and never 0.
    """
    setup = estimate.problem.setup
    experiments = simulated(setup, estimate.values, "normal", scatters_of(estimate))
    if setup.lacks_all_errors:
        raise InputError(
            "goodness compares the scatter with the uncertainties, and none were given. Give yerr, "
            "or test against a fuller model with tw.compare."
        )
    if sizes := free_sizes(setup):
        raise InputError(
            f"goodness compares the scatter with the uncertainties, and {' and '.join(sizes)} was "
            "fitted to that scatter. Fix it, or test against a fuller model with tw.compare."
        )
    if any(part.event_list and not part.size for part in setup.cost.parts):
        raise InputError(
            "goodness judges how the events are distributed, and there are none. To test an "
            "expected count against 0 events, use Binned or Counts."
        )
    source = Repetitions(experiments, seed, toys)
    fitter = Study.around(estimate, options, source).fitter
    if (observed := goodness.goodness(estimate).chi2) is not None:
        misfits = runner.run(fitter, source).columns["chi2"]
    else:
        binned = WithEventsInBins.of(fitter, estimate, source.one(0), toys)
        observed = binned.misfit(estimate, binned.observed(estimate))
        misfits = runner.run(binned, source).columns["misfit"]
    fitted = int(np.isfinite(misfits).sum())
    worse = np.count_nonzero(misfits >= observed - _TIE * (1 + observed))
    return (1 + int(worse)) / (1 + fitted), toys - fitted


@dataclass(frozen=True)
class WithEventsInBins:
    """The chi2 of a fit in which events, fitted one by one, are then judged in bins.

    The value of an unbinned likelihood says nothing of the fit (Heinrich, PHYSTAT 2003).
    """

    fitter: Fitter
    judge: Fitter
    """That of the cost with a histogram in place of each part that has events."""
    events: tuple[int, ...]

    @classmethod
    def of(cls, fitter: Fitter, estimate: Estimate, like: Block, fits: int) -> WithEventsInBins:
        events = tuple(j for j, sets in enumerate(like.parts) if sets.offsets is not None)
        parts = list(fitter.problem.parts)
        for j in events:
            parts[j] = histogram_like(parts[j], estimate.values)
        near = {name: estimate.values[name] for name in fitter.setup.free}
        setup = replace(fitter.setup, cost=Sum(*parts))
        like = _binned(like, setup.cost, events)
        return cls(fitter, Fitter(setup, fitter.options, like, near, fits), events)

    @property
    def is_compiled(self) -> bool:
        return self.fitter.is_compiled

    def observed(self, estimate: Estimate) -> Block:
        """The real data, with their events in the bins."""
        parts = (DataSets.of(part) for part in estimate.problem.parts)
        return _binned(Block(1, tuple(parts)), self.judge.setup.cost, self.events)

    def misfit(self, estimate: Estimate, binned: Block, row: int = 0) -> float:
        problem = Problem(binned.setup(self.judge.setup, row), estimate.values)
        return float(problem.form("value", _data_parts(problem)).at(estimate.point)[0])

    def rows(self, block: Block, deadline: float) -> Rows:
        fitter, judge = self.fitter, self.judge.loop
        binned = _binned(block, self.judge.setup.cost, self.events)
        misfits, good = np.full(block.count, np.nan), np.zeros(block.count, bool)
        if fitter.loop is not None and judge is not None:
            starts = fitter.loop.starts(block, fitter.start)
            minima = fitter.loop.minimise(fitter.loop.data(block), starts, fitter.options)
            good = fitter.accurate(block, minima, errors=False)
            value = judge.problem.form("value", _data_parts(judge.problem))
            misfits = judge.evaluate(value, judge.data(binned), minima.points, good)[:, 0]

        def alone(_: Block, row: int) -> Outcome:
            estimate = refitted(fitter, block, row)
            if not estimate.solution.converged:
                return table.FAILED, {}, ""
            return table.CONVERGED, {"misfit": self.misfit(estimate, binned, row)}, ""

        rows = Rows({"misfit": misfits}, np.zeros(block.count, np.int8))
        return completed(rows, block, np.flatnonzero(~good), alone, deadline)


def _binned(block: Block, cost: Cost, events: tuple[int, ...]) -> Block:
    parts = (
        in_bins(sets, part) if j in events else sets
        for j, (sets, part) in enumerate(zip(block.parts, cost.parts, strict=True))
    )
    return Block(block.count, tuple(parts))


def _data_parts(problem: Problem) -> list[int]:
    return [j for j, part in enumerate(problem.parts) if not part.is_penalty]
