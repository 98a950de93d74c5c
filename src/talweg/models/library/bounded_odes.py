"""A model with an ODE solver, for calls on numbers: as precise as its trace, and bounded in work.

At SciPy's default tolerance the curve that is drawn would differ from the one that is fitted, and
finite differences of an opaque model would be noise. Where the tight tolerance is out of reach, as
it may be at a jump, the call is made as the model wrote it.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from scipy import integrate
from scipy.optimize import OptimizeResult

from talweg.errors import InputError
from talweg.kernel.odes.state import EXPLODED, FEWEST_STEPS
from talweg.models.library.reach import reaches
from talweg.models.library.stand_ins import Copier

_NAMES = frozenset({"odeint", "solve_ivp"})
_RELATIVE = 1e-10
# Choices: the calls of a right-hand side at that tolerance and at the model's own, and the more for
# each time that is asked for.
_MOST_TIGHT, _MOST_CALLS, _CALLS_PER_TIME = 30_000, 300_000, 200


class _EndlessError(InputError):
    """The calls that are allowed did not reach the end."""


def _counted(rates: Callable[..., Any], y0: Any, left: int) -> Callable[..., Any]:
    """The rates as a function of (t, y), which ends an integration that has no end."""
    ceiling = EXPLODED * max(float(np.max(np.abs(y0))), 1.0)

    def call(t: float, y: Any, *arguments: Any) -> Any:
        nonlocal left
        if (left := left - 1) < 0 or not abs(y.sum()) < ceiling:
            kind, cause = (
                (_EndlessError, "needs too many steps") if left < 0 else (InputError, "diverges")
            )
            raise kind(
                f"The integration of the differential equations fails at t = {t:.6g}, where their "
                f"solution {cause}. Check their signs, and choose start values at which it exists."
            )
        return rates(t, y, *arguments)

    return call


def _tightened(y0: Any, options: dict[str, Any]) -> dict[str, Any]:
    rtol, atol = options.get("rtol"), options.get("atol")
    floor = 0.1 * _RELATIVE * (float(np.max(np.abs(y0))) or 1.0)
    return {
        "rtol": _RELATIVE if rtol is None else np.minimum(rtol, _RELATIVE),
        "atol": floor if atol is None else np.minimum(atol, floor),
    }


def _by_lsoda(rates: Any, y0: Any, t: Any, args: Any, calls: int, **options: Any) -> Any:
    options |= {"tfirst": True, "full_output": True, "mxstep": 2**30}
    counted = _counted(rates, y0, calls + _CALLS_PER_TIME * len(t))
    found, report = integrate.odeint(counted, y0, t, args, **options)
    has_ended = report["message"].startswith(("Integration successful", "Nothing"))
    return found if has_ended else found * math.nan, report


def _precisely(
    rates: Any, y0: Any, t: Any, args: Any, options: dict[str, Any], longest: Any
) -> Any:
    longest = min(longest or math.inf, np.ptp(t) / max(len(t), FEWEST_STEPS))
    return _by_lsoda(rates, y0, t, args, _MOST_TIGHT, hmax=longest, **_tightened(y0, options))


def _odeint(func: Any, y0: Any, t: Any, args: Any = (), Dfun: Any = None, **options: Any) -> Any:
    rates = func if options.get("tfirst") else lambda t, y, *more: func(y, t, *more)
    try:
        found = _precisely(rates, y0, t, args, options, options.get("hmax"))
    except _EndlessError:
        found = _by_lsoda(rates, y0, t, args, _MOST_CALLS + 2 * options.get("mxstep", 0), **options)
    return found if options.get("full_output") else found[0]


def _solve_ivp(
    fun: Any,
    t_span: Any,
    y0: Any,
    method: Any = "RK45",
    t_eval: Any = None,
    *rest: Any,
    **options: Any,
) -> Any:
    needs_more = rest or any(map(options.get, ("dense_output", "events", "vectorized")))
    with suppress(_EndlessError):
        if t_eval is None or needs_more or np.iscomplexobj(y0):
            counted, tight = _counted(fun, y0, _MOST_TIGHT), options | _tightened(y0, options)
            return integrate.solve_ivp(counted, t_span, y0, method, t_eval, *rest, **tight)
        times, args = np.append(t_span[0], t_eval), tuple(options.get("args") or ())
        y = _precisely(fun, y0, times, args, options, options.get("max_step"))[0][1:].T
        return OptimizeResult(t=times[1:], y=y, sol=None, success=True, status=0, message="")
    counted = _counted(fun, y0, _MOST_CALLS)
    return integrate.solve_ivp(counted, t_span, y0, method, t_eval, *rest, **options)


_SOLVERS = {id(integrate.odeint): _odeint, id(integrate.solve_ivp): _solve_ivp}


class _Bounding(Copier):
    def of_library(self, value: Any, library: str) -> Any:
        return _SOLVERS.get(id(value), value)

    def of(self, value: Any) -> Any:
        """Only what leads to a solver is copied, so that other writes to globals are not lost."""
        return value if callable(value) and not reaches(value, _NAMES) else super().of(value)


def bounded(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function itself, unless it reaches a solver."""
    if not reaches(function, _NAMES):
        return function
    return lambda *arguments: _Bounding().of(function)(*arguments)
