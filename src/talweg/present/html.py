"""The report as HTML: a fragment for a notebook, and a page that needs no other file."""

import base64
import html

from talweg.diagnostics.summary import Summary
from talweg.present.content import Markup, ReportTable, content, visible
from talweg.present.typeset import in_unicode

# Colours are inherited, so the fragment suits a notebook's light and dark themes alike.
_STYLE = """<style>
.talweg { line-height: 1.45; overflow-wrap: anywhere; }
.talweg .scroll { overflow-x: auto; margin: 1em 0; }
.talweg table { border-collapse: collapse; margin: 0; font-variant-numeric: tabular-nums; }
.talweg caption { text-align: left; font-weight: 600; white-space: nowrap; }
.talweg th, .talweg td { padding: .25em .8em; text-align: left; white-space: nowrap; }
.talweg thead th { border-bottom: 1px solid #8888; }
.talweg .numbers td, .talweg .numbers thead th { text-align: right; }
.talweg .arms { display: inline-grid; font-size: .75em; line-height: 1.1; vertical-align: middle; }
.talweg .about { opacity: .75; margin: .2em 0; }
.talweg img { max-width: 100%; height: auto; background: white; margin-top: 1em; }
</style>"""

# The classes keep MathJax from typesetting a name that holds dollar signs.
_OPENING = '<div class="talweg tex2jax_ignore mathjax_ignore">'

_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
</head>
<body style="font-family: system-ui, sans-serif; max-width: 52em; margin: 2em auto; padding: 0 1em">
{body}
</body>
</html>
"""


def html_page(summary: Summary, figure: bytes | None) -> str:
    """A whole page, with the figure in SVG if there is one."""
    body = html_fragment(summary, figure)
    return _PAGE.format(title=_escaped(summary.descriptions[0]), body=body)


def html_fragment(summary: Summary, figure: bytes | None = None) -> str:
    report = content(summary)
    lines = [
        _OPENING,
        _STYLE,
        f"<h3>{_escaped(report.title)}</h3>",
        *(f'<p class="about">{_escaped(line)}</p>' for line in report.about),
        _image(figure) if figure else "",
        _table(report.parameters, "parameters") if report.parameters.rows else "",
        *(_table(table, "numbers") for table in report.tables),
        f"<p>{_escaped(', '.join(report.goodness)).replace('chi2', 'χ²')}<br>",
        f"<strong>{report.verdict}</strong></p>",
        "<ul>" if report.notes else "",
        *(f"<li>{_escaped(note)}</li>" for note in report.notes),
        "</ul>" if report.notes else "",
        "</div>",
    ]
    # With entities for all else, the page survives being written in any encoding.
    return "\n".join(filter(None, lines)).encode("ascii", "xmlcharrefreplace").decode()


def _escaped(text: str) -> str:
    return html.escape(visible(text)).encode("ascii", "xmlcharrefreplace").decode()


def _image(figure: bytes) -> str:
    encoded = base64.b64encode(figure).decode()
    return f'<img alt="A plot of the fit" src="data:image/svg+xml;base64,{encoded}">'


_cell = Markup(
    _escaped,
    number=lambda text: text.replace("-", "−").replace("inf", "∞"),
    asymmetric='{} <span class="arms"><span>+{}</span><span>−{}</span></span>',
    scaled="({}) × 10<sup>{}</sup>",
    exponent=lambda power: str(power).replace("-", "−"),
    mathematics=lambda formula: in_unicode(formula, _escaped, _script),
)


def _script(sign: str, text: str) -> str:
    return "<{0}>{1}</{0}>".format("sup" if sign == "^" else "sub", text.replace("-", "−"))


def html_table(table: ReportTable) -> str:
    """One table as a fragment."""
    lines = [_OPENING, _STYLE, _table(table, "numbers"), "</div>"]
    return "\n".join(lines).encode("ascii", "xmlcharrefreplace").decode()


def _table(table: ReportTable, kind: str) -> str:
    header = "".join(f'<th scope="col">{_cell(name)}</th>' for name in table.header)
    rows = "\n".join(
        f'<tr><th scope="row">{_cell(name)}</th>'
        + "".join(f"<td>{_cell(cell)}</td>" for cell in cells)
        + "</tr>"
        for name, *cells in table.rows
    )
    caption = f"<caption>{_escaped(table.title)}</caption>" if kind == "numbers" else ""
    return (
        f'<div class="scroll"><table class="{kind}">{caption}\n'
        f"<thead><tr>{header}</tr></thead>\n<tbody>\n{rows}\n</tbody></table></div>"
    )
