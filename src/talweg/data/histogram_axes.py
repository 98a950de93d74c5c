"""The axes of events and histograms: windows, bins, and strata of the variables that are given."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from talweg.arrays import Flags, Floats, Integers
from talweg.data import inputs
from talweg.errors import InputError

Windows = tuple[tuple[float, float], ...]
"""Pairs (low, high) in rising order, with a gap between each and the next."""

Columns = Mapping[str, Floats]

MOST_DIMENSIONS = 4
MOST_LEVELS = 12
"""A choice: a given variable with no more distinct values than this is a label."""


@dataclass(frozen=True)
class Axis:
    """One observable. Each end of its ``windows`` is among its ``edges``."""

    name: str
    edges: Floats
    windows: Windows
    """Where shapes are normalised."""
    seeds: Floats
    """Points among the data, at which quadrature panels begin."""
    label: str

    @property
    def inside(self) -> Flags:
        return bins_within(self.edges, self.windows)

    def numbers(self, x: Floats) -> Integers:
        """The bin of each x. The upper end of a window belongs to the bin below it."""
        bins = np.searchsorted(self.edges[1:-1], x, "right")
        return bins - ~self.inside[bins]

    def cut_at(self, edges: Any) -> Axis:
        """With bins between these edges and the ends of its windows."""
        return replace(self, edges=inputs.frozen(np.union1d(edges, self.windows)))

    def binned(self, edges: Floats) -> Axis:
        """As `cut_at`, but an edge gives way to the end of a window that would leave a sliver."""
        ends = np.ravel(self.windows)[1:-1]
        widths = np.diff(edges)
        distances = abs(edges[1:-1, None] - ends).min(axis=1, initial=np.inf)
        is_clear = distances >= 0.3 * np.minimum(widths[1:], widths[:-1])
        return self.cut_at(edges[np.r_[True, is_clear, True]])


def within(x: Floats, windows: Windows) -> Flags:
    inside = np.zeros(np.shape(x), bool)
    for low, high in windows:
        inside |= (x >= low) & (x <= high)
    return inside


def bins_within(edges: Floats, windows: Windows) -> Flags:
    low, high = np.transpose(windows)[:, :, None]
    return ((edges[:-1] >= low) & (edges[1:] <= high)).any(axis=0)  # type: ignore[no-any-return]


def finite_edges(edges: Floats) -> Floats:
    """The edges, with an infinite outer bin made as wide as the others are on average."""
    inner = edges[np.isfinite(edges)] if np.isfinite(edges).any() else np.zeros(1)
    width = float(np.ptp(inner)) / len(inner) or 1.0
    return np.clip(edges, inner[0] - width, inner[-1] + width)


def thinned(edges: Sequence[Floats], most: int) -> list[Floats]:
    """Some of the edges along each axis, so that there are about ``most`` bins in all or fewer."""
    kept = list(edges)
    for done, j in enumerate(np.argsort(list(map(len, edges)))):
        bins = len(edges[j]) - 1
        count = min(bins, max(round(most ** (1 / (len(edges) - done))), 1))
        kept[j], most = edges[j][np.arange(count + 1) * bins // count], most // count
    return kept


def outer(rows: Iterable[Any]) -> Any:
    """The products of one element from each row, flat and with the last row running fastest."""
    return math.prod(np.ix_(*(np.asarray(row, float) for row in rows))).ravel()  # type: ignore[union-attr]


def read_windows(given: Any, place: str = "range") -> Windows:
    """A pair (low, high), or several. Those that touch are joined."""
    is_nested = isinstance(given, list | tuple | np.ndarray) and len(given) and np.ndim(given[0])
    if not is_nested:
        return (_read_pair(given, place),)
    first, *others = sorted(_read_pair(pair, f"{place}[{j}]") for j, pair in enumerate(given))
    windows = [first]
    for low, high in others:
        begin, end = windows[-1]
        if low < end:
            raise InputError(
                f"{place}: the windows {begin:g} to {end:g} and {low:g} to {high:g} overlap, so "
                f"events would count twice. Join them as ({begin:g}, {max(end, high):g})."
            )
        windows[-1:] = [(begin, high)] if low == end else [(begin, end), (low, high)]
    return tuple(windows)


def _read_pair(ends: Any, place: str) -> tuple[float, float]:
    try:
        low, high = ends
    except TypeError, ValueError:
        raise InputError(
            f"{place} must be a pair (low, high), not {ends!r}. An end may be np.inf."
        ) from None
    low = -np.inf if low is None else inputs.as_number(low, f"{place}[0]", finite=False)
    high = np.inf if high is None else inputs.as_number(high, f"{place}[1]", finite=False)
    if not low < high:
        raise InputError(f"{place} is ({low:g}, {high:g}), but it must rise. Give (low, high).")
    return low, high


def require_names(names: Sequence[Any], place: str) -> None:
    """Refuse too many observables, none, or one that has no name."""
    if not names or not all(isinstance(name, str) for name in names):
        raise InputError(f'{place} must have the name of each observable as a key, as in "m".')
    if len(names) > MOST_DIMENSIONS:
        raise InputError(
            f"{place} has {len(names)} observables, and shapes are normalised in up to "
            f"{MOST_DIMENSIONS} dimensions. Leave some out, pass them as given, or fit those that "
            "are independent as a sum of costs."
        )


def levels_of(values: Floats) -> Floats:
    """The distinct values of a label, and of any other variable one quantile more than a label may
    have, from its least value to its greatest.
    """
    sample = np.unique(values[:: len(values) // 4096 + 1])
    if len(sample) <= MOST_LEVELS and len(sample := np.unique(values)) <= MOST_LEVELS:
        return sample
    inner = sample[np.linspace(0, len(sample) - 1, MOST_LEVELS + 1).astype(int)][1:-1]
    return np.concatenate([[values.min()], inner, [values.max()]])


@dataclass(frozen=True)
class Strata:
    """Groups of events with like values of the given variables, each standing at its mean."""

    cuts: Columns
    occupied: Integers
    """The cells between the ``cuts`` that hold events."""
    points: Columns
    shares: Floats

    @classmethod
    def of(cls, given: Columns, weights: Floats | None, count: int) -> Strata:
        """About ``count`` of them, but a label has one for each of its values."""
        parts, cuts = math.ceil(count ** (1 / len(given))), {}
        for name, values in given.items():
            levels, sample = levels_of(values), values[:: len(values) // 50_000 + 1]
            # Strata are thinner in the tails, where equal numbers of events would span the most.
            shares = np.sin(np.arange(1, parts) * np.pi / (2 * parts)) ** 2
            is_label = len(levels) <= MOST_LEVELS
            cuts[name] = levels[1:] if is_label else np.quantile(sample, shares)
        occupied, rows, sizes = np.unique(_cells(cuts, given), False, True, True)
        points = {}
        for name, values in given.items():
            # About a member, so that a label keeps its exact value.
            members = np.zeros(len(sizes))
            members[rows] = values
            points[name] = members + np.bincount(rows, values - members[rows]) / sizes
        totals = np.bincount(rows, weights)
        return cls(cuts, occupied, points, totals / totals.sum())

    def numbers(self, given: Columns) -> Integers:
        """The stratum of each event, for values like those that it was made of."""
        return np.searchsorted(self.occupied[:-1], _cells(self.cuts, given))


def _cells(cuts: Columns, given: Columns) -> Integers:
    places = [np.searchsorted(each, given[name], "right") for name, each in cuts.items()]
    return np.ravel_multi_index(places, [len(each) + 1 for each in cuts.values()])
