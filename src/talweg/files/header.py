"""Name the columns from the lines above a table.

Going up from the table, the first run of lines that can be cut into one name for each column is the
header. Sentences, remarks and settings are no names, even if they have a word for each column.
"""

import re
from dataclasses import dataclass
from itertools import takewhile

from talweg.errors import InputError
from talweg.files.cells import COMMENT, NUMBER, SPACES, WORD, Splitter, is_setting
from talweg.files.layout import Layout
from talweg.files.lines import Lines
from talweg.files.wording import option, quoted

# Choices: a header's rows beyond the first, and how far comments may part it from the table.
_MORE_ROWS, _REACH = 2, 50

_BRACKETED = re.compile(r"[(\[].*[)\]]")
_PREFIX = "[fpnuµμmcdhkMGT]"
_UNIT = re.compile(
    rf"{_PREFIX}?(?:[msgAKVWJNCFHTlLΩ]|Hz|Pa|eV|mol|rad|bar|[Oo]hms?|Bq)\^?-?[\d²³]?"
    r"|°[CF]?|%|a\.u\.|min|h|dBm?|ppm|rpm|cps"
    r"|(?i:(?:sec|second|minute|hour|volt|amp|ampere|meter|metre|deg|degree|count|unit)s?)"
)
# Words of a sentence that name no column, in English and German.
_FUNCTION_WORD = re.compile(
    r"[Tt]h(?:e|is|ese|at)|[Pp]lease|of|with|and|for|by|was|were|are|not|our|has|have"
    r"|[Dd](?:er|ie|as)|des|und|mit|von|für|vom|zur"
)
_SENTENCE = re.compile(r"[A-Z][^\W\d_]*(?: [^\W\d_A-Z]+){2,}[.!]")
_LABEL = re.compile(r"[^\W\d][\w ]*:\s[^:]*")
_LABEL_OF_NAMES = re.compile(
    r"\b(?:col(?:umn)?s?|data|fields|names|labels|header|format|variables|units|spalten|daten):",
    re.I,
)
_PLAIN_WORD = re.compile(r"[^\W\d_]{3,}[,.;]?")
# A unit in brackets or after a slash belongs to the name before it.
_SPACED_NAME = re.compile(r'"[^"]*"|\S+(?: +(?:\([^()]*\)|\[[^\[\]]*\]|/ +\S+))*')


@dataclass(frozen=True)
class Heading:
    """A column's name, empty if it has none, and the other header cells above it."""

    name: str = ""
    aliases: tuple[str, ...] = ()


def _header_cells(line: str, layout: Layout, over_settings: bool = False) -> list[str] | None:
    """The line as one name for each column, or None if it cannot be cut that way.

    Settings to the right of the names are left out, and with ``over_settings`` their names too.
    """
    for names in _cuts(line, layout):
        if over_settings or _has_settings(line, layout):
            names = names[: _used_width(layout)]
        # A title that a spreadsheet padded with separators has the right width too.
        named = sum(bool(names[at]) for at in layout.numeric if at < len(names))
        enough = named > 0 and sum(map(bool, names)) >= min(2, len(layout.numeric))
        if layout.numeric[-1] < len(names) and not any(names[layout.width :]) and enough:
            return (names + [""] * layout.width)[: layout.width]
    return None


def _used_width(layout: Layout) -> int:
    return max(layout.numeric[-1], *layout.text, 0) + 1


def _has_settings(line: str, layout: Layout) -> bool:
    """Whether the line has no number above the columns, but one to the right of them."""
    splitter, width = layout.splitter, _used_width(layout)
    cells = splitter.split(line) if splitter.separator != SPACES and width > 1 else []
    if NUMBER in splitter.kinds(cells[:width]) or is_setting(cells[:width]):
        return False
    beside = cells[width:]
    return NUMBER in splitter.kinds(beside) or is_setting(" ".join(beside).split())


def _may_be_prose(line: str) -> bool:
    """Whether a line is mostly plain words between single spaces."""
    text = COMMENT.sub("", line).strip()
    words = text.split(" ")
    plain = sum(bool(_PLAIN_WORD.fullmatch(word)) for word in words)
    is_mostly_words = len(words) > 1 and "" not in words and 2 * plain >= len(words)
    return is_mostly_words and not _LABEL_OF_NAMES.search(text)


def _cuts(line: str, layout: Layout) -> list[list[str]]:
    """Ways to cut a line into names, since people often type a header unlike its rows."""
    if commented := layout.splitter.is_comment(line):
        line = COMMENT.sub(r"\1", line.lstrip(";"), count=1).lstrip(" ")
    if layout.width == 1:
        return [[line.strip().strip('"')]]
    is_remark = _LABEL.fullmatch(line) and not _LABEL_OF_NAMES.search(line)  # Author: Ann Lee
    if _SENTENCE.fullmatch(line.strip()) or (
        is_remark and (commented or layout.splitter.separator == SPACES)
    ):
        return []
    words = [name.strip('"') for name in _SPACED_NAME.findall(line)]
    if words and words[0].endswith(":"):
        words = words[1:]
    phrases = [name.strip('"') for name in re.split(r"\s{2,}|\t", line.strip())]
    is_sentence = any(_FUNCTION_WORD.fullmatch(word) for word in words)
    loose = [phrases] if is_sentence else [words, phrases]
    if layout.splitter.separator == SPACES:
        loose += [Splitter(mark).split(line) for mark in ",;"]
        # In "Time / s, Voltage / V" the commas are the stronger sign.
        loose.sort(key=lambda names: any(name.endswith((",", ";")) for name in names))
    loose = [names for names in loose if not {"/", "-", "=", ":"} & set(names)]
    if layout.splitter.separator == SPACES:
        return loose
    cells = layout.splitter.split(line)
    if len(cells) == 1:
        return [cells, *(names for names in loose if len(names) == layout.width)]
    return [cells, list(filter(None, cells))] if layout.splitter.separator == "\t" else [cells]


def find_headings(lines: Lines, extent: range, layout: Layout, doubts: list[str]) -> list[Heading]:
    """One heading for each column. What the user should check is added to ``doubts``."""
    reach = range(extent.start)[: -_REACH - 1 : -1]
    filled = {row.line for row in layout.splitter.rows(lines, reach)}
    above = [at for at in reach if at in filled or layout.splitter.is_comment(lines[at])]
    texts = [lines[index] for index in above]
    if (start := _lowest_header_row(texts, layout)) is not None:
        has_settings = _has_settings(texts[start], layout)
        higher = (
            header_names(line, layout, has_settings) for line in texts[start + 1 :][:_MORE_ROWS]
        )
        lowest = _header_cells(texts[start], layout) or []
        return _combine([lowest, *takewhile(bool, higher)], has_settings)
    names = _unmatched_names(lines, above[0], extent, layout, doubts) if above else []
    return [Heading(name) for name in (names + [""] * layout.width)[: layout.width]]


def _lowest_header_row(above: list[str], layout: Layout) -> int | None:
    """Where the header starts among the lines ``above``, which run upward from the table."""
    splitter, remarks, passed_over = layout.splitter, 0, 0
    for at, line in enumerate(above):
        if not splitter.is_comment(line):
            if WORD in splitter.kinds(_header_cells(line, layout) or []):
                return at
            if (passed_over := passed_over + 1) > 1:  # one may have units for only some columns
                return None
        elif names := header_names(line, layout):
            # Some remark may have as many words as there are columns.
            higher = takewhile(lambda other: header_names(other, layout), above[at + 1 :])
            is_below_header = layout.width > 1 and not all(map(_may_be_prose, higher))
            if not _may_be_prose(line) or _are_units(names) or not (remarks > 1 or is_below_header):
                return at
        elif passed_over:
            return None
        else:
            remarks += not is_setting(line.split())
    return None


def header_names(line: str, layout: Layout, over_settings: bool = False) -> list[str]:
    """The line's name for each column, if it has words and no numbers, and otherwise nothing."""
    names = _header_cells(line, layout, over_settings) or []
    kinds = layout.splitter.kinds(names)
    return names if WORD in kinds and NUMBER not in kinds else []


def _combine(rows: list[list[str]], has_settings: bool) -> list[Heading]:
    """Headings from header rows, the one nearest to the table first.

    If that one holds the values of settings, the names are in the row that names those.
    """
    columns = list(zip(*rows, strict=True))
    nearest = [cell for cell in rows[0] if cell.strip("-")]
    if len(rows) > 1 and (has_settings or _are_units(nearest)):
        names = [_with_unit(name, unit) for unit, name, *_ in columns]
    elif len(rows) > 2 and _are_units(list(filter(None, rows[1]))):  # with comments below them
        names = [_with_unit(name, unit) for _, unit, name in columns]
    elif len(rows) > 1 and len(set(nearest)) < len(nearest):
        # A spreadsheet saves a merged cell in the first of its columns.
        groups = [next(filter(None, rows[1][at::-1]), "") for at in range(len(columns))]
        names = [
            f"{group} {name}".strip() if name else own
            for group, own, name in zip(groups, rows[1], rows[0], strict=True)
        ]
    else:
        names = rows[0]
    return [
        Heading(name, tuple(filter(None, column)))
        for name, column in zip(names, columns, strict=True)
    ]


def _are_units(cells: list[str]) -> bool:
    symbols = sum(all(map(_UNIT.fullmatch, cell.removeprefix("1/").split("/"))) for cell in cells)
    return any(map(_BRACKETED.fullmatch, cells)) or 2 * symbols > len(cells)


def doubt_units(lines: Lines, extent: range, layout: Layout, doubts: list[str]) -> None:
    """Report a column of units whose prefix changes, as a meter's from 0.9 V to 850 mV."""
    for column in sorted(layout.text.intersection(at + 1 for at in layout.numeric)):
        seen: dict[str, str] = {}
        for index, cells, _ in layout.rows(lines, lines.sample(extent)):
            unit = "".join(cells[column : column + 1])
            base = re.sub(f"^{_PREFIX}(?=.)", "", unit)
            if _UNIT.fullmatch(unit) and seen.setdefault(base, unit) != unit:
                doubts.append(
                    f"line {index + 1}: the unit changes from {quoted(seen[base])} to "
                    f"{quoted(unit)}, but numbers are read as they stand. Write them in one unit."
                )
                break


def _with_unit(name: str, unit: str) -> str:
    bare = unit.strip("-()[] ")
    if not name or not bare or name.endswith((f"({bare})", f"[{bare}]")):
        return name or unit
    if _BRACKETED.fullmatch(unit):
        return f"{name} {unit[0]}{unit[1:-1].strip()}{unit[-1]}"
    return f"{name} ({unit})"


def _unmatched_names(
    lines: Lines, index: int, extent: range, layout: Layout, doubts: list[str]
) -> list[str]:
    """What can be used of a header with more or fewer names than there are columns."""
    splitter = layout.splitter
    names = list(filter(None, next(iter(_cuts(lines[index], layout)), [])))
    width = _used_width(layout)
    spaced = splitter.separator == SPACES
    if len(names) < 2 or NUMBER in splitter.kinds(names) or is_setting(names):
        return []
    tabbed = list(filter(None, lines[index].split("\t")))
    if spaced and len(tabbed) > width and any("\t\t" in lines[at] for at in extent):
        raise InputError(
            f"line {index + 1} has {len(tabbed)} names but the rows have {width} values. If two "
            f"tabs in a row stand for an empty cell, pass {option('separator', 'tab')}."
        )
    # Any sentence is a row of spaced words; only a near miss suggests a header.
    if spaced and (abs(len(names) - width) > 1 or width < 3):
        return []
    # Spaces also cut a date from its time of day, so the first name covers several columns.
    if spaced and len(names) == width - 1 and {0, 1} <= layout.text:
        return [names[0], "", *names[1:]]
    rows = [row.cells for row in splitter.rows(lines, extent[:_REACH])]
    if any(len(cells) == len(names) for cells in rows) and len(names) > width:
        return names  # the last ones are for remarks, which most rows lack
    mismatch = f"line {index + 1} has {len(names)} names but the rows have {width} columns"
    whole = all(cell.lstrip("-").isdecimal() for cells in rows for cell in cells)
    if splitter.separator == "," and whole and len(names) + 1 < width <= 2 * len(names):
        raise InputError(
            f"{mismatch}, as in {quoted(lines[extent.start])}. If commas serve both as decimal "
            "marks and between columns, export the data again with semicolons or tabs."
        )
    # Some programs leave the row numbers unnamed, which moves every name by one.
    counter = [cells[0] for cells in rows]
    numbered = counter in ([str(start + step) for step in range(len(rows))] for start in (0, 1))
    if len(names) < width - 1 or (len(names) < width and numbered):
        doubts.append(f"{mismatch}, so the names are not used. Choose columns by position.")
        return []
    doubts.append(
        f"{mismatch}. The names are given to the columns from the left: check that, or choose "
        "columns by position."
    )
    return names
