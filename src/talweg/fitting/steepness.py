"""With x errors a steep curve has large uncertainties, which its chi2 does not pay for."""

import numpy as np

from talweg.arrays import Floats
from talweg.costs.least_squares import LeastSquares
from talweg.data.noise import dense_covariance
from talweg.problem.problem import Problem
from talweg.problem.setup import Setup


def has_x_errors(setup: Setup) -> bool:
    return any(isinstance(part, LeastSquares) and part.xerr for part in setup.cost.parts)


def log_determinant(problem: Problem, point: Floats) -> float:
    """ln det V of the data whose variance follows the model: by x errors, or by relative ones.

    Without it a curve could make chi2 as small as it likes by being steep. A shift that all points
    share is left out, since it can absorb only one degree of freedom.
    """
    total = 0.0
    for j, part in enumerate(problem.parts):
        if isinstance(part, LeastSquares) and (part.xerr or any(s.relative for s in part.yerr)):
            each = problem.expressions[j]
            weights, *scales = (
                None if node is None else problem.column(node, each.terms[0].axis, point)
                for node in each.noise
            )
            if weights is None:
                covariance = dense_covariance((*part.yerr, *part.xerr), part.size, scales)
                total += np.linalg.slogdet(covariance)[1]
            else:
                total -= 2 * np.log(weights).sum()
    return float(total)
