"""Tell a minimum in a corner from a solver that is stuck.

A model with ``abs``, ``maximum`` or ``where`` often has its minimum just where a kink passes a data
point. The gradient does not vanish there, so Levenberg-Marquardt stalls.
"""

import numpy as np

from talweg.arrays import Floats
from talweg.fitting.covariance import covariance_at
from talweg.fitting.estimate import Note
from talweg.fitting.local import by_normal_equations, descend
from talweg.fitting.solution import SolverResult
from talweg.optimize import levenberg_marquardt as lm
from talweg.optimize.status import Status
from talweg.problem.problem import Problem

# A corner can leave about one point's share of the gradient. Far beyond that, something else is
# wrong.
_FARTHEST = 3.0
_MOST_RESTARTS = 8


def around_corners(
    problem: Problem, found: SolverResult, notes: tuple[Note, ...]
) -> tuple[SolverResult, tuple[Note, ...]]:
    """Minimise along the corner by holding each parameter in turn, and accept the point if nothing
    is lower.
    """
    for _ in range(_MOST_RESTARTS):
        lower = _lower_point(problem, found)
        if lower is None:
            if (back := _back_from_infinity(problem, found)) is not None:
                return back, notes
            break
        again = descend(problem, lower)
        if again.status == Status.NOT_FINITE:  # an edge, where the cost has a value but no slope
            return found, notes
        found = again
        if found.status != Status.STALLED:
            return found, notes
    else:
        return found, notes
    if not found.distance < _FARTHEST or not _has_room(problem, found):
        return found, notes
    message = (
        "The minimum lies on a kink or in the noise of the model, so the errors are those of the "
        "slopes beside it."
    )
    return found._replace(status=Status.CONVERGED), (*notes, Note("not-smooth", (), message))


def _back_from_infinity(problem: Problem, found: SolverResult) -> SolverResult | None:
    """A lifetime can run so far that its slope is all rounding. Nearer, the cost is as low."""
    point, level = found.point.copy(), found.value + 1e-9 * found.unit
    for j in range(len(problem.free)):
        for _ in range(100):
            nearer = point.copy()
            nearer[j] /= 1e3
            if not (nearer[j] >= max(problem.box[lm.LOWER, j], 1e-300) and nearer[j] < point[j]):
                break
            if not problem.form("value").at(nearer)[0] <= level + found.rounding:
                break
            point = nearer
    if (point == found.point).all():
        return None
    again = descend(problem, point, 1e-3)
    return again if again.converged else None


def _lower_point(problem: Problem, found: SolverResult) -> Floats | None:
    rule = problem.rule(1e-6, 100, 1e-3)
    best, goal = None, found.value - 1e-6 * found.unit
    for j in range(len(problem.free)):
        box = problem.bounds.fixing(j, found.point[j])
        along = by_normal_equations(problem, problem.task(), found.point, rule, box)[0]
        if along.status != Status.NOT_FINITE and along.value < goal:
            best, goal = along.point, along.value
    if best is not None:
        return best
    for point, value in _neighbours(problem, found):
        if value < goal:
            best, goal = point, value
    return best


def _neighbours(
    problem: Problem, found: SolverResult, sizes: tuple[float, ...] = (1.0, 0.1, 0.01)
) -> list[tuple[Floats, float]]:
    """The cost some fractions of a standard deviation away, along each parameter's valley."""
    matrix, k = (
        covariance_at(problem, found._replace(inverse=None)).curvature_matrix,
        len(problem.free),
    )
    errors = np.sqrt(np.diagonal(matrix))
    pairs = []
    for j in np.flatnonzero(errors > 0):
        for size in (*sizes, *np.negative(sizes)):
            point = found.point.copy()
            moved = point[:k] + matrix[j] * (size * found.unit**0.5 / errors[j])
            point[:k] = np.clip(moved, problem.box[lm.LOWER], problem.box[lm.UPPER])
            pairs.append((point, float(problem.form("value").at(point)[0])))
    return pairs


def _has_room(problem: Problem, found: SolverResult) -> bool:
    """The edge of the model's domain stops a solver too, and is no minimum."""
    return all(np.isfinite(value) for _, value in _neighbours(problem, found, (0.01,)))
