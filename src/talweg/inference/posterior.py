"""A fit's cost as a density to be sampled."""

import math
from typing import NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.errors import InputError
from talweg.inference.conditions import constraints_of
from talweg.inference.estimate import Estimate
from talweg.inference.problem import Problem
from talweg.kernel.portable import Routine, call, portable
from talweg.optimize.sampling.target import Density, Guess
from talweg.optimize.vectors import copy


class _Posterior(NamedTuple):
    """Half the cost, and infinity where an inequality fails."""

    cost: Routine
    inequalities: Routine
    point: Floats  # with the held inputs as they are at the minimum
    margins: Floats
    factor: float
    is_logarithmic: bool

    @portable
    def __call__(self, x: Floats, out: Floats) -> None:
        copy(x, self.point[: x.size])
        if self.margins.size:
            call(self.inequalities, self.point, self.margins)
        for margin in self.margins:
            if not margin >= 0:
                out[0] = math.inf
                return
        call(self.cost, self.point, out)
        out[0] = self.factor * (np.log(out[0]) if self.is_logarithmic else out[0])


def posterior(estimate: Estimate, chains: int) -> tuple[Density, Guess]:
    """The density of the free parameters, and where it lies."""
    problem, spread = estimate.problem, estimate.released.spread
    k = len(problem.free)
    _require_proper(estimate)
    best, (lower, upper) = estimate.point[:k], problem.box[:2].copy()
    errors = spread.errors(np.eye(k))
    if spread.flat is None and np.isfinite(errors).all() and errors.all():
        root = np.linalg.cholesky(spread.matrix) if spread.root is None else spread.root
    else:
        root = np.diag(np.where(np.isfinite(errors) & (errors > 0), errors, (upper - lower) / 4))
    root = root * np.minimum(1, (upper - lower) / np.linalg.norm(root, axis=1))[:, None]
    problem = _accurate_around(problem, estimate.point, root)

    # Integrating out an unknown scatter, with the prior 1/σ, leaves the sum of squares to the
    # power -n/2. A penalty has no scatter to go with it, so there the estimate stands in.
    marginal = problem.scaled_afterwards and not any(part.is_penalty for part in problem.parts)
    factor = problem.measurements / 2 if marginal else 0.5 / (estimate.variance or 1.0)
    cost, constraints = problem.form("value"), constraints_of(problem)
    routine = _Posterior(
        cost,
        cost if constraints is None else constraints.values,
        estimate.point.copy(),
        np.zeros(len(problem.conditions)),
        float(factor),
        marginal,
    )
    return Density(routine, lower, upper), Guess(np.tile(best, (chains, 1)), root)


def _require_proper(estimate: Estimate) -> None:
    problem, errors = estimate.problem, estimate.released.errors
    if not problem.free:
        raise InputError("sample: the fit has no free parameter. Free one.")
    if any(floor < 0 for _, floor in problem.setup.constraints):
        raise InputError(
            "sample: an equality constraint leaves the parameters no volume to draw from. Solve "
            "it for one of them, and give that as tied."
        )
    if estimate.variance in (0.0, math.inf) or (problem.scaled_afterwards and estimate.is_exact):
        raise InputError("sample: the residuals tell nothing of the scatter. Give yerr.")
    for name, width in zip(problem.free, problem.box[1] - problem.box[0], strict=True):
        if not 0 < errors[name] < math.inf and width == math.inf:
            raise InputError(
                f"sample: the data do not determine {name}, so its posterior has no finite "
                "integral. Give it bounds or a Prior, or fix it."
            )


def _accurate_around(problem: Problem, best: Floats, root: Floats) -> Problem:
    """With quadrature that is also precise three standard deviations out along each parameter."""
    k, covariance = len(root), root @ root.T
    for row, error in zip(covariance, np.sqrt(covariance.diagonal()), strict=True):
        for reach in (-3, 3):
            point = best.copy()
            point[:k] += reach * row / error
            inside = ((problem.box[0] < point[:k]) & (point[:k] < problem.box[1])).all()
            finite = inside and np.isfinite(problem.form("value").at(point)[0])
            if finite and not problem.is_accurate(point):
                problem = problem.refined(point)
    return problem
