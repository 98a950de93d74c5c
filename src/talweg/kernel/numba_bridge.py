"""Compile a jittable solver with Numba, through its disk cache. Importing this is slow."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import FunctionType
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic, lower_builtin, overload, type_callable, typeof_impl

from talweg.kernel import sources
from talweg.kernel.compact import CompactCompiler
from talweg.kernel.jittable import Record, call, flags, matrix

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


def _view(context: Any, builder: Any, kind: Any, data: Any, shape: list[Any]) -> Any:
    """A contiguous array that owns nothing."""
    array = context.make_array(kind)(context, builder)
    strides = [context.get_constant(numba.types.intp, np.dtype(kind.dtype.name).itemsize)]
    strides[:0] = [builder.mul(strides[0], length) for length in shape[1:]]
    context.populate_array(
        array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None
    )
    return array._getvalue()


type_callable(matrix)(lambda _: lambda vector, k: numba.types.float64[:, ::1])
type_callable(flags)(lambda _: lambda vector: numba.types.boolean[::1])


@lower_builtin(matrix, numba.types.Array, numba.types.Integer)  # type: ignore[untyped-decorator]
@lower_builtin(flags, numba.types.Array)  # type: ignore[untyped-decorator]
def _reinterpret(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    vector, kind = context.make_array(signature.args[0]), signature.return_type
    vector = vector(context, builder, arguments[0])
    data = builder.bitcast(vector.data, context.get_data_type(kind.dtype).as_pointer())
    return _view(context, builder, kind, data, [*arguments[1:]] * 2 or [vector.nitems])


@intrinsic  # type: ignore[untyped-decorator]
def _vector_at(typing: Any, address: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = builder.inttoptr(arguments[0], ir.DoubleType().as_pointer())
        return _view(context, builder, signature.return_type, data, [arguments[1]])

    return numba.types.float64[::1](address, size), generate


def standalone_text(solver: Callable[..., Any], announce: Callable[[], None]) -> str:
    """The IR of a `standalone` solver, with the entry that `StoredSolver` calls."""
    _register(sources.reached_from([solver]), announce)

    def entry(routines: Any, address: int, size: int) -> None:
        solver(routines, _vector_at(address, size))

    word = numba.types.int64
    signature = numba.types.UniTuple(numba.types.UniTuple(word, 2), 3), word, word
    wrappers = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    jit = numba.njit(_nrt=False, pipeline_class=CompactCompiler, **wrappers)(entry)
    jit.compile(signature)
    result, words = jit.overloads[signature], ", ".join(f"i64 %w{j}" for j in range(6))
    # Numba's functions begin with a place for their result and one for an exception. The block is
    # an array object, in which the address of its data follows the header.
    return f"""{result.library.get_llvm_str()}
define void @solver({words}, ptr %block, i64 %size) {{
  %unused = alloca ptr
  %data.at = getelementptr i8, ptr %block, i64 {object.__basicsize__}
  %data = load i64, ptr %data.at
  call i32 @"{result.fndesc.mangled_name}"(ptr %unused, ptr %unused, {words}, i64 %data, i64 %size)
  ret void
}}"""


def compile_solver(
    solver: Callable[..., Any], arguments: tuple[Any, ...], announce: Callable[[], None]
) -> Callable[..., Any]:
    """The solver as machine code that releases the interpreter lock and takes one tuple.

    ``announce`` is called now and then if the disk cache does not hold it. Only one thread at a
    time may call this.
    """
    signature = (numba.typeof(arguments),)
    reached = sources.reached_from([solver, *_composed_routines(arguments[0])])
    _register(reached, announce)
    # One cache file per solver: two processes that add different entries to one of Numba's
    # index files at once can leave a key pointing at the other's code.
    digest = sources.digest(reached, [__file__], str(signature))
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


def _register(reached: list[Any], announce: Callable[[], None]) -> None:
    """Make the functions among what a solver reaches known to Numba."""

    def register(function: Any) -> None:
        # A call that is not inlined passes a tuple of work arrays as a hundred words. A composed
        # routine is the exception: it is called in many places, and is slow to compile.
        inline = function.__name__ != "__call__"
        options = {"error_model": "numpy", "forceinline": inline, "pipeline_class": CompactCompiler}
        if function.allocates is not None:
            options["_nrt"] = function.allocates
        named = _named_by_closure(getattr(function, "loop", function))

        def source(*_: Any, **__: Any) -> Any:
            announce()  # Numba asks for the source only when it has to translate it
            return named

        overload(function, jit_options=options, strict=False)(source)

    for item in reached:
        if isinstance(item, FunctionType) and item not in _registered:
            _registered.add(item)
            register(item)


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
