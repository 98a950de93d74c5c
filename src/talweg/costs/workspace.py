"""The likelihood of a HistFactory workspace: counts in channels, and auxiliary measurements."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from talweg.arrays import Flags, Floats
from talweg.costs.analytic import AnalyticExpression, Local, Order
from talweg.costs.base import Arrays, Cost, Experiment
from talweg.costs.counts import STATISTICS, STIFFNESS, draw_poisson, drawable, poisson_bars
from talweg.costs.expression import Expression, Term
from talweg.costs.implied import Implied, Measurement
from talweg.data.inputs import frozen
from talweg.graph.logarithms import Scaled
from talweg.graph.nodes import Node
from talweg.models.base import BoundPair
from talweg.models.exact_column import Arguments
from talweg.models.histfactory import Evaluation, Rates
from talweg.models.scope import Scope


class Channel(NamedTuple):
    """Its cells follow those of the channel before, sample by sample."""

    name: str
    samples: tuple[str, ...]
    bins: slice
    """Its place among the bins of all channels."""


def _deviances(counts: Floats, means: Floats) -> tuple[Floats, Floats]:
    """Each Poisson deviance, and counts / means."""
    ratios = np.where(counts > 0, counts / means, 0.0)
    return 2 * (means - counts + counts * np.log(ratios + (counts == 0))), ratios


class Workspace(Cost):
    """What `read_workspace` gives: Poisson counts in channels, with a HistFactory model.

    A fit adds the auxiliary measurements. In a sum, workspaces share parameters by name.
    """

    channels: tuple[Channel, ...]
    counts: Floats
    """The observations of all channels, end to end."""
    poi: str | None
    """The parameter of interest, if the workspace names one that it has."""
    rates: Rates
    implied: Implied
    stiffness = STIFFNESS
    _starts: Mapping[str, float]
    _bounds: Mapping[str, BoundPair]

    def __init__(
        self,
        channels: Sequence[Channel],
        counts: Floats,
        rates: Rates,
        starts: Mapping[str, float],
        bounds: Mapping[str, BoundPair],
        implied: Implied,
        poi: str | None,
    ) -> None:
        """``starts`` has every parameter, in the order of the arguments of ``rates``."""
        vars(self).update(channels=tuple(channels), counts=frozen(counts), rates=rates, poi=poi)
        vars(self).update(_starts=frozendict(starts), _bounds=frozendict(bounds), implied=implied)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._starts)

    @property
    def starts(self) -> Mapping[str, float]:
        return self._starts

    @property
    def bounds(self) -> Mapping[str, BoundPair]:
        return self._bounds

    @property
    def size(self) -> int:
        return len(self.counts)

    @property
    def observations(self) -> tuple[Floats]:
        return (self.counts,)

    @property
    def description(self) -> str:
        channels = f"{len(self.channels)} channel{'s' * (len(self.channels) > 1)}"
        return f"HistFactory fit to {self.size} bin{'s' * (self.size > 1)} in {channels}"

    def __repr__(self) -> str:
        return f"Workspace({self.size} bins, {len(self._starts)} parameters)"

    def express(self, scope: Scope) -> Expression:
        axis, arguments = scope.graph.new_axis(self.size), [scope.parameters[n] for n in self.names]
        counts, rates = (
            scope.graph.column(self.counts, axis),
            self.rates.node(scope, arguments, axis),
        )
        term, pulls = STATISTICS["poisson"](axis, counts, Scaled(rates, None), self.stiffness)
        return AnalyticExpression(
            [term], self.size, "deviance", rates, pulls, {"counts": counts},
            rates=rates, analytic=self, arguments=arguments,
        )  # fmt: skip

    def local(self, x: Floats, order: Order) -> Local:
        found = Evaluation(self.rates, x)
        deviances, ratios = _deviances(self.counts, found.rates)
        below = np.minimum(found.rates, 0.0)
        value = float(deviances.sum() + self.stiffness * below.dot(below))
        if order == "value":
            return Local(value)
        slopes, jacobian = 2 * (1 - ratios + self.stiffness * below), found.jacobian
        if order == "gradient":
            return Local(value, slopes @ jacobian)
        weights = self._weights(found.rates, ratios if order == "exact" else 1.0)
        curvature = (jacobian.T * (2 * weights)) @ jacobian
        if order == "exact":
            curvature += found.hessian(slopes)
        return Local(value, slopes @ jacobian, curvature)

    def _weights(self, rates: Floats, ratios: Floats | float) -> Floats:
        """Half the second derivative by each rate, where the counts are these multiples of it."""
        return np.where(rates > 0, ratios / rates, self.stiffness * (rates < 0))

    def rows(self, x: Floats) -> Floats:
        found = Evaluation(self.rates, x)
        return found.jacobian.T * np.sqrt(self._weights(found.rates, 1.0))

    def wall(self, x: Floats) -> float:
        return float(self.stiffness * np.square(np.minimum(self.rates.values(x), 0.0)).sum())

    @property
    def rounding_size(self) -> float:
        return float(self.counts.dot(self.counts))

    def without_wall(self) -> Cost | None:
        return None if self.counts.all() else self.replaced(stiffness=0.0)

    @np.errstate(all="ignore")
    def at(self, values: Mapping[str, float]) -> Evaluation:
        return Evaluation(self.rates, np.array([values[name] for name in self.names], float))

    def predict(self, values: Mapping[str, float]) -> Floats:
        return self.at(values).rates

    def yields(self, values: Mapping[str, float]) -> dict[str, dict[str, Floats]]:
        """``yields(result.values)[channel][sample]``: the expected count in each bin."""
        cells, found = self.at(values).cells, {}
        for name, samples, bins in self.channels:
            own, cells = np.split(cells, [len(samples) * (bins.stop - bins.start)])
            found[name] = dict(zip(samples, own.reshape(len(samples), -1), strict=True))
        return found

    @property
    def signals(self) -> frozenset[str]:
        """The names of the samples that the parameter of interest scales."""
        samples, scales = (
            [name for each in self.channels for name in each.samples],
            self.rates.scales,
        )
        position = self.names.index(self.poi) if self.poi else -1
        return frozenset(samples[j] for j in scales.samples[scales.parameters == position])

    def error_bars(self, expected: Floats) -> tuple[None, Floats]:
        return None, poisson_bars(self.counts)

    def _first_bad(self, good: Flags, rates: Floats) -> str | None:
        row = int(np.argmin(good))
        name, _, bins = next(each for each in self.channels if row < each.bins.stop)
        found = f"bin {row - bins.start} of the channel {name} expects {rates[row]:g} counts"
        return None if good[row] else found

    def explain(self, values: Mapping[str, float]) -> str | None:
        rates = self.predict(values)
        return self._first_bad(np.isfinite(rates) & ((rates > 0) | (self.counts == 0)), rates)

    def as_expected(self, values: Mapping[str, float], expected: Floats | None) -> Cost:
        return self.with_arrays({"counts": frozen(np.maximum(self.predict(values), 0.0))})

    def simulation(
        self, truth: Mapping[str, float], distribution: str, scatter: float | None
    ) -> Experiment:
        means = drawable(self.predict(truth), self._first_bad)
        return Experiment(self, self.size, partial(draw_poisson, means))

    def resampling(
        self, values: Mapping[str, float], leverages: Callable[[], Floats]
    ) -> Experiment:
        return Experiment(self, self.size, partial(draw_poisson, self.counts))

    def observed_arrays(self) -> Arrays:
        return {"counts": self.counts}

    def with_arrays(self, arrays: Arrays) -> Cost:
        return self.replaced(counts=arrays["counts"])


class Constraints(Cost):
    """The auxiliary measurements of workspaces, normal or Poisson, as one vector."""

    is_auxiliary = True
    rounding_size = 0.0
    _names: tuple[str, ...]
    means: Floats
    weights: Floats
    """1 / sigma^2."""
    is_count: Flags
    has_counts: bool

    def __init__(self, measurements: Mapping[str, Measurement]) -> None:
        means, sigmas, is_count = np.array(list(zip(*measurements.values(), strict=True)))
        vars(self).update(_names=tuple(measurements), means=means, weights=sigmas**-2)
        vars(self).update(is_count=is_count > 0, has_counts=bool(is_count.any()))
        vars(self).update(rounding_size=float(np.square(is_count * means / sigmas**2).sum()))

    @property
    def names(self) -> tuple[str, ...]:
        return self._names

    @property
    def priors(self) -> Mapping[str, tuple[float, float]]:  # type: ignore[override]
        pairs = zip(self.means.tolist(), (self.weights**-0.5).tolist(), strict=True)
        return dict(zip(self.names, pairs, strict=True))

    @property
    def description(self) -> str:
        return f"{len(self.names)} auxiliary measurement{'s' * (len(self.names) > 1)}"

    def express(self, scope: Scope) -> Expression:
        graph, arguments = scope.graph, [scope.parameters[name] for name in self.names]
        axis = graph.new_axis(len(arguments))
        x = Arguments().node(scope, arguments, axis)
        means, weights = graph.column(self.means, axis), graph.column(self.weights, axis)
        value: Any = (x - means) * (x - means)
        weight: Any = weights
        if self.has_counts:
            is_count = graph.column(self.is_count.astype(float), axis) > 0
            shortfall = np.where(is_count & (means > 0), means * np.log(x / means), 0.0)
            value = np.where(is_count, 2 * (x - means - shortfall), value)
            weight = np.where(is_count, weights / x, weights)
        term = Term(axis, weights * value, x, weight, exact_errors=True)
        return AnalyticExpression([term], len(arguments), analytic=self, arguments=arguments)

    def local(self, x: Floats, order: Order) -> Local:
        gaps = x - self.means
        values = gaps * gaps
        variances: Any = 1.0
        ratios: Any = 1.0
        if self.has_counts:
            deviances, ratios = _deviances(self.means, x)
            values, variances = np.where(self.is_count, [deviances, x], [values, np.ones_like(x)])
            ratios = np.where(self.is_count & (order == "exact"), ratios, 1.0)
        weights = 2 * self.weights / variances
        return Local(float(self.weights.dot(values)), weights * gaps, weights * ratios)

    def rows(self, x: Floats) -> Floats:
        return np.diag(np.sqrt(self.weights / np.where(self.is_count, x, 1.0)))

    def wall(self, x: Floats) -> float:
        return 0.0

    def variance_shares(
        self,
        expression: Expression,
        sensitivities: Sequence[Floats],
        column: Callable[[Node], Floats],
    ) -> dict[str, Floats]:
        return {
            f"prior on {n}": each**2 for n, each in zip(self.names, sensitivities[0].T, strict=True)
        }

    def _vector(self, values: Mapping[str, float]) -> Floats:
        return frozen(np.array([values[name] for name in self.names], float))

    def as_expected(self, values: Mapping[str, float], expected: Floats | None) -> Cost:
        return self.replaced(means=self._vector(values))

    def simulation(
        self, truth: Mapping[str, float], distribution: str, scatter: float | None
    ) -> Experiment:
        return Experiment(self, len(self.names), partial(self._draw, self._vector(truth)))

    def resampling(
        self, values: Mapping[str, float], leverages: Callable[[], Floats]
    ) -> Experiment:
        return Experiment(self, len(self.names), partial(self._draw, self.means))

    def _draw(self, centre: Floats, random: np.random.Generator, sets: int) -> Arrays:
        shape = sets, len(centre)
        counts = random.poisson(np.where(self.is_count, centre * self.weights, 0.0), shape)
        normal = random.normal(centre, self.weights**-0.5, shape)
        return {"means": np.where(self.is_count, counts / self.weights, normal)}

    def with_arrays(self, arrays: Arrays) -> Cost:
        return self.replaced(means=arrays["means"])
