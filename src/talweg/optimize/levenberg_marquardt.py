"""Levenberg-Marquardt, for any function that can supply a curvature.

Each step solves (H + damping * D) step = -g, where D is the largest diagonal of H seen so far
(Moré, 1978), so that no unit matters. A step that would leave the box stops on the bound, and the
other variables are solved for again.

The objective's ``gradient`` routine gives an approximate curvature, such as J'J, and its
``hessian`` routine takes over near the minimum; they may be the same. After the curvature both
write one more number: the sum of squares of the numbers whose rounding limits the value.

The distance to the minimum is the square root of the gain that an undamped step predicts. On
the scale of -2 ln L it is in standard deviations.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from talweg.arrays import Flags, Floats
from talweg.kernel.jittable import allocating, call, flags, jittable, matrix, viewing
from talweg.optimize.bounds import Bounds
from talweg.optimize.damping import FIRST_DAMPING, after_failure, after_success
from talweg.optimize.linear_algebra import (
    INDEFINITE,
    SINGULAR,
    solve_by_cholesky,
    solve_by_lapack,
    solve_by_qr,
)
from talweg.optimize.objective import Objective
from talweg.optimize.status import Status
from talweg.optimize.vectors import copy

# The elements of Work.report. The unit is the gain that counts as one standard deviation.
ITERATIONS, DISTANCE, UNIT, ROUNDING = range(4)

_EPSILON = float(np.finfo(float).eps)
_MOST_FAILURES = 40
_SHORTER_STEPS = 5  # a choice: so many are tried before one that ends on a plateau


class SolverOptions(NamedTuple):
    """When to stop, and how to begin."""

    tolerance: float
    max_iterations: int
    ndf: float
    """If positive, the function is a sum of squares and the unit is at most value / ndf."""
    largest_unit: float
    damping: float
    """0 begins with Newton's step, as suits a linear model or a start near the minimum."""
    two_curvatures: bool


class Work(NamedTuple):
    """The solver's arrays. Afterwards ``quadratic`` holds the minimum's `Quadratic`."""

    quadratic: Floats
    report: Floats
    trial_quadratic: Floats
    trial: Floats
    factor: Floats
    scale: Floats
    ridge: Floats
    gradient: Floats
    right: Floats
    solution: Floats
    step: Floats
    lower: Floats
    upper: Floats
    active: Flags


@allocating
def workspace(k: int, inputs: int, extra: int) -> Work:
    """Arrays for k variables among so many inputs, with ``extra`` room after the quadratic."""
    return laid_out(np.zeros(workspace_size(k, inputs, extra)), k, inputs, extra)


@jittable
def workspace_size(k: int, inputs: int, extra: int) -> int:
    return 4 + 2 * (2 + k + k * k + extra) + inputs + k * k + 9 * k


@viewing
def laid_out(block: Floats, k: int, inputs: int, extra: int) -> Work:
    """A `workspace` in a vector of zeros, which then begins with the report and the quadratic."""
    size = 2 + k + k * k + extra
    quadratics, rest = block[4 : 4 + 2 * size], block[4 + 2 * size :]
    rows = rest[inputs + k * k :]
    return Work(
        quadratics[:size], block[:4], quadratics[size:], rest[:inputs],
        matrix(rest[inputs : inputs + k * k], k),
        rows[:k], rows[k : 2 * k], rows[2 * k : 3 * k], rows[3 * k : 4 * k], rows[4 * k : 5 * k],
        rows[5 * k : 6 * k], rows[6 * k : 7 * k], rows[7 * k : 8 * k], flags(rows[8 * k : 9 * k]),
    )  # fmt: skip


@jittable
def _is_finite(quadratic: Floats, k: int) -> bool:
    total = quadratic[0]
    for j in range(k):
        total += quadratic[1 + j] + quadratic[1 + k + j * k + j]
    return math.isfinite(total)


@jittable
def _evaporates(work: Work) -> bool:
    """Whether a variable would lose its effect in one step, and not since another is on a bound.

    From such a plateau no gradient leads back (Transtrum, Machta and Sethna, PRE 83, 2011).
    """
    k, is_lost = len(work.step), False
    for j in range(k):
        if work.active[j] and work.step[j] != 0:
            return False
        place = 1 + k + j * k + j
        is_lost |= abs(work.trial_quadratic[place]) < _EPSILON**2 * work.quadratic[place]
    return is_lost


@jittable
def _prepare(x: Floats, bounds: Bounds, work: Work) -> float:
    """Set the gradient and the bounds that hold at x, and return the value's rounding error."""
    k, quadratic = len(work.step), work.quadratic
    size = quadratic[1 + k + k * k]
    for j in range(k):
        gradient, lower, upper, kink = (
            quadratic[1 + j],
            bounds.lower[j],
            bounds.upper[j],
            bounds.kinks[j],
        )
        if kink > 0:  # stay on one side of the kink, where the function is smooth
            side = x[j] if x[j] != 0 else -gradient if abs(gradient) > kink else 0.0
            gradient += math.copysign(kink, side) if x[j] == 0 and side != 0 else 0.0
            lower = max(lower, 0.0) if side >= 0 else lower
            upper = min(upper, 0.0) if side <= 0 else upper
        work.gradient[j], work.lower[j], work.upper[j] = gradient, lower, upper
        curvature = abs(quadratic[1 + k + j * k + j])
        work.scale[j] = max(work.scale[j], curvature if curvature > 0 else gradient * gradient)
        size += curvature * x[j] * x[j] if lower < upper else 0.0
    value = abs(quadratic[0])
    return float(4 * _EPSILON * (value + math.sqrt(size) * math.sqrt(value) + _EPSILON * size))


@jittable
def _find_active_set(x: Floats, work: Work) -> None:
    for j in range(len(work.step)):
        below, above = x[j] <= work.lower[j], x[j] >= work.upper[j]
        work.active[j] = (below and work.gradient[j] >= 0) or (above and work.gradient[j] <= 0)
        work.step[j] = 0.0


@jittable
def _activate_crossed(x: Floats, work: Work) -> bool:
    """Place the trial point, and say whether a variable had to be stopped on a bound."""
    crossed = False
    for j in range(len(work.step)):
        if not work.active[j]:
            target = x[j] + work.solution[j]
            work.trial[j] = min(max(target, work.lower[j]), work.upper[j])
            if work.trial[j] != target:
                work.active[j], work.step[j], crossed = True, work.trial[j] - x[j], True
    return crossed


@jittable
def _finish(objective: Objective, x: Floats, gain: float, work: Work) -> None:
    """Take the last step. It needs no evaluation unless it is long, as along a flat direction."""
    k, rounding, is_short = len(work.step), work.report[ROUNDING], True
    for j in range(k):
        is_short &= abs(work.trial[j] - x[j]) <= 1e-3 * abs(x[j])
    value = work.quadratic[0] - (gain if gain > rounding else 0.0)
    if not is_short:
        call(objective.gradient, work.trial, work.trial_quadratic)
        value = work.trial_quadratic[0]
    if value <= work.quadratic[0] + rounding:
        for j in range(k):
            x[j] = work.trial[j]
        work.quadratic[0] = value


Minimiser = Callable[[Objective, Floats, Bounds, SolverOptions, Work], Status]


def _assemble(solve: Callable[..., int]) -> Minimiser:
    @jittable
    def direction(damping: float, work: Work, moved: bool) -> tuple[float, int]:
        """Solve for the free variables, the active ones taking their steps. Gives the gain."""
        k, gain = len(work.step), 0.0
        for i in range(k):
            work.right[i] = 0.0
        for j in range(k if moved else 0):
            for i in range(k if work.step[j] else 0):  # few variables have been stopped
                work.right[i] += work.quadratic[1 + k + i * k + j] * work.step[j]
        for i in range(k):
            coupling = work.right[i]
            gain -= work.step[i] * (work.gradient[i] + 0.5 * coupling)
            work.right[i] = 0.0 if work.active[i] else -work.gradient[i] - coupling
            work.ridge[i] = damping * work.scale[i]
        outcome = solve(
            work.quadratic, work.active, work.ridge, work.right, work.factor, work.solution
        )
        for i in range(k):
            gain += 0.5 * work.solution[i] * (work.right[i] + work.ridge[i] * work.solution[i])
        return (math.inf if outcome == INDEFINITE else gain), outcome

    @jittable
    def propose(x: Floats, damping: float, newton_gain: float, work: Work) -> float:
        """Fill ``work.trial`` and return the predicted gain. Undamped, the solution is at hand."""
        gain = newton_gain
        if damping > 0:
            _find_active_set(x, work)
            gain, _ = direction(damping, work, False)
        for j in range(len(x)):
            work.trial[j] = x[j]
        while math.isfinite(gain) and _activate_crossed(x, work):
            gain, _ = direction(damping, work, True)
        return gain

    @jittable
    def advance(
        objective: Objective, exact: bool, x: Floats, damping: float, gain: float, work: Work
    ) -> float:
        """Move to a better point and return the new damping, or -1 if there is none."""
        quadratic, rounding = work.quadratic, work.report[ROUNDING]
        # Within a few standard deviations, or where damping has faded, Newton's step comes first.
        is_close = gain < 10 * work.report[UNIT]
        for failures in range(1 - int(is_close or damping < 1e-7), _MOST_FAILURES):
            predicted = propose(x, damping if failures else 0.0, gain, work)
            if 0 < predicted < math.inf:
                if exact:
                    call(objective.hessian, work.trial, work.trial_quadratic)
                else:
                    call(objective.gradient, work.trial, work.trial_quadratic)
                actual = quadratic[0] - work.trial_quadratic[0]
                # No decrease can be seen where all that is left to gain is below the rounding.
                is_unresolved = gain <= rounding and actual >= -rounding
                needed = (1e-4 if failures else 0.25) * predicted
                if (
                    (is_unresolved or actual > needed)
                    and _is_finite(work.trial_quadratic, len(work.step))
                    and (is_close or failures > _SHORTER_STEPS or not _evaporates(work))
                ):
                    for j in range(len(work.step)):
                        x[j] = work.trial[j]
                    copy(work.trial_quadratic, quadratic)
                    return after_success(damping, 1.0 if is_unresolved else actual / predicted)
                if predicted < 0.01 * rounding and failures:
                    break
            damping = after_failure(damping, failures) if damping else FIRST_DAMPING
        return -1.0

    @jittable
    def levenberg_marquardt(
        objective: Objective, x: Floats, bounds: Bounds, options: SolverOptions, work: Work
    ) -> Status:
        """Minimise over the first elements of x, in place. Inputs after those stay as they are."""
        k, quadratic, report = len(work.step), work.quadratic, work.report
        for j in range(k):
            work.scale[j] = 0.0
        report[DISTANCE] = math.inf
        call(objective.gradient, x, quadratic)
        if not _is_finite(quadratic, k):
            return Status.NOT_FINITE
        damping, earlier_gain, exact, singular = options.damping, math.inf, False, 0
        for _ in range(options.max_iterations + 1):
            rounding = _prepare(x, bounds, work)
            _find_active_set(x, work)
            gain, outcome = direction(0.0, work, False)
            unit = (
                min(options.largest_unit, quadratic[0] / options.ndf)
                if options.ndf
                else options.largest_unit
            )
            distance = math.sqrt(gain / unit) if gain > 0 else 0.0
            report[DISTANCE], report[UNIT], report[ROUNDING] = distance, unit, rounding

            # The last step shrinks the distance as the one before did.
            rate = math.sqrt(gain / earlier_gain) if 0 < gain < earlier_gain < math.inf else 1.0
            left = distance * min(max(rate / max(1 - rate, 0.01), 0.01), 100.0)
            # From within the rounding, a step that does not get nearer shows that none can.
            futile = earlier_gain * 0.9 <= gain < math.inf and min(gain, earlier_gain) <= rounding
            arrived = left <= options.tolerance or futile
            if arrived and (exact or not options.two_curvatures):
                if 0 < gain < earlier_gain and 0 < propose(x, 0.0, gain, work) < math.inf:
                    _finish(objective, x, gain, work)
                    report[DISTANCE] = min(distance, left)
                return Status.CONVERGED
            singular = singular + 1 if outcome == SINGULAR and damping < 1e-10 else 0
            if singular > 5:
                return Status.ILL_CONDITIONED

            slow = earlier_gain < math.inf and rate > 0.3 and distance < 3
            handover = options.two_curvatures and not exact and (distance < 0.03 or slow or arrived)
            exact, earlier_gain = exact or handover, gain
            report[ITERATIONS] += 1
            damping = advance(objective, exact, x, damping, gain, work)
            if damping < 0 and options.two_curvatures and (handover or not exact):
                damping, exact, earlier_gain = FIRST_DAMPING, True, math.inf
                call(objective.hessian, x, quadratic)
                if not _is_finite(quadratic, k):
                    return Status.STALLED
            elif damping < 0:
                return Status.CONVERGED if gain <= 4 * rounding else Status.STALLED
        return Status.SPENT

    return levenberg_marquardt


levenberg_marquardt = _assemble(solve_by_cholesky)

levenberg_marquardt_by_lapack = _assemble(solve_by_lapack)
"""For many variables, whose curvature Python forms. It runs interpreted."""

levenberg_marquardt_by_qr = _assemble(solve_by_qr)
"""For an ill-conditioned problem, whose routines also give a QR factor. It runs interpreted."""
