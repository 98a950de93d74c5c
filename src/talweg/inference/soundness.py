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
# Choices too: a start within this factor of the result knew the answer, and a parameter within so
# many errors of zero is weak.
_NEAR, _WEAK = 4.0, 3.0


class Doubt(Enum):
    """What other start values might mend, as the end of a sentence about the fit."""

    FAILED = "did not converge"
    IDLE = "ended where a parameter has no effect"
    ASTRAY = "ended far from the data"
    ADRIFT = "ended where it misses part of the data"
    NO_SIGNAL = "ended with a shape that holds hardly any events"


def doubt(estimate: Estimate) -> Doubt | None:
    problem, found = estimate.problem, estimate.descent
    if not problem.free:
        return None
    if not found.converged:
        reason = Doubt.FAILED
    elif estimate.spread.flat is not None:
        reason = Doubt.IDLE
    elif problem.is_linear:
        return None
    elif (share := unexplained(problem, found)) > _LEFT_OVER:
        return Doubt.ASTRAY
    elif share and (_left_its_start(estimate) or _lost_a_piece(estimate)):
        return Doubt.ADRIFT
    else:
        return Doubt.NO_SIGNAL if _found_no_signal(estimate) else None
    return None if problem.is_linear else reason


def unexplained(problem: Problem, found: Descent) -> float:
    """The share of the data's variance that is left in the residuals, or 0 if they are noise."""
    share = 0.0
    for y, variance in _suspects(problem, found):
        count, stride = len(y), len(y) // _SAMPLE + 1
        sample = y[::stride] - y[0]
        spread = float(sample.dot(sample) - sample.sum() ** 2 / len(sample)) / len(sample)
        if count < 4 or not 0 < 1e-20 * spread < variance:
            continue
        # Second differences hold the noise and little of a smooth curve. A rough one swells them,
        # and then the fit should at least be clearly better than a constant.
        bends = y[:-2:stride] + y[2::stride] - 2 * y[1:-1:stride]
        noise = float(bends.dot(bends)) / (6 * len(bends))
        # A smaller excess counts where the fit has left more of the signal than it has explained.
        chance = 1 / math.sqrt(len(sample))
        enough = 1 + 2.5 * chance if variance - noise > spread - variance else 1.3 + 6 * chance
        if variance > enough * noise or (
            stride == 1 and variance > spread * max(0.5, 1 - 10 * len(problem.free) / count)
        ):
            share = max(share, variance / spread)
    return share


def _left_its_start(estimate: Estimate) -> bool:
    """Whether a nonlinear parameter has gone so far that its start cannot have guided it."""
    problem = estimate.problem
    starts, linear = problem.setup.starts, problem.linear
    return any(
        starts.get(name) and not 1 / _NEAR < estimate.values[name] / starts[name] < _NEAR
        for j, name in enumerate(problem.free)
        if j not in linear
    )


def _lost_a_piece(estimate: Estimate) -> bool:
    """Whether an amplitude or a width is lost in the residuals."""
    misfit = 1.0 if estimate.variance else math.sqrt(max(estimate.descent.value / estimate.ndf, 1))
    return any(
        abs(estimate.values[name]) < _WEAK * misfit * estimate.errors[name]
        and is_vital(estimate.problem, estimate.point, j)
        for j, name in enumerate(estimate.problem.free)
    )


def is_vital(problem: Problem, point: Floats, j: int) -> bool:
    """Whether another parameter loses its effect at this one's 0. Not so for a baseline."""
    if problem.is_opaque:  # it might not survive a 0
        return True
    moved = point.copy()
    moved[j] = 0.0
    with np.errstate(all="ignore"):
        return not (problem.curvature("steps", moved).diagonal() > 0).all()


def _suspects(problem: Problem, found: Descent) -> Iterator[tuple[Floats, float]]:
    """The data that chi2 does not vouch for, each with the variance of its residuals."""
    ndf, value = problem.measurements - len(problem.free), found.value
    if ndf <= 0:
        return
    plausible = value < 1.1 * ndf + 3 * math.sqrt(2 * ndf)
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
