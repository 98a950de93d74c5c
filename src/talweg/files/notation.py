"""Decimal marks and thousands separators: which a table uses, and the value of a cell."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from talweg.errors import InputError
from talweg.files.cells import NO_BREAK_SPACES
from talweg.files.wording import option, quoted

_OTHER_MARK = {".": ",", ",": "."}
_MARK_NAME = {".": "point", ",": "comma"}
_GAPS = "'’ " + NO_BREAK_SPACES
_TO_PYTHON = str.maketrans(
    {"−": "-", "–": "-", "d": "e", "D": "e", "∞": "inf"} | dict.fromkeys(_GAPS, "")
)
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(?:[{other}]\d{{3}})+(?:[{mark}]\d+)?")
    for mark, other in _OTHER_MARK.items()
}


@dataclass(frozen=True)
class Notation:
    """How numbers are written. ``grouped`` says that the other mark is known to group thousands."""

    decimal: str
    grouped: bool

    def value(self, cell: str, kind: type[float | int] = float) -> float | None:
        """The value of a cell that looks like a number, or None if it is in another notation."""
        text = cell.translate(_TO_PYTHON)
        other = _OTHER_MARK[self.decimal]
        if other in text:
            certain = self.grouped or self.decimal in text
            if not (certain and _GROUPED[self.decimal].fullmatch(text)):
                return None
            text = text.replace(other, "")
        try:
            return kind(text.replace(",", "."))
        except ValueError:
            return None

    def objection(self, cell: str) -> str:
        """Why ``value`` refused the cell, and the mend."""
        for mark, other in _OTHER_MARK.items():
            if cell.count(other) > 1 and mark not in cell:
                return (
                    f"{quoted(cell)} has more than one {_MARK_NAME[other]}. A spreadsheet set to "
                    "another language does this to decimal numbers, and their size is then lost: "
                    f"export the data again. Only if the {_MARK_NAME[other]}s really group "
                    f"thousands, pass {option('decimal', mark)}."
                )
        start = f"{quoted(cell)} is not written with the decimal {_MARK_NAME[self.decimal]}"
        if Notation(self.decimal, grouped=True).value(cell) is None:
            return f"{start} that this table is read with. Use one decimal mark throughout."
        return (
            f"{start} of the other numbers. Correct it or, if the "
            f"{_MARK_NAME[_OTHER_MARK[self.decimal]]} groups thousands, pass "
            f"{option('decimal', self.decimal)}."
        )


def find_notation(
    numbers: Iterable[tuple[int, str]], decimal: str | None, *, point_is_usual: bool
) -> Notation:
    """The notation of some cells, each given with its line, unless ``decimal`` settles it.

    A cell such as 0,5 or 1,234.5 reads only one way, and has a vote. If there are none, 1,234 is
    refused as ambiguous, and so is 1.234 unless ``point_is_usual`` in this kind of file.
    """
    if decimal is not None:
        return Notation(decimal, grouped=True)
    point, comma = Notation(".", grouped=True), Notation(",", grouped=True)
    votes = {".": 0, ",": 0}
    grouped = False
    ambiguous = None
    for line, cell in numbers:
        with_point, with_comma = point.value(cell), comma.value(cell)
        if with_point == with_comma:
            continue
        if with_point is None or with_comma is None:
            mark = "." if with_comma is None else ","
            votes[mark] += mark in cell
            grouped = grouped or ("." in cell and "," in cell)
        elif ambiguous is None and ("," in cell or not point_is_usual):
            ambiguous = (
                f"line {line}: {quoted(cell)} could be {with_point:g} or {with_comma:g}. Pass "
                f"{option('decimal', '.')} for the first, or {option('decimal', ',')} for the "
                "second."
            )
    if ambiguous and not any(votes.values()):
        raise InputError(ambiguous)
    return Notation("," if votes[","] > votes["."] else ".", grouped)
