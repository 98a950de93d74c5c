"""Tell at almost no cost whether a minimum is worth a search for a better one.

A large chi2 alone is no reason: errors that are too small and models that are nearly right are
common, people fit in loops, and no other start would mend either.
"""

import math
from collections.abc import Iterator
from enum import Enum

import numpy as np

from talweg.arrays import Floats
from talweg.costs.binned import Binned
from talweg.costs.curve import Curve
from talweg.costs.mixture import Mixture
from talweg.inference.descent import Descent
from talweg.inference.estimate import Estimate
from talweg.inference.problem import Problem

# These are choices: the points that are enough to tell the noise and the spread of the data, and
# the share of that spread which a fit may leave unexplained and still follow the data.
_SAMPLE = 4096
_LEFT_OVER = 0.1


class Doubt(Enum):
    """What other start values might mend, as the end of a sentence about the fit."""

    FAILED = "did not converge"
    IDLE = "ended where a parameter has no effect"
    ASTRAY = "ended far from the data"
    NO_SIGNAL = "ended with a shape that holds hardly any events"


def doubt(estimate: Estimate) -> Doubt | None:
    problem, found = estimate.problem, estimate.descent
    if not problem.free or problem.conditions:  # a search knows nothing of constraints
        return None
    if not found.converged:
        reason = Doubt.FAILED
    elif estimate.spread.flat is not None:
        reason = Doubt.IDLE
    elif problem.is_linear:
        return None
    elif is_astray(problem, found):
        return Doubt.ASTRAY
    else:
        return Doubt.NO_SIGNAL if _found_no_signal(estimate) else None
    return None if problem.is_linear else reason


def is_astray(problem: Problem, found: Descent, left_over: float = _LEFT_OVER) -> bool:
    """Whether the residuals are more than noise, and a good part of all that the data show."""
    for y, variance in _suspects(problem, found):
        count, stride = len(y), len(y) // _SAMPLE + 1
        sample = y[::stride] - y[0]
        spread = float(sample.dot(sample) - sample.sum() ** 2 / len(sample)) / len(sample)
        if count < 4 or variance <= left_over * spread:
            continue
        # Second differences hold the noise and little of a smooth curve. A rough one swells them,
        # and then the fit should at least be clearly better than a constant.
        bends = y[:-2:stride] + y[2::stride] - 2 * y[1:-1:stride]
        noise = float(bends.dot(bends)) / (6 * len(bends))
        if variance > (1.3 + 6 / math.sqrt(len(sample))) * noise:
            return True
        if stride == 1 and variance > spread * max(0.5, 1 - 10 * len(problem.free) / count):
            return True
    return False


def _suspects(problem: Problem, found: Descent) -> Iterator[tuple[Floats, float]]:
    """The data that chi2 does not vouch for, each with the variance of its residuals."""
    ndf, value = problem.measurements - len(problem.free), found.value
    if ndf <= 0:
        return
    plausible = value < 1.5 * ndf + 5 * math.sqrt(2 * ndf)
    for j, part in enumerate(problem.parts):
        if (plausible and not part.scatter_unknown) or not isinstance(part, Curve | Binned):
            continue
        y = part.observations[0]
        y = np.concatenate([y.real, y.imag]) if y.dtype.kind == "c" else y
        if problem.scaled_afterwards:
            yield y, value / ndf
        else:
            each = problem.expressions[j]  # only now, since a repeated fit has no graph yet
            assert each.expected is not None
            misses = y - problem.column(each.expected, each.terms[0].axis, found.point)
            yield y, float(misses.dot(misses)) / len(y) * problem.measurements / ndf


def _found_no_signal(estimate: Estimate) -> bool:
    """Whether a shape that was free to move has ended with hardly any events."""
    for part in estimate.problem.parts:
        if isinstance(part, Mixture) and len(part.yields) > 1:
            for name, shape in zip(part.yields, part.shapes, strict=True):
                weak = estimate.values[name] < 3 * estimate.errors[name]
                if weak and sum(own in estimate.problem.free for own in shape.names) > 1:
                    return True
    return False
