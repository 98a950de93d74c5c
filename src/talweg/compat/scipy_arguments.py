"""Read the arguments of ``curve_fit`` as SciPy documents them."""

import inspect
import math
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from talweg.api.arrays_fit import ROBUST_LOSSES
from talweg.arrays import Floats
from talweg.compat.scipy_models import CallableLoss, is_finite
from talweg.errors import InputError, unknown_name

_METHODS = ("lm", "trf", "dogbox")
_SCHEMES = ("2-point", "3-point", "cs")
_LOSSES = {"linear": "square", **{name.replace("-", "_"): name for name in ROBUST_LOSSES}}
# These steer SciPy's solvers toward the minimum, and do not change where it is.
_TUNING = {
    *("ftol", "xtol", "gtol", "epsfcn", "factor", "diag", "col_deriv", "x_scale", "diff_step"),
    *("tr_solver", "tr_options", "jac_sparsity", "verbose", "workers"),
}
_USED = {"maxfev", "max_nfev", "loss", "f_scale", "callback", "kwargs"}
# An infinite sigma switches a point off. This one does too, and can still be squared.
_LARGEST_SIGMA = 1e140


class ScipyOptions(NamedTuple):
    """The keywords of ``leastsq`` and ``least_squares`` that have an effect."""

    limit: int | None
    """The most iterations."""
    loss: str | CallableLoss
    """By Talweg's name, unless it is a function."""
    f_scale: float
    """The residual at which the loss softens."""
    callback: Callable[..., Any] | None


def start_and_bounds(
    f: Callable[..., Any], p0: Any, bounds: Any
) -> tuple[list[float], list[tuple[float, float]]]:
    """The start values, and a (low, high) for each parameter unless all bounds are open."""
    start = None if p0 is None else np.asarray(p0, dtype=float).ravel().tolist()
    count = _parameter_count(f) if start is None else len(start)
    ends = (bounds.lb, bounds.ub) if hasattr(bounds, "lb") else bounds
    if len(ends) != 2:
        raise InputError("bounds must be a pair (lower, upper), each a number or an array.")
    box = []
    if not (type(ends[0]) is type(ends[1]) is float and ends[0] == -math.inf == -ends[1]):
        sides = [np.asarray(side, dtype=float).ravel() for side in ends]
        if any(side.size not in (1, count) for side in sides):
            raise InputError(f"bounds: each side must be one number, or {count} like p0.")
        lower, upper = (np.broadcast_to(side, count) for side in sides)
        if not (lower < upper).all():
            raise InputError("Each lower bound must be strictly less than each upper bound.")
        if start is not None and ((start < lower) | (start > upper)).any():
            raise InputError("Initial guess is outside of provided bounds. Move p0 inside.")
        if np.isfinite([lower, upper]).any():
            box = list(zip(lower.tolist(), upper.tolist(), strict=True))
    return start or [_feasible(*pair) for pair in box] or [1.0] * count, box


def _parameter_count(f: Callable[..., Any]) -> int:
    if type(f) is FunctionType and not f.__dict__:  # ten times faster than a signature
        count = f.__code__.co_argcount - 1
    else:
        kinds = [argument.kind for argument in inspect.signature(f).parameters.values()]
        count = sum(kind <= inspect.Parameter.POSITIONAL_OR_KEYWORD for kind in kinds) - 1
    if count < 1:
        raise InputError("Unable to determine number of fit parameters. Give p0.")
    return count


def _feasible(low: float, high: float) -> float:
    if math.isfinite(low):
        return (low + high) / 2 if math.isfinite(high) else low + 1
    return high - 1 if math.isfinite(high) else 1.0


def chosen_method(method: str | None, jac: Any, bounded: bool) -> str:
    if method is not None and method not in _METHODS:
        raise unknown_name(method, _METHODS, "method", "curve_fit")
    if method == "lm" and bounded:
        raise InputError(
            "Method 'lm' only works for unconstrained problems. Use 'trf' or 'dogbox'."
        )
    if not (jac is None or callable(jac) or jac in _SCHEMES):
        raise unknown_name(jac, _SCHEMES, "scheme", "jac")
    return method or ("trf" if bounded else "lm")


def solver_options(options: Mapping[str, Any]) -> ScipyOptions:
    for name in options:
        if name == "args":
            raise InputError("'args' is not a supported keyword argument. Use functools.partial.")
        if name not in _TUNING and name not in _USED:
            raise TypeError(f"curve_fit() got an unexpected keyword argument {name!r}")
    loss, limit = options.get("loss", "linear"), options.get("max_nfev") or options.get("maxfev")
    if not callable(loss) and loss not in _LOSSES:
        raise unknown_name(loss, _LOSSES, "loss", "curve_fit")
    if limit and not limit >= 1:
        raise InputError(f"maxfev is {limit!r}. Give a whole number from 1 up.")
    f_scale = 1.0 if loss == "linear" else float(options.get("f_scale", 1.0))
    if not 0 < f_scale < math.inf:
        raise InputError(f"f_scale is {f_scale:g}. Give the size of an ordinary residual.")
    callback = options.get("callback")
    if not (callback is None or callable(callback)):
        raise TypeError(f"callback must be a function, not {type(callback).__name__}.")
    loss = CallableLoss(loss) if callable(loss) else _LOSSES[loss]
    return ScipyOptions(int(min(limit, 1e9)) if limit else None, loss, f_scale, callback)


def usable_data(
    xdata: Any, ydata: Any, sigma: Any, check_finite: bool | None, nan_policy: str | None
) -> tuple[Any, Floats, Any]:
    """Convert and check x, y and sigma. Only a list, a tuple or an array of x becomes floats.

    The messages begin with SciPy's words, which its tests match.
    """
    is_array = isinstance(xdata, list | tuple | np.ndarray)
    x, y = np.asarray(xdata, dtype=float) if is_array else xdata, np.asarray(ydata, dtype=float)
    if not y.size:
        raise InputError("`ydata` must not be empty!")
    checked = nan_policy is None if check_finite is None else check_finite
    if nan_policy is not None and not checked:
        x, y, sigma = _without_nan(x, y, sigma, nan_policy)
    # A fit to y that is not finite means nothing, so that is refused whatever the options.
    for name, array in ({"ydata": y, "xdata": x} if is_array and checked else {"ydata": y}).items():
        if not is_finite(array):
            raise InputError(
                f"{name}: array must not contain infs or NaNs. Remove those points, or pass "
                "nan_policy='omit' for NaN."
            )
    return x, y, sigma


def _without_nan(x: Any, y: Floats, sigma: Any, policy: str) -> tuple[Any, Floats, Any]:
    """Apply ``nan_policy``. Points are the rows of a pandas object, or an array's last axis."""
    if policy == "propagate":
        raise InputError(
            "`nan_policy='propagate'` is not supported by this function. Pass 'raise' or 'omit'."
        )
    if policy not in ("raise", "omit"):
        raise InputError(f"nan_policy must be one of {{None, 'raise', 'omit'}}, not {policy!r}.")
    is_pandas = hasattr(x, "isna")
    if isinstance(x, range | np.ndarray):
        gaps = np.isnan(x)
    else:
        gaps = np.asarray(x.isna()).T if is_pandas else np.zeros(0, bool)
    if not (gaps.any() or np.isnan(y).any()):
        return x, y, sigma
    if policy == "raise":
        raise InputError(
            "The input contains nan values. Remove those points, or pass nan_policy='omit'."
        )
    if y.ndim != 1 or gaps.shape[-1:] != y.shape:
        raise InputError("nan_policy='omit' needs the last axis of xdata to run along ydata.")
    kept = ~(gaps.reshape(-1, len(y)).any(axis=0) | np.isnan(y))
    if np.shape(sigma) in (y.shape, y.shape * 2):
        sigma = np.asarray(sigma)[np.ix_(*[kept] * np.ndim(sigma))]
    if not kept.any():
        raise InputError("Every point has a NaN, so there is nothing to fit.")
    return x[kept] if is_pandas else np.asarray(x, dtype=float)[..., kept], y[kept], sigma


def _is_plain(sigma: Floats) -> bool:
    return bool(sigma[sigma.argmin()] > 0 and sigma[sigma.argmax()] < _LARGEST_SIGMA)


def uncertainty(sigma: Any, count: int, f_scale: float) -> Any:
    """Nothing, standard deviations, or a covariance matrix, which is read from its lower half."""
    if sigma is None:
        return None
    sigma = np.asarray(sigma, dtype=float)
    if sigma.size == 1 or sigma.shape == (count,):
        if sigma.size > 1 and f_scale == 1 and _is_plain(sigma):
            return sigma
        if not (usable := abs(sigma) > 0).all():
            at = int(np.argmin(usable))
            raise InputError(
                f"sigma[{at}] is {sigma.flat[at]:g}. Give each point a positive uncertainty, or "
                "leave it out. Counts, which may be 0, are fitted with tw.Counts."
            )
        sizes = np.minimum(abs(sigma), _LARGEST_SIGMA) * f_scale
        return sizes.item() if sizes.size == 1 else sizes
    if sigma.shape != (count, count):
        raise InputError(
            f"`sigma` has incorrect shape {sigma.shape}. Give one number, {count} of them, or "
            f"their {count} x {count} covariance."
        )
    return np.where(np.tri(count, dtype=bool), sigma, sigma.T) * f_scale**2
