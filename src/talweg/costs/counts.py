"""Poisson counts, and the statistics that compare them with an expectation."""

from collections.abc import Callable, Hashable, Mapping
from functools import partial
from typing import Any

import numpy as np

from talweg.arrays import Flags, Floats
from talweg.costs.base import Arrays, Cost, Experiment
from talweg.costs.curve import Curve
from talweg.costs.expression import Expression, Term
from talweg.costs.poisson import poisson_bars as poisson_bars
from talweg.costs.sets.stacks import StackedArrays
from talweg.data import inputs
from talweg.errors import InputError
from talweg.graph.logarithms import Scaled, take_apart
from talweg.graph.nodes import Node
from talweg.models.model import ModelLike
from talweg.models.scope import Scope

STIFFNESS = 1e6
"""The factor of the penalty mu^2 on a negative Poisson mean, which is called the wall.

An empty bin gains from a negative mean, so the minimum often lies at mu = 0, and a solver must be
able to slide along that edge. The wall gives way by about a millionth of a count.
"""

_LARGEST_COUNT = 1e18  # that NumPy can draw


def _is_void(counts: Node, mu: Node) -> Any:
    """Whether a bin holds nothing and expects so little that 1 / mu could overflow."""
    return (counts == 0) & (abs(mu) < 1e-100)


def _poisson(axis: int, counts: Node, expected: Scaled, stiffness: float) -> tuple[Term, Node]:
    """The deviance 2 (mu - n + n ln(n / mu)), with ln mu safe from underflow."""
    mu = counts.graph.spread(expected.relative_to(), axis)
    factor = 1.0 if expected.factor is None else expected.factor
    shortfall = Scaled(factor / np.where(counts > 0, counts, 1.0), expected.exponent).log()
    deviance: Any = 2 * (mu - counts - np.where(counts > 0, counts * shortfall, 0.0))
    wall: Any = np.where(mu < 0, counts.graph.number(stiffness) * mu * mu, 0.0)
    pulls = np.sign(counts - mu) * np.sqrt(np.maximum(deviance, 0.0))
    weight: Any = np.where(_is_void(counts, mu), 0.0, np.where(mu < 0, wall, mu))  # Fisher's
    term = Term(axis, deviance + wall, expected.log(), weight, True, counts, wall=wall)
    return term, pulls


def _square(axis: int, counts: Node, mu: Node, variance: Any) -> tuple[Term, Node]:
    pulls: Any = np.where(_is_void(counts, mu), 0.0, (counts - mu) / np.sqrt(variance))
    return Term(axis, pulls * pulls, pulls, exact_errors=True, size=counts), pulls


STATISTICS: dict[str, Callable[[int, Node, Scaled, float], tuple[Term, Node]]] = {
    "poisson": _poisson,
    "neyman": lambda axis, n, mu, _: _square(axis, n, mu.relative_to(), np.maximum(n, 1.0)),
    "pearson": lambda axis, n, mu, _: _square(axis, n, mu.relative_to(), mu.relative_to()),
}
"""From an axis, counts, their expectation and a stiffness, to a term and its signed residuals."""


def smoothed_errors(counts: Floats, widths: Floats) -> Floats:
    """Poisson errors, averaged with the neighbours so that low counts do not pull a fit down."""
    density = np.pad(np.maximum(counts, 0.0) / widths, 1, mode="edge")
    around = np.sqrt((density[:-2] * widths + 0.5) * (density[2:] * widths + 0.5))
    return np.sqrt((np.maximum(counts, 0.0) + around) / 2 + 0.25)  # type: ignore[no-any-return]


def drawable(means: Floats, describe: Callable[[Flags, Floats], str | None]) -> Floats:
    """Poisson means for toys, with those that the wall let slip below 0 put back on it."""
    means = np.where(means < -100 / STIFFNESS, means, np.maximum(means, 0.0))
    if found := describe((means >= 0) & (means < _LARGEST_COUNT), means):
        raise InputError(
            f"At the true values, {found}, and no count can be drawn from that. Choose true "
            "values at which the model makes sense."
        )
    return means


def draw_poisson(means: Floats, random: np.random.Generator, sets: int) -> Arrays:
    return {"counts": random.poisson(means, (sets, means.shape[-1])).astype(float)}


class Counts(Curve):
    """Poisson counts whose expectation is ``model(x)``: the deviance 2 sum(mu - n + n ln(n / mu)).

    Use it for a spectrum or a counting rate, above all where counts are few: least squares with
    errors sqrt(n) is biased there, and fails at 0.
    """

    observed_argument = 2, "counts"
    stiffness = STIFFNESS

    def __init__(self, model: ModelLike, x: Any, counts: Any) -> None:
        super().__init__(model, x, counts)
        shape, hidden = self.points.shape, self.points.hidden
        given = self.points.y if hidden is None else np.where(hidden, 0.0, np.asarray(counts))
        inputs.require_counts(
            given.reshape(shape),
            "For rates, or weighted or subtracted counts, use tw.LeastSquares, or tw.Binned with "
            "variances.",
        )

    @property
    def description(self) -> str:
        return f"Poisson fit of {self.model.label} to {self.size} counts"

    def structure(self, arrays: list[Floats]) -> Hashable:
        return super().structure(arrays), self.stiffness

    def without_wall(self) -> Cost | None:
        return None if self.points.y.all() else self.replaced(stiffness=0.0)

    def express(self, scope: Scope) -> Expression:
        axis = scope.graph.new_axis(len(self.points.y))
        counts = scope.graph.column(self.points.y, axis)
        expected = scope.apply(self.model, self.points.x, axis)
        term, pulls = _poisson(axis, counts, take_apart(expected), self.stiffness)
        observed = {"counts": counts}
        return Expression([term], self.size, "deviance", expected, pulls, observed, rates=expected)

    def error_bars(self, expected: Floats) -> tuple[None, Floats]:
        return None, poisson_bars(self.points.y)

    def approximate_errors(self) -> tuple[Floats, bool]:
        return smoothed_errors(self.points.y, np.ones(self.size)), True

    def explain(self, values: Mapping[str, float]) -> str | None:
        mu = self.predict(values)
        found = self.first_bad(
            np.isfinite(mu) & ((mu > 0) | ((mu == 0) & (self.points.y == 0))), mu
        )
        return found and f"{found}, but an expected count must be positive"

    def simulation(
        self, truth: Mapping[str, float], distribution: str, scatter: float | None
    ) -> Experiment:
        means = drawable(self.predict(truth), self.first_bad)
        return Experiment(self, self.size, partial(draw_poisson, means))

    def resampling(
        self, values: Mapping[str, float], leverages: Callable[[], Floats]
    ) -> Experiment:
        return Experiment(self, self.size, partial(draw_poisson, self.points.y))

    @classmethod
    def stacked_arrays(cls, arguments: Mapping[str, Any]) -> StackedArrays:
        arrays = super().stacked_arrays(arguments).arrays
        return StackedArrays(arrays, inputs.are_counts(arrays["counts"]))
