"""The local minima that a confidence region or a posterior must take in."""

from typing import NamedTuple

import numpy as np

from talweg.errors import InputError, warn
from talweg.fitting.estimate import Estimate
from talweg.fitting.failures import listed
from talweg.fitting.minima import SAME_HEIGHT, LocalMinimum
from talweg.inference.staleness import require_unchanged
lazy from talweg.fitting.restart import other_minima

# A choice, in chi2: a minimum that is lower by less than this changes no interval noticeably.
_NOTABLE = 0.1
# Choices, in chi2: the levels that searches are made for, and how much further one looks, since it
# sees only a surrogate of the cost.
_LEVELS, _MARGIN = (6.0, 18.0, 30.0), 6.0


class Mode(NamedTuple):
    """A local minimum, and how far its cost lies above that of the lowest."""

    estimate: Estimate
    height: float = 0.0


def modes(estimate: Estimate, delta_chi2: float) -> list[Mode]:
    """The estimate, then the minima that its fit met and that a search within Δχ² finds.

    There is no search if ``delta_chi2`` is 0. Heights count from the lowest converged minimum, so
    a descent that diverged can have a negative one. A fit that kept its start in spite of a far
    lower minimum was the user's choice, and stands alone.
    """
    is_chosen = any(note.kind == "lower-minimum" for note in estimate.notes)
    if not (delta_chi2 or estimate.other_minima) or not estimate.solution.converged or is_chosen:
        return [Mode(estimate)]
    within = delta_chi2 and search_level(delta_chi2) + _MARGIN
    if ("modes", within) not in estimate.memo:
        estimate.memo["modes", within] = _others(estimate, within)
    height, others = estimate.memo["modes", within]
    return [Mode(estimate, height), *others]


def search_level(delta_chi2: float) -> float:
    """The level whose search serves for this one. All up to 95 % share one."""
    return next((level for level in _LEVELS if level >= delta_chi2), delta_chi2)


def _others(estimate: Estimate, within: float) -> tuple[float, list[Mode]]:
    """The height of the estimate, and the other modes."""
    try:
        require_unchanged(estimate)
    except InputError:  # a search would be one of another model
        return 0.0, []
    own, others = LocalMinimum(estimate.problem, estimate.solution), other_minima(estimate, within)
    if estimate.problem.scaled_afterwards:
        above = [each.found.value - own.found.value for each in others]
    else:
        above = [each.score - own.score for each in others]
    true = (height for height, each in zip(above, others, strict=True) if each.found.converged)
    depth = -min(true, default=0.0)
    depth = depth if depth > SAME_HEIGHT * (estimate.variance or 1.0) else 0.0
    # Without a QR factor unless the fit has one, since profiles that use it are far slower.
    ends = (each.found for each in others)
    if not own.found.quadratic.has_qr:
        ends = (end._replace(quadratic=end.quadratic.without_qr()) for end in ends)
    with np.errstate(all="ignore"):  # a descent that diverged has errors that overflow
        return depth, [
            Mode(Estimate.at(each.problem, end), depth + height)
            for each, end, height in zip(others, ends, above, strict=True)
        ]


def lowest(found: list[Mode]) -> Estimate:
    """The converged minimum from which the heights count."""
    if not found[0].height:
        return found[0].estimate
    true = (each for each in found if each.estimate.solution.converged)
    return min(true, key=lambda each: each.height).estimate


def is_local(found: list[Mode]) -> bool:
    """Whether the first mode, which is the user's fit, lies notably above the lowest."""
    return found[0].height > _NOTABLE * (lowest(found).variance or 1.0)


def warn_if_local(found: list[Mode]) -> None:
    if is_local(found):
        best = lowest(found)
        warn(
            "This fit is a local minimum. Another is lower by "
            f"{found[0].height / (best.variance or 1.0):.3g} in chi2, at {listed(best.values)}, "
            "and the answer takes that in. Fit again from there, or give bounds that exclude it."
        )


def has_data(estimate: Estimate) -> bool:
    """Whether the fit has residuals to judge by, which one of a custom cost has not."""
    return any(part.size for part in estimate.problem.parts)
