"""Fit parameters that move a jump of the model past events or data points.

The cost is discontinuous in such a parameter, so a solver that follows slopes stalls on an event
or sees no effect. Here the other parameters are fitted with the jumps held, and each jump is
scanned in turn, until nothing moves.
"""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from talweg.arrays import Floats
from talweg.costs.model import Model
from talweg.costs.unbinned import Unbinned
from talweg.errors import InputError
from talweg.inference.confidence import rise
from talweg.inference.corners import around_corners
from talweg.inference.covariance import Spread, spread_at
from talweg.inference.descent import Descent, descend
from talweg.inference.estimate import Estimate, Note
from talweg.inference.jump_positions import Breakpoint, Positions, breakpoints_of
from talweg.inference.jump_scan import LEVEL, Probe, Scan, clearance
from talweg.inference.problem import Problem
from talweg.optimize import levenberg_marquardt as lm

_MOST_ROUNDS = 8
_DRAWS = 2**14
# Choices: the step, in standard deviations, over which the other parameters feel their parabola,
# and the share of a variance from which on the jumps decide an interval.
_STEP, _NOTABLE = 0.1, 0.1


@dataclass(frozen=True)
class Jumps:
    """What the scans have found. An estimate takes its errors and intervals from it."""

    held: Estimate
    """Of the other parameters, with the jumps in their places."""
    positions: Positions
    scans: list[Scan]
    point: Floats
    unit: float

    @property
    def names(self) -> tuple[str, ...]:
        """The free parameters that move a jump."""
        moving = self.positions.slopes.any(axis=0)
        return tuple(np.array(self.positions.problem.free)[moving].tolist())

    def _shifts(self, scan: Scan, positions: Floats) -> Floats:
        """How the free parameters differ from their estimates if a jump lies elsewhere."""
        here = self.positions.at(self.point)[[each is scan for each in self.scans]]
        return (scan.points_at(positions) - scan.points_at(here))[
            :, : self.positions.slopes.shape[1]
        ]

    @cached_property
    def _draws(self) -> list[Floats]:
        """Of each jump's position, evenly spaced in probability and in an order of their own."""
        random, shares = np.random.default_rng(0), (np.arange(_DRAWS) + 0.5) / _DRAWS
        return [scan.quantiles(random.permutation(shares)) for scan in self.scans]

    @cached_property
    def _between(self) -> Floats:
        """What the jumps add to the covariance: the mean square shift, which holds any bias."""
        shifts = np.sum(list(map(self._shifts, self.scans, self._draws)), axis=0)
        return shifts.T @ shifts / _DRAWS  # type: ignore[no-any-return]

    def estimate(self, problem: Problem, descent: Descent, notes: tuple[Note, ...]) -> Estimate:
        """The covariance is that with the jumps held, and what their positions add to it."""
        inner, along, between = self.held.spread, self.positions.along, self._between
        spread = Spread(
            along @ inner.matrix @ along.T + between,
            along @ inner.curvature_matrix @ along.T + between / self.unit,
        )
        if inner.flat is not None and inner.lengths is not None:
            pivots, lengths = self.positions.pivots, np.ones(len(along))
            lengths[np.delete(np.arange(len(along)), pivots)] = inner.lengths
            spread = replace(
                spread, flat=along @ inner.flat, lengths=lengths, precision=inner.precision
            )
        message = (
            f"A jump of the model moves with {', '.join(self.names)}, so the error and the "
            "interval come from a scan of its position among the data, and not from a curvature."
        )
        notes = (*notes, *self.held.notes, Note("jump", self.names, message))
        ndf, variance = self.held.ndf - len(self.scans), self.held.variance
        return Estimate(problem, descent, spread, ndf, variance, notes)

    def _variance_when_held(self, j: int) -> float:
        row = self.positions.along[j]
        return float(row @ self.held.spread.matrix @ row)

    def decides(self, name: str) -> bool:
        """Whether a parameter's interval must come from the scans, and not from `held`."""
        j = self.positions.problem.free.index(name)
        return name in self.names or self._between[j, j] > _NOTABLE * self._variance_when_held(j)

    def interval(self, name: str, cl: float) -> tuple[float, float]:
        """The shortest that holds the probability ``cl``, widened over stretches of level cost."""
        problem = self.positions.problem
        j = problem.free.index(name)
        if not math.isfinite(self.held.errors[name]):
            return float(problem.box[lm.LOWER, j]), float(problem.box[lm.UPPER, j])
        smooth = np.random.default_rng(1).normal(0, self._variance_when_held(j) ** 0.5, _DRAWS)
        draws, lows, highs = smooth.copy(), smooth.copy(), smooth.copy()
        open_ends = [0.0]
        for i, (scan, positions) in enumerate(zip(self.scans, self._draws, strict=True)):
            draws += self._shifts(scan, positions)[:, j]
            sides = [self._shifts(scan, side)[:, j] for side in scan.level_stretches(positions)]
            lows, highs = lows + np.minimum(*sides), highs + np.maximum(*sides)
            # Past the data or the range, a jump has no effect and so no end.
            if j == self.positions.pivots[i]:
                ends = scan.positions[[0, -1]][scan.rises[[0, -1]] < rise(cl, 2, None)]
                open_ends += [
                    math.copysign(math.inf, each) for each in self._shifts(scan, ends)[:, j]
                ]
        order, count = np.argsort(draws), min(math.ceil(cl * _DRAWS), _DRAWS - 1)
        first = int(np.argmin(draws[order[count:]] - draws[order[:-count]]))
        inside = order[first : first + count + 1]
        shifts = min(lows[inside].min(), *open_ends), max(highs[inside].max(), *open_ends)
        low, high = np.clip(self.point[j] + np.array(shifts), *problem.box[: lm.KINK, j]).tolist()
        return low, high

    def pinned(self, problem: Problem, name: str) -> Problem:
        """The problem for a walk along one parameter, with the jumps held that it does not move."""
        slopes = self.positions.slopes
        own = slopes[slopes[:, problem.free.index(name)] != 0].any(axis=0)
        others = np.flatnonzero(slopes.any(axis=0) & ~own)
        twin = copy.copy(problem)
        twin.box = problem.box.copy()
        twin.box[: lm.KINK, others] = self.point[others]
        return twin


def across_jumps(
    problem: Problem, start: Floats, found: Descent | None, solver: Callable[[Floats], Descent]
) -> Descent:
    """The minimum by scans if the models have jumps, and otherwise by the ``solver``.

    ``found`` is where the solver has already gone from the start, if it has been run.
    """
    if problem.conditions or not problem.free:
        return found or solver(start)
    point = start if found is None else found.point
    with np.errstate(all="ignore"):
        breakpoints = breakpoints_of(problem, point)
        if breakpoints and _cost(problem, point) == math.inf:
            if (inside := _inside_support(problem, point, breakpoints)) is None:
                return found or solver(start)
            point, found, breakpoints = inside, None, breakpoints_of(problem, inside)
        jumps = _scanned(problem, point, breakpoints)
        if jumps and not any(each.is_jump for each in breakpoints_of(problem, jumps.point)):
            point, found, jumps = jumps.point, None, None  # a power has changed, and smoothed them
        if jumps is None and found is None:
            found = solver(point)
            if found.status not in (lm.NOT_FINITE, lm.SPENT):
                breakpoints = breakpoints_of(problem, found.point)
                jumps = _scanned(problem, found.point, breakpoints)
        if jumps is None:
            assert found is not None
            return _across_bin_edges(problem, found, breakpoints, solver)
        k, report = len(problem.free), jumps.held.descent.report.copy()
        model = np.append(_cost(problem, jumps.point), np.zeros(1 + k + k * k))
    return Descent(jumps.point, lm.CONVERGED, model, report, None, jumps=jumps)


def _across_bin_edges(
    problem: Problem,
    found: Descent,
    breakpoints: list[Breakpoint],
    solver: Callable[[Floats], Descent],
) -> Descent:
    """A jump near the edge of a bin can have a minimum on each side of it. This is the lower."""
    for each in breakpoints:
        if each.among_bins and each.is_steep and found.status != lm.NOT_FINITE:
            place, slopes = each.at(problem, found.point), each.gradient(problem, found.point)
            follow = spread_at(problem, found, sandwich=False).matrix @ slopes
            error = math.sqrt(max(float(slopes @ follow), 0.0))
            distance = each.walls[np.argmin(abs(each.walls - place))] - place
            if abs(distance) < 3 * error:
                start = found.point.copy()
                moved = (
                    start[: len(follow)]
                    + follow * (distance + math.copysign(error, distance)) / error**2
                )
                start[: len(follow)] = moved.clip(*problem.box[: lm.KINK])
                other = solver(start)
                if other.status != lm.NOT_FINITE and other.value < found.value - LEVEL:
                    found = other
    return found


def _inside_support(
    problem: Problem, point: Floats, breakpoints: list[Breakpoint]
) -> Floats | None:
    """The point with each end of a density moved out past the events, if that gives it a cost."""
    positions = Positions.of(problem, point, [each for each in breakpoints if each.empty_side])
    if not positions.pivots:
        return None
    targets = positions.at(point)
    for i, each in enumerate(positions.breakpoints):
        if (each.outside - targets[i]) * each.empty_side >= 0:
            targets[i] = each.outside
    moved = positions.placed(point, targets)
    return moved if math.isfinite(_cost(problem, moved)) else None


def _cost(problem: Problem, point: Floats) -> float:
    """Infinite outside the bounds, and where the model does not hold."""
    free = point[: len(problem.free)]
    if not ((problem.box[lm.LOWER] <= free) & (free <= problem.box[lm.UPPER])).all():
        return math.inf
    try:
        cost = float(problem.form("value").at(point)[0])
    except (ArithmeticError, ValueError):
        return math.inf
    return cost if math.isfinite(cost) else math.inf


def _scanned(problem: Problem, point: Floats, breakpoints: list[Breakpoint]) -> Jumps | None:
    """None if the other parameters cannot be fitted, or if the cost shows no jump."""
    positions = Positions.of(problem, point, [each for each in breakpoints if each.is_jump])
    scans, settled = list[Scan](), False
    for _ in range(_MOST_ROUNDS if positions.pivots else 0):
        if (fitted := _with_jumps_held(positions, point)) is None:
            return None
        (held, point), cost = fitted, fitted[0].descent.value
        unit, positions = _unit(held), positions.renewed(point)
        if settled:
            return Jumps(held, positions, scans, point, unit)
        directions, scans, before = _directions(positions, held, unit), [], _cells(positions, point)
        for i, each in enumerate(positions.breakpoints):
            probe = partial(_profiled, positions, held, directions, positions.at(point), i)
            scan = Scan.of(probe, each.walls, positions.at(point)[i], point, unit)
            if not math.isfinite(scan.rises.min()) or scan.rises.max() < LEVEL:
                return None
            point = _chosen(positions, i, scan, probe, unit)
            scans.append(scan)
        settled = before == _cells(positions, point) or abs(cost - _cost(problem, point)) < unit
    return None


def _cells(positions: Positions, point: Floats) -> list[int]:
    pairs = zip(positions.breakpoints, positions.at(point), strict=True)
    return [int(np.searchsorted(each.walls, place)) for each, place in pairs]


def _unit(held: Estimate) -> float:
    """The rise of the cost that counts as 1 in chi2."""
    for part in held.problem.parts:
        if isinstance(part, Unbinned) and part.weights is not None:
            return float(part.weights @ part.weights) / part.total
    unit = 1.0 if held.variance is None else held.variance
    return max(unit, 1e6 * float(held.descent.report[lm.ROUNDING]), 1e-300)


def _pivot(positions: Positions, start: Floats, j: int, _: None, *values: float) -> float:
    """The value of a pivot at which the jumps stay where they are, for values of the others."""
    others = np.delete(np.arange(len(positions.along)), positions.pivots)
    point = start.copy()
    point[: len(positions.along)] += positions.along @ (
        np.array(list(map(float, values))) - start[others]
    )
    return float(positions.placed(point, positions.at(start))[j])


def _with_jumps_held(positions: Positions, point: Floats) -> tuple[Estimate, Floats] | None:
    """The fit of the other parameters, and its point in the whole problem.

    A pivot is fixed. If other parameters move its jump as well, it is tied to make up for them.
    """
    problem, along, targets = positions.problem, positions.along, positions.at(point)
    setup, start = problem.setup, point
    others = np.delete(np.arange(len(along)), positions.pivots)
    free = tuple(problem.free[j] for j in others)
    slides = along[positions.pivots].any()
    if slides and problem.is_opaque:  # its differences must not reach across a data point
        cells = zip(positions.breakpoints, _cells(positions, point), targets, strict=True)
        start = positions.placed(
            point, np.array([_with_room(b.walls, *rest) for b, *rest in cells])
        )
    fixed, tied = dict(setup.fixed), {}
    for j in positions.pivots:
        if along[j].any():
            tied[problem.free[j]] = Model(
                partial(_pivot, positions, start, j), free, problem.free[j]
            )
        else:
            fixed[problem.free[j]] = float(start[j])
    near = dict(zip(free, start[others].tolist(), strict=True))
    try:
        inner = Problem(
            replace(setup, free=free, fixed=fixed, tied=tied | dict(setup.tied), starts=near), near
        )
    except InputError:  # the shape has no integral there
        return None
    found, notes = descend(inner, inner.point(near)), tuple[Note, ...]()
    if found.status == lm.STALLED:
        found, notes = around_corners(inner, found, notes)
    if not found.converged:
        return None
    held = Estimate.at(inner, found, notes)
    ended = np.append([held.values[name] for name in problem.free], held.point[len(free) :])
    if slides:
        ended = min(point, positions.placed(ended, targets), key=partial(_cost, problem))
    return held, ended


def _with_room(walls: Floats, cell: int, place: float) -> float:
    low, high = walls[np.clip([cell - 1, cell], 0, len(walls) - 1)]
    room = min(high - low, np.ptp(walls[1:-1]) / len(walls)) / 2
    return float(np.clip(place, low + room, high - room))


def _directions(positions: Positions, held: Estimate, unit: float) -> Floats:
    """Rows of conjugate steps in the other parameters. Those on a bound stay there."""
    matrix = held.spread.curvature_matrix * unit
    for j in np.flatnonzero(held.at_bound):
        matrix = matrix - np.outer(matrix[j], matrix[j]) / (matrix[j, j] or 1.0)
    errors = np.sqrt(np.maximum(matrix.diagonal(), 0.0)) * ~held.at_bound
    scales = np.where(errors > 0, errors, np.inf)
    variances, axes = np.linalg.eigh(matrix / np.outer(scales, scales))
    steps = (
        positions.along @ (errors[:, None] * axes * np.sqrt(abs(variances)))[:, variances > 1e-12]
    )
    return np.pad(_STEP * steps.T, [(0, 0), (0, positions.problem.inputs - len(steps))])


def _profiled(
    positions: Positions,
    held: Estimate,
    directions: Floats,
    places: Floats,
    i: int,
    place: float,
    near: Floats,
) -> tuple[float, Floats]:
    """The cost with one jump moved, after Newton steps in the others that need values alone."""
    problem, targets, unit = positions.problem, places.copy(), _unit(held)
    targets[i] = place
    point = positions.placed(near, targets)
    cost, slides = _cost(problem, point), positions.along[positions.pivots].any()

    first = cost, point

    def moved(step: Floats) -> tuple[float, Floats]:
        there = positions.placed(point + step, targets) if slides else point + step
        return _cost(problem, there), there

    for _ in range(_MOST_ROUNDS if cost < math.inf and len(directions) else 0):
        above, below = (np.array([moved(sign * row)[0] for row in directions]) for sign in (1, -1))
        bends = above + below - 2 * cost
        lengths = np.where((bends > 0) & (bends < math.inf), (below - above) / (2 * bends), 0.0)
        lower, there = moved(lengths @ directions)
        gain, cost, point = (cost - lower, lower, there) if lower < cost else (0.0, cost, point)
        if gain < 0.3 * unit or cost - gain > held.descent.value + 30 * unit:
            break  # it has arrived, or will stay too high to matter
        if any(part.flaw(problem.values(point)) for part in problem.parts):
            return first  # a density gains without limit from going negative where no event is
    return cost, point


def _chosen(positions: Positions, i: int, scan: Scan, probe: Probe, unit: float) -> Floats:
    """The lowest point of a scan, or the middle of a level stretch around it.

    On a pole the likelihood has no maximum, and the median of the position takes its place.
    """
    best, walls = int(np.argmin(scan.rises)), positions.breakpoints[i].walls
    place, point = scan.positions[best], scan.points[best]
    low, high = scan.level_stretches(np.array([place]))
    if low < high:
        return probe(float(low[0] + high[0]) / 2, point)[1]
    wall, targets, costs = walls[np.argmin(abs(walls - place))], positions.at(point), []
    if abs(place - wall) > 2 * clearance(walls):
        return point  # type: ignore[no-any-return]
    for factor in (1, 30, 900):
        targets[i] = wall + factor * (place - wall)
        costs.append(_cost(positions.problem, positions.placed(point, targets)))
    if 5 * (costs[1] - costs[0]) > costs[2] - costs[0] > LEVEL * unit:  # it rises as a logarithm
        median = scan.quantiles(np.array([0.5]))
        return probe(float(median[0]), scan.points_at(median)[0])[1]
    return point  # type: ignore[no-any-return]
