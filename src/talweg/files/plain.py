"""Rows of plain numbers, rewritten as a JSON list for simdjson.

It rounds as exactly as NumPy, is five times as fast, and refuses whatever is not a number.
"""

import re

import numpy as np
from numpy.typing import NDArray

from talweg.arrays import Flags
from talweg.files.cells import SPACES

# Ends each row of the flat list, so that a short row and a long one cannot cancel.
_ROW_END = -7e99
_NINETEEN_DIGITS = re.compile(rb"\.\d{18}e[-+]")
_LEADING_PLUS = re.compile(rb"(?<![eE])\+")
# A choice: so many bytes show how a block's numbers are written.
_GLANCE = 200


def load_plain(text: bytes, separator: str, width: int) -> NDArray[np.float64] | None:
    """The rows, or None unless each is ``width`` numbers as JSON writes them."""
    from simdjson import Array, Parser

    if b"[" in text or (separator != "," and b"," in text):
        return None
    mark, end = separator.encode(), f"{separator}{_ROW_END}".encode()
    flat = bytearray().join([b"[ ", text.replace(b"\n", end + mark), end, b"]"])
    if separator not in (",", SPACES):
        flat = flat.replace(mark, b",")
    codes = np.frombuffer(flat, np.uint8)
    if separator == SPACES:
        _comma_after_each_word(codes[1:])
    if _LEADING_PLUS.search(text, 0, _GLANCE):
        _drop_plus_signs(codes)
    if _NINETEEN_DIGITS.search(text, 0, _GLANCE):
        _drop_nineteenth_digits(codes)
    try:
        numbers = Parser().parse(flat)
        assert isinstance(numbers, Array)
        values = np.frombuffer(numbers.as_buffer(of_type="d")).reshape(-1, width + 1)
    except (ValueError, TypeError, RuntimeError):
        return None
    return values[:, :-1] if (values[:, -1] == _ROW_END).all() else None


def _comma_after_each_word(codes: NDArray[np.uint8]) -> None:
    blank = (codes == ord(" ")) | (codes == ord("\t"))
    _overwrite(codes[1:], blank[1:] > blank[:-1], ord(","))


def _drop_plus_signs(codes: NDArray[np.uint8]) -> None:
    """JSON has none before a number."""
    at_start = (codes[:-2] == ord(",")) | (codes[:-2] == ord(" "))
    _overwrite(codes[1:-1], at_start & (codes[1:-1] == ord("+")) & _digits(codes[2:]), ord(" "))


def _drop_nineteenth_digits(codes: NDArray[np.uint8]) -> None:
    """Turn 1.234567890123456789e+05 into 1.23456789012345678e+005.

    ``numpy.savetxt`` writes one digit more than simdjson's fast path takes. Since 17 digits
    identify a float, a number that was one comes back exactly.
    """
    # After these steps an entry says whether 2, 4, 8, 16 and then 18 digits in a row start there.
    run = digits = _digits(codes)
    for step in (1, 2, 4, 8, 2):
        run = run[:-step] & run[step:]
    count = len(codes) - 22
    leading, point, last, letter, sign = (codes[at : at + count] for at in (0, 1, 19, 20, 21))
    found = run[2 : 2 + count] & (point == ord(".")) & (leading > ord("0")) & (letter == ord("e"))
    found &= (sign == ord("+")) | (sign == ord("-"))
    found &= digits[22:]  # an exponent that is cut off stays bad
    _overwrite(last, found, ord("e"))
    _overwrite(letter, found, sign)
    _overwrite(sign, found, ord("0"))


def _digits(codes: NDArray[np.uint8]) -> Flags:
    return codes - np.uint8(ord("0")) < 10


def _overwrite(codes: NDArray[np.uint8], where: Flags, new: NDArray[np.uint8] | int) -> None:
    """Arithmetic on every byte is several times as fast as indexing some."""
    codes ^= (codes ^ new) * where.view(np.uint8)
