"""Find where a table starts and ends, and what to say of the lines around it.

The table runs from the first flawless row to the last, so nothing inside can end it. A damaged row
at either end looks like a title or a footer; it is refused or reported, never passed over.
"""

import re
from itertools import groupby

from talweg.errors import InputError
from talweg.files.cells import NUMBER, SPACES, WORD, Row, is_setting
from talweg.files.header import header_names
from talweg.files.layout import Layout
from talweg.files.lines import Lines
from talweg.files.wording import listed_lines, option, quoted
lazy from talweg.files.dates import kind_of

_SUMMARY = re.compile(
    r"(grand )?totals?|sum|mean|average|avg|median|std|stdev|summe|gesamt|mittelwert", re.I
)
# Dates and units such as 10^3 m start with a digit too.
_STARTS_LIKE_NUMBER = re.compile(r"[-+−(<>~]?[.,]?\d(?!(?:[^-:/]*+[-:/]){2}|.*\^)")
_CONDITION = re.compile(r"\w ?= ?\S")
_NUMBERED_LABEL = re.compile(r"#\d+\s*[\s,;|]")
# A choice: so many lines on each side of a broken one are examined to word its message.
_NEAR = 50_000


def find_extent(lines: Lines, span: range, layout: Layout, doubts: list[str]) -> range:
    """The indices of the table's lines. What the user should check is added to ``doubts``."""
    (first, before), (last, after) = (_edge(lines, way, layout) for way in (span, span[::-1]))
    for row, edge in ((before, first), (after, last)):
        if row and _has_date_like(row, layout.splitter.split(lines[edge]), layout):
            raise broken_line(
                lines, row, range(min(row.line, first), max(row.line, last) + 1), layout
            )
    if before and _is_damaged_first_row(lines, span, before, layout):
        raise broken_line(lines, before, range(before.line, last + 1), layout)
    if after and _is_unlabelled_data(after, layout):
        raise broken_line(lines, after, range(first, after.line + 1), layout)

    sampled = lines.sample(span) if 0 in layout.text else []
    if labelled := [at + 1 for at in sampled if _NUMBERED_LABEL.match(lines[at])]:
        doubts.append(
            f"# makes a comment of {listed_lines(labelled)} ({quoted(lines[labelled[0] - 1])}). "
            "Remove it from a label, or confirm a comment with a space after it."
        )
    outside = layout.rows(lines, [*range(span.start, first), *range(last + 1, span.stop)])
    suspects = {row.line + 1 for row in outside if _is_other_table(row, layout)}
    touching = (None if before and header_names(lines[before.line], layout) else before, after)
    suspects |= {row.line + 1 for row in touching if row and _may_be_row(row, layout)}
    if numbers := sorted(suspects):
        doubts.append(
            f"the table is read from lines {first + 1} to {last + 1}, without "
            f"{listed_lines(numbers)} ({quoted(lines[numbers[0] - 1])}). If that is right, "
            f"confirm it with {option('cells', f'{first + 1}:{last + 1}')}."
        )
    return range(first, last + 1)


def broken_line(lines: Lines, row: Row, extent: range, layout: Layout) -> InputError:
    """The error for a line of the table that is not one of its rows."""
    index, cells, kinds = row
    if NUMBER not in kinds and not (layout.fits(kinds) and any(map(kind_of, cells))):
        cause = "is text inside the table"
    elif layout.fits(kinds):
        word = quoted(next((cells[at] for at in layout.numeric if kinds[at] == WORD), cells[0]))
        cause = f"has {word} where the other rows have a number"
        cause += f" (if that marks a missing value, pass {option('missing', word[1:-1])})"
    else:
        count = f"{len(cells)} cell" + "s" * (len(cells) != 1)
        cause = f"has {count} where the other rows have {layout.width}"
        if layout.splitter.separator == SPACES and len(cells) < layout.width:
            cause += " (unless the columns line up, write nan for an empty cell)"
    window = range(max(extent.start, index - _NEAR), min(extent.stop, index + _NEAR))
    runs = groupby(layout.rows(lines, window), lambda each: layout.is_row(each.kinds))
    flawless = ([each.line for each in run] for is_row, run in runs if is_row)
    longest = max(flawless, key=len, default=[index])
    first = extent.start if longest[0] == window.start else longest[0]
    last = extent[-1] if longest[-1] == window[-1] else longest[-1]
    return InputError(
        f"line {index + 1}: {quoted(lines[index])} {cause}. Correct it or put # in front of it. "
        "To read only a part of the file, name it, as in "
        f"{option('cells', f'{first + 1}:{last + 1}')}."
    )


def _edge(lines: Lines, inward: range, layout: Layout) -> tuple[int, Row | None]:
    """The table's first line in the direction ``inward``, and the next line outside it.

    The outermost flawless row that is no total or setting is found, and then the rows beyond it
    that are empty, are labelled like ``T=20``, or touch it and have gaps between aligned spaces.
    """
    edge = None
    for row in layout.splitter.rows(lines, inward):
        if layout.is_row(row.kinds):
            edge = row.line if edge is None else edge
            if not _is_summary(row) and not is_setting(row.cells):
                edge = row.line
                break
    assert edge is not None, "a layout is derived from a flawless row"
    for row in layout.splitter.rows(lines, inward[: inward.index(edge)][::-1]):
        aligned = layout.aligned(row, lines) if abs(row.line - edge) == 1 else row
        words = {column for column, kind in enumerate(aligned.kinds) if kind == WORD}
        is_set_apart = layout.is_row(row.kinds) and not any(map(_CONDITION.search, row.cells))
        if is_set_apart or not (layout.fits(aligned.kinds) and words <= layout.text):
            return edge, row
        edge = row.line
    return edge, None


def _has_date_like(row: Row, cells: list[str], layout: Layout) -> bool:
    """Whether a line has all its cells, and a date or a time where a row with these cells has."""
    shared = (at for at in layout.text if at < min(len(cells), len(row.cells)))
    pairs = ((kind_of(cells[at]), kind_of(row.cells[at])) for at in shared)
    return layout.fits(row.kinds) and any(ours and ours == theirs for ours, theirs in pairs)


def _is_damaged_first_row(lines: Lines, span: range, row: Row, layout: Layout) -> bool:
    """Whether the line above the table is a row, since it starts like one or follows a header."""
    if NUMBER not in row.kinds and all(map(_is_garbled, filter(None, row.cells))):
        return True
    is_labelled = is_setting(row.cells) or _is_summary(row)
    if is_labelled or not _may_be_row(row, layout) or header_names(lines[row.line], layout):
        return False
    if layout.fits(row.kinds) and _is_unlabelled_data(row, layout):
        return True
    earlier = layout.splitter.rows(lines, range(row.line - 1, span.start - 1, -1))
    heading = next((other for other in earlier if NUMBER not in other.kinds), None)
    return bool(heading and layout.width > 1 and header_names(lines[heading.line], layout))


def _may_be_row(row: Row, layout: Layout) -> bool:
    """Whether a line that touches the table has numbers, however garbled, where a row would."""
    if is_setting(row.cells):
        return layout.is_row(row.kinds)  # its label may be like "A:"
    in_place = layout.fits(row.kinds) and any(row.kinds[at] == NUMBER for at in layout.numeric)
    # Where rows start with a label such as a date, a row cut short may be nothing but that.
    text = "".join(row.cells)
    cut_short = 0 in layout.text and sum(map(str.isdigit, text)) > sum(map(str.isalpha, text))
    return in_place or cut_short or _is_mostly_numbers(row) or any(map(_is_garbled, row.cells))


def _is_other_table(row: Row, layout: Layout) -> bool:
    """Whether a line away from the table looks like measurements, unlike "24 observations"."""
    mostly = row.kinds.count(NUMBER) > row.kinds.count(WORD)
    return row.kinds.startswith(NUMBER, layout.numeric[0]) and mostly and not is_setting(row.cells)


def _is_unlabelled_data(row: Row, layout: Layout) -> bool:
    """Whether a line is mostly numbers, and does not start with a label as ``Max, 12`` does."""
    column, cell = next((column, cell) for column, cell in enumerate(row.cells) if cell)
    is_label = _is_summary(row) if column in layout.text else not any(map(str.isdigit, cell))
    return _is_mostly_numbers(row) and not is_label and not is_setting(row.cells)


def _is_mostly_numbers(row: Row) -> bool:
    return row.kinds.count(NUMBER) >= max(row.kinds.count(WORD), 1)


def _is_garbled(cell: str) -> bool:
    """Whether a cell is a number, perhaps with a slip in it, as in ``1.o``."""
    digits, letters = sum(map(str.isdigit, cell)), sum(map(str.isalpha, cell))
    return bool(_STARTS_LIKE_NUMBER.match(cell)) and digits + ("." in cell) > letters


def _is_summary(row: Row) -> bool:
    return bool(_SUMMARY.fullmatch(next(filter(None, row.cells)).rstrip(":")))
