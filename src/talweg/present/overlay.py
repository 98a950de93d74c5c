"""The figure of many data sets in one panel, each in its own colour, with their pulls below."""

from collections.abc import Callable, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from talweg.diagnostics.summary import Summary
from talweg.present import style
from talweg.present.curve_plot import thinned
from talweg.present.fit_plot import add_legend, legend_lines
from talweg.present.plot_data import PlotData
from talweg.present.scales import show_dates

_MOST_TICKS = 8  # a choice


def plot_overlay(
    sets: Sequence[Sequence[PlotData]],
    rows: Sequence[int],
    count: int,
    summary: Summary,
    log: str = "",
    axes: Any = None,
    new_figure: Callable[[float, float], Figure] = style.new_figure,
) -> Figure:
    """Each of ``sets`` has the same panels. They are those at ``rows`` of ``count`` data sets."""
    width = len(sets[0])
    if axes is None:
        figure = new_figure(3.2 + 5.6 * width, 5.2)
        grid = figure.subplots(2, width, sharex="col", squeeze=False, height_ratios=(3.4, 1))
        given = list(grid.T.flat)
    else:
        given = style.given_axes(axes, (width, 2 * width))
    colours = ScalarMappable(Normalize(0, count - 1), matplotlib.colormaps["viridis"])
    step = len(given) // width
    for column in range(width):
        above, *below = given[step * column : step * column + step]
        above.set(
            xscale="log" if "x" in log else "linear", yscale="log" if "y" in log else "linear"
        )
        for row, panels in zip(rows, sets, strict=True):
            panel, colour = panels[column], colours.to_rgba(row)  # type: ignore[arg-type]
            shown = thinned(panel.x, panel.y, log)
            look: dict[str, Any] = {"color": colour, "ms": 2.2, "mew": 0, "alpha": 0.7}
            above.plot(panel.x[shown], panel.y[shown], "o", **look)
            for pulls in below:
                pulls.plot(panel.x[shown], panel.pulls[shown], "o", **look)
        above.set_ylim(above.get_ylim())  # the data set the view, as in `plot_fit`
        for row, panels in zip(rows, sets, strict=True):
            line = panels[column].line
            above.plot(line.x, line.y, color=colours.to_rgba(row), lw=1)  # type: ignore[arg-type]
        style.label(above, None if below else panel.labels[0], panel.labels[1])
        for each in (above, *below):
            show_dates(each, panel)
        for pulls in below:
            pulls.axhline(0, color=style.INK, lw=0.8)
            pulls.set_xscale(above.get_xscale())
            style.label(pulls, panel.labels[0], panel.pull_label)
    figure = style.figure_of(given[0])
    ticks = np.unique(np.linspace(0, count - 1, _MOST_TICKS).round().astype(int)).tolist()
    bar = figure.colorbar(colours, ax=given, label="Data set", pad=0.02, aspect=35)
    bar.set_ticks(ticks, labels=[style.literal(summary.group(row)) for row in ticks])
    lines = legend_lines([panel for panels in sets for panel in panels], summary, log)
    lines += [f"{len(rows)} of {count:,} data sets shown"] * (len(rows) < count)
    look = {"loc": "outside right upper", "frameon": False} if axes is None else {"loc": "best"}
    add_legend(figure if axes is None else given[0], {}, lines, **look)
    return figure
