"""The figures of a search for a signal: CLs against the yield, and the ranking of impacts."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from talweg.inference.impacts import Impact
from talweg.inference.limits import ClsCurve
from talweg.present import style

# The colours that such bands have by convention, from the palette of Okabe and Ito.
_GREEN, _YELLOW = "#009E73", "#F0E442"


def _axes(axes: Any, width: float, height: float) -> Axes:
    is_new = axes is None
    return (
        style.new_figure(width, height).add_subplot() if is_new else style.given_axes(axes, (1,))[0]
    )


def plot_limit(
    curve: ClsCurve, name: str, cl: float, limits: tuple[float, float], axes: Any
) -> Figure:
    """``limits`` are the observed one and the median expected one."""
    axes, (x, observed, bands) = _axes(axes, 6.4, 4.4), curve
    axes.plot(x, observed, color=style.INK, lw=1.8, zorder=4, label=f"Observed: < {limits[0]:#.3g}")
    axes.plot(x, bands[2], "--", color=style.INK, lw=1.2, label=f"Expected: < {limits[1]:#.3g}")
    axes.fill_between(x, bands[1], bands[3], color=_GREEN, lw=0, zorder=1.2, label="±1σ")
    axes.fill_between(x, bands[0], bands[4], color=_YELLOW, lw=0, label="±2σ")
    axes.axhline(1 - cl, color=style.VERMILION, lw=1.2, label=f"{100 * cl:g} % CL")
    axes.plot(limits[0], 1 - cl, "o", color=style.INK, markersize=5, zorder=5)
    axes.set(xlim=(x[0], x[-1]), ylim=(0, 1.02))
    style.label(axes, name, "CLs")
    axes.legend(frameon=False, loc="upper right")
    return style.figure_of(axes)


def plot_impacts(impacts: Mapping[str, Impact], name: str, axes: Any) -> Figure:
    """Bars for the shifts, on the lower scale, and points for the pulls, on the upper one."""
    is_own = axes is None
    shifts, rows = _axes(axes, 7.6, 1.9 + 0.3 * len(impacts)), np.arange(len(impacts))
    table, pulls = Impact(*np.array([*impacts.values()]).T), shifts.twiny()
    for sign, colour, after, before in (
        ("+", style.BLUE, table.up, table.prior_up),
        ("−", style.PALETTE[4], table.down, table.prior_down),
    ):
        shifts.barh(rows, after, 0.7, color=colour, alpha=0.6, label=f"{sign}1σ of the fit")
        if np.isfinite(before).any():
            label = f"{sign}1σ of the prior"
            shifts.barh(rows, before, 0.7, fill=False, edgecolor=colour, label=label)
    pulls.errorbar(
        table.pull,
        rows,
        xerr=table.constraint,
        fmt="o",
        color=style.INK,
        markersize=4,
        elinewidth=1,
        label="Pull",
    )
    for side in (-1, 1):
        pulls.axvline(side, color=style.GREY, lw=0.8, linestyle=":")
    reach = 1.1 * np.nanmax(np.abs(table[-4:])) or 1.0
    widest = np.nanmax([2.0, *(1.1 * (np.abs(table.pull) + table.constraint))])
    shifts.set(xlim=(-reach, reach), ylim=(len(rows) - 0.4, -0.6))
    shifts.set_yticks(rows, [style.literal(each) for each in impacts])
    shifts.set_xlabel(style.literal(f"Shift of {name}"))
    pulls.set(xlim=(-widest, widest), xlabel="Pull: (fit − prior) / σ of the prior")
    pulls.xaxis.set_visible(bool(np.isfinite(table.pull).any()))
    entries = shifts.get_legend_handles_labels(), pulls.get_legend_handles_labels()
    handles, labels = (a + b * pulls.xaxis.get_visible() for a, b in zip(*entries, strict=True))
    if is_own:
        shifts.figure.legend(handles, labels, loc="outside lower right", ncols=3, frameon=False)
    else:
        pulls.legend(handles, labels, fontsize="small")
    return style.figure_of(shifts)
