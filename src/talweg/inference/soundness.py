"""Tell at almost no cost whether a minimum is worth a search for a better one."""

import math

from talweg.arrays import Floats
from talweg.costs.curve import Curve
from talweg.costs.mixture import Mixture
from talweg.inference.descent import Descent
from talweg.inference.estimate import Estimate
from talweg.inference.problem import Problem

# A choice: the points that are enough to tell the noise of the data.
_SAMPLE = 4096


def doubt(estimate: Estimate) -> str | None:
    """What is wrong with a fit that other start values might mend, as the end of a sentence."""
    problem, found = estimate.problem, estimate.descent
    if not problem.free or problem.conditions:  # a search knows nothing of constraints
        return None
    if not found.converged:
        reason = "did not converge"
    elif estimate.spread.flat is not None:
        reason = "ended where a parameter has no effect"
    elif is_absurd(problem, found) or _found_no_signal(estimate):
        reason = "ended far from the data"
    else:
        return None
    return None if problem.is_linear else reason


def is_absurd(problem: Problem, found: Descent) -> bool:
    """Whether chi2 is far too large, or without errors, the residuals far exceed the noise."""
    ndf, value = problem.measurements - len(problem.free), found.value
    if ndf <= 0:
        return False
    for part, each in zip(problem.parts, problem.expressions, strict=True):
        if each.goodness == "nothing":
            return False
        if part.scatter_unknown and isinstance(part, Curve):
            variance = value / ndf
            if each.scatter is not None:
                variance = float(problem.column(each.scatter, 0, found.point)[0]) ** 2
            if _exceeds_noise(part.points.y[:_SAMPLE].real, variance, len(problem.free)):
                return True
    return not problem.scaled_afterwards and value > 1.5 * ndf + 5 * math.sqrt(2 * ndf)


def _exceeds_noise(y: Floats, variance: float, parameters: int) -> bool:
    """Second differences hold the noise and little of a smooth curve. A rough one swells them,
    and then the fit should at least be clearly better than a constant."""
    count, shifted = len(y), y - y[0]
    if count < 4:
        return False
    steps = shifted[1:] - shifted[:-1]
    bends = steps[1:] - steps[:-1]
    noise = float(bends.dot(bends)) / (6 * (count - 2))
    spread = (float(shifted.dot(shifted)) - float(shifted.sum()) ** 2 / count) / (count - 1)
    if variance > (1.5 + 8 / math.sqrt(count)) * noise:
        return True
    return variance > spread * max(0.5, 1 - 10 * parameters / count)


def _found_no_signal(estimate: Estimate) -> bool:
    """Whether a shape that was free to move has ended with hardly any events."""
    for part in estimate.problem.parts:
        if isinstance(part, Mixture) and len(part.yields) > 1:
            for name, shape in zip(part.yields, part.shapes, strict=True):
                weak = estimate.values[name] < 3 * estimate.errors[name]
                if weak and sum(own in estimate.problem.free for own in shape.names) > 1:
                    return True
    return False
