"""The code for one elementwise operation."""

import math
from collections.abc import Callable

from talweg.graph.operations import OPERATIONS
from talweg.kernel import vector
from talweg.kernel.ir import Code, Value
from talweg.kernel.machine import cython_address


def _remainder(a: Value, b: Value) -> Value:
    """With the sign of the divisor, as in NumPy. C's is slow, and has that of the dividend."""
    code, quotient = a.code, (a / b).floor()
    unusual = ~(abs(quotient) < 2.0**52) | abs(b).equals(math.inf)
    rest = code.rarely(unusual, lambda: code.library("fmod", a, b), (-quotient).fused(b, a))
    return (rest.differs(0.0) & ((rest < 0.0) ^ (b < 0.0))).choose(rest + b, rest).signed_as(b)


def _power_below(a: Value, b: Value, power: Value) -> Value:
    at_zero = (b > 1.0).choose(0.0, b.equals(1.0).choose(1.0, math.inf))
    return a.equals(0.0).choose(at_zero, power / a)


_INLINE: dict[str, Callable[..., Value]] = {
    "reciprocal": lambda a: 1.0 / a,
    "square": lambda a: a * a,
    "sign": lambda a: (a > 0.0).choose(1.0, (a < 0.0).choose(-1.0, a)),
    "remainder": _remainder,
    "power_below": _power_below,
    "definite": lambda a: a.equals(a).choose(a, 0.0),
    "held": lambda a: a,
}


def instruction(code: Code, name: str, operands: list[Value]) -> Value:
    """Write an operation of the table."""
    how = OPERATIONS[name].code
    if how in ("and", "or", "xor"):
        a, b = (operand.as_flag() for operand in operands)
        return code.value(f"{how} {a.typed}, {b.name}", "i1")
    if name == "where":
        return operands[0].as_flag().choose(operands[1].as_number(), operands[2].as_number())
    numbers = [operand.as_number() for operand in operands]
    if name in _INLINE:
        return _INLINE[name](*numbers)
    from_library = how.startswith(("libm.", "special."))
    if (how == "inline" or (from_library and code.lanes > 1)) and (inline := vector.find(name)):
        return inline(*numbers)
    match how.split("."):
        case ["llvm", function]:
            return code.intrinsic(function, *numbers)
        case ["libm", function]:
            return code.library(function, *numbers)
        case ["special", function]:
            return code.library(cython_address("scipy.special.cython_special", function), *numbers)
    names = ", ".join(number.name for number in numbers)
    return code.value(f"{how} {code.type()} {names}", "i1" if "cmp" in how else "double")
