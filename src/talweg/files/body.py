"""Parse the rows of a table into one array for each column.

`_Parser.numbers` says what the cells of a column mean. Arrow's CSV reader is a shortcut for long
runs of plain numbers, which it rounds correctly too. A run that it refuses is halved until it is
accepted, or short enough to go cell by cell.
"""

import math
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import pyarrow as pa
lazy from pyarrow import csv

from talweg.arrays import Floats, Integers
from talweg.errors import InputError
from talweg.files import storage
from talweg.files.cells import COMMENT, EMPTY, NUMBER, SPACES, WORD, Row
from talweg.files.columns import Column
from talweg.files.extent import broken_line
from talweg.files.layout import Layout
from talweg.files.lines import Lines
from talweg.files.notation import Notation
from talweg.files.wording import option, quoted

# Choices: a few cells are parsed one by one in less time than importing Arrow takes, and a run of
# no more than the most stays in the processor's cache.
_FEW_CELLS, _MOST_CELLS = 10_000, 200_000

Block = list[NDArray[Any]]
"""The indices of some lines, and then their values in each column, all of the shape (rows,)."""


def read_body(
    lines: Lines, extent: range, layout: Layout, notation: Notation
) -> tuple[list[Column], Integers]:
    """The columns and each row's line number. A line in ``extent`` that is no row is refused."""
    if len(extent) * layout.width > storage.MAX_CELLS:
        raise storage.too_large(f"the table has more than {storage.MAX_CELLS:,} cells")
    parser = _Parser(lines, extent, layout, notation)
    indices, *arrays = parser.read()
    marks = map(notation.value, layout.splitter.missing)
    codes = [code for code in marks if code is not None and not math.isnan(code)]
    columns = []
    for at, values in enumerate(arrays):
        if at in layout.text or at in parser.words:
            word = parser.words.get(at) or parser.sampled_word(at)
            cells = partial(_cells, lines, extent, layout, at)
            columns.append(Column(np.full(len(indices), np.nan), word=word, cells=cells))
        else:
            for code in codes:
                values[values == code] = np.nan
            columns.append(Column(values, exact=parser.exact_integers(at, values)))
    return columns, np.add(indices, 1, out=indices)


def _cells(lines: Lines, extent: range, layout: Layout, at: int, filled: bool) -> dict[int, str]:
    """The text of one column, by the number of its line."""
    rows = (
        row
        for row in layout.rows(lines, extent)
        if not (filled and row.kinds.startswith(EMPTY, at))
    )
    return {line + 1: "".join(cells[at : at + 1]) for line, cells, _ in rows}


class _Parser:
    def __init__(self, lines: Lines, extent: range, layout: Layout, notation: Notation) -> None:
        self.lines, self.extent, self.layout, self.notation = lines, extent, layout, notation
        self.words: dict[int, tuple[int, str]] = {}
        """A line and its word, for each column that was empty in the sample and holds text."""

    def read(self, whole: Collection[int] = ()) -> Block:
        """All rows. The columns in ``whole`` are parsed as int64, and the others as float64."""
        types = [int if at in whole else float for at in range(self.layout.width)]
        arrays, count = [np.empty(len(self.extent), kind) for kind in (int, *types)], 0
        for block in self.blocks(self.extent, types):
            for array, part in zip(arrays, block, strict=True):
                array[count : count + len(part)] = part
            count += len(part)
        return [array[:count] for array in arrays]

    def blocks(self, span: range, types: list[Any]) -> Iterator[Block]:
        layout, middle = self.layout, len(span) // 2
        if middle * layout.width <= _FEW_CELLS // 2:
            rows = list(layout.rows(self.lines, span))
            for row in rows:
                if not layout.fits(row.kinds) or (
                    WORD in row.kinds and NUMBER not in row.kinds and not layout.text
                ):
                    raise broken_line(self.lines, row, self.extent, layout)
            columns = (self.numbers(rows, at, kind) for at, kind in enumerate(types))
            yield [np.array([row.line for row in rows], np.int64), *columns]
        elif middle * layout.width <= _MOST_CELLS // 2 and (block := self.with_arrow(span, types)):
            yield block
        else:
            yield from self.blocks(span[:middle], types)
            yield from self.blocks(span[middle:], types)

    def numbers(self, rows: list[Row], column: int, kind: Any) -> NDArray[Any]:
        """One column as ``float``, with NaN for an empty cell, or as ``int``, with 0 for one."""
        values = np.full(len(rows), math.nan if kind is float else 0)
        for at, (line, cells, kinds) in enumerate(() if column in self.layout.text else rows):
            if kinds.startswith(NUMBER, column):
                if (value := self.notation.value(cells[column], kind)) is None:
                    raise _bad_cell(line, column, self.notation.objection(cells[column]))
                values[at] = value
            elif kinds.startswith(WORD, column):
                if column in self.layout.numeric:
                    word = quoted(cells[column])
                    mend = f"if it marks a missing value, pass {option('missing', word[1:-1])}"
                    raise _bad_cell(line, column, f"{word} is not a number. Correct it or, {mend}.")
                self.words.setdefault(column, (line + 1, cells[column]))
        return values

    def with_arrow(self, span: range, types: list[Any]) -> Block | None:
        """The rows, or None unless each line is empty or a row of plain numbers."""
        splitter, text = self.layout.splitter, self.lines.text(span)
        if 0 not in self.layout.numeric and COMMENT.search(str(text, "utf-8")):
            return None
        names = [str(at) for at in range(len(types))]
        wanted = {names[at]: kind for at, kind in enumerate(types) if at not in self.layout.text}
        try:
            table = csv.read_csv(
                pa.py_buffer(_single_spaced(text) if splitter.separator == SPACES else text),
                csv.ReadOptions(column_names=names, use_threads=False, block_size=len(text) + 2),
                csv.ParseOptions(delimiter=splitter.separator),
                csv.ConvertOptions(
                    column_types={name: pa.from_numpy_dtype(kind) for name, kind in wanted.items()},
                    include_columns=list(wanted),
                    null_values=[*splitter.missing, *map(str.upper, splitter.missing)],
                    decimal_point=self.notation.decimal,
                ),
            )
        except ValueError:
            return None
        indices = self.lines.not_empty(span)
        if len(table) != len(indices) or table[0].num_chunks != 1:
            return None
        columns = {name: _from_arrow(table[name], kind) for name, kind in wanted.items()}
        # A line of bare separators is a blank line, not a row of missing values.
        may_have_blanks = all(table[name].null_count for name in wanted)
        if may_have_blanks and np.isnan([*columns.values()]).all(axis=0).any():
            return None
        unread = np.broadcast_to(math.nan, len(indices))
        return [indices, *(columns.get(name, unread) for name in names)]

    def exact_integers(self, column: int, values: Floats) -> Integers | None:
        """The column as int64, if it holds whole numbers that its floats have rounded."""
        if 2**53 <= max(np.fmax.reduce(values), -np.fmin.reduce(values)) < 2**63:
            with suppress(InputError):  # at the first cell that is no whole number
                exact, filled = self.read([column])[1 + column], ~np.isnan(values)
                return exact if (values[filled].astype(np.int64) != exact[filled]).any() else None
        return None

    def sampled_word(self, column: int) -> tuple[int, str]:
        """A line and its word in a column of text, to show in a message."""
        rows = self.layout.rows(self.lines, self.lines.sample(self.extent))
        words = ((at + 1, cells[column]) for at, cells, kinds in rows if kinds[column:][:1] == WORD)
        return next(words, (self.extent.start + 1, ""))


def _single_spaced(text: memoryview) -> memoryview:
    """The text with one space between its cells, and none at the ends of its lines."""
    codes = np.frombuffer(b"".join([b"\n", text, b"\n"]).replace(b"\t", b" "), np.uint8)
    for neighbours in (np.s_[:-2], np.s_[2:]):  # a blank stays only between two other signs
        is_extra = (codes[1:-1] == ord(" ")) & (codes[neighbours] <= ord(" "))
        if is_extra.any():
            codes = codes[np.pad(~is_extra, 1, constant_values=True)]
    return codes.data


def _from_arrow(column: Any, kind: Any) -> NDArray[Any]:
    """A column as `_Parser.numbers` gives it. Arrow's own ``to_numpy`` would import pandas."""
    bitmap, data = column.chunk(0).buffers()
    values = np.frombuffer(data, kind, len(column))
    if not column.null_count:
        return values
    is_valid = np.unpackbits(np.frombuffer(bitmap, np.uint8), None, len(column), "little")
    return np.where(is_valid, values, math.nan if kind is float else 0)


def _bad_cell(index: int, column: int, objection: str) -> InputError:
    return InputError(f"line {index + 1}, column {column + 1}: {objection}")
