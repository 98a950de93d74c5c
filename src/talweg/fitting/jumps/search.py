"""Fit parameters that move a jump of the model past events or data points.

The cost is discontinuous in such a parameter, so a solver that follows slopes stalls on an event
or sees no effect. Here the other parameters are fitted with the jumps held, and each jump is
scanned in turn, until nothing moves.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from talweg.arrays import Floats
from talweg.costs.unbinned import Unbinned
from talweg.errors import InputError
from talweg.fitting.covariance import covariance_at
from talweg.fitting.estimate import Estimate, Note
from talweg.fitting.jumps.errors import Jumps
from talweg.fitting.jumps.positions import (
    Breakpoint,
    Positions,
    breakpoints_of,
    cost_at,
    felt_jumps,
)
from talweg.fitting.jumps.scan import LEVEL, Probe, Scan, clearance
from talweg.fitting.kinks import around_corners
from talweg.fitting.local import descend
from talweg.fitting.solution import TOLERANCE, SolverResult
from talweg.models.model import Model
from talweg.optimize import levenberg_marquardt as lm
from talweg.problem.problem import Problem

_MOST_ROUNDS, _MOST_STEPS = 8, 40
_MOST_KINKS = _MOST_ITERATIONS = 200
# A choice: the step, in standard deviations, over which the other parameters feel their parabola.
_STEP = 0.1


def across_jumps(
    problem: Problem,
    start: Floats,
    found: SolverResult | None,
    solver: Callable[[Floats], SolverResult],
) -> SolverResult:
    """The minimum by scans if the models have jumps, and otherwise by the ``solver``.

    ``found`` is where the solver has already gone from the start, if it has been run.
    """
    if problem.conditions or not problem.free:
        return found or solver(start)
    point = start if found is None else found.point
    with np.errstate(all="ignore"):
        breakpoints = breakpoints_of(problem, point)
        if breakpoints and cost_at(problem, point) == math.inf:
            if (inside := _inside_support(problem, point, breakpoints)) is None:
                return found or solver(start)
            point, found, breakpoints = inside, None, breakpoints_of(problem, inside)
        jumps, moved = _felt_and_scanned(problem, point, breakpoints)
        if jumps is None and (found is None or moved is not point):
            found = solver(moved)
            if found.status not in (lm.NOT_FINITE, lm.SPENT):
                breakpoints = breakpoints_of(problem, found.point)
                jumps = _felt_and_scanned(problem, found.point, breakpoints)[0]
        if jumps is None:
            assert found is not None
            return _across_kinks(problem, found, breakpoints, solver)
        k, report = len(problem.free), jumps.held.solution.report.copy()
        model = np.append(cost_at(problem, jumps.point), np.zeros(1 + k + k * k))
    return SolverResult(jumps.point, lm.CONVERGED, model, report, None, jumps=jumps)


def _across_kinks(
    problem: Problem,
    found: SolverResult,
    breakpoints: list[Breakpoint],
    solver: Callable[[Floats], SolverResult],
) -> SolverResult:
    """The lowest of the minima that kinks of the cost leave within three standard deviations.

    It has one where a jump passes the edge of a bin, and where a kink passes an event.
    """
    for each in breakpoints:
        is_kink = (
            each.is_steep if each.among_bins else not (each.is_steep or problem.two_curvatures)
        )
        if not is_kink or found.status == lm.NOT_FINITE:
            continue
        place, slopes = each.at(problem, found.point), each.gradient(problem, found.point)
        follow = covariance_at(problem, found, sandwich=False).matrix @ slopes
        error = math.sqrt(max(float(slopes @ follow), 0.0))
        distances = each.walls[np.argsort(abs(each.walls - place))[:_MOST_KINKS]] - place
        distances = distances[abs(distances) < 3 * error]
        if not len(distances):
            continue
        if each.among_bins:  # the other minimum lies beyond the edge, and not on it
            distances = distances + np.copysign(error, distances)
        starts = np.tile(found.point, (len(distances), 1))
        moved = starts[:, : len(follow)] + np.outer(distances, follow / error**2)
        starts[:, : len(follow)] = moved.clip(*problem.box[: lm.KINK])
        start = min(starts, key=partial(cost_at, problem))
        if each.among_bins or cost_at(problem, start) < found.value - LEVEL:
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
    return moved if math.isfinite(cost_at(problem, moved)) else None


def _felt_and_scanned(
    problem: Problem, point: Floats, breakpoints: list[Breakpoint]
) -> tuple[Jumps | None, Floats]:
    """The scans of the jumps that the cost feels where they end, if any; and how far they came."""
    felt = felt_jumps(problem, point, breakpoints)
    while jumps := _scanned(problem, point, felt):
        point, before = jumps.point, len(felt)
        felt = felt_jumps(problem, point, breakpoints_of(problem, point))
        if len(felt) >= before:
            break
    return jumps, point


def _scanned(problem: Problem, point: Floats, breakpoints: list[Breakpoint]) -> Jumps | None:
    """None if the other parameters cannot be fitted, or if the cost shows no jump."""
    positions = Positions.of(problem, point, breakpoints)
    scans, settled = list[Scan](), False
    for _ in range(_MOST_ROUNDS if positions.pivots else 0):
        if (fitted := _with_jumps_held(positions, point)) is None:
            return None
        (held, point), cost = fitted, cost_at(problem, fitted[1])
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
        # Each scan has held the other jumps, and stands only if they have hardly moved since.
        is_alone = len(scans) == 1 and before == _cells(positions, point)
        settled = is_alone or abs(cost - cost_at(problem, point)) < unit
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
    return max(unit, 1e6 * float(held.solution.report[lm.ROUNDING]), 1e-300)


def _pivot(positions: Positions, start: Floats, j: int, _: None, *values: float) -> float:
    """The value of a pivot at which the jumps stay where they are, for values of the others."""
    others = np.delete(np.arange(len(positions.along)), positions.pivots)
    point, change = start.copy(), np.array(list(map(float, values))) - start[others]
    point[: len(positions.along)] += positions.along @ change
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
    found, notes = (
        descend(inner, inner.point(near), TOLERANCE, _MOST_ITERATIONS),
        tuple[Note, ...](),
    )
    if found.status == lm.STALLED:
        found, notes = around_corners(inner, found, notes)
    if not found.converged:
        return None
    held = Estimate.at(inner, found, notes)
    ended = np.append([held.values[name] for name in problem.free], point[len(along) :])
    for _ in range(_MOST_ROUNDS if problem.inputs > len(along) else 0):
        ended[len(along) :] = problem.form("renewal").at(ended)[:-1]
    if slides:
        ended = min(point, positions.placed(ended, targets), key=partial(cost_at, problem))
    return held, ended


def _with_room(walls: Floats, cell: int, place: float) -> float:
    low, high = walls[np.clip([cell - 1, cell], 0, len(walls) - 1)]
    room = min(high - low, float(np.median(np.diff(walls)))) / 2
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
    cost, slides = cost_at(problem, point), positions.along[positions.pivots].any()
    first = cost, point

    def moved(step: Floats) -> tuple[float, Floats]:
        there = positions.placed(point + step, targets) if slides else point + step
        return cost_at(problem, there), there

    for _ in range(_MOST_STEPS if cost < math.inf and len(directions) else 0):
        above, below = (np.array([moved(sign * row)[0] for row in directions]) for sign in (1, -1))
        bends = above + below - 2 * cost
        lengths = np.where((bends > 0) & (bends < math.inf), (below - above) / (2 * bends), 0.0)
        for share in (1.0, 0.25, 0.05):  # far out, the directions are no longer conjugate
            lower, there = moved(share * lengths @ directions)
            if lower < cost + LEVEL * unit:
                break
        gain, cost, point = (cost - lower, lower, there) if lower < cost else (0.0, cost, point)
        if gain < 0.03 * unit or cost - 10 * gain > held.solution.value + 30 * unit:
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
        costs.append(cost_at(positions.problem, positions.placed(point, targets)))
    if 5 * (costs[1] - costs[0]) > costs[2] - costs[0] > LEVEL * unit:  # it rises as a logarithm
        median = scan.quantiles(np.array([0.5]))
        return probe(float(median[0]), scan.points_at(median)[0])[1]
    return point  # type: ignore[no-any-return]
