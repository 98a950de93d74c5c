"""The outputs that solvers want of a cost, as nodes: its value, gradient and curvature."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from talweg.arrays import Flags
from talweg.costs.base import Term
from talweg.graph.algebra import Algebra
from talweg.graph.derivatives import Derivatives
from talweg.graph.nodes import Node


class Forms:
    """Writes the sums form and the rows form of some terms, for the first ``count`` parameters."""

    def __init__(self, graph: Algebra, terms: Sequence[Term], count: int) -> None:
        self.graph, self.terms = graph, terms
        self.parameters = [graph.parameter(j) for j in range(count)]
        derivatives = Derivatives(graph)
        self.derivative, self._depends = derivatives.of, derivatives.depends
        self.zero = graph.constant(0.0)

    def _own(self, item: Node | float) -> Node:
        return self.graph.adopt(item) if isinstance(item, Node) else self.graph.constant(item)

    def _total(self, rows: Callable[..., Node], *arguments: Node) -> Node:
        totals = (self.graph.total(rows(term, *arguments), term.axis) for term in self.terms)
        return sum(totals, self.zero)

    def value(self) -> list[Node]:
        return [self._total(lambda term: self._own(term.value))]

    def wall(self) -> list[Node]:
        return [self._total(lambda term: self._own(0.0 if term.wall is None else term.wall))]

    def gradient(self) -> list[Node]:
        return self.value() + [self._total(self._derivative_of, by) for by in self.parameters]

    def _derivative_of(self, term: Term, by: Node) -> Node:
        if term.inner is not None and term.value.operation == "square":
            # Written out, the product needs no guard and shares its factors with the curvature.
            return 2 * self._own(term.inner) * self.derivative(self._own(term.inner), by)  # type: ignore[no-any-return]
        return self.derivative(self._own(term.value), by)

    def _jacobian(self, term: Term, weight: Node | float, by: Node) -> Node:
        """A column of J, where 2 J'J is the term's curvature."""
        assert term.inner is not None
        slope = self.derivative(self._own(term.inner), by)
        if not isinstance(weight, Node):
            return slope
        root: Any = np.sqrt(self._own(weight))
        # A row of weight 0 counts for nothing, however steep it is.
        return self.graph.apply("where", root == 0, 0.0, root * slope)

    def _curvature(
        self, exact: Callable[[Term], bool], weight: Callable[[Term], Any]
    ) -> list[Node]:
        def element(term: Term, a: Node, b: Node) -> Node:
            if term.inner is None or exact(term):
                return self.derivative(self.derivative(self._own(term.value), a), b)
            return 2 * self._jacobian(term, weight(term), a) * self._jacobian(term, weight(term), b)  # type: ignore[no-any-return]

        p = self.parameters
        upper = {
            (i, j): self._total(element, p[i], p[j]) for j in range(len(p)) for i in range(j + 1)
        }
        return [upper[min(i, j), max(i, j)] for i in range(len(p)) for j in range(len(p))]

    def size(self) -> list[Node]:
        return [self._total(lambda term: np.square(self._own(term.size)))]  # type: ignore[arg-type, return-value]

    def steps(self) -> list[Node]:
        """A model whose curvature is cheap and never negative."""
        return (
            self.gradient()
            + self._curvature(lambda term: False, lambda term: term.weight)
            + self.size()
        )

    def errors(self) -> list[Node]:
        """A model with the curvature that errors are taken from."""
        return (
            self.gradient()
            + self._curvature(lambda term: term.exact_errors, lambda term: term.weight)
            + self.size()
        )

    def hessian(self) -> list[Node]:
        """The value, gradient and exact Hessian alone, as the general minimisers take them."""
        return self.exact()[:-1]

    def exact(self) -> list[Node]:
        return (
            self.gradient()
            + self._curvature(lambda term: True, lambda term: term.weight)
            + self.size()
        )

    def sandwich(self) -> list[Node]:
        """The mean curvature, then the curvature that the gradient's variance amounts to."""
        bread = self._curvature(
            lambda term: term.exact_errors,
            lambda term: term.sandwich.bread if term.sandwich else term.weight,
        )
        terms = [t if t.meat is None else t._replace(value=t.meat) for t in self.terms]
        meat = Forms(self.graph, terms, len(self.parameters))._curvature(
            lambda term: term.exact_errors and not term.sandwich,
            lambda term: term.sandwich.meat if term.sandwich else term.weight,
        )
        for term in self.terms:
            if term.sandwich and isinstance(share := term.sandwich.ordinary, Node):
                hessian = Forms(self.graph, [term], len(self.parameters)).hessian()[-len(meat) :]
                meat = [a + self._own(share) * b for a, b in zip(meat, hessian, strict=True)]
        return bread + meat

    def rows(self) -> list[Node]:
        """The columns of J one after another, each running through all terms that have one."""
        terms = [term for term in self.terms if term.inner is not None]
        return [
            self.graph.spread(self._jacobian(term, term.weight, by), term.axis)
            for by in self.parameters
            for term in terms
        ]

    def pattern(self) -> Flags:
        """Which blocks of J are not zero, shape (parameters, terms that have rows)."""
        inner = [self._own(term.inner) for term in self.terms if term.inner is not None]
        found = [self._depends(each, by) for by in self.parameters for each in inner]
        return np.array(found, bool).reshape(len(self.parameters), len(inner))

    def blocks(self) -> list[Node]:
        """`rows` without the blocks that are zero, as most are in a long sum of costs."""
        terms = [term for term in self.terms if term.inner is not None]
        return [
            self.graph.spread(self._jacobian(term, term.weight, by), term.axis)
            for by, row in zip(self.parameters, self.pattern(), strict=True)
            for term in itertools.compress(terms, row)
        ]

    def residuals(self) -> list[Node]:
        """For a sum of squares, the rows that go with those of J."""
        return [
            self.graph.spread(self._own(term.inner), term.axis)
            for term in self.terms
            if term.inner is not None
        ]

    def rest(self) -> list[Node]:
        """The Hessian of the terms that have no rows."""
        bare = Forms(
            self.graph, [term for term in self.terms if term.inner is None], len(self.parameters)
        )
        return bare._curvature(lambda term: True, lambda term: 1.0)
