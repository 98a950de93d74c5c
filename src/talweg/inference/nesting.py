"""Find a simple model among the cases of a fuller one, and see whether Wilks's theorem holds there.

The theorem fails if the null hypothesis lies on a bound (Chernoff, Ann. Math. Statist. 25, 1954),
or if it leaves some parameter without effect (Davies, Biometrika 64, 1977).
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.costs.base import Sum
from talweg.costs.sets.data_sets import DataSets
from talweg.errors import InputError
from talweg.fitting import driver
from talweg.fitting.estimate import Estimate
from talweg.fitting.local import descend
from talweg.fitting.local_fit import Options
from talweg.inference.asimov import asimov_cost
from talweg.problem.constraints import constraints_of
from talweg.problem.problem import Problem

# Choices, in chi2: models this close are the same to any test, and values this close are equal.
_INDISTINGUISHABLE, _EQUAL = 0.01, 1e-7
# A choice: a direction with this share of the information that the parameters had has none.
_NO_INFORMATION = 1e-12
_DRAWS = 10_000


def null_point(simple: Estimate, full: Estimate) -> Floats | None:
    """The point at which the full model gives the simple fit's prediction.

    It is found by fitting the full model to that prediction, so names need not agree. It is None
    if the cost predicts no data and the names do not tell. `InputError` says that there is none.
    """
    unit, guesses = full.variance or 1.0, list(_guesses(simple, full))
    measured = [[j for j, part in enumerate(e.problem.parts) if part.size] for e in (simple, full)]
    ideal = asimov_cost(simple.problem, simple.point)
    if ideal is None or not measured[0]:
        return guesses[0] if full.values.keys() <= simple.values.keys() else None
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
    exact = own.form("value").at(simple.point)[0]

    def misfit(point: Floats) -> float:
        found = (problem.form("value").at(point)[0] - exact) / unit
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


def _guesses(simple: Estimate, full: Estimate) -> Iterator[Floats]:
    """The simple fit's values by name, and the same with each new parameter switched off."""
    problem = full.problem
    shared = full.point.copy()
    for j, name in enumerate(problem.free):
        shared[j] = np.clip(simple.values.get(name, shared[j]), *problem.box[:2, j])
    yield shared
    new = [j for j, name in enumerate(problem.free) if name not in simple.values]
    for j in new:
        yield from _switched_off(problem, shared, j)


def _switched_off(problem: Problem, point: Floats, j: int) -> Iterator[Floats]:
    low, high = problem.box[:2, j]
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
    def at(cls, full: Estimate, point: Floats, held: list[int]) -> "Regularity":
        """``held`` are the parameters whose bound is no part of the hypothesis."""
        problem, k = full.problem, len(full.problem.free)
        with np.errstate(all="ignore"):
            fitted, null = (problem.curvature("steps", at) for at in (full.point, point))
        if not np.isfinite(fitted + null).all():
            return cls()
        scales = np.sqrt(np.maximum(abs(fitted.diagonal()), abs(null.diagonal()))) + 1e-150
        fitted, null = (each / np.outer(scales, scales) for each in (fitted, null))
        lost = [np.count_nonzero(np.linalg.eigvalsh(m) < _NO_INFORMATION) for m in (null, fitted)]
        on_bound = (point[:k] == problem.box[:2]).any(axis=0) & (null.diagonal() > _NO_INFORMATION)
        on_bound[held] = False
        inward = np.where(point[:k] == problem.box[0], 1.0, -1.0)
        normals = np.diag(inward)[on_bound]
        if (constraints := constraints_of(problem)) is not None:
            m, found = len(constraints.floors), constraints.jacobian.at(point)  # type: ignore[attr-defined]
            slopes = found[m:].reshape(m, k) / scales
            touching = abs(found[:m]) <= 1e-6 * np.linalg.norm(slopes, axis=1)
            normals = np.vstack([normals, slopes[touching & (constraints.floors == 0)]])
        covariance = normals @ np.linalg.pinv(null, _NO_INFORMATION, hermitian=True) @ normals.T
        return cls(max(int(lost[0] - lost[1]), 0), _chi_bar_weights(covariance))


def _chi_bar_weights(covariance: Floats) -> tuple[float, ...]:
    """How often 0, 1, ... of some normal estimates are held at 0 by their bounds."""
    count = len(covariance)
    if count < 2:
        return (0.5, 0.5) if count else (1.0,)
    if count == 2:
        correlation = covariance[0, 1] / math.sqrt(covariance[0, 0] * covariance[1, 1])
        inside = 0.25 + math.asin(np.clip(correlation, -1, 1)) / (2 * math.pi)
        return inside, 0.5, 0.5 - inside
    from scipy.optimize import nnls

    # By duality, the estimates that are held are those whose multiplier is positive.
    values, vectors = np.linalg.eigh(covariance)
    root = (vectors * np.sqrt(np.maximum(values, 0.0))).T
    draws = np.random.default_rng(0).standard_normal((_DRAWS, count))
    held = [np.count_nonzero(nnls(root, draw)[0]) for draw in draws]
    return tuple(np.bincount(held, minlength=count + 1) / _DRAWS)
