"""A least-squares fit in vectors and matrices, for adapters to libraries that work so."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.costs.least_squares import LeastSquares
from talweg.costs.losses import LOSSES
from talweg.data.uncertainty import Covariance
from talweg.diagnostics.degeneracy import undetermined
from talweg.fitting import driver
from talweg.fitting.acceptance import may_be_local
from talweg.fitting.estimate import Estimate
from talweg.fitting.failures import not_finite_at
from talweg.fitting.local_fit import Options, concluded, minimum_from
from talweg.fitting.solution import MAX_ITERATIONS, TOLERANCE
from talweg.fitting.solvers import by_normal_equations
from talweg.models.model import BoundPair, Model
from talweg.optimize.damping import FIRST_DAMPING
from talweg.optimize.status import Status
from talweg.problem.jacobian import jacobian
from talweg.problem.problem import Problem
from talweg.problem.setup import read_setup

ROBUST_LOSSES = tuple(LOSSES)

# MINPACK's default limit for each parameter. A user who sets a lower one wants no search.
_USUAL_ITERATIONS = 200


class Settings(NamedTuple):
    start: Sequence[float]
    start_is_arbitrary: bool
    bounds: Sequence[BoundPair]
    """One pair for each parameter, or none."""
    loss: str
    max_iterations: int | None
    on_step: Callable[[Floats, float], None] | None = None
    """Is told the parameters and the cost after each step, and last those of the result."""


@dataclass(frozen=True)
class ArraysFit:
    """The end of a fit, which may have failed. It raises nothing and warns of nothing."""

    estimate: Estimate

    @property
    def values(self) -> Floats:
        return self.estimate.point[: len(self.estimate.problem.free)].copy()

    @property
    def minimum(self) -> float:
        return self.estimate.solution.value

    @property
    def failure(self) -> str | None:
        """Why it did not converge."""
        return next((note.message for note in self.estimate.notes if note.kind == "failed"), None)

    @property
    def ran_out(self) -> bool:
        return self.estimate.solution.status == Status.SPENT

    @property
    def iterations(self) -> int:
        return self.estimate.solution.iterations

    @property
    def unscaled_covariance(self) -> Floats | None:
        """(J'J)^-1 whatever the scatter; None if the data leave some direction undetermined."""
        lost = any(undetermined(self.estimate))
        return None if lost else self.estimate.free_covariance.curvature_matrix.copy()

    def linearised(self, loss: str = "square") -> tuple[Floats, Floats]:
        """The weighted residuals, model less data, and their Jacobian with a row for each.

        With a robust ``loss``, each row is scaled so that J'J is that loss's curvature.
        """
        problem, point = self.estimate.problem, self.estimate.point
        residuals, slopes = -problem.form("residuals").at(point), -jacobian(problem, point)
        if loss != "square":
            with np.errstate(divide="ignore"):
                second_derivative, weight = (
                    LOSSES[loss].second_derivative(residuals),
                    LOSSES[loss].weight(residuals),
                )
            slopes *= np.sqrt(np.maximum(second_derivative, np.finfo(float).eps) / weight)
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
    options = Options(max_iterations=settings.max_iterations or MAX_ITERATIONS)

    def searched() -> Estimate:
        return driver.fit(read_setup(cost, None, bounds, None, None), Options())

    try:
        estimate = _from_start(
            Problem(setup, setup.starts, checks_later=True), options, settings.on_step
        )
    except Exception:
        if not settings.start_is_arbitrary:
            raise
        estimate = searched()
    else:
        if y.size >= len(names) and not _is_cut_short(estimate, options):
            if settings.start_is_arbitrary and may_be_local(estimate):
                estimate = _better(estimate, searched())
            elif _is_stuck(estimate) or _may_be_mirrored(estimate, settings):
                estimate = driver.reconsidered(estimate, Options())
    found = ArraysFit(estimate)
    if settings.on_step:
        settings.on_step(found.values, found.minimum)
    return found


def _from_start(
    problem: Problem, options: Options, on_step: Callable[[Floats, float], None] | None
) -> Estimate:
    start = problem.point(problem.setup.starts)
    if on_step:
        start = _watched_descent(problem, start, options.max_iterations, on_step)
    problem, found = minimum_from(problem, start, options)
    if found.status == Status.NOT_FINITE:
        raise not_finite_at(problem, found.point)
    return concluded(problem, found)


def _watched_descent(
    problem: Problem, start: Floats, limit: int, on_step: Callable[[Floats, float], None]
) -> Floats:
    """Run Levenberg-Marquardt, reporting each point that lowers the cost."""
    steps, lowest = problem.model("steps"), problem.quadratic(start).value

    def watched(point: Floats, out: Floats) -> None:
        nonlocal lowest
        steps(point, out)
        if out[0] < lowest:
            lowest = float(out[0])
            on_step(point[: len(problem.free)].copy(), lowest)

    rule = problem.solver_options(TOLERANCE, limit, FIRST_DAMPING)
    found = by_normal_equations(problem, problem.task_with(watched, watched), start, rule)[0]
    return (
        start if found.status == Status.SPENT else found.point
    )  # the limit holds for the whole fit


def _is_cut_short(estimate: Estimate, options: Options) -> bool:
    usual = _USUAL_ITERATIONS * (len(estimate.problem.free) + 1)
    return estimate.solution.status == Status.SPENT and options.max_iterations < usual


def _is_stuck(estimate: Estimate) -> bool:
    """Whether it failed, or stepped onto a bound with no slope to leave by, as c² has at 0."""
    is_flat = estimate.free_covariance.null_space is not None
    return not estimate.solution.converged or (is_flat and bool(estimate.at_bound.any()))


def _may_be_mirrored(estimate: Estimate, settings: Settings) -> bool:
    """Whether a parameter, such as a width, has crossed zero from an arbitrary start."""
    pairs = zip(settings.start, estimate.values.values(), strict=True)
    return settings.start_is_arbitrary and any(start * end < 0 for start, end in pairs)


def _better(first: Estimate, searched: Estimate) -> Estimate:
    """Of two equal minima the first is kept, since it has the signs and order that SciPy gives."""
    if first.solution.converged != searched.solution.converged:
        return first if first.solution.converged else searched
    return searched if searched.solution.value < first.solution.value * (1 - 1e-6) else first
