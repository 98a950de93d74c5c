"""What a solver needs in order to run from one source in CPython and under Numba."""

from collections.abc import Callable
from typing import Any, Protocol, TypeVar, cast

from talweg.arrays import Floats

Function = TypeVar("Function", bound=Callable[..., Any])


class Routine(Protocol):
    """``routine(x, out)`` reads one contiguous vector and fills another.

    A routine that is machine code also has ``native``, the addresses of its code and its data, and
    ``seconds``, the time that it has run when called from Python. One that is Python and has
    ``seconds`` can serve a compiled solver too, through a relay. A routine made of others is a
    named tuple that holds them and has a portable ``__call__``.
    """

    def __call__(self, x: Floats, out: Floats, /) -> None: ...


def jittable(function: Function) -> Function:
    """Mark a function as written in the subset that Numba compiles, and as making no arrays.

    It is compiled without reference counting, which would cost more than a small fit's
    arithmetic. It may take views of its arguments, but not return them.
    """
    function.__dict__["allocates"] = False
    return function


def allocating(function: Function) -> Function:
    """Like `jittable`, for a driver that makes its work arrays before its loop."""
    function.__dict__["allocates"] = True
    return function


def interpreted_as(shortcut: Callable[..., Any]) -> Callable[[Function], Function]:
    """Like `jittable`, for a loop over a long vector: CPython runs ``shortcut`` in its place."""

    def mark(loop: Function) -> Function:
        shortcut.__dict__.update(allocates=False, loop=loop)
        shortcut.__doc__ = loop.__doc__
        return cast(Function, shortcut)

    return mark


def call(routine: Routine, x: Floats, out: Floats) -> None:
    """Run a routine from portable code. Under Numba this is a call by address."""
    routine(x, out)
