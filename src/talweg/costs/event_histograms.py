"""Count events in bins of equal probability, where a fit to them can be judged."""

from collections.abc import Mapping

import numpy as np

from talweg.costs.base import Cost
from talweg.costs.binned import Binned
from talweg.costs.sets.data_sets import DataSets
from talweg.data.histogram import Histogram
from talweg.data.inputs import frozen
from talweg.models.densities.quantiles import Quantiles

_MOST_BINS = 500


def histogram_like(part: Cost, values: Mapping[str, float]) -> Cost:
    """A histogram of the same model, with the 2 N^0.4 bins of Moore (1986) for N events."""
    mixture, events = part.mixture, part.event_list
    assert mixture
    assert events
    weights = np.ones(part.size) if events.weights is None else events.weights
    scale = events.total / float(weights @ weights)
    bins = int(np.clip(2 * (scale * events.total) ** 0.4, 4, _MOST_BINS))
    inner = Quantiles.of(mixture, values)(np.arange(1, bins) / bins)
    edges = frozen(np.union1d(events.edges, inner))
    ones = frozen(np.ones(len(edges) - 1))
    used = None if events.weights is None else frozen(scale * ones)
    return Binned.of(mixture._replace(data=Histogram(edges, ones, events.total, used=used)))


def in_bins(sets: DataSets, histogram: Cost) -> DataSets:
    """Data sets of events as data sets of that histogram. Weights that cancel leave a bin empty."""
    assert histogram.histogram
    assert sets.offsets is not None
    sizes, rows = np.diff(sets.offsets), slice(sets.offsets[0], sets.offsets[-1])
    cells = np.searchsorted(histogram.histogram.edges[1:-1], sets.arrays["events"][rows], "right")
    cells += np.repeat(np.arange(len(sizes)) * histogram.size, sizes)
    weights = sets.arrays["weights"][rows] if "weights" in sets.arrays else None
    counts = np.bincount(cells, weights, len(sizes) * histogram.size)
    return DataSets(histogram, {"counts": np.maximum(counts, 0.0).reshape(len(sizes), -1)})
