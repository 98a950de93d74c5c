"""The inverse of a mixture's distribution function, which turns uniform numbers into events."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from talweg.arrays import Floats
from talweg.data.histogram_axes import within
from talweg.errors import InputError
from talweg.models.densities.mixture import Mixture

# The density is taken as level within a cell, whose probability is exact. With a panel of the
# quadrature cut into hundreds of cells, that changes a variance by parts in a million.
_CELLS = 2**15
_FEWEST_IN_PANEL = 8
# Choices: the steps of the table, and the change in density from one to the next that is level.
_STEPS, _LEVEL = 2**14, 0.005


@dataclass(frozen=True)
class Quantiles:
    """A quantile function, tabulated as ``points`` below which lie ``shares`` of the events."""

    shares: Floats
    points: Floats

    @classmethod
    def of(cls, mixture: Mixture, values: Mapping[str, float]) -> Quantiles:
        cuts = mixture.panels_at(values).cuts
        parts = max(_CELLS // len(cuts), _FEWEST_IN_PANEL)
        points = np.interp(np.arange((len(cuts) - 1) * parts + 1) / parts, range(len(cuts)), cuts)
        widths = np.diff(points)
        nodes = points[:-1] + widths * (0.5 + np.array([[-0.5], [0.5]]) / np.sqrt(3))  # Gauss's
        with np.errstate(all="ignore"):
            density = mixture.densities(nodes.ravel(), values).sum(axis=0)
        if windows := mixture.domain.own_windows:
            density = np.where(within(nodes.ravel(), windows), density, 0.0)
        bad = ~(np.isfinite(density) & (density >= -1e-9 * abs(density).mean()))
        if bad.any() or not density.any():
            first = int(np.argmax(bad))
            raise InputError(
                f"No events can be drawn from {mixture.label}, whose density is "
                f"{density[first]:g} at x = {nodes.flat[first]:g}. Choose true values at which it "
                "is positive over the whole range."
            )
        masses = np.maximum(density, 0.0).reshape(2, -1).sum(axis=0) * widths
        below = np.concatenate([[0.0], np.cumsum(masses)])
        return cls(below / below[-1], points)

    def __call__(self, shares: Floats) -> Floats:
        return np.interp(shares, self.shares, self.points)

    def of_many(self, shares: Floats) -> Floats:
        """The quantiles for shares from 0 to below 1, by a table in place of a search for each."""
        starts, slopes = self._steps
        scaled = shares * _STEPS
        steps = scaled.astype(np.intp)
        scaled -= steps
        scaled *= slopes.take(steps, mode="clip")
        scaled += starts.take(steps, mode="clip")
        curved = np.flatnonzero(np.isnan(scaled))
        scaled[curved] = self(shares[curved])
        return scaled

    @cached_property
    def _steps(self) -> tuple[Floats, Floats]:
        """Stretches of equal probability. Where the density is not level in one, it has NaN."""
        points = self(np.linspace(0, 1, _STEPS + 1))
        widths = np.diff(points)
        uneven = abs(np.diff(widths)) > _LEVEL * widths[1:]
        return points[:-1], np.where(np.r_[True, uneven] | np.r_[uneven, True], np.nan, widths)
