"""Which minimum a fit returns after a search, and what its notes say of the others."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from talweg.inference import fitting
from talweg.inference.estimate import Estimate, Note
from talweg.inference.search.course import Minimum, minima
from talweg.inference.setup import Setup
from talweg.optimize import levenberg_marquardt as lm

# In chi2. A second minimum this close lies within the 95 % interval, or the 68 % one.
_NEARLY_AS_GOOD, _AS_GOOD = 3.84, 1.0
# Five standard deviations: a choice for overruling a start that did converge.
_FAR_BETTER = 25.0


def searched(setup: Setup, options: fitting.Options) -> Estimate:
    """The fit from start values of which some or all are missing."""
    found = minima(setup, keep_given=True)
    if not found:  # the plain fit will say why
        setup.cost.check(setup.completed(setup.filled()), setup.free)
        return fitting.fit_from(setup, setup.filled(), options)
    values = setup.completed(found[0].values)
    if not any(part.flaw(values) for part in setup.cost.parts):  # a flaw gets a note of its own
        setup.cost.check(values, setup.free)
    estimate = _finished(setup, found, options)
    partly_given = setup.starts.keys() - setup.suggested
    return fitting.reconsidered(estimate, options) if partly_given else estimate


def rescued(first: Estimate, reason: str, options: fitting.Options) -> Estimate:
    """A better fit than one from doubtful start values, or else that one."""
    setup, before = first.problem.setup, Minimum(first.problem, first.descent)
    found = minima(setup, keep_given=False)
    if not found:
        return first
    gain = before.score - found[0].score
    if first.descent.converged:
        idle = first.spread.flat is not None
        if not gain > (0.01 if idle else _NEARLY_AS_GOOD) or not found[0].found.converged:
            return first
        halved = found[0].found.value < 0.5 * first.descent.value or not _has_zero(first)
        if not idle and not (halved and gain > min(_FAR_BETTER, 0.7 * first.ndf)):
            note = _other_minimum(found[0], -gain)
            return replace(first, notes=(*first.notes, note))
    second = _finished(setup, found, options)
    if not (second.descent.converged or gain > 0):
        return first
    if not setup.starts.keys() - setup.suggested or not second.descent.converged:
        return second
    message = f"From the given start values the fit {reason}, so better ones were searched for."
    return replace(second, notes=(*second.notes, Note("rescued", (), message)))


def _has_zero(estimate: Estimate) -> bool:
    """Whether a perfect fit would have the value 0, so that ratios of values mean something."""
    expressions = estimate.problem.expressions
    return all(each.goodness != "nothing" and each.scatter is None for each in expressions)


def _finished(setup: Setup, found: Sequence[Minimum], options: fitting.Options) -> Estimate:
    estimate = fitting.fit_from(setup, found[0].values, options)
    if not estimate.descent.converged or estimate.is_exact:
        return estimate
    best = Minimum(estimate.problem, estimate.descent)
    for other in found[1:]:
        excess = other.score - best.score
        if (
            other.found.converged
            and 1e-3 < excess < _NEARLY_AS_GOOD
            and _is_apart(estimate, other, excess)
        ):
            return replace(estimate, notes=(*estimate.notes, _other_minimum(other, excess)))
    return estimate


def _is_apart(estimate: Estimate, other: Minimum, excess: float) -> bool:
    """Whether it is a minimum in its own right, which the errors of the best one do not cover."""
    k = len(estimate.problem.free)
    if other.found.inverse is None or other.found.report[lm.DISTANCE] > 0.01:
        return False
    errors = estimate.spread.errors(np.eye(k))
    distances = abs(other.found.point[:k] - estimate.point[:k]) / errors
    return bool(np.nanmax(distances, initial=0.0) > 1 + excess**0.5)


def _other_minimum(other: Minimum, excess: float) -> Note:
    """``excess`` is negative for a minimum that is lower than the one returned."""
    place = fitting.listed(other.values)
    if excess < 0:
        message = (
            f"This is the minimum near the given start values. Another is lower by {-excess:.3g} "
            f"in chi2, at {place}. Start there, or give no start values."
        )
        return Note("lower-minimum", other.problem.free, message, warns=True)
    message = (
        f"A second minimum is only {excess:.2g} higher in chi2, at {place}. The errors do not "
        "cover it. Choose one with bounds, or quote both."
    )
    return Note("second-minimum", other.problem.free, message, warns=excess < _AS_GOOD)
