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
    """Hand over x as plain variables where that does not change what ``f`` returns.

    That is fastest, and lets a search for start values draw on x.
    """
    if type(x) is np.ndarray and y.shape in (x.shape, x.shape[1:]) and _is_finite(x):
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


def _is_finite(array: Floats) -> bool:
    return bool(np.count_nonzero(np.isfinite(array)) == array.size)


def _as_variables(x: Any, y: Floats) -> Floats | dict[str, Floats] | None:
    """A series as an array, meshed grids as rows, and a table as its columns of numbers."""
    if hasattr(x, "keys") and getattr(x, "ndim", 2) != 1:
        columns = {name: _as_variables(x[name], y) for name in x.keys()}  # noqa: SIM118
        return {name: each for name, each in columns.items() if type(each) is np.ndarray} or None
    try:
        array = np.asarray(x, dtype=float)
    except (TypeError, ValueError):
        return None
    if array.ndim > 1 and len(array) > 1 and array[0].size == y.size:
        array = array.reshape(len(array), *y.shape)
    return array if y.shape in (array.shape, array.shape[1:]) and _is_finite(array) else None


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
