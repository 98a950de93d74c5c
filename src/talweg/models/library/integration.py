"""Stand-ins for ``scipy.integrate``: sums over samples, ``quad``, and the solvers of ODEs."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from talweg.graph.arrays.functions import trapezoids
from talweg.graph.arrays.linear import linear_rule
from talweg.graph.arrays.traced import Arrays
from talweg.graph.evaluation import evaluate
from talweg.graph.symbols import concrete, is_symbol, varies
from talweg.models.library.branches import per_point
from talweg.models.library.language import bound
lazy from talweg.models.library import odes

# Choices: the step and the reach of each rule in turn. Then how closely it must agree with the rule
# of twice its step, at first and at any minimum, and how far off SciPy's answer may be.
_RULES = (1 / 16, 3.5), (1 / 32, 4.5), (1 / 64, 5.5), (1 / 128, 5.5)
_SETTLED, _HOLDS, _AGREEMENT = 1e-7, 1e-5, 1e-6
_MOST_NODES = 20_000_000  # a choice, for all points together


def _cumulative_trapezoid(
    arrays: Arrays, y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1, initial: Any = None
) -> Any:
    found = np.cumsum(trapezoids(arrays, y, x, dx, axis), axis)
    if initial is None:
        return found
    return np.pad(found, [(int(j == axis % found.ndim), 0) for j in range(found.ndim)])


def _is_infinite(limit: Any) -> bool:
    return not is_symbol(limit) and math.isinf(limit)


def _mapped(u: Any, a: Any, b: Any) -> tuple[Any, Any]:
    """The double exponential substitution x(u) of Takahasi and Mori (1974), and its slope."""
    inner, slope = math.pi / 2 * np.sinh(u), math.pi / 2 * np.cosh(u)
    if _is_infinite(a) and _is_infinite(b):
        return np.sinh(inner), math.copysign(1, b) * slope * np.cosh(inner)
    if _is_infinite(a) or _is_infinite(b):
        end, far, sign = (b, a, -1.0) if _is_infinite(a) else (a, b, 1.0)
        distance = math.copysign(1, far) * np.exp(2 * inner)
        return end + distance, sign * 2 * slope * distance
    share = 1 / (1 + np.exp(2 * abs(inner)))
    x = (
        np.where(u < 0, 1.0, 0.0) * a
        + np.where(u < 0, 0.0, 1.0) * b
        + np.where(u < 0, share, -share) * (b - a)
    )
    return x, slope * 2 * share * (1 - share) * (b - a)


def _quad(
    arrays: Arrays,
    real: Any,
    func: Callable[..., Any],
    a: Any,
    b: Any,
    args: Any = (),
    *,
    epsabs: float = 0.0,
    epsrel: float = 0.0,
    limit: int = 50,
) -> Any:
    """A fixed rule whose limits may move, as fine as the values at the trace's point need."""
    graph, args = arrays.graph, args if type(args) is tuple else (args,)
    graph.looked_at = True  # so that each fit chooses its own rule
    for step, reach in _RULES:
        count = round(reach / step)
        u = np.arange(-count, count + 1).reshape((-1,) + (1,) * graph.watch.per_point) * step
        if len(u) * graph.lengths[graph.watch.axis] ** bool(graph.watch.per_point) > _MOST_NODES:
            break
        x, slope = _mapped(u, a, b)
        terms = per_point(graph, func, arrays.of(x), *args) * slope
        if not (varies(terms) or graph.watch.per_point):
            return real(func, *concrete([a, b]), concrete(args))
        # Far out, a formula may overflow or meet its singularity. The weights there are negligible.
        terms = np.where(np.isfinite(terms) | (abs(u) < 1), terms, 0.0)
        terms = arrays.of(terms)
        fine, change, tails = (
            arrays.call(np.sum, [each, 0], {})
            for each in (
                terms * step,
                terms * (step * (-1.0) ** np.round(u / step)),
                abs(terms[:: 2 * count]),
            )
        )
        value, error = (
            graph.lift(np.ravel(each) if np.ndim(each) else each)
            for each in (fine, abs(change) + tails)
        )
        share = graph.largest(error / (abs(value) + 1e-6 * graph.largest(abs(value))))
        if not evaluate(graph, [share.index], graph.watch.point)[0] > _SETTLED:
            graph.tolerances[value.index] = _AGREEMENT
            graph.doubts.append((share > _HOLDS).index)
            return (fine if np.size(fine) > 1 or not np.ndim(fine) else fine.item()), 0.0
    raise graph.refusal(
        "Split the integral where its integrand has a kink, a jump or a narrow peak"
    )


_OF_SAMPLES = {
    "cumulative_trapezoid": _cumulative_trapezoid,
    "trapezoid": lambda arrays, *given, **options: arrays.call(np.trapezoid, given, options),
}


def stand_in(arrays: Arrays, real: Any) -> Any:
    name = getattr(real, "__name__", "")
    if name in ("simpson", "cumulative_simpson", "romb"):
        return bound(arrays, linear_rule(real), real)
    if name in _OF_SAMPLES:
        return bound(arrays, _OF_SAMPLES[name], real)
    if name not in ("quad", "odeint", "solve_ivp"):
        return real
    rule = _quad if name == "quad" else getattr(odes, name)
    return bound(
        arrays,
        lambda arrays, *given, **options: rule(arrays, real, *given, **options),
        real,
        lambda _: True,
    )
