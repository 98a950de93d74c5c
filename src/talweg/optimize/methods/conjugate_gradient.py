"""Nonlinear conjugate gradients."""

from dataclasses import dataclass

from talweg.kernel.jittable import jittable
from talweg.optimize.descent import cautious_reach, descent
from talweg.optimize.line_search import CLOSE, line_search
from talweg.optimize.method import LocalMethod, MethodPlan
from talweg.optimize.objective import Objective
from talweg.optimize.task import Task
from talweg.optimize.vectors import combine, copy, dot, keep, multiply, weighted_dot
from talweg.optimize.walk import AGE, OWN, Needs, Walk

_LAST_SQUARE = OWN  # g·g before the last step


@jittable
def polak_ribiere(objective: Objective, walk: Walk) -> float:
    """d ← -g₊ + β d with β = g₊·(g₊ - g) / g·g, or -g₊ alone if that would not lead down."""
    steepest, beta = walk.trial, 0.0
    multiply(-1.0, walk.metric, walk.gradient, steepest)
    square = -dot(steepest, walk.gradient)
    if walk.numbers[AGE] % (3 * walk.x.size + 3):
        beta = weighted_dot(walk.gradient, walk.change, walk.metric) / walk.numbers[_LAST_SQUARE]
    walk.numbers[_LAST_SQUARE] = square
    combine(1.0, steepest, beta, walk.direction, walk.direction)
    keep(walk.free, walk.direction)
    if not (beta > 0 and dot(walk.direction, walk.gradient) < -0.01 * square):
        copy(steepest, walk.direction)
    return cautious_reach(walk)


_SOLVER = descent(polak_ribiere, line_search)


@dataclass(frozen=True)
class ConjugateGradient(LocalMethod):
    """Polak and Ribière's conjugate gradients (1969), restarted now and then and if β < 0.

    It ends in d steps on a quadratic in d variables and keeps only a few vectors, so it suits
    large problems. It slows down when the variables are badly scaled.
    """

    name = "conjugate-gradient"

    def plan(self, task: Task) -> MethodPlan:
        return MethodPlan(_SOLVER, Needs(settings=(CLOSE,)), budget=100_000)


DEFAULT = ConjugateGradient()
