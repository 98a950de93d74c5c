"""The routines of a problem some of whose parts compute their own derivatives.

The other parts are compiled for just the parameters that they have, so no code grows with the
number of parameters in the analytic ones.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from talweg.arrays import Floats, Integers
from talweg.costs.analytic import AnalyticExpression, Local, Order
from talweg.costs.expression import Expression, Term
from talweg.graph.algebra import Algebra
from talweg.graph.nodes import Graph, Node
from talweg.graph.tape import SCALAR
from talweg.kernel.routine import BoundKernel, bind
from talweg.problem.forms import Forms

_ORDERS: dict[str, Order] = {
    "value": "value",
    "gradient": "gradient",
    "steps": "steps",
    "errors": "exact",
    "exact": "exact",
    "hessian": "exact",
}
_NAMES = frozenset({*_ORDERS, "wall", "size", "rest", "rows", "blocks"})


def analytic_form(graph: Graph, chosen: Sequence[Expression], name: str, k: int) -> Any:
    """The routine for a method of `Forms` on some parts, or None if a kernel must serve."""
    is_analytic = any(isinstance(each, AnalyticExpression) for each in chosen)
    return AnalyticForm(graph, chosen, name, k) if is_analytic and name in _NAMES else None


class _Compiled:
    """A form of some terms, by only those of the k free parameters that they depend on."""

    def __init__(self, graph: Graph, terms: Sequence[Term], name: str, k: int) -> None:
        entries = [graph.entries[j] for j in graph.ancestors([term.value.index for term in terms])]
        used = sorted(j for kind, j, *_ in entries if kind == "parameter" and j < k)
        self.used: Integers = np.array(used, int)

        def build(algebra: Algebra) -> Sequence[Node]:
            forms = Forms(algebra, terms, 0)
            forms.parameters = [algebra.parameter(j) for j in used]
            return getattr(forms, name)() or [algebra.constant(0.0)]

        self.kernel: BoundKernel = bind(graph, (name, k, *(t.value.index for t in terms)), build)

    def local(self, point: Floats, order: Order) -> Local:
        found, m = self.kernel.at(point), len(self.used)
        gradient = None if order == "value" else found[1 : 1 + m]
        is_curved = order in ("steps", "exact")
        return Local(
            found[0], gradient, found[1 + m :][: m * m].reshape(m, m) if is_curved else None
        )


class _Part:
    """An analytic part, whose arguments are free parameters, fixed numbers or tied formulas."""

    def __init__(self, graph: Graph, each: AnalyticExpression, k: int) -> None:
        self.cost, self.k = each.analytic, k
        entries = [graph.entries[node.index] for node in each.arguments]
        self.free = np.array([j for j, entry in enumerate(entries) if entry[0] == "parameter"], int)
        self.used = np.array([entry[1] for entry in entries if entry[0] == "parameter"], int)
        self.fixed, self.tied = np.zeros(len(entries)), {}
        for j, node in enumerate(each.arguments if len(self.free) < len(entries) else ()):
            if not node.varies:
                self.fixed[j] = node.value
            elif entries[j][0] != "parameter":
                self.tied[j] = _Compiled(graph, [Term(SCALAR, node)], "hessian", k)
        self.positions = self.used
        self.is_chained = bool(self.tied) or len(set(self.used.tolist())) < len(self.used)
        if self.is_chained:
            self.used = np.arange(k)

    def arguments(self, point: Floats) -> Floats:
        x = self.fixed.copy()
        x[self.free] = point[self.positions]
        for j, rule in self.tied.items():
            x[j] = rule.kernel.at(point)[0]
        return x

    def _chain(self, point: Floats) -> Floats:
        """The derivatives (k, m) of the arguments."""
        chain = np.zeros((self.k, len(self.fixed)))
        chain[self.positions, self.free] = 1.0
        for j, rule in self.tied.items():
            chain[rule.used, j] = rule.local(point, "gradient").gradient
        return chain

    def local(self, point: Floats, order: Order) -> Local:
        found = value, gradient, curvature = self.cost.local(self.arguments(point), order)
        if gradient is None or (len(self.free) == len(self.fixed) and not self.is_chained):
            return found
        if not self.is_chained:
            for axis in range(0 if curvature is None else curvature.ndim):
                curvature = curvature.take(self.free, axis)  # type: ignore[union-attr]
            return Local(value, gradient[self.free], curvature)
        chain = self._chain(point)
        if curvature is not None:
            curvature = (chain * curvature if curvature.ndim == 1 else chain @ curvature) @ chain.T
            for j, rule in self.tied.items() if order == "exact" else ():
                curvature[np.ix_(rule.used, rule.used)] += gradient[j] * rule.local(point, order)[2]
        return Local(value, chain @ gradient, curvature)

    def rows(self, point: Floats) -> Floats:
        rows = self.cost.rows(self.arguments(point))
        return self._chain(point) @ rows if self.is_chained else rows[self.free]


class AnalyticForm:
    """Stands for a `BoundKernel`. It keeps no time, so no solver is compiled for its sake."""

    native = None

    def __init__(self, graph: Graph, chosen: Sequence[Expression], name: str, k: int) -> None:
        self.name, self.k, self.kernel = name, k, self
        self.facts: dict[str, Any] = {}
        own = "rows" if name == "blocks" else name
        self.parts = [
            _Part(graph, each, k)
            if isinstance(each, AnalyticExpression)
            else _Compiled(graph, each.terms, own, k)
            for each in chosen
        ]
        terms = [term for each in chosen for term in each.terms if term.inner is not None]
        self.size = {
            "gradient": 1 + k,
            "hessian": 1 + k + k * k,
            "rest": k * k,
            "rows": k * sum(graph.lengths[term.axis] for term in terms),
        }.get(own, 1 if own in ("value", "wall", "size") else 2 + k + k * k)
        self._lengths = [
            sum(graph.lengths[term.axis] for term in each.terms if term.inner is not None)
            for each in chosen
        ]
        self._whole = [part for part in self.parts if np.array_equal(part.used, range(k))]
        self._rounding_size = sum(p.cost.rounding_size for p in self.parts if type(p) is _Part)
        self._fill: Callable[[Floats, Floats], None] = (
            partial(self._add_up, _ORDERS[own])
            if own in _ORDERS
            else self._rows
            if own == "rows"
            else self._other
        )

    def __call__(self, x: Floats, out: Floats) -> None:
        out = out[: self.size]
        out.fill(0.0)
        with np.errstate(all="ignore"):
            self._fill(x, out)

    def at(self, x: Floats) -> Floats:
        out = np.empty(self.size)
        self(np.ascontiguousarray(x, dtype=float), out)
        return out

    def _add_up(self, order: Order, x: Floats, out: Floats) -> None:
        k, matrix = self.k, out[1 + self.k :][: self.k**2]
        for part in self.parts:
            (value, gradient, curvature), used = part.local(x, order), part.used
            out[0] += value
            if order != "value" and gradient is not None:
                out[1:][used] += gradient
            if order in ("value", "gradient") or curvature is None:
                continue
            if curvature.ndim == 1:
                matrix[used * (k + 1)] += curvature
            elif part in self._whole:
                matrix += curvature.ravel()
            else:
                matrix[used[:, None] * k + used] += curvature
        if len(out) == 2 + k + k * k:
            out[-1] = self._rounding_size

    def _rows(self, x: Floats, out: Floats) -> None:
        columns = np.split(out.reshape(self.k, -1), np.cumsum(self._lengths)[:-1], axis=1)
        for part, own in zip(self.parts, columns, strict=True):
            if part.used.size and own.size:
                rows = part.rows(x) if isinstance(part, _Part) else part.kernel.at(x)
                own[part.used] = rows.reshape(len(part.used), -1)

    def _other(self, x: Floats, out: Floats) -> None:
        """The wall or the size, which are numbers, or the Hessian of the terms without rows."""
        for part in self.parts:
            if isinstance(part, _Compiled):
                places = (part.used[:, None] * self.k + part.used).ravel()
                out[places if self.name == "rest" else 0] += part.kernel.at(x).squeeze()
            elif self.name != "rest":
                is_wall = self.name == "wall"
                out += part.cost.wall(part.arguments(x)) if is_wall else part.cost.rounding_size
