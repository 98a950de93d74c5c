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


class ProfileCurve(NamedTuple):
    """The profile of one parameter, and its one-sigma interval. The arrays are (points,)."""

    name: str
    values: Floats
    delta_chi2: Floats
    interval: tuple[float, float]


Regions = Mapping[tuple[str, str], Mapping[float, Floats]]
"""For a pair of parameters, the boundary at each confidence level at which there is one."""


def plot_profiles(scans: Sequence[ProfileCurve], summary: Summary, axes: Any) -> Figure:
    with style.panel_grid(len(scans), axes, 3.1, 2.8) as grid:
        for each, scan in zip(grid, scans, strict=True):
            _profile(each, scan, summary)
            style.label(each, style.axis_name(summary, scan.name), "Δχ²")
    return style.figure_of(grid[0])


def plot_corner(
    scans: Sequence[ProfileCurve], regions: Regions, summary: Summary, axes: Any
) -> Figure:
    names = [style.axis_name(summary, scan.name) for scan in scans]
    with style.corner_grid(names, axes, "Δχ²") as grid:
        for (row, column), each in grid.items():
            across, up = scans[column], scans[row]
            if row == column:
                _profile(each, across, summary)
            else:
                _regions(each, regions[across.name, up.name])
                each.plot(summary.values[across.name], summary.values[up.name], "+", c=style.INK)
                each.set(xlim=across.values[[0, -1]], ylim=up.values[[0, -1]])
    return style.figure_of(grid[0, 0])


def _profile(axes: Axes, scan: ProfileCurve, summary: Summary) -> None:
    value, error = summary.values[scan.name], summary.errors[scan.name]
    low, high = np.clip(scan.interval, scan.values[0], scan.values[-1])
    axes.plot(scan.values, scan.delta_chi2, color=style.BLUE, lw=1.6, label="Profile", zorder=3)
    if 0 < error < math.inf:
        parabola = ((scan.values - value) / error) ** 2
        axes.plot(scan.values, parabola, lw=1.2, label="Parabola", zorder=4, **style.series(1))
    axes.axvspan(low, high, color=style.SKY, alpha=0.25, lw=0, label="68.3 % interval")
    for sigmas in (1, 2):
        axes.axhline(sigmas**2, color=style.GREY, lw=0.6, linestyle=":")
    axes.set(xlim=scan.values[[0, -1]], ylim=(0, 9), yticks=(0, 1, 4, 9))
    axes.set_title(style.parameter_caption(summary, scan.name), fontsize="medium")
    axes.xaxis.set_major_locator(MaxNLocator(4))


def _regions(axes: Axes, boundaries: Mapping[float, Floats]) -> None:
    for level, boundary in sorted(boundaries.items(), reverse=True):
        words = f"{100 * level:.3g} % region"
        axes.fill(*boundary.T, facecolor=style.region_colour(level), lw=0, label=words)
        # A line that the path takes there and back only joins two separate loops.
        steps = dict.fromkeys(itertools.pairwise(map(tuple, [*boundary, boundary[0]])))
        edges = np.array([step for step in steps if step[::-1] not in steps]).reshape(-1, 2, 2)
        axes.add_collection(
            LineCollection(list(edges), colors=style.BLUE, lw=1.1, capstyle="round")
        )
    if not boundaries:
        axes.text(0.5, 0.8, "no closed region", ha="center", transform=axes.transAxes)
