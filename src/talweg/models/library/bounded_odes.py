"""A model with an ODE solver, for calls on numbers: as precise as its trace, and bounded in work.

At SciPy's default tolerance the curve that is drawn would differ from the one that is fitted, and
finite differences of an opaque model would be noise.
"""

import functools
import math
from collections.abc import Callable
from contextlib import suppress
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from scipy import integrate
from scipy.optimize import OptimizeResult

from talweg.errors import InputError
from talweg.graph.leaks import names_in
from talweg.models.library.stand_ins import Copier, is_left_alone

_RELATIVE = 1e-10
# Choices: the calls of a right-hand side that are allowed, the more for each time that is asked
# for, and the fewest steps, so that no pulse of an input is stepped over.
_MOST_CALLS, _CALLS_PER_TIME, _FEWEST_STEPS = 50_000, 500, 50


def _counted(rates: Callable[..., Any], times: int) -> Callable[..., Any]:
    left = _MOST_CALLS + _CALLS_PER_TIME * times

    def call(t: float, y: Any, *arguments: Any) -> Any:
        nonlocal left
        if (left := left - 1) < 0 or not abs(y.sum()) < 1e150:
            cause = "needs ever shorter steps" if left < 0 else "is not finite"
            raise InputError(
                f"The integration of the differential equations fails at t = {t:.6g}, where their "
                f"solution {cause}. Check their signs, and choose start values at which it exists."
            )
        return rates(t, y, *arguments)

    return call


def _tightened(y0: Any, rtol: Any, atol: Any) -> dict[str, Any]:
    scale = 1e-3 * _RELATIVE * (float(np.max(np.abs(y0))) or 1e-3)
    return {
        "rtol": np.minimum(rtol or 1.0, _RELATIVE),
        "atol": np.minimum(scale if atol is None else atol, scale),
    }


def _odeint(func: Any, y0: Any, t: Any, args: Any = (), *rest: Any, **options: Any) -> Any:
    if rest:
        return integrate.odeint(func, y0, t, args, *rest, **options)
    rates = func if options.get("tfirst") else lambda t, y, *more: func(y, t, *more)
    longest = min(options.get("hmax") or math.inf, np.ptp(t) / max(len(t), _FEWEST_STEPS))
    tolerances = _tightened(y0, options.get("rtol"), options.get("atol"))
    found, report = integrate.odeint(
        _counted(rates, len(t)),
        y0,
        t,
        args,
        full_output=True,
        hmax=longest,
        mxstep=2**30,
        tfirst=True,
        **tolerances,
    )
    if not report["message"].startswith(("Integration successful", "Nothing")):
        found = found * math.nan
    return (found, report) if options.get("full_output") else found


def _solve_ivp(
    fun: Any,
    t_span: Any,
    y0: Any,
    method: Any = "RK45",
    t_eval: Any = None,
    *rest: Any,
    **options: Any,
) -> Any:
    is_plain = not (
        rest or options.keys() - {"args", "rtol", "atol", "max_step", "first_step", "jac"}
    )
    if t_eval is None or not is_plain or np.iscomplexobj(y0):
        options |= _tightened(y0, options.get("rtol"), options.get("atol"))
        method = method if np.iscomplexobj(y0) else "LSODA"
        return integrate.solve_ivp(_counted(fun, 0), t_span, y0, method, t_eval, *rest, **options)
    kept = {
        "rtol": options.get("rtol"),
        "atol": options.get("atol"),
        "hmax": options.get("max_step"),
    }
    y = _odeint(
        fun, y0, np.append(t_span[0], t_eval), tuple(options.get("args") or ()), tfirst=True, **kept
    )
    return OptimizeResult(
        t=np.asarray(t_eval), y=y[1:].T, sol=None, success=True, status=0, message=""
    )


_SOLVERS = {id(integrate.odeint): _odeint, id(integrate.solve_ivp): _solve_ivp}


class _Bounding(Copier):
    def of_library(self, value: Any, library: str) -> Any:
        return _SOLVERS.get(id(value), value)

    def of(self, value: Any) -> Any:
        """Only what leads to a solver is copied, so that other writes to globals are not lost."""
        return value if callable(value) and not _integrates(value, set()) else super().of(value)


def _integrates(value: Any, seen: set[int]) -> bool:
    """Whether a callable can be seen to reach a solver."""
    if id(value) in _SOLVERS or id(value) in seen:
        return id(value) in _SOLVERS
    seen.add(id(value))
    return any(_integrates(part, seen) for part in _parts(value) if callable(part))


def _parts(value: Any) -> list[Any]:
    """What a callable may call in its turn."""
    kind = type(value)
    if kind is functools.partial:
        return [value.func, *value.args, *value.keywords.values()]
    if kind is MethodType:
        return [value.__func__, *_parts_of_object(value.__self__)]
    if kind is not FunctionType:
        return [] if isinstance(value, type | np.ufunc) else _parts_of_object(value)
    if is_left_alone(value):
        return []
    names = _names_in(value.__code__)
    if "odeint" in names or "solve_ivp" in names:
        return [integrate.odeint]
    found = [value.__globals__.get(name) for name in names]
    modules = [each for each in found if type(each) is ModuleType and each is not np]
    found += [vars(module).get(name) for module in modules for name in names]
    with suppress(ValueError):  # a variable that has no value yet
        found += [cell.cell_contents for cell in value.__closure__ or ()]
    return found


def _parts_of_object(value: Any) -> list[Any]:
    kind = type(value)
    if kind.__module__.startswith("talweg"):
        return list(getattr(value, "__dict__", {}).values())
    if is_left_alone(kind):
        return []
    methods = [each for base in kind.__mro__[:-1] for each in vars(base).values()]
    return [*getattr(value, "__dict__", {}).values(), *methods]


_names_in = functools.lru_cache(256)(names_in)


def bounded(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function itself, unless it reaches a solver."""
    if not _integrates(function, set()):
        return function
    return lambda *arguments: _Bounding().of(function)(*arguments)
