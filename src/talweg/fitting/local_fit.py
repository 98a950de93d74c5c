"""The fit from given start values: minimise, verify the trace and the quadrature, estimate."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from talweg.arrays import Floats
from talweg.fitting.estimate import Estimate, Note
from talweg.fitting.failures import (
    failure,
    not_finite_at,
    origin_advice,
    require_enough_data,
)
from talweg.fitting.local import descend, is_on_kink
from talweg.fitting.solution import MAX_ITERATIONS, TOLERANCE, SolverResult
from talweg.fitting.solvers import is_precise
from talweg.optimize.status import Status
from talweg.problem.problem import Problem
from talweg.problem.setup import Setup
lazy from talweg.fitting.jumps.search import across_jumps
lazy from talweg.fitting.kinks import around_corners

_MOST_REFINEMENTS = 12


class Options(NamedTuple):
    """How to minimise."""

    tolerance: float = TOLERANCE
    max_iterations: int = MAX_ITERATIONS
    method: Callable[[Problem, Floats, float, int], SolverResult] = descend


def fit_from(setup: Setup, values: Mapping[str, float], options: Options) -> Estimate:
    """The estimate at the local minimum below values of all free parameters."""
    problem = Problem(setup, values, (), True)
    run = problem.is_plain and options.method is descend and problem.runs.get(options[:2])
    if run and run.bounds is problem.bounds:
        # A fit that follows a plan seldom needs more, and would notice the layers below.
        steps = problem.form("steps")
        found, inflation = run((steps, steps, steps), [values[name] for name in setup.free])
        is_done = found.status is Status.CONVERGED and is_precise(problem, found, inflation)
        if is_done and problem.is_faithful(found.point):
            return Estimate.at(problem, found)
    require_enough_data(problem)
    problem, found = minimum_from(problem, problem.point(values), options)
    if found.status == Status.NOT_FINITE:
        raise not_finite_at(problem, found.point)
    return concluded(problem, found)


def minimum_from(problem: Problem, start: Floats, options: Options) -> tuple[Problem, SolverResult]:
    """Descend, and do so again on finer quadrature for as long as the minimum calls for it."""
    for _ in range(_MOST_REFINEMENTS):
        found = _descended(problem, start, options)
        faithful = problem.is_faithful(found.point)
        if faithful and (found.status == Status.NOT_FINITE or problem.is_accurate(found.point)):
            return problem, found
        # The solver may have slipped a peak between the nodes, and then the start was the better
        # point.
        problem = problem.refined(found.point)
        costs = [problem.quadratic(point).value for point in (start, found.point)]
        start = start if costs[0] < costs[1] else found.point
    return problem, found._replace(status=Status.UNSETTLED)


def _descended(problem: Problem, start: Floats, options: Options) -> SolverResult:
    """One descent, with a scan of the model's jumps if it has any."""
    found, limits = None, (options.tolerance, options.max_iterations)
    breaks = problem.checks and any(check.has_breakpoints for check in problem.checks)
    if not breaks or options.method is not descend:
        found = options.method(problem, start, *limits)
        if found.status == Status.SPENT or not (breaks or found.inverse is None):
            return found
    return across_jumps(
        problem, start, found, lambda point: options.method(problem, point, *limits)
    )


def concluded(problem: Problem, found: SolverResult, notes: tuple[Note, ...] = ()) -> Estimate:
    """The estimate for where a descent ended."""
    if found.status == Status.STALLED:
        on_kink = is_on_kink(problem, found)
        found, notes = around_corners(problem, found, notes)
        if on_kink:  # its profiles need not be walked with the QR factor, which is slow
            found = found._replace(quadratic=found.quadratic.without_qr())
    if not found.converged:
        notes += (Note("failed", (), failure(problem, found) + origin_advice(problem), warns=True),)
    return Estimate.at(problem, found, notes)
