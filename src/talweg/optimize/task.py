"""What a method is asked to do, and what it hands back."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.errors import InputError
from talweg.kernel.jittable import Routine
from talweg.optimize.objective import Objective
from talweg.optimize.status import Status

DENSE_LIMIT = 100
"""A choice: the most variables for which a Hessian is formed only to check or to speed a result."""


class Constraints(NamedTuple):
    """m functions c of d variables, each to be zero or to be at least zero."""

    values: Routine  # fills the m values
    jacobian: Routine  # fills the m values and then m rows of d derivatives
    curvature: Routine  # reads x and then m weights w, and fills the d * d Hessian of Σ w c
    least_multipliers: Floats  # -∞ for c = 0, and 0 for c ≥ 0

    def signed(self, multipliers: Floats) -> Floats:
        """The μ of L = F - Σ μ c as the λ of L = F + Σ λ g - Σ λ h, for g = 0 and h ≥ 0."""
        return np.where(self.least_multipliers == 0, multipliers, -multipliers) + 0.0


class Chance:
    """A stream of random numbers that is opened at first use, which most methods never make."""

    def __init__(self, seed: Any = None) -> None:
        self._seed = seed

    @cached_property
    def generator(self) -> np.random.Generator:
        try:
            return np.random.default_rng(self._seed)
        except TypeError, ValueError:
            raise InputError(
                f"seed: {self._seed!r} cannot seed a generator. Give a whole number from 0 up."
            ) from None


@dataclass(frozen=True)
class Task:
    """A function to minimise within a box, and how well."""

    objective: Objective
    lower: Floats
    upper: Floats
    typical: Floats
    """The size of each variable, for when it is near zero."""
    tolerance: float = 1e-8
    """The relative distance from the minimum at which to stop."""
    gain: Callable[[float], float] | None = None
    """If given, stop instead once the function can fall by no more than this of its value."""
    metric: Floats | None = None
    """A guess at the diagonal of the inverse Hessian, if the function's origin offers one."""
    constraints: Constraints | None = None
    max_iterations: int | None = None
    record: bool = False
    native: bool = False
    """Whether the routines are machine code, so that a million calls are cheap."""
    cheap_hessian: bool = False
    """Whether that is also true of the Hessian."""
    exact: bool = True
    """Whether the gradient is exact, and not made from differences."""
    differences: Callable[[Floats, Floats], None] = lambda x, typical: None
    """Fits the steps of any differences to a point and to the sizes of the variables."""
    chance: Chance = field(default_factory=Chance)

    @property
    def without_hessian(self) -> Objective:
        """For a solver that needs none, and can then be compiled even if the Hessian is Python."""
        return Objective(self.objective.value, self.objective.gradient, self.objective.gradient)

    def calibrate(self, x: Floats) -> None:
        """Fit the steps of any differences to the neighbourhood of a point."""
        self.differences(x, self.typical)

    def value(self, x: Floats) -> float:
        """The function's value, with infinity for NaN."""
        out = np.empty(1)
        self.objective.value(x, out)
        return float(out[0]) if out[0] == out[0] else np.inf

    def violation(self, x: Floats) -> float:
        """The largest of any constraint."""
        if self.constraints is None:
            return 0.0
        least_multipliers, values = (
            self.constraints.least_multipliers,
            np.empty(self.constraints.least_multipliers.size),
        )
        self.constraints.values(x, values)
        return float(np.where(least_multipliers == 0, np.maximum(-values, 0), np.abs(values)).max())

    def clip(self, x: Floats) -> Floats:
        return np.minimum(np.maximum(x, self.lower), self.upper)

    def size(self, x: Floats) -> Floats:
        """The scale against which a change of each variable is judged."""
        return np.maximum(np.abs(x), self.typical)

    def is_far(self, x: Floats) -> bool:
        """Whether a point is so far out that it has more likely run away than arrived."""
        return bool((np.abs(x) > 1e9 * np.maximum(self.typical, 1)).any())

    def remaining_after(self, outcome: Outcome) -> Task:
        """This task with what is left of its budget."""
        if self.max_iterations is None:
            return self
        return replace(self, max_iterations=max(self.max_iterations - outcome.iterations, 0))

    def require_box(self, method: str) -> None:
        """Refuse a search of everywhere."""
        open_sides = np.flatnonzero(~np.isfinite(self.upper - self.lower))
        if open_sides.size:
            raise InputError(
                f"bounds: method {method!r} searches a whole box, but the variable at position "
                f"{open_sides[0]} has no finite lower and upper bound. Bound every variable."
            )


@dataclass(frozen=True)
class Basin:
    """One of the distinct minima of a function, and how many descents ended in it."""

    x: Floats
    value: float
    count: int


@dataclass(frozen=True)
class Outcome:
    """Where a method ended, and why."""

    x: Floats
    value: float
    status: Status
    iterations: int = 0
    evaluations: int = 0
    path: tuple[Floats, ...] = ()
    """Blocks of rows, each row a value and its point."""
    remaining: float = 0.0
    """How much further the function is expected to fall."""
    left_saddle: bool = False
    is_quadratic: bool = False
    """Whether the function proved quadratic all round, on the scale of the variables' sizes."""
    ignored: tuple[int, ...] = ()
    """The variables on which the function does not depend here."""
    multipliers: Floats | None = None
    violation: float = 0.0
    minima: tuple[Basin, ...] = ()

    @property
    def converged(self) -> bool:
        return self.status == Status.CONVERGED

    def after(self, earlier: Outcome) -> Outcome:
        """This outcome, charged with the work of an earlier stage."""
        merged: dict[str, Any] = {
            "iterations": earlier.iterations + self.iterations,
            "evaluations": earlier.evaluations + self.evaluations,
            "path": earlier.path + self.path,
            "left_saddle": earlier.left_saddle or self.left_saddle,
        }
        return Outcome(**vars(self) | merged)
