"""Many short fits side by side: Levenberg-Marquardt with the linear parameters solved exactly.

This is variable projection (Golub and Pereyra, 1973). Each step is a few NumPy calls for the whole
population, so a search never waits for Numba.
"""

from typing import Any, NamedTuple

import numpy as np

from talweg.arrays import Flags, Floats, Integers
from talweg.starts.batched_objective import BatchedObjective, OpaqueObjective, Quadratics

# Relative to the diagonal: a little above the rounding of the normal equations.
_LEAST_RIDGE = 1e-13
# In squared standard deviations: close enough to compare minima.
_CONVERGED_GAIN = 1e-4
_MOST_COPIES, _MOST_ALIKE = 3, 12  # choices


class Population(NamedTuple):
    """Points (count, k) with their values, and whether each has reached a local minimum."""

    points: Floats
    values: Floats
    converged: Flags

    def best(self, count: int) -> Population:
        order = np.argsort(self.values, kind="stable")[:count]
        return Population(*(array[order[np.isfinite(self.values[order])]] for array in self))  # type: ignore[arg-type]

    def varied(self, slack: float) -> Population:
        """Keep few copies of each minimum of a sorted population, so that others stay in it.

        Points whose values differ by less than ``slack`` may be one fit written in several ways.
        """
        points = self.points
        level = np.tril(self.values[:, None] - self.values < slack, -1)
        copies = level & (abs(points[:, None] - points) <= 0.01 * abs(points)).all(axis=2)
        kept = copies.sum(axis=1) < _MOST_COPIES
        kept &= (level & kept).sum(axis=1) < _MOST_ALIKE
        return Population(points[kept], self.values[kept], self.converged[kept])

    def joined(self, other: Population) -> Population:
        return Population(*map(np.concatenate, zip(self, other, strict=True)))  # type: ignore[arg-type]


def _step(
    objective: BatchedObjective, points: Floats, at: Quadratics, movable: Integers, ridge: Floats
) -> tuple[Floats, Floats]:
    """The points after a damped Newton step in some parameters, and the gains that it predicts.

    A parameter that would cross its bound stops on it, and the others are solved again.
    """
    curvatures = at.curvatures.take(movable, 1).take(movable, 2)
    lengths = np.sqrt(abs(curvatures.diagonal(0, 1, 2)))
    active = lengths < 1e-150
    lengths[active] = 1.0
    matrix = curvatures / lengths[:, :, None] / lengths[:, None, :]
    if not objective.problem.only_squares:  # a Hessian need not be positive
        roots, vectors = np.linalg.eigh(np.clip(matrix, -1e6, 1e6))
        matrix = (vectors * abs(roots)[:, None, :]) @ vectors.transpose(0, 2, 1)
    downhill, start = -at.gradients.take(movable, 1) / lengths, points.take(movable, 1)
    identity = np.eye(len(movable))
    step: Any = np.zeros(start.shape)
    damped = matrix + identity * (ridge + _LEAST_RIDGE)[..., None]
    lower, upper = objective.bounds.lower[movable], objective.bounds.upper[movable]
    if bounded := bool(objective.problem.setup.bounds):
        active |= np.where(downhill < 0, start <= lower, start >= upper)
    for _ in range(3):
        system, right = damped, downhill
        if active.any():
            system, right = (
                np.where(active[..., None], identity, damped),
                np.where(active, step, right),
            )
        try:
            step = np.linalg.solve(system, right[..., None])[..., 0]
        except np.linalg.LinAlgError:
            step = (np.linalg.pinv(system) @ right[..., None])[..., 0]
        ends = target = start + step / lengths
        if not (bounded and (crossed := (target < lower) | (target > upper)).any()):
            break
        ends, active = target.clip(lower, upper), active | crossed
        step = (ends - start) * lengths
    moved, step = points.copy(), (ends - start) * lengths
    moved[:, movable] = np.where(np.isfinite(ends), ends, start)
    return moved, (step * (downhill - 0.5 * (matrix @ step[..., None])[..., 0])).sum(axis=1)


def projected(
    objective: BatchedObjective, points: Floats, afresh: bool = True
) -> tuple[Floats, Floats]:
    """The points with their best linear parameters, and the values there.

    Unless they are solved ``afresh``, they must be nearly right, and the values are estimates.
    """
    linear, none = objective.linear, np.zeros(1)
    if not len(linear):
        return points, objective.values(points)
    if afresh:
        points = points.copy()
        points[:, linear] = objective.bounds.clip(np.zeros(objective.count))[linear]
    quadratics_at = objective.along_linear(points)
    quadratics = quadratics_at(points)
    points, gains = _step(objective, points, quadratics, linear, none)
    if not afresh:
        return points, quadratics.values - gains
    # The predicted value cancels where y has a large offset, so take the real one and refine.
    quadratics = quadratics_at(points)
    refined, gains = _step(objective, points, quadratics, linear, none)
    return refined, quadratics.values - np.clip(np.nan_to_num(gains), 0.0, 0.99 * quadratics.values)


def descended(
    objective: BatchedObjective, points: Floats, iterations: int, best: float = np.inf
) -> Population:
    """Levenberg-Marquardt from each point. One too slow to near the ``best`` value is given up."""
    points, everything = points.copy(), np.arange(objective.count)
    quadratics = objective.quadratics(points)
    values, converged = quadratics.values, np.zeros(len(points), bool)
    damped = np.ones(objective.count)
    damped[objective.linear] = 0.0
    damping, pace = np.full(len(points), 1e-2), np.full(len(points), np.inf)
    active = np.flatnonzero(np.isfinite(values))
    for left in range(iterations, 0, -1):
        if not len(active) or objective.budget.is_spent:
            break
        here, before = quadratics.rows(active), points[active]
        trial, gains = _step(objective, before, here, everything, damping[active, None] * damped)
        if isinstance(objective, OpaqueObjective):  # a wild rate can keep an ODE solver for hours
            limit = np.where((before == 0) | (damped == 0), np.inf, 5 * abs(before))
            trial = np.clip(trial, before - limit, before + limit)
        if len(objective.linear):
            trial = projected(objective, trial, afresh=False)[0]
        there = objective.quadratics(trial)
        actual = here.values - there.values
        better = actual > 0
        moved = active[better]
        points[moved] = trial[better]
        for kept, new in zip(quadratics, there, strict=True):
            kept[moved] = new[better]

        unit = objective.unit(values[active])
        small = ~(np.maximum(gains, actual) > _CONVERGED_GAIN * unit)
        arrived = small & (damping[active] < 1e-5)
        converged[active] = arrived
        eased = np.where(small, 1e-4, np.where(actual > 0.5 * gains, 0.1, 0.7))
        stuck = small & ~better & (damping[active] > 1.0)
        damping[active] *= np.where(better | small, eased, np.where(damping[active] < 1e-6, 100, 8))
        pace[moved] = np.where(np.isinf(pace[moved]), 0.0, 0.6 * pace[moved]) + actual[better]
        leader = min(best, values.min())
        behind = values[active] - leader - 10 * objective.unit(np.array(leader))
        hopeless = (behind > left * pace[active]) & (iterations - left >= 5)
        active = active[~(arrived | stuck | hopeless)]
    return Population(points, values, converged)
