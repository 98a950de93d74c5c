"""The confidence region at one level, from which intervals, profiles and contours are read.

The region holds every point at which chi2 is less than so much above its lowest minimum. It is
known through points inside it, from which walks go out to its boundary: each local minimum below
the level, and the far ends of the profiles that bend, since a valley can turn back along one
parameter while it goes on along another.
"""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.costs.curve import Curve
from talweg.errors import FitError
from talweg.fitting.acceptance import may_have_rivals
from talweg.fitting.estimate import Estimate
from talweg.fitting.minima import SAME_HEIGHT
from talweg.inference.branches import (
    Branch,
    branches,
    has_data,
    is_local,
    lowest,
    rounded_up,
    warn_if_local,
)
from talweg.inference.profiler import LowerMinimumError, Profiler, accurate_ends
from talweg.optimize import crossing
from talweg.starts.structure import may_have_kinks

WILD = 2.0
"""A choice: the factor by which a valley must be off its parabola to be followed further."""
VAST = 1e3
"""A choice: what is so many times as wide as the fit's own minimum has run off to infinity."""
_JAGGED = 1.3  # a choice: as `WILD`, for a curve with a kink to be searched


class Piece(NamedTuple):
    """How far the region around one minimum reaches along one parameter."""

    profiler: Profiler
    ends: Floats
    """The point at each end."""
    outcomes: list[int]
    """How the walk to each end finished; see `crossing`."""

    @property
    def limits(self) -> list[float]:
        """The parameter at each end, which is its bound or infinite where the walk never rose."""
        box, j = self.profiler.problem.box, self.profiler.j
        return [
            float(box[side, j] if outcome == crossing.OPEN else self.ends[side, j])
            for side, outcome in enumerate(self.outcomes)
        ]


class ConfidenceRegion:
    """Without ``search``, it takes in only the minima that the fit came upon.

    A search's lower minimum is warned of, and levels count from it. It is a `LowerMinimumError`
    without ``search``, and for a cost without data, where it need not be another fit at all.
    """

    def __init__(self, estimate: Estimate, delta_chi2: float, search: bool = True) -> None:
        self.delta_chi2 = delta_chi2
        is_searched = search and _is_worth_a_search(estimate, rounded_up(delta_chi2))
        self.branches = branches(estimate, delta_chi2 if is_searched else 0.0)
        self.is_intricate = is_searched and not estimate.problem.is_opaque
        """Whether every profile gives seeds. Beside a search, walks on a kernel are cheap."""
        self.lowest = lowest(self.branches)
        if is_local(self.branches) and not (search and has_data(estimate)):
            raise LowerMinimumError(
                estimate.problem.free[0], self.lowest.problem, self.lowest.point
            )
        warn_if_local(self.branches)

    def profilers(self, name: str) -> list[Profiler]:
        """Along one parameter, from each minimum inside."""
        every = (self._valley(branch, name) for branch in self.branches)
        return [profiler for profiler in every if profiler.height < self.delta_chi2]

    def beside(self, profiler: Profiler, name: str) -> Profiler:
        """Along another parameter, from the same minimum."""
        return self._valley(self._branch_of(profiler), name)

    def _branch_of(self, profiler: Profiler) -> Branch:
        return next(each for each in self.branches if each.estimate.point is profiler.best)

    def _valley(self, branch: Branch, name: str) -> Profiler:
        if len(self.branches) == 1:
            return Profiler(branch.estimate, name)
        with np.errstate(all="ignore"):  # the end of a runaway has errors that overflow
            profiler, lowest = Profiler(branch.estimate, name), Profiler(self.lowest, name)
        profiler.unit, profiler.height = lowest.unit, branch.height / lowest.unit
        profiler.error = profiler.error if 0 < profiler.error < math.inf else lowest.error
        profiler.is_sure = branch is self.branches[0] and branch.estimate is self.lowest
        # A lower point is no news if a runaway is lower, or if each minimum has its own weights.
        below = min(each.height for each in self.branches) < -SAME_HEIGHT * profiler.unit
        if below or not profiler.is_sure or profiler.problem.inputs > len(profiler.tangent):
            profiler.deepest = -math.inf
        return profiler

    def pieces(self, name: str) -> list[Piece]:
        """For each minimum inside, the furthest ends that any walk around it comes to."""
        return [self.widest(self.piece(profiler)) for profiler in self.profilers(name)]

    def piece(self, profiler: Profiler) -> Piece:
        """The ends of the walks from the minimum itself."""
        profiler, ends, outcomes = accurate_ends(profiler, self.delta_chi2)
        if not profiler.is_sure:
            # Where a descent has run off toward infinity, only rounding ends a walk further out.
            best, far = self.lowest.values[profiler.name], VAST * self.lowest.errors[profiler.name]
            side = int(profiler.best[profiler.j] > best)
            if abs(profiler.best[profiler.j] - best) > far and profiler.error > far > 0:
                outcomes[side] = crossing.OPEN
        return Piece(profiler, ends, outcomes)

    def widest(self, piece: Piece) -> Piece:
        """With its ends moved out by walks from those seeds that lie beyond them or on a bound."""
        profiler, ends, outcomes = piece.profiler, piece.ends.copy(), piece.outcomes.copy()
        j, box = profiler.j, profiler.problem.box
        for seed in self.seeds(profiler):
            on_bound = np.delete(seed[: box.shape[1]] == box[:2], j, axis=1).any()
            for side, sign in enumerate((-1, 1)):
                margin = 0.01 * abs(ends[side, j] - profiler.best[j])
                beyond = sign * (seed[j] - ends[side, j]) > margin
                is_near = self.is_intricate and sign * (seed[j] - ends[side, j]) > -50 * margin
                if outcomes[side] == crossing.OPEN or not (beyond or on_bound or is_near):
                    continue
                end, outcome = profiler.end_beyond(seed, side, self.delta_chi2)
                if (
                    outcome == crossing.LOST
                    and beyond
                    and profiler.is_sure
                    and not self.is_intricate
                ):
                    profiler.require_success(outcome, end)
                is_further = sign * (end[j] - ends[side, j]) > margin
                if outcome == crossing.OPEN or (is_further and outcome != crossing.DEEPER):
                    ends[side], outcomes[side] = end, outcome
        return Piece(profiler, ends, outcomes)

    def seeds(self, around: Profiler) -> list[Floats]:
        """Points far out in the region around a valley's minimum: the ends of the bent profiles."""
        branch = self._branch_of(around)
        memo = branch.estimate.memo
        key = ("seeds", self.delta_chi2, branch.height, self.is_intricate)
        if key not in memo:
            found: list[Floats] = []
            is_runaway = not (around.is_sure or branch.estimate.solution.converged)
            for name in (
                () if is_runaway or branch.estimate.solution.jumps else branch.estimate.problem.free
            ):
                profiler = self._valley(branch, name)
                room = self.delta_chi2 - profiler.height
                is_open = room > 0 and 0 < profiler.error < math.inf
                if is_open and (self.is_intricate or profiler.bends(room, WILD)):
                    with suppress(FitError):
                        found += filter(
                            profiler.problem.is_accurate, profiler.ends(self.delta_chi2)[0]
                        )
            memo[key] = found
        return memo[key]  # type: ignore[no-any-return]


def _is_worth_a_search(estimate: Estimate, delta_chi2: float) -> bool:
    key = ("rivals", delta_chi2)
    if key not in estimate.memo:
        estimate.memo[key] = may_have_rivals(estimate, delta_chi2) or _is_jagged(
            estimate, delta_chi2
        )
    return bool(estimate.memo[key])


def _is_jagged(estimate: Estimate, delta_chi2: float) -> bool:
    """Whether a kink in a curve bends the cost, which then has a minimum between any two points."""
    problem = estimate.problem
    if problem.is_opaque or problem.is_linear or not may_have_kinks(problem):
        return False
    profilers = (Profiler(estimate, name) for name in problem.free)
    return any(isinstance(part, Curve) for part in problem.parts) and any(
        0 < each.error < math.inf and each.bends(delta_chi2, _JAGGED) for each in profilers
    )
