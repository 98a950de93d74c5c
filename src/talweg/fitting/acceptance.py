"""Tell at almost no cost whether a minimum is worth a search for others.

A large chi2 alone is no reason: errors that are too small and models that are nearly right are
common, people fit in loops, and no other start would mend either. Another minimum can compete only
if a piece of the model, such as a peak or a wave, could explain as much elsewhere as it does where
it is. So the weakest piece is compared with what the residuals hold.
"""

import math
from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.costs.binned import Binned
from talweg.costs.curve import Curve
from talweg.costs.least_squares import LeastSquares
from talweg.costs.mixture import Mixture
from talweg.fitting.estimate import Estimate
from talweg.fitting.relative_errors import variance_ratio
from talweg.fitting.solution import SolverResult
from talweg.optimize.levenberg_marquardt import LOWER, UPPER
from talweg.problem.problem import Problem
from talweg.starts.structure import may_repeat

# These are choices: the points that are enough to tell the noise and the spread of the data, and
# the share of that spread which a fit may leave unexplained and still follow the data.
_SAMPLE = 4096
_LEFT_OVER = 0.1
# Choices too: a start within this factor of the result knew the answer, and a piece that explains
# less than this in chi2 may sit on noise or on a side lobe.
_NEAR, _FAINT = 4.0, 36.0
# In chi2: what a piece might gain from noise alone, taken as five standard deviations.
_CHANCE = 25.0
WEAK_YIELD = 3.0
"""A choice, in errors: a smaller yield may be that of a shape which has missed its events."""


class Doubt(Enum):
    """What other start values might mend, as the end of a sentence about the fit."""

    FAILED = "did not converge"
    IDLE = "ended where a parameter has no effect"
    ASTRAY = "ended far from the data"
    ADRIFT = "ended where it misses part of the data"
    NO_SIGNAL = "ended with a shape that holds hardly any events"


def doubt(estimate: Estimate) -> Doubt | None:
    problem, found = estimate.problem, estimate.solution
    if not problem.free:
        return None
    if not found.converged:
        reason = Doubt.FAILED
    elif estimate.spread.flat is not None:
        reason = Doubt.IDLE
    elif problem.is_linear:
        return None
    else:
        return _doubt_of_residuals(estimate) or (
            Doubt.NO_SIGNAL if _found_no_signal(estimate) else None
        )
    return None if problem.is_linear else reason


def _doubt_of_residuals(estimate: Estimate) -> Doubt | None:
    problem = estimate.problem
    suspects = [_Residuals.of(*each) for each in _suspects(problem, estimate.solution)]
    if not suspects:
        return None
    share = max(each.unexplained(len(problem.free)) for each in suspects)
    if share > _LEFT_OVER:
        return Doubt.ASTRAY
    if share and _left_its_start(estimate):
        return Doubt.ADRIFT
    # Each test is dearer than the one before, and most fits end with the first.
    misfit = _misfit(estimate)
    if misfit > 1 or any(each.exceeds_noise for each in suspects):
        is_open = has_weak_piece(estimate, max(estimate.ndf, _FAINT) * misfit)
    else:
        is_open = _has_weak_amplitude(estimate, _FAINT)
    if not is_open or estimate.is_exact:
        return None
    from talweg.starts.leftovers import leftover

    left = leftover(problem, estimate.point, misfit)
    return Doubt.ADRIFT if left.is_real and has_weak_piece(estimate, left.gain) else None


def may_have_rivals(estimate: Estimate, delta_chi2: float) -> bool:
    """Whether another minimum might be within so much of this one."""
    from talweg.starts.leftovers import aliasing, leftover

    problem, ndf, misfit = estimate.problem, max(estimate.ndf, 1.0), _misfit(estimate)
    if problem.is_linear:
        return False
    # The aliases of a wave differ by only the share of its chi2 that they do not have in common.
    by_chance = (delta_chi2 + _CHANCE) / max(1 - aliasing(problem), 1e-6)
    # A larger feature in the residuals would have raised chi2, or been a reason for a rescue.
    unseen = delta_chi2 + (misfit - 1) * ndf + 3 * math.sqrt(2 * ndf)
    if not has_weak_piece(estimate, max(by_chance, unseen)):
        return False
    if by_chance >= unseen or has_weak_piece(estimate, by_chance):
        return True
    return has_weak_piece(estimate, delta_chi2 + leftover(problem, estimate.point, misfit).gain)


def has_weak_piece(estimate: Estimate, gain: float) -> bool:
    """Whether some piece of the model lowers chi2 by less than ``gain``."""
    linear = estimate.problem.linear
    nonlinear = (j for j in range(len(estimate.problem.free)) if j not in linear)
    return _has_weak_amplitude(estimate, gain) or any(
        _levels_off(estimate, j, gain) for j in nonlinear
    )


def _has_weak_amplitude(estimate: Estimate, gain: float) -> bool:
    """If no parameter is known to be linear, any might be an amplitude."""
    problem, reach = estimate.problem, math.sqrt(gain)
    linear = problem.linear
    known = problem.facts.setdefault("vital", {}) if linear else {}  # their values do not matter
    for j in linear or range(len(problem.free)):
        name = problem.free[j]
        if abs(estimate.values[name]) < reach * estimate.errors[name]:
            if j not in known:
                known[j] = is_vital(problem, estimate.point, j)
            without = np.where(np.arange(problem.inputs) == j, 0.0, estimate.point)
            # A relative error, as of a calibration, would vanish with the piece.
            error = estimate.errors[name] * variance_ratio(problem, j, without) ** 0.5
            if known[j] and abs(estimate.values[name]) < reach * error:
                return True
    return False


def _levels_off(estimate: Estimate, j: int, gain: float) -> bool:
    """Whether the cost stays far below its parabola on both sides of one parameter.

    Moving a piece that explains G off its feature raises chi2 by 2 G, however far it goes.
    """
    problem, found, unit = estimate.problem, estimate.solution, estimate.variance or 1.0
    curvature = found.curvatures(len(problem.free))[j]
    if not curvature > 0:
        return True
    step = math.sqrt(10 * gain * unit / curvature)  # where the parabola has risen by 5 gain
    point, centre = found.point.copy(), found.point[j]
    for place in (
        max(centre - step, problem.box[LOWER, j]),
        min(centre + step, problem.box[UPPER, j]),
    ):
        point[j] = place
        if not trial_value(problem, point) < found.value + 2.5 * gain * unit:
            return False
    return True


def trial_value(problem: Problem, point: Floats) -> float:
    """The cost at a point that the user never asked for, and NaN if the model refuses it."""
    try:
        with np.errstate(all="ignore"):
            if problem.is_opaque:
                return float(problem.form("value").at(point)[0])
            return float(problem.model_at("steps", point)[0])  # it is compiled already
    except Exception:
        return math.nan


def _has_chi2(estimate: Estimate) -> bool:
    """Whether the minimum of the cost measures the size of the residuals."""
    problem = estimate.problem
    return set(problem.goodness) <= {"chi2", "deviance"} and not any(
        part.scatter_unknown for part in problem.parts
    )


def _misfit(estimate: Estimate) -> float:
    """chi2 / ndf, or 1 if that is less or the errors have been scaled by it."""
    return (
        max(estimate.solution.value / max(estimate.ndf, 1.0), 1.0) if _has_chi2(estimate) else 1.0
    )


class _Residuals(NamedTuple):
    """The variance of the residuals of one part, beside those of its data and of their noise."""

    variance: float
    spread: float
    noise: float
    points: int

    @classmethod
    def of(cls, y: Floats, variance: float) -> "_Residuals":
        stride = len(y) // _SAMPLE + 1
        sample = y[::stride] - y[0]
        spread = float(sample.dot(sample) - sample.sum() ** 2 / len(sample)) / len(sample)
        if len(y) < 4 or not 0 < 1e-20 * spread < variance:
            return cls(0.0, 1.0, 0.0, len(y))
        # Second differences hold the noise and little of a smooth curve.
        bends = y[:-2:stride] + y[2::stride] - 2 * y[1:-1:stride]
        return cls(variance, spread, float(bends.dot(bends)) / (6 * len(bends)), len(y))

    @property
    def chance(self) -> float:
        return 1 / math.sqrt(min(self.points, _SAMPLE))

    @property
    def exceeds_noise(self) -> bool:
        return self.variance > (1 + 2.5 * self.chance) * self.noise

    def unexplained(self, parameters: int) -> float:
        variance, spread, noise, points = self
        # A smaller excess counts where the fit has left more of the signal than it has explained.
        is_clear = variance > (1.3 + 6 * self.chance) * noise or (
            variance - noise > spread - variance and self.exceeds_noise
        )
        # A rough curve swells the noise, and then the fit should be clearly better than a constant.
        is_idle = points < _SAMPLE and variance > spread * max(0.5, 1 - 10 * parameters / points)
        return variance / spread if is_clear or is_idle else 0.0


def unexplained(problem: Problem, found: SolverResult) -> float:
    """The share of the data's variance that is left in the residuals, or 0 if they are noise."""
    suspects = (_Residuals.of(*each) for each in _suspects(problem, found))
    return max((each.unexplained(len(problem.free)) for each in suspects), default=0.0)


def _left_its_start(estimate: Estimate) -> bool:
    """Whether a nonlinear parameter has gone so far that its start cannot have guided it."""
    problem = estimate.problem
    starts, linear = problem.setup.starts, problem.linear
    return any(
        starts.get(name) and not 1 / _NEAR < estimate.values[name] / starts[name] < _NEAR
        for j, name in enumerate(problem.free)
        if j not in linear
    )


def is_vital(problem: Problem, point: Floats, j: int) -> bool:
    """Whether another parameter loses its effect at this one's 0. Not so for a baseline."""
    moved = point.copy()
    # An opaque model might not survive a 0, but a tenth shows the trend.
    moved[j] = np.clip(0.1 * point[j], *problem.box[:2, j]) if problem.is_opaque else 0.0
    try:
        with np.errstate(all="ignore"):
            least = 0.2 * problem.curvature("steps", point).diagonal() if problem.is_opaque else 0.0
            return not (problem.curvature("steps", moved).diagonal() > least).all()
    except Exception:  # the user never asked for the model at these values
        return True


def _suspects(problem: Problem, found: SolverResult) -> Iterator[tuple[Floats, float]]:
    """The data that chi2 does not vouch for, each with the variance of its residuals."""
    ndf, value = problem.measurements - len(problem.free), found.value
    if ndf <= 0:
        return
    leeway = max(2.5 * math.sqrt(2 * ndf), 0.1 * ndf)
    for j, part in enumerate(problem.parts):
        is_vouched = value < ndf + leeway and not part.scatter_unknown
        if (
            is_vouched and isinstance(part, LeastSquares) and part.xerr
        ):  # a steep curve can have any chi2
            is_vouched = value > ndf - leeway and not may_repeat(problem)
        if is_vouched or not isinstance(part, Curve | Binned):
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


def movable_yields(problem: Problem) -> list[str]:
    """Those of the shapes in a mixture that have a free position and width."""
    return [
        name
        for part in problem.parts
        if isinstance(part, Mixture) and len(part.yields) > 1
        for name, shape in zip(part.yields, part.shapes, strict=True)
        if sum(own in problem.free for own in shape.names) > 1
    ]


def _found_no_signal(estimate: Estimate) -> bool:
    """Whether a shape that was free to move has ended with hardly any events."""
    values, errors = estimate.values, estimate.errors
    return any(values[n] < WEAK_YIELD * errors[n] for n in movable_yields(estimate.problem))
