"""Errors and intervals for a fit whose jumps have been scanned."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
lazy from scipy import special

from talweg.arrays import Floats
from talweg.fitting.confidence import critical_value
from talweg.fitting.covariance import ParameterCovariance
from talweg.fitting.estimate import Estimate, Note
from talweg.fitting.jumps.positions import Positions
from talweg.fitting.jumps.scan import Scan
from talweg.fitting.solution import SolverResult
from talweg.problem.problem import Problem

_DRAWS, _RESOLVED = 2**14, 3.3  # they leave 16 beyond so many standard deviations
# A choice: the share of a variance from which on the jumps decide an interval.
_NOTABLE = 0.1


@dataclass(frozen=True)
class Jumps:
    """The scans of a fit's jumps, from which its errors and intervals follow by Monte Carlo."""

    held: Estimate
    """The fit of the other parameters, with the jumps in their places."""
    positions: Positions
    scans: list[Scan]
    point: Floats
    unit: float

    @property
    def names(self) -> tuple[str, ...]:
        """The free parameters that move a jump."""
        moving = self.positions.jacobian.any(axis=0)
        return tuple(np.array(self.positions.problem.free)[moving].tolist())

    def _shifts(self, scan: Scan, positions: Floats) -> Floats:
        """How the free parameters differ from their estimates if a jump lies elsewhere."""
        here = self.positions.at(self.point)[[each is scan for each in self.scans]]
        shifts = scan.points_at(positions) - scan.points_at(here)
        return shifts[:, : len(self.positions.along)]

    @cached_property
    def _draws(self) -> list[Floats]:
        """Draws of each jump's position, evenly spaced in probability and shuffled."""
        random, shares = np.random.default_rng(0), (np.arange(_DRAWS) + 0.5) / _DRAWS
        return [scan.quantiles(random.permutation(shares)) for scan in self.scans]

    @cached_property
    def _between(self) -> Floats:
        """What the jumps add to the covariance: the mean square shift, which holds any bias."""
        shifts = np.sum(list(map(self._shifts, self.scans, self._draws)), axis=0)
        return shifts.T @ shifts / _DRAWS  # type: ignore[no-any-return]

    def estimate(
        self, problem: Problem, descent: SolverResult, notes: tuple[Note, ...]
    ) -> Estimate:
        """The covariance is that with the jumps held, and what their positions add to it."""
        inner, along, between = self.held.free_covariance, self.positions.along, self._between
        covariance = ParameterCovariance(
            along @ inner.matrix @ along.T + between,
            along @ inner.curvature_matrix @ along.T + between / self.unit,
        )
        if inner.null_space is not None and inner.scales is not None:
            lengths = np.ones(len(along))
            lengths[self.positions.others] = inner.scales
            covariance = replace(
                covariance,
                null_space=along @ inner.null_space,
                scales=lengths,
                precision=inner.precision,
            )
        message = (
            f"A jump of the model moves with {', '.join(self.names)}, so the error and the "
            "interval come from a scan of its position among the data, and not from a curvature."
        )
        notes = (*notes, *self.held.notes, Note("jump", self.names, message))
        ndf, variance = self.held.ndf - len(self.scans), self.held.variance
        return Estimate(problem, descent, covariance, ndf, variance, notes)

    def _variance_when_held(self, j: int) -> float:
        row = self.positions.along[j]
        return float(row @ self.held.free_covariance.matrix @ row)

    def decides(self, name: str) -> bool:
        """Whether a parameter's interval must come from the scans, and not from `held`."""
        j = self.positions.problem.free.index(name)
        return name in self.names or self._between[j, j] > _NOTABLE * self._variance_when_held(j)

    def interval(self, name: str, cl: float) -> tuple[float, float]:
        """The shortest interval of probability ``cl``, widened over stretches of level cost."""
        problem = self.positions.problem
        j = problem.free.index(name)
        if not math.isfinite(self.held.errors[name]):
            return problem.bounds.of(j)
        smooth = np.random.default_rng(1).normal(0, self._variance_when_held(j) ** 0.5, _DRAWS)
        draws, lows, highs = smooth.copy(), smooth.copy(), smooth.copy()
        open_ends = [0.0]
        for i, (scan, positions) in enumerate(zip(self.scans, self._draws, strict=True)):
            draws += self._shifts(scan, positions)[:, j]
            sides = [self._shifts(scan, side)[:, j] for side in scan.level_stretches(positions)]
            lows, highs = lows + np.minimum(*sides), highs + np.maximum(*sides)
            # Past the data or the range, a jump has no effect and so no end.
            if j == self.positions.pivots[i]:
                ends = scan.positions[[0, -1]][
                    scan.delta_chi2s[[0, -1]] < critical_value(cl, 2, None)
                ]
                open_ends += [
                    math.copysign(math.inf, each) for each in self._shifts(scan, ends)[:, j]
                ]
        order, count = np.argsort(draws), min(math.ceil(cl * _DRAWS), _DRAWS - 1)
        first = int(np.argmin(draws[order[count:]] - draws[order[:-count]]))
        inside = order[first : first + count + 1]
        shifts = min(lows[inside].min(), *open_ends), max(highs[inside].max(), *open_ends)
        low, high = np.clip(self.point[j] + np.array(shifts), *problem.bounds.of(j)).tolist()
        return low, high

    def statistic(self, name: str, value: float, delta_chi2: float) -> float:
        """The z^2 of a normal variable, at the level whose interval just reaches a value.

        Beyond what the draws resolve, the profile's rise counts as a chi2 of two, which it is for
        the end of a distribution.
        """

        def holds(z: float) -> bool:
            low, high = self.interval(name, math.erf(z / math.sqrt(2)))
            return low <= value <= high

        low, high = 0.0, _RESOLVED
        if not holds(high):
            return max(-float(special.ndtri_exp(-delta_chi2 / 2 - math.log(2))), high) ** 2
        for _ in range(10):
            middle = (low + high) / 2
            low, high = (low, middle) if holds(middle) else (middle, high)
        return low**2

    def active(self, problem: Problem, name: str) -> Problem:
        """The problem for the profile of a parameter, with the jumps held that it does not move."""
        jacobian = self.positions.jacobian
        own = jacobian[jacobian[:, problem.free.index(name)] != 0].any(axis=0)
        others = np.flatnonzero(jacobian.any(axis=0) & ~own)
        return problem.within(problem.bounds.fixing(others, self.point[others]))
