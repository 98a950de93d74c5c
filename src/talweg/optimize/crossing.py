"""Follow a valley to where its floor has risen by a given amount.

One variable is moved out and the others are minimised. The square root of the rise is nearly
linear in that variable and its slope is known from the gradient, so Newton's method needs two or
three minimisations. Bisection guards it.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from talweg.arrays import Floats, Integers
from talweg.kernel.jittable import allocating, jittable
from talweg.optimize import levenberg_marquardt as lm
from talweg.optimize.levenberg_marquardt import LOWER, UPPER, SolverOptions, Work
from talweg.optimize.objective import Objective
from talweg.optimize.vectors import copy

CROSSED, AT_WALL, OPEN, DEEPER, LOST = range(5)

_MOST_STEPS = 200
_PRECISION = 1e-5
# A floor that has levelled off this many first guesses out is taken to stay level.
_FAR = 1e4

Minimiser = Callable[[Objective, Floats, Floats, SolverOptions, Work], int]


class Levels(NamedTuple):
    """Values of the function."""

    target: float
    deepest: float
    """Anything below this is a better minimum than the one that the valley starts from."""


class Walkers(NamedTuple):
    ends: Callable[..., None]
    floor: Callable[..., None]
    slices: Callable[..., int]


@cache
def walkers(minimise: Minimiser) -> Walkers:
    """The portable solvers that walk along valleys with this minimiser."""

    @jittable
    def settle(
        objective: Objective,
        origin: Floats,
        tangent: Floats,
        j: int,
        value: float,
        ceiling: float,
        stride: float,
        x: Floats,
        box: Floats,
        rule: SolverOptions,
        work: Work,
    ) -> int:
        """Minimise with variable j at a value, from where the tangent through ``origin`` points.

        A tangent can lead astray, so unless it ends in a minimum below ``ceiling``, the origin gets
        a try. It is renewed only by a move that is not small beside ``stride``, and so no noise.
        """
        low, high = box[LOWER, j], box[UPPER, j]
        box[LOWER, j] = box[UPPER, j] = value
        first = math.inf
        for attempt in range(3):
            follow = 0.0 if attempt == 1 else 1.0
            copy(origin, x)
            for i in range(len(tangent)):
                moved = origin[i] + follow * tangent[i] * (value - origin[j])
                x[i] = min(max(moved, box[LOWER, i]), box[UPPER, i])
            status = minimise(objective, x, box, rule, work)
            found = math.inf if status == lm.NOT_FINITE else work.model[0]
            sound = status == lm.CONVERGED and found < ceiling
            if found <= first + work.report[lm.ROUNDING] if attempt else sound:
                break
            first = found
        box[LOWER, j], box[UPPER, j] = low, high
        if found < ceiling and abs(x[j] - origin[j]) > 0.01 * abs(stride):
            for i in range(len(tangent)):
                tangent[i] = (x[i] - origin[i]) / (x[j] - origin[j])
        return status

    @jittable
    def cross(
        objective: Objective,
        inside: Floats,
        base: float,
        tangent: Floats,
        j: int,
        guess: float,
        levels: Levels,
        x: Floats,
        box: Floats,
        rule: SolverOptions,
        work: Work,
    ) -> int:
        """Go from ``inside``, where the function is ``base``, by about ``guess``. x is the end."""
        centre, sign = inside[j], math.copysign(1.0, guess)
        wall = box[UPPER, j] if sign > 0 else box[LOWER, j]
        near, far, t, near_value, restarts = 0.0, math.inf, abs(guess), base, 0
        goal, levelled = math.sqrt(levels.target - base), False
        ceiling = base + 3 * goal**2
        for _ in range(_MOST_STEPS):
            place = min(centre + t, wall) if sign > 0 else max(centre - t, wall)
            t = abs(place - centre)
            status = settle(
                objective, inside, tangent, j, place, ceiling, guess, x, box, rule, work
            )
            value = math.inf if status == lm.NOT_FINITE else work.model[0]
            if value < levels.deepest - 10 * work.report[lm.ROUNDING]:
                return DEEPER
            # Far along a level valley, rounding and overflow end the walk before any rise does.
            blurred = status != lm.CONVERGED or work.report[lm.ROUNDING] > 0.01 * goal**2
            if levelled and blurred and value > levels.target - 0.01 * goal**2:
                copy(inside, x)
                return OPEN
            rise = math.sqrt(max(value - base, 0.0))
            slope = sign * work.model[1 + j]
            newton = t + (goal - rise) * 2 * rise / slope if slope > 0 else math.inf
            slack = _PRECISION * goal + work.report[lm.ROUNDING] / max(goal, rise)
            if abs(rise - goal) <= slack:
                if status != lm.CONVERGED and not work.report[lm.DISTANCE] < 1:
                    # Another variable may be on its way to infinity, with next to nothing to gain.
                    copy(x, inside)
                    settle(
                        objective, inside, tangent, j, place, math.inf, guess, x, box, rule, work
                    )
                    return CROSSED if value - work.model[0] < 0.01 * goal**2 else LOST
                usable = near <= newton <= min(far, 1.001 * t, abs(wall - centre))
                x[j] = centre + sign * newton if usable else place
                return CROSSED
            if rise < goal:
                if place == wall:
                    return AT_WALL
                if (
                    t > _FAR * abs(guess)
                    and far == math.inf
                    and 100 * (value - near_value) < levels.target - value
                ):
                    return OPEN
                near, near_value = t, value
                levelled = t > 2 * abs(guess) and 10 * slope * t < levels.target - value
                copy(x, inside)
            else:
                far = t
            if far - near <= 1e-9 * near + 4e-16 * abs(centre):
                if value == math.inf or restarts == 2:  # the edge of the domain, or a real jump
                    copy(inside, x)
                    return OPEN if levelled else AT_WALL
                # The far end lay in another valley. Approached from here, it may be inside.
                far, restarts, newton = math.inf, restarts + 1, near * 1.05
            # A first guess can be too long by many powers of ten, where there is no curvature.
            share = goal / rise if near == 0 and 10 * goal < rise < math.inf else 0.5
            t = newton if near < newton < far else near + share * (far - near)
            t = min(t, 4 * near) if far == math.inf else t
        copy(inside, x)
        return OPEN if levelled else LOST

    @allocating
    def ends(
        objective: Objective,
        best: Floats,
        base: float,
        tangent: Floats,
        j: int,
        guess: float,
        levels: Levels,
        box: Floats,
        rule: SolverOptions,
        points: Floats,
        outcomes: Integers,
        extra: int,
    ) -> None:
        """The two points at which the floor along variable j reaches the target."""
        work = lm.workspace(len(tangent), len(best), extra)
        for side in range(2):
            step = (2 * side - 1) * guess
            outcomes[side] = cross(
                objective,
                best.copy(),
                base,
                tangent.copy(),
                j,
                step,
                levels,
                points[side],
                box,
                rule,
                work,
            )

    @allocating
    def floor(
        objective: Objective,
        best: Floats,
        tangent: Floats,
        j: int,
        parabola: tuple[float, float, float],
        places: Floats,
        box: Floats,
        rule: SolverOptions,
        points: Floats,
        values: Floats,
        extra: int,
    ) -> None:
        """The lowest point at each of some places of variable j, which lead away from ``best``.

        The floor is expected to rise from a base by a unit at one error, as ``parabola`` has them.
        """
        base, unit, error = parabola
        work, origin = lm.workspace(len(tangent), len(best), extra), best.copy()
        for n in range(len(places)):
            place, x = places[n], points[n]
            ceiling = base + unit * (1 + 3 * ((place - best[j]) / error) ** 2)
            status = settle(
                objective, origin, tangent, j, place, ceiling, error, x, box, rule, work
            )
            values[n] = math.inf if status == lm.NOT_FINITE else work.model[0]
            if status != lm.NOT_FINITE:
                copy(points[n], origin)

    @allocating
    def slices(
        objective: Objective,
        centres: Floats,
        values: Floats,
        tangent: Floats,
        held: int,
        j: int,
        width: float,
        levels: Levels,
        box: Floats,
        rule: SolverOptions,
        found: Floats,
        x: Floats,
        extra: int,
    ) -> int:
        """From each centre, both ends along j with another ``held``. Gives the worst outcome."""
        work, worst = lm.workspace(len(tangent), len(x), extra), CROSSED
        inside, direction = np.empty(len(x)), np.empty(len(tangent))
        for n in range(len(centres)):
            box[LOWER, held] = box[UPPER, held] = centres[n, held]
            for side in range(2):
                found[n, side] = centres[n, j]
                if values[n] < levels.target:
                    copy(centres[n], inside)
                    copy(tangent, direction)
                    step = (2 * side - 1) * width * math.sqrt(levels.target - values[n])
                    worst = max(
                        worst,
                        cross(
                            objective,
                            inside,
                            values[n],
                            direction,
                            j,
                            step,
                            levels,
                            x,
                            box,
                            rule,
                            work,
                        ),
                    )
                    found[n, side] = x[j]
                    if worst >= OPEN:
                        return worst
        return worst

    return Walkers(ends, floor, slices)
