"""Levenberg-Marquardt under constraints, as a solver that can stand wherever the plain one does."""

import math
from typing import NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.kernel.jittable import call, jittable
from talweg.optimize import levenberg_marquardt as lm
from talweg.optimize.augmented import Augmented, Terms, new_terms
from talweg.optimize.bounds import Bounds
from talweg.optimize.levenberg_marquardt import SolverOptions, Work
from talweg.optimize.multipliers import OuterState, new_outer, outer_loop
from talweg.optimize.objective import Objective
from talweg.optimize.status import Status
from talweg.optimize.task import Constraints

# Choices. The first penalty is this many times the function's own curvature across a constraint,
# so that each outer iteration gains about two digits.
_STIFFNESS = 100.0
_TOLERANCE = 1e-10


class Constrained(NamedTuple):
    """What the solver takes in place of an objective. Its arrays serve one thread."""

    objective: Objective
    constraints: Constraints
    terms: Terms
    """Afterwards, its multipliers are the μ of L = F - Σ μ c."""
    outer: OuterState


def constrain(objective: Objective, constraints: Constraints, k: int, inputs: int) -> Constrained:
    """For k variables among so many inputs."""
    m = constraints.least_multipliers.size
    terms = new_terms(m, k, inputs)
    return Constrained(objective, constraints, terms, new_outer(_TOLERANCE, True, np.zeros(k), m))


@jittable
def _inner(
    objective: Objective,
    constraints: Constraints,
    terms: Terms,
    x: Floats,
    context: tuple[Bounds, SolverOptions, Work],
) -> Status:
    bounds, options, work = context
    first = Augmented(objective.gradient, constraints, terms, 2)
    augmented = Objective(first, first, Augmented(objective.hessian, constraints, terms, 2))
    # The augmented value is no sum of squares, so the unit of gain is taken from the function's.
    unit, status = math.inf, Status.NOT_FINITE
    for _ in range(20):
        earlier, unit = unit, options.largest_unit
        if options.ndf:
            call(objective.gradient, x, work.quadratic)
            unit = max(min(unit, work.quadratic[0] / options.ndf), 1e-300)
        if status != Status.NOT_FINITE and (status != Status.CONVERGED or unit > 0.25 * earlier):
            break
        own = SolverOptions(
            options.tolerance,
            options.max_iterations,
            0.0,
            unit,
            options.damping,
            options.two_curvatures,
        )
        status = lm.levenberg_marquardt(augmented, x, bounds, own, work)
        if status == Status.NOT_FINITE:
            return Status.NOT_FINITE
    return status if status in (Status.CONVERGED, Status.SPENT) else Status.STALLED


_meet_constraints = outer_loop(_inner)


@jittable
def _begin(problem: Constrained, x: Floats, work: Work) -> None:
    """Penalties from the curvature that the function has across each constraint."""
    terms, quadratic, k = problem.terms, work.quadratic, len(work.step)
    m = terms.multipliers.size
    call(problem.objective.gradient, x, quadratic)
    call(problem.constraints.jacobian, x, terms.values)
    for i in range(k):
        curvature = abs(quadratic[1 + k + i * k + i])
        problem.outer.typical[i] = curvature**-0.5 if curvature > 0 else max(abs(x[i]), 1.0)
    for j in range(m):
        variance = 0.0
        for i in range(k):
            variance += (terms.jacobian[j, i] * problem.outer.typical[i]) ** 2
        if not 0 < variance < math.inf:
            variance = terms.values[j] ** 2 / max(abs(quadratic[0]), 1.0)
        terms.penalties[j] = _STIFFNESS / variance if 0 < variance < math.inf else _STIFFNESS
        terms.multipliers[j] = 0.0


@jittable
def constrained_levenberg_marquardt(
    problem: Constrained, x: Floats, bounds: Bounds, options: SolverOptions, work: Work
) -> Status:
    """Minimise in place. Where the constraints cannot be met, the function counts as not finite.

    Afterwards ``work.quadratic`` is that of the Lagrangian, whose gradient along a variable that
    the bounds fix is that of the constrained minimum.
    """
    objective, constraints, terms, outer = problem
    _begin(problem, x, work)
    status = _meet_constraints(objective, constraints, terms, outer, x, (bounds, options, work))
    if status in (Status.NOT_FINITE, Status.INFEASIBLE):
        return Status.NOT_FINITE
    call(Augmented(objective.hessian, constraints, terms, 2), x, work.quadratic)
    return status if status in (Status.CONVERGED, Status.SPENT) else Status.STALLED
