"""The scatter that a fit estimated, and the degrees of freedom behind its errors."""

import math

import numpy as np

from talweg.arrays import Floats
from talweg.errors import InputError
from talweg.fitting.estimate import Estimate
from talweg.problem.problem import Problem
lazy from talweg.problem.dependence import free_sizes


def estimated_ndf(estimate: Estimate, *names: str) -> float | None:
    """The least degrees of freedom behind some parameters' errors, or None if those are known.

    Where several data sets contribute to a variance, they are those of Welch and Satterthwaite.
    """
    problem = estimate.problem
    unknown = [j for j, part in enumerate(problem.parts) if part.scatter_unknown]
    sizes = free_sizes(problem.setup) if "mixed" in problem.goodness else []
    if not (unknown or sizes):
        return None
    if sizes and (
        "whole" in estimate.memo or not all(part.noise for part in problem.parts if part.sizes)
    ):
        return None if set(names) <= set(sizes) else estimate.ndf  # a global fit pools them all
    if problem.scope.shares_of_parameters is None and not sizes:
        return estimate.ndf
    gradients = estimate.gradients[[problem.setup.names.index(name) for name in names]]
    influences = gradients @ estimate.free_covariance.curvature_matrix
    variances = np.maximum(np.vecdot(influences, gradients), np.finfo(float).tiny)
    inverse_ndfs = np.zeros(len(names))
    if sizes:
        inverse_ndfs += _by_sizes(estimate, sizes, influences / np.sqrt(variances)[:, None])
    for j in unknown:
        part = problem.parts[j]
        rows = _rows(problem, j, estimate.point)
        shares = np.minimum(np.sum((influences @ rows) ** 2, axis=1) / variances, 1.0)
        inverse_ndfs += shares**2 / problem.scope.ndf_of(rows.shape[1], part.names)
    return 1 / float(inverse_ndfs.max()) if inverse_ndfs.max() > 1e-9 else None


def _rows(problem: Problem, j: int, point: Floats) -> Floats:
    return problem.form("rows", [j]).at(point).reshape(len(problem.free), -1)


def _by_sizes(estimate: Estimate, sizes: list[str], influences: Floats) -> Floats:
    """1 / ndf = var(ln variance) / 2, for quantities of unit variance and some fitted sizes.

    A size of 0 is uncertain too, so it is taken from just above.
    """
    problem, point = estimate.problem, estimate.point.copy()
    own = [problem.free.index(name) for name in sizes]
    point[own] = [estimate.values[n] or 1e-4 * min(estimate.errors[n], 1e300) for n in sizes]
    slopes, information = np.zeros((len(influences), len(own))), np.zeros((len(own),) * 2)
    for j, (part, each) in enumerate(zip(problem.parts, problem.expressions, strict=True)):
        if each.goodness == "mixed":
            rows, count = _rows(problem, j, point), problem.graph.lengths[each.terms[0].axis]
            term, end = each.terms[-1 - len(part.sizes)], rows.shape[1] - len(part.sizes)
            by_sizes = rows[own, end - count : end]  # sqrt(weight) d ln v / d size
            weights = problem.column(term.weight, term.axis, point)  # type: ignore[arg-type]
            slopes += (influences @ rows[:, :count]) ** 2 @ (by_sizes / np.sqrt(weights)).T
        elif not (part.size or part.is_penalty) and all(t.inner is not None for t in each.terms):
            by_sizes = _rows(problem, j, point)[own]  # a prior
        else:
            continue
        information += by_sizes @ by_sizes.T
    scales = np.sqrt(information.diagonal()) + 1e-300
    inverse = np.linalg.pinv(information / np.outer(scales, scales), hermitian=True)
    found = np.vecdot(slopes / scales @ inverse, slopes / scales) / 2
    return np.minimum(found, 1.0)  # type: ignore[no-any-return]


def scatters_of(estimate: Estimate) -> list[float | None]:
    """For each part that came without uncertainties, the scatter that the fit found."""
    problem, found = estimate.problem, list[float | None]()
    for part, each in zip(problem.parts, problem.expressions, strict=True):
        if not part.scatter_unknown:
            found.append(None)
            continue
        if each.scatter is None:
            scatter = math.sqrt(estimate.variance or 0.0)
        else:
            scatter = float(problem.column(each.scatter, 0, estimate.point)[0])
        if estimate.is_exact or not 0 < scatter < math.inf:
            raise InputError(
                f"{part!r} has no uncertainties, and its data show no scatter about the model "
                "from which to draw toys. Give yerr."
            )
        found.append(scatter)
    return found
