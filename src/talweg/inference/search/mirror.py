"""Give parameters the signs of their start values, where that is the same fit."""

import itertools

import numpy as np

from talweg.arrays import Floats
from talweg.inference.estimate import Estimate
from talweg.optimize import levenberg_marquardt as lm


def mirrored(estimate: Estimate, turned: list[int]) -> dict[str, float] | None:
    """The values with some of the ``turned`` parameters negated, if the cost stays as it is.

    A width can change its sign alone, or with the area that it divides.
    """
    problem, found, k = estimate.problem, estimate.descent, len(estimate.problem.free)
    # The cost is also level between the two signs of a value that is nearly zero.
    turned = [j for j in turned if abs(found.point[j]) > estimate.errors[problem.free[j]]]
    nonlinear = set(turned).difference(problem.linear) if turned else set()
    groups = [(j,) for j in turned] + list(itertools.combinations(turned[:8], 2))
    slack = 1e-6 * found.report[lm.UNIT] + found.report[lm.ROUNDING]
    point, restored = found.point, set[int]()
    for group in map(list, groups):
        if nonlinear.isdisjoint(group) or restored.intersection(group):
            continue
        trial = point.copy()
        trial[group] *= -1
        inside = (problem.box[lm.LOWER] <= trial[:k]) & (trial[:k] <= problem.box[lm.UPPER])
        if inside.all() and abs(_value(estimate, trial) - found.value) <= slack:
            point, restored = trial, restored.union(group)
    return dict(zip(problem.free, point.tolist(), strict=False)) if restored else None


def _value(estimate: Estimate, point: Floats) -> float:
    """By the routine that the fit used, unless that would take differences of an opaque model."""
    problem = estimate.problem
    try:
        with np.errstate(all="ignore"):
            if problem.is_opaque:
                return float(problem.form("value").at(point)[0])
            return float(problem.model_at("steps", point)[0])
    except Exception:  # the user never asked for the model at these values
        return np.nan
