"""The parameters, derived quantities and intervals as CSV, at full precision."""

import csv
import io

from talweg.diagnostics.summary import Summary
from talweg.present.content import visible

_COLUMNS = ("value", "error", "low", "high")


def csv_report(summary: Summary) -> str:
    stream = io.StringIO()
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(["parameter", "value", "error", "role", "low", "high"])
    for name in summary.names:
        numbers = (summary.values[name], summary.errors[name])
        ends = summary.intervals.get(name, ("", ""))
        writer.writerow([_as_text(name), *numbers, summary.role(name), *ends])
    for section in summary.sections:
        for name, row in section.rows.items():
            value, error, low, high = (row.get(key, "") for key in _COLUMNS)
            if not row.keys().isdisjoint(_COLUMNS):
                writer.writerow([_as_text(name), value, error, _as_text(section.title), low, high])
    return stream.getvalue()


def _as_text(name: str) -> str:
    """A spreadsheet would run a cell that begins like a formula."""
    name = visible(name)
    return f"'{name}" if name.lstrip().startswith(("=", "+", "-", "@")) else name
