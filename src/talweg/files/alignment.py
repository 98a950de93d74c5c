"""Between aligned spaces, an empty cell shows only by where its neighbours stand."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from operator import eq

# A choice: fewer rows line up by chance.
_FEWEST_ROWS = 3
_CELL = re.compile(r"\S+")
_MARK = re.compile(r"[.,]|$")

Edges = tuple[int | None, ...]
"""Where a cell starts, where its decimal mark is or would be, and where it ends."""


@dataclass(frozen=True)
class Alignment:
    """For each column, the edges that all its cells share, with None for those that vary."""

    columns: tuple[Edges, ...]

    def spread(self, line: str) -> list[str] | None:
        """The line's cells with the empty ones filled in, or None unless each is in its place."""
        cells = [""] * len(self.columns)
        for found in _CELL.finditer(line.expandtabs()):
            edges = _edges(found)
            places = [at for at, shared in enumerate(self.columns) if any(map(eq, edges, shared))]
            if len(places) != 1 or cells[places[0]]:
                return None
            cells[places[0]] = found[0]
            # A line that was cut short may have lost digits, unless its last cell is seen to end.
            is_whole = self.columns[places[0]][-1] == edges[-1] or line[-1].isspace()
        return cells if any(cells) and (cells[-1] or is_whole) else None


def find_alignment(rows: Sequence[str], width: int) -> Alignment | None:
    """From rows that have every cell. None unless they are padded to line up."""
    rows = [row.expandtabs() for row in rows]
    cells = [list(map(_edges, _CELL.finditer(row))) for row in rows]
    padded = any("  " in row.strip() for row in rows)
    if len(rows) < _FEWEST_ROWS or not padded or any(len(row) != width for row in cells):
        return None
    columns = tuple(
        tuple(edge[0] if len(set(edge)) == 1 else None for edge in zip(*column, strict=True))
        for column in zip(*cells, strict=True)
    )
    return None if (None, None, None) in columns else Alignment(columns)


def _edges(cell: re.Match[str]) -> Edges:
    mark = _MARK.search(cell.string, *cell.span())
    assert mark is not None
    return cell.start(), mark.start(), cell.end()
