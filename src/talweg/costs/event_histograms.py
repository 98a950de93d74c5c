"""Count events in bins of equal probability, where a fit to them can be judged."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from talweg.costs.base import Cost
from talweg.costs.binned import Binned
from talweg.costs.sets.data_sets import DataSets
from talweg.data.histogram import Histogram
from talweg.data.histogram_axes import Axis
from talweg.data.inputs import frozen
from talweg.models.densities.quantiles import Quantiles
lazy from talweg.models.densities.sampling import marginal, quantiles

_MOST_BINS = 500


def histogram_like(part: Cost, values: Mapping[str, float]) -> Cost:
    """A histogram of the same model, with the 2 N^0.4 bins of Moore (1986) for N events."""
    mixture, events = part.mixture, part.event_list
    assert mixture
    assert events
    weights = np.ones(part.size) if events.weights is None else events.weights
    scale = events.total / float(weights @ weights)
    bins = int(np.clip(2 * (scale * events.total) ** 0.4, 4, _MOST_BINS))
    if events.is_joint:
        dimensions = len(events.axes) + bool(events.given)
        parts = max(round(bins ** (1 / dimensions)), 3)
        shares, strata = np.arange(1, parts) / parts, events.strata(parts)
        inner = [quantiles(*marginal(mixture, values, j), shares) for j in range(len(events.axes))]
    else:
        inner, strata = [Quantiles.of(mixture, values)(np.arange(1, bins) / bins)], None
    empty = Histogram.along(list(map(Axis.cut_at, events.axes, inner)), strata)
    used = empty.used if events.weights is None else frozen(scale * empty.counts)
    return Binned.of(mixture._replace(data=replace(empty, total=events.total, used=used)))


def in_bins(sets: DataSets, histogram: Cost) -> DataSets:
    """Data sets of events as data sets of that histogram. Weights that cancel leave a bin empty."""
    bins, events = histogram.histogram, sets.template.event_list
    assert bins
    assert events
    assert sets.offsets is not None
    sizes, rows = np.diff(sets.offsets), slice(sets.offsets[0], sets.offsets[-1])
    cells = bins.numbers({name: sets.arrays[key][rows] for name, key in events.keys.items()})
    cells += np.repeat(np.arange(len(sizes)) * histogram.size, sizes)
    weights = sets.arrays["weights"][rows] if "weights" in sets.arrays else None
    counts = np.maximum(np.bincount(cells, weights, len(sizes) * histogram.size), 0.0)
    if bins.strata:  # how many events each stratum has is no part of the model
        counts = counts.reshape(len(sizes), len(bins.strata.shares), -1)
        own = counts.sum(axis=2, keepdims=True)
        counts *= (
            own.sum(axis=1, keepdims=True) * bins.strata.shares[:, None] / np.maximum(own, 1e-300)
        )
    return DataSets(histogram, {"counts": counts.reshape(len(sizes), -1)})
