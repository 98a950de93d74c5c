"""The report as a piece of LaTeX, for a document that loads siunitx."""

import math
import unicodedata

from talweg.diagnostics.summary import Summary
from talweg.present.content import TEX_TEMPLATES, Markup, ReportTable, content, visible
from talweg.spelling import greek_name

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
    "²": r"\ensuremath{^2}",
    "³": r"\ensuremath{^3}",
}
# TeX has no command for the Greek letters that look like Latin ones.
_LIKE_LATIN = dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo", strict=True))


def latex_report(summary: Summary) -> str:
    report = content(summary)
    figures = _escaped(", ".join(report.goodness)).replace("chi2", r"$\chi^2$")
    notes = [rf"\item {_escaped(note)}" for note in report.notes]
    blocks = [
        rf"\par\noindent\textbf{{{_escaped(report.title)}}}",
        *(rf"\noindent {_escaped(line)}" for line in report.about),
        _table(report.parameters, ""),
        *(_table(table, table.title) for table in report.tables),
        rf"\noindent {figures}. {_escaped(report.verdict)}",
        "\n".join([r"\begin{itemize}", *notes, r"\end{itemize}"]) if notes else "",
    ]
    return "% Needs \\usepackage{siunitx}.\n" + "\n\n".join(filter(None, blocks)) + "\n"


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
        return rf"\num{{{text}}}"
    return text.replace("inf", r"\infty").replace("nan", r"\textrm{undefined}")


_cell = Markup(_escaped, _number, *TEX_TEMPLATES)


def _table(table: ReportTable, title: str) -> str:
    header, *rows = (" & ".join(map(_cell, row)) + r" \\" for row in (table.header, *table.rows))
    alignment = "l" + ("r" if title else "l") * (len(table.header) - 1)
    return "\n".join(
        [
            r"\begin{center}",
            *([_escaped(title) + r" \\[0.5ex]"] if title else []),
            rf"\renewcommand{{\arraystretch}}{{1.25}}\begin{{tabular}}{{{alignment}}}",
            *(r"\hline", header, r"\hline", *rows, r"\hline"),
            r"\end{tabular}",
            r"\end{center}",
        ]
    )
