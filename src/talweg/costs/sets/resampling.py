"""TRANSITIONAL"""

from typing import Any

from talweg.costs.base import Cost, Experiment


def resampling(part: Cost, *arguments: Any) -> Experiment:
    return part.resampling(*arguments)
