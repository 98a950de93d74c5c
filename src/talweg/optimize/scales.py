"""Minimise again when the start has misled about the size of a variable.

Distances are judged by the size of the start, and by 1 for a start of zero. A length of some
nanometres that started at 0 or 1 would so count as zero, whatever its digits.
"""

from dataclasses import replace

import numpy as np

from talweg.arrays import Flags, Floats
from talweg.optimize.constrained import solve
from talweg.optimize.method import Method
from talweg.optimize.methods import auto
from talweg.optimize.status import Status
from talweg.optimize.task import DENSE_LIMIT, Outcome, Task

# Choices: the share of its typical size below which a variable is small, the relative change that
# is no rounding, and the sizes that are tried for a variable that seems to be zero.
_SMALL = 1e-4
_CLEAR = 1e-9
_SIZES = np.outer(10.0 ** np.arange(-6, -42, -3), [1, -1]).ravel()
_ROUNDS = 6

_MAY_BE_MISLED = (Status.CONVERGED, Status.STALLED, Status.EDGE, Status.SINGULAR, Status.PLATEAU)


def solve_at_scale(method: Method, task: Task, start: Floats) -> Outcome:
    """As `solve`, and again from its end for as long as that shows smaller sizes and leads on."""
    found = solve(method, task, start)
    for _ in range(_ROUNDS):
        if found.status not in _MAY_BE_MISLED or (found.is_quadratic and task.constraints is None):
            break
        small = (np.abs(found.x) < _SMALL * task.typical) & (task.lower < task.upper)
        if not 0 < np.count_nonzero(small) <= DENSE_LIMIT:
            break
        x, typical = _true_sizes(task, found, small)
        if np.array_equal(typical, task.typical):
            break
        task = replace(task, typical=typical)
        again = solve(auto.DEFAULT if method.is_global else method, task.remaining_after(found), x)
        moved = (np.abs(again.x - found.x) > task.tolerance * task.size(again.x)).any()
        differs = moved or found.ignored or not found.converged
        lower = _is_above(found.value, again.value) and again.violation <= found.violation
        # The violation may have seemed small only beside the size of the start.
        refuted = again.status == Status.INFEASIBLE and again.violation > 0.1 * found.violation > 0
        if not (refuted or (differs and (again.converged or lower))):
            break
        found = replace(again.after(found), minima=found.minima)
    return found


def _true_sizes(task: Task, found: Outcome, small: Flags) -> tuple[Floats, Floats]:
    """A point that is no worse, and the sizes of those small variables that are not zero."""
    x, typical = found.x.copy(), task.typical.copy()

    def matters(chosen: Flags | np.intp) -> bool:
        zeroed = found.x.copy()
        zeroed[chosen] = 0.0
        if task.violation(task.clip(zeroed)) > 2 * found.violation:
            return True
        return _is_above(task.value(task.clip(zeroed)), found.value)

    # In a valley that leads to zero, it is uphill for each variable alone but not for all.
    if matters(small):
        for i in np.flatnonzero(small & (x != 0)):
            typical[i] = abs(x[i]) if matters(i) else typical[i]
    elif task.constraints is None:
        x = task.clip(np.where(small, 0.0, x))
    for i in np.flatnonzero(small & (x == 0) & (task.constraints is None)):
        trials = task.clip(x + np.outer(_SIZES * typical[i], np.arange(x.size) == i))
        values = [task.value(trial) for trial in trials]
        if _is_above(task.value(x), min(values)):
            x = trials[np.argmin(values)]
            typical[i] = abs(x[i])
    return x, typical


def _is_above(value: float, other: float) -> bool:
    return value > other + _CLEAR * abs(other)
