"""A fit as a task for the general minimisers."""

from typing import NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.kernel.jittable import Routine, call, jittable
from talweg.optimize.constrained import solve
from talweg.optimize.method import Method
from talweg.optimize.objective import Objective
from talweg.optimize.scales import solve_at_scale
from talweg.optimize.task import Chance, Constraints, Outcome, Task
from talweg.optimize.vectors import copy
from talweg.problem.constraints import constraints_of
from talweg.problem.problem import Problem


class _Lagged(NamedTuple):
    """A routine whose lagged inputs are constants. It reads the variables and what follows them."""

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
    """A method's outcome, and the whole point. The lagged inputs stay as they are at the start."""
    k = len(problem.free)
    routines: list[Routine] = [problem.form(name) for name in ("value", "gradient", "hessian")]
    native, constraints = not problem.scope.opaque, constraints_of(problem)
    if problem.inputs > k:
        routines = [_Lagged(routine, start.copy(), k) for routine in routines]
        if constraints is not None:
            values, jacobian, curvature, least_multipliers = constraints
            constraints = Constraints(
                _Lagged(values, start.copy(), k),
                _Lagged(jacobian, start.copy(), k),
                _Lagged(curvature, np.append(start, np.zeros(least_multipliers.size)), k),
                least_multipliers,
            )
    for function in problem.opaque_functions():
        function.use_best_differences()
    x, (lower, upper, _) = start[:k].copy(), problem.bounds.copy()
    curvatures = np.abs(problem.quadratic(start).diagonal)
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
