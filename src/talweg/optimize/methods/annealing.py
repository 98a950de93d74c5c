"""Simulated annealing."""

import math
from dataclasses import dataclass, replace

import numpy as np

from talweg.arrays import Floats
from talweg.errors import unknown_name
from talweg.kernel import switch
from talweg.kernel.jittable import jittable
from talweg.optimize import constrained
from talweg.optimize.box import move
from talweg.optimize.method import Method
from talweg.optimize.methods import resolve
from talweg.optimize.objective import Objective
from talweg.optimize.starts import best_descent, latin_hypercube
from talweg.optimize.status import Status
from talweg.optimize.task import Outcome, Task
from talweg.optimize.vectors import combine, copy
from talweg.optimize.walk import Needs, Walk, new_walk, value_at, variant

_COOLINGS = ("geometric", "logarithmic")
_MOST_VARIABLES = 200

# Choices: the fall in temperature after which all is frozen, the levels of logarithmic cooling and
# the factor of the quench that follows them, and the uniform numbers that one step takes.
_COLDEST = 1e-10
_LOGARITHMIC_LEVELS = 200
_QUENCH = 0.8
_DRAWS = 4

# The walk's memory holds the walkers, its ledger their values, and x the best point ever seen.


@jittable
def _propose(walk: Walk, walker: Floats, draws: Floats) -> None:
    """Move one variable by any share of its range, or follow the gap between two walkers.

    Such gaps shrink as the walkers gather, lie along the valley that they share, and span the
    distance from one minimum to another, which is often that to a third (ter Braak, 2006).
    """
    d, count = walker.size, len(walk.memory)
    kind, i = divmod(int(draws[0] * 10 * d), d)
    first, second = divmod(int(draws[1] * count * (count - 1)), count - 1)
    one, other = walk.memory[first], walk.memory[(first + 1 + second) % count]
    if kind < 4:
        width, share = walk.upper[i] - walk.lower[i], 2 * draws[2] - 1
        if kind == 0:
            moved = walk.lower[i] + draws[2] * width
        elif kind == 1:
            moved = walker[i] + share * width * math.exp(-7 * draws[1])
        else:
            moved = walker[i] + (one[i] - other[i]) * (1.0 if kind == 2 else share)
        copy(walker, walk.trial)
        walk.trial[i] = min(max(moved, walk.lower[i]), walk.upper[i])
    else:
        combine(1.0, one, -1.0, other, walk.direction)
        length = 1.0 if kind < 9 else draws[2] ** 2
        if kind < 7:
            partner = int(draws[2] * d)
            for j in range(d):
                walk.direction[j] = walk.direction[j] if j in (i, partner) else 0.0
        move(walker, length, walk.direction, walk.lower, walk.upper, walk.trial)


@jittable
def _level(objective: Objective, walk: Walk, temperature: float, draws: Floats) -> None:
    """Metropolis steps at one temperature, for each walker in turn."""
    for step in range(len(draws)):
        k = step % len(walk.memory)
        _propose(walk, walk.memory[k], draws[step])
        value = value_at(objective, walk, walk.trial)
        rise = value - walk.ledger[k]
        if not rise > 0 or (
            rise < 40 * temperature and draws[step, 3] < math.exp(-rise / temperature)
        ):
            copy(walk.trial, walk.memory[k])
            walk.ledger[k] = value
            if value < walk.here[0]:
                walk.here[0] = value
                copy(walk.trial, walk.x)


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
            terms, _ = constrained.first_terms(task, x)
            terms.penalties[:] *= 1e3  # no multipliers help here to keep the constraints
            landscape = constrained.penalised(task, terms)
        walk, cooled = self._cool(landscape, x)
        if cooled.stop != Status.SMALL_STEP:
            return cooled
        task = task.remaining_after(cooled)
        starts = _distinct_best(task, walk)
        return replace(best_descent(resolve(self.polish), task, starts).after(cooled), minima=())

    def _cool(self, task: Task, x: Floats) -> tuple[Walk, Outcome]:
        d, count = x.size, self.walkers
        walk = new_walk(x, np.ones(d), task, Needs(memory=(count, d), ledger=count))
        walk.memory[:] = latin_hypercube(task, count)
        walk.memory[0] = x
        walk.ledger[:] = [task.value(walker) for walker in walk.memory]
        walk.here[0], walk.x[:] = walk.ledger.min(), walk.memory[walk.ledger.argmin()]
        steps = self.steps or 100 * max(d, 4)
        first = self.temperature or _spread(walk.ledger)
        objective = task.without_hessian
        solver = variant(_level, objective.value)
        path, stop, level = [], Status.SMALL_STEP, 0
        while not self._is_done(level, walk, task):
            if level == task.max_iterations:
                stop = Status.SPENT
                break
            draws = task.chance.generator.random((steps, _DRAWS))
            temperature = first * self._cooled(level)
            switch.run(solver, objective, walk, temperature, draws, ahead=1e-3 * steps)
            level += 1
            path += [np.append(walk.here[0], walk.x)[None]] if task.record else []
        return walk, Outcome(walk.x, walk.here[0], stop, level, count + level * steps, tuple(path))

    def _cooled(self, level: int) -> float:
        """The temperature as a share of the first."""
        if self.cooling == "geometric":
            return self.factor**level
        return _QUENCH ** max(level - _LOGARITHMIC_LEVELS, 0) / math.log(math.e + level)

    def _is_done(self, level: int, walk: Walk, task: Task) -> bool:
        gathered = (
            level % 4 == 3
            and (np.ptp(walk.memory, axis=0) <= 1e-4 * (task.upper - task.lower)).all()
        )
        return bool(gathered) or self._cooled(level) < _COLDEST


def _spread(values: Floats) -> float:
    """The median height above the lowest, which a few huge values do not inflate."""
    finite = values[np.isfinite(values)]
    heights = finite[finite > finite.min()] - finite.min() if finite.size else finite
    return float(np.median(heights)) if heights.size else 1.0


def _distinct_best(task: Task, walk: Walk) -> Floats:
    """The best point ever seen, and the lowest few walkers that are elsewhere."""
    starts, reach = [walk.x], 1e-2 * (task.upper - task.lower)
    for walker in walk.memory[np.argsort(walk.ledger)]:
        if len(starts) < 4 and all((np.abs(walker - start) > reach).any() for start in starts):
            starts.append(walker)
    return np.array(starts)


DEFAULT = Annealing()
