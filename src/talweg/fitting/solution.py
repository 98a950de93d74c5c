"""Where a solver ended."""

from typing import Any, NamedTuple

from talweg.arrays import Floats
from talweg.optimize import levenberg_marquardt as lm

TOLERANCE = 1e-7
"""Standard deviations. That gives six digits of a value even if its error is larger than itself."""


MAX_ITERATIONS = 10_000


class SolverResult(NamedTuple):
    """Where a solver ended."""

    point: Floats
    status: int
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
        return self.status == lm.CONVERGED

    @property
    def value(self) -> float:
        return float(self.model[0])

    def curvatures(self, count: int) -> Floats:
        """The diagonal of the curvature, for so many free parameters."""
        return self.model[1 + count : 1 + count + count * count : count + 1]
