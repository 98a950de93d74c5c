"""A second start for the profile of a workspace.

A variation that moves a bin the same way at -1 and at +1 has a minimum on each side, and the one
that a profile follows need not stay the lower. A fit from the nominal values can choose anew.
"""

import numpy as np

from talweg.arrays import Floats
from talweg.fitting.local import descend
from talweg.fitting.minima import SAME_HEIGHT
from talweg.inference.profiler import LowerMinimumError, Profiler

_TOLERANCE = 1e-3  # in standard deviations, and so 1e-6 in chi2


def lower_branch(profiler: Profiler, value: float, height: float) -> tuple[Floats, float] | None:
    """For a workspace, the minimum from its start values and its Δχ², if that is below a height."""
    problem, point, j = profiler.problem, profiler.best.copy(), profiler.j
    if not (problem.is_analytic and height > SAME_HEIGHT):
        return None
    starts = {n: v for part in problem.parts if part.channels for n, v in part.starts.items()}
    for i, name in enumerate(problem.free):
        point[i] = starts.get(name, point[i])
    bounds = profiler.bounds.fixing(np.array([j]), np.array([value]))
    found = descend(problem.within(bounds), bounds.clip(point), _TOLERANCE)
    if found.value < profiler.minimum - profiler.margin:
        raise LowerMinimumError(profiler.name, problem, found.point)
    delta_chi2 = profiler.offset + (found.value - profiler.minimum) / profiler.scale
    return (found.point, delta_chi2) if delta_chi2 < height - SAME_HEIGHT else None
