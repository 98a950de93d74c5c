"""The tables of a fit in LaTeX, as a paper has them. They need no package."""

import math
import re
import unicodedata
from itertools import batched

from talweg.diagnostics.summary import Summary
from talweg.present.content import TEX_TEMPLATES, Markup, ReportTable, content, visible
from talweg.spelling import greek_name

_MOST_ROWS = 32  # a choice: they fit on a page
_COMMANDS = {
    **{letter: f"\\{letter}" for letter in "#$%&_{}"},
    **{letter: f"{{{letter}}}" for letter in "[]*-"},  # or \\ and \item would read them
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "''",
    "'": r"\textquotesingle{}",
    "`": r"\textasciigrave{}",
    "±": r"\ensuremath{\pm}",
    "×": r"\ensuremath{\times}",
    "·": r"\ensuremath{\cdot}",
    "−": r"\ensuremath{-}",
    "µ": r"\ensuremath{\mu}",
    "°": r"\ensuremath{^\circ}",
    "⋅": r"\ensuremath{\cdot}",
    **{
        a: rf"\ensuremath{{{{}}^{{{b}}}}}"
        for a, b in zip("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻", "0123456789+-", strict=True)
    },
    **{a: rf"\ensuremath{{{{}}_{b}}}" for a, b in zip("₀₁₂₃₄₅₆₇₈₉", "0123456789", strict=True)},
}
# TeX has no command for the Greek letters that look like Latin ones.
_LIKE_LATIN = dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True))


def latex_report(summary: Summary) -> str:
    """It leaves out where the data lie and what to do next, but not that the fit is in doubt."""
    report = content(summary, for_paper=True)
    below = [r",\quad ".join(map(_figure, report.goodness))]
    below += [_escaped(note.message) for note in summary.notes if note.kind == "remark"]
    if not summary.converged or any(note.warns for note in summary.notes):
        below.append(rf"\textbf{{{_escaped(report.verdict)}}}")
    tables = [report.parameters._replace(title=""), *report.tables]
    blocks = [_tabulars(table) for table in tables if table.rows]
    return _centred("\n\n\\bigskip\n".join([*blocks, *below])) + "\n"


def latex_table(table: ReportTable) -> str:
    return _centred(_tabulars(table._replace(title="")))


def _centred(body: str) -> str:
    return "\n".join([r"\begin{center}\renewcommand{\arraystretch}{1.35}", body, r"\end{center}"])


def _figure(text: str) -> str:
    """A line of `goodness` as mathematics."""
    text = re.sub(r"[\d.]+e[-+]\d+", lambda number: _number(number[0]), text)
    text = re.sub(r"ndf|residual sum of squares|robust ", r"\\textrm{\g<0>}", text)
    return "${}$".format(text.replace("chi2", r"\chi^2").replace(" ln ", r"\ln "))


def _escaped(text: str) -> str:
    return "".join(map(_letter, unicodedata.normalize("NFC", visible(text))))


def _letter(letter: str) -> str:
    """One character in LaTeX, or its code point if pdfTeX would stop for lack of a glyph."""
    if known := _COMMANDS.get(letter) or _LIKE_LATIN.get(letter):
        return known
    if "Α" <= letter <= "ω" and (name := greek_name(letter)):
        return rf"\ensuremath{{\{name}}}"
    parts = unicodedata.normalize("NFD", letter)
    accented = letter <= "ž" and parts[0].isascii() and "\u0328" not in parts
    return letter if accented or letter in "ßøØæÆłŁ" else f"{{[}}U+{ord(letter):04X}{{]}}"


def _number(text: str) -> str:
    if math.isfinite(float(text)):
        digits, _, power = text.partition("e")
        return rf"{digits} \times 10^{{{int(power)}}}" if power else digits
    return text.replace("inf", r"\infty").replace("nan", r"\textrm{undefined}")


def _mathematics(formula: str) -> str:
    letters = (each if each.isascii() else rf"\textrm{{{_letter(each)}}}" for each in formula)
    return "${}$".format(re.sub(r"(?<!\\)[%#&]", r"\\\g<0>", "".join(letters)))


_cell = Markup(_escaped, _number, *TEX_TEMPLATES, mathematics=_mathematics)


def _tabulars(table: ReportTable) -> str:
    """A long table in pieces, between which a page may end."""
    pieces = enumerate(batched(table.rows, _MOST_ROWS, strict=False))
    tables = (table._replace(rows=rows, title="" if j else table.title) for j, rows in pieces)
    return "\n\n\\bigskip\n".join(map(_tabular, tables))


def _tabular(table: ReportTable) -> str:
    header, *rows = (" & ".join(map(_cell, row)) + r" \\" for row in (table.header, *table.rows))
    columns = zip(*table.rows, strict=True)
    alignment = "".join("l" if all(isinstance(c, str) for c in each) else "c" for each in columns)
    return "\n".join(
        [
            *([_escaped(table.title) + r" \\*[0.5ex]"] if table.title else []),
            rf"\begin{{tabular}}{{{alignment}}}",
            *(r"\hline", header, r"\hline", *rows, r"\hline"),
            r"\end{tabular}",
        ]
    )
