"""A cost that computes its own gradient and curvature, so that no kernel has to."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

from talweg.arrays import Floats
from talweg.costs.expression import Expression
from talweg.graph.nodes import Node

type Order = Literal["value", "gradient", "steps", "exact"]
"""How far to go: as the methods of `Forms` with these names."""


class Local(NamedTuple):
    """A cost near a point, by its m arguments. What was not asked for is None."""

    value: float
    gradient: Floats | None = None
    curvature: Floats | None = None
    """Of the shape (m, m), or (m,) if it is diagonal."""


class Analytic(Protocol):
    def local(self, x: Floats, order: Order) -> Local: ...

    def rows(self, x: Floats) -> Floats:
        """J of the shape (m, rows), where 2 J J' is the curvature for ``"steps"``."""

    def wall(self, x: Floats) -> float: ...

    @property
    def rounding_size(self) -> float:
        """As `Quadratic.size`."""


@dataclass
class AnalyticExpression(Expression):
    """Its nodes serve whatever reads a graph, and the solvers' routines go to ``analytic``."""

    analytic: Analytic = field(kw_only=True)
    arguments: list[Node] = field(kw_only=True)
