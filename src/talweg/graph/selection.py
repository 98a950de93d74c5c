"""The rows that a mask picks out, so that ``y[m] = f(x[m])`` can be traced as a choice."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from talweg.graph.operations import ufunc_named
from talweg.graph.symbols import Symbol, concrete, dispatch


class Selection(Symbol):
    """``column[mask]``, kept as the whole column. Elementwise work is done on every row."""

    __slots__ = ("column", "graph", "mask")
    rank = 2

    def __init__(self, column: Any, mask: Any) -> None:
        self.graph, self.column, self.mask = column.graph, +column, +mask

    @property
    def axis(self) -> int:
        return int(self.mask.axis)

    def compute(self, name: str, operands: Sequence[Any]) -> Any:
        columns = [widened(operand, self.mask) for operand in operands]
        if all(column is not None for column in columns):
            return Selection(dispatch(name, columns), self.mask)
        # The rows do not line up, so the selections can only be ordinary arrays.
        mixed = [concrete(item) if type(item) is Selection else item for item in operands]
        if any(issubclass(type(item), Symbol) for item in mixed):
            return dispatch(name, mixed)
        return self.on_values(np.where if name == "where" else ufunc_named(name), mixed, {})

    def lent(self) -> Any:
        value = self.column.lent()[self.mask.value]
        value.flags.writeable = False
        return self.graph.watch.lend(value, self.column.real.index, self.mask.index)

    def overwritten(self, result: Any) -> Self:
        if (column := widened(result, self.mask)) is None:
            raise self.graph.refusal()
        self.column.overwritten(column)
        return self


def widened(value: Any, mask: Any) -> Any:
    """A scalar or a whole column that has the value in the rows of a mask, if there is one."""
    if type(value) is Selection:
        return value.column if _same_rows(value.mask, mask) else None
    if issubclass(type(value), Symbol):
        return None if value.axis else value
    if np.ndim(value) == 0:
        return value
    if mask.varies or type(value) is not np.ndarray or value.shape != (mask.value.sum(),):
        return None
    column = np.ones(mask.size, value.dtype)
    column[mask.value] = value
    return column


def _same_rows(a: Any, b: Any) -> bool:
    return bool(a.index == b.index or not (a.varies or b.varies or (a.value != b.value).any()))


def indexed(column: Any, key: Any) -> Any:
    """``column[key]``."""
    mask = _as_mask(column, key) if column.graph.watch.active else None
    return column.lent()[concrete(key)] if mask is None else Selection(column, mask)


def assign(column: Any, key: Any, value: Any) -> None:
    """``column[key] = value``."""
    if not column.axis or column.may_be_integer:
        raise column.graph.refusal()
    if key is Ellipsis or (type(key) is slice and key == slice(None)):
        column.overwritten(value)
        return
    mask = _as_mask(column, key)
    if mask is None and np.ndim(value) == 0:
        flags = np.zeros(column.size, bool)
        flags[concrete(key)] = True
        mask = column.graph.lift(flags)
    if mask is None or (new := widened(value, mask)) is None:
        raise column.graph.refusal()
    column.overwritten(dispatch("where", (mask, new, column)))


def _as_mask(column: Any, key: Any) -> Any:
    """The key as a node, if it has a true or a false for each row."""
    flags = type(key) in (type(column), np.ndarray) and key.dtype == bool
    if not (flags and column.axis and key.shape == column.shape):
        return None
    mask = column.graph.lift(key)
    return mask if mask.axis else column.graph.spread(mask, column.axis) != 0
