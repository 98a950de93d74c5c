"""The corner plot of a sample: the density of each variable alone, and of each pair."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
lazy from scipy.ndimage import gaussian_filter

from talweg.arrays import Floats
from talweg.present import style
from talweg.present.rounding import with_arms

# The shares of a normal distribution within one and two standard deviations.
_LEVELS = (math.erf(2 / math.sqrt(2)), math.erf(1 / math.sqrt(2)))
# A choice: the share of the weight that may lie beyond each end of an axis.
_TAIL = 0.001


def plot_samples(columns: Mapping[str, Floats], weights: Floats, ess: float, axes: Any) -> Figure:
    """A triangle of panels. The effective sample size sets how fine the bins are."""
    names, draws = list(columns), list(columns.values())
    shares = (_TAIL, (1 - _LEVELS[1]) / 2, 0.5, (1 + _LEVELS[1]) / 2, 1 - _TAIL)
    marks = [np.quantile(each, shares, weights=weights, method="inverted_cdf") for each in draws]
    views = [_view(mark[0], mark[-1]) for mark in marks]
    with style.corner_grid(names, axes) as grid:
        for (row, column), each in grid.items():
            if row == column:
                _single(each, draws[row], weights, views[row], marks[row][1:4], ess)
                title = style.caption(names[row], with_arms(*marks[row][1:4]))
                each.set_title(title, fontsize="medium")
            else:
                _pair(each, draws[column], draws[row], weights, [views[column], views[row]], ess)
    return style.figure_of(grid[0, 0])


def _view(low: float, high: float) -> tuple[float, float]:
    margin = 0.0 if high - low > 1e-12 * abs(high) else 0.1 * abs(high) or 1.0
    return low - margin, high + margin


def _single(
    axes: Axes, x: Floats, weights: Floats, view: tuple[float, float], marks: Floats, ess: float
) -> None:
    heights, edges = np.histogram(x, int(np.clip(2 * ess ** (1 / 3), 5, 60)), view, weights=weights)
    axes.stairs(heights / np.diff(edges), edges, color=style.BLUE, lw=1.4, zorder=3)
    axes.axvspan(marks[0], marks[2], color=style.SKY, alpha=0.25, lw=0, label="Central 68.3 %")
    axes.axvline(marks[1], color=style.INK, lw=0.8, linestyle="--", label="Median")
    axes.set(xlim=view, yticks=())


def _pair(
    axes: Axes, x: Floats, y: Floats, weights: Floats, views: list[tuple[float, float]], ess: float
) -> None:
    """The highest-density regions of a smoothed histogram."""
    # A strong correlation leaves a thin ridge, which coarse bins would widen.
    covariance = np.cov(x, y, aweights=weights, ddof=0)
    product = covariance[0, 0] * covariance[1, 1]
    thickness = np.sqrt(max(1 - covariance[0, 1] ** 2 / product, 1e-3)) if product > 0 else 1.0
    bins = int(np.clip(4 * ess**0.25, 10, 60) / thickness**0.7)
    cells, *edges = np.histogram2d(x, y, bins, views, weights=weights)
    cells = gaussian_filter(cells, 1.2, mode="nearest").T
    ordered = np.sort(cells, axis=None)[::-1]
    centres = [np.concatenate([e[:1], (e[1:] + e[:-1]) / 2, e[-1:]]) for e in edges]
    cells = np.pad(cells, 1, mode="edge")
    for share in _LEVELS:
        level = ordered[min(int(np.searchsorted(ordered.cumsum(), share)), ordered.size - 1)]
        fill = style.region_colour(share)
        if level < ordered[0]:
            axes.contourf(*centres, cells, [level, 2 * ordered[0]], colors=[fill])
            axes.contour(*centres, cells, [level], colors=style.BLUE, linewidths=1.0)
        axes.fill([], [], facecolor=fill, edgecolor=style.BLUE, label=f"{100 * share:.3g} % region")
    axes.set(xlim=views[0], ylim=views[1])
