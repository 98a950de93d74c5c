"""The figure of a fit: data, model and band above, pulls below, and the values beside them."""

import math
import re
import textwrap
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from talweg.arrays import Floats, Integers
from talweg.diagnostics.summary import Summary
from talweg.present import style
from talweg.present.content import goodness
from talweg.present.plot_data import Line, PlotData

# Choices: beyond these numbers of points, error bars and then markers merge into a smear.
_MOST_WITH_BARS, _MOST_AS_VECTORS = 400, 3000
# Choices: cells smaller than a marker, and groups that are few enough to follow by eye.
_CELLS, _GROUPS, _FEWEST_IN_A_GROUP = 500, 100, 25
# A choice: more lines than this do not fit beside one panel.
_MOST_PARAMETERS = 11


def plot_fit(
    panels: Sequence[PlotData],
    summary: Summary,
    log: str = "",
    axes: Any = None,
    new_figure: Callable[[float, float], Figure] = style.new_figure,
) -> Figure:
    """Draw in a new figure, or on the user's axes: one for each panel, or two with the pulls."""
    count = len(panels)
    if axes is None:
        given = _new_axes(panels, new_figure)
    else:
        given = style.given_axes(axes, (count, 2 * count))
    names = list(dict.fromkeys(name for panel in panels for name in panel.line.components))
    pairs = (
        zip(given[::2], given[1::2], strict=True) if len(given) > count else zip_longest(given, ())
    )
    entries: dict[str, Any] = {}
    for panel, (above, below) in zip(panels, pairs, strict=True):
        entries |= _draw(above, below, panel, names, log)
    figure, lines = style.figure_of(given[0]), legend_lines(panels, summary, log)
    if axes is None:
        add_legend(figure, entries, lines, loc="outside right upper", frameon=False)
    else:
        add_legend(given[0], entries, lines, loc="best", fontsize="small")
    return figure


def _new_axes(panels: Sequence[PlotData], new_figure: Callable[..., Figure]) -> list[Axes]:
    """Those of each panel, each followed by those of its pulls."""
    columns = 1 if len(panels) < 3 else 2 if len(panels) < 7 else 3
    rows = math.ceil(len(panels) / columns)
    figure = new_figure(2.2 + max(5.6, 4.4 * columns), max(4.6, 3.4 * rows))
    grid = figure.add_gridspec(rows, columns)
    for position, panel in enumerate(panels):
        cells = grid[position].subgridspec(2, 1, height_ratios=(3.4, 1), hspace=0)
        above = figure.add_subplot(cells[0])
        figure.add_subplot(cells[1], sharex=above)
        if len({each.title for each in panels}) > 1:
            title = textwrap.shorten(panel.title, 60, placeholder=" ...")
            above.set_title(style.literal(title), fontsize="medium", loc="left")
    return figure.axes


def legend_lines(panels: Sequence[PlotData], summary: Summary, log: str) -> list[str]:
    """The parameters, the goodness of fit, and how many data the axes cannot show."""
    names = scalars = summary.scalars
    if len(scalars) > _MOST_PARAMETERS:
        names = tuple(name for name in scalars if summary.role(name) == "free")
    lines = [style.parameter_caption(summary, name) for name in names[:_MOST_PARAMETERS]]
    if more := len(scalars) - len(lines):
        lines.append(f"and {more} more")
    for figure in goodness(summary) if summary.chi2 is not None else ():
        short = re.sub(r"(/[\d.]+) = .*", r"\1", figure).replace("chi2", "χ²")
        lines.append(short.replace("residual sum of squares", "Σ residual²"))
    hidden = sum(
        each.beyond + np.sum((each.x <= 0) & ("x" in log) | (each.y <= 0) & ("y" in log))
        for each in panels
    )
    if hidden:
        lines.append(f"{hidden:,} of the data off the axes")
    return lines if summary.converged else ["NOT CONVERGED", *lines]


def add_legend(
    owner: Axes | Figure, entries: dict[str, Any], lines: list[str], **look: Any
) -> None:
    handles = [*entries.values(), *[Line2D([], [], linestyle="")] * len(lines)]
    legend = owner.legend(handles, [" "] * len(handles), handlelength=1.6, **look)
    # Set afterwards, since a legend may drop a label that begins with an underscore.
    for text, words in zip(legend.get_texts(), [*entries, *lines], strict=True):
        text.set_text(words)


def _draw(
    above: Axes, below: Axes | None, panel: PlotData, names: Sequence[str], log: str
) -> dict[str, Any]:
    """Draw one panel, and return its entries of the legend. ``names`` are of all components."""
    line = panel.line
    if "x" in log:
        above.set_xscale("log")
    if "y" in log:
        above.set_yscale("log")
    entries = {"Data": _points(above, panel.x, panel.y, panel.xerr, panel.yerr, log)}
    above.update_datalim(_within_reach(panel), updatex=False)
    above.autoscale_view()
    if panel.is_histogram and ("x" not in log or line.x[0] > 0):
        above.set_xlim(line.x[0], line.x[-1])
    # The data set the view, so that a pole or a loose band cannot squeeze them flat.
    low, high = above.get_ylim()
    above.set_ylim(0 if panel.is_histogram and "y" not in log and panel.y.min() >= 0 else low, high)

    crowded = len(panel.x) > _MOST_WITH_BARS
    x, y, band = _cut_at_poles(line, low, high)
    (entries["Fit"],) = above.plot(x, y, color=style.BLUE, lw=1.6, zorder=2.5 + crowded)
    if (band > 0).any():
        entries["±1σ"] = above.fill_between(
            x, y - band, y + band, color=style.SKY, alpha=0.35, lw=0
        )
    for name, heights in line.components.items():
        look = style.series(1 + names.index(name) % (len(style.PALETTE) - 1))
        (entries[style.literal(name)],) = above.plot(line.x, heights, lw=1.4, zorder=2.4, **look)
    style.label(above, panel.labels[0] if below is None else None, panel.labels[1])
    if below is not None:
        above.tick_params(labelbottom=False)
        below.set_xscale(above.get_xscale())
        entries |= _pulls(below, panel, log)
        below.set_xlim(above.get_xlim())
    return entries


def _cut_at_poles(line: Line, low: float, high: float) -> Floats:
    """Rows of x, y and band, with a gap where y leaps through infinity across the whole view."""
    rows = np.array([line.x, line.y, np.zeros(len(line.x)) if line.band is None else line.band])
    rows[~np.isfinite(rows)] = np.nan
    sides = (line.y > max(high, 0)).astype(int) - (line.y < min(low, 0))
    return np.insert(rows, 1 + np.flatnonzero(sides[:-1] * sides[1:] < 0), np.nan, axis=1)


def _within_reach(panel: PlotData) -> Floats:
    """The points of the curve that lie near the data's own range, and so deserve to be seen."""
    line, (low, high) = panel.line, (panel.y.min(), panel.y.max())
    near = (line.y > low - 0.5 * (high - low)) & (line.y < high + 2 * (high - low))
    near &= (line.y > 0.1 * panel.y[panel.y > 0].min(initial=np.inf)) | (low < 0)
    return np.column_stack([line.x[near], line.y[near]])


def _points(
    axes: Axes, x: Floats, y: Floats, xerr: Floats | None, yerr: Floats | None, log: str
) -> Any:
    if len(x) <= _MOST_WITH_BARS:
        size, width = (4.0, 1.0) if len(x) <= 60 else (2.5, 0.7)
        return axes.errorbar(
            x, y, yerr, xerr, fmt="o", color=style.INK, markersize=size, elinewidth=width, zorder=3
        )
    shown = thinned(x, y, log)
    many = len(x) > _MOST_AS_VECTORS
    look: dict[str, Any] = {
        "color": style.PALE if many else style.GREY,
        "marker": "o",
        "linestyle": "",
        "mew": 0,
    }
    axes.plot(x[shown], y[shown], markersize=1.4 if many else 2.4, rasterized=many, **look)
    return Line2D([], [], markersize=3, **look)


def _pulls(axes: Axes, panel: PlotData, log: str) -> dict[str, Any]:
    entries = {}
    axes.axhline(0, color=style.BLUE, lw=1, zorder=2.5)
    _points(axes, panel.x, panel.pulls, None, None, log.replace("y", ""))
    reach = 1.15 * float(np.max(abs(panel.pulls), where=np.isfinite(panel.pulls), initial=0.0))
    if panel.pull_label != "Residual":
        for sigmas in (1, 2):
            axes.axhspan(-sigmas, sigmas, color=style.GREY, alpha=0.13, lw=0, zorder=0)
        axes.yaxis.set_major_locator(MaxNLocator(4, integer=True, symmetric=True))
        reach = max(reach, 3.0)
    if len(panel.x) > _MOST_WITH_BARS:
        (entries["Local mean"],) = axes.plot(
            *_local_means(panel.x, panel.pulls), color=style.VERMILION, lw=1.2, zorder=4
        )
    if reach:
        axes.set_ylim(-reach, reach)
    style.label(axes, panel.labels[0], panel.pull_label)
    return entries


def thinned(x: Floats, y: Floats, log: str) -> Integers:
    """The positions of one point from each occupied cell of a fine grid, so no outlier is lost."""
    with np.errstate(all="ignore"):
        across, up = np.log(x) if "x" in log else x, np.log(y) if "y" in log else y
    drawable = np.flatnonzero(np.isfinite(across) & np.isfinite(up))
    if len(drawable) <= 20 * _CELLS:
        return drawable
    chosen = np.full(_CELLS**2, -1)
    chosen[_cell(across[drawable]) * _CELLS + _cell(up[drawable])] = drawable
    return chosen[chosen >= 0]


def _cell(values: Floats) -> Integers:
    shares = (values - values.min()) / (np.ptp(values) or 1.0)
    return np.asarray(shares * (_CELLS - 1), np.int64)


def _local_means(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """The means of equally large groups of neighbours along x."""
    count = min(_GROUPS, max(len(x) // _FEWEST_IN_A_GROUP, 1))
    order = np.argsort(x, kind="stable")
    firsts = np.arange(count) * len(x) // count
    sizes = np.diff(firsts, append=len(x))
    return np.add.reduceat(x[order], firsts) / sizes, np.add.reduceat(y[order], firsts) / sizes
