"""Gather what the figures of a result show, and pass it to the modules that draw."""

import io
import itertools
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Protocol

import matplotlib
from matplotlib.figure import Figure

from talweg.api.arguments import chosen_names, listed
from talweg.arrays import Floats
from talweg.diagnostics.summary import Summary
from talweg.errors import FitError, InputError, unknown_name
from talweg.fitting.confidence import read_level
from talweg.fitting.estimate import Estimate
from talweg.present import fit_plot, likelihood_plot
from talweg.present.plot_data import panels

# Choices: with more parameters, the panels are too small to read.
_MOST_PROFILES, _MOST_IN_CORNER = 30, 10


class Plottable(Protocol):
    """What the figures need of a `Result`."""

    estimate: Estimate

    @property
    def summary(self) -> Summary: ...

    def profile(self, name: str) -> tuple[Floats, Floats]: ...

    def interval(self, name: str) -> tuple[float, float]: ...

    def contour(self, a: str, b: str, cl: float) -> Floats: ...


def plot(result: Plottable, axes: Any, log: str) -> Figure:
    if not isinstance(log, str) or log not in ("", "x", "y", "xy"):
        raise unknown_name(log, ["x", "y", "xy"], "choice of axes", "plot: log")
    found = panels(result.estimate, result.summary.labels, "x" in log)
    if not found:
        return plot_profiles(result, None, axes)
    for panel in found:
        for name, column in (("x", panel.x), ("y", panel.y)):
            if name in log and not (column > 0).any():
                raise InputError(f"plot: no {name} is positive, so its axis cannot be logarithmic.")
    return fit_plot.plot_fit(found, result.summary, log, axes)


def as_svg(result: Plottable) -> bytes | None:
    """The figure of a fit to data, which neither opens a window nor stays in pyplot's list."""
    found = panels(result.estimate, result.summary.labels, False)
    if not found:
        return None
    figure = fit_plot.plot_fit(
        found, result.summary, new_figure=lambda *size: Figure(size, layout="constrained")
    )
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
    chosen = summary.free if names is None else chosen_names(names, summary.names, place)
    if not 1 <= len(chosen) <= most:
        raise InputError(
            f"{place} shows from 1 to {most} free parameters, and there are {len(chosen)}. "
            "Choose some with names."
        )
    return [
        likelihood_plot.ProfileCurve(name, *result.profile(name), result.interval(name))
        for name in chosen
    ]
