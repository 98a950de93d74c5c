"""The downhill simplex."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.kernel.jittable import jittable
from talweg.optimize.box import move
from talweg.optimize.method import LocalMethod, Recipe
from talweg.optimize.objective import Objective
from talweg.optimize.state import State, iterate, value_at
from talweg.optimize.status import Status
from talweg.optimize.task import Task
from talweg.optimize.vectors import EPSILON, combine, copy, fill, relative_size

_MOST_VARIABLES = 200  # a choice: it is hopeless long before


class _Simplex(NamedTuple):
    vertices: Floats  # (d + 1, d)
    values: Floats  # (d + 1,)
    centroid: Floats  # of all vertices but the worst
    reflection: float
    expansion: float
    contraction: float
    shrinkage: float
    size: float


@jittable
def _begin(objective: Objective, state: State, simplex: _Simplex) -> None:
    for k in range(len(simplex.vertices)):
        vertex = simplex.vertices[k]
        copy(state.x, vertex)
        if k > 0:
            i = k - 1
            edge = simplex.size * max(abs(vertex[i]), state.typical[i])
            above, below = state.upper[i] - vertex[i], vertex[i] - state.lower[i]
            vertex[i] += (
                min(edge, 0.5 * above) if above >= min(edge, below) else -min(edge, 0.5 * below)
            )
        simplex.values[k] = value_at(objective, state, vertex)
    state.progress.value = simplex.values[0]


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
def transform_simplex(objective: Objective, state: State, simplex: _Simplex) -> Status:
    """One reflection, expansion, contraction or shrinkage."""
    vertices, values, centroid = simplex.vertices, simplex.values, simplex.centroid
    best, second, worst = _rank(values)
    away, chosen, other = state.direction, state.trial, state.step
    fill(0.0, centroid)
    for k in range(values.size):
        if k != worst:
            combine(1.0, centroid, 1 / state.x.size, vertices[k], centroid)
    combine(1.0, centroid, -1.0, vertices[worst], away)
    value = _try(objective, state, centroid, simplex.reflection, chosen)
    if value < values[best]:
        expanded = _try(objective, state, centroid, simplex.expansion, other)
        if expanded < value:
            chosen, value = other, expanded
    elif not value < values[second]:
        # Contract toward the better of the worst vertex and its reflection.
        reflected, outside = value, value < values[worst]
        combine(1.0, chosen if outside else vertices[worst], -1.0, centroid, away)
        value = _try(objective, state, centroid, simplex.contraction, chosen)
        if not (value <= reflected if outside else value < values[worst]):
            _shrink(objective, state, simplex, best)
            chosen, value = vertices[worst], values[worst]
    copy(chosen, vertices[worst])
    values[worst] = value
    best = _rank(values)[0]
    copy(vertices[best], state.x)
    state.progress.value = values[best]
    return Status.RUNNING


@jittable
def _try(objective: Objective, state: State, centroid: Floats, length: float, out: Floats) -> float:
    move(centroid, length, state.direction, state.lower, state.upper, out)
    return value_at(objective, state, out)


@jittable
def _shrink(objective: Objective, state: State, simplex: _Simplex, best: int) -> None:
    vertices, edge = simplex.vertices, state.change
    for k in range(len(vertices)):
        if k != best:
            combine(1.0, vertices[k], -1.0, vertices[best], edge)
            move(vertices[best], simplex.shrinkage, edge, state.lower, state.upper, vertices[k])
            simplex.values[k] = value_at(objective, state, vertices[k])


@jittable
def _has_collapsed(objective: Objective, state: State, simplex: _Simplex) -> Status:
    vertices, values = simplex.vertices, simplex.values
    best, _, worst = _rank(values)
    level = values[worst] - values[best] <= 2 * EPSILON * abs(values[best])
    if state.progress.idle_iterations > (values.size if level else 100 + 20 * values.size):
        return Status.NO_PROGRESS
    for k in range(values.size):
        combine(1.0, vertices[(worst + k) % values.size], -1.0, vertices[best], state.change)
        if relative_size(state.change, state.x, state.typical) > state.progress.resolution:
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

    def plan(self, task: Task) -> Recipe:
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

        def simplex() -> _Simplex:
            return _Simplex(
                np.zeros((d + 1, d)), np.zeros(d + 1), np.zeros(d), *map(float, settings)
            )

        return Recipe(_SOLVER, simplex, budget=10_000 + 1000 * d * d, restarts_lower=True)


DEFAULT = NelderMead()
