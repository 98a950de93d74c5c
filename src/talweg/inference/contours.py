"""The boundary of the joint confidence region of two parameters.

The region is cut into slices along the first parameter. Each slice runs from the constrained
minimum there to the two roots along the second. Rays from the minimum would miss the ends of a
curved valley. Each minimum in the region gives one strip of slices, and so does each end of an
extent that no strip has reached.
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
from talweg.inference.regions import ConfidenceRegion, Extent
from talweg.inference.scatter import estimated_ndf
from talweg.optimize import continuation
from talweg.problem.dependence import free_sizes


class _Strip(NamedTuple):
    """The slices along one profile, which is followed from the minimum or from ``start``."""

    along: Extent
    across: Profiler
    start: Floats | None = None


def contour(estimate: Estimate, first: str, second: str, cl: float, count: int) -> Floats:
    """Points (count, 2) around the region, anticlockwise, following any bound that cuts it."""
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
    sizes = free_sizes(estimate.problem.setup)
    if second in sizes and first not in sizes:  # the profile of any other parameter holds them
        return contour(estimate, second, first, cl, count)[::-1, ::-1]
    errors = estimate.released.errors
    if not errors[first] or not errors[second]:
        return np.tile([estimate.values[first], estimate.values[second]], (count, 1))
    if estimate.variance == math.inf:
        raise _open_region(first)
    delta_chi2 = critical_value(cl, 2, estimated_ndf(estimate.released, first, second))
    region = ConfidenceRegion(estimate, delta_chi2)
    strips, corners = list[_Strip](), []
    for mode in region.modes_inside(first, second):
        along, across = region.extent(mode, first), region.extent(mode, second)
        along.profiler.refine(across.ends.points)
        for each in (_closed(region.widened(mode, extent)) for extent in (along, across)):
            # Only a curved valley can turn back. A sandwich moves the boundary off the ends.
            if region.seeds(mode) and not _is_rescaled(along.profiler):
                corners += [(len(strips), end) for end in each.ends.points]
        strips.append(_Strip(along, across.profiler))

    slices = _slices(strips, delta_chi2, count)
    plane = [estimate.problem.free.index(name) for name in (first, second)]
    for number, end in corners:
        spans = np.ptp([each[plane] for _, each in corners], axis=0)
        if not _reaches(slices, end[plane], spans):
            profiler = strips[number].along.profiler
            along = _closed(Extent(profiler, profiler.ends_from(end, delta_chi2)))
            strips.append(_Strip(along, strips[number].across, end))
            slices = _slices(strips, delta_chi2, count)
            if not _reaches(slices, end[plane], spans):
                warn(f"The region of {first} and {second} has a branch that the contour misses.")
    return outline(*slices, count)


def _is_rescaled(profiler: Profiler) -> bool:
    """Whether the covariance has another shape than the curvature of the cost."""
    return profiler.problem.sandwiched or bool(scattered(profiler.problem))


def _closed(extent: Extent) -> Extent:
    if continuation.OPEN in extent.ends.outcomes:
        raise _open_region(extent.profiler.name)
    return extent


def _open_region(name: str) -> InputError:
    return InputError(
        f"contour: the region has no end along {name}. Give {name} bounds, or take a lower cl."
    )


def _slices(strips: list[_Strip], delta_chi2: float, count: int) -> tuple[Floats, Floats]:
    """The places (n,) of all slices, and their ends (strips, n, 2), NaN where a strip has none.

    A strip's places lie at equal angles of an ellipse. Its end is a point, or a slice if a bound
    cuts it.
    """
    grids = []
    for (profiler, (points, outcomes)), *_ in strips:
        number = (count + outcomes.count(continuation.FOUND) + 1) // 2
        low, high = points[:, profiler.j]
        grid = low + (high - low) * np.sin(np.arange(number) * (math.pi / 2 / (number - 1))) ** 2
        grid[-1] = high
        grids.append(np.minimum(grid, high))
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
    """Both ends (n, 2) of a strip's slice at each place."""
    (along, ends), across, start = strip
    i, j, ceiling = along.j, across.j, 1.05 * delta_chi2
    centres, heights = along.scan(places, start, ends.points, ceiling)
    is_gap = heights > ceiling
    for row, end, outcome in zip((0, -1), *ends, strict=True):
        if outcome == continuation.FOUND or is_gap[row]:
            centres[row], heights[row], is_gap[row] = end, math.inf, False

    # With the first parameter held, the second has this error, and the others follow it so.
    matrix = along.estimate.free_covariance.curvature_matrix
    given = matrix[j] - matrix[j, i] * along.tangent
    tangent = given / given[j] if given[j] > 0 else np.zeros_like(given)
    error = math.sqrt(given[j] * along.scale) if given[j] > 0 else across.error
    points, outcomes = along.roots(j, tangent, error, centres, heights.tolist(), delta_chi2)
    worst = divmod(int(outcomes.argmax()), 2)
    if outcomes[worst] == continuation.OPEN:
        raise _open_region(across.name)
    across.require_success(outcomes[worst], points[worst])
    found = points[:, :, j]
    if _is_rescaled(along):
        # The cost's region has the shape of its curvature. Shear and stretch it to the covariance.
        covariance, middle = along.estimate.free_covariance.matrix, centres[:, [j]]
        slope = covariance[j, i] / covariance[i, i]
        stretch = math.sqrt(covariance[j, j] - slope * covariance[j, i]) / error
        shear = (slope - along.tangent[j]) * (places[:, None] - along.best[i])
        found = np.clip(middle + stretch * (found - middle) + shear, *along.bounds.of(j))
    found[is_gap] = np.nan
    return found
