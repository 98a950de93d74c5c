"""The gradient of a scalar by a long vector, in reverse mode: one sweep for all its elements."""

import numpy as np

from talweg.graph.algebra import Algebra
from talweg.graph.derivatives import partial_derivative
from talweg.graph.nodes import Node
from talweg.graph.operators import BETWEEN_LOOPS
from talweg.graph.tape import UntraceableError


def gradient(graph: Algebra, scalar: Node, vector: Node) -> Node:
    """A column like the ``"vector"``, whose elements may also appear as single parameters.

    Raises:
        UntraceableError: An operation on the way has no transpose.
    """
    zero = graph.constant(0.0)
    adjoints, singles = {scalar.index: graph.constant(1.0)}, dict[int, Node]()
    for index in reversed(graph.ancestors([scalar.index])):
        node = Node(graph, index)
        if index == vector.index or not node.varies or index not in adjoints:
            continue
        if node.operation == "parameter":
            singles[node.detail] = adjoints[index]
        for position, argument in enumerate(node.arguments):
            if (
                argument.varies
                and (share := _share(graph, node, position, adjoints[index])).index != zero.index
            ):
                share = graph.apply("definite", share)
                if node.axis and not argument.axis and node.operation != "join":
                    share = graph.total(share, node.axis)
                adjoints[argument.index] = adjoints.get(argument.index, zero) + share
    found = adjoints.get(vector.index, zero)
    if singles:
        axis = graph.new_axis(len(singles))
        places = graph.column(np.array(list(singles), float), axis)
        found = found + graph.scatter(graph.join(list(singles.values()), axis), places, vector.axis)
    return graph.spread(found, vector.axis)


def _share(graph: Algebra, node: Node, position: int, adjoint: Node) -> Node:
    """What a node's adjoint adds to that of one argument."""
    name, arguments = node.operation, node.arguments
    argument = arguments[position]
    if name in ("largest", "search") or (name, position) in (("where", 0), ("take", 1)):
        return graph.constant(0.0)
    if name == "where":
        return graph.apply(
            name, arguments[0], *((adjoint, 0.0) if position == 1 else (0.0, adjoint))
        )
    if name in ("spread", "stored", "total"):
        return adjoint
    if name not in BETWEEN_LOOPS:
        return partial_derivative(node, position) * adjoint  # type: ignore[no-any-return]
    column = (
        graph.stored(adjoint, node.axis) if node.axis else graph.join([adjoint], graph.new_axis(1))
    )
    match name:
        case "window":
            return graph.structural("placed", argument.axis, argument.axis, column, arguments[1])
        case "take":
            places = arguments[1] if node.axis else graph.join([arguments[1]], column.axis)
            return graph.scatter(column, places, argument.axis)
        case "scatter":
            return graph.take(column, arguments[1])
        case "join":
            offset = sum(each.size for each in arguments[:position])
            return graph.window(column, offset, argument.axis)
        case "multilinear":
            operands = [*arguments[:position], column, *arguments[position + 1 :]]
            return graph.structural(name, (argument.axis, position), argument.axis, *operands)
    raise UntraceableError
