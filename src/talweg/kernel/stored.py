"""Keep the machine code of a `standalone` solver on disk, for processes that never import Numba.

Loading it takes a few milliseconds, where Numba and its own cache take half a second.
"""

import ctypes
import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import llvmlite

from talweg.arrays import Floats
from talweg.kernel import sources
from talweg.kernel.machine import MachineCode, object_code, processor
lazy from talweg.kernel.numba_bridge import standalone_text

_CHECKSUM = hashlib.sha256().digest_size
_HERE = os.path.dirname(__file__)
_WRITERS = [os.path.join(_HERE, f"{name}.py") for name in ("numba_bridge", "machine", "stored")]

type Native = tuple[int, int]


class StoredSolver:
    """It is called like a solver that Numba holds."""

    def __init__(self, code: bytes) -> None:
        self.code = MachineCode(code, "solver")
        self.function = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 8)(self.code.address)

    def __call__(self, arguments: tuple[tuple[Native, Native, Native], Floats]) -> None:
        (first, second, third), block = arguments
        self.function(*first, *second, *third, id(block), len(block))


def loaded(solver: Callable[..., Any]) -> StoredSolver | None:
    """None unless a sound copy is on disk."""
    for path in _paths(solver):
        with suppress(OSError), open(path, "rb") as file:
            checksum, code = file.read(_CHECKSUM), file.read()
            if checksum == hashlib.sha256(code).digest():
                return StoredSolver(code)
    return None


def compiled(solver: Callable[..., Any], announce: Callable[[], None]) -> StoredSolver:
    """Have Numba translate it, and save that in the first place that can be written to."""
    code = object_code(standalone_text(solver, announce))
    for path in _paths(solver):
        with suppress(OSError):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(partial := f"{path}.{os.getpid()}", "wb") as file:
                file.write(hashlib.sha256(code).digest() + code)
            os.replace(partial, path)
            break
    return StoredSolver(code)


def _paths(solver: Callable[..., Any]) -> list[str]:
    """They follow the places of Numba's own cache."""
    key = sources.digest(
        sources.reached_from([solver]), _WRITERS, os.name, llvmlite.__version__, *processor()
    )
    own = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser(os.path.join("~", ".cache"))
    folders = [os.path.join(_HERE, "__pycache__"), os.path.join(own, "talweg")]
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        folders = [chosen]
    return [os.path.join(folder, f"{solver.__name__}_{key}.o") for folder in folders]
