"""Steepest descent with an exact line search."""

from dataclasses import dataclass

from talweg.optimize.descent import (
    descent,
    steepest_direction,
)
from talweg.optimize.line_search import EXACT, line_search
from talweg.optimize.method import LocalMethod, Recipe
from talweg.optimize.task import Task

_SOLVER = descent(steepest_direction, line_search(EXACT))


@dataclass(frozen=True)
class SteepestDescent(LocalMethod):
    """Go to the lowest point along -∇F, and repeat (Cauchy, 1847).

    Each step is at right angles to the last, so in a narrow valley it zigzags, and needs about
    as many iterations for each digit as the Hessian's condition number.
    """

    name = "steepest-descent"

    def plan(self, task: Task) -> Recipe:
        return Recipe(_SOLVER, budget=200_000)


DEFAULT = SteepestDescent()
