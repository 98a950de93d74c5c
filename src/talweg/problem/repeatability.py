"""Refuse an opaque model that gives other values at each call, if that matters to the fit."""

from typing import Any

from talweg.arrays import Floats
from talweg.errors import InputError

# Choices: how often a cost that varies by itself is computed, and by how much chi2 may then vary.
_REPEATS, _NEGLIGIBLE = 4, 0.01


def require_repeatable(problem: Any, point: Floats, functions: list[Any]) -> None:
    """A solver inside a model may begin where it last ended, which does the fit no harm."""
    costs = []
    for _ in range(_REPEATS):
        costs.append(problem.value(point))
        for each in functions:
            each.call_again()
    ndf = max(problem.measurements - len(problem.free), 1.0)
    unit = min(costs) / ndf if problem.scaled_afterwards else 1.0
    if max(costs) - min(costs) > _NEGLIGIBLE * unit:
        label = next((each.label for each in functions if not each.repeats()), "")
        raise InputError(
            f"{label or 'The model'} gives other values each time that it is "
            f"called with the same arguments: the cost varies from {min(costs):.6g} to "
            f"{max(costs):.6g}. If it draws random numbers, draw them once outside it, or "
            "seed the generator inside it."
        )
