"""The printed report. It is written without Rich, which takes longer to import than a fit."""

import textwrap
from collections.abc import Sequence

from talweg.diagnostics.summary import Summary
from talweg.present.content import Cell, Number, ReportTable, content, visible
from talweg.present.rounding import Rounded

_WIDTH = 88


def text_report(summary: Summary) -> str:
    report = content(summary)
    blocks = [
        [visible(line) for line in (report.title, *report.about)],
        _parameters(report.parameters),
        *map(table_lines, report.tables),
        [", ".join(report.goodness), report.verdict],
        [line for note in report.notes for line in _wrapped(note)],
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def plain(cell: Cell) -> str:
    """``1.46 ± 0.16``, ``(3.1 +0.5 -0.4)e-7``, or the text itself."""
    if isinstance(cell, Number):
        return cell.text
    return "".join(_halves(cell)) if isinstance(cell, Rounded) else visible(cell)


def _halves(number: Rounded) -> tuple[str, str]:
    """Split where the errors begin, so that a column can be aligned there."""
    errors = (" ± {}" if len(number.errors) == 1 else " +{} -{}").format(*number.errors)
    if number.exponent:
        return f"({number.value}", f"{errors})e{number.exponent}"
    return number.value, errors


def _parameters(table: ReportTable) -> list[str]:
    rows = []
    for name, value, *remark in table.rows:
        halves = _halves(value) if isinstance(value, Rounded) else (plain(value), "")
        rows.append([plain(name), " = ", *halves, "  " + "".join(map(plain, remark))])
    return _aligned(rows, [False, False, True, False, False], "")


def table_lines(table: ReportTable) -> list[str]:
    rows = [[plain(cell) for cell in row] for row in (table.header, *table.rows)]
    return [visible(table.title), *_aligned(rows, [False] + [True] * (len(rows[0]) - 1), "  ")]


def _aligned(rows: Sequence[Sequence[str]], to_right: Sequence[bool], gap: str) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  "
        + gap.join(
            cell.rjust(width) if right else cell.ljust(width)
            for cell, width, right in zip(row, widths, to_right, strict=True)
        ).rstrip()
        for row in rows
    ]


def _wrapped(note: str) -> list[str]:
    return textwrap.wrap(
        visible(note),
        _WIDTH,
        initial_indent="- ",
        subsequent_indent="  ",
        break_long_words=False,
        break_on_hyphens=False,
    )
