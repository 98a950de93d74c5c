"""Fit under constraints, and project the covariance onto those that are active."""

from dataclasses import replace
from typing import cast

import numpy as np

from talweg.arrays import Floats
from talweg.fitting.covariance import ParameterCovariance, nothing_known
from talweg.fitting.solution import SolverResult
from talweg.kernel import switch
from talweg.kernel.jittable import allocating
from talweg.optimize import levenberg_marquardt as lm
from talweg.optimize import stops
from talweg.optimize.constrained_levenberg_marquardt import (
    Constrained,
    constrain,
    constrained_levenberg_marquardt,
)
from talweg.optimize.crossing import Minimiser
from talweg.optimize.damping import FIRST_DAMPING
from talweg.optimize.rounds import ReweightedObjective, in_rounds
from talweg.optimize.vectors import copy
from talweg.problem.constraints import constraints_of
from talweg.problem.jacobian import ByJacobian
from talweg.problem.problem import Problem

# A choice: constraints whose scaled gradients are this nearly dependent count as one.
_DEPENDENT = 1e-7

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
) -> int:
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
        return ended_at(problem, start, lm.NOT_FINITE)
    for function in problem.opaque_functions():
        function.be_careful()
    rule = problem.rule(tolerance, max_iterations, FIRST_DAMPING)

    def attempt(start: Floats) -> SolverResult:
        task, point, report = task_of(problem), start.copy(), np.zeros(4)
        status = switch.run(_solve, task, point, problem.box, rule, report)
        assert isinstance(task.objective, Constrained)
        floors, multipliers = task.objective.constraints.floors, task.objective.terms.multipliers
        multipliers = np.where(floors == 0, multipliers, -multipliers) + 0.0
        return ended_at(problem, point, status)._replace(report=report, multipliers=multipliers)

    found = attempt(start)
    if found.status not in (lm.STALLED, lm.NOT_FINITE):
        return found
    outcome, point = minimised(auto.DEFAULT, problem, start, 1e-6, None)
    if outcome.converged and (again := attempt(point)).converged:
        return again
    found = ended_at(problem, point, lm.CONVERGED if outcome.converged else lm.SPENT)
    found.report[lm.DISTANCE] = 0.0 if outcome.converged else np.inf
    reason = "" if outcome.converged else f"it {stops.REASONS[outcome.stop][1]}"
    return found._replace(multipliers=outcome.multipliers, reason=reason)


def projected_covariance(problem: Problem, found: SolverResult) -> ParameterCovariance:
    """The covariance within the active constraints; its ``released`` keeps the equalities only."""
    constraints, k = constraints_of(problem), len(problem.free)
    assert constraints is not None
    equal, m = constraints.floors < 0, constraints.floors.size
    multipliers = np.zeros(m) if found.multipliers is None else found.multipliers
    model, slopes = np.full(3 + k + 2 * k * k, np.nan), np.empty(m + m * k)
    ByJacobian(problem, with_qr=True)(found.point, model)
    constraints.jacobian(found.point, slopes)
    precision, root = model[2 + k + k * k], model[3 + k + k * k :].reshape(k, k)
    active, jacobian = equal | (multipliers > 0), slopes[m:].reshape(m, k)
    if not (np.isfinite(root).all() and np.isfinite(jacobian[active]).all()):
        return nothing_known(k)
    hessian = None
    if problem.two_curvatures or not problem.measurements:
        # Where errors come from the exact Hessian, that of the Lagrangian gives what substituting
        # the constraints would. J'J leaves out second derivatives, and so also theirs.
        bends = np.empty(k * k)
        constraints.curvature(np.append(found.point, np.where(equal, 1, -1) * multipliers), bends)
        hessian = problem.curvature("errors", found.point) + bends.reshape(k, k)
    spread = _within(jacobian[active], root, hessian, precision)
    if (active == equal).all():
        return spread
    return replace(spread, released=_within(jacobian[equal], root, hessian, precision))


def _within(
    jacobian: Floats, root: Floats, hessian: Floats | None, precision: float
) -> ParameterCovariance:
    """2 Z (Zᵀ H Z)⁻¹ Zᵀ, where the columns of Z span the directions that keep the constraints."""
    lengths = np.linalg.norm(root, axis=0)
    # A parameter that the data do not see takes its scale from the constraints that tie it.
    sizes = np.abs(jacobian / np.where(lengths > 0, lengths, np.inf)).max(axis=1, initial=0)
    ties = np.abs(jacobian / np.where(sizes > 0, sizes, np.inf)[:, None]).max(axis=0, initial=0)
    lengths = np.where(lengths > 0, lengths, np.where(ties > 0, ties, 1.0))
    normals = jacobian / lengths
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-300
    _, singular, directions = np.linalg.svd(np.vstack([normals, np.zeros(len(lengths))]))
    removed = int(np.count_nonzero(singular > _DEPENDENT))
    basis = directions[removed:].T
    basis[np.linalg.norm(basis, axis=1) < 1e-14] = 0.0  # a parameter that the constraints fix
    basis = basis / lengths[:, None]

    inverse_root, flat = basis, np.zeros((len(lengths), 0))
    values = np.zeros(1)
    if basis.size and hessian is not None and np.isfinite(hessian).all():
        values, vectors = np.linalg.eigh(basis.T @ hessian @ basis)
    if values[0] > 1e-8 * max(values[-1], 1.0):
        inverse_root = basis @ (vectors / np.sqrt(values))
    elif basis.size:
        _, singular, directions = np.linalg.svd(root @ basis)
        rank = int(np.count_nonzero(singular > precision))
        inverse_root, flat = (
            basis @ (directions[:rank].T / singular[:rank]),
            basis @ directions[rank:].T,
        )
    inverse_root = inverse_root * np.sqrt(2)
    matrix = inverse_root @ inverse_root.T
    unseen = flat if flat.size else None
    return ParameterCovariance(matrix, matrix, unseen, lengths, inverse_root, precision, removed)
