"""The summands of a fitted model."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.costs.base import Cost
from talweg.data import inputs
from talweg.fitting.estimate import Estimate
from talweg.graph.evaluation import evaluate
from talweg.graph.nodes import Node
from talweg.inference.propagation import predict
from talweg.models.model import Model
from talweg.models.scope import Call, Scope
from talweg.models.x_derivatives import is_elementwise
from talweg.starts.structure import addends
lazy from talweg.data.quantities import on_scale

BASELINE = "baseline"


class Component(NamedTuple):
    """One summand of a curve."""

    names: tuple[str, ...]
    """The parameters that it depends on."""
    function: Callable[[Floats, Mapping[str, float]], Floats]
    """Of x and of the values of all parameters."""
    is_linear: bool = False


def components(estimate: Estimate, x: Any, position: int) -> dict[str, Any]:
    """The summands at x by name. A model that cannot be taken apart is its only one."""
    part, values = estimate.problem.parts[position], estimate.values
    x = on_scale(part.scales, x) if part.scales else x
    if part.mixture and len(part.mixture.yields) > 1:
        points, shape = part.mixture.read_points(x)
        rows = part.mixture.densities(points, values)[:, : math.prod(shape)]
        return dict(zip(part.mixture.yields, rows.reshape(len(rows), *shape), strict=True))
    if not (found := of_curve(part, values)):
        return {part.models[0].label: predict(estimate, x, position)[0]}
    if part.models[0].peaks:
        predict(estimate, x, position)  # which refuses where the baseline is not known
    is_named = hasattr(x, "keys") and getattr(x, "ndim", 2) > 1
    points = inputs.as_array(x[next(iter(x.keys()))] if is_named else x, "x")
    with np.errstate(all="ignore"):
        return {
            name: each.function(points.ravel(), values).reshape(points.shape)[()]
            for name, each in found.items()
        }


def of_curve(part: Cost, values: Mapping[str, float]) -> dict[str, Component]:
    """The summands of a real curve in one variable, if they can be told apart at any x."""
    points = part.points
    if not points or points.unpaired or points.y.dtype.kind == "c":
        return {}
    x, *others = inputs.variable_list(points.x)
    if others:
        return {}
    model = part.models[0]
    if not model.peaks:
        return _summands(model, points.x, values)
    rows, below = model.peaks.layout(model.names)
    found = {f"peak {j}": _peak(model.peaks.shape, names) for j, names in enumerate(rows)}
    if model.peaks.baseline:
        found[BASELINE] = _baseline(model.peaks.baseline, below, x)
    return found


def _peak(shape: Model, names: tuple[str, ...]) -> Component:
    def function(x: Floats, values: Mapping[str, float]) -> Floats:
        area, *others = (np.float64(values[name]) for name in names)
        return np.asarray(area * shape.function(x, *others))

    return Component(names, function)


def _baseline(model: Model, names: tuple[str, ...], fitted: Floats) -> Component:
    def function(x: Floats, values: Mapping[str, float]) -> Floats:
        arguments = [values[name] for name in names]
        if np.array_equal(x, fitted):
            return Call(model, x, len(x))(arguments)
        # It is called on the fitted points too, so that a running sum starts where it did.
        merged, rows = np.unique(np.concatenate([x, fitted]), return_inverse=True)
        return np.asarray(Call(model, merged, len(merged))(arguments).take(rows[: len(x)]))

    return Component(names, function, is_linear=True)


def _summands(
    model: Model, x: inputs.Variables, values: Mapping[str, float]
) -> dict[str, Component]:
    """The terms of the sum that a trace ends in, each named by its own parameters."""
    names = tuple(dict.fromkeys(model.names))
    scope, (row,) = Scope(names, {}, values), inputs.variable_list(x)
    graph = scope.graph
    axis = graph.new_axis(len(row))
    top, column = scope.traced(model, x, axis, scope.arguments(model)), scope.column(row, axis)
    if top is None or not is_elementwise(top, [column]):
        return {}

    def component(node: Node) -> Component:
        def function(x: Floats, values: Mapping[str, float]) -> Floats:
            point = [values[name] for name in names]
            return evaluate(graph, [node.index], point, {column.index: x})[0] + np.zeros(len(x))  # type: ignore[no-any-return]

        entries = map(graph.entries.__getitem__, graph.ancestors([node.index]))
        own = sorted(entry[1] for entry in entries if entry[0] == "parameter")
        doubled = {name: 2 * values[name] for name in names}
        is_linear = len(own) < 2 and np.allclose(function(row, doubled), 2 * function(row, values))
        return Component(tuple(names[j] for j in own), function, is_linear or not own)

    graph.lengths[axis] = 1  # so that a number which is spread along x suits any length
    terms = [component(Node(graph, j) * k) for j, k in sorted(addends(graph, top.index).items())]
    terms.sort(key=lambda each: [names.index(name) for name in each.names][-1:])
    uses, found = Counter(name for each in terms for name in each.names), dict[str, Component]()
    for each in terms:
        name = ", ".join([n for n in each.names if uses[n] == 1] or each.names) or "known"
        found[f"{name} ({len(found)})" if name in found else name] = each
    return found
