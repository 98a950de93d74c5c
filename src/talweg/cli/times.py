"""Values of flags that go with a column of dates or times."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import talweg as tw
from talweg.cli import values
from talweg.files import dates


def place(text: str, column: Any, flag: str) -> Any:
    """One x, of the kind that the column holds. For times, a number is so many seconds."""
    text, kind = text.strip(), column.dtype.kind
    if kind not in "mM":
        return values.number(text, flag)
    if kind == "m" and ":" not in text:
        return np.timedelta64(round(1e6 * values.number(text, flag)), "us")
    try:
        if kind == "m":
            return dates.read_times({1: text}, None, "").values[0]
        return dates.read_dates({1: text}, None).values[0]
    except tw.InputError:
        example = "2024-03-31T18:30 or 2024-03-31" if kind == "M" else "18:30:00, or in seconds"
        raise tw.InputError(
            f"{flag}: x holds dates or times. Write {text!r} as {example}."
        ) from None


def in_range(texts: Sequence[str], column: Any) -> Any:
    """The rows in any ``LOW..HIGH``. An end that is a day takes in all of that day."""
    kept = np.zeros(len(column), bool)
    for text in texts:
        ends = text.split(".." if ".." in text else ":")
        if len(ends) != 2:
            raise tw.InputError(f"--range: {text!r} is not a range. Write LOW..HIGH for times.")
        low, high = (place(end, column, "--range") if end.strip() else None for end in ends)
        is_day = column.dtype.kind == "M" and ":" not in ends[1]
        inside = column >= (column.min() if low is None else low)
        if high is not None:
            inside &= (column.astype("M8[D]") if is_day else column) <= high
        if not inside.any():
            first, last = (each.item() for each in (column.min(), column.max()))
            raise tw.InputError(
                f"--range: no row is in {text}. The file has x from {first} to {last}."
            )
        kept |= inside
    return kept
