"""The efficient score as a test statistic, for a limit from few counts.

It is a weighted sum of the counts, so its exact distribution is known, and for a single count the
limit is the exact Poisson one. Auxiliary measurements make the rates of those counts uncertain, and
are averaged over.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.costs.base import Cost
from talweg.costs.expression import Expression, Term
from talweg.inference.asimov import asimov_problem
from talweg.inference.compound_poisson import CompoundPoisson
from talweg.inference.nesting import active_constraints
from talweg.inference.profiler import Profiler
from talweg.kernel.routine import bind_nodes
from talweg.optimize.quadratic import Quadratic
from talweg.problem.problem import Problem

# A choice: scores that differ by this share of one count are equal.
_TIE = 0.01
# A choice: the weights of events are represented by at most so many values.
_MOST_WEIGHTS = 32
# A choice: each binomial count takes a transform, so more are Poisson counts of the same variance.
_MOST_BINOMIAL = 64


def counting_parts(problem: Problem) -> list[int]:
    """The parts whose rows are Poisson counts or events, with the logarithm of a rate inside."""
    return [
        j
        for j, (part, each) in enumerate(zip(problem.parts, problem.expressions, strict=True))
        if each.goodness == "deviance" or part.event_list or "passed" in each.observed
    ]


class ScoreLaw(NamedTuple):
    """The distribution of the score under one hypothesis."""

    counts: CompoundPoisson
    observed: float
    """The score of the data, less its mean."""
    shift: float
    variance: float
    """The last two are the mean and the variance of what the nuisance parameters add."""

    def log_tail(self, excess: float = 0.0) -> float:
        """ln P(score <= that of the data + excess)."""
        value = self.observed + excess + _TIE * self.counts.heaviest
        return self.counts.log_mixed_cdf(value, self.shift, self.variance)

    def quantiles(self, chances: Floats) -> Floats:
        """As excesses over the score of the data."""
        return self.counts.quantiles(chances, self.shift, self.variance) - self.observed


class ScoreTest(NamedTuple):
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
    def at(cls, profiler: Profiler, value: float) -> ScoreTest | None:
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
        normal = [i for i in range(len(problem.parts)) if i not in counting_parts(problem)]
        direct = [i for i in normal if _curvature(ideal, [i], point)[j, j] > 0]
        return cls(problem, j, point, tangent, ideal, direct, sorted({*normal} - {*direct}))

    @property
    def effective_count(self) -> float:
        """The mean of the single Poisson count that is as far from normal as the score."""
        law = self._counts(self.with_signal, self.point, self.point, self.tangent)
        variance = self._variance(self.direct + self.auxiliary)
        return law._replace(normal_variance=variance).effective_count

    def law(self, ideal: Problem, truth: Floats) -> ScoreLaw:
        """That of the score, where ``ideal`` has the data that ``truth`` predicts."""
        law = self._counts(ideal, truth, self.point, self.tangent)
        law = law._replace(normal_variance=self._variance(self.direct))
        observed, mean = (self._direct_score(each) for each in (self.problem, ideal))
        variance = shift = 0.0
        if self.auxiliary:
            # How far the nuisance parameters move the expected score of the counts, at this truth.
            nuisances = np.where(np.arange(len(self.tangent)) == self.j, 0.0, self.tangent)
            moves = self._counts(ideal, truth, truth, nuisances).weights
            coupling = -float(np.sum(law.variances * law.weights * moves))
            variance = min(coupling, self._variance(self.auxiliary)) if coupling > 0 else 0.0
            shift = -self._score(self.problem, self.auxiliary, truth)
        return ScoreLaw(law, observed - mean, shift, variance)

    def _direct_score(self, problem: Problem) -> float:
        """That of the counts and of the direct measurements, but for a constant.

        Of a histogram of yields it takes only what is linear in the counts. That is all of it,
        unless the variance of a template follows the parameters.
        """
        total, others = 0.0, self.direct.copy()
        for j in counting_parts(problem):
            part, ideal = problem.parts[j], self.with_signal
            if (
                not (part.histogram and part.mixture and part.mixture.yields)
                or part.histogram.weighting
            ):
                others.append(j)
                continue
            term = ideal.expressions[j].terms[0]
            logarithms, weights = (_column(ideal, term, self.point, n) for n in ("inner", "weight"))
            used = weights > 0
            slopes = _slopes(ideal, term, self.point, self.tangent)[used]
            shares = weights[used] / np.exp(logarithms[used])
            total += float(slopes @ (part.histogram.counts[used] * shares))
        return total + (self._score(problem, others, self.point) if others else 0.0)

    def _score(self, problem: Problem, parts: list[int], point: Floats) -> float:
        gradient, moving = problem.form("gradient", parts).at(point)[1:], self.tangent != 0
        return -0.5 * float(gradient[moving] @ self.tangent[moving])

    def _variance(self, parts: list[int]) -> float:
        """That of the score of some parts with normal errors."""
        if not parts:
            return 0.0
        curvature = _curvature(self.with_signal, parts, self.point)
        return max(0.5 * float(self.tangent @ curvature @ self.tangent), 0.0)

    def _counts(
        self, ideal: Problem, truth: Floats, point: Floats, direction: Floats
    ) -> CompoundPoisson:
        """The counts that ``truth`` predicts, weighted by their slopes of ln L at a point."""
        found = [np.zeros((3, 0))]
        for j in (j for j in counting_parts(ideal) if ideal.parts[j].size):
            expression, trials = ideal.expressions[j], np.full(1, np.inf)
            term = expression.terms[0]
            if "passed" in expression.observed and ideal.parts[j].size <= _MOST_BINOMIAL:
                means, trials = (expression.observed[name].value for name in ("passed", "total"))
                failing = 1 - ideal.column(expression.expected, term.axis, point)  # type: ignore[arg-type]
                weights: Any = 1 / np.where(failing > 0, failing, np.inf)
            else:
                weighted = _weighted_counts(self.problem.parts[j], expression)
                weights, means = weighted or _like_counts(ideal, term, truth, point)
            columns = np.array(np.broadcast_arrays(weights, np.atleast_2d(means), trials))
            used = (columns[1] > 0).all(axis=0)
            columns = columns[..., used]
            columns[0] *= _slopes(ideal, term, point, direction)[used]
            found.append(columns.reshape(3, -1))
        slopes, rates, totals = np.hstack(found)
        return CompoundPoisson(slopes, rates, 0.0, totals)


def _column(problem: Problem, term: Term, point: Floats, name: str) -> Floats:
    return problem.column(problem.graph.lift(getattr(term, name)), term.axis, point)


@np.errstate(all="ignore")
def _slopes(problem: Problem, term: Term, point: Floats, direction: Floats) -> Floats:
    """Of the logarithm of each row's rate, along a direction."""
    k, moving = len(direction), direction != 0
    rows = bind_nodes([problem.graph.spread(term.inner, term.axis)], 1, k).at(point)
    return direction[moving] @ rows.reshape(k + 1, -1)[1:][moving]  # type: ignore[no-any-return]


@np.errstate(all="ignore")
def _like_counts(ideal: Problem, term: Term, truth: Floats, point: Floats) -> tuple[Floats, Floats]:
    """The weights and means of Poisson counts whose scores vary as those of a term's rows do.

    A count n whose variance is d times its mean has the score (n - mean) / d for ln mean, and
    Fisher's weight mean / d. So it is for trials, and for templates from a small simulation.
    """
    (log_true, fisher), (log_tested, tested) = (
        [_column(ideal, term, at, name) for name in ("inner", "weight")] for at in (truth, point)
    )
    return np.nan_to_num(tested / fisher * np.exp(log_true - log_tested), nan=1.0), fisher


def _weighted_counts(observed: Cost, expression: Expression) -> tuple[Any, Floats] | None:
    """The rows of Asimov data as Poisson counts of some weights; both broadcast to (weights, rows).

    Events have the weights of the observed ones, wherever they lie. A bin of weighted events is a
    scaled Poisson count (Bohm and Zech, NIM A 748, 1, 2014). Without weights it is None.
    """
    if events := observed.event_list:
        given = np.ones(1) if events.weights is None else np.sort(events.weights)
        groups = np.array_split(given, min(len(given), _MOST_WEIGHTS))
        weights, shares = np.array([(each.mean(), len(each)) for each in groups]).T[:, :, None]
        return weights, shares / given.sum() * expression.observed["weights"].value
    if (histogram := observed.histogram) and (weighting := histogram.weighting):
        used = 1.0 if histogram.used is None else histogram.used
        scales, counts = (
            weighting.local_scales,
            np.asarray(expression.observed["counts"].value)[None],
        )
        return weighting.scales / scales, used * scales * (counts + weighting.offset)
    return None


def _curvature(problem: Problem, parts: list[int], point: Floats) -> Floats:
    return Quadratic(problem.form("steps", parts).at(point), len(problem.free)).curvature
