"""What the residuals show beyond their sum: one point far out, or a pattern."""

import math
from collections.abc import Iterator

import numpy as np

from talweg.arrays import Floats
from talweg.costs import data
from talweg.costs.curve import Curve
from talweg.inference.estimate import Estimate, Note
from talweg.inference.rows import jacobian
from talweg.inference.tail import chi2_tail

# A choice: each of the two checks flags a correct fit this rarely.
_UNLIKELY = 0.003
_FEWEST_FOR_A_PATTERN = 10
# Beyond this many points each has so little leverage that the Jacobian is not worth its memory.
_MOST_FOR_LEVERAGE = 100_000


def residual_notes(estimate: Estimate) -> Iterator[Note]:
    problem, first = estimate.problem, 0
    for part, expression in zip(problem.parts, problem.expressions, strict=True):
        rows = slice(first, first + problem.graph.lengths[expression.terms[0].axis])
        first += sum(
            problem.graph.lengths[term.axis] for term in expression.terms if term.inner is not None
        )
        if expression.pulls is None or estimate.is_exact or not estimate.ndf > 1:
            continue
        pulls = problem.column(expression.pulls, expression.terms[0].axis, estimate.point)
        single = isinstance(part, Curve) and len(pulls) == part.size
        robust = expression.goodness == "robust"
        if single and not robust and (outlier := _outlier(estimate, part, pulls, rows)):  # type: ignore[arg-type]
            yield outlier
            continue
        if isinstance(part, Curve):
            x, *others = data.variable_list(part.points.x)
            if others or not single:
                continue
            pulls = pulls if (x[1:] >= x[:-1]).all() else pulls[np.argsort(x, kind="stable")]
        if expression.goodness == "deviance":  # the sign of an empty bin says nothing
            expected = problem.column(expression.expected, expression.terms[0].axis, estimate.point)  # type: ignore[arg-type]
            pulls = (
                pulls if expected.min() > 5 else pulls[expected > 5] if not single else pulls[:0]
            )
        yield from _pattern(np.clip(pulls, -2, 2) if robust else pulls)


def _outlier(estimate: Estimate, part: Curve, pulls: Floats, rows: slice) -> Note | None:
    """The point whose removal would lower chi2 most, if the rest are then in order."""
    count, leverage = len(pulls), np.zeros(1)
    if count <= _MOST_FOR_LEVERAGE and estimate.problem.free:
        columns = jacobian(estimate.problem, estimate.point)[:, rows]
        leverage = estimate.spread.errors(columns.T) ** 2 / (estimate.variance or 1.0)
    gains = np.where(leverage < 1 - 1e-6, pulls**2 / np.maximum(1 - leverage, 1e-6), 0.0)
    row = int(np.argmax(gains))
    ndf = max(count - (estimate.problem.measurements - estimate.ndf) - 1, 1.0)
    rest = max(float(pulls @ pulls) - gains[row], 1e-16 * gains[row]) / ndf
    if not gains[row] > 0:
        return None
    # Judged by the scatter of the others, unless given uncertainties agree with that scatter.
    by_scatter = part.scatter_unknown or chi2_tail(rest * ndf, ndf) < _UNLIKELY
    deviation = math.sqrt(gains[row] / rest if by_scatter else gains[row])
    chance = chi2_tail(deviation**2, 1)
    if by_scatter and count * chance <= _UNLIKELY:  # Student's tail is never below the normal one
        from scipy.special import stdtr

        chance = 2 * stdtr(ndf, -deviation)
    if count * chance > _UNLIKELY:
        return None
    at = ", ".join(f"{variable[row]:g}" for variable in data.variable_list(part.points.x))
    message = (
        f"Point {part.points.number(row)} (x = {at}, y = {part.points.y[row]:g}) lies "
        f"{deviation:.1f} standard deviations {'above' if pulls[row] > 0 else 'below'} the fit of "
        "the others. Check it, or use a robust loss."
    )
    return Note("outlier", (), message)


def _pattern(pulls: Floats) -> Iterator[Note]:
    """Durbin and Watson's test: neighbours that are alike have small differences."""
    count = len(pulls)
    if count < _FEWEST_FOR_A_PATTERN or not pulls.any():
        return
    steps = np.diff(pulls)
    likeness = 1 - float(steps @ steps) / float(2 * pulls @ pulls)
    if likeness > 0.05 and chi2_tail(likeness**2 * (count + 2), 1) / 2 < _UNLIKELY:
        message = (
            f"The residuals run in a pattern: neighbours are correlated by {likeness:.2f}. Either "
            "the model misses something or the noise is correlated, and the errors are then too "
            "small."
        )
        yield Note("pattern", (), message)
