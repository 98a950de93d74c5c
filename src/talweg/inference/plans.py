"""Keep what tracing found, for the next fit that differs only in its data.

In a small fit, writing the graph takes several times as long as minimising it. A plan is that
graph without its arrays. It is made only where nothing else can have entered the graph: the models
are provably pure, no value of the data was looked at, and each array is one that a cost declared.
"""

import copy
import functools
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.costs.base import Expression
from talweg.costs.purity import ImpureError
from talweg.costs.scope import Scope
from talweg.graph.nodes import Graph, Node
from talweg.graph.tape import Tape
from talweg.inference.setup import Setup
from talweg.kernel.routine import MOST_KERNELS, Kernel, address


class Written(NamedTuple):
    """A cost and its constraints on one graph."""

    scope: Scope
    expressions: list[Expression]
    conditions: list[Node]


class Plan:
    """All that fits of one structure share. It holds none of their arrays."""

    def __init__(
        self, written: Written, places: dict[int, tuple[int, slice | None]], facts: dict[str, Any]
    ) -> None:
        self.graph = written.scope.graph.copy()
        self.graph.own_arrays = {}
        self.graph.data.update(dict.fromkeys(places))
        self.written: Written = _moved(written, self.graph)
        self.places, self.facts = places, facts
        self.kernels: dict[Hashable, Kernel] = {}

    def tape(self, arrays: Sequence[Floats]) -> Tape:
        """A tape with these arrays, to be read and never added to."""
        data = self.graph.data.copy()
        for index, (position, rows) in self.places.items():
            data[index] = arrays[position] if rows is None else arrays[position][rows]
        tape = object.__new__(Tape)
        tape.__dict__.update(self.graph.__dict__, data=data)
        return tape

    def written_on(self, tape: Tape) -> Written:
        """What tracing would have given for the arrays on a tape."""
        graph = self.graph.copy()
        graph.data = dict(tape.data)
        graph.own_arrays = {id(graph.data[index]): index for index in self.places}
        return _moved(self.written, graph)  # type: ignore[no-any-return]


class Shelf:
    """The place for one structure's plan."""

    plan: Plan | None = None
    traces = 0

    def offer(self, written: Written, arrays: Sequence[Floats], facts: dict[str, Any]) -> None:
        """Make the plan at the second trace, so that a fit that is never repeated pays nothing."""
        self.traces += 1
        scope = written.scope
        if self.traces == 2 and not (scope.graph.looked_at or scope.holds or scope.opaque):
            places = _places(scope.graph, arrays)
            self.plan = None if places is None else Plan(written, places, facts)


_shelf = functools.lru_cache(MOST_KERNELS)(lambda structure: Shelf())


def shelf_for(setup: Setup, arrays: list[Floats]) -> Shelf | None:
    """The shelf for fits like this one, if there can be one. Their data are added to ``arrays``."""
    try:
        structure = [setup.free, *[part.structure(arrays) for part in setup.cost.parts]]
        if setup.fixed or setup.bounds:
            structure += repr(setup.fixed), tuple(setup.bounds.items())
        for name, model in (*setup.tied.items(), *[pair[::-1] for pair in setup.constraints]):
            structure.append((name, model.fingerprint()))
    except ImpureError:
        return None
    return _shelf((*structure, *map(len, arrays)))


def _places(graph: Graph, arrays: Sequence[Floats]) -> dict[int, tuple[int, slice | None]] | None:
    """For each array of a graph, which of these it is or is a slice of. None if one is neither."""
    positions = {id(array): position for position, array in enumerate(arrays)}
    if len(positions) < len(arrays):
        return None
    places: dict[int, tuple[int, slice | None]] = {}
    for index, value in graph.data.items():
        if id(value) in positions:
            places[index] = positions[id(value)], None
        elif type(value) is np.ndarray and id(value.base) in positions:
            position = positions[id(value.base)]
            first = (address(value) - address(arrays[position])) // value.itemsize
            places[index] = position, slice(first, first + len(value))
        elif type(value) is not float:
            return None
    return places


def _moved(item: Any, graph: Graph) -> Any:
    """A copy in which each node is that of another graph with the same entries."""
    kind = type(item)
    if kind is Node:
        return Node(graph, item.index)
    if kind is Graph:
        return graph
    if kind is dict:
        return {key: _moved(value, graph) for key, value in item.items()}
    if kind is list:
        return [_moved(value, graph) for value in item]
    if isinstance(item, tuple):
        return tuple.__new__(kind, [_moved(value, graph) for value in item])
    if kind in (Scope, Expression):
        twin = copy.copy(item)
        twin.__dict__ = _moved(vars(item), graph)
        return twin
    return item
