"""Keep track of the real arrays through which a trace could drift from the real call."""

import sys
import weakref
from typing import Any

import numpy as np

from talweg.graph.tape import MOST_NODES, SCALAR, UntraceableError


class Watch:
    """The state of the trace in progress."""

    def __init__(self) -> None:
        self.axis = SCALAR
        self.active = self.refused = False
        self.stored = 0
        """How many stand-ins the function of the last trace held on to."""
        self.alarm = self._limit = sys.maxsize
        """An operation whose index lies past this must call ``check``."""
        self.replacements: list[set[int]] = []
        """The entries that stand for each real array which the function wrote to."""
        self.integers: set[int] = set()
        """The numbers and columns that were given as integers."""
        self.arrays: Any = None
        """The `Arrays` of a model with array parameters, through which nodes broadcast too."""
        self._loans: dict[int, tuple[weakref.ref[Any], tuple[int, ...]]] = {}
        self._stale: list[weakref.ref[Any]] = []

    def begin(self, axis: int, first: int) -> None:
        self.axis, self.active, self.refused = axis, True, False
        self.alarm = self._limit = first + MOST_NODES - 1

    def end(self) -> None:
        self.active, self.alarm, self.arrays = False, sys.maxsize, None
        self.replacements, self.integers, self._loans, self._stale = [], set(), {}, []

    def allows(self, axis: int) -> bool:
        return not self.active or axis == self.axis

    def refusal(self) -> UntraceableError:
        """End the trace, even if the model catches the exception and carries on."""
        self.refused = True
        return UntraceableError()

    def check(self, index: int) -> None:
        if index > self._limit or any(array() is not None for array in self._stale):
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
