"""The degrees of freedom behind errors that rest on an estimated scatter."""

import numpy as np

from talweg.inference.estimate import Estimate


def estimated_ndf(estimate: Estimate, *names: str) -> float | None:
    """The fewest of some parameters, for Student's t and F. None if their errors are known.

    Where several data sets contribute to a variance, it is that of Welch and Satterthwaite.
    """
    problem = estimate.problem
    unknown = [j for j, part in enumerate(problem.parts) if part.scatter_unknown]
    if not unknown:
        return None
    if problem.scope.shares_of_parameters is None:
        return estimate.ndf
    gradients = estimate.gradients[[problem.setup.names.index(name) for name in names]]
    influences = gradients @ estimate.spread.curvature_matrix
    variances = np.maximum(np.vecdot(influences, gradients), np.finfo(float).tiny)
    blur = np.zeros(len(names))
    for j in unknown:
        part = problem.parts[j]
        rows = problem.form("rows", [j]).at(estimate.point).reshape(len(problem.free), -1)
        shares = np.minimum(np.sum((influences @ rows) ** 2, axis=1) / variances, 1.0)
        blur += shares**2 / problem.scope.ndf_of(rows.shape[1], part.names)
    return 1 / float(blur.max()) if blur.max() > 1e-9 else None
