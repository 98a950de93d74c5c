"""Where a table starts and ends, and what to say of the lines around it.

The table runs from the first flawless row to the last, so nothing inside can end it. A damaged row
at either end looks like a title or a footer; it is refused or reported, never passed over.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise

from talweg.errors import InputError
from talweg.files.cells import NUMBER, SPACES, WORD, is_setting
from talweg.files.header import header_cells
from talweg.files.layout import Layout, sample
from talweg.files.lines import Lines
from talweg.files.wording import listed_lines, option, quoted

_SUMMARY = re.compile(
    r"(grand )?totals?|sum|mean|average|avg|median|std|stdev|summe|gesamt|mittelwert", re.I
)
_CONDITION = re.compile(r"\w ?= ?\S")
_NUMBERED_LABEL = re.compile(r"#\d+\s*[\s,;|]")
_STARTS_LIKE_NUMBER = re.compile(r"[-+−(<>~]?[.,]?\d")


@dataclass(frozen=True)
class _Line:
    index: int
    cells: list[str]
    kinds: str


def find_extent(lines: Lines, span: range, layout: Layout, doubts: list[str]) -> range:
    """The indices of the table's lines. What the user should check is added to ``doubts``."""
    first = _outermost_row(lines, span, layout)
    last = max(first, _outermost_row(lines, span[::-1], layout))
    first = _over_gaps(lines, range(first, span.start - 1, -1), layout)
    last = _over_gaps(lines, range(last, span.stop), layout)
    above, below = range(first - 1, span.start - 1, -1), range(last + 1, span.stop)
    first, before = _extend(first, _scan(lines, above, layout), layout)
    last, after = _extend(last, _scan(lines, below, layout), layout)

    if before and _is_damaged_first_row(lines, span, before, layout):
        raise broken_line(lines, before.index, range(before.index, last + 1), layout)
    if after and _is_mostly_numbers(after) and not _starts_with_label(after, layout):
        raise broken_line(lines, after.index, range(first, after.index + 1), layout)

    outside = [*range(span.start, first), *range(last + 1, span.stop)]
    suspects = {line.index for line in _scan(lines, outside, layout) if _is_data(line, layout)}
    if before and _could_be_row(before, layout) and not _is_header(lines, before, layout):
        suspects.add(before.index)
    if after and (_could_be_row(after, layout) or _has_digits_in_place(after, layout)):
        suspects.add(after.index)
    # Where rows have labels, one like "A:" or "#1" may make a row pass for a setting or a comment.
    suspects.update(line.index for line in (before, after) if line and layout.is_row(line.kinds))
    sampled = sample(lines, span) if 0 in layout.text else []
    if labelled := [at + 1 for at in sampled if _NUMBERED_LABEL.match(lines[at])]:
        doubts.append(
            f"# makes a comment of {listed_lines(labelled)} ({quoted(lines[labelled[0] - 1])}). "
            "Remove it from a label, or confirm a comment with a space after it."
        )
    if suspects:
        numbers = sorted(index + 1 for index in suspects)
        doubts.append(
            f"the table is read from lines {first + 1} to {last + 1}, without "
            f"{listed_lines(numbers)} ({quoted(lines[numbers[0] - 1])}). If that is right, "
            f"confirm it with {option('cells', f'{first + 1}:{last + 1}')}."
        )
    return range(first, last + 1)


def broken_line(lines: Lines, index: int, extent: range, layout: Layout) -> InputError:
    """The error for a line of the table that is not one of its rows."""
    cells = layout.cells(lines[index])
    kinds = layout.splitter.kinds(cells)
    if NUMBER not in kinds:
        cause = "is text inside the table"
    elif layout.fits(kinds):
        word = next((cells[at] for at in layout.numeric if kinds[at] == WORD), cells[0])
        cause = f"has {quoted(word)} where the other rows have a number"
        cause += f" (if that marks a missing value, pass {option('missing', quoted(word)[1:-1])})"
    else:
        count = f"{len(cells)} cell" + "s" * (len(cells) != 1)
        cause = f"has {count} where the other rows have {layout.width}"
        if layout.splitter.separator == SPACES and len(cells) < layout.width:
            cause += " (unless the columns line up, write nan for an empty cell)"
    return InputError(
        f"line {index + 1}: {quoted(lines[index])} {cause}. Correct it or put # in front of it. "
        f"To read only a part of the file, name it, as in "
        f"{option('cells', _longest_stretch(lines, index, extent, layout))}."
    )


def _longest_stretch(lines: Lines, index: int, extent: range, layout: Layout) -> str:
    """The longest run of flawless rows, as a value for the ``cells`` option."""
    near = 50_000  # A choice: the rest of a huge file is not examined just to word a message.
    window = range(max(extent.start, index - near), min(extent.stop, index + near))
    runs = groupby(_scan(lines, window, layout), lambda line: layout.is_row(line.kinds))
    stretches = ([line.index for line in run] for flawless, run in runs if flawless)
    longest = max(stretches, key=len, default=[index])
    first = extent.start if longest[0] == window.start else longest[0]
    last = extent[-1] if longest[-1] == window[-1] else longest[-1]
    return f"{first + 1}:{last + 1}"


def _scan(lines: Lines, indices: range | list[int], layout: Layout) -> Iterator[_Line]:
    for index in indices:
        if lines[index] and (cells := layout.splitter.row(lines[index])):
            yield _Line(index, cells, layout.splitter.kinds(cells))


def _outermost_row(lines: Lines, indices: range, layout: Layout) -> int:
    """The first flawless row; one with a total or a setting only if there is no other kind."""
    fallback = None
    for line in _scan(lines, indices, layout):
        if layout.is_row(line.kinds):
            if not _is_summary(line) and not is_setting(line.cells):
                return line.index
            fallback = line.index if fallback is None else fallback
    assert fallback is not None, "a layout is derived from a flawless row"
    return fallback


def _over_gaps(lines: Lines, outward: range, layout: Layout) -> int:
    """Take in aligned rows with empty cells, as long as each touches the one before."""
    for inner, outer in pairwise(outward):
        cells = layout.cells(lines[outer])
        is_spread = cells != layout.splitter.row(lines[outer])
        if not (is_spread and layout.is_row(layout.splitter.kinds(cells))):
            return inner
    return outward[-1]


def _extend(edge: int, beyond: Iterator[_Line], layout: Layout) -> tuple[int, _Line | None]:
    """Take in adjoining rows that have no value, or a label like a setting, such as ``T=20``.

    Returns the new edge and what follows it.
    """
    for line in beyond:
        words = {column for column, kind in enumerate(line.kinds) if kind == WORD}
        if not (layout.fits(line.kinds) and words <= layout.text):
            return edge, line
        labelled = any(map(_CONDITION.search, line.cells)) and not _is_summary(line)
        if layout.is_row(line.kinds) and not labelled:
            return edge, line
        edge = line.index
    return edge, None


def _is_damaged_first_row(lines: Lines, span: range, line: _Line, layout: Layout) -> bool:
    """Numbers and words just above the table are a row if a header precedes or a digit leads."""
    if _is_summary(line) or is_setting(line.cells):
        return False
    if all(_is_garbled_number(cell) for cell in line.cells if cell) and NUMBER not in line.kinds:
        return True
    if not _could_be_row(line, layout) or _is_header(lines, line, layout):
        return False
    if (
        layout.fits(line.kinds)
        and _is_mostly_numbers(line)
        and not _starts_with_label(line, layout)
    ):
        return True
    earlier = _scan(lines, range(line.index - 1, span.start - 1, -1), layout)
    heading = next((other for other in earlier if NUMBER not in other.kinds), None)
    return heading is not None and layout.width > 1 and _is_header(lines, heading, layout)


def _is_header(lines: Lines, line: _Line, layout: Layout) -> bool:
    names = header_cells(lines[line.index], layout)
    return names is not None and NUMBER not in layout.splitter.kinds(names)


def _could_be_row(line: _Line, layout: Layout) -> bool:
    if is_setting(line.cells):
        return False
    if layout.fits(line.kinds) and any(line.kinds[at] == NUMBER for at in layout.numeric):
        return True
    text = "".join(line.cells)
    mostly_digits = sum(map(str.isdigit, text)) > sum(map(str.isalpha, text))
    # Where rows start with a label, a row cut short may be nothing but its label.
    cut_short = 0 in layout.text and not any(line.cells[1:]) and mostly_digits
    return _is_mostly_numbers(line) or cut_short or any(map(_is_garbled_number, line.cells))


def _has_digits_in_place(line: _Line, layout: Layout) -> bool:
    """Whether a line has a row's width and a digit in a column of numbers, however garbled."""
    return layout.fits(line.kinds) and any(
        character.isdigit() for at in layout.numeric for character in line.cells[at]
    )


def _is_data(line: _Line, layout: Layout) -> bool:
    """Whether a line away from the table looks like measurements, such as a second table's."""
    kinds = line.kinds[layout.numeric[0] : layout.numeric[-1] + 1]
    # A number and a word, as in "24 observations", are more likely prose.
    mostly = line.kinds.count(NUMBER) > line.kinds.count(WORD)
    return kinds.startswith(NUMBER) and mostly and not is_setting(line.cells)


def _is_mostly_numbers(line: _Line) -> bool:
    return line.kinds.count(NUMBER) >= max(line.kinds.count(WORD), 1)


def _is_garbled_number(cell: str) -> bool:
    digits, letters = sum(map(str.isdigit, cell)), sum(map(str.isalpha, cell))
    # Dates and units such as 10^3 m start with a digit too.
    other = cell.count(":") + cell.count("/") + cell[1:].count("-") > 1 or "^" in cell
    return (
        bool(_STARTS_LIKE_NUMBER.match(cell))
        and digits >= letters + ("." not in cell)
        and not other
    )


def _starts_with_label(line: _Line, layout: Layout) -> bool:
    """Whether a word without digits leads the line where rows have no label, as in ``Max, 12``."""
    column, cell = next((column, cell) for column, cell in enumerate(line.cells) if cell)
    plain_word = line.kinds[column] == WORD and not any(map(str.isdigit, cell))
    return _is_summary(line) or is_setting(line.cells) or (plain_word and column not in layout.text)


def _is_summary(line: _Line) -> bool:
    return bool(_SUMMARY.fullmatch(next(filter(None, line.cells)).rstrip(":")))
