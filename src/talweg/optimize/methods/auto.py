"""The default: the method that suits the task, and others after it if it fails."""

from dataclasses import dataclass, replace

from talweg.arrays import Floats
from talweg.optimize.method import Driver, LocalMethod, Method
from talweg.optimize.methods import bfgs, lbfgs, nelder_mead, newton
from talweg.optimize.status import Status
from talweg.optimize.task import DENSE_LIMIT, Outcome, Task

# Choices: beyond these, a simplex or a square matrix is no help.
_SIMPLEX_LIMIT = 12
_MATRIX_LIMIT = 500


@dataclass(frozen=True)
class Auto(Method):
    """Newton's method with exact derivatives, BFGS with differences, L-BFGS for many variables.

    If that stalls, as at a kink, the others and Nelder–Mead go on from where it did. If it runs
    off along an asymptote or onto a plateau, they try from the start.
    """

    name = "auto"

    def minimise(self, task: Task, x: Floats) -> Outcome:
        first, *others = _suited(task)
        latest = best = _run(first, task, x)
        for method in others:
            if latest.status in (Status.CONVERGED, Status.NOT_FINITE, Status.UNBOUNDED):
                break
            if task.max_iterations is not None and latest.iterations >= task.max_iterations:
                break
            lost = best.status in (Status.ASYMPTOTE, Status.PLATEAU)
            latest = _run(method, task.remaining_after(latest), x if lost else best.x).after(latest)
            if latest.converged or latest.value < best.value:
                best = latest
        if best is latest:
            return best
        return replace(best, iterations=latest.iterations, evaluations=latest.evaluations)


def _suited(task: Task) -> list[LocalMethod]:
    d = task.lower.size
    if d > DENSE_LIMIT:
        return [lbfgs.DEFAULT] + [bfgs.DEFAULT] * (d <= _MATRIX_LIMIT)
    methods: list[LocalMethod] = [newton.DEFAULT, bfgs.DEFAULT]
    if not task.cheap_hessian:
        methods.reverse()
    return methods + [nelder_mead.DEFAULT] * (d <= _SIMPLEX_LIMIT)


def _run(method: LocalMethod, task: Task, x: Floats) -> Outcome:
    plan = method.plan(task)
    # Newton's method crawls along a kink, where those that follow it do well.
    budget = 1000 if plan.uses_hessian else plan.budget
    return Driver(task, plan._replace(restarts_lower=True, budget=budget), x).run()


DEFAULT = Auto()
