"""Run a function on nodes, and say whether the graph can stand for it."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from talweg.graph.nodes import Graph, Node


def trace(graph: Graph, axis: int, function: Callable[..., Any], *arguments: Any) -> Node | None:
    """The node that ``function(*arguments)`` returns, or None if the function is opaque.

    Any exception makes it opaque. If that was a fault in the function and not a limit of tracing,
    calling it on real numbers raises the exception again, with a traceback that the user knows.
    """
    first = len(graph.entries)
    graph.begin_trace(axis)
    try:
        with np.errstate(all="ignore"):
            returned = function(*arguments)
            if isinstance(returned, np.ndarray) and returned.dtype == object:
                returned = returned.item()
            node = graph.lift(returned)
    except Exception:
        graph.refused = True
    if graph.overwritten:
        new_data = (value for index, value in graph.data.items() if index >= first)
        graph.refused |= any(np.isnan(value).any() for value in new_data)
        while graph.overwritten:
            array, before = graph.overwritten.pop()
            array[:] = before
    graph.node_limit = sys.maxsize
    if graph.refused:
        graph.forget_from(first)
        return None
    return node
