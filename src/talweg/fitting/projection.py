"""The inverse of a curvature within the active constraints, by the null-space method.

With the columns of Z spanning the directions that keep the constraints, it is Z (Z'HZ)^-1 Z'
(Nocedal and Wright, Numerical Optimization, section 16.2). Leading axes of all arrays count fits.
"""

from typing import Any, NamedTuple

import numpy as np

from talweg.arrays import Flags, Floats
from talweg.optimize.task import Constraints
from talweg.problem.problem import Evaluate, Problem

# Choices. Constraints whose scaled gradients are this nearly dependent count as one, and a scaled
# curvature below this has too few digits left for an error.
_DEPENDENT, _LEAST_CURVATURE = 1e-7, 1e-6


class TangentSpace(NamedTuple):
    """The directions that keep some constraints, in variables multiplied by ``scales``."""

    scales: Floats
    projector: Floats
    """Z Z', of the shape (k, k)."""
    removed: Any
    """The number of independent constraints."""

    @classmethod
    def of(cls, diagonal: Floats, normals: Floats) -> TangentSpace:
        """For the diagonal of a curvature, and the gradients of m constraints as rows (m, k).

        A row of zeros stands for a constraint that is not active.
        """
        scales = np.sqrt(abs(diagonal))
        if not scales.all():  # a parameter that the data do not see is scaled by its constraints
            seen = abs(normals) / np.where(scales > 0, scales, np.inf)[..., None, :]
            sizes = seen.max(axis=-1, keepdims=True, initial=0)
            ties = (abs(normals) / np.where(sizes > 0, sizes, np.inf)).max(axis=-2, initial=0)
            scales = np.where(scales > 0, scales, np.where(ties > 0, ties, 1.0))
        projector, removed = np.ones_like(scales)[..., None] * np.eye(scales.shape[-1]), 0
        for normal in np.moveaxis(normals, -2, 0) / scales:  # Gram and Schmidt's method
            new = np.einsum("...ij,...j->...i", projector, normal)
            new = np.einsum("...ij,...j->...i", projector, new)  # twice, to mend its rounding
            length = np.linalg.norm(new, axis=-1)
            counts = length > _DEPENDENT * np.linalg.norm(normal, axis=-1)
            new /= np.where(counts, length, np.inf)[..., None]
            projector, removed = projector - new[..., None] * new[..., None, :], removed + counts
        movable = np.linalg.norm(projector, axis=-1) > 1e-14  # others are fixed by the constraints
        return cls(scales, projector * movable[..., None] * movable[..., None, :], removed)

    def inverse_factor(self, curvature: Floats) -> tuple[Floats, Flags]:
        """W with W W' = Z (Z'HZ)^-1 Z', and whether Z'HZ is well conditioned, so that W holds."""
        scales, projector = self.scales[..., None], self.projector
        scaled = curvature / scales / scales.swapaxes(-1, -2)
        reduced = projector @ scaled @ projector + (np.eye(scales.shape[-2]) - projector)
        finite = np.isfinite(reduced).all(axis=(-2, -1), keepdims=True)
        values, vectors = np.linalg.eigh(np.where(finite, reduced, 0.0))
        lengths = np.sqrt(np.maximum(values, _LEAST_CURVATURE))[..., None, :]
        return projector @ vectors / lengths / scales, values[..., 0] > _LEAST_CURVATURE


def linearised(
    problem: Problem,
    constraints: Constraints,
    evaluate: Evaluate,
    points: Floats,
    multipliers: Floats,
) -> tuple[Floats, Floats]:
    """The gradients (m, k) of the active constraints, and what they add to the curvature (k, k).

    Where errors come from the exact Hessian, that of the Lagrangian gives what substituting the
    constraints would. Gauss-Newton leaves out second derivatives, and so also theirs.

    Args:
        multipliers: The μ of the Lagrangian F - Σ μ c.
    """
    m, k, fits = len(constraints.least_multipliers), len(problem.free), points.shape[:-1]
    normals = evaluate(constraints.jacobian, points)[..., m:].reshape(*fits, m, k)
    normals[~((constraints.least_multipliers < 0) | (multipliers > 0))] = 0.0
    if problem.measurements and not problem.two_curvatures:
        return normals, np.zeros((k, k))
    weighted = np.concatenate([points, multipliers], axis=-1)
    return normals, -evaluate(constraints.curvature, weighted).reshape(*fits, k, k)
