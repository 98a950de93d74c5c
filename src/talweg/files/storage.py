"""Read a file within the limits on size, and write one whole or not at all."""

import errno
import os
import shutil
import sys
from pathlib import Path
from typing import BinaryIO

from talweg.errors import InputError

# These limits are choices: they admit 10⁷ rows of three columns in a few gigabytes of memory.
MAX_BYTES = 512 * 2**20
MAX_LINES = 20_000_000
MAX_CELLS = 100_000_000
MAX_LINE_LENGTH = 1_000_000

_PIECE = 2**18


def too_large(what: str) -> InputError:
    """The error for input past a limit."""
    return InputError(
        f"{what}, the most that is read. Split the file, or load it with NumPy and pass the arrays."
    )


def file_name(path: str | os.PathLike[str]) -> str:
    """The path as text. A number is refused, since ``open`` would take it for a descriptor."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path: expected a file name, not a {type(path).__name__}.")
    return os.fspath(path)


def read_bytes(path: str) -> bytes:
    """The content of a file, or of standard input for ``"-"``."""
    try:
        if path == "-":
            return _read_limited(sys.stdin.buffer, size=0)
        with open(path, "rb") as stream:
            return _read_limited(stream, os.fstat(stream.fileno()).st_size)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}. Check the path.") from error


def _read_limited(stream: BinaryIO, size: int) -> bytes:
    """A read takes as much memory as it asks for, and a pipe has no size, so it comes in pieces."""
    pieces, count = list[bytes](), 0
    while max(size, count) <= MAX_BYTES:
        if not (piece := stream.read(max(size - count, _PIECE))):
            return b"".join(pieces)
        pieces.append(piece)
        count += len(piece)
    raise too_large(f"it is larger than {MAX_BYTES / 2**20:g} MiB")


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    """Write by renaming a temporary file, so that an earlier one stays until the new is whole."""
    name = file_name(path)
    try:
        if os.path.exists(name) and not os.path.isfile(name):  # a pipe or a device must stay one
            Path(name).write_bytes(content)
        else:
            _replace(Path(os.path.realpath(name)), content)
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        mend = "Make room, or choose another disk." if is_full else "Choose another path."
        raise InputError(f"{name}: cannot be written: {error.strerror}. {mend}") from error


def _replace(target: Path, content: bytes) -> None:
    temporary = target.with_name(f".{os.urandom(8).hex()}.part")
    try:
        with temporary.open("xb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
