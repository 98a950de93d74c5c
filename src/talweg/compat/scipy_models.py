"""Fit a function as SciPy calls it, with an x that may be any object."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from talweg.api.arrays_fit import ArraysFit, Settings, fit_arrays
from talweg.arrays import Floats
from talweg.errors import InputError


def fit_function(
    f: Callable[..., Any], x: Any, y: Floats, yerr: Any, settings: Settings
) -> ArraysFit:
    """Hand over x as variables where that cannot change what ``f`` returns, which is fastest."""
    if settings.loss != "square" and np.ndim(yerr) == 2:
        return _decorrelated(f, x, y, yerr, settings)
    if type(x) is np.ndarray and x.size:
        several = x.ndim > 1 and len(x) > 1 and x[0].size == y.size
        if x.shape == y.shape or (several and x.shape[1:] == y.shape):
            return fit_arrays(f, x, y, yerr, settings)
        if several and _ignores_shape(f, x, settings.start):
            found = fit_arrays(f, x.reshape(len(x), -1), y, yerr, settings)
            if _ignores_shape(f, x, found.values.tolist()):
                return found
    return fit_arrays(lambda _, *values: f(x, *values), np.zeros(y.shape), y, yerr, settings)


def _ignores_shape(f: Callable[..., Any], grids: Floats, values: Sequence[float]) -> bool:
    """Whether a function of meshed grids, as for an image, treats them as lists of points."""
    with np.errstate(all="ignore"):
        meant = f(grids, *values)
        try:
            return np.array_equal(f(grids.reshape(len(grids), -1), *values), meant)
        except Exception:  # whatever it says, it needs the grids
            return False


def _decorrelated(
    f: Callable[..., Any], x: Any, y: Floats, covariance: Floats, settings: Settings
) -> ArraysFit:
    """SciPy applies a robust loss to the residuals after it has divided by Cholesky's factor."""
    try:
        inverse = np.linalg.inv(np.linalg.cholesky(covariance))
    except np.linalg.LinAlgError:
        raise InputError("`sigma` must be positive definite.") from None
    return fit_function(lambda x, *values: inverse @ f(x, *values), x, inverse @ y, 1.0, settings)
