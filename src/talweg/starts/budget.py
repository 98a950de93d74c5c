"""How much work a search may do.

Work is counted and not timed, so that every machine finds the same minimum. Its unit is a nominal
second: each kind of step has a fixed price, near what it takes on a laptop.
"""

import time
from dataclasses import dataclass

from talweg.arrays import Floats
from talweg.problem.problem import Problem

# Choices. Nothing is known of an opaque model, so its price is that of a slowish one.
_PER_PARAMETER, _MOST, _RESTART = 0.5, 8.0, 0.8
_OPAQUE_CALL, _OPAQUE_ROW, _OPERATION = 1.5e-4, 3e-8, 2e-10
_FEWEST_CALLS_PER_PARAMETER = 150

BATCH = 1.5e-4
"""The price of the NumPy calls that go with one evaluation of a whole population."""
DRAW = 4e-4
"""The price of drawing one parameter for a whole population."""


@dataclass
class Budget:
    """What is left to spend."""

    left: float
    slow_call: float = 0.0
    """The price of calling an opaque model that is known to be slow."""

    @classmethod
    def for_search(cls, parameters: int, slow_call: float = 0.0) -> Budget:
        """For start values that are missing, or for all minima of a confidence region."""
        return cls(min(_PER_PARAMETER * (parameters + 2), _MOST), slow_call)

    @classmethod
    def for_restart(cls, parameters: int, slow_call: float, failed: bool) -> Budget:
        """For a fit in doubt. If it has ``failed``, even a slow model gets some calls."""
        fewest = failed * _FEWEST_CALLS_PER_PARAMETER * parameters
        return cls(max(_RESTART, fewest * slow_call), slow_call)

    @property
    def is_spent(self) -> bool:
        return self.left <= 0

    def price(self, problem: Problem) -> float:
        """The price of one call of an opaque model, or of a traced cost with its derivatives."""
        rows, k = max(problem.graph.lengths), len(problem.free)
        if problem.is_opaque:
            return max(_OPAQUE_CALL + _OPAQUE_ROW * rows, self.slow_call)
        calls: float = sum(getattr(each, "price", 0.0) for each in problem.graph.data.values())
        return (
            calls
            + 2e-6
            + 5e-8 * k * k
            + _OPERATION * rows * (4 * len(problem.graph.entries) + k * k)
        )


def slow_call(problem: Problem, point: Floats) -> float:
    """The seconds that an opaque model takes if that is milliseconds, and otherwise 0.

    This is the one use of a clock: no count could keep the search of such a model short.
    """
    if not problem.is_opaque:
        return 0.0
    fastest, routine = float("inf"), problem.form("value")
    for nudge in (1e-12, 0.0):  # the last point is remembered, and would take no time
        began = time.perf_counter()
        routine.at(point * (1 + nudge))
        fastest = min(fastest, time.perf_counter() - began)
    return fastest if fastest > 2e-3 else 0.0
