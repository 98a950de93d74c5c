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
from talweg.present.content import plain
from talweg.present.toy_report import measured_cell
from talweg.studies.summary import Column, Measured, ToySummary, histogram

# A choice: so many toys tell what a panel must span.
_SAMPLE = 20_000


class ToyPanel(NamedTuple):
    """A quantity, the stretch of it to show, and the density that is expected there."""

    label: str
    title: str
    column: Column
    ends: tuple[float, float]
    expected: Callable[[Floats], Floats]


def toy_panels(
    summary: ToySummary, pulls: Mapping[str, Column], chi2: Column, pvalues: Column
) -> list[ToyPanel]:
    shape = stats.t(summary.student_ndf) if summary.student_ndf else stats.norm
    panels = []
    for name, column in pulls.items():
        each = summary.parameters[name]
        title = f"mean {_text(each.pull_mean)}\nwidth {_text(each.pull_width)}"
        low, high = _widened((-3.0, 3.0), column, 0.05)
        panels.append(ToyPanel(f"Pull of {name}", title, column, (low - 2, high + 2), shape.pdf))
    if summary.chi2 is not None and summary.expected_chi2 is not None:
        mean, variance = summary.expected_chi2
        law = stats.gamma(mean**2 / variance, scale=variance / mean)
        low, high = _widened(law.ppf([1e-4, 1 - 3e-4]), chi2, 0.002)
        title = f"mean {_text(summary.chi2.mean)}, ndf {summary.ndf:.4g}"
        panels.append(ToyPanel("χ²", title, chi2, (low * (low > 0.1 * high), high), law.pdf))
        title = f"test of uniformity: p = {summary.uniformity:.2g}"
        title = title if summary.uniformity else "not uniform"
        panels.append(ToyPanel("p-value", title, pvalues, (0.0, 1.0), np.ones_like))
    return panels


def _widened(ends: tuple[float, float], column: Column, tail: float) -> tuple[float, float]:
    """The ends, moved out until no more than a share ``tail`` of the toys lies beyond each."""
    values = column(slice(_SAMPLE))
    values = values[np.isfinite(values)]
    low, high = np.quantile(values, [tail, 1 - tail]) if values.size else ends
    return min(low, ends[0]), max(high, ends[1])


def bootstrap_panels(
    summary: ToySummary, values: Mapping[str, Column], errors: Mapping[str, float]
) -> list[ToyPanel]:
    """The estimates, beside the normal curve of the fit's own error."""
    panels = []
    for name, column in values.items():
        each = summary.parameters[name]
        widths = [width for width in (errors[name], each.spread.value) if 0 < width < math.inf]
        reach = 4.5 * max(widths, default=1.0)
        title = f"spread {each.spread.value:.3g}, error of the fit {errors[name]:.3g}"
        curve = stats.norm(each.truth, errors[name]).pdf
        panels.append(
            ToyPanel(name, title, column, (each.truth - reach, each.truth + reach), curve)
        )
    return panels


def plot_panels(panels: Sequence[ToyPanel], count: int, drawn: str, axes: Any) -> Figure:
    """Histograms of ``count`` fits, which the legend calls ``drawn``."""
    if not panels:
        raise InputError("plot: no parameter was fitted, so there is nothing to draw.")
    with style.panel_grid(len(panels), axes, 3.8, 2.7) as grid:
        for each, panel in zip(grid, panels, strict=True):
            _draw(each, panel, count, drawn)
    return style.figure_of(grid[0])


def _draw(axes: Axes, panel: ToyPanel, count: int, drawn: str) -> None:
    """One histogram. It is normalised to all fits, so those that failed leave a deficit."""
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
