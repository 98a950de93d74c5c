"""The global p-value of a test in which some parameter, such as a peak's position, is searched for.

Toys are drawn from the simple fit, and both models are fitted to each, with a search for the added
parameters. Beyond the reach of the toys, the chance of an excursion anywhere is a constant multiple
of a chi2 tail (Gross and Vitells, EPJ C 70, 525, 2010), and the toys give the multiple.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from talweg.costs.base import Sum
from talweg.costs.sets.data_sets import DataSets
from talweg.errors import FitError
from talweg.fitting import driver
from talweg.fitting.estimate import Estimate
from talweg.fitting.local_fit import Options, fit_from
from talweg.inference.hypotheses import LikelihoodRatio
from talweg.inference.scatter import scatters_of
from talweg.problem.setup import Setup
from talweg.studies import table
from talweg.studies.block import Block
from talweg.studies.fitter import Outcome, blank, completed
from talweg.studies.schedule import Runner
from talweg.studies.table import Rows
from talweg.studies.toys import Repetitions, simulated

TOYS = 100
"""A choice, which fixes a small p-value to a fifth of itself, and 5 sigma to 0.04."""

# Choices: the share of the toys whose rank sets the tail, and the share beyond the data that ends
# the run early.
_IN_TAIL, _DECISIVE = 0.25, 0.1


@dataclass(frozen=True)
class _Searches:
    """The logarithm of each toy's nominal p-value."""

    simple: Setup
    full: Setup
    added: int
    is_compiled = False

    def rows(self, block: Block, deadline: float) -> Rows:
        rows = blank(["log p"], block.count)
        return completed(rows, block, range(block.count), self._alone, deadline)

    def _alone(self, block: Block, row: int) -> Outcome:
        setup, options = block.setup(self.simple, row), Options()
        simple = fit_from(setup, setup.starts, options)
        starts = {name: simple.values[name] for name in self.full.starts}
        setup = replace(self.full, cost=self._full_cost(block, row), starts=starts)
        ratio = LikelihoodRatio.between(simple, driver.fit(setup, options), self.added)
        return table.CONVERGED, {"log p": ratio.log_pvalue()}, ""

    def _full_cost(self, block: Block, row: int) -> Sum:
        """The full cost with the toy's data, and with the toy's means where a prior is the same."""
        drawn, parts = list(block.parts), []
        for part in self.full.cost.parts:
            same = (
                sets
                for sets in drawn
                if type(sets.template) is type(part)
                and (part.size or sets.template.names == part.names)
            )
            sets = next(same, DataSets(part))
            drawn = [other for other in drawn if other is not sets]
            parts.append(replace(sets, template=part).cost(row))
        return Sum(*parts)


def log_global_pvalue(
    simple: Estimate, full: Estimate, ratio: LikelihoodRatio, toys: int, seed: int, runner: Runner
) -> float:
    """ln of the global p-value, from at most so many toys.

    It stops early once enough of them exceed the data (Besag and Clifford, Biometrika 78, 1991).
    """
    setup, observed = simple.problem.setup, ratio.log_pvalue()
    experiments = simulated(setup, simple.values, "normal", scatters_of(simple))
    source, enough = Repetitions(experiments, seed, toys), math.ceil(_IN_TAIL * toys)
    starts = {name: simple.values[name] for name in setup.free}
    known = {
        n: v for n, v in starts.items() if simple.errors[n] < math.inf and n in full.problem.free
    }
    searches = _Searches(
        replace(setup, starts=starts),
        replace(full.problem.setup, starts=known, suggested=frozenset()),
        ratio.added,
    )
    found, batch = np.zeros(0), max(math.ceil(_DECISIVE * toys), 5)
    for first in range(0, toys, batch):
        column = runner.run(searches, source.between(first, min(first + batch, toys))).columns
        found = np.append(found, column["log p"][~np.isnan(column["log p"])])
        if len(beyond := np.flatnonzero(found <= observed)) >= batch:
            return math.log(batch / (beyond[batch - 1] + 1))
    if len(found) <= enough:
        raise FitError(
            f"compare: only {len(found)} of {toys} toys for the global p-value could be fitted. "
            "Give the added parameters bounds."
        )
    # Excursions beyond a level are Poisson distributed, with a mean that follows the nominal tail.
    level, excursions = np.sort(found)[enough - 1], -math.log1p(-enough / (len(found) + 1))
    logarithm = math.log(excursions) + observed - level
    return logarithm if logarithm < -30 else math.log(-math.expm1(-math.exp(logarithm)))
