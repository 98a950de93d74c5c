"""Functions as inline vector code, since LLVM would call a library one lane at a time.

Each module lists its code in ``FUNCTIONS``, by the name of the row in the table of operations.
"""

import functools
import importlib
from collections.abc import Callable

from talweg.kernel.ir import Value

# The commonest come first, and a module is not imported until the search reaches it.
_MODULES = (
    "exponential",
    "powers",
    "trigonometric",
    "normal",
    "hyperbolic",
    "gamma",
    "faddeeva",
    "bessel",
)


@functools.cache
def find(name: str) -> Callable[..., Value] | None:
    """The inline code for a row, if there is some."""
    for module in _MODULES:
        functions = importlib.import_module(f"{__name__}.{module}").FUNCTIONS
        if name in functions:
            return functions[name]  # type: ignore[no-any-return]
    return None
