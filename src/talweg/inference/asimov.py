"""The fit as it would be if the data equalled their expectation (Cowan et al., EPJ C 71, 2011)."""

from dataclasses import replace

from talweg.arrays import Floats
from talweg.costs.base import Sum
from talweg.errors import InputError
from talweg.inference.covariance import spread_at
from talweg.inference.estimate import Estimate
from talweg.inference.problem import Problem


def expected_at(estimate: Estimate, point: Floats) -> Estimate | None:
    """The estimate from the data that a point predicts, if every cost can predict some."""
    problem, values = estimate.problem, estimate.problem.values(point)
    parts = []
    for part, expression in zip(problem.parts, problem.expressions, strict=True):
        node = expression.expected
        parts.append(
            part.as_expected(
                values,
                None if node is None else problem.column(node, expression.terms[0].axis, point),
            )
        )
    if any(part is None for part in parts):
        return None
    ideal = Problem(
        replace(problem.setup, cost=Sum(*filter(None, parts))), values, problem.scope.cuts
    )
    descent = estimate.descent._replace(
        point=point, model=ideal.form("steps").at(point), inverse=None
    )
    spread = spread_at(ideal, descent, sandwich=False)
    scale = estimate.variance or 1.0
    return replace(estimate, problem=ideal, descent=descent, spread=spread.scaled(scale))


def fisher_bound(estimate: Estimate) -> Floats:
    """The inverse of the expected information: the least covariance of an unbiased estimate."""
    ideal = expected_at(estimate, estimate.point)
    if ideal is None:
        raise InputError(
            "fisher_bound needs to know how the data are distributed, which a Custom cost does "
            "not say. Use covariance."
        )
    return ideal.covariance
