"""The boundary of the joint confidence region of two parameters.

The region is cut into slices along one parameter, and each slice is followed out from the floor of
the valley. Rays from the minimum would miss the ends of a valley that bends.
"""

import math
import warnings

import numpy as np

from talweg.arrays import Floats
from talweg.errors import FitWarning, InputError
from talweg.inference.confidence import rise
from talweg.inference.estimate import Estimate
from talweg.inference.profiles import require_free
from talweg.inference.scatter import estimated_ndf
from talweg.inference.valleys import Valley, accurate_ends
from talweg.kernel import switch
from talweg.optimize import crossing


def contour(estimate: Estimate, first: str, second: str, cl: float, count: int) -> Floats:
    """``count`` points around the region, anticlockwise, following any bound that cuts it."""
    for name in (first, second):
        require_free(estimate, name, "contour")
    if first == second:
        raise InputError(
            f"contour needs two different parameters. For {first} alone, use interval."
        )
    estimate = estimate.released
    if not estimate.errors[first] or not estimate.errors[second]:
        return np.tile([estimate.values[first], estimate.values[second]], (count, 1))
    if estimate.variance == math.inf:
        raise _open_region(first)
    delta_chi2 = rise(cl, 2, estimated_ndf(estimate, first, second))
    valleys, extents = list[Valley](), []
    for name in (first, second):
        valley, ends, outcomes = accurate_ends(
            Valley(estimate, name, valleys[0].problem if valleys else None), delta_chi2
        )
        if crossing.OPEN in outcomes:
            raise _open_region(name)
        valleys.append(valley)
        extents.append((ends, outcomes))
    valleys[0] = Valley(estimate, first, valleys[1].problem)

    # A valley that turns back on itself along one parameter is whole along the other.
    attempts = []
    for along, across in ((0, 1), (1, 0)):
        points = _sliced(valleys[along], valleys[across], *extents[along], delta_chi2, count)
        points = points[::-1, ::-1] if along else points
        corners = np.concatenate([ends[:, [valleys[0].j, valleys[1].j]] for ends, _ in extents])
        spans = np.ptp(corners, axis=0)
        gaps = np.linalg.norm((corners[:, None] - points) / spans, axis=2).min(axis=1)
        attempts.append((gaps.max(), points))
        if gaps.max() < 10 / count:
            break
    gap, points = min(attempts, key=lambda attempt: attempt[0])
    if gap > max(30 / count, 0.2):
        message = f"The region of {first} and {second} has branches, and the contour may miss one."
        warnings.warn(message, FitWarning, stacklevel=3)
    return np.ascontiguousarray(points)


def _open_region(name: str) -> InputError:
    return InputError(
        f"contour: the region has no end along {name}. Give {name} bounds, or take a lower cl."
    )


def _sliced(
    along: Valley, across: Valley, ends: Floats, outcomes: list[int], delta_chi2: float, count: int
) -> Floats:
    """Slices at equal angles of an ellipse. An end is a point, or a slice if a bound cuts it."""
    pointed = [outcome == crossing.CROSSED for outcome in outcomes]
    number = (count + sum(pointed) + 1) // 2
    low, high = ends[:, along.j]
    places = np.clip(
        low + (high - low) * np.sin(np.linspace(0, math.pi / 2, number)) ** 2, low, high
    )
    centres, values = along.floor(places)
    levels, unit = along.levels(delta_chi2), along.unit
    for row, end, is_point in zip((0, -1), ends, pointed, strict=True):
        if is_point or not np.isfinite(values[row]):
            centres[row], values[row] = end, math.inf
    astray = np.flatnonzero(values[1:-1] > levels.target + 0.05 * delta_chi2 * unit)
    if astray.size:
        along.require_success(crossing.LOST, centres[1 + astray[0]])

    # With the first parameter held, the second has this variance, and drags the others so.
    matrix = along.estimate.spread.curvature_matrix
    given = matrix[across.j] - matrix[across.j, along.j] * along.tangent
    variance = given[across.j]
    tangent = given / variance if variance > 0 else np.zeros_like(given)
    width = math.sqrt(variance) if variance > 0 else across.error / math.sqrt(unit)
    found, last = np.empty((number, 2)), np.empty(len(along.best))
    outcome = switch.run(
        along.walkers.slices,
        along.objective,
        centres,
        values,
        tangent,
        along.j,
        across.j,
        width,
        levels,
        along.problem.box.copy(),
        along.rule,
        found,
        last,
        along.extra,
    )
    if outcome == crossing.OPEN:
        raise _open_region(across.name)
    across.require_success(outcome, last)
    if any(term.sandwich for term in along.problem.terms):
        # The cost's own region has the shape of its curvature. Shear and stretch it to the
        # covariance.
        spread, middle = along.estimate.spread.matrix, centres[:, [across.j]]
        slope = spread[across.j, along.j] / spread[along.j, along.j]
        stretch = (
            math.sqrt((spread[across.j, across.j] - slope * spread[across.j, along.j]) / unit)
            / width
        )
        shear = (slope - along.tangent[across.j]) * (places[:, None] - along.best[along.j])
        found = np.clip(
            middle + stretch * (found - middle) + shear, *along.problem.box[:2, across.j]
        )

    lower = np.column_stack([places, found[:, 0]])
    upper = np.column_stack([places, found[:, 1]])[pointed[0] : number - pointed[1]]
    if len(lower) + len(upper) > count:  # an odd count: drop a point where they lie densest
        upper = np.delete(upper, 1, axis=0)
    return np.concatenate([lower, upper[::-1]])
