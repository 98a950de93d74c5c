"""Nonlinear conjugate gradients."""

from dataclasses import dataclass

from talweg.kernel.jittable import Record, jittable, record
from talweg.optimize.descent import (
    descent,
    longest_step,
)
from talweg.optimize.line_search import CLOSE, line_search
from talweg.optimize.method import LocalMethod, Recipe
from talweg.optimize.objective import Objective
from talweg.optimize.state import State
from talweg.optimize.task import Task
from talweg.optimize.vectors import combine, copy, dot, keep, multiply, weighted_dot


@record
class _Memory(Record):
    last_square: float  # g·g before the last step


@jittable
def polak_ribiere(objective: Objective, state: State, memory: _Memory) -> float:
    """d ← -g₊ + β d with β = g₊·(g₊ - g) / g·g, or -g₊ alone if that would not lead down."""
    steepest, beta = state.trial, 0.0
    multiply(-1.0, state.metric, state.projected_gradient, steepest)
    square = -dot(steepest, state.projected_gradient)
    if state.progress.iterations % (3 * state.x.size + 3):
        beta = (
            weighted_dot(state.projected_gradient, state.change, state.metric) / memory.last_square
        )
    memory.last_square = square
    combine(1.0, steepest, beta, state.direction, state.direction)
    keep(state.free, state.direction)
    if not (beta > 0 and dot(state.direction, state.projected_gradient) < -0.01 * square):
        copy(steepest, state.direction)
    return longest_step(state)


_SOLVER = descent(polak_ribiere, line_search(CLOSE))


@dataclass(frozen=True)
class ConjugateGradient(LocalMethod):
    """Polak and Ribière's conjugate gradients (1969), restarted now and then and if β < 0.

    It ends in d steps on a quadratic in d variables and keeps only a few vectors, so it suits
    large problems. It slows down when the variables are badly scaled.
    """

    name = "conjugate-gradient"

    def plan(self, task: Task) -> Recipe:
        return Recipe(_SOLVER, _Memory, budget=100_000)


DEFAULT = ConjugateGradient()
