"""The table of elementwise operations: one row each.

A row gives the function that computes the operation on arrays, its partial derivatives (written
in graph operations, so that second derivatives follow) and the code that computes it in a kernel.
"""

import functools
import importlib
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from talweg.graph import voigt


class Operation(NamedTuple):
    """One row of the table.

    ``code`` is an LLVM instruction, ``llvm.NAME`` for an intrinsic, ``libm.NAME`` or
    ``special.NAME`` for a function of the C library or of ``scipy.special.cython_special``, or
    ``inline`` if only the kernel's own code computes it. Vector code under the row's name, where
    there is some, replaces the library's in loops.

    ``partials`` has one function per argument, of the result ``f`` and the arguments. It is empty
    for a step function, whose derivative is zero wherever it has one.
    """

    code: str
    partials: tuple[Callable[..., Any], ...] = ()
    function: Callable[..., Any] | None = None
    """The array function, unless NumPy or ``scipy.special`` has it under the row's name."""


def _row(code: str, *partials: Callable[..., Any], function: Any = None) -> Operation:
    return Operation(code, partials, function)


def apply(name: str, node: Any, *others: Any) -> Any:
    """Use a row by name in a derivative, where importing its function would be slow."""
    return node.graph.apply(name, node, *others)


_TWO_BY_ROOT_PI = 2 / math.sqrt(math.pi)


def _erfcx_derivative(f: Any, a: Any) -> Any:
    """The closed form cancels for large arguments, where the asymptotic series stands in."""
    t = 0.5 / (a * a)
    series = -t * (1 - 3 * t * (1 - 5 * t * (1 - 7 * t * (1 - 9 * t))))
    return np.where(a > 50, _TWO_BY_ROOT_PI * series, 2 * a * f - _TWO_BY_ROOT_PI)


def _bessel_quotient(f: Any, a: Any, sign: float, scale: Any) -> Any:
    """J1(a) / a or I1(a) / a. Near zero its derivatives cancel, and the series stands in."""
    t = (sign / 4) * (a * a)
    series = 1 + t / 2 * (1 + t / 6 * (1 + t / 12 * (1 + t / 20 * (1 + t / 30))))
    return np.where(abs(a) < 0.1, 0.5 * scale * series, f / a)


def _by_differences(name: str, position: int, is_positive: bool = False) -> Callable[..., Any]:
    """The derivative by an order or a shape, which has no closed form. It keeps eleven digits."""

    def partial(f: Any, *arguments: Any) -> Any:
        at = arguments[position]
        step = apply("held", 1e-3 * at / np.sqrt(1 + at)) if is_positive else 1e-3

        def change(distance: Any) -> Any:
            above, below = (
                apply(name, *arguments[:position], at + side * distance, *arguments[position + 1 :])
                for side in (1, -1)
            )
            return above - below

        return (8 * change(step) - change(2 * step)) / (12 * step)

    return partial


def _gamma_density(a: Any, x: Any) -> Any:
    return np.exp(apply("xlogy", a - 1, x) - x - apply("gammaln", a))


def _beta_density(f: Any, a: Any, b: Any, x: Any) -> Any:
    return np.exp(apply("xlogy", a - 1, x) + apply("xlogy", b - 1, 1 - x) - apply("betaln", a, b))


def _bessel_row(name: str, below: float, above: float, scaling: Any = None) -> Operation:
    """The derivative is a mean of the neighbouring orders, with these signs."""

    def by_x(f: Any, v: Any, x: Any) -> Any:
        plain = 0.5 * (below * apply(name, v - 1, x) + above * apply(name, v + 1, x))
        return plain + scaling(x) * f if scaling else plain

    return _row(f"special.{name}", _by_differences(name, 0), by_x)


def _polygamma(order: int) -> Callable[[Any], Any]:
    return lambda a: importlib.import_module("scipy.special").polygamma(order, a)


def _voigt_row(order: int, part: str) -> Operation:
    other, sign = ("imag", -1.0) if part == "real" else ("real", 1.0)
    return _row(
        "inline",
        lambda f, *arguments: apply(voigt.row_name(order + 1, part), *arguments),
        lambda f, x, sigma, gamma: sigma * apply(voigt.row_name(order + 2, part), x, sigma, gamma),
        lambda f, *arguments: sign * apply(voigt.row_name(order + 1, other), *arguments),
        function=functools.partial(voigt.on_arrays, order, part),
    )


OPERATIONS: dict[str, Operation] = {
    "add": _row("fadd", lambda f, a, b: 1.0, lambda f, a, b: 1.0),
    "subtract": _row("fsub", lambda f, a, b: 1.0, lambda f, a, b: -1.0),
    "multiply": _row("fmul", lambda f, a, b: b, lambda f, a, b: a),
    "divide": _row("fdiv", lambda f, a, b: 1 / b, lambda f, a, b: -f / b),
    "negative": _row("fneg", lambda f, a: -1.0),
    "reciprocal": _row("inline", lambda f, a: -f * f, function=lambda a: np.divide(1.0, a)),
    "square": _row("inline", lambda f, a: 2 * a),
    "sqrt": _row("llvm.sqrt", lambda f, a: 0.5 / f),
    "cbrt": _row("libm.cbrt", lambda f, a: 1 / (3 * f * f)),
    "power": _row(
        "libm.pow", lambda f, a, b: b * apply("power_below", a, b, f), lambda f, a, b: f * np.log(a)
    ),
    # a ** (b - 1) from f = a ** b, for the price of a division.
    "power_below": _row(
        "inline",
        lambda g, a, b, f: (b - 1) * a ** (b - 2),
        lambda g, a, b, f: g * np.log(a),
        lambda g, a, b, f: 0.0,
        function=lambda a, b, f: np.power(a, b - 1.0),
    ),
    "hypot": _row("libm.hypot", lambda f, a, b: a / f, lambda f, a, b: b / f),
    "exp": _row("libm.exp", lambda f, a: f),
    "exp2": _row("libm.exp2", lambda f, a: math.log(2) * f),
    "expm1": _row("libm.expm1", lambda f, a: np.exp(a)),
    "log": _row("libm.log", lambda f, a: 1 / a),
    "log2": _row("libm.log2", lambda f, a: (1 / math.log(2)) / a),
    "log10": _row("libm.log10", lambda f, a: (1 / math.log(10)) / a),
    "log1p": _row("libm.log1p", lambda f, a: 1 / (1 + a)),
    "sin": _row("libm.sin", lambda f, a: np.cos(a)),
    "cos": _row("libm.cos", lambda f, a: -np.sin(a)),
    "tan": _row("libm.tan", lambda f, a: 1 + f * f),
    "arcsin": _row("libm.asin", lambda f, a: 1 / np.sqrt((1 - a) * (1 + a))),
    "arccos": _row("libm.acos", lambda f, a: -1 / np.sqrt((1 - a) * (1 + a))),
    "arctan": _row("libm.atan", lambda f, a: 1 / (1 + a * a)),
    "arctan2": _row(
        "libm.atan2", lambda f, a, b: b / (a * a + b * b), lambda f, a, b: -a / (a * a + b * b)
    ),
    "sinh": _row("libm.sinh", lambda f, a: np.cosh(a)),
    "cosh": _row("libm.cosh", lambda f, a: np.sinh(a)),
    "tanh": _row("libm.tanh", lambda f, a: (1 - f) * (1 + f)),
    "arcsinh": _row("libm.asinh", lambda f, a: 1 / np.sqrt(1 + a * a)),
    "arccosh": _row("libm.acosh", lambda f, a: 1 / np.sqrt((a - 1) * (a + 1))),
    "arctanh": _row("libm.atanh", lambda f, a: 1 / ((1 - a) * (1 + a))),
    "erf": _row("libm.erf", lambda f, a: _TWO_BY_ROOT_PI * apply("gaussian", a)),
    "erfc": _row("libm.erfc", lambda f, a: -_TWO_BY_ROOT_PI * apply("gaussian", a)),
    # exp(-a^2), which the error functions have computed already.
    "gaussian": _row("inline", lambda f, a: -2 * a * f, function=lambda a: np.exp(-(a * a))),
    "erfcx": _row("inline", _erfcx_derivative),
    "ndtr": _row(
        "inline", lambda f, a: apply("gaussian", -math.sqrt(0.5) * a) / math.sqrt(2 * math.pi)
    ),
    "log_ndtr": _row(
        "inline", lambda f, a: math.sqrt(2 / math.pi) / apply("erfcx", -math.sqrt(0.5) * a)
    ),
    "expit": _row("inline", lambda f, a: f * apply("expit", -a)),
    "logit": _row("inline", lambda f, a: 1 / (a * (1 - a))),
    "xlogy": _row(
        "inline", lambda f, a, b: np.log(b), lambda f, a, b: np.where(a == 0, 0.0, a / b)
    ),
    "gamma": _row("libm.tgamma", lambda f, a: f * apply("psi", a)),
    "gammaln": _row("libm.lgamma", lambda f, a: apply("psi", a)),
    "psi": _row("inline", lambda f, a: apply("trigamma", a)),
    "trigamma": _row("inline", lambda f, a: apply("tetragamma", a), function=_polygamma(1)),
    "tetragamma": _row("inline", lambda f, a: apply("pentagamma", a), function=_polygamma(2)),
    "pentagamma": _row("inline", lambda f, a: math.nan, function=_polygamma(3)),
    **{
        voigt.row_name(order, part): _voigt_row(order, part)
        for order in range(voigt.ORDERS)
        for part in ("real", "imag")
    },
    "j0": _row("inline", lambda f, a: -apply("j1", a)),
    "j1": _row("inline", lambda f, a: apply("j0", a) - _bessel_quotient(f, a, -1.0, 1.0)),
    "i0": _row("inline", lambda f, a: apply("i1", a)),
    "i1": _row("inline", lambda f, a: apply("i0", a) - _bessel_quotient(f, a, 1.0, 1.0)),
    "i0e": _row("inline", lambda f, a: apply("i1e", a) - np.sign(a) * f),
    "i1e": _row(
        "inline",
        lambda f, a: (
            apply("i0e", a) - np.sign(a) * f - _bessel_quotient(f, a, 1.0, np.exp(-abs(a)))
        ),
    ),
    "y0": _row("special.y0", lambda f, a: -apply("y1", a)),
    "y1": _row("special.y1", lambda f, a: apply("y0", a) - f / a),
    "k0": _row("special.k0", lambda f, a: -apply("k1", a)),
    "k1": _row("special.k1", lambda f, a: -apply("k0", a) - f / a),
    "k0e": _row("special.k0e", lambda f, a: f - apply("k1e", a)),
    "k1e": _row("special.k1e", lambda f, a: f - apply("k0e", a) - f / a),
    "exp1": _row("special.exp1", lambda f, a: -np.exp(-a) / a),
    "expi": _row("special.expi", lambda f, a: np.exp(a) / a),
    "jv": _bessel_row("jv", 1, -1),
    "yv": _bessel_row("yv", 1, -1),
    "iv": _bessel_row("iv", 1, 1),
    "kv": _bessel_row("kv", -1, -1),
    "ive": _bessel_row("ive", 1, 1, lambda x: -np.sign(x)),
    "kve": _bessel_row("kve", -1, -1, lambda x: 1.0),
    "gammainc": _row(
        "special.gammainc",
        _by_differences("gammainc", 0, True),
        lambda f, a, x: _gamma_density(a, x),
    ),
    "gammaincc": _row(
        "special.gammaincc",
        _by_differences("gammaincc", 0, True),
        lambda f, a, x: -_gamma_density(a, x),
    ),
    "betainc": _row(
        "special.betainc", *(_by_differences("betainc", j, True) for j in (0, 1)), _beta_density
    ),
    "betaln": _row(
        "special.betaln",
        lambda f, a, b: apply("psi", a) - apply("psi", a + b),
        lambda f, a, b: apply("psi", b) - apply("psi", a + b),
    ),
    "hyp1f1": _row(
        "special.hyp1f1",
        *(_by_differences("hyp1f1", j) for j in (0, 1)),
        lambda f, a, b, x: a / b * apply("hyp1f1", a + 1, b + 1, x),
    ),
    "hyp2f1": _row(
        "special.hyp2f1",
        *(_by_differences("hyp2f1", j) for j in (0, 1, 2)),
        lambda f, a, b, c, x: a * b / c * apply("hyp2f1", a + 1, b + 1, c + 1, x),
    ),
    "owens_t": _row(
        "special.owens_t",
        lambda f, h, a: (
            -np.exp(-0.5 * h * h) * apply("erf", a * h * math.sqrt(0.5)) / math.sqrt(8 * math.pi)
        ),
        lambda f, h, a: np.exp(-0.5 * h * h * (1 + a * a)) / (2 * math.pi * (1 + a * a)),
    ),
    "erfinv": _row("special.erfinv", lambda f, a: np.exp(f * f) / _TWO_BY_ROOT_PI),
    "erfcinv": _row("special.erfcinv", lambda f, a: -np.exp(f * f) / _TWO_BY_ROOT_PI),
    "ndtri": _row("special.ndtri", lambda f, a: math.sqrt(2 * math.pi) * np.exp(0.5 * f * f)),
    "wrightomega": _row("special.wrightomega", lambda f, a: f / (1 + f)),
    "absolute": _row("llvm.fabs", lambda f, a: np.sign(a)),
    "remainder": _row("inline", lambda f, a, b: 1.0, lambda f, a, b: -np.rint((a - f) / b)),
    "copysign": _row(
        "llvm.copysign",
        lambda f, a, b: np.copysign(1.0, a) * np.copysign(1.0, b),
        lambda f, a, b: 0.0,
    ),
    "sign": _row("inline"),
    "floor": _row("llvm.floor"),
    "ceil": _row("llvm.ceil"),
    "trunc": _row("llvm.trunc"),
    "rint": _row("llvm.rint"),
    "less": _row("fcmp olt"),
    "less_equal": _row("fcmp ole"),
    "greater": _row("fcmp ogt"),
    "greater_equal": _row("fcmp oge"),
    "equal": _row("fcmp oeq"),
    "not_equal": _row("fcmp une"),
    "logical_and": _row("and"),
    "logical_or": _row("or"),
    "logical_xor": _row("xor"),
    # The derivative of a choice is the choice of the derivatives, so it needs no partials.
    "where": _row("inline", function=np.where),
    # A NaN in a chain of derivatives is zero times infinity, as in x ** b at x = 0. The zero wins.
    "definite": _row("inline", lambda f, a: 1.0, function=lambda a: np.where(np.isnan(a), 0.0, a)),
    # Stop-gradient: the value with no derivative, for a shift that cancels in the end.
    "held": _row("inline", lambda f, a: 0.0, function=lambda a: a),
}

LOGICAL = frozenset(
    name for name, row in OPERATIONS.items() if row.code.startswith(("fcmp", "and", "or", "xor"))
)
"""The operations that give true or false."""


def is_step(name: str) -> bool:
    """Whether an operation jumps, so that the last bit of its argument can matter."""
    return name in ("remainder", "copysign") or (
        name in OPERATIONS and name != "where" and not OPERATIONS[name].partials
    )


@functools.cache
def array_function(name: str) -> Callable[..., Any]:
    """The function that computes a row on arrays."""
    return OPERATIONS[name].function or ufunc_named(name)


def ufunc_named(name: str) -> Any:
    """NumPy's ufunc of that name, or else whatever ``scipy.special`` has, or None."""
    found = vars(np).get(name)
    if isinstance(found, np.ufunc):
        return found
    return getattr(importlib.import_module("scipy.special"), name, None)
