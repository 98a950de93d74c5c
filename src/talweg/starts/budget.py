"""How much work a search may do.

Work is counted and not timed, so that every machine finds the same minimum. Its unit is a nominal
second: each kind of step has a fixed price, near what it takes on a laptop.
"""

import time
from dataclasses import dataclass

from talweg.arrays import Floats
from talweg.problem.problem import Problem
from talweg.problem.setup import Setup

# These are choices. Nothing is known of an opaque model, so its price is that of a slowish one.
_FIRST_LOOK_PER_PARAMETER, _MOST_FOR_FIRST_LOOK = 0.5, 8.0
_SECOND_LOOK, _GLANCE = 0.8, 0.2
_OPAQUE_CALL, _OPAQUE_ROW = 1.5e-4, 3e-8
_OPERATION = 2e-10
_FEWEST_CALLS_PER_PARAMETER = 150

BATCH = 1.5e-4
"""The price of the NumPy calls that go with one evaluation of a whole population."""
DRAW = 4e-5
"""The price of reading one entry of the graph for a population."""


@dataclass
class Budget:
    """What is left to spend."""

    left: float
    least_call: float = 0.0
    """The price of calling an opaque model that is known to be slow."""

    @classmethod
    def first_look(cls, setup: Setup, call: float = 0.0) -> "Budget":
        """For start values that are missing, without which there is no fit at all."""
        return cls(
            min(_FIRST_LOOK_PER_PARAMETER * (len(setup.free) + 2), _MOST_FOR_FIRST_LOOK), call
        )

    @classmethod
    def second_look(cls, problem: Problem, point: Floats, needed: bool, glance: bool) -> "Budget":
        """For a fit in doubt. If a better one is needed, even a slow model gets some calls."""
        call = slow_call(problem, point)
        fewest = needed * _FEWEST_CALLS_PER_PARAMETER * len(problem.free)
        return cls(max(_GLANCE if glance else _SECOND_LOOK, fewest * call), call)

    @property
    def is_spent(self) -> bool:
        return self.left <= 0

    def price(self, problem: Problem) -> float:
        """Of one call of an opaque model, or of a traced cost with its derivatives."""
        rows, k = max(problem.graph.lengths), len(problem.free)
        if problem.scope.opaque:
            return max(_OPAQUE_CALL + _OPAQUE_ROW * rows, self.least_call)
        return 2e-6 + 5e-8 * k * k + _OPERATION * rows * (4 * len(problem.graph.entries) + k * k)


def slow_call(problem: Problem, point: Floats) -> float:
    """The one use of a clock: a count cannot keep a model short that takes milliseconds a call."""
    if not problem.scope.opaque:
        return 0.0
    fastest, routine = float("inf"), problem.form("value")
    for nudge in (1e-12, 0.0):  # the last point is remembered, and would take no time
        began = time.perf_counter()
        routine.at(point * (1 + nudge))
        fastest = min(fastest, time.perf_counter() - began)
    return fastest if fastest > 2e-3 else 0.0
