"""Do the first steps of a large fit on a sample of its points.

Far from the minimum a few thousand points show the way as well as a million. The sample is trusted
only if a second one sees each parameter as it does, if it determines them all well, and if all the
data then agree with it.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from talweg.arrays import Floats
from talweg.costs.base import Sum
from talweg.data.inputs import sample_rows
from talweg.fitting.solution import SolverResult
from talweg.optimize.levenberg_marquardt import SolverOptions
from talweg.problem.problem import Problem

# These are choices: the points in a sample, the share by which the curvatures of two may differ,
# and in the sample's standard deviations, how near it must come to its minimum and the real one.
_SAMPLE, _UNLIKE, _TOLERANCE, _FARTHEST = 4000, 0.2, 0.05, 6.0
_MOST_ITERATIONS = 50


def by_subsample(
    problem: Problem,
    start: Floats,
    options: SolverOptions,
    solve: Callable[[Problem, Floats, SolverOptions], SolverResult | None],
) -> SolverResult | None:
    """The minimum by way of a sample, or None. ``solve`` gives None unless it converges well."""
    k, stride = len(problem.free), int(problem.measurements) // _SAMPLE
    try:
        sample, other = (_subsampled(problem, start, stride, phase) for phase in (0.0, 0.5))
        if sample is None or other is None:
            return None
        ours, theirs = (each.quadratic(start).diagonal for each in (sample, other))
        if not (abs(ours - theirs) < _UNLIKE * ours).all():
            return None
        rough = solve(
            sample, start, sample.solver_options(_TOLERANCE, _MOST_ITERATIONS, options.damping)
        )
        if rough is None or not _is_well_determined(sample, rough):
            return None
    except Exception:  # a model may work at all its points only; any other fault will show again
        return None
    found = solve(problem, rough.point, options._replace(damping=0.0))
    if found is None:
        return None
    shift = (found.point - rough.point)[:k]
    excess = 0.5 * shift @ rough.quadratic.curvature @ shift
    return found if excess <= (2 * k + _FARTHEST**2) * _unit(sample, rough) else None


def _unit(sample: Problem, rough: SolverResult) -> float:
    """The change of the cost over one standard deviation."""
    return max(rough.value / sample.measurements, 0.0 if sample.scaled_afterwards else 1.0)


def _is_well_determined(sample: Problem, rough: SolverResult) -> bool:
    """Whether the curvature is much the same three errors away. For a weak peak it is not, and the
    sample may have fitted its own noise.
    """
    assert rough.inverse is not None
    k = len(sample.free)
    errors = np.sqrt(2 * _unit(sample, rough) * rough.inverse.diagonal())
    here = rough.quadratic.diagonal
    for sign in (-3, 3):
        point = rough.point.copy()
        point[:k] += sign * np.copysign(errors, point[:k])
        there = sample.quadratic(sample.bounds.clip(point)).diagonal
        if not ((there < 2 * here) & (here < 2 * there)).all():
            return False
    return True


def _subsampled(problem: Problem, start: Floats, stride: int, phase: float) -> Problem | None:
    parts = [
        part.subsampled(sample_rows(part.size, stride, phase)) if part.size else part
        for part in problem.parts
    ]
    kept = [part for part in parts if part is not None]
    if len(kept) < len(parts):
        return None
    subsampled = Problem(replace(problem.setup, cost=Sum(*kept)), problem.values(start))
    return subsampled if subsampled.is_opaque == problem.is_opaque else None
