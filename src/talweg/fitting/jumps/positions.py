"""The jumps of a fit's models, as functions of its free parameters."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from talweg.arrays import Floats
from talweg.costs.base import Cost
from talweg.costs.binned import Binned
from talweg.costs.curve import Curve
from talweg.costs.mixture import Mixture
from talweg.costs.unbinned import Unbinned
from talweg.data.inputs import Variables, frozen, variable_list
from talweg.fitting.jumps.scan import clearance
from talweg.models.densities.breakpoints import Heights, Located, Solved
from talweg.models.model import Model
from talweg.optimize import levenberg_marquardt as lm
from talweg.problem.problem import Problem

# Events whose density sets in as |x|^p carry infinite information on that place if p <= 1/2, or if
# p < 1 where it ends (Smith, Biometrika 72, 1985). The margins are for the error in a measured p.
_STEEP, _STEEP_AT_END, _JUMP = 0.55, 0.95, 0.05
_MOST_STEPS = 20


@dataclass(frozen=True)
class Breakpoint:
    """One place along the data at which a model is not smooth."""

    places: Callable[[Floats], Floats]
    """Gives those of its model, from the values of the parameters of these ``names``."""
    names: tuple[str, ...]
    index: int
    walls: Floats
    """The distinct data points in order, between the two ends to which it can usefully move."""
    is_steep: bool
    """Whether the model jumps there, or sets in too steeply for errors from a curvature."""
    among_bins: bool
    """Whether the walls are the edges of bins, across which the cost has a kink and no jump."""
    empty_side: int
    """-1 or 1 if it is a shape that is 0 just below or above it, and otherwise 0."""
    outside: float
    """A place on that side of all the events."""

    def at(self, problem: Problem, point: Floats) -> float:
        values = problem.values(point)
        return float(self.places(np.array([values[name] for name in self.names]))[self.index])

    def within_bounds(self, problem: Problem, point: Floats, j: int) -> "Breakpoint":
        """With the walls cut to what the bounds allow of parameter j, which alone moves it."""
        walls, rises = self.walls, self.gradient(problem, point)[j] > 0
        for bound, is_upper in zip(problem.box[:2, j], (not rises, rises), strict=True):
            moved = point.copy()
            moved[j] = bound
            if math.isfinite(bound) and walls[0] < (end := self.at(problem, moved)) < walls[-1]:
                walls = np.union1d(walls[walls < end if is_upper else walls > end], end)
        return replace(self, walls=walls)

    def gradient(self, problem: Problem, point: Floats) -> Floats:
        """By the free parameters."""
        k = len(problem.free)
        steps = 1e-6 * np.where(point[:k] == 0, np.ptp(self.walls), abs(point[:k]))
        moves = np.eye(k, len(point)) * steps[:, None]
        changes = np.array(
            [self.at(problem, point + m) - self.at(problem, point - m) for m in moves]
        )
        return np.where(abs(changes) > clearance(self.walls), changes / (2 * steps), 0.0)


def breakpoints_of(problem: Problem, point: Floats) -> list[Breakpoint]:
    """Those of all models of data that can stop a solver."""
    values, found = problem.values(point), list[Breakpoint]()
    for part in problem.parts:
        try:
            found += _of_part(part, values, not problem.two_curvatures)
        except Exception:  # an opaque model need not hold at other x than its own
            if not problem.is_opaque:
                raise
    return found


def cost_at(problem: Problem, point: Floats) -> float:
    """Infinite outside the bounds, and where the model does not hold."""
    free = point[: len(problem.free)]
    if not ((problem.box[lm.LOWER] <= free) & (free <= problem.box[lm.UPPER])).all():
        return math.inf
    try:
        cost = float(problem.form("value").at(point)[0])
    except Exception:
        return math.inf
    return cost if math.isfinite(cost) else math.inf


@np.errstate(all="ignore")
def felt_jumps(problem: Problem, point: Floats, breakpoints: list[Breakpoint]) -> list[Breakpoint]:
    """Those jumps along which the cost is no parabola over one standard deviation.

    One that no data lie near, such as the cut-off far tail of a peak, is left to the curvature.
    """
    jumps = [each for each in breakpoints if each.is_steep and not each.among_bins]
    if not jumps:
        return []
    curvature, cost, felt = problem.curvature("steps", point), cost_at(problem, point), []
    scales = np.sqrt(abs(curvature.diagonal())) + 1e-150
    scaled = np.nan_to_num(curvature / scales / scales[:, None]) + 1e-12 * np.eye(len(scales))
    unit = cost / problem.measurements if problem.scaled_afterwards else 1.0
    for each in jumps:
        slopes = each.gradient(problem, point)
        follow = np.linalg.lstsq(scaled, slopes / scales, rcond=0.0)[0] / scales
        move = np.pad(follow * np.sqrt(2 * unit / (slopes @ follow)), (0, len(point) - len(follow)))
        rise = (cost_at(problem, point + move) + cost_at(problem, point - move)) / 2 - cost
        if slopes.any() and not 0.7 * unit < rise < 1.4 * unit:
            felt.append(each)
    return felt


def has_jumps(problem: Problem, point: Floats) -> bool:
    """Whether a fit near this point needs scans, which the compiled loop over toys cannot make."""
    return bool(felt_jumps(problem, point, breakpoints_of(problem, point)))


def _of_part(part: Cost, values: dict[str, float], has_kinks: bool) -> Iterator[Breakpoint]:
    """Those that are steep or end a shape. Events whose cost ``has_kinks`` give those too."""
    x = _data_of(part)
    if x is None or not len(variable_list(x)[0]):
        return
    is_shape, among_bins = isinstance(part, Mixture), isinstance(part, Binned)
    models = part.terms if isinstance(part, Mixture) else part.models
    for model in (model for model in models if not model.integral):
        vector = np.array([values[name] for name in model.names])
        if not (places := Solved.of(model, x, values) or _located(part, model, x, vector)):
            continue
        for j, place in enumerate(places(vector).tolist()):
            column = places.columns[j] if isinstance(places, Solved) else variable_list(x)[0]
            power, side = _onset(places, j, column, vector, place, is_shape)
            side, limit = (side, _STEEP) if is_shape else (0, _JUMP)
            is_steep = power < (
                _STEEP_AT_END if among_bins or (side and len(models) == 1) else limit
            )
            if is_steep or side or (has_kinks and isinstance(part, Unbinned) and power < math.inf):
                walls, outside = _walls(part, np.unique(column), side)
                yield Breakpoint(places, model.names, j, walls, is_steep, among_bins, side, outside)


def _data_of(part: Cost) -> Variables | None:
    """The x of points or events, or the edges of the bins from the first filled one to the last."""
    if isinstance(part, Binned) and len(filled := np.flatnonzero(part.counts)):
        return frozen(part.edges[filled[0] : filled[-1] + 2].clip(*part.domain.extent))
    if isinstance(part, Curve) and part.points.y.dtype.kind != "c":
        return part.points.x
    return part.events if isinstance(part, Unbinned) else None


def _walls(part: Cost, points: Floats, side: int) -> tuple[Floats, float]:
    """`Breakpoint.walls` and `Breakpoint.outside`, for the distinct points of a part."""
    gap = float(np.ptp(points)) / len(points) or 1.0
    ends = part.domain.extent if isinstance(part, Mixture) else points[[0, -1]] + [-gap, gap]
    outer, end = points[:: -side or 1], ends[side > 0]
    beyond = outer[0] + np.clip((end - outer[0]) / 2, -gap, gap)
    return np.union1d(ends, points), outer[:2].mean() if isinstance(part, Binned) else beyond


def _located(part: Cost, model: Model, x: Variables, values: Floats) -> Located | None:
    if isinstance(part, Mixture):
        return part.domain.located(model, values)
    first, *others = variable_list(x)
    if others or not np.ptp(first):
        return None
    cuts = np.linspace(first.min(), first.max(), 9)
    heights = Heights(model, x, cuts[0], cuts[-1])
    # A model of the whole array, such as a convolution, means nothing on other points.
    some = np.argsort(first)[:: max(len(first) // 16, 2)][:-3]
    alone, among = heights(first[some], values), heights(first, values)
    if len(some) and not abs(alone - among[some]).max() <= 1e-6 * np.ptp(among):
        return None
    return Located.of(heights, values, cuts)


def _onset(
    places: Solved | Located, j: int, column: Floats, values: Floats, place: float, is_shape: bool
) -> tuple[float, int]:
    """The power with which the model changes at a place, 0 for a jump; and where it is 0."""
    if not math.isfinite(place):
        return math.inf, 0
    distance = max(1e-8 * float(np.ptp(column)), 1e-12 * abs(place)) or 1e-12
    beside = place + distance * np.array([-1e4, -10.0, -1.0, 1.0, 10.0, 1e4])
    heights = (
        places.across(j, beside, values)
        if isinstance(places, Solved)
        else places.heights(beside, values)
    )
    near_by, further = np.ptp(heights[1:-1]), np.ptp(heights)
    is_rounding = near_by <= 1e-13 * abs(heights[1:-1]).max()
    power = math.inf if is_rounding else float(np.nan_to_num(np.log10(further / near_by) / 3))
    if not is_shape and abs(heights[2:4]).max() > 100 * abs(heights[[0, -1]]).max():
        return math.inf, 0  # a pole, which no data point can lie near
    return power, int(heights[4] == 0) - int(heights[1] == 0)


@dataclass(frozen=True)
class Positions:
    """Some breakpoints as coordinates, each of which takes the place of one free parameter."""

    problem: Problem
    breakpoints: list[Breakpoint]
    slopes: Floats
    """The gradient of each, as a row."""
    pivots: list[int]
    """The parameters that they replace."""

    @classmethod
    def of(cls, problem: Problem, point: Floats, breakpoints: list[Breakpoint]) -> "Positions":
        """By Gaussian elimination. One that moves in step with another lends that its walls."""
        kept, pivots = list[Breakpoint](), list[int]()
        slopes, reduced = list[Floats](), list[Floats]()
        sizes = np.where(point == 0, 1.0, abs(point))[: len(problem.free)]
        gradients = [(each.gradient(problem, point) * sizes, each) for each in breakpoints]
        for slope, each in sorted(gradients, key=lambda pair: np.count_nonzero(pair[0])):
            rest = slope
            for j, row in zip(pivots, reduced, strict=True):
                rest = rest - rest[j] / row[j] * row
            if abs(rest).max() > 1e-6 * abs(slope).max():
                kept.append(each)
                pivots.append(int(np.argmax(abs(rest))))
                slopes.append(slope)
                reduced.append(rest)
                continue
            for i, other in enumerate(slopes):
                ratio = slope[pivots[i]] / other[pivots[i]] if other[pivots[i]] else 0.0
                if ratio and abs(slope - ratio * other).max() < 1e-6 * abs(slope).max():
                    own = (each.walls[1:-1] - each.at(problem, point)) / round(ratio, 6)
                    walls = np.union1d(kept[i].walls, own + kept[i].at(problem, point))
                    distinct = np.diff(walls, prepend=-np.inf) > clearance(walls)
                    kept[i] = replace(kept[i], walls=walls[distinct])
        for i, slope in enumerate(slopes):
            if np.count_nonzero(slope) == 1:
                kept[i] = kept[i].within_bounds(problem, point, pivots[i])
        return cls(problem, kept, np.reshape(slopes, (-1, len(sizes))) / sizes, pivots)

    def at(self, point: Floats) -> Floats:
        return np.array([each.at(self.problem, point) for each in self.breakpoints])

    def renewed(self, point: Floats) -> "Positions":
        """With the slopes at another point."""
        return replace(
            self, slopes=np.array([each.gradient(self.problem, point) for each in self.breakpoints])
        )

    def placed(self, point: Floats, targets: Floats) -> Floats:
        """The point whose pivots put the breakpoints on the targets, by Broyden's method."""
        point, inverse = point.copy(), self._inverse
        misses, least = targets - self.at(point), 4 * np.spacing(abs(targets))
        for _ in range(_MOST_STEPS):
            if not (abs(misses) > least).any():
                break
            point[self.pivots] += (step := inverse @ misses)
            before, misses = misses, targets - self.at(point)
            least = np.where(abs(misses) > abs(before) / 2, self._precision, least)
            if scale := step @ (guess := inverse @ (before - misses)):
                inverse = inverse + np.outer(step - guess, step @ inverse) / scale
        return point

    @cached_property
    def _inverse(self) -> Floats:
        return np.asarray(np.linalg.pinv(self.slopes[:, self.pivots], 0.0), float)

    @cached_property
    def _precision(self) -> Floats:
        return np.array([clearance(each.walls) / 2 for each in self.breakpoints])

    @cached_property
    def along(self) -> Floats:
        """A column for each other free parameter: how all follow it if the breakpoints stay."""
        others = np.delete(np.eye(self.slopes.shape[1]), self.pivots, axis=1)
        moves = -self._inverse @ self.slopes @ others
        steepest = abs(self.slopes).max(axis=0)
        is_rounding = abs(moves) * steepest[self.pivots, None] <= 1e-7 * steepest @ others
        others[self.pivots] = np.where(is_rounding, 0.0, moves)
        return others
