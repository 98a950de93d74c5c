"""Draw the data that each kind of cost describes, for true values of the parameters."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from talweg.arrays import Floats, Integers
from talweg.costs.base import Cost
from talweg.costs.binned import Binned
from talweg.costs.counts import STIFFNESS, Counts
from talweg.costs.curve import Curve
from talweg.costs.least_squares import LeastSquares
from talweg.costs.priors import Prior
from talweg.costs.sets.data_sets import DataSets
from talweg.costs.sets.noise import Errors, Random
from talweg.costs.sets.quantiles import Quantiles
from talweg.costs.unbinned import Unbinned
from talweg.data import inputs
from talweg.data.noise import Noise
from talweg.data.weighted_bins import Weighting
from talweg.errors import InputError
from talweg.graph.evaluation import evaluate
from talweg.models.scope import Scope

MOST_EVENTS = 10**8
"""In one toy. They take 800 MB on each thread."""

_LARGEST_COUNT = 1e18
_MEND = "Choose true values at which the model makes sense."


class Experiment(Protocol):
    """Something that can be repeated to give new data for one part of a cost."""

    @property
    def template(self) -> Cost:
        """The cost in which the new data replace the old."""

    @property
    def size(self) -> int:
        """About how many numbers one data set holds."""

    def draw(self, random: Random, sets: int) -> DataSets:
        """So many data sets."""


def experiment(
    part: Cost, truth: Mapping[str, float], distribution: str, scatter: float | None
) -> Experiment:
    """How a part's data come about. ``scatter`` stands in for uncertainties that it lacks."""
    if isinstance(part, LeastSquares):
        return Measurements.of(part, truth, distribution, scatter)
    if isinstance(part, Counts):
        return Bins.of(part, part.call(truth))
    if isinstance(part, Binned):
        return histogram(part, _bin_means(part, truth))
    if isinstance(part, Unbinned):
        return Events.of(part, truth)
    if isinstance(part, Prior):
        return Means(part, np.array([truth[name] for name in part.names]))
    return Unchanged.of(part)


@dataclass(frozen=True)
class Unchanged:
    """A penalty, which is a choice and not a measurement."""

    template: Cost
    size: int = 0

    @classmethod
    def of(cls, part: Cost) -> "Unchanged":
        if not part.is_penalty:
            raise InputError(
                f"{part!r} does not say how its data are distributed, so they cannot be drawn "
                "again. Write it as tw.LeastSquares, Counts, Binned, Unbinned or Prior."
            )
        return cls(part)

    def draw(self, random: Random, sets: int) -> DataSets:
        return DataSets(self.template)


@dataclass(frozen=True)
class Means:
    """The earlier measurements behind Gaussian constraints. Kept fixed, they narrow the pulls."""

    template: Prior
    centre: Floats
    size: int = 1

    def draw(self, random: Random, sets: int) -> DataSets:
        errors = self.template.factor @ random.standard_normal((sets, len(self.centre))).T
        means = self.centre[:, None] + errors
        return DataSets(self.template, {f"mean {j}": row for j, row in enumerate(means)})


@dataclass(frozen=True)
class Measurements:
    """The given x are the true ones. Errors in x move the x that is reported, and leave y alone."""

    template: LeastSquares
    size: int
    predicted: Floats
    in_y: Errors
    in_x: Errors | None

    @classmethod
    def of(
        cls,
        part: LeastSquares,
        truth: Mapping[str, float],
        distribution: str,
        scatter: float | None,
    ) -> "Measurements":
        predicted = part.call(truth)
        if found := part.first_bad(np.isfinite(predicted), predicted):
            raise InputError(f"At the true values, {found}. {_MEND}")
        sources = part.yerr if scatter is None else (Noise("scatter", scatter),)
        in_y = Errors.of(sources, predicted.real, distribution)
        in_x = Errors.of(part.xerr, predicted, distribution) if part.xerr else None
        return cls(part, part.size, predicted, in_y, in_x)

    def draw(self, random: Random, sets: int) -> DataSets:
        arrays = {"y": self.in_y.around(self.predicted.real, random, sets)}
        if self.predicted.dtype.kind == "c":
            arrays["y"] = arrays["y"] + 1j * self.in_y.around(self.predicted.imag, random, sets)
        if self.in_x is not None:
            (x,) = inputs.variable_list(self.template.points.x)
            arrays["x 0"] = self.in_x.around(x, random, sets)
        return DataSets(self.template, arrays)


@dataclass(frozen=True)
class Bins:
    """Poisson counts, or multinomial ones if the total is fixed."""

    template: Cost
    size: int
    means: Floats
    total: int | None

    @classmethod
    def of(cls, part: Cost, means: Floats, total: int | None = None) -> "Bins":
        means = np.where(means < -100 / STIFFNESS, means, np.maximum(means, 0.0))
        good = (means >= 0) & (means < _LARGEST_COUNT)
        if not good.all():
            first = int(np.argmin(good))
            found = f"bin {first} expects {means[first]:g} counts"
            found = part.first_bad(good, means) or found if isinstance(part, Curve) else found
            raise InputError(
                f"At the true values, {found}, and no count can be drawn from that. {_MEND}"
            )
        return cls(part, len(means), means, total)

    def draw(self, random: Random, sets: int) -> DataSets:
        if self.total is None:
            counts = random.poisson(self.means, (sets, self.size)).astype(float)
        else:
            counts = random.multinomial(self.total, self.means / self.means.sum(), sets) * 1.0
        return DataSets(self.template, {"counts": counts})


@dataclass(frozen=True)
class WeightedBins:
    """Compound Poisson sums, in which a bin's content and its variance fluctuate together.

    A histogram does not keep its weights. So each bin has light and heavy events, in numbers that
    give it its mean and its variance, and whose weights differ as much as the histogram suggests.
    """

    template: Binned
    size: int
    weights: Floats
    rates: Floats
    """Both have a row for the light events and one for the heavy ones."""

    offset: float

    @classmethod
    def of(cls, part: Binned, means: Floats) -> "WeightedBins":
        assert part.weighting is not None
        offset, _, scales, spread = part.weighting
        used = 1.0 if part.used is None else part.used
        effective = Bins.of(part, (means + offset) * scales * used).means
        # Two kinds with 1 / w = scale (1 ± a), each with half of the variance, have this spread.
        gaps = np.linspace(0, 0.9, 91)
        spreads = ((gaps / (1 + gaps)) ** 2 + (gaps / (1 - gaps)) ** 2) / 2
        gap = np.interp(spread, spreads, gaps)
        factors = np.array([[1 + gap], [1 - gap]])
        return cls(part, 2 * part.size, 1 / (scales * factors), effective * factors**2 / 2, offset)

    def draw(self, random: Random, sets: int) -> DataSets:
        used = self.template.used
        sums = self.weights * random.poisson(self.rates, (sets, *self.rates.shape))
        counts = sums.sum(axis=1) - self.offset * (1.0 if used is None else used)
        variances = (self.weights * sums).sum(axis=1)
        leaves = Weighting.of(counts, variances, used).leaves()
        return DataSets(self.template, {"counts": counts, "variances": variances, **leaves})


def histogram(part: Binned, means: Floats) -> Experiment:
    """Bins with these means. Masked ones stay empty."""
    means = means if part.used is None else means * part.used
    # Quadrature is precise in the bins that are filled, so fill all that a toy might.
    filled = inputs.frozen(np.where(means > 1e-9 * min(abs(means).max(), 1.0), means, 0.0))
    if part.weighting is not None:
        weighted = WeightedBins.of(part, means)
        return replace(weighted, template=part.replaced(counts=filled))
    return Bins.of(part.replaced(counts=filled), means, None if part.yields else round(part.total))


def _bin_means(part: Binned, truth: Mapping[str, float]) -> Floats:
    scope = Scope(part.names, {}, truth)
    expected = part.express(scope).expected
    assert expected is not None
    (means,) = evaluate(scope.graph, [expected.index], [truth[name] for name in part.names])
    return means + np.zeros(part.size)  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Events:
    """Events by inversion, in a number that is drawn too if the fit is extended.

    A toy's weights are drawn from the observed ones. Each brings along the stretch of the
    distribution that it stood for, so weights that depend on x keep doing so, and the weighted
    events follow the model exactly.
    """

    template: Unbinned
    size: int
    mean: float
    quantiles: Quantiles | None
    stretches: Floats | None
    """Rows of the weights, the shares at which their stretches begin, and the lengths of those."""

    @classmethod
    def of(cls, part: Unbinned, truth: Mapping[str, float]) -> "Events":
        total = sum(truth[name] for name in part.yields) if part.yields else part.total
        mean = total if part.weights is None else part.size * (total / part.total)
        if not 0 <= mean <= MOST_EVENTS:
            raise InputError(
                f"The true yields give {mean:g} events in a toy, where 0 to {MOST_EVENTS:,} can "
                "be drawn. For more, use tw.Binned."
            )
        quantiles = Quantiles.of(part, truth) if mean else None
        stretches = None if part.weights is None else _stretches(part.events, part.weights)
        # Quadrature must suit where the toys' events lie, which need not be where the data did.
        seeds = part.seeds
        if quantiles is not None:
            typical = part.replaced(events=quantiles(np.linspace(0.001, 0.999, 64)))
            vars(typical).pop("seeds", None)
            seeds, part = typical.seeds, part if part.size else typical
        return cls(
            part.replaced(seeds=seeds, is_empty=False), int(mean) + 1, mean, quantiles, stretches
        )

    def draw(self, random: Random, sets: int) -> DataSets:
        offsets = event_offsets(self.template, self.mean, random, sets)
        shares, arrays = random.random(offsets[-1]), {}
        if self.stretches is not None:
            picked = random.integers(self.stretches.shape[1], size=len(shares))
            arrays["weights"], begin, length = (row[picked] for row in self.stretches)
            shares = begin + length * shares
        arrays["events"] = shares if self.quantiles is None else self.quantiles.of_many(shares)
        return DataSets(self.template, arrays, offsets)


def event_offsets(part: Unbinned, mean: float, random: Random, sets: int) -> Integers:
    counts = random.poisson(mean, sets) if part.yields else np.full(sets, part.size)
    return np.concatenate([[0], np.cumsum(counts)])


def _stretches(events: Floats, weights: Floats) -> Floats:
    """Neighbours share a stretch until their weights, which may be negative, add up above 0."""
    ordered = weights[np.argsort(events)]
    running = np.cumsum(ordered) / ordered.sum()
    highest = np.maximum.accumulate(np.concatenate([[0.0], running[:-1]]))
    closes = (running > highest) & (running < 1)
    closes[-1] = False
    cuts = np.concatenate([[0.0], running[closes], [1.0]])
    group = np.cumsum(closes) - closes
    return np.array([ordered, cuts[group], np.diff(cuts)[group]])
