"""Counts, or sums of weights, in bins along one axis."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from talweg.arrays import Flags, Floats
from talweg.data import inputs
from talweg.data.weighted_bins import Weighting
from talweg.errors import InputError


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
    """A factor for each bin's term, if any is not 1. It is 0 for a masked bin."""
    label: str = "x"

    @classmethod
    def of(
        cls, edges: Floats, counts: Floats, variances: Any, used: Floats | None, label: str
    ) -> Histogram:
        """A histogram of contents that are not checked."""
        weighting = None if variances is None else Weighting.of(counts, variances, used)
        return cls(edges, counts, float(counts.sum()), variances, weighting, used, label)

    def with_counts(self, counts: Floats) -> Histogram:
        """With other counts, but the total and the variance model of these."""
        return replace(self, counts=inputs.frozen(counts))

    def rebinned(self, edges: Floats) -> Histogram:
        """With only some of its edges. A bin that takes in a masked one is masked."""
        firsts = np.searchsorted(self.edges, edges[:-1])
        used = None if self.used is None else inputs.frozen(np.minimum.reduceat(self.used, firsts))

        def merged(sums: Floats) -> Floats:
            return inputs.frozen(np.add.reduceat(sums, firsts) * (1.0 if used is None else used))

        variances = None if self.variances is None else merged(self.variances)
        return self.of(inputs.frozen(edges), merged(self.counts), variances, used, self.label)

    @property
    def finite_edges(self) -> Floats:
        """The edges, with an infinite outer bin made as wide as the others are on average."""
        inner = self.edges[np.isfinite(self.edges)]
        width = float(np.ptp(inner)) / len(inner) or 1.0
        return np.clip(self.edges, inner[0] - width, inner[-1] + width)

    @property
    def seeds(self) -> Floats:
        """At least 17 points across the bins, at which quadrature panels begin."""
        finite = self.edges[np.isfinite(self.edges)]
        return finite if len(finite) > 16 else np.linspace(finite[0], finite[-1], 17)


def read_histogram(counts: Any, edges: Any, variances: Any) -> Histogram:
    """Check and copy arrays, the pair from ``np.histogram``, or a UHI histogram."""
    label = "x"
    if edges is None or (hasattr(counts, "axes") and hasattr(counts, "variances")):
        counts, own_edges, variances, label = _unpack(counts, variances)
        edges = own_edges if edges is None else edges
    values, edges = inputs.as_array(counts, "counts"), inputs.as_array(edges, "edges")
    if values.ndim != 1 or not values.size or edges.shape != (values.size + 1,):
        raise InputError(
            f"counts has the shape {values.shape} and edges {edges.shape}. A histogram of n "
            "bins has n + 1 edges. For counts at bin centres, use tw.Counts; for a histogram "
            "in each row, tw.fit_each."
        )
    rising = np.append(edges[0] == edges[0], edges[1:] > edges[:-1])
    mend = "Each edge must be above the one before. Sort them, and drop repeats."
    inputs.require(rising, edges, "edges", mend)
    hidden = inputs.hidden_points([counts, variances], values.shape)
    values = values if hidden is None else inputs.frozen(np.where(hidden, 0.0, values))
    if variances is None:
        inputs.require_counts(
            values,
            "For weighted events or a subtracted background, give each bin's sum of squared "
            "weights as variances.",
        )
    else:
        inputs.require_finite(values, "counts")
        variances = _read_variances(variances, values, hidden)
    if values.size < 2 and np.isinf(edges).all():
        raise InputError("One endless bin says nothing of a shape. Give finite edges.")
    used = None if hidden is None else inputs.frozen(1.0 - hidden)
    return Histogram.of(edges, values, variances, used, label)


def _unpack(histogram: Any, variances: Any) -> tuple[Any, Any, Any, str]:
    """The counts, edges, variances and label. Variances that were given apart take precedence."""
    if isinstance(histogram, tuple) and len(histogram) in (2, 3) and np.ndim(histogram[0]):
        return histogram[0], histogram[1], variances, "x"  # Matplotlib adds its patches as a third
    if not hasattr(histogram, "axes") or not callable(getattr(histogram, "variances", None)):
        raise InputError(
            "edges is missing. Give Binned(model, counts, edges), or a histogram object."
        )
    if (
        len(histogram.axes) != 1
        or getattr(histogram, "kind", "COUNT") != "COUNT"
        or histogram.axes[0].traits.discrete
    ):
        raise InputError(
            "The histogram must count events along one continuous axis. Project it onto that axis."
        )
    axis, counts = histogram.axes[0], histogram.values()
    if variances is None:
        variances = histogram.variances()
        if variances is None:
            raise InputError(
                "The histogram was filled with weights but kept no variances. Fill one with Weight "
                "storage, or give each bin's sum of squared weights as variances."
            )
        if np.array_equal(counts, variances) and not np.any(counts % 1):
            variances = None
    edges = [axis[0][0], *(upper for _, upper in axis)]
    return counts, edges, variances, str(getattr(axis, "label", None) or "x")


def _read_variances(given: Any, counts: Floats, hidden: Flags | None) -> Floats:
    variances = inputs.as_array(given, "variances")
    if variances.shape != counts.shape:
        raise InputError(
            f"There are {variances.size} variances for {counts.size} bins. Give one for each."
        )
    variances = variances if hidden is None else inputs.frozen(np.where(hidden, 0.0, variances))
    good = np.isfinite(variances) & ((variances > 0) | ((variances == 0) & (counts == 0)))
    mend = "It is the sum of squared weights, so it must be positive in a filled bin."
    inputs.require(good, variances, "variances", mend)
    return variances
