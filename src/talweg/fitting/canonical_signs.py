"""Give parameters the signs of their start values, where that is the same fit."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from talweg.arrays import Floats
from talweg.problem.problem import Problem

_MOST_PAIRED = 8  # a choice


def with_start_signs(
    problem: Problem,
    is_level: Callable[[Floats, Any], Any],
    points: Floats,
    errors: Floats,
    starts: Floats,
) -> Floats:
    """Minima with parameters negated that have crossed zero, wherever the cost stays as it is.

    A width can change its sign alone, or with the area that it divides. Leading axes count fits.

    Args:
        is_level: For points, and flags of those that matter, whether each has its minimum's cost.
        errors: Of the k free parameters.
        starts: Of the k free parameters, or NaN where there is none.
    """
    k = len(problem.free)
    # The cost is also level between the two signs of a value that is nearly zero.
    crossed = np.sign(starts) * points[..., :k] < -errors
    suspects = np.flatnonzero(crossed.reshape(-1, k).any(axis=0)).tolist()
    pairs = itertools.combinations(suspects[:_MOST_PAIRED], 2)
    for group in map(list, (*zip(suspects), *pairs)):
        trial = points.copy()
        trial[..., group] *= -1
        wanted = crossed[..., group].all(axis=-1) & problem.bounds.contain(trial)
        if wanted.any() and not set(group) <= set(problem.linear):
            level = (wanted & is_level(trial, wanted))[..., None]
            points = np.where(level, trial, points)
            crossed[..., group] &= ~level
    return points
