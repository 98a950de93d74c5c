"""Read a column of dates, times of day or durations.

dateutil reads each cell. Left to itself it would swap day and month in any one cell that needs
it, so a date in digits is put in one order for the whole column first.
"""

import datetime as dt
import re
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
lazy from dateutil import parser  # type: ignore[import-untyped]

from talweg.data.scales import SECONDS_IN_DAY, past_midnight
from talweg.errors import InputError
from talweg.files.wording import option, quoted

ORDERS, CLOCKS = ("dmy", "mdy", "ymd"), ("hh:mm", "mm:ss")

_IN_DIGITS = re.compile(r"(\d{4}|\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d?)\.?(?:[ T_,]+(.+))?")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# A month's name needs a year beside it, and a month in digits one of four digits.
_OTHER_DATE = re.compile(
    rf"(?=.*\b{_MONTH}\b)(?=.*(?:(?<![\d:+])\d{{4}}|\d\d?\W{_MONTH}\W\d\d\b)).{{8,60}}"
    r"|\d{4}[-/](?:0[1-9]|1[0-2])|\d\d?/\d{4}|\d{8}T\d{4}.{0,20}",
    re.IGNORECASE,
)
_CLOCK = re.compile(
    r"(-)?(?:(\d{1,6}) days?,? )?(\d{1,6}):([0-5]\d)(?::([0-5]\d))?([.,]\d+)? ?(?:([ap])\.?m\.?)?",
    re.IGNORECASE,
)
_PIVOT = 69  # as in POSIX: a year of two digits lies from 1969 to 2068

Cells = Mapping[int, str]
"""By the number of their line. Empty ones are left out."""


class Times(NamedTuple):
    """A value for each cell as datetime64 or timedelta64, and what a report should say of them."""

    values: Any
    remark: str = ""


def kind_of(cell: str) -> str | None:
    """``"date"`` or ``"time"``, if a cell has the form of one."""
    found = _IN_DIGITS.fullmatch(cell)
    if (found and max(len(found[1]), len(found[4])) > 1) or _OTHER_DATE.fullmatch(cell):
        return "date"
    return "time" if _CLOCK.fullmatch(cell) else None


def read_dates(cells: Cells, order: str | None) -> Times:
    """Dates that all have a zone are taken to UTC."""
    readings, failures = {}, []
    for each in (order,) if order in ORDERS else ORDERS:
        try:
            readings[each] = _in_order(cells, each, is_given=each == order)
        except _CellError as failure:
            failures.append(failure.args)
    if not readings:
        line, cause = max(failures)
        raise InputError(f"line {line}: {quoted(cells[line])} {cause}. Correct it, or empty it.")
    (name, (stamps, zones)), *others = readings.items()
    for other, (rivals, _) in others:
        for line, ours, theirs in zip(cells, stamps, rivals, strict=True):
            if ours != theirs:
                raise InputError(
                    f"line {line}: {quoted(cells[line])} could be {ours.day} {ours:%B %Y} or "
                    f"{theirs.day} {theirs:%B %Y}. Pass {option('dates', name)} for the first, or "
                    f"{option('dates', other)} for the second."
                )
    if len(zones) > 1:
        line = sorted(zones.values())[1]
        raise InputError(
            f"line {line}: the time zone of {quoted(cells[line])} cannot be compared with that of "
            "the lines before. Give each an offset such as +01:00, or none a zone."
        )
    return Times(np.array(stamps, "M8[us]"), "is taken to UTC" * ("UTC" in zones))


class _CellError(Exception):
    """Holds a line, and what is wrong with its cell."""


def _in_order(cells: Cells, order: str, is_given: bool) -> tuple[list[Any], dict[str | None, int]]:
    """The dates, and the first line with each kind of zone."""
    stamps, zones = [], dict[str | None, int]()
    parse = cache(_parsed)  # times of day come again
    for line, cell in cells.items():
        try:
            if found := _IN_DIGITS.fullmatch(cell):
                day = _day(found, order, is_given)
                time, zone = parse(f"2000-01-01 {found[5] or '00:00'}", False)
                stamp = time + (day - dt.date(2000, 1, 1))
            elif _OTHER_DATE.fullmatch(cell):
                stamp, zone = parse(cell, is_given and order == "ymd")
            else:
                raise _CellError(line, "is no date, unlike the other cells of its column")
        except ValueError, OverflowError:
            cause = f"in the order {order}" if is_given else "in the order of those before it"
            raise _CellError(line, f"is no date {cause}") from None
        stamps.append(stamp)
        zones.setdefault(zone, line)
    return stamps, zones


def _day(found: re.Match[str], order: str, is_given: bool) -> dt.date:
    order = "ymd" if len(found[1]) == 4 else order
    fields = dict(zip(order, found.group(1, 3, 4), strict=True))
    year = int(fields["y"])
    # Where points part the fields, a year of two digits does not come first.
    if len(fields["y"]) == 1 or (
        len(found[1]) < 4 and order == "ymd" and found[2] == "." and not is_given
    ):
        raise ValueError
    if len(fields["y"]) == 2:
        year += 1900 if year >= _PIVOT else 2000
    return dt.date(year, int(fields["m"]), int(fields["d"]))


def _parsed(text: str, is_year_first: bool) -> tuple[dt.datetime, str | None]:
    """Without a zone; and ``"UTC"`` if it was taken there, or else the name of an unknown zone."""
    names: list[str | None] = [None]

    def offset_of(name: str | None, offset: int | None) -> int | None:
        names.append(name)
        return offset

    try:
        stamp = dt.datetime.fromisoformat(text)  # many times as quick
    except ValueError:
        first = dt.datetime(2000, 1, 1)
        stamp = parser.parse(text, default=first, tzinfos=offset_of, yearfirst=is_year_first)
    if stamp.tzinfo is None:
        return stamp, names[-1]
    return stamp.astimezone(dt.UTC).replace(tzinfo=None), "UTC"


def read_times(cells: Cells, clock: str | None, heading: str) -> Times:
    """Times of day and durations alike. ``clock`` says what two fields are."""
    matches = {line: _CLOCK.fullmatch(cell) for line, cell in cells.items()}
    found = {line: match for line, match in matches.items() if match}
    if strays := [line for line in matches if line not in found]:
        raise InputError(
            f"line {strays[0]}: {quoted(cells[strays[0]])} is no time, unlike the other cells of "
            "its column. Correct it, or empty it."
        )
    pairs = {line: each for line, each in found.items() if not (each[2] or each[5] or each[7])}
    remarks = []
    if pairs and clock not in CLOCKS:
        clock = _clock(pairs, heading, is_mixed=len(pairs) < len(found))
        remarks.append(f"is read as {clock}")
    seconds = np.array(
        [_seconds(each, line in pairs and clock == "mm:ss") for line, each in found.items()]
    )
    if seconds.min() >= 0 and seconds.max() < SECONDS_IN_DAY:
        seconds, before = past_midnight(seconds), seconds
        remarks += ["goes on past midnight"] * bool((seconds != before).any())
    return Times(np.rint(seconds * 1e6).astype("m8[us]"), " and ".join(remarks))


def _clock(pairs: Mapping[int, re.Match[str]], heading: str, is_mixed: bool) -> str:
    """What the heading says; or hours and minutes, unless a stopwatch could have shown them."""
    if re.search(r"h+:m+(?!m*:s)", heading, re.IGNORECASE):
        return "hh:mm"
    if re.search(r"m(in)?:s", heading, re.IGNORECASE) or any(each[6] for each in pairs.values()):
        return "mm:ss"
    if not is_mixed and all(0 < int(each[3]) < 24 for each in pairs.values()):
        return "hh:mm"
    line, last = max(pairs.items())
    raise InputError(
        f"line {line}: {quoted(last[0])} could be hours and minutes, or minutes and seconds. Pass "
        f"{option('dates', 'hh:mm')} for the first, or {option('dates', 'mm:ss')} for the second."
    )


def _seconds(match: re.Match[str], lacks_hours: bool) -> float:
    sign, days, first, second, third, fraction, half = match.groups()
    hours, minutes, seconds = map(
        int, (0, first, second) if lacks_hours else (first, second, third or 0)
    )
    if half:
        hours = hours % 12 + 12 * (half.lower() == "p")
    rest = float(f"0.{fraction[1:]}") * (1 if third or lacks_hours else 60) if fraction else 0.0
    clock = 3600 * hours + 60 * minutes + seconds + rest
    # As Python writes it, the sign belongs to the days if there are any.
    return (
        clock + SECONDS_IN_DAY * int(f"{sign or ''}{days}") if days else -clock if sign else clock
    )
