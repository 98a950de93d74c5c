"""The jumps of a fit's models, as functions of its free parameters."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from talweg.arrays import Floats
from talweg.costs.base import Cost
from talweg.costs.binned import Binned
from talweg.costs.breakpoints import Heights, Located, Solved
from talweg.costs.curve import Curve
from talweg.costs.data import Variables, frozen, variable_list
from talweg.costs.mixture import Mixture
from talweg.costs.model import Model
from talweg.costs.scope import Call
from talweg.costs.sets.data_sets import like_variables
from talweg.costs.unbinned import Unbinned
from talweg.inference.jump_scan import clearance
from talweg.inference.problem import Problem

# A model that sets in as |x|^p carries infinite information on that place if p < 1/2, or if p < 1
# where a density ends (Smith, Biometrika 72, 1985). A margin keeps these common powers regular.
_STEEP, _STEEP_AT_END = 0.45, 0.95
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

    @property
    def is_jump(self) -> bool:
        return self.is_steep and not self.among_bins

    def at(self, problem: Problem, point: Floats) -> float:
        values = problem.values(point)
        return float(self.places(np.array([values[name] for name in self.names]))[self.index])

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
    """Those of all models of data."""
    values, found = problem.values(point), list[Breakpoint]()
    for part in problem.parts:
        try:
            found += _of_part(part, values)
        except Exception:  # an opaque model need not hold at other x than its own
            if not problem.is_opaque:
                raise
    return found


def _of_part(part: Cost, values: dict[str, float]) -> Iterator[Breakpoint]:
    x: Variables
    if isinstance(part, Unbinned):
        x = part.events
    elif isinstance(part, Binned):  # the edges of the bins from the first filled one to the last
        filled = np.flatnonzero(part.counts)
        x = part.edges[filled.min(initial=len(part.counts)) : filled.max(initial=-2) + 2]
        x = frozen(x.clip(*part.domain.extent))
    elif isinstance(part, Curve) and part.points.y.dtype.kind != "c":
        x = part.points.x
    else:
        return
    for model in part.terms if isinstance(part, Mixture) else part.models:
        vector = np.array([values[name] for name in model.names])
        places = (
            None
            if model.integral
            else Solved.of(model, x, values) or _located(part, model, x, vector)
        )
        if places is None or not len(variable_list(x)[0]):
            continue
        for j, place in enumerate(places(vector).tolist()):
            column = places.columns[j] if isinstance(places, Solved) else variable_list(x)[0]
            if not np.isfinite(place):
                continue
            power, empty_side = _onset(model, x, column, vector, place)
            empty_side *= isinstance(part, Mixture)
            ends_density = isinstance(part, Mixture) and empty_side and len(part.terms) == 1
            among_bins = isinstance(part, Binned)
            is_steep = power < (_STEEP_AT_END if ends_density or among_bins else _STEEP)
            if is_steep or empty_side:
                points = np.unique(column)
                gap = float(np.ptp(points)) / len(points) or 1.0
                ends = (
                    part.domain.extent
                    if isinstance(part, Mixture)
                    else points[[0, -1]] + [-gap, gap]
                )
                if len(walls := np.unique(np.concatenate([ends, points]))) > 2:
                    outer = points[:: -empty_side or 1]
                    end = walls[:: -empty_side or 1][0]
                    outside = (
                        outer[:2].mean()
                        if among_bins
                        else outer[0] + np.clip((end - outer[0]) / 2, -gap, gap)
                    )
                    yield Breakpoint(
                        places, model.names, j, walls, is_steep, among_bins, empty_side, outside
                    )


def _located(part: Cost, model: Model, x: Variables, values: Floats) -> Located | None:
    if isinstance(part, Mixture):
        return part.domain.located(model, values)
    first, *others = variable_list(x)
    if others or not np.ptp(first):
        return None
    cuts = np.linspace(first.min(), first.max(), 9)
    return Located.of(Heights(model, x, cuts[0], cuts[-1]), values, cuts)


def _onset(
    model: Model, x: Variables, column: Floats, values: Floats, place: float
) -> tuple[float, int]:
    """The power with which the model changes at a place, 0 for a jump; and where it is 0."""
    distance = max(1e-8 * float(np.ptp(column)), 1e-12 * abs(place)) or 1e-12
    beside = place + distance * np.array([-1e4, -10.0, -1.0, 1.0, 10.0, 1e4])
    row = np.argmin(abs(column - place))

    def near(variable: Floats) -> Floats:
        return beside if np.shares_memory(variable, column) else np.full(6, variable[row])

    try:
        with np.errstate(all="ignore"):
            heights = Call(model, like_variables(x, list(map(near, variable_list(x)))), 6)(values)
    except (ValueError, IndexError):  # it holds an array as long as the data
        return 0.0, 0
    near_by, further = np.ptp(heights[1:-1]), np.ptp(heights)
    power = math.inf if near_by == 0 else float(np.nan_to_num(np.log10(further / near_by) / 3))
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
        kept, pivots, slopes, reduced = (
            list[Breakpoint](),
            list[int](),
            list[Floats](),
            list[Floats](),
        )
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
