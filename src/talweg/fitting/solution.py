"""Where a solver ended."""

import math
from typing import Any, NamedTuple

from talweg.arrays import Floats
from talweg.optimize.quadratic import Quadratic
from talweg.optimize.status import Status

TOLERANCE = 1e-7
"""Standard deviations. That gives six digits of a value even if its error is larger than itself."""

MAX_ITERATIONS = 10_000


class SolverResult(NamedTuple):
    """The defaults suit a point that Levenberg-Marquardt did not find."""

    point: Floats
    status: Status
    quadratic: Quadratic
    """The value, gradient and curvature of the cost there."""
    iterations: int = 0
    distance: float = math.inf
    """To the minimum, in standard deviations."""
    unit: float = 1.0
    """The change of the cost over one standard deviation."""
    rounding: float = 0.0
    """The rounding error of the value."""
    inverse: Floats | None = None
    """The inverse of the curvature, if it is well conditioned."""
    multipliers: Floats | None = None
    reason: str = ""
    """Why it failed, if its status does not say."""
    idle: tuple[int, ...] = ()
    """The variables whose derivative is all rounding."""
    jumps: Any = None
    """The `Jumps` that found this minimum, if a discontinuous cost needed a scan."""

    @classmethod
    def reported(
        cls,
        point: Floats,
        status: Status,
        quadratic: Quadratic,
        report: Floats,
        inverse: Floats | None = None,
    ) -> SolverResult:
        """With the numbers of Levenberg-Marquardt's `Work.report`."""
        iterations, distance, unit, rounding = report.tolist()
        return cls(point, status, quadratic, int(iterations), distance, unit, rounding, inverse)

    @property
    def converged(self) -> bool:
        return self.status == Status.CONVERGED

    @property
    def value(self) -> float:
        return self.quadratic.buffer.item(0)
