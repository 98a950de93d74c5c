"""From a path to the lines of a text, within the limits on size."""

import math
import os
import re
import sys
from typing import BinaryIO

from talweg.errors import InputError
from talweg.files.jcamp import refuse_packed_spectrum
from talweg.files.lines import Lines

# These limits are choices: they admit 10⁷ rows of three columns in a few gigabytes of memory.
MAX_BYTES = 512 * 2**20
MAX_LINES = 20_000_000
MAX_CELLS = 100_000_000
MAX_LINE_LENGTH = 1_000_000

_PIECE = 2**18
_BLANK = b",;\t \n"
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_OPENS_QUOTE = re.compile(r'(?:^|[,;\t]) *"[^",;\t](?:[^"]|"")*$')
_CLOSES_QUOTE = re.compile(r'(?:[^"]|"")*"(?:[,;\t]|$)')
_LONE_RETURN = re.compile(rb"\r[^\r\n]")
# An unclosed quote must not swallow the table, so a cell may span only this many lines.
_LINES_IN_A_CELL = 10


def too_large(what: str) -> InputError:
    """The error for input past a limit."""
    return InputError(
        f"{what}, the most that is read. Split the file, or load it with NumPy and pass the arrays."
    )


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


def text_lines(content: bytes) -> Lines:
    """The lines of a text file."""
    if b"\0" in content or not content.isascii():
        # NUL pads fixed-width exports, and joined files keep each one's byte order mark.
        content = _decoded(content).replace("\0", "").replace("\ufeff", "").encode()
    if b"\x1a" in content:  # ends a DOS file
        content = content.replace(b"\x1a", b"")
    if b"\r" in content:
        # CR CR LF is what CR LF becomes when it is written in text mode on Windows.
        if _LONE_RETURN.search(content):
            content = re.sub(rb"\r\r?\n|\r", b"\n", content)
        content = content.replace(b"\r", b"")
    if not content[-100:].strip(_BLANK):  # a spreadsheet saves rows down to a formatted cell
        content = content[: content.find(b"\n", len(content.rstrip(_BLANK))) + 1 or None]
    refuse_packed_spectrum(content)
    lines = Lines(content, MAX_LINES)
    if len(lines) - content.endswith(b"\n") > MAX_LINES:
        raise too_large(f"it has more than {MAX_LINES:,} lines")
    if lines.longest() > MAX_LINE_LENGTH:
        raise too_large(f"a line is longer than {MAX_LINE_LENGTH:,} characters")
    # Quotes are often in the header alone, so the lines after the last one are left as they are.
    end = content.find(b"\n", content.rfind(b'"') + 1)
    end = len(content) if end < 0 else end
    head = _join_quoted_lines(content[:end].decode()).encode()
    return lines if content.startswith(head) else Lines(head + content[end:])


def _decoded(content: bytes) -> str:
    from charset_normalizer import from_bytes

    # Symbols and digits mislead scores made for prose. With next to nothing scored and no bound
    # on the score, the first encoding that decodes the whole file is taken.
    match = from_bytes(
        content, cp_isolation=_ENCODINGS, steps=1, chunk_size=1, threshold=math.inf
    ).best()
    if match is None:
        raise InputError(
            "it is neither a workbook nor text in UTF-8, UTF-16 or Windows-1252. "
            "Save it as CSV in UTF-8."
        )
    return str(match)


def _join_quoted_lines(text: str) -> str:
    """Move a quoted cell that spans lines onto its first, leaving blanks to keep the numbering."""
    lines = text.split("\n")
    unbalanced = [index for index, line in enumerate(lines) if line.count('"') % 2]
    for first in unbalanced:
        for last in range(first + 1, min(first + _LINES_IN_A_CELL, len(lines))):
            if lines[first].count('"') % 2 == 0 or not _OPENS_QUOTE.search(lines[first]):
                break
            if _CLOSES_QUOTE.match(lines[last]):
                lines[first] = " ".join(filter(None, lines[first : last + 1]))
                lines[first + 1 : last + 1] = [""] * (last - first)
            elif '"' in lines[last].replace('""', ""):
                break
    return "\n".join(lines)
