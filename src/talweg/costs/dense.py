"""A dense covariance that changes with the parameters, which must be factorised at each step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from talweg.arrays import Floats
from talweg.costs.errors_in_x import linearised
from talweg.data.matrices import cholesky
from talweg.data.noise import Noise, dense_covariance


@dataclass(frozen=True)
class DenseWhitening:
    """Takes rows of the residual, the reference of relative errors, and the derivatives by x."""

    yerr: Sequence[Noise]
    xerr: Sequence[Noise]

    def __call__(self, rows: Floats) -> Floats:
        residual, reference, *derivatives = rows
        count, roughness = len(residual), np.zeros(len(residual))
        scales = [reference if source.relative else None for source in self.yerr]
        in_y = dense_covariance(self.yerr, count, scales)
        if not self.xerr:
            return _whitened(in_y, residual)
        in_x, slope = dense_covariance(self.xerr, count, [None] * len(self.xerr)), derivatives[0]

        def covariance(slope: Floats, roughness: Floats) -> Floats:
            return in_y + in_x * np.outer(slope, slope) + np.diag(roughness**2)

        def regression(slope: Floats, rough: Floats) -> tuple[Callable[[Floats], Floats], Floats]:
            coupling = slope[:, None] * in_x
            gain = cho_solve((cholesky(covariance(slope, rough)), True), coupling, False, False)
            return gain.T.__matmul__, in_x.diagonal() - (coupling * gain).sum(axis=0)

        if len(derivatives) > 1:
            residual, slope, roughness = linearised(
                residual, derivatives, in_x.diagonal(), regression
            )
        return _whitened(covariance(slope, roughness), residual)


def _whitened(covariance: Floats, residual: Floats) -> Floats:
    return solve_triangular(cholesky(covariance), residual, lower=True, check_finite=False)  # type: ignore[no-any-return]
