"""Write LLVM IR as text, with Python's operators.

Text is much quicker to import and to build than ``llvmlite.ir``, and a first fit waits for both.
"""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass

LANES = 8
"""LLVM splits a vector of this width for AVX2 and NEON."""


class Code:
    """Instructions on scalars or on vectors. An instruction that repeats is written once."""

    def __init__(self, declarations: set[str], lanes: int = 1, prefix: str = "v") -> None:
        self.declarations, self.lanes, self.prefix = declarations, lanes, prefix
        self.lines: list[str] = []
        self.block = "entry"
        self._known: dict[str, str] = {}
        self._branches: dict[str, list[Value]] = {}

    def type(self, kind: str = "double") -> str:
        return kind if self.lanes == 1 else f"<{self.lanes} x {kind}>"

    def fresh(self) -> str:
        return f"{self.prefix}{len(self.lines)}"

    def effect(self, instruction: str) -> str:
        """Write an instruction that reads or changes memory, and name its result."""
        name = f"%{self.fresh()}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def pure(self, instruction: str) -> str:
        if instruction not in self._known:
            self._known[instruction] = self.effect(instruction)
        return self._known[instruction]

    def value(self, instruction: str, kind: str = "double") -> "Value":
        return Value(self, self.pure(instruction), kind)

    def word(self, base: str, offset: int | str) -> str:
        """The address of an eight-byte word."""
        return self.pure(f"getelementptr double, ptr {base}, i64 {offset}")

    def begin(self, block: str) -> None:
        self.lines.append(f"{block}:")
        self.block = block

    def constant(self, number: "Value | float", kind: str = "double") -> "Value":
        if isinstance(number, Value):
            return number
        text = f"0x{struct.pack('>d', number).hex()}" if kind == "double" else str(int(number))
        return Value(self, text if self.lanes == 1 else f"splat ({kind} {text})", kind)

    def splat(self, scalar: str, kind: str = "double") -> "Value":
        vector = self.type(kind)
        first = self.pure(f"insertelement {vector} poison, {kind} {scalar}, i32 0")
        return self.value(
            f"shufflevector {vector} {first}, {vector} poison, {self.type('i32')} zeroinitializer",
            kind,
        )

    def call(self, result: str, name: str, *arguments: str) -> str:
        """The instruction that calls an external function on typed arguments."""
        types = ", ".join(
            argument[: argument.index(">") + 1] if argument[0] == "<" else argument.split()[0]
            for argument in arguments
        )
        self.declarations.add(f"declare {result} @{name}({types})")
        return f"call {result} @{name}({', '.join(arguments)})"

    def intrinsic(self, name: str, *operands: "Value | float") -> "Value":
        """An intrinsic on doubles, such as ``fabs``, ``fma`` or ``copysign``."""
        suffix = "f64" if self.lanes == 1 else f"v{self.lanes}f64"
        typed = (self.constant(operand).typed for operand in operands)
        return self.value(self.call(self.type(), f"llvm.{name}.{suffix}", *typed))

    def library(self, function: str | int, *operands: "Value") -> "Value":
        """A C function of doubles, by name or by address, called for one lane at a time."""

        def once(scalars: Sequence[str]) -> str:
            typed = [f"double {scalar}" for scalar in scalars]
            if isinstance(function, str):
                return self.pure(self.call("double", function, *typed))
            # Cython's functions take a last argument that says whether to skip Python's dispatch.
            return self.pure(
                f"call double inttoptr (i64 {function} to ptr)({', '.join(typed)}, i32 1)"
            )

        if self.lanes == 1:
            return Value(self, once([operand.name for operand in operands]))
        vector = "poison"
        for lane in range(self.lanes):
            scalar = once([self.pure(f"extractelement {a.typed}, i32 {lane}") for a in operands])
            vector = self.pure(f"insertelement {self.type()} {vector}, double {scalar}, i32 {lane}")
        return Value(self, vector)

    def if_any(
        self, flag: "Value", compute: Callable[[], list["Value"]], key: str = ""
    ) -> list["Value"]:
        """Doubles that only the lanes of ``flag`` need, and that are zero if there is none.

        A later call with the same ``key`` gives the same values.
        """
        if key in self._branches:
            return self._branches[key]
        bits = self.pure(f"bitcast {flag.typed} to i{self.lanes}")
        taken = self.pure(f"icmp ne i{self.lanes} {bits}, 0")
        values = self._branch(taken, compute, self.constant(0.0))
        if key:
            self._branches[key] = values
        return values

    def rarely(self, flag: "Value", unusual: Callable[[], "Value"], usual: "Value") -> "Value":
        """``unusual()`` in the lanes of ``flag``, computed only when there is such a lane."""
        bits = self.pure(f"bitcast {flag.typed} to i{self.lanes}")
        taken = self.pure(f"icmp ne i{self.lanes} {bits}, 0")
        taken = self.pure(self.call("i1", "llvm.expect.i1", f"i1 {taken}", "i1 false"))
        return self._branch(taken, lambda: [flag.choose(unusual(), usual)], usual)[0]

    def _branch(
        self, taken: str, compute: Callable[[], list["Value"]], otherwise: "Value"
    ) -> list["Value"]:
        label, before = self.fresh(), self.block
        outside = dict(self._known), dict(self._branches)
        self.lines.append(f"br i1 {taken}, label %{label}.then, label %{label}.join")
        self.begin(f"{label}.then")
        values, last = compute(), self.block
        self.lines.append(f"br label %{label}.join")
        self.begin(f"{label}.join")
        self._known, self._branches = outside
        return [
            self.value(f"phi {self.type()} [{otherwise.name}, %{before}], [{value.name}, %{last}]")
            for value in values
        ]


def _arithmetic(
    floating: str, whole: str, reflected: bool = False
) -> Callable[["Value", "Value | float"], "Value"]:
    def method(self: "Value", other: "Value | float") -> "Value":
        a, b = self, self.code.constant(other, self.kind)
        a, b = (b, a) if reflected else (a, b)
        name = floating if self.kind == "double" else whole
        return self.code.value(f"{name} {a.typed}, {b.name}", "i1" if "cmp" in name else self.kind)

    return method


@dataclass(frozen=True, slots=True)
class Value:
    """A double, a 64-bit integer (``i64``) or a flag (``i1``), in each lane of its code."""

    code: Code
    name: str
    kind: str = "double"

    @property
    def typed(self) -> str:
        return f"{self.code.type(self.kind)} {self.name}"

    def bits(self) -> "Value":
        return self.code.value(f"bitcast {self.typed} to {self.code.type('i64')}", "i64")

    def from_bits(self) -> "Value":
        return self.code.value(f"bitcast {self.typed} to {self.code.type()}")

    def as_number(self) -> "Value":
        return self.choose(1.0, 0.0) if self.kind == "i1" else self

    def as_flag(self) -> "Value":
        return self if self.kind == "i1" else self.differs(0.0)

    def choose(self, yes: "Value | float", no: "Value | float") -> "Value":
        a, b = self.code.constant(yes), self.code.constant(no)
        return self.code.value(f"select {self.typed}, {a.typed}, {b.typed}", a.kind)

    def times_plus(self, factor: "Value | float", addend: "Value | float") -> "Value":
        """self * factor + addend, with one rounding where the processor can."""
        return self.code.intrinsic("fmuladd", self, factor, addend)

    def clamped(self, low: float, high: float) -> "Value":
        """The nearest value in a range. NaN stays NaN."""
        capped = (self > high).choose(high, self)
        return (capped < low).choose(low, capped)

    def __invert__(self) -> "Value":
        return self ^ 1

    def __neg__(self) -> "Value":
        return self.code.value(f"fneg {self.typed}")

    def __abs__(self) -> "Value":
        return self.code.intrinsic("fabs", self)

    __add__, __radd__ = _arithmetic("fadd", "add"), _arithmetic("fadd", "add", True)
    __sub__, __rsub__ = _arithmetic("fsub", "sub"), _arithmetic("fsub", "sub", True)
    __mul__, __rmul__ = _arithmetic("fmul", "mul"), _arithmetic("fmul", "mul", True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv", "sdiv"), _arithmetic("fdiv", "sdiv", True)
    __and__, __or__, __xor__ = _arithmetic("", "and"), _arithmetic("", "or"), _arithmetic("", "xor")
    __lshift__, __rshift__ = _arithmetic("", "shl"), _arithmetic("", "lshr")
    __lt__, __le__ = _arithmetic("fcmp olt", "icmp slt"), _arithmetic("fcmp ole", "icmp sle")
    __gt__, __ge__ = _arithmetic("fcmp ogt", "icmp sgt"), _arithmetic("fcmp oge", "icmp sge")
    equals, differs = _arithmetic("fcmp oeq", "icmp eq"), _arithmetic("fcmp une", "icmp ne")
