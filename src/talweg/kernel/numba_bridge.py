"""Compile a jittable solver with Numba, through its disk cache. Importing this is slow."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import EnumType
from functools import partial
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic, overload, typeof_impl

from talweg.kernel.compact import CompactCompiler
from talweg.kernel.jittable import Record, call

_registered: set[Any] = set()


@typeof_impl.register(Record)  # type: ignore[untyped-decorator]
def _record_type(record: Record, context: Any) -> Any:
    return numba.from_dtype(np.dtype(type(record)))


@intrinsic  # type: ignore[untyped-decorator]
def _call_address(typing: Any, code: Any, frame: Any, x: Any, out: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vectors = [
            context.make_array(kind)(context, builder, array)
            for kind, array in zip(signature.args[2:], arguments[2:], strict=True)
        ]
        # Only a callback reads the lengths. In C's convention, a kernel can ignore them.
        words = [arguments[1], *(v.data for v in vectors), *(v.nitems for v in vectors)]
        kernel = ir.FunctionType(ir.VoidType(), [word.type for word in words]).as_pointer()
        builder.call(builder.inttoptr(arguments[0], kernel), words)
        return context.get_dummy_value()

    if x.layout != "C" or out.layout != "C":
        return None
    return numba.types.void(code, frame, x, out), generate


@overload(call, jit_options={"_nrt": False})
def _call(routine, x, out):  # type: ignore[no-untyped-def]  # Numba compares the signatures
    if isinstance(routine, numba.types.BaseNamedTuple):
        composed = routine.instance_class.__call__
        return lambda routine, x, out: composed(routine, x, out)
    return lambda routine, x, out: _call_address(routine[0], routine[1], x, out)


def compile_solver(
    solver: Callable[..., Any], arguments: tuple[Any, ...], announce: Callable[[], None]
) -> Callable[..., Any]:
    """The solver as machine code that releases the interpreter lock and takes one tuple.

    ``announce`` is called now and then if the disk cache does not hold it. Only one thread at a
    time may call this.
    """
    signature = (numba.typeof(arguments),)
    description = [str(signature), Path(__file__).read_text("utf-8")]
    for function in (solver, *_composed_routines(arguments[0])):
        _register(function, description, set(), announce)
    # One cache file per solver: two processes that add different entries to one of Numba's
    # index files at once can leave a key pointing at the other's code.
    digest = hashlib.sha256("\n".join(description).encode()).hexdigest()[:24]
    entry = FunctionType(_entry.__code__, {"solver": solver, "__name__": __name__})
    entry.__qualname__ = f"{solver.__name__}_{digest}"
    jit = partial(numba.njit, entry, nogil=True, pipeline_class=CompactCompiler)
    for forget in (False, True):
        # A cache can be read-only or damaged in many ways. The second try replaces it.
        with suppress(Exception):
            cached = jit(cache=True)
            if forget:
                cached.recompile()
            cached.compile(signature)
            return cached  # type: ignore[no-any-return]
    compiled = jit()
    compiled.compile(signature)
    return compiled  # type: ignore[no-any-return]


def _register(
    function: Any, description: list[str], seen: set[Any], announce: Callable[[], None]
) -> None:
    """Make all that a function reaches known to Numba, and describe it for the cache key.

    Numba's own key does not notice a change in a file that the function only calls into.
    """
    description.append(function.__qualname__)
    if function in seen:
        return
    seen.add(function)
    description.append(Path(function.__code__.co_filename).read_text("utf-8"))
    body = getattr(function, "loop", function)
    if function not in _registered:
        _registered.add(function)
        # A call that is not inlined passes a tuple of work arrays as a hundred words. A composed
        # routine is the exception: it is called in many places, and is slow to compile.
        inline = function.__name__ != "__call__"
        options = {"_nrt": function.allocates, "error_model": "numpy", "forceinline": inline}
        options["pipeline_class"] = CompactCompiler
        named = _named_by_closure(body)

        def source(*_: Any, **__: Any) -> Any:
            announce()  # Numba asks for the source only when it has to translate it
            return named

        overload(function, jit_options=options, strict=False)(source)
    names = body.__code__.co_names
    reached = [cell.cell_contents for cell in body.__closure__ or ()]
    reached += [body.__globals__.get(name) for name in names]
    for module in [item for item in reached if isinstance(item, ModuleType)]:
        if module.__name__.startswith("talweg"):
            reached += [vars(module).get(name) for name in names]
    for item in reached:
        if isinstance(item, FunctionType) and hasattr(item, "allocates"):
            _register(item, description, seen, announce)
        elif isinstance(item, int | float | str):
            description.append(repr(item))
        elif isinstance(item, EnumType):
            description.append(repr(item.__members__))
        elif isinstance(item, type) and hasattr(item, "_fields"):
            description.append(repr(item._fields))
            if "__call__" in vars(item):
                _register(item.__call__, description, seen, announce)


def _named_by_closure(function: Any) -> Any:
    """A closure under a name that tells it from its siblings.

    Numba tells them apart by a counter, which starts anew in each process, so two that come from
    the disk cache could otherwise share a symbol, and one would run in place of the other.
    """
    if not function.__closure__:
        return function
    captured = [cell.cell_contents for cell in function.__closure__]
    parts = [
        f"{item.__module__}.{_named_by_closure(item).__qualname__}"
        if isinstance(item, FunctionType)
        else repr(item)
        for item in captured
    ]
    twin = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    twin.__qualname__ += "_" + hashlib.sha256("\n".join(parts).encode()).hexdigest()[:12]
    return twin


def _composed_routines(routines: Any) -> Iterator[Any]:
    if isinstance(routines, tuple):
        if callable(routines):
            yield type(routines).__call__
        for part in routines:
            yield from _composed_routines(part)


def _entry(arguments):  # type: ignore[no-untyped-def]
    return solver(*arguments)  # type: ignore[name-defined]  # noqa: F821
