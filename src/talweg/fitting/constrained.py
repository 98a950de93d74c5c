"""Fit under constraints, and project the covariance onto those that are active."""

from typing import cast

import numpy as np

from talweg.arrays import Floats
from talweg.fitting.solution import SolverResult
from talweg.kernel import switch
from talweg.kernel.jittable import allocating
from talweg.optimize import levenberg_marquardt as lm
from talweg.optimize.constrained_levenberg_marquardt import (
    Constrained,
    constrain,
    constrained_levenberg_marquardt,
)
from talweg.optimize.crossing import Minimiser
from talweg.optimize.damping import FIRST_DAMPING
from talweg.optimize.rounds import ReweightedObjective, in_rounds
from talweg.optimize.status import Status
from talweg.optimize.vectors import copy
from talweg.problem.constraints import constraints_of
from talweg.problem.problem import Problem

minimiser = cast(Minimiser, constrained_levenberg_marquardt)
"""It stands in for `levenberg_marquardt`, and is as portable, on the objective of `task_of`."""

solve = in_rounds(minimiser)


def task_of(problem: Problem) -> ReweightedObjective:
    """A new task, with a `Constrained` in place of its objective."""
    task, constraints = problem.task(), constraints_of(problem)
    assert constraints is not None
    objective = constrain(task.objective, constraints, len(problem.free), problem.inputs)
    return ReweightedObjective(objective, task.renew)  # type: ignore[arg-type]


@allocating
def _solve(
    task: ReweightedObjective, x: Floats, box: Floats, rule: lm.SolverOptions, report: Floats
) -> Status:
    k = box.shape[1]
    work = lm.workspace(k, len(x), len(x) - k)
    status = solve(task, x, box, rule, work)
    copy(work.report, report)
    return status


def descend_constrained(
    problem: Problem, start: Floats, tolerance: float, max_iterations: int
) -> SolverResult:
    """As `descend`. What Levenberg-Marquardt cannot settle goes to the general minimiser."""
    from talweg.fitting.other_methods import ended_at, minimised
    from talweg.optimize.methods import auto

    if not np.isfinite(problem.form("value").at(start)[0]):
        return ended_at(problem, start, Status.NOT_FINITE)
    for function in problem.opaque_functions():
        function.be_careful()
    rule = problem.rule(tolerance, max_iterations, FIRST_DAMPING)

    def attempt(start: Floats) -> SolverResult:
        task, point, report = task_of(problem), start.copy(), np.zeros(4)
        status = switch.run(_solve, task, point, problem.box, rule, report)
        assert isinstance(task.objective, Constrained)
        floors, multipliers = task.objective.constraints.floors, task.objective.terms.multipliers
        multipliers = np.where(floors == 0, multipliers, -multipliers) + 0.0
        return ended_at(problem, point, status).amended(
            multipliers=multipliers,
            **dict(zip(("iterations", "distance", "unit", "rounding"), report, strict=True)),
        )

    found = attempt(start)
    if found.status not in (Status.STALLED, Status.NOT_FINITE):
        return found
    outcome, point = minimised(auto.DEFAULT, problem, start, 1e-6, None)
    if outcome.converged and (again := attempt(point)).converged:
        return again
    found = ended_at(problem, point, Status.CONVERGED if outcome.converged else Status.SPENT)
    found = found.amended(distance=0.0 if outcome.converged else np.inf)
    reason = "" if outcome.converged else f"it {outcome.stop.reason}"
    return found._replace(multipliers=outcome.multipliers, reason=reason)
