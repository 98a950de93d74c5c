"""Write LLVM IR as text, with Python's operators.

Text is much quicker to import and to build than ``llvmlite.ir``, and a first fit waits for both.
"""

import contextlib
import functools
import struct
from collections.abc import Callable, Iterator

LANES = 8
"""LLVM splits a vector of this width for AVX2 and NEON."""


class Code:
    """Instructions on scalars or on vectors. An instruction that repeats is written once."""

    def __init__(
        self, declarations: set[str], lanes: int = 1, prefix: str = "v", block: str = "entry"
    ) -> None:
        self.declarations, self.lanes, self.prefix, self.block = declarations, lanes, prefix, block
        self.lines: list[str] = []
        self.reserved: list[str] = []
        self.negated: dict[str, Value] = {}
        self._known: dict[str, str] = {}
        self._shared: dict[str, list[Value]] = {}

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

    def value(self, instruction: str, kind: str = "double") -> Value:
        return Value(self, self.pure(instruction), kind)

    def shared(self, key: str, compute: Callable[[], list[Value]]) -> list[Value]:
        """Write code once for its key. Without one, code that holds a branch would repeat."""
        if key not in self._shared:
            values = compute()
            self._shared[key] = values
        return self._shared[key]

    def reserve(self, kind: str, count: int = 1) -> str:
        """Room on the stack. Its line goes to ``reserved``, for the top of the function."""
        name = f"%{self.prefix}.room{len(self.reserved)}"
        self.reserved.append(f"{name} = alloca {kind}, i32 {max(count, 1)}")
        return name

    def word(self, base: str, offset: int | str, kind: str = "double") -> str:
        """The address of an element, by default an eight-byte word."""
        return self.pure(f"getelementptr {kind}, ptr {base}, i64 {offset}")

    def load(self, address: str) -> Value:
        return Value(self, self.effect(f"load {self.type()}, ptr {address}, align 8"))

    def begin(self, block: str) -> None:
        self.lines.append(f"{block}:")
        self.block = block

    def constant(self, number: Value | float, kind: str = "double") -> Value:
        if isinstance(number, Value):
            return number
        text = f"0x{struct.pack('>d', number).hex()}" if kind == "double" else str(int(number))
        return Value(self, text if self.lanes == 1 else f"splat ({kind} {text})", kind)

    def splat(self, scalar: str, kind: str = "double") -> Value:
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

    def intrinsic(self, name: str, *operands: Value | float) -> Value:
        """An intrinsic on doubles, such as ``fabs``, ``fma`` or ``copysign``."""
        suffix = "f64" if self.lanes == 1 else f"v{self.lanes}f64"
        typed = (self.constant(operand).typed for operand in operands)
        return self.value(self.call(self.type(), f"llvm.{name}.{suffix}", *typed))

    def library(self, function: str | int, *operands: Value) -> Value:
        """A C function of doubles, by name or by address, called for one lane at a time."""

        def once(*scalars: str) -> str:
            typed = [f"double {scalar}" for scalar in scalars]
            if isinstance(function, str):
                return self.pure(self.call("double", function, *typed))
            # Cython's functions take a last argument that says whether to skip Python's dispatch.
            return self.pure(
                f"call double inttoptr (i64 {function} to ptr)({', '.join(typed)}, i32 1)"
            )

        return self.by_lane(once, *operands)

    def by_lane(self, once: Callable[..., str], *operands: Value) -> Value:
        """The doubles that scalar code gives for each lane of some operands."""
        if self.lanes == 1:
            return Value(self, once(*(operand.name for operand in operands)))
        vector = "poison"
        for lane in range(self.lanes):
            scalar = once(*(self.pure(f"extractelement {a.typed}, i32 {lane}") for a in operands))
            vector = self.pure(f"insertelement {self.type()} {vector}, double {scalar}, i32 {lane}")
        return Value(self, vector)

    @contextlib.contextmanager
    def _block(self, label: str) -> Iterator[None]:
        """A block whose values are not known once it has ended."""
        outside = dict(self._known), dict(self._shared)
        self.begin(label)
        yield
        self._known, self._shared = outside

    def repeat(self, count: int | str, write: Callable[[str], None]) -> None:
        """A loop over an index from 0, run at least once."""
        label, before = self.fresh(), self.block
        self.lines.append(f"br label %{label}.again")
        with self._block(f"{label}.again"):
            self.lines.append(
                f"%{label}.at = phi i64 [0, %{before}], [%{label}.next, %{label}.again]"
            )
            write(f"%{label}.at")
            self.lines.append(f"%{label}.next = add i64 %{label}.at, 1")
            more = self.pure(f"icmp slt i64 %{label}.next, {count}")
            self.lines.append(f"br i1 {more}, label %{label}.again, label %{label}.done")
        self.begin(f"{label}.done")

    @contextlib.contextmanager
    def seldom(self, condition: str) -> Iterator[None]:
        """Code that runs only if a condition holds, and is laid out of the way."""
        label = self.fresh()
        self.lines.append(f"br i1 {condition}, label %{label}.then, label %{label}.join, !prof !0")
        with self._block(f"{label}.then"):
            yield
            self.lines.append(f"br label %{label}.join")
        self.begin(f"{label}.join")

    def merged(
        self, condition: str, compute: Callable[[], list[Value]], usual: list[Value] | None
    ) -> list[Value]:
        """``compute()`` if a condition holds, and otherwise the usual doubles or zeros."""
        before = self.block
        with self.seldom(condition):
            values = compute()
            last = self.block
        return [
            self.value(f"phi {self.type()} [{other.name}, %{before}], [{value.name}, %{last}]")
            for other, value in zip(
                usual or [self.constant(0.0)] * len(values), values, strict=True
            )
        ]

    def called(self, name: str, write: Callable[..., list[Value]], *operands: Value) -> list[Value]:
        """Doubles from a function of the module, for code too long to be written at each use."""
        name, vector = f"@{name}.{self.lanes}", self.type()
        text, count = _function(name, write, self.lanes, len(operands))
        self.declarations.update(text)
        both = f"[{count} x {vector}]"
        found = self.pure(
            f"call fastcc {both} {name}({', '.join(each.typed for each in operands)})"
        )
        return [self.value(f"extractvalue {both} {found}, {j}") for j in range(count)]

    def if_any(self, flag: Value, compute: Callable[[], list[Value]]) -> list[Value]:
        """Doubles that only the lanes of ``flag`` need, and that are zero if there is none."""
        return self.merged(flag.any(), compute, None)

    def mended(
        self, flag: Value, unusual: Callable[[], list[Value]], usual: list[Value]
    ) -> list[Value]:
        """``unusual()`` in the lanes of ``flag``, computed only when there is such a lane."""
        return self.merged(flag.any(), lambda: list(map(flag.choose, unusual(), usual)), usual)

    def rarely(self, flag: Value, unusual: Callable[[], Value], usual: Value) -> Value:
        """``unusual()`` in the lanes of ``flag`` and else ``usual``: `mended` for one value."""
        return self.mended(flag, lambda: [unusual()], [usual])[0]


@functools.cache
def _function(
    name: str, write: Callable[..., list[Value]], lanes: int, count: int
) -> tuple[set[str], int]:
    """The definition with the declarations that it needs, and how many doubles it returns."""
    code = Code(set(), lanes)
    arguments = [Value(code, f"%operand{j}") for j in range(count)]
    results, packed = write(*arguments), "poison"
    both = f"[{len(results)} x {code.type()}]"
    for j, result in enumerate(results):
        packed = code.pure(f"insertvalue {both} {packed}, {result.typed}, {j}")
    head = f"define internal fastcc {both} {name}({', '.join(a.typed for a in arguments)}) #0 {{"
    lines = [head, "entry:", *code.reserved, *code.lines, f"ret {both} {packed}\n}}"]
    return {*code.declarations, "\n".join(lines)}, len(results)


def _arithmetic(
    floating: str, whole: str, reflected: bool = False
) -> Callable[[Value, Value | float], Value]:
    def method(self: Value, other: Value | float) -> Value:
        a, b = self, self.code.constant(other, self.kind)
        a, b = (b, a) if reflected else (a, b)
        name = floating if self.kind == "double" else whole
        return self.code.value(f"{name} {a.typed}, {b.name}", "i1" if "cmp" in name else self.kind)

    return method


class Value:
    """A double, a 64-bit integer (``i64``) or a flag (``i1``), in each lane of its code."""

    __slots__ = ("code", "kind", "name")

    def __init__(self, code: Code, name: str, kind: str = "double") -> None:
        self.code, self.name, self.kind = code, name, kind

    @property
    def typed(self) -> str:
        return f"{self.code.type(self.kind)} {self.name}"

    def bits(self) -> Value:
        return self.code.value(f"bitcast {self.typed} to {self.code.type('i64')}", "i64")

    def from_bits(self) -> Value:
        return self.code.value(f"bitcast {self.typed} to {self.code.type()}")

    def as_number(self) -> Value:
        return self.choose(1.0, 0.0) if self.kind == "i1" else self

    def as_flag(self) -> Value:
        return self if self.kind == "i1" else self.differs(0.0)

    def choose(self, yes: Value | float, no: Value | float) -> Value:
        a, b = self.code.constant(yes), self.code.constant(no)
        return self.code.value(f"select {self.typed}, {a.typed}, {b.typed}", a.kind)

    def times_plus(self, factor: Value | float, addend: Value | float) -> Value:
        """self * factor + addend, with one rounding where the processor can."""
        return self.code.intrinsic("fmuladd", self, factor, addend)

    def fused(self, factor: Value | float, addend: Value | float) -> Value:
        """self * factor + addend, with one rounding on every processor."""
        return self.code.intrinsic("fma", self, factor, addend)

    def product_error(self, factor: Value | float) -> Value:
        """What rounding takes from self * factor."""
        return self.fused(factor, -(self * factor))

    def at_most(self, high: float) -> Value:
        """The lesser of the two. NaN stays NaN."""
        return (self > high).choose(high, self)

    def at_least(self, low: float) -> Value:
        return (self < low).choose(low, self)

    def signed_as(self, other: Value) -> Value:
        return self.code.intrinsic("copysign", self, other)

    def nearest(self) -> Value:
        return self.code.intrinsic("rint", self)

    def floor(self) -> Value:
        return self.code.intrinsic("floor", self)

    def root(self) -> Value:
        return self.code.intrinsic("sqrt", self)

    def store(self, address: str) -> None:
        self.code.lines.append(f"store {self.typed}, ptr {address}, align 8")

    def any(self) -> str:
        """The condition that some lane of a flag is true."""
        bits = self.code.pure(f"bitcast {self.typed} to i{self.code.lanes}")
        return self.code.pure(f"icmp ne i{self.code.lanes} {bits}, 0")

    def total(self) -> str:
        """The sum of the lanes, added as a tree in an order that is fixed at compile time."""
        name = f"llvm.vector.reduce.fadd.v{self.code.lanes}f64"
        call = self.code.call("double", name, "double -0.0", self.typed)
        return self.code.pure(call.replace("call", "call reassoc", 1))

    def __invert__(self) -> Value:
        return self ^ 1

    def __neg__(self) -> Value:
        negated = self.code.value(f"fneg {self.typed}")
        self.code.negated[negated.name] = self
        return negated

    def __abs__(self) -> Value:
        """Seen through a negation, so that f(x) and f(-x) share what they make of |x|."""
        return self.code.intrinsic("fabs", self.code.negated.get(self.name, self))

    __add__, __radd__ = _arithmetic("fadd", "add"), _arithmetic("fadd", "add", True)
    __sub__, __rsub__ = _arithmetic("fsub", "sub"), _arithmetic("fsub", "sub", True)
    __mul__, __rmul__ = _arithmetic("fmul", "mul"), _arithmetic("fmul", "mul", True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv", "sdiv"), _arithmetic("fdiv", "sdiv", True)
    __and__, __or__, __xor__ = _arithmetic("", "and"), _arithmetic("", "or"), _arithmetic("", "xor")
    __lshift__, __rshift__ = _arithmetic("", "shl"), _arithmetic("", "lshr")
    __lt__, __le__ = _arithmetic("fcmp olt", "icmp slt"), _arithmetic("fcmp ole", "icmp sle")
    __gt__, __ge__ = _arithmetic("fcmp ogt", "icmp sgt"), _arithmetic("fcmp oge", "icmp sge")
    equals, differs = _arithmetic("fcmp oeq", "icmp eq"), _arithmetic("fcmp une", "icmp ne")
