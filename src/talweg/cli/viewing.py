"""``talweg columns`` and ``talweg show``, which look at a file and fit nothing."""

from types import SimpleNamespace
from typing import Any

import click
lazy import numpy as np

import talweg as tw
from talweg.cli import options
from talweg.cli.terminal import show_result
lazy from talweg.cli import outputs
lazy from talweg.cli.dataset import read_file
lazy from talweg.cli.sections import derived
lazy from talweg.cli.spectra import notation
lazy from talweg.cli.values import spellings
lazy from talweg.present.content import ReportTable, visible
lazy from talweg.present.text import table_lines


@click.command(cls=options.Command, params=[click.Argument(["file"]), *options.READING])
def columns(**request: Any) -> None:
    """List the columns of the table in FILE, as they are read."""
    table = read_file(SimpleNamespace(**request))[0]
    rows = []
    for position, (name, column) in enumerate(table.items(), 1):
        filled = column[~np.isnan(column)]
        ends = (f"{filled.min():.8g}", f"{filled.max():.8g}") if filled.size else ("", "")
        count = "text" if name in table.text_columns else str(filled.size)
        rows.append((name, str(position), "".join(spellings(name)[:1]), count, *ends))
    title = f"{visible(table.source)}: lines {table.lines[0]} to {table.lines[-1]}"
    header = ("name", "position", "in a formula", "values", "least", "greatest")
    show_result("\n".join(table_lines(ReportTable(title, header, tuple(rows)))))


@click.command(
    cls=options.Command,
    params=[
        click.Argument(["file"]),
        *options.under(
            "Output", options.DERIVE, options.SYMBOL, options.UNIT, options.JSON, options.REPORT
        ),
    ],
)
def show(**given: Any) -> None:
    """Report a result that was saved as JSON in FILE."""
    request = SimpleNamespace(**given)
    reports, result = outputs.plan(request, [], [request.file]), tw.load(request.file)
    outputs.write_reports(
        result.annotated(sections=derived(request, result), **notation(request)).report, reports
    )
