"""Gather what the figures of a result show, and pass it to the modules that draw."""

import io
import itertools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, Protocol

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from talweg.api.arguments import chosen_names, listed
from talweg.arrays import Floats
from talweg.costs.base import Cost
from talweg.diagnostics.summary import Summary, summarise
from talweg.elements import split
from talweg.errors import FitError, InputError, unknown_name
from talweg.fitting.confidence import read_level
from talweg.fitting.estimate import Estimate
from talweg.fitting.local_fit import Options, fit_from
from talweg.inference.goodness import goodness
from talweg.present import fit_plot, likelihood_plot, style
from talweg.present.plot_data import PlotData, one_each, panels
from talweg.problem.setup import read_setup
lazy from talweg.fitting.peak_fit import within_data
lazy from talweg.global_fits.conclusion import GlobalEstimate
lazy from talweg.present import channel_plot, overlay

# Choices: with more parameters, the panels are too small to read.
_MOST_PROFILES, _MOST_IN_CORNER = 30, 10
_MOST_TILED, _MOST_OVERLAID = 9, 30


class Plottable(Protocol):
    """What the figures need of a `Result`."""

    estimate: Estimate

    @property
    def summary(self) -> Summary: ...

    def profile(self, name: str) -> tuple[Floats, Floats]: ...

    def interval(self, name: str) -> tuple[float, float]: ...

    def contour(self, a: str, b: str, cl: float) -> Floats: ...


def plot(result: Plottable, axes: Any, log: str) -> Figure:
    return _figure(result.estimate, result.summary, axes, log) or plot_profiles(result, None, axes)


def _figure(
    estimate: Estimate, summary: Summary, axes: Any, log: str, new_figure: Any = style.new_figure
) -> Figure | None:
    """That of a fit to data, if it has any."""
    if found := _titled(_panels(estimate, summary.labels, log), summary):
        return fit_plot.plot_fit(found, summary, log, axes, new_figure)
    if estimate.problem.is_analytic:
        return channel_plot.plot_channels(estimate, summary, log, axes, new_figure)
    return None


def plot_cost(
    cost: Cost, values: Any, axes: Any, log: str, tied: Any = None, labels: Any = ()
) -> Figure:
    """The figure of a fit in which nothing is free."""
    try:
        setup = read_setup(cost, values, None, None, tied)
        setup = within_data(setup) if any(model.peaks for model in cost.models) else setup
    except InputError as error:
        raise InputError(f"plot: {str(error).replace('start', 'values', 1)}") from None
    if missing := [name for name in setup.free if name not in setup.starts]:
        raise InputError(
            f"plot: {', '.join(missing[:8])} {'has' if len(missing) == 1 else 'have'} no value. "
            f"Give each parameter one, as in cost.plot({{{split(missing[0])[0]!r}: 1, ...}})."
        )
    held = replace(setup, free=(), fixed={**setup.fixed, **setup.starts}, starts={})
    estimate = fit_from(held, {}, Options())
    summary = replace(summarise(estimate, (), goodness(estimate)), labels=labels)
    if (figure := _figure(estimate, summary, axes, log)) is None:
        raise InputError(f"plot: {cost!r} has no data to show. Fit it, and plot its profiles.")
    return figure


def _titled(found: list[PlotData], summary: Summary) -> list[PlotData]:
    if not summary.titles:
        return found
    rows = zip(found, one_each(summary.titles, len(found), "titles"), strict=True)
    return [replace(panel, title=title) for panel, title in rows]


def plot_sets(
    whole: GlobalEstimate, summary: Summary, axes: Any, log: str, new_figure: Any = style.new_figure
) -> Figure:
    """The data sets of a global fit: a few side by side, or an even choice of many overlaid."""
    count = whole.sets.count
    rows = np.unique(np.linspace(0, count - 1, _MOST_OVERLAID).round().astype(int)).tolist()
    labels = summary.labels
    sets = [
        _panels(whole.of_set(r), [labels[r]] if len(labels) == count else labels, log) for r in rows
    ]
    if sum(map(len, sets)) > _MOST_TILED:
        return overlay.plot_overlay(sets, rows, count, summary, log, axes, new_figure)
    titles = summary.groups or [f"Data set {row}" for row in rows]
    titled = [replace(panel, title=titles[row]) for row in rows for panel in sets[row]]
    return fit_plot.plot_fit(_titled(titled, summary), summary, log, axes, new_figure)


def _panels(estimate: Estimate, labels: Sequence[Sequence[str]], log: str) -> list[PlotData]:
    if not isinstance(log, str) or log not in ("", "x", "y", "xy"):
        raise unknown_name(log, ["x", "y", "xy"], "choice of axes", "plot: log")
    found = panels(estimate, labels, "x" in log)
    for panel in found:
        for name, column in (("x", panel.x), ("y", panel.y)):
            if name in log and not (column > 0).any():
                raise InputError(f"plot: no {name} is positive, so its axis cannot be logarithmic.")
    return found


def as_svg(result: Plottable) -> bytes | None:
    figure = _figure(result.estimate, result.summary, None, "", _unlisted)
    return None if figure is None else _svg(figure)


def sets_as_svg(whole: GlobalEstimate, summary: Summary) -> bytes:
    return _svg(plot_sets(whole, summary, None, "", _unlisted))


def _unlisted(width: float, height: float) -> Figure:
    """A figure that neither opens a window nor stays in pyplot's list."""
    return Figure((width, height), layout="constrained")


def _svg(figure: Figure) -> bytes:
    stream = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "talweg"}):  # so the same fit gives the same file
        figure.savefig(stream, format="svg", dpi=200, metadata={"Date": None})
    return stream.getvalue()


def plot_profiles(result: Plottable, names: Sequence[str] | None, axes: Any) -> Figure:
    scans = _scans(result, names, _MOST_PROFILES, "plot_profiles")
    return likelihood_plot.plot_profiles(scans, result.summary, axes)


def plot_corner(
    result: Plottable, names: Sequence[str] | None, cl: float | Sequence[float], axes: Any
) -> Figure:
    levels = [read_level(level) for level in listed(cl)]
    scans = _scans(result, names, _MOST_IN_CORNER, "plot_corner")
    regions: dict[tuple[str, str], dict[float, Floats]] = {}
    for a, b in itertools.combinations([scan.name for scan in scans], 2):
        regions[a, b] = {}
        for level in levels:
            with suppress(InputError, FitError):  # the region is open, which its panel shows
                regions[a, b][level] = result.contour(a, b, level)
    return likelihood_plot.plot_corner(scans, regions, result.summary, axes)


def _scans(
    result: Plottable, names: Sequence[str] | None, most: int, place: str
) -> list[likelihood_plot.ProfileCurve]:
    summary = result.summary
    free = [name for name in summary.scalars if summary.role(name) == "free"]
    chosen = free if names is None else chosen_names(names, summary.names, place)
    if not 1 <= len(chosen) <= most:
        raise InputError(
            f"{place} shows from 1 to {most} free parameters, and there are {len(chosen)}. "
            "Choose some with names."
        )
    return [
        likelihood_plot.ProfileCurve(name, *result.profile(name), result.interval(name))
        for name in chosen
    ]
