"""Counts, or sums of weights, in bins along one axis."""

from dataclasses import dataclass

import numpy as np

from talweg.arrays import Floats
from talweg.data.weighted_bins import Weighting


@dataclass(frozen=True)
class Histogram:
    """n bins between n + 1 ``edges``, of which the outer two may be infinite."""

    edges: Floats
    counts: Floats
    total: float
    variances: Floats | None = None
    """Each bin's sum of squared weights, if the events were weighted."""
    weighting: Weighting | None = None
    used: Floats | None = None
    """0 for a masked bin and 1 for the others, if any is masked."""
    label: str = "x"

    @property
    def finite_edges(self) -> Floats:
        """The edges, with an infinite outer bin made as wide as the others are on average."""
        inner = self.edges[np.isfinite(self.edges)]
        width = float(np.ptp(inner)) / len(inner) or 1.0
        return np.clip(self.edges, inner[0] - width, inner[-1] + width)
