"""One fit: search for missing start values, fit locally, and restart if that is in doubt."""

from dataclasses import replace

import numpy as np

from talweg.arrays import Floats
from talweg.costs.base import Cost
from talweg.errors import InputError
from talweg.fitting.acceptance import doubt, trial_value
from talweg.fitting.estimate import Estimate, Note
from talweg.fitting.failures import origin_advice, require_enough_data
from talweg.fitting.local import descend
from talweg.fitting.local_fit import Options, fit_from
from talweg.fitting.solution import MAX_ITERATIONS
from talweg.problem.problem import Problem
from talweg.problem.setup import Setup
lazy from talweg.fitting import peak_fit, sizes
lazy from talweg.fitting.canonical_order import as_started
lazy from talweg.fitting.canonical_signs import with_start_signs
lazy from talweg.fitting.restart import rescued, searched
lazy from talweg.problem.dependence import free_sizes


def fit(setup: Setup, options: Options) -> Estimate:
    """The estimate. If the fit failed, that of its last state, with a note of the kind
    ``"failed"``.
    """
    for part in setup.cost.parts:
        if part.is_empty:
            _require_known_shapes(setup, part)
        if getattr(part, "sizes", ()) and free_sizes(setup):
            return sizes.fit(setup, options, fit)
    if setup.shapes and any(model.peaks for model in setup.cost.models):
        return peak_fit.fit(setup, options)
    if len(setup.starts) < len(setup.free) and needs_search(setup):
        return _searched(setup, options)
    values = setup.starts if len(setup.starts) == len(setup.free) else setup.filled()
    try:
        setup.cost.check(setup.completed(values), setup.free)
        estimate = fit_from(setup, values, options)
    except Exception:
        if setup.suggested.isdisjoint(setup.free):
            raise
        return _searched(setup, options)  # the fault may lie with a start that is not the user's
    return reconsidered(estimate, options)


def _searched(setup: Setup, options: Options) -> Estimate:
    estimate = searched(setup, options)
    partly_given = setup.starts.keys() - setup.suggested
    return reconsidered(estimate, options) if partly_given else estimate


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
    if any(part.mixture for part in setup.cost.parts):
        return True
    problem = Problem(setup, {})
    require_enough_data(problem)
    return not problem.is_linear


def reconsidered(estimate: Estimate, options: Options) -> Estimate:
    """The estimate if it passes the acceptance test, or else a better one that a search finds.

    A user who chose the minimiser or cut its iterations short is shown how that went.
    """
    cut_short = options.max_iterations < MAX_ITERATIONS and not estimate.solution.converged
    reason = None if cut_short or options.method is not descend else doubt(estimate)
    if reason is None:
        return _written_as_start(estimate, options)
    estimate = _written_as_start(rescued(estimate, reason, options), options)
    is_idle = estimate.solution.converged and estimate.free_covariance.null_space is not None
    if is_idle and (advice := origin_advice(estimate.problem)):
        curves = (part for part in estimate.problem.parts if part.points)
        if any(len(np.unique(part.predict(estimate.values))) == 1 for part in curves):
            note = Note("undetermined", (), f"The fitted curve is a constant.{advice}", warns=True)
            return replace(estimate, notes=(*estimate.notes, note))
    return estimate


def _written_as_start(estimate: Estimate, options: Options) -> Estimate:
    """Undo any step that carried a width through zero, or exchanged two like components."""
    problem, found = estimate.problem, estimate.solution
    if not found.converged or problem.conditions or options.method is not descend:
        return estimate
    if problem.is_analytic and not problem.setup.cost.models:  # a workspace has no symmetry
        return estimate
    starts, values = problem.setup.starts, estimate.values
    if [name for name, start in starts.items() if start * values[name] < 0]:
        estimate = _refitted(estimate, _with_start_signs(estimate), options)
    if _has_changed_order(estimate):
        estimate = _refitted(estimate, as_started(estimate), options)
    return estimate


def _with_start_signs(estimate: Estimate) -> Floats | None:
    problem, found = estimate.problem, estimate.solution
    slack = 1e-6 * found.unit + found.rounding
    point = with_start_signs(
        problem,
        lambda trial, _: abs(trial_value(problem, trial) - found.value) <= slack,
        found.point,
        np.array([estimate.errors[name] for name in problem.free]),
        np.array([problem.setup.starts.get(name, np.nan) for name in problem.free]),
    )
    return None if np.array_equal(point, found.point) else point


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
    """The fit from a symmetric image of its minimum, if one is given."""
    if point is None:
        return estimate
    values = dict(zip(estimate.problem.free, point.tolist(), strict=False))
    again = fit_from(estimate.problem.setup, values, options)
    notes = tuple(dict.fromkeys((*estimate.notes, *again.notes)))
    return replace(again, notes=notes) if again.solution.converged else estimate
