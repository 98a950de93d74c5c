"""A loss that is given as SciPy takes it: a function from z = r² to rho(z), rho'(z) and rho''(z).

It is fitted as least squares of the residuals sign(r) sqrt(rho(r²) - rho(0)).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from talweg.arrays import Floats
from talweg.errors import InputError

# Below this z, rho(z) - rho(0) may lose more digits to rounding than its series, which errs by z².
_SERIES_BELOW = 1e-5


@dataclass(frozen=True)
class CallableLoss:
    rho: Callable[[Floats], Any]

    def model(self, f: Callable[..., Any], y: Floats, yerr: Any) -> Callable[..., Any]:
        """The model whose squared residuals are the losses of those of ``f``."""

        def shrunk(x: Any, *values: Any) -> Any:
            misses = np.asarray(f(x, *values), dtype=float) - y
            return y + misses * self._shrinkage(misses / yerr)

        return shrunk

    def total(self, residuals: Floats) -> float:
        return float(self._rows(residuals**2)[0].sum())

    def jacobian_scale(self, residuals: Floats) -> Any:
        """For each row of the Jacobian of `model`, the factor that makes J'J the loss's curvature.

        That curvature is rho' + 2 z rho'' in the residuals of ``f`` (Triggs and others, 2000).
        """
        z = residuals**2
        _, first, second = self._rows(z)
        wanted = np.sqrt(np.maximum(first + 2 * z * second, np.finfo(float).eps))
        return wanted * self._shrinkage(residuals) / np.where(first == 0, np.inf, first)

    def _shrinkage(self, residuals: Floats) -> Floats:
        """sqrt((rho(z) - rho(0)) / z)."""
        z = residuals**2
        value, first, second = self._rows(z)
        rise = value - self._rows(np.zeros_like(z))[0]
        ratio = np.divide(rise, z, out=first - z * second / 2, where=z >= _SERIES_BELOW)
        return np.asarray(np.sqrt(np.maximum(ratio, 0.0)))

    def _rows(self, z: Floats) -> Floats:
        rows = np.array(self.rho(z.copy()), dtype=float)
        if rows.shape != (3, z.size):
            raise InputError(
                f"The return value of `loss` callable has wrong shape {rows.shape}. Return three "
                f"rows of {z.size}: the loss of each squared residual, and its two derivatives."
            )
        return rows
