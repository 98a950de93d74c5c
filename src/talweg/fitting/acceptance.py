"""The acceptance test of a minimum: is it worth a search for others?

A large chi2 alone is no reason: errors that are too small and models that are nearly right are
common, people fit in loops, and no other start would mend either. Another minimum can compete only
if a component of the model, such as a peak or a wave, could explain as much elsewhere as it does
where it is. So the weakest component is compared with the strongest feature of the residuals.
"""

import math
from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.data.inputs import variable_list
from talweg.fitting.estimate import Estimate
from talweg.fitting.relative_errors import variance_ratio
from talweg.fitting.solution import SolverResult
from talweg.optimize.status import Status
from talweg.problem.problem import Problem
from talweg.starts import residuals
from talweg.starts.periodogram import side_lobe
from talweg.starts.structure import may_repeat
lazy from talweg.problem.jacobian import precision

# Choices: the points that are enough to tell the noise and the spread of the data, and the share of
# that spread which a fit may leave unexplained and still follow the data.
_SAMPLE, _UNEXPLAINED = 4096, 0.1
# Choices, in chi2: a component that explains less may sit on noise or on a side lobe; what one may
# gain from noise alone; and by how much a feature must exceed the strongest that noise gives.
_FAINT, _CHANCE, _MARGIN = 36.0, 25.0, 12.0
_MATCH = 0.6  # a choice: the share of a feature's chi2 that the nearest box or sine takes up
WEAK_YIELD = 3.0
"""A choice, in errors: a smaller yield may be that of a shape which has missed its events."""


class Doubt(Enum):
    """What other start values might mend, as the end of a sentence about the fit."""

    FAILED = "did not converge"
    IDLE = "ended where a parameter has no effect"
    MISFIT = "ended where it misses part of the data"
    NO_SIGNAL = "ended with a shape that holds hardly any events"


def doubt(estimate: Estimate) -> Doubt | None:
    """The reason to search for a better minimum than that from the user's start, if any."""
    problem, found = estimate.problem, estimate.solution
    if problem.is_linear:
        return None
    if found.status != Status.CONVERGED:
        return Doubt.FAILED
    if estimate.free_covariance.null_space is not None and not _is_redundant(estimate):
        return Doubt.IDLE
    is_chi2 = problem.is_plain and not problem.scaled_afterwards
    if is_chi2 and found.value < estimate.ndf + _leeway(estimate.ndf):
        return None  # as the tests below would find
    if _misses_a_feature(estimate):
        return Doubt.MISFIT
    values, errors = estimate.values, estimate.errors
    lost = any(values[name] < WEAK_YIELD * errors[name] for name in movable_yields(problem))
    return Doubt.NO_SIGNAL if lost else None


@np.errstate(all="ignore")
def _is_redundant(estimate: Estimate) -> bool:
    """Whether the model has as large a null space at any values, as a * b * x has.

    No start mends that. It is tried at the user's start, with each value moved by its own share.
    """
    problem, null_space = estimate.problem, estimate.free_covariance.null_space
    starts, k = problem.setup.starts, len(problem.free)
    assert null_space is not None
    if null_space.shape[1] == len(estimate.solution.idle):
        return True
    if len(starts) < k or not all(part.points for part in problem.parts) or problem.conditions:
        return False
    point = estimate.point.copy()
    point[:k] = [starts[name] or estimate.values[name] for name in problem.free]
    point[:k] *= 1 + 0.1 * np.sin(np.arange(1, k + 1))
    try:
        here, there = estimate.solution.quadratic, problem.quadratic(problem.bounds.clip(point))
    except Exception:  # the user never asked for the model at these values
        return False
    lengths = np.sqrt(there.diagonal)
    correlation = there.curvature / lengths / lengths[:, None]
    # A component that has left the data leaves a null space wherever it is, but has no effect.
    if not (np.isfinite(correlation).all() and (here.diagonal > 1e-6 * there.diagonal).all()):
        return False
    least = 1e-13 + (10 * precision(problem)) ** 2
    return bool(np.linalg.eigvalsh(correlation)[null_space.shape[1] - 1] < least)


def _misses_a_feature(estimate: Estimate) -> bool:
    """Each test is dearer than the one before, and most fits end with the first."""
    if not (variances := list(_variances(estimate.problem, estimate.solution))):
        return False
    if max(each.unexplained for each in variances) > _UNEXPLAINED:
        return True
    misfit = _misfit(estimate)
    if misfit > 1 or any(each.excess > 2.5 for each in variances):
        may_compete = has_weak_component(estimate, max(estimate.ndf, _FAINT) * misfit)
    else:
        may_compete = _has_weak_amplitude(estimate, _FAINT)
    if not may_compete or estimate.is_exact:
        return False
    gain, is_significant = _strongest_feature(estimate)
    return is_significant and has_weak_component(estimate, gain)


def may_be_local(estimate: Estimate) -> bool:
    """A stricter test than `doubt`, for the fit of one curve from a start that nobody chose."""
    problem, points = estimate.problem, estimate.problem.parts[0].points
    if doubt(estimate):
        return True
    if problem.is_linear or estimate.is_exact or estimate.ndf <= 0 or not points:
        return False
    some = slice(None, None, len(points.y) // (8 * _SAMPLE) + 1)
    order = np.lexsort([variable[some] for variable in variable_list(points.x)])
    pulls = problem.form("residuals").at(estimate.point)[some][order]
    return residuals.autocorrelation(pulls) > 3 or not _is_parabolic(estimate)


def may_have_rivals(estimate: Estimate, delta_chi2: float) -> bool:
    """Whether another minimum might be within so much of this one."""
    problem, ndf = estimate.problem, max(estimate.ndf, 1.0)
    if problem.is_linear or (problem.is_analytic and not problem.setup.cost.models):
        return False  # no component of a workspace can move to another feature
    # The aliases of a wave differ by only the share of its chi2 that they do not have in common.
    x = [variable_list(part.points.x)[0] for part in problem.parts if part.points]
    shared = side_lobe(np.concatenate(x)) if x and may_repeat(problem) else 0.0
    by_chance = (delta_chi2 + _CHANCE) / max(1 - shared, 1e-6)
    # A larger feature in the residuals would have raised chi2, or been a reason for a restart.
    unseen = delta_chi2 + (_misfit(estimate) - 1) * ndf + 3 * math.sqrt(2 * ndf)
    if not has_weak_component(estimate, max(by_chance, unseen)):
        return False
    return by_chance >= unseen or has_weak_component(
        estimate, max(by_chance, delta_chi2 + _strongest_feature(estimate)[0])
    )


def has_weak_component(estimate: Estimate, gain: float) -> bool:
    """Whether some component of the model lowers chi2 by less than ``gain``."""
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
            # A relative error, as of a calibration, would vanish with the component.
            error = estimate.errors[name] * variance_ratio(problem, j, without) ** 0.5
            if known[j] and abs(estimate.values[name]) < reach * error:
                return True
    return False


def is_vital(problem: Problem, point: Floats, j: int) -> bool:
    """Whether another parameter loses its effect where this one is 0. A baseline's is not so."""
    moved = point.copy()
    # An opaque model might not survive a 0, but a tenth shows the trend.
    moved[j] = np.clip(0.1 * point[j], *problem.bounds.of(j)) if problem.is_opaque else 0.0
    try:
        with np.errstate(all="ignore"):
            least = 0.2 * problem.quadratic(point).diagonal if problem.is_opaque else 0.0
            return not (problem.quadratic(moved).diagonal > least).all()
    except Exception:  # the user never asked for the model at these values
        return True


def _levels_off(estimate: Estimate, j: int, gain: float) -> bool:
    """Whether the cost stays far below its parabola on both sides of one parameter.

    Moving a component that explains G off its feature raises chi2 by 2 G, however far it goes.
    """
    problem, found, unit = estimate.problem, estimate.solution, estimate.variance or 1.0
    curvature = found.quadratic.diagonal[j]
    if not curvature > 0:
        return True
    step = math.sqrt(10 * gain * unit / curvature)  # where the parabola has risen by 5 gain
    point, centre, (low, high) = found.point.copy(), found.point[j], problem.bounds.of(j)
    for place in max(centre - step, low), min(centre + step, high):
        point[j] = place
        if not trial_value(problem, point) < found.value + 2.5 * gain * unit:
            return False
    return True


def _is_parabolic(estimate: Estimate) -> bool:
    """Whether a sum of squares rises as predicted, within a factor of 3, one error away along each
    parameter. It does not where a peak or a pole has settled on noise.
    """
    problem, found = estimate.problem, estimate.solution
    unit, matrix = found.value / estimate.ndf, estimate.free_covariance.curvature_matrix
    points = found.point - matrix * np.sqrt(unit / matrix.diagonal())[:, None]
    if problem.setup.bounds:
        points = points[problem.bounds.contain(points)]
    return all(unit / 3 < trial_value(problem, each) - found.value < 3 * unit for each in points)


def trial_value(problem: Problem, point: Floats) -> float:
    """The cost at a point that the user never asked for, and NaN if the model refuses it."""
    try:
        if not problem.is_opaque:
            return float(problem.quadratic(point).value)  # it is compiled already
        with np.errstate(all="ignore"):
            return problem.value(point)
    except Exception:
        return math.nan


def _misfit(estimate: Estimate) -> float:
    """chi2 / ndf, or 1 if that is less or the cost does not measure the size of the residuals."""
    problem = estimate.problem
    is_chi2 = set(problem.goodness) <= {"chi2", "deviance"}
    if not is_chi2 or any(part.scatter_unknown for part in problem.parts):
        return 1.0
    return max(estimate.solution.value / max(estimate.ndf, 1.0), 1.0)


@np.errstate(all="ignore")
def _strongest_feature(estimate: Estimate) -> tuple[float, bool]:
    """The chi2 that one more component could take from the residuals, and whether that is more
    than noise of their own size would allow.
    """
    found, scale = [(0.0, False)], _misfit(estimate) / _MATCH
    for pulls, x in _ordered_residuals(estimate):
        if 0 < pulls.dot(pulls) < math.inf:
            gain = residuals.strongest_feature(pulls, x if may_repeat(estimate.problem) else ())
            found.append((scale * gain, gain > 2 * math.log(len(pulls)) + _MARGIN))
    return max(found)


def _ordered_residuals(estimate: Estimate) -> Iterator[tuple[Floats, list[Floats]]]:
    """For each data set, residuals that are noise if the model is right; and the x of points."""
    problem = estimate.problem
    for part, each in zip(problem.parts, problem.expressions, strict=True):
        node = each.expected if part.event_list else each.pulls
        if node is None or part.size < 2 or (part.event_list and part.event_list.is_joint):
            continue
        column = problem.column(node, each.terms[0].axis, estimate.point)
        if part.event_list:
            order = np.argsort(part.event_list.x)
            roots = residuals.gap_residuals(part.event_list.x[order], column[order][1:])
            yield roots - roots.mean(), []
        elif part.points and len(column) == part.size:  # complex y has twice as many
            order = np.lexsort(x := variable_list(part.points.x))
            yield column[order], [variable[order] for variable in x]
        else:
            yield column, []


class _Variances(NamedTuple):
    """How the variance of one data set's residuals compares with those of its noise and its y."""

    excess: float
    """Over that of the noise, in multiples of 1 / sqrt(n)."""
    unexplained: float
    """Its share of the variance of y, or 0 if the residuals may be noise."""

    @classmethod
    def of(cls, y: Floats, variance: float, parameters: int) -> _Variances:
        stride = len(y) // _SAMPLE + 1
        sample = y[::stride] - y[0]
        spread = float(sample.dot(sample) - sample.sum() ** 2 / len(sample)) / len(sample)
        if len(y) < 4 or not 0 < 1e-20 * spread < variance:
            return cls(0.0, 0.0)
        # Second differences hold the noise and little of a smooth curve.
        second = y[:-2:stride] + y[2::stride] - 2 * y[1:-1:stride]
        noise, root = float(second.dot(second)) / (6 * len(second)), len(sample) ** 0.5
        excess = (variance / (noise + 1e-20 * spread) - 1) * root
        # A rough curve swells that noise, and then the fit must be clearly better than a constant.
        is_flat = stride == 1 and variance > spread * max(0.5, 1 - 10 * parameters / len(y))
        return cls(excess, variance / spread if excess > 6 + 0.3 * root or is_flat else 0.0)


def unexplained(problem: Problem, found: SolverResult) -> float:
    """The share of the data's variance that is left in the residuals, or 0 if they are noise."""
    return max((each.unexplained for each in _variances(problem, found)), default=0.0)


def _leeway(ndf: float) -> float:
    """By how much a good chi2 may differ from its degrees of freedom."""
    return max(2.5 * math.sqrt(2 * max(ndf, 0.0)), 0.1 * ndf)


def _variances(problem: Problem, found: SolverResult) -> Iterator[_Variances]:
    """For each curve or histogram that a good chi2 does not vouch for."""
    ndf, value = problem.measurements - len(problem.free), found.value
    if ndf <= 0:
        return
    leeway = _leeway(ndf)
    for j, part in enumerate(problem.parts):
        is_vouched = value < ndf + leeway and not part.scatter_unknown
        if is_vouched and part.noise and part.noise.xerr:  # a steep curve can have any chi2
            is_vouched = value > ndf - leeway and not may_repeat(problem)
        if is_vouched or not (part.points or part.histogram):
            continue
        y, variance = part.observations[0], value / ndf
        y = np.concatenate([y.real, y.imag]) if y.dtype.kind == "c" else y
        if not problem.scaled_afterwards:
            each = problem.expressions[j]  # only now, since a repeated fit has no graph yet
            assert each.expected is not None
            misses = y - problem.column(each.expected, each.terms[0].axis, found.point)
            variance = float(misses.dot(misses)) / len(y) * problem.measurements / ndf
        yield _Variances.of(y, variance, len(problem.free))


def movable_yields(problem: Problem) -> list[str]:
    """The yields of the shapes in a mixture that have a free position and width."""
    return [
        name
        for part in problem.parts
        if part.mixture and len(part.mixture.yields) > 1
        for name, shape in zip(part.mixture.yields, part.mixture.shapes, strict=True)
        if name in problem.setup.names and sum(own in problem.free for own in shape.names) > 1
    ]
