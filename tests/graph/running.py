"""Trace and run small models, for the tests of graphs and kernels."""

import numpy as np

from talweg.graph.nodes import Graph
from talweg.graph.tracing import trace
from talweg.kernel.routine import bind_nodes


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
