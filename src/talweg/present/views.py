"""What a panel of a fit's plot holds, and other ways to lay out the same data."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from talweg.arrays import Floats
from talweg.costs.poisson import poisson_bars, poisson_pulls

# Choices: a gap parts two windows if it is so many spacings and such a share of the range wide.
_GAP_SPACINGS, _GAP_SHARE, _MOST_WINDOWS, _FEWEST_IN_WINDOW = 10, 0.08, 6, 5
# Choices: many channels that expect less are grouped, up to so many counts or a share of them all.
_SPARSE, _MANY_CHANNELS, _GROUP_COUNTS, _GROUP_SHARE = 3.0, 120, 12.0, 1 / 25
_MOST_GROUPS = 250
_FEWEST_PIXELS = 5  # a choice, along each side of an image


@dataclass(frozen=True)
class Line:
    """The fitted model, with its standard deviation and the curves that it is the sum of."""

    x: Floats
    y: Floats
    band: Floats | None
    components: Mapping[str, Floats] = field(default_factory=dict)
    baseline: Floats | None = None
    """If there is one, the components are drawn on top of it."""
    has_peaks: bool = False
    """Whether the components are peaks that are known by their numbers."""


@dataclass(frozen=True)
class Image:
    """Values (rows, columns) on a grid, with NaN where there are no data."""

    x: Floats
    """The centres of the columns, or their edges."""
    y: Floats
    data: Floats
    fitted: Floats
    residuals: Floats
    labels: tuple[str, ...]
    """Of x, y and the values."""


@dataclass(frozen=True)
class PlotData:
    """One panel: the data, the fitted model, and the pulls. The arrays are (points,)."""

    title: str
    labels: tuple[str, str]
    x: Floats
    y: Floats
    xerr: Floats | None
    yerr: Floats | None
    """Or (2, points), with the arms below and above."""
    line: Line
    pulls: Floats
    pull_label: str = "Pull"
    """``"Residual"`` if they are in the unit of y."""
    is_histogram: bool = False
    beyond: int = 0
    """The number of events outside the bins."""
    image: Image | None = None
    """The same data as maps, which are drawn instead if there is room."""
    locus: PlotData | None = None
    """For the imaginary part of complex data, their Nyquist plot, which follows it."""
    log: str = ""
    """The axes that are logarithmic even if that is not asked for."""
    data_label: str = "Data"
    is_dated: bool = False
    """Whether x holds Matplotlib's numbers for dates."""


def windows(x: Floats) -> list[tuple[float, float]]:
    """The ends of each run of points, where wide gaps part them."""
    places = np.unique(x)
    gaps, firsts = np.diff(places), [0]
    for j in np.flatnonzero(gaps > _GAP_SHARE * np.ptp(places)).tolist():
        beside = np.delete(gaps[max(j - 3, 0) : j + 4], min(j, 3))
        is_long = min(j + 1 - firsts[-1], len(gaps) - j) >= _FEWEST_IN_WINDOW
        if is_long and gaps[j] > _GAP_SPACINGS * beside.max():
            firsts.append(j + 1)
    firsts = firsts if len(firsts) <= _MOST_WINDOWS else [0]
    return [
        (places[a], places[b - 1]) for a, b in zip(firsts, [*firsts[1:], len(places)], strict=True)
    ]


def grouped(panel: PlotData, expected: Floats) -> PlotData:
    """Sparse Poisson counts as the means of groups of neighbours, so the curve stays as it is.

    The groups go by the model and not by the counts, which would bias them.
    """
    count = len(panel.x)
    if count < _MANY_CHANNELS or not np.median(expected) < _SPARSE:
        return panel
    order = np.argsort(panel.x, kind="stable")
    x, y, expected = panel.x[order], panel.y[order], np.maximum(expected[order], 0)
    wanted = max(_GROUP_COUNTS, np.minimum(expected, _GROUP_COUNTS).sum() / _MOST_GROUPS)
    filled = np.cumsum(np.clip(expected / wanted, 1 / (_GROUP_SHARE * count), 1))
    starts = np.flatnonzero(np.diff(np.floor(filled - 1e-9), prepend=-np.inf))
    firsts = np.union1d(starts, x.searchsorted([low for low, _ in windows(x)]))
    sizes = np.diff(firsts, append=count)
    seen, means = (np.add.reduceat(each, firsts) for each in (y, expected))
    low, high = x[firsts], x[firsts + sizes - 1]
    return replace(
        panel,
        x=(low + high) / 2,
        y=seen / sizes,
        xerr=(high - low + np.median(np.diff(x))) / 2,
        yerr=poisson_bars(seen) / sizes,
        pulls=poisson_pulls(seen, means),
        data_label=f"Data, means of up\nto {sizes.max()} channels",
    )


def on_grid(across: Floats, up: Floats, panel: PlotData, labels: tuple[str, ...]) -> Image | None:
    """The panel's points as an image, if they fill most of a grid and no place twice."""
    (x, columns), (y, rows) = (np.unique(each, return_inverse=True) for each in (across, up))
    cells = rows * len(x) + columns
    if min(len(x), len(y)) < _FEWEST_PIXELS or len(x) * len(y) > 4 * len(cells):
        return None
    if len(np.unique(cells)) < len(cells):
        return None
    maps = np.full((3, len(y), len(x)), np.nan)
    maps[:, rows, columns] = panel.y, panel.line.y, panel.pulls
    return Image(x, y, *maps, labels)  # type: ignore[call-arg]
