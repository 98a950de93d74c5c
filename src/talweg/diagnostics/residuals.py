"""What the residuals show beyond their sum: one point far out, or a pattern."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
lazy from scipy.special import stdtr

from talweg.arrays import Floats
from talweg.costs.base import Cost
from talweg.costs.expression import Expression
from talweg.data import inputs
from talweg.fitting.estimate import Estimate, Note
from talweg.fitting.score import scattered
from talweg.inference.tail import chi2_tail
from talweg.problem.jacobian import jacobian
from talweg.problem.problem import Problem

# A choice: each of the two checks flags a correct fit this rarely.
_UNLIKELY = 0.003
_FEWEST_FOR_A_PATTERN = 10
# Beyond this many points each has so little leverage that the Jacobian is not worth its memory.
_MOST_FOR_LEVERAGE = 100_000
# A choice: from this expected count on, a bin's residual is about normal.
_AMPLE_COUNT = 5


def residual_notes(estimate: Estimate) -> Iterator[Note]:
    problem = estimate.problem
    for j, (part, expression) in enumerate(zip(problem.parts, problem.expressions, strict=True)):
        axis = expression.terms[0].axis
        if expression.pulls is None or estimate.is_exact or not estimate.ndf > 1:
            continue
        if not (part.points or part.histogram):
            continue
        pulls = problem.column(expression.pulls, axis, estimate.point)
        if expression.goodness == "robust":
            pulls = np.clip(pulls, -2, 2)
        elif found := _outlier(estimate, part, pulls, j):
            note, pulls = found
            yield note
        yield from _pattern(_in_order(estimate, part, expression, pulls), problem)


def leverages(estimate: Estimate, j: int) -> tuple[Floats, Callable[[int], Floats]]:
    """For the rows of one part: the diagonal of the hat matrix, and what gives one of its rows."""
    problem, covariance = estimate.problem, estimate.free_covariance
    count = problem.graph.lengths[problem.expressions[j].terms[0].axis]
    if count * max(len(problem.free) / 50, 1) ** 2 > _MOST_FOR_LEVERAGE or not problem.free:
        return np.full(count, len(problem.free) / count), lambda _: np.zeros(count)
    if problem.sandwiched or scattered(problem):  # leverage follows the weights that the fit used
        covariance = replace(covariance, matrix=covariance.curvature_matrix, factor=None)
    covariance = covariance.scaled(1 / (estimate.variance or 1.0))
    first = sum(
        problem.graph.lengths[term.axis]
        for each in problem.expressions[:j]
        for term in each.terms
        if term.inner is not None
    )
    columns = jacobian(problem, estimate.point)[:, first : first + count]
    return covariance.errors(
        columns.T
    ) ** 2, lambda row: covariance.matrix @ columns[:, row] @ columns


def _outlier(estimate: Estimate, part: Cost, pulls: Floats, j: int) -> tuple[Note, Floats] | None:
    """The point whose removal would lower chi2 most, if by far, and the residuals without it."""
    count, problem = len(pulls), estimate.problem
    leverage, hat_row = leverages(estimate, j)
    gains = np.where(leverage < 1 - 1e-6, pulls**2 / np.maximum(1 - leverage, 1e-6), 0.0)
    row = int(np.argmax(gains))
    if not gains[row] > 0:
        return None
    # To first order, the fit lets go of that point and predicts it from all the others.
    inflation = 1 / (1 - leverage[row])
    following = hat_row(row) * inflation
    others = pulls + following * pulls[row]
    others[row] = following[row] = 0.0
    from_own = min(inflation - 1, float(following @ following))
    ndf = max(count - float(np.minimum(leverage, 1.0).sum()) - 1, 1.0)
    rest = max(float(others @ others), 1e-16 * gains[row]) / ndf
    # Judged by the scatter of the others, unless given uncertainties agree with that scatter.
    by_scatter = part.scatter_unknown or chi2_tail(rest * ndf, ndf) < _UNLIKELY
    # Only what the point's own data set adds to the variance of that prediction scales with it.
    variance = rest * (1 + from_own) + inflation - 1 - from_own if by_scatter else inflation
    deviation = abs(pulls[row]) * inflation / math.sqrt(max(variance, rest * by_scatter))
    chance, tests = chi2_tail(deviation**2, 1), max(problem.measurements, count)
    if by_scatter and tests * chance <= _UNLIKELY:  # Student's tail is never below the normal one
        chance = 2 * stdtr(ndf, -deviation)
    if tests * chance > _UNLIKELY:
        return None
    mend = ", or use a robust loss" if part.noise else ""
    message = (
        f"{_named(part, row)}{_within(problem.parts, part)} lies {deviation:.1f} standard "
        f"deviations {'above' if pulls[row] > 0 else 'below'} the fit of the others. Check "
        f"it{mend}."
    )
    return Note("outlier", (), message), others


def _named(part: Cost, row: int) -> str:
    if histogram := part.histogram:
        return histogram.described(row)
    points = part.points
    assert points
    half, row = divmod(row, len(points.y))
    point = f"{points.number(row)} ({points.place(row)}, y = {points.y[row]:g})"
    if points.y.dtype.kind == "c":
        return f"The {'imaginary' if half else 'real'} part of point {point}"
    return f"Point {point}"


def _within(parts: tuple[Cost, ...], part: Cost) -> str:
    """Which data set is meant, if there are several."""
    with_data = [each for each in parts if each.size]
    number = next(i for i, each in enumerate(with_data, 1) if each is part)
    return f" of data set {number}" if len(with_data) > 1 else ""


def _in_order(estimate: Estimate, part: Cost, expression: Expression, pulls: Floats) -> Floats:
    """The residuals that can show a pattern, along x."""
    order, axis = np.arange(len(pulls)), expression.terms[0].axis
    if part.points:
        x, *others = inputs.variable_list(part.points.x)
        if others:
            return pulls[:0]
        if expression.true_x is not None:  # the error of the measured x is in the residual too
            x = estimate.problem.column(expression.true_x, axis, estimate.point)
        # The imaginary parts follow the real ones.
        order = order.reshape(-1, len(x))[:, np.argsort(x, kind="stable")].ravel()
    if expression.rates is not None:  # the sign of an empty bin says nothing
        expected = estimate.problem.column(expression.rates, axis, estimate.point)
        order = order[expected[order] > _AMPLE_COUNT]
    return pulls[order]


def _pattern(pulls: Floats, problem: Problem) -> Iterator[Note]:
    """Durbin and Watson's test: neighbours that are alike have small differences."""
    count = len(pulls)
    if count < _FEWEST_FOR_A_PATTERN or not pulls.any():
        return
    steps = np.diff(pulls)
    likeness = 1 - float(steps @ steps) / float(2 * pulls @ pulls)
    # A fitted trend takes some likeness out of pure noise: 1 / n for its slope.
    excess = likeness + (len(problem.free) > 1) / (count - 2)
    tests = sum(part.size >= _FEWEST_FOR_A_PATTERN for part in problem.parts) or 1
    if likeness > 0.05 and tests * chi2_tail(excess**2 * (count + 2), 1) / 2 < _UNLIKELY:
        message = (
            f"The residuals run in a pattern: neighbours are correlated by {likeness:.2f}. Either "
            "the model misses something or the noise is correlated, and the errors are then too "
            "small."
        )
        yield Note("pattern", (), message)
