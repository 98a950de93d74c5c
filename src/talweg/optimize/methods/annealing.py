"""Simulated annealing."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.errors import unknown_name
from talweg.kernel import switch
from talweg.kernel.jittable import jittable, variant
from talweg.optimize import constrained
from talweg.optimize.box import move
from talweg.optimize.global_search import best_descent, latin_hypercube
from talweg.optimize.method import Method
from talweg.optimize.methods import resolve
from talweg.optimize.objective import Objective
from talweg.optimize.state import State, new_state, value_at
from talweg.optimize.status import Status
from talweg.optimize.task import Outcome, Task
from talweg.optimize.vectors import combine, copy

_COOLINGS = ("geometric", "logarithmic")
_MOST_VARIABLES = 200

# Choices: the fall in temperature after which all is frozen, the levels of logarithmic cooling and
# the factor of the quench that follows them, and the uniform numbers that one step takes.
_COLDEST = 1e-10
_LOGARITHMIC_LEVELS = 200
_QUENCH = 0.8
_DRAWS = 4


class _Population(NamedTuple):
    """The walkers. The best point ever seen is the ``x`` of the `State`."""

    walkers: Floats  # (count, d)
    values: Floats  # (count,)


@jittable
def _propose(state: State, walkers: Floats, walker: Floats, draws: Floats) -> None:
    """Move one variable by any share of its range, or follow the gap between two walkers.

    Such gaps shrink as the walkers gather, lie along the valley that they share, and span the
    distance from one minimum to another, which is often that to a third (ter Braak, 2006).
    """
    d, count = walker.size, len(walkers)
    kind, i = divmod(int(draws[0] * 10 * d), d)
    first, second = divmod(int(draws[1] * count * (count - 1)), count - 1)
    one, other = walkers[first], walkers[(first + 1 + second) % count]
    if kind < 4:
        width, share = state.upper[i] - state.lower[i], 2 * draws[2] - 1
        if kind == 0:
            moved = state.lower[i] + draws[2] * width
        elif kind == 1:
            moved = walker[i] + share * width * math.exp(-7 * draws[1])
        else:
            moved = walker[i] + (one[i] - other[i]) * (1.0 if kind == 2 else share)
        copy(walker, state.trial)
        state.trial[i] = min(max(moved, state.lower[i]), state.upper[i])
    else:
        combine(1.0, one, -1.0, other, state.direction)
        length = 1.0 if kind < 9 else draws[2] ** 2
        if kind < 7:
            partner = int(draws[2] * d)
            for j in range(d):
                state.direction[j] = state.direction[j] if j in (i, partner) else 0.0
        move(walker, length, state.direction, state.lower, state.upper, state.trial)


@jittable
def _level(
    objective: Objective, state: State, population: _Population, temperature: float, draws: Floats
) -> None:
    """Metropolis steps at one temperature, for each walker in turn."""
    walkers, values = population
    for step in range(len(draws)):
        k = step % len(walkers)
        _propose(state, walkers, walkers[k], draws[step])
        value = value_at(objective, state, state.trial)
        rise = value - values[k]
        if not rise > 0 or (
            rise < 40 * temperature and draws[step, 3] < math.exp(-rise / temperature)
        ):
            copy(state.trial, walkers[k])
            values[k] = value
            if value < state.progress.value:
                state.progress.value = value
                copy(state.trial, state.x)


@dataclass(frozen=True, kw_only=True)
class Annealing(Method):
    """Accept a rise ΔF with probability exp(-ΔF / T) while T falls, then ``polish`` the best.

    Kirkpatrick, Gelatt and Vecchi, Science 220, 671 (1983). It needs a box and no start, and suits
    many minima that lie in a wider funnel; no method can promise to find a narrow, isolated one.
    At each level, ``walkers`` points share ``steps`` steps. T begins at ``temperature``, by
    default the spread of F over the box. ``"geometric"`` cooling multiplies it by ``factor`` until
    the walkers have frozen. ``"logarithmic"`` cooling divides it by ln(e + k), which is far too
    slow to freeze them, so that after 200 levels they are quenched.
    """

    cooling: str = "geometric"
    factor: float = 0.9
    steps: int | None = None
    temperature: float | None = None
    walkers: int = 24
    polish: Method | str = "auto"
    name = "annealing"
    is_global = True
    takes_constraints = True

    def __post_init__(self) -> None:
        if self.cooling not in _COOLINGS:
            raise unknown_name(self.cooling, _COOLINGS, "cooling", "Annealing")
        self._require("factor", 0.0, 0.9999, "(]")
        self._require("steps", 1, 10_000_000, "[]")
        self._require("temperature", 0.0)
        self._require("walkers", 3, 10_000, "[]")
        resolve(self.polish)

    def minimise(self, task: Task, x: Floats) -> Outcome:
        task.require_box(self.name)
        self._require_few(x.size, _MOST_VARIABLES, "Give a start and use a local method")
        landscape = task
        if task.constraints is not None:
            # Stiff, since no multipliers help here to keep the constraints.
            landscape = constrained.AugmentedTask(task, x, stiffness=1e3).inner
        cooled = self._cool(landscape, x)
        if cooled.status != Status.SMALL_STEP:
            return cooled
        polish, task = resolve(self.polish), task.remaining_after(cooled)
        return replace(best_descent(polish, task, cooled.x[None]).after(cooled), minima=())

    def _cool(self, task: Task, x: Floats) -> Outcome:
        """The best point that any walker has seen."""
        d, count = x.size, self.walkers
        walkers = latin_hypercube(task, count)
        walkers[0] = x
        values = np.array([task.value(walker) for walker in walkers])
        state = new_state(walkers[values.argmin()], np.ones(d), task)
        population, state.progress.value = _Population(walkers, values), values.min()
        steps = self.steps or 100 * max(d, 4)
        first = self.temperature or _spread(values)
        objective = task.without_hessian
        solver = variant(_level, objective.value)
        path, status, level = [], Status.SMALL_STEP, 0
        while not self._is_done(level, walkers, task):
            if level == task.max_iterations:
                status = Status.SPENT
                break
            draws = task.chance.generator.random((steps, _DRAWS))
            temperature = first * self._cooled(level)
            switch.run(solver, objective, state, population, temperature, draws, ahead=1e-3 * steps)
            level += 1
            path += [np.append(state.progress.value, state.x)[None]] if task.record else []
        return Outcome(
            state.x, state.progress.value, status, level, count + level * steps, tuple(path)
        )

    def _cooled(self, level: int) -> float:
        """The temperature as a share of the first."""
        if self.cooling == "geometric":
            return self.factor**level
        return _QUENCH ** max(level - _LOGARITHMIC_LEVELS, 0) / math.log(math.e + level)

    def _is_done(self, level: int, walkers: Floats, task: Task) -> bool:
        gathered = (
            level % 4 == 3 and (np.ptp(walkers, axis=0) <= 1e-4 * (task.upper - task.lower)).all()
        )
        return bool(gathered) or self._cooled(level) < _COLDEST


def _spread(values: Floats) -> float:
    """The median height above the lowest, which a few huge values do not inflate."""
    finite = values[np.isfinite(values)]
    heights = finite[finite > finite.min()] - finite.min() if finite.size else finite
    return float(np.median(heights)) if heights.size else 1.0


DEFAULT = Annealing()
