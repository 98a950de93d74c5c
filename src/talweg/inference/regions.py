"""The confidence region at one level, from which intervals, profiles and contours are read.

The region holds every point whose Δχ² is below the level. It is known by its extents: for each
local minimum inside and each parameter, the two points at which the profile reaches the level.
Each is found once for an estimate, and then kept.

A curved valley can turn back along one parameter while it goes on along another. So the ends of
each profile that is far from a parabola are seeds, from which the other profiles are continued.
"""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.errors import FitError
from talweg.fitting.acceptance import may_have_rivals
from talweg.fitting.estimate import Estimate
from talweg.fitting.minima import SAME_HEIGHT
from talweg.inference import modes
from talweg.inference.modes import Mode
from talweg.inference.profiler import Ends, LowerMinimumError, Profiler
from talweg.optimize import continuation
from talweg.starts.structure import may_have_kinks
lazy from talweg.inference.nominal import lower_branch

NOT_PARABOLIC = 2.0
"""A choice: the factor by which a profile must be off its parabola to be explored further."""
DIVERGED = 1e3
"""A choice: a minimum that is so many times as wide as the fit's own has run off to infinity."""
_JAGGED = 1.3  # a choice: `NOT_PARABOLIC` for a curve with a kink


class Extent(NamedTuple):
    """How far the region around one minimum reaches along one parameter."""

    profiler: Profiler
    ends: Ends

    @property
    def limits(self) -> list[float]:
        """The parameter at each end; on an open side, its bound or infinity."""
        bounds, j = self.profiler.bounds, self.profiler.j
        return [
            float(bounds[side][j] if outcome == continuation.OPEN else self.ends.points[side, j])
            for side, outcome in enumerate(self.ends.outcomes)
        ]


class ConfidenceRegion:
    """The points below a Δχ². Without ``search``, it knows only the minima that the fit met.

    A lower minimum that a search finds is warned of, and Δχ² counts from it. It is a
    `LowerMinimumError` without ``search``, and for a cost without data.
    """

    def __init__(self, estimate: Estimate, delta_chi2: float, search: bool = True) -> None:
        self.delta_chi2, self._profilers = delta_chi2, dict[tuple[int, str], Profiler]()
        is_searched = search and _is_worth_a_search(estimate, modes.search_level(delta_chi2))
        self.modes = modes.modes(estimate, delta_chi2 if is_searched else 0.0)
        self._lowest = lowest = modes.lowest(self.modes)
        # Beside a search, the profiles of a traced model are cheap enough for all to give seeds.
        self._is_thorough = is_searched and not estimate.problem.is_opaque
        if modes.is_local(self.modes) and not (search and modes.has_data(estimate)):
            raise LowerMinimumError(estimate.problem.free[0], lowest.problem, lowest.point)
        modes.warn_if_local(self.modes)

    def modes_inside(self, *names: str) -> list[Mode]:
        """Those below the level for each parameter, whose scales differ under a sandwich."""
        return [
            mode
            for mode in self.modes
            if not mode.height
            or all(self._profiler(mode, n).offset < self.delta_chi2 for n in names)
        ]

    def extents(self, name: str) -> list[Extent]:
        """Along one parameter, for each minimum inside."""
        return [self.widened(mode, self.extent(mode, name)) for mode in self.modes_inside(name)]

    def profile(self, name: str, values: Floats) -> Floats:
        """At each value, the least Δχ² that is reached from any minimum or seed."""
        # An opaque model is dear, so there the seeds get a try only near the region's boundary.
        above = 0.9 * self.delta_chi2 if self._lowest.problem.is_opaque else 0.0
        heights = [
            self._profiler(mode, name).profile(values, self.seeds(mode), above)[1]
            for mode in self.modes_inside(name)
        ]
        if self._lowest.problem.is_analytic:
            profiler = self._profiler(self.modes_inside(name)[0], name)
            for row, value in enumerate(values.tolist()):
                if found := lower_branch(profiler, value, heights[0][row]):
                    heights[0][row] = found[1]
        return np.maximum(np.min(heights, axis=0), 0.0)

    def extent(self, mode: Mode, name: str) -> Extent:
        """The ends of the profile that is followed from the minimum itself."""
        profiler, memo = self._profiler(mode, name), mode.estimate.memo
        key = "ends", name, self.delta_chi2, profiler.offset, profiler.scale, profiler.margin
        if key not in memo:
            memo[key] = profiler.ends(self.delta_chi2), profiler.problem
        ends, problem = memo[key]
        profiler.use(problem)
        for side in range(2) if self._is_own(mode) else ():
            profiler.require_success(ends.outcomes[side], ends.points[side])
        return Extent(profiler, ends)

    def widened(self, mode: Mode, extent: Extent) -> Extent:
        """An extent with its ends moved out as far as the profile goes from any seed."""
        profiler, j, seeds = extent.profiler, extent.profiler.j, self.seeds(mode)
        for end, outcome in zip(*extent.ends, strict=True) if profiler.problem.is_analytic else ():
            if outcome == continuation.FOUND and (
                lower := lower_branch(profiler, end[j], self.delta_chi2)
            ):
                seeds = [*seeds, lower[0]]
        if not seeds:
            return extent
        is_eager = self._is_thorough or profiler.problem.is_analytic
        points, outcomes = extent.ends.points.copy(), extent.ends.outcomes.copy()
        for seed in seeds:
            for side, sign in enumerate((-1, 1)):
                arm = abs(points[side, j] - profiler.best[j])
                lead = sign * (seed[j] - points[side, j])
                is_promising = lead > (-0.5 if is_eager else 0.01) * arm
                if outcomes[side] == continuation.OPEN or not is_promising:
                    continue
                bounds = profiler.bounds.copy()
                bounds[1 - side][j] = seed[j]
                found = profiler.ends_from(seed, self.delta_chi2, bounds)
                end, outcome = found.points[side], found.outcomes[side]
                if outcome == continuation.LOWER_MINIMUM:
                    if profiler.problem.is_accurate(end):
                        profiler.require_success(outcome, end)
                elif outcome == continuation.OPEN or sign * (end[j] - points[side, j]) > 0.01 * arm:
                    if self._is_own(mode) and not self._is_thorough:
                        profiler.require_success(outcome, end)
                    points[side], outcomes[side] = end, outcome
        return Extent(profiler, Ends(points, outcomes))

    def seeds(self, mode: Mode) -> list[Floats]:
        """Points far out in the region around a minimum: the ends of its non-parabolic profiles."""
        estimate, key = mode.estimate, ("seeds", self.delta_chi2, mode.height, self._is_thorough)
        if key not in estimate.memo:
            found: list[Floats] = []
            is_usable = self._is_own(mode) or estimate.solution.converged
            # A workspace has hundreds of mild nuisance parameters, each as dear as the interval.
            is_usable &= not estimate.problem.is_analytic
            for name in estimate.problem.free if is_usable and not estimate.solution.jumps else ():
                profiler = self._profiler(mode, name)
                room = self.delta_chi2 - profiler.offset
                if not (room > 0 and 0 < profiler.error < math.inf):
                    continue
                if self._is_thorough or not profiler.is_parabolic(room, NOT_PARABOLIC):
                    with suppress(FitError):
                        points = self.extent(mode, name).ends.points
                        found += filter(estimate.problem.is_accurate, points)
            estimate.memo[key] = found
        return estimate.memo[key]  # type: ignore[no-any-return]

    def _is_own(self, mode: Mode) -> bool:
        """Whether it is the user's fit and the lowest, so that a failed profile is an error."""
        return mode is self.modes[0] and mode.estimate is self._lowest

    def _profiler(self, mode: Mode, name: str) -> Profiler:
        """The profiler whose Δχ² counts from the lowest minimum, on the scale of that."""
        if (key := (id(mode), name)) not in self._profilers:
            alone = len(self.modes) == 1
            self._profilers[key] = (
                Profiler(mode.estimate, name) if alone else self._among_modes(mode, name)
            )
        return self._profilers[key]

    def _among_modes(self, mode: Mode, name: str) -> Profiler:
        """A new profiler for one of several minima."""
        with np.errstate(all="ignore"):  # a descent that diverged has errors that overflow
            profiler, lowest = Profiler(mode.estimate, name), Profiler(self._lowest, name)
        profiler.scale, profiler.offset = lowest.scale, mode.height / lowest.scale
        profiler.error = profiler.error if 0 < profiler.error < math.inf else lowest.error
        # A lower point is no news if a diverged descent is lower, or each mode has its own weights.
        is_undercut = min(each.height for each in self.modes) < -SAME_HEIGHT * profiler.scale
        if is_undercut or not self._is_own(mode) or len(profiler.best) > len(profiler.tangent):
            profiler.margin = math.inf
        return profiler


def _is_worth_a_search(estimate: Estimate, level: float) -> bool:
    if any(part.size and not part.observations for part in estimate.problem.parts):
        return False  # a search reads the data, which those of a global fit do not show it
    if ("rivals", level) not in estimate.memo:
        found = may_have_rivals(estimate, level) or _is_jagged(estimate, level)
        estimate.memo["rivals", level] = found
    return bool(estimate.memo["rivals", level])


def _is_jagged(estimate: Estimate, delta_chi2: float) -> bool:
    """Whether a kink in a curve bends the cost, which then has a minimum between any two points."""
    problem = estimate.problem
    if problem.is_opaque or problem.is_linear or not may_have_kinks(problem):
        return False
    profilers = (Profiler(estimate, name) for name in problem.free)
    return any(part.points for part in problem.parts) and any(
        0 < each.error < math.inf and not each.is_parabolic(delta_chi2, _JAGGED)
        for each in profilers
    )
