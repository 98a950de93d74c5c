"""``curve_fit`` with the signature and conventions of SciPy's, on Talweg's engine."""

import math
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from talweg.api.arrays_fit import ArraysFit, Settings
from talweg.arrays import Floats
from talweg.compat import scipy_arguments as arguments
from talweg.compat.scipy_models import fit_function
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
    and unlike in `fit`, a missing ``p0`` is all ones, and ``pcov`` is scaled by the scatter of the
    residuals unless ``absolute_sigma`` is true. Other start values are searched for if the fit
    does not converge, or if from the default ``p0`` it ends far from the data.

    Every ``method`` runs Talweg's Levenberg-Marquardt, which finds its own derivatives, so ``jac``
    and the settings of SciPy's solvers are accepted and not needed. ``maxfev`` or ``max_nfev``
    limits the iterations. ``loss`` and ``f_scale`` work as in SciPy.

    Raises:
        ValueError: The data hold NaN or infinity, or the options do not go together.
        RuntimeError: The fit did not converge.

    Warns:
        scipy.optimize.OptimizeWarning: The covariance could not be estimated.
    """
    start, box = arguments.start_and_bounds(f, p0, bounds)
    method = arguments.chosen_method(method, jac, bounded=bool(box))
    limit, loss, f_scale = arguments.solver_options(kwargs)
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
    found = fit_function(f, x, y, yerr, Settings(start, p0 is None, box, loss, limit))
    if found.failure:
        spent = f"Number of calls to function has reached maxfev = {limit}. "
        cause = spent if limit and found.ran_out else ""
        raise FitError(f"Optimal parameters not found: {cause}{found.failure}")

    ndf = y.size - len(start)
    covariance = _covariance(found, method, loss) if absolute_sigma or ndf > 0 else None
    if covariance is None:
        _warn("Covariance of the parameters could not be estimated")
        covariance = np.full((len(start), len(start)), math.inf)
    else:
        covariance *= f_scale**-2 if absolute_sigma else found.minimum / ndf
    if not full_output:
        return found.values, covariance
    message = "The estimated distance to the minimum is below the tolerance."
    details = _details(found, method, f_scale)
    if method == "lm" and callable(jac):
        details["njev"] = details["nfev"]
    return found.values, covariance, details, message, 1


def _covariance(found: ArraysFit, method: str, loss: str) -> Floats | None:
    covariance = found.unscaled_covariance
    if loss == "square" and (covariance is not None or method == "lm"):
        return covariance
    if covariance is None:
        _warn(
            "The data do not determine every parameter. The covariance is a pseudoinverse, which "
            "understates their errors.",
            depth=4,
        )
    jacobian = found.linearised(loss)[1]
    inverse = np.linalg.pinv(jacobian, np.finfo(float).eps * max(jacobian.shape))
    return np.asarray(inverse @ inverse.T)


def _warn(message: str, depth: int = 3) -> None:
    from scipy.optimize import OptimizeWarning

    warnings.warn(message, OptimizeWarning, stacklevel=depth)


def _details(found: ArraysFit, method: str, f_scale: float) -> dict[str, Any]:
    residuals, jacobian = found.linearised()
    details = {"nfev": max(found.iterations, 1), "fvec": f_scale * residuals}
    if method != "lm":
        return details
    from scipy.linalg import qr

    q, r, order = qr(jacobian, mode="economic", pivoting=True)
    # MINPACK keeps R in the first columns of an array as large as the Jacobian, transposed.
    packed = np.zeros(jacobian.T.shape)
    packed[:, : len(r)] = r.T
    return {**details, "fjac": packed, "ipvt": order, "qtf": q.T @ residuals}
