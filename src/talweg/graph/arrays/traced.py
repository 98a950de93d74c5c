"""What stands in for an array of any shape, and the ways to make and rearrange one."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from talweg.graph import selection
from talweg.graph.arrays import layout
from talweg.graph.arrays.layout import Layout, Numbering, Shape, axis_of, boxed
from talweg.graph.leaks import Wrapper
from talweg.graph.nodes import Graph
from talweg.graph.operations import ufunc_named
from talweg.graph.symbols import Symbol, concrete, dispatch, holds_symbol, is_symbol, varies

_ALL = slice(None)


class Arrays:
    """Makes the `TracedArray`s of one trace. ``rules`` stand for NumPy's functions on them."""

    def __init__(self, graph: Graph, rules: Mapping[Any, Callable[..., Any]]) -> None:
        self.graph, self.rules = graph, rules
        self.stand_in: Callable[[Any], Any] = lambda real: real
        """Gives what stands for any function or object in this trace."""

    def call(self, function: Any, arguments: Sequence[Any], options: Mapping[str, Any]) -> Any:
        if function not in self.rules:
            raise self.graph.refusal()
        try:
            return self.rules[function](self, *arguments, **options)
        except TypeError as error:  # an option that the rule does not cover
            raise self.graph.refusal() from error

    def of(self, item: Any) -> TracedArray:
        """From a symbol, real numbers, or nested lists of both."""
        kind = type(item)
        if kind is TracedArray:
            return item  # type: ignore[no-any-return]
        if kind is selection.Selection:
            return self.of(self.of(item.column)[item.mask.value])
        if is_symbol(item):
            if item.shape == (1,):
                return TracedArray(self, boxed(self._only(item), 1), (1,))
            return TracedArray(self, boxed(+item, len(item.shape)), item.shape)
        if kind is np.ndarray and item.dtype == object:
            return self.of(item.tolist())
        if kind in (list, tuple) and holds_symbol(item):
            return self._stacked(item)
        array = self._numbers(item)
        long = layout.long_dimensions(array.shape, self._rows_in(array, array.ndim))
        return TracedArray(
            self, layout.of_numbers(self.graph, array, array.shape, long), array.shape
        )

    def _only(self, column: Any) -> Any:
        return layout.by_parts(self.graph, lambda part: self.graph.total(part, part.axis), column)

    def _numbers(self, item: Any) -> Any:
        array = np.asanyarray(item)
        array = np.array(array.tolist()) if array.dtype == object else array
        if (
            type(array) is not np.ndarray
            or hasattr(item, "units")
            or array.dtype.kind not in "biufc"
        ):
            raise self.graph.refusal()  # it may have a mask or units
        return array

    def _rows_in(self, array: Any, ndim: int) -> list[int]:
        """The first dimension as long as the data, which is likely to meet their columns."""
        rows = self.graph.lengths[self.graph.watch.axis]
        return [j for j, n in enumerate(array.shape, ndim - array.ndim) if n == rows][:1]

    def _stacked(self, members: Sequence[Any]) -> TracedArray:
        if all(not each.shape if is_symbol(each) else np.isscalar(each) for each in members):
            scalars = (each.content if type(each) is TracedArray else each for each in members)
            return TracedArray(self, np.fromiter(scalars, object), (len(members),))
        arrays = list(map(self.of, members))
        if len({array.shape for array in arrays}) > 1:
            raise self.graph.refusal()
        shape, long = (
            arrays[0].shape,
            tuple(sorted({j for each in arrays for j in each.layout.long})),
        )
        items = [layout.laid_out(self.graph, each.layout, shape, long) for each in arrays]
        return TracedArray(self, np.stack(items), (len(arrays), *shape))

    def result(self, items: Any, shape: Shape) -> Any:
        """A new array. A scalar or a column is a plain symbol, which is quicker."""
        items = items if type(items) is np.ndarray else boxed(items)
        if not shape:
            return items.item()
        if len(shape) == items.size == 1 < shape[0] and axis_of(items.item()):
            return +items.item()
        return TracedArray(self, items, shape)

    def flat(self, item: Any) -> Any:
        """All elements as one column, even if there is only one."""
        array, graph = self.of(item), self.graph
        if not array.size:
            raise graph.refusal()
        long, axis = (
            tuple(j for j, n in enumerate(array.shape) if n > 1),
            graph.axis_for(array.size),
        )
        found = layout.laid_out(graph, array.layout, array.shape, long).item()
        return layout.by_parts(graph, lambda part: graph.spread(part, axis), found)

    def shaped(self, column: Any, shape: Shape) -> Any:
        """The inverse of `flat`."""
        return self.result(
            boxed(column if column.shape != (1,) else self._only(column), len(shape)), shape
        )

    def moved(self, function: Callable[..., Any], *operands: Any) -> Any:
        """The result of a function that only moves the elements of arrays, or adds zeros."""
        layouts = [self.of(each).layout for each in operands]
        numbering = Numbering(self.graph, layouts)
        found = function(*numbering.numbers)
        if type(found) in (list, tuple):
            return type(found)(self.result(*numbering.read(each)) for each in found)
        return self.result(*numbering.read(found))

    def compute(self, name: str, operands: Sequence[Any]) -> Any:
        """An elementwise function, with NumPy's broadcasting."""

        def element(*items: Any) -> Any:
            if any(map(is_symbol, items)):
                return dispatch(name, items)
            return np.where(*items)[()] if name == "where" else ufunc_named(name)(*items)

        return self.mapped(element, operands)

    def mapped(self, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        """An elementwise function of items."""
        arrays = [self.of(a) if holds_symbol(a) else self._numbers(a) for a in operands]
        shape = np.broadcast_shapes(*(array.shape for array in arrays))
        traced = [array for array in arrays if type(array) is TracedArray]
        wanted = [j + len(shape) - array.ndim for array in traced for j in array.layout.long]
        wanted = wanted or [
            j
            for array in arrays
            if type(array) is np.ndarray
            for j in self._rows_in(array, len(shape))
            if all(each.ndim < len(shape) - j or each.shape[j - len(shape)] == 1 for each in traced)
        ]
        long = layout.long_dimensions(shape, wanted) if math.prod(shape) else ()
        items = [
            layout.laid_out(self.graph, array.layout, shape, long)
            if type(array) is TracedArray
            else layout.of_numbers(self.graph, array, shape, long)
            for array in arrays
        ]
        return self.result(np.frompyfunc(function, len(items), 1)(*items), shape)


class TracedArray(Symbol, Wrapper):
    """A `Layout` behind NumPy's interface.

    Parts of it are copies where NumPy's would be views. A model that writes through one differs
    from its trace, which the check of the trace finds.
    """

    rank = 3

    def __init__(self, arrays: Arrays, items: Any, shape: Shape) -> None:
        self.arrays, self.graph, self.items, self.shape = arrays, arrays.graph, items, shape

    @property
    def layout(self) -> Layout:
        return Layout(self.items, self.shape)

    @property
    def axis(self) -> int:
        """Not 0 for any array, since arithmetic in place must change it."""
        return -self.ndim

    @property
    def content(self) -> Any:
        return self.items if self.ndim else self.items.item()

    @property
    def varies(self) -> bool:
        return any(map(varies, self.items.flat))

    @property
    def dtype(self) -> Any:
        return np.result_type(*{getattr(item, "dtype", type(item)) for item in self.items.flat})

    def compute(self, name: str, operands: Sequence[Any]) -> Any:
        return self.arrays.compute(name, operands)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """As for a `Node`."""
        return np.ndarray if self.graph.watch.active else TracedArray

    def copy(self) -> TracedArray:
        copied = np.frompyfunc(lambda item: +item if is_symbol(item) else item, 1, 1)
        return TracedArray(
            self.arrays, copied(self.items, out=np.empty_like(self.items)), self.shape
        )

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        if np.dtype(dtype).kind in "biu":
            return self.lent().astype(dtype)
        return self._each(
            lambda item: (item if is_symbol(item) else np.array(item)[()]).astype(dtype)
        )

    def _each(self, function: Callable[[Any], Any]) -> Any:
        return self.arrays.result(np.frompyfunc(function, 1, 1)(self.items), self.shape)

    real = property(lambda self: self._each(np.real))
    imag = property(lambda self: self._each(np.imag))

    def filled(self, value: Callable[[Any], Any]) -> Any:
        """The real array, from what gives the value of an item."""
        long = self.layout.long
        extent, values = [self.shape[j] for j in long], list(map(value, self.items.flat))
        array = np.empty(self.shape, np.result_type(*values) if values else float)
        for place, each in zip(np.ndindex(self.items.shape), values, strict=True):
            part = tuple(_ALL if j in long else i for j, i in enumerate(place))
            array[part] = np.reshape(each, extent) if np.ndim(each) else each
        return array

    def lent(self) -> Any:
        array = self.filled(concrete)
        array.flags.writeable = False
        return array

    def overwritten(self, result: Any) -> Self:
        self[...] = result
        return self

    def __len__(self) -> int:
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if self.layout.long or dtype not in (None, object) or not self.varies:
            return super().__array__(dtype, copy)
        return np.array(self.items, copy=copy)

    def _on_items(self, key: Any) -> tuple[Any, Shape] | None:
        """The key for the items and the shape of the part, if it leaves long dimensions whole."""
        parts = list(key) if type(key) is tuple else [key]
        if not all(p is None or p is ... or isinstance(p, int | np.integer | slice) for p in parts):
            return None
        shape = np.broadcast_to(0, self.shape)[key].shape  # it raises as the real array would
        missing = [_ALL] * (self.ndim - sum(p is not None and p is not ... for p in parts))
        at = parts.index(...) if ... in parts else len(parts)
        parts[at : at + 1] = missing
        own = [j for j, part in enumerate(parts) if part is not None]
        for j in self.layout.long:
            part = parts[own[j]]
            if type(part) is not slice or part.indices(self.shape[j]) != (0, self.shape[j], 1):
                return None
        return (*parts, ...), shape

    def __getitem__(self, key: Any) -> Any:
        key = selection.unwrapped(key)
        if is_symbol(key) and (key.varies or self.graph.watch.is_counter(key)):
            return self._looked_up(key)
        if plain := self._on_items(key := concrete(key)):
            return self.arrays.result(self.items[plain[0]], plain[1])
        if self.ndim == 1 and isinstance(key, int | np.integer) and axis_of(self.items.item()):
            pick = functools.partial(layout.rows_of, places=np.array([key % len(self)]))
            return layout.by_parts(self.graph, pick, self.items.item())
        return self.arrays.moved(lambda numbers: numbers[key], self)

    def _looked_up(self, key: Any) -> Any:
        column, graph = self.arrays.flat(self), self.graph
        if key.dtype == bool and key.shape == self.shape:
            return selection.Selection(column, self.arrays.flat(key))
        if self.ndim != 1 or key.dtype == bool:
            raise graph.refusal()
        if graph.watch.is_counter(key) and key.shape == self.shape:
            return column
        return self.arrays.mapped(
            lambda index: layout.by_parts(graph, lambda part: graph.take(part, index), column),
            [np.where(key < 0, key + len(self), key)],
        )

    def __setitem__(self, key: Any, value: Any) -> None:
        arrays, key = self.arrays, selection.unwrapped(key)
        is_mask = getattr(key, "dtype", None) == bool and key.shape == self.shape  # noqa: E721
        if self.graph.watch.is_counter(key) and key.shape == self.shape:
            key = ...
        elif is_mask and (varies(key) or type(value) is selection.Selection):
            column = arrays.flat(self)
            selection.assign(column, arrays.flat(key), value)
            self.items = boxed(column, self.ndim)
            return
        key, new = concrete(key), arrays.of(value)
        if not any(map(axis_of, self.items.flat)):  # as when a loop fills an empty array
            given = key if type(key) is tuple else (key,)
            counted = [j for j, part in enumerate(given) if isinstance(part, int | np.integer)]
            extent = [self.shape[j] if j in counted else n for j, n in enumerate(self.items.shape)]
            if extent != list(self.items.shape):
                self.items = np.broadcast_to(self.items, extent).copy()
        if plain := self._on_items(key):
            part = Layout(self.items[plain[0]], plain[1])
            lead = len(part.shape) - new.ndim
            if lead >= 0 and {j + lead for j in new.layout.long} <= set(part.long):
                np.broadcast_to(np.broadcast_to(0, new.shape), part.shape)
                part.items[...] = layout.laid_out(self.graph, new.layout, part.shape, part.long)
                return
        numbering = Numbering(self.graph, [self.layout, new.layout])
        numbering.numbers[0][key] = numbering.numbers[1]
        self.items = numbering.read(numbering.numbers[0]).items
