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
from talweg.optimize.reweighting import ReweightedObjective, with_reweighting
from talweg.optimize.status import Status
from talweg.optimize.vectors import copy
from talweg.problem.problem import Problem

# With this variance inflation, the normal equations still leave the errors five digits.
MOST_INFLATION = 1e10
# An exact Hessian cannot show a flat direction as sharply, since it holds the last residuals.
_MOST_INFLATION_OF_HESSIAN = 1e4


_STATUSES = tuple(Status)
_solve = with_reweighting(lm.levenberg_marquardt)


@allocating
def _solve_and_invert(
    task: ReweightedObjective, x: Floats, bounds: Bounds, options: lm.SolverOptions, out: Floats
) -> tuple[int, float]:
    """``out`` takes the quadratic, the report and the inverse, as arrays are slow to hand back."""
    k = len(bounds.lower)
    work = lm.workspace(k, len(x), len(x) - k)
    status = _solve(task, x, bounds, options, work)
    work.active[:] = False
    size = 2 + k + k * k
    inverse = out[size + 4 :].reshape(k, k)
    inflation = invert(work.quadratic, work.active, work.right, work.factor, inverse)
    copy(work.quadratic[:size], out[:size])
    copy(work.report, out[size : size + 4])
    return status.value, inflation  # Numba is slow to hand back an enumeration too


def by_normal_equations(
    problem: Problem,
    task: ReweightedObjective,
    start: Floats,
    options: lm.SolverOptions,
    bounds: Bounds | None = None,
) -> tuple[SolverResult, float]:
    """One run on the normal equations, and their variance inflation factor."""
    k, bounds = len(problem.free), bounds or problem.bounds
    if not problem.is_in_sums():
        found = _interpreted(lm.levenberg_marquardt_by_lapack, task, start, bounds, options, False)
        with np.errstate(all="ignore"):
            inverse, inflation = invert_by_lapack(found.quadratic.curvature)
        return found._replace(inverse=inverse), inflation
    point, size = start.copy(), 2 + k + k * k
    out = np.empty(size + 4 + k * k)
    # Interpreted, a factorisation takes about 30 ns * k**3, and a fit some twenty of them.
    ahead = 2e-7 * k**3
    code, inflation = switch.run(_solve_and_invert, task, point, bounds, options, out, ahead=ahead)
    inverse = out[size + 4 :].reshape(k, k) if inflation < math.inf else None
    quadratic, report = Quadratic(out[:size], k), out[size : size + 4]
    return SolverResult.reported(point, _STATUSES[code], quadratic, report, inverse), inflation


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
