"""Let a kernel hand columns to Python between two of its loops, as for an FFT or a matrix product.

The kernel remains a routine that compiled solvers call by its address.
"""

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from talweg.kernel.callback import vector_at
from talweg.kernel.ir import Code
from talweg.kernel.machine import permanent_address

# An interruption cannot pass through machine code. It leaves NaN in the result, and is raised again
# by the next Python code on this thread, and so on until that is the code which called the solver.
_TEXT = """
@format = private constant [5 x i8] c"Oy#n\\00"
define void @python(ptr %function, ptr %words, i64 %bytes, i64 %variant) {{
entry:
  %state = call i32 {PyGILState_Ensure}()
  %result = call ptr (ptr, ptr, ...) {PyObject_CallFunction}(ptr inttoptr (i64 {run} to ptr),
      ptr @format, ptr %function, ptr %words, i64 %bytes, i64 %variant)
  %failed = icmp eq ptr %result, null
  br i1 %failed, label %interrupted, label %exit
interrupted:
  %error = call ptr {PyErr_GetRaisedException}()
  %kind = call ptr {PyObject_Type}(ptr %error)
  call void {Py_DecRef}(ptr %error)
  %thread = call {long} {PyThread_get_thread_ident}()
  call i32 {PyThreadState_SetAsyncExc}({long} %thread, ptr %kind)
  %column = load {{ptr, i64}}, ptr %words
  %out = extractvalue {{ptr, i64}} %column, 0
  %rows = extractvalue {{ptr, i64}} %column, 1
  %size = mul i64 %rows, 8
  call ptr @memset(ptr %out, i32 255, i64 %size)
  br label %exit
exit:
  %owned = phi ptr [%result, %entry], [%kind, %interrupted]
  call void {Py_DecRef}(ptr %owned)
  call void {PyGILState_Release}(i32 %state)
  ret void
}}
declare ptr @memset(ptr, i32, i64)
"""


@np.errstate(all="ignore")
def _run(function: Callable[..., Any], packed: bytes, variant: int) -> None:
    words = memoryview(packed).cast("q")
    out, *operands = map(vector_at, words[::2], words[1::2])
    try:
        out[:] = function(variant, *operands)
    except ArithmeticError, ValueError:  # such as a singular matrix at a trial point
        out[:] = np.nan


class _Symbols(dict[str, Any]):
    def __missing__(self, name: str) -> str:
        address = ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value
        return f"inttoptr (i64 {address} to ptr)"


@functools.cache
def _gate() -> int:
    known = _Symbols(run=id(_run), long=f"i{8 * ctypes.sizeof(ctypes.c_ulong)}")
    return permanent_address(_TEXT.format_map(known), "python")


def call(code: Code, function: str, variant: int, columns: Sequence[tuple[str, str]]) -> None:
    """Write ``first[:] = function(variant, *others)``, for columns as addresses with lengths."""
    words = code.reserve("double", 2 * len(columns))
    for j, (address, rows) in enumerate(columns):
        code.lines.append(f"store ptr {address}, ptr {code.word(words, 2 * j)}")
        code.lines.append(f"store i64 {rows}, ptr {code.word(words, 2 * j + 1)}")
    arguments = f"ptr {function}, ptr {words}, i64 {16 * len(columns)}, i64 {variant}"
    code.lines.append(f"call void inttoptr (i64 {_gate()} to ptr)({arguments})")
