"""Trace a function that branches on a parameter, by following every way through it.

The results are joined by ``where``. A way that ends in a ``raise`` marks its parameters as invalid,
so the kernel needs no test of its own, and a solver rejects them as it does any NaN.
"""

import dis
import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from talweg.graph.nodes import Graph, Node
from talweg.graph.symbols import holds_symbol, is_symbol
from talweg.graph.tracing import copied_symbols
from talweg.graph.watch import is_users

MOST_WAYS = 64
"""A choice: how often one function may be run."""

type Guards = list[tuple[Any, bool]]
"""Conditions, each with the truth value that it must have."""

_RAISE = dis.opmap["RAISE_VARARGS"]
_RAISED = object()
_MEND = "Use np.where, np.maximum or np.minimum, and a fixed number of iterations"


class Path:
    """One run of a function. It takes the ``forced`` choices, then each condition as true."""

    def __init__(self, graph: Graph, forced: Sequence[bool]) -> None:
        self.graph, self.forced = graph, forced
        self.taken: list[tuple[Any, bool]] = []
        self.guards: Guards = []
        """What must hold so that none of the functions that it has called would have raised."""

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


def every_way(graph: Graph, function: Callable[..., Any], *arguments: Any) -> tuple[Any, Guards]:
    """What a function returns, and what must hold so that it does not raise."""
    watch, outer, runs = graph.watch, graph.watch.path, 0

    def explore(forced: list[bool]) -> tuple[Any, Any]:
        nonlocal runs
        if (runs := runs + 1) > MOST_WAYS:
            raise graph.refusal(_MEND)
        path = watch.path = Path(graph, forced)
        try:
            found = function(*map(copied_symbols, arguments)), path.guards
        except Exception as error:
            if watch.refused or not path.taken or not _is_deliberate(error):
                raise
            found = _RAISED, []
        choices = [choice for _, choice in path.taken]
        for j in reversed(range(len(forced), len(choices))):
            other, condition = explore([*choices[:j], False]), path.taken[j][0]
            found = _chosen(graph, condition, found[0], other[0]), _needed(condition, found, other)
        return found

    try:
        result, guards = explore([])
    finally:
        watch.path = outer
    if result is _RAISED:
        raise graph.refusal()
    return result, guards


def locally(graph: Graph, function: Callable[..., Any], *arguments: Any) -> Any:
    """`every_way` inside another function, whose own ways then need not multiply with these."""
    result, guards = every_way(graph, function, *arguments)
    graph.watch.path.guards += guards
    return result


def per_point(graph: Graph, function: Callable[..., Any], *arguments: Any) -> Any:
    """The array that a function of numbers gives, from one call on whole arrays."""
    graph.watch.per_point += 1
    try:
        return where_valid(*every_way(graph, function, *arguments))
    finally:
        graph.watch.per_point -= 1


def where_valid(result: Any, guards: Guards) -> Any:
    """NaN is added elsewhere, so that a sum remains one."""
    if not guards:
        return result
    penalty = np.where(_all_hold(guards), 0.0, math.nan)
    return (
        [each + penalty for each in result] if type(result) in (list, tuple) else result + penalty
    )


def _all_hold(guards: Guards) -> Any:
    each = [condition if wanted else ~condition for condition, wanted in guards]
    return functools.reduce(operator.and_, each) if each else True


def _needed(condition: Any, yes: tuple[Any, Guards], no: tuple[Any, Guards]) -> Guards:
    """The guards of a branch, from the results and guards of its sides."""
    if yes[0] is _RAISED or no[0] is _RAISED:
        return [(condition, no[0] is _RAISED), *yes[1], *no[1]]

    def key(guard: tuple[Any, bool]) -> Any:
        return guard[0].index if type(guard[0]) is Node else object(), guard[1]

    shared = {*map(key, yes[1])} & {*map(key, no[1])}
    own = [[guard for guard in side[1] if key(guard) not in shared] for side in (yes, no)]
    either = [(np.where(condition, *map(_all_hold, own)) != 0, True)] if any(own) else []
    return [guard for guard in yes[1] if key(guard) in shared] + either


def note_limits(graph: Graph, guards: Guards) -> None:
    """Keep each guard that compares a parameter with a number as a bound on that parameter."""
    for condition, wanted in guards:
        if type(condition) is Node and condition.operation.startswith(("less", "greater")):
            is_below = condition.operation.startswith("less") == wanted
            a, b = condition.arguments
            for own, other, is_upper in ((a, b, is_below), (b, a, not is_below)):
                if own.operation == "parameter" and not (other.varies or other.axis):
                    graph.limits[condition.index] = own.detail, is_upper, float(other.value)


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
