"""The fit by a search: which minimum it returns, and what its notes say of the others."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from talweg.fitting.acceptance import Doubt, unexplained
from talweg.fitting.canonical_order import as_in
from talweg.fitting.estimate import Estimate, Note
from talweg.fitting.failures import listed
from talweg.fitting.local_fit import Options, fit_from
from talweg.fitting.minima import SAME_HEIGHT, LocalMinimum
from talweg.fitting.search import Search, descended, given_starts, minima
from talweg.fitting.solution import SolverResult
from talweg.kernel import switch
from talweg.problem.problem import Problem
from talweg.problem.setup import Setup
from talweg.starts.budget import Budget, slow_call
from talweg.starts.exploration import Exploration

# In chi2. A second minimum this close lies within three standard deviations, or within one.
_NEARLY_AS_GOOD, _AS_GOOD = 9.0, 1.0
# Five standard deviations: a choice for overruling a start that did converge.
_FAR_BETTER = 25.0
# A choice for an opaque model that is still descending after all of a search.
_LAST_STEPS = 500
_MOST_MINIMA = 30  # a choice


def searched(setup: Setup, options: Options) -> Estimate:
    """The fit from start values of which some or all are missing."""
    given = given_starts(setup)
    found = minima(setup, Budget.for_search(len(setup.free)), Search(lambda e: e.run(given), given))
    if not found:  # the plain fit will say why
        setup.cost.check(setup.completed(setup.filled()), setup.free)
        return fit_from(setup, setup.filled(), options)
    known = setup.completed(found[0].values)
    if not any(part.flaw(known) for part in setup.cost.parts):  # the fit will name a flaw
        setup.cost.check(known, setup.free)
    return _finished(setup, found, options)


def rescued(first: Estimate, reason: Doubt, options: Options) -> Estimate:
    """The best minimum of a search in place of a doubtful fit, if it is better.

    Any minimum is better than a failure, and any lower one than a fit that leaves a parameter
    without effect. A sound minimum gives way only to a far lower one that describes the data or
    leaves next to nothing of its misfit: the start may have picked one of several peaks on purpose.
    """
    problem, own = first.problem, LocalMinimum(first.problem, first.solution)
    setup, given = problem.setup, given_starts(problem.setup)
    has_start = not np.isnan(given).all()

    def explore(exploration: Exploration) -> None:
        if has_start:
            exploration.adopt(np.array([list(setup.filled().values())]), 1, 200)
        exploration.run(np.full(len(given), np.nan))

    is_sound = reason not in (Doubt.FAILED, Doubt.IDLE)
    budget = Budget.for_restart(len(setup.free), slow_call(problem, first.point), not is_sound)
    found = minima(setup, budget, Search(explore, given))
    if not (first.solution.converged or any(each.found.converged for each in found)):
        # The start has led nowhere, and no start at all is better than an error.
        plain = Search(lambda e: e.run(np.full(len(given), np.nan)), given)
        found += minima(
            setup, Budget.for_search(len(given), slow_call(problem, first.point)), plain
        )
        found.sort(key=lambda each: each.rank)
    if not found:
        return first
    first, best = replace(first, other_minima=_as_pairs(found)), found[0]
    gain, enough = own.score - best.score, min(_FAR_BETTER, 0.7 * first.ndf) if is_sound else 0.01
    if first.solution.converged and not (best.found.converged and gain > enough):
        return first
    if (
        is_sound
        and unexplained(best.problem, best.found)
        and best.found.value > own.found.value / 30
    ):
        return _with_note(first, _lower_minimum(best, own))
    second = _finished(setup, found, options)
    if not second.solution.converged:
        return second if gain > 0 else first
    message = (
        f"From the given start values the fit {reason.value}, so better ones were searched for."
    )
    return _with_note(second, Note("rescued", (), message)) if has_start else second


def other_minima(estimate: Estimate, within: float) -> list[LocalMinimum]:
    """The distinct minima beside an estimate, with their components in its order.

    They are those that its fit came upon, and those that a census finds ``within`` so much in
    chi2, unless that is 0.
    """
    problem, setup = estimate.problem, estimate.problem.setup
    found = [LocalMinimum(*each) for each in estimate.other_minima]
    if within:
        best = estimate.point[: len(setup.free)]
        census = Search(lambda e: e.census(best), best, _MOST_MINIMA, within)
        found += minima(
            setup, Budget.for_search(len(best), slow_call(problem, estimate.point)), census
        )
    kept = [LocalMinimum(problem, estimate.solution)]
    with np.errstate(all="ignore"), switch.unhurried():
        for each in found:
            is_new = not any(map(each.is_same_fit, kept))
            if is_new and not each.is_second_solution and each.rank < np.inf:
                relabelled = as_in(estimate, each.found.point)
                kept.append(each if relabelled is None else descended(setup, relabelled) or each)
    return kept[1:]


def _as_pairs(found: Sequence[LocalMinimum]) -> list[tuple[Problem, SolverResult]]:
    return [(each.problem, each.found) for each in found if not each.is_second_solution]


def _with_note(estimate: Estimate, note: Note) -> Estimate:
    return replace(estimate, notes=(*estimate.notes, note))


def _finished(setup: Setup, found: Sequence[LocalMinimum], options: Options) -> Estimate:
    """The fit from the best minimum, with a note on a second one that is nearly as low."""
    problem, lowest = found[0].problem, found[0].found
    if problem.is_opaque and not lowest.converged:
        options = options._replace(max_iterations=min(options.max_iterations, _LAST_STEPS))
    with switch.unhurried():
        if lowest.jumps:  # a scan has the full precision already
            estimate = Estimate.at(problem, lowest)
        else:
            estimate = fit_from(setup, found[0].values, options)
    if not estimate.solution.converged or estimate.is_exact:
        return estimate
    best = LocalMinimum(estimate.problem, estimate.solution)
    estimate = replace(estimate, other_minima=_as_pairs(found[1:]))
    # Where the model misses the data anyway, small differences in chi2 decide nothing.
    known = estimate.problem.only_squares and estimate.variance is None and estimate.ndf > 0
    misfit = max(estimate.solution.value / estimate.ndf, 1.0) if known else 1.0
    for other in sorted(found[1:], key=lambda each: each.is_second_solution):
        excess = max(other.score - best.score, 0.0)
        if (
            other.found.converged
            and excess < _NEARLY_AS_GOOD * misfit
            and _is_apart(estimate, other, excess)
            and (other.is_second_solution or not best.is_same_fit(other))
        ):
            return _with_note(estimate, _second_minimum(other, excess))
    return estimate


def _is_apart(estimate: Estimate, other: LocalMinimum, excess: float) -> bool:
    """Whether it is a minimum in its own right, which the errors of the best one do not cover."""
    k = len(estimate.problem.free)
    if other.found.inverse is None or other.found.distance > 0.01:
        return False
    errors = estimate.free_covariance.errors(np.eye(k))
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
    if other.is_second_solution and excess <= SAME_HEIGHT:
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
