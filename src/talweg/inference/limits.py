"""CLs upper limits (Read, J. Phys. G 28, 2693, 2002).

With many counts they follow the asymptotic formulas of Cowan et al. (EPJ C 71, 1554, 2011). With
few, the test statistic is the efficient score. That is a weighted sum of the counts, so its exact
distribution is known, and for a single count the limit is the exact Poisson one. Auxiliary
measurements make the rates of those counts uncertain, and are averaged over.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import log_ndtr
lazy from scipy.stats import t

from talweg.arrays import Floats
from talweg.costs.base import Cost
from talweg.costs.expression import Expression
from talweg.errors import InputError
from talweg.fitting.estimate import Estimate
from talweg.fitting.relative_errors import variance_ratio
from talweg.inference.asimov import asimov_problem, expected_at
from talweg.inference.compound_poisson import CompoundPoisson
from talweg.inference.nesting import active_constraints
from talweg.inference.profiler import Profiler
from talweg.inference.profiles import require_free
from talweg.inference.scatter import estimated_ndf
from talweg.kernel.routine import bind_nodes
from talweg.optimize.continuation import FOUND
from talweg.optimize.quadratic import Quadratic
from talweg.problem.problem import Problem

# A choice: from so many effective counts on, the asymptotic limit is less than 2 % too tight.
_MANY_COUNTS = 200.0
# A choice: scores that differ by this share of one count are equal.
_TIE = 0.01
# A choice: the weights of events are represented by at most so many values.
_MOST_WEIGHTS = 32


def upper_limit(estimate: Estimate, name: str, cl: float, asymptotic: bool) -> float:
    """The value above which CLs is below 1 - cl, for a parameter that cannot be negative."""
    require_free(estimate, name, "upper_limit")
    profiler = Profiler(estimate, name)
    low, high = estimate.problem.bounds.of(profiler.j)
    if low > 0 or high <= 0:
        raise InputError(
            f"upper_limit compares with {name} = 0, which its bounds ({low:g}, {high:g}) do not "
            "have below them. Use (0, None)."
        )
    best = max(estimate.values[name], 0.0)
    if not profiler.error or estimate.variance == math.inf:
        return best + estimate.errors[name]
    (background, _), (at_zero, at_best) = profiler.profile(np.array([0.0, best]))
    is_possible, ndf = math.isfinite(at_zero), estimated_ndf(estimate, name)
    ideal = _asimov_profiler(estimate, profiler, background) if is_possible else None

    def by_formula(value: float) -> float:
        expected = (value / profiler.error) ** 2 if ideal is None else _q(ideal, value, 0.0)
        return _log_cls(_q(profiler, value, at_best), expected, ndf)

    # With no event under a peak the cost has no curvature, and the error is no guide.
    (_, end), (_, outcome) = profiler.ends(4.0)
    step = end[profiler.j] - profiler.best[profiler.j] if outcome == FOUND else 2 * profiler.error
    limit = _solved(by_formula, cl, best, step, high)
    if asymptotic or ndf is not None or limit == high or not _counting_parts(profiler.problem):
        return limit
    first = _ScoreTest.at(profiler, limit)
    if first and first.effective_count >= _MANY_COUNTS:
        return limit
    without = asimov_problem(profiler.problem, background) if is_possible else None

    def by_counting(value: float) -> float:
        test = _ScoreTest.at(profiler, value) if value > best else None
        if test is None:
            return 0.0 if value <= best else -1e6
        log_cls = test.log_tail(test.with_signal, test.point)
        return log_cls if without is None else log_cls - test.log_tail(without, background)

    return _solved(by_counting, cl, best, 1.5 * (limit - best), high) if first else limit


def _solved(
    log_cls: Callable[[float], float], cl: float, best: float, step: float, high: float
) -> float:
    """The root of CLs = 1 - cl above ``best``, bracketed by doubling a step, or else ``high``."""

    @functools.cache
    def excess(value: float) -> float:
        return log_cls(value) - math.log1p(-cl)

    near = best
    for _ in range(40):
        far = min(best + step, high)
        if excess(far) < 0:
            return float(brentq(excess, near, far, xtol=1e-6 * (far - best)))
        if far == high:
            break
        near, step = far, 2 * step
    return float(high)


def _q(profiler: Profiler, value: float, base: float) -> float:
    """The test statistic: Δχ² above ``base``, with the relative errors that the value brings."""
    point, delta_chi2 = profiler.at(value)
    ratio = variance_ratio(profiler.problem, profiler.j, point) or 1.0
    return float(np.clip((delta_chi2 - base) / ratio, 0.0, 1e6))


def _asimov_profiler(estimate: Estimate, profiler: Profiler, background: Floats) -> Profiler | None:
    """The profile on data that are exactly the background, if the cost can predict data.

    What has no effect without a signal, such as the peak's width, is held as it was fitted, and is
    set so in ``background``. Left free, it would hide any signal in such data.
    """
    problem, k, without = estimate.problem, len(estimate.problem.free), estimate.point.copy()
    without[profiler.j] = 0.0
    with np.errstate(all="ignore"):
        before, after = (problem.quadratic(at).diagonal for at in (estimate.point, without))
    idle = np.flatnonzero((abs(after) <= 1e-8 * abs(before)) & (np.arange(k) != profiler.j))
    background[idle] = estimate.point[idle]
    if (expected := expected_at(estimate, background)) is None:
        return None
    ideal = Profiler(expected, profiler.name)
    ideal.scale, ideal.margin = profiler.scale, math.inf
    ideal.bounds = ideal.bounds.fixing(idle, background[idle])
    return ideal


def _log_cls(observed: float, expected: float, ndf: float | None) -> float:
    """The asymptotic ln(CL_s+b / CL_b), from q-tilde on the data and on the Asimov data."""
    sigmas = math.sqrt(expected)
    if not sigmas:
        return 0.0
    signal = math.sqrt(observed) if observed <= expected else (observed + expected) / (2 * sigmas)
    if ndf is None:
        return float(log_ndtr(-signal) - log_ndtr(sigmas - signal))
    return float(t.logsf(signal, ndf) - t.logsf(signal - sigmas, ndf))


def _counting_parts(problem: Problem) -> list[int]:
    """The parts whose rows are Poisson counts or events, with the logarithm of a rate inside."""
    return [
        j
        for j, (part, kind) in enumerate(zip(problem.parts, problem.goodness, strict=True))
        if kind == "deviance" or part.event_list
    ]


class _ScoreTest(NamedTuple):
    """The efficient score at a tested value: the slope of ln L along the tangent of the profile."""

    problem: Problem
    j: int
    point: Floats
    """The constrained minimum at that value."""
    tangent: Floats
    """Shape (k,), from the expected information."""
    with_signal: Problem
    """The problem of the data that the point predicts."""
    direct: list[int]
    """The parts with normal errors that measure the tested parameter itself."""
    auxiliary: list[int]
    """Those that measure only nuisance parameters."""

    @classmethod
    def at(cls, profiler: Profiler, value: float) -> _ScoreTest | None:
        """None if the value is impossible, or some part cannot predict data."""
        (point, delta_chi2), problem, j = profiler.at(value), profiler.problem, profiler.j
        ideal = asimov_problem(problem, point) if math.isfinite(delta_chi2) else None
        if ideal is None:
            return None
        information, k = ideal.quadratic(point).curvature, len(problem.free)
        inside = ~problem.bounds.active(point)
        others = np.flatnonzero(inside & (np.arange(k) != j) & (information.diagonal() > 0))
        # The least information along a direction that keeps the active constraints, by Lagrange.
        moving = np.append(others, j)
        scales = np.sqrt(information.diagonal()[moving]) + 1e-150
        normals = active_constraints(problem, point, information.diagonal())[0][:, moving] / scales
        normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-300
        block = information[np.ix_(others, moving)] / np.outer(scales[:-1], scales)
        rows = np.vstack([block, normals])
        system = np.hstack([rows[:, :-1], np.pad(normals[:, :-1].T, ((0, len(normals)), (0, 0)))])
        solution, tangent = np.linalg.lstsq(system, rows[:, -1], rcond=1e-10)[0], np.eye(k)[j]
        tangent[others] = -solution[: len(others)] * scales[-1] / scales[:-1]
        normal = [i for i in range(len(problem.parts)) if i not in _counting_parts(problem)]
        direct = [i for i in normal if _curvature(ideal, [i], point)[j, j] > 0]
        return cls(problem, j, point, tangent, ideal, direct, sorted({*normal} - {*direct}))

    @property
    def effective_count(self) -> float:
        """The mean of the single Poisson count that is as far from normal as the score."""
        counts = self._counts(self.with_signal, self.point, self.tangent)
        return CompoundPoisson(
            *counts, self._variance(self.direct + self.auxiliary)
        ).effective_count

    def log_tail(self, ideal: Problem, truth: Floats) -> float:
        """ln P(score <= observed), where ``ideal`` has the data that ``truth`` predicts."""
        law = CompoundPoisson(
            *self._counts(ideal, self.point, self.tangent), self._variance(self.direct)
        )
        parts = _counting_parts(ideal) + self.direct
        observed, mean = (self._score(each, parts, self.point) for each in (self.problem, ideal))
        variance = shift = 0.0
        if self.auxiliary:
            # How far the nuisance parameters move the expected score of the counts, at this truth.
            nuisances = np.where(np.arange(len(self.tangent)) == self.j, 0.0, self.tangent)
            moves = self._counts(ideal, truth, nuisances)[0]
            coupling = -float(np.sum(law.rates * law.weights * moves))
            variance = min(coupling, self._variance(self.auxiliary)) if coupling > 0 else 0.0
            shift = -self._score(self.problem, self.auxiliary, truth)
        return law.log_mixed_cdf(observed - mean + _TIE * law.heaviest, shift, variance)

    def _score(self, problem: Problem, parts: list[int], point: Floats) -> float:
        gradient, moving = problem.form("gradient", parts).at(point)[1:], self.tangent != 0
        return -0.5 * float(gradient[moving] @ self.tangent[moving])

    def _variance(self, parts: list[int]) -> float:
        """That of the score of some parts with normal errors."""
        if not parts:
            return 0.0
        curvature = _curvature(self.with_signal, parts, self.point)
        return max(0.5 * float(self.tangent @ curvature @ self.tangent), 0.0)

    def _counts(self, ideal: Problem, point: Floats, direction: Floats) -> tuple[Floats, Floats]:
        """For each Poisson count of Asimov data: its slope of ln L in a direction, and its mean."""
        k, moving, slopes, rates = len(direction), direction != 0, [np.zeros(0)], [np.zeros(0)]
        for j in (j for j in _counting_parts(ideal) if ideal.parts[j].size):
            expression = ideal.expressions[j]
            axis, _, log_rate = expression.terms[0][:3]
            assert log_rate is not None
            rows = bind_nodes([ideal.graph.spread(log_rate, axis)], 1, k).at(point)
            weights, means = np.broadcast_arrays(
                *_weighted_counts(self.problem.parts[j], expression)
            )
            used = (means > 0).all(axis=0)
            along = direction[moving] @ rows.reshape(k + 1, -1)[1:][np.ix_(moving, used)]
            slopes.append(np.ravel(weights[:, used] * along))
            rates.append(np.ravel(means[:, used]))
        return np.concatenate(slopes), np.concatenate(rates)


def _weighted_counts(observed: Cost, expression: Expression) -> tuple[Any, Floats]:
    """The rows of Asimov data as Poisson counts of some weights; both broadcast to (weights, rows).

    Events have the weights of the observed ones, wherever they lie. A bin of weighted events is a
    scaled Poisson count (Bohm and Zech, NIM A 748, 1, 2014).
    """
    if events := observed.event_list:
        given = np.ones(1) if events.weights is None else np.sort(events.weights)
        groups = np.array_split(given, min(len(given), _MOST_WEIGHTS))
        weights, shares = np.array([(each.mean(), len(each)) for each in groups]).T[:, :, None]
        return weights, shares / given.sum() * expression.observed["weights"].value
    counts = np.asarray(expression.observed["counts"].value)[None]
    if (histogram := observed.histogram) and (weighting := histogram.weighting):
        used = 1.0 if histogram.used is None else histogram.used
        scales = weighting.local_scales
        return weighting.scales / scales, used * scales * (counts + weighting.offset)
    return 1.0, counts


def _curvature(problem: Problem, parts: list[int], point: Floats) -> Floats:
    return Quadratic(problem.form("steps", parts).at(point), len(problem.free)).curvature
