"""How an array of any shape is held in the scalars and columns of a graph.

Short dimensions are unrolled: ``items`` is an array of objects with a node or a number for each
place in them. Long dimensions have the length 1 there, and each item runs through all of them, in C
order. So a few peaks by many points are a few columns, which fuse into one loop, while a thousand
data sets are one column, whose code does not grow.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from talweg.arrays import Integers
from talweg.graph.complex import Complex, is_complex, parts_of
from talweg.graph.nodes import Graph, Node

MOST_UNROLLED = 32
"""A choice: for so many items, unrolled code compiles about as soon as gathers would."""

Shape = tuple[int, ...]


class Layout(NamedTuple):
    items: Any
    shape: Shape

    @property
    def long(self) -> Shape:
        return tuple(j for j, n in enumerate(self.shape) if self.items.shape[j] != n)


def boxed(item: Any, ndim: int = 0) -> Any:
    """An array of objects that holds one item."""
    return np.fromiter([item], object).reshape((1,) * ndim)


def axis_of(item: Any) -> int:
    return getattr(item, "axis", 0)


def long_dimensions(shape: Shape, wanted: Sequence[int]) -> Shape:
    """Those that are wanted and those too long to unroll; all, if too many items would be left."""
    long = [j for j, n in enumerate(shape) if n > MOST_UNROLLED or (n > 1 and j in wanted)]
    if math.prod(n for j, n in enumerate(shape) if j not in long) > MOST_UNROLLED:
        return tuple(j for j, n in enumerate(shape) if n > 1)
    return tuple(long)


def _by_item(array: Any, long: Shape, make: Callable[[Any], Any]) -> Any:
    """For each place in the short dimensions, the item that is made of the part in the long."""
    items = np.empty([1 if j in long else n for j, n in enumerate(array.shape)], object)
    for place in np.ndindex(items.shape):
        items[place] = make(
            array[*(slice(None) if j in long else i for j, i in enumerate(place)), ...]
        )
    return items


def of_numbers(graph: Graph, array: Any, shape: Shape, long: Shape) -> Any:
    """The items of a real array, which broadcasts to a shape with these long dimensions."""
    array = array.reshape((1,) * (len(shape) - array.ndim) + array.shape)
    if all(array.shape[j] == 1 for j in long):
        return np.fromiter(array.flat, object, array.size).reshape(array.shape)

    def column(part: Any) -> Any:
        rows = np.broadcast_to(part, [shape[j] for j in long]).ravel()
        return Complex(graph, parts_of(graph, rows)) if is_complex(rows) else graph.lift(rows)

    return _by_item(array, long, column)


def laid_out(graph: Graph, layout: Layout, shape: Shape, long: Shape) -> Any:
    """The items of an array that broadcasts to a shape, whose long dimensions include its own."""
    lead = (1,) * (len(shape) - len(layout.shape))
    own = Layout(layout.items.reshape(lead + layout.items.shape), lead + layout.shape)
    if all(own.items.shape[j] == 1 for j in long) and (
        own.long == long or not any(map(axis_of, own.items.flat))
    ):
        return own.items
    numbering = Numbering(graph, [own])
    full = [shape[j] if j in long else n for j, n in enumerate(own.shape)]
    return _by_item(np.broadcast_to(numbering.numbers[0], full), long, numbering.gathered)


class Numbering:
    """A whole number for each element of some arrays; 0 stands for a zero.

    Whatever only moves elements can be done to these numbers by NumPy itself, and read back.
    """

    def __init__(self, graph: Graph, layouts: Sequence[Layout]) -> None:
        self.graph, self.items, self.numbers = graph, list[Any]([0.0]), list[Integers]()
        self.stride = max(math.prod(each.shape) for each in layouts) or 1
        for each in layouts:
            which = len(self.items) + np.arange(each.items.size).reshape(each.items.shape)
            self.items += list(each.items.flat)
            extent = [n if j in each.long else 1 for j, n in enumerate(each.shape)]
            has_rows = np.frompyfunc(axis_of, 1, 1)(each.items) != 0
            rows = np.arange(math.prod(extent)).reshape(extent) * has_rows
            self.numbers.append(np.asarray(which * self.stride + rows))

    def read(self, numbers: Any) -> Layout:
        """The array whose elements have these numbers."""
        numbers = np.asarray(numbers)
        rows = numbers % self.stride
        running = [j for j in range(rows.ndim) if rows.size and np.ptp(rows, j).any()]
        long = long_dimensions(rows.shape, running) if rows.size else ()
        return Layout(_by_item(numbers, long, self.gathered), numbers.shape)

    def gathered(self, numbers: Integers) -> Any:
        """One item with the elements of these numbers."""
        which, rows = np.divmod(numbers.ravel(), self.stride)
        used = np.flatnonzero(np.bincount(which))
        parts, graph = [self.items[j] for j in used], self.graph
        if len(parts) == 1 and not axis_of(parts[0]):
            return parts[0]
        ends = np.cumsum([0, *(graph.lengths[axis_of(part)] for part in parts)])
        places = ends[np.searchsorted(used, which)] + rows

        def gather(*nodes: Node) -> Node:
            table = graph.join(nodes, graph.axis_for(int(ends[-1]))) if nodes[1:] else nodes[0]
            found = rows_of(table, places)
            return found != 0 if all(node.logical for node in nodes) > found.logical else found

        return by_parts(graph, gather, *parts)


def by_parts(graph: Graph, function: Callable[..., Node], *items: Any) -> Any:
    """A linear function of real items, also for complex ones."""
    if not any(type(item) is not Node and is_complex(item) for item in items):
        return function(*map(graph.lift, items))
    sides = ([graph.spread(parts_of(graph, z)[j], axis_of(z)) for z in items] for j in (0, 1))
    real, imag = (function(*side) for side in sides)
    return Complex(graph, (real, imag))


def rows_of(column: Node, places: Integers) -> Node:
    """A column's rows at some places: the column itself, a scalar, a window or a gather."""
    graph, first = column.graph, int(places[0])
    if len(places) == 1:
        entry = graph.entries[column.index]
        if entry[0] == "vector":
            return graph.parameter(entry[1][1] + first)
        is_listed = entry[0] == "join" and len(entry) - 2 == column.size
        return Node(graph, entry[2 + first]) if is_listed else graph.window(column, first, 0)
    axis = graph.axis_for(len(places))
    if (np.diff(places) != 1).any():
        return graph.take(column, graph.column(places.astype(float), axis))
    return +column if axis == column.axis else graph.window(column, first, axis)
