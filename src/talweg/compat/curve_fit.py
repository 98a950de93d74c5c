"""``curve_fit`` with the signature and conventions of SciPy's, on Talweg's engine."""

import functools
import inspect
import itertools
import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
lazy from scipy.linalg import qr
lazy from scipy.optimize import OptimizeResult, OptimizeWarning

from talweg.api.arrays_fit import ArraysFit, Settings
from talweg.arrays import Floats
from talweg.compat import scipy_arguments as arguments
from talweg.compat.scipy_models import CallableLoss, fit_function, whitened
from talweg.errors import FitError


def curve_fit(
    f: Callable[..., Any],
    xdata: Any,
    ydata: Any,
    p0: Any = None,
    sigma: Any = None,
    absolute_sigma: bool = False,
    check_finite: bool | None = None,
    bounds: Any = (-math.inf, math.inf),
    method: str | None = None,
    jac: Callable[..., Any] | str | None = None,
    *,
    full_output: bool = False,
    nan_policy: str | None = None,
    **kwargs: Any,
) -> tuple[Any, ...]:
    """Fit ``f(xdata, *params)`` to ``ydata`` as ``scipy.optimize.curve_fit`` does.

    It returns ``popt, pcov``, and with ``full_output`` also ``infodict, mesg, ier``. As in SciPy
    and unlike in `fit`, ``pcov`` is scaled by the scatter of the residuals unless
    ``absolute_sigma`` is true. Without ``p0`` the fit starts from ones, and unless that ends in a
    well-determined minimum that leaves only noise, start values are searched for as in `fit`.
    They are also searched for if the fit from ``p0`` does not converge.

    Every ``method`` runs Talweg's Levenberg-Marquardt, which finds its own derivatives, so ``jac``
    and the settings of SciPy's solvers are accepted and not needed. ``maxfev`` or ``max_nfev``
    limits the iterations. ``loss``, ``f_scale`` and ``callback`` work as in
    ``scipy.optimize.least_squares``, and ``kwargs`` holds further keywords for ``f``.

    Raises:
        ValueError: The data hold NaN or infinity, or the options do not go together.
        RuntimeError: The fit did not converge.

    Warns:
        scipy.optimize.OptimizeWarning: The covariance could not be estimated.
    """
    if kwargs.get("kwargs"):
        f = functools.partial(f, **kwargs["kwargs"])
    start, box = arguments.start_and_bounds(f, p0, bounds)
    method = arguments.chosen_method(method, jac, bounded=bool(box))
    limit, loss, f_scale, callback = arguments.solver_options(kwargs)
    x, y, sigma = arguments.usable_data(xdata, ydata, sigma, check_finite, nan_policy)
    if y.size == 1:  # stands for every point, as when f returns residuals and ydata is 0
        y = np.full(np.size(f(x, *start)), y.item())
    if method == "lm" and len(start) > y.size:
        raise TypeError(
            f"The number of func parameters={len(start)} must not exceed the number of data "
            f"points={y.size}."
        )
    must_scale = absolute_sigma or loss != "square"
    yerr = arguments.uncertainty(1.0 if sigma is None and must_scale else sigma, y.size, f_scale)
    if (loss != "square" or callback) and np.ndim(yerr) == 2:
        (f, y), yerr = whitened(f, y, yerr), 1.0

    def residuals(values: Floats) -> Floats:
        """In units of ``f_scale``."""
        return np.ravel((np.asarray(f(x, *values), float) - y) / (1.0 if yerr is None else yerr))

    model, name = (f, loss) if isinstance(loss, str) else (loss.model(f, y, yerr), "square")
    on_step = None if callback is None else _on_step(callback, residuals, f_scale)
    found = fit_function(model, x, y, yerr, Settings(start, p0 is None, box, name, limit, on_step))
    if found.failure:
        spent = f"Number of calls to function has reached maxfev = {limit}. "
        cause = spent if limit and found.ran_out else ""
        raise FitError(f"Optimal parameters not found: {cause}{found.failure}")

    ndf = y.size - len(start)
    covariance, minimum = found.unscaled_covariance, found.minimum
    if not (absolute_sigma or ndf > 0):
        covariance = None
    elif loss != "square" or (covariance is None and method != "lm"):
        if covariance is None:
            _warn(
                "The data do not determine every parameter. The covariance is a pseudoinverse, "
                "which understates their errors."
            )
        jacobian = found.linearised(name)[1]
        if isinstance(loss, CallableLoss):
            jacobian *= loss.jacobian_scale(misses := residuals(found.values))[:, None]
            minimum = loss.total(misses)
        inverse = np.linalg.pinv(jacobian, np.finfo(float).eps * max(jacobian.shape))
        covariance = inverse @ inverse.T
    if covariance is None:
        _warn("Covariance of the parameters could not be estimated")
        covariance = np.full((len(start), len(start)), math.inf)
    else:
        covariance *= f_scale**-2 if absolute_sigma else minimum / ndf
    if not full_output:
        return found.values, covariance
    message = "The estimated distance to the minimum is below the tolerance."
    details = _details(found, method, f_scale)
    if isinstance(loss, CallableLoss):
        details["fvec"] = f_scale * residuals(found.values)
    if method == "lm" and callable(jac):
        details["njev"] = details["nfev"]
    return found.values, covariance, details, message, 1


def _on_step(
    callback: Callable[..., Any], residuals: Callable[[Floats], Floats], f_scale: float
) -> Callable[[Floats, float], None]:
    """Call ``callback(x)`` or ``callback(intermediate_result)``, as its signature asks."""
    takes_result = set(inspect.signature(callback).parameters) == {"intermediate_result"}
    steps = itertools.count(1)

    def on_step(values: Floats, value: float) -> None:
        try:
            if takes_result:
                nit, fun, cost = next(steps), f_scale * residuals(values), f_scale**2 * value / 2
                result = OptimizeResult(x=values, fun=fun, cost=cost, nit=nit, nfev=nit + 1)
                callback(intermediate_result=result)
            else:
                callback(values)
        except StopIteration:
            raise FitError(
                "Optimal parameters not found: Stopped because `callback` function raised "
                "`StopIteration`."
            ) from None

    return on_step


def _warn(message: str) -> None:
    warnings.warn(message, OptimizeWarning, stacklevel=3)


def _details(found: ArraysFit, method: str, f_scale: float) -> dict[str, Any]:
    """The ``infodict`` of ``full_output``."""
    residuals, jacobian = found.linearised()
    details = {"nfev": max(found.iterations, 1), "fvec": f_scale * residuals}
    if method != "lm":
        return details
    q, r, order = qr(jacobian, mode="economic", pivoting=True)
    # MINPACK keeps R in the first columns of an array as large as the Jacobian, transposed.
    packed = np.zeros(jacobian.T.shape)
    packed[:, : len(r)] = r.T
    return {**details, "fjac": packed, "ipvt": order, "qtf": q.T @ residuals}
