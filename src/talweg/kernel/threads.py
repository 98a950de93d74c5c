"""Run a long loop in chunks, on several threads where that pays.

The chunks depend on the number of rows alone and their sums are added in order, so the answer is
the same on any number of threads. Threads are started and joined within one pass. There is no
pool to break in a forked child, and a compiled solver needs no interpreter lock to use them.
"""

import os

from talweg.errors import InputError
from talweg.kernel.machine import module_text, permanent_address

CHUNK = 4096
"""Up to this many rows are one chunk."""

HEADER = 2
"""A frame begins with the address of the runner and the number of threads."""

_MOST_CHUNKS = 64

# A choice: starting a thread takes about as long as this many rows of a simple model.
_ROWS_PER_THREAD = 16_384

_JOB = "{ptr, ptr, i64, i64, i64, ptr, i64}"  # loop, environment, rows, chunk, sums, partial, next

_WORK = f"""
define internal ptr @work(ptr %job) #0 {{
entry:
  %fields = load {_JOB}, ptr %job
  %loop = extractvalue {_JOB} %fields, 0
  %environment = extractvalue {_JOB} %fields, 1
  %rows = extractvalue {_JOB} %fields, 2
  %size = extractvalue {_JOB} %fields, 3
  %count = extractvalue {_JOB} %fields, 4
  %partial = extractvalue {_JOB} %fields, 5
  %counter = getelementptr i64, ptr %job, i64 6
  br label %claim
claim:
  %chunk = atomicrmw add ptr %counter, i64 1 monotonic
  %begin = mul i64 %chunk, %size
  %open = icmp slt i64 %begin, %rows
  br i1 %open, label %sum, label %exit
sum:
  %full = add i64 %begin, %size
  %end = call i64 @llvm.smin.i64(i64 %full, i64 %rows)
  %offset = mul i64 %chunk, %count
  %place = getelementptr double, ptr %partial, i64 %offset
  call void %loop(ptr %environment, i64 %begin, i64 %end, ptr %place)
  br label %claim
exit:
  ret ptr null
}}"""

# How a system starts a thread into %handle, and then waits for it.
_POSIX = (
    """%failure = call i32 @pthread_create(ptr %handle, ptr null, ptr @work, ptr %job)
  %started = icmp eq i32 %failure, 0""",
    "call i32 @pthread_join(i64 %thread, ptr null)",
    """declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_join(i64, ptr)""",
)
_WINDOWS = (
    """%made = call i64 @CreateThread(ptr null, i64 0, ptr @work, ptr %job, i32 0, ptr null)
  store i64 %made, ptr %handle
  %started = icmp ne i64 %made, 0""",
    """call i32 @WaitForSingleObject(i64 %thread, i32 -1)
  call i32 @CloseHandle(i64 %thread)""",
    """declare i64 @CreateThread(ptr, i64, ptr, ptr, i32, ptr)
declare i32 @WaitForSingleObject(i64, i32)
declare i32 @CloseHandle(i64)""",
)

# Each call starts one thread and recurses, so the thread's handle can live on the stack.
_SHARE = """
define internal void @share(ptr %job, i64 %threads) #0 {{
entry:
  %handle = alloca i64
  %several = icmp sgt i64 %threads, 1
  br i1 %several, label %start, label %alone
start:
  {}
  br i1 %started, label %together, label %alone
together:
  %others = sub i64 %threads, 1
  call void @share(ptr %job, i64 %others)
  %thread = load i64, ptr %handle
  {}
  ret void
alone:
  call ptr @work(ptr %job)
  ret void
}}
{}""".format(*(_WINDOWS if os.name == "nt" else _POSIX))

_RUN = f"""
define void @run(ptr %frame, ptr %loop, ptr %environment, i64 %rows, i64 %count, ptr %sums) #0 {{
entry:
  %job = alloca {_JOB}
  %units = sdiv i64 %rows, {CHUNK * _MOST_CHUNKS}
  %more.units = add i64 %units, 1
  %size = mul i64 %more.units, {CHUNK}
  %words = mul i64 %count, {_MOST_CHUNKS}
  %partial = call ptr @calloc(i64 %words, i64 8)
  %j0 = insertvalue {_JOB} zeroinitializer, ptr %loop, 0
  %j1 = insertvalue {_JOB} %j0, ptr %environment, 1
  %j2 = insertvalue {_JOB} %j1, i64 %rows, 2
  %j3 = insertvalue {_JOB} %j2, i64 %size, 3
  %j4 = insertvalue {_JOB} %j3, i64 %count, 4
  %j5 = insertvalue {_JOB} %j4, ptr %partial, 5
  store {_JOB} %j5, ptr %job
  %allowed.at = getelementptr i64, ptr %frame, i64 1
  %allowed = load i64, ptr %allowed.at
  %useful = sdiv i64 %rows, {_ROWS_PER_THREAD}
  %threads = call i64 @llvm.smin.i64(i64 %allowed, i64 %useful)
  call void @share(ptr %job, i64 %threads)
  br label %open
open:
  %slot = phi i64 [0, %entry], [%next.slot, %close]
  %more.slots = icmp slt i64 %slot, %count
  br i1 %more.slots, label %add, label %exit
add:
  %word = phi i64 [%slot, %open], [%next.word, %add]
  %old = phi double [0.0, %open], [%new, %add]
  %part.at = getelementptr double, ptr %partial, i64 %word
  %part = load double, ptr %part.at
  %new = fadd double %old, %part
  %next.word = add i64 %word, %count
  %more.words = icmp slt i64 %next.word, %words
  br i1 %more.words, label %add, label %close
close:
  %sum.at = getelementptr double, ptr %sums, i64 %slot
  store double %new, ptr %sum.at
  %next.slot = add i64 %slot, 1
  br label %open
exit:
  call void @free(ptr %partial)
  ret void
}}
declare ptr @calloc(i64, i64)
declare void @free(ptr)
declare i64 @llvm.smin.i64(i64, i64)"""

RUNNER = module_text([_WORK, _SHARE, _RUN], set())


def thread_count() -> int:
    """The cores that this process may use, unless ``TALWEG_THREADS`` gives another number."""
    if setting := os.environ.get("TALWEG_THREADS"):
        if not setting.isdecimal() or int(setting) < 1:
            raise InputError(f"TALWEG_THREADS is {setting!r}. Set it to a whole number from 1 up.")
        return int(setting)
    return os.process_cpu_count() or 1


def header(longest: int) -> tuple[int, int]:
    """The first words of a frame whose longest axis has so many rows."""
    if longest <= CHUNK:
        return 0, 1
    return permanent_address(RUNNER, "run"), min(thread_count(), _MOST_CHUNKS)
