"""Keep what tracing found, for the next fit that differs only in its data.

In a small fit, writing the graph takes several times as long as minimising it. A plan is that
graph without its arrays. It is made only where nothing else can have entered the graph: the models
are provably pure, the data that they looked at are the same, and each array is one that a cost
declared. The fits that are traced check their traces, so those with a plan need not.
"""

import copy
import functools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from talweg.arrays import Floats
from talweg.costs.base import Expression
from talweg.graph.nodes import Graph, Node
from talweg.graph.tape import Tape
from talweg.kernel.routine import MOST_KERNELS, Kernel, address
from talweg.models.purity import ImpureError
from talweg.models.scope import Scope
from talweg.problem.setup import Setup
from talweg.problem.writing import Written

Places = dict[int, tuple[int, slice | int | None]]
"""For each array of a graph, the position of a declared array, and the part of it, if not all."""

_MOST_READ = 65_536  # a choice: beyond so many numbers, a trace takes little of a fit's time


class Plan:
    """All that fits of one structure share. It holds none of their data."""

    def __init__(self, written: Written, places: Places, facts: dict[str, Any]) -> None:
        self.graph = written.scope.graph.copy()
        self.graph.own_arrays = {}
        self.graph.data.update(dict.fromkeys(places))
        self.written: Written = _moved(written, self.graph)
        self.written.scope.traces = {}  # they were checked, and hold data
        self.places, self.facts = places, facts
        self.kernels: dict[Hashable, Kernel] = {}

    def tape(self, arrays: Sequence[Floats]) -> Tape:
        """As much of a tape with these arrays as a kernel is bound to."""
        data = self.graph.data.copy()
        for index, (position, rows) in self.places.items():
            data[index] = arrays[position] if rows is None else arrays[position][rows]
        tape = object.__new__(Tape)
        tape.data, tape.lengths = data, self.graph.lengths
        return tape

    def written_on(self, tape: Tape) -> Written:
        """What tracing would have given for the arrays on a tape."""
        graph = self.graph.copy()
        graph.data = dict(tape.data)
        graph.own_arrays = {id(graph.data[index]): index for index in self.places}
        return _moved(self.written, graph)  # type: ignore[no-any-return]


class PlanCache:
    """The place for one structure's plan."""

    plan: Plan | None = None
    traces = 0
    read: frozenset[int] = frozenset()
    """The positions of the arrays whose values shape the graph. Each content has a cache apart."""
    keyed: frozenset[int] = frozenset()
    """The positions of those whose content this cache is for."""

    def offer(self, written: Written, arrays: Sequence[Floats], facts: dict[str, Any]) -> None:
        """Make the plan at the second trace, so that a fit that is never repeated pays nothing."""
        self.traces += 1
        scope = written.scope
        if scope.opaque:
            self.withdraw()
        elif self.traces == 2 and not scope.graph.looked_at:
            places = places_in(scope, arrays)
            if places is not None:
                self.read = (
                    frozenset(places[i][0] for i in scope.graph.read if i in places) - self.keyed
                )
                self.plan = None if self.read else Plan(written, places, facts)

    def withdraw(self) -> None:
        """Have no plan from now on, since a trace of this structure has proved wrong."""
        self.plan, self.traces = None, 2


_plan_cache = functools.lru_cache(MOST_KERNELS)(lambda *structure: PlanCache())


def plan_cache_for(
    setup: Setup, near: Mapping[str, float], arrays: list[Floats]
) -> PlanCache | None:
    """The shelf for fits like this one, if there can be one. Their data are added to ``arrays``."""
    structure: list[Hashable] = [setup.free]
    try:
        for part in setup.cost.parts:
            structure.append(part.structure(arrays))
            structure += map(near.get, part.integrated)
        if setup.fixed or setup.bounds:
            structure += repr(setup.fixed), tuple(setup.bounds.items())
        if setup.tied or setup.constraints:
            rules = (*setup.tied.items(), *[pair[::-1] for pair in setup.constraints])
            structure += [(name, model.fingerprint()) for name, model in rules]
    except ImpureError:
        return None
    cache = _plan_cache(*structure, *map(len, arrays))
    while cache.read:
        if sum(arrays[position].size for position in cache.read) > _MOST_READ:
            return None
        keyed = cache.keyed | cache.read
        cache = _plan_cache(cache, *[arrays[position].tobytes() for position in cache.read])
        cache.keyed, cache.traces = keyed, cache.traces or 1
    return cache


def places_in(scope: Scope, arrays: Sequence[Floats]) -> Places | None:
    """None if the graph holds any other array."""
    positions = {id(array): position for position, array in enumerate(arrays)}
    if len(positions) < len(arrays):
        return None
    places: Places = {}
    for index, value in scope.graph.data.items():
        if id(value) in positions:
            places[index] = positions[id(value)], None
        elif type(value) is np.ndarray and id(value.base) in positions:
            position = positions[id(value.base)]
            first = (address(value) - address(arrays[position])) // value.itemsize
            whole_row = arrays[position].ndim > 1
            rows = first // len(value) if whole_row else slice(first, first + len(value))
            places[index] = position, rows
        elif type(value) is not float and index not in scope.constants:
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
