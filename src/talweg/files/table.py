"""Read a table of measurements as an instrument or a spreadsheet saved it."""

import math
import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from talweg.errors import InputError, warn
from talweg.files.body import Body, read_body
from talweg.files.cells import COMMENT, MISSING, NUMBER, SPACES
from talweg.files.columns import Column, ColumnSelection, Table
from talweg.files.extent import find_extent
from talweg.files.header import Heading, doubt_units, find_headings
from talweg.files.layout import Layout, find_layout, sample
from talweg.files.lines import Lines
from talweg.files.notation import Notation, find_notation
from talweg.files.region import parse_region
from talweg.files.source import read_bytes, text_lines
from talweg.files.wording import option, quoted

__all__ = ["ColumnSelection", "Table", "read_matrix", "read_table"]

# A ZIP archive (.xlsx, .ods) and a compound document (.xls).
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": SPACES}
# Choices: fewer rows add up by chance, and more are not summed by hand. The miss that rounding
# may cause is a share of the value, and of the column's scatter.
_ROWS_WITH_A_SUMMARY, _ROUNDING = range(6, 10_000), 0.005


def read_table(
    path: str | os.PathLike[str],
    *,
    sheet: str | int | None = None,
    cells: str | None = None,
    decimal: str | None = None,
    separator: str | None = None,
    missing: str | Iterable[str] = (),
) -> Table:
    """Read the table in a text file or a workbook, as a mapping from column name to array.

    The separator, the decimal mark, the header and the lines around the table are found from the
    content. The options are for files that can be read in two ways; a message says which to pass.

    Args:
        path: The file, or ``"-"`` for standard input.
        sheet: A workbook's sheet, by name or by position counted from 1.
        cells: The part to read: ``"D15:I36"``, lines ``"15:36"`` or columns ``"D:I"``.
        decimal: ``"."`` or ``","``. The other mark may then group thousands.
        separator: One character, ``"tab"``, or ``"space"`` for any run of spaces.
        missing: Words or codes that mean no value, such as ``"OVER"`` or ``"-999"``.

    Raises:
        InputError: The file holds no table, is ambiguous, or has a broken line inside the table.

    Warns:
        FitWarning: The header does not match the columns, or lines of numbers were passed over.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f'path: expected a file name or "-", not a {type(path).__name__}.')
    if decimal not in (None, ".", ","):
        raise InputError(
            f"{decimal!r} is not a decimal mark. Pass {option('decimal', '.')} or "
            f"{option('decimal', ',')}."
        )
    separator, region = _checked_separator(separator), parse_region(cells)
    marks = missing if isinstance(missing, Iterable) and not isinstance(missing, str) else [missing]
    empty = MISSING | {str(mark).strip().lower() for mark in marks}
    source = "standard input" if path == "-" else os.fspath(path)
    wanted = region.columns
    doubts: list[str] = []
    try:
        content = read_bytes(os.fspath(path))
        if content.startswith(_WORKBOOK_SIGNATURES):
            from talweg.files.workbook import sheet_lines

            name, lines, decimal = sheet_lines(content, sheet, region, decimal)
            source, separator, wanted = f"{source}, sheet {name!r}", "\t", slice(None)
        elif sheet is not None:
            raise InputError("it is text and has no sheets. Leave out sheet / --sheet.")
        else:
            lines = text_lines(content)
        del content
        span = range(len(lines))[region.rows]
        layout = find_layout(lines, span, separator, decimal, empty)
        if layout is None:
            raise _no_table(lines, span, cells)
        layout = _within_columns(layout, wanted)
        extent = find_extent(lines, span, layout, doubts)
        headings = find_headings(lines, extent, layout, doubts)
        doubt_units(lines, extent, layout, doubts)
        body = read_body(lines, extent, layout, _notation(lines, extent, layout, decimal))
    except InputError as error:
        raise InputError(f"{source}: {error}") from error.__cause__
    unguided = separator is decimal is None and not any(each.name for each in headings)
    if unguided and layout.splitter.separator == "," and _may_be_one_column(body):
        doubts.append(
            f"{quoted(lines[extent.start])} is read as two columns. If it is one number, pass "
            f"{option('decimal', ',')}; otherwise confirm it with {option('separator', ',')}."
        )
    if cells is None and _ends_with_summary(body):
        doubts.append(
            f"line {body.lines[-1]} is read as a row, but holds the sums or means of those above. "
            f"To leave it out, pass {option('cells', f'{body.lines[0]}:{body.lines[-2]}')}."
        )
    for doubt in doubts:
        warn(f"{source}: {doubt}")
    return Table(source, _name_columns(headings, body, range(layout.width)[wanted]), body.lines)


def read_matrix(
    path: str | os.PathLike[str],
    *,
    sheet: str | int | None = None,
    cells: str | None = None,
    decimal: str | None = None,
    separator: str | None = None,
) -> NDArray[np.float64]:
    """Read a square matrix, such as a covariance, with the options of ``read_table``.

    The file has n rows of n numbers, with or without labels, or one column of n² numbers,
    row after row, which the size n may precede.
    """
    table = read_table(path, sheet=sheet, cells=cells, decimal=decimal, separator=separator)
    selection = table.select(*(name for name in table if name not in table.text_columns))
    if selection.left_out:
        raise InputError(
            f"{table.source}: line {selection.left_out[0]} has an empty cell. "
            "Write out the whole matrix, zeros included."
        )
    matrix = np.column_stack(selection.columns)
    rows, columns = matrix.shape
    size = math.isqrt(rows)
    if columns == 1 and (rows == size**2 or (rows == size**2 + 1 and matrix[0, 0] == size)):
        return matrix[-(size**2) :].reshape(size, size)
    if rows != columns:
        raise InputError(
            f"{table.source}: a square matrix is needed, but lines {table.lines[0]} to "
            f"{table.lines[-1]} hold {rows} × {columns} numbers. Remove row and column numbers, "
            "or add what is missing."
        )
    return matrix


def _checked_separator(separator: str | None) -> str | None:
    if separator is None:
        return None
    mark = _SEPARATOR_NAMES.get(str(separator), str(separator))
    if len(mark) != 1 or mark.isalnum() or mark in '".+-\r\n':
        raise InputError(
            f"{separator!r} cannot separate columns. Pass one punctuation mark, as in "
            f"{option('separator', ';')}, or the word tab or space."
        )
    return mark


def _no_table(lines: Lines, span: range, cells: str | None) -> InputError:
    filled = [index for index in sample(lines, span) if lines[index].strip()]
    if not filled:
        part = "it" if cells is None else f"the range {cells}"
        return InputError(f"{part} is empty. Check that the data were saved there.")
    last = lines[filled[-1]]
    mend = (
        "Its first sign makes it a comment, so remove that from the rows."
        if COMMENT.match(last)
        else "Cells must be plain numbers, with any units in the header. Name an unusual "
        f"separator, as in {option('separator', ':')}."
    )
    return InputError(
        f"there are no rows of numbers; line {filled[-1] + 1} reads {quoted(last)}. {mend}"
    )


def _within_columns(layout: Layout, wanted: slice) -> Layout:
    """Treat the other columns as text, so that they are still counted but never parsed."""
    inside = range(layout.width)[wanted]
    numeric = tuple(column for column in layout.numeric if column in inside)
    if not numeric:
        raise InputError("the columns in cells / --cells hold no numbers. Choose others.")
    outside = set(range(layout.width)).difference(inside)
    return replace(layout, numeric=numeric, text=layout.text | outside)


def _notation(lines: Lines, extent: range, layout: Layout, decimal: str | None) -> Notation:
    splitter = layout.splitter
    found = [
        (index + 1, column, cell)
        for index in sample(lines, extent)
        for column, cell in enumerate(splitter.row(lines[index]))
        if column not in layout.text and splitter.kind(cell) == NUMBER
    ]
    numbers = [(line, cell) for line, _, cell in found]
    if splitter.separator == decimal == "," and not any("," in cell for _, cell in numbers):
        raise InputError(
            f"commas separate the columns, as in {quoted(lines[extent.start])}, so they cannot be "
            "decimal marks too. Leave out decimal / --decimal, or export with semicolons."
        )
    # A point may group thousands in the languages that separate by semicolons, and wherever
    # 1.250 shares its column with 987, unless commas between the columns show the language.
    pointed = {column for _, column, cell in found if "." in cell}
    mixed = any(column in pointed and "." not in cell and cell != "0" for _, column, cell in found)
    usual = splitter.separator == "," or (splitter.separator != ";" and not mixed)
    return find_notation(numbers, decimal, point_is_usual=usual)


def _may_be_one_column(body: Body) -> bool:
    """Pairs of whole numbers may be decimals, unless the first runs one way as an x would."""
    if len(body.values) != 2 or (body.values != np.rint(body.values)).any():
        return False
    steps = np.diff(body.values[0])
    return bool((body.values[1] >= 0).all() and not ((steps > 0).all() or (steps < 0).all()))


def _ends_with_summary(body: Body) -> bool:
    """Whether a short table ends in a row of sums or means that has no label."""
    if len(body.lines) not in _ROWS_WITH_A_SUMMARY:
        return False
    with np.errstate(all="ignore"):
        columns = body.values[np.ptp(body.values, axis=1) > 0]
        above, last = columns[:, :-1], columns[:, -1]
        misses = np.minimum(abs(last - above.sum(axis=1)), abs(last - above.mean(axis=1)))
        allowed = _ROUNDING * np.minimum(above.std(axis=1), abs(last))
        return len(columns) > 1 and bool((misses < allowed).all())


def _name_columns(headings: list[Heading], body: Body, wanted: range) -> dict[str, Column]:
    """Give each column a unique name, dropping the blank margins on the left and the right."""

    def is_used(at: int) -> bool:
        return bool(headings[at].name) or at in body.words or not np.isnan(body.values[at]).all()

    used = list(filter(is_used, wanted)) or wanted
    kept = range(used[0], used[-1] + 1)
    repeats = Counter(headings[at].name for at in kept)
    columns: dict[str, Column] = {}
    for position, at in enumerate(kept, start=1):
        heading = headings[at]
        name = heading.name or f"column{position}"
        while name in columns or repeats[name] > (name == heading.name):
            name = f"{name}_{position}"
        columns[name] = Column(
            body.values[at], (heading.name, *heading.aliases), body.words.get(at)
        )
    return columns
