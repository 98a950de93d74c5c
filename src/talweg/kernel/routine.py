"""Compile a graph once for its structure, and bind the machine code to each fit's data."""

import ctypes
import functools
import operator
import struct
import time
from array import array
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from talweg.arrays import Floats
from talweg.graph.algebra import Algebra
from talweg.graph.derivatives import Derivatives
from talweg.graph.evaluation import evaluate
from talweg.graph.nodes import Graph, Node
from talweg.graph.tape import Entry, Tape
from talweg.kernel import threads
from talweg.kernel.emit import emit
from talweg.kernel.machine import MachineCode

MOST_KERNELS = 256

_word_at, _HEADER_SIZE = ctypes.c_void_p.from_address, object.__basicsize__
_SIGNATURE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_void_p)


def address(values: Floats) -> int:
    """Where an array's data begin. It is the word after the object's header, as NumPy's C interface
    has it, and reading that takes a fifth of the time of ``values.ctypes.data``.
    """
    return _word_at(id(values) + _HEADER_SIZE).value or 0


class Kernel:
    """Machine code for one structure. It holds no data."""

    def __init__(self, graph: Graph, outputs: Sequence[Node]) -> None:
        self.text, self.leaves = emit(graph, [output.index for output in outputs])
        self.code = MachineCode(self.text, "kernel")
        self.function = _SIGNATURE(self.code.address)
        self.facts: dict[str, Any] = {}
        """A place for what else follows from the structure alone, and so is found once."""
        self.output_axes = [output.axis for output in outputs]
        self.first_leaf = threads.HEADER + len(graph.lengths)
        kinds = [graph.entries[index][0] for index in self.leaves]
        words = "q" * self.first_leaf + "".join("d" if kind == "number" else "q" for kind in kinds)
        self.pointers = [j for j, kind in enumerate(kinds) if kind in ("column", "block")]
        self.callees = [j for j, kind in enumerate(kinds) if kind == "callee"]
        self.zeros = [0] * len(kinds)
        self.pack = struct.Struct(words).pack
        self.opaque: dict[Entry, dict[int, tuple[int, ...]]] = {}
        """For each opaque function with its arguments, the derivative that each slot takes."""
        for slot, index in enumerate(self.leaves, self.first_leaf):
            name, detail, *call = graph.entries[index]
            if name == "opaque":
                self.opaque.setdefault(tuple(call), {})[slot] = detail[1]


class BoundKernel:
    """A kernel with its data: a routine ``(x, out)``."""

    def __init__(self, kernel: Kernel, graph: Tape) -> None:
        self.kernel, self.graph = kernel, graph
        self.seconds = 0.0
        words: list[Any] = list(map(graph.data.get, kernel.leaves, kernel.zeros))
        for j in kernel.pointers:
            words[j] = address(words[j])
        for j in kernel.callees:
            words[j] = id(words[j])
        header = threads.header(max(graph.lengths))
        self.frame = array("q", kernel.pack(*header, *graph.lengths, *words))
        self.native: tuple[int, int] | None = (kernel.code.address, self.frame.buffer_info()[0])

    @property
    def size(self) -> int:
        """How many numbers it writes."""
        return sum(map(self.graph.lengths.__getitem__, self.kernel.output_axes))

    def __call__(self, x: Floats, out: Floats) -> None:
        began = time.perf_counter()
        self.kernel.function(self.frame.buffer_info()[0], address(x), address(out))
        self.seconds += time.perf_counter() - began

    def on_rows(self, points: Floats, out: Floats) -> None:
        """Fill each row of ``out`` from that of ``points``, both contiguous. Needs ``native``."""
        function, frame = self.kernel.function, self.frame.buffer_info()[0]
        source, target = points.ctypes.data, out.ctypes.data
        for _ in range(len(points)):
            function(frame, source, target)
            source, target = source + points.strides[0], target + out.strides[0]

    def at(self, x: Floats) -> Floats:
        """The outputs, in a new array."""
        out = np.empty(self.size)
        self(np.ascontiguousarray(x, dtype=float), out)
        return out


class _OpaqueKernel(BoundKernel):
    """A kernel some of whose columns Python computes before each call."""

    def __init__(self, kernel: Kernel, graph: Tape) -> None:
        super().__init__(kernel, graph)
        self.native = None
        self._calls = [
            (graph.data[function], [self._reader(index) for index in indices], orders)
            for (function, *indices), orders in kernel.opaque.items()
        ]

    def __call__(self, x: Floats, out: Floats) -> None:
        began, frame, alive = time.perf_counter(), self.frame[:], []
        for function, readers, orders in self._calls:
            columns = function.derivatives([read(x) for read in readers], orders.values())
            alive.append(columns)
            for slot, column in zip(orders, columns, strict=True):
                frame[slot] = address(column)
        self.kernel.function(frame.buffer_info()[0], address(x), address(out))
        self.seconds += time.perf_counter() - began

    def _reader(self, index: int) -> Callable[[Floats], np.float64]:
        """What gives an argument of an opaque function at a point."""
        graph = self.graph
        name, detail, *_ = graph.entries[index]
        if name == "parameter":
            return operator.itemgetter(detail)
        if name == "number":
            return lambda _: np.float64(graph.data[index])
        return lambda x: np.float64(evaluate(graph, [index], x)[0])


@functools.lru_cache(MOST_KERNELS)
def _cache_slot(structure: Hashable) -> list[Kernel]:
    """The place for one structure's kernel."""
    return []


def bind(graph: Graph, key: Hashable, build: Callable[[Algebra], Sequence[Node]]) -> BoundKernel:
    """The routine that writes the nodes which ``build`` makes on a copy of the graph.

    ``build`` runs only for a structure that is new, so ``key`` must hold all that its nodes depend
    on beside the graph's own entries, and it may add no data.
    """
    slot = _cache_slot((key, len(graph.lengths), *graph.entries))
    if not slot:
        algebra = Algebra(graph)
        slot.append(Kernel(algebra, build(algebra)))
    return with_data(slot[0], graph)


def with_data(kernel: Kernel, tape: Tape) -> BoundKernel:
    return (_OpaqueKernel if kernel.opaque else BoundKernel)(kernel, tape)


def bind_nodes(outputs: Sequence[Node], order: int = 0, count: int = 0) -> BoundKernel:
    """The routine that writes some nodes, then their derivatives by the first ``count`` parameters.

    Order 1 adds, for each parameter, the derivative of each node. Order 2 adds the same for each
    pair of parameters. For one scalar, that is the layout of an objective.
    """

    def build(graph: Algebra) -> list[Node]:
        derivative, parameters = Derivatives(graph).of, [graph.parameter(j) for j in range(count)]
        nodes = [graph.adopt(node) for node in outputs]
        first = [[derivative(node, by) for node in nodes] for by in parameters] if order else []
        second = [
            [derivative(node, parameters[max(i, j)]) for node in first[min(i, j)]]
            for i in range(count * (order > 1))
            for j in range(count)
        ]
        return [
            graph.spread(node, original.axis)
            for group in (nodes, *first, *second)
            for node, original in zip(group, nodes, strict=True)
        ]

    return bind(outputs[0].graph, (order, count, *(node.index for node in outputs)), build)
