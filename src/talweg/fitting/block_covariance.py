"""The covariance of a global fit, in memory that is linear in the number of data sets."""

from dataclasses import dataclass

import numpy as np

from talweg.arrays import Floats, Integers
from talweg.errors import InputError

MOST_IN_MATRIX = 5000
"""Parameters. Their matrix takes 200 MB."""


@dataclass(frozen=True)
class BlockCovariance:
    """D + F V F' for n parameters, where D is block diagonal and V is small.

    Arrays of ``count`` elements lie end to end among the n, in the order of the blocks' rows.
    """

    blocks: Floats
    """Of D, for each data set and p arrays: (count, p, p). An infinite diagonal is undetermined."""
    firsts: Integers
    """The position (p,) of each array's first element."""
    loadings: Floats
    """F, of the shape (n, r). A row of NaN is undetermined."""
    inner: Floats
    """V, of the shape (r, r)."""

    def diagonal(self) -> Floats:
        variances = np.sum((self.loadings @ self.inner) * self.loadings, axis=1)
        for j, first in enumerate(self.firsts):
            variances[first : first + len(self.blocks)] += self.blocks[:, j, j]
        return np.where(np.isnan(variances), np.inf, np.maximum(variances, 0.0))

    def between(self, places: Integers) -> Floats:
        """The matrix of some parameters. An undetermined one has infinity, and NaN beside it."""
        if len(places) > MOST_IN_MATRIX:
            raise InputError(
                f"The covariance of {len(places):,} parameters would take "
                f"{8e-9 * len(places) ** 2:.1f} GB, and the limit is {MOST_IN_MATRIX:,}. Use "
                'errors, propagate, or covariance_of(["tau", "a[0]"]) for those that you need.'
            )
        rows = self.loadings[places]
        matrix = rows @ self.inner @ rows.T
        arrays = np.searchsorted(self.firsts, places, "right") - 1
        sets = places - np.r_[self.firsts, -len(self.blocks)][arrays]
        i, j = np.nonzero((sets[:, None] == sets) & (sets < len(self.blocks)))
        matrix[i, j] += self.blocks[sets[i], arrays[i], arrays[j]]
        lost = np.flatnonzero(~np.isfinite(matrix.diagonal()))
        matrix = (matrix + matrix.T) / 2
        matrix[lost, :] = matrix[:, lost] = np.nan
        matrix[lost, lost] = np.inf
        matrix.setflags(write=False)
        return matrix

    def variance(self, gradient: Floats) -> float:
        """Of a quantity with this gradient (n,)."""
        used = gradient != 0
        if np.isinf(self.diagonal()[used]).any():
            return np.inf
        outer = gradient[used] @ self.loadings[used]
        own = gradient[self.firsts + np.arange(len(self.blocks))[:, None]]
        blocks = np.where(np.isfinite(self.blocks), self.blocks, 0.0)
        return max(
            float(outer @ self.inner @ outer + np.einsum("ni,nij,nj", own, blocks, own)), 0.0
        )
