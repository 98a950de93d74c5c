"""A cost as a plain function with a gradient, for a minimiser from elsewhere such as iminuit."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakSet

import numpy as np

from talweg.arrays import Floats
from talweg.costs.base import Cost
from talweg.errors import InputError
from talweg.kernel.routine import bind_nodes
from talweg.models.scope import Scope

_checked = WeakSet[Cost]()
"""The costs whose traces have agreed with their models. A minimiser calls one many times."""


def value_and_slopes(cost: Cost, values: Sequence[Any], order: int) -> Floats:
    """The value, and with order 1 the gradient after it.

    The cost is traced at each call, like at each fit, so that a changed closure is seen.
    """
    names, point = cost.names, np.array(values, dtype=float).reshape(-1)
    if len(point) != len(names):
        raise InputError(f"{cost!r} takes {len(names)} values, in that order, not {len(point)}.")
    near = dict(zip(names, point.tolist(), strict=True))
    scope = Scope(names, cost.bounds, near, checks_later=cost in _checked)
    terms = cost.express(scope).terms
    if not scope.opaque:
        _checked.add(cost)
    measured = [part for part in cost.parts if not part.is_penalty]
    if scope.holds or (len(measured) > 1 and any(part.scatter_unknown for part in measured)):
        raise InputError(
            "The uncertainties of this cost follow from the fit itself, so it is no fixed function "
            "of the parameters. Give absolute ones; for a relative error, its size times "
            "result.predict(x)[0]."
        )
    total = sum(
        (scope.graph.total(term.value, term.axis) for term in terms), scope.graph.constant(0)
    )
    return bind_nodes([total], order, len(names) * order).at(point)


def measurements(cost: Cost) -> float:
    """How many numbers were measured. As in iminuit, events count as infinitely many."""
    scope = Scope(cost.names, cost.bounds, {})
    expressions = [part.express(scope) for part in cost.parts]
    unbinned = any(each.goodness == "nothing" for each in expressions)
    return np.inf if unbinned else sum(each.measurements for each in expressions)
