"""Recognise a JCAMP-DX spectrum whose lines look like a table but are not its points."""

import re

from talweg.errors import InputError
from talweg.files.wording import quoted

_FIRST_LABEL = re.compile(rb"(?:\s*\$\$.*\n)*\s*##")
_DATA = re.compile(
    r"^ *##(?:XY ?DATA|XY ?POINTS|(?:PEAK|DATA) ?TABLE) *=.*\n(?:\s*\$\$.*\n)*\s*(.*)", re.I | re.M
)
_NUMBER = r"[-+]?[\d.]+(?:[eE][-+]\d+)?"
# x and y, and in a table of peaks perhaps a width.
_ONE_POINT = rf"{_NUMBER}[,\s]+{_NUMBER}(?:\s*,\s*{_NUMBER})?[;\s]*"
_FACTOR = re.compile(r"^ *##[XY]? ?FACTOR *=(?! *1(?:\.0*)?(?:E[-+]?0+)? *(?:\$|$)).*", re.I | re.M)


def refuse_packed_spectrum(content: bytes) -> None:
    """Only a file with one unscaled point in each line can be read as a table."""
    if not _FIRST_LABEL.match(content) or not (data := _DATA.search(text := content.decode())):
        return
    if not re.fullmatch(_ONE_POINT, data[1]):
        cause = f"several points in a line, as in {quoted(data[1])}"
    elif factor := _FACTOR.search(text):
        cause = f"numbers that are scaled by {quoted(factor[0])}"
    else:
        return
    raise InputError(
        f"it is a JCAMP-DX spectrum with {cause}, and no table. Export it as CSV or as two "
        "columns of text."
    )
