"""A table of named columns, and the selection of complete rows from some of them."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from talweg.arrays import Floats, Integers
from talweg.errors import InputError, unknown_name, warn
from talweg.files.wording import listed_lines, quoted
from talweg.spelling import printable
lazy from talweg.files import dates
lazy from talweg.files.dates import Times

_UNIT_SUFFIX = re.compile(r"[(（\[/].*")
_DATE = re.compile(r"date|datum|date.?time", re.IGNORECASE)
_LATEST_YEAR = 3000
_TIME_OF_DAY = re.compile(
    r"^(?:column\d|time|clock|hour|utc|(?:uhr)?zeit|heure|hora)", re.IGNORECASE
)


@dataclass(frozen=True, eq=False)
class Column:
    """A column's values of the shape (rows,), with NaN for an empty cell, and its other names."""

    values: Floats
    aliases: tuple[str, ...] = ()
    word: tuple[int, str] | None = None
    """A line and its word, if the column holds text."""
    exact: Integers | None = None
    """The values again, if they are whole numbers that floats round, such as time stamps."""
    cells: Callable[[bool], dict[int, str]] | None = None
    """Reads a column of text by the number of each line; if asked, without marks of no value."""


@dataclass(frozen=True, eq=False)
class ColumnSelection:
    """The complete rows of some columns.

    ``names`` and ``columns`` are in the order asked for, ``lines`` has the line of each row that
    was kept, and ``left_out`` the lines that had an empty cell.
    """

    names: tuple[str, ...]
    columns: tuple[NDArray[Any], ...]
    lines: Integers
    left_out: tuple[int, ...]
    remarks: tuple[str, ...] = ()
    """How dates and times were read, where that is not plain."""

    @property
    def message(self) -> str | None:
        """For the report: the remarks and what was left out, or None if there is nothing to say."""
        rows = "1 row" if len(self.left_out) == 1 else f"{len(self.left_out)} rows"
        gaps = (
            [f"Left out {rows} with an empty cell: {listed_lines(self.left_out)}."]
            if self.left_out
            else []
        )
        return " ".join([*self.remarks, *gaps]) or None


class Table(Mapping[str, NDArray[Any]]):
    """A read-only mapping from column name to array, in file order.

    An empty cell is NaN. Dates are datetime64, and times of day and durations are timedelta64;
    they are parsed when they are asked for. Any other text column keeps its place and is NaN
    throughout; ``labels`` reads it. ``source`` names the file, and ``lines`` holds each row's line
    in it, counted from 1. Whole numbers that floats would round are int64, with a mask if some
    cells are empty.
    """

    def __init__(
        self, source: str, columns: dict[str, Column], lines: Integers, order: str | None = None
    ) -> None:
        self.source, self._dates = source, order
        self._parsed: dict[str, Times] = {}
        self.lines = lines
        self._columns = columns
        for column in columns.values():
            for array in (lines, column.values, column.exact):
                if array is not None:
                    array.flags.writeable = False

    def __getitem__(self, name: str) -> NDArray[Any]:
        matches = self._matches(name) if isinstance(name, str) else []
        if len(matches) != 1:
            raise KeyError(str(self._unknown(name)))
        if matches[0] in self.date_columns:
            return self._times(matches[0]).values  # type: ignore[no-any-return]
        column = self._columns[matches[0]]
        if column.exact is None:
            return column.values
        empty = np.isnan(column.values)
        return np.ma.masked_array(column.exact, empty) if empty.any() else column.exact

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and len(self._matches(name)) == 1

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __repr__(self) -> str:
        return printable(f"<Table of {len(self.lines)} rows from {self.source}: {list(self)}>")

    @property
    def text_columns(self) -> tuple[str, ...]:
        """The names of the columns that hold dates, labels or other text."""
        return tuple(name for name, column in self._columns.items() if column.word)

    @cached_property
    def numeric_columns(self) -> tuple[str, ...]:
        """The names of the columns that hold at least one number."""
        return tuple(
            name for name, each in self._columns.items() if not np.isnan(each.values).all()
        )

    @cached_property
    def _kinds(self) -> dict[str, str | None]:
        return {
            name: dates.kind_of(each.word[1]) for name, each in self._columns.items() if each.word
        }

    @property
    def date_columns(self) -> tuple[str, ...]:
        """Those of the `text_columns` that hold dates, times of day or durations."""
        return tuple(name for name, kind in self._kinds.items() if kind)

    @cached_property
    def joined_columns(self) -> dict[str, str]:
        """For each column that only completes the date or time before it, the name of that."""
        found = {}
        for before, name in pairwise(self):
            words = [(self._columns[each].word or (0, ""))[1] for each in (before, name)]
            is_time = self._kinds.get(name) == "time" and _TIME_OF_DAY.search(name)
            if (is_time and self._kinds.get(before) == "date" and ":" not in words[0]) or (
                self._kinds.get(before) == "time" and words[1].upper() in ("AM", "PM")
            ):
                found[name] = before
        return found

    def _times(self, name: str) -> Times:
        """A column of dates or times, with NaT for an empty cell."""
        if name not in self._parsed:
            names = [name]
            names += (each for each, before in self.joined_columns.items() if before in names)
            texts = zip(self.lines.tolist(), *map(self._text, names), strict=True)
            cells = {line: " ".join(parts) for line, *parts in texts if all(parts)}
            try:
                if self._kinds[name] == "date":
                    read, remark = dates.read_dates(cells, self._dates)
                else:
                    read, remark = dates.read_times(cells, self._dates, name)
            except InputError as error:
                raise InputError(f"{self.source}, column {name!r}, {error}") from None
            values = np.full(len(self.lines), "NaT", read.dtype)
            values[np.isin(self.lines, list(cells))] = read
            values.flags.writeable = False
            joined = f"has its time of day from {names[1]!r}" if len(names) > 1 else ""
            self._parsed[name] = Times(values, " and ".join(filter(None, (joined, remark))))
        return self._parsed[name]

    def _text(self, name: str) -> list[str]:
        """A column's cells, with nothing for those that mean no value."""
        cells = self._columns[name].cells(True)  # type: ignore[misc]
        return [cells.get(line, "") for line in self.lines.tolist()]

    def numbered(self, name: str) -> Table:
        """The table behind a new first column that counts its rows from 0, like channels."""
        name += "_number" * (name in self._columns)
        numbers = Column(np.arange(len(self.lines), dtype=float))
        return Table(self.source, {name: numbers, **self._columns}, self.lines, self._dates)

    def resolve(self, column: str | int) -> str:
        """The full name of a column given by name or by position, counted from 1.

        A name may leave out the unit and differ in case, if only one column then matches. A string
        of digits is a position unless a column has that name, and so is ``column3``.
        """
        matches = self._matches(column) if isinstance(column, str) else []
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise InputError(
                f"{self.source}: {column!r} could be {' or '.join(map(repr, matches))}. "
                "Give the full name or the position."
            )
        if not (found := re.fullmatch(r"(?:column)?(-?[0-9]{1,9})", str(column).strip())):
            raise self._unknown(column)
        if not 1 <= (position := int(found[1])) <= len(self):
            raise InputError(
                f"{self.source}: there is no column {column}. Positions run from 1 to {len(self)}."
            )
        return list(self)[position - 1]

    def labels(self, column: str | int) -> NDArray[Any]:
        """A column as the labels of its rows, for ``by``: text as it stands, or numbers."""
        found = self._columns[name := self.resolve(column)]
        if found.cells is not None:
            cells = found.cells(False)
            return np.array([cells.get(line, "").strip() for line in self.lines.tolist()])
        is_whole = found.exact is None and (found.values % 1 == 0).all()
        return found.values.astype(np.int64) if is_whole else self[name]

    def select(self, *columns: str | int) -> ColumnSelection:
        """The given columns, without the rows that have an empty cell in any of them."""
        names = tuple(map(self.resolve, columns))
        arrays = tuple(map(self._numbers, names))
        times = {name: self._times(name) for name in names if name in self.date_columns}
        gaps = {name: np.isnan((times.get(name) or self._columns[name]).values) for name in names}
        remarks = tuple(f"{name!r} {each.remark}." for name, each in times.items() if each.remark)
        empty = np.any([*gaps.values()], axis=0)
        if not empty.any():
            return ColumnSelection(names, arrays, self.lines, (), remarks)
        if empty.all():
            gappy = [name for name in names if gaps[name].any()]
            raise InputError(
                f"{self.source}: every row has an empty cell in {' or '.join(map(repr, gappy))}. "
                "Choose other columns."
            )
        kept = tuple(array[~empty] for array in arrays)
        left_out = tuple(self.lines[empty].tolist())
        return ColumnSelection(names, kept, self.lines[~empty], left_out, remarks)

    @property
    def _offer(self) -> str:
        return ", ".join(map(repr, self.numeric_columns[:20]))

    def _unknown(self, name: object) -> InputError:
        return unknown_name(
            name, (*self.numeric_columns, *self.date_columns), "column", self.source
        )

    def _numbers(self, name: str) -> NDArray[Any]:
        column = self._columns[name]
        if name in self.date_columns:
            return self[name]
        if column.word:
            line, word = column.word
            raise InputError(
                f"{self.source}: column {name!r} holds text, such as {quoted(word)} in line "
                f"{line}. Write it as plain numbers, or choose from {self._offer}."
            )
        if np.isnan(column.values[0]) and name not in self.numeric_columns:
            raise InputError(f"{self.source}: column {name!r} is empty. Choose from {self._offer}.")
        if (infinite := np.isinf(column.values)).any():
            raise InputError(
                f"{self.source}: column {name!r} is infinite in "
                f"{listed_lines(self.lines[infinite].tolist())}. Correct or empty those cells."
            )
        if _DATE.fullmatch(name) and np.nanmin(column.values) > _LATEST_YEAR:
            warn(
                f"{self.source}: column {name!r} holds plain numbers such as "
                f"{np.nanmin(column.values):.10g}, which are not read as dates. If they are dates, "
                "save them as 2024-03-31; otherwise rename the column."
            )
        return column.values if column.exact is None else column.exact

    def _matches(self, name: str) -> list[str]:
        """The columns that answer to a name, under the strictest reading that finds any."""
        if name in self._columns:
            return [name]
        if name.strip().isdecimal():
            return []
        for spelling in (_normal, lambda text: _normal(text).casefold()):
            wanted = spelling(name)
            matches = [
                full
                for full, column in self._columns.items()
                if wanted in map(spelling, (full, _UNIT_SUFFIX.sub("", full), *column.aliases))
            ]
            if len(matches) > 1:
                matches = [full for full in matches if full in self.numeric_columns] or matches[:1]
            if matches and wanted:
                return matches
        return []


def _normal(name: str) -> str:
    return unicodedata.normalize("NFKC", name).strip()
