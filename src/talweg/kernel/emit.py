"""Write a graph as one function: scalar code, with a call for each loop over an axis.

The function is ``kernel(frame, x, out)``. The frame is a row of eight-byte words: a header, the
length of each axis, then the value or the address of each piece of data. Scalars are computed
once, outside the loops, and handed to them in a second such row, the environment.
"""

from collections.abc import Sequence
from typing import NamedTuple

from talweg.graph.tape import MAPS, REDUCTIONS, Tape, reachable
from talweg.kernel import maps, schedule, strength_reduction
from talweg.kernel.instructions import instruction
from talweg.kernel.ir import Code, Value
from talweg.kernel.loop import Loop
from talweg.kernel.machine import module_text
from talweg.kernel.outlining import DECLARATIONS, define
from talweg.kernel.threads import CHUNK, HEADER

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
            self.addresses[index] = self._leaf(index, "ptr")
        return self.addresses[index]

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
        return self.tape.entries[index][0] in ("column", "opaque", *MAPS)

    def _allocate(self, axis: int, count: int) -> list[str]:
        code = self.code
        size = code.pure(f"mul i64 {self.length(axis)}, {8 * count}")
        columns = [code.effect(code.call("ptr", "malloc", f"i64 {size}"))]
        self.allocated.append(columns[0])
        for _ in range(count - 1):
            columns.append(code.word(columns[-1], self.length(axis)))
        return columns

    def _reduce(self, axis: int, sinks: list[int]) -> None:
        entries = self.tape.entries
        groups: dict[tuple[str, int, int], list[int]] = {}
        for sink in sinks:
            if entries[sink][0] in MAPS:
                name, target, _, block = entries[sink]
                groups.setdefault((name, target, block), []).append(sink)
        sources = {key: self._allocate(axis, len(group)) for key, group in groups.items()}
        stores = [
            (entries[sink][2], place)
            for key, group in groups.items()
            for sink, place in zip(group, sources[key], strict=True)
        ]
        reductions = [sink for sink in sinks if entries[sink][0] in REDUCTIONS]
        self._loop(axis, sorted(reductions, key=lambda sink: entries[sink][0] != "total"), stores)
        for (name, target, block), group in groups.items():
            columns, rows = sources[name, target, block], self.length(target)
            if name == "whiten":
                maps.whiten(self.code, self.address(block), columns, rows)
            else:
                totals = self._allocate(target, len(group))
                self.functions.append(
                    maps.bin_totals(self.code, self.address(block), columns, totals, rows)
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
