"""A graph that simplifies as it grows, for the derivatives that are built on a traced one."""

import math
from typing import Any

from talweg.graph.nodes import Graph, Node
from talweg.graph.tape import MAPS, SCALAR


class Algebra(Graph):
    """A copy of a graph whose new constants are compiled in and whose products are tidied.

    Every column is kept as a scalar times a column that has no scalar factor. The scalars then
    move out of sums and so out of the loop, and columns that differ by a factor are summed once.
    Sums are never multiplied out, so no cancellation is introduced.
    """

    def __init__(self, original: Graph) -> None:
        super().__init__()
        self.continue_from(original)
        self.zero, self.one = self.constant(0.0).index, self.constant(1.0).index

    def constant(self, value: float) -> Node:
        return Node(self, self.record(("literal", float(value)), SCALAR, False))

    def adopt(self, node: Node) -> Node:
        """This graph's copy of a node of the original."""
        return Node(self, node.index)

    def apply(self, name: str, *operands: Any) -> Node:
        nodes = [self.lift(operand) for operand in operands]
        match name:
            case "multiply":
                return self._product(*nodes)
            case "square":
                return self._product(nodes[0], nodes[0])
            case "divide":
                return self._product(nodes[0], self.apply("reciprocal", nodes[1]))
            case "negative":
                return self._product(self.constant(-1.0), nodes[0])
            case "add":
                return self._sum(*nodes)
            case "subtract":
                return self._sum(nodes[0], -nodes[1])
            case "reciprocal" if nodes[0].operation == "literal" and nodes[0].detail:
                return self.constant(1 / nodes[0].detail)
            case "where" if nodes[1].index == nodes[2].index:
                return nodes[1]
            case "definite":
                return self._definite(nodes[0])
        return super().apply(name, *nodes)

    def total(self, node: Node, axis: int) -> Node:
        if axis == SCALAR or node.index == self.zero:
            return node
        factor, column = self.split(node)
        return self._product(factor, super().total(column, axis))

    def substituted(self, node: Node, position: int, value: Node) -> Node:
        """A linear operator's result with another value for one of its columns."""
        name, arguments = node.operation, node.arguments
        factor, column = self.split(value)
        if name == "stored" or (name in ("take", "window") and not column.axis):
            return value
        write = self.spread if name in MAPS else self.stored
        arguments[position] = write(column, arguments[position].axis)
        return self._product(factor, self.structural(name, node.detail, node.axis, *arguments))

    def split(self, node: Node) -> tuple[Node, Node]:
        """A node as its scalar factor and the rest, which is one if it is a scalar."""
        factor = Node(self, self.one)
        while node.axis:
            name, arguments = node.operation, node.arguments
            if name == "negative":
                factor, node = -factor, arguments[0]
            elif name == "spread":
                node = arguments[0]
            elif name == "multiply" and not arguments[0].axis:
                factor, node = factor * arguments[0], arguments[1]
            elif name in ("multiply", "divide") and not arguments[1].axis:
                factor, node = self.apply(name, factor, arguments[1]), arguments[0]
            else:
                return factor, node
        return factor * node, Node(self, self.one)

    def _product(self, a: Node, b: Node) -> Node:
        if not (a.axis or b.axis):
            return self._plain_product(a, b)
        if self.zero in (a.index, b.index):
            return Node(self, self.zero)
        (factor_a, column_a), (factor_b, column_b) = self.split(a), self.split(b)
        return self._plain_product(factor_a * factor_b, self._plain_product(column_a, column_b))

    def _plain_product(self, a: Node, b: Node) -> Node:
        if a.index == self.zero or b.index == self.one:
            return a
        if b.index == self.zero or a.index == self.one:
            return b
        if a.operation == b.operation == "literal":
            return self.constant(a.detail * b.detail)
        return super().apply("multiply", *sorted((a, b), key=lambda node: node.index))

    def _sum(self, a: Node, b: Node) -> Node:
        if a.index == self.zero:
            return b
        if b.index == self.zero:
            return a
        if a.operation == b.operation == "literal" and math.isfinite(a.detail + b.detail):
            return self.constant(a.detail + b.detail)
        if a.axis and b.axis:
            (factor_a, column_a), (factor_b, column_b) = self.split(a), self.split(b)
            if column_a.index == column_b.index:
                return self._product(factor_a + factor_b, column_a)
            if factor_a.index == factor_b.index:
                return self._product(factor_a, super().apply("add", column_a, column_b))
        return super().apply("add", a, b)

    def _definite(self, node: Node) -> Node:
        """Only a product can be zero times infinity."""
        factor, column = self.split(node)
        if factor.operation == "multiply" and factor.varies:
            factor = super().apply("definite", factor)
        stored = all(argument.operation == "column" for argument in column.arguments)
        if column.operation in ("multiply", "where") and not stored:
            column = super().apply("definite", column)
        return self._plain_product(factor, column)
