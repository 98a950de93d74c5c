"""Put numbers in place of the stand-ins that a traced function has stored.

An object may keep its last parameters, a history of them, or a cache. It is left as a call on
numbers would have left it.
"""

import gc
import operator
import sys
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from types import CellType, CodeType, FrameType, FunctionType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from talweg.graph.complex import Complex
from talweg.graph.evaluation import evaluate
from talweg.graph.nodes import Graph, Node
from talweg.graph.selection import Selection

# A choice: a stand-in that lies beyond so many objects is left where it is.
_MOST_OBJECTS = 5000


class Wrapper:
    """A stand-in that only wraps others."""

    graph: Any

    def filled(self, value: Callable[[Any], Any]) -> Any:
        """The real array, from what gives the value of each stand-in inside."""
        raise NotImplementedError


def replace_stored(function: Any, graph: Graph, point: Sequence[float], count: int) -> None:
    """Search what a function can reach, breadth first, and give each stand-in its value at a point.

    The search ends as soon as it has released ``count`` references to the graph.
    """
    search = _Search(graph, point)
    search.converted(function)
    goal = sys.getrefcount(graph) - count
    while search.pending and len(search.seen) < _MOST_OBJECTS and sys.getrefcount(graph) > goal:
        with suppress(Exception):  # the object is not ours, and may refuse to be read or written
            search.visit(search.pending.popleft())


class _Search:
    def __init__(self, graph: Graph, point: Sequence[float]) -> None:
        self.graph, self.point = graph, point
        self.pending = deque[Any]()
        self.seen: set[int] = set()

    def visit(self, holder: Any) -> None:
        """Convert the items or attributes of an object."""
        kind, places, put = type(holder), list[tuple[Any, Any]](), setattr
        if issubclass(kind, dict | list | deque):
            items = dict.items(holder) if issubclass(kind, dict) else enumerate(holder)
            places, put = list(items), operator.setitem  # type: ignore[assignment]
        elif kind is FunctionType:  # of its globals, only those that it names
            self.converted((holder.__closure__, holder.__defaults__, vars(holder)))
            names, holder, put = names_in(holder.__code__), holder.__globals__, operator.setitem  # type: ignore[assignment]
            places = [(name, holder[name]) for name in names if name in holder]
        elif kind is CellType:
            places = [("cell_contents", holder.cell_contents)]
        elif issubclass(kind, type):
            places = list(vars(holder).items())
        else:
            if kind.__dictoffset__:
                self.converted(object.__getattribute__(holder, "__dict__"))
            for part in gc.get_referents(holder):
                self._queue(part)
            put = object.__setattr__
            places = [
                (name, getattr(holder, name, None))
                for base in kind.__mro__
                for name, slot in vars(base).items()
                if type(slot) is MemberDescriptorType
            ]
        for key, item in places:
            if (new := self.converted(item)) is not item:
                put(holder, key, new)

    def converted(self, item: Any) -> Any:
        """The item as numbers, or else the item itself, which is then searched in its turn."""
        kind = type(item)
        if kind in (Node, Complex, Selection):
            return self._value(item) if item.graph is self.graph else item
        if issubclass(kind, Wrapper):
            return item.filled(self.converted)[()] if item.graph is self.graph else item
        if issubclass(kind, tuple) or (kind is np.ndarray and item.dtype == object):
            old = list(item.flat if kind is np.ndarray else item)
            new = list(map(self.converted, old))
            if all(map(operator.is_, old, new)):
                return item
            return np.reshape(new, item.shape) if kind is np.ndarray else tuple.__new__(kind, new)
        self._queue(item)
        return item

    def _queue(self, item: Any) -> None:
        is_closed = issubclass(type(item), Graph | Node | ModuleType | FrameType)
        may_hold = gc.is_tracked(item) or type(item) is dict  # the collector knows of no arrays
        if may_hold and not is_closed and id(item) not in self.seen:
            self.seen.add(id(item))
            self.pending.append(item)

    def _value(self, symbol: Any) -> Any:
        if type(symbol) is Selection:
            return self._value(symbol.column)[self._value(symbol.mask)]
        if type(symbol) is Complex:
            return self._value(symbol.real) + 1j * self._value(symbol.imag)
        return np.array(evaluate(self.graph, [symbol.index], self.point)[0])[()]


def names_in(code: CodeType) -> set[str]:
    nested = (names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*nested)
