"""Find a simple model among the cases of a fuller one, and see whether Wilks's theorem holds there.

The theorem fails if the null hypothesis lies on a bound (Chernoff, Ann. Math. Statist. 25, 1954),
or if it leaves some parameter without effect (Davies, Biometrika 64, 1977).
"""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import nnls

from talweg.arrays import Flags, Floats
from talweg.costs.base import Sum
from talweg.costs.sets.data_sets import DataSets
from talweg.errors import InputError
from talweg.fitting import driver
from talweg.fitting.estimate import Estimate
from talweg.fitting.local import descend
from talweg.fitting.local_fit import Options
from talweg.fitting.minima import SAME_HEIGHT
from talweg.inference.asimov import asimov_cost
from talweg.inference.profiler import Profiler
from talweg.problem.constraints import constraints_of
from talweg.problem.problem import Problem

# Choices, in chi2: models this close are the same to any test, and values this close are equal.
_INDISTINGUISHABLE, _EQUAL = 0.01, 1e-7
# A choice: a direction with this share of the information that the parameters had has none.
_NO_INFORMATION = 1e-12
# A choice: a point within so many standard deviations of a bound lies on it.
_TOUCHING = 1e-6
_DRAWS = 10_000


def null_point(simple: Estimate, full: Estimate) -> Floats | None:
    """The point at which the full model gives the prediction of a typical case of the simple one.

    That case is the simple fit, moved off any bound of its own. So a bound that the point lies on
    is part of the hypothesis. The full model is fitted to the prediction, and names need not agree.
    It is None if a cost without data gives no clue. `InputError` says that there is no such point.
    """
    unit, typical = full.variance or 1.0, _off_bounds(simple)
    guesses = list(_guesses(simple.problem.values(typical), full))
    measured = [[j for j, part in enumerate(e.problem.parts) if part.size] for e in (simple, full)]
    ideal = asimov_cost(simple.problem, typical)
    if ideal is None or not measured[0]:
        return _with_same_cost(simple, typical, full, guesses)
    predicted = [DataSets.of(ideal.parts[j]) for j in measured[0]]

    def on_prediction(estimate: Estimate, positions: list[int]) -> Problem:
        problem = estimate.problem
        parts = (
            replace(sets, template=problem.parts[j]).cost(0)
            for j, sets in zip(positions, predicted, strict=True)
        )
        setup = replace(problem.setup, cost=Sum(*parts), starts={})
        return Problem(setup, estimate.values, problem.scope.cuts)

    own, problem = on_prediction(simple, measured[0]), on_prediction(full, measured[1])
    exact = own.value(typical)

    def misfit(point: Floats) -> float:
        found = (problem.value(point) - exact) / unit
        return math.inf if math.isnan(found) else float(found)

    def minima() -> Iterator[Floats]:
        for start in (min(guesses, key=misfit), full.point):
            yield descend(problem, start).point
        with suppress(InputError):
            yield driver.fit(problem.setup, Options()).point

    with np.errstate(all="ignore"):
        nearest = min(guesses, key=lambda point: abs(misfit(point)))
        if abs(misfit(nearest)) < _EQUAL + 1e-13 * abs(exact) / unit:
            return nearest
        closest = math.inf
        for point in minima():
            if misfit(point) < _INDISTINGUISHABLE:
                for j in range(len(problem.free)):  # a solver only comes near 0 or a bound
                    ends = _switched_off(problem, point, j)
                    point = next((p for p in ends if misfit(p) < _INDISTINGUISHABLE), point)
                return point
            closest = min(closest, misfit(point))
    raise InputError(
        "compare: the models are not nested. No values of the second give the curve of the first "
        f"(the closest miss it by {closest:.3g} in chi2), so their likelihood ratio has no "
        "p-value. Compare each with a model that contains both, or compare their goodness of fit."
    )


def _off_bounds(simple: Estimate) -> Floats:
    """The estimate, one standard deviation inside each bound and inequality that it lies on."""
    problem, point, k = simple.problem, simple.point.copy(), len(simple.problem.free)
    errors = simple.released.free_covariance.errors(np.eye(k))
    errors = np.minimum(
        np.where(errors < math.inf, errors, 1.0), (problem.bounds.upper - problem.bounds.lower) / 2
    )
    normals = _inward_normals(problem, point, (errors + 1e-150) ** -2) * errors
    if normals.size:
        point[:k] += errors * np.linalg.lstsq(normals, np.linalg.norm(normals, axis=1))[0]
    return problem.bounds.clip(point)


def _with_same_cost(
    simple: Estimate, typical: Floats, full: Estimate, guesses: list[Floats]
) -> Floats | None:
    """For costs that predict no data: a guess, or else a bound, where the two costs are equal."""
    cost, problem = simple.problem.value(typical), full.problem
    for point in guesses:
        if math.isclose(problem.value(point), cost, abs_tol=_EQUAL):
            return point
    gain = simple.solution.value - full.solution.value
    for j, name in enumerate(problem.free):
        for bound in filter(math.isfinite, problem.bounds.of(j)):
            profiler = Profiler(full, name)
            profiler.margin = math.inf
            point, delta_chi2 = profiler.at(bound)
            if abs(delta_chi2 * profiler.scale - gain) < SAME_HEIGHT:
                return point
    return None


def _guesses(values: Mapping[str, float], full: Estimate) -> Iterator[Floats]:
    """Some values by name; then with each new parameter switched off; then with all of them."""
    problem, shared = full.problem, full.point.copy()
    for j, name in enumerate(problem.free):
        shared[j] = np.clip(values.get(name, shared[j]), *problem.bounds.of(j))
    yield (bare := shared)
    for j in (j for j, name in enumerate(problem.free) if name not in values):
        yield from _switched_off(problem, shared, j)
        bare = next(_switched_off(problem, bare, j), bare)
    yield bare


def _switched_off(problem: Problem, point: Floats, j: int) -> Iterator[Floats]:
    """A point with parameter j on each of its bounds, and at 0."""
    low, high = problem.bounds.of(j)
    for value in dict.fromkeys((low, high, 0.0)):
        if math.isfinite(value) and low <= value <= high:
            moved = point.copy()
            moved[j] = value
            yield moved


class Regularity(NamedTuple):
    """How a null hypothesis departs from the conditions of Wilks's theorem."""

    unidentified: int = 0
    """The directions in which the parameters have no effect under it."""

    weights: tuple[float, ...] = (1.0,)
    """Of chi2 with 0, 1, ... degrees of freedom fewer, as so many estimates rest on a bound."""

    @classmethod
    def at(cls, full: Estimate, point: Floats, tested: Flags | None = None) -> Regularity:
        """At a point of the hypothesis. With ``tested`` (k,), only their bounds count."""
        problem = full.problem
        with np.errstate(all="ignore"):
            fitted, null = (problem.quadratic(at).curvature for at in (full.point, point))
        if not np.isfinite(fitted).all():
            return cls()
        if not np.isfinite(null).all():  # the hypothesis is a limit of the model
            null = fitted
        information = np.maximum(abs(fitted.diagonal()), abs(null.diagonal())) + 1e-300
        scales = np.sqrt(information)
        fitted, null = (each / np.outer(scales, scales) for each in (fitted, null))
        lost = [np.count_nonzero(np.linalg.eigvalsh(m) < _NO_INFORMATION) for m in (null, fitted)]
        counted = (null.diagonal() > _NO_INFORMATION) & (True if tested is None else tested)
        normals = _inward_normals(problem, point, information) / scales
        normals = normals[~normals[:, ~counted].any(axis=1)]
        covariance = normals @ np.linalg.pinv(null, _NO_INFORMATION, hermitian=True) @ normals.T
        return cls(max(int(lost[0] - lost[1]), 0), _chi_bar_weights(covariance))


def active_constraints(
    problem: Problem, point: Floats, information: Floats
) -> tuple[Floats, Flags]:
    """The gradients (m, k) of the constraints that a point lies on, and which are inequalities.

    ``information`` (k,) is the diagonal of the curvature, by which distances are judged.
    """
    if (constraints := constraints_of(problem)) is None:
        return np.zeros((0, len(information))), np.zeros(0, bool)
    m, found = len(constraints.least_multipliers), constraints.jacobian.at(point)  # type: ignore[attr-defined]
    gradients = found[m:].reshape(m, -1)
    errors = np.linalg.norm(
        gradients / np.sqrt(np.where(information > 0, information, np.inf)), axis=1
    )
    active = abs(found[:m]) <= _TOUCHING * errors
    return gradients[active], constraints.least_multipliers[active] == 0


def _inward_normals(problem: Problem, point: Floats, information: Floats) -> Floats:
    """One row for each bound and inequality that a point lies on."""
    k, (gradients, is_inequality) = (
        len(information),
        active_constraints(problem, point, information),
    )
    lower, upper = abs(point[:k] - problem.bounds[:2]) * np.sqrt(information) <= _TOUCHING
    return np.vstack([np.eye(k)[lower], -np.eye(k)[upper & ~lower], gradients[is_inequality]])


def _chi_bar_weights(covariance: Floats) -> tuple[float, ...]:
    """How often 0, 1, ... of some normal estimates are held at 0 by their bounds."""
    count = len(covariance)
    if count < 2:
        return (0.5, 0.5) if count else (1.0,)
    if count == 2:
        correlation = covariance[0, 1] / math.sqrt(covariance[0, 0] * covariance[1, 1])
        inside = 0.25 + math.asin(np.clip(correlation, -1, 1)) / (2 * math.pi)
        return inside, 0.5, 0.5 - inside
    # By duality, the estimates that are held are those whose multiplier is positive.
    values, vectors = np.linalg.eigh(covariance)
    factor = (vectors * np.sqrt(np.maximum(values, 0.0))).T
    draws = np.random.default_rng(0).standard_normal((_DRAWS, count))
    held = [np.count_nonzero(nnls(factor, draw)[0]) for draw in draws]
    return tuple(np.bincount(held, minlength=count + 1) / _DRAWS)
