"""Constraints that can only be called, each component with differences of its own."""

from collections.abc import Callable, Sequence

import numpy as np

from talweg.arrays import Floats
from talweg.optimize.numerical import Numerical
from talweg.optimize.objective import Timed
from talweg.optimize.task import Constraints


class OpaqueConstraints:
    """Scalar functions of the first d inputs, as the routines of `Constraints`."""

    def __init__(self, parts: Sequence[Numerical], d: int) -> None:
        self.parts, self.d = parts, d

    def routines(self, floors: Floats) -> Constraints:
        return Constraints(Timed(self.values), Timed(self.jacobian), Timed(self.curvature), floors)

    def values(self, x: Floats, out: Floats) -> None:
        out[: len(self.parts)] = [part.function(x[: self.d]) for part in self.parts]

    def jacobian(self, x: Floats, out: Floats) -> None:
        m, d, row = len(self.parts), self.d, np.empty(1 + self.d)
        for j, part in enumerate(self.parts):
            part.gradient(x[:d], row)
            out[j], out[m + j * d : m + (j + 1) * d] = row[0], row[1:]

    def curvature(self, inputs: Floats, out: Floats) -> None:
        d = self.d
        derivatives, out[: d * d] = np.empty(1 + d + d * d), 0.0
        for part, weight in zip(self.parts, inputs[-len(self.parts) :], strict=True):
            if weight != 0:
                part.hessian(inputs[:d], derivatives)
                out[: d * d] += weight * derivatives[1 + d :]


def components(function: Callable[[Floats], Floats], count: int) -> list[Callable[[Floats], float]]:
    """A function of several values as scalar functions, which share a call at the same point."""
    latest: dict[bytes, Floats] = {}

    def component(j: int) -> Callable[[Floats], float]:
        def value(x: Floats) -> float:
            key = x.tobytes()
            if key not in latest:
                latest.clear()
                latest[key] = function(x)
            return float(latest[key].flat[j])

        return value

    return [component(j) for j in range(count)]
