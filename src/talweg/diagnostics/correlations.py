"""Name two parameters that are strongly correlated, and the shift of x that would part them."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from talweg.arrays import Floats
from talweg.data import inputs
from talweg.fitting.estimate import Estimate, Note
from talweg.fitting.solvers import by_normal_equations
from talweg.inference.composition import only_variable
from talweg.optimize.damping import FIRST_DAMPING
from talweg.problem.jacobian import jacobian
from talweg.problem.problem import Problem

# A choice: beyond this, each error is over five times what it would be with the other one known.
_STRONG = 0.98
# Beyond this it is over three times, which is worth a note if a shift of x would mend it.
_WORTH_MENDING = 0.95


def correlation(covariance: Floats) -> Floats:
    """The correlation matrix, with 0 for a fixed parameter and NaN for an undetermined one."""
    errors = np.sqrt(np.diagonal(covariance))
    with np.errstate(all="ignore"):
        matrix = np.clip(covariance / errors / errors[:, None], -1.0, 1.0)
    matrix[errors == 0, :] = matrix[:, errors == 0] = 0.0
    np.fill_diagonal(matrix, 1.0)
    matrix.setflags(write=False)
    return matrix


def correlation_notes(estimate: Estimate) -> Iterator[Note]:
    free = estimate.problem.free
    if len(free) < 2 or estimate.free_covariance.null_space is not None or estimate.is_exact:
        return
    matrix = np.triu(correlation(estimate.free_covariance.matrix), 1)
    i, j = map(int, np.unravel_index(np.argmax(abs(matrix)), matrix.shape))
    if not abs(matrix[i, j]) > _WORTH_MENDING:
        return
    if shift := _better_origin(estimate, i, j):
        x, origin, remaining = shift
        mend = (
            f"With {x} {'-' if origin > 0 else '+'} {abs(origin):.12g} in place of {x}, the fit is "
            f"the same and their correlation is {remaining:z.2f}."
        )
    elif abs(matrix[i, j]) > _STRONG:
        mend = "Quote the correlation with their errors."
    else:
        return
    message = (
        f"{free[i]} and {free[j]} are strongly correlated ({matrix[i, j]:.4f}), so knowing one "
        f"would shrink the error of the other. {mend}"
    )
    yield Note("strong-correlation", (free[i], free[j]), message)


def _better_origin(estimate: Estimate, i: int, j: int) -> tuple[str, float, float] | None:
    """The name of x, an origin that decorrelates a pair, and their correlation in a refit there."""
    problem, part = estimate.problem, estimate.problem.parts[0]
    if len(problem.parts) > 1 or not part.points or (x := only_variable(part)) is None:
        return None
    weights = jacobian(problem, estimate.point)[[i, j], : len(x)] ** 2
    if not weights.any(axis=1).all():
        return None
    origin = float(min(weights @ x / weights.sum(axis=1), key=abs))
    origin = round(origin, -math.floor(math.log10(np.ptp(x) / 100)))
    shifted = inputs.map_variables(part.points.x, lambda values: inputs.frozen(values - origin))
    setup = replace(problem.setup, cost=part.replaced(points=replace(part.points, x=shifted)))
    try:
        with np.errstate(all="ignore"):
            other = Problem(setup, estimate.values)
            rule = other.solver_options(1e-3, 100 if len(x) < 40_000 else 15, FIRST_DAMPING)
            rule = rule._replace(damping=0.0) if other.is_linear else rule
            found, _ = by_normal_equations(other, other.task(), other.point(estimate.values), rule)
    except Exception:  # the model does not hold at the shifted x
        return None
    if not found.converged or abs(found.value - estimate.solution.value) > 1e-3 * (
        estimate.variance or 1.0
    ):
        return None
    covariance = Estimate.at(other, found).free_covariance
    remaining = float(correlation(covariance.matrix)[i, j])
    name = next(iter(part.points.x)) if isinstance(part.points.x, dict) else "x"
    return (
        (name, origin, remaining)
        if abs(remaining) < 0.9 and covariance.null_space is None
        else None
    )
