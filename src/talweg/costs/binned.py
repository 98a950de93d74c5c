"""The likelihood or chi-square of a histogram."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from talweg.arrays import Floats
from talweg.costs import data
from talweg.costs.base import Cost, Expression, stackable
from talweg.costs.counts import STATISTICS, STIFFNESS, require_counts
from talweg.costs.mixture import Mixture, Shapes
from talweg.costs.purity import ImpureError
from talweg.costs.scope import Scope
from talweg.errors import InputError, unknown_name
from talweg.graph.logarithms import Scaled, scaled_sum

# A choice: beyond it, a plan's quadrature nodes would take more memory than their time is worth.
_MOST_BINS_KEPT = 500
# Choices: effective counts that are few, and how much lighter than those around they may seem.
_FEW, _LIGHTER = 5.0, 2.0


class Binned(Mixture):
    """A histogram, against the integral of a normalised shape over each bin.

    Give ``counts`` and ``edges``, the pair from ``np.histogram``, or a UHI histogram such as those
    of ``hist`` and boost-histogram. A mapping of shapes is an extended fit, in which each key is
    the expected number of events of its shape. Masked bins are left out.

    ``statistic`` is ``"poisson"``, or ``"neyman"`` or ``"pearson"``, which are biased where counts
    are few. For weighted events, ``variances`` is each bin's sum of squared weights; the bins are
    then scaled to their effective counts (Bohm and Zech, NIM A 748, 2014).
    """

    counts: Floats
    variances: Floats | None
    used: Floats | None
    """0 for a masked bin and 1 for the others, if any is masked."""
    statistic: str
    label: str
    stiffness = STIFFNESS

    @stackable
    def __init__(
        self,
        model: Shapes,
        counts: Any,
        edges: Any = None,
        statistic: str = "poisson",
        variances: Any = None,
    ) -> None:
        if statistic not in STATISTICS:
            raise unknown_name(statistic, STATISTICS, "statistic", "Binned")
        label = "x"
        if edges is None:
            counts, edges, found, label = _unpack(counts)
            variances = found if variances is None else variances
        values, edges = data.as_array(counts, "counts"), data.as_array(edges, "edges")
        if values.ndim != 1 or not values.size or edges.shape != (values.size + 1,):
            raise InputError(
                f"counts has the shape {values.shape} and edges {edges.shape}. A histogram of n "
                "bins has n + 1 edges. For counts at bin centres, use tw.Counts; for a histogram "
                "in each row, tw.fit_each."
            )
        data.require(
            np.append(edges[0] == edges[0], edges[1:] > edges[:-1]),
            edges,
            "edges",
            "Each edge must be above the one before. Sort them, and drop repeats.",
        )
        hidden = data.hidden_points([counts, variances], values.shape)
        values = values if hidden is None else data.frozen(np.where(hidden, 0.0, values))
        require_counts(
            values,
            variances is None,
            "For weighted events, give each bin's sum of squared weights as variances.",
        )
        if values.size < 2 and np.isinf(edges).all():
            raise InputError("One endless bin says nothing of a shape. Give finite edges.")
        if not values.any():
            raise InputError("Every bin is empty. Check the range of the histogram.")
        self._set_shapes(model, edges)
        self.__dict__.update(
            counts=values, statistic=statistic, label=label, total=float(values.sum())
        )
        self.__dict__.update(
            variances=None if variances is None else _read_variances(variances, values)
        )
        self.__dict__.update(used=None if hidden is None else data.frozen(1.0 - hidden))

    @property
    def size(self) -> int:
        return len(self.counts)

    @property
    def seeds(self) -> Floats:  # type: ignore[override]
        finite = self.edges[np.isfinite(self.edges)]
        return finite if len(finite) > 16 else np.linspace(finite[0], finite[-1], 17)

    @property
    def floors(self) -> Floats:
        """A lone shape must explain every filled bin. In a mixture, another covers its tails."""
        return np.where(self.counts > 0, 1e-30 * (len(self.shapes) > 1), 1.0)

    @property
    def scales(self) -> Floats | None:
        """What turns each bin into effective counts."""
        if self.variances is None:
            return self.used
        scales = effective_scales(self.counts, self.variances)
        return data.frozen(scales if self.used is None else scales * self.used)

    @property
    def observations(self) -> tuple[Any, ...]:
        return self.counts, self.edges, self.scales, self.statistic, bool(self.yields)

    @property
    def description(self) -> str:
        kind = f"{'Extended binned' if self.yields else 'Binned'} {self.statistic.title()}"
        return f"{kind} fit of {self.shape_labels} to {self.total:.10g} entries in {self.size} bins"

    def as_expected(self, values: Mapping[str, float], expected: Floats | None) -> Cost:
        counts = data.frozen(np.array(expected))
        return self.replaced(counts=counts, variances=None, used=self.scales)

    def structure(self, arrays: list[Floats]) -> Hashable:
        if self.variances is not None or self.used is not None:
            raise ImpureError
        arrays += self.counts, self.edges
        return super().structure(arrays), self.statistic, self.stiffness

    def _grid(self) -> Hashable:
        if self.size > _MOST_BINS_KEPT:
            raise ImpureError
        return self.edges.tobytes(), (self.counts > 0).tobytes()

    def without_wall(self) -> Cost | None:
        return None if self.counts.all() else self.replaced(stiffness=0.0)

    def express(self, scope: Scope) -> Expression:
        graph = scope.graph
        axis = graph.new_axis(len(self.counts))
        observed = {"counts": graph.column(self.counts, axis)}
        integrators = self.integrators(scope)
        expected = scaled_sum(
            self.weighted(scope, [each.by_bin(axis) for each in integrators], integrators)
        )
        counts, scale = observed["counts"], Scaled(None, None)
        if (scales := self.scales) is not None:
            observed["scales"] = graph.column(scales, axis)
            counts, scale = counts * observed["scales"], Scaled(observed["scales"], None)
        if not self.yields:
            # The total that the Poisson likelihood prefers, so that only the shape counts.
            share = (
                1.0 if scales is None else graph.total(expected.times(scale).relative_to(), axis)
            )
            expected = expected.times(Scaled(graph.total(counts, axis) / share, None))
        term, pulls = STATISTICS[self.statistic](
            axis, counts, expected.times(scale), self.stiffness
        )
        bins = len(self.counts) if self.used is None else int(np.count_nonzero(self.used))
        return Expression(
            [term],
            bins - (not self.yields),
            "deviance",
            expected.relative_to(),
            pulls,
            observed,
            is_accurate=self.accuracy(integrators),
        )


def effective_scales(counts: Floats, variances: Floats) -> Floats:
    """sum(w) / sum(w^2) in each bin along the last axis. An empty bin takes that of the whole.

    A few events that happen to be light would claim a precision that their bin does not have, and
    drag the fit by many errors. So such a bin keeps within a factor of its neighbours' scale.
    """
    whole = counts.sum(axis=-1, keepdims=True) / variances.sum(axis=-1, keepdims=True)

    def ratio(sums: Floats, squares: Floats) -> Floats:
        return np.divide(sums, squares, out=whole + np.zeros(counts.shape), where=sums > 0)  # type: ignore[no-any-return]

    def of_neighbours(values: Floats) -> Floats:
        padded, size = np.pad(values, [*[(0, 0)] * (values.ndim - 1), (3, 3)]), values.shape[-1]
        return sum((padded[..., j : j + size] for j in (1, 2, 4, 5, 6)), padded[..., :size])

    own, around = ratio(counts, variances), ratio(of_neighbours(counts), of_neighbours(variances))
    return np.where(own * counts < _FEW, np.minimum(own, _LIGHTER * around), own)


def _unpack(histogram: Any) -> tuple[Any, Any, Any, str]:
    if isinstance(histogram, tuple) and len(histogram) in (2, 3) and np.ndim(histogram[0]):
        return (
            histogram[0],
            histogram[1],
            None,
            "x",
        )  # Matplotlib's hist adds its patches as a third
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
    axis, counts, variances = histogram.axes[0], histogram.values(), histogram.variances()
    if variances is None:
        raise InputError(
            "The histogram was filled with weights but kept no variances. Fill one with Weight "
            "storage."
        )
    edges = [axis[0][0], *(upper for _, upper in axis)]
    label = getattr(axis, "label", None) or "x"
    return (
        counts,
        edges,
        None if np.array_equal(counts, variances) and not np.any(counts % 1) else variances,
        str(label),
    )


def _read_variances(given: Any, counts: Floats) -> Floats:
    variances = data.as_array(given, "variances")
    if variances.shape != counts.shape:
        raise InputError(
            f"There are {variances.size} variances for {counts.size} bins. Give one for each."
        )
    good = np.isfinite(variances) & ((variances > 0) | ((variances == 0) & (counts == 0)))
    data.require(
        good,
        variances,
        "variances",
        "It is the sum of squared weights, so it must be positive in a filled bin.",
    )
    return variances
