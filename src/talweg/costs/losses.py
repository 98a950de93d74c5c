"""Robust losses, which give an outlying point less than its square."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from talweg.costs.base import Sandwich, Term
from talweg.graph.nodes import Node
from talweg.models.scope import Scope


class Loss(NamedTuple):
    """Functions of a residual r in standard deviations. The losses are SciPy's, at its scale 1."""

    value: Callable[[Any], Any]
    weight: Callable[[Any], Any]
    """The influence (half the derivative of the value) divided by r."""
    bend: Callable[[Any], Any]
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


def robust_term(loss: Loss, residual: Node, axis: int, size: Node, ndf: Node, floor: bool) -> Term:
    """The loss of each point, with the covariance of Huber's Robust Statistics, section 7.6.

    That is the covariance of least squares times mean(influence^2) / mean(bend)^2, and a
    correction for small samples. With ``floor`` it is never below that of least squares, since
    uncertainties that were given are not scaled down.
    """
    graph, weight, bend = residual.graph, loss.weight(residual), loss.bend(residual)
    count = graph.number(graph.lengths[axis])
    mean_bend = np.maximum(graph.total(bend, axis) / count, 1 / count)
    spread = np.maximum(graph.total(bend * bend, axis) / count / mean_bend**2 - 1, 0.0)
    correction = 1 + (1 - ndf / count) * spread
    variance = correction**2 * graph.total((weight * residual) ** 2, axis) / ndf
    variance = np.maximum(variance, mean_bend**2) if floor else variance
    return Term(
        axis,
        loss.value(residual),
        residual,
        weight,
        size=size,
        sandwich=Sandwich(mean_bend, variance),
    )


def held_scatter(
    scope: Scope, residual: Node, axis: int, ndf: Node, magnitude: float, robust: bool
) -> Node:
    """The scatter of residuals, renewed after each minimisation.

    The robust one is an M-estimate of scale, which up to half of the points may leave far behind.
    """
    graph = scope.graph

    def renew(scatter: Node) -> Node:
        z = (residual / scatter) ** 2
        if robust:
            z = 2 * (1 - np.maximum(1 - z / _BIWEIGHT**2, 0.0) ** 3)
        # Data that fit exactly would take the scatter to zero.
        renewed: Any = np.maximum(
            scatter * np.sqrt(graph.total(z, axis) / ndf), graph.number(1e-12 * magnitude)
        )
        scope.changes.append(renewed / scatter - 1)
        return renewed  # type: ignore[no-any-return]

    return scope.hold(magnitude, renew)
