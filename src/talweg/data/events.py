"""Single events along one axis."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from talweg.arrays import Flags, Floats
from talweg.data import inputs
from talweg.data.histogram import Histogram
from talweg.errors import InputError


@dataclass(frozen=True)
class EventList:
    """The events that lie between two ``edges``, which may be infinite."""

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

    def with_events(self, x: Floats, weights: Floats | None) -> EventList:
        """With other events, unchecked, that follow a like shape and so keep the seeds."""
        total = float(len(x) if weights is None else weights.sum())
        return replace(
            self, x=x, total=total, weights=weights, left_out=0, given_seeds=self.seeds, kept=None
        )

    def binned(self, edges: Floats) -> Histogram:
        def sums(weights: Floats | None) -> Floats:
            return inputs.frozen(1.0 * np.histogram(self.x, edges, weights=weights)[0])

        variances = None if self.weights is None else sums(self.weights**2)
        return Histogram.of(inputs.frozen(edges), sums(self.weights), variances, None, self.label)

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


def read_events(events: Any, edges: Floats, weights: Any, may_be_empty: bool) -> EventList:
    """Check the events, and copy those that are in range and not masked."""
    # Many events are copied only once it is known which of them stay.
    is_plain = type(events) is np.ndarray and events.dtype == float
    x = events if is_plain else inputs.as_array(events, "events")
    if x.ndim > 1 and x.size not in x.shape:
        raise InputError(f"events has the shape {x.shape}. Give one number for each event.")
    index = inputs.check_labels({"events": events, "weights": weights})
    hidden = inputs.hidden_points([events, weights], x.shape)
    if weights is not None:
        weights = inputs.as_array(weights, "weights").reshape(-1)
        if weights.size != x.size:
            raise InputError(
                f"There are {weights.size} weights for {x.size} events. Give one for each."
            )
        inputs.require_finite(weights.reshape(x.shape), "weights", hidden)
    given, (low, high) = x.size - (0 if hidden is None else int(hidden.sum())), edges
    kept = None
    if hidden is not None or not x.size or not low < x.min() <= x.max() < high:
        inputs.require_finite(x, "events", hidden)
        kept = ((x >= low) & (x <= high) & (True if hidden is None else ~hidden)).reshape(-1)
        if not kept.any() and not may_be_empty:
            lie = f"They lie between {x.min():g} and {x.max():g}" if x.size else ""
            raise InputError(
                f"No event lies in the range {low:g} to {high:g}. "
                f"{lie or 'There are none at all'}: check the range and its unit. For a limit on "
                'a yield, give a mapping such as {"signal": shape}.'
            )
        x = x.reshape(-1)[kept]
        weights = None if weights is None or not len(x) else inputs.frozen(weights[kept])
    x = inputs.frozen(x.flatten() if x is events else x.reshape(-1))
    total = float(len(x) if weights is None else weights.sum())
    if total <= 0 and len(x):
        raise InputError(f"The weights in range add up to {total:g}. Their sum must be positive.")
    label = inputs.label_of(events, "x")
    return EventList(edges, x, total, weights, given - len(x), label, None, kept, index)


def read_range(ends: Any) -> Floats:
    try:
        low, high = ends
    except TypeError, ValueError:
        raise InputError(
            f"range must be a pair (low, high), not {ends!r}. An end may be np.inf."
        ) from None
    low = -np.inf if low is None else inputs.as_number(low, "range[0]", finite=False)
    high = np.inf if high is None else inputs.as_number(high, "range[1]", finite=False)
    if not low < high:
        raise InputError(f"range is ({low:g}, {high:g}), but it must rise. Give (low, high).")
    return inputs.frozen([low, high])
