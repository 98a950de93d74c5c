"""The numbers of a table: blocks of regular lines go in bulk, and the rest cell by cell."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from talweg.errors import InputError
from talweg.files import source
from talweg.files.bulk import Block, parse_in_bulk
from talweg.files.cells import NUMBER, WORD
from talweg.files.extent import broken_line
from talweg.files.layout import Layout
from talweg.files.lines import Lines
from talweg.files.notation import Notation
from talweg.files.wording import option, quoted

# A choice: large enough to hide the cost of a call, small enough that one odd line slows little.
_BLOCK_LINES = 2048


@dataclass(frozen=True)
class Body:
    """``values`` has one row for each column; ``words`` a line and a cell of each text column."""

    values: NDArray[np.float64]
    lines: NDArray[np.int64]
    words: dict[int, tuple[int, str]]


def read_body(lines: Lines, extent: range, layout: Layout, notation: Notation) -> Body:
    """Parse the lines in ``extent``, refusing any that is not a row."""
    if len(extent) * layout.width > source.MAX_CELLS:
        raise source.too_large(f"the table has more than {source.MAX_CELLS:,} cells")
    values = np.empty((layout.width, len(extent)))
    numbers = np.empty(len(extent), dtype=np.int64)
    words: dict[int, tuple[int, str]] = {}
    count = 0
    for start in range(0, len(extent), _BLOCK_LINES):
        block = extent[start : start + _BLOCK_LINES]
        in_bulk = parse_in_bulk(lines, block, layout, notation)
        rows, indices = in_bulk or _parse_cells(lines, block, extent, layout, notation, words)
        values[:, count : count + len(rows)] = rows.T
        numbers[count : count + len(rows)] = indices + 1
        count += len(rows)
    values = values[:, :count]
    for column in layout.text - words.keys():
        words[column] = _first_word(lines, extent, layout, column)
    values[list(words)] = np.nan
    for mark in layout.splitter.missing:
        if (code := notation.value(mark)) is not None and not math.isnan(code):
            values[values == code] = np.nan
    return Body(values, numbers[:count], words)


def _first_word(lines: Lines, extent: range, layout: Layout, column: int) -> tuple[int, str]:
    for index in extent:
        cells = layout.splitter.row(lines[index])[column : column + 1]
        if layout.splitter.kinds(cells) == WORD:
            return index + 1, cells[0]
    return extent.start + 1, ""


def _parse_cells(
    lines: Lines,
    block: range,
    extent: range,
    layout: Layout,
    notation: Notation,
    words: dict[int, tuple[int, str]],
) -> Block:
    """Any block. The first word in each column that need not hold numbers is put in ``words``."""
    numeric = set(layout.numeric)
    rows, indices = [], []
    for index in block:
        if not (cells := layout.cells(lines[index])):
            continue
        kinds = layout.splitter.kinds(cells)
        if not layout.fits(kinds):
            raise broken_line(lines, index, extent, layout)
        row = [math.nan] * layout.width
        for column, (cell, kind) in enumerate(zip(cells[: layout.width], kinds, strict=False)):
            if kind == NUMBER and column not in layout.text:
                if (value := notation.value(cell)) is None:
                    raise _bad_cell(index, column, notation.objection(cell))
                row[column] = value
            elif kind == WORD and column not in numeric:
                words.setdefault(column, (index + 1, cell))
            elif kind == WORD and NUMBER not in kinds and not layout.text:
                raise broken_line(lines, index, extent, layout)
            elif kind == WORD:
                mend = f"if it marks a missing value, pass {option('missing', quoted(cell)[1:-1])}"
                raise _bad_cell(
                    index, column, f"{quoted(cell)} is not a number. Correct it or, {mend}."
                )
        rows.append(row)
        indices.append(index)
    return np.array(rows).reshape(-1, layout.width), np.array(indices, dtype=np.int64)


def _bad_cell(index: int, column: int, objection: str) -> InputError:
    return InputError(f"line {index + 1}, column {column + 1}: {objection}")
