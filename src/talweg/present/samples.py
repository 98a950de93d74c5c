"""The density of draws: of each variable alone, and of each pair."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from talweg.arrays import Floats
from talweg.present import style

# The shares of a normal distribution within one and two standard deviations.
_LEVELS = (math.erf(2 / math.sqrt(2)), math.erf(1 / math.sqrt(2)))
# A choice: the share of the weight that may lie beyond each end of an axis.
_TAIL = 0.001


def plot_samples(columns: Mapping[str, Floats], weights: Floats, ess: float, axes: Any) -> Figure:
    """A triangle of panels. The effective sample size sets how fine the bins are."""
    names, count = list(columns), len(columns)
    side = max(2.0 * count + 0.6, 5.0)
    given = (
        style.new_figure(side, side if count > 1 else 3.8).subplots(count, count, squeeze=False)
        if axes is None
        else np.array(style.given_axes(axes, (count * count,))).reshape(count, count)
    )
    shares = (_TAIL, (1 - _LEVELS[1]) / 2, 0.5, (1 + _LEVELS[1]) / 2, 1 - _TAIL)
    marks = [
        np.quantile(column, shares, weights=weights, method="inverted_cdf")
        for column in columns.values()
    ]
    views = [_view(mark[0], mark[-1]) for mark in marks]
    for (row, column), each in np.ndenumerate(given):
        if column > row:
            each.set_axis_off()
            continue
        across, up = columns[names[column]], columns[names[row]]
        if row == column:
            _single(each, across, weights, views[row], marks[row][1:4], ess)
            each.set_title(style.literal(_caption(names[row], *marks[row][1:4])), fontsize="medium")
        else:
            _pair(each, across, up, weights, [views[column], views[row]], ess)
        bottom, left = row == count - 1, column == 0 < row
        style.label(each, names[column] if bottom else None, names[row] if left else None)
        each.tick_params(labelbottom=bottom, labelleft=left)
        each.xaxis.set_major_locator(MaxNLocator(4))
        each.xaxis.get_offset_text().set_visible(bottom)
        each.yaxis.get_offset_text().set_visible(left)
    entries: dict[str, Any] = {}
    for each in given[:2, 0]:
        handles, labels = each.get_legend_handles_labels()
        entries |= zip(labels, handles, strict=True)
    given[0, -1].legend(entries.values(), entries, loc="upper right", frameon=False)
    return style.figure_of(given[0, 0])


def _view(low: float, high: float) -> tuple[float, float]:
    margin = 0.0 if high - low > 1e-12 * abs(high) else 0.1 * abs(high) or 1.0
    return low - margin, high + margin


def _caption(name: str, low: float, median: float, high: float) -> str:
    width = max(high - median, median - low)
    if not width:
        return f"{name} = {median:.6g}"
    last = math.floor(math.log10(width)) - 1  # the place of the width's second digit
    power = 0 if -6 <= last <= 2 else math.floor(math.log10(max(abs(median), width)))
    value, above, below = (
        f"{number / 10.0**power:.{max(power - last, 0)}f}"
        for number in (median, high - median, median - low)
    )
    text = f"{value} +{above} -{below}".replace("-", "−")
    return f"{name} = ({text})e{power}" if power else f"{name} = {text}"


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
    """The smallest regions that hold each share of the weight."""
    from scipy.ndimage import gaussian_filter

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
        fill = (style.SKY, 0.9 - 0.7 * share**2)
        if level < ordered[0]:
            axes.contourf(*centres, cells, [level, 2 * ordered[0]], colors=[fill])
            axes.contour(*centres, cells, [level], colors=style.BLUE, linewidths=1.0)
        axes.fill([], [], facecolor=fill, edgecolor=style.BLUE, label=f"{100 * share:.3g} % region")
    axes.set(xlim=views[0], ylim=views[1])
    axes.yaxis.set_major_locator(MaxNLocator(4))
