"""CLs upper limits (Read, J. Phys. G 28, 2693, 2002), observed and expected.

With many counts they follow the asymptotic formulas of Cowan et al. (EPJ C 71, 1554, 2011), and
with few the exact distribution of the `ScoreTest`.
"""

import copy
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import log_ndtr, ndtr, ndtri, stdtrit
lazy from scipy.stats import t

from talweg.arrays import Floats
from talweg.errors import InputError, warn
from talweg.fitting.estimate import Estimate
from talweg.fitting.relative_errors import variance_ratio
from talweg.inference.asimov import asimov_problem, expected_at
from talweg.inference.nominal import lower_branch
from talweg.inference.profiler import Profiler
from talweg.inference.profiles import require_free
from talweg.inference.scatter import estimated_ndf
from talweg.inference.score_test import ScoreTest, counting_parts
from talweg.optimize.continuation import FOUND
from talweg.problem.problem import Problem

# A choice: from so many effective counts on, the asymptotic limit is less than 2 % too tight.
_MANY_COUNTS = 200.0
_MOST_BRANCHES = 5  # a choice
_BANDS = ndtr(np.arange(-2.0, 3.0))
_EXCLUDED = -1e6  # ln CLs of a value at which the cost is not finite


class ClsCurve(NamedTuple):
    """CLs at n values of a parameter."""

    values: Floats
    observed: Floats
    expected: Floats
    """Of the shape (5, n): without a signal, at -2, -1, 0, 1 and 2 standard deviations."""


def upper_limit(estimate: Estimate, name: str, cl: float, asymptotic: bool) -> float:
    """The value above which CLs is below 1 - cl, for a parameter that cannot be negative."""
    return Limits(estimate, name, cl, asymptotic, "upper_limit").observed[0]


class Limits:
    """The CLs tests of one parameter. A workspace is always taken to be ``asymptotic``."""

    background: Floats
    """The best point without a signal."""

    def __init__(
        self, estimate: Estimate, name: str, cl: float, asymptotic: bool, place: str
    ) -> None:
        require_free(estimate, name, place)
        self.estimate, self.name, self.cl, self.place = estimate, name, cl, place
        self.profiler = profiler = Profiler(estimate, name)
        low, self.high = estimate.problem.bounds.of(profiler.j)
        if low > 0 or self.high <= 0:
            raise InputError(
                f"{place} compares with {name} = 0, which its bounds ({low:g}, {self.high:g}) do "
                "not have below them. Use (0, None)."
            )
        self.best, self.ndf = max(estimate.values[name], 0.0), estimated_ndf(estimate, name)
        self.workspaces = [part for part in estimate.problem.parts if part.channels]
        self.was_asked, self.is_trivial = (
            asymptotic,
            not profiler.error or estimate.variance == math.inf,
        )
        self.may_count = not (asymptotic or self.workspaces) and self.ndf is None
        if not self.is_trivial:
            points, (at_zero, self.at_best) = profiler.profile(np.array([0.0, self.best]))
            self.background, at_zero = lower_branch(profiler, 0.0, at_zero) or (points[0], at_zero)
            self.is_possible = math.isfinite(at_zero)
            self.ideal = (
                _asimov_profiler(estimate, profiler, self.background) if self.is_possible else None
            )

    @functools.cached_property
    def _on_data(self) -> Statistic:
        return Statistic(self.profiler, self.at_best)

    @functools.cached_property
    def _on_asimov(self) -> Statistic:
        assert self.ideal is not None
        return Statistic(self.ideal)

    @functools.cached_property
    def _without(self) -> Problem | None:
        """The problem of the data that are expected without a signal."""
        return asimov_problem(self.profiler.problem, self.background) if self.is_possible else None

    def _sigmas(self, value: float) -> float:
        """The standard deviations by which data without a signal would exclude a value."""
        if self.ideal is None:
            return value / self.profiler.error
        return math.sqrt(self._on_asimov(value)) if value else 0.0

    def _log_cls(self, signal: Any, sigmas: float) -> Any:
        """ln(CL_s+b / CL_b), for an estimate that lies ``signal`` standard deviations too low."""
        if self.ndf is None:
            return log_ndtr(-signal) - log_ndtr(sigmas - signal)
        return t.logsf(signal, self.ndf) - t.logsf(signal - sigmas, self.ndf)

    def _by_formula(self, value: float) -> float:
        """From q-tilde on the data and on the Asimov data."""
        sigmas = self._sigmas(value)
        q = self._on_data(value) if value > self.best else 0.0
        signal = math.sqrt(q) if q <= sigmas**2 or not sigmas else (q + sigmas**2) / (2 * sigmas)
        return float(self._log_cls(signal, sigmas))

    def _by_counting(self, value: float) -> float:
        test = ScoreTest.at(self.profiler, value) if value > 0 else None
        if test is None:
            return 0.0 if value <= self.best else _EXCLUDED
        log_cls, without = test.law(test.with_signal, test.point).log_tail(), self._without
        return log_cls - (0.0 if without is None else test.law(without, self.background).log_tail())

    def _bands_by_formula(self, value: float, bands: Floats) -> Floats:
        sigmas = self._sigmas(value)
        deviations = ndtri(bands) if self.ndf is None else stdtrit(self.ndf, bands)
        return self._log_cls(sigmas - deviations, sigmas)  # type: ignore[no-any-return]

    def _bands_by_counting(self, value: float, bands: Floats) -> Floats:
        assert self.ideal is not None
        test = ScoreTest.at(self.ideal, value) if value > 0 else None
        if test is None:
            return np.full(len(bands), _EXCLUDED if value > 0 else 0.0)
        signal = test.law(test.with_signal, test.point)
        null = test.law(self.ideal.problem, self.background)
        return np.array([signal.log_tail(q) - null.log_tail(q) for q in null.quantiles(bands)])

    def _holds(self, value: float, on_data: bool) -> bool:
        """Whether the profiles behind CLs were on their lowest branches."""
        if not (self.workspaces and self.ideal and 0 < value < math.inf):
            return True
        return self._on_asimov.holds(value) & (not on_data or self._on_data.holds(value))

    def _root(
        self, log_cls: Callable[[float], float], low: float, step: float, on_data: bool
    ) -> float:
        for _ in range(_MOST_BRANCHES):
            limit = _solved(log_cls, self.cl, low, step, self.high)
            if self._holds(limit, on_data):
                break
        return limit

    def _has_few_counts(self, profiler: Profiler | None, limit: float) -> bool:
        if not (
            profiler and self.may_count and limit < self.high and counting_parts(profiler.problem)
        ):
            return False
        test = ScoreTest.at(profiler, limit)
        return test is not None and test.effective_count < _MANY_COUNTS

    @functools.cached_property
    def _stride(self) -> float:
        """With no event under a peak the cost has no curvature, and the error is no guide."""
        profiler, j = self.profiler, self.profiler.j
        above = copy.copy(profiler)
        above.bounds = profiler.bounds.copy()
        above.bounds.lower[j] = profiler.best[j]
        (_, end), (_, outcome) = above.ends(4.0)
        return end[j] - profiler.best[j] if outcome == FOUND else 2 * profiler.error

    @functools.cached_property
    def observed(self) -> tuple[float, Callable[[float], float]]:
        """The limit, and the function for ln CLs that gives it."""
        best, log_cls = self.best, self._by_formula
        if self.is_trivial:
            return best + self.estimate.errors[self.name], log_cls
        limit = self._root(log_cls, best, self._stride, True)
        if self._has_few_counts(self.profiler, limit):
            log_cls = self._by_counting
            limit = _solved(
                lambda v: log_cls(v) if v > best else 0.0,
                self.cl,
                best,
                1.5 * (limit - best),
                self.high,
            )
        self._check(limit, limit)
        return limit, log_cls

    @functools.cached_property
    def expected(self) -> tuple[Floats, Callable[[float, Floats], Floats]]:
        """The five limits, and the function for ln CLs at some quantiles that gives them."""
        if self.is_trivial or not self.is_possible:
            raise InputError(
                f"{self.place}: the fit has no errors, or the data are impossible with {self.name} "
                "= 0, so they do not say what to expect without a signal. Add the background."
            )

        def solved(log_cls: Callable[[float, Floats], Floats], band: int, step: float) -> float:
            return self._root(lambda v: log_cls(v, _BANDS[[band]]).item(), 0.0, step, False)

        log_cls = self._bands_by_formula
        median = solved(log_cls, 2, 1.5 * self._stride)
        if self._has_few_counts(self.ideal, median):
            log_cls = self._bands_by_counting
            median = solved(log_cls, 2, 1.5 * median)
        below, above = (
            [solved(log_cls, band, share * median) for band, share in side]
            for side in (((0, 0.6), (1, 0.8)), ((3, 1.7), (4, 2.6)))
        )
        limits = np.concatenate([np.minimum(below, median), [median], above])
        self._check(median, limits[-1])
        return np.maximum.accumulate(limits), log_cls

    def curve(self, values: Floats) -> ClsCurve:
        for value in values.tolist():
            self._holds(value, True)
        expected = [self.expected[1](value, _BANDS) for value in values.tolist()]
        observed = [*map(self.observed[1], values.tolist())]
        return ClsCurve(values, *(np.exp(np.minimum(each, 0.0)).T for each in (observed, expected)))

    def _check(self, limit: float, highest: float) -> None:
        """Warn where the conventions of a workspace mislead."""
        if not self.workspaces:
            return
        if highest == self.high:
            warn(
                f"{self.place}: a limit on {self.name} lies beyond its bound, {self.high:g}, which "
                f"stands in its place. Fit with bounds={{{self.name!r}: (0, None)}}."
            )
            return
        values = self.estimate.values
        excluded, none = (
            sum(part.predict(values | {self.name: at}).sum() for part in self.workspaces)
            for at in (limit, 0.0)
        )
        if not self.was_asked and 0 < excluded - none < -math.log1p(-self.cl):
            warn(
                f"{self.place}: the limit amounts to {excluded - none:.2g} events, too few "
                'for the asymptotic formulas. Use upper_limit with method="toys".'
            )


def _solved(
    log_cls: Callable[[float], float], cl: float, best: float, step: float, high: float
) -> float:
    """The root of CLs = 1 - cl above ``best``, bracketed by doubling a step, or else ``high``."""

    @functools.cache
    def excess(value: float) -> float:
        """In standard deviations, roughly, and so nearly a straight line."""
        return math.sqrt(-math.log1p(-cl)) - math.sqrt(max(-log_cls(value), 0.0))

    near = best
    for _ in range(40):
        far = min(best + step, high)
        if excess(far) < 0:
            return float(brentq(excess, near, far, xtol=1e-6 * (far - best)))
        if far == high:
            break
        near, step = far, 2 * step
    return float(high)


class Statistic:
    """The test statistic along a profile: Δχ² above ``base``, with the relative errors there."""

    def __init__(self, profiler: Profiler, base: float = 0.0) -> None:
        self.profiler, self.base = profiler, base
        self._known: dict[float, tuple[Floats, float]] = {}
        self._seeds: list[Floats] = []

    def holds(self, value: float) -> bool:
        """False if there is a `lower_branch` at a value, which counts from then on."""
        self(value)
        if found := lower_branch(self.profiler, value, self._known[value][1]):
            self._seeds.append(found[0])
            self._known = {value: found}
        return not found

    def __call__(self, value: float) -> float:
        profiler = self.profiler
        point, delta_chi2 = self._known[value] = self._known.get(value) or self._minimum(value)
        ratio = variance_ratio(profiler.problem, profiler.j, point) or 1.0
        return float(np.clip((delta_chi2 - self.base) / ratio, 0.0, 1e6))

    def _minimum(self, value: float) -> tuple[Floats, float]:
        """`Profiler.at` goes in three steps. From a known point as near as those, one will do."""
        profiler, best = self.profiler, self.profiler.best
        near = min(self._known, key=lambda each: abs(each - value), default=math.inf)
        if abs(near - value) < abs(value - best[profiler.j]) / 3 and not profiler.problem.checks:
            secant = copy.copy(profiler)
            moves = (self._known[near][0] - best)[: len(profiler.tangent)]
            secant.tangent = moves / (near - best[profiler.j])
            points, (delta_chi2,) = secant.scan(np.array([value]), None, self._seeds)
            if math.isfinite(delta_chi2):
                return points[0], delta_chi2
        points, (delta_chi2,) = profiler.profile(np.array([value]), self._seeds)
        return points[0], delta_chi2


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
