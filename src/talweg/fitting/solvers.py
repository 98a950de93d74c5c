"""One run of Levenberg-Marquardt, on the normal equations or on a QR factor."""

import math

import numpy as np

from talweg.arrays import Floats
from talweg.fitting.solution import SolverResult
from talweg.kernel import switch
from talweg.kernel.jittable import allocating, jittable
from talweg.optimize import levenberg_marquardt as lm
from talweg.optimize.bounds import Bounds
from talweg.optimize.linear_algebra import invert, invert_by_lapack
from talweg.optimize.quadratic import Quadratic
from talweg.optimize.rounds import ReweightedObjective, in_rounds
from talweg.optimize.status import Status
from talweg.problem.problem import Problem

# With this variance inflation, the normal equations still leave the errors five digits.
MOST_INFLATION = 1e10


# An exact Hessian cannot show a flat direction as sharply, since it holds the last residuals.
_MOST_INFLATION_OF_HESSIAN = 1e4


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
    if not problem.is_in_sums():
        work, solve = (
            lm.workspace(k, len(point), len(point) - k),
            in_rounds(lm.levenberg_marquardt_by_lapack),
        )
        with np.errstate(all="ignore"):
            status = solve(task, point, box or problem.bounds, rule, work)
            inverse, inflation = invert_by_lapack(Quadratic(work.model, k).curvature)
        return SolverResult(
            point, status, work.model[: 2 + k + k * k], work.report, inverse
        ), inflation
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
    """One run on a QR factor of the Jacobian, which loses half as many digits."""
    k, point, routine = len(problem.free), start.copy(), problem.model("qr")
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


def is_precise(problem: Problem, found: SolverResult, inflation: float) -> bool:
    """Whether the normal equations have left enough digits in the values and the errors."""
    if inflation > most_inflation(problem) or found.inverse is None:
        return False
    return keeps_digits(inflation, found.value, found.inverse, found.point)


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
    if inflation >= 1e3:
        rounding = 1e-16 * math.sqrt(inflation * abs(value))  # as a share of each error
        for j in range(len(inverse)):
            if not rounding * math.sqrt(2 * inverse[j, j]) <= 1e-9 * abs(point[j]):
                return False
    return True
