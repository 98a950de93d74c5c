"""Laplace's approximation to a posterior with several modes or long tails, as a sampler's proposal.

Each minimum gets a component of a mixture, weighted by its mass. So do points along each profile
that is far from a parabola, since a valley that climbs slowly and widens can hold much of the mass
far from any minimum.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.fitting.estimate import Estimate
from talweg.inference.modes import Mode
from talweg.inference.profiler import Profiler
from talweg.inference.regions import DIVERGED, NOT_PARABOLIC
from talweg.optimize import continuation
from talweg.optimize.sampling.students import StudentMixture, root_of
from talweg.problem.problem import Problem

# Choices, in chi2: where a profile is compared with its parabola, and how far up it is followed.
_CHECKED, _HIGHEST = 9.0, 60.0
# Choices: where a tail has components, in errors, and the share of the mass that is negligible.
_DISTANCES = 1.5 ** np.arange(1, 50)
_NEGLIGIBLE = 1e-4
_MOST_COMPONENTS = 80
# A choice: a parameter whose width grows so much faster than the distance is running off.
_FASTER = 30.0


class _Component(NamedTuple):
    mean: Floats
    factor: Floats
    """W (k, k), whose W Wᵀ is the covariance."""
    log_mass: float


class Approximation(NamedTuple):
    mixture: StudentMixture | None
    """None if one parabola will do."""
    doubts: list[str]
    """Why draws from the cost will not be those of a posterior."""


def covariance_factor(estimate: Estimate) -> Floats:
    """W, such that W Wᵀ is about the covariance of the posterior near a minimum."""
    covariance, k = estimate.released.free_covariance, len(estimate.problem.free)
    errors, widths = covariance.errors(np.eye(k)), _widths(estimate.problem)
    if covariance.null_space is None and np.isfinite(errors).all() and errors.all():
        factor = (
            np.linalg.cholesky(covariance.matrix)
            if covariance.factor is None
            else covariance.factor
        )
    else:
        factor = np.diag(np.where(np.isfinite(errors) & (errors > 0), errors, widths / 4))
    return _within(factor, widths)


def _widths(problem: Problem) -> Floats:
    return problem.bounds.upper - problem.bounds.lower


def _within(factor: Any, widths: Floats) -> Floats:
    """A covariance factor, shrunk so that no standard deviation exceeds its width."""
    return np.asarray(factor * np.minimum(1, widths / np.linalg.norm(factor, axis=1))[:, None])


def approximation(found: list[Mode]) -> Approximation:
    """The mixture for some modes, of which the first is the fit.

    With a flat prior, a cost that levels off gives an infinite mass however high it is there. Such
    a tail is left out. It is named only if the modes are not clearly parted from it.
    """
    estimate = found[0].estimate
    problem, k, factor = estimate.problem, len(estimate.problem.free), covariance_factor(estimate)
    if problem.is_linear:
        return Approximation(None, [])
    is_unbounded = np.isinf(_widths(problem))
    widest = np.where(is_unbounded, np.linalg.norm(factor, axis=1), np.inf)
    minima = [(each, _minimum(each)) for each in found if each.estimate.solution.converged]
    minima = [(each, own) for each, own in minima if _is_within(own, DIVERGED * widest)]
    if not minima:
        return Approximation(None, [])
    components, endless = [own for _, own in minima], dict[str, None]()
    least = max(each.log_mass for each in components) + math.log(_NEGLIGIBLE)
    for mode in (mode for mode, own in minima if own.log_mass > least):
        for name in problem.free:
            profiler = Profiler(mode.estimate, name)
            profiler.margin = math.inf
            if not 0 < profiler.error < math.inf or profiler.is_parabolic(_CHECKED, NOT_PARABOLIC):
                continue
            for tail, is_open in _sides(mode, profiler, widest):
                masses = [each.log_mass for each in tail]
                if is_open and min(masses, default=least) > least and masses[-1] > min(masses):
                    endless[name] = None
                else:
                    components += tail[: np.argmin(masses) if is_open and masses else None]
    doubts = [
        f"the cost levels off along {name}, so the posterior has no finite integral until {name} "
        "has bounds or a Prior"
        for name in endless
    ]
    if problem.inputs > k and sum(own.log_mass > least for _, own in minima) > 1:
        doubts.append(
            "there are several modes, and the uncertainties are held as they are at one of them. "
            "Choose one with bounds"
        )
    if endless:  # the other tails would lead the chains into it
        components = components[: len(minima)]
    components.sort(key=lambda each: -each.log_mass)
    components = [each for each in components[:_MOST_COMPONENTS] if each.log_mass > least]
    if len(components) == 1 and (components[0].mean == estimate.point[:k]).all():
        return Approximation(None, doubts)
    means, factors, log_masses = map(np.array, zip(*components, strict=True))
    weights = np.exp(0.5 * (log_masses - log_masses[0]))  # flattened, since they are rough
    return Approximation(StudentMixture(means, factors, weights / weights.sum(), 4.0 + k), doubts)


def _is_within(component: _Component, widths: Floats) -> bool:
    own = np.linalg.norm(component.factor, axis=1)
    return math.isfinite(component.log_mass) and bool((own < widths).all())


def _minimum(mode: Mode) -> _Component:
    estimate = mode.estimate
    factor = covariance_factor(estimate)
    return _component(mode, estimate.point[: len(factor)], factor, estimate.solution.value)


def _sides(
    mode: Mode, profiler: Profiler, widths: Floats
) -> Iterator[tuple[list[_Component], bool]]:
    """For each side of a profile, its components and whether some parameter runs to infinity."""
    j, ends = profiler.j, profiler.ends_from(profiler.best, _HIGHEST)
    for side, (end, outcome) in enumerate(zip(*ends, strict=True)):
        bound, is_open = profiler.bounds.of(j)[side], outcome == continuation.OPEN
        length = abs((bound if is_open and math.isfinite(bound) else end[j]) - profiler.best[j])
        if not length:
            continue
        distances = np.append(
            profiler.error * _DISTANCES[profiler.error * _DISTANCES < length], length
        )
        places = profiler.best[j] + (2 * side - 1) * distances
        points, heights = profiler.scan(places.clip(*profiler.bounds.of(j)))
        costs = profiler.minimum + profiler.scale * heights
        tail, is_open = [], is_open and math.isinf(bound)
        for row in np.flatnonzero(np.isfinite(costs)):
            component = _on_profile(mode, profiler, points[row], costs[row], 0.3 * distances[row])
            if not _is_within(component, _FASTER * widths * (1 + distances[row] / profiler.error)):
                is_open = True
                break
            tail.append(component)
        yield tail, is_open


def _on_profile(
    mode: Mode, profiler: Profiler, point: Floats, cost: float, width: float
) -> _Component:
    """The normal distribution of the other parameters, drawn out by a width along the profile."""
    problem, k = profiler.problem, len(profiler.tangent)
    quadratic, widths = problem.quadratic(point), _widths(problem)
    unit = 2 * (profiler.estimate.variance or 1.0)
    precision = quadratic.curvature / unit
    # Where the data do not hold a parameter, its bounds do, or the slope that presses it on one.
    precision[np.diag_indices(k)] += 12 / widths**2
    others = np.flatnonzero(np.arange(k) != profiler.j)
    precision[others, others] += (quadratic.gradient[others] / unit) ** 2
    lengths, factor = np.sqrt(precision[others, others]), np.zeros((k, k))
    factor[profiler.j, profiler.j] = width
    if k > 1:
        scaled = precision[np.ix_(others, others)] / lengths / lengths[:, None]
        if not np.isfinite(scaled).all():
            return _Component(point[:k], factor, -math.inf)
        across = np.linalg.inv(root_of(scaled)).T / lengths[:, None]
        factor[np.ix_(others, others)] = across
        factor[others, profiler.j] = -width * across @ across.T @ precision[others, profiler.j]
    return _component(mode, point[:k], _within(factor, widths), cost)


def _component(mode: Mode, mean: Floats, factor: Floats, cost: float) -> _Component:
    estimate = mode.estimate
    height = (mode.height + cost - estimate.solution.value) / (estimate.variance or 1.0)
    if estimate.variance:  # the scatter is integrated out, which lifts the tails
        height = estimate.problem.measurements * np.log1p(height / estimate.ndf)
    log_volume = np.linalg.slogdet(factor)[1] if np.isfinite(factor).all() else math.nan
    return _Component(mean, factor, float(log_volume - height / 2))
