"""A quadratic model of a function that may be flat or curved the wrong way."""

from dataclasses import dataclass

import numpy as np

from talweg.arrays import Floats
from talweg.optimize.neighbourhood import Neighbourhood
from talweg.optimize.newton_step import evaluate_hessian, hessian_needs, hold_at_bounds
from talweg.optimize.task import DENSE_LIMIT
from talweg.optimize.vectors import EPSILON
from talweg.optimize.walk import new_walk

# A choice: in a Hessian scaled to a unit diagonal, a direction below this is a valley's floor.
_SOFT = 1e-5


@dataclass(frozen=True)
class LocalModel:
    """What the derivatives at a point say about where a lower one may be."""

    step: Floats
    """Newton's, in the directions whose curvature can be trusted."""
    gain: float
    """What the function falls over that step."""
    directions: Floats
    """Rows that deserve a look: principal directions, the softest first."""
    profilers: int
    """How many of them are so soft that the valley they follow may bend away from them."""
    across: Floats
    """S, such that -S Sᵀ g is Newton's step in all the other directions."""
    diagonal: Floats
    """Of the Hessian, in size; zero where it is not known."""


def local_model(around: Neighbourhood) -> LocalModel:
    return _dense(around) if around.x.size <= DENSE_LIMIT else _matrix_free(around)


def _dense(around: Neighbourhood) -> LocalModel:
    d, task = around.x.size, around.task
    walk = new_walk(around.x, np.ones(d), task, hessian_needs(d))
    evaluate_hessian(task.objective, walk)
    around.evaluations += 1
    hold_at_bounds(walk)
    gradient, hessian = walk.ledger[1 : 1 + d], walk.ledger[1 + d :].reshape(d, d)
    free = (walk.free != 0) & np.isfinite(gradient) & np.isfinite(hessian.diagonal())
    hessian = np.nan_to_num(hessian, nan=0, posinf=0, neginf=0)
    diagonal = np.abs(hessian.diagonal())
    # A variable with little curvature of its own is scaled by the others', or else by its size.
    terms = (np.abs(hessian) @ around.size * around.size)[free]
    weights = np.maximum(diagonal, 1e-4 * terms.max(initial=0) / around.size**2)
    scale = np.where(weights > 1e-290, np.maximum(weights, 1e-290) ** -0.5, around.size)[free]
    curvatures, vectors = np.linalg.eigh(hessian[np.ix_(free, free)] * scale * scale[:, None])
    directions = np.zeros((curvatures.size, d))
    directions[:, free] = vectors.T * scale
    slopes = directions[:, free] @ gradient[free]
    # The error of a curvature goes with the diagonal elements that it is made from.
    made_from = directions**2 @ diagonal
    trusted = curvatures > 1e2 * EPSILON + (1e3 * EPSILON if task.exact else _SOFT) * made_from
    lengths = -slopes[trusted] / curvatures[trusted]
    moved = walk.direction != 0
    gain = -0.5 * lengths @ slopes[trusted] - gradient[moved] @ walk.direction[moved]
    # Scaling hides a variable that has no curvature but for the error of its differences.
    relative = curvatures / np.max(np.abs(directions) / around.size, axis=1) ** 2
    stiff = (curvatures > _SOFT) & (relative > _SOFT * relative.max(initial=0))
    return LocalModel(
        step=lengths @ directions[trusted] + walk.direction,
        gain=float(gain),
        directions=directions[np.argsort(stiff, kind="stable")],
        profilers=int(np.count_nonzero(~stiff)),
        across=directions[stiff].T / np.sqrt(curvatures[stiff]),
        diagonal=diagonal,
    )


def _matrix_free(around: Neighbourhood) -> LocalModel:
    """The same from a few hundred gradients, in memory proportional to d.

    Conjugate gradients on differences of the gradient give Newton's step. A second run from a
    random vector meets the negative curvature that the gradient's own subspace may hide.
    """
    x, task = around.x, around.task
    gradient = around.gradient_at(x)
    free = task.clip(x - np.sign(gradient) * around.size) != x
    free |= (gradient == 0) & (task.lower < task.upper)
    downhill = np.where(free, -gradient, 0.0)
    step, softest = _conjugate_gradients(
        around, gradient, downhill, free, 500 if task.exact else 30
    )
    shaken = free * around.generator.standard_normal(x.size)
    _, hidden = _conjugate_gradients(around, gradient, shaken, free, 100 if task.exact else 10)
    step = task.clip(x + step) - x
    return LocalModel(
        step=step,
        gain=0.5 * float(downhill @ step),
        directions=np.array([hidden, softest, downhill]),
        profilers=0,
        across=np.zeros((x.size, 0)),
        diagonal=np.zeros(x.size),
    )


def _conjugate_gradients(
    around: Neighbourhood, gradient: Floats, right: Floats, free: Floats, limit: int
) -> tuple[Floats, Floats]:
    """An approximation to H⁻¹ right, and the direction of least curvature met on the way."""
    solution, residual, direction = np.zeros(right.size), right, right
    softest, least = right, np.inf
    for _ in range(limit):
        squared = residual @ residual
        if not squared > 1e-10 * (right @ right):
            break
        shift = 1e-6 / np.max(np.abs(direction) / around.size)
        product = np.where(free, around.gradient_at(around.x + shift * direction) - gradient, 0.0)
        product /= shift
        curvature = float(direction @ product)
        if (softness := float(curvature / (direction @ direction))) < least:
            softest, least = direction, softness
        if not curvature > 0:
            break
        solution = solution + squared / curvature * direction
        residual = residual - squared / curvature * product
        direction = residual + (residual @ residual) / squared * direction
    return solution, softest
