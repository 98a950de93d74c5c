"""The shape of a table: the separator under which most lines are alike rows of numbers."""

import re
from collections import defaultdict
from dataclasses import dataclass
from itertools import groupby, islice

from talweg.errors import InputError
from talweg.files.alignment import Alignment, find_alignment
from talweg.files.cells import NUMBER, SEPARATORS, SPACES, WORD, Splitter, is_setting
from talweg.files.lines import Lines
from talweg.files.wording import option, quoted

# The sample is bounded, so that finding the shape costs the same for any length of file.
_SAMPLE_LINES = 400
_SAMPLE_CHARACTERS = 60_000
_FEWEST_SAMPLE_LINES = 12
# A choice: rows with words are also what a preamble or a wrong separator gives.
_DISCOUNT = 0.1
# A choice: the lines of text in which a header is sought, past units and comments.
_HEADINGS = 3
_PADDED_WITH_ZERO = re.compile(r"\d,0\d")


@dataclass(frozen=True)
class Layout:
    """What a row looks like: its number of cells, and which hold numbers and which text."""

    splitter: Splitter
    width: int
    numeric: tuple[int, ...]
    text: frozenset[int]
    score: float
    alignment: Alignment | None = None

    def cells(self, line: str) -> list[str]:
        """Those of a line of the table, where alignment may show that some are empty."""
        cells = self.splitter.row(line)
        if self.alignment and 0 < len(cells) < self.width:
            return self.alignment.spread(line) or cells
        return cells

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


def sample(lines: Lines, span: range) -> list[int]:
    """Indices of non-empty lines, spread evenly over ``span``."""
    is_dense = all(lines[index] for index in span[:: len(span) // 16 + 1])
    filled = span if is_dense else lines.not_empty(span)
    typical = max((len(lines[index]) for index in filled[:: len(filled) // 16 + 1]), default=0)
    count = min(_SAMPLE_LINES, max(_SAMPLE_CHARACTERS // (typical + 1), _FEWEST_SAMPLE_LINES))
    return [int(index) for index in filled[:: len(filled) // count + 1] if lines[index]]


def find_layout(
    lines: Lines,
    span: range,
    separator: str | None,
    decimal: str | None,
    missing: frozenset[str],
) -> Layout | None:
    """The best layout of the lines in ``span``, or None if they hold no numbers."""
    examples = [lines[index] for index in sample(lines, span)]
    layouts = {}
    for candidate in SEPARATORS if separator is None else (separator,):
        splitter = Splitter(candidate, missing)
        must_split = separator is None and candidate != SPACES
        usable = [line for line in examples if not must_split or candidate in line]
        layout = _commonest_layout(usable, splitter)
        if layout and (layout.width > 1 or not must_split):
            layouts[candidate] = layout
    best = max(layouts.values(), key=lambda layout: layout.score, default=None)
    if best and best.splitter.separator in (",", SPACES) and {",", SPACES} <= layouts.keys():
        commas, spaces = layouts[","], layouts[SPACES]
        if min(commas.score, spaces.score) >= best.score / 4:
            return _role_of_comma(lines, span, examples, commas, spaces, decimal) or best
    return best


def _commonest_layout(examples: list[str], splitter: Splitter) -> Layout | None:
    """Group the rows by their width and the places of their words, and take the weightiest."""
    known = splitter.separator in SEPARATORS
    stronger = SEPARATORS[: SEPARATORS.index(splitter.separator)] if known else ()
    weights: dict[tuple[int, frozenset[int]], list[float]] = defaultdict(list)
    rows = []
    for line in examples:
        if not (cells := splitter.row(line)):
            continue
        kinds = splitter.kinds(cells)
        words = frozenset(column for column, kind in enumerate(kinds) if kind == WORD)
        shape = (len(cells), words) if NUMBER in kinds else None
        rows.append((shape, kinds, line))
        if shape:
            unsplit = any(mark in cells[column] for column in words for mark in stronger)
            # Spaces would find stray numbers in "Channel 1,Channel 2" and in "1.5 V,2 A".
            if unsplit and splitter.separator == SPACES:
                continue
            weights[shape].append(_DISCOUNT ** (bool(words) + unsplit + is_setting(cells)))
    if not weights:
        return None
    # One line of any shape turns up by chance, so the first counts for little.
    scores = {shape: sum(found) - 0.99 * max(found) for shape, found in weights.items()}
    best = max(reversed(scores), key=scores.__getitem__)
    # Stray numbers around a table have its shape too, but do not lie in its longest stretch.
    stretches = (list(run) for shape, run in groupby(rows, lambda row: row[0]) if shape == best)
    longest = max(stretches, key=len)
    numeric = {at for _, kinds, _ in longest for at, kind in enumerate(kinds) if kind == NUMBER}
    full = [line for shape, _, line in rows if shape == best]
    alignment = find_alignment(full, best[0]) if splitter.separator == SPACES else None
    return Layout(splitter, best[0], tuple(sorted(numeric)), best[1], scores[best], alignment)


def _role_of_comma(
    lines: Lines,
    span: range,
    examples: list[str],
    commas: Layout,
    spaces: Layout,
    decimal: str | None,
) -> Layout | None:
    """Decide whether ``1,5`` is one number or two; None if that is not in question."""

    def reads_both_ways(line: str) -> bool:
        cells = spaces.splitter.row(line)
        return (
            spaces.is_row(spaces.splitter.kinds(cells))
            and any("," in cells[column] for column in spaces.numeric)
            and commas.is_row(commas.splitter.kinds(commas.splitter.row(line)))
        )

    doubtful = list(filter(reads_both_ways, examples))
    if not doubtful:
        return None
    if decimal is not None:
        return spaces if decimal == "," else commas
    if any("." in line for line in doubtful) and not commas.text:
        return commas
    if len(spaces.text) < len(commas.text):
        return spaces
    first = next(index for index in span if lines[index] == doubtful[0])
    above = (lines[index] for index in range(first - 1, span.start - 1, -1))
    headings = list(islice((line for line in above if any(map(str.isalpha, line))), _HEADINGS))
    for heading in headings:
        names = len(commas.splitter.split(heading))
        if names == commas.width or (names > 1 and spaces.width == 1):
            return commas
        if spaces.width > 1 and len(spaces.splitter.split(heading)) == spaces.width:
            return spaces
    plain_pairs = not commas.text and commas.score >= spaces.score
    if plain_pairs and not headings and not any(map(_PADDED_WITH_ZERO.search, doubtful)):
        return commas
    raise InputError(
        f"line {first + 1}: the comma in {quoted(doubtful[0])} could be a decimal mark or could "
        f"separate columns. Pass {option('decimal', ',')} for the first, or "
        f"{option('separator', ',')} for the second."
    )
