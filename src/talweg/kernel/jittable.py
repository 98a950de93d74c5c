"""What a solver needs in order to run from one source in CPython and under Numba."""

import ctypes
import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any, Protocol, cast

from talweg.arrays import Flags, Floats


class Routine(Protocol):
    """``routine(x, out)`` reads one contiguous vector and fills another.

    A routine that is machine code also has ``native``, the addresses of its code and its data, and
    ``seconds``, the time that it has run when called from Python. One that is Python and has
    ``seconds`` can serve a compiled solver too, through a callback. A routine made of others is a
    named tuple that holds them and has a jittable ``__call__``.
    """

    def __call__(self, x: Floats, out: Floats, /) -> None: ...


class Record(ctypes.Structure):
    """A mutable struct of scalars that CPython and compiled code share. Its fields begin at zero.

    Subclass it under the decorator `record`. Unlike an array's elements, its floats are Python's
    in CPython, and raise on division by zero.
    """

    data = property(memoryview)  # where Numba looks for the bytes of a record


def record[AnyRecord: "Record"](kind: type[AnyRecord]) -> type[AnyRecord]:
    """Lay out the fields that a `Record` has annotated as ``float`` or ``int``."""
    types: dict[type, Any] = {float: ctypes.c_double, int: ctypes.c_int64}
    kind._fields_ = [(name, types[each]) for name, each in kind.__annotations__.items()]
    return kind


def jittable[Function: Callable[..., Any]](function: Function) -> Function:
    """Mark a function as written in the subset that Numba compiles, and as making no arrays.

    It is compiled without reference counting, which would cost more than a small fit's
    arithmetic. It may take views of its arguments, but not return them.
    """
    function.__dict__["allocates"] = False
    return function


def allocating[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `jittable`, for a driver that makes its work arrays before its loop."""
    function.__dict__["allocates"] = True
    return function


def viewing[Function: Callable[..., Any]](function: Function) -> Function:
    """Like `jittable`, for one that returns a tuple of views. It counts references if its caller
    does.
    """
    function.__dict__["allocates"] = None
    return function


def standalone[Function: Callable[..., None]](function: Function) -> Function:
    """Like `jittable`, for ``solver(routines, block)`` on three plain routines and one vector that
    holds all else. Its machine code needs nothing of Numba's, so that it is quick to load and call.
    """
    function.__dict__.update(allocates=False, stands_alone=True)
    return function


def interpreted_as[Function: Callable[..., Any]](
    shortcut: Callable[..., Any],
) -> Callable[[Function], Function]:
    """Like `jittable`, for a loop over a long vector: CPython runs ``shortcut`` in its place."""

    def mark(loop: Function) -> Function:
        shortcut.__dict__.update(allocates=False, loop=loop)
        shortcut.__doc__ = loop.__doc__
        return cast(Function, shortcut)

    return mark


def call(routine: Routine, x: Floats, out: Floats) -> None:
    """Run a routine from jittable code. Under Numba this is a call by address."""
    routine(x, out)


def matrix(vector: Floats, k: int) -> Floats:
    """A view of k * k numbers as a square. Unlike ``reshape``, it serves `standalone` code."""
    return vector.reshape(k, k)


def flags(vector: Floats) -> Flags:
    """As many truth values, in the memory of a vector."""
    return vector.view(bool)[: len(vector)]


def variant[Function: Callable[..., Any]](solver: Function, routine: Routine) -> Function:
    """The solver, or a copy of it for each way of composing routines, since each compiles apart."""
    layers: list[type] = []
    while isinstance(routine, tuple):
        layers.append(type(routine))
        routine = routine[0]
    return cast(Function, _copy(solver, *layers)) if layers else solver


@functools.cache
def _copy(solver: Any, *layers: type) -> FunctionType:
    copy = FunctionType(solver.__code__, solver.__globals__, closure=solver.__closure__)
    copy.__dict__.update(solver.__dict__)
    return copy
