"""The figure of a fit: data, model and band above, pulls below, and the values beside them."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from talweg.arrays import Floats
from talweg.diagnostics.summary import Summary
from talweg.present import style
from talweg.present.captions import captions
from talweg.present.crowds import averaged, distinguishable
from talweg.present.plot_data import Line, PlotData

# Choices: beyond these numbers of points, error bars and then markers merge into a smear.
_MOST_WITH_BARS = 400
_MOST_AS_VECTORS = 3000


def figure_size(count: int) -> tuple[float, float]:
    """In inches, for so many panels."""
    rows, columns = _arrangement(count)
    return 2.2 + (5.6 if columns == 1 else 4.4 * columns), 4.6 if rows == 1 else 3.4 * rows


def _arrangement(count: int) -> tuple[int, int]:
    columns = 1 if count < 3 else 2 if count < 7 else 3
    return -(-count // columns), columns


def plot_fit(figure: Figure, panels: Sequence[PlotData], summary: Summary, log: str) -> Figure:
    """Fill an empty figure. Its axes are those of each panel, each followed by its pulls."""
    rows, columns = _arrangement(len(panels))
    grid, names = figure.add_gridspec(rows, columns), _component_names(panels)
    entries: dict[str, Any] = {}
    for position, panel in enumerate(panels):
        cells = grid[position].subgridspec(2, 1, height_ratios=(3.4, 1), hspace=0)
        above = figure.add_subplot(cells[0])
        entries |= _draw(above, figure.add_subplot(cells[1], sharex=above), panel, names, log)
        if len({each.title for each in panels}) > 1:
            title = textwrap.shorten(panel.title, 60, placeholder=" ...")
            above.set_title(style.literal(title), fontsize="medium", loc="left")
    _legend(
        figure, entries, _remarks(panels, summary, log), loc="outside right upper", frameon=False
    )
    return figure


def plot_fit_on(axes: Any, panels: Sequence[PlotData], summary: Summary, log: str) -> Figure:
    """Draw on the user's axes: one for each panel, or two with the pulls."""
    given = style.given_axes(axes, (len(panels), 2 * len(panels)))
    step, names = len(given) // len(panels), _component_names(panels)
    entries: dict[str, Any] = {}
    for position, panel in enumerate(panels):
        below = given[2 * position + 1] if step == 2 else None
        entries |= _draw(given[step * position], below, panel, names, log)
    _legend(given[0], entries, _remarks(panels, summary, log), loc="best", fontsize="small")
    return style.figure_of(given[0])


def _component_names(panels: Sequence[PlotData]) -> list[str]:
    return list(dict.fromkeys(name for panel in panels for name in panel.line.components))


def _remarks(panels: Sequence[PlotData], summary: Summary, log: str) -> list[str]:
    """The values, and how many data the axes cannot show."""
    hidden = 0
    for panel in panels:
        left, under = (panel.x <= 0) & ("x" in log), (panel.y <= 0) & ("y" in log)
        hidden += panel.beyond + int(np.count_nonzero(left | under))
    return [*captions(summary), *[f"{hidden:,} of the data off the axes"] * bool(hidden)]


def _legend(owner: Axes | Figure, entries: dict[str, Any], lines: list[str], **look: Any) -> None:
    handles = [*entries.values(), *[Line2D([], [], linestyle="")] * len(lines)]
    legend = owner.legend(handles, [" "] * len(handles), handlelength=1.6, **look)
    # Set afterwards, since a legend may drop a label that begins with an underscore.
    for text, words in zip(legend.get_texts(), [*entries, *lines], strict=True):
        text.set_text(words)


def _draw(
    above: Axes, below: Axes | None, panel: PlotData, names: Sequence[str], log: str
) -> dict[str, Any]:
    """Returns the entries of the legend."""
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
    shown = distinguishable(x, y, log)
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
            *averaged(panel.x, panel.pulls), color=style.VERMILION, lw=1.2, zorder=4
        )
    if reach:
        axes.set_ylim(-reach, reach)
    style.label(axes, panel.labels[0], panel.pull_label)
    return entries
