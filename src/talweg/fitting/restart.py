"""Which minimum a fit returns after a search, and what its notes say of the others."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from talweg.fitting.acceptance import Doubt
from talweg.fitting.canonical_order import as_in
from talweg.fitting.estimate import Estimate, Note
from talweg.fitting.failures import listed
from talweg.fitting.local_fit import Options, fit_from
from talweg.fitting.minima import SAME_HEIGHT, LocalMinimum
from talweg.fitting.search import (
    Aim,
    descended,
    describes_data,
    given_starts,
    minima,
    rank,
)
from talweg.fitting.solution import SolverResult
from talweg.kernel import switch
from talweg.optimize import levenberg_marquardt as lm
from talweg.problem.problem import Problem
from talweg.problem.setup import Setup
from talweg.starts.budget import Budget, slow_call
from talweg.starts.exploration import Exploration
from talweg.starts.population import Population

# In chi2. A second minimum this close lies within three standard deviations, or within one.
_NEARLY_AS_GOOD, _AS_GOOD = 9.0, 1.0
# Five standard deviations: a choice for overruling a start that did converge.
_FAR_BETTER = 25.0
# A choice for an opaque model that is still sliding along a valley after all of a search.
_LAST_STEPS = 500
_MOST_MINIMA = 30  # a choice


def searched(setup: Setup, options: Options) -> Estimate:
    """The fit from start values of which some or all are missing."""
    given = given_starts(setup)
    found = minima(setup, Budget.first_look(setup), Aim(lambda search: search.run(given), given))
    if not found:  # the plain fit will say why
        setup.cost.check(setup.completed(setup.filled()), setup.free)
        return fit_from(setup, setup.filled(), options)
    _check_model(setup, [found[0].values, setup.filled()])
    return _finished(setup, found, options)


def _check_model(setup: Setup, places: Sequence[Mapping[str, float]]) -> None:
    """Refuse a model that is unfit for its cost, judged at the first place where it makes sense."""
    for known in map(setup.completed, places):
        try:
            flawed = any(part.flaw(known) for part in setup.cost.parts)
        except Exception:
            continue
        if not flawed:
            setup.cost.check(known, setup.free)
            return


def rescued(first: Estimate, reason: Doubt, options: Options) -> Estimate:
    """A better fit than one from doubtful start values, or else that one."""
    setup, before = first.problem.setup, LocalMinimum(first.problem, first.solution)
    given = given_starts(setup)

    def explore(search: Exploration) -> Population:
        if given:
            search.adopt(np.array([list(setup.filled().values())]), 1, 200)
        return search.run({})

    needed = reason in (Doubt.FAILED, Doubt.IDLE)
    budget = Budget.second_look(first.problem, first.point, needed, reason is Doubt.ADRIFT)
    found = minima(setup, budget, Aim(explore, given))
    if not found:
        return first
    gain = before.score - found[0].score
    first = replace(first, other_minima=_as_pairs(found))
    if reason is not Doubt.FAILED:
        enough = 0.01 if reason is Doubt.IDLE else min(_FAR_BETTER, 0.7 * first.ndf)
        if not (gain > enough and found[0].found.converged):
            return first
        if reason in (Doubt.ASTRAY, Doubt.ADRIFT) and not _overrules(found[0], before):
            return replace(first, notes=(*first.notes, _lower_minimum(found[0], before)))
    second = _finished(setup, found, options)
    if not (second.solution.converged or gain > 0):
        return first
    if not setup.starts.keys() - setup.suggested or not second.solution.converged:
        return second
    message = (
        f"From the given start values the fit {reason.value}, so better ones were searched for."
    )
    return replace(second, notes=(*second.notes, Note("rescued", (), message)))


def other_minima(estimate: Estimate, within: float) -> list[LocalMinimum]:
    """The distinct minima beside an estimate that are lower or not much higher, written as it is.

    They are those that its fit came upon, and those that a census finds ``within`` so much in
    chi2, unless that is 0.
    """
    setup = estimate.problem.setup
    best, found = (
        estimate.point[: len(setup.free)],
        [LocalMinimum(*m) for m in estimate.other_minima],
    )
    if within:
        aim = Aim(
            lambda each: each.census(best), dict(enumerate(best.tolist())), _MOST_MINIMA, within
        )
        found += minima(
            setup, Budget.first_look(setup, slow_call(estimate.problem, estimate.point)), aim
        )
    kept = [LocalMinimum(estimate.problem, estimate.solution)]
    with np.errstate(all="ignore"), switch.unhurried():
        for each in found:
            is_new = not any(each.is_same_fit(old) or each.is_alias_of(old) for old in kept)
            if is_new and not each.is_rival and rank(each) < math.inf:
                relabelled = as_in(estimate, each.found.point)
                kept.append(each if relabelled is None else descended(setup, relabelled) or each)
    return kept[1:]


def _as_pairs(found: Sequence[LocalMinimum]) -> list[tuple[Problem, SolverResult]]:
    return [(each.problem, each.found) for each in found if not each.is_rival]


def _overrules(found: LocalMinimum, before: LocalMinimum) -> bool:
    """Where the model cannot describe all the data, the start may have picked a part on purpose."""
    return describes_data(found) or found.found.value < before.found.value / 30


def _finished(setup: Setup, found: Sequence[LocalMinimum], options: Options) -> Estimate:
    if found[0].problem.is_opaque and not found[0].found.converged:
        options = options._replace(max_iterations=min(options.max_iterations, _LAST_STEPS))
    with switch.unhurried():
        estimate = fit_from(setup, found[0].values, options)
    if not estimate.solution.converged or estimate.is_exact:
        return estimate
    best = LocalMinimum(estimate.problem, estimate.solution)
    estimate = replace(estimate, other_minima=_as_pairs(found[1:]))
    # Where the model misses the data anyway, small differences in chi2 decide nothing.
    known = estimate.problem.only_squares and estimate.variance is None and estimate.ndf > 0
    misfit = max(estimate.solution.value / estimate.ndf, 1.0) if known else 1.0
    for other in sorted(found[1:], key=lambda each: each.is_rival):
        excess = max(other.score - best.score, 0.0)
        if (
            other.found.converged
            and excess < _NEARLY_AS_GOOD * misfit
            and _is_apart(estimate, other, excess)
            and (other.is_rival or not best.is_same_fit(other))
        ):
            return replace(estimate, notes=(*estimate.notes, _second_minimum(other, excess)))
    return estimate


def _is_apart(estimate: Estimate, other: LocalMinimum, excess: float) -> bool:
    """Whether it is a minimum in its own right, which the errors of the best one do not cover."""
    k = len(estimate.problem.free)
    if other.found.inverse is None or other.found.report[lm.DISTANCE] > 0.01:
        return False
    errors = estimate.spread.errors(np.eye(k))
    distances = abs(other.found.point[:k] - estimate.point[:k]) / errors
    return bool(np.nanmax(distances, initial=0.0) > 1 + excess**0.5)


def _lower_minimum(other: LocalMinimum, kept: LocalMinimum) -> Note:
    message = (
        "This is the minimum near the given start values. Another is lower by "
        f"{kept.score - other.score:.3g} in chi2, at {listed(other.values)}. If that is "
        "the one you want, start there or give no start values."
    )
    halved = other.found.value < 0.5 * kept.found.value
    return Note("lower-minimum", other.problem.free, message, warns=halved)


def _second_minimum(other: LocalMinimum, excess: float) -> Note:
    place = listed(other.values)
    if other.is_rival and excess <= SAME_HEIGHT:
        message = (
            f"The very same curve is given by {place}, so no data can tell the two apart. Choose "
            "with start values or bounds."
        )
        return Note("second-solution", other.problem.free, message)
    height = f"only {excess:.2g} higher in chi2" if excess > SAME_HEIGHT else "just as low"
    message = (
        f"A second minimum is {height}, at {place}. The errors do not cover it. Choose one with "
        "bounds, or quote both."
    )
    return Note("second-minimum", other.problem.free, message, warns=excess < _AS_GOOD)
