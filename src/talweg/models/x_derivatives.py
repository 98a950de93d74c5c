"""The derivatives of a model by x, which turn an uncertainty in x into one in y."""

import operator
from collections.abc import Sequence
from functools import partial

import numpy as np

from talweg.arrays import Floats
from talweg.data import inputs
from talweg.data.points import Points
from talweg.graph.algebra import Algebra
from talweg.graph.derivatives import Derivatives
from talweg.graph.nodes import Node
from talweg.graph.operators import BETWEEN_LOOPS, STORED
from talweg.graph.tape import REDUCTIONS
from talweg.models.base import Model
from talweg.models.scope import Call, Numbers, Scope

# A choice, in standard deviations of x: a third difference over this step keeps eleven digits.
_STEP = 0.05
NOISE_GAIN = 2.5 / _STEP**2
"""How much a second difference, times the variance of x, magnifies the model's rounding."""
# Central differences at -2, -1, 0, 1 and 2 steps, for the first three derivatives.
_STENCILS = np.array([[1, -8, 0, 8, -1], [-1, 16, -30, 16, -1], [-6, 12, 0, -12, 6]]) / 12


def derivatives_by_x(
    scope: Scope,
    model: Model,
    points: Points,
    prediction: Node,
    axis: int,
    deviation: Floats,
    arguments: Sequence[Node],
    order: int,
) -> list[Node]:
    """The first ``order`` derivatives, or only the first if the model is known to be straight.

    They are exact if the prediction is a formula in x, and differences otherwise.
    """
    graph, variable = scope.graph, scope.column(inputs.variable_list(points.x)[0], axis)
    if not is_pointwise(prediction, [variable]):
        stencil = Stencil(model, points.x, deviation)
        if prediction.operation != "opaque" and (found := stencil.traced(scope, axis, arguments)):
            return found[:order]
        rounded = float(np.mean(abs(points.y) / stencil.step))  # it has the model's rounding
        return [
            scope.opaque_column(model, partial(stencil.derivative, j), axis, arguments, rounded)
            for j in range(1, order + 1)
        ]
    algebra = Algebra(graph)
    derivative, found = Derivatives(algebra).of, [algebra.adopt(prediction)]
    for _ in range(order):
        found.append(derivative(found[-1], algebra.adopt(variable)))
    graph.continue_from(algebra)
    straight = order > 1 and found[2].index == algebra.zero
    return [Node(graph, node.index) for node in found[1 : 2 if straight else None]]


def is_pointwise(node: Node, variables: list[Node]) -> bool:
    """Whether these variables are the only columns behind a node, and no rows are mixed."""
    graph, allowed = node.graph, {variable.index for variable in variables}
    return all(
        index in allowed or graph.entries[index][0] not in STORED | BETWEEN_LOOPS
        for index in graph.ancestors([node.index])
    )


def is_elementwise(node: Node, variables: list[Node]) -> bool:
    """Whether each row of a node follows from that row of the variables, with no sum over rows."""
    operations = (node.graph.entries[index][0] for index in node.graph.ancestors([node.index]))
    return is_pointwise(node, variables) and not any(each in REDUCTIONS for each in operations)


def acts_pointwise(model: Model, x: inputs.Variables) -> bool:
    """Whether the model is one formula in each point's x, so that its graph serves any other x.

    Variables that are marked as varying refuse to give their values, so ``x - x[0]`` and
    ``np.interp`` end the trace and cannot slip in as constants.
    """
    scope, columns = Scope(model.names, {}, {}), inputs.variable_list(x)
    graph = scope.graph
    axis = graph.new_axis(len(columns[0]))
    variables = [scope.column(column, axis) for column in columns]
    for variable in variables:
        graph.varies[variable.index] = True
    node = scope.traced(model, x, axis, scope.arguments(model))
    return node is not None and is_elementwise(node, variables)


class Stencil:
    """Derivatives by x from the model at five places around each point.

    The model sees all places in one call, and in order if x is. So ``x - x[0]`` or a running
    integral is the same function at each. A model that holds an array as long as the data cannot
    take that call, and gets five.
    """

    def __init__(self, model: Model, x: inputs.Variables, deviation: Floats) -> None:
        (values,) = inputs.variable_list(x)
        self.step = np.maximum(_STEP * deviation, 1e3 * np.spacing(abs(values).max()))
        places = values + np.arange(-2, 3)[:, None] * self.step * (deviation > 0)
        joined, self._rows = places.T.ravel(), np.arange(places.size)
        for sign in (1, -1):
            if (sign * np.diff(values) >= 0).all():
                joined, self._rows = np.unique(sign * places.T.ravel(), return_inverse=True)
                joined = sign * joined
        self._together, *self._apart = (
            Call(model, inputs.map_variables(x, lambda _, at=at: at), len(at))
            for at in (joined, *places)
        )
        self._last: tuple[list[float], Floats] | None = None

    def traced(self, scope: Scope, axis: int, arguments: Sequence[Node]) -> list[Node] | None:
        """The three derivatives from a trace of the one call, with exact ones by the parameters."""
        graph, call = scope.graph, self._together
        places = graph.new_axis(call.length)
        if (node := scope.trace(call.model, call.x, places, arguments)) is None:
            return None
        rows = self._rows.reshape(-1, 5).T.astype(float, order="C")
        heights = [graph.take(graph.spread(node, places), graph.column(row, axis)) for row in rows]
        changes = [each - heights[2] for each in heights]
        pairs = zip(changes, changes[::-1], strict=True)
        changes = [np.where(np.isfinite(own), own, -opposite) for own, opposite in pairs]
        return [
            sum(map(operator.mul, changes, weights.tolist()))
            * graph.column(self.step**-order, axis)
            for order, weights in enumerate(_STENCILS, 1)
        ]

    def derivative(self, order: int, values: Numbers) -> Floats:
        last = self._last
        if last is None or last[0] != list(values):
            try:
                heights = self._together(values)[self._rows].reshape(-1, 5).T
            except Exception:
                heights = np.array([call(values) for call in self._apart])
            # Past the end of its domain, the model is continued by point reflection.
            heights = heights - heights[2]
            heights = np.where(np.isfinite(heights), heights, -heights[::-1])
            last = self._last = list(values), _STENCILS @ heights
        return last[1][order - 1] / self.step**order  # type: ignore[no-any-return]
