"""Write a file whole or not at all."""

import errno
import os
import shutil
from pathlib import Path

from talweg.errors import InputError


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    """An earlier file stays as it was until the new one is complete."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path: expected a file name, not a {type(path).__name__}.")
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device must stay one
            Path(path).write_bytes(content)
        else:
            _replace(Path(os.path.realpath(path)), content)
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        mend = "Make room, or choose another disk." if is_full else "Choose another path."
        raise InputError(
            f"{os.fspath(path)}: cannot be written: {error.strerror}. {mend}"
        ) from error


def _replace(target: Path, content: bytes) -> None:
    draft = target.with_name(f".{os.urandom(8).hex()}.part")
    try:
        with draft.open("xb") as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
