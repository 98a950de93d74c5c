"""Measure the period of a model in one of its parameters."""

import math

import numpy as np

from talweg.arrays import Floats
from talweg.starts.batched_objective import BatchedObjective

_MOST_STEPS = 6


def sine_period(objective: BatchedObjective, point: Floats, j: int, unit: float) -> float | None:
    """The period, if the prediction is a constant plus a sine of parameter j.

    With D(h) = f(p + h) - f(p - h), a sine of k p has D(2 h) = 2 cos(k h) D(h). The step h begins
    near the parameter's error, and grows until the cosine is far enough from 1 to give k precisely.
    """
    curvature = objective.survey(point[None, :]).curvatures[0, j, j]
    if not (objective.outlines and curvature > 0):
        return None
    step = math.sqrt(max(unit, 1e-14 * objective.total) / curvature)
    for _ in range(_MOST_STEPS):
        points = np.tile(point, (4, 1))
        points[:, j] += step * np.array([-2, -1, 1, 2])
        if points[0, j] < objective.lower[j] or points[-1, j] > objective.upper[j]:
            return None
        pulls = objective.all_pulls(points)
        near, far = pulls[2] - pulls[1], pulls[3] - pulls[0]
        cosine = (near @ far) / (2 * near @ near)
        miss = np.linalg.norm(far - 2 * cosine * near) / np.linalg.norm(near)
        if not (miss < 1e-4 and -1 < cosine < 1 + 1e-4):
            return None
        angle = math.acos(min(cosine, 1.0))
        if angle > 0.5:
            return 2 * math.pi * step / angle
        step /= max(angle, 0.03)
    return None
