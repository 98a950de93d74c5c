"""Elementary functions as inline vector code, since LLVM would call libm one lane at a time."""

from collections.abc import Callable

from talweg.kernel.ir import Value
from talweg.kernel.vector import exponential

FUNCTIONS: dict[str, Callable[..., Value]] = {
    "exp": exponential.exp,
    "log": exponential.log,
}
"""The code for a row of the table of operations, by the row's name."""
