"""Bounds removed by a change of variables."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.kernel.jittable import Routine, call, jittable
from talweg.optimize.method import Method
from talweg.optimize.methods import resolve
from talweg.optimize.objective import Objective
from talweg.optimize.task import Outcome, Task

_LOWER, _UPPER, _POINT, _SLOPE, _BEND = range(5)


@jittable
def _transform(u: Floats, table: Floats) -> None:
    """x = a + (b - a)(sin u + 1) / 2 and its two derivatives, where a variable has both bounds."""
    for i in range(u.size):
        half = 0.5 * (table[_UPPER, i] - table[_LOWER, i])
        if half < np.inf:
            sine = math.sin(u[i]) if abs(u[i]) < np.inf else np.nan
            table[_POINT, i] = min(table[_LOWER, i] + half * (sine + 1), table[_UPPER, i])
            table[_SLOPE, i] = half * math.cos(u[i]) if abs(u[i]) < np.inf else np.nan
            table[_BEND, i] = -half * sine
        else:
            table[_POINT, i], table[_SLOPE, i], table[_BEND, i] = u[i], 1.0, 0.0


class _Transformed(NamedTuple):
    """A routine of x, up to some order of derivative, as a routine of u."""

    base: Routine
    table: Floats
    order: int

    @jittable
    def __call__(self, u: Floats, out: Floats) -> None:
        d, table = u.size, self.table
        _transform(u, table)
        call(self.base, table[_POINT], out)
        for i in range(d if self.order > 1 else 0):
            for j in range(d):
                out[1 + d + i * d + j] *= table[_SLOPE, i] * table[_SLOPE, j]
            out[1 + d + i * d + i] += table[_BEND, i] * out[1 + i]
        for i in range(d if self.order > 0 else 0):
            out[1 + i] *= table[_SLOPE, i]


@dataclass(frozen=True)
class SineBox(Method):
    """Write x = a + (b - a)(sin u + 1) / 2 and let ``method`` vary u freely, as MINUIT does.

    Bounds are otherwise kept by projection, which is better: here each bound is a stationary
    point, and x has no digits below 1e-16 of its range. A one-sided bound is still projected.
    """

    method: Method | str = "auto"
    name = "sine-box"

    def __post_init__(self) -> None:
        resolve(self.method)

    def minimise(self, task: Task, x: Floats) -> Outcome:
        table = np.zeros((5, x.size))
        table[_LOWER], table[_UPPER] = task.lower, task.upper
        width = task.upper - task.lower
        boxed = np.isfinite(width)

        def original(u: Floats) -> Floats:
            _transform(u, table)
            return np.array(table[_POINT])

        with np.errstate(invalid="ignore"):
            share = np.nan_to_num((x - task.lower) / width, nan=0.5)
        angles = np.where(boxed, np.arcsin(np.clip(2 * share - 1, -1, 1)), x)
        routines = (_Transformed(base, table, k) for k, base in enumerate(task.objective))
        free = replace(
            task,
            objective=Objective(*routines),
            lower=np.where(boxed & (width > 0), -np.inf, np.where(boxed, 0.0, task.lower)),
            upper=np.where(boxed & (width > 0), np.inf, np.where(boxed, 0.0, task.upper)),
            typical=np.where(boxed, 1.0, task.typical),
            metric=None,
            differences=lambda u, _: task.calibrate(original(u)),
        )
        outcome = resolve(self.method).minimise(free, angles)
        for block in outcome.path:
            for row in block:
                row[1:] = original(row[1:])
        return replace(outcome, x=original(outcome.x))


DEFAULT = SineBox()
