"""Rows of plain numbers, rewritten as a JSON list for simdjson.

It rounds as exactly as NumPy, is five times as fast, and refuses whatever is not a number.
"""

import re

import numpy as np
from numpy.typing import NDArray

from talweg.files.cells import SPACES

# Ends each row of the flat list, so that a short row and a long one cannot cancel.
_ROW_END = -7e99
_NINETEEN_DIGITS = re.compile(r"\.\d{18}e[-+]")


def load_plain(text: str, separator: str, width: int) -> NDArray[np.float64] | None:
    """The rows, or None unless each is ``width`` numbers as JSON writes them."""
    from simdjson import Array, Parser

    if "[" in text or (separator != "," and "," in text):
        return None
    end = f"{separator}{_ROW_END}"
    if separator == SPACES:
        flat = bytearray(f"[ {text}{end}]".replace("\n", f"{end} "), "utf-8")
        _comma_after_each_word(np.frombuffer(flat, np.uint8)[1:])
    else:
        listed = f"[{text}{end}]".replace("\n", end + separator).replace(separator, ",")
        flat = bytearray(listed, "utf-8")
    if _NINETEEN_DIGITS.search(text, 0, 200):
        _drop_nineteenth_digits(np.frombuffer(flat, np.uint8))
    try:
        numbers = Parser().parse(flat)
        assert isinstance(numbers, Array)
        values = np.frombuffer(numbers.as_buffer(of_type="d")).reshape(-1, width + 1)
    except (ValueError, TypeError, RuntimeError):
        return None
    return values[:, :-1] if (values[:, -1] == _ROW_END).all() else None


def _comma_after_each_word(codes: NDArray[np.uint8]) -> None:
    blank = (codes == ord(" ")) | (codes == ord("\t"))
    codes[1:][np.flatnonzero(blank[1:] > blank[:-1])] = ord(",")


def _drop_nineteenth_digits(codes: NDArray[np.uint8]) -> None:
    """Turn 1.234567890123456789e+05 into 1.23456789012345678e+005.

    ``numpy.savetxt`` writes one digit more than simdjson's fast path takes. Since 17 digits
    identify a float, a number that was one comes back exactly.
    """
    # After these steps an entry says whether 2, 4, 8, 16 and then 18 digits in a row start there.
    run = codes - np.uint8(ord("0")) < 10
    for step in (1, 2, 4, 8, 2):
        run = run[:-step] & run[step:]
    count = len(codes) - 21
    leading, point, letter, sign = (codes[at : at + count] for at in (0, 1, 20, 21))
    found = run[2 : 2 + count] & (point == ord(".")) & (leading > ord("0")) & (letter == ord("e"))
    found &= (sign == ord("+")) | (sign == ord("-"))
    last = np.flatnonzero(found) + 19
    last = last[codes[last + 3] - np.uint8(ord("0")) < 10]  # an exponent that is cut off stays bad
    codes[last], codes[last + 1], codes[last + 2] = ord("e"), codes[last + 2], ord("0")
