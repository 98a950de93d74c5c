"""What every minimiser has in common, and the driver of the local ones.

A local method only reports that its steps have become small or make no progress. The driver then
verifies the point, and continues the method, restarts it or reports its failure.
"""

import numbers
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.errors import InputError
from talweg.kernel import switch
from talweg.kernel.jittable import variant
from talweg.optimize.newton_step import new_system
from talweg.optimize.state import Solver, new_state
from talweg.optimize.status import Status
from talweg.optimize.task import DENSE_LIMIT, Outcome, Task
from talweg.optimize.verification.second_order import Tolerance, second_order_test
lazy from talweg.optimize.verification.probing import Verdict, probe

# Choices. Compiled code cannot be interrupted, so it runs in slices of about this many seconds.
_SLICE_SECONDS = 0.1
_MOST_RESTARTS = 40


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


class Recipe(NamedTuple):
    """What the driver needs to know of a local method."""

    solver: Solver
    memory: Callable[[], Any] = tuple
    """Makes the method's own arrays and settings, at each start and restart."""
    budget: int = 10_000
    """The iterations allowed unless the user says otherwise."""
    restarts: bool = True
    """Whether it may begin afresh, beside a saddle point or with a new metric after a stall."""
    restarts_lower: bool = False
    """Whether it does so after a stall from the lowest point that the check has found."""
    keeps_units: bool = False
    """Whether its settings are in the variables' own units, so that no metric may be used."""
    uses_hessian: bool = False
    first_slice: int = 256


class LocalMethod(Method):
    """A method that steps from one point to the next."""

    @abstractmethod
    def plan(self, task: Task) -> Recipe:
        """The solver for a task, with what it needs."""

    def minimise(self, task: Task, x: Floats) -> Outcome:
        return Driver(task, self.plan(task), x).run()


class Driver:
    """Runs a local method until its point is verified as a minimum, or it fails."""

    def __init__(self, task: Task, plan: Recipe, x: Floats) -> None:
        self.task, self.plan = task, plan
        self.budget = plan.budget if task.max_iterations is None else task.max_iterations
        self.iterations = self.evaluations = self.restarts = 0
        self.path: list[Floats] = []
        self.left_saddle = False
        self.slice = plan.first_slice
        self.objective = task.objective if plan.uses_hessian else task.without_hessian
        self.solver = variant(plan.solver, self.objective.value)
        task.calibrate(x)
        self._begin(x, np.ones(x.size) if task.metric is None or plan.keeps_units else task.metric)

    def run(self) -> Outcome:
        task, status = self.task, self._iterate()
        self.first_value = self.restart_value = self.state.progress.first_value
        while status in (Status.SMALL_STEP, Status.NO_PROGRESS, Status.SPENT):
            value = self.state.progress.value
            if not value < np.inf:
                return self._outcome(Status.NOT_FINITE)
            fall = max(self.first_value - value, 0.0)
            tolerance = (
                Tolerance(task.tolerance, task.tolerance * fall)
                if task.gain is None
                else Tolerance(np.inf, task.gain(value))
            )
            tested, gain = self._second_order_test(tolerance)
            if tested == Status.CONVERGED:
                return self._outcome(tested, gain, is_quadratic=True)
            if status == Status.SPENT:
                rose = value > self.first_value + abs(self.first_value)
                return self._outcome(Status.DIVERGED if rose else status)
            exhausted = status == Status.NO_PROGRESS or self.state.progress.resolution == 0
            self._tighten()
            if exhausted or tested != Status.RUNNING:
                verdict = probe(task, self.state.x, tolerance, fall, exhausted)
                self.evaluations += verdict.evaluations
                if verdict.status == Status.CONVERGED:
                    outcome = self._outcome(verdict.status, value - verdict.value)
                    return replace(outcome, ignored=verdict.ignored)
                final = exhausted or verdict.status in (Status.SADDLE, Status.ASYMPTOTE)
                if final and not self._restart(verdict):
                    return self._outcome(verdict.status)
            status = self._iterate()
        return self._outcome(status)

    def _begin(self, x: Floats, metric: Floats) -> None:
        self.state, self.memory = new_state(x, metric, self.task), self.plan.memory()
        self.state.progress.resolution = 0.1 * self.task.tolerance

    def _tighten(self) -> None:
        """Ask for more digits: two at first, and then as many again as have been added."""
        resolution = self.state.progress.resolution
        resolution *= min(0.01, resolution / (0.1 * self.task.tolerance))
        self.state.progress.resolution = resolution if resolution > 1e-50 else 0.0

    def _restart(self, verdict: Verdict) -> bool:
        """Begin afresh if there is a lower point and the last restart gained anything."""
        saddle, state = verdict.status == Status.SADDLE, self.state
        moves = saddle or self.plan.restarts_lower
        x, value = (verdict.x, verdict.value) if moves else (state.x, state.progress.value)
        gained = not self.restarts or self.restart_value - value > verdict.noise
        allowed = self.plan.restarts and self.restarts < _MOST_RESTARTS
        if not (allowed and gained and (saddle or verdict.status == Status.STALLED)):
            return False
        self.restarts, self.restart_value = self.restarts + 1, value
        self.left_saddle |= saddle
        self.evaluations += state.progress.evaluations
        self._begin(x, state.metric if saddle else self._jacobi_metric(verdict.diagonal))
        return True

    def _jacobi_metric(self, diagonal: Floats) -> Floats:
        """The inverse of the Hessian's diagonal; where that is 0, a guess from the other terms."""
        size = self.task.size(self.state.x)
        terms = diagonal * size**2
        if not 0 < terms.max() < np.inf:
            return self.state.metric
        metric: Floats = size**2 / np.where(terms > 0, terms, terms.max())
        return metric

    def _iterate(self) -> Status:
        """Run the solver until it stops or the budget is spent."""
        state, progress = self.state, self.state.progress
        while True:
            count = min(self.slice, self.budget - self.iterations)
            rows = np.empty((count if self.task.record else 0, 1 + state.x.size))
            before, began = max(progress.iterations, 0), time.perf_counter()
            status = switch.run(self.solver, self.objective, state, self.memory, rows, count)
            done = progress.iterations - before
            self.iterations += done
            if self.task.record:
                self.path.append(rows[:done].copy())
            if status != Status.RUNNING:
                return status
            if self.iterations >= self.budget:
                return Status.SPENT
            self.task.calibrate(state.x)
            self.slice *= 2 if time.perf_counter() - began < _SLICE_SECONDS else 1

    def _second_order_test(self, tolerance: Tolerance) -> tuple[Status, float]:
        x, task = self.state.x, self.task
        task.calibrate(x)
        if x.size > DENSE_LIMIT:
            return Status.ILL_CONDITIONED, np.nan
        arrays = self.state, new_system(x.size), np.empty((4, x.size))
        ahead = np.inf if switch.is_compiled(self.solver) else 0.0
        test = variant(second_order_test, task.objective.value)
        return switch.run(test, task.objective, *arrays, tolerance, ahead=ahead)

    def _outcome(self, status: Status, gain: float = 0.0, is_quadratic: bool = False) -> Outcome:
        x, value = self.state.x, self.state.progress.value
        # Far out, rounding halts a runaway before it reaches the horizon.
        if status != Status.CONVERGED and value < self.first_value and self.task.is_far(x):
            earlier = self.task.value(self.task.clip(1e-6 * x))
            falling = value < 0 and not earlier - value < 1e-3 * (self.first_value - value)
            status = Status.UNBOUNDED if falling else Status.ASYMPTOTE
        work = (
            self.iterations,
            self.evaluations + self.state.progress.evaluations,
            tuple(self.path),
        )
        return Outcome(x, value, status, *work, gain, self.left_saddle, is_quadratic)
