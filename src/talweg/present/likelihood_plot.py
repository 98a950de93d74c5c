"""Figures of the likelihood around its minimum: profiles, and the contours of each pair."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from talweg.arrays import Floats
from talweg.diagnostics.summary import Summary
from talweg.present import style
from talweg.present.captions import caption

_HIGHEST = 9.0
_COLUMNS = 3


class ProfileCurve(NamedTuple):
    """The profile of one parameter, and its one-sigma interval."""

    name: str
    values: Floats
    rises: Floats
    interval: tuple[float, float]


Regions = Mapping[tuple[str, str], Mapping[float, Floats]]
"""For a pair of parameters, the boundary at each confidence level at which there is one."""


def plot_profiles(scans: Sequence[ProfileCurve], summary: Summary, axes: Any) -> Figure:
    if axes is None:
        columns = min(len(scans), _COLUMNS - (len(scans) == 4))
        rows = math.ceil(len(scans) / columns)
        figure = style.new_figure(max(3.1 * columns, 4.6), 2.8 * rows + 0.5)
        given = [figure.add_subplot(rows, columns, 1 + j) for j in range(len(scans))]
    else:
        given = style.given_axes(axes, (len(scans),))
    for each, scan in zip(given, scans, strict=True):
        _profile(each, scan, summary)
        style.label(each, scan.name, "Δχ²")
    if axes is None:
        entries = given[0].get_legend_handles_labels()
        figure.legend(*entries, loc="outside lower center", ncols=3, frameon=False)
    return style.figure_of(given[0])


def plot_corner(
    scans: Sequence[ProfileCurve], regions: Regions, summary: Summary, axes: Any
) -> Figure:
    count = len(scans)
    side = max(2.1 * count + 0.6, 5.4)
    given = (
        style.new_figure(side, side).subplots(count, count, squeeze=False).ravel().tolist()
        if axes is None
        else style.given_axes(axes, (count * count,))
    )
    entries: dict[str, Any] = {}
    for position, each in enumerate(given):
        row, column = divmod(position, count)
        if column > row:
            each.set_axis_off()
            continue
        across, up = scans[column], scans[row]
        if row == column:
            _profile(each, across, summary)
        else:
            _regions(each, across, up, regions[across.name, up.name], summary)
        # The profiles share the scale of the first, since one of their own would part the columns.
        bottom, name = row == count - 1, None if column else up.name if row else "Δχ²"
        style.label(each, across.name if bottom else None, name)
        each.tick_params(labelbottom=bottom, labelleft=name is not None)
        if not bottom:
            each.xaxis.get_offset_text().set_visible(False)
        handles, labels = each.get_legend_handles_labels()
        entries |= zip(labels, handles, strict=True)
    given[count - 1].legend(entries.values(), entries, loc="upper right", frameon=False)
    return style.figure_of(given[0])


def _profile(axes: Axes, scan: ProfileCurve, summary: Summary) -> None:
    value, error = summary.values[scan.name], summary.errors[scan.name]
    low, high = np.clip(scan.interval, scan.values[0], scan.values[-1])
    axes.plot(scan.values, scan.rises, color=style.BLUE, lw=1.6, label="Profile", zorder=3)
    if 0 < error < math.inf:
        parabola = ((scan.values - value) / error) ** 2
        axes.plot(scan.values, parabola, lw=1.2, label="Parabola", zorder=4, **style.series(1))
    axes.axvspan(low, high, color=style.SKY, alpha=0.25, lw=0, label="68.3 % interval")
    for sigmas in (1, 2):
        axes.axhline(sigmas**2, color=style.GREY, lw=0.6, linestyle=":")
    axes.set(xlim=scan.values[[0, -1]], ylim=(0, _HIGHEST), yticks=(0, 1, 4, 9))
    axes.set_title(caption(summary, scan.name), fontsize="medium")
    axes.xaxis.set_major_locator(MaxNLocator(4))


def _regions(
    axes: Axes,
    across: ProfileCurve,
    up: ProfileCurve,
    boundaries: Mapping[float, Floats],
    summary: Summary,
) -> None:
    for level, boundary in sorted(boundaries.items(), reverse=True):
        fill = (style.SKY, 0.9 - 0.7 * level**2)
        words = f"{100 * level:.3g} % region"
        axes.fill(*boundary.T, facecolor=fill, lw=0, label=words)
        # A line that the path takes there and back only joins two separate loops.
        steps = dict.fromkeys(itertools.pairwise(map(tuple, [*boundary, boundary[0]])))
        edges = np.array([step for step in steps if step[::-1] not in steps]).reshape(-1, 2, 2)
        axes.add_collection(
            LineCollection(list(edges), colors=style.BLUE, lw=1.1, capstyle="round")
        )
    if not boundaries:
        axes.text(0.5, 0.8, "no closed region", ha="center", transform=axes.transAxes)
    axes.plot(summary.values[across.name], summary.values[up.name], "+", color=style.INK)
    axes.set(xlim=across.values[[0, -1]], ylim=up.values[[0, -1]])
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(4))
