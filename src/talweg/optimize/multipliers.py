"""The outer loop of the method of multipliers, around any inner solver.

Each outer iteration minimises the augmented Lagrangian and moves the multipliers to μ - ρ c, which
makes the Lagrangian stationary and gives μ its sign. What is left of the Karush–Kuhn–Tucker
conditions, feasibility and μ c = 0, holds when that move vanishes. A minimum of the augmented
Lagrangian that meets them is a minimum of the constrained problem, not merely a stationary point.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.kernel.jittable import call, jittable
from talweg.optimize.augmented import Terms
from talweg.optimize.status import Status
from talweg.optimize.task import Constraints
from talweg.optimize.vectors import copy, fill

# Choices. A constraint that does not improve while its penalty grows by 1e16 cannot be met.
_MOST_ITERATIONS, _MOST_IDLE, _MOST_RETREATS = 100, 8, 4

Inner = Callable[[Any, Constraints, Terms, Floats, Any], Status]
"""``inner(problem, constraints, terms, x, context)`` minimises the augmented Lagrangian in place,
and returns its status."""


class OuterState(NamedTuple):
    """The settings of the outer loop, and its memory."""

    tolerance: float
    """For each constraint, relative to the sizes of the terms in it."""
    keeps_multipliers: bool
    """False holds them at zero, which leaves the quadratic penalty."""
    typical: Floats
    start: Floats  # (d,), of the last inner minimisation
    errors: Floats  # (m,), after it


def new_outer(tolerance: float, keeps_multipliers: bool, typical: Floats, m: int) -> OuterState:
    return OuterState(tolerance, keeps_multipliers, typical, np.zeros(typical.size), np.zeros(m))


def outer_loop(
    inner: Inner,
) -> Callable[[Any, Constraints, Terms, OuterState, Floats, Any], Status]:
    """The solver that meets the constraints. It can be compiled if ``inner`` is jittable."""

    @jittable
    def solve(
        problem: Any,
        constraints: Constraints,
        terms: Terms,
        outer: OuterState,
        x: Floats,
        context: Any,
    ) -> Status:
        variables = x[: outer.start.size]
        fill(np.inf, outer.errors)
        earlier = least = np.inf
        idle = retreats = 0
        for _ in range(_MOST_ITERATIONS):
            copy(variables, outer.start)
            status = inner(problem, constraints, terms, x, context)
            lost = status in (Status.UNBOUNDED, Status.ASYMPTOTE)
            if lost and retreats < _MOST_RETREATS:
                # The function may fall faster outside the constraints than a mild penalty rises.
                retreats += 1
                copy(outer.start, variables)
                for j in range(terms.penalties.size):
                    terms.penalties[j] *= 100
                continue
            if lost or status in (Status.SPENT, Status.NOT_FINITE, Status.DIVERGED):
                return status
            error = _update(constraints, terms, outer, x)
            # Go on past the tolerance for as long as an iteration still brings digits.
            if error <= outer.tolerance * (1.0 if error > 0.5 * earlier else 1e-2):
                return status
            idle = 0 if error < 0.9 * least else idle + 1
            earlier, least = error, min(least, error)
            if idle == _MOST_IDLE:
                return Status.INFEASIBLE if error > 1e3 * outer.tolerance else Status.STALLED
        return Status.IRREGULAR

    return solve


@jittable
def scale_of(gradient: Floats, x: Floats, typical: Floats) -> float:
    """How much a constraint changes when each variable changes by its own size."""
    scale = 0.0
    for i in range(gradient.size):
        scale += abs(gradient[i]) * max(abs(x[i]), typical[i])
    return scale


@jittable
def _update(constraints: Constraints, terms: Terms, outer: OuterState, x: Floats) -> float:
    """Move the multipliers, raise the penalties that are too mild, and return the largest error.

    The error of a constraint is its violation, or its slack if it still has a multiplier.
    """
    call(constraints.jacobian, x, terms.values)
    worst = 0.0
    for j in range(terms.multipliers.size):
        multiplier, penalty, floor = (
            terms.multipliers[j],
            terms.penalties[j],
            constraints.least_multipliers[j],
        )
        error = abs(min(terms.values[j], (multiplier - floor) / penalty))
        terms.estimates[j] = max(multiplier - penalty * terms.values[j], floor)
        if outer.keeps_multipliers:
            terms.multipliers[j] = terms.estimates[j]
        if error > 0:
            scale = scale_of(terms.jacobian[j], x, outer.typical)
            relative = error / scale if error < scale < np.inf else 1.0
            worst = max(worst, relative)
            slow = error > 0.1 * outer.errors[j] or not outer.keeps_multipliers
            if slow and relative > outer.tolerance:
                terms.penalties[j] *= 100.0 if error > 0.9 * outer.errors[j] else 10.0
        outer.errors[j] = error if error > 0 else np.inf
    return worst
