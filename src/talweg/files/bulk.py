"""Regular lines, parsed by a library. Whatever it does not accept is left for a closer look."""

import numpy as np
from numpy.typing import NDArray

from talweg.files.cells import COMMENT, NO_BREAK_SPACES, SPACES
from talweg.files.layout import Layout
from talweg.files.lines import Lines
from talweg.files.notation import Notation
from talweg.files.plain import load_plain

# Rows of values, and the index of the line that each came from.
Block = tuple[NDArray[np.float64], NDArray[np.int64]]

# A choice: a shorter file is parsed by NumPy in less time than importing simdjson takes.
_LONG_FILE = 5000


def parse_in_bulk(lines: Lines, block: range, layout: Layout, notation: Notation) -> Block | None:
    """The lines in ``block``, or None if any of them is irregular."""
    text, indices = lines.filled(block)
    separator = layout.splitter.separator
    if notation.decimal == ",":
        # Swapped, not replaced, so that a stray point still fails to parse.
        swap = bytes.maketrans(b",.", b".,")
        text, separator = text.translate(swap), separator.encode().translate(swap).decode()
    values = None
    if len(lines) > _LONG_FILE and not layout.text:
        values = load_plain(text, separator, layout.width)
    if values is None:
        values = _load_regular(text.decode(), separator, layout)
    return None if values is None or len(values) != len(indices) else (values, indices)


def _load_regular(text: str, separator: str, layout: Layout) -> NDArray[np.float64] | None:
    if not text.strip() or (0 not in layout.numeric and COMMENT.search(text)):
        return None
    if separator == SPACES and any(space in text for space in NO_BREAK_SPACES):
        return None
    values = _load(text, separator, layout)
    if values is None and separator != SPACES:
        values = _load(_fill_empty_cells(text, separator), separator, layout)
        # A line of bare separators is a blank line, not a row of missing values.
        if values is not None and np.isnan(values).all(axis=1).any():
            return None
    return values


def _load(text: str, separator: str, layout: Layout) -> NDArray[np.float64] | None:
    """Rows that may also have quotes, alignment and text columns."""
    # Reading text as one character, in place of skipping it, keeps NumPy's check of the width.
    fields = [(str(at), "U1" if at in layout.text else "f8") for at in range(layout.width)]
    try:
        records = np.loadtxt(
            text.split("\n"),
            dtype=fields,
            delimiter=None if separator == SPACES else separator,
            comments=None,
            quotechar='"',
            ndmin=1,
        )
    except ValueError:
        return None
    values = np.full((len(records), layout.width), np.nan)
    for column in set(range(layout.width)) - layout.text:
        values[:, column] = records[str(column)]
    return values


def _fill_empty_cells(text: str, separator: str) -> str:
    text = f"\n{text}\n"
    # Twice between separators, because neighbouring empty cells share one.
    for left, right in [(separator, separator)] * 2 + [("\n", separator), (separator, "\n")]:
        text = text.replace(left + right, f"{left}nan{right}")
    return text[1:-1]
