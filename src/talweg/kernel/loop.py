"""Write one pass over the rows of an axis, eight at a time."""

import math
from typing import Protocol

from talweg.graph.tape import Tape
from talweg.kernel.instructions import instruction
from talweg.kernel.ir import LANES, Code, Value

# More running sums than this are kept in memory. They would not fit in registers anyway, and
# LLVM takes long to find that out.
_MOST_IN_REGISTERS = 40

_VECTOR = f"<{LANES} x double>"


class Surroundings(Protocol):
    """What a loop asks of the scalar code around it."""

    tape: Tape
    code: Code

    def scalar(self, wanted: int) -> Value: ...
    def address(self, index: int) -> str: ...
    def missing(self, wanted: int, known: dict[int, Value]) -> list[int]: ...
    def is_stored(self, index: int) -> bool: ...
    def by_reciprocal(self, index: int) -> bool: ...


class Loop:
    """The function ``loop(environment, begin, end, sums)``, for at least one row."""

    def __init__(self, outside: Surroundings, name: str) -> None:
        self.outside, self.name, self.tape = outside, name, outside.tape
        self.environment: dict[str, int] = {}
        self.before = Code(outside.code.declarations, LANES, "b")
        self.body = Code(outside.code.declarations, LANES)
        self.after = Code(outside.code.declarations, LANES, "a")
        self.values: dict[int, Value] = {}
        self.phis: list[tuple[str, str, str]] = []
        self.body.block = "body"
        lanes = ", ".join(f"i64 {lane}" for lane in range(LANES))
        left = self.body.splat(self.body.pure("sub i64 %end, %row"), "i64")
        self.live = left > Value(self.body, f"<{lanes}>", "i64")

    def function(self, reductions: list[int], stores: list[tuple[int, str]]) -> str:
        body = self.body
        for slot, sink in enumerate(reductions):
            self._accumulate(sink, slot, len(reductions) > _MOST_IN_REGISTERS)
        for index, address in stores:
            place = body.word(self._passed("ptr", address), "%row")
            arguments = (self._number(index).typed, f"ptr {place}", "i32 8", self.live.typed)
            body.lines.append(body.call("void", f"llvm.masked.store.v{LANES}f64.p0", *arguments))
        phis = [
            f"{name} = phi {_VECTOR} [{first}, %entry], [{later}, %{body.block}]"
            for name, first, later in self.phis
        ]
        signature = "ptr noalias %environment, i64 %begin, i64 %end, ptr noalias %sums"
        return "\n".join([
            f"define internal void {self.name}({signature}) #0 {{\nentry:",
            *self.before.lines,
            f"br label %body\nbody:\n%row = phi i64 [%begin, %entry], [%next, %{body.block}]",
            *phis,
            *body.lines,
            f"%next = add i64 %row, {LANES}\n%more = icmp slt i64 %next, %end",
            "br i1 %more, label %body, label %exit\nexit:",
            *self.after.lines,
            "ret void\n}",
        ])  # fmt: skip

    def _passed(self, kind: str, name: str) -> str:
        slot = self.environment.setdefault(f"{kind} {name}", len(self.environment))
        return self.before.pure(f"load {kind}, ptr {self.before.word('%environment', slot)}")

    def _broadcast(self, scalar: Value) -> Value:
        passed = self._passed("double", scalar.as_number().name)
        return Value(self.body, self.before.splat(passed).name)

    def _load(self, index: int) -> Value:
        """Lanes past the end repeat the first row, so that they take no slow path."""
        base, body = self._passed("ptr", self.outside.address(index)), self.body
        padding = self.before.splat(self.before.pure(f"load double, ptr {base}"))
        arguments = (f"ptr {body.word(base, '%row')}", "i32 8", self.live.typed, padding.typed)
        return body.value(body.call(_VECTOR, f"llvm.masked.load.v{LANES}f64.p0", *arguments))

    def _number(self, index: int) -> Value:
        return self._value(index).as_number()

    def _value(self, wanted: int) -> Value:
        name, detail = self.tape.entries[wanted][:2]
        if not self.tape.axes[wanted]:
            literal = name == "literal"
            return (
                self.body.constant(detail)
                if literal
                else self._broadcast(self.outside.scalar(wanted))
            )
        for index in self.outside.missing(wanted, self.values):
            self.values[index] = self._compute(index)
        return self.values[wanted]

    def _compute(self, index: int) -> Value:
        name, _, *arguments = self.tape.entries[index]
        if self.outside.is_stored(index):
            return self._load(index)
        if name == "spread":
            return self._number(arguments[0])
        if not self.outside.by_reciprocal(index):
            return instruction(self.body, name, [self._value(i) for i in arguments])
        if self.tape.axes[arguments[1]]:
            return self._number(arguments[0]) * (1.0 / self._number(arguments[1]))
        divisor = self.outside.scalar(arguments[1]).as_number()
        return self._number(arguments[0]) * self._broadcast(1.0 / divisor)

    def _updated(self, sink: int, running: Value) -> Value:
        name, _, summand = self.tape.entries[sink]
        if name == "largest":
            value = self._number(summand)
            return (value > running).choose(value, running)
        operation, _, *factors = self.tape.entries[summand]
        if operation not in ("multiply", "square"):
            return running + self.live.choose(self._number(summand), 0.0)
        # The factors are masked and not their product, as there are far fewer of them.
        a, b = (self.live.choose(self._number(i), 0.0) for i in (factors[0], factors[-1]))
        return a.times_plus(b, running)

    def _accumulate(self, sink: int, slot: int, in_memory: bool) -> None:
        body, after = self.body, self.after
        largest = self.tape.entries[sink][0] == "largest"
        first = body.constant(-math.inf if largest else 0.0)
        if in_memory:
            cell = self.before.effect(f"alloca {_VECTOR}, align 64")
            self.before.lines.append(f"store {first.typed}, ptr {cell}")
            running = Value(body, body.effect(f"load {_VECTOR}, ptr {cell}"))
            body.lines.append(f"store {self._updated(sink, running).typed}, ptr {cell}")
            last = after.effect(f"load {_VECTOR}, ptr {cell}")
        else:
            last = self._updated(sink, Value(body, f"%sum{slot}")).name
            self.phis.append((f"%sum{slot}", first.name, last))
        vector = f"{_VECTOR} {last}"
        if largest:
            reduced = after.call("double", f"llvm.vector.reduce.fmax.v{LANES}f64", vector)
        else:  # reassociation lets the lanes be added as a tree, in an order fixed at compile time
            reduced = after.call(
                "double", f"llvm.vector.reduce.fadd.v{LANES}f64", "double -0.0", vector
            )
            reduced = reduced.replace("call", "call reassoc", 1)
        after.lines.append(f"store double {after.pure(reduced)}, ptr {after.word('%sums', slot)}")
