"""Fit under constraints."""

from typing import cast

import numpy as np

from talweg.arrays import Floats
from talweg.fitting.solution import SolverResult
from talweg.kernel import switch
from talweg.optimize import levenberg_marquardt as lm
from talweg.optimize.constrained_levenberg_marquardt import (
    Constrained,
    constrain,
    constrained_levenberg_marquardt,
)
from talweg.optimize.damping import FIRST_DAMPING
from talweg.optimize.levenberg_marquardt import Minimiser
from talweg.optimize.reweighting import ReweightedObjective, with_reweighting
from talweg.optimize.status import Status
from talweg.problem.constraints import constraints_of
from talweg.problem.problem import Problem
lazy from talweg.fitting.general import minimised
lazy from talweg.optimize.methods import auto

minimiser = cast(Minimiser, constrained_levenberg_marquardt)
"""It stands in for `levenberg_marquardt`, and is as jittable, on the objective of `task_of`."""

solve = with_reweighting(minimiser)


def task_of(problem: Problem) -> ReweightedObjective:
    """A new task, with a `Constrained` in place of its objective."""
    task, constraints = problem.task(), constraints_of(problem)
    assert constraints is not None
    objective = constrain(task.objective, constraints, len(problem.free), problem.inputs)
    return ReweightedObjective(objective, task.update)  # type: ignore[arg-type]


def descend_constrained(
    problem: Problem, start: Floats, tolerance: float, max_iterations: int
) -> SolverResult:
    """As `descend`. What Levenberg-Marquardt cannot settle goes to the general minimiser."""

    def at(point: Floats, status: Status) -> SolverResult:
        return SolverResult(point, status, problem.quadratic(point))

    if not np.isfinite(problem.value(start)):
        return at(start, Status.NOT_FINITE)
    for function in problem.opaque_functions():
        function.use_best_differences()
    k, options = len(problem.free), problem.solver_options(tolerance, max_iterations, FIRST_DAMPING)

    def attempt(start: Floats) -> SolverResult:
        task, point, work = (
            task_of(problem),
            start.copy(),
            lm.workspace(k, len(start), len(start) - k),
        )
        status = switch.run(solve, task, point, problem.bounds, options, work)
        assert isinstance(task.objective, Constrained)
        multipliers = task.objective.constraints.signed(task.objective.terms.multipliers)
        found = SolverResult.reported(point, status, problem.quadratic(point), work.report)
        return found._replace(multipliers=multipliers)

    found = attempt(start)
    if found.status not in (Status.STALLED, Status.NOT_FINITE):
        return found
    outcome, point = minimised(auto.DEFAULT, problem, start, 1e-6, None)
    if outcome.converged and (again := attempt(point)).converged:
        return again
    if outcome.converged:
        return at(point, Status.CONVERGED)._replace(distance=0.0, multipliers=outcome.multipliers)
    reason = f"it {outcome.status.reason}"
    return at(point, Status.SPENT)._replace(reason=reason, multipliers=outcome.multipliers)
