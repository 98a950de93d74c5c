"""The report as plain text, as GitHub's Markdown and as CSV.

Tables are aligned here and not by Rich, which takes longer to import than a fit takes to run.
"""

import csv
import io
import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import replace

from talweg.diagnostics.summary import Summary
from talweg.present.content import Markup, Number, ReportTable, content, plain, visible

_WIDTH = 88
# Also what would make a link of an address, or open a list or a rule at the start of a line.
_SPECIAL = re.compile(r"[\\`*_\[\]|#~$!@]|:(?=//)|(?<=www)\.|^[-+=]|(?<=^\d)[.)]")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_CSV_COLUMNS = ("value", "error", "low", "high")

_markdown = Markup(
    lambda text: _SPECIAL.sub(r"\\\g<0>", visible(text)).translate(_ENTITIES),
    mathematics=lambda formula: "${}$".format(formula.replace("|", r"\vert ").translate(_ENTITIES)),
)


def text_report(summary: Summary) -> str:
    report, rows = content(replace(summary, symbols={})), []  # names are what one can type
    for name, estimate, *others in report.parameters.rows:
        value, space, errors = plain(estimate).partition(" ")
        rows.append([plain(name), " = ", value, space + errors, *(f"  {plain(e)}" for e in others)])
    return paragraphs(
        map(visible, (report.title, *report.about)),
        _aligned(rows, "<<><<<", ""),
        *map(table_lines, report.tables),
        [", ".join(report.goodness), report.verdict],
        wrapped(report.notes, bullet="- "),
    )


def paragraphs(*blocks: Iterable[str]) -> str:
    """Blocks of lines, with a blank line between those that are not empty."""
    return "\n\n".join(filter(None, map("\n".join, blocks)))


def table_lines(table: ReportTable) -> list[str]:
    rows = [[plain(cell) for cell in row] for row in (table.header, *table.rows)]
    return [visible(table.title), *_aligned(rows, "<".ljust(len(table.header), ">"), "  ")]


def wrapped(sentences: Iterable[str], bullet: str = "") -> list[str]:
    """Each sentence in lines of the report's width, with a hanging indent."""
    wrapper = textwrap.TextWrapper(
        _WIDTH, bullet, "  ", break_long_words=False, break_on_hyphens=False
    )
    return [line for sentence in sentences for line in wrapper.wrap(visible(sentence))]


def _aligned(rows: Sequence[Sequence[str]], sides: str, gap: str) -> list[str]:
    """``sides`` has ``<`` or ``>`` for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    formats = [f"{side}{width}" for side, width in zip(sides, widths, strict=False)]
    return ["  " + gap.join(map(format, row, formats)).rstrip() for row in rows]


def markdown_report(summary: Summary) -> str:
    report = content(summary)
    blocks = [
        f"### {_markdown(report.title)}",
        *map(_markdown, report.about),
        markdown_table(report.parameters) if report.parameters.rows else "",
        *(f"**{_markdown(table.title)}**\n\n{markdown_table(table)}" for table in report.tables),
        _markdown(", ".join(report.goodness)).replace("chi2", "χ²"),
        f"**{report.verdict}**",
        "\n".join(f"- {_markdown(note)}" for note in report.notes),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def markdown_table(table: ReportTable) -> str:
    rule = [
        "--:" if any(isinstance(cell, Number) for cell in column) else ":--"
        for column in zip(table.header, *table.rows, strict=True)
    ]
    header, *rows = ([_markdown(cell) for cell in row] for row in (table.header, *table.rows))
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))


def csv_report(summary: Summary) -> str:
    """The parameters, derived quantities and intervals at full precision."""
    stream = io.StringIO()
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(["parameter", "value", "error", "role", "low", "high"])
    for name in summary.names:
        numbers = (summary.values[name], summary.errors[name])
        ends = summary.intervals.get(name, ("", ""))
        writer.writerow([as_text(name), *numbers, summary.role(name), *ends])
    for section in summary.sections:
        for name, row in section.rows.items():
            value, error, low, high = (row.get(key, "") for key in _CSV_COLUMNS)
            if not row.keys().isdisjoint(_CSV_COLUMNS):
                writer.writerow([as_text(name), value, error, as_text(section.title), low, high])
            elif section.key.startswith("peaks"):
                for key in (key for key in row if f"{key} error" in row):
                    cells = as_text(f"{name} {key}"), row[key], row[f"{key} error"]
                    writer.writerow([*cells, as_text(section.title), "", ""])
    return stream.getvalue()


def as_text(name: str) -> str:
    """A CSV cell, behind an apostrophe if a spreadsheet would run it as a formula."""
    name = visible(name)
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name
