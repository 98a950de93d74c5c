"""Turn IR into machine code for this processor."""

import ctypes
import functools
import importlib
import os
import threading
import weakref
from collections.abc import Iterable

import llvmlite.binding as llvm

# Without these, LLVM splits a vector of eight doubles even where the processor has AVX-512.
_ATTRIBUTES = (
    'attributes #0 = { nounwind "min-legal-vector-width"="512" "prefer-vector-width"="512" }'
)

# The weights of a branch that is seldom taken.
_SELDOM = '!0 = !{!"branch_weights", i32 1, i32 100}'

# A choice. For so many lines LLVM's good register allocator takes about two seconds. Its quick one
# takes half the time, and makes code that is a few times slower.
_MOST_LINES_TO_POLISH = 30_000

_permanent: dict[str, MachineCode] = {}
_unused: list[tuple[llvm.ExecutionEngine, llvm.ContextRef]] = []

_lock = threading.RLock()
if hasattr(os, "register_at_fork"):  # a child must not inherit a compilation that is half done
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def module_text(functions: Iterable[str], declarations: set[str]) -> str:
    return "\n".join([*functions, *sorted(declarations), _ATTRIBUTES, _SELDOM])


@functools.cache
def processor() -> tuple[str, str]:
    """The name and the features of the processor to compile for."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    if named := os.environ.get("TALWEG_CPU"):
        return named, ""
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def _target_machine(effort: int) -> llvm.TargetMachine:
    name, features = processor()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(name, features, opt=effort, jit=True)


def object_code(text: str) -> bytes:
    """Machine code for this processor that can be saved."""
    with _lock, llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        return bytes(_target_machine(2).emit_object(module))


class MachineCode:
    """A compiled module. Whoever keeps its address must keep this object too.

    The IR arrives with its loops vectorised and its common terms shared, so LLVM's optimiser
    would find little, and only its code generator runs.
    """

    def __init__(self, source: str | bytes, function: str) -> None:
        """``source`` is IR, or what `object_code` made of it."""
        text = source if isinstance(source, str) else ""
        with _lock:
            # Code is freed here, since the collector enters LLVM on any thread, even during a fork.
            while _unused:
                for part in _unused.pop():
                    part.close()
            machine = _target_machine(1 if text.count("\n") < _MOST_LINES_TO_POLISH else 0)
            context = llvm.create_context()
            engine = llvm.create_mcjit_compiler(llvm.parse_assembly(text, context), machine)
            # The engine goes before the context that owns its types.
            weakref.finalize(self, _unused.append, (engine, context)).atexit = False
            if isinstance(source, bytes):
                engine.add_object_file(llvm.ObjectFileRef.from_data(source))
            engine.finalize_object()
            self.address: int = engine.get_function_address(function)


def permanent_address(text: str, function: str) -> int:
    """The address of a function that is compiled at its first use and never freed.

    ``functools.cache`` would not do: of two threads that both miss, one gets code that it drops.
    """
    code = _permanent.get(text) or _permanent.setdefault(text, MachineCode(text, function))
    return code.address


@functools.cache
def cython_address(module: str, function: str) -> int:
    """The address of a function that a Cython module exports; of several, the one for doubles."""
    name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    exported = importlib.import_module(module).__pyx_capi__
    for key in (
        function,
        *(f"__pyx_fuse_{variant}{function}" for variant in ("0", "1", "2", "0_1", "1_1")),
    ):
        if key in exported:
            signature = name_of(("PyCapsule_GetName", ctypes.pythonapi))(exported[key])
            if key == function or not any(
                word in signature for word in (b"complex", b"long", b"float", b"ssize")
            ):
                return int(
                    pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(exported[key], signature)
                )
    raise LookupError(f"{module} exports no {function} for doubles")
