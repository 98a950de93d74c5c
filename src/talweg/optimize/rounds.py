"""Repeat a minimisation while some inputs that it holds fixed follow its answer."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from talweg.arrays import Floats
from talweg.kernel.jittable import Routine, call, jittable
from talweg.optimize.levenberg_marquardt import SolverOptions, Work
from talweg.optimize.objective import Objective
from talweg.optimize.status import Status

_MOST_ROUNDS = 500

# A change that is this small and no longer shrinks is the noise of the minimisation.
_NEGLIGIBLE_CHANGE = 1e-5
# Weights that creep on by less, as the scatters of very small data sets can, are as good as any.
_HARMLESS_CHANGE = 1e-2


class ReweightedObjective(NamedTuple):
    """An objective whose inputs go on after its variables, and the routine that renews those.

    ``renew`` writes their new values and then the relative change that this makes.
    """

    objective: Objective
    renew: Routine


Solver = Callable[[ReweightedObjective, Floats, Any, SolverOptions, Work], Status]


@cache
def in_rounds(minimise: Callable[[Objective, Floats, Any, SolverOptions, Work], Status]) -> Solver:
    """The solver that minimises, renews the held inputs, and repeats until they settle."""

    @jittable
    def solve(
        task: ReweightedObjective, x: Floats, box: Any, rule: SolverOptions, work: Work
    ) -> Status:
        k, earlier, status = len(work.step), math.inf, Status.UNSETTLED
        for _ in range(_MOST_ROUNDS):
            status = minimise(task.objective, x, box, rule, work)
            if len(x) == k or (status != Status.CONVERGED and status != Status.STALLED):
                return status
            call(task.renew, x, work.trial_model)
            change = work.trial_model[len(x) - k]
            if change <= rule.tolerance or earlier <= change <= _NEGLIGIBLE_CHANGE:
                return status
            if not math.isfinite(change):
                return Status.UNSETTLED
            for j in range(k, len(x)):
                x[j] = work.trial_model[j - k]
            earlier = change
        return status if earlier <= _HARMLESS_CHANGE else Status.UNSETTLED

    return solve
