"""Fit by any of the general minimisers, which Levenberg-Marquardt then follows for the errors."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.errors import InputError
from talweg.fitting.local import descend
from talweg.fitting.solution import MAX_ITERATIONS, SolverResult
from talweg.kernel.jittable import Routine, call, jittable
from talweg.optimize import levenberg_marquardt as lm
from talweg.optimize.constrained import solve
from talweg.optimize.method import Method
from talweg.optimize.objective import Objective
from talweg.optimize.scales import solve_at_scale
from talweg.optimize.task import Chance, Constraints, Outcome, Task
from talweg.optimize.vectors import copy
from talweg.problem.constraints import constraints_of
from talweg.problem.problem import Problem

# A choice: the distance, in standard deviations, from which one Gauss-Newton step ends the fit.
_HANDOVER = 1e-3


@dataclass(frozen=True)
class ByMethod:
    """Stands in for `descend`. A failure of the method is a failure of the fit."""

    method: Method

    def __call__(
        self, problem: Problem, start: Floats, tolerance: float, max_iterations: int
    ) -> SolverResult:
        if self.method.is_global:
            _require_box(problem, self.method.name)
        elif not np.isfinite(problem.form("value").at(start)[0]):
            return ended_at(problem, start, lm.NOT_FINITE)
        budget = None if max_iterations == MAX_ITERATIONS else max_iterations
        outcome, point = minimised(self.method, problem, start, max(tolerance, _HANDOVER), budget)
        if not outcome.converged:
            reason = f"method {self.method.name!r} {outcome.stop.reason}"
            return ended_at(problem, point, lm.SPENT)._replace(reason=reason)
        found = descend(problem, point, tolerance)
        found.report[lm.ITERATIONS] += outcome.iterations
        if found.status == lm.STALLED:  # at a kink, where the slope says nothing of the distance
            found.report[lm.DISTANCE] = _HANDOVER
        return found


class Held(NamedTuple):
    """A routine of a whole point as one of its variables, and of what follows the held inputs."""

    base: Routine
    inputs: Floats
    variables: int

    @jittable
    def __call__(self, x: Floats, out: Floats) -> None:
        k, rest = self.variables, x.size - self.variables
        copy(x[:k], self.inputs[:k])
        copy(x[k:], self.inputs[self.inputs.size - rest :])
        call(self.base, self.inputs, out)


def minimised(
    method: Method, problem: Problem, start: Floats, tolerance: float, budget: int | None
) -> tuple[Outcome, Floats]:
    """A method's outcome, and the whole point. The held inputs stay as they are at the start."""
    k = len(problem.free)
    routines: list[Routine] = [problem.form(name) for name in ("value", "gradient", "hessian")]
    native, constraints = not problem.scope.opaque, constraints_of(problem)
    if problem.inputs > k:
        routines = [Held(routine, start.copy(), k) for routine in routines]
        if constraints is not None:
            values, jacobian, curvature, floors = constraints
            constraints = Constraints(
                Held(values, start.copy(), k),
                Held(jacobian, start.copy(), k),
                Held(curvature, np.append(start, np.zeros(floors.size)), k),
                floors,
            )
    for function in problem.opaque_functions():
        function.be_careful()
    x, (lower, upper) = start[:k].copy(), problem.box[:2].copy()
    model = ended_at(problem, start, lm.STALLED).model
    curvatures = np.abs(model[1 + k : 1 + k + k * k : k + 1])
    typical = np.minimum(np.abs(x) + (x == 0), upper - lower)
    known = (curvatures > 0) & (curvatures < np.inf)
    ndf = max(problem.measurements - k, 1.0)
    task = Task(
        Objective(*routines),
        lower,
        upper,
        typical,
        tolerance=1e-7,
        # Without uncertainties, the residuals say what a standard deviation is.
        gain=lambda value: tolerance**2 * (abs(value) / ndf if problem.scaled_afterwards else 1.0),
        metric=1 / np.where(known, curvatures, typical**-2),
        constraints=constraints,
        max_iterations=budget,
        native=native,
        cheap_hessian=True,
        exact=native,
        chance=Chance(0),  # the same data give the same fit
    )
    with np.errstate(all="ignore"):
        # Distances are in standard deviations, but a violation is judged by the variables' sizes.
        outcome = (solve if constraints is None else solve_at_scale)(method, task, x)
    return outcome, np.concatenate([outcome.x, start[k:]])


def ended_at(problem: Problem, point: Floats, status: int) -> SolverResult:
    """The state of a solver that is at a point, and knows nothing of its distance."""
    report = np.zeros(4)
    model = problem.model_at("steps", point)
    report[lm.DISTANCE], report[lm.UNIT] = np.inf, 1.0
    return SolverResult(point, status, model, report, None)


def _require_box(problem: Problem, method: str) -> None:
    widths = problem.box[lm.UPPER] - problem.box[lm.LOWER]
    if unbounded := [
        name for name, width in zip(problem.free, widths, strict=True) if width == np.inf
    ]:
        raise InputError(
            f"bounds: method {method!r} searches a whole box. Give a finite lower and upper "
            f"bound for {', '.join(unbounded)}."
        )
