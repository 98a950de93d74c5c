"""TRANSITIONAL"""

from typing import Any

from talweg.costs.shape_cost import ShapeCost

Mixture = ShapeCost


def has_breakpoints(checks: Any) -> bool:
    return any(check.has_breakpoints for check in checks)
