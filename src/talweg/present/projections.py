"""The panels of a fit to several variables: each projection, and for two observables a map."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from talweg.arrays import Floats
from talweg.costs.base import Cost
from talweg.costs.poisson import poisson_bars, poisson_pulls
from talweg.data.events import EventList
from talweg.data.histogram import Histogram
from talweg.fitting.estimate import Estimate
from talweg.inference.event_counts import expected_sums
from talweg.models.densities.mixture import STRATA
from talweg.present.views import Image, Line, PlotData

# Choices: the points of a curve, the events in a cell of a map, and the cells along its side.
_CURVE_POINTS, _IN_A_CELL, _FEWEST_CELLS, _MOST_CELLS = 300, 25, 5, 40


def projections(
    estimate: Estimate, part: Cost, edges_of: Callable[[EventList], Floats], y_label: str
) -> Iterator[PlotData]:
    """``edges_of`` chooses the bins in which to show the events of one observable."""
    assert part.mixture
    events, count = part.event_list, len(part.mixture.data.axes)
    edges = [edges_of(each) for each in events.observables] if events else []

    def binned(own: dict[int, Floats]) -> Cost:
        if events is None:
            return part
        pairs = enumerate(events.observables)
        cuts = [np.union1d(own.get(j, each.edges), each.edges) for j, each in pairs]
        return part.rebinned(*cuts, strata=STRATA)  # type: ignore[call-arg]

    for j in range(count):
        yield _projection(
            estimate, binned({j: edges[j]} if edges else {}), j, part.description, y_label
        )
    if count == 2:
        cells = int(np.clip(np.sqrt(part.size / _IN_A_CELL), _FEWEST_CELLS, _MOST_CELLS))
        coarse = {j: np.linspace(own[0], own[-1], cells + 1) for j, own in enumerate(edges)}
        yield _map(estimate, binned(coarse), part.description)


def _onto(shape: Sequence[int], kept: Sequence[int], flat: Floats) -> Floats:
    """Rows of flat bins, summed over all but some axes, which are counted from the last."""
    table = flat.reshape(*flat.shape[:-1], *shape)
    return table.sum(axis=tuple({*range(-len(shape), 0)} - {*kept}))


def _summed(estimate: Estimate, cost: Cost, kept: Sequence[int]) -> tuple[Floats, ...]:
    """The counts, their variances, their expectations and their pulls along some axes."""
    bins = cost.histogram
    assert bins
    is_used = np.ones(cost.size, bool) if bins.used is None else bins.used > 0
    means = np.where(is_used, cost.predict(estimate.values), 0.0)
    rows = [bins.counts, bins.counts if bins.variances is None else bins.variances, means, is_used]
    counts, variances, means, used = _onto(bins.shape, kept, np.array(rows))
    if bins.variances is None:
        pulls = poisson_pulls(counts, means)
    else:
        typical = abs(means) * variances.sum() / counts.sum()
        pulls = (counts - means) / np.sqrt(np.where(variances > 0, variances, typical))
    return tuple(np.where(used > 0, each, np.nan) for each in (counts, variances, means, pulls))


def _projection(
    estimate: Estimate, cost: Cost, position: int, title: str, y_label: str
) -> PlotData:
    bins = cost.histogram
    assert bins
    axis = bins.axes[position]
    counts, variances, means, pulls = _summed(estimate, cost, [position - len(bins.axes)])
    widths = np.diff(axis.edges)
    shown = np.isfinite(widths + counts)
    width = float(np.median(widths[shown]))
    bars = poisson_bars(counts[shown]) if bins.variances is None else np.sqrt(variances[shown])
    return PlotData(
        title,
        (axis.label, y_label or f"Entries per {width:.3g}"),
        (axis.edges[1:] - widths / 2)[shown],
        (counts * width / widths)[shown],
        widths[shown] / 2,
        bars * width / widths[shown],
        _line(estimate, cost, position, width, np.nansum(means)),
        pulls[shown],
        is_histogram=True,
        beyond=round(np.nansum(counts[~shown])),
    )


def _line(estimate: Estimate, cost: Cost, position: int, width: float, total: float) -> Line:
    """The marginal density in bins of some width, from integrals over much narrower ones."""
    bins = cost.histogram
    assert bins
    mixture = cost.mixture
    assert mixture
    finite = (edges := bins.axes[position].edges)[np.isfinite(edges)]
    parts = -(-_CURVE_POINTS // (len(finite) - 1))
    fine = np.interp(np.arange((len(finite) - 1) * parts + 1) / parts, range(len(finite)), finite)
    axes = [each.cut_at(fine) if j == position else each for j, each in enumerate(bins.axes)]
    if bins.used is None:  # nothing is left out, so the other axes need no bins
        axes = [each if j == position else each.cut_at(()) for j, each in enumerate(axes)]
    binned, edges = mixture.in_bins(axes), axes[position].edges
    narrow = binned.data
    assert isinstance(narrow, Histogram)
    is_used = np.ones(len(narrow.counts), bool)
    if bins.used is not None:
        coarse = np.searchsorted(bins.axes[position].edges, edges[:-1], "right") - 1
        is_used = bins.used.reshape(bins.shape).take(coarse, position - len(axes)).ravel() > 0

    def summed(rows: Floats) -> Floats:
        return _onto(narrow.shape, [position - len(axes)], np.where(is_used, rows, 0.0))

    sums, gradients = expected_sums(estimate, binned, summed)
    scale, kept = (
        width / np.diff(edges) * (1.0 if mixture.yields else total / sums.sum()),
        np.isfinite(np.diff(edges)),
    )
    scale = np.where(summed(1.0 * is_used) > 0, scale, np.nan)[kept]
    rows, band = (
        scale * sums[:, kept],
        scale * estimate.free_covariance.errors(gradients.sum(axis=0)[kept]),
    )
    components = dict(zip(mixture.yields, rows, strict=True)) if len(rows) > 1 else {}
    x = (edges[1:] + edges[:-1])[kept] / 2
    x[[0, -1]] = finite[[0, -1]]  # so that the curve spans the data
    return Line(x, rows.sum(axis=0), band, components)


def _map(estimate: Estimate, cost: Cost, title: str) -> PlotData:
    bins = cost.histogram
    assert bins
    across, up = bins.axes
    kept = np.ix_(*(np.isfinite(np.diff(axis.edges)) for axis in bins.axes))
    counts, _, means, pulls = (each[kept].T for each in _summed(estimate, cost, [-2, -1]))
    x, y = (axis.edges[np.isfinite(axis.edges)] for axis in bins.axes)
    image = Image(x, y, counts, means, pulls, (across.label, up.label, "Entries"))
    shown = np.isfinite(counts)
    diagonal = np.array([means[shown].min(), means[shown].max()])
    line, labels = Line(diagonal, diagonal, None), ("Fitted entries", "Entries")
    return PlotData(
        title, labels, means[shown], counts[shown], None, None, line, pulls[shown], image=image
    )
