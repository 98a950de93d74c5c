"""Finish a fit in which Levenberg-Marquardt has stalled, as it does at a minimum on a kink.

A model with ``abs``, ``maximum`` or ``where`` often has its minimum just where a kink passes a data
point. If one parameter places the kink, the cost is smooth in the others once that one is fixed.
Any other kink is left to a general minimiser, which also verifies the minimum.
"""

import numpy as np

from talweg.arrays import Floats
from talweg.fitting.covariance import covariance_at
from talweg.fitting.estimate import Note
from talweg.fitting.local import descend, is_on_kink
from talweg.fitting.solution import SolverResult
from talweg.fitting.solvers import by_normal_equations
from talweg.kernel import switch
from talweg.optimize.status import Status
from talweg.problem.problem import Problem
lazy from talweg.fitting.general import minimised
lazy from talweg.optimize.methods import auto

# Choices, the first two in standard deviations. A kink leaves about one point's share of the
# gradient, and far beyond that something else is wrong.
_TOLERANCE, _FARTHEST = 1e-3, 3.0
_MOST_RESTARTS, _MOST_ITERATIONS = 8, 500

_NOTE = Note(
    "not-smooth",
    (),
    "The minimum lies on a kink or in the noise of the model, so the errors are those of the "
    "slopes beside it.",
)


def around_corners(
    problem: Problem, found: SolverResult, notes: tuple[Note, ...]
) -> tuple[SolverResult, tuple[Note, ...]]:
    """Go on from a stalled result. A minimum that is not smooth adds a note."""
    for _ in range(_MOST_RESTARTS):
        options, goal = (
            problem.solver_options(1e-6, 100, 1e-3),
            found.value - _TOLERANCE**2 * found.unit,
        )
        runs = [
            by_normal_equations(problem, problem.task(), found.point, options, bounds)[0]
            for bounds in map(problem.bounds.fixing, range(len(problem.free)), found.point)
        ]
        ends = [(run.value, run.point) for run in runs if run.status != Status.NOT_FINITE]
        lower = [end for end in ends if end[0] < goal] or [
            end for end in _neighbours(problem, found, (1.0, 0.1, 0.01)) if end[0] < goal
        ]
        if not lower:
            break
        again = descend(problem, min(lower, key=lambda end: end[0])[1])
        if again.status == Status.NOT_FINITE:  # the cost has a value there but no gradient
            return found, notes
        found = again
        if found.status != Status.STALLED:
            return found, notes
    if not lower and (back := _back_from_infinity(problem, found)):
        return back, notes
    if any(run.converged for run in runs) or not is_on_kink(problem, found):
        # The edge of the model's domain stops a solver too, and is no minimum.
        inside = all(np.isfinite(value) for value, _ in _neighbours(problem, found, (0.01,)))
        is_minimum = not lower and found.distance < _FARTHEST and inside
    else:
        found, is_minimum = _by_general_minimiser(problem, found)
    if is_minimum and found.status == Status.STALLED:
        return found._replace(status=Status.CONVERGED), (*notes, _NOTE)
    return found, notes


def _by_general_minimiser(problem: Problem, found: SolverResult) -> tuple[SolverResult, bool]:
    """The result from where that ends, and whether it has verified a minimum."""
    with switch.unhurried():
        outcome, point = minimised(auto.DEFAULT, problem, found.point, _TOLERANCE, _MOST_ITERATIONS)
    return descend(problem, point) if outcome.converged else found, outcome.converged


def _neighbours(
    problem: Problem, found: SolverResult, sizes: tuple[float, ...]
) -> list[tuple[float, Floats]]:
    """The cost and the point at some standard deviations to both sides, along each profile."""
    matrix = covariance_at(problem, found._replace(inverse=None)).curvature_matrix
    errors, lagged = np.sqrt(matrix.diagonal()), len(found.point) - len(matrix)
    steps = np.pad(matrix[errors > 0] / errors[errors > 0, None], ((0, 0), (0, lagged)))
    lengths = found.unit**0.5 * np.array([*sizes, *np.negative(sizes)])
    points = [problem.bounds.clip(found.point + k * step) for step in steps for k in lengths]
    return [(problem.value(point), point) for point in points]


def _back_from_infinity(problem: Problem, found: SolverResult) -> SolverResult | None:
    """Refit from smaller values of equal cost, since far out a gradient can be all rounding."""
    point, level = found.point, found.value + 1e-9 * found.unit + found.rounding
    for j, lower in enumerate(problem.bounds.lower):
        for _ in range(100):
            nearer = point.copy()
            nearer[j] /= 1e3
            if not (max(lower, 1e-300) <= nearer[j] < point[j] and problem.value(nearer) <= level):
                break
            point = nearer
    if point is found.point:
        return None
    again = descend(problem, point, _TOLERANCE)
    return again if again.converged else None
