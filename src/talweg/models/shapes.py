"""The shapes of `talweg.shapes`, each with its integral where that has a closed form."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
lazy import scipy.special

from talweg.graph.nodes import Node
from talweg.models.base import BoundPair, Model
from talweg.models.polynomials import bernstein, chebyshev, polynomial

__all__ = [
    "argus",
    "bernstein",
    "breit_wigner",
    "chebyshev",
    "crystal_ball",
    "doniach",
    "double_crystal_ball",
    "exp_gauss",
    "exp_slope",
    "exponential",
    "gauss",
    "lorentz",
    "polynomial",
    "pseudo_voigt",
    "skew_gauss",
    "uniform",
    "voigt",
]

_POSITIVE = (0.0, math.inf)
_POWER = (1 + 1e-6, math.inf)  # of a tail, whose area is finite only above 1
_HALF_WIDTH = math.sqrt(2 * math.log(2))  # of the standard normal, at half its height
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


def _exp_slope_integral(low: Any, high: Any, slope: Any) -> Any:
    rises = slope > 0
    rate = np.where(rises, slope, -slope)
    t = rate * (high - low)
    series = (high - low) * np.polyval(
        [(-1) ** k / math.factorial(k + 1) for k in range(8)][::-1], t
    )
    length = np.where(t < 0.05, series, -np.expm1(-t) / np.where(t < 0.05, 1.0, rate))
    return np.exp(slope * np.where(rises, high, low)) * length


def _exp_slope(x: Any, slope: Any) -> Any:
    return np.exp(slope * x)


def _exp_gauss_integral(low: Any, high: Any, tau: Any, mu: Any, sigma: Any) -> Any:
    first, last = (_exp_gauss(np.clip(end, -1e100, 1e100), tau, mu, sigma) for end in (low, high))
    return _gauss_integral(low, high, mu, sigma) + tau * (first - last)


def _exp_gauss(x: Any, tau: Any, mu: Any, sigma: Any) -> Any:
    """exp(k^2 / 2 - k z) erfc(u) / (2 tau), with u = (k - z) / sqrt(2) and k = sigma / tau."""
    z, k = (x - mu) / sigma, sigma / tau
    u = (k - z) * math.sqrt(0.5)
    early = u > 0  # there the exponential overflows as erfc underflows
    scaled = _special("erfcx", np.where(early, u, -u))
    factor = np.where(early, scaled, 2 - np.exp(-u * u) * scaled)
    return factor * np.exp(np.where(early, -0.5 * z * z, k * (0.5 * k - z))) / (2 * tau)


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


def _pseudo_voigt_integral(low: Any, high: Any, mu: Any, gamma: Any, eta: Any) -> Any:
    normal = _gauss_integral(low, high, mu, gamma / _HALF_WIDTH)
    return eta * _lorentz_integral(low, high, mu, gamma) + (1 - eta) * normal


def _pseudo_voigt(x: Any, mu: Any, gamma: Any, eta: Any) -> Any:
    return eta * _lorentz(x, mu, gamma) + (1 - eta) * _gauss(x, mu, gamma / _HALF_WIDTH)


def _skew_gauss(x: Any, mu: Any, sigma: Any, alpha: Any) -> Any:
    z = (x - mu) / sigma
    return np.exp(_special("log_ndtr", alpha * z) - 0.5 * z * z) * (2 / (_ROOT_TWO_PI * sigma))


def _doniach_integral(low: Any, high: Any, mu: Any, gamma: Any, alpha: Any) -> Any:
    def above(end: Any) -> Any:
        z = np.minimum((end - mu) / gamma, 1e100)
        angle = np.arctan2(1.0, z) / math.pi
        return (1 + z * z) ** (alpha / 2) * angle * np.sinc(alpha * angle)

    return above(low) - above(high)


def _doniach(x: Any, mu: Any, gamma: Any, alpha: Any) -> Any:
    z = (x - mu) / gamma
    wave = np.sin((1 - alpha) * np.arctan2(1.0, z))
    return wave * (1 + z * z) ** ((alpha - 1) / 2) / (math.pi * gamma)


def _pole(mass: Any, width: Any) -> tuple[Any, Any, Any]:
    """p, q and p^2 + q^2, where (p + i q)^2 = mass^2 + i mass width."""
    square = mass * np.hypot(mass, width)
    p = np.sqrt((square + mass * mass) / 2)
    return p, mass * width / (2 * p), square


def _breit_wigner_integral(low: Any, high: Any, mass: Any, width: Any) -> Any:
    p, q, _ = _pole(mass, width)
    low, high = (np.clip(end, 0.0, 1e25) for end in (low, high))
    first, last = (np.log1p(4 * p * end / ((end - p) ** 2 + q * q)) for end in (low, high))
    peaks = _lorentz_integral(low, high, p, q) + _lorentz_integral(low, high, -p, q)
    return peaks + (last - first) * q / (2 * math.pi * p)


def _breit_wigner(x: Any, mass: Any, width: Any) -> Any:
    _, q, square = _pole(mass, width)
    denominator = ((x - mass) * (x + mass)) ** 2 + (mass * width) ** 2
    return (4 / math.pi * q * square) * np.where(x < 0, 0.0, 1 / denominator)


def _argus_area(u: Any, c: Any) -> Any:
    """The integral of sqrt(t) exp(c t) from 0 to u, by its series where the closed form cancels."""
    inside, is_small = u > 0, c * u > -0.5
    u = np.where(inside, u, 1.0)
    a = np.sqrt(np.where(is_small, 1.0, -c * u))
    series = np.polyval([1 / (math.factorial(k) * (k + 1.5)) for k in range(16)][::-1], c * u)
    closed = (math.sqrt(math.pi) / 2 * _special("erf", a) - a * np.exp(-a * a)) / a**3
    return np.where(inside, u * np.sqrt(u) * np.where(is_small, series, closed), 0.0)


def _argus_integral(low: Any, high: Any, m0: Any, c: Any) -> Any:
    first, last = (_argus_area(1 - (np.clip(end, 0.0, 1e100) / m0) ** 2, c) for end in (low, high))
    return (first - last) / _argus_area(1.0, c)


def _argus(x: Any, m0: Any, c: Any) -> Any:
    inside = (x > 0) & (x < m0)
    u = np.where(inside, 1 - (x / m0) ** 2, 1.0)
    height = 2 / (m0 * m0 * _argus_area(1.0, c))
    return height * np.where(inside, x * np.sqrt(u), 0.0) * np.exp(c * u)


def _crystal_tail(z: Any, alpha: Any, n: Any) -> Any:
    """The logarithm of the power law's base, which is 0 where the tail joins the core."""
    return np.log1p(np.where(z < -alpha, -alpha - z, 0.0) * (alpha / n))


def _crystal_area(alpha: Any, n: Any) -> Any:
    core = 0.5 * _ROOT_TWO_PI * _special("erfc", -alpha * math.sqrt(0.5))
    return core + n / (alpha * (n - 1)) * np.exp(-0.5 * alpha**2)


def _crystal_tail_area(ends: list[Any], alpha: Any, n: Any) -> Any:
    outer, inner = (_crystal_tail(z, alpha, n) for z in ends)
    tail = np.exp((1 - n) * inner - 0.5 * alpha**2) * -np.expm1((1 - n) * (outer - inner))
    return tail * (n / (alpha * (n - 1)))


def _crystal_ball_integral(low: Any, high: Any, mu: Any, sigma: Any, alpha: Any, n: Any) -> Any:
    ends = [(end - mu) / sigma for end in (low, high)]
    core = _ROOT_TWO_PI * _normal_area(*(np.where(z < -alpha, -alpha, z) for z in ends))
    return (core + _crystal_tail_area(ends, alpha, n)) / _crystal_area(alpha, n)


def _crystal_ball(x: Any, mu: Any, sigma: Any, alpha: Any, n: Any) -> Any:
    z = (x - mu) / sigma
    exponent = np.where(z < -alpha, -0.5 * alpha**2 - n * _crystal_tail(z, alpha, n), -0.5 * z**2)
    return np.exp(exponent) / (sigma * _crystal_area(alpha, n))


def _double_crystal_ball_integral(low: Any, high: Any, mu: Any, sigma: Any, *tails: Any) -> Any:
    lower, upper = tails[:2], tails[2:]
    a, b = (low - mu) / sigma, (high - mu) / sigma
    core = _ROOT_TWO_PI * _normal_area(*(np.clip(z, -lower[0], upper[0]) for z in (a, b)))
    area = core + _crystal_tail_area([a, b], *lower) + _crystal_tail_area([-b, -a], *upper)
    return area / (_crystal_area(*lower) + _crystal_area(*upper) - _ROOT_TWO_PI)


def _double_crystal_ball(
    x: Any, mu: Any, sigma: Any, alpha_low: Any, n_low: Any, alpha_high: Any, n_high: Any
) -> Any:
    z = (x - mu) / sigma
    below = -0.5 * alpha_low**2 - n_low * _crystal_tail(z, alpha_low, n_low)
    above = -0.5 * alpha_high**2 - n_high * _crystal_tail(-z, alpha_high, n_high)
    exponent = np.where(z < -alpha_low, below, np.where(-z < -alpha_high, above, -0.5 * z**2))
    area = _crystal_area(alpha_low, n_low) + _crystal_area(alpha_high, n_high) - _ROOT_TWO_PI
    return np.exp(exponent) / (sigma * area)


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

crystal_ball = _shape(
    _crystal_ball, _crystal_ball_integral, sigma=_POSITIVE, alpha=_POSITIVE, n=_POWER
)
"""``crystal_ball(x, mu, sigma, alpha, n)``: a Gaussian, and a power law from ``alpha`` widths
below.
"""

double_crystal_ball = _shape(
    _double_crystal_ball,
    _double_crystal_ball_integral,
    **dict.fromkeys(("sigma", "alpha_low", "alpha_high"), _POSITIVE),
    **dict.fromkeys(("n_low", "n_high"), _POWER),
)
"""``double_crystal_ball(x, mu, sigma, alpha_low, n_low, alpha_high, n_high)``: a Gaussian with a
power law on each side.
"""

exp_slope = _shape(_exp_slope, _exp_slope_integral)
"""``exp_slope(x, slope)``: exp(slope x), which may fall, be level or rise."""

exp_gauss = _shape(_exp_gauss, _exp_gauss_integral, tau=_POSITIVE, sigma=_POSITIVE)
"""``exp_gauss(x, tau, mu, sigma)``: a decay that begins at ``mu``, smeared by a Gaussian."""

breit_wigner = _shape(_breit_wigner, _breit_wigner_integral, mass=_POSITIVE, width=_POSITIVE)
"""``breit_wigner(x, mass, width)``: the relativistic resonance of a constant full width,
1 / ((x^2 - mass^2)^2 + mass^2 width^2) for positive x.
"""

argus = _shape(_argus, _argus_integral, m0=_POSITIVE, c=(-math.inf, 0.0))
"""``argus(x, m0, c)``: x sqrt(u) exp(c u) with u = 1 - (x / m0)^2, up to the endpoint ``m0``."""

pseudo_voigt = _shape(_pseudo_voigt, _pseudo_voigt_integral, gamma=_POSITIVE, eta=(0.0, 1.0))
"""``pseudo_voigt(x, mu, gamma, eta)``: a Lorentz peak with the share ``eta`` and a Gaussian, both
of the half width ``gamma``.
"""

skew_gauss = _shape(_skew_gauss, sigma=_POSITIVE)
"""``skew_gauss(x, mu, sigma, alpha)``: Azzalini's skew-normal density. A positive ``alpha`` gives
a tail above.
"""

doniach = _shape(_doniach, _doniach_integral, gamma=_POSITIVE, alpha=(0.0, 1.0))
"""``doniach(x, mu, gamma, alpha)``: the Doniach-Šunjić line, with a tail below. It is `lorentz` at
``alpha`` = 0, and otherwise has no finite area.
"""

IN_FORMULAS = {name: shape for name in __all__ if isinstance(shape := globals()[name], Model)}
