"""Count events in bins of equal probability, where a fit to them can be judged."""

from collections.abc import Mapping

import numpy as np

from talweg.costs.base import Cost
from talweg.costs.binned import Binned
from talweg.costs.sets.data_sets import DataSets
from talweg.costs.sets.quantiles import Quantiles
from talweg.costs.unbinned import Unbinned
from talweg.data import inputs

_MOST_BINS = 500


def histogram_like(part: Cost, values: Mapping[str, float]) -> Binned:
    """A histogram of the same model, with the 2 N^0.4 bins of Moore (1986) for N events."""
    assert isinstance(part, Unbinned)
    weights = np.ones(part.size) if part.weights is None else part.weights
    scale = part.total / float(weights @ weights)
    bins = int(np.clip(2 * (scale * part.total) ** 0.4, 4, _MOST_BINS))
    inner = Quantiles.of(part, values)(np.arange(1, bins) / bins)
    edges = np.unique(np.concatenate([part.edges, inner]))
    counts = np.ones(len(edges) - 1)
    return Binned(lambda x: x, counts, edges).replaced(
        shapes=part.shapes,
        yields=part.yields,
        total=part.total,
        used=None if part.weights is None else inputs.frozen(scale * counts),
    )


def in_bins(sets: DataSets, histogram: Cost) -> DataSets:
    """Data sets of events as data sets of that histogram. Weights that cancel leave a bin empty."""
    assert isinstance(histogram, Binned)
    assert sets.offsets is not None
    sizes, rows = np.diff(sets.offsets), slice(sets.offsets[0], sets.offsets[-1])
    cells = np.searchsorted(histogram.edges[1:-1], sets.arrays["events"][rows], "right")
    cells += np.repeat(np.arange(len(sizes)) * histogram.size, sizes)
    weights = sets.arrays["weights"][rows] if "weights" in sets.arrays else None
    counts = np.bincount(cells, weights, len(sizes) * histogram.size)
    return DataSets(histogram, {"counts": np.maximum(counts, 0.0).reshape(len(sizes), -1)})
