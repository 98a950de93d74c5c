"""Trace and run small models, for the tests of graphs and kernels."""

import numpy as np

from talweg.graph.evaluation import evaluate
from talweg.graph.nodes import Graph
from talweg.graph.tracing import trace
from talweg.kernel.routine import bind_nodes
from talweg.models.base import Model
from talweg.models.scope import Scope


def traced(model, x, count):
    graph = Graph()
    axis = graph.new_axis(len(x))
    column = graph.column(np.array(x, dtype=float), axis)
    return trace(graph, axis, model, column, *map(graph.parameter, range(count)))


def compiled(model, x, parameters, order=0):
    """The values, the Jacobian by parameter and the Hessian by pair, up to an order."""
    count, node = len(parameters), traced(model, x, len(parameters))
    assert node is not None, "the model is opaque"
    rows = bind_nodes([node.graph.spread(node, 1)], order, count).at(parameters).reshape(-1, len(x))
    if order < 2:
        return (rows[0], rows[1:]) if order else rows[0]
    return rows[0], rows[1 : 1 + count], rows[1 + count :].reshape(count, count, -1)


def called(model, x, parameters):
    with np.errstate(all="ignore"):
        returned = model(np.array(x, dtype=float), *np.array(parameters, dtype=float))
    return np.broadcast_to(returned, len(x))


def row_on_columns(name, *columns):
    """One row of the table of operations, as the vector code computes it."""
    graph = Graph()
    axis = graph.new_axis(len(columns[0]))
    nodes = [graph.column(np.array(column, dtype=float), axis) for column in columns]
    return bind_nodes([graph.apply(name, *nodes)]).at(np.zeros(0))


def in_any_style(model, x, point):
    """The model's node as a fit would trace it, on an axis as long as its output, or None."""
    names = tuple(f"p{j}" for j in range(len(point)))
    scope = Scope(names, {}, dict(zip(names, point, strict=True)))
    x, own = np.array(x, dtype=float), Model(model, names, "model")
    axis = scope.graph.new_axis(x.shape[-1])
    node = scope.trace(own, x, axis, scope.arguments(own))
    return None if node is None else scope.graph.spread(node, axis)


def differences(function, point, step):
    """The gradient by the five-point rule."""

    def along(shift):
        near, far = (function(point + k * shift) - function(point - k * shift) for k in (1, 2))
        return (8 * near - far) / (12 * step)

    return np.array([along(shift) for shift in step * np.eye(len(point))])


def assert_traced(model, x, points, precision=1e-11, step=1e-4, truth=None):
    """One trace has the values of the function, and its first two derivatives, at each point."""
    node = in_any_style(model, x, points[0])
    assert node is not None, "the model is opaque"
    count, routine = len(points[0]), bind_nodes([node], 2, len(points[0]))

    def real(point):
        with np.errstate(all="ignore"):
            return np.ravel((truth or model)(np.array(x, dtype=float), *point)) + np.zeros(
                node.size
            )

    def slopes(point):
        return routine.at(point).reshape(-1, node.size)[1 : 1 + count].ravel()

    for point in np.array(points, dtype=float):
        value, first, second = np.split(routine.at(point).reshape(-1, node.size), [1, 1 + count])
        for found, expected, tolerance in (
            (value[0], real(point), precision),
            (evaluate(node.graph, [node.index], point)[0], real(point), precision),
            (first, differences(real, point, step), max(1e-7, 10 * precision)),
            (
                second.reshape(count, -1),
                differences(slopes, point, step),
                max(1e-6, 100 * precision),
            ),
        ):
            scale = max(abs(expected).max(), 1e-3 * abs(real(point)).max())
            np.testing.assert_allclose(
                found, expected, rtol=0, atol=tolerance * scale, equal_nan=False
            )
