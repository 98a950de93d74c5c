"""What a sampler is given, and what it gives back."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from talweg.arrays import Floats
from talweg.kernel.jittable import Routine, call, jittable
from talweg.optimize.sampling.students import StudentMixture


class Density(NamedTuple):
    """exp(-F) within a box. Where F is NaN it is zero."""

    value: Routine
    lower: Floats
    upper: Floats


@jittable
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
    shape: StudentMixture | None = None
    """An approximation to the whole density, if that has several modes or a long tail."""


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
