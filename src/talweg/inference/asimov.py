"""The fit as it would be if the data equalled their expectation (Cowan et al., EPJ C 71, 2011)."""

from dataclasses import replace

from talweg.arrays import Floats
from talweg.costs.base import Cost, Sum
from talweg.errors import InputError
from talweg.fitting.covariance import covariance_at
from talweg.fitting.estimate import Estimate
from talweg.problem.problem import Problem


def asimov_cost(problem: Problem, point: Floats) -> Cost | None:
    """The cost of the data that a point predicts, if every part can predict some."""
    values, parts = problem.values(point), []
    for part, each in zip(problem.parts, problem.expressions, strict=True):
        node, axis = each.expected, each.terms[0].axis
        expected = None if node is None else problem.column(node, axis, point)
        if (ideal := part.as_expected(values, expected)) is None:
            return None
        parts.append(ideal)
    return Sum(*parts)


def asimov_problem(problem: Problem, point: Floats) -> Problem | None:
    """A problem with `asimov_cost` as its cost."""
    cost = asimov_cost(problem, point)
    if cost is None:
        return None
    return Problem(replace(problem.setup, cost=cost), problem.values(point), problem.scope.cuts)


def expected_at(estimate: Estimate, point: Floats) -> Estimate | None:
    """The estimate from the data that a point predicts."""
    ideal = asimov_problem(estimate.problem, point)
    if ideal is None:
        return None
    solution = estimate.solution._replace(
        point=point, quadratic=ideal.quadratic(point), inverse=None
    )
    covariance = covariance_at(ideal, solution)
    scale = estimate.variance or 1.0
    return replace(
        estimate, problem=ideal, solution=solution, free_covariance=covariance.scaled(scale)
    )


def fisher_bound(estimate: Estimate) -> Floats:
    """The inverse of the expected information: the least covariance of an unbiased estimate."""
    ideal = expected_at(estimate, estimate.point)
    if ideal is None:
        raise InputError(
            "fisher_bound needs to know how the data are distributed, which a Custom cost does "
            "not say. Use covariance."
        )
    return ideal.covariance
