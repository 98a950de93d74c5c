"""The implicit Runge-Kutta method Radau IIA of order 5, for stiff equations.

It follows Hairer and Wanner, Solving Ordinary Differential Equations II, IV.8. The simplified
Newton iteration uses the Jacobian of the states for each block of sensitivities too.
"""

import math
from typing import Any

import numpy as np

from talweg.kernel.jittable import call, jittable
from talweg.kernel.odes.state import Equations, Work, interpolate, larger, rates_at

_ROOT_6 = math.sqrt(6)
_C = np.array([(4 - _ROOT_6) / 10, (4 + _ROOT_6) / 10, 1.0])
_POWERS = _C[:, None] ** np.arange(3)
_A_INVERSE = _POWERS @ np.linalg.inv(_POWERS * _C[:, None] / np.arange(1, 4))  # by collocation
_ERROR = np.array([-13 - 7 * _ROOT_6, -13 + 7 * _ROOT_6, -1]) / 3


def _eigensystem() -> tuple[Any, Any, Any]:
    """The real eigenvalue and one of the complex pair, with the ways to their basis and back."""
    values, vectors = np.linalg.eig(_A_INVERSE)
    kept = np.argsort(values.imag)[1:]
    return values[kept], np.linalg.inv(vectors)[kept], vectors[:, kept].copy(order="C") * [1, 2]


_EIGENVALUES, _TO_BASIS, _FROM_BASIS = _eigensystem()

# Choices: the most Newton iterations, and the share of the allowed error at which they end.
_MOST_ITERATIONS, _SETTLED = 8, 0.3
# The estimate is of order 3 and the step of order 5, so its true error is far smaller.
_CAUTION = 30.0


@jittable
def _decompose(a: Any, band: int) -> None:
    """L and U in place, with the reciprocals of the pivots. λ/h - J needs no pivoting: where its
    diagonal is poor the Newton iteration fails, and a shorter step makes it dominant.
    """
    for k in range(len(a)):
        end = min(k + band + 1, len(a))
        a[k, k] = a[k, k].conjugate() * (1 / (a[k, k].real ** 2 + a[k, k].imag ** 2))
        for i in range(k + 1, end):
            a[i, k] *= a[k, k]
            for j in range(k + 1, end):
                a[i, j] -= a[i, k] * a[k, j]


@jittable
def _substitute(a: Any, band: int, b: Any) -> None:
    """Solve in place."""
    for i in range(len(b)):
        for j in range(max(i - band, 0), i):
            b[i] -= a[i, j] * b[j]
    for i in range(len(b) - 1, -1, -1):
        for j in range(i + 1, min(i + band + 1, len(b))):
            b[i] -= a[i, j] * b[j]
        b[i] *= a[i, i]


@jittable
def _factorise(equations: Equations, work: Work, band: int, t: float, h: float) -> None:
    n = work.factors.shape[1]
    work.x[0] = t
    for i in range(n):
        work.trial[i] = work.y[i]
    call(equations.jacobian, work.x, work.jacobian)
    for e in range(2):
        for i in range(n):
            for j in range(max(i - band, 0), min(i + band + 1, n)):
                work.factors[e, i, j] = -work.jacobian[i * n + j]
            work.factors[e, i, i] += _EIGENVALUES[e] * (1 / h)
        _decompose(work.factors[e], band)


@jittable
def _newton_step(equations: Equations, work: Work, band: int, t: float, h: float) -> float:
    """Improve the increments; return the size of the change."""
    z, slopes, residuals = work.increments, work.slopes, work.residuals
    n, change, rate = residuals.shape[1], 0.0, 1 / h
    for stage in range(3):
        for i in range(len(work.y)):
            work.trial[i] = work.y[i] + z[stage, i]
        rates_at(equations, work, t + _C[stage] * h, slopes[1 + stage])
    for first in range(0, len(work.y), n):
        for i in range(n):
            real, pair, at = 0j, 0j, first + i
            for s in range(3):
                implied = _A_INVERSE[s, 0] * z[0, at] + _A_INVERSE[s, 1] * z[1, at]
                miss = slopes[1 + s, at] - (implied + _A_INVERSE[s, 2] * z[2, at]) * rate
                real, pair = real + _TO_BASIS[0, s] * miss, pair + _TO_BASIS[1, s] * miss
            residuals[0, i], residuals[1, i] = real, pair
        for e in range(2):
            _substitute(work.factors[e], band, residuals[e])
        for i in range(n):
            real, pair = residuals[0, i], residuals[1, i]
            for s in range(3):
                step = (_FROM_BASIS[s, 0] * real + _FROM_BASIS[s, 1] * pair).real
                z[s, first + i] += step
                change = larger(change, step * work.weights[first + i])
    return change


@jittable
def implicit_step(
    equations: Equations, work: Work, band: int, t: float, h: float, last: float
) -> float:
    """As `explicit_step`. The curve of the ``last`` step gives the first guess."""
    y, z, slopes, n = work.y, work.increments, work.slopes, work.factors.shape[1]
    _factorise(equations, work, band, t, h)
    for stage in range(3):
        for i in range(len(y)):
            z[stage, i] = interpolate(work.curve, 1 + _C[stage] * h / last, i) - y[i] if last else 0
    change, before = math.inf, math.inf
    for _ in range(_MOST_ITERATIONS):
        change, before = _newton_step(equations, work, band, t, h), change
        if change < _SETTLED or not change < 100 * before:
            break
    if not change < _SETTLED:
        return math.inf
    error = 0.0
    for i in range(len(y)):
        work.trial[i] = y[i] + z[2, i]
        slopes[1, i] = (
            slopes[0, i] + (_ERROR[0] * z[0, i] + _ERROR[1] * z[1, i] + _ERROR[2] * z[2, i]) / h
        )
    filtered = work.residuals[0]
    for first in range(0, len(y), n):
        for i in range(n):
            filtered[i] = slopes[1, first + i]
        _substitute(work.factors[0], band, filtered)
        for i in range(n):
            error = larger(error, filtered[i].real * work.weights[first + i])
    rates_at(equations, work, t + h, slopes[6])
    return error / _CAUTION


@jittable
def implicit_curve(work: Work) -> None:
    """The collocation polynomial."""
    z, curve = work.increments, work.curve
    for i in range(len(work.y)):
        early = (z[0, i] - _C[0] * z[2, i]) / (_C[0] * (1 - _C[0]))
        late = (z[1, i] - _C[1] * z[2, i]) / (_C[1] * (1 - _C[1]))
        curve[0, i], curve[1, i], curve[3, i] = work.y[i], z[2, i], (late - early) / (_C[1] - _C[0])
        curve[2, i], curve[4, i] = early - _C[0] * curve[3, i], 0.0
