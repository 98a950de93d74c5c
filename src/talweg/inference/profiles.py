"""Profile likelihoods: the cost minimised over all other parameters, and its intervals."""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.errors import FitError, InputError, unknown_name
from talweg.inference.confidence import rise
from talweg.inference.estimate import Estimate
from talweg.inference.scatter import estimated_ndf
from talweg.inference.staleness import require_unchanged
from talweg.inference.valleys import Valley, accurate_ends
from talweg.optimize import crossing
from talweg.optimize import levenberg_marquardt as lm

# A choice: the factor by which a valley must be off its parabola to be searched for branches.
_WILD = 2.0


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


def interval(estimate: Estimate, name: str, cl: float) -> tuple[float, float]:
    """The values at which the profile reaches the level. A bound ends it, and nothing else may."""
    problem = estimate.problem
    if name in problem.setup.fixed:
        return (estimate.values[name],) * 2
    if name in problem.setup.tied:
        return _tied_interval(estimate, name, cl)
    require_free(estimate, name, "interval")
    value, error = estimate.values[name], estimate.released.errors[name]
    if error == 0 or estimate.variance == math.inf:
        return value - error, value + error
    delta_chi2 = rise(cl, 1, estimated_ndf(estimate, name))
    if is_parabola(estimate):
        return value - error * math.sqrt(delta_chi2), value + error * math.sqrt(delta_chi2)
    valley, points, outcomes = accurate_ends(Valley(estimate, name), delta_chi2)
    _widen(valley, points, outcomes, delta_chi2)
    low, high = (
        float(problem.box[side, valley.j] if outcome == crossing.OPEN else points[side, valley.j])
        for side, outcome in enumerate(outcomes)
    )
    return low, high


def _widen(valley: Valley, points: Floats, outcomes: list[int], delta_chi2: float) -> None:
    """Move the ends out to whatever the other parameters' profiles show to be inside.

    A valley can turn back along one parameter, and a walk along it then stays in one branch.
    """
    j, box = valley.j, valley.problem.box
    for inside in _far_insides(valley.estimate, delta_chi2):
        others = np.arange(box.shape[1]) != j
        on_wall = (inside[: len(others)] == box[:2])[:, others].any()  # and so with room to move
        for side, sign in enumerate((-1, 1)):
            margin = 0.01 * abs(points[side, j] - valley.best[j])
            beyond = sign * (inside[j] - points[side, j]) > margin
            if (beyond or on_wall) and outcomes[side] != crossing.OPEN:
                end, outcome = valley.end_beyond(inside, side, delta_chi2)
                if outcome == crossing.LOST and beyond:
                    valley.require_success(outcome, end)
                is_further = outcome == crossing.OPEN or sign * (end[j] - points[side, j]) > margin
                if is_further and outcome < crossing.DEEPER:
                    points[side], outcomes[side] = end, outcome


def _far_insides(estimate: Estimate, delta_chi2: float) -> list[Floats]:
    """The ends of those profiles that are far from a parabola."""
    if delta_chi2 not in estimate.far_insides:
        found: list[Floats] = []
        for name in estimate.problem.free:
            valley = Valley(estimate, name)
            if 0 < valley.error < math.inf and valley.bends(delta_chi2, _WILD):
                with suppress(FitError):
                    ends = valley.ends(delta_chi2)[0]
                    found += filter(valley.problem.is_accurate, ends)
        estimate.far_insides[delta_chi2] = found
    return estimate.far_insides[delta_chi2]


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
    box = estimate.problem.box
    bent = np.isfinite(box[:2]).any() or box[lm.KINK].any() or estimate.problem.conditions
    return estimate.problem.is_linear and not bent


def profile(estimate: Estimate, name: str, values: Floats | None, points: int) -> Profile:
    """The profile at given values, or at so many between its three-sigma ends."""
    require_free(estimate, name, "profile")
    valley = Valley(estimate, name)
    if not valley.error:
        raise InputError(f"profile: the data fit exactly, so {name} has no uncertainty to scan.")
    low, high = estimate.problem.box[:2, valley.j]
    ends = np.empty((0, 0))
    if values is None:
        valley, ends, outcomes = accurate_ends(valley, 9.0)
        limits = [
            np.clip(valley.best[valley.j] + sign * 10 * valley.error, low, high)
            if outcome == crossing.OPEN
            else end[valley.j]
            for sign, end, outcome in zip((-1, 1), ends, outcomes, strict=True)
        ]
        values = np.linspace(limits[0], limits[1], points)
    elif not ((values >= low) & (values <= high) & np.isfinite(values)).all():
        raise InputError(
            f"profile: the values of {name} must be finite and within its bounds ({low:g}, "
            f"{high:g})."
        )
    found, costs = valley.floor(values)
    for row in (np.argmin(values), np.argmax(values)):
        if np.isfinite(costs[row]) and not valley.problem.is_accurate(found[row]):
            valley = valley.suited_to(found[row])
            found, costs = valley.floor(values)
    for start in ends:
        # Between its ends the profile is below 9, so the walk has lost its valley on the way.
        lost = np.flatnonzero(costs > valley.levels(9.5).target)
        if lost.size:
            costs[lost] = np.minimum(costs[lost], valley.floor(values[lost], start)[1])
    return Profile(values, (costs - valley.base) / valley.unit)


def may_be_lopsided(estimate: Estimate, name: str) -> bool:
    """The cost one error out on each side clears most parameters without a profile."""
    return bool(estimate.problem.conditions) or Valley(estimate, name).bends(1.0, 1.08)
