"""A cost as it is written on a graph: its terms, and the nodes that inference reads."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from talweg.graph.nodes import Node

Check = Callable[[Mapping[str, float]], bool]


@dataclass(frozen=True)
class Accuracy:
    """Says whether the quadrature of some shapes is precise at given values."""

    checks: tuple[Check, ...]
    has_breakpoints: bool
    """Whether any of those shapes has one that the parameters move."""

    def __call__(self, values: Mapping[str, float]) -> bool:
        return all(check(values) for check in self.checks)


class Sandwich(NamedTuple):
    """Weights of a term's rows in the sandwich covariance H^-1 M H^-1."""

    bread: Node | float
    """The weight in the mean curvature H, unless that is the exact Hessian."""
    meat: Node | float
    """The weight in M, the variance of the gradient."""
    ordinary: Node | float = 0.0
    """The multiple of the exact Hessian that M holds beside those rows."""


class Term(NamedTuple):
    """A sum over an axis, each row of which depends on the parameters through one quantity.

    With u for that quantity, 2 * weight * u' u' is a curvature that is never negative: that of
    Gauss and Newton for a residual, Fisher's for an expected count, the outer product for a log
    density. A term without such a quantity supplies its exact Hessian.
    """

    axis: int
    value: Node
    inner: Node | None = None
    weight: Node | float = 1.0
    exact_errors: bool = False
    """Whether errors come from the exact Hessian and not from that curvature."""
    size: Node | float = 0.0
    """The number whose rounding limits the precision of a row."""
    sandwich: Sandwich | None = None
    """The weights of a sandwich covariance, if the gradient's variance is not the curvature."""
    wall: Node | None = None
    """The penalty within the value that only keeps a solver inside the cost's domain."""
    straight: bool = False
    """Whether it is known to have no curvature."""
    meat: Node | None = None
    """For a term without rows, a scalar whose Hessian is the M of a sandwich covariance."""

    @classmethod
    def square(cls, axis: int, residual: Node, size: Node | float = 0.0) -> Term:
        return cls(axis, residual.graph.apply("square", residual), residual, size=size)


@dataclass
class Expression:
    """One cost, written on a graph."""

    terms: list[Term]
    measurements: float = 0
    """How many numbers were measured, less those that only set a normalisation."""
    goodness: str = "chi2"
    """What the value says of the fit: it follows ``"chi2"``, is a residual sum of ``"squares"``,
    is a Poisson ``"deviance"``, is a ``"robust"`` sum, is a ``"penalty"``, or says ``"nothing"``.
    """
    expected: Node | None = None
    """The prediction for each point or bin, or the density at each event."""
    pulls: Node | None = None
    """Residuals in standard deviations, independent if the model is right."""
    observed: dict[str, Node] = field(default_factory=dict)
    """The data leaves that a pseudo-experiment replaces."""
    misfit: Node | None = None
    """Each row's share of the reported chi2, where that is not its share of the value."""
    rates: Node | None = None
    """The Poisson mean of each bin; for weighted events, in effective counts."""
    pull_variances: Node | None = None
    """The variance of each pull if the model is right, where that is not 1."""
    scatter: Node | None = None
    """The scatter of the data, where this part estimates it for itself."""
    noise: tuple[Node | None, ...] = ()
    """The weight of each point, then the column that scales each source of uncertainty."""
    true_x: Node | None = None
    """The estimated true x of each point, where x has errors of its own."""
    is_accurate: Accuracy | None = None
    """The checks of quadrature that was chosen for the scope's values."""
