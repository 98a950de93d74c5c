"""What the numbers of a variable count: a unit of Pint or Astropy, days or seconds.

Neither library is imported unless the user has; their quantities are known by their attributes.
"""

import datetime as dt
import math
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
lazy from astropy import units as astropy_units  # type: ignore[import-untyped]

from talweg.arrays import Floats
from talweg.errors import InputError

SECONDS_IN_DAY = 86_400
_SECOND, _DAY = np.timedelta64(1, "s"), np.timedelta64(1, "D")
_KINDS = {dt.date: "dates", dt.timedelta: "durations", dt.time: "times of day"}


class Scale(NamedTuple):
    """How values that are more than numbers become numbers."""

    kind: str
    """``"quantities"``, ``"dates"``, ``"durations"`` or ``"times of day"``."""
    unit: Any = None
    origin: Any = None
    """The earliest date, which is in UTC if ``is_zoned``."""
    is_zoned: bool = False

    @classmethod
    def of(cls, values: Any) -> Scale | None:
        """None for plain numbers."""
        first = first_of(values)
        if (kind := _time_kind(first)) == "dates":
            stamps = _stamps(values)
            known = stamps[~np.isnat(stamps) & ~np.ma.getmask(values)]
            origin = known.min() if known.size else np.datetime64("NaT", "us")
            return cls(kind, None, origin, _is_zoned(first))
        if kind:
            return cls(kind)
        unit = unit_of(values) if unit_of(first) is None else unit_of(first)
        return None if unit is None else cls("quantities", unit)

    @property
    def symbol(self) -> str:
        if self.unit is None:
            return "d" if self.kind == "dates" else "s"
        return f"{self.unit:unicode}" if _is_astropy(self.unit) else f"{self.unit:~P}"

    @property
    def meaning(self) -> str:
        """The end of a sentence that begins with the variable's name."""
        if self.kind == "dates":
            day, _, time = str(self.origin.astype("M8[us]")).removesuffix(".000000").partition("T")
            since = day if time == "00:00:00" else f"{day} {time}"
            return f"counts days since {since}{' UTC' * self.is_zoned}"
        if self.unit is None:
            return "counts seconds" + " since midnight" * (self.kind == "times of day")
        return f"is in {self.symbol}" if self.symbol else "has no unit"

    @property
    def caption(self) -> str:
        """What the label of an axis has in brackets."""
        return self.meaning.removeprefix("counts ") if self.kind == "dates" else self.symbol

    def clashes_with(self, other: Scale) -> bool:
        """Whether both measure the same thing, by other numbers."""
        if self.kind == "dates" or other.kind == "dates":
            return self.kind == other.kind and self.origin != other.origin
        ours, theirs = sorted((self, other), key=lambda each: each.unit is None)
        if ours.unit is None:
            return False
        one = (
            1.0 * ours.unit
            if _is_astropy(ours.unit)
            else ours.unit._REGISTRY.Quantity(1.0, ours.unit)
        )
        with suppress(InputError):
            return not math.isclose(theirs.numbers(one, ""), 1.0)
        return False

    def numbers(self, values: Any, name: str) -> Any:
        """Values on this scale, with their mask and labels. Plain numbers are on it already."""
        if (own := Scale.of(values)) is None:
            return values
        if own.unit is not None and self.kind != "dates":
            return self._converted(values, name, is_difference=False)
        if self.unit is not None or (own.kind == "dates") != (self.kind == "dates"):
            raise self._mismatch(name, own)
        if own.is_zoned != self.is_zoned:
            raise InputError(f"{name}: give a time zone with all dates or with none.")
        if own.kind == "dates":
            return _like(values, (_stamps(values) - self.origin) / _DAY)
        return _like(values, _seconds(values, name))

    def difference(self, values: Any, name: str) -> Any:
        """As `numbers`, for an uncertainty: 1 K is then 1 °C, and that of a date is a duration."""
        if (own := Scale.of(values)) is None:
            return values
        if own.unit is not None:
            return self._converted(values, name, is_difference=True)
        if own.kind != "durations" or self.unit is not None:
            raise self._mismatch(name, own)
        return _like(values, _seconds(values, name) / self._seconds_in_step)

    @property
    def _seconds_in_step(self) -> int:
        return SECONDS_IN_DAY if self.kind == "dates" else 1

    def _converted(self, values: Any, name: str, is_difference: bool) -> Any:
        if (unit := unit_of(values)) is None:  # a list of single quantities
            if any(unit_of(each) is None for each in values):
                raise InputError(f"{name}: only some of its values have a unit. Give one to all.")
            return np.array([self._converted(each, name, is_difference) for each in values])
        target = ("day" if self.kind == "dates" else "s") if self.unit is None else self.unit
        numbers = values.value if _is_astropy(unit) else values.magnitude
        try:
            if not isinstance(target, str) and _is_astropy(unit) != _is_astropy(target):
                raise TypeError
            if not isinstance(target, str) and unit == target:
                return numbers
            if is_difference:
                return numbers * _ratio_of_steps(values, unit, target)
            if _is_astropy(unit):
                return unit.to(target, numbers, astropy_units.temperature())
            return values.m_as(target)
        except TypeError, ValueError:
            raise self._mismatch(name, Scale("quantities", unit)) from None

    def _mismatch(self, name: str, own: Scale) -> InputError:
        ours, theirs = (
            f"holds {each.kind}" if each.unit is None else each.meaning for each in (self, own)
        )
        return InputError(
            f"{name} {theirs}, which does not convert to what it belongs with: that {ours}. Give "
            "both in units of one kind and of one library."
        )


def _ratio_of_steps(values: Any, unit: Any, target: Any) -> float:
    """One step of a unit in steps of another, where either may have a zero point of its own."""
    if not _is_astropy(unit):
        steps = (type(values)(1.0, u) - type(values)(0.0, u) for u in (unit, target))
        return float((next(steps) / next(steps)).m_as(""))
    ends = (getattr(each, "function_unit", each) for each in (unit, target))  # mag(AB) is mag
    return float(np.diff(next(ends).to(next(ends), [0.0, 1.0], astropy_units.temperature()))[0])


def _is_astropy(item: Any) -> bool:
    return type(item).__module__.startswith("astropy")


def unit_of(values: Any) -> Any:
    """That of a quantity or of a column of an Astropy table, or None."""
    if _is_astropy(values):
        return getattr(values, "unit", None)
    return values.units if hasattr(type(values), "m_as") else None


def first_of(values: Any) -> Any:
    """The first object in nested lists or in an array of objects; any other argument itself."""
    while isinstance(values, list | tuple) and values:
        values = values[0]
    if getattr(getattr(values, "dtype", None), "kind", "") == "O" and unit_of(values) is None:
        return next((each for each in np.asarray(values).flat if each is not None), None)
    return values


def _time_kind(first: Any) -> str | None:
    if _is_astropy(first) and hasattr(type(first), "jd1"):
        return "dates" if hasattr(type(first), "sidereal_time") else "durations"
    code = getattr(getattr(first, "dtype", None), "kind", "")
    by_type = (kind for each, kind in _KINDS.items() if isinstance(first, each))
    return {"M": "dates", "m": "durations"}.get(code) or next(by_type, None)


def _is_zoned(first: Any) -> bool:
    zone = getattr(first, "tzinfo", None) or getattr(getattr(first, "dtype", None), "tz", None)
    return zone is not None or _is_astropy(first)


def _stamps(values: Any) -> Any:
    """As datetime64, in UTC if they have a zone."""
    if _is_astropy(values):
        return np.asarray(values.utc.datetime64)
    if getattr(getattr(values, "dtype", None), "tz", None):
        values = values.to_numpy("M8[ns]")  # of pandas, in UTC
    if (array := np.asarray(values)).dtype.kind == "M":
        return array if np.datetime_data(array.dtype)[0] == "ns" else array.astype("M8[us]")
    known = [each for each in array.flat if each is not None and each == each]
    if not all(isinstance(each, dt.date | np.datetime64) for each in known):
        raise InputError("Some values are dates and others are not. Convert or drop those.")
    if len(set(map(_is_zoned, known))) > 1:
        raise InputError("Some dates have a time zone and others have none. Give one to all.")

    def stamp(each: Any) -> Any:
        if each is None or each != each:
            return None
        return each.astimezone(dt.UTC).replace(tzinfo=None) if _is_zoned(each) else each

    return np.array(list(map(stamp, array.flat)), "M8[us]").reshape(array.shape)


def _seconds(values: Any, name: str) -> Floats:
    if _is_astropy(values):
        return np.asarray(values.sec)
    array = np.asarray(values)
    try:
        if not isinstance(first_of(values), dt.time):
            return np.asarray(
                (array if array.dtype.kind == "m" else array.astype("m8[us]")) / _SECOND
            )
        seconds = [
            t.hour * 3600 + t.minute * 60 + t.second + t.microsecond / 1e6 for t in array.flat
        ]
    except AttributeError, TypeError, ValueError:
        raise InputError(
            f"{name} cannot be counted in seconds. Give durations of a fixed length, or times of "
            "day, and nothing else."
        ) from None
    return past_midnight(np.array(seconds)).reshape(array.shape)


def past_midnight(seconds: Floats) -> Floats:
    """Times of day that go on into the next day, if they fall back only by more than 12 hours."""
    known = ~np.isnan(seconds)
    steps = np.diff(seconds[known], prepend=0.0)
    if (steps[steps < 0] > -SECONDS_IN_DAY / 2).any():
        return seconds
    found = seconds.copy()
    found[known] += SECONDS_IN_DAY * np.cumsum(steps < 0)
    return found


def _like(values: Any, numbers: Any) -> Any:
    """Numbers with the labels or the mask of the values that they stand for."""
    if hasattr(values, "iloc"):
        return type(values)(numbers, index=values.index, name=values.name)
    return np.ma.array(numbers, mask=values.mask) if np.ma.is_masked(values) else numbers
