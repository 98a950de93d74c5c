"""What a sampler is given, and what it gives back."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.kernel.portable import Routine, call, portable


class Density(NamedTuple):
    """exp(-F) within a box. Where F is NaN it is zero."""

    value: Routine
    lower: Floats
    upper: Floats


@portable
def energy(density: Density, x: Floats, out: Floats) -> float:
    """F, which is never called outside the box."""
    for i in range(x.size):
        if not density.lower[i] <= x[i] <= density.upper[i]:
            return math.inf
    call(density.value, x, out)
    value: float = out[0]
    return value if value == value else math.inf


@dataclass(frozen=True)
class Guess:
    """Where the density lies, as far as is known before sampling it."""

    modes: Floats
    """One row for each chain."""
    root: Floats
    """W, such that W Wᵀ is about the covariance near a mode."""


@dataclass(frozen=True)
class Draws:
    x: Floats
    weights: Floats
    ess: Floats
    rhat: Floats
    """Both for each variable."""
    acceptance: float | None = None
    log_integral: float | None = None
    log_integral_error: float | None = None
    doubts: tuple[str, ...] = ()


@dataclass(frozen=True)
class Student:
    """A multivariate t distribution, whose tails are heavier than those of most densities."""

    mean: Floats
    root: Floats
    freedom: float

    def draw(self, generator: np.random.Generator, count: int) -> Floats:
        z = generator.standard_normal((count, self.mean.size))
        z *= np.sqrt(self.freedom / generator.chisquare(self.freedom, count))[:, None]
        return z @ self.root.T + self.mean

    def log_density(self, x: Floats) -> Floats:
        d, nu = self.mean.size, self.freedom
        z = (x - self.mean) @ np.linalg.inv(self.root).T
        constant = math.lgamma((nu + d) / 2) - math.lgamma(nu / 2) - d / 2 * math.log(nu * math.pi)
        constant -= np.linalg.slogdet(self.root)[1]
        return np.asarray(constant - (nu + d) / 2 * np.log1p(np.einsum("ij,ij->i", z, z) / nu))
