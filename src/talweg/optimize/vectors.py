"""Arithmetic on whole vectors: a loop under Numba and a NumPy call in CPython.

Solvers built from these are quick both for two variables, compiled, and for ten thousand with a
gradient written in Python.
"""

import numpy as np

from talweg.arrays import Floats
from talweg.kernel.jittable import interpreted_as

EPSILON = float(np.finfo(float).eps)


@interpreted_as(lambda a, b: a.dot(b))
def dot(a: Floats, b: Floats) -> float:
    """Σ a b."""
    total = 0.0
    for i in range(a.size):
        total += a[i] * b[i]
    return total


@interpreted_as(lambda a, out: np.copyto(out, a))
def copy(a: Floats, out: Floats) -> None:
    """out = a."""
    for i in range(a.size):
        out[i] = a[i]


@interpreted_as(lambda value, out: out.fill(value))
def fill(value: float, out: Floats) -> None:
    """Set every element."""
    for i in range(out.size):
        out[i] = value


def _combine(alpha: float, a: Floats, beta: float, b: Floats, out: Floats) -> None:
    """Most factors are ±1, and each product that is spared is a pass through memory."""
    first = a if alpha == 1 else alpha * a
    if beta == -1:
        np.subtract(first, b, out)
    else:
        np.add(first, b if beta == 1 else beta * b, out)


@interpreted_as(_combine)
def combine(alpha: float, a: Floats, beta: float, b: Floats, out: Floats) -> None:
    """out = α a + β b; ``out`` may be either of them."""
    for i in range(a.size):
        out[i] = alpha * a[i] + beta * b[i]


@interpreted_as(lambda alpha, a, b, out: np.multiply(alpha * a, b, out))
def multiply(alpha: float, a: Floats, b: Floats, out: Floats) -> None:
    """out = α a b, element by element."""
    for i in range(a.size):
        out[i] = alpha * a[i] * b[i]


@interpreted_as(lambda a, b, weights: (a * b).dot(weights))
def weighted_dot(a: Floats, b: Floats, weights: Floats) -> float:
    """Σ a b weights."""
    total = 0.0
    for i in range(a.size):
        total += a[i] * b[i] * weights[i]
    return total


@interpreted_as(lambda step, metric: step.dot(step / metric))
def squared_length(step: Floats, metric: Floats) -> float:
    """Σ step² / metric."""
    total = 0.0
    for i in range(step.size):
        total += step[i] * (step[i] / metric[i])
    return total


def _keep(mask: Floats, a: Floats) -> None:
    if mask[mask.argmin()] == 0:
        np.copyto(a, 0.0, where=mask == 0)


@interpreted_as(_keep)
def keep(mask: Floats, a: Floats) -> None:
    """Set to zero the elements, finite or not, whose mask is zero."""
    for i in range(a.size):
        if mask[i] == 0:
            a[i] = 0.0


@interpreted_as(lambda step, x, floor: (abs(step) / np.maximum(abs(x), floor)).max())
def relative_size(step: Floats, x: Floats, floor: Floats) -> float:
    """The largest |step| / max(|x|, floor); NaN if any is."""
    largest = 0.0
    for i in range(x.size):
        ratio = abs(step[i]) / max(abs(x[i]), floor[i])
        if ratio > largest or ratio != ratio:
            largest = ratio
    return largest
