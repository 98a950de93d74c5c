"""A cost as a plain function of numbers, for the minimisers of other packages."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakSet

import numpy as np

from talweg.arrays import Floats
from talweg.errors import InputError
from talweg.kernel.routine import bind_nodes
from talweg.models.scope import Scope

_checked = WeakSet[Any]()
"""The costs whose traces have agreed with their models. A minimiser calls one many times."""


def value_at(cost: Any, values: Sequence[Any], order: int) -> Floats:
    """The value, and with order 1 the gradient. Each call traces, and so sees a new closure."""
    names, point = cost.names, np.array(values, dtype=float).reshape(-1)
    if len(point) != len(names):
        raise InputError(f"{cost!r} takes {len(names)} values, in that order, not {len(point)}.")
    near = dict(zip(names, point.tolist(), strict=True))
    scope = Scope(names, cost.bounds, near, checks_later=cost in _checked)
    graph, terms = scope.graph, cost.express(scope).terms
    implied = (part.implied.measurements for part in cost.parts if part.implied)
    for name, each in {n: m for some in implied for n, m in some.items()}.items():
        terms = [*terms, each.term(scope.parameters[name])]
    if not scope.opaque:
        _checked.add(cost)
    measured = [part for part in cost.parts if not part.is_penalty]
    if scope.lagged or (len(measured) > 1 and any(part.scatter_unknown for part in measured)):
        raise InputError(
            "The uncertainties of this cost follow from the fit itself, so it is no fixed "
            "function of the parameters. Give absolute ones; for a relative error, its size "
            "times result.predict(x)[0], or times x."
        )
    total = sum((graph.total(term.value, term.axis) for term in terms), graph.constant(0))
    return bind_nodes([total], order, len(names) * order).at(point)
