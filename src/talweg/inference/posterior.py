"""A fit's cost as a density to be sampled."""

import math
from typing import Any, NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.errors import InputError
from talweg.fitting.acceptance import may_have_rivals
from talweg.fitting.estimate import Estimate
from talweg.fitting.score import scattered
from talweg.graph.algebra import Algebra
from talweg.graph.nodes import Node
from talweg.inference.laplace import approximation, covariance_factor
from talweg.inference.modes import has_data, modes, warn_if_local
from talweg.kernel.jittable import Routine, call, jittable
from talweg.kernel.routine import bind
from talweg.optimize.sampling.target import Density, Guess
from talweg.optimize.vectors import copy
from talweg.problem.constraints import constraints_of
from talweg.problem.problem import Problem

# A choice, in chi2: a mode this far up holds a share of 1e-4, unless it is far wider.
_WITHIN = 18.0
# A choice: with this excess of the variance, an interval of 95 % covers about 90 %.
_MOST_EXCESS = 0.5


class _Posterior(NamedTuple):
    """Minus the logarithm of the density, which is infinite where an inequality fails."""

    cost: Routine
    inequalities: Routine
    point: Floats  # with the held inputs as they are at the minimum
    margins: Floats
    multiple: float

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
        out[0] *= self.multiple


def posterior(estimate: Estimate, chains: int) -> tuple[Density, Guess, list[str]]:
    """The density of the free parameters, where it lies, and any reasons to doubt draws from it."""
    problem, k = estimate.problem, len(estimate.problem.free)
    _require_proper(estimate)
    is_searched = may_have_rivals(estimate, _WITHIN) or not (
        has_data(estimate) or problem.is_linear
    )
    found = modes(estimate, _WITHIN if is_searched else 0.0)
    warn_if_local(found)
    shape, doubts = approximation(found)
    if _weights_are_uncertain(problem):
        doubts.append(
            "the data sets are too small to tell their own scatters, so the posterior of what they "
            "share covers the truth less often than it claims. Give yerr, or use interval"
        )
    factor, starts = covariance_factor(estimate), np.tile(estimate.point[:k], (chains, 1))
    problem = _accurate_at(problem, estimate.point, _three_errors_out(estimate.point[:k], factor))
    if shape is not None:  # chains that start apart show it if they fail to mix
        shares = (np.arange(chains) + 0.5) / chains
        starts = shape.means[np.cumsum(shape.weights).searchsorted(shares)]
        problem = _accurate_at(problem, estimate.point, shape.means)

    (cost, multiple), constraints = _marginal_cost(problem, estimate), constraints_of(problem)
    routine = _Posterior(
        cost,
        cost if constraints is None else constraints.values,
        estimate.point.copy(),
        np.zeros(len(problem.conditions)),
        multiple,
    )
    return Density(routine, *problem.bounds.copy()[:2]), Guess(starts, factor, shape), doubts


def _marginal_cost(problem: Problem, estimate: Estimate) -> tuple[Routine, float]:
    """A routine, and the multiple of it that is -ln of the posterior.

    Integrating out the unknown scatter of a data set, with the prior 1/σ, leaves its sum of squares
    to the power -n/2. A penalty on a plain sum of squares is in the unit of that scatter, and a
    robust loss has no such integral, so for those the estimated scatter stands in.
    """
    unknown = [
        part.scatter_unknown and kind != "robust"
        for part, kind in zip(problem.parts, problem.goodness, strict=True)
    ]
    is_penalised = problem.scaled_afterwards and any(part.is_penalty for part in problem.parts)
    if is_penalised or not any(unknown):
        return problem.form("value"), 0.5 / (estimate.variance or 1.0)
    powers = [
        each.measurements * flag for each, flag in zip(problem.expressions, unknown, strict=True)
    ]

    def build(graph: Algebra) -> list[Node]:
        total: Any = graph.constant(0.0)
        for each, power in zip(problem.expressions, powers, strict=True):
            value: Any = sum(graph.total(graph.adopt(term.value), term.axis) for term in each.terms)
            total += power * np.log(value) if power else value
        return [total]

    return bind(problem.graph, ("marginal cost", *powers), build), 0.5


def _weights_are_uncertain(problem: Problem) -> bool:
    """Whether sets that look quiet by chance will take too much weight.

    The variance of a mean of m sets with estimated weights exceeds the nominal one by about
    4 (1 - 1/m) / ndf of itself (Meier, Biometrics 9, 59, 1953).
    """
    parts, shares = scattered(problem), problem.scope.shares_of_parameters
    if not parts or not shares:
        return False
    ndfs = [problem.scope.ndf_of(problem.parts[j].size, problem.parts[j].names) for j in parts]
    return bool(4 * (1 - min(shares.values())) * np.mean(np.reciprocal(ndfs)) > _MOST_EXCESS)


def _require_proper(estimate: Estimate) -> None:
    problem, errors = estimate.problem, estimate.released.errors
    if not problem.free:
        raise InputError("sample: the fit has no free parameter. Free one.")
    if any(lower < 0 for _, lower in problem.setup.constraints):
        raise InputError(
            "sample: an equality constraint leaves the parameters no volume to draw from. Solve "
            "it for one of them, and give that as tied."
        )
    if estimate.variance in (0.0, math.inf) or (problem.scaled_afterwards and estimate.is_exact):
        raise InputError("sample: the residuals tell nothing of the scatter. Give yerr.")
    for name, width in zip(problem.free, problem.bounds.upper - problem.bounds.lower, strict=True):
        if not 0 < errors[name] < math.inf and width == math.inf:
            raise InputError(
                f"sample: the data do not determine {name}, so its posterior has no finite "
                "integral. Give it bounds or a Prior, or fix it."
            )


def _three_errors_out(best: Floats, factor: Floats) -> Floats:
    """Points (2k, k) on each side of each parameter, with the others following."""
    covariance = factor @ factor.T
    steps = 3 * covariance / np.sqrt(covariance.diagonal())[:, None]
    return np.concatenate([best - steps, best + steps])


def _accurate_at(problem: Problem, best: Floats, places: Floats) -> Problem:
    """The problem with quadrature that is also precise at some values of the free parameters."""
    for place in places if problem.checks else ():
        point = np.concatenate([place, best[len(place) :]])
        finite = problem.bounds.contain(point) and math.isfinite(problem.value(point))
        if finite and not problem.is_accurate(point):
            problem = problem.refined(point)
    return problem
