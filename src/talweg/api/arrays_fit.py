"""A least-squares fit in vectors and matrices, for adapters to libraries that work so."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.costs.least_squares import LeastSquares
from talweg.costs.losses import LOSSES
from talweg.costs.model import Bounds, Model
from talweg.costs.uncertainty import Covariance
from talweg.inference import fitting
from talweg.inference.degeneracy import undetermined
from talweg.inference.descent import MAX_ITERATIONS
from talweg.inference.estimate import Estimate
from talweg.inference.problem import Problem
from talweg.inference.setup import read_setup
from talweg.optimize.levenberg_marquardt import ITERATIONS, NOT_FINITE, SPENT

ROBUST_LOSSES = tuple(LOSSES)


class Settings(NamedTuple):
    start: Sequence[float]
    start_is_arbitrary: bool
    bounds: Sequence[Bounds]
    """One pair for each parameter, or none."""
    loss: str
    max_iterations: int | None


@dataclass(frozen=True)
class ArraysFit:
    """The end of a fit, which may have failed. It raises nothing and warns of nothing."""

    estimate: Estimate

    @property
    def values(self) -> Floats:
        return self.estimate.point[: len(self.estimate.problem.free)].copy()

    @property
    def minimum(self) -> float:
        return self.estimate.descent.value

    @property
    def failure(self) -> str | None:
        """Why it did not converge."""
        return next((note.message for note in self.estimate.notes if note.kind == "failed"), None)

    @property
    def ran_out(self) -> bool:
        return self.estimate.descent.status == SPENT

    @property
    def iterations(self) -> int:
        return int(self.estimate.descent.report[ITERATIONS])

    @property
    def unscaled_covariance(self) -> Floats | None:
        """(J'J)^-1 whatever the scatter; None if the data leave some direction undetermined."""
        lost = any(undetermined(self.estimate))
        return None if lost else self.estimate.spread.curvature_matrix.copy()

    def linearised(self, loss: str = "square") -> tuple[Floats, Floats]:
        """The weighted residuals, model less data, and their Jacobian with a row for each.

        With a robust ``loss``, each row is scaled so that J'J is that loss's curvature.
        """
        from talweg.inference.rows import jacobian

        problem, point = self.estimate.problem, self.estimate.point
        residuals, slopes = -problem.form("residuals").at(point), -jacobian(problem, point)
        if loss != "square":
            with np.errstate(divide="ignore"):
                bend, weight = LOSSES[loss].bend(residuals), LOSSES[loss].weight(residuals)
            slopes *= np.sqrt(np.maximum(bend, np.finfo(float).eps) / weight)
        return residuals, slopes.T


@functools.lru_cache(32)
def _names(count: int) -> tuple[str, ...]:
    return tuple(f"p{j}" for j in range(count))


def fit_arrays(
    function: Callable[..., Any], x: Any, y: Floats, yerr: Any, settings: Settings
) -> ArraysFit:
    """The local minimum below the start for ``function(x, *parameters)``, or else a search's.

    ``yerr`` may be a covariance matrix. There may be fewer points than parameters.
    """
    names = _names(len(settings.start))
    model = Model(function, names, getattr(function, "__name__", "f"))
    yerr = Covariance(yerr) if getattr(yerr, "ndim", 0) == 2 else yerr
    cost = LeastSquares(model, x, y, yerr, loss=settings.loss)
    bounds = dict(zip(names, settings.bounds, strict=True)) if settings.bounds else None
    setup = read_setup(cost, settings.start, bounds, None, None)
    options = fitting.Options(max_iterations=settings.max_iterations or MAX_ITERATIONS)
    problem = Problem(setup, setup.starts, checks_later=True)
    problem, found = fitting.minimum_from(problem, problem.point(setup.starts), options)
    if found.status == NOT_FINITE and not settings.start_is_arbitrary:
        raise fitting.not_finite_at(problem, found.point)
    if found.status == NOT_FINITE:
        return ArraysFit(fitting.fit(read_setup(cost, None, bounds, None, None), options))
    estimate = fitting.concluded(problem, found)
    if (settings.start_is_arbitrary or not estimate.descent.converged) and y.size >= len(names):
        estimate = fitting.reconsidered(estimate, options)
    return ArraysFit(estimate)
