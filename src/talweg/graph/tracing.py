"""Run a function on nodes, and say whether the graph can stand for it."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, overload

import numpy as np

from talweg.graph.complex import is_complex, parts_of
from talweg.graph.nodes import Graph, Node


class ComplexNodes(NamedTuple):
    """The two parts of a complex result."""

    real: Node
    imag: Node


@overload
def trace(
    graph: Graph,
    axis: int,
    function: Callable[..., Any],
    *arguments: Any,
    complex_allowed: Literal[False] = False,
) -> Node | None: ...
@overload
def trace(
    graph: Graph, axis: int, function: Callable[..., Any], *arguments: Any, complex_allowed: bool
) -> Node | ComplexNodes | None: ...
def trace(
    graph: Graph,
    axis: int,
    function: Callable[..., Any],
    *arguments: Any,
    complex_allowed: bool = False,
) -> Node | ComplexNodes | None:
    """The node that ``function(*arguments)`` returns, or None if the function is opaque.

    Any exception makes it opaque. If that was a fault in the function and not a limit of tracing,
    calling it on real numbers raises the exception again, with a traceback that the user knows.
    """
    first, watch = len(graph.entries), graph.watch
    watch.begin(axis, first)
    try:
        with np.errstate(all="ignore"):
            returned = function(*map(_copied, arguments))
            if complex_allowed and is_complex(returned):
                nodes = [graph.lift(part) for part in parts_of(graph, returned)]
            else:
                nodes = [graph.lift(returned)]
        watch.check(first)
        if watch.replacements:  # one that is not used means that its array was, by another name
            used = set(graph.ancestors(node.index for node in nodes))
            watch.refused |= any(used.isdisjoint(parts) for parts in watch.replacements)
    except Exception:
        watch.refused = True
    finally:
        watch.end()
    if watch.refused:
        graph.forget_from(first)
        return None
    return ComplexNodes(*nodes) if len(nodes) > 1 else nodes[0]


def _copied(argument: Any) -> Any:
    """The function may write to its arguments, and the caller's nodes must not change."""
    kind = type(argument)
    if kind is Node:
        return Node(argument.graph, argument.index)
    if kind is dict:
        return {key: _copied(item) for key, item in argument.items()}
    return kind(map(_copied, argument)) if kind in (tuple, list) else argument
