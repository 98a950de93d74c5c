"""Nesterov's accelerated gradient."""

from dataclasses import dataclass

from talweg.optimize.method import Recipe
from talweg.optimize.methods.momentum import Momentum
from talweg.optimize.task import Task


@dataclass(frozen=True, kw_only=True)
class Nesterov(Momentum):
    """Momentum that looks ahead (Nesterov, 1983): Δ ← β Δ - η ∇F(x + β Δ), and x ← x + Δ.

    It brakes before it overshoots, but is stable only up to a smaller rate than the heavy ball.
    """

    name = "nesterov"

    def plan(self, task: Task) -> Recipe:
        return self._plan(task, self.beta, lookahead=True)


DEFAULT = Nesterov()
