"""Single events of one observable or several."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from talweg.arrays import Flags, Floats
from talweg.data import inputs
from talweg.data.histogram import Histogram
from talweg.data.histogram_axes import (
    Axis,
    Columns,
    Strata,
    Windows,
    levels_of,
    read_windows,
    require_names,
    within,
)
from talweg.errors import InputError, unknown_name


@dataclass(frozen=True)
class EventList:
    """The events that lie between two ``edges``, which may be infinite.

    With several observables, ``edges`` and ``x`` are those of the first.
    """

    edges: Floats
    x: Floats
    total: float
    """Their number, or the sum of their weights."""
    weights: Floats | None = None
    left_out: int = 0
    """The number of events outside the edges."""
    label: str = "x"
    given_seeds: Floats | None = None
    kept: Flags | None = None
    """Which of the events that were given these are, if not all."""
    index: Any = None
    """What `inputs.check_labels` returned."""
    gaps: Windows = ()
    """Between the windows of its range."""
    name: str = "x"
    others: tuple[EventList, ...] = ()
    """The further observables."""
    given: Columns = field(default_factory=dict)
    """The variables on which the density is conditional."""
    levels: Columns = field(default_factory=dict)
    """Their `levels_of`, which also serve any events that are drawn or picked from these."""

    @property
    def is_joint(self) -> bool:
        """Whether its shapes take several variables."""
        return bool(self.others or self.given)

    @property
    def observables(self) -> tuple[EventList, ...]:
        return self, *self.others

    @property
    def windows(self) -> Windows:
        ends = [self.edges.item(0), *(end for gap in self.gaps for end in gap), self.edges.item(1)]
        return tuple(zip(ends[::2], ends[1::2], strict=True))

    @property
    def axes(self) -> tuple[Axis, ...]:
        return tuple(
            Axis(each.name, np.ravel(each.windows), each.windows, each.seeds, each.label)
            for each in self.observables
        )

    @property
    def columns(self) -> dict[str, Floats]:
        return {**{each.name: each.x for each in self.observables}, **self.given}

    @property
    def keys(self) -> dict[str, str]:
        """For each of the `columns`, its name among the arrays of a data set."""
        return {name: "events" if name == self.name else f"events {name}" for name in self.columns}

    @property
    def variables(self) -> Any:
        """The events in the form that shapes take."""
        return self.columns if self.is_joint else self.x

    def with_events(self, columns: Columns, weights: Floats | None) -> EventList:
        """With other events, unchecked, that follow a like shape and so keep the seeds."""
        x = columns[self.name]
        return replace(
            self,
            x=x,
            total=float(len(x) if weights is None else weights.sum()),
            weights=weights,
            left_out=0,
            given_seeds=self.seeds,
            kept=None,
            others=tuple(each.with_events(columns, None) for each in self.others),
            given={name: columns[name] for name in self.given},
        )

    def reseeded(self) -> EventList:
        """With seeds among its own events."""
        return replace(self, given_seeds=None, others=tuple(map(EventList.reseeded, self.others)))

    def seeded_like(self, other: EventList) -> EventList:
        others = tuple(map(EventList.seeded_like, self.others, other.others))
        return replace(self, given_seeds=other.seeds, others=others)

    def strata(self, count: int) -> Strata | None:
        return Strata.of(self.given, self.weights, count) if self.given and len(self.x) else None

    def binned(self, *edges: Floats, strata: int = 1) -> Histogram:
        """Counted between the edges along each observable, and in about so many strata."""
        if not (self.is_joint or self.gaps):
            bins = Histogram(inputs.frozen(edges[0]), self.x[:0], 0.0, label=self.label)
            return bins.filled(*self._sums(lambda w: np.histogram(self.x, edges[0], weights=w)[0]))
        axes = [axis.binned(own) for axis, own in zip(self.axes, edges, strict=True)]
        bins = Histogram.along(axes, self.strata(strata))
        rows = bins.numbers(self.columns)
        return bins.filled(*self._sums(lambda w: np.bincount(rows, w, len(bins.counts))))

    def _sums(self, count: Any) -> tuple[Floats, Floats | None]:
        variances = None if self.weights is None else inputs.frozen(count(self.weights**2))
        return inputs.frozen(1.0 * count(self.weights)), variances

    @cached_property
    def seeds(self) -> Floats:
        """Where quadrature panels begin: quantiles, which crowd in a narrow peak, and a grid."""
        if self.given_seeds is not None:
            return self.given_seeds
        low, high = self.edges
        events = self.x if len(self.x) else np.clip([-1.0, 1.0], low, high)
        sample = np.sort(events[:: len(events) // 1024 + 1])
        low, high = low if low > -np.inf else events.min(), high if high < np.inf else events.max()
        quantiles = sample[(np.arange(1, 32, 2) * len(sample)) >> 5]
        return np.concatenate([quantiles, low + (high - low) / 16 * np.arange(17)])


def column_names(events: Any) -> list[Any] | None:
    """Those of a mapping, a data frame or a record array. None for anything else."""
    if type(events) is np.ndarray or isinstance(events, np.recarray):
        return events.dtype.names and list(events.dtype.names)
    if isinstance(events, Mapping):
        return list(events)
    for kind in ("column_names", "colnames", "columns", "fields"):
        if names := list(getattr(events, kind, ())):
            return names
    return None


def read_events(
    events: Any, ranges: Any, weights: Any, given: Any, may_be_empty: bool
) -> EventList:
    """Check the events, and copy those that are in range and not masked."""
    windows, columns, weights = _read_columns(events, ranges, weights, given)
    is_named = isinstance(ranges, Mapping)
    places = {name: f"events[{name!r}]" if is_named else "events" for name in columns}
    index = inputs.check_labels({places[n]: c for n, c in columns.items()} | {"weights": weights})
    arrays = {name: _one_for_each(column, places[name]) for name, column in columns.items()}
    first = next(iter(arrays.values()))
    for name, each in arrays.items():
        if each.shape != first.shape:
            raise InputError(
                f"{places[name]} has {each.size} values and {next(iter(places.values()))} "
                f"{first.size}. Give one of each for each event."
            )
    hidden = inputs.hidden_points([*columns.values(), weights], first.shape)
    if weights is not None:
        weights = inputs.as_array(weights, "weights").reshape(-1)
        if weights.size != first.size:
            raise InputError(
                f"There are {weights.size} weights for {first.size} events. Give one for each."
            )
        inputs.require_finite(weights.reshape(first.shape), "weights", hidden)
    kept = None if hidden is None else ~hidden.reshape(-1)
    for name, x in arrays.items():
        (low, high), *more = own = windows.get(name, ((-np.inf, np.inf),))
        if hidden is not None or more or not x.size or not low < x.min() <= x.max() < high:
            inputs.require_finite(x, places[name], hidden)
            kept = within(x.reshape(-1), own) & (True if kept is None else kept)
            if not (kept.any() or (may_be_empty and not given)):
                raise _none_in_range(x, own, f" of {name}" * is_named)
    for name, x in arrays.items():  # many events are copied only once it is known which stay
        own_x = x.flatten() if kept is None and x is columns[name] else x.reshape(-1)
        arrays[name] = inputs.frozen(own_x if kept is None else own_x[kept])
    count = len(next(iter(arrays.values())))
    if weights is not None and kept is not None:
        weights = inputs.frozen(weights[kept]) if count else None
    total = float(count if weights is None else weights.sum())
    if total <= 0 and count:
        raise InputError(f"The weights in range add up to {total:g}. Their sum must be positive.")
    left_out = first.size - count - (0 if hidden is None else int(hidden.sum()))
    lists = [
        EventList(
            inputs.frozen([own[0][0], own[-1][1]]),
            arrays.pop(name),
            total,
            weights,
            left_out,
            name if is_named else inputs.label_of(columns[name], "x"),
            None,
            kept,
            index,
            tuple([(below[1], above[0]) for below, above in pairwise(own)]),
            name,
        )
        for name, own in windows.items()
    ]
    if len(columns) == 1:
        return lists[0]
    levels = {name: levels_of(values) for name, values in arrays.items()}
    return replace(lists[0], others=tuple(lists[1:]), given=arrays, levels=levels)


def _read_columns(
    events: Any, ranges: Any, weights: Any, given: str | Sequence[str]
) -> tuple[dict[str, Windows], dict[str, Any], Any]:
    """The windows of each observable, the columns of those and of what is given, and weights."""
    known, given = column_names(events), [given] if isinstance(given, str) else list(given or ())
    if not isinstance(ranges, Mapping):
        if given or len(known or ()) > 1:
            example = next((name for name in known or () if name not in given), "m")
            raise InputError(
                "range must say which columns are the observables. Give events as a mapping or a "
                f"data frame, and the ends of each, as in range={{{example!r}: {ranges!r}}}."
            )
        return {"x": read_windows(ranges)}, {"x": events[known[0]] if known else events}, weights
    require_names(list(ranges), "range")
    windows = {name: read_windows(ends, f"range[{name!r}]") for name, ends in ranges.items()}
    if both := [name for name in given if name in ranges]:
        raise InputError(
            f"{both[0]} is both in range and given. Keep it in range if the shapes describe its "
            "distribution, and in given if they only depend on it."
        )
    wanted = [*ranges, *given]
    if known is None and len(wanted) == 1:
        return windows, {wanted[0]: events}, weights
    if known is None:
        raise InputError(
            f"events has no columns with names. Give a data frame, or a mapping with the keys "
            f"{', '.join(map(str, wanted))}."
        )
    for name in [*wanted, *[weights] * isinstance(weights, str)]:
        if name not in known:
            raise unknown_name(name, list(map(str, known)), "column", "events")
    weights = events[weights] if isinstance(weights, str) else weights
    return windows, {name: events[name] for name in wanted}, weights


def _one_for_each(events: Any, place: str) -> Floats:
    is_plain = type(events) is np.ndarray and events.dtype == float
    x: Floats = events if is_plain else inputs.as_array(events, place)
    if x.ndim > 1 and x.size not in x.shape:
        raise InputError(
            f"{place} has the shape {x.shape}. Give one number for each event, and several "
            'observables as a mapping such as {"m": ..., "t": ...}.'
        )
    return x


def _none_in_range(x: Floats, windows: Windows, of_name: str) -> InputError:
    lie = f"They lie between {x.min():g} and {x.max():g}" if x.size else "There are none at all"
    ends = " or ".join(f"{low:g} to {high:g}" for low, high in windows)
    return InputError(
        f"No event lies in the range {ends}{of_name}. {lie}: check the range and its unit. For a "
        'limit on a yield, give a mapping such as {"signal": shape}.'
    )
