"""One further table of a report on its own, in each format."""

import csv
import io
import json
import math

from talweg.diagnostics.summary import Section, Summary
from talweg.errors import unknown_name
from talweg.present.content import FORMATS, section_table
from talweg.present.html import html_table
from talweg.present.latex import latex_table
from talweg.present.text import as_text, markdown_table, table_lines


def section_report(section: Section, summary: Summary | None, format: str) -> str:
    """The ``summary`` has the symbols and units. CSV and JSON are at full precision."""
    table = section_table(section, summary)
    match format:
        case "text":
            return "\n".join(table_lines(table))
        case "markdown":
            return markdown_table(table) + "\n"
        case "latex":
            return latex_table(table) + "\n"
        case "html":
            return html_table(table)
        case "json":
            rows = {
                name: {key: value if math.isfinite(value) else None for key, value in row.items()}
                for name, row in section.rows.items()
            }
            return json.dumps(rows, indent=2) + "\n"
        case "csv":
            columns = list(dict.fromkeys(key for row in section.rows.values() for key in row))
            writer = csv.writer(stream := io.StringIO(), lineterminator="\n")
            writer.writerow(["name", *map(as_text, columns)])
            for name, row in section.rows.items():
                writer.writerow([as_text(name), *(row.get(key, "") for key in columns)])
            return stream.getvalue()
        case _:
            raise unknown_name(format, FORMATS, "format", "report")
