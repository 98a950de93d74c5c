"""Solve a graph for the values of its variable at which it changes from one branch to another."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from talweg.graph.nodes import Graph, Node
from talweg.graph.operations import is_step

_COMPARISONS = frozenset({"less", "less_equal", "greater", "greater_equal"})
_AT_ZERO = frozenset({"absolute", "sign"})
_PERIODIC = frozenset({"floor", "ceil", "trunc", "rint", "remainder"})

# For an operation and the position of an argument, the values of that argument which give the
# result y beside the other argument b. One that does not exist comes out as NaN.
_INVERSES: dict[tuple[str, int], Callable[..., list[Any]]] = {
    ("add", 0): lambda y, b: [y - b],
    ("add", 1): lambda y, b: [y - b],
    ("subtract", 0): lambda y, b: [y + b],
    ("subtract", 1): lambda y, b: [b - y],
    ("multiply", 0): lambda y, b: [y / b],
    ("multiply", 1): lambda y, b: [y / b],
    ("divide", 0): lambda y, b: [y * b],
    ("divide", 1): lambda y, b: [b / y],
    ("power", 0): lambda y, b: [y ** (1 / b)],
    ("negative", 0): lambda y: [-y],
    ("reciprocal", 0): lambda y: [1 / y],
    ("absolute", 0): lambda y: [-y, y],
    ("square", 0): lambda y: [-np.sqrt(y), np.sqrt(y)],
    ("sqrt", 0): lambda y: [y * y],
    ("exp", 0): lambda y: [np.log(y)],
    ("log", 0): lambda y: [np.exp(y)],
    ("log10", 0): lambda y: [10.0**y],
}


class UnsolvedError(Exception):
    """A branch depends on the parameters in a way that has no inverse in closed form."""


def breakpoints(top: Node) -> list[tuple[Node, Node]]:
    """Pairs of a column and a scalar: where the two are equal, ``top`` may jump or kink.

    Branches that no parameter moves are left out. There may be repeats, and places at which
    nothing happens.
    """
    graph, found = top.graph, []
    for index in graph.ancestors([top.index]):
        name = graph.entries[index][0]
        if (name == "absolute" or is_step(name)) and graph.varies[index] and graph.axes[index]:
            first, *others = Node(graph, index).arguments
            if name in _COMPARISONS:
                found += _solutions(first - others[0], graph.constant(0.0))
            elif name in _AT_ZERO or name == "copysign":
                found += _solutions((first, *others)[-1], graph.constant(0.0))
            elif name in _PERIODIC:
                raise UnsolvedError
    return found


def _solutions(node: Node, target: Node) -> list[tuple[Node, Node]]:
    """Where a column equals a scalar, by undoing its operations from the last to the first."""
    name, arguments = node.operation, node.arguments
    if name == "column":
        return [(node, target)]
    if not node.axis or name == "spread":
        return []
    inner = [j for j, argument in enumerate(arguments) if argument.axis]
    if len(inner) == 1 and (name, inner[0]) in _INVERSES:
        argument = arguments.pop(inner[0])
        values = _INVERSES[name, inner[0]](target, *arguments)
        return [pair for value in values for pair in _solutions(argument, value)]
    if name == "where":
        return [pair for branch in arguments[1:] for pair in _solutions(branch, target)]
    if name == "multiply" and not target.varies and target.value == 0:
        return [pair for factor in arguments for pair in _solutions(factor, target)]
    column, offset, slope = _line(node)
    return [(column, (target - offset) / slope)]


def _line(node: Node) -> tuple[Any, Any, Any]:
    """The column, offset and slope of a node that is a straight line in one column."""
    name = node.operation
    if name == "column":
        return node, 0.0, 1.0
    if not node.axis:
        return None, node, 0.0
    if name in ("add", "subtract", "multiply", "divide", "negative"):
        operands = [node.graph.constant(0.0), *node.arguments][-2:]
        (x, a, b), (other, c, d) = map(_line, operands)
        if name in ("add", "subtract", "negative"):
            sign = 1.0 if name == "add" else -1.0
            if x is None or other is None or x.index == other.index:
                return other if x is None else x, a + sign * c, b + sign * d
        elif other is None:
            return (x, a * c, b * c) if name == "multiply" else (x, a / c, b / c)
        elif x is None and name == "multiply":
            return other, a * c, a * d
    raise UnsolvedError


def copied(
    nodes: Sequence[Node], graph: Graph, leaves: Mapping[int, Node], axis: int
) -> list[Node]:
    """Elementwise nodes on another graph, with ``leaves`` for their parameters and columns."""
    source, made = nodes[0].graph, dict(leaves)
    for index in source.ancestors(node.index for node in nodes):
        name, detail, *arguments = source.entries[index]
        if index in made:
            continue
        if name in ("number", "literal"):
            made[index] = graph.constant(source.data[index] if name == "number" else detail)
        elif name == "spread":
            made[index] = graph.spread(made[arguments[0]], axis)
        else:
            made[index] = graph.apply(name, *map(made.__getitem__, arguments))
    return [made[node.index] for node in nodes]
