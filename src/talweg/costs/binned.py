"""The likelihood or chi-square of a histogram."""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any

import numpy as np

from talweg.arrays import Flags, Floats
from talweg.costs.base import Arrays, Cost, Experiment
from talweg.costs.counts import (
    STATISTICS,
    STIFFNESS,
    draw_poisson,
    drawable,
    poisson_bars,
    smoothed_errors,
)
from talweg.costs.expression import Expression, Sandwich, Term
from talweg.costs.sets.stacks import Arguments, Each, StackedArrays, as_numbers, for_each
from talweg.costs.shape_cost import ShapeCost, Shapes, accuracy, read_shapes
from talweg.data import inputs
from talweg.data.histogram import Histogram, read_histogram
from talweg.data.weighted_bins import Weighting
from talweg.errors import InputError, unknown_name
from talweg.graph.logarithms import Scaled, scaled_sum
from talweg.graph.nodes import Node
from talweg.models.densities.mixture import Mixture
from talweg.models.purity import ImpureError
from talweg.models.scope import Scope
lazy from talweg.costs.barlow_beeston import effective_events, require_support, with_simulation
lazy from talweg.costs.implied import unit_normal

# A choice: beyond it, a plan's quadrature nodes would take more memory than their time is worth.
_MOST_BINS_KEPT = 500


class Binned(ShapeCost):
    """A histogram, against the integral of a normalised shape over each bin.

    Give ``counts`` and ``edges``, the pair from ``np.histogram``, or a UHI histogram such as those
    of ``hist`` and boost-histogram. A mapping of shapes is an extended fit, in which each key is
    the expected number of events of its shape. Masked bins are left out.

    For up to four dimensions, ``edges`` maps the name of each axis to its edges. A formula uses
    those names, and a function's ``x`` is a tuple in their order.

    ``statistic`` is ``"poisson"``, or ``"neyman"`` or ``"pearson"``, which are biased where counts
    are few. For weighted events, ``variances`` is each bin's sum of squared weights. A bin may
    then be negative, and the covariance is the sandwich estimate.
    """

    observed_argument = 1, "counts"
    statistic = "poisson"
    stiffness = STIFFNESS
    has_templates = False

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
        bins = read_histogram(counts, edges, variances)
        mixture = Mixture(*read_shapes(model, bins, bool(bins.own_axes)), bins)
        is_empty = not bins.counts.any()
        if templates := [shape for shape in mixture.shapes if hasattr(shape, "shares")]:
            if statistic != "poisson":
                raise InputError(
                    f"A Template needs the Poisson likelihood. Leave statistic={statistic!r} out."
                )
            vars(self)["has_templates"] = True
            require_support(mixture.shapes, bins.counts)
            vars(self)["implied"] = unit_normal(name for each in templates for name in each.names)
        if not mixture.yields and bins.total <= 0:
            found = "Every bin is empty" if is_empty else f"The bins add up to {bins.total:g}"
            raise InputError(
                f"{found}, so they show no shape. Check the range of the histogram. For a limit on "
                'a yield, give a mapping such as {"signal": shape}.'
            )
        self.__dict__.update(mixture=mixture, statistic=statistic, is_empty=is_empty)

    @classmethod
    def of(cls, mixture: Mixture) -> Binned:
        """The Poisson likelihood of a mixture's histogram, which is not checked."""
        return object.__new__(cls).replaced(mixture=mixture)

    @property
    def histogram(self) -> Histogram:  # type: ignore[override]
        return self.mixture.data  # type: ignore[return-value]

    @property
    def size(self) -> int:
        return len(self.histogram.counts)

    @property
    def observations(self) -> tuple[Any, ...]:
        bins, is_extended = self.histogram, bool(self.mixture.yields)
        edges = np.concatenate([axis.edges for axis in bins.own_axes] or [bins.edges])
        return bins.counts, edges, bins.variances, bins.used, self.statistic, is_extended

    @property
    def description(self) -> str:
        bins = " x ".join(map(str, self.histogram.shape))
        kind = "Extended binned" if self.mixture.yields else "Binned"
        return (
            f"{kind} {self.statistic.title()} fit of {self.mixture.label} to "
            f"{self.histogram.total:.10g} entries in {bins} bins"
        )

    def structure(self, arrays: list[Floats]) -> Hashable:
        bins = self.histogram
        if bins.variances is not None or bins.used is not None:
            raise ImpureError
        arrays += bins.counts, bins.edges
        return super().structure(arrays), self.statistic, self.stiffness

    def _grid(self) -> Hashable:
        if self.size > _MOST_BINS_KEPT:
            raise ImpureError
        return self.histogram.edges.tobytes(), (self.histogram.counts > 0).tobytes()

    def express(self, scope: Scope) -> Expression:
        graph, mixture, bins = scope.graph, self.mixture, self.histogram
        axis = graph.new_axis(self.size)
        counts = graph.column(bins.counts, axis)
        contents, integrators = mixture.contents(scope, axis)
        expected = scaled_sum(contents)
        # The variance of the expectation that comes from simulations of a finite size.
        amounts = mixture.amounts(scope.parameters) or [1.0]
        simulated = [
            own.variances * (amount * amount)
            for own, amount in zip(integrators, amounts, strict=True)
            if hasattr(own, "variances")
        ]
        noise = sum(simulated[1:], simulated[0]) if simulated else None
        measured = self.size if bins.used is None else int(np.count_nonzero(bins.used))
        kind = "deviance" if self.statistic == "poisson" else "chi2"
        each = Expression([], measured - (not mixture.yields), kind, observed={"counts": counts})
        each.is_accurate = accuracy(integrators)
        scales = used = None if bins.used is None else graph.column(bins.used, axis)
        each.observed |= {} if used is None else {"used": used}
        if bins.weighting is not None:
            for name, given in (self.observed_arrays() | bins.weighting.leaves()).items():
                if name != "counts":
                    leaf = (
                        graph.column(given, axis) if np.ndim(given) else graph.number(float(given))
                    )
                    each.observed[name] = leaf
            scales = each.observed["scales"] * (1.0 if used is None else used)
        if not mixture.yields:
            # The total that the Poisson likelihood prefers, so that only the shape counts.
            share = 1.0 if scales is None else graph.total(scales * expected.relative_to(), axis)
            total = graph.total(counts if scales is None else scales * counts, axis)
            expected = expected.times(Scaled(total / share, None))
            noise = None if noise is None else noise * (total / share) ** 2
        each.expected = expected.relative_to()
        if scales is None or bins.weighting is None:
            term, each.pulls, each.rates = self._compared(counts, expected, used, noise)
        else:
            term = self._weighted(expected, scales, used, noise, each)
        each.terms.append(term)
        return each

    def _compared(
        self, counts: Node, expected: Scaled, scales: Node | None, noise: Node | None
    ) -> tuple[Term, Node, Node]:
        """The term, the pulls and the Poisson means, for bins that are multiplied by ``scales``."""
        if scales is not None:
            counts, expected = counts * scales, expected.times(Scaled(scales, None))
            noise = None if noise is None else noise * scales * scales

        def exactly(means: Scaled) -> tuple[Term, Node]:
            return STATISTICS[self.statistic](counts.axis, counts, means, self.stiffness)

        term, pulls = (
            exactly(expected)
            if noise is None
            else with_simulation(exactly, counts, expected, noise)
        )
        return term, pulls, expected.relative_to()

    def _weighted(
        self,
        expected: Scaled,
        scales: Node,
        used: Node | None,
        noise: Node | None,
        each: Expression,
    ) -> Term:
        """The Poisson quasi-likelihood of sums of weights. It also sets the pulls of ``each``."""
        graph, axis, leaves = scales.graph, scales.axis, each.observed
        variances, offset, local = leaves["variances"], leaves["offset"], leaves["local scales"]
        counts = leaves["counts"] + offset
        shifted = scaled_sum([expected, Scaled(None, graph.apply("log", offset))])
        if self.statistic != "poisson":  # by convention, each bin has the variance that it shows
            local = graph.apply("where", variances > 0, counts / variances, local)
        local = local if used is None else local * used
        term, each.pulls, each.rates = self._compared(counts, shifted, local, noise)
        if self.statistic != "poisson":
            return term
        each.misfit, term = term.value, self._compared(counts, shifted, scales, noise)[0]
        inner = shifted.log()
        if not self.mixture.yields:  # the total comes from the same bins, and fluctuates with them
            means = graph.apply("held", expected.relative_to() * scales)
            inner = inner - graph.total(means * inner, axis) / graph.total(means, axis)
        # The least dispersion that all bins share counts as Poisson noise, so that equal weights
        # give the errors of plain counts.
        dispersion = graph.apply("where", scales * variances > 0, scales * variances / counts, 1.0)
        shared = -graph.largest(-dispersion)
        excess: Any = np.maximum(scales * (scales * variances - shared * counts), 0.0)
        return term._replace(inner=inner, sandwich=Sandwich(term.weight, excess, shared))

    def without_wall(self) -> Cost | None:
        return None if self.histogram.counts.all() else self.replaced(stiffness=0.0)

    def as_expected(self, values: Mapping[str, float], expected: Floats | None) -> Cost:
        return self.with_data(self.histogram.with_counts(self._unmasked(np.array(expected))))

    def _unmasked(self, counts: Floats) -> Floats:
        used = self.histogram.used
        return counts if used is None else counts * (used > 0)

    def error_bars(self, expected: Floats) -> tuple[None, Floats]:
        counts, variances = self.histogram.counts, self.histogram.variances
        return None, poisson_bars(counts) if variances is None else np.sqrt(variances)

    def approximate_errors(self) -> tuple[Floats, bool]:
        bins = self.histogram
        offset, _, scales, _ = bins.weighting or (0.0, 1.0, 1.0, 0.0)
        errors = smoothed_errors((bins.counts + offset) * scales, bins.volumes)
        return errors / scales / (1.0 if bins.used is None else np.sqrt(bins.used + 1e-12)), True

    def rebinned(self, *edges: Floats) -> Cost:
        return self.with_data(self.histogram.rebinned(*edges))

    def simulation(
        self, truth: Mapping[str, float], distribution: str, scatter: float | None
    ) -> Experiment:
        return self._experiment(self._unmasked(self.predict(truth)), truth)

    def resampling(
        self, values: Mapping[str, float], leverages: Callable[[], Floats]
    ) -> Experiment:
        return self._experiment(self.histogram.counts, values)

    def _experiment(self, means: Floats, values: Mapping[str, float]) -> Experiment:
        """Poisson counts with these means, multinomial ones for a fixed total, or weighted sums."""
        bins = self.histogram
        # Quadrature is precise in the bins that are filled, so fill all that a toy might.
        filled = np.where(means > 1e-9 * min(abs(means).max(), 1.0), means, 0.0)
        template = self.with_data(bins.with_counts(filled))
        draw: Any
        if (weighting := bins.weighting) is not None:
            effective = self._unmasked((means + weighting.offset) * weighting.local_scales)
            means, draw = drawable(effective, _first_bad), partial(weighting.draw, used=bins.used)
        else:
            means, draw = drawable(means, _first_bad), draw_poisson
            draw = draw if self.mixture.yields else partial(_draw_multinomial, round(bins.total))
        events = effective_events(self, values) if self.has_templates else None
        sample = partial(_draw, draw, means, events)
        return Experiment(template, self.size * (1 + (weighting is not None)), sample)

    def observed_arrays(self) -> Arrays:
        counts, variances = self.histogram.counts, self.histogram.variances
        return {"counts": counts} | ({} if variances is None else {"variances": variances})

    def with_arrays(self, arrays: Arrays) -> Cost:
        return self.with_data(self.histogram.filled(arrays["counts"], arrays.get("variances")))

    @classmethod
    def is_nested(cls, observed: Any) -> bool:
        if type(observed) is tuple and len(observed) in (2, 3):  # from np.histogram or its kin
            counts, edges, *more = observed
            if np.ndim(counts) == 1 and np.size(edges) == len(counts) + 1:
                return False
            if np.ndim(counts) > 1 and (more or np.ndim(edges[0])):
                return False
        return super().is_nested(observed)

    @classmethod
    def mark_sets(cls, arguments: Arguments) -> int:
        counts, edges = arguments["counts"], arguments["edges"]
        if edges is None and isinstance(counts, tuple):
            counts, edges = (*counts, None)[:2]
        counts = as_numbers(counts, "counts")
        if isinstance(edges, Mapping):
            if counts.shape[1:] != tuple(np.size(each) - 1 for each in edges.values()):
                return 0
        elif counts.ndim != 2 or counts.shape[1] < 2 or np.shape(edges) != (counts.shape[1] + 1,):
            return 0
        arguments |= {"counts": Each(counts), "edges": edges}
        if arguments["variances"] is not None:
            arguments["variances"] = for_each(arguments["variances"], "variances", counts.shape)
        return len(counts)

    @classmethod
    def stacked_arrays(cls, arguments: Mapping[str, Any]) -> StackedArrays:
        counts = arguments["counts"].rows()
        if arguments["variances"] is None:
            return StackedArrays({"counts": counts}, inputs.are_counts(counts))
        variances = arguments["variances"].rows()
        arrays = {"counts": counts, "variances": variances}
        sound = ((variances > 0) | ((variances == 0) & (counts == 0))).all(axis=1)
        leaves = Weighting.of(counts, variances).leaves()
        return StackedArrays(arrays | leaves, sound & (counts.sum(axis=1) > 0))


def _first_bad(good: Flags, means: Floats) -> str | None:
    first = int(np.argmin(good))
    return None if good[first] else f"bin {first} expects {means[first]:g} counts"


def _draw(
    draw: Any, means: Floats, events: Floats | None, random: np.random.Generator, sets: int
) -> Arrays:
    """The truth differs from templates by chance, as far as their effective ``events`` allow."""
    if events is not None:
        means = means * random.gamma(events, 1 / events, (sets, len(means)))
    return draw(means, random=random, sets=sets)  # type: ignore[no-any-return]


def _draw_multinomial(total: int, means: Floats, random: np.random.Generator, sets: int) -> Arrays:
    return {"counts": random.multinomial(total, means / means.sum(-1, keepdims=True), sets) * 1.0}
