"""A finished fit, and the numbers that follow from it at once."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from talweg.arrays import Flags, Floats
from talweg.fitting.conclusion import conclude, moved_to_zero, values_and_gradients
from talweg.fitting.covariance import ParameterCovariance, covariance_at, nothing_known
from talweg.fitting.solution import TOLERANCE, SolverResult
from talweg.problem.problem import Problem, evaluate_once


@dataclass(frozen=True)
class Note:
    """A finding about a fit. With ``warns``, some returned number must not be trusted."""

    kind: str
    parameters: tuple[str, ...]
    message: str
    warns: bool = False


_ON_EDGE = Note(
    "at-bound",
    (),
    "The fit ends where the model is about to go negative, which acts as a bound. Quote intervals "
    "and not errors, or bound the parameters.",
)


@dataclass
class Estimate:
    """A minimum with its covariance."""

    problem: Problem
    solution: SolverResult
    free_covariance: ParameterCovariance
    ndf: float
    """Measurements less the parameters that they determine."""
    variance: float | None
    """Of one point, if the covariance was scaled by the scatter of the residuals."""
    notes: tuple[Note, ...] = ()
    """What was found on the way to the minimum."""
    values: dict[str, float] = field(init=False)
    errors: dict[str, float] = field(init=False)
    witnesses: Sequence[Callable[[], bool]] = ()
    """For each opaque function, whether it still does what it did."""
    other_minima: Sequence[tuple[Problem, SolverResult]] = ()
    """Those that a search came upon on the way to this one."""
    memo: dict[Hashable, Any] = field(init=False, default_factory=dict)
    """What is known of its confidence regions, which intervals, profiles and contours share."""

    def __post_init__(self) -> None:
        problem, free_covariance = self.problem, self.free_covariance
        self.values, names = problem.values(self.solution.point), problem.setup.names
        if problem.is_opaque and not self.witnesses:
            self.witnesses = [each.witness() for each in problem.opaque_functions()]
        if free_covariance.null_space is not None or problem.setup.tied:
            self.errors = dict(
                zip(names, free_covariance.errors(self.gradients).tolist(), strict=True)
            )
        else:
            self.errors, variance = dict.fromkeys(names, 0.0), free_covariance.matrix.item
            for j, name in enumerate(problem.free):
                self.errors[name] = math.sqrt(variance(j, j))

    @classmethod
    def at(cls, problem: Problem, solution: SolverResult, notes: tuple[Note, ...] = ()) -> Estimate:
        if solution.jumps:
            return solution.jumps.estimate(problem, solution, notes)  # type: ignore[no-any-return]
        k, smooth = len(problem.free), problem
        if problem.setup.bounds and solution.inverse is not None:
            solution = _on_bounds(problem, solution)
        if problem.is_plain and solution.inverse is not None and not problem.scaled_afterwards:
            matrix = solution.inverse + solution.inverse  # all that `conclude` would come to
            covariance, ndf = ParameterCovariance(matrix, matrix), problem.measurements - k
            return cls(problem, solution, covariance, ndf, None, notes)
        if not k:
            plain = ParameterCovariance(np.zeros((0, 0)), np.zeros((0, 0)))
        elif problem.two_curvatures and problem.is_on_wall(solution.point):
            point, value = moved_to_zero(problem, evaluate_once, solution.point, solution.value)
            solution = solution._replace(
                point=point, quadratic=solution.quadratic.with_value(value)
            )
            smooth = problem.without_wall(point)
            plain = covariance_at(smooth, solution._replace(inverse=None))  # as on a bound
            notes = (*notes, _ON_EDGE) if _ON_EDGE not in notes else notes
        else:
            plain = covariance_at(problem, solution)
        free_covariance, ndf, variance = conclude(
            smooth, evaluate_once, solution.point, solution.value, plain
        )
        if variance is not None:
            variance = float(variance) if ndf > 0 else math.inf
        is_plain = solution.inverse is not None and ndf > 0 and not problem.sandwiched
        if not (is_plain or np.isfinite(free_covariance.matrix).all()):
            free_covariance = nothing_known(k)
        return cls(problem, solution, free_covariance, ndf, variance, notes)

    @property
    def released(self) -> Estimate:
        """With the errors that a profile goes by: it can leave an active inequality."""
        return (
            self
            if self.free_covariance.released is None
            else replace(self, free_covariance=self.free_covariance.released)
        )

    @property
    def point(self) -> Floats:
        return self.solution.point

    @property
    def multipliers(self) -> Floats:
        found = self.solution.multipliers
        return np.zeros(len(self.problem.conditions)) if found is None else found.copy()

    @cached_property
    def gradients(self) -> Floats:
        """Of every parameter by the free ones."""
        problem, k = self.problem, len(self.problem.free)
        names = problem.setup.names
        if problem.setup.tied and k:
            return values_and_gradients(problem, evaluate_once, self.point, names)[1]
        return np.eye(len(names))[:, [names.index(name) for name in problem.free]]

    @cached_property
    def covariance(self) -> Floats:
        """Of all parameters. An undetermined one has infinite variance, and NaN beside it."""
        covariance = self.gradients @ self.free_covariance.matrix @ self.gradients.T
        covariance = (covariance + covariance.T) / 2
        lost = np.flatnonzero(self.free_covariance.undetermined(self.gradients))
        covariance[lost, :] = covariance[:, lost] = np.nan
        covariance[lost, lost] = np.inf
        covariance.setflags(write=False)
        return covariance

    @property
    def at_bound(self) -> Flags:
        """For each free parameter."""
        return self.problem.bounds.active(self.point)

    @property
    def is_exact(self) -> bool:
        """Whether the residuals are no more than rounding, as for data without noise."""
        return self.problem.only_squares and self.solution.value <= 100 * self.solution.rounding


def _on_bounds(problem: Problem, solution: SolverResult) -> SolverResult:
    """Put a parameter on its bound if the minimum lies there to within the solver's tolerance.

    Where the cost has no slope on the bound, the solver stops a rounding error short of it.
    """
    assert solution.inverse is not None
    lower, upper, _ = problem.bounds
    variances, limit = (
        solution.inverse.diagonal().tolist(),
        TOLERANCE**2 * solution.unit,
    )
    rows = zip(solution.point.tolist(), lower.tolist(), upper.tolist(), variances, strict=False)
    for j, (value, low, high, variance) in enumerate(rows):
        bound = low if value - low < high - value else high
        if 0 < (value - bound) * (value - bound) < limit * variance:
            point = solution.point.copy()
            point[j] = bound
            # On a plateau the variance is vast, and the model on the bound is quite another.
            there, here = (problem.quadratic(at).diagonal[j] for at in (point, solution.point))
            if math.isclose(there, here, rel_tol=1e-3):
                solution = solution._replace(point=point)
    return solution
