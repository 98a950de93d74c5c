"""Gradient descent."""

from dataclasses import dataclass

from talweg.optimize.fixed_step import RatedMethod
from talweg.optimize.method import Recipe
from talweg.optimize.task import Task


@dataclass(frozen=True, kw_only=True)
class GradientDescent(RatedMethod):
    """x ← x - η ∇F, with η given by ``rate`` and ``schedule``.

    On a parabola of curvature a it ends in one step at η = 1/a, is monotone below, oscillates up
    to 2/a and diverges beyond. The schedules ``"inverse-square"`` and ``"exponential"`` have
    finite sums, and can stall short of the minimum.
    """

    name = "gradient-descent"

    def plan(self, task: Task) -> Recipe:
        return self._plan(task, beta=0.0, lookahead=False)


DEFAULT = GradientDescent()
