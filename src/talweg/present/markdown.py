"""The report in GitHub's Markdown."""

import re

from talweg.diagnostics.summary import Summary
from talweg.present.content import Cell, Number, ReportTable, content, visible
from talweg.present.text import plain

# Also what would make a link of an address, or open a list or a rule at the start of a line.
_SPECIAL = re.compile(r"[\\`*_\[\]|#~$!@]|:(?=//)|(?<=www)\.|^[-+=]|(?<=^\d)[.)]")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def markdown_report(summary: Summary) -> str:
    report = content(summary)
    blocks = [
        f"### {_escaped(report.title)}",
        *map(_escaped, report.about),
        _table(report.parameters),
        *(f"**{_escaped(table.title)}**\n\n{_table(table)}" for table in report.tables),
        _escaped(", ".join(report.goodness)).replace("chi2", "χ²"),
        f"**{report.verdict}**",
        "\n".join(f"- {_escaped(note)}" for note in report.notes),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _escaped(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", visible(text)).translate(_ENTITIES)


def _cell(cell: Cell) -> str:
    return _escaped(cell) if isinstance(cell, str) else plain(cell)


def _table(table: ReportTable) -> str:
    rule = [
        "--:" if any(isinstance(cell, Number) for cell in column) else ":--"
        for column in zip(table.header, *table.rows, strict=True)
    ]
    header, *rows = ([_cell(cell) for cell in row] for row in (table.header, *table.rows))
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))
