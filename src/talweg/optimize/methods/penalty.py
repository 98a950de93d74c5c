"""The quadratic penalty."""

from dataclasses import dataclass

from talweg.arrays import Floats
from talweg.optimize import constrained
from talweg.optimize.augmented import new_terms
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
        if task.constraints is None:
            return method.minimise(task, x)
        if self.weight is None:
            return constrained.in_rounds(method, task, x, keeps_multipliers=False)
        terms = new_terms(task.constraints.floors.size, x.size, x.size)
        terms.penalties[:] = 2 * self.weight
        inner = constrained.penalised(task, terms)
        outcome = method.minimise(inner, x)
        inner.value(outcome.x)  # leaves the multipliers of that point in the terms
        return constrained.conclude(task, terms, outcome)


DEFAULT = Penalty()
