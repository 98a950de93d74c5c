"""The likelihood of uncertainties whose sizes are fitted: chi2 + ln det V, restricted.

Patterson and Thompson's restriction (Biometrika 58, 1971) adds ln det(J' V^-1 J), which returns
the degrees of freedom that the curve has taken. Here k ln sum(g / v) stands for it, where v are the
variances, and g is v times the leverages, whose sum is k. It has the same gradient by the sizes.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.costs.expression import Expression, Term
from talweg.graph.nodes import Node
from talweg.graph.tape import SCALAR
from talweg.models.scope import Scope


class Restriction(NamedTuple):
    """The k and g of the formula. With k = 0 it is the plain likelihood."""

    taken: float
    shares: Floats | None = None
    """None for equal ones."""


def add_likelihood(
    scope: Scope,
    each: Expression,
    variance: Node,
    slopes: Mapping[str, Any],
    rescaled: Callable[[Node], Sequence[Node]],
    restriction: Restriction,
) -> None:
    """Turn an expression of chi2 into -2 ln L, with Fisher's curvature.

    ``variance`` is that of each point, and ``slopes`` are its derivatives by the sizes' squares.
    ``rescaled`` gives the residuals of the terms for weights that are multiplied by a column.
    """
    graph, (first, *shifts) = scope.graph, each.terms
    axis, pulls, taken = first.axis, first.inner, graph.number(float(restriction.taken))
    assert pulls is not None
    count, variance = graph.number(graph.lengths[axis]), graph.spread(variance, axis)
    shares = (
        1.0 if restriction.shares is None else graph.column(restriction.shares, axis)
    ) / variance
    total = graph.total(shares, axis)
    left: Any = np.maximum(1 - taken * shares / total, 1e-9)  # 1 - leverage
    # The curve's rows must not follow the sizes, whose estimates are independent of the curve's.
    rows = rescaled(np.sqrt(variance / graph.apply("held", variance)))
    logarithm: Any = np.log(variance)
    each.terms = [
        *(
            term._replace(value=term.inner * term.inner, inner=own)  # type: ignore[operator]
            for term, own in zip(each.terms, rows, strict=True)
        ),
        Term(axis, logarithm + taken / count * np.log(total), logarithm, left / 2),
    ]
    for name, slope in slopes.items():
        # Fisher's curvature vanishes at a size of 0. What holds the size there is the slope by its
        # square, which is carried to 0 along the tangent.
        share = slope / variance * scope.parameters[name] ** 2
        by_square = graph.total(slope / variance * (left * (1 - share) - pulls * pulls), axis)
        holding: Any = np.maximum(by_square, 0.0)
        each.terms.append(Term(SCALAR, graph.constant(0.0), scope.parameters[name], holding))
    each.misfit = pulls * pulls + sum((term.value for term in shifts), 0.0) / count
    each.goodness = "mixed"
