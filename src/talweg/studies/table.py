"""The results of many fits, as columns."""

import os
from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from talweg.arrays import Flags, Floats
from talweg.errors import InputError

STATUSES = ("converged", "at-bound", "undetermined", "doubtful", "failed", "bad-input")
CONVERGED, AT_BOUND, UNDETERMINED, DOUBTFUL, FAILED, BAD_INPUT = range(len(STATUSES))

MOST_MESSAGES = 10_000


@dataclass
class Rows:
    """The results of some consecutive fits."""

    columns: dict[Hashable, Floats]
    status: np.ndarray[Any, np.dtype[np.int8]]
    messages: dict[int, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.status)

    def head(self, count: int) -> Rows:
        columns = {key: column[:count] for key, column in self.columns.items()}
        messages = {row: text for row, text in self.messages.items() if row < count}
        return Rows(columns, self.status[:count], messages)

    def where(self, chosen: Flags, others: Rows) -> Rows:
        """These rows where chosen, and else the others. Neither has messages yet."""
        columns = {
            key: np.where(chosen, column, others.columns[key])
            for key, column in self.columns.items()
        }
        return Rows(columns, np.where(chosen, self.status, others.status))

    def set(self, row: int, status: int, numbers: Mapping[Any, float], message: str = "") -> None:
        """Put in one fit's results. What it does not give is NaN."""
        self.status[row] = status
        for key, column in self.columns.items():
            column[row] = numbers.get(key, np.nan)
        if message:
            self.messages[row] = message


class ResultTable:
    """Collects rows that arrive in any order. A column takes no memory while it is constant."""

    def __init__(self, count: int) -> None:
        self.count, self.done = count, 0
        self._columns: dict[Hashable, Any] = {}
        self._status = np.empty(count, np.int8)
        self._messages: dict[int, str] = {}
        self._unbroken, self._ends = 0, dict[int, int]()

    def put(self, first: int, rows: Rows) -> None:
        last = first + len(rows)
        for key, values in rows.columns.items():
            held = self._columns.setdefault(key, values[0])
            if not held.ndim:
                if (values.view(np.int64) == held.view(np.int64)).all():
                    continue
                held = self._columns[key] = (
                    np.full(self.count, held) if self.done else np.empty(self.count)
                )
            held[first:last] = values
        self._status[first:last] = rows.status
        self._messages.update({first + row: text for row, text in rows.messages.items()})
        if len(self._messages) > 2 * MOST_MESSAGES:
            self._messages = self._first_messages()
        self.done += len(rows)
        self._ends[first] = last
        while self._unbroken in self._ends:
            self._unbroken = self._ends.pop(self._unbroken)

    def finished(self) -> Rows:
        """All rows before the first that is missing. Later ones would favour the quick fits."""
        columns = {key: np.broadcast_to(held, self.count) for key, held in self._columns.items()}
        return Rows(columns, self._status, self._first_messages()).head(self._unbroken)

    def _first_messages(self) -> dict[int, str]:
        return dict(sorted(self._messages.items())[:MOST_MESSAGES])


def require_room(count: int, columns: int, mend: str) -> None:
    """Refuse a table of so many rows and columns that is larger than the machine's memory."""
    needed, memory = count * (8 * columns + 2), _memory()
    if needed > memory:
        raise InputError(
            f"The results of {count:,} fits would take {needed / 1e9:,.1f} GB, and this machine "
            f"has {memory / 1e9:,.1f} GB. {mend}"
        )


def _memory() -> float:
    """The physical memory, or the limit of the container if that is lower."""
    limits = [2.0**40]  # where the system does not tell
    with suppress(AttributeError, ValueError, OSError):
        limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(ValueError, OSError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text("ascii")))
    return min(limits)
