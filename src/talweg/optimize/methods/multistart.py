"""Local descents from many starts."""

from dataclasses import dataclass

from talweg.arrays import Floats
from talweg.optimize.global_search import best_descent, latin_hypercube
from talweg.optimize.method import Method
from talweg.optimize.methods import resolve
from talweg.optimize.task import Outcome, Task


@dataclass(frozen=True)
class Multistart(Method):
    """Descend by ``method`` from ``starts`` points spread over the box, and keep the lowest.

    The result's ``minima`` lists the distinct ones and how often each was found. It suits a few
    wide basins; if the best was found only once, there may well be a better. By default there are
    40 + 20 d starts, of which the first is x0.
    """

    starts: int | None = None
    method: Method | str = "auto"
    name = "multistart"
    is_global = True
    takes_constraints = True

    def __post_init__(self) -> None:
        self._require("starts", 1, 1_000_000, "[]")
        resolve(self.method)

    def minimise(self, task: Task, x: Floats) -> Outcome:
        task.require_box(self.name)
        starts = latin_hypercube(task, self.starts or 40 + 20 * x.size)
        starts[0] = x
        return best_descent(resolve(self.method), task, starts)


DEFAULT = Multistart()
