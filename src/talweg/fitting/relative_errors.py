"""How uncertainties that are relative to the prediction change the variance of a parameter."""

import numpy as np

from talweg.arrays import Floats
from talweg.problem.problem import Problem


def has_relative_errors(problem: Problem) -> bool:
    return problem.inputs > len(problem.free) and any(h.first is None for h in problem.scope.lagged)


def variance_ratio(problem: Problem, j: int, point: Floats) -> float:
    """A parameter's variance with a point's own relative errors, over that with lagged ones."""
    if not has_relative_errors(problem):
        return 1.0
    updated, k = point.copy(), len(problem.free)
    anchors = [i for i, each in enumerate(problem.scope.lagged, k) if each.first is None]
    updated[anchors] = problem.form("firsts").at(point)
    variances = []
    with np.errstate(all="ignore"):
        for curvature in (problem.quadratic(at).curvature for at in (updated, point)):
            if not np.isfinite(curvature).all():  # a prediction of 0, with no uncertainty
                return 0.0
            scales = np.sqrt(curvature.diagonal()) + 1e-150
            inverse = np.linalg.pinv(curvature / np.outer(scales, scales), hermitian=True)
            variances.append(float(inverse[j, j] / scales[j] ** 2))
    return variances[0] / variances[1] if variances[1] > 0 else 1.0
