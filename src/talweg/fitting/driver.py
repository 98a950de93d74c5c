"""The course of one fit: check the start, descend, verify the normalisation, or say what failed."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.costs.base import Cost
from talweg.costs.curve import Curve
from talweg.costs.mixture import Mixture, has_breakpoints
from talweg.data.inputs import variable_list
from talweg.errors import InputError
from talweg.fitting.acceptance import doubt
from talweg.fitting.estimate import Estimate, Note
from talweg.fitting.local import MAX_ITERATIONS, TOLERANCE, SolverResult, descend, is_on_kink
from talweg.optimize import levenberg_marquardt as lm
from talweg.problem.problem import Problem
from talweg.problem.setup import Setup

_MOST_REFINEMENTS = 12
_FAR_FROM_ORIGIN = 10  # a choice, in spans of x


class Options(NamedTuple):
    """How to minimise."""

    tolerance: float = TOLERANCE
    max_iterations: int = MAX_ITERATIONS
    method: Callable[[Problem, Floats, float, int], SolverResult] = descend


def fit(setup: Setup, options: Options) -> Estimate:
    """The estimate. If the fit failed, that of its last state, with a note of the kind
    ``"failed"``.
    """
    for part in setup.cost.parts:
        if part.is_empty:
            _require_known_shapes(setup, part)
    if len(setup.starts) < len(setup.free) and needs_search(setup):
        from talweg.fitting.restart import searched

        return searched(setup, options)
    values = setup.starts if len(setup.starts) == len(setup.free) else setup.filled()
    try:
        setup.cost.check(setup.completed(values), setup.free)
        estimate = fit_from(setup, values, options)
    except Exception:
        if setup.suggested.isdisjoint(setup.free):
            raise
        from talweg.fitting.restart import searched

        return searched(setup, options)  # the fault may lie with a start that is not the user's
    return reconsidered(estimate, options)


def _require_known_shapes(setup: Setup, empty: Cost) -> None:
    elsewhere = {name for part in setup.cost.parts if not part.is_empty for name in part.names}
    own = dict.fromkeys(name for model in empty.models for name in model.names)
    if unknown := [name for name in own if name in setup.free and name not in elsewhere]:
        raise InputError(
            f"{empty!r} has no event in its range, so its shapes cannot be fitted. Check the range "
            f"and its unit. Or, for a limit on a yield, fix {', '.join(unknown)} or add a tw.Prior."
        )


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
    cut_short = options.max_iterations < MAX_ITERATIONS and not estimate.solution.converged
    reason = None if cut_short or options.method is not descend else doubt(estimate)
    if reason is None:
        return _written_as_start(estimate, options)
    from talweg.fitting.restart import rescued

    estimate = _written_as_start(rescued(estimate, reason, options), options)
    is_idle = estimate.solution.converged and estimate.spread.flat is not None
    if is_idle and (advice := _origin_advice(estimate.problem)):
        curves = (part for part in estimate.problem.parts if isinstance(part, Curve))
        if any(len(np.unique(part.call(estimate.values))) == 1 for part in curves):
            note = Note("undetermined", (), f"The fitted curve is a constant.{advice}", warns=True)
            return replace(estimate, notes=(*estimate.notes, note))
    return estimate


def _written_as_start(estimate: Estimate, options: Options) -> Estimate:
    """A step can carry a width through zero, or one piece of the model past its like."""
    problem, found = estimate.problem, estimate.solution
    if not found.converged or problem.conditions or options.method is not descend:
        return estimate
    starts, ended = problem.setup.starts, found.point.tolist()
    if turned := [j for j, name in enumerate(problem.free) if starts.get(name, 0.0) * ended[j] < 0]:
        from talweg.fitting.canonical_signs import mirrored

        estimate = _refitted(estimate, mirrored(estimate, turned), options)
    if _has_changed_order(estimate):
        from talweg.fitting.canonical_order import as_started

        estimate = _refitted(estimate, as_started(estimate), options)
    return estimate


def _has_changed_order(estimate: Estimate) -> bool:
    """Whether two nonlinear parameters have ended in another order than they began in."""
    problem, values = estimate.problem, estimate.values
    starts, linear = problem.setup.starts, problem.linear
    if len(problem.free) < len(linear) + 2:
        return False
    names = [name for j, name in enumerate(problem.free) if j not in linear and name in starts]
    ends = [end for _, end in sorted([(starts[name], values[name]) for name in names])]
    return ends != sorted(ends)


def _refitted(estimate: Estimate, point: Floats | None, options: Options) -> Estimate:
    """The same fit written with other values, if there are any."""
    if point is None:
        return estimate
    values = dict(zip(estimate.problem.free, point.tolist(), strict=False))
    again = fit_from(estimate.problem.setup, values, options)
    notes = tuple(dict.fromkeys((*estimate.notes, *again.notes)))
    return replace(again, notes=notes) if again.solution.converged else estimate


def minimum_from(problem: Problem, start: Floats, options: Options) -> tuple[Problem, SolverResult]:
    """Descend, and do so again on finer quadrature for as long as the minimum calls for it."""
    for _ in range(_MOST_REFINEMENTS):
        found = _descended(problem, start, options)
        faithful = problem.is_faithful(found.point)
        if faithful and (found.status == lm.NOT_FINITE or problem.is_accurate(found.point)):
            return problem, found
        # The solver may have slipped a peak between the nodes, and then the start was the better
        # point.
        problem = problem.refined(found.point)
        costs = [problem.form("steps").at(point)[0] for point in (start, found.point)]
        start = start if costs[0] < costs[1] else found.point
    return problem, found._replace(status=lm.UNSETTLED)


def _descended(problem: Problem, start: Floats, options: Options) -> SolverResult:
    """One descent, with a scan of the model's jumps if it has any."""
    found, limits = None, (options.tolerance, options.max_iterations)
    breaks = problem.checks and has_breakpoints(problem.checks)
    if not breaks or options.method is not descend:
        found = options.method(problem, start, *limits)
        if found.status == lm.SPENT or not (breaks or found.inverse is None):
            return found
    from talweg.fitting.jumps.search import across_jumps

    return across_jumps(
        problem, start, found, lambda point: options.method(problem, point, *limits)
    )


def concluded(problem: Problem, found: SolverResult, notes: tuple[Note, ...] = ()) -> Estimate:
    """The estimate for where a descent ended."""
    if found.status == lm.STALLED:
        from talweg.fitting.kinks import around_corners

        k, on_kink = len(problem.free), is_on_kink(problem, found)
        found, notes = around_corners(problem, found, notes)
        if on_kink:  # its profiles need not be walked with the QR factor, which is slow
            found = found._replace(model=found.model[: 2 + k + k * k])
    if not found.converged:
        notes += (
            Note("failed", (), _failure(problem, found) + _origin_advice(problem), warns=True),
        )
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
        advice = _origin_advice(problem) or " If x or y is very large or small, change its unit."
        return InputError(
            f"The search for start values ended at {listed(values)}, where {cause}.{advice}"
        )
    return InputError(
        f"At the start values ({listed(values)}), {cause}. Give other start values, or leave "
        f"those points out.{_origin_advice(problem)}"
    )


def _origin_advice(problem: Problem) -> str:
    """A sentence for a failed fit whose x lies much further from 0 than it is wide."""
    curves = (part for part in problem.parts if isinstance(part, Curve))
    for x in (x for part in curves for x in variable_list(part.points.x)):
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
    k, point = len(problem.free), found.point.copy()
    slopes, curvatures = found.model[1 : 1 + k], abs(found.curvatures(k))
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


def _failure(problem: Problem, found: SolverResult) -> str:
    if found.reason:
        place = listed(problem.values(found.point))
        return f"The fit did not converge: {found.reason}. It ended at {place}."
    if found.status == lm.STALLED and (edge := _beyond_the_edge(problem, found)):
        return (
            f"The fit did not converge: it ended at {listed(problem.values(found.point))}, and a "
            f"little further {edge}. Give bounds, leave that point out, or write the model so that "
            "it holds there."
        )
    with suppress(Exception):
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
