"""Where a solver ended."""

from typing import Any, NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.optimize.quadratic import Quadratic
from talweg.optimize.status import Status

TOLERANCE = 1e-7
"""Standard deviations. That gives six digits of a value even if its error is larger than itself."""


MAX_ITERATIONS = 10_000


class SolverResult(NamedTuple):
    """Where a solver ended."""

    point: Floats
    status: Status
    model: Floats
    """The value, gradient and curvature there."""
    report: Floats
    inverse: Floats | None
    """The inverse of the curvature, if it is well conditioned."""
    multipliers: Floats | None = None
    reason: str = ""
    """Why it failed, if its status does not say."""
    jumps: Any = None
    """The `jump_errors.Jumps` that found this minimum, if a discontinuous cost needed a scan."""

    @property
    def converged(self) -> bool:
        return self.status == Status.CONVERGED

    @property
    def value(self) -> float:
        return float(self.model[0])

    @classmethod
    def at(cls, point: Floats, status: Status, quadratic: Quadratic) -> SolverResult:
        """For a point that Levenberg-Marquardt did not find, so that its distance is not known."""
        return cls(point, status, quadratic.buffer, np.array([0.0, np.inf, 1.0, 0.0]), None)

    def amended(self, **changes: Any) -> SolverResult:
        names = ("iterations", "distance", "unit", "rounding")
        report = np.array([changes.pop(n, old) for n, old in zip(names, self.report, strict=True)])
        model = changes.pop("quadratic").buffer if "quadratic" in changes else self.model
        return self._replace(model=model, report=report, **changes)

    @property
    def quadratic(self) -> Quadratic:
        left = len(self.model) - 2
        k = next(k for k in range(len(self.point), -1, -1) if left - k in (k * k, 2 * k * k + 1))
        return Quadratic(self.model, k)

    @property
    def iterations(self) -> int:
        return int(self.report[0])

    @property
    def distance(self) -> float:
        return self.report.item(1)

    @property
    def unit(self) -> float:
        return self.report.item(2)

    @property
    def rounding(self) -> float:
        return self.report.item(3)

    def curvatures(self, count: int) -> Floats:
        """The diagonal of the curvature, for so many free parameters."""
        return self.model[1 + count : 1 + count + count * count : count + 1]
