"""The method of multipliers, by name."""

from dataclasses import dataclass

from talweg.arrays import Floats
from talweg.optimize import constrained
from talweg.optimize.method import Method
from talweg.optimize.methods import resolve
from talweg.optimize.task import Outcome, Task


@dataclass(frozen=True)
class Lagrangian(Method):
    """Minimise an augmented Lagrangian by ``method``, update the multipliers, and repeat.

    Every method meets constraints in this way unless told otherwise. It ends when the
    Karush–Kuhn–Tucker conditions hold, and fails if no multipliers exist. The function is also
    evaluated where the constraints are violated, though never outside the bounds.
    """

    method: Method | str = "auto"
    name = "lagrangian"
    takes_constraints = True

    def __post_init__(self) -> None:
        resolve(self.method)

    def minimise(self, task: Task, x: Floats) -> Outcome:
        return constrained.solve(resolve(self.method), task, x)


DEFAULT = Lagrangian()
