"""Check, keep and factorise a dense covariance, in as little memory as will do."""

import threading
from typing import Any

import numpy as np
lazy from scipy.linalg.lapack import dpotrf

from talweg.arrays import Floats
from talweg.data import inputs
from talweg.errors import InputError

LARGEST_COVARIANCE = 10_000
"""Points in a dense matrix, which then takes 800 MB."""

_factorising = threading.RLock()


class Symmetric:
    """A symmetric matrix whose Cholesky factor, once asked for, takes the place of one triangle.

    Fresh memory for a second array would cost a third as much time as the factorisation.
    """

    def __init__(self, given_up: Floats) -> None:
        given_up.setflags(write=True)
        self.diagonal = inputs.frozen(given_up.diagonal().copy())
        self._store, self._is_factor = given_up, False

    def __len__(self) -> int:
        return len(self.diagonal)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Floats:
        return self.full()

    def full(self) -> Floats:
        """The matrix as a new array."""
        with _factorising:
            if not self._is_factor:
                return self._store.copy()
            whole = np.where(np.tri(len(self), dtype=bool), self._store, self._store.T)
        np.fill_diagonal(whole, self.diagonal)
        return np.ascontiguousarray(whole)

    def factor(self) -> Floats:
        """The lower Cholesky factor, in Fortran order. The other triangle is not zero."""
        with _factorising:
            if not self._is_factor:
                self._is_factor = True
                try:
                    self._store = cholesky(self._store).T
                except BaseException:
                    self._store, self._is_factor = self.full(), False
                    raise
            return self._store.T


def require_dense_size(count: int) -> None:
    if count > LARGEST_COVARIANCE:
        raise InputError(
            f"These uncertainties need a dense covariance of {count:,} points, and the limit is "
            f"{LARGEST_COVARIANCE:,}. An error that the points share needs no matrix: write it as "
            "tw.Uncertainty(size, correlation=1)."
        )


def require_symmetry(matrix: Floats) -> None:
    """Refuse an asymmetry beyond seven digits. It compares tiles that fit the cache."""
    tile, deviations = 128, np.sqrt(matrix.diagonal())
    for top in range(0, len(matrix), tile):
        for left in range(0, top + 1, tile):
            rows, columns = slice(top, top + tile), slice(left, left + tile)
            gap = matrix[rows, columns] - matrix[columns, rows].T
            if not gap.any():  # which also shows that both tiles are finite
                continue
            bad = np.argwhere(~(abs(gap) <= 1e-6 * np.outer(deviations[rows], deviations[columns])))
            if bad.size:
                inputs.require_finite(matrix, "covariance")
                i, j = bad[0] + (top, left)
                raise InputError(
                    f"The covariance is not symmetric: [{i}, {j}] is {matrix[i, j]:g} but "
                    f"[{j}, {i}] is {matrix[j, i]:g}. Fill both triangles with the same values."
                )


def cholesky(covariance: Floats) -> Floats:
    """The lower factor in Fortran order, in place of the matrix. The other triangle is not zero."""
    variances = np.diagonal(covariance).copy()
    factor, failed_at = dpotrf(covariance.T, lower=True, clean=False, overwrite_a=True)
    # A singular matrix can pass by rounding, with a pivot that is nothing but rounding.
    singular = np.flatnonzero(np.diagonal(factor) ** 2 <= 1e-14 * variances)
    if failed_at or singular.size:
        raise InputError(
            f"The covariance is not positive definite: its first {failed_at or singular[0] + 1} "
            "rows already give some combination of the points a variance of zero or less. Check "
            "its correlations, and that it includes the independent errors."
        )
    return factor  # type: ignore[no-any-return]
