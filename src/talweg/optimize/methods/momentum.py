"""Gradient descent with momentum."""

from dataclasses import dataclass

from talweg.optimize.fixed_step import RatedMethod
from talweg.optimize.method import Recipe
from talweg.optimize.task import Task


@dataclass(frozen=True, kw_only=True)
class Momentum(RatedMethod):
    """Polyak's heavy ball (1964): Δ ← β Δ - η ∇F(x), and x ← x + Δ.

    Speed builds up along a valley while swings across it cancel. It overshoots, and on an easy
    problem is slower than with no momentum at all.
    """

    beta: float = 0.9
    name = "momentum"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("beta", 0.0, 1.0, "[)")

    def plan(self, task: Task) -> Recipe:
        return self._plan(task, self.beta, lookahead=False)


DEFAULT = Momentum()
