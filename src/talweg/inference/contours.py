"""The boundary of the joint confidence region of two parameters.

The region is cut into slices along one parameter, and each slice is followed out from the floor of
the valley. Rays from the minimum would miss the ends of a valley that bends. Each minimum in the
region gives one strip of slices, and so does each far end of it that no strip has reached.
"""

import math
from typing import NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.errors import InputError, warn
from talweg.fitting.confidence import critical_value
from talweg.fitting.estimate import Estimate
from talweg.fitting.score import scattered
from talweg.inference.outlines import outline
from talweg.inference.profiler import Profiler
from talweg.inference.profiles import require_free
from talweg.inference.regions import ConfidenceRegion, Piece
from talweg.inference.scatter import estimated_ndf
from talweg.kernel import switch
from talweg.optimize import crossing


class _Strip(NamedTuple):
    """The slices along one valley, whose floor is followed from the minimum or from ``start``."""

    piece: Piece
    across: Piece
    start: Floats | None = None


def contour(estimate: Estimate, first: str, second: str, cl: float, count: int) -> Floats:
    """``count`` points around the region, anticlockwise, following any bound that cuts it."""
    for name in (first, second):
        require_free(estimate, name, "contour")
        if estimate.solution.jumps and name in estimate.solution.jumps.names:
            raise InputError(
                f"contour: {name} moves a jump of the model, so chi2 gives it no joint region. "
                "Use interval or sample."
            )
    if first == second:
        raise InputError(
            f"contour needs two different parameters. For {first} alone, use interval."
        )
    errors = estimate.released.errors
    if not errors[first] or not errors[second]:
        return np.tile([estimate.values[first], estimate.values[second]], (count, 1))
    if estimate.variance == math.inf:
        raise _open_region(first)
    delta_chi2 = critical_value(cl, 2, estimated_ndf(estimate.released, first, second))
    region = ConfidenceRegion(estimate, delta_chi2)
    strips, corners = list[_Strip](), []
    for along in region.profilers(first):
        across = region.beside(along, second)
        if across.height >= delta_chi2:  # under a sandwich each parameter has its own scale
            continue
        piece = region.piece(along)
        other = region.piece(across.on(piece.profiler.problem))
        for each in (region.widest(piece), region.widest(other)):
            if crossing.OPEN in each.outcomes:
                raise _open_region(each.profiler.name)
            # Only a valley that bends can turn back. The sandwich moves the boundary off the ends.
            if region.seeds(along) and not _is_rescaled(along):
                corners += [(len(strips), end[[along.j, across.j]], end) for end in each.ends]
        piece = piece._replace(profiler=piece.profiler.on(other.profiler.problem))
        strips.append(_Strip(piece, other))

    slices = _slices(strips, delta_chi2, count)
    for number, corner, end in corners:
        spans = np.ptp([each for _, each, _ in corners], axis=0)
        if not _reaches(slices, corner, spans):
            along = strips[number].piece.profiler
            piece = Piece(along, *along.reach(delta_chi2, end))
            if crossing.OPEN in piece.outcomes:
                raise _open_region(first)
            strips.append(_Strip(piece, strips[number].across, end))
            slices = _slices(strips, delta_chi2, count)
            if not _reaches(slices, corner, spans):
                message = (
                    f"The region of {first} and {second} has a branch that the contour misses."
                )
                warn(message)
    return outline(*slices, count)


def _is_rescaled(profiler: Profiler) -> bool:
    """Whether the covariance has another shape than the curvature of the cost."""
    return profiler.problem.sandwiched or bool(scattered(profiler.problem))


def _open_region(name: str) -> InputError:
    return InputError(
        f"contour: the region has no end along {name}. Give {name} bounds, or take a lower cl."
    )


def _slices(strips: list[_Strip], delta_chi2: float, count: int) -> tuple[Floats, Floats]:
    """The places of all slices, and for each strip and place its two ends, or NaN if it has none.

    A strip's places lie at equal angles of an ellipse. Its end is a point, or a slice if a bound
    cuts it.
    """
    grids = []
    for piece, *_ in strips:
        number = (count + piece.outcomes.count(crossing.CROSSED) + 1) // 2
        low, high = piece.ends[:, piece.profiler.j]
        grid = low + (high - low) * np.sin(np.linspace(0, math.pi / 2, number)) ** 2
        grids.append(np.append(grid[:-1].clip(low, high), high))
    places = np.sort(np.concatenate(grids))
    ends = np.full((len(strips), len(places), 2), np.nan)
    for strip, grid, found in zip(strips, grids, ends, strict=True):
        rows = (grid[0] <= places) & (places <= grid[-1])
        found[rows] = _across(strip, places[rows], delta_chi2)
    return places, ends


def _reaches(slices: tuple[Floats, Floats], point: Floats, spans: Floats) -> bool:
    """Whether a point lies in some strip, as far as the slices beside it can tell."""
    places, ends = slices
    near, slack = spans * 0.01, spans[1] * 3 * (len(ends) / len(places)) ** 2
    first, last = places.searchsorted([point[0] - near[0], point[0] + near[0]])
    if last == 0 or first == len(places):
        return False
    beside = ends[:, max(first - 1, 0) : last + 1]
    lower, upper = np.fmin.reduce(beside[..., 0], axis=1), np.fmax.reduce(beside[..., 1], axis=1)
    return bool(
        ((lower - near[1] - slack <= point[1]) & (point[1] <= upper + near[1] + slack)).any()
    )


def _across(strip: _Strip, places: Floats, delta_chi2: float) -> Floats:
    """Both ends of a strip's slice at each place."""
    (along, ends, outcomes), (across, tips, _), start = strip
    levels, unit, ceiling = along.levels(delta_chi2), along.unit, 1.05 * delta_chi2
    centres, values = along.lowest_floor(places, ceiling, ends, start)
    is_gap = values > along.levels(ceiling).target
    for row, end, outcome in zip((0, -1), ends, outcomes, strict=True):
        if outcome == crossing.CROSSED or is_gap[row]:
            centres[row], values[row], is_gap[row] = end, math.inf, False

    # With the first parameter held, the second has this variance, and drags the others so.
    matrix = along.estimate.spread.curvature_matrix
    given = matrix[across.j] - matrix[across.j, along.j] * along.tangent
    variance = given[across.j]
    tangent = given / variance if variance > 0 else np.zeros_like(given)
    width = math.sqrt(variance) if variance > 0 else across.error / math.sqrt(unit)
    # Where the curvature promises more than the whole region, such a stride could cross a hole.
    span = np.ptp(tips[:, across.j]) / math.sqrt(delta_chi2 * unit)
    stride = width if width < span or not span else 0.1 * span
    found, last = np.empty((len(places), 2)), np.empty(len(along.best))
    outcome = switch.run(
        along.solver.walkers.slices,
        along.solver.objective,
        centres,
        values,
        tangent,
        along.j,
        across.j,
        stride,
        levels,
        along.problem.box.copy(),
        along.solver.rule,
        found,
        last,
        along.solver.extra,
    )
    if outcome == crossing.OPEN:
        raise _open_region(across.name)
    across.require_success(outcome, last)
    if _is_rescaled(along):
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
    found[is_gap] = np.nan
    return found
