"""Why a fit cannot start or did not converge, in words."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from talweg.arrays import Floats
from talweg.data.inputs import variable_list
from talweg.errors import InputError
from talweg.fitting.solution import SolverResult
from talweg.optimize.status import Status
from talweg.problem.problem import Problem

_FAR_FROM_ORIGIN = 10  # a choice, in spans of x


def require_enough_data(problem: Problem) -> None:
    k = len(problem.free)
    if problem.measurements >= k or not problem.is_counted:
        return
    equalities = sum(least < 0 for _, least in problem.setup.constraints)
    if problem.measurements + equalities < k:
        raise InputError(
            f"There are {k} free parameters ({', '.join(problem.free)}) but only "
            f"{problem.measurements:g} independent measurements. Fix some parameters, or measure "
            "more points."
        )


def not_finite_at(problem: Problem, point: Floats) -> InputError:
    values = problem.values(point)
    known = cause_of_infinity(problem, point)
    cause = known or "the cost or its slope is not finite"
    if not problem.setup.starts and not known:
        advice = origin_advice(problem) or " If x or y is very large or small, change its unit."
        return InputError(
            f"The search for start values ended at {listed(values)}, where {cause}.{advice}"
        )
    return InputError(
        f"At the start values ({listed(values)}), {cause}. Give other start values, or leave "
        f"those points out.{origin_advice(problem)}"
    )


def origin_advice(problem: Problem) -> str:
    """A sentence for a failed fit whose x lies much further from 0 than it is wide."""
    for x in (x for part in problem.parts if part.points for x in variable_list(part.points.x)):
        if abs(x).min() > _FAR_FROM_ORIGIN * np.ptp(x) > 0:
            return (
                " All x lie far from 0, where an exponential or a power of x overflows or "
                f"vanishes. If the model holds one, subtract {x.min():.10g} from x."
            )
    return ""


def listed(values: Mapping[str, float]) -> str:
    return ", ".join(f"{name}={value:g}" for name, value in values.items())


def _beyond_the_edge(problem: Problem, found: SolverResult) -> str | None:
    """Why the cost is not finite a little way downhill, if that is what stopped the descent."""
    k, point, quadratic = len(problem.free), found.point.copy(), found.quadratic
    with np.errstate(all="ignore"):
        step = -np.nan_to_num(quadratic.gradient / abs(quadratic.diagonal), posinf=0.0, neginf=0.0)
        for length in (1.0, 10.0, 100.0, 1e3):  # toward an edge the curvature grows without limit
            point[:k] = problem.bounds.clip(found.point[:k] + length * step)
            try:
                if not np.isfinite(problem.value(point)):
                    return cause_of_infinity(problem, point)
            except Exception as error:
                return f"the model raises {type(error).__name__} ({error})"
    return None


def cause_of_infinity(problem: Problem, point: Floats) -> str | None:
    values = problem.values(point)
    return next(filter(None, (part.explain(values) for part in problem.parts)), None)


def failure(problem: Problem, found: SolverResult) -> str:
    if found.reason:
        place = listed(problem.values(found.point))
        return f"The fit did not converge: {found.reason}. It ended at {place}."
    if found.status == Status.STALLED and (edge := _beyond_the_edge(problem, found)):
        return (
            f"The fit did not converge: it ended at {listed(problem.values(found.point))}, and a "
            f"little further {edge}. Give bounds, leave that point out, or write the model so that "
            "it holds there."
        )
    with suppress(Exception):
        values = problem.values(found.point)
        if flaw := next(filter(None, (part.flaw(values) for part in problem.parts)), None):
            return f"The fit did not converge. {flaw}"
    distance = found.distance
    left = (
        f", still {distance:.2g} standard deviations from a minimum"
        if np.isfinite(distance)
        else ""
    )
    cause = {
        Status.SPENT: f"it used all of its {found.iterations - 1} iterations{left}",
        Status.UNSETTLED: (
            "the uncertainties or the normalisation kept changing with the parameters"
        ),
    }.get(found.status, f"no step lowers the cost any further{left}")
    return (
        f"The fit did not converge: {cause}. It ended at {listed(problem.values(found.point))}. "
        "Check that the model suits the data, and try other start values or bounds."
    )
