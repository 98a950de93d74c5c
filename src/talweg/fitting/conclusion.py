"""The end of a fit: from the curvature at a minimum to the errors that are quoted.

A single fit and a block of toys both end here. Leading axes of all arrays count fits, and
``evaluate`` runs a routine at each one's point, on that one's data.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.fitting.covariance import ParameterCovariance, dispersion
from talweg.fitting.score import error_factors, scattered
from talweg.kernel.routine import bind_nodes
from talweg.problem.problem import Evaluate, Problem
lazy from talweg.problem.dependence import free_sizes


class Conclusion(NamedTuple):
    covariance: ParameterCovariance
    """It is NaN where the data do not give one."""
    ndf: Any
    """Measurements less the parameters that they determine."""
    variance: Any
    """Of one point, if the residuals' scatter has scaled the covariance; otherwise None."""


def conclude(
    problem: Problem,
    evaluate: Evaluate,
    points: Floats,
    values: Any,
    plain: ParameterCovariance,
    surplus: Any = 0,
) -> Conclusion:
    """For minima with these values of the cost, whose curvature gives the ``plain`` covariance.

    ``surplus`` is the number of measurements by which each data set exceeds the problem's.
    """
    k, covariance = len(problem.free), plain
    if problem.sandwiched and k:
        covariance = _sandwich(problem, evaluate(problem.form("sandwich"), points), plain)
    elif (parts := scattered(problem)) and k:
        covariance = _with_uncertain_weights(problem, evaluate, points, parts, plain)

    ndf = problem.measurements + surplus - k + plain.removed
    ndf += 0 if plain.null_space is None else plain.null_space.shape[1]
    if "mixed" in problem.goodness:  # a fitted size takes no degree of freedom
        ndf += len(free_sizes(problem.setup))
    if (penalties := problem.penalties) and k:
        # A penalty takes over part of what the data would have had to determine.
        rows = _jacobian(problem, evaluate, points, penalties)
        ndf = ndf + (rows * (covariance.curvature_matrix @ rows)).sum(axis=(-2, -1))
        ndf = ndf + ((problem.bounds.kinks > 0) & (points[..., :k] == 0)).sum(axis=-1)
        values = values - evaluate(problem.form("value", penalties), points)[..., 0]

    if not problem.scaled_afterwards:
        return Conclusion(covariance, ndf, None)
    if type(values) is float and ndf > 0:  # NumPy would add a tenth to the time of a small fit
        variance: Any = max(values, 0.0) / ndf
        return Conclusion(covariance.scaled(variance), ndf, variance)
    variance = np.maximum(values, 0.0) / np.where(ndf > 0, ndf, np.nan)
    return Conclusion(covariance.scaled(variance[..., None, None]), ndf, variance)


def values_and_gradients(
    problem: Problem, evaluate: Evaluate, points: Floats, names: Sequence[str]
) -> tuple[Floats, Floats]:
    """Of n parameters, free, tied or fixed: shapes (n,) and (n, k) for k free ones."""
    k, nodes = len(problem.free), [problem.scope.parameters[name] for name in names]
    found = evaluate(bind_nodes(nodes, 1, k), points).reshape(*points.shape[:-1], 1 + k, len(nodes))
    return found[..., 0, :], found[..., 1:, :].swapaxes(-1, -2)


def moved_to_zero(
    problem: Problem, evaluate: Evaluate, points: Floats, values: Any
) -> tuple[Floats, Any]:
    """For minima that press on the penalty against negative Poisson means: points and values.

    The penalty gives way a little. If it begins where a parameter is 0, the fit ends there instead.
    """
    moved, nearest = points.copy(), np.argmin(abs(points[..., : len(problem.free)]), axis=-1)
    np.put_along_axis(moved, nearest[..., None], 0.0, axis=-1)
    value, penalty, before = (
        evaluate(problem.form(name), at)[..., 0]
        for name, at in (("value", moved), ("wall", moved), ("wall", points))
    )
    holds = problem.bounds.contain(moved) & (penalty == 0) & (value <= values + 4 * before)
    return np.where(holds[..., None], moved, points), np.where(holds, value, values)


def _jacobian(problem: Problem, evaluate: Evaluate, points: Floats, parts: list[int]) -> Floats:
    """Of the residuals of some parts, with a row for each free parameter."""
    rows = evaluate(problem.form("rows", parts), points)
    return rows.reshape(*points.shape[:-1], len(problem.free), -1)


def _sandwich(problem: Problem, form: Floats, plain: ParameterCovariance) -> ParameterCovariance:
    """Huber's H^-1 M H^-1, for a cost whose gradient varies by M and not by its curvature H."""
    shape = plain.matrix.shape
    bread, meat = (half.reshape(shape) for half in np.split(form, 2, axis=-1))
    finite = np.isfinite(bread + meat).all(axis=(-2, -1), keepdims=True)
    basis, ratio = plain.factor, dispersion(bread, meat)[..., None, None]
    if basis is None:
        basis = np.linalg.cholesky(np.where(finite, plain.matrix, np.eye(shape[-1])))
    curvatures, vectors = np.linalg.eigh(
        np.where(finite, basis.swapaxes(-1, -2) @ bread @ basis, 0)
    )
    basis, curvatures = basis @ vectors, curvatures[..., None, :]
    meat = basis.swapaxes(-1, -2) @ meat @ basis
    if problem.two_curvatures and "robust" not in problem.goodness:
        # In this basis the plain curvature is 2. What H lacks of it comes from a bound that holds a
        # parameter, as it does a yield with no event. That part varies by the mean dispersion.
        missing = np.maximum(2 - curvatures, 0.0)
        curvatures, meat = curvatures + missing, meat + ratio * missing * np.eye(meat.shape[-1])
    seen = abs(curvatures) > 1e-15 * abs(curvatures).max(axis=-1, keepdims=True, initial=0)
    inverse = np.where(finite, basis / np.where(seen, curvatures, np.inf), np.nan)
    return replace(
        plain,
        matrix=2 * inverse @ meat @ inverse.swapaxes(-1, -2),
        curvature_matrix=2 * inverse @ basis.swapaxes(-1, -2),
        factor=None,
        released=plain.released and _sandwich(problem, form, plain.released),
    )


def _with_uncertain_weights(
    problem: Problem,
    evaluate: Evaluate,
    points: Floats,
    parts: list[int],
    plain: ParameterCovariance,
) -> ParameterCovariance:
    """With errors that allow for the chance in estimated scatters. The correlations stay."""
    pulls = evaluate(problem.form("residuals", parts), points)
    jacobian = _jacobian(problem, evaluate, points, parts)
    with np.errstate(all="ignore"):
        factors = error_factors(problem, pulls, jacobian, plain.matrix)
    factors = np.nan_to_num(factors, nan=1.0)[..., None]
    factor = None if plain.factor is None else plain.factor * factors
    return replace(plain, matrix=plain.matrix * factors * factors.swapaxes(-1, -2), factor=factor)
