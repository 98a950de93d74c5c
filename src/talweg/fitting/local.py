"""The local minimum below a start: by the normal equations, and where they fail by QR."""

import math

import numpy as np

from talweg.arrays import Floats
from talweg.fitting.solution import MAX_ITERATIONS, TOLERANCE, SolverResult
from talweg.fitting.solvers import (
    FEW_DIGITS_LOST,
    MANY,
    MOST_INFLATION,
    by_normal_equations,
    by_qr,
    first_options,
    first_run,
    is_precise,
)
from talweg.optimize import levenberg_marquardt as lm
from talweg.optimize.status import Status
from talweg.problem.problem import Problem
lazy from talweg.fitting.constrained import descend_constrained
lazy from talweg.fitting.saddles import downhill_of
lazy from talweg.fitting.subsample import by_subsample

# A function whose noise stops the solver this close to the minimum has been minimised.
_CLOSE_ENOUGH = 3e-3

_SIX_DIGITS = 1e-6
_ONE_SIDED = 1e-9  # no such differences are more precise


def descend(
    problem: Problem,
    start: Floats,
    tolerance: float = TOLERANCE,
    max_iterations: int = MAX_ITERATIONS,
) -> SolverResult:
    """The local minimum below a start. It never raises for a failure; see its status."""
    if problem.conditions and problem.free:
        return descend_constrained(problem, start, tolerance, max_iterations)
    limits = tolerance, max_iterations
    is_large = (
        problem.measurements >= MANY and max_iterations >= MAX_ITERATIONS and not problem.is_linear
    )
    if is_large and (
        quick := by_subsample(problem, start, first_options(problem, *limits), _if_precise)
    ):
        return quick
    for _ in range(len(problem.free) + 1):
        found, inflation = first_run(problem, start, tolerance, max_iterations)
        if found.status is Status.CONVERGED:
            if (
                problem.is_opaque
                and problem.measurements
                and not problem.two_curvatures
                and inflation < MOST_INFLATION
            ):
                found, inflation = _polished(problem, found, inflation, limits)
            if is_precise(problem, found, inflation):
                return found
        if found.status in (Status.NOT_FINITE, Status.UNSETTLED, Status.SPENT):
            return found._replace(inverse=None)
        if found.status is Status.STALLED and (
            held := _without_idle(problem, start, found, limits)
        ):
            return held
        if problem.only_squares or inflation < math.inf:
            break
        lower = downhill_of(problem, found.point)
        if lower is None:
            break
        start = lower
    options = first_options(problem, *limits)._replace(tolerance=float(tolerance))
    return _continued_by_qr(problem, found, inflation, options)


def _without_idle(
    problem: Problem, start: Floats, found: SolverResult, limits: tuple[float, int]
) -> SolverResult | None:
    """The minimum with those parameters held whose derivative is all rounding, if there are any.

    So it is for an angle that cancels from a model. The solver sends it far away, and stalls.
    """
    k, point = len(problem.free), found.point.copy()
    with np.errstate(all="ignore"):
        effects = found.quadratic.diagonal * start[:k] ** 2
    idle = np.flatnonzero((effects > 0) & (effects < 1e-28 * found.quadratic.size))
    point[idle] = start[idle]
    if not idle.size or not abs(problem.quadratic(point).value - found.value) <= found.rounding:
        return None
    bounds, options = problem.bounds.fixing(idle, start[idle]), first_options(problem, *limits)
    held, _ = by_normal_equations(problem, problem.task(), point, options, bounds)
    return held._replace(inverse=None, idle=tuple(idle.tolist())) if held.converged else None


def _polished(
    problem: Problem, found: SolverResult, inflation: float, limits: tuple[float, int]
) -> tuple[SolverResult, float]:
    """Go on until each value has six digits, with central differences if one-sided ones fail."""
    assert found.inverse is not None
    functions, tolerance = problem.opaque_functions(), limits[0]
    precision = max([each.precision for each in functions])
    allowed, bias = tolerance, precision * math.sqrt(inflation)  # in standard deviations
    if tolerance >= TOLERANCE and precision > _ONE_SIDED and found.unit > 0:
        errors = np.sqrt(2 * found.unit * found.inverse.diagonal())
        allowed = max(
            allowed, _SIX_DIGITS * float((abs(found.point[: len(errors)]) / errors).min())
        )
    is_sharp = tolerance >= TOLERANCE and bias <= allowed and is_precise(problem, found, inflation)
    if is_sharp and found.distance + bias <= allowed:
        return found, inflation
    for each in () if is_sharp else functions:
        each.polish()
    options = problem.solver_options(max(tolerance, 0.3 * allowed), limits[1], 0.0)
    again, new = by_normal_equations(problem, problem.task(), found.point, options)
    for each in functions:
        each.fine = False
    is_sound = again.converged and again.inverse is not None
    return (again._replace(iterations=found.iterations), new) if is_sound else (found, math.inf)


def _if_precise(problem: Problem, start: Floats, options: lm.SolverOptions) -> SolverResult | None:
    """The minimum, if the first means find it precisely."""
    found, inflation = by_normal_equations(problem, problem.task(), start, options)
    return found if found.converged and is_precise(problem, found, inflation) else None


def _continued_by_qr(
    problem: Problem, found: SolverResult, inflation: float, options: lm.SolverOptions
) -> SolverResult:
    """Go on from a run that stalled or lost digits."""
    linear, max_iterations = problem.is_linear, options.max_iterations
    for function in problem.opaque_functions():
        function.use_best_differences()
    spent = found.iterations
    options = options._replace(
        max_iterations=int(min(max_iterations - spent + 1, 500)),
        tolerance=0.0 if linear else options.tolerance,
    )
    if found.converged:
        may_gain = not (problem.two_curvatures and inflation < MOST_INFLATION)
    else:  # QR takes the same steps where no digits were lost
        may_gain = problem.is_opaque or linear or not inflation < FEW_DIGITS_LOST
    if may_gain:
        start = _start_of_linear(problem, found) if linear else found.point
        again = _accepted_if_close(by_qr(problem, start, options._replace(damping=0.0)))
        found = again if again.converged or not found.converged else found
    if not found.converged and not problem.two_curvatures and not linear:
        # J'J misses the curvature that large residuals add, and all of it where J vanishes.
        exact = problem.model("exact")
        again = _accepted_if_close(
            by_normal_equations(problem, problem.task_with(exact, exact), found.point, options)[0]
        )
        found = again if again.converged else found
    return _accepted_if_close(found)._replace(inverse=None, iterations=max(spent, found.iterations))


def _start_of_linear(problem: Problem, found: SolverResult) -> Floats:
    """No step mends what a start holds in a direction that is lost in rounding, so 0 is safer."""
    zero, k = found.point.copy(), len(problem.free)
    zero[:k] = np.clip(0.0, problem.bounds.lower, problem.bounds.upper)
    return found.point if problem.value(found.point) <= problem.value(zero) else zero


def _accepted_if_close(found: SolverResult) -> SolverResult:
    close = found.status == Status.STALLED and found.distance < _CLOSE_ENOUGH
    return found._replace(status=Status.CONVERGED) if close else found


def is_on_kink(problem: Problem, found: SolverResult) -> bool:
    """Whether it stalled where the curvature is well conditioned, which a runaway's is not."""
    if found.status != Status.STALLED:
        return False
    with np.errstate(all="ignore"):
        curvature = problem.quadratic(found.point).curvature
        lengths = np.sqrt(curvature.diagonal())
        correlation = curvature / lengths / lengths[:, None]
    return bool(np.isfinite(correlation).all() and np.linalg.eigvalsh(correlation)[0] > 1e-8)
