"""Reduce many points to as many as a search can afford."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from talweg.arrays import Floats
from talweg.data.inputs import frozen, map_variables
from talweg.models.scope import Call
from talweg.starts.details import around_lines

Rows = np.ndarray[Any, np.dtype[np.intp]]


@dataclass(frozen=True)
class Thinning:
    """Runs of neighbouring rows, each of which becomes one row."""

    order: Rows
    cuts: Rows
    picked: Rows | None
    """One row of each run, unless the runs are averaged."""

    @classmethod
    def of(cls, variable: Floats, most: int, averaged: bool) -> "Thinning":
        """Averaging keeps weak and narrow features. Picking at random keeps fast oscillations."""
        count = len(variable)
        rising = bool((variable[1:] >= variable[:-1]).all())
        order = np.arange(count) if rising else np.argsort(variable)
        cuts = np.arange(most + 1) * count // most
        if averaged:
            return cls(order, cuts, None)
        return cls(order, cuts, order[np.random.default_rng(0).integers(cuts[:-1], cuts[1:])])

    def finer_at_lines(self, y: Floats, errors: Floats) -> "Thinning":
        """With shorter runs where the data have a feature that is narrower than a run."""
        if self.picked is not None:
            return self
        rows, middles = np.arange(len(y)), (self.cuts[1:] + self.cuts[:-1] - 1) / 2
        means = np.pad(self(y), 1, mode="edge")
        baseline = np.median([means[:-2], means[1:-1], means[2:]], axis=0)
        pulls = (y[self.order] - np.interp(rows, middles, baseline)) / errors[self.order]
        finer = around_lines(pulls, 2 * int(self.cuts[1]))
        return replace(self, cuts=np.union1d(self.cuts, finer.clip(0, len(y)).astype(np.intp)))

    @property
    def sizes(self) -> Floats:
        """How many points each new row stands for."""
        return np.diff(self.cuts) * 1.0 if self.picked is None else np.ones(len(self.picked))

    def __call__(self, column: Floats) -> Floats:
        if self.picked is not None:
            return frozen(column[..., self.picked])
        return frozen(np.add.reduceat(column[self.order], self.cuts[:-1]) / self.sizes)


class ThinnedCall:
    """An opaque model on some of its points.

    It is called on those alone once a short call has given the same values as the full one.
    A model that convolves, or holds an array of the full length, never does.
    """

    def __init__(self, full: Call, thinning: Thinning) -> None:
        self.full, self.thinning = full, thinning
        self.short = Call(full.model, map_variables(full.x, thinning), len(thinning.sizes))
        self.rows = thinning.order[thinning.cuts[:-1]]
        some = map_variables(full.x, lambda variable: frozen(variable[..., self.rows]))
        self.sample = Call(full.model, some, len(self.rows))
        self.checks_left: int | None = 3

    def __call__(self, values: Sequence[np.float64] | Floats) -> Floats:
        if self.checks_left == 0:
            return self.short(values)
        column = self.full(values)
        if self.checks_left and 0 < np.ptp(expected := column[self.rows]) < np.inf:
            try:
                same = abs(self.sample(values) - expected).max() < 1e-6 * np.ptp(expected)
            except Exception:
                same = False
            self.checks_left = self.checks_left - 1 if same else None
        return self.thinning(column)
