"""How well the model describes the data, where a number for that can be trusted."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from talweg.fitting.estimate import Estimate
from talweg.graph.algebra import Algebra
from talweg.graph.evaluation import evaluate
from talweg.graph.nodes import Node
from talweg.inference.deviance import excess_moments
from talweg.inference.staleness import has_changed, require_unchanged
from talweg.inference.tail import chi2_tail
from talweg.problem.problem import Problem


class Goodness(NamedTuple):
    """The test statistic of one fit or, with arrays for its numbers, of many."""

    chi2: Any
    """None for events."""

    ndf: Any
    kind: str
    """As `Expression.goodness`, or ``"mixed"`` if only some parts estimate their scatter."""

    mean: Any = None
    """That of chi2 if the model is right. None where no such number is known."""

    variance: Any = None
    sparse: Any = False
    """Whether counts are too few for a p-value."""


def kind_of(problem: Problem) -> str:
    """What the cost's value says of the fit; see `Goodness.kind`."""
    kinds = set(problem.goodness)
    if "nothing" in kinds or kinds == {"penalty"}:
        return "nothing"
    if any(each.scatter is not None for each in problem.expressions):
        return "squares" if problem.setup.lacks_all_errors else "mixed"
    return min(kinds, key=("mixed", "squares", "robust", "penalty", "deviance", "chi2").index)


def is_testable(problem: Problem) -> bool:
    """Whether chi2 has a known distribution, given enough counts."""
    return kind_of(problem) in ("chi2", "deviance")


def chi2_is_minimum(problem: Problem) -> bool:
    own = any(each.misfit is not None for each in problem.expressions)
    return not own and {"nothing", "penalty"}.isdisjoint(problem.goodness)


def has_own_moments(problem: Problem) -> bool:
    """Whether the mean and variance of a testable chi2 depend on the fitted model."""
    return is_testable(problem) and any(
        each.rates is not None or each.pull_variances is not None for each in problem.expressions
    )


def goodness(estimate: Estimate) -> Goodness:
    """The goodness-of-fit statistic of one estimate."""
    problem, value = estimate.problem, estimate.solution.value
    ndf = round(estimate.ndf) if abs(estimate.ndf - round(estimate.ndf)) < 1e-9 else estimate.ndf
    if has_own_moments(problem) and has_changed(estimate):
        return Goodness(max(value, 0.0), ndf, kind_of(problem), sparse=True)

    def at_minimum(build: Callable[[Algebra], list[Node]]) -> list[float]:
        graph = Algebra(require_unchanged(estimate, traces_again=False).problem.graph)
        return list(map(float, evaluate(graph, [n.index for n in build(graph)], estimate.point)))

    found = goodness_at(problem, value, ndf, at_minimum)
    return found if found.chi2 is None else found._replace(chi2=float(found.chi2))


def goodness_at(
    problem: Problem, value: Any, ndf: Any, at_minimum: Callable[[Any], Any]
) -> Goodness:
    """The statistic of one fit or many. ``at_minimum`` evaluates nodes that a function builds."""
    kind = kind_of(problem)
    if kind == "nothing":
        return Goodness(None, None, kind)
    chi2, tallies = value, [0.0] * 5
    if not chi2_is_minimum(problem):
        (chi2,) = at_minimum(lambda graph: _chi2(graph, problem))
    chi2 = np.maximum(chi2, 0.0)
    if not is_testable(problem):
        return Goodness(chi2, ndf, kind)
    if has_own_moments(problem):
        tallies = at_minimum(lambda graph: _tallies(graph, problem))
    excess_mean, excess_variance, bins, below_one, below_five = tallies
    # Cochran's (1954) rule: no bin expects less than 1, and at most a fifth expect less than 5.
    sparse = (below_one > 0) | (5 * below_five > bins)
    share = ndf / max(problem.measurements, 1)
    mean, variance = ndf + share * excess_mean, np.maximum(2 * ndf + share * excess_variance, 0.0)
    return Goodness(chi2, ndf, kind, mean, variance, sparse)


def _chi2(graph: Algebra, problem: Problem) -> list[Node]:
    """χ² without penalties, and in the unit of the data if none of them have uncertainties."""
    total = graph.constant(0.0)
    for part, each in zip(problem.parts, problem.expressions, strict=True):
        if each.misfit is not None and (each.scatter is None or problem.setup.lacks_all_errors):
            total += graph.total(graph.adopt(each.misfit), each.terms[0].axis)
        elif not part.is_penalty:
            total += sum(graph.total(graph.adopt(term.value), term.axis) for term in each.terms)
    return [total]


def _tallies(graph: Algebra, problem: Problem) -> list[Node]:
    """The sums of each row's mean less 1 and variance less 2; the bins, and the thin ones."""
    totals = [graph.constant(0.0)] * 5
    for each in problem.expressions:
        rows: list[Any] = []
        if each.rates is not None:
            rates = graph.adopt(each.rates)
            moments = excess_moments(rates) if each.goodness == "deviance" else (0.0, 0.0)
            thin = (np.where(rates < level, 1.0, 0.0) for level in (np.inf, 1.0, 5.0))
            used = graph.adopt(each.observed["used"]) > 0 if "used" in each.observed else True
            rows = [np.where(used, row, 0.0) for row in (*moments, *thin)]
        elif each.pull_variances is not None:
            variances = graph.adopt(each.pull_variances)
            rows = [variances - 1, 2 * (variances * variances - 1)]
        for j, row in enumerate(rows):
            totals[j] = totals[j] + graph.total(graph.lift(row), each.terms[0].axis)
    return totals


def pvalue(found: Goodness) -> float | None:
    """The tail of the scaled χ² distribution with the right mean and variance (Satterthwaite)."""
    if found.mean is None or found.sparse or not found.mean > 0:
        return None
    scale = 2 * found.mean / found.variance
    return chi2_tail(scale * found.chi2, scale * found.mean)
