"""Meet a task's constraints with a method that knows only of bounds."""

from dataclasses import replace

import numpy as np

from talweg.arrays import Floats
from talweg.optimize.augmented import Terms, augmented, new_terms
from talweg.optimize.method import Method
from talweg.optimize.multipliers import new_outer, outer_loop, scale_of
from talweg.optimize.sqp import newton_kkt
from talweg.optimize.status import Status
from talweg.optimize.task import DENSE_LIMIT, Constraints, Outcome, Task

# A choice: rounding keeps a constraint from being met much more closely than this.
_LEAST_TOLERANCE = 1e-11
_STIFFER = (1e3, 1e6, 1e9, 1e12)  # choices: factors on the first penalties


def solve(method: Method, task: Task, x: Floats, keeps_multipliers: bool = True) -> Outcome:
    """Run any method on any task: by multipliers, or without them under a penalty that grows."""
    if task.constraints is None or (method.takes_constraints and keeps_multipliers):
        return method.minimise(task, x)
    found = AugmentedTask(task, x).minimise(method, x, keeps_multipliers)
    # Under mild penalties the function can drag x to where a constraint has no gradient.
    for stiffness in _STIFFER:
        if found.status != Status.INFEASIBLE or found.violation <= task.violation(x):
            break
        stiffer = AugmentedTask(task.remaining_after(found), x, stiffness)
        found = stiffer.minimise(method, x, keeps_multipliers).after(found)
    return found


class AugmentedTask:
    """A task with constraints, and as ``inner`` that of minimising its augmented Lagrangian.

    At ``stiffness`` 1, each constraint matters about as much at x as the function does.
    """

    def __init__(self, task: Task, x: Floats, stiffness: float = 1.0) -> None:
        assert task.constraints is not None
        self.task, self.constraints = task, task.constraints
        self.terms = terms = new_terms(task.constraints.least_multipliers.size, x.size, x.size)
        objective = augmented(task.objective, task.constraints, terms)
        self.inner = replace(task, objective=objective, constraints=None)
        task.calibrate(x)
        task.constraints.jacobian(x, terms.values)
        variation = _variation(task, x) or abs(task.value(x))
        self.variation = variation if 0 < variation < np.inf else 1.0
        for j, gradient in enumerate(terms.jacobian):
            scale = np.fmax(scale_of(gradient, x, task.typical), abs(terms.values[j]))
            terms.penalties[j] = 10 * self.variation / (scale if 0 < scale < np.inf else 1.0) ** 2
        terms.penalties[:] *= stiffness

    def minimise(self, method: Method, start: Floats, keeps_multipliers: bool) -> Outcome:
        """Run the outer loop around a method."""
        task, terms, inner = self.task, self.terms, self.inner
        tolerance = min(max(task.tolerance, _LEAST_TOLERANCE), 1e-6)
        outer = new_outer(tolerance, keeps_multipliers, task.typical, terms.multipliers.size)
        latest = Outcome(start, np.nan, Status.RUNNING)

        def descend(_: None, constraints: Constraints, __: Terms, x: Floats, ___: None) -> Status:
            nonlocal latest
            if latest.converged and keeps_multipliers and x.size <= DENSE_LIMIT:
                newton_kkt(inner, terms, constraints.least_multipliers, x)
            latest = method.minimise(inner.remaining_after(latest), x.copy()).after(latest)
            x[:] = latest.x
            return latest.status

        status = outer_loop(descend)(None, self.constraints, terms, outer, start.copy(), None)
        if status in (Status.CONVERGED, Status.STALLED) and self._is_irregular(latest.x):
            status = Status.IRREGULAR
        x = self._project(latest.x) if status == Status.CONVERGED else latest.x
        return self.restated(replace(latest, x=x, status=status))

    def restated(self, outcome: Outcome) -> Outcome:
        """An outcome of the inner task, with the values of the function itself."""
        task, x = self.task, outcome.x
        for block in outcome.path:
            block[:, 0] = [task.value(np.ascontiguousarray(row[1:])) for row in block]
        multipliers = self.constraints.signed(self.terms.estimates)
        value, left = task.value(x), task.violation(x)
        return replace(outcome, remaining=0.0, value=value, multipliers=multipliers, violation=left)

    def _is_irregular(self, x: Floats) -> bool:
        """Whether the little that is left of a violation still buys a visible gain, Σ |μ c|."""
        multipliers, values = self.terms.estimates, self.terms.values
        bought = np.abs(multipliers) @ np.abs(np.nan_to_num(values[: multipliers.size], posinf=0))
        return bool(bought > 1e-6 * self.variation and bought > 1e-6 * _variation(self.task, x))

    def _project(self, x: Floats) -> Floats:
        """Remove what is left of the violation by the shortest step, and refine the multipliers."""
        task, terms, multipliers = self.task, self.terms, self.terms.estimates
        active = np.flatnonzero((self.constraints.least_multipliers < 0) | (multipliers > 0))
        size, before = task.size(x), np.abs(terms.jacobian)
        free_size = size * ((task.lower < x) & (x < task.upper))
        rows = np.nan_to_num(terms.jacobian[active], posinf=0, neginf=0) * free_size
        norms = np.abs(rows).sum(axis=1) + 1e-300
        inverse = np.linalg.pinv(rows / norms[:, None], 1e-8)
        step = inverse @ (-terms.values[active] / norms)
        moved = task.clip(x + step * free_size)
        better = np.abs(step).max() < 1e-6 and task.violation(moved) < task.violation(x)
        x = moved if better and task.value(moved) < np.inf else x
        # The penalty has multiplied the error of x into each μ, so solve ∇F = Σ μ ∇c. A large
        # change shows a kink, where the gradients are not to be trusted.
        out = np.empty(1 + x.size)
        task.objective.gradient(x, out)
        self.constraints.jacobian(x, terms.values)
        residual = out[1:] - multipliers[active] @ terms.jacobian[active]
        change = np.where(free_size > 0, residual * free_size, 0.0) @ inverse / norms
        if (np.abs(change) <= 1e-3 * np.abs(multipliers[active])).all():
            multipliers[active] += change
        # A gradient that has shrunk with so short a step vanishes at the minimum.
        multipliers[(multipliers != 0) & (np.abs(terms.jacobian) @ size < 0.9 * before @ size)] *= (
            np.inf
        )
        return x


def _variation(task: Task, x: Floats) -> float:
    """How much the function changes when each variable changes by its own size."""
    d, size = x.size, task.size(x)
    dense = d <= DENSE_LIMIT
    out = np.zeros(1 + d + d * d * dense)
    (task.objective.hessian if dense else task.objective.gradient)(x, out)
    changes = np.abs(out[1 : 1 + d]) * size
    if dense:
        changes += 0.5 * np.abs(out[1 + d :: d + 1]) * size**2
    return float(changes[np.isfinite(changes)].sum())
