"""Compare the local minima of one cost: which is lower, and which are the same fit."""

import math
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from talweg.arrays import Floats
from talweg.fitting.solution import SolverResult
from talweg.problem.problem import Problem
from talweg.problem.setup import Setup
from talweg.starts.structure import may_repeat

SAME_HEIGHT = 1e-3
"""In chi2: the precision to which minima are compared."""

# Choices, in chi2: how far the predictions of aliases may differ, since each weights the points in
# its own way, and by how much a faster alias, or an unfinished descent, must be better to win.
_ALIKE, _SIGNIFICANT = 25.0, 9.0


def has_x_errors(setup: Setup) -> bool:
    return any(part.noise and part.noise.xerr for part in setup.cost.parts)


@dataclass(frozen=True)
class LocalMinimum:
    """Where one descent on the real cost has ended."""

    problem: Problem
    found: SolverResult
    is_second_solution: bool = False
    """Whether it gives the curve of the best minimum with other numbers."""

    @property
    def values(self) -> dict[str, float]:
        return dict(zip(self.problem.free, self.found.point.tolist(), strict=False))

    @cached_property
    def score(self) -> float:
        """-2 ln L, with the terms that a descent leaves out: ln det V, and ln of each scatter."""
        problem, point = self.problem, self.found.point
        if problem.scaled_afterwards:
            floor = 100 * self.found.rounding + 1e-300
            return self._ndf * math.log(max(self.found.value, floor))
        scatters = sum(
            2 * each.measurements * math.log(problem.column(each.scatter, 0, point)[0])
            for each in problem.expressions
            if each.scatter is not None
        )
        return self.found.value + scatters + self.log_determinant

    @property
    def rank(self) -> float:
        """The score, with a handicap if the descent did not converge.

        Then events have none at all, since a peak can shrink onto one of them without limit.
        """
        if self.found.converged:
            return round(self.score + 2 * SAME_HEIGHT * self.is_second_solution, 3)
        has_events = any(part.event_list for part in self.problem.parts)
        return math.inf if has_events else round(self.score + _SIGNIFICANT, 3)

    @cached_property
    def log_determinant(self) -> float:
        """ln det V of the data whose covariance follows the model, by x errors or relative ones.

        Without it a curve could make chi2 as small as it likes by being steep.
        """
        problem, total = self.problem, 0.0
        for part, each in zip(problem.parts, problem.expressions, strict=True):
            if each.noise:
                rows = partial(problem.column, axis=each.terms[0].axis, point=self.found.point)
                total += part.log_determinant(each, rows)
        return total

    @property
    def _ndf(self) -> float:
        return max(self.problem.measurements - len(self.problem.free), 1.0)

    @cached_property
    def predictions(self) -> list[Floats]:
        """The expectation at the points, bins or events of each part that has any."""
        return [
            self.problem.column(each.expected, each.terms[0].axis, self.found.point)
            for each in self.problem.expressions
            if each.expected is not None
        ]

    def is_same_fit(self, other: "LocalMinimum") -> bool:
        """Whether a symmetry of the model, such as the sign of a width, joins the two."""
        pairs = zip(self.predictions, other.predictions, strict=True)
        return abs(self.score - other.score) <= SAME_HEIGHT and all(
            abs(ours - theirs).max() <= 0.01 * np.ptp(ours) for ours, theirs in pairs
        )

    def is_alias_of(self, other: "LocalMinimum") -> bool:
        """Whether both are waves through the same points, which only x errors tell apart."""
        problem, point = self.problem, self.found.point
        if not has_x_errors(problem.setup) or not may_repeat(problem):
            return False
        distance = 0.0
        compared = (each for each in problem.expressions if each.expected is not None)
        for each, ours, theirs in zip(compared, self.predictions, other.predictions, strict=True):
            if "y" in each.observed:
                misses = problem.column(each.observed["y"], each.terms[0].axis, point) - ours
                distance += np.sum((ours - theirs) ** 2) / (np.mean(misses**2) + 1e-300)
        return distance < _ALIKE

    def gives_way_to(self, other: "LocalMinimum") -> bool:
        """Whether the other is a slower alias, and this one is not significantly better.

        Each may rescale the uncertainties for that test. Otherwise a yerr that is too small would
        favour whichever alias has the slope to make up for it.
        """
        if not (
            other.found.converged and other.log_determinant < self.log_determinant - SAME_HEIGHT
        ):
            return False
        ratio = max(other.found.value, 1e-300) / max(self.found.value, 1e-300)
        gain = self._ndf * math.log(ratio) + other.log_determinant - self.log_determinant
        return gain < _SIGNIFICANT and self.is_alias_of(other)
