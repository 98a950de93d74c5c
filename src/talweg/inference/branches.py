"""The local minima that a confidence region or a posterior must take in."""

import math
import warnings
from typing import NamedTuple

import numpy as np

from talweg.errors import FitWarning, InputError
from talweg.inference.descent import Descent
from talweg.inference.estimate import Estimate
from talweg.inference.fitting import listed
from talweg.inference.minima import SAME_HEIGHT, Minimum
from talweg.inference.staleness import require_unchanged

# A choice, in chi2: a minimum that is lower by less than this changes no interval noticeably.
_NOTABLE = 0.1
_MARGIN = 6.0  # a choice, in chi2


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
    if not (delta_chi2 or estimate.other_minima) or not estimate.descent.converged:
        return [Branch(estimate)]
    if any(note.kind == "lower-minimum" for note in estimate.notes):
        return [Branch(estimate)]
    # The usual levels share one search, which looks further since it sees only a sketch.
    within = delta_chi2 and 2 * _MARGIN * math.ceil((delta_chi2 + _MARGIN) / (2 * _MARGIN))
    if ("branches", within) not in estimate.memo:
        estimate.memo["branches", within] = _others(estimate, within)
    height, others = estimate.memo["branches", within]
    return [Branch(estimate, height), *others]


def _others(estimate: Estimate, within: float) -> tuple[float, list[Branch]]:
    """The height of the estimate, and the other branches."""
    from talweg.inference.search.verdict import other_minima

    try:
        require_unchanged(estimate)
    except InputError:  # a search would be one of another model
        return 0.0, []
    own = Minimum(estimate.problem, estimate.descent)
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


def _like(own: Descent, other: Descent) -> Descent:
    """Without a QR factor unless the fit has one, since walks that use it are far slower."""
    return other._replace(model=other.model[: len(own.model)])


def lowest(found: list[Branch]) -> Estimate:
    """The true minimum from which the heights count."""
    if not found[0].height:
        return found[0].estimate
    return min((each for each in found if each.estimate.descent.converged), key=_height).estimate


def _height(branch: Branch) -> float:
    return branch.height


def warn_if_local(found: list[Branch], stacklevel: int) -> None:
    """Say so if the first branch, which is the user's fit, is not the lowest."""
    best = lowest(found)
    if (depth := found[0].height / (best.variance or 1.0)) > _NOTABLE:
        message = (
            f"This fit is a local minimum. Another is lower by {depth:.3g} in chi2, at "
            f"{listed(best.values)}, and the answer takes that in. Fit again from there, or give "
            "bounds that exclude it."
        )
        warnings.warn(message, FitWarning, stacklevel=stacklevel + 1)
