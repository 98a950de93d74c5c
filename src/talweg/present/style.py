"""The colours, captions and grids that all plots share. Matplotlib's settings are left alone."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.mathtext import MathTextParser
from matplotlib.ticker import MaxNLocator
lazy import matplotlib.pyplot as plt

from talweg.diagnostics.summary import Summary
from talweg.errors import InputError
from talweg.present.content import TEX_TEMPLATES, Markup, Number, estimate, plain, visible
from talweg.present.rounding import Rounded
from talweg.present.typeset import Typeset, symbol, unit, with_unit

# The palette of Okabe and Ito (2008), which colour-blind readers can tell apart.
BLUE, VERMILION, SKY = "#0072B2", "#D55E00", "#56B4E9"
PALETTE = (BLUE, VERMILION, "#009E73", "#CC79A7", "#E69F00", SKY)
INK, GREY, PALE = "#222222", "#777777", "#AAAAAA"
_DASHES = ("-", "--", "-.", ":")
_MATHTEXT = Markup(str, lambda text: text.replace("inf", r"\infty"), *TEX_TEMPLATES)


def series(position: int) -> dict[str, Any]:
    """The colour and dashes of one line among several, so that they differ in black and white."""
    return {
        "color": PALETTE[position % len(PALETTE)],
        "linestyle": _DASHES[position % len(_DASHES)],
    }


class _ShownOnce(Figure):
    """A notebook would show a figure as the value of its cell, and again as one of pyplot's."""

    def _repr_html_(self) -> Any:
        if "inline" in plt.get_backend():
            plt.close(self)
        return super()._repr_html_()


def new_figure(width: float, height: float) -> Figure:
    """A figure of so many inches that ``plt.show()`` knows of."""
    kind = _ShownOnce if "inline" in plt.get_backend() else Figure
    return plt.figure(figsize=(width, height), layout="constrained", FigureClass=kind)


def figure_of(axes: Axes) -> Figure:
    """The whole figure, also for axes in a part of one."""
    return axes.figure.figure


def given_axes(axes: Any, counts: tuple[int, ...]) -> list[Axes]:
    """The user's axes as a flat list, which must have one of these lengths."""
    found = list(np.ravel(np.asarray(axes, dtype=object)))
    if len(found) not in counts or not all(isinstance(each, Axes) for each in found):
        wanted = " or ".join(map(str, dict.fromkeys(counts)))
        raise InputError(f"axes: give {wanted} Matplotlib axes, as from plt.subplots.")
    return found


def literal(text: str) -> str:
    """Text that Matplotlib shows as it is, but for the mathematics of a caller's label."""
    if isinstance(text, Typeset) and "$" in text:
        with suppress(ValueError):  # it is beyond Matplotlib's mathematics
            MathTextParser("path").parse(written := text.written(literal, "${}$".format))
            return written
    return visible(text).replace("$", r"\$")


def label(axes: Axes, x: str | None = None, y: str | None = None) -> None:
    """Name the axes, and give them the common look."""
    if x is not None:
        axes.set_xlabel(literal(x))
    if y is not None:
        axes.set_ylabel(literal(y))
    axes.tick_params(which="both", direction="in", top=True, right=True)


def caption(name: str, number: Number | Rounded) -> str:
    """``name = value ± error``, typeset unless Matplotlib might read the name as a formula too."""
    is_plain = isinstance(number, Number) or ("$" in name and not isinstance(name, Typeset))
    return f"{literal(name)} = {(plain if is_plain else _MATHTEXT)(number)}"


def parameter_caption(summary: Summary, name: str) -> str:
    role = "" if summary.role(name) == "free" or not summary.free else f" ({summary.role(name)})"
    text = caption(symbol(summary, name), estimate(summary, name))
    return f"{text} {literal(unit(summary, name))}".rstrip() + role


def summand_caption(summary: Summary, name: str) -> str:
    """A summand is named by its yield or by its parameters."""
    return ", ".join(literal(symbol(summary, each)) for each in name.split(", "))


def axis_name(summary: Summary, name: str) -> str:
    return with_unit(symbol(summary, name), unit(summary, name))


def region_colour(level: float) -> tuple[str, float]:
    """The fill of a region, which is paler at a higher confidence level."""
    return SKY, 0.9 - 0.7 * level**2


@contextmanager
def panel_grid(count: int, axes: Any, width: float, height: float) -> Iterator[list[Axes]]:
    """The user's axes, or new ones of so many inches each, with one legend below once drawn."""
    if axes is not None:
        yield given_axes(axes, (count,))
        return
    columns = 2 if count == 4 else min(count, 3)
    rows = math.ceil(count / columns)
    figure = new_figure(max(width * columns, 4.6), height * rows + 0.5)
    yield [figure.add_subplot(rows, columns, 1 + position) for position in range(count)]
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(labels), frameon=False)


@contextmanager
def corner_grid(
    names: Sequence[str], axes: Any, diagonal: str | None = None
) -> Iterator[dict[tuple[int, int], Axes]]:
    """The lower triangle of a square of axes by row and column, labelled once it is drawn.

    The panels on the diagonal share the vertical scale of the first, whose label is ``diagonal``.
    """
    count = len(names)
    if axes is None:
        side = max(2.1 * count + 0.6, 5.4)
        axes = new_figure(side, side if count > 1 else 3.8).subplots(count, count)
    square = {divmod(at, count): each for at, each in enumerate(given_axes(axes, (count**2,)))}
    yield {(row, column): each for (row, column), each in square.items() if column <= row}
    entries: dict[str, Any] = {}
    for (row, column), each in square.items():
        if column > row:
            each.set_axis_off()
            continue
        bottom, up = row == count - 1, None if column else names[row] if row else diagonal
        label(each, names[column] if bottom else None, up)
        each.tick_params(labelbottom=bottom, labelleft=up is not None)
        each.xaxis.get_offset_text().set_visible(bottom)
        each.yaxis.get_offset_text().set_visible(up is not None)
        for axis in (each.xaxis, each.yaxis)[: 1 + (column < row)]:
            axis.set_major_locator(MaxNLocator(4))
        handles, labels = each.get_legend_handles_labels()
        entries |= zip(labels, handles, strict=True)
    square[0, count - 1].legend(entries.values(), entries, loc="upper right", frameon=False)
