"""The paths of minimisers over a function's contours, and how their values fall."""

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from talweg.arrays import Floats
from talweg.errors import InputError
from talweg.present import style

# Choices: the side of the grid of values, the most points that get a marker, and how many times
# farther than its start a path may stray before it leaves the picture.
_SIDE = 101
_MOST_MARKED = 200
_FARTHEST = 5.0

Evaluate = Callable[[Floats], Floats]
"""The function's value for each row, with NaN where it has none."""


class Trajectory(NamedTuple):
    """The points of one minimisation, and the function's value at each."""

    label: str
    points: Floats
    values: Floats


class Surface(NamedTuple):
    """The function that the paths cross."""

    evaluate: Evaluate | None
    best: Floats
    least: float
    box: tuple[Floats, Floats]
    is_minimum: bool
    """False if no path converged, so that ``best`` is only where one ended."""


def plot_paths(surface: Surface, paths: Sequence[Trajectory], variables: Any, axes: Any) -> Figure:
    """With one variable, the paths lie on the function's graph."""
    shown = _shown(variables, surface.best.size)
    given = (
        style.new_figure(10.4, 4.4).subplots(1, 2).tolist()
        if axes is None
        else style.given_axes(axes, (1, 2))
    )
    views = [_view(surface, paths, i) for i in shown]
    (_graph if len(shown) == 1 else _contours)(given[0], surface, shown, views)
    for position, path in enumerate(paths):
        columns = [*path.points.T[shown], path.values][:2]
        given[0].plot(*columns, label=style.literal(path.label), **_look(position, path))
        given[0].plot(columns[0][0], columns[1][0], "o", color=style.INK, mfc="white", zorder=4)
    if surface.is_minimum:
        place = [*surface.best[shown], surface.least][:2]
        given[0].plot(*place, "*", color=style.INK, markersize=11, zorder=5)
    if len(given) == 2:
        _descents(given[1], surface, paths)
    if axes is None:
        entries = given[0].get_legend_handles_labels()
        style.figure_of(given[0]).legend(*entries, loc="outside right upper", frameon=False)
    else:
        given[0].legend(fontsize="small")
    return style.figure_of(given[0])


def _shown(variables: Any, d: int) -> list[int]:
    if d == 1:
        return [0]
    pair = list(variables) if isinstance(variables, Sequence | np.ndarray) else []
    known = all(isinstance(i, Integral) and 0 <= int(i) < d for i in pair)
    if len(pair) != 2 or not known or pair[0] == pair[1]:
        raise InputError(
            f"variables: give two different positions from 0 to {d - 1}, not {variables!r}."
        )
    return pair


def _look(position: int, path: Trajectory) -> dict[str, Any]:
    marker = "osD^v"[position % 5] if len(path.values) <= _MOST_MARKED else None
    return {"lw": 1.3, "marker": marker, "markersize": 3, "zorder": 3, **style.series(position)}


def _view(surface: Surface, paths: Sequence[Trajectory], i: int) -> tuple[float, float]:
    """The range of one variable that holds the paths, but for any that runs away."""
    starts = np.array([path.points[0, i] for path in paths])
    centre = surface.best[i] if surface.is_minimum else starts[0]
    reach = _FARTHEST * (max(np.abs(starts - centre).max(), abs(centre)) or 1.0)
    visited = np.concatenate([path.points[:, i] for path in paths])
    lower, upper = surface.box[0][i], surface.box[1][i]
    if upper - lower == np.inf:
        visited = visited[np.abs(visited - centre) <= reach]
    low, high = visited.min(), visited.max()
    margin = 0.2 * (high - low) if high - low > 1e-9 * reach else 0.1 * reach
    # A little of what lies beyond a bound keeps a path along it clear of the frame.
    return max(low - margin, lower - 0.15 * margin), min(high + margin, upper + 0.15 * margin)


def _values_on(
    surface: Surface, shown: list[int], views: list[tuple[float, float]], side: int
) -> tuple[list[Floats], Floats]:
    """A grid over the part of the view that is inside the box, and the function on it."""
    lower, upper = surface.box
    lines = [
        np.linspace(max(low, lower[i]), min(high, upper[i]), side)
        for i, (low, high) in zip(shown, views, strict=True)
    ]
    values = np.full([side] * len(shown), np.nan)
    if surface.evaluate is not None:
        points = np.tile(surface.best, (side, 1))
        points[:, shown[0]] = lines[0]
        for row, across in enumerate(values.reshape(-1, side)):
            if len(shown) == 2:
                points[:, shown[1]] = lines[1][row]
            across[:] = surface.evaluate(points)
    return lines, np.where(np.isfinite(values), values, np.nan)


def _graph(
    axes: Axes, surface: Surface, shown: list[int], views: list[tuple[float, float]]
) -> None:
    (line,), values = _values_on(surface, shown, views, 4 * _SIDE)
    axes.plot(line, values, color=style.PALE, lw=2)
    axes.set_xlim(views[0])
    if np.isfinite(values).any():
        axes.set_ylim(axes.get_ylim())  # so that a path that runs away does not widen it
    style.label(axes, "x", "F")


def _contours(
    axes: Axes, surface: Surface, shown: list[int], views: list[tuple[float, float]]
) -> None:
    lines, values = _values_on(surface, shown, views, _SIDE)
    finite = values[np.isfinite(values)]
    # Levels by the area below them show a narrow valley as well as a round bowl.
    levels = np.unique(np.quantile(finite, np.linspace(0, 1, 15) ** 1.7)) if finite.size else finite
    if levels.size > 2:
        greys = [str(shade) for shade in np.linspace(1.0, 0.84, levels.size - 1)]
        axes.contourf(*lines, values, levels, colors=greys)
        axes.contour(
            *lines, values, levels[1:-1], colors=style.PALE, linewidths=0.5, linestyles="-"
        )
    for i, rule in zip(shown, (axes.axvline, axes.axhline), strict=True):
        for bound in (surface.box[0][i], surface.box[1][i]):
            if np.isfinite(bound):
                rule(bound, color=style.GREY, lw=0.8)
    axes.set(xlim=views[0], ylim=views[1])
    style.label(axes, f"x[{shown[0]}]", f"x[{shown[1]}]")


def _descents(axes: Axes, surface: Surface, paths: Sequence[Trajectory]) -> None:
    """The distance in value from the minimum; under constraints a path may come from below."""
    for position, path in enumerate(paths):
        heights = path.values
        if surface.is_minimum:
            heights = np.abs(heights - surface.least)
            heights = np.where(heights > 0, heights, np.nan)
        heights = np.where(np.abs(heights) < 1e100, heights, np.nan)
        axes.plot(heights, label=style.literal(path.label), **_look(position, path))
    drawn = np.concatenate([line.get_ydata() for line in axes.lines])
    if not surface.is_minimum:
        axes.set_yscale("symlog" if (np.abs(drawn) > 1e3).any() else "linear")
    elif (drawn > 0).any():
        axes.set_yscale("log")
        # One lucky last step must not squeeze the rest into a corner.
        first = max(abs(path.values[0] - surface.least) for path in paths)
        if 0 < first < np.inf:
            axes.set_ylim(
                max(axes.get_ylim()[0], 1e-20 * first), min(axes.get_ylim()[1], 1e8 * first)
            )
    lengths = [len(path.values) for path in paths]
    if max(lengths) > max(20 * min(lengths), 100):
        axes.set_xscale("symlog", linthresh=1, linscale=0.3)
        axes.set_xlim(left=0)
    else:
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=(1, 2, 5, 10)))
    below = any((path.values < surface.least - 1e-9 * abs(surface.least)).any() for path in paths)
    style.label(
        axes, "iteration", "F" if not surface.is_minimum else "|F − F*|" if below else "F − F*"
    )
