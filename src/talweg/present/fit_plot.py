"""The figure of a fit: data, model and band above, pulls below, and the values beside them."""

import math
import re
import textwrap
from collections.abc import Callable, Sequence
from itertools import batched
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from talweg.diagnostics.summary import Summary
from talweg.present import style
from talweg.present.content import goodness
from talweg.present.curve_plot import draw_locus, draw_windows
from talweg.present.map_plot import draw_maps
from talweg.present.rounding import rounded
from talweg.present.typeset import Typeset
from talweg.present.views import PlotData, windows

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
    places = _new_places(panels, new_figure, log) if axes is None else _given_places(panels, axes)
    names = list(dict.fromkeys(name for panel in panels for name in panel.line.components))
    captions = {name: style.summand_caption(summary, name) for name in names}
    entries: dict[str, Any] = {}
    for panel, kind, above, below in places:
        if kind == "maps":
            assert panel.image
            draw_maps(above, panel.image, panel.pull_label, "y" in log)
        elif kind == "locus":
            entries |= draw_locus(above[0], panel)
        else:
            entries |= draw_windows(above, below, panel, captions, log + panel.log)
    first = places[0].above[0]
    figure, lines = style.figure_of(first), legend_lines(panels, summary, log)
    if not summary.free:
        entries = {key.replace("Fit", "Model", key == "Fit"): each for key, each in entries.items()}
    if axes is None:
        add_legend(figure, entries, lines, loc="outside right upper", frameon=False)
    else:
        add_legend(first, entries, lines, loc="best", fontsize="small")
    return figure


class _Place(NamedTuple):
    """Where a panel is drawn, and whether as a ``"curve"``, as ``"maps"`` or as a ``"locus"``."""

    panel: PlotData
    kind: str
    above: Sequence[Axes]
    """One for each window or map."""
    below: Sequence[Axes] = ()
    """For the pulls of each window."""


def _given_places(panels: Sequence[PlotData], axes: Any) -> list[_Place]:
    """Three axes serve for one image, and a single one for the Nyquist plot of complex data."""
    count, last = len(panels), panels[-1]
    special = 3 if last.image and count == 1 else 1 if last.locus and count == 2 else count
    given = style.given_axes(axes, (count, 2 * count, special))
    if len(given) not in (count, 2 * count):
        return [_Place(last.locus, "locus", given) if last.locus else _Place(last, "maps", given)]
    rows = zip(panels, batched(given, len(given) // count, strict=True), strict=True)
    return [_Place(panel, "curve", own[:1], own[1:]) for panel, own in rows]


def _new_places(
    panels: Sequence[PlotData], new_figure: Callable[..., Figure], log: str
) -> list[_Place]:
    loci = [each.locus for each in panels if each.locus]
    has_maps = any(each.image for each in panels)
    is_complex = 2 * len(loci) == len(panels) and len(loci) < 4
    curves = sum(not each.image for each in panels) + len(loci)
    columns = 3 if is_complex or curves == 3 or curves > 6 else 2 if curves > 2 - has_maps else 1
    starts, end = [], 0
    for panel in panels:  # maps take a whole row
        starts.append(end + -end % columns * bool(panel.image))
        end = starts[-1] + (columns if panel.image else 1 + bool(panel.locus))
    rows, peaks = math.ceil(end / columns), max(len(each.line.components) for each in panels)
    width = max(
        11 if has_maps else 8.5 if peaks > 6 else 5.6, (4.4 - 0.7 * (columns > 2)) * columns
    )
    figure = new_figure(2.2 + width, max(4.6 - 0.9 * (has_maps or columns > 2), 3.4 * rows))
    grid, places = figure.add_gridspec(rows, columns), list[_Place]()
    is_titled = len({each.title for each in panels}) > 1 or isinstance(panels[0].title, Typeset)
    for panel, start in zip(panels, starts, strict=True):
        cell = grid[start // columns, :] if panel.image else grid[start]
        if panel.image:
            places.append(
                _Place(panel, "maps", list(cell.subgridspec(1, 3).subplots(squeeze=False)[0]))
            )
        else:
            ends = np.array(windows(panel.x)) if "x" not in log + panel.log else np.ones((1, 2))
            widths = np.maximum(np.ptp(ends, axis=1), np.ptp(ends, axis=1).max() / 3 or 1.0)
            cells = cell.subgridspec(
                2, len(ends), height_ratios=(3.4, 1), width_ratios=widths, hspace=0, wspace=0.01
            )
            above, below = cells.subplots(sharex="col", sharey="row", squeeze=False)
            places.append(_Place(panel, "curve", list(above), list(below)))
        if is_titled:
            title = panel.title if isinstance(panel.title, Typeset) else _shortened(panel.title)
            places[-1].above[0].set_title(style.literal(title), fontsize="medium", loc="left")
        if panel.locus:
            places.append(_Place(panel.locus, "locus", [figure.add_subplot(grid[start + 1])]))
    return places


def _shortened(title: str) -> str:
    return textwrap.shorten(title, 60, placeholder=" ...")


def legend_lines(panels: Sequence[PlotData], summary: Summary, log: str) -> list[str]:
    """The parameters, the goodness of fit, and how many data the axes cannot show."""
    names = scalars = summary.scalars
    if len(scalars) > _MOST_PARAMETERS:
        names = tuple(name for name in scalars if summary.role(name) == "free")
    lines = [style.parameter_caption(summary, name) for name in names[:_MOST_PARAMETERS]]
    if more := len(scalars) - len(lines):
        lines.append(f"and {more} more")
    if (peaks := summary.peaks) and len(peaks.rows) <= _MOST_PARAMETERS - len(lines):
        for j, row in enumerate(peaks.rows.values()):
            place = style.caption(f"Peak {j}", rounded(row["position"], row["position error"]))
            lines.append(place.replace(" = ", " at ", 1))
    for figure in goodness(summary) if summary.chi2 is not None else ():
        short = re.sub(r"(/[\d.]+) = .*", r"\1", figure).replace("chi2", "χ²")
        lines.append(short.replace("residual sum of squares", "Σ residual²"))
    hidden = empty = 0
    for each in (each for each in panels if not each.image):
        is_off = (each.x <= 0) & ("x" in log) | (each.y <= 0) & ("y" in log)
        is_empty = is_off & (each.y == 0) & each.is_histogram
        hidden, empty = hidden + each.beyond + np.sum(is_off & ~is_empty), empty + is_empty.sum()
    lines += [f"{empty:,} empty bin{'s' * bool(empty > 1)}"] * bool(empty)
    lines += [f"{hidden:,} of the data off the axes"] * bool(hidden)
    return lines if summary.converged else ["NOT CONVERGED", *lines]


def add_legend(
    owner: Axes | Figure, entries: dict[str, Any], lines: list[str], **look: Any
) -> None:
    handles = [*entries.values(), *[Line2D([], [], linestyle="")] * len(lines)]
    legend = owner.legend(handles, [" "] * len(handles), handlelength=1.6, **look)
    # Set afterwards, since a legend may drop a label that begins with an underscore.
    for text, words in zip(legend.get_texts(), [*entries, *lines], strict=True):
        text.set_text(words)
