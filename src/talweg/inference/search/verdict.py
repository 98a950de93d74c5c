"""Which minimum a fit returns after a search, and what its notes say of the others."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from talweg.inference import fitting
from talweg.inference.estimate import Estimate, Note
from talweg.inference.search.budget import Budget
from talweg.inference.search.course import Minimum, minima
from talweg.inference.setup import Setup
from talweg.inference.soundness import Doubt
from talweg.kernel import switch
from talweg.optimize import levenberg_marquardt as lm

# In chi2. A second minimum this close lies within three standard deviations, or within one.
_NEARLY_AS_GOOD, _AS_GOOD = 9.0, 1.0
# Five standard deviations: a choice for overruling a start that did converge.
_FAR_BETTER = 25.0
# A choice for an opaque model that is still sliding along a valley after all of a search.
_LAST_STEPS = 500


def searched(setup: Setup, options: fitting.Options) -> Estimate:
    """The fit from start values of which some or all are missing."""
    found = minima(setup, Budget.first_look(setup), keep_given=True)
    if not found:  # the plain fit will say why
        setup.cost.check(setup.completed(setup.filled()), setup.free)
        return fitting.fit_from(setup, setup.filled(), options)
    _check_model(setup, [found[0].values, setup.filled()])
    estimate = _finished(setup, found, options)
    partly_given = setup.starts.keys() - setup.suggested
    return fitting.reconsidered(estimate, options) if partly_given else estimate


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


def rescued(first: Estimate, reason: Doubt, options: fitting.Options) -> Estimate:
    """A better fit than one from doubtful start values, or else that one."""
    setup, before = first.problem.setup, Minimum(first.problem, first.descent)
    budget = Budget.second_look(first, reason)
    found = minima(setup, budget, keep_given=False)
    if not found:
        return first
    gain = before.score - found[0].score
    if reason is not Doubt.FAILED:
        enough = 0.01 if reason is Doubt.IDLE else min(_FAR_BETTER, 0.7 * first.ndf)
        if not (gain > enough and found[0].found.converged):
            return first
        if reason in (Doubt.ASTRAY, Doubt.ADRIFT) and not _overrules(found[0], before):
            return replace(first, notes=(*first.notes, _lower_minimum(found[0], before)))
    second = _finished(setup, found, options)
    if not (second.descent.converged or gain > 0):
        return first
    if not setup.starts.keys() - setup.suggested or not second.descent.converged:
        return second
    message = (
        f"From the given start values the fit {reason.value}, so better ones were searched for."
    )
    return replace(second, notes=(*second.notes, Note("rescued", (), message)))


def _overrules(found: Minimum, before: Minimum) -> bool:
    """Where the model cannot describe all the data, the start may have picked a part on purpose."""
    return not found.unexplained or found.found.value < before.found.value / 30


def _finished(setup: Setup, found: Sequence[Minimum], options: fitting.Options) -> Estimate:
    if found[0].problem.is_opaque and not found[0].found.converged:
        options = options._replace(max_iterations=min(options.max_iterations, _LAST_STEPS))
    with switch.unhurried():
        estimate = fitting.fit_from(setup, found[0].values, options)
    if not estimate.descent.converged or estimate.is_exact:
        return estimate
    best = Minimum(estimate.problem, estimate.descent)
    # Where the model misses the data anyway, small differences in chi2 decide nothing.
    known = estimate.problem.only_squares and estimate.variance is None and estimate.ndf > 0
    misfit = max(estimate.descent.value / estimate.ndf, 1.0) if known else 1.0
    for other in sorted(found[1:], key=lambda each: each.is_rival):
        excess = max(other.score - best.score, 0.0)
        if (
            other.found.converged
            and excess < _NEARLY_AS_GOOD * misfit
            and _is_apart(estimate, other, excess)
            and (excess > 1e-3 or other.is_rival or _predicts_otherwise(best, other))
        ):
            return replace(estimate, notes=(*estimate.notes, _second_minimum(other, excess)))
    return estimate


def _is_apart(estimate: Estimate, other: Minimum, excess: float) -> bool:
    """Whether it is a minimum in its own right, which the errors of the best one do not cover."""
    k = len(estimate.problem.free)
    if other.found.inverse is None or other.found.report[lm.DISTANCE] > 0.01:
        return False
    errors = estimate.spread.errors(np.eye(k))
    distances = abs(other.found.point[:k] - estimate.point[:k]) / errors
    return bool(np.nanmax(distances, initial=0.0) > 1 + excess**0.5)


def _predicts_otherwise(best: Minimum, other: Minimum) -> bool:
    """Whether two minima of one height are different fits, and not one fit written in two ways."""
    pairs = zip(best.predictions(), other.predictions(), strict=True)
    return any(abs(ours - theirs).max() > 0.01 * np.ptp(ours) for ours, theirs in pairs)


def _lower_minimum(other: Minimum, kept: Minimum) -> Note:
    message = (
        "This is the minimum near the given start values. Another is lower by "
        f"{kept.score - other.score:.3g} in chi2, at {fitting.listed(other.values)}. If that is "
        "the one you want, start there or give no start values."
    )
    halved = other.found.value < 0.5 * kept.found.value
    return Note("lower-minimum", other.problem.free, message, warns=halved)


def _second_minimum(other: Minimum, excess: float) -> Note:
    place = fitting.listed(other.values)
    if other.is_rival and excess <= 1e-3:
        message = (
            f"The very same curve is given by {place}, so no data can tell the two apart. Choose "
            "with start values or bounds."
        )
        return Note("second-solution", other.problem.free, message)
    height = f"only {excess:.2g} higher in chi2" if excess > 1e-3 else "just as low"
    message = (
        f"A second minimum is {height}, at {place}. The errors do not cover it. Choose one with "
        "bounds, or quote both."
    )
    return Note("second-minimum", other.problem.free, message, warns=excess < _AS_GOOD)
