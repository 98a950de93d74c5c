"""Check arguments that several calls share: a start with its bounds, counts, and lists."""

import numbers
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import numpy as np

from talweg.arrays import Floats
from talweg.errors import InputError, unknown_name

# A choice: below any quantity in SI units. A start such as 1e-100 stands for "just above zero".
_AS_GOOD_AS_ZERO = 1e-45


class SearchBox(NamedTuple):
    start: Floats
    lower: Floats
    upper: Floats
    typical: Floats
    """The size of each variable: that of its start, or else 1, and at most its range."""


def region(x0: Any, bounds: Any) -> SearchBox:
    """A start outside the bounds is moved onto them, and a missing one is their centre."""
    start = None if x0 is None else _vector(x0)
    if bounds is None:
        if start is None:
            raise InputError(
                "x0: give a start, or give finite bounds for every variable to search between."
            )
        upper = np.full(start.size, np.inf)
        return SearchBox(start, -upper, upper, _sizes(start))
    lower, upper = _box(bounds)
    width = upper - lower
    if start is None:
        if not np.isfinite(width).all():
            raise InputError(
                f"bounds: variable {np.flatnonzero(~np.isfinite(width))[0]} has an open side and "
                "there is no x0. Give a start, or finite bounds for every variable."
            )
        return SearchBox(lower + 0.5 * width, lower, upper, np.where(width > 0, 0.1 * width, 1.0))
    if start.size != lower.size:
        raise InputError(
            f"bounds: there are {lower.size} pairs for {start.size} variables. Give one "
            "(low, high) for each, with None for an open side."
        )
    start = np.clip(start, lower, upper)
    typical = np.minimum(_sizes(start), np.where(width > 0, width, np.inf))
    return SearchBox(start, lower, upper, typical)


def _sizes(start: Floats) -> Floats:
    sizes = np.abs(start)
    sizes[sizes < _AS_GOOD_AS_ZERO] = 1.0
    return sizes


def count(value: Any, name: str, least: int) -> int:
    """An argument that must be a whole number; 1e4 will do."""
    if isinstance(value, numbers.Real) and least <= float(value) < 2**62 and not float(value) % 1:
        return int(float(value))
    raise InputError(f"{name}: give a whole number from {least} up, not {value!r}.")


def listed(given: Any) -> list[Any]:
    """The items of an argument that takes one or several. A text is one."""
    given = given.tolist() if isinstance(given, np.ndarray) else given
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def chosen_names(
    names: Any, known: Collection[str], place: str, kind: str = "parameter"
) -> list[str]:
    """One name or several as a list without repeats. Each must be among the ``known``."""
    chosen = listed(names)
    for name in chosen:
        if not isinstance(name, str) or name not in known:
            raise unknown_name(name, known, kind, place)
    return list(dict.fromkeys(chosen))


def _vector(x0: Any) -> Floats:
    try:
        given = np.asarray(x0)
        start = np.array(given, dtype=float, ndmin=1) if given.dtype.kind in "biufO" else None
    except TypeError, ValueError:
        start = None
    if start is None:
        raise InputError(f"x0: give a list of real numbers, not {x0!r:.60}.")
    if start.ndim != 1 or not start.size:
        raise InputError(f"x0: it has shape {start.shape}. Give one number for each variable.")
    if not np.isfinite(start).all():
        position = np.flatnonzero(~np.isfinite(start))[0]
        raise InputError(f"x0: element {position} is {start[position]}. Give a finite start.")
    return start


def _box(bounds: Any) -> tuple[Floats, Floats]:
    try:
        if hasattr(bounds, "lb"):  # SciPy's Bounds
            bounds = zip(*np.broadcast_arrays(bounds.lb, bounds.ub), strict=True)
        pairs = [
            (-np.inf if low is None else float(low), np.inf if high is None else float(high))
            for low, high in ((None, None) if pair is None else pair for pair in bounds)
        ]
    except TypeError, ValueError:
        pairs = []
    if not pairs:
        raise InputError(
            "bounds: give a list with one pair for each variable, such as [(0, 1), (0, None)]."
        )
    for position, (low, high) in enumerate(pairs):
        if not (low <= high and low < np.inf and high > -np.inf):
            raise InputError(
                f"bounds: pair {position} is ({low}, {high}), which holds no number. "
                "Give (low, high) with low <= high."
            )
    lower, upper = np.array(pairs).T.copy()
    return lower, upper
