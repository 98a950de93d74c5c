"""Fit parameters that move a jump of the model past events or data points.

The cost is discontinuous in such a parameter, so a solver that follows gradients stalls on an event
or sees no effect. The method is block coordinate descent: the other parameters are fitted with the
jumps held, and the profile along each jump is scanned in turn, until nothing moves.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from talweg.arrays import Floats
from talweg.errors import InputError
from talweg.fitting.covariance import covariance_at
from talweg.fitting.estimate import Estimate
from talweg.fitting.jumps.breakpoints import Breakpoint, breakpoints_of, cost_at, effective_jumps
from talweg.fitting.jumps.errors import Jumps
from talweg.fitting.jumps.positions import Positions
from talweg.fitting.jumps.scan import LEVEL, Probe, Scan
from talweg.fitting.kinks import around_corners
from talweg.fitting.local import descend
from talweg.fitting.solution import TOLERANCE, SolverResult
from talweg.models.model import Model
from talweg.optimize.quadratic import Quadratic
from talweg.optimize.status import Status
from talweg.problem.problem import Problem

_MOST_ROUNDS, _MOST_STEPS = 8, 40
_MOST_KINKS = _MOST_ITERATIONS = 200
# A choice: the step, in standard deviations, over which the other parameters feel their parabola.
_STEP = 0.1


@np.errstate(all="ignore")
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
    breakpoints = breakpoints_of(problem, point)
    if breakpoints and cost_at(problem, point) == math.inf:
        if (inside := _inside_support(problem, point, breakpoints)) is None:
            return found or solver(start)
        point, found, breakpoints = inside, None, breakpoints_of(problem, inside)
    jumps, scanned = None, 0
    for _ in range(_MOST_ROUNDS):  # which jumps have an effect may change on the way
        effective = effective_jumps(problem, point, breakpoints)
        if jumps and len(effective) >= scanned:
            k = len(problem.free)
            level = Quadratic(np.zeros_like(Quadratic.empty(k).buffer), k)
            level = level.with_value(cost_at(problem, point))
            return jumps.held.solution._replace(
                point=point, quadratic=level, inverse=None, jumps=jumps
            )
        if jumps := _scanned(problem, point, effective):
            point, found, scanned = jumps.point, None, len(effective)
        elif found:
            break
        else:
            point = (found := solver(point)).point
            if found.status in (Status.NOT_FINITE, Status.SPENT):
                break
        breakpoints = breakpoints_of(problem, point)
    return _across_kinks(problem, found or solver(point), breakpoints, solver)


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
        if not each.is_kink or found.status == Status.NOT_FINITE:
            continue
        place, gradient = each.place(found.point), each.gradient(found.point, len(problem.free))
        follow = covariance_at(problem, found).matrix @ gradient
        error = math.sqrt(max(float(gradient @ follow), 0.0))
        distances = each.cell_edges[np.argsort(abs(each.cell_edges - place))[:_MOST_KINKS]] - place
        distances = distances[abs(distances) < 3 * error]
        if not len(distances):
            continue
        if each.among_bins:  # the other minimum lies beyond the edge, and not on it
            distances = distances + np.copysign(error, distances)
        follow = np.pad(follow / error**2, (0, problem.inputs - len(follow)))
        starts = problem.bounds.clip(found.point + np.outer(distances, follow))
        start = min(starts, key=partial(cost_at, problem))
        if each.among_bins or cost_at(problem, start) < found.value - LEVEL:
            other = solver(start)
            if other.status != Status.NOT_FINITE and other.value < found.value - LEVEL:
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


def _scanned(problem: Problem, point: Floats, breakpoints: list[Breakpoint]) -> Jumps | None:
    """The end of the coordinate descent; None if a fit fails or the cost shows no jump."""
    positions = Positions.of(problem, point, breakpoints)
    scans, settled = list[Scan](), False
    for _ in range(_MOST_ROUNDS if positions.pivots else 0):
        if (fitted := _with_jumps_held(positions, point)) is None:
            return None
        (held, point), cost = fitted, cost_at(problem, fitted[1])
        unit, positions = _unit(held), positions.linearised(point)
        if settled:
            return Jumps(held, positions, scans, point, unit)
        directions, scans, before = _directions(positions, held, unit), [], positions.cells(point)
        for i, each in enumerate(positions.breakpoints):
            probe = partial(_profiled, positions, held, directions, positions.at(point), i)
            scan = Scan.of(probe, each.cell_edges, positions.at(point)[i], point, unit)
            if not math.isfinite(scan.delta_chi2s.min()) or scan.delta_chi2s.max() < LEVEL:
                return None
            point = _chosen(each, scan, probe)
            scans.append(scan)
        # Each scan has held the other jumps, and stands only if they have hardly moved since.
        is_alone = len(scans) == 1 and before == positions.cells(point)
        settled = is_alone or abs(cost - cost_at(problem, point)) < unit
    return None


def _unit(held: Estimate) -> float:
    """The rise of the cost that counts as 1 in chi2."""
    for part in held.problem.parts:
        if (events := part.event_list) and events.weights is not None:
            return float(events.weights @ events.weights) / events.total
    unit = 1.0 if held.variance is None else held.variance
    return max(unit, 1e6 * held.solution.rounding, 1e-300)


def _pivot(positions: Positions, start: Floats, j: int, _: None, *values: float) -> float:
    """The value of a pivot at which the jumps stay where they are, for values of the others."""
    point, change = start.copy(), np.array(list(map(float, values))) - start[positions.others]
    point[: len(positions.along)] += positions.along @ change
    return float(positions.placed(point, positions.at(start))[j])


def _with_jumps_held(positions: Positions, point: Floats) -> tuple[Estimate, Floats] | None:
    """The fit of the other parameters, and its point in the whole problem.

    A pivot is fixed. If other parameters move its jump as well, it is tied to make up for them.
    """
    problem, along, targets = positions.problem, positions.along, positions.at(point)
    setup, start, others = problem.setup, point, positions.others
    free = tuple(problem.free[j] for j in others)
    slides = along[positions.pivots].any()
    if slides and problem.is_opaque:  # its differences must not reach across a data point
        cells = zip(positions.breakpoints, positions.cells(point), targets, strict=True)
        start = positions.placed(
            point, np.array([_with_room(b.cell_edges, *rest) for b, *rest in cells])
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
    found = descend(inner, inner.point(near), TOLERANCE, _MOST_ITERATIONS)
    found, notes = (
        around_corners(inner, found, ()) if found.status == Status.STALLED else (found, ())
    )
    if not found.converged:
        return None
    held = Estimate.at(inner, found, notes)
    ended = np.append([held.values[name] for name in problem.free], point[len(along) :])
    for _ in range(_MOST_ROUNDS if problem.inputs > len(along) else 0):  # the lagged weights
        ended[len(along) :] = problem.form("updates").at(ended)[:-1]
    if slides:
        ended = min(point, positions.placed(ended, targets), key=partial(cost_at, problem))
    return held, ended


def _with_room(cell_edges: Floats, cell: int, place: float) -> float:
    """The place, moved from the walls of its cell by half the usual gap between them."""
    low, high = cell_edges[np.clip([cell - 1, cell], 0, len(cell_edges) - 1)]
    room = min(high - low, float(np.median(np.diff(cell_edges)))) / 2
    return float(np.clip(place, low + room, high - room))


def _directions(positions: Positions, held: Estimate, unit: float) -> Floats:
    """Rows of conjugate steps in the other parameters. Those on a bound stay there."""
    matrix = held.free_covariance.curvature_matrix * unit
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
    """The least cost with jump i at ``place`` and the other jumps at ``places``, and its point.

    Newton's steps along conjugate ``directions`` take their derivatives from values, since those of
    an opaque model would reach across a data point.
    """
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
        second_differences = above + below - 2 * cost
        lengths = np.where(
            (second_differences > 0) & (second_differences < math.inf),
            (below - above) / (2 * second_differences),
            0.0,
        )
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


def _chosen(jump: Breakpoint, scan: Scan, probe: Probe) -> Floats:
    """The lowest point of a scan, or the middle of a level stretch around it.

    With a pole the likelihood has no maximum, and the median of the position takes its place.
    """
    best = np.argmin(scan.delta_chi2s, keepdims=True)
    low, high = scan.level_stretches(scan.positions[best])
    place = scan.quantiles(np.array([0.5])) if jump.is_pole else (low + high) / 2
    if place == scan.positions[best]:
        return scan.points[best[0]]  # type: ignore[no-any-return]
    return probe(place.item(), scan.points_at(place)[0])[1]
