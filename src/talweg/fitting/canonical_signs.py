"""Give parameters the signs of their start values, where that is the same fit."""

import itertools

from talweg.arrays import Floats
from talweg.fitting.acceptance import trial_value
from talweg.fitting.estimate import Estimate
from talweg.optimize import levenberg_marquardt as lm


def mirrored(estimate: Estimate, turned: list[int]) -> Floats | None:
    """The values with some of the ``turned`` parameters negated, if the cost stays as it is.

    A width can change its sign alone, or with the area that it divides.
    """
    problem, found, k = estimate.problem, estimate.solution, len(estimate.problem.free)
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
        if inside.all() and abs(trial_value(problem, trial) - found.value) <= slack:
            point, restored = trial, restored.union(group)
    return point if restored else None
