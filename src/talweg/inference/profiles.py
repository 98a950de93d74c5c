"""Confidence intervals and profiles of one parameter, read from the confidence region."""

import math
from typing import Any, NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.errors import InputError, unknown_name
from talweg.fitting.estimate import Estimate
from talweg.inference import critical_values
from talweg.inference.profiler import Ends, Profiler
from talweg.inference.regions import DIVERGED, ConfidenceRegion, Extent
from talweg.optimize import continuation

# Choices, in chi2: three standard deviations for a whole profile, and five as the most that other
# minima are sought within.
_SHOWN, _HIGHEST = 9.0, 25.0
# A choice: a profile's points in a gap, as a share of those in an extent.
_IN_GAPS = 0.2


class Profile(NamedTuple):
    """Δχ² at some values of one parameter."""

    values: Floats
    delta_chi2: Floats


def require_known(estimate: Estimate, name: Any, place: str) -> None:
    """Raise `InputError`, which begins with ``place``, unless the fit has this parameter."""
    if not isinstance(name, str) or name not in estimate.values:
        raise unknown_name(name, estimate.problem.setup.names, "parameter", place)


def require_free(estimate: Estimate, name: str, place: str) -> None:
    """Raise `InputError` unless the fit has this parameter, and it is neither fixed nor tied."""
    require_known(estimate, name, place)
    setup = estimate.problem.setup
    if name not in setup.free:
        role = (
            "fixed. Free it"
            if name in setup.fixed
            else "tied. Tie the other parameter to it instead, or use propagate"
        )
        raise InputError(f"{place}: {name} is {role}.")


def interval(estimate: Estimate, name: str, cl: float, search: bool = True) -> tuple[float, float]:
    """The profile likelihood interval: the least and the greatest value that are not excluded.

    A side without an end is a bound or infinite. For ``search`` see `ConfidenceRegion`.
    """
    problem = estimate.problem
    require_known(estimate, name, "interval")
    if name in problem.setup.fixed:
        return (estimate.values[name],) * 2
    require_free(estimate, name, "interval")
    if jumps := estimate.solution.jumps:
        return jumps.interval(name, cl) if jumps.decides(name) else interval(jumps.held, name, cl)
    value, error = estimate.values[name], estimate.released.errors[name]
    if error == 0 or estimate.variance == math.inf:
        return value - error, value + error

    def ends_at(delta_chi2: float) -> tuple[float, float]:
        if is_parabola(estimate):
            return value - error * math.sqrt(delta_chi2), value + error * math.sqrt(delta_chi2)
        extents = ConfidenceRegion(estimate, delta_chi2, search).extents(name)
        lows, highs = zip(*(each.limits for each in extents), strict=True)
        return min(lows), max(highs)

    return critical_values.ends(estimate, name, cl, ends_at)


def is_parabola(estimate: Estimate) -> bool:
    """Whether the cost is exactly quadratic: a linear model without bounds or constraints."""
    problem, (lower, upper, kinks) = estimate.problem, estimate.problem.bounds
    return problem.is_linear and not (
        np.isfinite([lower, upper]).any() or kinks.any() or problem.conditions
    )


def profile(estimate: Estimate, name: str, values: Floats | None, points: int) -> Profile:
    """The profile at given values, or at so many between its three-sigma ends."""
    require_free(estimate, name, "profile")
    profiler = Profiler(estimate, name)
    if not profiler.error:
        raise InputError(f"profile: the data fit exactly, so {name} has no uncertainty to scan.")
    if values is None:
        region = ConfidenceRegion(estimate, _SHOWN)
        values = _spread_over(region.extents(name), points)
        return Profile(values, region.profile(name, values))
    low, high = estimate.problem.bounds.of(profiler.j)
    if not ((values >= low) & (values <= high) & np.isfinite(values)).all():
        raise InputError(
            f"profile: the values of {name} must be finite and within its bounds ({low:g}, "
            f"{high:g})."
        )
    profiler.margin = math.inf  # the region knows better what is lower
    nearby = profiler.profile(values)[1]
    region = ConfidenceRegion(estimate, float(np.clip(nearby.max(), 1.0, _HIGHEST)))
    is_alone = len(region.modes) == 1 and not estimate.problem.is_analytic
    if is_alone and nearby.min() >= 0 and not region.seeds(region.modes[0]):
        return Profile(values, nearby)
    return Profile(values, region.profile(name, values))


def delta_chi2_at(estimate: Estimate, name: str, value: float) -> float:
    """The profile at one value, which is infinite outside the bounds and the model's domain."""
    require_free(estimate, name, "test")
    low, high = estimate.problem.bounds.of(estimate.problem.free.index(name))
    error = estimate.released.errors[name]
    if not (error and low <= value <= high):
        return 0.0 if value == estimate.values[name] else math.inf
    if estimate.variance == math.inf or is_parabola(estimate):
        return ((value - estimate.values[name]) / error) ** 2
    return float(profile(estimate, name, np.array([value], float), 1).delta_chi2[0])


def _spread_over(extents: list[Extent], count: int) -> Floats:
    """Values from the first end to the last: as many in each extent, and few between them."""
    spans = np.array([_shown(*each) for each in extents])
    lengths = spans[:, 1] - spans[:, 0]
    spans = spans[lengths <= DIVERGED * lengths[0]]
    cuts = np.unique(spans)
    shares = sum(np.interp(cuts, span, [0.0, 1.0]) for span in spans)
    shares = np.cumsum(np.maximum(np.diff(shares, prepend=0.0), _IN_GAPS * (len(spans) > 1)))
    return np.asarray(np.interp(np.linspace(shares[0], shares[-1], count), shares, cuts))


def _shown(profiler: Profiler, ends: Ends) -> Floats:
    """The parameter at both ends, with ten errors for a side that has none."""
    j = profiler.j
    far = np.clip(profiler.best[j] + np.array([-10, 10]) * profiler.error, *profiler.bounds.of(j))
    return np.where(np.equal(ends.outcomes, continuation.OPEN), far, ends.points[:, j])


def may_be_asymmetric(estimate: Estimate, name: str) -> bool:
    """A cheap test, one error out on each side, that spares most parameters a profile."""
    if (uneven := critical_values.may_be_uneven(estimate, name)) or is_parabola(estimate):
        return uneven
    if estimate.problem.conditions or not Profiler(estimate, name).is_parabolic(1.0, 1.08):
        return True
    return len(ConfidenceRegion(estimate, 1.0, search=False).modes_inside(name)) > 1
