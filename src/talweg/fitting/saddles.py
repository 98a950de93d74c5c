"""Leave a point at which the gradient vanishes but the cost curves downward."""

import numpy as np

from talweg.arrays import Floats
from talweg.problem.problem import Problem


def downhill_of(problem: Problem, point: Floats) -> Floats | None:
    """A clearly lower point along the direction of most negative curvature, if there is one."""
    k, hessian = len(problem.free), problem.quadratic(point, "errors").curvature
    if not np.isfinite(hessian).all():
        return None
    scales = np.sqrt(abs(np.diagonal(hessian)))
    scales[scales == 0] = np.sqrt(abs(hessian).max()) or 1.0
    values, vectors = np.linalg.eigh(hessian / np.outer(scales, scales))
    if values[0] > -1e-4:
        return None
    step = np.pad(vectors[:, 0] / scales / np.sqrt(-values[0]), (0, len(point) - k))
    for size in (1.0, -1.0, 0.1, -0.1, 0.01, -0.01):
        trial = problem.bounds.clip(point + size * step)
        if problem.value(trial) < problem.value(point) - 0.1 * size**2:
            return trial
    return None
