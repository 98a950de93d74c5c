"""The complex Voigt profile and its derivatives by x.

With u = x + i gamma, the profile is G(u) = w(u / (sigma sqrt 2)) / (sigma sqrt(2 pi)), where w is
the Faddeeva function. Its real part is ``scipy.special.voigt_profile``. Every partial derivative is
one by x, since dG/dgamma = i G' and dG/dsigma = sigma G'', and neither is singular at a zero width.

The functions here work on NumPy's complex numbers and on a kernel's alike.
"""

import math
from typing import Any

import numpy as np
lazy from scipy import special

ORDERS = 7
"""Enough for three derivatives by sigma."""

# The continued fraction's error after n steps is about n! / (2 |z|^2)^n, or 3e-19 at |z| = 8.
_FAR = 8.0
_STEPS = 14


def row_name(order: int, part: str) -> str:
    """The name in the table of operations for the real or imaginary part of a derivative."""
    return "voigt_profile" if (order, part) == (0, "real") else f"voigt_{order}_{part}"


def is_near(x: Any, y: Any) -> Any:
    """Whether the Gaussian part of w(x + iy) shows, which the continued fraction does not hold."""
    radius_squared = x * x + y * y
    low = (y < 1e-8) & (x * x - y * y < 750.0) & (radius_squared < 1e60)
    return (radius_squared < _FAR**2) | low


def near_derivative(order: int, profile: Any, u: Any, sigma: Any) -> Any:
    """By sigma^2 G[n+1] = -u G[n] - n G[n-1], which would cancel in the wings."""
    lower, scale = -1j / math.pi, -1.0 / (sigma * sigma)
    for n in range(1, order + 1):
        profile, lower = (u * profile + lower) * scale, profile * n
    return profile


def far_corrections(inverse: Any, sigma: Any) -> list[Any]:
    """A common divisor, then each derivative relative to the Lorentzian's, from 1 / u.

    This is the same recurrence run downwards, which is Laplace's continued fraction.
    """
    ratio = (inverse * sigma) * (inverse * sigma)
    terms = [ratio * -float(_STEPS) + 1.0, 1.0]
    for n in range(_STEPS - 1, 0, -1):
        terms.insert(0, ratio * terms[1] * -float(n) + terms[0])
    return terms[: ORDERS + 1]


def far_derivative(order: int, corrections: list[Any], inverse: Any) -> Any:
    lorentzian = inverse * (1j / math.pi) / corrections[0]
    for n in range(1, order + 1):
        lorentzian = lorentzian * inverse * -float(n)
    return lorentzian * corrections[order + 1]


def on_arrays(order: int, part: str, x: Any, sigma: Any, gamma: Any) -> Any:
    if (order, part) == (0, "real"):
        return special.voigt_profile(x, sigma, gamma)
    u = x + 1j * gamma
    z, inverse = u / (sigma * math.sqrt(2)), np.reciprocal(u)
    near = near_derivative(order, special.wofz(z) / (sigma * math.sqrt(2 * math.pi)), u, sigma)
    far = far_derivative(order, far_corrections(inverse, sigma), inverse)
    return getattr(np.where(is_near(z.real, z.imag), near, far), part)
