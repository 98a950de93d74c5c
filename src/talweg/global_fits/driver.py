"""One global fit: find start values, fit the outer parameters, and look into doubtful data sets."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from talweg.arrays import Floats
from talweg.costs.base import Sum
from talweg.elements import split
from talweg.errors import InputError
from talweg.fitting import driver
from talweg.fitting.canonical_signs import with_start_signs
from talweg.fitting.estimate import Estimate, Note
from talweg.fitting.jumps.breakpoints import has_jumps
from talweg.fitting.local_fit import Options, fit_from
from talweg.global_fits.conclusion import conditional_setup, projected_part
from talweg.global_fits.cost import ProjectedCost
from talweg.global_fits.goodness import misfits
from talweg.global_fits.projection import Projected
from talweg.global_fits.sets import Sets
from talweg.global_fits.starts import given_starts, own_starts, shared_candidates
from talweg.inference.goodness import is_testable
from talweg.optimize.status import Status
from talweg.problem.setup import Setup
from talweg.studies.stacked import Stacked

# Choices: the doubtful data sets that are looked into at a time, and how often.
_MOST_SUSPECTS, _MOST_REPEATS = 20, 5
# In chi2: a gain that is no rounding, and one that is no chance.
_GAIN, _FAR_BETTER = 0.01, 25.0


@dataclass(frozen=True)
class GlobalSetup:
    """What the user has asked for."""

    each: Setup
    """Of one data set, in which shared parameters are free unless the user has fixed them."""
    source: Stacked
    outer: Setup
    """Of the shared parameters. Its first part only has the names, and stands for the data sets."""
    labels: Any = None


def fit(setup: GlobalSetup, options: Options) -> Estimate:
    """The estimate of the outer parameters, whose first part is a `ProjectedCost`."""
    estimate = _from_starts(setup, setup.each, setup.source, options)
    estimate, has_strayed = _with_sound_sets(estimate, options)
    if setup.source.given and (has_strayed or _misses_shared_values(estimate)):
        return _better(estimate, setup, options)
    return estimate


def exposing(estimate: Estimate, elements: Collection[str], options: Options) -> Estimate:
    """The same minimum with some elements among the outer parameters, for their profiles."""
    part, outer = projected_part(estimate), estimate.problem.setup
    if not (new := tuple(name for name in dict.fromkeys(elements) if name not in outer.names)):
        return estimate
    each, points = part.sets.setup, part.at(estimate.values).points
    places = {name: (row, each.free.index(array)) for name in new for array, row in [split(name)]}
    bounds = {name: part.sets.problem.bounds.of(j) for name, (_, j) in places.items()}
    outer = replace(
        outer, names=outer.names + new, free=outer.free + new, bounds={**outer.bounds, **bounds}
    )
    values = estimate.values | {name: float(points[place]) for name, place in places.items()}
    return _refitted(outer, ProjectedCost(part.sets, part.names + new, points), values, options)


def _refitted(outer: Setup, part: ProjectedCost, values: Any, options: Options) -> Estimate:
    starts = {name: values[name] for name in outer.free}
    cost = Sum(part, *outer.cost.parts[1:])
    return fit_from(
        replace(outer, cost=cost, starts=starts, suggested=frozenset()), starts, options
    )


def _from_starts(setup: GlobalSetup, each: Setup, source: Stacked, options: Options) -> Estimate:
    block, outer, names = source.block(), setup.outer, setup.outer.cost.parts[0].names
    candidates: Sequence[dict[str, float]] = [{n: v for n, v in each.starts.items() if n in names}]
    if len(each.starts) < len(each.free):
        candidates = shared_candidates(each, block, names)
        table = own_starts(each, source, block, candidates[0])
    else:
        table = given_starts(each, block)
    sets = Sets(each, block, table, setup.labels)
    part = ProjectedCost(sets, names, sets.first_points(table))
    _require_enough_points(part)
    for row in (0, *sets.alone):
        sets.setup_of(row).cost.check(sets.values_of(row, table[row]), each.free)
    if not sets.problem.is_opaque and has_jumps(sets.problem, part.projection.points[0]):
        raise InputError(
            "A parameter moves a jump of the model, which a global fit cannot follow. Give the "
            "jump a width, as with erf, or write a sum of costs with tw.rename."
        )
    elements = {
        name: float(table[row, each.free.index(array)])
        for name in outer.free
        for array, row in [split(name)]
        if row is not None and array in each.free
    }
    starts = [outer.filled() | elements | candidate for candidate in candidates]
    starts = [{name: outer.clipped(name, values[name]) for name in outer.free} for values in starts]
    heights = [part.at(outer.completed(values)).value for values in starts]
    lowest = starts[int(np.argmin(np.nan_to_num(heights, nan=math.inf)))]
    return _with_start_signs(_refitted(outer, part, lowest, options), table, options)


def _require_enough_points(part: ProjectedCost) -> None:
    own, sets = np.count_nonzero(~part.projection.layout.held, axis=1), part.sets
    is_extended = any(each.mixture and each.mixture.yields for each in sets.problem.parts)
    for row in np.flatnonzero(sets.measurements < own)[: not is_extended].tolist():
        flags = zip(sets.setup.free, part.projection.layout.held[row], strict=True)
        raise InputError(
            f"In {sets.name(row)}: there are {sets.measurements[row]:g} measurements for its own "
            f"{own[row]} parameters ({', '.join(name for name, held in flags if not held)}). Leave "
            "it out, or share or fix more."
        )


def _with_start_signs(estimate: Estimate, starts: Floats, options: Options) -> Estimate:
    """Undo any step that carried a width through zero, of one data set or shared by all."""
    part = projected_part(estimate)
    found, sets, k = part.at(estimate.values), part.sets, starts.shape[1]
    if not estimate.solution.converged or not (starts * found.points[:, :k] < 0).any():
        return estimate
    slack = 1e-6 * (estimate.variance or 1.0) + 1e-9 * abs(found.quadratics.value)

    def is_level(points: Floats, _: Any) -> Any:
        costs = sets.evaluate(lambda problem: problem.form("value"), points)[:, 0]
        return abs(costs - found.quadratics.value) <= slack

    with np.errstate(all="ignore"):
        errors = np.sqrt(2 * (estimate.variance or 1.0) / abs(found.quadratics.diagonal))
    errors[found.layout.held] = 0.0
    points = with_start_signs(sets.problem, is_level, found.points, errors, starts)
    if points is found.points or np.array_equal(points, found.points):
        return estimate
    outer = estimate.problem.setup
    places = zip(found.layout.names, found.layout.places, strict=True)
    values = estimate.values | {name: float(points[place][0]) for name, place in places}
    again = _refitted(outer, ProjectedCost(sets, part.names, points), values, options)
    is_same = again.solution.value <= estimate.solution.value + 1e-3 * (estimate.variance or 1.0)
    return again if again.solution.converged and is_same else estimate


def _with_sound_sets(estimate: Estimate, options: Options) -> tuple[Estimate, bool]:
    """Give doubtful data sets the care of a single fit, and fit again if that helps any.

    The second value says whether one of them had ended far above its own minimum.
    """
    has_strayed = False
    for _ in range(_MOST_REPEATS):
        part, unit = projected_part(estimate), estimate.variance or 1.0
        found, sets = part.at(estimate.values), part.sets
        points, is_changed = found.points.copy(), _refine(found)
        for row in _suspects(found) if math.isfinite(found.value) else ():
            single = driver.fit(conditional_setup(found, row), Options())
            gain = (found.quadratics.value[row] - single.solution.value) / unit
            if gain > _GAIN and single.solution.converged and points.shape[1] == found.quadratics.k:
                points[row] = [single.values[name] for name in sets.setup.free]
                is_changed, has_strayed = True, has_strayed or gain > _FAR_BETTER
        if not is_changed:
            break
        part = ProjectedCost(sets, part.names, points)
        estimate = _refitted(estimate.problem.setup, part, estimate.values, options)
    return estimate, has_strayed


def _refine(found: Projected) -> bool:
    """Replace the problems whose trace or quadrature does not hold at their minimum, if any."""
    alone = found.sets.alone
    stale = [
        row
        for row, problem in alone.items()
        if not (problem.is_faithful(found.points[row]) and problem.is_accurate(found.points[row]))
    ]
    alone.update({row: alone[row].refined(found.points[row]) for row in stale})
    return bool(stale)


def _suspects(found: Projected) -> list[int]:
    """The data sets that did not converge, lost a parameter or fit badly, and always the worst."""
    ratios, ndf = misfits(found)
    excess = (ratios - 1) * np.sqrt(np.maximum(ndf, 1) / 2)  # in standard deviations of chi2
    with np.errstate(all="ignore"):
        is_lost = (~(found.layout.held | found.on_bound | found.swept.swept)).any(axis=1)
    excess[(found.statuses != Status.CONVERGED) | is_lost] = math.inf
    order = np.argsort(-excess)[:_MOST_SUSPECTS]
    order = order[(excess[order] > 6) | (order == order[0])]
    return [row for row in order.tolist() if not found.layout.held[row].all()]


def _misses_shared_values(estimate: Estimate) -> bool:
    """Whether the fit failed, or its worst data set would be far better off alone."""
    if not estimate.solution.converged or estimate.free_covariance.null_space is not None:
        return True
    found = projected_part(estimate).at(estimate.values)
    if is_testable(found.sets.problem) and estimate.solution.value < _usual_most(estimate.ndf):
        return False
    row = int(np.argmax(misfits(found)[0]))
    setup = found.sets.setup_of(row)
    if found.sets.measurements[row] <= len(setup.free):
        return False
    starts = dict(zip(setup.free, found.points[row].tolist(), strict=False))
    single = driver.fit(replace(setup, starts=starts, suggested=frozenset()), Options())
    unit = min(estimate.variance or 1.0, single.variance or 1.0) if estimate.variance else 1.0
    return bool(found.quadratics.value[row] - single.solution.value > _FAR_BETTER * unit)


def _usual_most(ndf: float) -> float:
    """Three standard deviations above the mean of chi2."""
    return ndf + 3 * math.sqrt(2 * max(ndf, 0.0))


def _better(first: Estimate, setup: GlobalSetup, options: Options) -> Estimate:
    """The fit without the user's start values, if that is far better than the one with them."""
    each = replace(setup.each, starts={}, suggested=frozenset())
    source = replace(setup.source, starts={}, given=frozenset())
    try:
        second = _with_sound_sets(_from_starts(setup, each, source, options), options)[0]
    except InputError:
        return first
    gain = (first.solution.value - second.solution.value) / (second.variance or 1.0)
    if not second.solution.converged or (first.solution.converged and gain < _FAR_BETTER):
        return first
    message = "From the given start values the fit ended astray, so better ones were searched for."
    return replace(second, notes=(*second.notes, Note("rescued", (), message)))
