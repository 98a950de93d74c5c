"""The shapes of `talweg.shapes`, each with its integral where that has a closed form."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
lazy import scipy.special

from talweg.graph.nodes import Node
from talweg.models.base import BoundPair, Model
from talweg.models.polynomials import bernstein, polynomial

__all__ = [
    "bernstein",
    "crystal_ball",
    "exponential",
    "gauss",
    "lorentz",
    "polynomial",
    "uniform",
    "voigt",
]

_POSITIVE = (0.0, math.inf)
_ROOT_TWO_PI = math.sqrt(2 * math.pi)


def _shape(function: Any, integral: Callable[..., Any] | None = None, **bounds: BoundPair) -> Model:
    names = function.__code__.co_varnames[1 : function.__code__.co_argcount]
    return Model(function, names, function.__name__.lstrip("_"), bounds=bounds, integral=integral)


def _special(name: str, *operands: Any) -> Any:
    """A function of ``scipy.special``, whose import a traced model need not wait for."""
    for operand in operands:
        if isinstance(operand, Node):
            return operand.graph.apply(name, *operands)
    return getattr(scipy.special, name)(*operands)


def _normal_area(low: Any, high: Any) -> Any:
    """The standard normal's area between two points, as exp(...) * factor in the far tails."""
    mirrored = low < -high
    near, far = np.where(mirrored, -high, low), np.where(mirrored, -low, high)
    near, far = np.where(near < -1e8, -1e8, near), np.where(far > 1e9, 1e9, far)
    outside = near > 0
    near_tail = _special("erfcx", np.where(outside, near, -near) * math.sqrt(0.5))
    far_tail = _special("erfcx", far * math.sqrt(0.5)) * np.exp(0.5 * (near - far) * (near + far))
    exponent = -0.5 * near * near
    factor = np.where(outside, near_tail - far_tail, 2 - np.exp(exponent) * (near_tail + far_tail))
    return 0.5 * factor * np.exp(np.where(outside, exponent, 0.0))


def _gauss_integral(low: Any, high: Any, mu: Any, sigma: Any) -> Any:
    return _normal_area((low - mu) / sigma, (high - mu) / sigma) * np.sign(sigma)


def _gauss(x: Any, mu: Any, sigma: Any) -> Any:
    return np.exp(-0.5 * ((x - mu) / sigma) ** 2) / (_ROOT_TWO_PI * sigma)


def _exponential_integral(low: Any, high: Any, tau: Any) -> Any:
    return np.exp(-low / tau) * -np.expm1((low - high) / tau)


def _exponential(x: Any, tau: Any) -> Any:
    return np.exp(-x / tau) / tau


def _uniform_integral(low: Any, high: Any) -> Any:
    return high - low


def _uniform(x: Any) -> Any:
    return np.ones_like(x, dtype=float)


def _lorentz_integral(low: Any, high: Any, mu: Any, gamma: Any) -> Any:
    # One angle and not the difference of two, which would cancel in the tails.
    a, b = (np.clip((end - mu) / gamma, -1e30, 1e30) for end in (low, high))
    return np.arctan2(b - a, 1 + a * b) / math.pi


def _lorentz(x: Any, mu: Any, gamma: Any) -> Any:
    return (gamma / math.pi) / ((x - mu) ** 2 + gamma**2)


def _voigt(x: Any, mu: Any, sigma: Any, gamma: Any) -> Any:
    return _special("voigt_profile", x - mu, sigma, gamma)


def _crystal_tail(z: Any, alpha: Any, n: Any) -> Any:
    """The logarithm of the power law's base, which is 0 where the tail joins the core."""
    return np.log1p(np.where(z < -alpha, -alpha - z, 0.0) * (alpha / n))


def _crystal_area(alpha: Any, n: Any) -> Any:
    core = 0.5 * _ROOT_TWO_PI * _special("erfc", -alpha * math.sqrt(0.5))
    return core + n / (alpha * (n - 1)) * np.exp(-0.5 * alpha**2)


def _crystal_ball_integral(low: Any, high: Any, mu: Any, sigma: Any, alpha: Any, n: Any) -> Any:
    ends = [(end - mu) / sigma for end in (low, high)]
    core = _ROOT_TWO_PI * _normal_area(*(np.where(z < -alpha, -alpha, z) for z in ends))
    outer, inner = (_crystal_tail(z, alpha, n) for z in ends)
    tail = np.exp((1 - n) * inner - 0.5 * alpha**2) * -np.expm1((1 - n) * (outer - inner))
    return (core + tail * (n / (alpha * (n - 1)))) / _crystal_area(alpha, n)


def _crystal_ball(x: Any, mu: Any, sigma: Any, alpha: Any, n: Any) -> Any:
    z = (x - mu) / sigma
    exponent = np.where(z < -alpha, -0.5 * alpha**2 - n * _crystal_tail(z, alpha, n), -0.5 * z**2)
    return np.exp(exponent) / (sigma * _crystal_area(alpha, n))


gauss = _shape(_gauss, _gauss_integral, sigma=_POSITIVE)
"""``gauss(x, mu, sigma)``: the normal density."""

exponential = _shape(_exponential, _exponential_integral, tau=_POSITIVE)
"""``exponential(x, tau)``: exp(-x / tau) / tau."""

uniform = _shape(_uniform, _uniform_integral)
"""``uniform(x)``: 1 everywhere."""

lorentz = _shape(_lorentz, _lorentz_integral, gamma=_POSITIVE)
"""``lorentz(x, mu, gamma)``: the Cauchy or Breit-Wigner peak; ``gamma`` is the half width."""

voigt = _shape(_voigt, sigma=_POSITIVE, gamma=_POSITIVE)
"""``voigt(x, mu, sigma, gamma)``: a Lorentz peak of half width ``gamma``, blurred by ``sigma``."""

# The area is finite only for n above 1.
crystal_ball = _shape(
    _crystal_ball, _crystal_ball_integral, sigma=_POSITIVE, alpha=_POSITIVE, n=(1 + 1e-6, math.inf)
)
"""``crystal_ball(x, mu, sigma, alpha, n)``: a Gaussian, and a power law from ``alpha`` widths
below.
"""

IN_FORMULAS = {
    shape.label: shape for shape in (gauss, exponential, uniform, lorentz, voigt, crystal_ball)
}
