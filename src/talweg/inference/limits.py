"""CLs upper limits (Read, J. Phys. G 28, 2693, 2002).

With many counts they follow the asymptotic formulas of Cowan et al. (EPJ C 71, 1554, 2011). With
few, the test statistic is the efficient score. That is a weighted sum of the counts, so its exact
distribution is known, and for a single count the limit is the exact Poisson one.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import log_ndtr

from talweg.arrays import Floats
from talweg.errors import InputError
from talweg.fitting.estimate import Estimate
from talweg.fitting.relative_errors import variance_ratio
from talweg.inference.asimov import asimov_problem, expected_at
from talweg.inference.compound_poisson import CompoundPoisson
from talweg.inference.profiler import Profiler
from talweg.inference.profiles import require_free
from talweg.inference.scatter import estimated_ndf
from talweg.kernel.routine import bind_nodes
from talweg.optimize.crossing import CROSSED
from talweg.problem.problem import Problem

# A choice: from so many effective counts on, the asymptotic limit is less than 2 % too tight.
_MANY_COUNTS = 200.0
# A choice: scores that differ by this share of one count are equal.
_TIE = 0.01


def upper_limit(estimate: Estimate, name: str, cl: float, asymptotic: bool) -> float:
    """The value above which CLs is below 1 - cl, for a parameter that cannot be negative."""
    require_free(estimate, name, "upper_limit")
    profiler = Profiler(estimate, name)
    low, high = estimate.problem.box[:2, profiler.j]
    if low > 0 or high <= 0:
        raise InputError(
            f"upper_limit compares with {name} = 0, which its bounds ({low:g}, {high:g}) do not "
            "have below them. Use (0, None)."
        )
    best = max(estimate.values[name], 0.0)
    if not profiler.error or estimate.variance == math.inf:
        return best + estimate.errors[name]
    (background, _), (at_zero, at_best) = profiler.floor(np.array([0.0, best]))
    observed = _rise(profiler, at_best)
    expected = _expected_rise(estimate, profiler, background) if math.isfinite(at_zero) else None

    ndf = estimated_ndf(estimate, name)

    def by_formula(value: float) -> float:
        sensitivity = (value / profiler.error) ** 2 if expected is None else expected(value)
        return _log_cls(observed(value), sensitivity, ndf)

    # With no event under a peak the cost has no curvature, and the error is no guide.
    (_, end), (_, outcome) = profiler.ends(4.0)
    step = end[profiler.j] - profiler.best[profiler.j] if outcome == CROSSED else 2 * profiler.error
    limit = _crossing(by_formula, cl, best, step, high)
    problem = estimate.problem
    if asymptotic or ndf is not None or problem.sandwiched or problem.conditions or limit == high:
        return limit
    if not _counting_parts(problem) or not (first := _ScoreTest.at(profiler, limit)):
        return limit
    if first.distribution(first.with_signal)[0].effective_count >= _MANY_COUNTS:
        return limit
    without = asimov_problem(problem, background) if math.isfinite(at_zero) else None

    def by_counting(value: float) -> float:
        test = _ScoreTest.at(profiler, value) if value > best else None
        if test is None:
            return 0.0 if value <= best else -1e6
        return test.log_cls(without)

    return _crossing(by_counting, cl, best, 1.5 * (limit - best), high)


def _crossing(
    log_cls: Callable[[float], float], cl: float, best: float, step: float, high: float
) -> float:
    def excess(value: float) -> float:
        return log_cls(value) - math.log1p(-cl)

    near = best
    for _ in range(40):
        far = min(best + step, high)
        if excess(far) < 0:
            return float(brentq(excess, near, far, xtol=1e-7 * (far - best)))
        if far == high:
            break
        near, step = far, 2 * step
    return float(high)


def _counting_parts(problem: Problem) -> list[int]:
    """The parts whose rows are Poisson counts or events, with the logarithm of a rate inside."""
    return [
        j
        for j, each in enumerate(problem.expressions)
        if each.goodness == "deviance" or "events" in each.observed
    ]


class _ScoreTest(NamedTuple):
    """The slope of ln L at a tested value, along the direction in which the profile runs."""

    problem: Problem
    point: Floats
    """The constrained minimum at that value."""

    direction: Floats
    with_signal: Problem
    """The problem of the data that the point predicts."""

    @classmethod
    def at(cls, profiler: Profiler, value: float) -> "_ScoreTest | None":
        """None if the value is impossible, or some part cannot predict data."""
        points, costs = profiler.floor(np.linspace(profiler.best[profiler.j], value, 4)[1:])
        problem, point, k = profiler.problem, points[-1], len(profiler.problem.free)
        ideal = asimov_problem(problem, point) if math.isfinite(costs[-1]) else None
        if ideal is None:
            return None
        information = ideal.curvature("steps", point)
        inside = (problem.box[0] < point[:k]) & (point[:k] < problem.box[1])
        others = np.flatnonzero(
            inside & (np.arange(k) != profiler.j) & (information.diagonal() > 0)
        )
        scales = np.sqrt(information.diagonal()[others])
        block = information[np.ix_(others, others)] / np.outer(scales, scales)
        direction = np.eye(k)[profiler.j]
        pull = information[others, profiler.j] / scales
        direction[others] = -np.linalg.lstsq(block, pull, rcond=1e-10)[0] / scales
        return cls(problem, point, direction, ideal)

    def score(self, problem: Problem) -> float:
        return -0.5 * float(
            problem.model_at("steps", self.point)[1:][: len(self.direction)] @ self.direction
        )

    def distribution(self, ideal: Problem) -> tuple[CompoundPoisson, float]:
        """That of the score about its mean, and the mean, for data whose expectation is given."""
        k, counting = len(self.direction), _counting_parts(ideal)
        weights, rates = [np.zeros(0)], [np.zeros(0)]
        for each in (ideal.expressions[j] for j in counting if ideal.parts[j].size):
            expected = each.observed["counts" if "counts" in each.observed else "weights"].value
            assert each.terms[0].inner is not None
            log_rate = ideal.graph.spread(each.terms[0].inner, each.terms[0].axis)
            slopes = bind_nodes([log_rate], 1, k).at(self.point).reshape(k + 1, -1)[1:]
            weights.append(self.direction @ slopes[:, expected > 0])
            rates.append(expected[expected > 0])
        variance = 0.0
        if normal := [j for j in range(len(ideal.parts)) if j not in counting]:
            curvature = ideal.form("steps", normal).at(self.point)[1 + k : -1].reshape(k, k)
            variance = max(0.5 * float(self.direction @ curvature @ self.direction), 0.0)
        law = CompoundPoisson(np.concatenate(weights), np.concatenate(rates), variance)
        return law, self.score(ideal)

    def log_cls(self, without: Problem | None) -> float:
        """``without`` has the data of no signal, unless those could not be what was observed."""
        law, mean = self.distribution(self.with_signal)
        observed = self.score(self.problem) + _TIE * law.heaviest
        with_signal = law.log_cdf(observed - mean)
        if without is None:
            return with_signal
        law, mean = self.distribution(without)
        return with_signal - law.log_cdf(observed - mean)


def _rise(profiler: Profiler, base: float) -> Callable[[float], float]:
    def rise(value: float) -> float:
        points, costs = profiler.floor(np.linspace(profiler.best[profiler.j], value, 4)[1:])
        unit = profiler.unit * (variance_ratio(profiler.problem, profiler.j, points[-1]) or 1.0)
        return float(np.clip((costs[-1] - base) / unit, 0.0, 1e6))

    return rise


def _expected_rise(
    estimate: Estimate, profiler: Profiler, background: Floats
) -> Callable[[float], float] | None:
    """The same statistic on data that are exactly the background.

    What has no effect without a signal, such as the peak's width, stays as it was fitted. Left
    free, it would hide any signal in such data.
    """
    problem, k, without = estimate.problem, len(estimate.problem.free), estimate.point.copy()
    without[profiler.j] = 0.0
    with np.errstate(all="ignore"):
        before, after = (
            problem.curvature("steps", at).diagonal() for at in (estimate.point, without)
        )
    idle = np.flatnonzero((abs(after) <= 1e-8 * abs(before)) & (np.arange(k) != profiler.j))
    background[idle] = estimate.point[idle]
    ideal = expected_at(estimate, background)
    if ideal is None:
        return None
    ideal.problem.box = ideal.problem.box.copy()
    ideal.problem.box[:2, idle] = background[idle]
    walk = Profiler(ideal, profiler.name)
    walk.unit, walk.deepest = profiler.unit, -math.inf
    return _rise(walk, walk.base)


def _log_cls(observed: float, expected: float, ndf: float | None) -> float:
    """ln(CL_s+b / CL_b) for the statistic q-tilde."""
    root = math.sqrt(expected)
    if not root:
        return 0.0
    signal = math.sqrt(observed) if observed <= expected else (observed + expected) / (2 * root)
    if ndf is None:
        return float(log_ndtr(-signal) - log_ndtr(root - signal))
    from scipy.stats import t

    return float(t.logsf(signal, ndf) - t.logsf(signal - root, ndf))
