"""Write a graph as one function: scalar code, with a call for each loop over an axis.

The function is ``kernel(frame, x, out)``. The frame is a row of eight-byte words: a header, the
length of each axis, then the value or the address of each piece of data. Scalars are computed
once, outside the loops, and handed to them in a second such row, the environment.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from talweg.graph.operators import LOOKUPS, STORED, place_in_expansion
from talweg.graph.tape import MAPS, REDUCTIONS, Tape, reachable
from talweg.kernel import maps, schedule, strength_reduction
from talweg.kernel.instructions import instruction
from talweg.kernel.ir import Code, Value
from talweg.kernel.loop import Loop
from talweg.kernel.machine import module_text
from talweg.kernel.outlining import DECLARATIONS, define
from talweg.kernel.threads import CHUNK, HEADER
lazy from talweg.kernel import python_calls

_UNNAMED = "@unnamed"


class Emitted(NamedTuple):
    text: str
    leaves: list[int]
    """The entries whose data follow the lengths in the frame."""


def emit(tape: Tape, outputs: Sequence[int]) -> Emitted:
    """The IR that writes the outputs one after another, a column taking a word for each row."""
    return _Kernel(tape, outputs).emitted()


class _Kernel:
    def __init__(self, tape: Tape, outputs: Sequence[int]) -> None:
        self.tape, self.outputs = tape, outputs
        self.code = Code(set(DECLARATIONS))
        self.functions: list[str] = []
        self.loops: dict[str, str] = {}
        self.leaves: list[int] = []
        self.scalars: dict[int, Value] = {}
        self.addresses: dict[int, str] = {}
        self.allocated: list[str] = []
        needed = tape.ancestors(outputs)
        self.orders: dict[tuple[int, ...], int] = {}
        """For each call of an expandable function, the highest derivative that is needed."""
        self.expansions: dict[tuple[int, ...], str] = {}
        for name, detail, *call in map(tape.entries.__getitem__, needed):
            if name == "expansion":
                self.orders[*call,] = max(self.orders.get((*call,), 0), len(detail[1]))
        self.by_product = strength_reduction.divisions_by_product(tape, needed)
        self.exponential_terms = strength_reduction.exponential_terms(tape, needed)

    def emitted(self) -> Emitted:
        code = self.code
        for axis, sinks in schedule.loops(self.tape, self.outputs):
            self._reduce(axis, sinks)
        stores: dict[int, list[tuple[int, str]]] = {}
        place, offset = "%out", 0
        for index in self.outputs:
            if axis := self.tape.axes[index]:
                place, offset = code.word(place, offset), 0
                stores.setdefault(axis, []).append((index, place))
                place = code.word(place, self.length(axis))
            else:
                self.scalar(index).as_number().store(code.word(place, offset))
                offset += 1
        for axis, columns in stores.items():
            self._loop(axis, [], columns)
        code.lines += [code.call("void", "free", f"ptr {block}") for block in self.allocated]
        arguments = "ptr noalias %frame, ptr %x, ptr %out"
        self.functions.append(define("@kernel", arguments, code.reserved, [code.lines]))
        return Emitted(module_text(self.functions, code.declarations), self.leaves)

    def length(self, axis: int) -> str:
        return self.code.pure(f"load i64, ptr {self.code.word('%frame', HEADER + axis)}")

    def _leaf(self, index: int, kind: str) -> str:
        self.leaves.append(index)
        slot = HEADER + len(self.tape.lengths) + len(self.leaves) - 1
        return self.code.pure(f"load {kind}, ptr {self.code.word('%frame', slot)}")

    def address(self, index: int) -> str:
        """Where a stored column or a block lies."""
        if index not in self.addresses:
            self.addresses[index] = self._made(index)
        return self.addresses[index]

    def _column(self, index: int) -> tuple[str, str]:
        return self.address(index), self.length(self.tape.axes[index])

    def _made(self, index: int) -> str:
        """Write the code for a stored column, all of whose arguments are ready."""
        code, entries, axis = self.code, self.tape.entries, self.tape.axes[index]
        name, detail, *arguments = entries[index]
        match name:
            case "vector":
                return code.word("%x", detail[1])
            case "window":
                return code.word(self.address(arguments[0]), self._whole(arguments[1]))
            case "join":
                return self._joined(arguments, axis)
            case "placed":
                (out,), (source, rows) = self._allocate(axis, 1, True), self._column(arguments[0])
                maps.copy(code, source, code.word(out, self._whole(arguments[1])), rows)
            case "scatter":
                (out,), places = self._allocate(axis, 1, True), self._column(arguments[1])
                maps.scatter(code, self.address(arguments[0]), *places, out, self.length(axis))
            case "multilinear" | "solved":
                variant, first = (0, 2) if name == "solved" else (detail[1], 1)
                (out,) = self._allocate(axis, 1)
                columns = [(out, self.length(axis)), *map(self._column, arguments[first:])]
                python_calls.call(code, self.address(arguments[0]), variant, columns)
            case "expansion":
                place = place_in_expansion(detail[1], len(entries[arguments[1]]) - 2)
                offset = code.pure(f"mul i64 {self.length(axis)}, {place}")
                return code.word(self._expansion(arguments[0], arguments[1], axis), offset)
            case _:
                return self._leaf(index, "ptr")
        return out

    def _whole(self, index: int) -> str:
        return self.code.pure(f"fptosi {self.scalar(index).typed} to i64")

    def _joined(self, parts: list[int], axis: int) -> str:
        code, entries = self.code, [self.tape.entries[part] for part in parts]
        if (first := entries[0])[0] == "parameter" and all(
            entry == ("parameter", j) for j, entry in enumerate(entries, first[1])
        ):
            return code.word("%x", first[1])
        (out,) = self._allocate(axis, 1, ("literal", 0.0) in entries)
        place, offset = out, 0
        for part, entry in zip(parts, entries, strict=True):
            if self.tape.axes[part]:
                (source, rows), place, offset = self._column(part), code.word(place, offset), 0
                maps.copy(code, source, place, rows)
                place = code.word(place, rows)
                continue
            if entry != ("literal", 0.0):
                self.scalar(part).as_number().store(code.word(place, offset))
            offset += 1
        return out

    def _expansion(self, function: int, point: int, axis: int) -> str:
        """One call gives all the derivatives that the kernel needs."""
        if (function, point) not in self.expansions:
            order, count = self.orders[function, point], len(self.tape.entries[point]) - 2
            columns = place_in_expansion([count - 1] * order, count) + 1
            out = self.expansions[function, point] = self._allocate(axis, columns)[0]
            rows = self.code.pure(f"mul i64 {self.length(axis)}, {columns}")
            python_calls.call(
                self.code, self.address(function), order, [(out, rows), self._column(point)]
            )
        return self.expansions[function, point]

    def scalar(self, wanted: int) -> Value:
        code = self.code
        for index in self.missing(wanted, self.scalars):
            name, detail, *arguments = self.tape.entries[index]
            if name == "literal":
                value = code.constant(detail)
            elif name == "parameter":
                value = code.load(code.word("%x", detail))
            elif name == "number":
                value = Value(code, self._leaf(index, "double"))
            elif name in LOOKUPS:
                (table, rows), at = (
                    self._column(arguments[0]),
                    self.scalars[arguments[1]].as_number(),
                )
                last = maps.last_row(code, rows)
                value = (
                    maps.take(table, last, at) if name == "take" else maps.search(table, rows, at)
                )
            else:
                value = instruction(code, name, [self.scalars[i] for i in arguments])
            self.scalars[index] = value
        return self.scalars[wanted]

    def missing(self, wanted: int, known: dict[int, Value]) -> list[int]:
        """What must be computed on an entry's own axis, in order, for it to be known too."""
        tape, axis = self.tape, self.tape.axes[wanted]

        def unknown(index: int) -> list[int]:
            arguments = () if self.is_stored(index) else tape.entries[index][2:]
            return [i for i in arguments if i not in known and tape.axes[i] == axis]

        return [] if wanted in known else sorted(reachable([wanted], unknown))

    def is_stored(self, index: int) -> bool:
        return self.tape.entries[index][0] in STORED

    def _allocate(self, axis: int, count: int, zeroed: bool = False) -> list[str]:
        code = self.code
        size = code.pure(f"mul i64 {self.length(axis)}, {8 * count}")
        how = ("calloc", "i64 1") if zeroed else ("malloc",)
        columns = [code.effect(code.call("ptr", *how, f"i64 {size}"))]
        self.allocated.append(columns[0])
        for _ in range(count - 1):
            columns.append(code.word(columns[-1], self.length(axis)))
        return columns

    def _reduce(self, axis: int, sinks: list[int]) -> None:
        entries = self.tape.entries
        groups: dict[tuple[Any, ...], list[int]] = {}
        for sink in sinks:
            if entries[sink][0] in MAPS:
                name, target, _, *block = entries[sink]
                groups.setdefault((name, target, *block), []).append(sink)
        sources = {key: self._allocate(axis, len(group)) for key, group in groups.items()}
        stores = [
            (entries[sink][2], place)
            for key, group in groups.items()
            for sink, place in zip(group, sources[key], strict=True)
        ]
        reductions = [sink for sink in sinks if entries[sink][0] in REDUCTIONS]
        self._loop(axis, sorted(reductions, key=lambda sink: entries[sink][0] != "total"), stores)
        for (name, target, *block), group in groups.items():
            columns, rows = sources[name, target, *block], self.length(target)
            if name == "whiten":
                maps.whiten(self.code, self.address(*block), columns, rows)
            elif name == "bin_totals":
                totals = self._allocate(target, len(group))
                self.functions.append(
                    maps.bin_totals(self.code, self.address(*block), columns, totals, rows)
                )
                columns = totals
            self.addresses.update(zip(group, columns, strict=True))

    def _loop(self, axis: int, reductions: list[int], stores: list[tuple[int, str]]) -> None:
        code, loop = self.code, Loop(self, _UNNAMED)
        text = loop.function(reductions, stores)
        if text not in self.loops:  # parts of one form differ only in their environments
            self.loops[text] = f"@loop{len(self.functions)}"
            self.functions.append(text.replace(_UNNAMED, self.loops[text]))
        name = self.loops[text]
        environment = code.reserve("double", len(loop.environment))
        sums = code.reserve("double", len(reductions))
        for slot, typed in enumerate(loop.environment):
            code.lines.append(f"store {typed}, ptr {code.word(environment, slot)}")
        rows = self.length(axis)
        direct = f"call void {name}(ptr {environment}, i64 0, i64 {rows}, ptr {sums})"
        if any(self.tape.entries[sink][0] == "largest" for sink in reductions):
            code.lines.append(direct)  # chunks are combined by adding
        else:
            short = code.pure(f"icmp sle i64 {rows}, {CHUNK}")
            runner = code.pure("load ptr, ptr %frame")
            label = code.fresh()
            code.lines += [
                f"br i1 {short}, label %{label}.short, label %{label}.long",
                f"{label}.short:\n{direct}\nbr label %{label}.done\n{label}.long:",
                f"call void {runner}(ptr %frame, ptr {name}, ptr {environment}, i64 {rows}, "
                f"i64 {len(reductions)}, ptr {sums})\nbr label %{label}.done",
            ]
            code.begin(f"{label}.done")
        for slot, sink in enumerate(reductions):
            self.scalars[sink] = code.load(code.word(sums, slot))
