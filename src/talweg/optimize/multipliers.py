"""The outer loop of the method of multipliers, around any inner solver.

Each round minimises the augmented Lagrangian and moves the multipliers to μ - ρ c, which makes the
Lagrangian stationary and gives μ its sign. What is left of the Karush–Kuhn–Tucker conditions,
feasibility and μ c = 0, holds when that move vanishes. A minimum of the augmented Lagrangian that
meets them is a minimum of the constrained problem, and not merely a stationary point.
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
_ROUNDS = 100
_IDLE_ROUNDS = 8
_RETREATS = 4

Inner = Callable[[Any, Constraints, Terms, Floats, Any], Status]
"""``inner(problem, constraints, terms, x, context)`` minimises the augmented Lagrangian in place,
and returns its status."""


class OuterOptions(NamedTuple):
    """What the outer loop aims for, and what it remembers."""

    tolerance: float
    """For each constraint, relative to the sizes of the terms in it."""
    keeps_multipliers: bool
    """False holds them at zero, which leaves the quadratic penalty."""
    typical: Floats
    start: Floats
    errors: Floats
    first_scales: Floats


def new_course(tolerance: float, keeps_multipliers: bool, typical: Floats, m: int) -> OuterOptions:
    return OuterOptions(
        tolerance, keeps_multipliers, typical, np.zeros(typical.size), *np.zeros((2, m))
    )


def outer_loop(
    inner: Inner,
) -> Callable[[Any, Constraints, Terms, OuterOptions, Floats, Any], Status]:
    """The solver that meets the constraints. It can be compiled if ``inner`` is portable."""

    @jittable
    def solve(
        problem: Any,
        constraints: Constraints,
        terms: Terms,
        course: OuterOptions,
        x: Floats,
        context: Any,
    ) -> Status:
        variables = x[: course.start.size]
        fill(np.inf, course.errors)
        fill(0.0, course.first_scales)
        earlier = least = np.inf
        idle = retreats = 0
        for _ in range(_ROUNDS):
            copy(variables, course.start)
            stop = inner(problem, constraints, terms, x, context)
            lost = stop == Status.UNBOUNDED or stop == Status.ASYMPTOTE
            if lost and retreats < _RETREATS:
                # The function may fall faster outside the constraints than a mild penalty rises.
                retreats += 1
                copy(course.start, variables)
                for j in range(terms.penalties.size):
                    terms.penalties[j] *= 100
                continue
            if lost or stop == Status.SPENT or stop == Status.NOT_FINITE or stop == Status.DIVERGED:
                return stop
            error, progress = _update(constraints, terms, course, x)
            # Go on past the tolerance for as long as a round still brings digits.
            if error <= course.tolerance * (1.0 if error > 0.5 * earlier else 1e-2):
                return stop
            idle = 0 if progress < 0.9 * least else idle + 1
            earlier, least = error, min(least, progress)
            if idle == _IDLE_ROUNDS:
                return (
                    Status.INFEASIBLE
                    if min(error, 10 * least) > 1e3 * course.tolerance
                    else Status.STALLED
                )
        return Status.IRREGULAR

    return solve


@jittable
def scale_of(terms: Terms, j: int, x: Floats, typical: Floats) -> float:
    """How much a constraint changes when each variable changes by its own size."""
    m, d = terms.multipliers.size, typical.size
    scale = 0.0
    for i in range(d):
        scale += abs(terms.values[m + j * d + i]) * max(abs(x[i]), typical[i])
    return scale


@jittable
def _update(
    constraints: Constraints, terms: Terms, course: OuterOptions, x: Floats
) -> tuple[float, float]:
    """Move the multipliers and raise the penalties that are too mild.

    Returns the worst error relative to each constraint's present scale, and to its first.
    """
    call(constraints.jacobian, x, terms.values)
    worst = progress = 0.0
    for j in range(terms.multipliers.size):
        multiplier, penalty, floor = terms.multipliers[j], terms.penalties[j], constraints.floors[j]
        move = min(terms.values[j], (multiplier - floor) / penalty)
        following = max(multiplier - penalty * terms.values[j], floor)
        terms.inputs[x.size + j] = following
        if course.keeps_multipliers:
            terms.multipliers[j] = following
        error = abs(move)
        if error > 0:
            scale = scale_of(terms, j, x, course.typical)
            scale = max(scale, error) if scale < np.inf else max(course.first_scales[j], error)
            if course.first_scales[j] == 0:
                course.first_scales[j] = scale
            worst = max(worst, error / scale)
            progress = max(progress, error / course.first_scales[j])
            slow = error > 0.1 * course.errors[j] or not course.keeps_multipliers
            if slow and error > course.tolerance * scale:
                terms.penalties[j] *= 100.0 if error > 0.9 * course.errors[j] else 10.0
        course.errors[j] = error if error > 0 else np.inf
    return worst, progress
