"""Stand-ins for those of SciPy's special functions that are not ufuncs."""

import math
import operator
from typing import Any

import numpy as np
from scipy import special

from talweg.graph.arrays.traced import Arrays
from talweg.models.library.language import from_table


def _lambert(x: Any, branch: int) -> Any:
    """By a recursion that doubles the digits (Lóczi, Appl. Math. Comput. 433, 2022).

    Two last steps with a fixed slope carry the first two derivatives.
    """
    x = x * 1.0
    root = np.sqrt(1 + math.e * x)
    if branch:
        size = np.log(-x)
        w = np.where(x < -0.25, -1 - math.sqrt(2) * root, size - np.log(-size))
    else:
        w = np.where(x < 0, math.e * x * np.log1p(root) / (root + root * root), np.log1p(x))
    for _ in range(5):
        w = np.where((x == 0) | (w == -1), w, w / (1 + w) * (1 + np.log(x / w)))
    w = x.graph.apply("held", w)
    slope = np.where(w == -1, math.inf, 1 + w)
    for _ in range(2):
        w = w + (x * np.exp(-w) - w) / slope
    return w


def _lambertw(arrays: Arrays, z: Any, k: int = 0, tol: float = 1e-8) -> Any:
    """It is NaN where the real function is not real."""
    if k not in (0, -1) or z.dtype == complex:
        raise TypeError
    return arrays.mapped(lambda x: _lambert(x, k) + 0j, [z])


def _logsumexp(arrays: Arrays, a: Any, axis: Any = None, b: Any = 1.0) -> Any:
    a = arrays.of(a)
    shift = np.max(a, axis, keepdims=True)
    return np.log(np.sum(b * np.exp(a - shift), axis)) + np.max(a, axis)


def _softmax(arrays: Arrays, x: Any, axis: Any = None) -> Any:
    x = arrays.of(x)
    terms = np.exp(x - np.max(x, axis, keepdims=True))
    return terms / np.sum(terms, axis, keepdims=True)


def _spherical_jn(_: Arrays, n: int, z: Any) -> Any:
    size = abs(z)
    value = (
        np.sqrt(math.pi / 2 / size) * special.jv(n + 0.5, size) * np.sign(z) ** operator.index(n)
    )
    return np.where(z == 0, (n == 0) + (n == 1) * z / 3, value)


stand_in = from_table({
    "lambertw": _lambertw,
    "logsumexp": _logsumexp,
    "softmax": _softmax,
    "softplus": lambda _, x: np.logaddexp(0.0, x),
    "factorial": lambda _, n: np.where(n < 0, 0.0, special.gamma(n + 1.0)),
    "spherical_jn": _spherical_jn,
})  # fmt: skip
