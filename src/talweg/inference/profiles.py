"""Profile likelihoods: the cost minimised over all other parameters, and its intervals."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.errors import InputError, unknown_name
from talweg.fitting.estimate import Estimate
from talweg.inference import critical_values
from talweg.inference.profiler import Profiler
from talweg.inference.regions import VAST, ConfidenceRegion, Piece
from talweg.inference.staleness import require_unchanged
from talweg.optimize import crossing
from talweg.optimize import levenberg_marquardt as lm

# Choices, in chi2: three standard deviations for a whole profile, and five as the most that other
# minima are sought within.
_SHOWN, _HIGHEST = 9.0, 25.0
# A choice: a profile's points in a gap, as a share of those in a piece.
_IN_GAPS = 0.2


class Profile(NamedTuple):
    """The rise in chi2 at some values of one parameter."""

    values: Floats
    delta_chi2: Floats


def require_free(estimate: Estimate, name: str, place: str) -> None:
    setup = estimate.problem.setup
    if name not in setup.names:
        raise unknown_name(name, setup.names, "parameter", place)
    if name not in setup.free:
        role = (
            "fixed. Free it"
            if name in setup.fixed
            else "tied. Tie the other parameter to it instead, or use propagate"
        )
        raise InputError(f"{place}: {name} is {role}.")


def interval(estimate: Estimate, name: str, cl: float, search: bool = True) -> tuple[float, float]:
    """From the least to the greatest value that the profile does not exclude, across any gaps.

    A bound ends it, and nothing else may. For ``search`` see `ConfidenceRegion`.
    """
    problem = estimate.problem
    if name not in problem.setup.names:
        raise unknown_name(name, problem.setup.names, "parameter", "interval")
    if name in problem.setup.fixed:
        return (estimate.values[name],) * 2
    if name in problem.setup.tied:
        return _tied_interval(estimate, name, cl)
    require_free(estimate, name, "interval")
    if jumps := estimate.solution.jumps:
        return jumps.interval(name, cl) if jumps.decides(name) else interval(jumps.held, name, cl)
    value, error = estimate.values[name], estimate.released.errors[name]
    if error == 0 or estimate.variance == math.inf:
        return value - error, value + error

    def ends_at(delta_chi2: float) -> tuple[float, float]:
        if is_parabola(estimate):
            return value - error * math.sqrt(delta_chi2), value + error * math.sqrt(delta_chi2)
        pieces = ConfidenceRegion(estimate, delta_chi2, search).pieces(name)
        lows, highs = zip(*(each.limits for each in pieces), strict=True)
        return min(lows), max(highs)

    return critical_values.ends(estimate, name, cl, ends_at)


def _tied_interval(estimate: Estimate, name: str, cl: float) -> tuple[float, float]:
    """A function of one free parameter takes its interval along."""
    setup = require_unchanged(estimate).problem.setup
    sources = [setup.free[j] for j in np.flatnonzero(estimate.gradients[setup.names.index(name)])]
    if len(sources) != 1:
        require_free(estimate, name, "interval")
    low, high = interval(estimate, sources[0], cl)
    places = np.linspace(low, high, 1001) if math.isfinite(high - low) else (low, high)
    images = [setup.completed({**estimate.values, sources[0]: place})[name] for place in places]
    jumps = abs(np.diff(images)) >= np.ptp(images)  # from one extreme to the other: a pole
    if len(images) > 2 and (jumps & (np.multiply(images[1:], images[:-1]) < 0)).any():
        return -math.inf, math.inf
    return float(np.min(images)), float(np.max(images))


def is_parabola(estimate: Estimate) -> bool:
    problem, box = estimate.problem, estimate.problem.box
    return problem.is_linear and not (
        np.isfinite(box[:2]).any() or box[lm.KINK].any() or problem.conditions
    )


def profile(estimate: Estimate, name: str, values: Floats | None, points: int) -> Profile:
    """The profile at given values, or at so many between its three-sigma ends."""
    require_free(estimate, name, "profile")
    profiler = Profiler(estimate, name)
    if not profiler.error:
        raise InputError(f"profile: the data fit exactly, so {name} has no uncertainty to scan.")
    if values is None:
        region = ConfidenceRegion(estimate, _SHOWN)
        pieces = region.pieces(name)
        values = _spread_over(pieces, points)
        return Profile(values, _lowest_rises(region, [each.profiler for each in pieces], values))
    low, high = estimate.problem.box[:2, profiler.j]
    if not ((values >= low) & (values <= high) & np.isfinite(values)).all():
        raise InputError(
            f"profile: the values of {name} must be finite and within its bounds ({low:g}, "
            f"{high:g})."
        )
    profiler.deepest = -math.inf  # the region knows better what is lower
    nearby = _rises(profiler, values)
    region = ConfidenceRegion(estimate, float(np.clip(nearby.max(), 1.0, _HIGHEST)))
    profilers = region.profilers(name)
    if len(region.branches) == 1 and nearby.min() >= 0 and not region.seeds(profilers[0]):
        return Profile(values, nearby)
    return Profile(values, _lowest_rises(region, profilers, values))


def rise_at(estimate: Estimate, name: str, value: float) -> float:
    """The rise in chi2 from the lowest minimum to the lowest point with ``name`` at ``value``.

    It is the least over all branches, and on the scale of `interval`: a value is inside the
    confidence region if this is below ``rise(cl, 1, ndf)``. It is infinite outside the bounds and
    where the cost is. Like `interval`, it can raise `LowerMinimumError`.
    """
    require_free(estimate, name, "test")
    j, error = estimate.problem.free.index(name), estimate.released.errors[name]
    if not estimate.problem.box[lm.LOWER, j] <= value <= estimate.problem.box[lm.UPPER, j]:
        return math.inf
    if not error:
        return 0.0 if value == estimate.values[name] else math.inf
    if estimate.variance == math.inf or is_parabola(estimate):
        return ((value - estimate.values[name]) / error) ** 2
    return float(profile(estimate, name, np.array([value], float), 1).delta_chi2[0])


def _lowest_rises(region: ConfidenceRegion, profilers: list[Profiler], values: Floats) -> Floats:
    # An opaque model is dear, so there the seeds get a try only near the region's boundary.
    above = 0.9 * region.delta_chi2 if profilers[0].problem.is_opaque else 0.0
    rises = np.min([_rises(each, values, region.seeds(each), above) for each in profilers], axis=0)
    return np.maximum(rises, 0.0)  # type: ignore[no-any-return]


def _rises(
    profiler: Profiler, values: Floats, seeds: Sequence[Floats] = (), above: float = 0.0
) -> Floats:
    """Along one branch, with walks from its seeds too wherever the rise is ``above`` so much."""
    outermost = [np.argmin(values), np.argmax(values)]
    steps = np.linspace(profiler.best[profiler.j], values[outermost], 4)[1:-1]
    places = np.concatenate([values, np.unique(steps)])  # one leap could leave the valley
    found, costs = profiler.lowest_floor(places, above, seeds)
    for row in (*outermost, np.argmin(costs)):
        if np.isfinite(costs[row]) and not profiler.problem.is_accurate(found[row]):
            profiler = profiler.suited_to(found[row])
            found, costs = profiler.lowest_floor(places, above, seeds)
    return profiler.rises(costs[: len(values)])


def _spread_over(pieces: list[Piece], count: int) -> Floats:
    """Values from the first end to the last: as many in each piece, and few between them."""
    spans = np.array([_shown(each) for each in pieces])
    lengths = spans[:, 1] - spans[:, 0]
    spans = spans[lengths <= VAST * lengths[0]]
    cuts = np.unique(spans)
    shares = sum(np.interp(cuts, span, [0.0, 1.0]) for span in spans)
    shares = np.cumsum(np.maximum(np.diff(shares, prepend=0.0), _IN_GAPS * (len(spans) > 1)))
    return np.asarray(np.interp(np.linspace(shares[0], shares[-1], count), shares, cuts))


def _shown(piece: Piece) -> Floats:
    """Its ends, with ten errors for a side that has none."""
    profiler = piece.profiler
    far = profiler.best[profiler.j] + np.array([-10, 10]) * profiler.error
    far = far.clip(*profiler.problem.box[:2, profiler.j])
    is_open = np.equal(piece.outcomes, crossing.OPEN)
    return np.where(is_open, far, piece.ends[:, profiler.j])


def may_be_lopsided(estimate: Estimate, name: str) -> bool:
    """The cost one error out on each side clears most parameters without a profile."""
    if (uneven := critical_values.may_be_uneven(estimate, name)) or is_parabola(estimate):
        return uneven
    if estimate.problem.conditions or Profiler(estimate, name).bends(1.0, 1.08):
        return True
    return len(ConfidenceRegion(estimate, 1.0, search=False).profilers(name)) > 1
