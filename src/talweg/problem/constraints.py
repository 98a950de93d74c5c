"""Traced constraints as the routines that the method of multipliers needs."""

from collections.abc import Sequence

import numpy as np

from talweg.arrays import Floats
from talweg.graph.algebra import Algebra
from talweg.graph.derivatives import Derivatives
from talweg.graph.nodes import Node
from talweg.kernel.routine import bind, bind_nodes
from talweg.optimize.task import Constraints
from talweg.problem.problem import Problem


def constraints_of(problem: Problem) -> Constraints | None:
    """Those of a fit, if it has any."""
    if not problem.conditions:
        return None
    least_multipliers = np.array([least for _, least in problem.setup.constraints])
    return compiled_constraints(
        problem.conditions, least_multipliers, len(problem.free), problem.inputs
    )


def compiled_constraints(
    nodes: Sequence[Node], least_multipliers: Floats, d: int, inputs: int
) -> Constraints:
    """Routines for scalars that read so many inputs, of which the first d are the variables."""

    def gradients(graph: Algebra, derivatives: Derivatives) -> list[list[Node]]:
        variables = [graph.parameter(i) for i in range(d)]
        return [[derivatives.of(graph.adopt(node), by) for by in variables] for node in nodes]

    def jacobian(graph: Algebra) -> list[Node]:
        rows = gradients(graph, Derivatives(graph))
        return [*map(graph.adopt, nodes), *(node for row in rows for node in row)]

    def curvature(graph: Algebra) -> list[Node]:
        derivatives = Derivatives(graph)
        rows = gradients(graph, derivatives)
        weights = [graph.parameter(inputs + j) for j in range(len(nodes))]

        def element(i: int, j: int) -> Node:
            total = Node(graph, graph.zero)
            for weight, row in zip(weights, rows, strict=True):
                second = derivatives.of(row[min(i, j)], graph.parameter(max(i, j)))
                if second.index != graph.zero:
                    # An idle constraint must not bring in an infinite curvature.
                    total = total + graph.apply("where", weight != 0, weight * second, 0.0)
            return total

        return [element(i, j) for i in range(d) for j in range(d)]

    graph, key = nodes[0].graph, (d, inputs, *(node.index for node in nodes))
    return Constraints(
        bind_nodes(nodes),
        bind(graph, ("jacobian", key), jacobian),
        bind(graph, ("curvature", key), curvature),
        least_multipliers,
    )
