"""The covariances of a block of constrained fits, within the constraints that are active."""

import numpy as np

from talweg.arrays import Flags, Floats

# Choices. A matrix of worse condition is left to a single fit, which takes it apart with care.
_MOST_INFLATION = 1e6
_INDEPENDENT = 1e-8


def projected_inverses(curvatures: Floats, normals: Floats) -> tuple[Floats, Flags]:
    """Z (Z' H Z)^-1 Z' for each H, where Z spans the directions across all rows of its normals.

    A row of zeros is a constraint that is not active. The flags mark the results that are sound.
    Adding curvature along the normals changes nothing within Z and makes H definite; each normal
    is then conditioned on in turn, as a measurement without error would be.
    """
    k = curvatures.shape[1]
    lengths = np.sqrt(abs(np.diagonal(curvatures, axis1=1, axis2=2)))
    lengths = np.where(lengths > 0, lengths, 1.0)
    units = lengths[:, :, None] * lengths[:, None, :]
    normals = normals / lengths[:, None, :]
    sizes = np.linalg.norm(normals, axis=2, keepdims=True)
    normals /= np.where(sizes > 0, sizes, 1.0)
    stiffened = curvatures / units + k * normals.transpose(0, 2, 1) @ normals
    good = np.isfinite(stiffened).all(axis=(1, 2))
    stiffened[~good] = np.eye(k)
    good &= np.linalg.eigvalsh(stiffened)[:, 0] > 1 / _MOST_INFLATION
    stiffened[~good] = np.eye(k)
    inverses = np.linalg.inv(stiffened)
    for normal, size in zip(normals.transpose(1, 0, 2), sizes[:, :, 0].T, strict=True):
        along = np.einsum("nij,nj->ni", inverses, normal)
        variances = np.einsum("ni,ni->n", along, normal)
        good &= (size == 0) | (variances > _INDEPENDENT)
        along /= np.sqrt(np.where(variances > _INDEPENDENT, variances, np.inf))[:, None]
        inverses -= along[:, :, None] * along[:, None, :]
    free = np.diagonal(inverses, axis1=1, axis2=2) > 1e-12  # others are fixed by the constraints
    return inverses * (free[:, :, None] & free[:, None, :]) / units, good
