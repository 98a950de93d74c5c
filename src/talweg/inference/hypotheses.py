"""Tests of one parameter, and of a simple model against a fuller one."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import special

from talweg.arrays import Floats
from talweg.costs.base import Cost, Sum
from talweg.errors import FitError, InputError
from talweg.fitting.estimate import Estimate
from talweg.fitting.local import descend
from talweg.fitting.local_fit import Options, fit_from
from talweg.fitting.score import effective_count, studentised
from talweg.inference import critical_values, profiles
from talweg.inference.nesting import Regularity, null_point
from talweg.inference.scatter import estimated_ndf, scatters_of
from talweg.inference.staleness import require_unchanged
from talweg.models.model import Model
from talweg.problem.dependence import free_sizes
from talweg.problem.problem import Problem
from talweg.problem.setup import Setup
lazy from talweg.fitting.sizes import with_held


@dataclass(frozen=True)
class Test:
    """The outcome of a test. A small ``pvalue`` speaks against the simpler hypothesis."""

    __test__ = False

    kind: str
    """``"z"``, ``"t"``, ``"chi2"`` (a likelihood ratio) or ``"F"``."""

    statistic: float
    ndf: float | None
    """Of the t distribution; for a comparison, the number of parameters that were added."""

    pvalue: float
    """If a parameter such as a peak's position was searched for, it allows for that search."""

    significance: float
    """The deviation of a normal variable that is as unlikely: to one side if the hypothesis lies
    on a bound, and otherwise to either."""

    local_pvalue: float
    """What ``pvalue`` would be had the place of the search's find been known beforehand."""

    def __str__(self) -> str:
        ndf = "" if self.ndf is None else f", ndf = {self.ndf:g}"
        text = f"p = {self.pvalue:.2g} ({self.significance:.2f} sigma)"
        if self.local_pvalue != self.pvalue:
            text = f"global {text}, local p = {self.local_pvalue:.2g}"
        return f"{self.kind} = {self.statistic:.4g}{ndf}, {text}"


class LikelihoodRatio(NamedTuple):
    """The drop in -2 ln L that some added parameters give."""

    gain: float
    added: int
    ndf: float | None
    """Those of the scatter, if it was estimated. Then gain / added follows F."""

    @classmethod
    def between(cls, simple: Estimate, full: Estimate, added: int) -> LikelihoodRatio:
        """Of two fits, each of which may have had uncertainties of its own."""
        return cls.of_refits(simple, *_with_same_uncertainties(simple, full), added)

    @classmethod
    def of_refits(
        cls, original: Estimate, simple: Estimate, full: Estimate, added: int
    ) -> LikelihoodRatio:
        """Of two fits with equal uncertainties. ``original`` is the simple one before its refit."""
        gain = (simple.solution.value - full.solution.value) / (full.variance or 1.0)
        if original.problem.scope.shares_of_parameters is None or gain <= 0:
            return cls(gain, added, None if full.variance is None else full.ndf)
        moves, counts = [], []
        mine, theirs = (_measured(each) for each in (simple, full))
        for i, j in zip(mine, theirs, strict=True):
            if (part := original.problem.parts[i]).scatter_unknown:
                before, after = _pulls(simple, i), _pulls(full, j)
                moves.append(np.sum((before - after) ** 2) / gain)
                counts.append(original.problem.scope.ndf_of(len(before), part.names))
        count = float(effective_count(np.minimum(moves, 1.0), np.array(counts)))
        if count == math.inf:
            return cls(gain, added, None)
        count = max(count, added + 1.0)
        return cls(float(studentised(gain, count, added)), added, count - added)

    def log_pvalue(self, unidentified: int = 0, weights: tuple[float, ...] = (1.0,)) -> float:
        """ln p of the chi-bar-squared mixture, for the fields of a `Regularity`."""
        most, gain = max(self.added - unidentified, 1), max(self.gain, 0.0)
        weights = (0.5, 0.5) if len(weights) > most + 1 else weights
        tails = [_log_tail(gain, most - j, self.ndf) for j in range(min(len(weights), most))]
        return float(special.logsumexp(tails, b=weights[: len(tails)]))


def _log_tail(gain: float, count: int, ndf: float | None) -> float:
    tail = special.chdtrc(count, gain) if ndf is None else special.fdtrc(count, ndf, gain / count)
    if tail > 1e-300 or gain == math.inf:
        return math.log(tail) if tail else -math.inf
    # The first term of the tail's expansion, for a p-value that no double can hold.
    if ndf is None:
        return (count / 2 - 1) * math.log(gain / 2) - gain / 2 - math.lgamma(count / 2)
    norm = math.log(ndf / 2) + float(special.betaln(ndf / 2, count / 2))
    return -ndf / 2 * math.log1p(gain / ndf) - norm


Search = Callable[[Estimate, Estimate, LikelihoodRatio], float]
"""Gives the logarithm of the global p-value for a simple fit, a full one and their ratio."""


def _outcome(
    full: Estimate, ratio: LikelihoodRatio, regularity: Regularity, log_global: Callable[[], float]
) -> Test:
    """The test for a likelihood ratio. ``log_global`` is called only if it is needed."""
    logarithm = local = ratio.log_pvalue(*regularity)
    if regularity.unidentified and ratio.gain > 0:
        if not full.problem.is_counted:
            raise InputError(
                "The hypothesis leaves some parameter without effect, as a height of 0 does the "
                "position of a peak. The p-value then needs toys, which a Custom cost cannot "
                "draw. For a local p-value, fix that parameter at a value known beforehand. For "
                "the global one, write the cost as LeastSquares, Counts, Binned or Unbinned."
            )
        logarithm = max(log_global(), local)
    sides = 1 if len(regularity.weights) > 1 else 2
    significance = max(0.0, -float(special.ndtri_exp(logarithm - math.log(sides))))
    kind, count = ("chi2", 1) if ratio.ndf is None else ("F", ratio.added)
    statistic, pvalue = max(ratio.gain, 0.0) / count, math.exp(logarithm)
    return Test(kind, statistic, ratio.added, pvalue, significance, math.exp(local))


def regular_test(full: Estimate, ratio: LikelihoodRatio) -> Test:
    """The test for a likelihood ratio that Wilks's theorem holds for."""
    return _outcome(full, ratio, Regularity(), lambda: 0.0)


def compare(simple: Estimate, full: Estimate, search: Search) -> Test:
    """The likelihood ratio test of nested models, or the F test if the scatter was estimated."""
    _require_comparable(simple, full)
    if sizes := free_sizes(full.problem.setup):
        return _with_fitted_sizes(simple, full, sizes, search)
    return _compared(simple, full, search)


def _compared(simple: Estimate, full: Estimate, search: Search, ndf: float | None = None) -> Test:
    added = len(full.problem.free) - len(simple.problem.free)
    if full.free_covariance.null_space is None:
        added = round(simple.ndf - full.ndf)
    elif simple.free_covariance.null_space is not None:
        added += simple.free_covariance.null_space.shape[1]
    if added <= 0:
        raise InputError(
            "compare: the second fit must have more free parameters than the first. Write "
            "compare(simple, full)."
        )
    first, second = _with_same_uncertainties(require_unchanged(simple), require_unchanged(full))
    ratio = LikelihoodRatio.of_refits(simple, first, second, added)
    ratio = ratio._replace(ndf=ratio.ndf or ndf)
    if ratio.gain < -1e-4:
        raise FitError(
            f"compare: the fuller model fits worse, by {-ratio.gain:.3g} in chi2. Either the "
            "simple model is no special case of it, or its fit is in a local minimum; start it "
            "from the simple fit's values."
        )
    regularity, point, observed = Regularity(), null_point(first, second), ratio
    if point is not None:
        regularity = Regularity.at(second, point)
        ratio = ratio._replace(gain=ratio.gain / _design_effect(second, point))
    return _outcome(full, ratio, regularity, lambda: search(simple, full, observed))


def _with_fitted_sizes(simple: Estimate, full: Estimate, sizes: list[str], search: Search) -> Test:
    """The F test at the full fit's sizes, with the least degrees of freedom behind any error."""
    ndf = estimated_ndf(full, *full.problem.free)

    def held(each: Estimate) -> Estimate:
        setup = with_held(each.problem.setup, {name: full.values[name] for name in sizes})
        return fit_from(setup, {name: each.values[name] for name in setup.free}, Options())

    return _compared(held(simple), held(full), search, ndf)


def test_value(estimate: Estimate, name: str, value: float, search: Search) -> Test:
    """The profile likelihood test, which rejects a value just when `interval` leaves it out."""
    profiles.require_known(estimate, name, "test")
    if name in estimate.problem.setup.fixed:
        raise InputError(f"test: {name} was fixed, so the fit says nothing of it. Free it.")
    setup, point, regularity = estimate.problem.setup, estimate.point.copy(), Regularity()
    jumps, ndf = estimate.solution.jumps, None
    is_jump = name in setup.free and jumps and jumps.decides(name)
    if name in setup.tied:
        (point, squared), ndf = _tied_at(estimate, name, value), estimated_ndf(estimate, name)
    else:
        squared = profiles.delta_chi2_at(estimate, name, value)
        point[setup.free.index(name)] = value
        if is_jump:
            squared = jumps.statistic(name, value, squared)
        else:
            squared, ndf = critical_values.statistic(estimate, name, value, squared)
    if squared < math.inf and not (is_jump or profiles.is_parabola(estimate)):
        regularity = Regularity.at(
            estimate, point, estimate.gradients[setup.names.index(name)] != 0
        )
    ratio = LikelihoodRatio(squared, 1, ndf if ndf is not None and ndf > 0 else None)

    def log_global() -> float:
        free = tuple(other for other in setup.free if other != name)
        held = replace(setup, free=free, fixed={**setup.fixed, name: value})
        held = _constrained(setup, name, value) if name in setup.tied else held
        simple = fit_from(held, {n: float(point[setup.free.index(n)]) for n in free}, Options())
        return search(simple, estimate, ratio._replace(added=1 + regularity.unidentified))

    found = _outcome(estimate, ratio, regularity, log_global)
    signed = math.copysign(math.sqrt(squared), estimate.values[name] - value)
    return replace(found, kind="z" if ratio.ndf is None else "t", statistic=signed, ndf=ratio.ndf)


def _constrained(setup: Setup, name: str, value: float) -> Setup:
    """A setup with the further equality that a tied parameter has a value."""
    condition = Model(lambda _, tied: tied - value, (name,), f"{name} - {value:g}")
    return replace(setup, constraints=(*setup.constraints, (condition, -math.inf)))


def _tied_at(estimate: Estimate, name: str, value: float) -> tuple[Floats, float]:
    """The constrained minimum and its Δχ² for a tied parameter, with the uncertainties held."""
    problem, covariance, point = (
        estimate.problem,
        estimate.released.free_covariance,
        estimate.point.copy(),
    )
    slopes = estimate.gradients[problem.setup.names.index(name)]
    real, nominal = (
        slopes @ each @ slopes for each in (covariance.matrix, covariance.curvature_matrix)
    )
    if not real > 0:
        return point, 0.0 if value == estimate.values[name] else math.inf
    setup = _constrained(problem.setup, name, value)
    found = descend(Problem(setup, estimate.values, problem.scope.cuts), estimate.point)
    if not found.converged:
        raise FitError(f"test: no fit was found in which {name} is {value:g}.")
    point[: len(slopes)] = found.point[: len(slopes)]
    increase = problem.value(point) - estimate.solution.value
    return point, max(increase * nominal / real, 0.0)


def _design_effect(full: Estimate, point: Floats) -> float:
    """The sandwich variance over the nominal one, across the null hypothesis (Rao and Scott)."""
    if not full.problem.sandwiched:
        return 1.0
    normal = full.problem.quadratic(point).gradient
    real, nominal = (
        normal @ m @ normal
        for m in (full.free_covariance.matrix, full.free_covariance.curvature_matrix)
    )
    return float(real / nominal) if real > 0 and nominal > 0 else 1.0


def _measured(estimate: Estimate) -> list[int]:
    return [j for j, part in enumerate(estimate.problem.parts) if part.size]


def _pulls(estimate: Estimate, j: int) -> Floats:
    each = estimate.problem.expressions[j]
    assert each.pulls is not None
    return estimate.problem.column(each.pulls, each.terms[0].axis, estimate.point)


def _with_same_uncertainties(simple: Estimate, full: Estimate) -> tuple[Estimate, Estimate]:
    """Both fits again, if their uncertainties followed their own curves.

    Relative ones are those of the full fit. Scatters of several data sets are those of the simple
    fit, under which a set that is quiet by chance cannot take all the weight.
    """
    costs = [list(each.problem.parts) for each in (simple, full)]
    several = simple.problem.scope.shares_of_parameters is not None
    for i, j in zip(_measured(simple), _measured(full), strict=True):
        each, noise = full.problem.expressions[j], full.problem.parts[j].noise
        if noise and (several or noise.is_relative):
            curve, true_x = (
                None if node is None else full.problem.column(node, each.terms[0].axis, full.point)
                for node in (each.expected, each.true_x)
            )
            assert curve is not None
            scatter = scatters_of(simple)[i] if several and costs[0][i].scatter_unknown else None
            for parts, position in zip(costs, (i, j), strict=True):
                parts[position] = parts[position].with_fixed_errors(curve, scatter, true_x)
    return _refitted(simple, costs[0]), _refitted(full, costs[1])


def _refitted(estimate: Estimate, parts: list[Cost]) -> Estimate:
    if tuple(parts) == estimate.problem.parts:
        return estimate
    setup = replace(estimate.problem.setup, cost=Sum(*parts))
    return fit_from(setup, {name: estimate.values[name] for name in setup.free}, Options())


def _same_data(part: Cost, other: Cost) -> bool:
    first, second = part.observations, other.observations
    return (
        type(part) is type(other)
        and len(first) == len(second)
        and all(map(np.array_equal, first, second))
    )


def _require_comparable(simple: Estimate, full: Estimate) -> None:
    if {"robust", "penalty"} & {*simple.problem.goodness, *full.problem.goodness}:
        raise InputError(
            "compare: with a robust loss or a penalty, the drop in the cost follows no chi2 "
            "distribution. Use result.test(name, value)."
        )
    fits = simple.problem, full.problem
    sizes = [(free_sizes(each.setup), [[*p.sizes] for p in each.parts if p.size]) for each in fits]
    if sizes[0] != sizes[1] and (sizes[0][0] or sizes[1][0]):
        raise InputError(
            "compare: the two fits must have the same fitted uncertainties. To ask whether one is "
            'needed, use result.test("s", 0) or tw.rank.'
        )
    mine, others = ([fit.problem.parts[j] for j in _measured(fit)] for fit in (simple, full))
    if len(mine) != len(others) or not all(map(_same_data, mine, others)):
        raise InputError(
            "compare: the two fits must be of the same data with the same kind of cost (both "
            "extended, or neither)."
        )
