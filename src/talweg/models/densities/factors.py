"""Split a shape of several variables into factors of fewer, which are integrated one by one."""

import itertools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np

from talweg.data.histogram_axes import Columns
from talweg.graph.nodes import Node
from talweg.graph.operations import OPERATIONS, array_function
from talweg.graph.tape import Tape
from talweg.models.base import Model
from talweg.models.densities.combinations import part_of, product_of
from talweg.models.model import FormulaFunction
from talweg.models.scope import Scope

# A choice: with more terms, multiplying out would cost more than it saves.
_MOST_TERMS = 12


def _groups[T](items: Iterable[T], names: Callable[[T], frozenset[str]]) -> list[list[T]]:
    """The smallest groups that share no name. The items without any form one too."""
    groups: dict[frozenset[str], list[T]] = {}
    for item in items:
        own = names(item)
        joined = [each for each in groups if each & own or each == own]
        members = [member for each in joined for member in groups.pop(each)]
        groups[own.union(*joined)] = [*members, item]
    return list(groups.values())


@lru_cache(256)
def formula_factors(function: FormulaFunction, label: str, given: tuple[str, ...]) -> list[Model]:
    """The factors of a formula, gathered so that no two have an observable in common."""
    observables = frozenset(function.variables) - {*given}
    groups = _groups(function.formula.factors(), lambda pair: observables & {*pair[0].names})
    return [part_of(function, given, product_of(group), label) for group in groups]


@dataclass(frozen=True, eq=False)
class Replay:
    """An elementwise entry of a tape, as a function of arrays or of another graph's nodes."""

    tape: Tape
    index: int
    columns: Mapping[int, str]
    """The variable behind each column."""
    positions: Sequence[int]
    """Of its parameters among those of the tape."""
    largest_exponent: float | None = None
    """If given, it keeps an exponential finite where it only stands beside a factor 0."""

    @cached_property
    def _order(self) -> list[int]:
        return self.tape.ancestors([self.index])

    @cached_property
    def parameters(self) -> list[int]:
        """Those of the tape that it depends on."""
        entries = map(self.tape.entries.__getitem__, self._order)
        return [entry[1] for entry in entries if entry[0] == "parameter"]

    @np.errstate(all="ignore")
    def __call__(self, x: Any, *values: Any) -> Any:
        known: dict[int, Any] = {}
        for index in self._order:
            name, detail, *arguments = self.tape.entries[index]
            operands = [known[each] for each in arguments]
            if name == "exp" and self.largest_exponent:
                operands = [np.minimum(operands[0], self.largest_exponent)]
            if name == "column":
                known[index] = x[self.columns[index]] if isinstance(x, Mapping) else x
            elif name == "parameter":
                known[index] = values[self.positions.index(detail)]
            elif name in ("number", "spread"):
                known[index] = operands[0] if operands else np.float64(self.tape.data[index])
            elif nodes := [each for each in operands if type(each) is Node]:
                known[index] = nodes[0].graph.apply(name, *operands)
            else:
                known[index] = np.asarray(array_function(name)(*operands), float)[()]
        return known[self.index]


def pointwise_trace(
    model: Model, x: Any, near: Mapping[str, float]
) -> tuple[Node, dict[int, str]] | None:
    """A model on a new graph, and the variable behind each column, if `Replay` can run it."""
    scope, named = Scope(model.names, {}, near), x if isinstance(x, dict) else {"x": x}
    graph = scope.graph
    axis = graph.new_axis(len(next(iter(named.values()))))
    columns = {scope.column(values, axis).index: name for name, values in named.items()}
    for index in columns:  # so that the model cannot read their values
        graph.varies[index] = True
    top = scope.traced(model, x, axis, scope.arguments(model))
    known = {"parameter", "number", "spread", *OPERATIONS}
    if top is None or any(
        i not in columns and graph.entries[i][0] not in known for i in graph.ancestors([top.index])
    ):
        return None
    return top, columns


class _Piece(NamedTuple):
    """Something that a product multiplies."""

    kind: Literal["factor", "divisor", "exponent", "condition"]
    node: Node


def separated(model: Model, x: Columns, near: Mapping[str, float]) -> list[list[Model]] | None:
    """The shape as a sum of products, read from its graph. None if that is not elementwise.

    A conditional shape stays one product, since its integrals are interpolated in the logarithm.
    """
    if not (traced := pointwise_trace(model, dict(x), near)):
        return None
    top, splitter = traced[0], _Splitter(model, traced[1])
    choices = [splitter.terms(top, expands) for expands in (False, True)[: 1 if model.given else 2]]
    grouped = [[_groups(term, splitter.observables) for term in terms] for terms in choices]

    def dimensions(terms: list[list[list[_Piece]]]) -> int:
        return max(len(splitter.observables(*group)) for term in terms for group in term)

    return [list(map(splitter.model_of, term)) for term in min(grouped, key=dimensions)]


class _Splitter:
    def __init__(self, model: Model, columns: Mapping[int, str]) -> None:
        self.model, self.columns = model, columns
        self.known: list[frozenset[str]] = []

    def _observables(self, node: Node) -> frozenset[str]:
        known = self.known
        for _, _, *arguments in node.graph.entries[len(known) :]:
            own = frozenset({self.columns[len(known)]} if len(known) in self.columns else ())
            known.append(own.union(*(known[each] for each in arguments)) - {*self.model.given})
        return known[node.index]

    def observables(self, *pieces: _Piece) -> frozenset[str]:
        return frozenset().union(*(self._observables(piece.node) for piece in pieces))

    def terms(self, node: Node, expands: bool) -> list[list[_Piece]]:
        """The products that a node adds up. Unless it ``expands`` sums, there is one."""
        name, arguments, found = node.operation, node.arguments, []
        if len(self._observables(node)) < 2:
            return [[_Piece("factor", node)]]
        if name == "exp":
            return [[_Piece("exponent", each) for each in self._addends(arguments[0])]]
        if name in ("multiply", "negative"):
            pair = [node.graph.constant(-1.0), *arguments][-2:]
            found = [a + b for a, b in itertools.product(*(self.terms(n, expands) for n in pair))]
        elif name == "divide":
            (below,) = self.terms(arguments[1], False)
            found = [
                term + list(map(_inverted, below)) for term in self.terms(arguments[0], expands)
            ]
        elif name in ("add", "subtract") and expands:
            second = arguments[1] if name == "add" else -arguments[1]
            found = self.terms(arguments[0], True) + self.terms(second, True)
        elif name == "logical_and":
            return [self._conditions(node)]
        elif name == "where" and _is_zero(arguments[2]):
            conditions = self._conditions(arguments[0])
            found = [term + conditions for term in self.terms(arguments[1], expands)]
        elif name == "where" and _is_zero(arguments[1]):
            condition = _Piece(
                "condition", node.graph.apply("equal", arguments[0].as_number(), 0.0)
            )
            found = [[*term, condition] for term in self.terms(arguments[2], expands)]
        return found if 0 < len(found) <= _MOST_TERMS else [[_Piece("factor", node)]]

    def _conditions(self, node: Node) -> list[_Piece]:
        if node.operation == "logical_and":
            return [piece for each in node.arguments for piece in self._conditions(each)]
        return [_Piece("condition", node)]

    def _addends(self, node: Node) -> list[Node]:
        name, arguments = node.operation, node.arguments
        if len(self._observables(node)) < 2:
            return [node]
        if name in ("add", "subtract"):
            first, second = map(self._addends, arguments)
            return first + [each if name == "add" else -each for each in second]
        if name == "multiply" and not self._observables(arguments[0]):
            arguments.reverse()
        if name in ("negative", "multiply", "divide") and not any(
            map(self._observables, arguments[1:])
        ):
            return [
                node.graph.apply(name, each, *arguments[1:]) for each in self._addends(arguments[0])
            ]
        return [node]

    def model_of(self, pieces: Collection[_Piece]) -> Model:
        """The product of some pieces."""
        graph = next(iter(pieces)).node.graph

        def all_of(kind: str) -> list[Node]:
            return [piece.node for piece in pieces if piece.kind == kind]

        top, exponents = graph.constant(1.0), all_of("exponent")
        if exponents:
            top = graph.apply("exp", sum(exponents[1:], exponents[0]))
        for name, kind in (("multiply", "factor"), ("divide", "divisor")):
            for node in all_of(kind):
                top = graph.apply(name, top, node)
        for node in all_of("condition"):  # last, since the rest may be NaN where it fails
            top = graph.apply("where", node, top, 0.0)
        used = graph.ancestors([top.index])
        positions = [graph.entries[i][1] for i in used if graph.entries[i][0] == "parameter"]
        variables = tuple(self.columns[index] for index in used if index in self.columns)
        return Model(
            Replay(graph, top.index, self.columns, positions),
            tuple(self.model.names[j] for j in positions),
            self.model.label,
            variables=variables,
            given=tuple(name for name in variables if name in self.model.given),
        )


def _inverted(piece: _Piece) -> _Piece:
    if piece.kind == "exponent":
        return _Piece("exponent", -piece.node)
    kinds: Any = {"factor": "divisor", "divisor": "factor", "condition": "condition"}
    return piece._replace(kind=kinds[piece.kind])


def _is_zero(node: Node) -> bool:
    return node.operation == "number" and node.graph.data[node.index] == 0
