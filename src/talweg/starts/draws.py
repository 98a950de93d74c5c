"""Random values of a parameter that suit its role and the features of the data.

All probabilities and ranges here are choices. They are in the units of the data.
"""

import math
from dataclasses import dataclass

import numpy as np

from talweg.arrays import Flags, Floats, Integers
from talweg.starts.features import DataFeatures, log_uniform
from talweg.starts.roles import Role


@dataclass
class StartSampler:
    """Each method draws one value for each of ``count`` candidates."""

    random: np.random.Generator
    count: int

    def chance(self, probability: float) -> Flags:
        return self.random.random(self.count) < probability

    def signs(self, positive: float) -> Floats:
        return np.where(self.chance(positive), 1.0, -1.0)

    def log_uniform(self, low: Floats | float, high: Floats | float) -> Floats:
        return log_uniform(self.random, low, high, self.count)

    def anything(self) -> Floats:
        """A number of which nothing is known: most are near 1 in size, and a few far from it."""
        decades = self.random.choice([0.5, 1.5, 4.0, 8.0], self.count, p=[0.35, 0.35, 0.2, 0.1])
        sizes: Floats = 10 ** (decades * self.random.normal(size=self.count))
        return self.signs(0.8) * sizes

    def within(self, values: Floats, low: float, high: float) -> Floats:
        """The values, with those outside the bounds negated, or else drawn within them."""
        values = np.where(np.isfinite(values), values, 1.0)
        if low == -np.inf and high == np.inf:
            return values
        if np.isinf(high - low):
            edge, side = (low, 1) if np.isfinite(low) else (high, -1)
            sizes = np.where(self.chance(0.5), abs(values), abs(edge) or 1.0)
            inside = edge + side * sizes * self.log_uniform(1e-2, 10.0)
        else:
            even = self.random.uniform(low, high, self.count)
            small = (
                self.log_uniform(low, high) if low * high > 0 else even * self.log_uniform(1e-4, 1)
            )
            inside = np.where(self.chance(0.6), even, small)
        for other in (-values, inside):
            values = np.where((low < values) & (values < high), values, other)
        return values

    def for_role(self, role: Role, features: DataFeatures, rows: Integers) -> Floats:
        """``rows`` (count,) are features, which the positions of one component share."""
        x = role.variable
        if role.kind == "phase":
            return role.unit * self.random.uniform(-math.pi, math.pi, self.count)
        if role.kind == "position":
            return self._positions(x, rows) * math.copysign(role.unit, role.power)
        if role.kind == "wave":  # unless a constant shows it, it may be angular or not
            is_round = abs(math.remainder(math.log10(role.unit), 1)) < 1e-9
            turn = np.where(self.chance(0.5 if is_round else 0.9), 1.0, math.tau)
            return role.value(features.frequencies(x, self.count) / turn)  # type: ignore[no-any-return]
        heights = abs(features.heights[rows])
        in_y = np.where(heights > 0, heights, 1.0) ** role.power_of_y
        sizes = self._lengths(x) ** role.power if role.power else self.log_uniform(0.1, 10.0)
        return role.unit * in_y * sizes * self.signs(0.8)

    def for_any_role(self, x: Floats, features: DataFeatures) -> Floats:
        """For a parameter whose role is not known, or may have been mistaken."""
        rows, height = features.rows(self.count), np.ptp(features.heights) or 1.0
        roles = [Role("position", x, 1), *(Role("scale", x, power) for power in (1, -1, 0))]
        roles.append(Role("wave", x, int(self.random.choice([-1, -1, 1]))))
        choices = [self.for_role(role, features, rows) for role in roles]
        in_y = height ** self.signs(0.7) * self.log_uniform(0.1, 3.0) * self.signs(0.8)
        choices += [self.anything(), in_y, in_y * choices[1] ** self.signs(0.5)]
        return np.choose(self.random.integers(len(choices), size=self.count), choices)

    def _positions(self, x: Floats, rows: Integers) -> Floats:
        """Near some rows, or else outside the range of the data, as a pole or a threshold is."""
        neighbours = x[abs(rows - 1) % len(x)]
        places = x[rows] + self.random.uniform(-0.7, 0.7, self.count) * (neighbours - x[rows])
        beyond = np.ptp(x) * self.log_uniform(1e-3, 30.0)
        outside = np.where(self.chance(0.7), x.min() - beyond, x.max() + beyond)
        # On data that span decades, the place that counts may be a small number beyond zero.
        outside = np.where(self.chance(0.35), -places * self.log_uniform(0.3, 3.0), outside)
        return np.where(self.chance(0.8), places, outside)

    def _lengths(self, x: Floats) -> Floats:
        """Distances between values of x, from neighbours to the whole span; or else from 0."""
        values = np.unique(x)
        count = len(values)
        fewest = np.where(self.chance(0.25), 1.0, max(count / 30, 1.0))
        steps = self.log_uniform(fewest, count).astype(np.intp).clip(max=count - 1)
        first = self.random.integers(count - steps)
        sizes = abs(values[first + steps] - values[first] * self.chance(0.7))
        return np.where(sizes > 0, sizes, abs(values).max() or 1.0) * self.log_uniform(0.3, 4.0)
