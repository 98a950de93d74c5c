"""The state of a trace, and the real arrays through which it could drift from the real call."""

import itertools
import sys
import weakref
from collections.abc import Callable
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from talweg.graph.tape import MOST_NODES, SCALAR, UntraceableError

# A choice: a loop over more points, or more writes to parts of a column, are not worth unrolling
# before it has been tried to trace them once for all points.
_FEW = 32

_LIBRARIES = ("talweg.", "numpy", "scipy", "functools", "contextlib")


class Obstacle(NamedTuple):
    """The instruction of the user's at which a trace ended."""

    file: str
    span: tuple[Any, ...]
    """Its first and last line, and its first and last column."""
    mend: str

    @classmethod
    def at(cls, frame: FrameType, offset: int, mend: str = "") -> Obstacle:
        code = frame.f_code
        return cls(
            code.co_filename, next(itertools.islice(code.co_positions(), offset // 2, None)), mend
        )


DIFFERS = Obstacle("", (), "")
"""Stands for a trace that came to its end, but gives other values than the function."""


def is_users(frame: FrameType) -> bool:
    return not str(dict.get(frame.f_globals, "__name__")).startswith(_LIBRARIES)


class Watch:
    """The state of the trace in progress."""

    def __init__(self) -> None:
        self.axis = SCALAR
        self.active = self.refused = False
        self.obstacle: Obstacle | None = None
        self.stored = 0
        """How many stand-ins the function of the last trace held on to."""
        self.alarm = self._limit = sys.maxsize
        """An operation whose index lies past this must call ``check``."""
        self.point: Any = ()
        """Values of the parameters like those that will be tried."""
        self.has_looped = False
        """Whether the last trace took a loop over the points as one pass for all of them."""
        self.end()

    def begin(self, axis: int, length: int, first: int, make_arrays: Callable[[], Any]) -> None:
        self.axis, self.active, self.refused, self.obstacle = axis, True, False, None
        self.alarm = self._limit = first + MOST_NODES - 1
        self.axes[length], self.has_looped = axis, False
        self._make_arrays: Callable[[], Any] | None = make_arrays

    def end(self) -> None:
        self.active, self.alarm = False, sys.maxsize
        self.axes: dict[int, int] = {}
        """By length."""
        self.replacements: list[set[int]] = []
        """The entries that stand for each real array which the function wrote to."""
        self.integers: set[int] = set()
        """The numbers and columns that were given as integers."""
        self.loops = "refused"
        """A long loop over a column is ``"vectorised"``, ``"unrolled"`` or ``"refused"``."""
        self.per_point = 0
        """How many loops deep the function takes a column for one of its elements."""
        self.outer_loops: set[int] = set()
        """The lengths of such loops over other arrays, which take the first of two dimensions."""
        self.counters: set[int] = set()
        """The columns that stand for the index of such a loop."""
        self.path: Any = None
        """The `Path` through the function's branches, if it may have any."""
        self._make_arrays = None
        self._writes = 0
        self._loans: dict[int, tuple[weakref.ref[Any], tuple[int, ...]]] = {}
        self._stale: list[weakref.ref[Any]] = []

    @property
    def arrays(self) -> Any:
        """An `Arrays`, which most traces never need to load."""
        if self._make_arrays is None:
            raise self.refusal()
        return self._make_arrays()

    def decide(self, condition: Any) -> Any:
        if self.path is None or (condition.size > 1 and not self.per_point):
            raise self.refusal()
        return self.path.decide(condition)

    def loop_over(self, column: Any) -> Any:
        """The one element that stands for all, or None if the loop must visit each."""
        if self.loops == "vectorised" and column.rank < 2 and column.axis == self.axis:
            self.per_point, self.has_looped = self.per_point or 1, True
            return +column
        if self.loops == "vectorised" and column.ndim == 1 and len(column) > _FEW:
            self.per_point, self.has_looped = self.per_point or 1, True
            self.outer_loops.add(len(column))
            return self.arrays.of(column)[:, None]
        if self.loops == "refused" and len(column) > _FEW:
            raise self.refusal()
        return None

    def is_counter(self, key: Any) -> bool:
        return bool(self.counters) and getattr(key, "rank", 1) == 0 and key.index in self.counters

    def count_write(self) -> None:
        """Each write to a part of a column takes a pass over all of it."""
        self._writes += 1
        if self._writes > _FEW:
            raise self.refusal("Fill an array from np.zeros(len(x)), or work on whole arrays")

    def allows(self, axis: int) -> bool:
        return not self.active or axis == self.axis

    def refusal(self, mend: str = "") -> UntraceableError:
        """End the trace, even if the model catches the exception and carries on."""
        if not self.refused and self.active:
            frame: Any = sys._getframe()
            while frame and not is_users(frame):
                frame = frame.f_back
            self.obstacle = frame and Obstacle.at(frame, frame.f_lasti, mend)
        self.refused = True
        return UntraceableError()

    def shorten(self, limit: int) -> None:
        """Let the trace end at this entry, if not before."""
        self.alarm = self._limit = min(self._limit, limit)

    def check(self, index: int) -> None:
        if index > self._limit:
            raise self.refusal("It takes too many operations. Work on whole arrays")
        if any(array() is not None for array in self._stale):
            raise self.refusal()
        self.alarm, self._stale = self._limit, []

    def expect_freed(self, array: Any) -> None:
        """Insist that an array with the wrong contents is gone before the next operation."""
        if not self.active:
            raise self.refusal()
        self._stale.append(weakref.ref(array))
        self.alarm = -1

    def lend(self, value: Any, *indices: int) -> Any:
        """A read-only value of some entries, which lives as long as any view of it does."""
        if not (self.active and np.ndim(value)):
            return value
        loan = np.asarray(memoryview(value))
        self._loans[id(loan)] = weakref.ref(loan), indices
        return loan

    def is_lent(self, index: int) -> bool:
        """Whether a real array shows this entry, and would miss a change made in place."""
        return any(
            index in indices and loan() is not None for loan, indices in self._loans.values()
        )

    def lender(self, array: Any) -> int | None:
        """The entry that a real array is the value of, if it was lent."""
        loan, indices = self._loans.get(id(array), (None, ()))
        return indices[0] if loan and loan() is array and len(indices) == 1 else None
