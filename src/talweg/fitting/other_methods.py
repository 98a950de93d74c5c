"""Fit by any of the general minimisers, which Levenberg-Marquardt then follows for the errors."""

from dataclasses import dataclass

import numpy as np

from talweg.arrays import Floats
from talweg.errors import InputError
from talweg.fitting.general import minimised
from talweg.fitting.local import descend
from talweg.fitting.solution import MAX_ITERATIONS, SolverResult
from talweg.optimize.method import Method
from talweg.optimize.status import Status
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
        elif not np.isfinite(problem.value(start)):
            return SolverResult(start, Status.NOT_FINITE, problem.quadratic(start))
        budget = None if max_iterations == MAX_ITERATIONS else max_iterations
        outcome, point = minimised(self.method, problem, start, max(tolerance, _HANDOVER), budget)
        if not outcome.converged:
            reason = f"method {self.method.name!r} {outcome.status.reason}"
            return SolverResult(point, Status.SPENT, problem.quadratic(point))._replace(
                reason=reason
            )
        found = descend(problem, point, tolerance)
        # At a kink, the gradient says nothing of the distance.
        distance = _HANDOVER if found.status == Status.STALLED else found.distance
        return found._replace(iterations=found.iterations + outcome.iterations, distance=distance)


def _require_box(problem: Problem, method: str) -> None:
    widths = problem.bounds.upper - problem.bounds.lower
    if unbounded := [
        name for name, width in zip(problem.free, widths, strict=True) if width == np.inf
    ]:
        raise InputError(
            f"bounds: method {method!r} searches a whole box. Give a finite lower and upper "
            f"bound for {', '.join(unbounded)}."
        )
