"""One panel of a fit's figure: data, model, band and summands, with the pulls below."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from talweg.arrays import Floats, Integers
from talweg.present import style
from talweg.present.scales import show_dates
from talweg.present.views import Line, PlotData, windows

# Choices: beyond these numbers of points, error bars and then markers merge into a smear.
_MOST_WITH_BARS, _MOST_AS_VECTORS = 400, 3000
# Choices: cells smaller than a marker, and groups that are few enough to follow by eye.
_CELLS, _GROUPS, _FEWEST_IN_A_GROUP = 500, 100, 25
_MOST_NUMBERED = 60  # a choice, of peaks
_NUMBER: dict[str, Any] = {"ha": "center", "fontsize": "small", "zorder": 5}


def draw_windows(
    above: Sequence[Axes],
    below: Sequence[Axes],
    panel: PlotData,
    names: Mapping[str, str],
    log: str,
) -> dict[str, Any]:
    """Draw a panel on the axes of each window, and cut those to it."""
    for upper, lower in zip_longest(above, below):
        entries = _draw(upper, lower, panel, names, log)
    for j, (low, high) in enumerate(windows(panel.x) if len(above) > 1 else ()):
        margin = max(0.03 * (high - low), 0.0 if panel.xerr is None else float(panel.xerr.max()))
        above[j].set_xlim(low - margin, high + margin)
        below[j].xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], prune="both"))
        below[j].ticklabel_format(axis="x", useOffset=False)
        for axes in (above[j], below[j]) if j else ():
            axes.set_ylabel("")
    for axes in (*above, *below):
        show_dates(axes, panel)
    return entries


def draw_locus(axes: Axes, panel: PlotData) -> dict[str, Any]:
    """The imaginary part over the real one, on equal scales so that a semicircle looks like one."""
    entries = {"Data": _points(axes, panel.x, panel.y, panel.xerr, panel.yerr, "")}
    curve = Line2D(panel.line.x, panel.line.y, color=style.BLUE, lw=1.6, zorder=2.5)
    entries["Fit"] = axes.add_artist(curve)  # which leaves the view to the data
    axes.set_aspect("equal", adjustable="datalim")
    axes.set_title(panel.title, fontsize="medium")
    axes.xaxis.set_major_locator(MaxNLocator(5))
    style.label(axes, *panel.labels)
    return entries


def _draw_summands(axes: Axes, line: Line, names: Mapping[str, str]) -> dict[str, Any]:
    """Each on top of the baseline. Peaks are filled, and numbered as in their table."""
    entries, floor = (
        dict[str, Any](),
        np.zeros(len(line.x)) if line.baseline is None else line.baseline,
    )
    for j, (name, heights) in enumerate(line.components.items()):
        look = style.series(1 + list(names).index(name) % (len(style.PALETTE) - 1))
        if not line.has_peaks:
            (entries[names[name]],) = axes.plot(line.x, floor + heights, lw=1.4, zorder=2.4, **look)
            continue
        top = int(np.nan_to_num(abs(heights)).argmax())
        near = abs(heights) > 2e-3 * abs(heights[top])
        x, ends = line.x[near], (floor[near], (floor + heights)[near])
        axes.plot(x, ends[1], lw=0.9, zorder=2.4, color=look["color"])
        filled = axes.fill_between(x, *ends, color=look["color"], alpha=0.22, lw=0)
        entries.setdefault("Peaks", filled)
        if len(line.components) <= _MOST_NUMBERED:
            offset = (0, 9 if heights[top] >= 0 else -15)
            place = line.x[top], line.y[top]
            axes.annotate(
                str(j), place, offset, textcoords="offset points", **_NUMBER, color=look["color"]
            ).set_in_layout(False)
    if line.baseline is not None:
        (entries["Baseline"],) = axes.plot(line.x, floor, "--", c=style.INK, lw=1, zorder=2.45)
    return entries


def _draw(
    above: Axes, below: Axes | None, panel: PlotData, names: Mapping[str, str], log: str
) -> dict[str, Any]:
    """Draw one panel, and return its entries of the legend. ``names`` are of all components."""
    line = panel.line
    if "x" in log:
        above.set_xscale("log")
    if "y" in log:
        above.set_yscale("log")
    entries = {panel.data_label: _points(above, panel.x, panel.y, panel.xerr, panel.yerr, log)}
    above.update_datalim(_within_reach(panel, line.y), updatex=False)
    if line.baseline is not None and "y" not in log:
        above.update_datalim(_within_reach(panel, line.baseline), updatex=False)
    if line.has_peaks:
        above.set_ymargin(0.09)  # room for their numbers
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
    entries |= _draw_summands(above, line, names)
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


def _within_reach(panel: PlotData, y: Floats) -> Floats:
    """The points of a curve that lie near the data's own range, and so deserve to be seen."""
    low, high = panel.y.min(), panel.y.max()
    near = (y > low - 0.5 * (high - low)) & (y < high + 2 * (high - low))
    near &= (y > 0.1 * panel.y[panel.y > 0].min(initial=np.inf)) | (low < 0)
    return np.column_stack([panel.line.x[near], y[near]])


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
