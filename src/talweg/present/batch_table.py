"""The fits of some labelled data sets as a table, with a row for each."""

import csv
import io
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

from talweg.arrays import Floats
from talweg.present.content import Cell, Number, ReportTable, visible
from talweg.present.rounding import rounded
from talweg.present.text import as_text, markdown_table, paragraphs, table_lines

FORMATS = ("text", "markdown", "csv", "json")

_SHOWN = ("chi2", "ndf", "pvalue", "minimum")


def batch_table(
    format: str,
    source: str,
    labels: Sequence[str],
    values: Mapping[str, Floats],
    errors: Mapping[str, Floats],
    columns: Mapping[str, Any],
) -> str:
    """``columns`` are all that CSV and JSON hold, at full precision and with the status last."""
    table = {name: column.tolist() for name, column in columns.items()}
    rows = list(zip(*table.values(), strict=True))
    if format == "json":  # which has no number for a fit that failed
        entries = (
            {n: v if v == v and v != math.inf else None for n, v in zip(table, row, strict=True)}
            for row in rows
        )
        return json.dumps(dict(zip(labels, entries, strict=True)), indent=2) + "\n"
    if format == "csv":
        stream = io.StringIO()
        lines = ([as_text(label), *row] for label, row in zip(labels, rows, strict=True))
        csv.writer(stream, lineterminator="\n").writerows([["data set", *table], *lines])
        return stream.getvalue()
    figures = [name for name in _SHOWN if name in table and name not in values]

    def cells(row: int) -> tuple[Cell, ...]:
        pairs = ((values[name][row], errors[name][row]) for name in values)
        estimates = (rounded(v, e) if e > 0 else Number(f"{v:.12g}") for v, e in pairs)
        numbers = (Number(f"{table[name][row]:.4g}") for name in figures)
        return labels[row], *estimates, *numbers, rows[row][-1]

    header = ("", *values, *figures, "status")
    shown = ReportTable("A fit for each data set", header, tuple(map(cells, range(len(labels)))))
    if format == "markdown":
        return markdown_table(shown) + "\n"
    return paragraphs([visible(source)], table_lines(shown))
