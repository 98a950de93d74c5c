"""The quadratic model of a function at a point, as named views of the vector that holds it."""

from typing import Any, NamedTuple

import numpy as np

from talweg.arrays import Floats


class Quadratic(NamedTuple):
    """Value, gradient and curvature in k variables, in the order in which routines write them.

    Leading axes of ``buffer`` count points, and then lead in each view too. Only this class and
    the solver's inner loops know the layout.
    """

    buffer: Floats
    k: int

    @classmethod
    def empty(cls, k: int, with_qr: bool = False) -> Quadratic:
        """One for a routine to fill. Until then it is NaN."""
        return cls(np.full(2 + k + k * k + with_qr * (1 + k * k), np.nan), k)

    @property
    def value(self) -> Any:
        return self.buffer.T[0].T

    @property
    def gradient(self) -> Floats:
        """Of the shape (k,)."""
        return self.buffer[..., 1 : 1 + self.k]

    @property
    def curvature(self) -> Floats:
        """The Hessian or its Gauss-Newton approximation, of the shape (k, k)."""
        return self._matrix(1 + self.k)

    @property
    def diagonal(self) -> Floats:
        """Of the curvature."""
        k = self.k
        return self.buffer[..., 1 + k : 1 + k + k * k : k + 1]

    @property
    def size(self) -> Floats:
        """The sum of squares of the numbers whose rounding limits the value, of the shape ()."""
        return self.buffer[..., 1 + self.k + self.k**2]

    @property
    def has_qr(self) -> bool:
        """Whether it goes on with `precision` and `qr_factor`."""
        return bool(self.buffer.shape[-1] > 2 + self.k + self.k**2)

    @property
    def precision(self) -> Floats:
        """The singular value of the scaled `qr_factor` that counts as zero, of the shape ()."""
        return self.buffer[..., 2 + self.k + self.k**2]

    @property
    def qr_factor(self) -> Floats:
        """The triangle R whose R'R is the curvature, of the shape (k, k)."""
        return self._matrix(3 + self.k + self.k**2)

    def without_qr(self) -> Quadratic:
        return Quadratic(self.buffer[..., : 2 + self.k + self.k**2], self.k)

    def with_value(self, value: float) -> Quadratic:
        return Quadratic(np.r_[value, self.buffer[1:]], self.k)

    def _matrix(self, first: int) -> Floats:
        k, buffer = self.k, self.buffer
        return buffer[..., first : first + k * k].reshape(*buffer.shape[:-1], k, k)
