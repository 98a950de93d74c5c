"""The downhill simplex."""

from dataclasses import dataclass

from talweg.arrays import Floats
from talweg.kernel.jittable import jittable
from talweg.optimize.box import move
from talweg.optimize.method import LocalMethod, MethodPlan
from talweg.optimize.objective import Objective
from talweg.optimize.status import Status
from talweg.optimize.task import Task
from talweg.optimize.vectors import EPSILON, combine, copy, fill, relative_size
from talweg.optimize.walk import AGE, IDLE, RESOLUTION, Needs, Walk, iterate, value_at

# The walk's memory holds the vertices, and its ledger their values.
_REFLECTION, _EXPANSION, _CONTRACTION, _SHRINKAGE, _SIZE = range(5)
_MOST_VARIABLES = 200  # a choice: it is hopeless long before


@jittable
def _begin(objective: Objective, walk: Walk) -> None:
    for k in range(len(walk.memory)):
        vertex = walk.memory[k]
        copy(walk.x, vertex)
        if k > 0:
            i = k - 1
            edge = walk.settings[_SIZE] * max(abs(vertex[i]), walk.typical[i])
            above, below = walk.upper[i] - vertex[i], vertex[i] - walk.lower[i]
            vertex[i] += (
                min(edge, 0.5 * above) if above >= min(edge, below) else -min(edge, 0.5 * below)
            )
        walk.ledger[k] = value_at(objective, walk, vertex)
    walk.here[0] = walk.ledger[0]


@jittable
def _rank(values: Floats) -> tuple[int, int, int]:
    """The positions of the best, the second worst and the worst."""
    best = worst = 0
    for k in range(values.size):
        best = k if values[k] < values[best] else best
        worst = k if values[k] >= values[worst] else worst
    second = best
    for k in range(values.size):
        second = k if k != worst and values[k] > values[second] else second
    return best, second, worst


@jittable
def transform_simplex(objective: Objective, walk: Walk) -> Status:
    """One reflection, expansion, contraction or shrinkage."""
    simplex, values, settings = walk.memory, walk.ledger, walk.settings
    best, second, worst = _rank(values)
    centroid, away, chosen, other = walk.gradient, walk.direction, walk.trial, walk.step
    fill(0.0, centroid)
    for k in range(values.size):
        if k != worst:
            combine(1.0, centroid, 1 / walk.x.size, simplex[k], centroid)
    combine(1.0, centroid, -1.0, simplex[worst], away)
    value = _try(objective, walk, settings[_REFLECTION], chosen)
    if value < values[best]:
        expanded = _try(objective, walk, settings[_EXPANSION], other)
        if expanded < value:
            chosen, value = other, expanded
    elif not value < values[second]:
        # Contract toward the better of the worst vertex and its reflection.
        reflected, outside = value, value < values[worst]
        combine(1.0, chosen if outside else simplex[worst], -1.0, centroid, away)
        value = _try(objective, walk, settings[_CONTRACTION], chosen)
        if not (value <= reflected if outside else value < values[worst]):
            _shrink(objective, walk, best)
            chosen, value = simplex[worst], values[worst]
    copy(chosen, simplex[worst])
    values[worst] = value
    best = _rank(values)[0]
    walk.numbers[IDLE] = 0 if values[best] < walk.here[0] else walk.numbers[IDLE] + 1
    copy(simplex[best], walk.x)
    walk.here[0] = values[best]
    return Status.RUNNING


@jittable
def _try(objective: Objective, walk: Walk, length: float, out: Floats) -> float:
    move(walk.gradient, length, walk.direction, walk.lower, walk.upper, out)
    return value_at(objective, walk, out)


@jittable
def _shrink(objective: Objective, walk: Walk, best: int) -> None:
    for k in range(len(walk.memory)):
        if k != best:
            combine(1.0, walk.memory[k], -1.0, walk.memory[best], walk.change)
            shrinkage, vertex = walk.settings[_SHRINKAGE], walk.memory[k]
            move(walk.memory[best], shrinkage, walk.change, walk.lower, walk.upper, vertex)
            walk.ledger[k] = value_at(objective, walk, vertex)


@jittable
def _has_collapsed(objective: Objective, walk: Walk) -> Status:
    simplex, values = walk.memory, walk.ledger
    best, _, worst = _rank(values)
    if walk.numbers[IDLE] > 100 + 20 * values.size:
        return Status.NO_PROGRESS
    level = values[worst] - values[best] <= 2 * EPSILON * abs(values[best])
    if level and walk.numbers[AGE] > 0 and walk.numbers[IDLE] > values.size:
        return Status.NO_PROGRESS
    for k in range(values.size):
        combine(1.0, simplex[(worst + k) % values.size], -1.0, simplex[best], walk.change)
        if relative_size(walk.change, walk.x, walk.typical) > walk.numbers[RESOLUTION]:
            return Status.RUNNING
    return Status.SMALL_STEP


_SOLVER = iterate(_begin, _has_collapsed, transform_simplex)


@dataclass(frozen=True, kw_only=True)
class NelderMead(LocalMethod):
    """Roll a simplex of d + 1 points downhill: Nelder and Mead, Comput. J. 7, 308 (1965).

    It uses values alone, so it suits kinks and a few variables. The simplex can collapse short of
    a minimum, and is then built afresh. Its first edges are ``size`` times each variable.
    Coefficients left at None are the classical 1, 2, ½, ½ for up to two variables, and beyond
    that Gao and Han's, Comput. Optim. Appl. 51, 259 (2012).
    """

    reflection: float = 1.0
    expansion: float | None = None
    contraction: float | None = None
    shrinkage: float | None = None
    size: float = 0.1
    name = "nelder-mead"

    def __post_init__(self) -> None:
        self._require("reflection", 0.0)
        self._require("expansion", float(self.reflection))
        self._require("contraction", 0.0, 1.0)
        self._require("shrinkage", 0.0, 1.0)
        self._require("size", 0.0)

    def plan(self, task: Task) -> MethodPlan:
        d = task.lower.size
        self._require_few(d, _MOST_VARIABLES)
        n = max(d, 2)
        settings = (
            self.reflection,
            self.expansion or self.reflection * (1 + 2 / n),
            self.contraction or 0.75 - 0.5 / n,
            self.shrinkage or 1 - 1 / n,
            self.size,
        )
        needs = Needs(memory=(d + 1, d), ledger=d + 1, settings=settings)
        return MethodPlan(_SOLVER, needs, budget=10_000 + 1000 * d * d, follows_examiner=True)


DEFAULT = NelderMead()
