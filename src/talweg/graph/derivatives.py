"""Exact derivatives, as more nodes of the same graph."""

from collections.abc import Container

from talweg.graph.algebra import Algebra
from talweg.graph.nodes import Node
from talweg.graph.operations import OPERATIONS
from talweg.graph.operators import OPERATORS


class Derivatives:
    """Differentiates the nodes of one graph in forward mode, remembering what it has done.

    Forward mode suits fitting: the Jacobian is wanted column by column, and most parameters touch
    a small part of the model. The entries in ``inputs`` count as independent variables.
    """

    def __init__(self, graph: Algebra, inputs: Container[int] = ()) -> None:
        self.graph, self.inputs = graph, inputs
        self._known: dict[int, dict[int, int]] = {}
        self._leaves: list[int] = []
        """For each entry, the parameters and columns that it is computed from, as bits."""
        self._count = 0

    def of(self, node: Node, by: Node) -> Node:
        """The derivative by a parameter, or row by row by a column."""
        graph = self.graph
        known = self._known.setdefault(by.index, {by.index: graph.one})
        pending, leaves = [node.index], self._leaves_so_far()
        bit = leaves[by.index]
        while pending:  # not recursive, since a long sum is a deep graph
            index = pending[-1]
            if not leaves[index] & bit:
                known[index] = graph.zero
            if index in known:
                pending.pop()
            elif missing := [i for i in graph.entries[index][2:] if i not in known]:
                pending += missing
            else:
                known[index] = self._chain(Node(graph, index), known).index
        return graph.apply("definite", Node(graph, known[node.index]))

    def depends(self, node: Node, by: Node) -> bool:
        """Whether a node is computed from a parameter or a column."""
        leaves = self._leaves_so_far()
        return bool(leaves[node.index] & leaves[by.index])

    def _leaves_so_far(self) -> list[int]:
        leaves = self._leaves
        for name, _, *arguments in self.graph.entries[len(leaves) :]:
            bits = 0
            if name in ("parameter", "column", "vector") or len(leaves) in self.inputs:
                bits, self._count, arguments = 1 << self._count, self._count + 1, []
            for argument in arguments:
                bits |= leaves[argument]
            leaves.append(bits)
        return leaves

    def _chain(self, node: Node, known: dict[int, int]) -> Node:
        graph, name, arguments = self.graph, node.operation, node.arguments
        tangents = [Node(graph, known[argument.index]) for argument in arguments]
        if name == "largest" or all(tangent.index == graph.zero for tangent in tangents):
            return Node(graph, graph.zero)
        if name == "where":
            return graph.apply("where", arguments[0], *tangents[1:])
        if name == "spread":
            return tangents[0]
        if name == "total":
            return graph.total(graph.apply("definite", tangents[0]), arguments[0].axis)
        if name == "join":
            pairs = zip(tangents, arguments, strict=True)
            parts = [graph.spread(graph.apply("definite", t), part.axis) for t, part in pairs]
            return graph.join(parts, node.axis)
        if name == "solved":  # a x = b, so a dx = db - da x
            _, product, _, right = arguments
            change = graph.apply("definite", tangents[3])
            if tangents[2].index != graph.zero:
                operands = (
                    graph.stored(graph.apply("definite", tangents[2]), arguments[2].axis),
                    node,
                )
                change -= graph.structural(
                    "multilinear", (right.axis, 0), right.axis, product, *operands
                )
            return graph.substituted(node, 3, change)
        if name == "expansion":
            return self._by_point(node, tangents[1])
        moving = [j for j, tangent in enumerate(tangents) if tangent.index != graph.zero]
        if name in OPERATORS:
            linear = range(len(arguments))[OPERATORS[name].linear]
            addends = [
                graph.substituted(node, j, graph.apply("definite", tangents[j]))
                for j in moving
                if j in linear
            ]
        else:
            addends = [partial_derivative(node, j) * tangents[j] for j in moving]
        return self._sum(addends)

    def _by_point(self, node: Node, tangent: Node) -> Node:
        """The chain rule for an expansion, whose point is a join of scalars."""
        graph, (axis, by) = self.graph, node.detail

        def further(j: int) -> Node:
            return graph.structural(
                "expansion", (axis, tuple(sorted((*by, j)))), axis, *node.arguments
            )

        changes = enumerate(tangent.arguments)
        return self._sum([further(j) * each for j, each in changes if each.index != graph.zero])

    def _sum(self, addends: list[Node]) -> Node:
        if len(addends) == 1:
            return addends[0]
        graph = self.graph
        return sum((graph.apply("definite", addend) for addend in addends), Node(graph, graph.zero))


def partial_derivative(node: Node, position: int) -> Node:
    """Of an elementwise operation or an opaque column, by one argument."""
    if node.operation == "opaque":
        axis, order = node.detail
        detail = (axis, tuple(sorted((*order, position - 1))))
        return node.graph.structural("opaque", detail, axis, *node.arguments)
    partials = OPERATIONS[node.operation].partials
    return node.graph.lift(partials[position](node, *node.arguments) if partials else 0.0)
