"""What a report says, in an order and in words that all its formats share."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from talweg.diagnostics.summary import Section, Summary, correlation
from talweg.elements import expanded, split
from talweg.fitting.estimate import Note
from talweg.present.rounding import Rounded, rounded, with_arms
from talweg.present.typeset import Typeset, in_unicode, symbol, unit, with_unit

FORMATS = ("text", "markdown", "latex", "html", "csv", "json")

# Choices: a larger matrix is too wide for a page, so its strongest pairs stand for it.
_LARGEST_MATRIX = 10
_MOST_PAIRS = 10
_STRONG = 0.5
_MOST_SETS = 30

TEX_TEMPLATES = (r"{} \pm {}", "{}^{{+{}}}_{{-{}}}", r"({}) \times 10^{{{}}}", "${}$")
"""Those of a `Markup` for LaTeX and for Matplotlib."""


class Number(NamedTuple):
    """A number without an error, in Python's notation."""

    text: str


Cell = str | Number | Rounded


@dataclass(frozen=True)
class Markup:
    """How a format writes a cell. The templates are filled with what ``number`` returns."""

    escape: Callable[[str], str]
    number: Callable[[str], str] = str
    symmetric: str = "{} ± {}"
    asymmetric: str = "{} +{} -{}"
    scaled: str = "({})e{}"
    """For a value with its errors, and their power of ten."""
    formula: str = "{}"
    """Goes round every cell that is no text."""
    exponent: Callable[[int], str] = str
    mathematics: Callable[[str], str] | None = None
    """For what stands between dollar signs in a caller's label. By default it becomes letters."""

    def __call__(self, cell: Cell) -> str:
        if isinstance(cell, Typeset):
            return cell.written(
                self.escape, self.mathematics or partial(in_unicode, escape=self.escape)
            )
        if isinstance(cell, str):
            return self.escape(cell)
        if isinstance(cell, Number):
            return self.formula.format(self.number(cell.text))
        template = self.symmetric if len(cell.errors) == 1 else self.asymmetric
        text = template.format(*map(self.number, (cell.value, *cell.errors)))
        if cell.exponent:
            text = self.scaled.format(text, self.exponent(cell.exponent))
        return self.formula.format(text)


class ReportTable(NamedTuple):
    """Rows whose first cell is a name."""

    title: str
    header: tuple[str, ...]
    rows: tuple[tuple[Cell, ...], ...]


class Content(NamedTuple):
    """A report, not yet escaped for any format."""

    title: str
    about: tuple[str, ...]
    parameters: ReportTable
    tables: tuple[ReportTable, ...]
    goodness: tuple[str, ...]
    verdict: str
    notes: tuple[str, ...]


def content(summary: Summary, for_paper: bool = False) -> Content:
    """The parts of a fit's report. A paper has symbols for all parameters, and no correlations."""
    title, *about = summary.descriptions
    columns: dict[str, list[Cell]] = {
        "Parameter": [symbol(summary, name, for_paper) for name in summary.scalars],
        "Value": [estimate(summary, name) for name in summary.scalars],
        "Unit": [unit(summary, name) for name in summary.scalars],
        "Remark": [_remark(summary, name, for_paper) for name in summary.scalars],
    }
    columns = {key: cells for key, cells in columns.items() if any(cells)}
    return Content(
        title,
        (*about, *filter(None, [summary.source])),
        ReportTable("Parameters", tuple(columns), tuple(zip(*columns.values(), strict=True))),
        (
            *([_peak_table(summary, summary.peaks)] if summary.peaks else []),
            *_arrays(summary, for_paper),
            *(() if for_paper else _correlations(summary)),
            *(
                section_table(s, summary)
                for s in summary.sections
                if s.rows and s is not summary.peaks
            ),
        ),
        goodness(summary),
        _verdict(summary),
        tuple(_notes(summary)),
    )


def _notes(summary: Summary) -> Iterator[str]:
    """Notes that say the same of several elements of an array become one."""
    alike: dict[str, list[Note]] = {}
    for note in summary.notes:
        array, index = split(note.parameters[0]) if len(note.parameters) == 1 else ("", None)
        key = note.message if index is None else note.message.replace(note.parameters[0], array)
        alike.setdefault(key, []).append(note)
    for first, *rest in alike.values():
        others = ", ".join(name for note in rest for name in note.parameters)
        also = f" The same holds for {others}." * bool(others)
        yield "Warning: " * first.warns + first.message + also


def estimate(summary: Summary, name: str) -> Number | Rounded:
    """A parameter with its error, or with the arms of its profile interval, upper one first."""
    value, error = summary.values[name], summary.errors[name]
    if name in summary.intervals:
        low, high = summary.intervals[name]
        return with_arms(low, value, high)
    return rounded(value, error) if error else Number(f"{value:.12g}")


def goodness(summary: Summary) -> tuple[str, ...]:
    """The figures of merit, each as ``name = number``."""
    if summary.chi2 is None or summary.ndf is None:
        return (f"-2 ln L = {summary.minimum:.{_digits(summary.minimum)}g}",)
    ndf = f"{summary.ndf:.0f}" if summary.ndf % 1 == 0 else f"{summary.ndf:.1f}"
    chi2 = f"{summary.chi2:.{_digits(summary.chi2)}g}"
    if summary.statistic == "squares":
        return f"residual sum of squares = {chi2}", f"ndf = {ndf}"
    label = "robust chi2" if summary.statistic == "robust" else "chi2"
    ratio = f" = {summary.chi2 / summary.ndf:.3g}" if summary.ndf > 0 else ""
    figures = (f"{label}/ndf = {chi2}/{ndf}{ratio}",)
    if summary.pvalue is None:
        return figures
    return *figures, f"p = {summary.pvalue:.2g}" if summary.pvalue > 1e-300 else "p < 1e-300"


def visible(text: str) -> str:
    """One line in which no character can steer a terminal or reorder its neighbours."""
    return "".join(
        letter if letter.isprintable() else " " if letter.isspace() else ascii(letter)[1:-1]
        for letter in text
    )


plain = Markup(visible)
"""``1.46 ± 0.16``, ``(3.1 +0.5 -0.4)e-7``, or the text itself."""


def _digits(number: float) -> int:
    """The digits that show tenths, since a difference of 1 in chi2 matters at any size."""
    return max(3, len(f"{abs(number):.0f}") + 1) if abs(number) < 1e9 else 4


def _remark(summary: Summary, name: str, for_paper: bool) -> str:
    if summary.role(name) != "free":
        return summary.role(name)
    marks = [
        note.kind.replace("-", " ")
        for note in summary.notes
        if name in note.parameters and note.kind in ("at-bound", "undetermined")
    ]
    return ", ".join(marks + ["profile interval"] * (name in summary.intervals and not for_paper))


def _verdict(summary: Summary) -> str:
    kinds = {note.kind for note in summary.notes}
    if not summary.converged:
        return "The fit did not converge. These numbers are its last state, not a result."
    if any(note.warns for note in summary.notes):
        return "The fit converged, but some of its numbers cannot be trusted."
    if "poor-fit" in kinds:
        return "Poor fit: the model does not describe the data within their uncertainties."
    if "too-good" in kinds:
        return "Suspiciously good fit: the data lie closer to the model than expected."
    if summary.pvalue is not None:
        return (
            "Good fit: the model describes the data within their uncertainties."
            if summary.pvalue >= 0.05
            else "Marginal fit: a correct model does this badly less than one time in twenty."
        )
    reason = {
        "squares": "without uncertainties there is",
        "mixed": "with some uncertainties missing there is",
        "robust": "a robust loss gives",
        "penalty": "with a penalty there is",
        "sparse": "with so few counts chi2 gives",
        "nothing": "the value of this cost gives",
    }.get(summary.statistic, "with no degree of freedom left there is")
    return f"The fit converged; {reason} no test of the model."


def _arrays(summary: Summary, for_paper: bool) -> Iterator[ReportTable]:
    """The own parameters of each peak or of a few data sets, or the range of each long array."""

    def heading(name: str) -> str:
        return with_unit(symbol(summary, name, for_paper), unit(summary, name))

    def by_row(title: str, names: Sequence[str], labels: Iterable[str]) -> ReportTable:
        rows: Iterator[tuple[Cell, ...]] = (
            (label, *(estimate(summary, f"{name}[{row}]") for name in names))
            for row, label in enumerate(labels)
        )
        return ReportTable(title, ("", *map(heading, names)), tuple(rows))

    arrays = summary.arrays
    if peaks := summary.peaks:
        own = [name for name in arrays if summary.shapes[name] == (len(peaks.rows),)]
        arrays = tuple(name for name in arrays if name not in own)
        if rest := [name for name in own if not _column_of(summary, name, peaks)]:
            yield by_row("Parameters of each peak", rest, peaks.rows)
    if not arrays:
        return
    count = len(summary.values[arrays[0]])
    if summary.is_global and count <= _MOST_SETS:
        yield by_row("Each data set", arrays, map(summary.group, range(count)))
        return

    def overview(name: str) -> tuple[Cell, ...]:
        elements = expanded([name], summary.shapes)
        order = np.argsort(summary.values[name], axis=None)[[0, len(elements) // 2, -1]]
        chosen = (estimate(summary, elements[j]) for j in order)
        return heading(name), Number(str(len(elements))), *chosen

    header = ("", "elements", "lowest", "median", "highest")
    yield ReportTable("Arrays", header, tuple(map(overview, arrays)))


def _column_of(summary: Summary, array: str, peaks: Section) -> str | None:
    """The column of the table of peaks that an array's values stand in."""
    values = summary.values[array].tolist()
    keys = ("position", "area")
    return next((k for k in keys if [row.get(k) for row in peaks.rows.values()] == values), None)


def _peak_table(summary: Summary, peaks: Section) -> ReportTable:
    """A column that is a parameter shows its profile intervals."""
    table = section_table(peaks, summary)
    rows, columns = list(map(list, table.rows)), ["", *_cells(next(iter(peaks.rows.values()), {}))]
    for array in summary.arrays:
        if (column := _column_of(summary, array, peaks)) in columns:
            for j, row in enumerate(rows):
                row[columns.index(column)] = estimate(summary, f"{array}[{j}]")
    return table._replace(rows=tuple(map(tuple, rows)))


def _correlations(summary: Summary) -> Iterator[ReportTable]:
    listed = summary.names if summary.peaks else summary.scalars
    free = (name for name in listed if summary.role(name) == "free")
    names = [name for name in free if 0 < summary.errors[name] < math.inf]
    if len(names) < 2:
        return
    matrix = correlation(summary.covariance_of(names))
    names = [symbol(summary, name) for name in names]
    if len(names) <= _LARGEST_MATRIX:
        rows: tuple[tuple[Cell, ...], ...] = tuple(
            (name, *map(_coefficient, matrix[i, :i]), *[""] * (len(names) - 1 - i))
            for i, name in enumerate(names)
        )
        yield ReportTable("Correlations", ("", *names[:-1]), rows[1:])
        return
    strengths = abs(np.tril(matrix, -1))
    order = np.argsort(-strengths, axis=None, kind="stable")[:_MOST_PAIRS]
    pairs = [divmod(int(flat), len(names)) for flat in order]
    strong = [pair for pair in pairs if strengths[pair] >= _STRONG] or pairs[:1]
    yield ReportTable(
        "Strongest correlations",
        ("", "with", "correlation"),
        tuple((names[j], names[i], _coefficient(matrix[i, j])) for i, j in strong),
    )


def _coefficient(value: float) -> Number:
    """A correlation, with as many places as it takes to tell it from ±1."""
    places = next((n for n in range(2, 7) if abs(round(value, n)) < 1), 2)
    return Number(f"{value:z.{places}f}")


def section_table(section: Section, summary: Summary | None) -> ReportTable:
    """The ``summary`` has the symbols and units of the rows and columns."""

    def heading(name: str) -> str:
        if summary is None:
            return name
        along_x = section.key.startswith("peaks") and name in ("position", "fwhm")
        return with_unit(
            symbol(summary, name), unit(summary, name) or unit(summary, "mu" * along_x)
        )

    cells = {name: _cells(numbers) for name, numbers in section.rows.items()}
    columns = tuple(dict.fromkeys(column for row in cells.values() for column in row))
    rows = ((heading(name), *(row.get(c, "") for c in columns)) for name, row in cells.items())
    return ReportTable(section.title, ("", *map(heading, columns)), tuple(rows))


def _cells(numbers: Mapping[str, float]) -> dict[str, Cell]:
    """A value joins its error, and the ends of an interval keep the digits that its width earns."""
    cells: dict[str, Cell] = {name: Number(f"{number:.4g}") for name, number in numbers.items()}
    for name, number in numbers.items():
        if (error := "error" if name == "value" else f"{name} error") in numbers:
            cells[name] = (
                rounded(number, numbers[error]) if numbers[error] else Number(f"{number:.8g}")
            )
            del cells[error]
    if {"low", "high"} <= numbers.keys():
        for side in ("low", "high"):
            end = rounded(numbers[side], (numbers["high"] - numbers["low"]) / 10)
            cells[side] = Number(end.value + f"e{end.exponent}" * bool(end.exponent))
    return cells
