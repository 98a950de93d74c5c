"""Go from a start to a minimum, with ever more careful means until one succeeds."""

import math

import numpy as np

from talweg.arrays import Floats
from talweg.fitting.solution import MAX_ITERATIONS, TOLERANCE, SolverResult
from talweg.kernel import switch
from talweg.kernel.jittable import allocating, jittable
from talweg.optimize import levenberg_marquardt as lm
from talweg.optimize.bounds import Bounds
from talweg.optimize.damping import FIRST_DAMPING
from talweg.optimize.linear_algebra import invert
from talweg.optimize.rounds import ReweightedObjective, in_rounds
from talweg.optimize.status import Status
from talweg.problem.problem import MOST_IN_SUMS, Problem

# With this variance inflation, the normal equations still leave the errors five digits.
_MOST_INFLATION = 1e10
# An exact Hessian cannot show a flat direction as sharply, since it holds the last residuals.
_MOST_INFLATION_OF_HESSIAN = 1e4
# A function whose noise stops the solver this close to the minimum has been minimised.
_CLOSE_ENOUGH = 3e-3

# From so many measurements on, a sample of them saves more than it costs.
_MANY = 40_000

_solve = in_rounds(lm.levenberg_marquardt)


@allocating
def _solve_and_invert(
    task: ReweightedObjective, x: Floats, box: Bounds, rule: lm.SolverOptions, out: Floats
) -> tuple[Status, float]:
    """``out`` takes the model, the report and the inverse, since arrays are slow to hand back."""
    k = len(box.lower)
    work = lm.workspace(k, len(x), len(x) - k)
    status = _solve(task, x, box, rule, work)
    work.active[:] = False
    size = 2 + k + k * k
    inflation = invert(
        work.model, work.active, work.right, work.factor, out[size + 4 :].reshape(k, k)
    )
    for j in range(size):
        out[j] = work.model[j]
    for j in range(4):
        out[size + j] = work.report[j]
    return status, inflation


def by_normal_equations(
    problem: Problem,
    task: ReweightedObjective,
    start: Floats,
    rule: lm.SolverOptions,
    box: Bounds | None = None,
) -> tuple[SolverResult, float]:
    """One run of Levenberg-Marquardt on the normal equations, and their variance inflation."""
    k, point = len(problem.free), start.copy()
    size = 2 + k + k * k
    out = np.empty(size + 4 + k * k)
    # Interpreted, a factorisation takes about 30 ns * k**3, and a fit some twenty of them.
    status, inflation = switch.run(
        _solve_and_invert,
        task,
        point,
        problem.bounds if box is None else box,
        rule,
        out,
        ahead=2e-7 * k**3,
    )
    inverse = out[size + 4 :].reshape(k, k) if inflation < math.inf else None
    return SolverResult(point, status, out[:size], out[size : size + 4], inverse), inflation


def by_qr(problem: Problem, start: Floats, rule: lm.SolverOptions) -> SolverResult:
    """The same on a QR factor of the Jacobian. Its model ends with that factor."""
    from talweg.problem.jacobian import ByJacobian

    k, point, routine = len(problem.free), start.copy(), ByJacobian(problem, with_qr=True)
    work = lm.workspace(k, len(point), 1 + k * k)
    solve = in_rounds(lm.levenberg_marquardt_by_qr)
    with np.errstate(all="ignore"):
        status = solve(
            problem.task_with(routine, routine),
            point,
            problem.bounds,
            rule._replace(two_curvatures=False),
            work,
        )
    return SolverResult(point, status, work.model, work.report, None)


def descend(
    problem: Problem,
    start: Floats,
    tolerance: float = TOLERANCE,
    max_iterations: int = MAX_ITERATIONS,
) -> SolverResult:
    """The local minimum below a start. It never raises for a failure; see its status."""
    if problem.conditions and problem.free:
        from talweg.fitting.constrained import descend_constrained

        return descend_constrained(problem, start, tolerance, max_iterations)
    rule = problem.rule(tolerance, max_iterations, 0.0 if problem.is_linear else FIRST_DAMPING)
    if len(problem.free) > MOST_IN_SUMS and problem.only_squares:
        return _settled(by_qr(problem, start, rule))  # LAPACK outruns our Cholesky
    if problem.measurements >= _MANY and rule.damping and max_iterations >= MAX_ITERATIONS:
        from talweg.fitting.subsample import by_subsample

        if previewed := by_subsample(problem, start, rule, _if_plain):
            return previewed
    for _ in range(len(problem.free) + 1):
        found, inflation = by_normal_equations(problem, problem.task(), start, rule)
        if found.converged and _is_precise(problem, found, inflation):
            return _polished(problem, found, rule) if problem.is_opaque else found
        if found.status in (Status.NOT_FINITE, Status.UNSETTLED, Status.SPENT):
            return found._replace(inverse=None)
        if problem.only_squares or inflation < math.inf:
            break
        from talweg.fitting.saddles import downhill_of

        lower = downhill_of(problem, found.point)
        if lower is None:
            break
        start = lower
    return _carefully(problem, found, inflation, rule)


def _polished(problem: Problem, found: SolverResult, rule: lm.SolverOptions) -> SolverResult:
    """The values and errors that are quoted deserve better differences than the way to them."""
    functions = problem.opaque_functions()
    if problem.two_curvatures or not sum([each.polish() for each in functions]):
        return found
    again = _if_plain(problem, found.point, rule._replace(damping=0.0)) or found
    for each in functions:
        each.fine = False
    again.report[lm.ITERATIONS] = found.report[lm.ITERATIONS]
    return again


def _if_plain(problem: Problem, start: Floats, rule: lm.SolverOptions) -> SolverResult | None:
    """The minimum, if the first means find it precisely."""
    found, inflation = by_normal_equations(problem, problem.task(), start, rule)
    return found if found.converged and _is_precise(problem, found, inflation) else None


def _carefully(
    problem: Problem, found: SolverResult, inflation: float, rule: lm.SolverOptions
) -> SolverResult:
    """Go on from a run that stalled or lost digits."""
    linear, max_iterations = problem.is_linear, rule.max_iterations
    for function in problem.opaque_functions():
        function.be_careful()
    spent = found.report[lm.ITERATIONS]
    rule = rule._replace(
        max_iterations=int(min(max_iterations - spent + 1, 500)),
        tolerance=0.0 if linear else rule.tolerance,
    )
    if not (problem.two_curvatures and found.converged and inflation < _MOST_INFLATION):
        start = _start_of_linear(problem, found) if linear else found.point
        again = _settled(by_qr(problem, start, rule._replace(damping=0.0)))
        found = again if again.converged or not found.converged else found
    if not found.converged and not problem.two_curvatures and not linear:
        # J'J misses the curvature that large residuals add, and all of it where J vanishes.
        exact = problem.model("exact")
        again = _settled(
            by_normal_equations(problem, problem.task_with(exact, exact), found.point, rule)[0]
        )
        found = again if again.converged else found
    found.report[lm.ITERATIONS] = max(spent, found.report[lm.ITERATIONS])
    return _settled(found)._replace(inverse=None)


def _start_of_linear(problem: Problem, found: SolverResult) -> Floats:
    """No step mends what a start holds in a direction that is lost in rounding, so 0 is safer."""
    zero, k = found.point.copy(), len(problem.free)
    zero[:k] = np.clip(0.0, *problem.box[: lm.KINK])
    at_zero, at_end = (problem.form("value").at(point)[0] for point in (zero, found.point))
    return found.point if at_end <= at_zero else zero


def _settled(found: SolverResult) -> SolverResult:
    close = found.status == Status.STALLED and found.distance < _CLOSE_ENOUGH
    return found._replace(status=Status.CONVERGED) if close else found


def _is_precise(problem: Problem, found: SolverResult, inflation: float) -> bool:
    """Whether the normal equations have left enough digits in the values and the errors."""
    if inflation > most_inflation(problem) or found.inverse is None:
        return False
    return keeps_digits(inflation, found.value, found.inverse, found.point)


def is_on_kink(problem: Problem, found: SolverResult) -> bool:
    """Whether it stalled where the curvature is well conditioned, which a runaway's is not."""
    if found.status != Status.STALLED:
        return False
    with np.errstate(all="ignore"):
        curvature = problem.curvature("steps", found.point)
        lengths = np.sqrt(curvature.diagonal())
        correlation = curvature / lengths / lengths[:, None]
    return bool(np.isfinite(correlation).all() and np.linalg.eigvalsh(correlation)[0] > 1e-8)


def most_inflation(problem: Problem) -> float:
    """The variance inflation beyond which the errors need a QR factor."""
    limit = (
        _MOST_INFLATION_OF_HESSIAN
        if problem.two_curvatures or not problem.measurements
        else _MOST_INFLATION
    )
    for function in problem.opaque_functions():
        limit = min(limit, (3e-5 / function.precision) ** 2)
    return limit


@jittable
def keeps_digits(inflation: float, value: float, inverse: Floats, point: Floats) -> bool:
    """Whether each value has nine digits that the rounding of the gradient cannot move."""
    if inflation >= 1e3:
        blur = 1e-16 * math.sqrt(inflation * abs(value))  # as a share of each error
        for j in range(len(inverse)):
            if not blur * math.sqrt(2 * inverse[j, j]) <= 1e-9 * abs(point[j]):
                return False
    return True
