"""The places at which a fit's models jump or kink, as functions of its free parameters."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from talweg.arrays import Floats
from talweg.costs.base import Cost
from talweg.data.inputs import Variables, frozen, variable_list
from talweg.fitting.jumps.scan import clearance
from talweg.graph.operations import is_step
from talweg.models.densities.breakpoints import Heights, Located, Solved
from talweg.models.model import Model
from talweg.problem.problem import Problem

# Events whose density sets in as |x|^p carry infinite information on that place if p <= 1/2, or if
# p < 1 where it ends (Smith, Biometrika 72, 1985). The margins are for the error in a measured p.
_STEEP, _STEEP_AT_END, _JUMP = 0.55, 0.95, 0.05


@dataclass(frozen=True)
class Breakpoint:
    """One place along the data at which a model is not smooth."""

    place: Callable[[Floats], float]
    """Where it lies, for a point of the problem."""
    cell_edges: Floats
    """The distinct data points in order, between the two ends to which it can usefully move."""
    is_jump: bool
    """Whether the cost jumps at each wall, or is too steep there for errors from a curvature."""
    is_pole: bool
    among_bins: bool
    """Whether the walls are the edges of bins, across which the cost has a kink and no jump."""
    is_kink: bool
    """Whether the cost has a kink at each wall, and so may have a minimum between any two."""
    empty_side: int
    """-1 or 1 if it is the end of a density that is 0 just below or above it, and otherwise 0."""
    outside: float
    """A place on that side of all the events."""

    def gradient(self, point: Floats, k: int) -> Floats:
        """The derivatives of its place by the k free parameters."""
        steps = 1e-6 * np.where(point[:k] == 0, np.ptp(self.cell_edges), abs(point[:k]))
        moves = np.eye(k, len(point)) * steps[:, None]
        changes = np.array([self.place(point + move) - self.place(point - move) for move in moves])
        return np.where(abs(changes) > clearance(self.cell_edges), changes / (2 * steps), 0.0)


def breakpoints_of(problem: Problem, point: Floats) -> list[Breakpoint]:
    """The breakpoints that can stop a solver, in all models of data."""
    found: list[Breakpoint] = []
    for part in () if _is_smooth(problem) else problem.parts:
        with suppress(Exception):  # a model need not hold at other x than its own
            found += _of_part(problem, part, point)
    return found


def _is_smooth(problem: Problem) -> bool:
    """Whether the graph shows that all models are curves without any, which spares tracing them."""
    return (
        not problem.is_opaque
        and all(part.points or not part.size for part in problem.parts)
        and not any(
            name in ("absolute", "expansion") or is_step(name) for name, *_ in problem.graph.entries
        )
    )


def cost_at(problem: Problem, point: Floats) -> float:
    """The cost, which is infinite outside the bounds and where the model does not hold."""
    if problem.setup.bounds and not problem.bounds.contain(point):
        return math.inf
    try:
        cost = problem.value(point)
    except Exception:
        return math.inf
    return cost if math.isfinite(cost) else math.inf


@np.errstate(all="ignore")
def effective_jumps(problem: Problem, point: Floats, among: list[Breakpoint]) -> list[Breakpoint]:
    """The jumps along which the cost is no parabola over one standard deviation.

    One that no data lie near, such as the cut-off far tail of a peak, is left to the curvature.
    """
    if not (jumps := [each for each in among if each.is_jump]):
        return []
    curvature, cost, effective = problem.quadratic(point).curvature, cost_at(problem, point), []
    scales = np.sqrt(abs(curvature.diagonal())) + 1e-150
    scaled = np.nan_to_num(curvature / scales / scales[:, None]) + 1e-12 * np.eye(len(scales))
    unit = cost / problem.measurements if problem.scaled_afterwards else 1.0
    for each in jumps:
        gradient = each.gradient(point, len(scales))
        follow = np.linalg.lstsq(scaled, gradient / scales, rcond=0.0)[0] / scales
        move = np.pad(
            follow * np.sqrt(2 * unit / (gradient @ follow)), (0, len(point) - len(follow))
        )
        increase = (cost_at(problem, point + move) + cost_at(problem, point - move)) / 2 - cost
        if gradient.any() and not 0.7 * unit < increase < 1.4 * unit:
            effective.append(each)
    return effective


def has_jumps(problem: Problem, point: Floats) -> bool:
    """Whether a fit near this point needs scans, which the compiled loop over toys cannot make."""
    return bool(effective_jumps(problem, point, breakpoints_of(problem, point)))


def _of_part(problem: Problem, part: Cost, point: Floats) -> Iterator[Breakpoint]:
    x, values, binned = _data_of(part), problem.values(point), bool(part.histogram)
    if x is None or not len(variable_list(x)[0]):
        return
    models = part.mixture.terms if part.mixture else part.models
    for model in (model for model in models if not model.integral):
        vector = np.array([values[name] for name in model.names])
        if not (places := Solved.of(model, x, values) or _located(part, model, x, vector)):
            continue
        for j, place in enumerate(places(vector).tolist()):
            column = places.columns[j] if isinstance(places, Solved) else variable_list(x)[0]
            power, side, growth = _onset(places, j, column, vector, place)
            if not part.mixture:  # no point can lie near a curve's strong pole
                side, is_steep = 0, power < _JUMP and not growth > 100
            else:
                is_steep = power < (
                    _STEEP_AT_END if binned or (side and len(models) == 1) else _STEEP
                )
            among_events = bool(part.event_list) and not problem.two_curvatures and power < math.inf
            is_jump, is_kink = (
                is_steep and not binned,
                is_steep if binned else among_events and not is_steep,
            )
            if is_jump or is_kink or side:
                cell_edges, outside = _cell_edges(part, np.unique(column), side)
                where = partial(_place, problem, places, model.names, j)
                is_pole = bool(part.mixture) and growth > 1.5
                yield Breakpoint(
                    where, cell_edges, is_jump, is_pole, binned, is_kink, side, outside
                )


def _place(
    problem: Problem, places: Solved | Located, names: tuple[str, ...], j: int, point: Floats
) -> float:
    values = problem.values(point)
    return float(places(np.array([values[name] for name in names]))[j])


def _data_of(part: Cost) -> Variables | None:
    """The x of points or events, or the edges of the bins from the first filled one to the last."""
    if part.histogram and part.histogram.is_joint:
        return None
    if part.histogram and part.mixture and len(filled := np.flatnonzero(part.histogram.counts)):
        edges = part.histogram.edges[filled[0] : filled[-1] + 2]
        return frozen(edges.clip(*part.mixture.domain.extent))
    if part.points and part.points.y.dtype.kind != "c":
        return part.points.x
    return part.event_list.variables if part.event_list else None


def _cell_edges(part: Cost, points: Floats, side: int) -> tuple[Floats, float]:
    """`Breakpoint.walls` and `Breakpoint.outside`, for the distinct points of a part."""
    gap = float(np.ptp(points)) / len(points) or 1.0
    ends = points[[0, -1]] + [-gap, gap]
    if part.mixture and not part.mixture.data.is_joint:
        ends = np.array(part.mixture.domain.extent)
    outer, end = points[:: -side or 1], ends[int(side > 0)]
    beyond = outer[0] + np.clip((end - outer[0]) / 2, -gap, gap)
    return np.union1d(ends, points), outer[:2].mean() if part.histogram else beyond


def _located(part: Cost, model: Model, x: Variables, values: Floats) -> Located | None:
    """The breakpoints by a numerical search, for a model whose graph does not show them."""
    if part.mixture:
        return None if part.mixture.data.is_joint else part.mixture.domain.located(model, values)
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
    places: Solved | Located, j: int, column: Floats, values: Floats, place: float
) -> tuple[float, int, float]:
    """How a model behaves at a place: the power with which it changes, which is 0 for a jump; the
    side on which it vanishes; and the factor by which it grows on coming 10^4 times nearer.
    """
    if not math.isfinite(place):
        return math.inf, 0, 1.0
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
    growth = abs(heights[2:4]).max() / abs(heights[[0, -1]]).max()
    return power, int(heights[4] == 0) - int(heights[1] == 0), growth
