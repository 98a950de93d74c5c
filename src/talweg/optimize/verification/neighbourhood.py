"""Questions about a function near one point that are answered by its values alone."""

import sys
from typing import NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.optimize.task import Task
from talweg.optimize.vectors import EPSILON

# Relative lengths of step, from a few units in the last place to far beyond the point itself.
_LENGTHS = 6.0 ** np.arange(-19, 6)


class Ray(NamedTuple):
    """The lowest point found along a ray."""

    x: Floats
    value: float
    level: bool = False
    """Whether the function stayed within its noise, however long the step."""
    blocked: bool = False
    """Whether it was NaN or infinite almost at once."""


class Neighbourhood:
    """A function around x. It counts its evaluations, and never makes one outside the box."""

    def __init__(self, task: Task, x: Floats) -> None:
        self.task, self.x, self.size = task, x, task.size(x)
        self.evaluations = 0
        # Seeded, so that a verdict can be reproduced.
        self.generator = np.random.default_rng(0)
        self.value = self.value_at(x)
        self.noise = self._measure_noise()

    def value_at(self, x: Floats) -> float:
        self.evaluations += 1
        return self.task.value(self.task.clip(x))

    def gradient_at(self, x: Floats) -> Floats:
        self.evaluations += 1
        out = np.empty(1 + x.size)
        self.task.objective.gradient(self.task.clip(x), out)
        return out[1:]

    def distance(self, x: Floats) -> float:
        """How far a point is, relative to the sizes of the variables."""
        return float(np.max(np.abs(x - self.x) / self.size))

    def unit(self, direction: Floats) -> Floats:
        """A direction scaled to a relative length of one."""
        longest: float = np.max(np.abs(direction) / self.size)
        return direction / longest

    def random_direction(self) -> Floats:
        """A direction of unit relative length that leads away from the nearer bounds."""
        direction = self.unit(self.generator.uniform(-1, 1, self.x.size) * self.size)
        reached = self.x + 1e-4 * direction
        return np.where(reached == self.task.clip(reached), direction, -direction)

    def curvature_limits(self) -> Floats:
        """The most that the curvature along each axis can be, by the values very near to x."""
        steps = 1e-8 * self.size
        rises = [
            sum(abs(self.value_at(self.x + side) - self.value) for side in (shift, -shift))
            for shift in np.diag(steps)
        ]
        limits: Floats = 4 * (np.array(rises) + self.noise) / steps**2
        return limits

    def search(self, direction: Floats) -> Ray:
        """Follow a ray in ever longer steps until the function rises above its noise."""
        if not (np.isfinite(direction).all() and direction.any()):
            return Ray(self.x, self.value)
        lowest, value, last = self.x, self.value, self.x
        direction = self.unit(direction)
        for length in _LENGTHS:
            point = self.task.clip(self.x + length * direction)
            if np.array_equal(point, last):
                if length > 1e-9:
                    return Ray(lowest, value)  # into a corner of the box
                continue
            found, last = self.value_at(point), point
            if found == np.inf:
                return Ray(lowest, value, blocked=length < 1e-7)
            if found < value:
                lowest, value = point, found
            elif found > value + self.noise + 4 * EPSILON * abs(value):
                return Ray(lowest, value)
        return Ray(lowest, value, level=self.value - value <= self.noise)

    def rises_abruptly(self, direction: Floats) -> bool:
        """Whether a level stretch ends at a definite place, like max(x, 0)² and unlike exp(x)."""
        direction = self.unit(direction)

        def rise(length: float) -> float:
            return self.value_at(self.x + length * direction) - self.value

        level = 0.0
        for risen in _LENGTHS:
            if rise(risen) > self.noise:
                break
            level = risen
        else:
            return True  # it ends at a bound
        for _ in range(30):
            middle = 0.5 * (level + risen)
            level, risen = (level, middle) if rise(middle) > self.noise else (middle, risen)
        edge = self.x + risen * direction
        beyond = 1e-3 * np.max(np.abs(direction) / self.task.size(edge)) ** -1
        return rise(risen + beyond) > 100 * self.noise

    def _measure_noise(self) -> float:
        """A bound on the rounding of the function, from differences that a smooth one would lack.

        After Moré and Wild, SIAM J. Sci. Comput. 33, 1292 (2011). The points lie to one side, so
        that a kink at x does not count, and spread until the function responds to them.
        """
        least = max(8 * EPSILON * abs(self.value), sys.float_info.min)
        direction = self.random_direction()
        for spacing in 1e-14 * 30.0 ** np.arange(7):
            values = np.array(
                [self.value_at(self.x + k * spacing * direction) for k in range(1, 10)]
            )
            if not np.isfinite(values).all():
                direction = -direction
            elif np.unique(values).size > 4:
                return max(least, float(np.abs(np.diff(values, 4)).max()))
        return least
