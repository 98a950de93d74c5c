"""Figures of many fits: pulls, chi2 and p-values beside the curves that they should follow."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy import stats

from talweg.arrays import Floats
from talweg.errors import InputError
from talweg.present import style
from talweg.present.text import plain
from talweg.present.toy_report import measured_cell
from talweg.studies.summary import Column, Measured, ToySummary, histogram

_COLUMNS = 3
# A choice: so many toys tell what a panel must span.
_SAMPLE = 20_000


class Histogram(NamedTuple):
    """A quantity, the stretch of it to show, and the density that is expected there."""

    label: str
    title: str
    column: Column
    ends: tuple[float, float]
    expected: Callable[[Floats], Floats]


def toy_panels(
    summary: ToySummary, pulls: Mapping[str, Column], chi2: Column, pvalues: Column
) -> list[Histogram]:
    shape = stats.t(summary.student_ndf) if summary.student_ndf else stats.norm
    panels = []
    for name, column in pulls.items():
        each = summary.parameters[name]
        title = f"mean {_text(each.pull_mean)}\nwidth {_text(each.pull_width)}"
        low, high = _widened((-3.0, 3.0), column, 0.05)
        panels.append(Histogram(f"Pull of {name}", title, column, (low - 2, high + 2), shape.pdf))
    if summary.chi2 is not None and summary.expected_chi2 is not None:
        mean, variance = summary.expected_chi2
        law = stats.gamma(mean**2 / variance, scale=variance / mean)
        low, high = _widened(law.ppf([1e-4, 1 - 3e-4]), chi2, 0.002)
        title = f"mean {_text(summary.chi2.mean)}, ndf {summary.ndf:.4g}"
        panels.append(Histogram("χ²", title, chi2, (low * (low > 0.1 * high), high), law.pdf))
        title = f"test of uniformity: p = {summary.uniformity:.2g}"
        title = title if summary.uniformity else "not uniform"
        panels.append(Histogram("p-value", title, pvalues, (0.0, 1.0), np.ones_like))
    return panels


def _widened(ends: tuple[float, float], column: Column, tail: float) -> tuple[float, float]:
    """The ends, moved out until no more than a share ``tail`` of the toys lies beyond each."""
    values = column(slice(_SAMPLE))
    values = values[np.isfinite(values)]
    low, high = np.quantile(values, [tail, 1 - tail]) if values.size else ends
    return min(low, ends[0]), max(high, ends[1])


def bootstrap_panels(
    summary: ToySummary, values: Mapping[str, Column], errors: Mapping[str, float]
) -> list[Histogram]:
    """The estimates, beside the normal curve of the fit's own error."""
    panels = []
    for name, column in values.items():
        each = summary.parameters[name]
        widths = [width for width in (errors[name], each.spread.value) if 0 < width < math.inf]
        reach = 4.5 * max(widths, default=1.0)
        title = f"spread {each.spread.value:.3g}, error of the fit {errors[name]:.3g}"
        curve = stats.norm(each.truth, errors[name]).pdf
        panels.append(
            Histogram(name, title, column, (each.truth - reach, each.truth + reach), curve)
        )
    return panels


def plot_panels(panels: Sequence[Histogram], count: int, drawn: str, axes: Any) -> Figure:
    """``drawn`` says in the legend what was histogrammed."""
    if not panels:
        raise InputError("plot: no parameter was fitted, so there is nothing to draw.")
    if axes is None:
        columns = min(len(panels), _COLUMNS - (len(panels) == 4))
        rows = math.ceil(len(panels) / columns)
        figure = style.new_figure(max(3.8 * columns, 4.6), 2.7 * rows + 0.5)
        given = [figure.add_subplot(rows, columns, 1 + j) for j in range(len(panels))]
    else:
        given = style.given_axes(axes, (len(panels),))
    for each, panel in zip(given, panels, strict=True):
        _draw(each, panel, count, drawn)
    if axes is None:
        entries = given[0].get_legend_handles_labels()
        figure.legend(*entries, loc="outside lower center", ncols=2, frameon=False)
    return style.figure_of(given[0])


def _draw(axes: Axes, panel: Histogram, count: int, drawn: str) -> None:
    """The density is that of all fits, so those that failed or lie outside leave a deficit."""
    bins = int(np.clip(2.5 * count ** (1 / 3), 8, 80))
    edges, x = np.linspace(*panel.ends, bins + 1), np.linspace(*panel.ends, 300)
    density = histogram(panel.column, count, bins, panel.ends) / (count * np.diff(edges))
    axes.stairs(density, edges, fill=True, color=style.SKY, alpha=0.7, lw=0, label=drawn)
    with np.errstate(all="ignore"):
        curve = np.nan_to_num(panel.expected(x), posinf=0.0)
    axes.plot(x, curve, color=style.VERMILION, lw=1.4, label="Expected")
    axes.set(xlim=panel.ends, ylim=(0, 1.15 * max(density.max(), curve[3:].max()) or 1.0))
    axes.set_title(panel.title, fontsize="small")
    axes.xaxis.set_major_locator(MaxNLocator(5))
    style.label(axes, panel.label, "Density")


def _text(measured: Measured) -> str:
    return plain(measured_cell(measured)).replace("-", "−")
