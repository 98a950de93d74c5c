"""The slope of a model in x, which turns an uncertainty in x into one in y."""

from dataclasses import dataclass

import numpy as np

from talweg.arrays import Floats
from talweg.costs import data
from talweg.costs.model import Model
from talweg.costs.points import Points
from talweg.costs.scope import Call, Numbers, Scope
from talweg.graph.algebra import Algebra
from talweg.graph.derivatives import Derivatives
from talweg.graph.nodes import Node


def slope(
    scope: Scope, model: Model, points: Points, prediction: Node, axis: int, deviation: Floats
) -> Node:
    """Exact if the prediction is a formula in x, and by differences otherwise."""
    graph, variable = scope.graph, scope.column(data.variable_list(points.x)[0], axis)
    if not is_pointwise(prediction, [variable]):
        quotient = Slope.of(model, points.x, deviation)
        rounded = float(np.mean(abs(points.y) / quotient.width))  # it has the model's rounding
        return scope.opaque_column(model, quotient, axis, scope.arguments(model), rounded)
    algebra = Algebra(graph)
    exact = Derivatives(algebra).of(algebra.adopt(prediction), algebra.adopt(variable))
    graph.continue_from(algebra)
    return Node(graph, exact.index)


def is_pointwise(node: Node, variables: list[Node]) -> bool:
    """Whether these variables are the only columns behind a node."""
    graph, allowed = node.graph, {variable.index for variable in variables}
    return all(
        index in allowed or graph.entries[index][0] not in ("column", "opaque")
        for index in graph.ancestors([node.index])
    )


@dataclass(frozen=True)
class Slope:
    """The slope by a central difference over a small part of each point's uncertainty.

    The model sees the points and their neighbours in one call, in order. So ``x - x[0]`` or a
    running integral is the same function on both sides. A model that holds an array as long as the
    data cannot take that call, and gets each side alone.
    """

    together: Call
    apart: tuple[Call, Call]
    width: Floats

    @classmethod
    def of(cls, model: Model, x: data.Variables, deviation: Floats) -> "Slope":
        values = data.variable_list(x)[0]
        gaps = np.diff(np.unique(values))
        step = np.minimum(0.01 * deviation, 0.25 * gaps.min() if gaps.size else np.inf)
        step = np.maximum(step, np.maximum(1e-4 * deviation, 4 * np.spacing(abs(values))))
        sides = [values - step * (deviation > 0), values + step * (deviation > 0)]

        def call(at: Floats) -> Call:
            return Call(model, data.map_variables(x, lambda _: at), len(at))

        width = np.where(deviation > 0, sides[1] - sides[0], 1.0)
        return cls(call(np.column_stack(sides).ravel()), (call(sides[0]), call(sides[1])), width)

    def __call__(self, values: Numbers) -> Floats:
        try:
            below, above = self.together(values).reshape(-1, 2).T
        except (ValueError, IndexError):
            below, above = (side(values) for side in self.apart)
        return (above - below) / self.width
