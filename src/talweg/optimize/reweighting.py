"""Iterative reweighting: minimise with some inputs lagged, update those, and repeat."""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from talweg.arrays import Floats
from talweg.kernel.jittable import Routine, call, jittable
from talweg.optimize.bounds import Bounds
from talweg.optimize.levenberg_marquardt import Minimiser, SolverOptions, Work
from talweg.optimize.objective import Objective
from talweg.optimize.status import Status

_MOST_OUTER_ITERATIONS = 500

# A change that is this small and no longer shrinks is the noise of the minimisation.
_NEGLIGIBLE_CHANGE = 1e-5
# Weights that creep on by less, as the scatters of very small data sets can, are as good as any.
_HARMLESS_CHANGE = 1e-2


class ReweightedObjective(NamedTuple):
    """An objective whose inputs go on after its variables, and the routine that updates those.

    ``update`` writes their new values and then the relative change that this makes.
    """

    objective: Objective
    update: Routine


Solver = Callable[[ReweightedObjective, Floats, Bounds, SolverOptions, Work], Status]


@cache
def with_reweighting(minimise: Minimiser) -> Solver:
    """The solver that minimises, updates the lagged inputs, and repeats until they settle."""

    @jittable
    def solve(
        task: ReweightedObjective, x: Floats, bounds: Bounds, options: SolverOptions, work: Work
    ) -> Status:
        k, earlier, status = len(work.step), math.inf, Status.UNSETTLED
        for _ in range(_MOST_OUTER_ITERATIONS):
            status = minimise(task.objective, x, bounds, options, work)
            if len(x) == k or (status != Status.CONVERGED and status != Status.STALLED):
                return status
            call(task.update, x, work.trial_quadratic)
            change = work.trial_quadratic[len(x) - k]
            if change <= options.tolerance or earlier <= change <= _NEGLIGIBLE_CHANGE:
                return status
            if not math.isfinite(change):
                return Status.UNSETTLED
            for j in range(k, len(x)):
                x[j] = work.trial_quadratic[j - k]
            earlier = change
        return status if earlier <= _HARMLESS_CHANGE else Status.UNSETTLED

    return solve
