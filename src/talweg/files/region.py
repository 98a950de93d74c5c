"""A part of a file, written as a spreadsheet writes a range."""

import re
from dataclasses import dataclass

from talweg.errors import InputError
from talweg.files.wording import option

_RANGE = re.compile(r"([A-Z]{0,3})([1-9][0-9]{0,8})?:([A-Z]{0,3})([1-9][0-9]{0,8})?")


@dataclass(frozen=True)
class CellBlock:
    """Slices of the lines and of the columns."""

    rows: slice
    columns: slice


def parse_region(cells: str | None) -> CellBlock:
    """From ``D15:I36``, ``15:36``, ``D:I`` or ``15:``; None is the whole file."""
    match = _RANGE.fullmatch(":" if cells is None else re.sub(r"[$ ]", "", str(cells).upper()))
    if match:
        left, right = _column_number(match[1]) or 1, _column_number(match[3]) or None
        top, bottom = int(match[2] or 1), int(match[4] or 0) or None
        if left <= (right or left) and top <= (bottom or top):
            return CellBlock(slice(top - 1, bottom), slice(left - 1, right))
    raise InputError(
        f"{cells!r} is not a range of cells. Write it from top left to bottom right, as in "
        f"{option('cells', 'B3:D20')}, or 3:20 for whole lines, or B:D for whole columns."
    )


def _column_number(letters: str) -> int:
    number = 0
    for letter in letters:
        number = 26 * number + ord(letter) - ord("A") + 1
    return number
