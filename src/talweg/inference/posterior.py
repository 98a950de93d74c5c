"""A fit's cost as a density to be sampled."""

import math
from typing import NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.errors import InputError
from talweg.fitting.acceptance import may_have_rivals
from talweg.fitting.estimate import Estimate
from talweg.inference.branches import branches, has_data, warn_if_local
from talweg.inference.laplace import approximation, root_at
from talweg.kernel.jittable import Routine, call, jittable
from talweg.optimize.sampling.target import Density, Guess
from talweg.optimize.vectors import copy
from talweg.problem.constraints import constraints_of
from talweg.problem.problem import Problem

# A choice, in chi2: a mode this far up holds a share of 1e-4, unless it is far wider.
_WITHIN = 18.0


class _Posterior(NamedTuple):
    """Half the cost, and infinity where an inequality fails."""

    cost: Routine
    inequalities: Routine
    point: Floats  # with the held inputs as they are at the minimum
    margins: Floats
    factor: float
    is_logarithmic: bool

    @jittable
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


def posterior(estimate: Estimate, chains: int) -> tuple[Density, Guess, list[str]]:
    """The density of the free parameters, where it lies, and any reasons to doubt draws from it."""
    problem, k = estimate.problem, len(estimate.problem.free)
    _require_proper(estimate)
    is_searched = may_have_rivals(estimate, _WITHIN) or not (
        has_data(estimate) or problem.is_linear
    )
    found = branches(estimate, _WITHIN if is_searched else 0.0)
    warn_if_local(found)
    shape, doubts = approximation(found)
    root, starts = root_at(estimate), np.tile(estimate.point[:k], (chains, 1))
    problem = _accurate_at(problem, estimate.point, _three_errors_out(estimate.point[:k], root))
    if shape is not None:  # chains that start apart show it if they fail to mix
        shares = (np.arange(chains) + 0.5) / chains
        starts = shape.means[np.cumsum(shape.weights).searchsorted(shares)]
        problem = _accurate_at(problem, estimate.point, shape.means)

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
    return Density(routine, *problem.box[:2].copy()), Guess(starts, root, shape), doubts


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


def _three_errors_out(best: Floats, root: Floats) -> Floats:
    """On each side of each parameter, with the others following."""
    covariance = root @ root.T
    steps = 3 * covariance / np.sqrt(covariance.diagonal())[:, None]
    return np.concatenate([best - steps, best + steps])


def _accurate_at(problem: Problem, best: Floats, places: Floats) -> Problem:
    """With quadrature that is also precise at some values of the free parameters."""
    for place in places if problem.checks else ():
        point = np.concatenate([place, best[len(place) :]])
        inside = ((problem.box[0] <= place) & (place <= problem.box[1])).all()
        finite = inside and np.isfinite(problem.form("value").at(point)[0])
        if finite and not problem.is_accurate(point):
            problem = problem.refined(point)
    return problem
