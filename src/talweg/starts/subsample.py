"""Reduce many points or events to as many rows as a search can afford."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from talweg.arrays import Floats, Integers
from talweg.data.events import EventList
from talweg.data.inputs import frozen, map_variables
from talweg.models.scope import Call
from talweg.starts.residuals import gap_residuals, window_chi2

# Choices: the most bins for events, the most narrow lines that get finer rows, and the cuts round
# such a line in units of its width.
_MOST_BINS, _MOST_LINES, _AROUND = 160, 3, np.arange(-6, 7) / 3


@dataclass(frozen=True)
class Subsample:
    """Runs of neighbouring rows, each of which becomes one row."""

    order: Integers
    cuts: Integers
    picked: Integers | None = None
    """One row of each run, unless the runs are averaged."""

    @classmethod
    def averaging(cls, x: Floats, y: Floats, errors: Floats, most: int) -> Subsample:
        """Keeps weak features, and narrow ones by shorter runs there."""
        order = np.argsort(x, kind="stable")
        lines = _cuts_at_lines(y[order], errors[order], most)
        return cls(order, np.union1d(np.arange(most + 1) * len(x) // most, lines))

    @classmethod
    def picking(cls, x: Floats, most: int) -> Subsample:
        """Keeps fast oscillations, by taking one row of each run at random."""
        order, cuts = np.argsort(x, kind="stable"), np.arange(most + 1) * len(x) // most
        return cls(order, cuts, order[np.random.default_rng(0).integers(cuts[:-1], cuts[1:])])

    @property
    def sizes(self) -> Floats:
        """How many points each new row stands for."""
        return np.diff(self.cuts) * 1.0 if self.picked is None else np.ones(len(self.picked))

    def __call__(self, column: Floats) -> Floats:
        if self.picked is not None:
            return frozen(column[..., self.picked])
        return frozen(np.add.reduceat(column[self.order], self.cuts[:-1]) / self.sizes)


def _cuts_at_lines(y: Floats, errors: Floats, runs: int) -> Integers:
    """Indices round the strongest features of y that are no wider than two of so many runs.

    A peak within one run would show neither its place nor its width.
    """
    cuts = np.arange(runs + 1) * len(y) // runs
    means = np.pad(np.add.reduceat(y, cuts[:-1]) / np.diff(cuts), 1, mode="edge")
    baseline = np.median([means[:-2], means[1:-1], means[2:]], axis=0)
    residuals = (
        y - np.interp(np.arange(len(y)), (cuts[1:] + cuts[:-1] - 1) / 2, baseline)
    ) / errors
    residuals /= np.std(residuals) or 1.0
    found = [np.zeros(0)]
    for _ in range(_MOST_LINES):
        gain, first, width = max(
            (chi2.max(), stride * int(chi2.argmax()), width)
            for width, stride, chi2 in window_chi2(residuals, 4 * len(y) // runs)
        )
        if not gain > 2 * math.log(len(y)):  # the most that noise gives
            break
        found.append(first + width * (0.5 + _AROUND))
        residuals[max(first - width, 0) : first + 2 * width] = 0.0
    return np.concatenate(found).clip(0, len(y)).astype(np.intp)


def edges_for(events: EventList) -> Floats:
    """Bins halfway between equal widths and equal contents: fine at peaks, and never empty."""
    ordered = np.sort(events.x)
    sample = ordered[:: len(ordered) // 20_000 + 1]
    count = int(np.clip(2 * len(ordered) ** 0.5, 8, _MOST_BINS))
    low, high = np.where(np.isfinite(events.edges), events.edges, sample[[0, -1]])
    places = np.concatenate([[low], sample, [high]])
    shares = (places - low) / (high - low or 1.0) + np.linspace(0, 1, len(places))
    inner = np.interp(np.linspace(0, 2, count + 1)[1:-1], shares, places)
    if len(gaps := gap_residuals(ordered, 1.0)) > count:
        lines = ordered[_cuts_at_lines(gaps, np.ones(len(gaps)), count // 4)]
        inner = np.append(inner, lines[(low < lines) & (lines < high)])
    return np.union1d(events.edges, inner)


class SubsampledCall:
    """An opaque model on a subsample of its points.

    It is called on those alone once three short calls have given the values of the full ones.
    A model that convolves, or holds an array of the full length, never does.
    """

    def __init__(self, full: Call, subsample: Subsample) -> None:
        self.full, self.subsample = full, subsample
        self.short = Call(full.model, map_variables(full.x, subsample), len(subsample.sizes))
        self.rows = subsample.order[subsample.cuts[:-1]]
        some = map_variables(full.x, lambda variable: frozen(variable[..., self.rows]))
        self.sample = Call(full.model, some, len(self.rows))
        self.checks_left: int | None = 3

    def __call__(self, values: Sequence[np.float64] | Floats) -> Floats:
        if self.checks_left == 0:
            return self.short(values)
        column = self.full(values)
        if self.checks_left and 0 < np.ptp(expected := column[self.rows]) < np.inf:
            try:
                same = bool(abs(self.sample(values) - expected).max() < 1e-6 * np.ptp(expected))
            except Exception:
                same = False
            self.checks_left = self.checks_left - 1 if same else None
        return self.subsample(column)
