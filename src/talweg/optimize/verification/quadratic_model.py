"""A quadratic model of a function that may be flat or curved the wrong way."""

from dataclasses import dataclass

import numpy as np

from talweg.arrays import Floats
from talweg.optimize.newton_step import hessian_at, new_system, predict_active_set
from talweg.optimize.state import new_state
from talweg.optimize.task import DENSE_LIMIT
from talweg.optimize.vectors import EPSILON
from talweg.optimize.verification.neighbourhood import Neighbourhood

# A choice: in a Hessian scaled to a unit diagonal, a direction below this is a valley's floor.
_FLAT = 1e-5


@dataclass(frozen=True)
class QuadraticModel:
    """What the derivatives at a point say about where a lower one may be."""

    step: Floats
    """Newton's, in the directions of positive curvature."""
    directions: Floats
    """(n, d): principal directions, those of least curvature first."""
    valleys: int
    """How many of them have so little curvature that they may follow a curved valley."""
    across: Floats
    """(d, n - valleys): S such that -S Sᵀ g is Newton's step in all the other directions."""
    diagonal: Floats
    """Of the Hessian, in size; zero where it is not known."""


def quadratic_model(around: Neighbourhood) -> QuadraticModel:
    """From the eigenvectors of the Hessian, unless there are too many variables."""
    return _dense(around) if around.x.size <= DENSE_LIMIT else _matrix_free(around)


def _dense(around: Neighbourhood) -> QuadraticModel:
    d, task = around.x.size, around.task
    state, system = new_state(around.x, np.ones(d), task), new_system(d)
    hessian_at(task.objective, state, system)
    around.evaluations += 1
    predict_active_set(state, system)
    gradient, hessian = system.gradient, system.hessian
    free = (system.free != 0) & np.isfinite(gradient) & np.isfinite(hessian.diagonal())
    hessian = np.nan_to_num(hessian, nan=0, posinf=0, neginf=0)
    diagonal = np.abs(hessian.diagonal())
    # A variable with little curvature of its own is scaled by the others', or else by its size.
    terms = (np.abs(hessian) @ around.size * around.size)[free]
    weights = np.maximum(diagonal, 1e-4 * terms.max(initial=0) / around.size**2)
    scale = np.where(weights > 1e-290, np.maximum(weights, 1e-290) ** -0.5, around.size)[free]
    curvatures, vectors = np.linalg.eigh(hessian[np.ix_(free, free)] * scale * scale[:, None])
    directions = np.zeros((curvatures.size, d))
    directions[:, free] = vectors.T * scale
    convex = curvatures > 1e3 * EPSILON
    lengths = -directions[convex][:, free] @ gradient[free] / curvatures[convex]
    # Scaling hides a variable that has no curvature but for the error of its differences.
    relative = curvatures / np.max(np.abs(directions) / around.size, axis=1) ** 2
    curved = (curvatures > _FLAT) & (relative > _FLAT * relative.max(initial=0))
    return QuadraticModel(
        step=lengths @ directions[convex] + system.to_bound,
        directions=directions[np.argsort(curved, kind="stable")],
        valleys=int(np.count_nonzero(~curved)),
        across=directions[curved].T / np.sqrt(curvatures[curved]),
        diagonal=diagonal,
    )


def _matrix_free(around: Neighbourhood) -> QuadraticModel:
    """The model from a few hundred gradients, in memory proportional to d.

    Conjugate gradients on differences of the gradient give Newton's step. A second run from a
    random vector meets the negative curvature that the gradient's own subspace may hide.
    """
    x, task = around.x, around.task
    gradient = around.gradient_at(x)
    free = task.clip(x - np.sign(gradient) * around.size) != x
    free |= (gradient == 0) & (task.lower < task.upper)
    downhill = np.where(free, -gradient, 0.0)
    step, flattest = _conjugate_gradients(
        around, gradient, downhill, free, 500 if task.exact else 30
    )
    random = free * around.generator.standard_normal(x.size)
    _, hidden = _conjugate_gradients(around, gradient, random, free, 100 if task.exact else 10)
    return QuadraticModel(
        step=task.clip(x + step) - x,
        directions=np.array([hidden, flattest, downhill]),
        valleys=0,
        across=np.zeros((x.size, 0)),
        diagonal=np.zeros(x.size),
    )


def _conjugate_gradients(
    around: Neighbourhood, gradient: Floats, right: Floats, free: Floats, limit: int
) -> tuple[Floats, Floats]:
    """An approximation to H⁻¹ right, and the direction of least curvature met on the way."""
    solution, residual, direction = np.zeros(right.size), right, right
    flattest, least = right, np.inf
    for _ in range(limit):
        squared = residual @ residual
        if not squared > 1e-10 * (right @ right):
            break
        shift = 1e-6 / np.max(np.abs(direction) / around.size)
        product = np.where(free, around.gradient_at(around.x + shift * direction) - gradient, 0.0)
        product /= shift
        curvature = float(direction @ product)
        if (quotient := float(curvature / (direction @ direction))) < least:
            flattest, least = direction, quotient
        if not curvature > 0:
            break
        solution = solution + squared / curvature * direction
        residual = residual - squared / curvature * product
        direction = residual + (residual @ residual) / squared * direction
    return solution, flattest
