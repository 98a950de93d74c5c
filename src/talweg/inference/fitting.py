"""The course of one fit: check the start, descend, verify the normalisation, or say what failed."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.costs.mixture import Mixture
from talweg.errors import InputError
from talweg.inference.descent import MAX_ITERATIONS, TOLERANCE, Descent, descend
from talweg.inference.estimate import Estimate, Note
from talweg.inference.problem import Problem
from talweg.inference.setup import Setup
from talweg.inference.soundness import doubt
from talweg.optimize import levenberg_marquardt as lm

_MOST_REFINEMENTS = 12


class Options(NamedTuple):
    """How to minimise."""

    tolerance: float = TOLERANCE
    max_iterations: int = MAX_ITERATIONS
    method: Callable[[Problem, Floats, float, int], Descent] = descend


def fit(setup: Setup, options: Options) -> Estimate:
    """The estimate. If the fit failed, that of its last state, with a note of the kind
    ``"failed"``.
    """
    if len(setup.starts) < len(setup.free) and needs_search(setup):
        from talweg.inference.search.verdict import searched

        return searched(setup, options)
    values = setup.starts if len(setup.starts) == len(setup.free) else setup.filled()
    try:
        setup.cost.check(setup.completed(values), setup.free)
        estimate = fit_from(setup, values, options)
    except Exception:
        if setup.suggested.isdisjoint(setup.free):
            raise
        from talweg.inference.search.verdict import searched

        return searched(setup, options)  # the fault may lie with a start that is not the user's
    return reconsidered(estimate, options)


def needs_search(setup: Setup) -> bool:
    """Whether start values matter. They do not if least squares is linear in the parameters."""
    if any(isinstance(part, Mixture) for part in setup.cost.parts):
        return True
    problem = Problem(setup, {})
    require_enough_data(problem)
    return not problem.is_linear


def fit_from(setup: Setup, values: Mapping[str, float], options: Options) -> Estimate:
    """The estimate at the local minimum below values of all free parameters."""
    problem = Problem(setup, values, checks_later=True)
    require_enough_data(problem)
    problem, found = minimum_from(problem, problem.point(values), options)
    if found.status == lm.NOT_FINITE:
        raise not_finite_at(problem, found.point)
    return concluded(problem, found)


def reconsidered(estimate: Estimate, options: Options) -> Estimate:
    """The same if it is sound, and otherwise the better fit that a search may find.

    A user who chose the minimiser or cut its iterations short is shown how that went.
    """
    cut_short = options.max_iterations < MAX_ITERATIONS and not estimate.descent.converged
    reason = None if cut_short or options.method is not descend else doubt(estimate)
    if reason is None:
        return _with_signs_of_start(estimate, options)
    from talweg.inference.search.verdict import rescued

    return rescued(estimate, reason, options)


def _with_signs_of_start(estimate: Estimate, options: Options) -> Estimate:
    """A step can carry a width through zero, to the mirror image of the minimum that was meant."""
    problem, found = estimate.problem, estimate.descent
    starts, ended = problem.setup.starts, found.point.tolist()
    turned = [j for j, name in enumerate(problem.free) if starts.get(name, 0.0) * ended[j] < 0]
    if not turned or not found.converged or problem.conditions or options.method is not descend:
        return estimate
    from talweg.inference.search.mirror import mirrored

    values = mirrored(estimate, turned)
    return estimate if values is None else fit_from(problem.setup, values, options)


def minimum_from(problem: Problem, start: Floats, options: Options) -> tuple[Problem, Descent]:
    """Descend, and do so again on finer quadrature for as long as the minimum calls for it."""
    for _ in range(_MOST_REFINEMENTS):
        found = options.method(problem, start, options.tolerance, options.max_iterations)
        faithful = problem.is_faithful(found.point)
        if faithful and (found.status == lm.NOT_FINITE or problem.is_accurate(found.point)):
            return problem, found
        # The solver may have slipped a peak between the nodes, and then the start was the better
        # point.
        problem = problem.refined(found.point)
        costs = [problem.form("steps").at(point)[0] for point in (start, found.point)]
        start = start if costs[0] < costs[1] else found.point
    return problem, found._replace(status=lm.UNSETTLED)


def concluded(problem: Problem, found: Descent, notes: tuple[Note, ...] = ()) -> Estimate:
    """The estimate for where a descent ended."""
    if found.status == lm.STALLED:
        from talweg.inference.corners import around_corners

        found, notes = around_corners(problem, found, notes)
    if not found.converged:
        notes += (Note("failed", (), _failure(problem, found), warns=True),)
    return Estimate.at(problem, found, notes)


def require_enough_data(problem: Problem) -> None:
    k = len(problem.free)
    if problem.measurements >= k or not problem.is_counted:
        return
    equalities = sum(floor < 0 for _, floor in problem.setup.constraints)
    if problem.measurements + equalities < k:
        raise InputError(
            f"There are {k} free parameters ({', '.join(problem.free)}) but only "
            f"{problem.measurements:g} independent measurements. Fix some parameters, or measure "
            "more points."
        )


def not_finite_at(problem: Problem, point: Floats) -> InputError:
    values = problem.values(point)
    known = _cause(problem, point)
    cause = known or "the cost or its slope is not finite"
    if not problem.setup.starts and not known:
        return InputError(
            f"The search for start values ended at {listed(values)}, where {cause}. If x or y "
            "lies far from 0, subtract an offset or change its unit."
        )
    return InputError(
        f"At the start values ({listed(values)}), {cause}. Give other start values, or leave "
        "those points out."
    )


def listed(values: Mapping[str, float]) -> str:
    return ", ".join(f"{name}={value:g}" for name, value in values.items())


def _beyond_the_edge(problem: Problem, found: Descent) -> str | None:
    """Why the cost is not finite a little way downhill, if that is what stopped the descent."""
    k, point = len(problem.free), found.point.copy()
    slopes, curvatures = found.model[1 : 1 + k], abs(found.model[1 + k : 1 + k + k * k : k + 1])
    with np.errstate(all="ignore"):
        step = -np.nan_to_num(slopes / curvatures, posinf=0.0, neginf=0.0)
        for length in (1.0, 10.0, 100.0, 1e3):  # toward an edge the curvature grows without limit
            point[:k] = np.clip(found.point[:k] + length * step, *problem.box[: lm.KINK])
            try:
                if not np.isfinite(problem.form("value").at(point)[0]):
                    return _cause(problem, point)
            except Exception as error:
                return f"the model raises {type(error).__name__} ({error})"
    return None


def _cause(problem: Problem, point: Floats) -> str | None:
    values = problem.values(point)
    return next(filter(None, (part.explain(values) for part in problem.parts)), None)


def _failure(problem: Problem, found: Descent) -> str:
    if found.reason:
        place = listed(problem.values(found.point))
        return f"The fit did not converge: {found.reason}. It ended at {place}."
    if found.status == lm.STALLED and (edge := _beyond_the_edge(problem, found)):
        return (
            f"The fit did not converge: it ended at {listed(problem.values(found.point))}, and a "
            f"little further {edge}. Give bounds, leave that point out, or write the model so that "
            "it holds there."
        )
    with suppress(ArithmeticError, ValueError):
        values = problem.values(found.point)
        if flaw := next(filter(None, (part.flaw(values) for part in problem.parts)), None):
            return f"The fit did not converge. {flaw}"
    distance = found.report[lm.DISTANCE]
    left = (
        f", still {distance:.2g} standard deviations from a minimum"
        if np.isfinite(distance)
        else ""
    )
    cause = {
        lm.SPENT: f"it used all of its {found.report[lm.ITERATIONS] - 1:.0f} iterations{left}",
        lm.UNSETTLED: "the uncertainties or the normalisation kept changing with the parameters",
    }.get(found.status, f"no step lowers the cost any further{left}")
    return (
        f"The fit did not converge: {cause}. It ended at {listed(problem.values(found.point))}. "
        "Check that the model suits the data, and try other start values or bounds."
    )
