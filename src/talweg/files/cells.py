"""Split a line into cells, and tell numbers from words and from missing values."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from talweg.files.lines import Lines

SPACES = " "
# In order of precedence: a comma may also be a decimal mark, and a space part of a label.
SEPARATORS = ("\t", ";", "|", ",", SPACES)

# The kinds of cell. A row's kinds are joined into a string, one letter for each cell.
NUMBER, WORD, EMPTY = "n", "w", "-"

MISSING = frozenset(
    {"", "nan", "-nan", "+nan", "na", "n/a", "#n/a", "#nv", "<na>", "null", "none", "?"}
    | {"-", "--", "---", "–", "—"}
)
NO_BREAK_SPACES = "\xa0\u2009\u202f"

# A spreadsheet's error value, such as #DIV/0!, starts with # too, but is a cell.
COMMENT = re.compile(r"^ *(?:(\t*)#(?!N/A|NV\b|[A-Z/0]+[!?]|##+[,;\t])#*|%(?![,;\t])|!|//)", re.M)
_TRAILING_COMMENT = re.compile(r"(?<=\d)[ \t]+# .*")
_RULE = re.compile(r"[-=_*+|:~`─ \t,;]*")
_SPACED_CELL = re.compile(rf'"[^"]*"(?!\S)|(?:\S|(?<=\d)[{NO_BREAK_SPACES}](?=\d{{3}}(?!\d)))+')
# A number under any convention. Which one holds is decided once the table is found.
_ANY_NUMBER = re.compile(
    rf"""[-+−–]?(?:
        (?:\d+(?:\.\d*|,\d+)? | \.\d+) (?:[ed][-+−]?\d+)?
        | \d{{1,3}} (?:[.,'’ {NO_BREAK_SPACES}]\d{{3}})+ (?:[.,]\d+)?
        | inf(?:inity)? | ∞
    )""",
    re.VERBOSE | re.IGNORECASE,
)


class Row(NamedTuple):
    """The index of a line, its cells, and their kinds."""

    line: int
    cells: list[str]
    kinds: str


@dataclass(frozen=True)
class Splitter:
    """One way to cut lines into cells. ``missing`` holds, in lower case, what means no value."""

    separator: str
    missing: frozenset[str] = MISSING

    def split(self, line: str) -> list[str]:
        """The cells of a line, without their quotes and padding."""
        if self.separator == SPACES:
            return [cell.strip('"').strip() for cell in _SPACED_CELL.findall(line)]
        cells = line.split(self.separator)
        if '"' in line:
            # The reader gives up on an enormous cell; the plain split then shows it as a word.
            with suppress(csv.Error):
                cells = next(csv.reader([line], delimiter=self.separator, skipinitialspace=True))
        return [cell.strip() for cell in cells]

    def rows(self, lines: Lines, indices: Iterable[int]) -> Iterator[Row]:
        """The lines that may be data: all but blank lines, rules and comments."""
        for index in indices:
            line = lines[index]
            if not _RULE.fullmatch(line) and not self.is_comment(line):
                cells = self.split(_TRAILING_COMMENT.sub("", line) if "# " in line else line)
                if any(cells):
                    yield Row(index, cells, self.kinds(cells))

    def is_comment(self, line: str) -> bool:
        """Whether the line starts with a comment sign."""
        return bool(COMMENT.match(line)) or (line.startswith(";") and self.separator != ";")

    def kind(self, cell: str) -> str:
        """``NUMBER``, ``WORD`` or ``EMPTY``."""
        if cell.lower() in self.missing:
            return EMPTY
        return NUMBER if _ANY_NUMBER.fullmatch(cell) else WORD

    def kinds(self, cells: list[str]) -> str:
        """The kind of each cell."""
        return "".join(map(self.kind, cells))


def is_setting(cells: list[str]) -> bool:
    """Whether a line reads ``key: value`` or ``key = value``, as an export's preamble does."""
    for cell in cells:
        if _ANY_NUMBER.fullmatch(cell):
            break
        if (cell.endswith(":") and not cell[0].isdigit()) or (
            "=" in cell and (cell[0] != "=" or cell is not cells[0])
        ):
            return True
    return False
