"""The quadratic penalty."""

from dataclasses import dataclass

from talweg.arrays import Floats
from talweg.optimize import constrained
from talweg.optimize.method import Method
from talweg.optimize.methods import resolve
from talweg.optimize.task import Outcome, Task


@dataclass(frozen=True)
class Penalty(Method):
    """Minimise F + γ Σ G² by ``method``, where G is each constraint's violation (Courant, 1943).

    With a given ``weight`` γ the constraints are not met: the result's ``violation`` falls only
    as 1/γ. With None, γ grows until they are, and the problem becomes ever worse conditioned.
    The multipliers are estimated as 2 γ G.
    """

    weight: float | None = None
    method: Method | str = "auto"
    name = "penalty"
    takes_constraints = True

    def __post_init__(self) -> None:
        self._require("weight", 0.0)
        resolve(self.method)

    def minimise(self, task: Task, x: Floats) -> Outcome:
        method = resolve(self.method)
        if self.weight is None or task.constraints is None:
            return constrained.solve(method, task, x, keeps_multipliers=False)
        penalised = constrained.AugmentedTask(task, x)
        penalised.terms.penalties[:] = 2 * self.weight
        outcome = method.minimise(penalised.inner, x)
        penalised.inner.value(outcome.x)  # leaves the multipliers of that point in the terms
        return penalised.restated(outcome)


DEFAULT = Penalty()
