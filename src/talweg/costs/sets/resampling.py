"""Draw new data from the observed ones, as the bootstrap does (Efron and Tibshirani, 1993)."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from talweg.arrays import Floats
from talweg.costs.base import Cost
from talweg.costs.binned import Binned
from talweg.costs.counts import Counts
from talweg.costs.curve import Curve
from talweg.costs.least_squares import LeastSquares
from talweg.costs.priors import Prior
from talweg.costs.sets.data_sets import (
    DataSets,
    acts_pointwise,
    replaceable_arrays,
    with_separate_variables,
)
from talweg.costs.sets.noise import Random
from talweg.costs.sets.simulation import (
    Bins,
    Experiment,
    Means,
    Unchanged,
    event_offsets,
    histogram,
)
from talweg.costs.unbinned import Unbinned
from talweg.data import inputs
from talweg.data.matrices import cholesky, require_dense_size
from talweg.data.noise import dense_covariance
from talweg.models.x_derivatives import Stencil


def resampling(
    part: Cost, values: Mapping[str, float], leverages: Callable[[], Floats]
) -> Experiment:
    """How a part's data are resampled. ``leverages`` gives those of its points in the fit."""
    if isinstance(part, LeastSquares):
        separate = with_separate_variables(part)
        correlated = any(each.is_dense or each.correlation for each in (*part.yerr, *part.xerr))
        if not correlated and acts_pointwise(part.model, separate.points.x):
            return Pairs(separate, part.size)
        return Residuals.of(part, values, leverages(), correlated)
    if isinstance(part, Counts):
        return Bins.of(part, part.points.y)
    if isinstance(part, Binned):
        return histogram(part, part.counts)
    if isinstance(part, Unbinned):
        return ResampledEvents(part, part.size)
    if isinstance(part, Prior):
        return Means(part, part.means)
    return Unchanged.of(part)


@dataclass(frozen=True)
class Pairs:
    """Whole points, drawn with replacement. That assumes neither the model nor the errors."""

    template: Curve
    size: int

    def draw(self, random: Random, sets: int) -> DataSets:
        picked = random.integers(self.size, size=(sets, self.size))
        arrays = {"y": self.template.points.y, **replaceable_arrays(self.template)}
        return DataSets(self.template, {name: row[picked] for name, row in arrays.items()})


@dataclass(frozen=True)
class Residuals:
    """For points that must stay where they are: the fitted curve, and its residuals mixed anew.

    Independent residuals keep their places and take random signs (Wu, Ann. Statist. 14, 1986).
    Each is that of a fit without its point, since a fit leans toward a point of high leverage.
    Correlated ones are whitened, drawn with replacement and correlated again.
    """

    template: LeastSquares
    size: int
    predicted: Floats
    residuals: Floats
    factor: Floats | None

    @classmethod
    def of(
        cls, part: LeastSquares, values: Mapping[str, float], leverages: Floats, correlated: bool
    ) -> "Residuals":
        predicted = part.call(values)
        residuals, left = part.points.y - predicted, np.maximum(1 - leverages, 1e-6)
        if not correlated:
            return cls(part, part.size, predicted, residuals / left, None)
        from scipy.linalg import solve_triangular

        require_dense_size(part.size)
        scales: list[Floats | None] = [predicted if each.relative else None for each in part.yerr]
        if part.xerr:
            span = np.ptp(inputs.variable_list(part.points.x)[0]) or 1.0
            stencil = Stencil(part.model, part.points.x, np.full(part.size, 1e-4 * span))
            slope = stencil.derivative(1, np.array([values[name] for name in part.model.names]))
            scales += [slope] * len(part.xerr)
        factor = np.tril(cholesky(dense_covariance((*part.yerr, *part.xerr), part.size, scales)))
        white = solve_triangular(factor, residuals, lower=True) / math.sqrt(left.mean())
        return cls(part, part.size, predicted, white, factor)

    def draw(self, random: Random, sets: int) -> DataSets:
        shape = (sets, self.size)
        signs = 2.0 * random.integers(2, size=shape) - 1
        if self.factor is None:
            errors = signs * self.residuals
        else:
            errors = (signs * random.choice(self.residuals, shape)) @ self.factor.T
        return DataSets(self.template, {"y": self.predicted + errors})


@dataclass(frozen=True)
class ResampledEvents:
    """Events with their weights, drawn with replacement; in an extended fit, a Poisson number."""

    template: Unbinned
    size: int

    def draw(self, random: Random, sets: int) -> DataSets:
        part = self.template
        offsets = event_offsets(part, self.size, random, sets)
        picked = random.integers(self.size, size=offsets[-1])
        arrays = {"events": part.events[picked]}
        if part.weights is not None:
            arrays["weights"] = part.weights[picked]
        return DataSets(part, arrays, offsets)
