"""TRANSITIONAL"""

from typing import Any

from talweg.costs.base import Cost
from talweg.costs.base import Experiment as Experiment


def experiment(part: Cost, *arguments: Any) -> Experiment:
    return part.simulation(*arguments)
