"""The Jacobian by a long array of parameters, from code whose size does not depend on their number.

A row of ``a[group] * exp(-x / tau)`` has two inputs, however long ``a`` is. A kernel writes the
partial derivatives of each loop by its inputs, the operations between loops say which rows those
are, and the chain rule is a product of sparse matrices.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
lazy from scipy import sparse

from talweg.arrays import Floats, Integers
from talweg.graph.algebra import Algebra
from talweg.graph.derivatives import Derivatives
from talweg.graph.evaluation import evaluate
from talweg.graph.nodes import Node
from talweg.graph.operators import BETWEEN_LOOPS, OPERATORS, positions
from talweg.graph.tape import Tape, reachable
from talweg.kernel.routine import bind_nodes

_INPUTS = BETWEEN_LOOPS - {"search"} | {"parameter", "total"}
_AS_MATRIX = frozenset({"multilinear", "whiten", "bin_totals"})
_LARGEST_MATRIX = 4_000_000  # a choice, in elements


def suits(tape: Tape, roots: Sequence[int]) -> bool:
    """Whether parameters meet in an array, and each step between loops is a constant matrix."""
    is_joined = False
    for index in tape.ancestors(roots):
        name, _, *arguments = tape.entries[index]
        moving = [j for j in arguments if tape.varies[j]]
        if name in _AS_MATRIX and moving:
            size = tape.lengths[tape.axes[index]] * tape.lengths[tape.axes[moving[0]]]
            if moving[1:] or size > _LARGEST_MATRIX:
                return False
        elif name in ("solved", "expansion") or (name == "take" and tape.varies[arguments[1]]):
            return False
        is_joined |= name == "join" and bool(moving)
    return is_joined


class SparseJacobian:
    """Gives the derivatives of some nodes' rows by the first ``count`` parameters, at a point.

    Each row that depends on them has a number: the parameters' own come first, then one for all
    that is constant, then those of the results of loops and sums.
    """

    def __init__(self, roots: Sequence[Node], count: int) -> None:
        self.graph = graph = Algebra(roots[0].graph)
        order = graph.ancestors(root.index for root in roots)
        self.inputs = {i for i in order if graph.varies[i] and graph.entries[i][0] in _INPUTS}
        self.derivative = Derivatives(graph, self.inputs).of
        self.count, self.size = count, count + 1
        self.numbers: dict[int, Integers] = {}
        self.depths = [np.zeros(self.size, np.intp)]
        self.partials: list[Node] = []
        self.places: list[tuple[Integers, Integers]] = []
        self.constant = [(np.arange(count), np.arange(count), np.ones(count))]
        for index in sorted(self.inputs):
            self.numbers[index] = self._of_input(Node(graph, index))
        self.rows = np.concatenate([self._numbered(graph.adopt(root)) for root in roots])
        self.depth = int(np.concatenate(self.depths)[self.rows].max())
        self.routine = bind_nodes(self.partials or [graph.constant(0.0)])
        rows, columns, self.values = map(np.concatenate, zip(*self.constant, strict=True))
        pairs = zip((rows, columns), *self.places, strict=True)
        self.pattern = tuple(np.concatenate(side).astype(np.int32) for side in pairs)

    def __call__(self, point: Floats) -> Any:
        """A sparse matrix of the shape (rows, count)."""
        values = np.concatenate([self.values, self.routine.at(point)])[: len(self.pattern[0])]
        local = sparse.csr_array((values, self.pattern), shape=(self.size, self.size))
        found = local[self.rows]
        for _ in range(self.depth - 1):
            found = found @ local
        return found[:, : self.count]

    def _new(self, node: Node, sources: Sequence[Integers]) -> Integers:
        """Numbers for the rows of a node that is computed from rows with these."""
        self.depths = [np.concatenate(self.depths)] if len(self.depths) > 1 else self.depths
        depth = 1 + max((int(self.depths[0][each].max()) for each in sources), default=0)
        self.depths.append(np.full(node.size, depth))
        self.size += node.size
        return np.arange(self.size - node.size, self.size)

    def _numbered(self, node: Node) -> Integers:
        graph = self.graph
        if not node.varies:
            return np.full(node.size, self.count)
        if node.index not in self.numbers:
            behind = reachable(
                [node.index], lambda i: () if i in self.inputs else graph.entries[i][2:]
            )
            inputs = [i for i in sorted(behind & self.inputs) if graph.axes[i] in (0, node.axis)]
            own = self.numbers[node.index] = self._new(node, [self.numbers[i] for i in inputs])
            for index in inputs:
                slope = self.derivative(node, Node(graph, index))
                if slope.index != graph.zero:
                    self.partials.append(graph.spread(slope, node.axis))
                    self.places.append((own, np.broadcast_to(self.numbers[index], node.size)))
        return self.numbers[node.index]

    def _of_input(self, node: Node) -> Integers:
        name, arguments = node.operation, node.arguments
        if name == "parameter":
            return np.array([min(node.detail, self.count)])
        if name == "join":
            return np.concatenate(list(map(self._numbered, arguments)))
        position = next(j for j, argument in enumerate(arguments) if argument.varies)
        source = self._numbered(arguments[position])
        known = evaluate(self.graph, [each.index for each in arguments if not each.varies], ())
        if name in ("stored", "window", "take"):
            picked = OPERATORS[name].function(node.size, None, source, *known)
            return np.array(picked, np.intp, ndmin=1)
        own = self._new(node, [source])
        if name in _AS_MATRIX:
            apply = partial(OPERATORS[name].function, node.size, node.detail, *known[:position])
            matrix = np.array([apply(unit, *known[position:]) for unit in np.eye(len(source))])
            columns, rows = np.nonzero(matrix)
            self.constant.append((own[rows], source[columns], matrix[columns, rows]))
        else:
            targets = positions(known[0], node.size) if name == "scatter" else 0 * source
            self.constant.append((own[targets], source, np.ones(len(source))))
        return own
