"""One run of Levenberg-Marquardt, on the normal equations or on a QR factor."""

import math
import struct
import time
from collections.abc import Callable
from functools import partial

import numpy as np

from talweg.arrays import Floats
from talweg.fitting.solution import TOLERANCE, SolverResult
from talweg.kernel import switch
from talweg.kernel.jittable import Routine, jittable, matrix, standalone
from talweg.kernel.routine import address
from talweg.optimize import levenberg_marquardt as lm
from talweg.optimize.bounds import Bounds
from talweg.optimize.damping import FIRST_DAMPING
from talweg.optimize.linear_algebra import invert, invert_by_lapack
from talweg.optimize.objective import Objective, Timed
from talweg.optimize.quadratic import Quadratic
from talweg.optimize.reweighting import ReweightedObjective, with_reweighting
from talweg.optimize.status import Status
from talweg.problem.problem import Problem

# With this variance inflation, the normal equations still leave the errors five digits.
MOST_INFLATION = 1e10
# An exact Hessian cannot show a flat direction as sharply, since it holds the last residuals.
_MOST_INFLATION_OF_HESSIAN = 1e4
FEW_DIGITS_LOST = 1e3
# Up to so many variables, compiled loops factorise sooner than Python has prepared for LAPACK.
_MOST_WITHOUT_LAPACK = 100
_STEP_SECONDS = 1e-5  # nominal, for each variable of an interpreted step

MANY = 40_000
"""From so many measurements on, a sample of them saves more than it costs."""

# A choice. In most fits it gives as many digits as `TOLERANCE` is meant to, in one step less.
_FIRST_TOLERANCE = 1e-5


_STATUSES, _unpack_ending = tuple(Status), struct.Struct("6d").unpack_from
_solve = with_reweighting(lm.levenberg_marquardt)


_HEAD = 2 + len(lm.SolverOptions._fields)


@standalone
def _solve_and_invert(routines: tuple[Routine, Routine, Routine], block: Floats) -> None:
    """The block holds k, the number of inputs, the options, the bounds, the point, the inverse, the
    status, the inflation and the workspace.
    """
    k, inputs, rest = int(block[0]), int(block[1]), block[_HEAD:]
    options = lm.SolverOptions(block[2], int(block[3]), block[4], block[5], block[6], block[7] > 0)
    bounds, rest = Bounds(rest[:k], rest[k : 2 * k], rest[2 * k : 3 * k]), rest[3 * k :]
    x, inverse = rest[:inputs], matrix(rest[inputs : inputs + k * k], k)
    rest = rest[inputs + k * k :]
    work = lm.laid_out(rest[2:], k, inputs, inputs - k)
    task = ReweightedObjective(Objective(routines[0], routines[0], routines[1]), routines[2])
    rest[0] = _solve(task, x, bounds, options, work).value
    for j in range(k):
        work.active[j] = False
    rest[1] = invert(work.quadratic, work.active, work.right, work.factor, inverse)


class Run:
    """All of a run on the normal equations but its routines and its start, laid out once."""

    def __init__(self, inputs: int, bounds: Bounds, options: lm.SolverOptions) -> None:
        self.bounds, self.k = bounds, (k := len(bounds.lower))
        first, after = _HEAD + 3 * k, _HEAD + 3 * k + inputs + k * k + 2
        self.block = np.zeros(after + lm.workspace_size(k, inputs, inputs - k))
        np.concatenate([(k, inputs, *options), *bounds], out=self.block[:first])
        self.point, self.inverse = slice(first, first + inputs), slice(first + inputs, after - 2)
        self.numbers, self.quadratic = (
            slice(after - 2, after + 4),
            slice(after + 4, after + 6 + k + k * k),
        )
        self.pack = struct.Struct(f"{inputs}d").pack_into  # a small fit would notice NumPy here
        # Interpreted, a factorisation takes about 30 ns * k**3, and a fit some twenty of them.
        self.ahead = 2e-7 * k**3

    def __call__(
        self,
        routines: tuple[Routine, Routine, Routine],
        start: list[float],
        value: Callable[[], Routine] | None = None,
    ) -> tuple[SolverResult, float]:
        """The routines are the first curvature, the last one, and the update of lagged inputs.

        Where derivatives are dear, ``value`` gives a routine that spares those of a step uphill.
        """
        block, k = self.block.copy(), self.k
        self.pack(block, self.point.start * 8, *start)
        if value is not None:
            state = block[self.numbers][2:], block[self.quadratic]
            first, last = (_Screened(each, value, *state) for each in routines[:2])
            routines = first, first if routines[0] is routines[1] else last, routines[2]
        switch.run_standalone(_solve_and_invert, routines, block, self.ahead)
        status, inflation, *report = _unpack_ending(block, self.numbers.start * 8)
        inverse = block[self.inverse].reshape(k, k) if inflation < math.inf else None
        quadratic, status = Quadratic(block[self.quadratic], k), _STATUSES[int(status)]
        iterations, distance, unit, rounding = report
        found = SolverResult(
            block[self.point], status, quadratic, int(iterations), distance, unit, rounding, inverse
        )
        return found, inflation


class _Screened:
    """A running solver's routine. Once a step has failed, it tries each long one by its value."""

    def __init__(
        self, routine: Routine, value: Callable[[], Routine], report: Floats, present: Floats
    ) -> None:
        self.routine, self.value, self.report, self.present = routine, value, report, present
        self.seconds, self.has_failed = 0.0, False

    def __call__(self, x: Floats, out: Floats) -> None:
        began, report = time.perf_counter(), self.report
        is_trial = report.item(lm.ITERATIONS) and report.item(lm.DISTANCE) > 1
        highest = self.present.item(0) + report.item(lm.ROUNDING) if is_trial else math.inf
        if screens := is_trial and self.has_failed and address(out) != address(self.present):
            self.value()(x, out)
        if not screens or out.item(0) <= highest:
            self.routine(x, out)
        self.has_failed |= not out.item(0) <= highest
        self.seconds += time.perf_counter() - began


def first_run(
    problem: Problem, start: Floats, tolerance: float, max_iterations: int
) -> tuple[SolverResult, float]:
    """`by_normal_equations` from a user's start. Fits that follow a plan share its `Run`."""
    run = problem.runs.get((tolerance, max_iterations))
    if run is None or run.bounds is not problem.bounds:
        options = first_options(problem, tolerance, max_iterations)
        if not problem.is_in_sums():
            return by_normal_equations(problem, problem.task(), start, options)
        run = Run(len(start), problem.bounds, options)
        if problem.measurements < MANY:
            problem.runs[tolerance, max_iterations] = run
    first = problem.form("steps")
    last = problem.form("errors") if problem.two_curvatures else first
    routines = first, last, problem.form("updates") if len(start) > run.k else first
    return run(
        routines, start.tolist(), partial(problem.form, "value") if problem.is_opaque else None
    )


def first_options(problem: Problem, tolerance: float, max_iterations: int) -> lm.SolverOptions:
    """An opaque sum of squares begins with Gauss-Newton's step, which is one call if it fails."""
    is_dear = problem.is_opaque and problem.only_squares
    damping = 0.0 if is_dear or problem.is_linear else FIRST_DAMPING
    # Rounds of reweighting end at this tolerance too, and no polish would take them further.
    if is_dear and tolerance == TOLERANCE and problem.inputs == len(problem.free):
        tolerance = _FIRST_TOLERANCE
    return problem.solver_options(tolerance, max_iterations, damping)


def by_normal_equations(
    problem: Problem,
    task: ReweightedObjective,
    start: Floats,
    options: lm.SolverOptions,
    bounds: Bounds | None = None,
) -> tuple[SolverResult, float]:
    """One run on the normal equations, and their variance inflation factor."""
    bounds = bounds or problem.bounds
    if problem.is_in_sums():
        (_, first, last), update = task
    elif len(problem.free) <= _MOST_WITHOUT_LAPACK and switch.is_at_hand(_solve_and_invert):
        first, last, update = map(Timed, (*task.objective[1:], task.update))
    else:
        found = _interpreted(lm.levenberg_marquardt_by_lapack, task, start, bounds, options, False)
        if (k := len(problem.free)) <= _MOST_WITHOUT_LAPACK:
            switch.charge(_solve_and_invert, _STEP_SECONDS * k * found.iterations)
        with np.errstate(all="ignore"):
            inverse, inflation = invert_by_lapack(found.quadratic.curvature)
        return found._replace(inverse=inverse), inflation
    return Run(len(start), bounds, options)((first, last, update), start.tolist())


def by_qr(problem: Problem, start: Floats, options: lm.SolverOptions) -> SolverResult:
    """One run on a QR factor of the Jacobian, which loses half as many digits."""
    routine, options = problem.model("qr"), options._replace(two_curvatures=False)
    task = problem.task_with(routine, routine)
    return _interpreted(lm.levenberg_marquardt_by_qr, task, start, problem.bounds, options, True)


def _interpreted(
    minimise: lm.Minimiser,
    task: ReweightedObjective,
    start: Floats,
    bounds: Bounds,
    options: lm.SolverOptions,
    with_qr: bool,
) -> SolverResult:
    k, point = len(bounds.lower), start.copy()
    size = len(Quadratic.empty(k, with_qr).buffer)
    work = lm.workspace(k, len(point), len(point) + with_qr * k * k + 1)
    with np.errstate(all="ignore"):
        status = with_reweighting(minimise)(task, point, bounds, options, work)
    return SolverResult.reported(point, status, Quadratic(work.quadratic[:size], k), work.report)


def is_precise(problem: Problem, found: SolverResult, inflation: float) -> bool:
    """Whether the normal equations have left enough digits in the values and the errors."""
    if inflation < FEW_DIGITS_LOST and not problem.is_opaque:
        return True
    if inflation > most_inflation(problem) or found.inverse is None:
        return False
    return problem.is_opaque or keeps_digits(inflation, found.value, found.inverse, found.point)


def most_inflation(problem: Problem) -> float:
    """The variance inflation beyond which the errors need a QR factor."""
    limit = (
        _MOST_INFLATION_OF_HESSIAN
        if problem.two_curvatures or not problem.measurements
        else MOST_INFLATION
    )
    for function in problem.opaque_functions():
        limit = min(limit, (3e-5 / function.precision) ** 2)
    return limit


@jittable
def keeps_digits(inflation: float, value: float, inverse: Floats, point: Floats) -> bool:
    """Whether each value has nine digits that the rounding of the gradient cannot move."""
    if inflation >= FEW_DIGITS_LOST:
        rounding = 1e-16 * math.sqrt(inflation * abs(value))  # as a share of each error
        for j in range(len(inverse)):
            if not rounding * math.sqrt(2 * inverse[j, j]) <= 1e-9 * abs(point[j]):
                return False
    return True
