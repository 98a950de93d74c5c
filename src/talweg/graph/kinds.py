"""Follow NumPy where it treats truth values and integers unlike floats, or else refuse.

A graph holds only floats and truth values.
"""

from collections.abc import Sequence
from typing import Any

from talweg.graph.composites import COMPOSITES
from talweg.graph.operations import LOGICAL, OPERATIONS
from talweg.graph.tape import reachable

LOGIC = {
    "add": "logical_or",
    "multiply": "logical_and",
    "bitwise_and": "logical_and",
    "bitwise_or": "logical_or",
    "bitwise_xor": "logical_xor",
    "invert": "logical_not",
}
"""NumPy reads these operations as logic when all their operands are true or false."""

# These give truth values, or integers, when that is all they are given.
_KEEP_TRUTH = frozenset({"where", "absolute", "floor", "ceil", "trunc"})
_KEEP_INTEGERS = _KEEP_TRUTH | {
    *("add", "subtract", "multiply", "negative", "square", "power", "remainder", "sign")
}
_BY_KIND = frozenset({*LOGIC, *_KEEP_TRUTH, "reciprocal"})


def compute(graph: Any, name: str, operands: Sequence[Any]) -> Any:
    """Apply an elementwise function to real operands."""
    if name in _BY_KIND:
        operands = [graph.lift(operand) for operand in operands]
        logical = operands[-1].logical and operands[name == "where"].logical
        if logical and name in _KEEP_TRUTH:
            return graph.apply("not_equal", graph.apply(name, *operands), 0)
        if graph.watch.active and _is_ambiguous(name, operands, logical):
            raise graph.refusal()
        name = LOGIC.get(name, name) if logical else name
    if name in COMPOSITES:
        return COMPOSITES[name](*operands)
    if name not in OPERATIONS:
        raise graph.refusal()
    return graph.apply(name, *operands)


def _is_ambiguous(name: str, operands: Sequence[Any], logical: bool) -> bool:
    if name == "reciprocal":
        return bool(operands[0].may_be_integer)
    # True + True is True for arrays, but 2 in Python and in np.sum of a list, which adds alike.
    return name == "add" and logical


def may_be_integer(graph: Any, index: int) -> bool:
    """Whether nothing that an entry is computed from makes it a float for certain."""

    def followed(index: int) -> list[int]:
        name, _, *arguments = graph.entries[index]
        return arguments[name == "where" :] if name in _KEEP_INTEGERS else []

    whole = {*_KEEP_INTEGERS, *LOGICAL, "rint"}  # rint ends a floor division
    return graph.entries[index][0] not in LOGICAL and all(
        graph.entries[i][0] in whole or i in graph.watch.integers
        for i in reachable([index], followed)
    )
