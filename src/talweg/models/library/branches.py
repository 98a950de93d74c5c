"""Trace a function that branches on a parameter, by following every way through it.

The results are joined by ``where``. A way that ends in a ``raise`` marks its parameters as invalid,
so the kernel needs no test of its own, and a solver rejects them as it does any NaN.
"""

import dis
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from talweg.graph.nodes import Graph, Node
from talweg.graph.symbols import holds_symbol, is_symbol
from talweg.graph.tracing import copied_symbols
from talweg.graph.watch import is_users

MOST_WAYS = 64
"""A choice: how often one function may be run."""

_RAISE = dis.opmap["RAISE_VARARGS"]
_RAISED = object()
_MEND = "Use np.where, np.maximum or np.minimum, and a fixed number of iterations"


class Path:
    """One run of a function. It takes the ``forced`` choices first, and then each condition as true."""

    def __init__(self, graph: Graph, forced: Sequence[bool]) -> None:
        self.graph, self.forced = graph, forced
        self.taken: list[tuple[Any, bool]] = []
        self.valid: Any = True
        """Where none of the functions that it has called would have raised."""

    def decide(self, condition: Any) -> bool:
        condition = +condition if condition.dtype == bool else condition != 0
        for known, choice in self.taken:
            if type(known) is type(condition) is Node and known.index == condition.index:
                return choice
        if len(self.taken) == MOST_WAYS:
            raise self.graph.refusal(_MEND)
        choice = self.forced[len(self.taken)] if len(self.taken) < len(self.forced) else True
        self.taken.append((condition, choice))
        return choice


def every_way(graph: Graph, function: Callable[..., Any], *arguments: Any) -> tuple[Any, Any]:
    """What a function returns, and where it is valid."""
    watch, outer, runs = graph.watch, graph.watch.path, 0

    def explore(forced: list[bool]) -> tuple[Any, Any]:
        nonlocal runs
        if (runs := runs + 1) > MOST_WAYS:
            raise graph.refusal(_MEND)
        path = watch.path = Path(graph, forced)
        try:
            found = function(*map(copied_symbols, arguments)), path.valid
        except Exception as error:
            if watch.refused or not path.taken or not _is_deliberate(error):
                raise
            found = _RAISED, False
        choices = [choice for _, choice in path.taken]
        for j in reversed(range(len(forced), len(choices))):
            other, condition = explore([*choices[:j], False]), path.taken[j][0]
            found = (
                _chosen(graph, condition, found[0], other[0]),
                _chosen(graph, condition, found[1], other[1]),
            )
        return found

    try:
        result, valid = explore([])
    finally:
        watch.path = outer
    if result is _RAISED:
        raise graph.refusal()
    return result, valid


def locally(graph: Graph, function: Callable[..., Any], *arguments: Any) -> Any:
    """`every_way` inside another function, whose own ways then need not multiply with these."""
    result, valid = every_way(graph, function, *arguments)
    if valid is not True:
        path = graph.watch.path
        path.valid = valid if path.valid is True else np.logical_and(path.valid, valid)
    return result


def per_point(graph: Graph, function: Callable[..., Any], *arguments: Any) -> Any:
    """The array that a function of numbers gives, from one call on whole arrays."""
    graph.watch.per_point += 1
    try:
        return where_valid(*every_way(graph, function, *arguments))
    finally:
        graph.watch.per_point -= 1


def where_valid(result: Any, valid: Any) -> Any:
    """NaN is added, so that a sum remains one."""
    if valid is True:
        return result
    penalty = np.where(valid, 0.0, math.nan)
    return (
        [each + penalty for each in result] if type(result) in (list, tuple) else result + penalty
    )


def _is_deliberate(error: Exception) -> bool:
    """Whether the user's own code raised it, and not some routine that cannot take stand-ins."""
    entry: Any = error.__traceback__
    while entry.tb_next:
        entry = entry.tb_next
    return is_users(entry.tb_frame) and entry.tb_frame.f_code.co_code[entry.tb_lasti] == _RAISE


def _chosen(graph: Graph, condition: Any, yes: Any, no: Any) -> Any:
    if yes is no or no is _RAISED:
        return yes
    if yes is _RAISED:
        return no
    if type(yes) is type(no) is Node and yes.index == no.index:
        return yes
    if type(yes) in (list, tuple) and type(no) in (list, tuple) and len(yes) == len(no):
        return type(yes)(_chosen(graph, condition, *pair) for pair in zip(yes, no, strict=True))
    if not all(
        is_symbol(each) or holds_symbol(each) or np.asarray(each).dtype.kind in "biufc"
        for each in (yes, no)
    ):
        raise graph.refusal(_MEND)
    return np.where(condition, yes, no)
