"""Write one pass over the rows of an axis, eight at a time.

The last rows, which may not fill a vector, are taken first, from a padded copy. What their spare
lanes have added to the sums is then cleared, so the body of the loop needs no mask.
"""

import math
from typing import Protocol

from talweg.graph.operators import LOOKUPS
from talweg.graph.tape import Tape
from talweg.kernel import maps
from talweg.kernel.instructions import instruction
from talweg.kernel.ir import LANES, Code, Value
from talweg.kernel.outlining import Section, define
from talweg.kernel.vector.exponential import exp_or_zero

# More running sums than this are kept in memory. They would not fit in registers anyway, and
# LLVM takes long to find that out.
_MOST_IN_REGISTERS = 40

# Sums start here and not at zero, and it is taken off at the end. In the far tail of a peak they
# would otherwise be subnormal, and each addition would take a hundred cycles.
_PEDESTAL = 2.0**-1000

_VECTOR = f"<{LANES} x double>"


class Surroundings(Protocol):
    """What a loop asks of the scalar code around it."""

    tape: Tape
    code: Code
    by_product: set[int]
    exponential_terms: set[int]

    def scalar(self, wanted: int) -> Value: ...
    def length(self, axis: int) -> str: ...
    def address(self, index: int) -> str: ...
    def missing(self, wanted: int, known: dict[int, Value]) -> list[int]: ...
    def is_stored(self, index: int) -> bool: ...


class Loop:
    """The function ``loop(environment, begin, end, sums)``, for at least one row."""

    def __init__(self, outside: Surroundings, name: str) -> None:
        self.outside, self.name, self.tape = outside, name, outside.tape
        self.environment: dict[str, int] = {}
        self.before = before = Code(outside.code.declarations, LANES, "b")
        self.body = Code(outside.code.declarations, LANES, "v", "body")
        self.after = Code(outside.code.declarations, LANES, "a", "exit")
        self.values: dict[int, Value] = {}
        self.phis: list[tuple[str, str, str]] = []
        before.lines += [
            "%count = sub i64 %end, %begin\n%last = sub i64 %count, 1",
            f"%whole = and i64 %last, -{LANES}\n%tail = add i64 %begin, %whole",
        ]
        lanes = ", ".join(f"i64 {lane}" for lane in range(LANES))
        left = before.splat(before.pure("sub i64 %end, %tail"), "i64")
        self.live = left > Value(before, f"<{lanes}>", "i64")

    def function(self, reductions: list[int], stores: list[tuple[int, str]]) -> str:
        """The IR, which leaves the reductions in ``sums`` in their order, totals being first."""
        before, body = self.before, self.body
        for index, address in stores:
            self._store(self._number(index), address)
        totals = [sink for sink in reductions if self.tape.entries[sink][0] == "total"]
        for slot, sink in enumerate(reductions[len(totals) :], len(totals)):
            self._find_largest(sink, slot)
        if totals:
            self._add_up([self.tape.entries[sink][2] for sink in totals])
        phis = [
            f"{name} = phi {_VECTOR} [{first}, %{before.block}], [{later}, %{body.block}]"
            for name, first, later in self.phis
        ]
        signature = "ptr noalias %environment, i64 %begin, i64 %end, ptr noalias %sums"
        top = [
            "br label %body\nbody:",
            f"%row = phi i64 [%tail, %{before.block}], [%next, %{body.block}]",
            f"%next = phi i64 [%begin, %{before.block}], [%later, %{body.block}]",
            *phis,
            "%padded = icmp eq i64 %row, %tail",
        ]
        bottom = (
            f"%later = add i64 %next, {LANES}\n"
            "%more = icmp slt i64 %next, %tail\nbr i1 %more, label %body, label %exit\nexit:"
        )
        sections: list[Section] = [before.lines, "\n".join(top), body.lines, bottom]
        return define(self.name, signature, before.reserved, [*sections, self.after.lines])

    def _passed(self, kind: str, name: str) -> str:
        slot = self.environment.setdefault(f"{kind} {name}", len(self.environment))
        return self.before.pure(f"load {kind}, ptr {self.before.word('%environment', slot)}")

    def _broadcast(self, scalar: Value) -> Value:
        passed = self._passed("double", scalar.as_number().name)
        return Value(self.body, self.before.splat(passed).name)

    def _rows(self, base: str, copy: str) -> str:
        """Where this step's rows of a column lie."""
        return self.body.pure(f"select i1 %padded, ptr {copy}, ptr {self.body.word(base, '%row')}")

    def _load(self, index: int) -> Value:
        """Spare lanes repeat a real row, so that they take no slow path and are never largest."""
        before = self.before
        base, copy = self._passed("ptr", self.outside.address(index)), before.reserve(_VECTOR)
        tail = before.word(base, "%tail")
        padding = before.splat(before.pure(f"load double, ptr {tail}"))
        arguments = (f"ptr {tail}", "i32 8", self.live.typed, padding.typed)
        before.value(before.call(_VECTOR, f"llvm.masked.load.v{LANES}f64.p0", *arguments)).store(
            copy
        )
        return self.body.load(self._rows(base, copy))

    def _store(self, value: Value, address: str) -> None:
        after = self.after
        base, copy = self._passed("ptr", address), self.before.reserve(_VECTOR)
        value.store(self._rows(base, copy))
        tail = after.word(base, "%tail")
        arguments = (after.load(copy).typed, f"ptr {tail}", "i32 8", self.live.typed)
        after.lines.append(after.call("void", f"llvm.masked.store.v{LANES}f64.p0", *arguments))

    def _number(self, index: int) -> Value:
        return self._value(index).as_number()

    def _value(self, wanted: int) -> Value:
        name, detail = self.tape.entries[wanted][:2]
        if name == "literal":
            return self.body.constant(detail)
        if not self.tape.axes[wanted]:
            return self._broadcast(self.outside.scalar(wanted))
        for index in self.outside.missing(wanted, self.values):
            self.values[index] = self._compute(index)
        return self.values[wanted]

    def _compute(self, index: int) -> Value:
        name, _, *arguments = self.tape.entries[index]
        if self.outside.is_stored(index):
            return self._load(index)
        if name == "spread":
            return self._number(arguments[0])
        if name in LOOKUPS:
            table = self._passed("ptr", self.outside.address(arguments[0]))
            rows, at = self.outside.length(self.tape.axes[arguments[0]]), self._number(arguments[1])
            if name == "search":
                return maps.search(table, self._passed("i64", rows), at)
            return maps.take(table, self._broadcast(maps.last_row(self.outside.code, rows)), at)
        if index in self.outside.exponential_terms:
            return exp_or_zero(self._number(arguments[0]))
        if index not in self.outside.by_product:
            return instruction(self.body, name, [self._value(i) for i in arguments])
        if self.tape.axes[arguments[1]]:
            return self._number(arguments[0]) * (1.0 / self._number(arguments[1]))
        divisor = self.outside.scalar(arguments[1]).as_number()
        return self._number(arguments[0]) * self._broadcast(1.0 / divisor)

    def _find_largest(self, sink: int, slot: int) -> None:
        value, running = self._number(self.tape.entries[sink][2]), Value(self.body, f"%most{slot}")
        largest, after = (value > running).choose(value, running), self.after
        self.phis.append((running.name, self.body.constant(-math.inf).name, largest.name))
        reduced = after.call("double", f"llvm.vector.reduce.fmax.v{LANES}f64", largest.typed)
        after.lines.append(f"store double {after.pure(reduced)}, ptr {after.word('%sums', slot)}")

    def _added(self, summand: int, running: Value) -> Value:
        operation, _, *factors = self.tape.entries[summand]
        if operation not in ("multiply", "square"):
            return running + self._number(summand)
        return self._number(factors[0]).times_plus(self._number(factors[-1]), running)

    def _add_up(self, summands: list[int]) -> None:
        before, body, after = self.before, self.body, self.after
        count, live = len(summands), Value(body, self.live.name, "i1")
        cells, pedestal = before.reserve(_VECTOR, count), before.constant(_PEDESTAL)

        def cell(code: Code, slot: int | str) -> str:
            return code.word(cells, slot, _VECTOR)

        def clear(slot: str) -> None:
            live.choose(body.load(cell(body, slot)), _PEDESTAL).store(cell(body, slot))

        def finish(slot: str) -> None:
            total = (after.load(cell(after, slot)) - _PEDESTAL).total()
            after.lines.append(f"store double {total}, ptr {after.word('%sums', slot)}")

        if count > _MOST_IN_REGISTERS:
            before.repeat(count, lambda slot: pedestal.store(cell(before, slot)))
            for slot, summand in enumerate(summands):
                self._added(summand, body.load(cell(body, slot))).store(cell(body, slot))
            with body.seldom("%padded"):
                body.repeat(count, clear)
        else:
            running = [Value(body, f"%sum{slot}") for slot in range(count)]
            added = list(map(self._added, summands, running))
            sums = body.merged("%padded", lambda: [live.choose(a, _PEDESTAL) for a in added], added)
            for slot, last in enumerate(sums):
                self.phis.append((running[slot].name, pedestal.name, last.name))
                Value(after, last.name).store(cell(after, slot))
        after.repeat(count, finish)
