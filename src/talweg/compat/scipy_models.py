"""Turn what SciPy accepts into plain least squares: any object as x, and any loss function."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from talweg.api.arrays_fit import ArraysFit, Settings, fit_arrays
from talweg.arrays import Floats
from talweg.errors import InputError

# Below this z, rho(z) - rho(0) may lose more digits to rounding than its series, which errs by z².
_SERIES_BELOW = 1e-5


def fit_function(
    f: Callable[..., Any], x: Any, y: Floats, yerr: Any, settings: Settings
) -> ArraysFit:
    """Fit ``f``, with x as plain arrays where that does not change what ``f`` returns.

    That is fastest, and lets a search for start values draw on x.
    """
    if type(x) is np.ndarray and y.shape in (x.shape, x.shape[1:]) and is_finite(x):
        return fit_arrays(f, x, y, yerr, settings)
    # With a start, a pandas object is not worth the two slow calls that the check takes.
    variables = (
        _as_variables(x, y) if settings.start_is_arbitrary or type(x) is np.ndarray else None
    )
    if variables is not None and _gives_the_same(f, x, variables, settings.start):
        found = fit_arrays(f, variables, y, yerr, settings)
        if _gives_the_same(f, x, variables, found.values.tolist()):
            return found
    return fit_arrays(lambda _, *values: f(x, *values), np.zeros(y.shape), y, yerr, settings)


def is_finite(array: Floats) -> bool:
    """Whether every element is finite. On a few points, counting is faster than ``all``."""
    return bool(np.count_nonzero(np.isfinite(array)) == array.size)


def _as_variables(x: Any, y: Floats) -> Floats | dict[str, Floats] | None:
    """A series as an array, meshed grids as rows, and a table as its columns of numbers."""
    if hasattr(x, "keys") and getattr(x, "ndim", 2) != 1:
        columns = {name: _as_variables(x[name], y) for name in x.keys()}  # noqa: SIM118
        return {name: each for name, each in columns.items() if type(each) is np.ndarray} or None
    try:
        array = np.asarray(x, dtype=float)
    except TypeError, ValueError:
        return None
    if array.ndim > 1 and len(array) > 1 and array[0].size == y.size:
        array = array.reshape(len(array), *y.shape)
    return array if y.shape in (array.shape, array.shape[1:]) and is_finite(array) else None


def _gives_the_same(f: Callable[..., Any], x: Any, variables: Any, values: Sequence[float]) -> bool:
    point = np.array(values)
    with np.errstate(all="ignore"):
        try:
            meant = np.array(f(x, *point))
            return np.array_equal(f(variables, *point), meant, equal_nan=True)
        except Exception:  # an error that does not come from the variables is met again in the fit
            return False


def whitened(
    f: Callable[..., Any], y: Floats, covariance: Floats
) -> tuple[Callable[..., Any], Floats]:
    """The model and the data divided by Cholesky's factor, which leaves errors of 1."""
    try:
        inverse = np.linalg.inv(np.linalg.cholesky(covariance))
    except np.linalg.LinAlgError:
        raise InputError("`sigma` must be positive definite.") from None
    return lambda x, *values: inverse @ f(x, *values), inverse @ y


@dataclass(frozen=True)
class CallableLoss:
    """A loss as SciPy takes it: a function from z = r² to rho(z), rho'(z) and rho''(z).

    It is fitted as least squares of the residuals sign(r) sqrt(rho(r²) - rho(0)).
    """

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
