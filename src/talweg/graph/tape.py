"""The record of a computation: a list of operations, with its data kept apart."""

from collections.abc import Callable, Container, Iterable
from typing import Any

from talweg.graph.operators import BETWEEN_LOOPS

Entry = tuple[Any, ...]
"""``(operation, detail, *arguments)``, each argument being the index of an earlier entry."""

SCALAR = 0
"""The axis of a node that has one value. Every other axis counts the rows of some data."""

MOST_NODES = 20_000
"""A trace longer than this (a Python loop over the data, usually) makes the model opaque."""

REDUCTIONS = frozenset({"total", "largest"})
"""Operations from a column to a scalar."""

MAPS = frozenset({"stored", "whiten", "bin_totals"})
"""Linear operations for which a loop must first store a column."""

_ACROSS_ROWS = BETWEEN_LOOPS | REDUCTIONS


class UntraceableError(TypeError):
    """The function did something that a graph cannot express."""


def reachable(indices: Iterable[int], followed: Callable[[int], Iterable[int]]) -> set[int]:
    """These entries, and all that are reached by going on to the ``followed`` arguments of each."""
    found = set(indices)
    pending = list(found)
    while pending:
        for argument in followed(pending.pop()):
            if argument not in found:
                found.add(argument)
                pending.append(argument)
    return found


class Tape:
    """Operations in order of creation, each stored once.

    The entries alone fix the machine code, so they are the key of the kernel cache. Numbers,
    arrays and lengths are passed to that code when it runs. A tape holds no node, so that large
    arrays are freed at once and do not wait for the collector of cycles.
    """

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.axes: list[int] = []
        self.varies: list[bool] = []
        self.data: dict[int, Any] = {}
        self.lengths: list[int] = [1]
        self.indices: dict[Entry, int] = {}
        self.tolerances: dict[int, float] = {}
        """The entries that stand for an approximate routine, with how far off that may be."""

    def record(self, entry: Entry, axis: int, varies: bool) -> int:
        """The index of an entry, which is added if it is new."""
        count = len(self.entries)
        index = self.indices.setdefault(entry, count)
        if index == count:
            self.entries.append(entry)
            self.axes.append(axis)
            self.varies.append(varies)
        return index

    def store(self, kind: str, value: Any, axis: int = SCALAR) -> int:
        """Add a ``"number"``, a ``"column"``, a ``"block"``, a ``"callee"`` or an opaque
        ``"function"``.
        """
        index = len(self.entries)
        self.entries.append((kind, axis))
        self.axes.append(axis)
        self.varies.append(False)
        self.data[index] = value
        return index

    def new_axis(self, length: int) -> int:
        self.lengths.append(length)
        return len(self.lengths) - 1

    def ancestors(self, indices: Iterable[int]) -> list[int]:
        """These entries and all that they are computed from, in order."""
        entries = self.entries
        return sorted(reachable(indices, lambda index: entries[index][2:]))

    def is_elementwise(self, index: int, inputs: Container[int] = ()) -> bool:
        """Whether each row of an entry follows from ``inputs`` and that row of columns alone."""
        entries = self.entries
        behind = reachable([index], lambda i: () if i in inputs else entries[i][2:])
        return not any(entries[i][0] in _ACROSS_ROWS for i in behind if i not in inputs)

    def forget_from(self, first: int) -> None:
        """Drop what a failed trace has added."""
        for index, entry in enumerate(self.entries[first:], first):
            self.indices.pop(entry, None)
            self.data.pop(index, None)
            self.tolerances.pop(index, None)
        del self.entries[first:], self.axes[first:], self.varies[first:]

    def continue_from(self, other: Tape) -> None:
        """Start this tape as a copy of another."""
        self.entries, self.axes, self.varies = other.entries[:], other.axes[:], other.varies[:]
        self.data, self.indices = dict(other.data), dict(other.indices)
        self.lengths, self.tolerances = other.lengths[:], dict(other.tolerances)
