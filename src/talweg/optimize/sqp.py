"""Steps of sequential quadratic programming, which finish what the method of multipliers begins.

Its outer iterations gain a digit or two each, and fewer where constraints are nearly parallel. Once
one has shown the active set, Newton's method on the Karush–Kuhn–Tucker conditions gains all the
rest (Nocedal and Wright, Numerical Optimization, section 18.1).
"""

import numpy as np

from talweg.arrays import Floats
from talweg.optimize.augmented import Terms
from talweg.optimize.newton_step import new_system
from talweg.optimize.task import Task

# Choices: the most steps, how much they must shrink to be believed, and a step that is rounding.
_STEPS = 20
_SHRUNK = 1e-3
_NEGLIGIBLE = 1e-12


def newton_kkt(augmented: Task, terms: Terms, least_multipliers: Floats, x: Floats) -> None:
    """Move x and the multipliers in place, or leave them if the steps do not converge."""
    system, multipliers = new_system(x.size), terms.multipliers
    augmented.objective.hessian(x, system.buffer)
    active = np.flatnonzero((least_multipliers < 0) | (multipliers > 0))
    free = np.flatnonzero((augmented.lower < x) & (x < augmented.upper))
    inverse = _inverse(system.hessian[free][:, free], terms.jacobian[active][:, free])
    if inverse is None:
        return
    point, before, size = x.copy(), multipliers.copy(), augmented.size(x)[free]
    first = last = np.inf
    for _ in range(_STEPS):
        step = inverse @ np.concatenate([system.gradient[free], terms.values[active]])
        length = np.abs(step[: free.size] / size).max()
        if not length < 0.7 * last:
            break
        point[free] -= step[: free.size]
        multipliers[active] += step[free.size :]
        if (multipliers < least_multipliers).any() or (point != augmented.clip(point)).any():
            last = np.inf
            break
        first, last = length if first == np.inf else first, length
        if length < min(_NEGLIGIBLE, _SHRUNK * first):
            break
        augmented.objective.gradient(point, system.buffer)
    if last < _SHRUNK * first and last < np.inf and augmented.value(point) < np.inf:
        x[:] = point
    else:
        multipliers[:] = before


def _inverse(hessian: Floats, jacobian: Floats) -> Floats | None:
    """Of [[H, Jᵀ], [J, 0]], scaled so that its rank does not depend on any units."""
    k, columns = len(hessian), hessian.diagonal() ** -0.5
    scale = np.concatenate([columns, 1 / np.abs(jacobian * columns).sum(axis=1)])
    matrix = np.zeros((scale.size, scale.size))
    matrix[:k, :k], matrix[k:, :k], matrix[:k, k:] = hessian, jacobian, jacobian.T
    matrix *= scale * scale[:, None]
    if not (k and np.isfinite(matrix).all()):
        return None
    values, vectors = np.linalg.eigh(matrix)
    kept = np.abs(values) > 1e-12
    directions = vectors[:, kept] * scale[:, None]
    inverse: Floats = directions / values[kept] @ directions.T
    return inverse
