"""Run a function on nodes, and say whether the graph can stand for it."""

import gc
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from talweg.graph.nodes import Graph, Node
lazy from talweg.graph.leaks import replace_stored


def trace(
    graph: Graph,
    axis: int,
    function: Callable[..., Any],
    *arguments: Any,
    point: Sequence[float] = (),
) -> Node | None:
    """The node that ``function(*arguments)`` returns, or None if the function is opaque.

    Any exception makes it opaque. If that was a fault in the function and not a limit of tracing,
    calling it on real numbers raises the exception again, with a traceback that the user knows.
    Stand-ins that the function stores are replaced by their values at ``point``.
    """
    first, watch, references = len(graph.entries), graph.watch, sys.getrefcount(graph)
    watch.begin(axis, first)
    try:
        with np.errstate(all="ignore"):
            returned = function(*map(_copied, arguments))
            index = graph.lift(returned).index
        watch.check(first)
        if watch.replacements:  # one that is not used means that its array was, by another name
            used = set(graph.ancestors([index]))
            watch.refused |= any(used.isdisjoint(parts) for parts in watch.replacements)
    except Exception as error:
        watch.refused, error.__traceback__ = True, None  # whoever keeps it would keep stand-ins
    finally:
        watch.end()
        returned = None
        if sys.getrefcount(graph) > references:  # each stand-in refers to its graph
            gc.collect(1)  # those in young cycles are only garbage
        watch.stored = sys.getrefcount(graph) - references
        if watch.stored > 0:
            replace_stored(function, graph, point, watch.stored)
    if watch.refused:
        graph.forget_from(first)
        return None
    return Node(graph, index)


def _copied(argument: Any) -> Any:
    """The function may write to its arguments, and the caller's nodes must not change."""
    kind = type(argument)
    if kind is Node:
        return Node(argument.graph, argument.index)
    if kind is dict:
        return {key: _copied(item) for key, item in argument.items()}
    return kind(map(_copied, argument)) if kind in (tuple, list) else argument
