"""What a cost says of its parameters by itself: auxiliary measurements, and which are fixed."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from talweg.costs.expression import Term
from talweg.elements import Shapes
from talweg.graph.nodes import Node
from talweg.graph.tape import SCALAR


class Measurement(NamedTuple):
    """An auxiliary measurement of one parameter."""

    mean: float
    sigma: float
    is_count: bool = False
    """Whether mean / sigma^2 is a Poisson count, whose expectation is the parameter / sigma^2."""

    def term(self, parameter: Node) -> Term:
        if not self.is_count:
            return Term.square(SCALAR, (parameter - self.mean) / self.sigma)
        shortfall = self.mean * np.log(parameter / self.mean) if self.mean else 0.0
        return Term(SCALAR, 2 * (parameter - self.mean - shortfall) / self.sigma**2)


class Implied(NamedTuple):
    """In a sum of costs, each measurement counts once however many parts imply it."""

    measurements: Mapping[str, Measurement]
    fixed: Mapping[str, float] = frozendict()
    shapes: Shapes = frozendict()
    """Of the arrays whose elements are among the cost's names."""


def unit_normal(names: Iterable[str]) -> Implied | None:
    measurements = dict.fromkeys(names, Measurement(0.0, 1.0))
    return Implied(measurements) if measurements else None
