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


class _Transformation(NamedTuple):
    """The bounds, and x with its first and second derivatives at the last u."""

    lower: Floats
    upper: Floats
    x: Floats
    first: Floats
    second: Floats


@jittable
def _transform(u: Floats, transformation: _Transformation) -> None:
    """x = a + (b - a)(sin u + 1) / 2 where a variable has both bounds, and x = u elsewhere."""
    lower, upper, x, first, second = transformation
    for i in range(u.size):
        half = 0.5 * (upper[i] - lower[i])
        if half < np.inf:
            angle = u[i] if abs(u[i]) < np.inf else np.nan
            x[i] = min(lower[i] + half * (math.sin(angle) + 1), upper[i])
            first[i], second[i] = half * math.cos(angle), -half * math.sin(angle)
        else:
            x[i], first[i], second[i] = u[i], 1.0, 0.0


class _Transformed(NamedTuple):
    """A routine of x, up to some order of derivative, as a routine of u."""

    base: Routine
    transformation: _Transformation
    order: int

    @jittable
    def __call__(self, u: Floats, out: Floats) -> None:
        _, _, x, first, second = self.transformation
        _transform(u, self.transformation)
        call(self.base, x, out)
        d, gradient, hessian = u.size, out[1:], out[1 + u.size :]
        for i in range(d if self.order > 1 else 0):
            for j in range(d):
                hessian[i * d + j] *= first[i] * first[j]
            hessian[i * d + i] += second[i] * gradient[i]
        for i in range(d if self.order > 0 else 0):
            gradient[i] *= first[i]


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
        transformation = _Transformation(task.lower, task.upper, *np.zeros((3, x.size)))
        width = task.upper - task.lower
        boxed = np.isfinite(width)

        def original(u: Floats) -> Floats:
            _transform(u, transformation)
            return transformation.x.copy()

        with np.errstate(invalid="ignore"):
            share = np.nan_to_num((x - task.lower) / width, nan=0.5)
        angles = np.where(boxed, np.arcsin(np.clip(2 * share - 1, -1, 1)), x)
        routines = (_Transformed(base, transformation, k) for k, base in enumerate(task.objective))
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
