"""Find the layout of a table: the separator under which most lines are alike rows of numbers."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, islice
from operator import eq

from talweg.errors import InputError
from talweg.files.cells import NUMBER, SEPARATORS, SPACES, WORD, Row, Splitter, is_setting
from talweg.files.lines import Lines
from talweg.files.wording import option, quoted

# A choice: rows with words are also what a preamble or a wrong separator gives.
_DISCOUNT = 0.1
# A choice: the lines of text in which a header is sought, past units and comments.
_HEADINGS = 3
# A choice: fewer rows line up by chance.
_FEWEST_ALIGNED = 3
_SPACED_CELL = re.compile(r"(?=\S)[^\s.,]*()\S*")

Edges = tuple[int | None, ...]
"""Where a cell starts, where its decimal mark is or would be, and where it ends."""


@dataclass(frozen=True)
class Layout:
    """What a row looks like: its number of cells, and which hold numbers and which text."""

    splitter: Splitter
    width: int
    numeric: tuple[int, ...]
    text: frozenset[int]
    score: float
    alignment: tuple[Edges, ...] = ()
    """If spaces line the columns up, the edges of each, with None for those that vary."""

    def rows(self, lines: Lines, indices: Iterable[int]) -> Iterator[Row]:
        """The lines that may be data, with the empty cells that the alignment shows."""
        return (self.aligned(row, lines) for row in self.splitter.rows(lines, indices))

    def aligned(self, row: Row, lines: Lines) -> Row:
        """A short row with its empty cells filled in, if each other cell is in its place."""
        if not self.alignment or len(row.cells) >= self.width:
            return row
        line, cells = lines[row.line].expandtabs(), [""] * self.width
        for start, mark, end in _edges(line):
            matches = [any(map(eq, (start, mark, end), shared)) for shared in self.alignment]
            if sum(matches) != 1 or cells[column := matches.index(True)]:
                return row
            cells[column] = line[start:end]
        # A line that was cut short may have lost digits, unless its last cell is seen to end.
        if cells[-1] or self.alignment[column][-1] == end or line[-1].isspace():
            return Row(row.line, cells, self.splitter.kinds(cells))
        return row

    def fits(self, kinds: str) -> bool:
        """Whether a row's cells are in their columns; remarks at its end may come and go."""
        if len(kinds) <= self.width:
            return len(kinds) > self.numeric[-1]
        return NUMBER not in kinds[self.numeric[-1] + 1 :]

    def is_row(self, kinds: str) -> bool:
        """Whether a line is a flawless row with at least one number."""
        if not self.fits(kinds):
            return False
        found = {kinds[column] for column in self.numeric}
        return NUMBER in found and WORD not in found


def find_layout(
    lines: Lines,
    span: range,
    separator: str | None,
    decimal: str | None,
    missing: frozenset[str],
) -> Layout | None:
    """The best layout of the lines in ``span``, or None if they hold no numbers."""
    sample, layouts = lines.sample(span), {}
    for candidate in SEPARATORS if separator is None else (separator,):
        must_split = separator is None and candidate != SPACES
        usable = [index for index in sample if not must_split or candidate in lines[index]]
        layout = _commonest_layout(lines, usable, Splitter(candidate, missing))
        if layout and (layout.width > 1 or not must_split):
            layouts[candidate] = layout
    best = max(layouts.values(), key=lambda layout: layout.score, default=None)
    if best and best.splitter.separator in (",", SPACES) and {",", SPACES} <= layouts.keys():
        commas, spaces = layouts[","], layouts[SPACES]
        if min(commas.score, spaces.score) >= best.score / 4:
            return _role_of_comma(lines, span, commas, spaces, decimal) or best
    return best


def _commonest_layout(lines: Lines, sample: list[int], splitter: Splitter) -> Layout | None:
    """Each row votes for its shape, which is its width and the places of its words."""
    known = splitter.separator in SEPARATORS
    stronger = SEPARATORS[: SEPARATORS.index(splitter.separator)] if known else ()
    votes: dict[tuple[int, frozenset[int]], list[float]] = defaultdict(list)
    shaped = []
    for row in splitter.rows(lines, sample):
        words = frozenset(column for column, kind in enumerate(row.kinds) if kind == WORD)
        shape = len(row.cells), words
        shaped.append((shape, row))
        unsplit = any(mark in row.cells[column] for column in words for mark in stronger)
        # Spaces would find stray numbers in "Channel 1,Channel 2" and in "1.5 V,2 A".
        if NUMBER in row.kinds and not (unsplit and splitter.separator == SPACES):
            votes[shape].append(_DISCOUNT ** (bool(words) + unsplit + is_setting(row.cells)))
    if not votes:
        return None
    # One line of any shape turns up by chance, so the first counts for little.
    scores = {shape: sum(found) - 0.99 * max(found) for shape, found in votes.items()}
    width, text = best = max(reversed(scores), key=scores.__getitem__)
    # Stray numbers around a table have its shape too, but do not lie in its longest run.
    runs = [
        [row for _, row in run if NUMBER in row.kinds]
        for shape, run in groupby(shaped, lambda pair: pair[0])
        if shape == best
    ]
    numeric = {at for row in max(runs, key=len) for at in range(width) if row.kinds[at] == NUMBER}
    full = [lines[row.line] for run in runs for row in run if splitter.separator == SPACES]
    return Layout(splitter, width, (*sorted(numeric),), text, scores[best], _alignment(full, width))


def _alignment(rows: list[str], width: int) -> tuple[Edges, ...]:
    """The edges that each column has in all these lines, if they are padded to line up."""
    rows = [row.expandtabs() for row in rows]
    if len(rows) < _FEWEST_ALIGNED or not any("  " in row.strip() for row in rows):
        return ()
    cells = [edges for row in rows if len(edges := _edges(row)) == width]
    columns = tuple(
        tuple(edge[0] if len(set(edge)) == 1 else None for edge in zip(*column, strict=True))
        for column in zip(*cells, strict=True)
    )
    return () if (None, None, None) in columns else columns


def _edges(line: str) -> list[tuple[int, int, int]]:
    return [(cell.start(), cell.start(1), cell.end()) for cell in _SPACED_CELL.finditer(line)]


def _role_of_comma(
    lines: Lines, span: range, commas: Layout, spaces: Layout, decimal: str | None
) -> Layout | None:
    """Decide whether ``1,5`` is one number or two; None if that is not in question."""
    with_comma = [
        index
        for index, cells, kinds in spaces.splitter.rows(lines, lines.sample(span))
        if spaces.is_row(kinds) and any("," in cells[column] for column in spaces.numeric)
    ]
    doubtful = [row.line for row in commas.rows(lines, with_comma) if commas.is_row(row.kinds)]
    if not doubtful:
        return None
    if decimal is not None:
        return spaces if decimal == "," else commas
    if len(spaces.text) < len(commas.text):
        return spaces
    if any("." in lines[index] for index in doubtful) and not commas.text:
        return commas
    first = doubtful[0]
    above = (lines[index] for index in range(first - 1, span.start - 1, -1))
    headings = list(islice((line for line in above if any(map(str.isalpha, line))), _HEADINGS))
    for heading in headings:
        names = len(commas.splitter.split(heading))
        if names == commas.width or (names > 1 and spaces.width == 1):
            return commas
        if spaces.width > 1 and len(spaces.splitter.split(heading)) == spaces.width:
            return spaces
    # No whole number is written with a leading zero, as the 05 in 1,05 would be.
    is_padded = any(re.search(r"\d,0\d", lines[index]) for index in doubtful)
    if not (headings or is_padded or commas.text) and commas.score >= spaces.score:
        return commas
    raise InputError(
        f"line {first + 1}: the comma in {quoted(lines[first])} could be a decimal mark or could "
        f"separate columns. Pass {option('decimal', ',')} for the first, or "
        f"{option('separator', ',')} for the second."
    )
