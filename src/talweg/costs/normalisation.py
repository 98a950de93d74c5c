"""The integrals of one shape over a range and over bins, as nodes with exact derivatives."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from talweg.arrays import Floats
from talweg.costs.data import frozen
from talweg.costs.model import Model
from talweg.costs.quadrature import ORDER, Measure, NoIntegralError, Panels
from talweg.costs.scope import Call, Scope
from talweg.errors import InputError
from talweg.graph.evaluation import evaluate
from talweg.graph.logarithms import Scaled, take_apart

# A bin this far below the peak, in the logarithm, is integrated on a scale of its own.
_FAR_BELOW = -300.0


class ClosedForm:
    """For a shape that knows its own integral."""

    def __init__(self, scope: Scope, model: Model, edges: Floats) -> None:
        self.scope, self.model, self.edges = scope, model, edges

    def _between(self, low: Any, high: Any) -> Scaled:
        assert self.model.integral is not None
        return take_apart(self.model.integral(low, high, *self.scope.arguments(self.model)))

    def whole(self) -> Scaled:
        number = self.scope.graph.number
        return self._between(number(self.edges[0]), number(self.edges[-1]))

    def by_bin(self, axis: int) -> Scaled:
        column = self.scope.graph.column
        return self._between(column(self.edges[:-1], axis), column(self.edges[1:], axis))


class Quadrature:
    """For any other shape. Its panels suit the scope's values, and can be checked at others."""

    def __init__(
        self, scope: Scope, model: Model, edges: Floats, floors: Floats, seeds: Floats
    ) -> None:
        self.scope, self.model = scope, model
        self.lifts: Floats | None = None
        known = all(name in scope.near for name in model.names)
        # A parameter's value is where a narrow peak would be.
        positions = np.array([scope.near[name] for name in model.names if known])
        self.panels = Panels.between(
            edges,
            floors,
            np.concatenate([seeds, positions, *scope.earlier_cuts[len(scope.cuts) :][:1]]),
        )
        if known:
            try:
                with np.errstate(all="ignore"):
                    self.panels, found = self.panels.refined(
                        lambda x: shape_values(model, x, positions, self.panels)
                    )
            except NoIntegralError as problem:
                raise InputError(
                    f"The shape {model.label} {problem}, at {described(model, scope.near)}. Give "
                    "other start values or bounds, or a range in which it can be normalised."
                ) from None
            self.lifts = _lifts(found, self.panels)

        scope.cuts.append(self.panels.cuts)
        graph = scope.graph
        nodes, weights = self.panels.nodes_and_weights()
        self.axis = graph.new_axis(len(nodes))
        first = len(graph.entries)
        values = take_apart(scope.apply(model, nodes, self.axis))
        self.shift = None if values.exponent is None else graph.largest(values.exponent)
        self.weighted = values.times(Scaled(graph.column(weights, self.axis), None))
        scope.constants.update(range(first, len(graph.entries)))

    def whole(self) -> Scaled:
        return Scaled(
            self.scope.graph.total(self.weighted.relative_to(self.shift), self.axis), self.shift
        )

    def by_bin(self, axis: int) -> Scaled:
        graph, at_nodes, at_bins = self.scope.graph, self.shift, self.shift
        first = len(graph.entries)
        if self.lifts is not None and self.shift is not None:
            at_nodes = self.shift + graph.column(
                frozen(np.repeat(self.lifts[self.panels.bins], ORDER)), self.axis
            )
            at_bins = self.shift + graph.column(frozen(self.lifts), axis)
        block = graph.block(self.panels.offsets())
        self.scope.constants.update(range(first, len(graph.entries)))
        return Scaled(
            graph.mapped("bin_totals", self.weighted.relative_to(at_nodes), block, self.axis, axis),
            at_bins,
        )

    def check(self) -> "_Check":
        return _Check(self.model, self.panels, self.lifts)


class _Check:
    """Says whether some panels integrate a shape precisely at given values."""

    def __init__(self, model: Model, panels: Panels, lifts: Floats | None) -> None:
        self.model, self.panels, self.lifts = model, panels, lifts

    def __call__(self, values: Mapping[str, float]) -> bool:
        vector = np.array([values[name] for name in self.model.names])
        try:
            with np.errstate(all="ignore"):
                found = self.panels.measure(
                    lambda x: shape_values(self.model, x, vector, self.panels), vector
                )
        except NoIntegralError:
            return False
        now, before = (
            0.0 if lifts is None else lifts for lifts in (_lifts(found, self.panels), self.lifts)
        )
        in_range = (
            abs(np.where(self.panels.floors == 0, now - before, 0.0)) < 100 - _FAR_BELOW
        ).all()
        return bool(in_range) and self.panels.holds(found)


def _lifts(found: Measure, panels: Panels) -> Floats | None:
    if found.exponents is None:
        return None
    below = found.exponents - found.exponents.max()
    return (
        np.where(below < _FAR_BELOW, below, 0.0)
        if (below[panels.floors == 0] < _FAR_BELOW).any()
        else None
    )


def shape_values(
    model: Model, x: Floats, values: Floats, panels: Panels | None = None
) -> tuple[Floats, Floats | None]:
    """The shape at x; as a factor and an exponent if it under- or overflows where it matters."""
    plain = Call(model, x, len(x))(values)
    vanishing = abs(plain) < 1e-130
    matters = vanishing.any() and (panels is None or panels.rests_on(x[vanishing]))
    if 1e-130 < plain.max() < 1e130 and not matters:
        return plain, None
    scope = Scope(model.names, {}, {})
    node = scope.traced(model, frozen(x), scope.graph.new_axis(len(x)), scope.arguments(model))
    factor, exponent = (None, None) if node is None else take_apart(node)
    if exponent is None:
        return plain, None
    parts = evaluate(
        scope.graph,
        [exponent.index, scope.graph.lift(1.0 if factor is None else factor).index],
        values,
    )
    return parts[1] + np.zeros(len(x)), np.maximum(parts[0], -1e300) + np.zeros(len(x))


def described(model: Model, values: Mapping[str, float]) -> str:
    return ", ".join(f"{name}={values[name]:g}" for name in model.names) or "any values"
