"""Walk from an estimate along one parameter, with the others minimised."""

import math
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.errors import FitError
from talweg.fitting.estimate import Estimate
from talweg.kernel import switch
from talweg.optimize import crossing
from talweg.optimize import levenberg_marquardt as lm
from talweg.optimize.objective import Objective
from talweg.problem.problem import Problem

# An error of this many standard deviations in the other parameters costs its square in chi2.
_TOLERANCE = 1e-4
_MOST_ITERATIONS = 200
# A minimum that is lower by less than this in chi2 is the same one, to the precision of the fit.
_CLEARLY_LOWER = 1e-3
# Where a profile that is no parabola is looked at, in units of the parabola's half width.
_SURVEY = np.concatenate([np.arange(1, 8) / 8, 1.2 ** np.arange(20)])


class LowerMinimumError(Exception):
    """A profile has gone below the minimum that it started from."""

    def __init__(self, name: str, problem: Problem, point: Floats) -> None:
        super().__init__(name)
        self.name, self.problem, self.point = name, problem, point


class Solver(NamedTuple):
    """What a walk minimises, and how."""

    walkers: crossing.Walkers
    objective: Objective
    rule: lm.SolverOptions
    extra: int
    """The room that it needs after a model."""


class Profiler:
    """The walks from an estimate along one free parameter, on its problem or a finer one."""

    def __init__(self, estimate: Estimate, name: str, problem: Problem | None = None) -> None:
        estimate = estimate.released
        self.estimate, self.name = estimate, name
        problem, jumps = problem or estimate.problem, estimate.solution.jumps
        self.problem = problem = jumps.active(problem, name) if jumps else problem
        self.j = j = problem.free.index(name)
        k, spread = len(problem.free), estimate.spread
        self.best = estimate.point
        self.base = (
            estimate.solution.value
            if problem is estimate.problem
            else float(problem.form("value").at(self.best)[0])
        )
        variance = float(spread.curvature_matrix[j, j])
        lost = spread.flat is not None and spread.undetermined(np.eye(k)[[j]])[0]
        self.unit = (
            float(spread.matrix[j, j] / variance)
            if variance > 0 and not lost
            else estimate.variance or 1.0
        )
        """The rise of the cost that counts as 1 in chi2."""
        self.height = 0.0
        """In chi2, of its own minimum above the one that all rises count from."""
        self.is_sure = True
        """Whether a walk that loses the valley is an error. Otherwise it ends there."""
        self.tangent = (
            np.zeros(k) if lost or not variance else spread.curvature_matrix[j] / variance
        )
        self.error = 0.1 * (abs(self.best[j]) or 1.0) if lost else math.sqrt(spread.matrix[j, j])
        rounding = 10 * float(estimate.solution.report[lm.ROUNDING])
        self.deepest = self.base - _CLEARLY_LOWER * self.unit - rounding

    @cached_property
    def solver(self) -> Solver:
        """Made at the first walk, since most valleys are only compared with their parabola."""
        problem, k = self.problem, len(self.tangent)
        rule = problem.rule(_TOLERANCE, _MOST_ITERATIONS, 0.0)
        if problem.conditions:
            from talweg.fitting import constrained

            objective = constrained.task_of(problem).objective
            return Solver(crossing.walkers(constrained.minimiser), objective, rule, 0)
        took_qr = len(self.estimate.solution.model) > 2 + k + k * k
        if took_qr and not problem.two_curvatures:
            from talweg.problem.jacobian import ByJacobian

            routine = ByJacobian(problem, with_qr=True)
            objective = problem.task_with(routine, routine).objective
            return Solver(
                crossing.walkers(lm.levenberg_marquardt_by_qr), objective, rule, 1 + k * k
            )
        return Solver(crossing.walkers(lm.levenberg_marquardt), problem.task().objective, rule, 0)

    def levels(self, delta_chi2: float) -> crossing.Levels:
        return crossing.Levels(self.base + (delta_chi2 - self.height) * self.unit, self.deepest)

    def rises(self, costs: Floats) -> Floats:
        return self.height + (costs - self.base) / self.unit

    def ends(self, delta_chi2: float) -> tuple[Floats, list[int]]:
        """The points at which chi2 first rises by so much, and how each walk ended."""
        box, guess = self.problem.box.copy(), self.error * math.sqrt(delta_chi2 - self.height)
        levels = self.levels(delta_chi2)
        (points, outcomes), is_cut = self._walk(guess, levels, box), False
        for side, sign in enumerate((-1, 1)):
            # Long strides can step over a ridge or a deeper valley. A parabola has neither.
            reach = abs(points[side, self.j] - self.best[self.j]) / guess
            if reach > (1.25 if outcomes[side] == crossing.CROSSED else 0.25):
                places = self.best[self.j] + sign * guess * _SURVEY[0.99 * reach > _SURVEY]
                beyond = np.flatnonzero(self.floor(places)[1] > levels.target)
                if beyond.size:
                    box[side, self.j], is_cut = places[beyond[0]], True
        if is_cut:
            points, outcomes = self._walk(guess, levels, box)
        for side, outcome in enumerate(outcomes):
            if (
                self.is_sure
                and outcome >= crossing.DEEPER
                and self.problem.is_accurate(points[side])
            ):
                self.require_success(outcome, points[side])
        return points, outcomes

    def end_beyond(self, inside: Floats, side: int, delta_chi2: float) -> tuple[Floats, int]:
        """The end on one side for a walk that begins at another point of the region."""
        box, levels = self.problem.box.copy(), self.levels(delta_chi2)
        box[1 - side, self.j] = inside[self.j]
        guess = 0.1 * max(abs(inside[self.j] - self.best[self.j]), self.error)
        points, outcomes = self._walk(guess, levels, box, inside)
        if outcomes[side] == crossing.DEEPER and self.problem.is_accurate(points[side]):
            self.require_success(outcomes[side], points[side])
        return points[side], outcomes[side]

    def reach(self, delta_chi2: float, start: Floats | None = None) -> tuple[Floats, list[int]]:
        """Both ends by plain walks, which report a failure among their outcomes."""
        guess = self.error * math.sqrt(delta_chi2 - self.height) * (1.0 if start is None else 0.1)
        return self._walk(guess, self.levels(delta_chi2), self.problem.box.copy(), start)

    def bends(self, delta_chi2: float, slack: float) -> bool:
        """Whether the cost along the tangent is off its parabola by more than some factor."""
        box, k, cost = self.problem.box, len(self.tangent), self.problem.form("value").at
        step = self.error * math.sqrt(delta_chi2) * self.tangent
        if self.problem.setup.bounds and (abs(step) > abs(box[: lm.KINK] - self.best[:k])).any():
            return True
        point = self.best.copy()
        for move in (-step, 2 * step):
            point[:k] += move
            risen = (cost(point)[0] - self.base) / self.unit
            if not delta_chi2 / slack < risen < delta_chi2 * slack:
                return True
        return False

    def _walk(
        self, guess: float, levels: crossing.Levels, box: Floats, start: Floats | None = None
    ) -> tuple[Floats, list[int]]:
        points, outcomes = np.empty((2, len(self.best))), np.empty(2, np.int64)
        origin = (self.solver.objective, self.best, self.base, self.tangent, self.j)
        if start is not None:
            origin = (self.solver.objective, start, self.base, 0 * self.tangent, self.j)
        switch.run(
            self.solver.walkers.ends,
            *origin,
            guess,
            levels,
            box,
            self.solver.rule,
            points,
            outcomes,
            self.solver.extra,
        )
        return points, outcomes.tolist()

    def floor(self, places: Floats, start: Floats | None = None) -> tuple[Floats, Floats]:
        """The lowest points and their costs at some values of the parameter.

        The walk begins at the estimate, unless another ``start`` is given.
        """
        origin, tangent = (self.best, self.tangent) if start is None else (start, 0 * self.tangent)
        points, values = np.empty((len(places), len(self.best))), np.empty(len(places))
        order = np.argsort(places)
        below = np.count_nonzero(places < origin[self.j])
        for rows in (order[:below][::-1], order[below:]):
            found, costs = np.empty((len(rows), len(self.best))), np.empty(len(rows))
            switch.run(
                self.solver.walkers.floor,
                self.solver.objective,
                origin,
                tangent.copy(),
                self.j,
                (float(self.base), self.unit, self.error or math.inf),
                places[rows],
                self.problem.box.copy(),
                self.solver.rule,
                found,
                costs,
                self.solver.extra,
            )
            points[rows], values[rows] = found, costs
        lowest = int(np.argmin(values))
        if values[lowest] < self.deepest and self.problem.is_accurate(points[lowest]):
            raise LowerMinimumError(self.name, self.problem, points[lowest])
        return points, values

    def lowest_floor(
        self,
        places: Floats,
        delta_chi2: float,
        starts: Iterable[Floats],
        first: Floats | None = None,
    ) -> tuple[Floats, Floats]:
        """`floor` from ``first``, and where that is above a level, the best from other starts."""
        points, costs = self.floor(places, first)
        for start in starts:
            rows = np.flatnonzero(costs > self.levels(delta_chi2).target)
            if not rows.size:
                break
            others, tried = self.floor(places[rows], start)
            lower = tried < costs[rows]
            points[rows[lower]], costs[rows[lower]] = others[lower], tried[lower]
        return points, costs

    def require_success(self, outcome: int, point: Floats) -> None:
        if outcome == crossing.DEEPER:
            raise LowerMinimumError(self.name, self.problem, point)
        if outcome == crossing.LOST:
            raise FitError(
                f"The profile of {self.name} could not be followed beyond {point[self.j]:g}, "
                "where the fit of the other parameters fails. Bounds that keep them sensible "
                "usually help."
            )

    def suited_to(self, point: Floats) -> "Profiler":
        """The same valley, with quadrature that is precise at another point as well."""
        return self.on(self.problem.refined(point))

    def on(self, problem: Problem) -> "Profiler":
        """The same valley, with the quadrature of another problem."""
        if problem is self.problem:
            return self
        with np.errstate(all="ignore"):
            other = Profiler(self.estimate, self.name, problem)
        other.unit, other.height, other.error = self.unit, self.height, self.error
        other.is_sure = self.is_sure
        other.deepest = other.base + (self.deepest - self.base)
        return other


def accurate_ends(profiler: Profiler, delta_chi2: float) -> tuple[Profiler, Floats, list[int]]:
    """The ends, on quadrature that has been checked there."""
    for _ in range(8):
        points, outcomes = profiler.ends(delta_chi2)
        if not profiler.problem.checks:
            return profiler, points, outcomes
        closed = (
            point
            for point, outcome in zip(points, outcomes, strict=True)
            if outcome != crossing.OPEN
        )
        rough = next((point for point in closed if not profiler.problem.is_accurate(point)), None)
        if rough is None:
            return profiler, points, outcomes
        profiler = profiler.suited_to(rough)
    raise FitError(
        f"The shapes could not be normalised precisely along the profile of {profiler.name}. Give "
        "bounds."
    )
