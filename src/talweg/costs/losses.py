"""Robust losses, which give an outlying point less than its square."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from talweg.costs.expression import Sandwich, Term
from talweg.graph.nodes import Node
from talweg.models.scope import Scope


class Loss(NamedTuple):
    """Functions of a residual r in standard deviations. The losses are SciPy's, at its scale 1."""

    value: Callable[[Any], Any]
    weight: Callable[[Any], Any]
    """The influence (half the derivative of the value) divided by r."""
    second_derivative: Callable[[Any], Any]
    """The derivative of the influence."""


LOSSES = {
    "huber": Loss(
        lambda r: np.where(abs(r) <= 1, r * r, 2 * abs(r) - 1),
        lambda r: np.where(abs(r) <= 1, 1.0, 1 / abs(r)),
        lambda r: np.where(abs(r) <= 1, 1.0, 0.0),
    ),
    "soft-l1": Loss(
        lambda r: 2 * r * r / (1 + np.sqrt(1 + r * r)),
        lambda r: (1 + r * r) ** -0.5,
        lambda r: (1 + r * r) ** -1.5,
    ),
    "cauchy": Loss(
        lambda r: np.log1p(r * r),
        lambda r: 1 / (1 + r * r),
        lambda r: (1 - r * r) / (1 + r * r) ** 2,
    ),
    "arctan": Loss(
        lambda r: np.arctan(r * r),
        lambda r: 1 / (1 + r**4),
        lambda r: (1 - 3 * r**4) / (1 + r**4) ** 2,
    ),
}

# Tukey's biweight with this constant averages 1/2 on normal data (Rousseeuw and Yohai, 1984).
_BIWEIGHT = 1.547645
# A choice: beside other data a loss is widened by 1 + this / ndf. A small set's robust scatter is
# often far too low, and a narrow loss would then fit a chance cluster of its points.
_WIDENING = 10.0
_SECANT = 0.25


def robust_term(loss: Loss, residual: Node, size: Any, ndf: Node, floor: bool) -> Term:
    """The loss of each point, with the covariance of Huber's Robust Statistics, section 7.6.

    That is the covariance of least squares times mean(influence^2) / mean(slope)^2, and a
    correction for small samples. With ``floor`` it is never below that of least squares, since
    uncertainties that were given are not scaled down.
    """
    weight = loss.weight(residual)
    slope, _, variance = _moments(weight * residual, loss.second_derivative(residual), ndf)
    sandwich = Sandwich(slope, np.maximum(variance, slope**2) if floor else variance)
    return Term(residual.axis, loss.value(residual), residual, weight, size=size, sandwich=sandwich)


def _moments(influence: Node, slopes: Node, ndf: Node) -> tuple[Any, Any, Any]:
    """The mean slope, Huber's correction K, and the influence's variance times K^2."""
    graph, axis = influence.graph, influence.axis
    count = graph.number(graph.lengths[axis])
    mean = np.maximum(graph.total(slopes, axis) / count, 1 / count)
    spread = np.maximum(graph.total(slopes * slopes, axis) / count / mean**2 - 1, 0.0)
    correction = 1 + (1 - ndf / count) * spread
    return mean, correction, correction**2 * graph.total(influence**2, axis) / ndf


def shared_robust_term(scope: Scope, loss: Loss, pulls: Node, size: Node, ndf: Node) -> Term:
    """The loss of a data set that estimates its own scatter beside other data.

    The loss is multiplied so that its curvature equals the variance of its gradient. Its rows are
    Huber's pseudo-residuals, so the set takes part in the score test like one of least squares.
    """
    graph, width = pulls.graph, 1 + _WIDENING / ndf
    z = pulls / width

    def influence(z: Node) -> Any:
        return loss.weight(z) * z

    # Secants, since the jump in the slope of Huber's loss could keep the rounds from settling.
    slopes = (influence(z + _SECANT) - influence(z - _SECANT)) / (2 * _SECANT)
    slope, correction, variance = _moments(influence(z), slopes, ndf)
    variance = np.maximum(variance, 1e-12)  # for data that fit exactly

    def update(factor: Node) -> Any:
        scope.changes.append(slope / variance / factor - 1)
        return slope / variance

    factor = scope.lag(1.0, update)
    linear = graph.apply("held", np.sqrt(factor * slope)) * z
    pseudo = correction * influence(z) / np.sqrt(variance)
    rows = linear + graph.apply("held", pseudo - linear)
    return Term(z.axis, factor * loss.value(z), rows, size=size)


def lagged_scatter(scope: Scope, residual: Node, ndf: Node, magnitude: float, robust: bool) -> Node:
    """The scatter of residuals, renewed after each minimisation.

    The robust one is an M-estimate of scale, which up to half of the points may leave far behind.
    """
    graph, axis = scope.graph, residual.axis

    def update(scatter: Node) -> Node:
        z = (residual / scatter) ** 2
        if robust:
            z = 2 * (1 - np.maximum(1 - z / _BIWEIGHT**2, 0.0) ** 3)
        # Data that fit exactly would take the scatter to zero.
        updated: Any = np.maximum(
            scatter * np.sqrt(graph.total(z, axis) / ndf), graph.number(1e-12 * magnitude)
        )
        scope.changes.append(updated / scatter - 1)
        return updated  # type: ignore[no-any-return]

    return scope.lag(magnitude, update)
