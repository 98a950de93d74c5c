"""Profiles of a function by continuation, and the points at which they reach a level.

A profile is the minimum over all variables but one, as a function of that one. Each constrained
minimum starts from a secant prediction through the last two. The square root of the profile's
increase is nearly linear and its slope is known from the gradient, so Newton's method finds a root
in two or three minimisations. Bisection guards it.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from talweg.arrays import Floats, Integers
from talweg.kernel.jittable import allocating, jittable
from talweg.optimize import levenberg_marquardt as lm
from talweg.optimize.bounds import Bounds
from talweg.optimize.levenberg_marquardt import Minimiser, SolverOptions, Work
from talweg.optimize.objective import Objective
from talweg.optimize.status import Status
from talweg.optimize.vectors import copy

# How a search for a root ends: at the level; on a bound or on the edge of the function's domain;
# on a profile that stays below the level for good; below the minimum; in a failed minimisation.
FOUND, AT_BOUND, OPEN, LOWER_MINIMUM, FAILED = range(5)

_MOST_STEPS = 200
_PRECISION = 1e-5
# A choice: a profile that has levelled off this many first steps out is taken to stay level.
_FAR = 1e4

_Solver = tuple[Objective, Bounds, SolverOptions, Work]


class Levels(NamedTuple):
    """Values of the function."""

    target: float
    lowest: float
    """Anything below this is a better minimum than the one that the profile starts from."""


class Routines(NamedTuple):
    roots: Callable[..., None]
    scan: Callable[..., None]


@cache
def routines(minimise: Minimiser) -> Routines:
    """The jittable routines that follow profiles with this minimiser.

    Points have shape (inputs,), of which the first k are variables. A tangent has shape (k,), and
    is the derivative of the constrained minimum by variable j.
    """

    @jittable
    def constrained_minimum(
        solver: _Solver,
        origin: Floats,
        tangent: Floats,
        j: int,
        place: float,
        ceiling: float,
        stride: float,
        x: Floats,
    ) -> tuple[float, Status]:
        """Minimise into x with variable j at ``place``. Gives the value and the status.

        It starts where the tangent through ``origin`` points. If that stalls or ends above
        ``ceiling``, the origin itself gets a try. The tangent is then updated, if the move is not
        so small beside ``stride`` as to be noise.
        """
        objective, bounds, options, work = solver
        low, high = bounds.lower[j], bounds.upper[j]
        bounds.lower[j] = bounds.upper[j] = place
        earlier = math.inf
        for attempt in range(3):  # the third repeats the first, if that was the better one
            follow = 0.0 if attempt == 1 else 1.0
            copy(origin, x)
            for i in range(len(tangent)):
                moved = origin[i] + follow * tangent[i] * (place - origin[j])
                x[i] = min(max(moved, bounds.lower[i]), bounds.upper[i])
            status = minimise(objective, x, bounds, options, work)
            value = math.inf if status == Status.NOT_FINITE else work.quadratic[0]
            if attempt == 0 and value < ceiling and status in (Status.CONVERGED, Status.SPENT):
                break
            if attempt and value <= earlier + work.report[lm.ROUNDING]:
                break
            earlier = value
        bounds.lower[j], bounds.upper[j] = low, high
        if value < ceiling and abs(x[j] - origin[j]) > 0.01 * abs(stride):
            for i in range(len(tangent)):
                tangent[i] = (x[i] - origin[i]) / (x[j] - origin[j])
        return value, status

    @jittable
    def find_root(
        solver: _Solver,
        inside: Floats,
        base: float,
        tangent: Floats,
        j: int,
        step: float,
        levels: Levels,
        x: Floats,
    ) -> int:
        """Follow the profile from ``inside``, where it is ``base``, with a signed first ``step``.

        It leaves the end in x and returns the outcome. The root is bracketed by the distances
        ``near`` and ``far``, and ``inside`` is kept at the near one.
        """
        bounds, work = solver[1], solver[3]
        centre, sign = inside[j], math.copysign(1.0, step)
        bound = bounds.upper[j] if sign > 0 else bounds.lower[j]
        near, far, t, near_value, restarts = 0.0, math.inf, abs(step), base, 0
        goal, is_level = math.sqrt(levels.target - base), False
        ceiling, negligible = base + 3 * goal**2, 0.01 * goal**2
        for _ in range(_MOST_STEPS):
            place = min(centre + t, bound) if sign > 0 else max(centre - t, bound)
            t = abs(place - centre)
            value, status = constrained_minimum(solver, inside, tangent, j, place, ceiling, step, x)
            converged = status == Status.CONVERGED
            rounding, gap = work.report[lm.ROUNDING], levels.target - value
            if value < levels.lowest - 10 * rounding:
                return LOWER_MINIMUM
            # Far along a level profile, rounding and overflow come before any true increase.
            if is_level and gap < negligible and (not converged or rounding > negligible):
                break
            height, slope = math.sqrt(max(value - base, 0.0)), sign * work.quadratic[1 + j]
            if status == Status.SPENT and t > near:  # the gradient is not yet that of the profile
                slope = (value - near_value) / (t - near)
            newton = t + (goal - height) * 2 * height / slope if slope > 0 else math.inf
            if abs(height - goal) <= _PRECISION * goal + rounding / max(goal, height):
                if not (converged or work.report[lm.DISTANCE] < 1):
                    # Another variable may be on its way to infinity, with next to nothing to gain.
                    copy(x, inside)
                    again = constrained_minimum(
                        solver, inside, tangent, j, place, math.inf, step, x
                    )[0]
                    return FOUND if value - again < negligible else FAILED
                if near <= newton <= min(far, 1.001 * t, abs(bound - centre)):
                    x[j] = centre + sign * newton
                return FOUND
            if height >= goal:
                far = t
            elif place == bound:
                return AT_BOUND
            elif t > _FAR * abs(step) and far == math.inf and 100 * (value - near_value) < gap:
                return OPEN
            else:
                near, near_value, is_level = t, value, t > 2 * abs(step) and 10 * slope * t < gap
                copy(x, inside)
            if far - near <= 1e-9 * near + 4e-16 * abs(centre):
                if value == math.inf or restarts == 2:  # the edge of the domain, or a real jump
                    copy(inside, x)
                    return OPEN if is_level else AT_BOUND
                # The far end lay on another branch. Approached from here, it may be inside.
                far, restarts, newton = math.inf, restarts + 1, near * 1.05
            # A first step can be too long by many powers of ten, where there is no curvature.
            share = goal / height if near == 0 and 10 * goal < height < math.inf else 0.5
            t = newton if near < newton < far else near + share * (far - near)
            t = min(t, 4 * near) if far == math.inf else t
        copy(inside, x)
        return OPEN if is_level else FAILED

    @allocating
    def roots(
        objective: Objective,
        bounds: Bounds,
        options: SolverOptions,
        extra: int,
        tangent: Floats,
        j: int,
        starts: Floats,
        values: Floats,
        held: int,
        width: float,
        levels: Levels,
        points: Floats,
        outcomes: Integers,
    ) -> None:
        """From each of n starts, the roots on both sides: points (n, 2, inputs), outcomes (n, 2).

        The function has ``values`` at the starts, and increases by about 1 over ``width``. Variable
        ``held`` stays as each start has it, unless it is -1. The first start that leaves a side
        without an end is the last to be tried.
        """
        solver = objective, bounds, options, lm.workspace(len(tangent), starts.shape[1], extra)
        inside, direction = np.empty(starts.shape[1]), np.empty(len(tangent))
        for n in range(len(starts)):
            if held >= 0:
                bounds.lower[held] = bounds.upper[held] = starts[n, held]
            for side in range(2):
                copy(starts[n], points[n, side])
                if values[n] < levels.target:
                    copy(starts[n], inside)
                    copy(tangent, direction)
                    step = (2 * side - 1) * width * math.sqrt(levels.target - values[n])
                    outcomes[n, side] = find_root(
                        solver, inside, values[n], direction, j, step, levels, points[n, side]
                    )
            if max(outcomes[n, 0], outcomes[n, 1]) >= OPEN:
                return

    @allocating
    def scan(
        objective: Objective,
        bounds: Bounds,
        options: SolverOptions,
        extra: int,
        tangent: Floats,
        j: int,
        start: Floats,
        base: float,
        unit: float,
        error: float,
        places: Floats,
        points: Floats,
        values: Floats,
    ) -> None:
        """The constrained minima at n sorted places: points (n, inputs) and values (n,).

        They are visited outward from ``start`` on each side. The profile is expected to increase
        from ``base`` by ``unit`` over ``error``.
        """
        solver = objective, bounds, options, lm.workspace(len(tangent), len(start), extra)
        for side in range(2):
            origin, direction = start.copy(), tangent.copy()
            for count in range(len(places)):
                n = count if side else len(places) - 1 - count
                if (places[n] >= start[j]) == (side == 1):
                    ceiling = base + unit * (1 + 3 * ((places[n] - start[j]) / error) ** 2)
                    values[n] = constrained_minimum(
                        solver, origin, direction, j, places[n], ceiling, error, points[n]
                    )[0]
                    if values[n] < math.inf:
                        copy(points[n], origin)

    return Routines(roots, scan)
