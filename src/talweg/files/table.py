"""Read a table of measurements as an instrument or a spreadsheet saved it.

The steps are: bytes to `lines`, the `layout` of a sample of them, the table's `extent`, its
`header`, the `notation` of its numbers, and last the `body`, which alone goes through every line.
"""

import math
import os
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise

import numpy as np

from talweg.arrays import Floats
from talweg.errors import InputError, unknown_name, warn
from talweg.files.body import read_body
from talweg.files.cells import COMMENT, MISSING, NUMBER, SPACES
from talweg.files.columns import Column, Table
from talweg.files.extent import find_extent
from talweg.files.header import Heading, doubt_units, find_headings
from talweg.files.layout import Layout, find_layout
from talweg.files.lines import Lines, text_lines
from talweg.files.notation import Notation, find_notation
from talweg.files.storage import file_name, read_bytes
from talweg.files.wording import option, quoted
lazy from talweg.files.dates import CLOCKS, ORDERS
lazy from talweg.files.workbook import sheet_lines

_RANGE = r"([A-Z]{0,3})([1-9][0-9]{0,8})?:([A-Z]{0,3})([1-9][0-9]{0,8})?"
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
    dates: str | None = None,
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
        dates: The order in a date such as 01/02/24: ``"dmy"``, ``"mdy"`` or ``"ymd"``. Or what a
            time such as 12:30 counts: ``"hh:mm"`` or ``"mm:ss"``.

    Raises:
        InputError: The file holds no table, is ambiguous, or has a broken line inside the table.

    Warns:
        FitWarning: The header does not match the columns, or lines of numbers were passed over.
    """
    if decimal not in (None, ".", ","):
        raise InputError(
            f"{decimal!r} is not a decimal mark. Pass {option('decimal', '.')} or "
            f"{option('decimal', ',')}."
        )
    if dates is not None and dates not in (*ORDERS, *CLOCKS):
        raise unknown_name(dates, (*ORDERS, *CLOCKS), "order", "dates / --dates")
    separator, (rows, wanted) = _checked_separator(separator), _cell_range(cells)
    marks = missing if isinstance(missing, Iterable) and not isinstance(missing, str) else [missing]
    empty = MISSING | {str(mark).strip().lower() for mark in marks}
    source = "standard input" if path == "-" else file_name(path)
    doubts: list[str] = []
    try:
        content = read_bytes(file_name(path))
        if content.startswith(_WORKBOOK_SIGNATURES):
            name, lines, decimal = sheet_lines(content, sheet, rows, wanted, decimal)
            source, separator, wanted = f"{source}, sheet {name!r}", "\t", slice(None)
        elif sheet is not None:
            raise InputError("it is text and has no sheets. Leave out sheet / --sheet.")
        else:
            lines = text_lines(content)
            rows = _ortec_channels(lines) if cells is None and content[:1] == b"$" else rows
        del content
        span = range(len(lines))[rows]
        layout = find_layout(lines, span, separator, decimal, empty)
        if layout is None:
            raise _no_table(lines, span, cells)
        layout = _within_columns(layout, wanted)
        extent = find_extent(lines, span, layout, doubts)
        headings = find_headings(lines, extent, layout, doubts)
        doubt_units(lines, extent, layout, doubts)
        notation = _notation(lines, extent, layout, decimal)
        columns, numbers = read_body(lines, extent, layout, notation)
    except InputError as error:
        raise InputError(f"{source}: {error}") from error.__cause__
    unguided = separator is decimal is None and not any(each.name for each in headings)
    if unguided and layout.splitter.separator == "," and _may_be_one_column(columns):
        doubts.append(
            f"{quoted(lines[extent.start])} is read as two columns. If it is one number, pass "
            f"{option('decimal', ',')}; otherwise confirm it with {option('separator', ',')}."
        )
    if cells is None and len(numbers) in _ROWS_WITH_A_SUMMARY and _ends_with_summary(columns):
        doubts.append(
            f"line {numbers[-1]} is read as a row, but holds the sums or means of those above. "
            f"To leave it out, pass {option('cells', f'{numbers[0]}:{numbers[-2]}')}."
        )
    for doubt in doubts:
        warn(f"{source}: {doubt}")
    return Table(source, _name_columns(headings[wanted], columns[wanted]), numbers, dates)


def read_matrix(
    path: str | os.PathLike[str],
    *,
    sheet: str | int | None = None,
    cells: str | None = None,
    decimal: str | None = None,
    separator: str | None = None,
) -> Floats:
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
    matrix = np.column_stack(selection.columns).astype(float)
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


def _cell_range(cells: str | None) -> tuple[slice, slice]:
    """The lines and the columns of ``D15:I36``, ``15:36``, ``D:I`` or ``15:``; None is all."""
    text = ":" if cells is None else re.sub(r"[$ ]", "", str(cells).upper())
    if match := re.fullmatch(_RANGE, text):
        left, right = (
            sum(26**place * (ord(letter) - ord("A") + 1) for place, letter in enumerate(name[::-1]))
            for name in match.group(1, 3)
        )
        top, bottom = int(match[2] or 1), int(match[4] or 0)
        if left <= (right or left) and top <= (bottom or top):
            return slice(top - 1, bottom or None), slice(max(left - 1, 0), right or None)
    raise InputError(
        f"{cells!r} is not a range of cells. Write it from top left to bottom right, as in "
        f"{option('cells', 'B3:D20')}, or 3:20 for whole lines, or B:D for whole columns."
    )


def _ortec_channels(lines: Lines) -> slice:
    """In an ORTEC spectrum, the lines of the section $DATA after the range of its channels."""
    marks = [index for index in range(len(lines)) if lines[index].startswith("$")]
    for begin, end in pairwise([*marks, len(lines)]):
        if (
            lines[begin].strip() == "$DATA:"
            and end > begin + 2
            and lines[begin + 1].split()[:1] == ["0"]
        ):
            return slice(begin + 2, end)
    return slice(None)


def _no_table(lines: Lines, span: range, cells: str | None) -> InputError:
    filled = [index for index in lines.sample(span) if lines[index].strip()]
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
        for index, cells, kinds in layout.rows(lines, lines.sample(extent))
        for column, cell in enumerate(cells)
        if column not in layout.text and kinds[column] == NUMBER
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


def _may_be_one_column(columns: list[Column]) -> bool:
    """Pairs of whole numbers may be decimals, unless the first runs one way as an x would."""
    if len(columns) != 2 or any((each.values != np.rint(each.values)).any() for each in columns):
        return False
    steps = np.diff(columns[0].values)
    return bool((columns[1].values >= 0).all() and not ((steps > 0).all() or (steps < 0).all()))


def _ends_with_summary(columns: list[Column]) -> bool:
    """Whether the last row holds the sums or the means of those above, in each varying column."""
    values = np.array([column.values for column in columns])
    with np.errstate(all="ignore"):
        varying = values[np.ptp(values, axis=1) > 0]
        above, last = varying[:, :-1], varying[:, -1]
        misses = np.minimum(abs(last - above.sum(axis=1)), abs(last - above.mean(axis=1)))
        allowed = _ROUNDING * np.minimum(above.std(axis=1), abs(last))
        return len(varying) > 1 and bool((misses < allowed).all())


def _name_columns(headings: list[Heading], columns: list[Column]) -> dict[str, Column]:
    """Give each column a unique name, dropping the blank margins on the left and the right."""
    pairs = list(zip(headings, columns, strict=True))
    used = [
        at
        for at, (heading, column) in enumerate(pairs)
        if heading.name or column.word or not np.isnan(column.values).all()
    ]
    kept = pairs[used[0] : used[-1] + 1] if used else pairs
    repeats = Counter(heading.name for heading, _ in kept)
    named: dict[str, Column] = {}
    for position, (heading, column) in enumerate(kept, start=1):
        name = heading.name or f"column{position}"
        while name in named or repeats[name] > (name == heading.name):
            name = f"{name}_{position}"
        named[name] = replace(column, aliases=(heading.name, *heading.aliases))
    return named
