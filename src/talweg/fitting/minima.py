"""Compare the local minima of one cost: which is lower, and which are the same fit."""

import math
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from talweg.arrays import Floats
from talweg.fitting.solution import SolverResult
from talweg.problem.problem import Problem

SAME_HEIGHT = 1e-3
"""In chi2: the precision to which minima are compared."""

# A choice, in chi2: by how much an unfinished descent must be lower to outrank a true minimum.
_UNFINISHED = 9.0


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
            return max(problem.measurements - len(problem.free), 1.0) * math.log(
                max(self.found.value, floor)
            )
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
        return math.inf if has_events else round(self.score + _UNFINISHED, 3)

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

    @cached_property
    def predictions(self) -> list[Floats]:
        """The expectation at the points, bins or events of each part that has any."""
        return [
            self.problem.column(each.expected, each.terms[0].axis, self.found.point)
            for each in self.problem.expressions
            if each.expected is not None
        ]

    def is_same_fit(self, other: LocalMinimum) -> bool:
        """Whether a symmetry of the model, such as the sign of a width, joins the two."""
        pairs = zip(self.predictions, other.predictions, strict=True)
        return abs(self.score - other.score) <= SAME_HEIGHT and all(
            abs(ours - theirs).max() <= 0.01 * np.ptp(ours) for ours, theirs in pairs
        )
