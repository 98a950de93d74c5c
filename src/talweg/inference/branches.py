"""The local minima that a confidence region or a posterior must take in."""

from typing import NamedTuple

import numpy as np

from talweg.errors import InputError, warn
from talweg.fitting.estimate import Estimate
from talweg.fitting.failures import listed
from talweg.fitting.minima import SAME_HEIGHT, LocalMinimum
from talweg.fitting.solution import SolverResult
from talweg.inference.staleness import require_unchanged

# A choice, in chi2: a minimum that is lower by less than this changes no interval noticeably.
_NOTABLE = 0.1
# Choices, in chi2: the levels that searches are made for, and how much further one looks, since it
# sees only a sketch of the cost.
_LEVELS, _MARGIN = (6.0, 18.0, 30.0), 6.0


class Branch(NamedTuple):
    """A local minimum, and how far its cost lies above that of the lowest."""

    estimate: Estimate
    height: float = 0.0


def branches(estimate: Estimate, delta_chi2: float) -> list[Branch]:
    """The estimate, followed by other minima.

    They are those that its fit met, and those that a search finds within ``delta_chi2``, unless
    that is 0. Heights count from the lowest true minimum, below which a descent that ran away can
    end. A start that was kept in spite of a far lower minimum is a choice, and stands alone.
    """
    if not (delta_chi2 or estimate.other_minima) or not estimate.solution.converged:
        return [Branch(estimate)]
    if any(note.kind == "lower-minimum" for note in estimate.notes):
        return [Branch(estimate)]
    within = delta_chi2 and rounded_up(delta_chi2) + _MARGIN
    if ("branches", within) not in estimate.memo:
        estimate.memo["branches", within] = _others(estimate, within)
    height, others = estimate.memo["branches", within]
    return [Branch(estimate, height), *others]


def rounded_up(delta_chi2: float) -> float:
    """The level whose search serves for this one. All up to 95 % share one."""
    return next((level for level in _LEVELS if level >= delta_chi2), delta_chi2)


def _others(estimate: Estimate, within: float) -> tuple[float, list[Branch]]:
    """The height of the estimate, and the other branches."""
    from talweg.fitting.restart import other_minima

    try:
        require_unchanged(estimate)
    except InputError:  # a search would be one of another model
        return 0.0, []
    own = LocalMinimum(estimate.problem, estimate.solution)
    others = other_minima(estimate, within)
    if estimate.problem.scaled_afterwards:
        above = [each.found.value - own.found.value for each in others]
    else:
        above = [each.score - own.score for each in others]
    true = (height for height, each in zip(above, others, strict=True) if each.found.converged)
    depth = -min(true, default=0.0)
    depth = depth if depth > SAME_HEIGHT * (estimate.variance or 1.0) else 0.0
    with np.errstate(all="ignore"):  # the end of a runaway has errors that overflow
        found = [Estimate.at(each.problem, _like(own.found, each.found)) for each in others]
    return depth, [Branch(each, depth + height) for each, height in zip(found, above, strict=True)]


def _like(own: SolverResult, other: SolverResult) -> SolverResult:
    """Without a QR factor unless the fit has one, since walks that use it are far slower."""
    return other._replace(model=other.model[: len(own.model)])


def lowest(found: list[Branch]) -> Estimate:
    """The true minimum from which the heights count."""
    if not found[0].height:
        return found[0].estimate
    true = (each for each in found if each.estimate.solution.converged)
    return min(true, key=lambda each: each.height).estimate


def is_local(found: list[Branch]) -> bool:
    """Whether the first branch, which is the user's fit, lies notably above the lowest."""
    return found[0].height > _NOTABLE * (lowest(found).variance or 1.0)


def warn_if_local(found: list[Branch]) -> None:
    if is_local(found):
        best = lowest(found)
        message = (
            "This fit is a local minimum. Another is lower by "
            f"{found[0].height / (best.variance or 1.0):.3g} in chi2, at {listed(best.values)}, "
            "and the answer takes that in. Fit again from there, or give bounds that exclude it."
        )
        warn(message)


def has_data(estimate: Estimate) -> bool:
    """Whether it has residuals to judge by, which a custom cost has not."""
    return any(part.size for part in estimate.problem.parts)
