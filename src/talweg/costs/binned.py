"""The likelihood or chi-square of a histogram."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from talweg.arrays import Flags, Floats
from talweg.costs.base import Cost, Expression, Sandwich, Term, stackable
from talweg.costs.counts import STATISTICS, STIFFNESS, poisson_bars, require_counts, smoothed_errors
from talweg.costs.mixture import Mixture, Shapes
from talweg.data import inputs
from talweg.data.histogram import Histogram
from talweg.data.weighted_bins import Weighting
from talweg.errors import InputError, unknown_name
from talweg.graph.logarithms import Scaled, scaled_sum
from talweg.graph.nodes import Node
from talweg.models.purity import ImpureError
from talweg.models.scope import Scope

# A choice: beyond it, a plan's quadrature nodes would take more memory than their time is worth.
_MOST_BINS_KEPT = 500


class Binned(Mixture):
    """A histogram, against the integral of a normalised shape over each bin.

    Give ``counts`` and ``edges``, the pair from ``np.histogram``, or a UHI histogram such as those
    of ``hist`` and boost-histogram. A mapping of shapes is an extended fit, in which each key is
    the expected number of events of its shape. Masked bins are left out.

    ``statistic`` is ``"poisson"``, or ``"neyman"`` or ``"pearson"``, which are biased where counts
    are few. For weighted events, ``variances`` is each bin's sum of squared weights. A bin may
    then be negative, and the covariance is the sandwich estimate.
    """

    counts: Floats
    variances: Floats | None
    weighting: Weighting | None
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
        inputs.require(
            np.append(edges[0] == edges[0], edges[1:] > edges[:-1]),
            edges,
            "edges",
            "Each edge must be above the one before. Sort them, and drop repeats.",
        )
        hidden = inputs.hidden_points([counts, variances], values.shape)
        values = values if hidden is None else inputs.frozen(np.where(hidden, 0.0, values))
        used = None if hidden is None else inputs.frozen(1.0 - hidden)
        if variances is None:
            require_counts(
                values,
                "For weighted events or a subtracted background, give each bin's sum of squared "
                "weights as variances.",
            )
        else:
            inputs.require_finite(values, "counts")
            variances = _read_variances(variances, values, hidden)
        if values.size < 2 and np.isinf(edges).all():
            raise InputError("One endless bin says nothing of a shape. Give finite edges.")
        self._set_shapes(model, edges)
        if not self.yields and values.sum() <= 0:
            found = f"The bins add up to {values.sum():g}" if values.any() else "Every bin is empty"
            raise InputError(
                f"{found}, so they show no shape. Check the range of the histogram. For a limit on "
                'a yield, give a mapping such as {"signal": shape}.'
            )
        self.__dict__.update(statistic=statistic, label=label, used=used)
        self.__dict__.update(
            self.with_counts(values, variances).__dict__, is_empty=not values.any()
        )

    def with_counts(self, counts: Floats, variances: Floats | None = None) -> "Binned":
        """The same bins with other contents, which are not checked."""
        weighting = None if variances is None else Weighting.of(counts, variances, self.used)
        total = float(counts.sum())
        return self.replaced(
            counts=counts, variances=variances, weighting=weighting, total=total, is_empty=False
        )

    @property
    def histogram(self) -> Histogram:  # type: ignore[override]
        own = self.counts, self.total, self.variances, self.weighting, self.used, self.label
        return Histogram(self.edges, *own)

    def error_bars(self, expected: Floats) -> tuple[None, Floats]:
        variances = self.variances
        return None, poisson_bars(self.counts) if variances is None else np.sqrt(variances)

    def approximate_errors(self) -> tuple[Floats, bool]:
        offset, _, scales, _ = self.weighting or (0.0, 1.0, 1.0, 0.0)
        widths = np.diff(self.histogram.finite_edges)
        errors = smoothed_errors((self.counts + offset) * scales, widths) / scales
        return errors if self.used is None else errors / np.sqrt(self.used + 1e-12), True

    def rebinned(self, edges: Floats) -> "Binned":
        """``edges`` are some of its own. A bin that takes in a masked one is masked."""
        firsts = np.searchsorted(self.edges, edges[:-1])
        used = None if self.used is None else inputs.frozen(np.minimum.reduceat(self.used, firsts))
        sums = (
            inputs.frozen(np.add.reduceat(each, firsts) * (1.0 if used is None else used))
            for each in (self.counts, self.variances)
            if each is not None
        )
        return self.replaced(edges=inputs.frozen(edges), used=used).with_counts(*sums)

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
        return np.where(self.counts != 0, 1e-30 * (len(self.shapes) > 1), 1.0)

    @property
    def observations(self) -> tuple[Any, ...]:
        return self.counts, self.edges, self.variances, self.used, self.statistic, bool(self.yields)

    @property
    def description(self) -> str:
        kind = f"{'Extended binned' if self.yields else 'Binned'} {self.statistic.title()}"
        return f"{kind} fit of {self.shape_labels} to {self.total:.10g} entries in {self.size} bins"

    def as_expected(self, values: Mapping[str, float], expected: Floats | None) -> Cost:
        counts = np.array(expected) * (1.0 if self.used is None else self.used > 0)
        return self.replaced(counts=inputs.frozen(counts))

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
        counts, used = observed["counts"], None
        if self.used is not None:
            used = observed["used"] = graph.column(self.used, axis)
        if not self.yields:
            # The total that the Poisson likelihood prefers, so that only the shape counts.
            share = 1.0 if used is None else graph.total(used * expected.relative_to(), axis)
            total = graph.total(counts if used is None else used * counts, axis)
            expected = expected.times(Scaled(total / share, None))
        bins = len(self.counts) if self.used is None else int(np.count_nonzero(self.used))
        kind = "deviance" if self.statistic == "poisson" else "chi2"
        expression = Expression([], bins - (not self.yields), kind, expected.relative_to())
        expression.observed, expression.is_accurate = observed, self.accuracy(integrators)
        if self.weighting is None:
            term, expression.pulls, expression.rates = self._compared(axis, counts, expected, used)
        else:
            term = self._weighted(axis, expected, used, expression)
        expression.terms.append(term)
        return expression

    def _compared(
        self, axis: int, counts: Node, expected: Scaled, scales: Node | None
    ) -> tuple[Term, Node, Node]:
        """The term, the pulls and the Poisson means, for bins that are multiplied by ``scales``."""
        if scales is not None:
            counts, expected = counts * scales, expected.times(Scaled(scales, None))
        term, pulls = STATISTICS[self.statistic](axis, counts, expected, self.stiffness)
        return term, pulls, expected.relative_to()

    def _weighted(self, axis: int, expected: Scaled, used: Node | None, each: Expression) -> Term:
        """The quasi-likelihood of sums of weights. It completes the expression."""
        assert self.weighting is not None
        assert self.variances is not None
        graph, observed = each.observed["counts"].graph, each.observed
        variances = observed["variances"] = graph.column(self.variances, axis)
        offset = observed["offset"] = graph.number(self.weighting.offset)
        scale = observed["scale"] = graph.number(self.weighting.scale)
        local = observed["local scales"] = graph.column(self.weighting.local_scales, axis)
        counts = observed["counts"] + offset
        shifted = scaled_sum([expected, Scaled(None, graph.apply("log", offset))])
        if self.statistic != "poisson":  # by convention, each bin has the variance that it shows
            local = graph.apply("where", variances > 0, counts / variances, local)
        local, scale = (local, scale) if used is None else (local * used, scale * used)
        term, each.pulls, each.rates = self._compared(axis, counts, shifted, local)
        if self.statistic != "poisson":
            return term
        each.misfit, term = term.value, self._compared(axis, counts, shifted, scale)[0]
        inner = shifted.log()
        if not self.yields:  # the total is taken from the same bins, and fluctuates with them
            means = graph.apply("held", expected.relative_to() * scale)
            inner = inner - graph.total(means * inner, axis) / graph.total(means, axis)
        # The least dispersion that all bins share counts as Poisson noise, so that equal weights
        # give the errors of plain counts.
        dispersion = graph.apply("where", scale * variances > 0, scale * variances / counts, 1.0)
        shared = -graph.largest(-dispersion)
        excess: Any = np.maximum(scale * (scale * variances - shared * counts), 0.0)
        return term._replace(inner=inner, sandwich=Sandwich(term.weight, excess, shared))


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
