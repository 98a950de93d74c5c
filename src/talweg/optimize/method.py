"""What every minimiser has in common, and the supervision of the local ones.

A method only ever claims to have settled. The claim is then checked by means that do not depend
on the method, which is sent on, restarted or reported as having failed.
"""

import numbers
import time
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import ClassVar, NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.errors import InputError
from talweg.kernel import switch
from talweg.optimize import confirmation
from talweg.optimize.confirmation import CONFIRMED, DOUBTFUL, Goal
from talweg.optimize.newton_step import hessian_needs
from talweg.optimize.status import Status
from talweg.optimize.task import DENSE_LIMIT, Outcome, Task
from talweg.optimize.walk import (
    AGE,
    EVALUATIONS,
    FIRST_VALUE,
    NOISE,
    RESOLUTION,
    Needs,
    Solver,
    Walk,
    new_walk,
    variant,
)

# Choices. Compiled code cannot be interrupted, so it runs in slices of about this many seconds.
_SLICE_SECONDS = 0.1
_RESTARTS = 40


class Method(ABC):
    """A way to minimise. Its fields are its settings."""

    name: ClassVar[str]
    is_global: ClassVar[bool] = False
    """Whether it searches a whole box, and so needs no start."""
    takes_constraints: ClassVar[bool] = False
    """Whether it meets a task's constraints by itself."""

    @abstractmethod
    def minimise(self, task: Task, x: Floats) -> Outcome:
        """Search from x, which is inside the box."""

    def _require_few(self, d: int, most: int, advice: str = "Use 'lbfgs'") -> None:
        if d > most:
            raise InputError(
                f"method: {self.name!r} takes at most {most} variables, not {d}. {advice}."
            )

    def _require(self, setting: str, low: float, high: float = np.inf, ends: str = "()") -> None:
        """Refuse a setting outside an interval, whose ``ends`` are written as in mathematics."""
        value = getattr(self, setting)
        if value is None:
            return
        whole = isinstance(low, int)
        if isinstance(value, numbers.Integral if whole else numbers.Real):
            closed = (ends[0] == "[" and value == low) or (ends[1] == "]" and value == high)
            if closed or low < float(value) < high:
                return
        raise InputError(
            f"{type(self).__name__}: {setting}={value!r} is not allowed. Give a "
            f"{'whole ' * whole}number in {ends[0]}{low:g}, {high:g}{ends[1]}."
        )


class MethodPlan(NamedTuple):
    """A local method as its supervisor sees it."""

    solver: Solver
    needs: Needs = Needs()
    budget: int = 10_000
    """The iterations allowed unless the user says otherwise."""
    leaves_saddles: bool = True
    restarts: bool = True
    """Whether beginning afresh, with a metric that fits the place, may cure a stall."""
    follows_examiner: bool = False
    """Whether it restarts from any lower point that the examination has found."""
    keeps_units: bool = False
    """Whether its settings are in the variables' own units, so that no metric may be used."""
    uses_hessian: bool = False
    first_slice: int = 256


class LocalMethod(Method):
    """A method that walks from one point to the next."""

    @abstractmethod
    def plan(self, task: Task) -> MethodPlan:
        """The solver for a task, with what it needs."""

    def minimise(self, task: Task, x: Floats) -> Outcome:
        return supervise(task, self.plan(task), x)


def supervise(task: Task, plan: MethodPlan, x: Floats) -> Outcome:
    """Run a local method until its claim to have settled is upheld, or it fails."""
    return _Supervisor(task, plan, x).run()


class _Supervisor:
    def __init__(self, task: Task, plan: MethodPlan, x: Floats) -> None:
        self.task, self.plan = task, plan
        self.budget = plan.budget if task.max_iterations is None else task.max_iterations
        self.iterations = self.evaluations = 0
        self.path: list[Floats] = []
        self.left_saddle = False
        self.slice = plan.first_slice
        self.objective = task.objective if plan.uses_hessian else task.without_hessian
        self.solver = variant(plan.solver, self.objective.value)
        task.calibrate(x)
        metric = np.ones(x.size) if task.metric is None or plan.keeps_units else task.metric
        self.walk = self._begin(x, metric, 0.0)

    def run(self) -> Outcome:
        stop = self._advance()
        self.first_value = self.last_restart = float(self.walk.numbers[FIRST_VALUE])
        restarts = 0
        while stop in (Status.SMALL_STEP, Status.NO_PROGRESS, Status.SPENT):
            walk, value = self.walk, float(self.walk.here[0])
            if not value < np.inf:
                return self._outcome(Status.NOT_FINITE)
            can_go_on = stop == Status.SMALL_STEP and walk.numbers[RESOLUTION] > 0
            fallen = max(self.first_value - value, 0.0)
            verdict, gain = self._confirm(self._goal(fallen))
            if verdict == CONFIRMED:
                return self._outcome(Status.CONVERGED, gain, in_bowl=True)
            if stop == Status.SPENT:
                rose = value > self.first_value + abs(self.first_value)
                return self._outcome(Status.DIVERGED if rose else stop)
            if verdict == DOUBTFUL or not can_go_on:
                from talweg.optimize.examination import examine

                finding = examine(self.task, walk.x, self._goal(fallen), fallen, not can_go_on)
                self.evaluations += finding.evaluations
                if finding.stop == Status.CONVERGED:
                    converged = self._outcome(Status.CONVERGED, value - finding.value)
                    return replace(converged, ignored=finding.ignored)
                saddle = finding.stop == Status.SADDLE
                if saddle or not can_go_on:
                    restarts += 1
                    follows = self.plan.leaves_saddles if saddle else self.plan.follows_examiner
                    progress = self.last_restart - (finding.value if follows else value)
                    again = follows or (self.plan.restarts and not saddle)
                    lower = finding.stop in (Status.SADDLE, Status.STALLED)
                    if not (lower and again and restarts <= _RESTARTS) or (
                        restarts > 1 and not progress > finding.noise
                    ):
                        return self._outcome(finding.stop)
                    self.left_saddle |= saddle
                    self.last_restart = finding.value if follows else value
                    metric = walk.metric if saddle else self._metric(finding.diagonal)
                    self.walk = self._begin(finding.x if follows else walk.x, metric, finding.noise)
                    stop = self._advance()
                    continue
            self._tighten()
            stop = self._advance()
        return self._outcome(stop)

    def _goal(self, fallen: float) -> Goal:
        task = self.task
        if task.gain is not None:
            return Goal(np.inf, task.gain(float(self.walk.here[0])))
        return Goal(task.tolerance, task.tolerance * fallen)

    def _begin(self, x: Floats, metric: Floats, noise: float) -> Walk:
        walk = new_walk(x, metric, self.task, self.plan.needs)
        walk.numbers[RESOLUTION], walk.numbers[NOISE] = 0.1 * self.task.tolerance, noise
        return walk

    def _tighten(self) -> None:
        """Ask for more digits: two at first, and then as many again as have been added."""
        resolution = self.walk.numbers[RESOLUTION]
        resolution *= min(0.01, resolution / (0.1 * self.task.tolerance))
        self.walk.numbers[RESOLUTION] = resolution if resolution > 1e-50 else 0.0

    def _metric(self, diagonal: Floats) -> Floats:
        """The inverse of the Hessian's diagonal, or else the squares of the variables' sizes."""
        size = self.task.size(self.walk.x)
        terms = diagonal * size**2
        if not 0 < terms.max() < np.inf:
            return self.walk.metric
        metric: Floats = size**2 / np.where(terms > 0, terms, terms.max())
        return metric

    def _advance(self) -> Status:
        """Run the solver until it stops or the budget is spent."""
        walk, stop = self.walk, Status.RUNNING
        while stop == Status.RUNNING:
            count = min(self.slice, self.budget - self.iterations)
            rows = np.empty((count if self.task.record else 0, 1 + walk.x.size))
            age, began = max(walk.numbers[AGE], 0), time.perf_counter()
            stop = switch.run(self.solver, self.objective, walk, rows, count)
            done = int(walk.numbers[AGE] - age)
            self.iterations += done
            self.evaluations += int(walk.numbers[EVALUATIONS])
            walk.numbers[EVALUATIONS] = 0
            if self.task.record:
                self.path.append(rows[:done].copy())
            if stop == Status.RUNNING:
                if self.iterations >= self.budget:
                    return Status.SPENT
                self.task.calibrate(walk.x)
                self.slice *= 2 if time.perf_counter() - began < _SLICE_SECONDS else 1
        return stop

    def _confirm(self, goal: Goal) -> tuple[int, float]:
        x, task = self.walk.x, self.task
        task.calibrate(x)
        if x.size > DENSE_LIMIT:
            return DOUBTFUL, np.nan
        walk = new_walk(x, self.walk.metric, task, hessian_needs(x.size))
        ahead = np.inf if switch.is_compiled(self.solver) else 0.0
        confirm = variant(confirmation.confirm, task.objective.value)
        verdict = switch.run(confirm, task.objective, walk, goal, ahead=ahead)
        self.evaluations += int(walk.numbers[EVALUATIONS])
        return verdict

    def _outcome(self, stop: Status, remaining: float = 0.0, in_bowl: bool = False) -> Outcome:
        x, value = self.walk.x, float(self.walk.here[0])
        # Far out, rounding halts a runaway before it reaches the horizon.
        if stop != Status.CONVERGED and value < self.first_value and self.task.is_far(x):
            earlier = self.task.value(self.task.clip(1e-6 * x))
            falling = value < 0 and not earlier - value < 1e-3 * (self.first_value - value)
            stop = Status.UNBOUNDED if falling else Status.ASYMPTOTE
        work = (self.iterations, self.evaluations, tuple(self.path))
        return Outcome(x, value, stop, *work, remaining, self.left_saddle, in_bowl)
