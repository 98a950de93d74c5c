"""Draw events of several variables from a mixture, by rejection.

Each observable is first mapped to (0, 1) by its marginal distribution, which leaves a copula that
is nearly level. Points fall evenly under an envelope that is level within each cell of a grid, and
those under the density are kept. Where one shows the envelope to be too low, it is raised, and
points are added for the new slab alone. So no bound needs to be known.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from talweg.arrays import Floats, Integers
from talweg.data.histogram_axes import Columns, outer
from talweg.errors import InputError
from talweg.models.densities.mixture import Mixture

# All these are choices: the bins of a marginal distribution, and the share that is spread over them
# whatever they hold; the cells of the envelope, and the points that first tell its height in each.
_BINS, _SPREAD, _CELLS, _MOST_ALONG, _PILOTS = 128, 0.02, 8000, 40, 6
# The envelope's margin, its least height as a share of a neighbour's, and of the mean density.
_MARGIN, _OF_NEIGHBOUR, _OF_MEAN = 1.2, 0.4, 0.05
_MOST_ROUNDS, _BLOCK = 12, 2**18


def marginal(mixture: Mixture, values: Mapping[str, float], position: int) -> tuple[Floats, Floats]:
    """Finite edges along one observable, fine where events are many, and the share in each bin."""
    axis = mixture.data.axes[position]
    low, high = np.clip(axis.edges[[0, -1]], *mixture.domains[axis.name].extent)
    beyond = (high - low) * 4.0 ** np.arange(-1, 20)
    edges = np.concatenate([np.linspace(low, high, _BINS), axis.seeds, low - beyond, high + beyond])
    edges = edges[(axis.edges[0] <= edges) & (edges <= axis.edges[-1])]
    for is_last in (False, True):
        binned = mixture.along(position, edges)
        edges, table = binned.data.axes[position].edges, binned.integrals(values).sum(axis=0)
        masses = np.moveaxis(table, position - len(mixture.domains), 0).reshape(len(edges) - 1, -1)
        finite = np.isfinite(edges)
        edges, masses = edges[finite], np.maximum(masses.sum(axis=1), 0)[finite[1:] & finite[:-1]]
        if not masses.sum() > 0:
            raise _no_density(mixture, "has no positive integral")
        if not is_last:
            edges = np.union1d(edges, quantiles(edges, masses, np.arange(1, _BINS) / _BINS))
    return edges, masses / masses.sum()


def quantiles(edges: Floats, masses: Floats, shares: Floats) -> Floats:
    """Of a density that is level within each bin."""
    return np.interp(shares * masses.sum(), np.r_[0, np.cumsum(masses)], edges)


def _no_density(mixture: Mixture, problem: str) -> InputError:
    return InputError(
        f"No events can be drawn from {mixture.label}, whose density {problem}. Choose true values "
        "at which it is positive over the whole range."
    )


@dataclass(frozen=True)
class Sampler:
    """Draws the observables from a mixture, and what is given from among the observed values."""

    mixture: Mixture
    values: Mapping[str, float]
    marginals: Mapping[str, tuple[Floats, Floats]]
    """For each observable, edges and the share of the proposals below each."""
    given: Columns
    """In the order of the first."""

    @classmethod
    def of(cls, mixture: Mixture, values: Mapping[str, float], given: Columns) -> Sampler:
        marginals = {}
        for position, axis in enumerate(mixture.data.axes):
            edges, masses = marginal(mixture, values, position)
            inside = replace(axis, edges=edges).inside
            masses = inside * ((1 - _SPREAD) * masses + _SPREAD / inside.sum())
            marginals[axis.name] = edges, np.r_[0, np.cumsum(masses)] / masses.sum()
        order = np.argsort(next(iter(given.values()), ()))
        sampler = cls(mixture, values, marginals, {name: x[order] for name, x in given.items()})
        sampler._envelope  # noqa: B018 (a fault should show now, and the work be done once)
        return sampler

    @cached_property
    def _shape(self) -> tuple[int, ...]:
        dimensions = len(self.marginals) + bool(self.given)
        return (min(round(_CELLS ** (1 / dimensions)), _MOST_ALONG),) * dimensions

    @cached_property
    def _cuts(self) -> Floats:
        """Along each side. They crowd toward the ends, where a copula is steep."""
        return np.sin(np.linspace(0, math.pi / 2, self._shape[0] + 1)) ** 2

    @cached_property
    def _volumes(self) -> Floats:
        return outer([np.diff(self._cuts)] * len(self._shape))  # type: ignore[no-any-return]

    def _proposed(self, random: np.random.Generator, cells: Integers) -> tuple[Columns, Floats]:
        """A point in each of these cells, and the density of the copula there."""
        x, slopes, widths = {}, np.ones(len(cells)), np.diff(self._cuts)
        shares = [
            self._cuts[places] + widths[places] * random.random(len(cells))
            for places in np.unravel_index(cells, self._shape)
        ]
        for u, (name, (edges, below)) in zip(shares, self.marginals.items(), strict=False):
            bins = np.searchsorted(below[1:-1], u, "right")
            slope = np.diff(edges)[bins] / np.diff(below)[bins]
            x[name], slopes = edges[bins] + (u - below[bins]) * slope, slopes * slope
        for name, observed in self.given.items():
            x[name] = observed.take((shares[-1] * len(observed)).astype(np.intp), mode="clip")
        blocks = (
            {name: rows[first : first + _BLOCK] for name, rows in x.items()}
            for first in range(0, len(cells), _BLOCK)
        )
        with np.errstate(all="ignore"):
            parts = [self.mixture.densities(each, self.values).sum(axis=0) for each in blocks]
        density = np.concatenate([np.zeros(0), *parts])
        if (bad := ~(np.isfinite(density) & (density * slopes >= -1e-9))).any():
            place = ", ".join(f"{name} = {rows[bad][0]:g}" for name, rows in x.items())
            raise _no_density(self.mixture, f"is {density[bad][0]:g} at {place}")
        return x, density * slopes / self.mixture.total(self.values)

    @cached_property
    def _envelope(self) -> Floats:
        cells = np.repeat(np.arange(len(self._volumes)), _PILOTS)
        own = (
            self._proposed(np.random.default_rng(0), cells)[1]
            .reshape(*self._shape, -1)
            .max(axis=-1)
        )
        envelope, size = np.maximum(own, _OF_MEAN), self._shape[0]
        for axis in range(own.ndim):
            for step in (-1, 1):
                beside = own.take(np.arange(size) + step, axis, mode="clip")
                envelope = np.maximum(envelope, _OF_NEIGHBOUR * beside)
        return _MARGIN * envelope.ravel()

    def __call__(self, random: np.random.Generator, count: int) -> dict[str, Floats]:
        kept: list[Any] = []
        while len(kept) == 0 or sum(map(_length, kept)) < count:
            kept += self._process(random, count + 4 * math.sqrt(count) + 8)
        rows = random.permutation(sum(map(_length, kept)))[:count]
        return {name: np.concatenate([each[name] for each in kept])[rows] for name in kept[0]}

    def _process(self, random: np.random.Generator, mean: float) -> list[Columns]:
        """A Poisson process with so many events on average."""
        low, high, kept = np.zeros(len(self._volumes)), self._envelope, list[Columns]()
        for _ in range(_MOST_ROUNDS):
            counts = random.poisson(mean * (high - low) * self._volumes)
            cells = np.repeat(np.arange(len(counts)), counts)
            x, density = self._proposed(random, cells)
            is_under = low[cells] + (high - low)[cells] * random.random(len(cells)) < density
            kept.append({name: rows[is_under] for name, rows in x.items()})
            if not (is_over := density > high[cells]).any():
                break
            low, high = high, high.copy()
            np.maximum.at(high, cells[is_over], 2 * density[is_over])
        return kept


def _length(columns: Columns) -> int:
    return len(next(iter(columns.values())))
