"""The scatter that a fit estimated, and the degrees of freedom behind its errors."""

import math

import numpy as np

from talweg.errors import InputError
from talweg.fitting.estimate import Estimate


def estimated_ndf(estimate: Estimate, *names: str) -> float | None:
    """The least degrees of freedom behind some parameters' errors, or None if those are known.

    Where several data sets contribute to a variance, they are those of Welch and Satterthwaite.
    """
    problem = estimate.problem
    unknown = [j for j, part in enumerate(problem.parts) if part.scatter_unknown]
    if not unknown:
        return None
    if problem.scope.shares_of_parameters is None:
        return estimate.ndf
    gradients = estimate.gradients[[problem.setup.names.index(name) for name in names]]
    influences = gradients @ estimate.free_covariance.curvature_matrix
    variances = np.maximum(np.vecdot(influences, gradients), np.finfo(float).tiny)
    inverse_ndfs = np.zeros(len(names))
    for j in unknown:
        part = problem.parts[j]
        rows = problem.form("rows", [j]).at(estimate.point).reshape(len(problem.free), -1)
        shares = np.minimum(np.sum((influences @ rows) ** 2, axis=1) / variances, 1.0)
        inverse_ndfs += shares**2 / problem.scope.ndf_of(rows.shape[1], part.names)
    return 1 / float(inverse_ndfs.max()) if inverse_ndfs.max() > 1e-9 else None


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
