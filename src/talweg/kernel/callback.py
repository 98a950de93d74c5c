"""Let a compiled solver call a routine that is written in Python."""

import ctypes
import functools
from array import array
from collections.abc import Iterator

import numpy as np

from talweg.arrays import Floats
from talweg.kernel.jittable import Routine
from talweg.kernel.machine import permanent_address

_CALLBACK = ctypes.CFUNCTYPE(None)

# It leaves the addresses and lengths of both vectors in a box, whose first word is the callback.
_TEXT = """
define void @callback(ptr %box, i64 %x, i64 %out, i64 %x_size, i64 %out_size) {
  %first = insertvalue [4 x i64] undef, i64 %x, 0
  %second = insertvalue [4 x i64] %first, i64 %x_size, 1
  %third = insertvalue [4 x i64] %second, i64 %out, 2
  %all = insertvalue [4 x i64] %third, i64 %out_size, 3
  %rest = getelementptr i64, ptr %box, i64 1
  store [4 x i64] %all, ptr %rest
  %python = load ptr, ptr %box
  call void %python()
  ret void
}
"""


class Callback:
    """A routine with ``native`` addresses, for one run of a solver.

    An exception cannot pass through machine code. It is added to ``errors``, and from then on each
    callback that shares that list answers NaN at once, which ends the solver.
    """

    def __init__(self, routine: Routine, errors: list[BaseException]) -> None:
        box = array("q", bytes(40))
        server = _serve(routine, box, errors)
        next(server)
        self._callback = _CALLBACK(server.__next__)
        box[0] = ctypes.c_void_p.from_buffer(self._callback).value or 0
        self.native = (permanent_address(_TEXT, "callback"), box.buffer_info()[0])


def _serve(routine: Routine, box: array[int], errors: list[BaseException]) -> Iterator[None]:
    """A generator resumes inside its ``try``, where a function could lose a Ctrl-C on entry."""
    try:
        yield
        while not errors:
            routine(vector_at(box[1], box[2]), vector_at(box[3], box[4]))
            yield
    except GeneratorExit:
        return
    except BaseException as error:
        errors.append(error)
    while True:
        vector_at(box[3], box[4]).fill(np.nan)
        yield


@functools.lru_cache(64)
def vector_at(address: int, size: int) -> Floats:
    return np.ctypeslib.as_array((ctypes.c_double * size).from_address(address))
