"""The profile of one parameter from one minimum: the cost minimised over the other parameters."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from talweg.arrays import Floats, Integers
from talweg.errors import FitError
from talweg.fitting.estimate import Estimate
from talweg.fitting.minima import SAME_HEIGHT
from talweg.kernel import switch
from talweg.optimize import continuation
from talweg.optimize import levenberg_marquardt as lm
from talweg.optimize.bounds import Bounds
from talweg.problem.problem import Problem
lazy from talweg.fitting import constrained
lazy from talweg.problem.dependence import free_sizes

# An error of this many standard deviations in the other parameters costs its square in chi2.
_TOLERANCE = 1e-4
_MOST_ITERATIONS, _MOST_REFINEMENTS = 200, 8
# Where a profile that is no parabola is scanned, in units of the parabola's half width.
_SURVEY = np.concatenate([np.arange(1, 8) / 8, 1.2 ** np.arange(20)])
# The distances from which a singular value is approached, as shares of that to the estimate.
_APPROACH = 1e-8, 1e-12


class LowerMinimumError(Exception):
    """A profile has gone below the minimum that it started from."""

    def __init__(self, name: str, problem: Problem, point: Floats) -> None:
        super().__init__(name)
        self.name, self.problem, self.point = name, problem, point


class Ends(NamedTuple):
    """Where a profile reaches a level, below and above its start."""

    points: Floats
    """Shape (2, inputs)."""
    outcomes: list[int]
    """How each search ended; see `continuation`."""


class Profiler:
    """Follows the profile of free parameter number ``j`` from an estimate.

    Its Δχ² is ``offset + (cost - minimum) / scale``. ``problem`` is replaced by one with finer
    quadrature wherever the profile needs that.
    """

    def __init__(self, estimate: Estimate, name: str) -> None:
        self.estimate = estimate = estimate.released
        self.name, self.best, self.minimum = name, estimate.point, estimate.solution.value
        self.problem, self._solver = estimate.problem, None
        self.j = j = self.problem.free.index(name)
        covariance = estimate.free_covariance
        k, variance = len(self.problem.free), covariance.curvature_matrix.item(j, j)
        is_undetermined = (
            covariance.null_space is not None and covariance.undetermined(np.eye(k)[[j]])[0]
        )
        is_curved, squared = variance > 0 and not is_undetermined, covariance.matrix.item(j, j)
        self.scale = squared / variance if is_curved else estimate.variance or 1.0
        """The increase of the cost that counts as Δχ² = 1."""
        self.tangent = covariance.curvature_matrix[j] / variance if is_curved else np.zeros(k)
        """How all free parameters follow this one at the estimate."""
        self.error = 0.1 * (abs(self.best[j]) or 1.0) if is_undetermined else math.sqrt(squared)
        self.offset = 0.0
        self.margin = SAME_HEIGHT * self.scale + 10 * estimate.solution.rounding
        """A cost that is so far below the minimum is a `LowerMinimumError`."""
        if jumps := estimate.solution.jumps:
            self.use(jumps.active(self.problem, name))
        self.bounds = self.problem.bounds
        if "mixed" in self.problem.goodness:  # the level allows for the chance in fitted sizes
            links = (part.names for part in self.problem.parts if part.is_penalty)
            own = {name}.union(*(names for names in links if name in names))
            if own.isdisjoint(sizes := free_sizes(self.problem.setup)):
                held = [self.problem.free.index(size) for size in sizes]
                self.bounds = self.bounds.fixing(held, self.best[held])

    def use(self, problem: Problem) -> None:
        """Go on with another problem of the same cost."""
        if problem is not self.problem:
            self.problem, self._solver = problem, None
            self.minimum = problem.value(self.best)

    def refine(self, points: Floats) -> bool:
        """Make the quadrature precise at some points (n, inputs). False if it already was."""
        before = self.problem
        for point in points if before.checks else ():
            if not self.problem.is_accurate(point):
                with np.errstate(all="ignore"):
                    self.use(self.problem.refined(point))
        return self.problem is not before

    def is_parabolic(self, delta_chi2: float, factor: float) -> bool:
        """Whether the cost along the tangent is within a factor of its parabola, at one level."""
        cost, point = self.problem.form("value").at, self.best.copy()
        step, free = self.error * math.sqrt(delta_chi2) * self.tangent, point[: len(self.tangent)]
        if self.problem.setup.bounds and (abs(step) > abs(free - self.bounds[:2])).any():
            return False
        for move in (np.subtract, np.add):
            move(self.best[: len(step)], step, out=free)
            ratio = (cost(point).item() - self.minimum) / self.scale / delta_chi2
            if not 1 / factor < ratio < factor:
                return False
        return True

    def ends(self, delta_chi2: float) -> Ends:
        """Where the profile first reaches a level on each side, on quadrature that holds there."""
        j, centre = self.j, self.best.item(self.j)
        step = self.error * math.sqrt(delta_chi2 - self.offset)
        for _ in range(_MOST_REFINEMENTS):
            found, bounds = self.ends_from(self.best, delta_chi2), self.bounds
            for side, sign in enumerate((-1, 1)):
                # Long strides can step over a ridge or a lower minimum. A parabola has neither.
                reach = abs(found.points.item(side, j) - centre)
                if reach > step * (1.25 if found.outcomes[side] == continuation.FOUND else 0.25):
                    places = centre + sign * step * _SURVEY[0.99 * reach > step * _SURVEY]
                    beyond = places[self.scan(places)[1] > delta_chi2]
                    if beyond.size:
                        bounds = bounds.copy()
                        bounds[side][j] = beyond[0]
                        found = self.ends_from(self.best, delta_chi2, bounds)
            if not self.problem.checks or not self.refine(
                found.points[np.not_equal(found.outcomes, continuation.OPEN)]
            ):
                return found
        raise FitError(
            f"The shapes could not be normalised precisely along the profile of {self.name}. Give "
            "bounds."
        )

    def ends_from(self, start: Floats, delta_chi2: float, bounds: Bounds | None = None) -> Ends:
        """Plain root finding on both sides of any point below the level, within some bounds."""
        tangent, width = self.tangent, self.error
        if start is not self.best:
            distance = abs(start[self.j] - self.best[self.j]) / math.sqrt(delta_chi2 - self.offset)
            tangent, width = 0 * tangent, 0.1 * max(distance, width)
        points, outcomes = self.roots(
            self.j, tangent, width, start[None], [self.offset], delta_chi2, bounds
        )
        return Ends(points[0], outcomes[0].tolist())

    def roots(
        self,
        j: int,
        tangent: Floats,
        error: float,
        starts: Floats,
        heights: Sequence[float],
        delta_chi2: float,
        bounds: Bounds | None = None,
    ) -> tuple[Floats, Integers]:
        """The points (n, 2, inputs) at a level, and outcomes (n, 2), along parameter j.

        ``starts`` (n, inputs) have the Δχ² ``heights``. If j is another parameter than the
        profile's own, that one stays as each start has it.
        """
        points = np.empty((len(starts), 2, len(self.best)))
        outcomes = np.zeros((len(starts), 2), np.int64)
        base, held = self.minimum - self.offset * self.scale, -1 if j == self.j else self.j
        levels = continuation.Levels(base + delta_chi2 * self.scale, self.minimum - self.margin)
        costs = np.array([base + height * self.scale for height in heights])
        where = starts, costs, held, error / math.sqrt(self.scale), levels
        self._run("roots", bounds or self.bounds, tangent, j, *where, points, outcomes)
        return points, outcomes

    def scan(
        self,
        values: Floats,
        start: Floats | None = None,
        seeds: Sequence[Floats] | Floats = (),
        above: float = 0.0,
    ) -> tuple[Floats, Floats]:
        """The constrained minima (n, inputs) and their Δχ² (n,), by continuation from a start.

        The start is the estimate by default. Wherever Δχ² comes out ``above`` so much, each of the
        ``seeds`` is tried as a start too, and the lowest result is kept.
        """
        origin, tangent = (self.best, self.tangent) if start is None else (start, 0 * self.tangent)
        order, parabola = np.argsort(values), (self.minimum, self.scale, self.error or math.inf)
        points, costs = np.empty((len(values), len(self.best))), np.empty(len(values))
        self._run(
            "scan", self.bounds, tangent, self.j, origin, *parabola, values[order], points, costs
        )
        points[order], costs[order] = points.copy(), costs.copy()
        row = np.argmin(costs)
        if costs[row] < self.minimum - self.margin and self.problem.is_accurate(points[row]):
            raise LowerMinimumError(self.name, self.problem, points[row])
        heights = self.offset + (costs - self.minimum) / self.scale
        for seed in seeds:
            if (rows := np.flatnonzero(heights > above)).size:
                others, tried = self.scan(values[rows], seed)
                lower = tried < heights[rows]
                points[rows[lower]], heights[rows[lower]] = others[lower], tried[lower]
        return points, heights

    def profile(
        self, values: Floats, seeds: Sequence[Floats] = (), above: float = 0.0
    ) -> tuple[Floats, Floats]:
        """`scan` for values anywhere, with intermediate steps and with checked quadrature.

        Where the model or its gradient is not finite, as exp(-x / tau) at tau = 0, the profile
        takes its limit from the side of the estimate, if there is one.
        """
        best, count = self.best[self.j], len(values)

        def in_steps(values: Floats) -> tuple[Floats, Floats]:
            outermost = [np.argmin(values), np.argmax(values)]
            steps = best + np.outer([1 / 3, 2 / 3], values[outermost] - best)
            places = np.append(values, np.unique(steps))
            points, heights = self.scan(places, None, seeds, above)
            rows = [row for row in (*outermost, np.argmin(heights)) if heights[row] < math.inf]
            if self.refine(points[rows]):
                points, heights = self.scan(places, None, seeds, above)
            return points[:count], heights[:count]

        points, heights = in_steps(values)
        if (singular := np.isinf(heights)).any():
            (_, near), (inside, nearer) = (
                in_steps(values + singular * share * (best - values)) for share in _APPROACH
            )
            rows = singular & np.isclose(near, nearer, 0.01, 0.01)
            points[rows], heights[rows] = inside[rows], nearer[rows]
        return points, heights

    def at(self, value: float) -> tuple[Floats, float]:
        """The constrained minimum and its Δχ² at one value."""
        points, heights = self.profile(np.array([value], float))
        return points[0], float(heights[0])

    def require_success(self, outcome: int, point: Floats) -> None:
        """Raise what the outcome of a search for a root calls for."""
        if outcome == continuation.LOWER_MINIMUM:
            raise LowerMinimumError(self.name, self.problem, point)
        if outcome == continuation.FAILED:
            raise FitError(
                f"The profile of {self.name} could not be followed beyond {point[self.j]:g}, "
                "where the fit of the other parameters fails. Bounds that keep them sensible "
                "usually help."
            )

    def _run(self, routine: str, bounds: Bounds, *arguments: Any) -> None:
        # The solver waits for its first use, as most profiles are only compared with a parabola.
        self._solver = minimise, objective, extra = self._solver or self._chosen_solver()
        options = self.problem.solver_options(_TOLERANCE, _MOST_ITERATIONS, 0.0)
        function = getattr(continuation.routines(minimise), routine)
        own = Bounds(bounds.lower.copy(), bounds.upper.copy(), bounds.kinks)
        switch.run(function, objective, own, options, extra, *arguments)

    def _chosen_solver(self) -> Any:
        """The minimiser that the fit needed, its objective, and the room for a QR factor."""
        problem, k = self.problem, len(self.tangent)
        if problem.conditions:
            return constrained.minimiser, constrained.task_of(problem).objective, 0
        if self.estimate.solution.quadratic.has_qr and not problem.two_curvatures:
            routine = problem.model("qr")
            objective = problem.task_with(routine, routine).objective
            return lm.levenberg_marquardt_by_qr, objective, 1 + k * k
        minimise = (
            lm.levenberg_marquardt if problem.is_in_sums() else lm.levenberg_marquardt_by_lapack
        )
        return minimise, problem.task().objective, 0
