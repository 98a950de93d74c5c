"""A column of a graph that NumPy fills, together with its exact derivatives."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

import numpy as np

from talweg.arrays import Floats
from talweg.graph.nodes import Node
from talweg.models.scope import Scope


class ExactColumn(ABC):
    """A function of m arguments that stands on a graph where `Differences` would."""

    precision = float(np.finfo(float).eps)
    label = ""

    @abstractmethod
    def values(self, x: Floats) -> Floats:
        """The rows (n,) at the arguments (m,)."""

    @abstractmethod
    def jacobian(self, x: Floats) -> Floats:
        """Of the shape (n, m)."""

    @abstractmethod
    def hessians(self, x: Floats) -> Floats:
        """Of the shape (n, m, m)."""

    def node(self, scope: Scope, arguments: Sequence[Node], axis: int) -> Node:
        scope.opaque.append(self.label)
        return scope.graph.opaque(self, arguments, axis)

    @np.errstate(all="ignore")
    def derivatives(
        self, point: Sequence[float], orders: Collection[tuple[int, ...]]
    ) -> list[Floats]:
        x, methods = np.array(point, float), (self.values, self.jacobian, self.hessians)
        tables: dict[int, Any] = {n: methods[n](x) for n in set(map(len, orders))}
        return [np.ascontiguousarray(tables[len(order)][:, *order]) for order in orders]

    def derivative(self, point: Floats, order: tuple[int, ...]) -> Floats:
        return self.derivatives(point.tolist(), [order])[0]

    def use_best_differences(self) -> None:  # noqa: B027
        pass

    def polish(self) -> bool:
        return False

    def repeats(self) -> bool:
        return True

    def witness(self) -> Callable[[], bool]:
        return partial(bool, True)


class Arguments(ExactColumn):
    """Its own arguments, one in each row."""

    def values(self, x: Floats) -> Floats:
        return x

    def jacobian(self, x: Floats) -> Floats:
        return np.eye(len(x))

    def hessians(self, x: Floats) -> Floats:
        return np.broadcast_to(0.0, (len(x),) * 3)
