"""Run a function on nodes, and say whether the graph can stand for it."""

import gc
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from talweg.graph.nodes import Graph, Node
from talweg.graph.symbols import holds_symbol, is_symbol
from talweg.graph.tape import SCALAR
from talweg.graph.watch import Obstacle, is_users
lazy from talweg.graph.arrays.functions import RULES
lazy from talweg.graph.arrays.traced import Arrays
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
    watch.begin(axis, graph.lengths[axis], first, lambda: Arrays(graph, RULES))
    watch.point = point
    try:
        with np.errstate(all="ignore"):
            returned = function(*map(copied_symbols, arguments))
            index = _as_column(graph, axis, returned).index
        watch.check(first)
        if watch.replacements:  # one that is not used means that its array was, by another name
            used = set(graph.ancestors([index]))
            watch.refused |= any(used.isdisjoint(parts) for parts in watch.replacements)
    except Exception as error:
        watch.obstacle = watch.obstacle if watch.refused else _obstacle(error)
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


def _as_column(graph: Graph, axis: int, returned: Any) -> Node:
    """One value, or one for each row of the axis."""
    if type(returned) is not Node and (holds_symbol(returned) or np.ndim(returned) > 1):
        returned = np.ravel(graph.watch.arrays.of(returned))
    node = graph.lift(returned)
    if node.axis not in (SCALAR, axis):
        raise graph.refusal()
    return node


def _obstacle(error: Exception) -> Obstacle | None:
    found, entry = None, error.__traceback__
    while entry:
        if is_users(entry.tb_frame):
            found = Obstacle.at(entry.tb_frame, entry.tb_lasti)
        entry = entry.tb_next
    return found


def trace_vector(
    graph: Graph, function: Callable[[Any], Any], start: Any, vector: Node | None = None
) -> list[Node] | None:
    """The scalars that a function gives for a vector like ``start``, or None if it is opaque.

    Its elements are single parameters, unless a column is given as the ``vector``. A plain array of
    those serves most functions and is quickest.
    """
    outputs: list[int] = []
    axis = SCALAR if vector is None else vector.axis
    elements = range(len(start) * (vector is None))
    parameters = [graph.parameter(j).index for j in elements]

    def run(is_plain: bool) -> float:
        given: Any = np.fromiter((Node(graph, index) for index in parameters), object)
        if not is_plain:
            given = graph.watch.arrays.of(given) if vector is None else +vector
        returned = function(given)
        if type(returned) is not Node or returned.axis:
            returned = graph.watch.arrays.of(returned)
            returned = [returned[place] for place in np.ndindex(returned.shape)]
        outputs[:] = (
            graph.lift(each).index for each in (returned if type(returned) is list else [returned])
        )
        return 0.0

    ways = (True, False) if vector is None else (False,)
    is_traced = any(trace(graph, axis, run, way, point=start) is not None for way in ways)
    return [Node(graph, index) for index in outputs] if is_traced else None


def copied_symbols(argument: Any) -> Any:
    """The function may write to its arguments, and the caller's nodes must not change."""
    kind = type(argument)
    if kind is Node:
        return Node(argument.graph, argument.index)
    if is_symbol(argument):
        return argument.copy()
    if kind is dict:
        return {key: copied_symbols(item) for key, item in argument.items()}
    return kind(map(copied_symbols, argument)) if kind in (tuple, list) else argument
