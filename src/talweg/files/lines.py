"""From the bytes of a text file to its lines."""

import math
import re

import numpy as np
lazy from charset_normalizer import from_bytes

from talweg.arrays import Integers
from talweg.errors import InputError
from talweg.files import storage
from talweg.files.wording import quoted

# Choices: the sample is bounded, so that finding the layout costs the same for any file.
_SAMPLE_LINES, _SAMPLE_CHARACTERS, _FEWEST_SAMPLE_LINES = 200, 60_000, 12
# A choice: pieces of this many bytes stay in the processor's cache.
_PIECE = 2**18

_BLANK = b",;\t \n"
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
# A line whose quoted cells hold line breaks: nine at most, or a stray quote swallows the table.
_CELL_TEXT = rb'(?:[^"\n]|"")*+'
_BROKEN_CELL = rb'(?<![^,;\t\n]) *+"(?![,;\t\n])(?:%b\n){1,9}%b"(?![^,;\t\n])' % ((_CELL_TEXT,) * 2)
_BROKEN_LINE = re.compile(rb"(?:%b[^\n]*?)+$" % _BROKEN_CELL, re.M)

_JCAMP_START = re.compile(rb"(?:\s*\$\$.*\n)*\s*##")
_JCAMP_DATA = re.compile(
    r"^ *##(?:XY ?DATA|XY ?POINTS|(?:PEAK|DATA) ?TABLE) *=.*\n(?:\s*\$\$.*\n)*\s*(.*)", re.I | re.M
)
# x and y, and in a table of peaks perhaps a width.
_JCAMP_POINT = r"{0}[,\s]+{0}(?:\s*,\s*{0})?[;\s]*".format(r"[-+]?[\d.]+(?:[eE][-+]\d+)?")
_JCAMP_FACTOR = r"(?im)^ *##[XY]? ?FACTOR *=(?! *1(?:\.0*)?(?:E[-+]?0+)? *(?:\$|$)).*"


class Lines:
    """The lines of a text in UTF-8. Line ``i + 1`` of an editor is item ``i``.

    Only the places of the line breaks are kept: a million separate strings would take longer to
    make than their numbers take to parse.
    """

    def __init__(self, content: bytes) -> None:
        codes, breaks, count = np.frombuffer(content, np.uint8), [np.array([-1])], 0
        for start in range(0, len(codes), _PIECE):
            breaks.append(start + np.flatnonzero(codes[start : start + _PIECE] == ord("\n")))
            if (count := count + len(breaks[-1])) > storage.MAX_LINES:
                raise storage.too_large(f"it has more than {storage.MAX_LINES:,} lines")
        self._content, self._breaks = content, np.concatenate([*breaks, [len(content)]])
        steps = np.diff(self._breaks)
        if steps.max() - 1 > storage.MAX_LINE_LENGTH:
            raise storage.too_large(f"a line is longer than {storage.MAX_LINE_LENGTH:,} characters")
        self._filled = np.flatnonzero(steps > 1)

    def __len__(self) -> int:
        return len(self._breaks) - 1

    def __getitem__(self, index: int) -> str:
        return self._content[self._breaks.item(index) + 1 : self._breaks.item(index + 1)].decode()

    def text(self, span: range) -> memoryview:
        """The bytes of the lines in ``span``, without a copy."""
        return memoryview(self._content)[self._breaks[span.start] + 1 : self._breaks[span.stop]]

    def not_empty(self, span: range) -> Integers:
        """The indices of the lines in ``span`` that hold anything."""
        return self._filled[slice(*self._filled.searchsorted([span.start, span.stop]))]

    def sample(self, span: range) -> list[int]:
        """The indices of some lines that are not empty, spread evenly over ``span``."""
        filled = self.not_empty(span)
        typical = max((len(self[index]) for index in filled[:: len(filled) // 16 + 1]), default=1)
        count = np.clip(_SAMPLE_CHARACTERS // typical, _FEWEST_SAMPLE_LINES, _SAMPLE_LINES)
        return list(filled[:: len(filled) // count + 1].tolist())


def text_lines(content: bytes) -> Lines:
    """The lines of a text file, with each quoted cell on one line."""
    if b"\0" in content or not content.isascii():
        # NUL pads fixed-width exports, and joined files keep each one's byte order mark.
        content = _decoded(content).replace("\0", "").replace("\ufeff", "").encode()
    content = content.replace(b"\x1a", b"")  # ends a DOS file
    if b"\r" in content:  # CR CR LF is CR LF written in text mode on Windows
        content = content.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if not content[-100:].strip(_BLANK):  # a spreadsheet saves rows down to a formatted cell
        content = content[: content.find(b"\n", len(content.rstrip(_BLANK))) + 1 or None]
    lines = Lines(content)
    _refuse_packed_spectrum(content)
    # Quotes are often in the header alone, so the lines after the last one are not searched.
    end = content.find(b"\n", content.rfind(b'"') + 1) + 1 or len(content)
    head, count = _BROKEN_LINE.subn(_on_one_line, content[:end])
    return Lines(head + content[end:]) if count else lines


def _decoded(content: bytes) -> str:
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


def _on_one_line(record: re.Match[bytes]) -> bytes:
    """Empty lines follow in place of those that were joined, to keep the numbering."""
    parts = record[0].split(b"\n")
    return b" ".join(filter(None, parts)) + b"\n" * (len(parts) - 1)


def _refuse_packed_spectrum(content: bytes) -> None:
    """A JCAMP-DX spectrum looks like a table, but is one only with one unscaled point a line."""
    if not _JCAMP_START.match(content) or not (data := _JCAMP_DATA.search(content.decode())):
        return
    if not re.fullmatch(_JCAMP_POINT, data[1]):
        cause = f"several points in a line, as in {quoted(data[1])}"
    elif factor := re.search(_JCAMP_FACTOR, data.string):
        cause = f"numbers that are scaled by {quoted(factor[0])}"
    else:
        return
    raise InputError(
        f"it is a JCAMP-DX spectrum with {cause}, and no table. Export it as CSV or as two "
        "columns of text."
    )
