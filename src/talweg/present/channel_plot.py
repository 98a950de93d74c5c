"""The channels of a workspace: stacked samples with the data, before and after the fit."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from talweg.arrays import Floats
from talweg.costs.poisson import poisson_bars
from talweg.diagnostics.summary import Summary
from talweg.errors import InputError
from talweg.fitting.estimate import Estimate
from talweg.present import style

# Choices: more channels are joined end to end, and more samples than colours are lumped together.
_COLUMNS, _MOST_CHANNELS, _MOST_LINES = 4, 24, 6
_COLOURS = "#56B4E9", "#E69F00", "#009E73", "#CC79A7", "#F0E442", "#0072B2", "#999999", "#8C6D31"
_OTHERS = "Others"


class Stack(NamedTuple):
    """One channel at one set of values. The arrays are (bins,)."""

    name: str
    counts: Floats
    samples: Mapping[str, Floats]
    errors: Floats
    """Of the sum of the samples."""
    signals: frozenset[str]
    """The samples that the parameter of interest scales."""


def _stacks(workspace: Any, values: Mapping[str, float], covariance: Floats) -> list[Stack]:
    """``covariance`` is that of the workspace's parameters."""
    jacobian, yields = workspace.at(values).jacobian, workspace.yields(values)
    errors = np.sqrt(np.maximum(np.vecdot(jacobian @ covariance, jacobian), 0.0))
    return [
        Stack(name, workspace.counts[bins], yields[name], errors[bins], workspace.signals)
        for name, _, bins in workspace.channels
    ]


def _stages(estimate: Estimate) -> dict[str, list[Stack]]:
    """The channels of all workspaces in a fit, at their own start values and at the estimates.

    Before the fit, the errors are those of the auxiliary measurements.
    """
    setup, before, after = estimate.problem.setup, [], []
    positions = {name: j for j, name in enumerate(setup.names)}
    part: Any
    for part in (part for part in setup.cost.parts if part.channels):
        places = [positions[name] for name in part.names]
        gradients, matrix = estimate.gradients[places], estimate.free_covariance.matrix
        known = {n: each.sigma for n, each in part.implied.measurements.items()}
        sigmas = [0.0 if setup.free and n in setup.fixed else known.get(n, 0.0) for n in part.names]
        before += _stacks(part, setup.completed(part.starts), np.diag(sigmas) ** 2)
        after += _stacks(part, estimate.values, gradients @ matrix @ gradients.T)
    return {"before the fit": before, "after the fit": after} if setup.free else {"": before}


def plot_channels(
    estimate: Estimate,
    summary: Summary,
    log: str = "",
    axes: Any = None,
    new_figure: Callable[[float, float], Figure] = style.new_figure,
) -> Figure:
    """A row of channels before the fit and one after it, or one row if nothing is free."""
    if log not in ("", "y"):
        raise InputError(f'plot: log is {log!r}. The channels of a workspace take only "y".')
    stages = _stages(estimate)
    factors = [n for part in estimate.problem.parts if part.channels for n in _factors(part)]
    lines = [style.parameter_caption(summary, n) for n in dict.fromkeys(factors)][:_MOST_LINES]
    rows = [[_joined(row)] if len(row) > _MOST_CHANNELS else row for row in stages.values()]
    colours, count, entries = _colours(rows[0]), len(rows[0]), dict[str, Any]()
    if axes is None:
        given = _new_axes(rows, len(colours) + len(lines), new_figure)
    else:
        given = style.given_axes(axes, (count * len(rows), 2 * count * len(rows)))
    step = len(given) // (count * len(rows))
    for j in range(count):
        panels = [given[step * (i * count + j) :][:step] for i in range(len(rows))]
        for stage, row, (above, *below) in zip(stages, rows, panels, strict=True):
            entries |= _draw(above, row[j], colours, log)
            title = ", ".join(filter(None, (row[j].name[:40], stage)))
            above.set_title(style.literal(title), fontsize="medium", loc="left")
            style.label(above, None if below else "Bin", "Events")
            above.tick_params(labelbottom=not below)
            for each in below:
                _ratios(each, row[j])
        ends = np.array([above.get_ylim() for above, *_ in panels])
        for above, *_ in panels:
            above.set_ylim(ends.min(), ends.max())
    order = [name for name in ("Data", *reversed(colours), "±1σ") if name in entries]
    figure = style.figure_of(given[0])
    owner: Any = figure if axes is None else given[0]
    blank = given[0].plot([], [], linestyle="")
    handles, place = [*map(entries.get, order), *blank * len(lines)], "outside right upper"
    legend = owner.legend(
        handles, [" "] * len(handles), frameon=False, loc=place if axes is None else "best"
    )
    for text, words in zip(legend.get_texts(), [*map(style.literal, order), *lines], strict=True):
        text.set_text(words)
    return figure


def _factors(workspace: Any) -> list[str]:
    """Its free factors on whole samples, the parameter of interest first."""
    names = (name for name in workspace.names if name not in workspace.implied.measurements)
    return [name for name in names if not name.endswith("]")]


def _new_axes(rows: Sequence[Sequence[Stack]], legend: int, new_figure: Any) -> list[Axes]:
    """Those of each stack, each followed by those of its ratios."""
    count = len(rows[0])
    blocks = math.ceil(count / _COLUMNS)
    columns = math.ceil(count / blocks)
    width = max(3.3 * columns, min(0.05 * len(rows[0][0].counts), 13.0), 4.6)
    figure = new_figure(2.8 + width, max(3.3 * blocks * len(rows), 0.25 * legend + 1.2))
    grid = figure.add_gridspec(blocks * len(rows), columns)
    for i, j in np.ndindex(len(rows), count):
        place = grid[j // columns * len(rows) + i, j % columns]
        cells = place.subgridspec(2, 1, height_ratios=(3, 1), hspace=0)
        figure.add_subplot(cells[1], sharex=figure.add_subplot(cells[0]))
    return figure.axes  # type: ignore[no-any-return]


def _joined(row: Sequence[Stack]) -> Stack:
    names = dict.fromkeys(name for each in row for name in each.samples)
    samples = {n: np.hstack([each.samples.get(n, 0 * each.counts) for each in row]) for n in names}
    counts, errors = np.hstack([[each.counts, each.errors] for each in row])
    return Stack(f"{len(row)} channels", counts, samples, errors, row[0].signals)


def _colours(row: Sequence[Stack]) -> dict[str, str]:
    """From the bottom of the stack: the small backgrounds, the large ones, then the signals."""
    shares: dict[str, float] = {}
    for each in row:
        total = sum(abs(heights).sum() for heights in each.samples.values()) or 1.0
        for name, heights in each.samples.items():
            shares[name] = shares.get(name, 0.0) + heights.sum() / total
    signals = [name for name in shares if any(name in each.signals for each in row)]
    ranked = sorted((name for name in shares if name not in signals), key=lambda n: -shares[n])
    colours = dict.fromkeys(signals, style.VERMILION) | dict(zip(ranked, _COLOURS, strict=False))
    return dict(reversed([*colours.items(), (_OTHERS, "#DDDDDD")]))


def _draw(axes: Axes, stack: Stack, colours: Mapping[str, str], log: str) -> dict[str, Any]:
    edges, entries = np.arange(len(stack.counts) + 1) - 0.5, dict[str, Any]()
    layers = {name: heights for name, heights in stack.samples.items() if name in colours}
    if rest := [heights for name, heights in stack.samples.items() if name not in colours]:
        layers[_OTHERS] = sum(rest, layers.get(_OTHERS, 0 * stack.counts))
    total = np.zeros(len(stack.counts))
    for name in (name for name in colours if name in layers):
        top = total + layers[name]
        entries[name] = axes.stairs(top, edges, baseline=total, fill=True, color=colours[name])
        total = top
    entries["±1σ"] = _band(axes, total, stack.errors)
    entries["Data"] = _points(axes, stack.counts, bars := poisson_bars(stack.counts))
    highest = np.nanmax([total + stack.errors, stack.counts + bars[1]])
    if "y" in log:
        axes.set(yscale="log", ylim=(0.05 * total[total > 0].min(initial=highest), 2 * highest))
    else:
        axes.set_ylim(0, 1.08 * highest)
    axes.set_xlim(edges[0], edges[-1])
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    return entries


def _band(axes: Axes, centres: Floats, errors: Floats) -> Any:
    edges = np.arange(len(centres) + 1) - 0.5
    look: Any = {"hatch": "////", "lw": 0, "hatchcolor": "0.3"}
    return axes.stairs(centres + errors, edges, baseline=centres - errors, **look)


def _points(axes: Axes, y: Floats, bars: Floats) -> Any:
    size = 4.0 if len(y) <= 40 else 2.0
    look: Any = {"fmt": "o", "color": style.INK, "markersize": size, "elinewidth": size / 4}
    return axes.errorbar(np.arange(len(y)), y, bars, **look, zorder=3)


def _ratios(axes: Axes, stack: Stack) -> None:
    total = np.sum([*stack.samples.values()], axis=0)
    scale = np.divide(1.0, total, out=np.full(len(total), np.nan), where=total > 0)
    _band(axes, np.ones(len(total)), np.nan_to_num(stack.errors * scale))
    _points(axes, ratios := stack.counts * scale, bars := poisson_bars(stack.counts) * scale)
    reach = 1.1 * np.nanmax([0.05, *(abs(ratios - 1) + bars[1])])
    axes.axhline(1, color=style.GREY, lw=1)
    axes.set_ylim(max(1 - reach, 0), max(1 + min(reach, 1.5), 1.1 * np.nanmax([1, *ratios])))
    style.label(axes, "Bin", "Ratio")
