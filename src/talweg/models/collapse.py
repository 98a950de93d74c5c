"""Replace part of a graph by one opaque column, whose derivatives are differences of the whole."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from talweg.arrays import Floats
from talweg.graph.nodes import Graph, Node
from talweg.kernel.differences import Differences
from talweg.kernel.routine import BoundKernel, bind_nodes
from talweg.models.base import UNBOUNDED
from talweg.models.scope import Numbers, Scope


class _Collapsed:
    """The values of some nodes as rows, passed through a function."""

    def __init__(self, nodes: Sequence[Node], finish: Callable[[Floats], Floats]) -> None:
        graph = Graph()
        graph.continue_from(nodes[0].graph)
        self.nodes, self.finish = [Node(graph, node.index) for node in nodes], finish
        self._routine: BoundKernel | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_routine": None}

    def __call__(self, inputs: Numbers) -> Floats:
        routine = self._routine = self._routine or bind_nodes(self.nodes)
        return self.finish(routine.at(np.array(inputs)).reshape(len(self.nodes), -1))


def collapsed(
    scope: Scope,
    nodes: Sequence[Node],
    axis: int,
    finish: Callable[[Floats], Floats] = np.ravel,
    floor: float = 0.0,
) -> Node:
    """The column that ``finish`` makes of a matrix with a row for each node.

    Its values are known to the rounding of ``floor`` at best.
    """
    graph = scope.graph
    function = _Collapsed([graph.spread(node, axis) for node in nodes], finish)
    bounds = [scope.bounds.get(name, UNBOUNDED) for name in scope.free]
    bounds += [UNBOUNDED] * len(scope.lagged)
    inputs = [graph.parameter(j) for j in range(len(bounds))]
    return graph.opaque(Differences(function, bounds, floor), inputs, axis)
