"""Steepest descent with an exact line search."""

from dataclasses import dataclass

from talweg.optimize.descent import descent, downhill
from talweg.optimize.line_search import EXACT, line_search
from talweg.optimize.method import LocalMethod, MethodPlan
from talweg.optimize.task import Task
from talweg.optimize.walk import Needs

_SOLVER = descent(downhill, line_search)


@dataclass(frozen=True)
class SteepestDescent(LocalMethod):
    """Go to the lowest point along -∇F, and repeat (Cauchy, 1847).

    Each step is at right angles to the last, so in a narrow valley it zigzags, and needs about
    as many iterations for each digit as the Hessian's condition number.
    """

    name = "steepest-descent"

    def plan(self, task: Task) -> MethodPlan:
        return MethodPlan(_SOLVER, Needs(settings=(EXACT,)), budget=200_000)


DEFAULT = SteepestDescent()
