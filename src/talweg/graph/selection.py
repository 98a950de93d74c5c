"""The rows that a mask picks out, so that ``y[m] = f(x[m])`` can be traced as a choice."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from talweg.graph.operations import ufunc_named
from talweg.graph.symbols import Symbol, dispatch, holds_symbol, varies


class Selection(Symbol):
    """``column[mask]``, kept as the whole column. Elementwise work is done on every row."""

    __slots__ = ("column", "graph", "mask")
    rank = 2

    def __init__(self, column: Any, mask: Any) -> None:
        self.graph, self.column, self.mask = column.graph, +column, +mask

    @property
    def axis(self) -> int:
        return int(self.mask.axis)

    @property
    def varies(self) -> bool:
        return bool(self.column.varies or self.mask.varies)

    @property
    def shape(self) -> tuple[int]:
        return (int(self.mask.value.sum()),)

    @property
    def dtype(self) -> Any:
        return self.column.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def compute(self, name: str, operands: Sequence[Any]) -> Any:
        columns = [widened(operand, self.mask) for operand in operands]
        if all(column is not None for column in columns):
            return Selection(dispatch(name, columns), self.mask)
        # The rows do not line up, so the selections can only be ordinary arrays.
        if varies(operands):
            return self.graph.watch.arrays.compute(name, operands)
        return self.on_values(np.where if name == "where" else ufunc_named(name), operands, {})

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
    if holds_symbol(value):
        return None
    if np.ndim(value) == 0:
        return value
    if mask.varies or type(value) is not np.ndarray or value.shape != (mask.value.sum(),):
        return None
    column = np.ones(mask.size, value.dtype)
    column[mask.value] = value
    return column


def _same_rows(a: Any, b: Any) -> bool:
    return bool(a.index == b.index or not (a.varies or b.varies or (a.value != b.value).any()))


def assign(column: Any, key: Any, value: Any) -> None:
    """``column[key] = value``."""
    if not column.axis or column.may_be_integer:
        raise column.graph.refusal()
    watch, mask = column.graph.watch, as_mask(column, key)
    if mask is not None and (new := widened(value, mask)) is not None:
        column.overwritten(dispatch("where", (mask, new, column)))
        return
    if watch.is_counter(key) and key.axis == column.axis:
        column.overwritten(value)
        return
    watch.count_write()
    array = watch.arrays.of(column)
    array[key] = value
    column.overwritten(watch.arrays.flat(array))


def unwrapped(key: Any) -> Any:
    """``y[np.where(mask)]`` is ``y[mask]``, as in a trace that call gives a tuple of the mask."""
    return key[0] if type(key) is tuple and len(key) == 1 else key


def as_mask(column: Any, key: Any) -> Any:
    """The key as a node, if it has a true or a false for each row."""
    key = unwrapped(key)
    flags = type(key) in (type(column), np.ndarray) and key.dtype == bool
    if not (flags and column.axis and key.shape == column.shape):
        return None
    mask = column.graph.lift(key)
    return mask if mask.axis else column.graph.spread(mask, column.axis) != 0
