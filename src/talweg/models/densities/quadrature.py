"""Gauss-Legendre panels, refined until they integrate a shape over each bin."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
lazy from numpy.polynomial.legendre import Legendre, leggauss

from talweg.arrays import Flags, Floats, Integers
from talweg.data.inputs import frozen

Integrand = Callable[[Floats], tuple[Floats, Floats | None]]
"""Gives a factor and an exponent at some points, the value being factor * exp(exponent)."""

ORDER = 8
"""Nodes in a panel: one vector of the kernel."""

# Panels are built to a tolerance far below the one that they are later checked against, so that
# the parameters can move a good way before the panels must change. A relative error e moves a
# result by about e sqrt(events) standard deviations, and by far more where the shape has a kink.
_BUILD_TOLERANCE = 1e-11
_TOLERANCE = 1e-9
_WORST_ERROR = 1e-5
# The share that a panel may miss when it is as narrow as rounding allows. So a pole |x - a|^p away
# from 0 can be integrated down to about p = -0.75.
_WORST_AT_POLE = 2e-3
_MOST_ROUNDS = 80
_MOST_NEW_PANELS = 20_000
_FARTHEST = 1e100


class NoIntegralError(Exception):
    """Its arguments are words that complete "The shape ...", and the point that they end with."""


@cache
def _unit_rules() -> tuple[Floats, Floats]:
    """Points on [0, 1], and as two columns the weights of Gauss's and Lobatto's rules on them.

    Both are exact to degree 15 and err in opposite directions, so their difference bounds the
    error. Lobatto's has points at the ends, where it sees a peak that a seed has put there.
    """
    gauss, gauss_weights = leggauss(ORDER)
    basis = Legendre.basis(ORDER)
    lobatto = np.concatenate([[-1.0], basis.deriv().roots().real, [1.0]])
    weights = np.zeros((2 * ORDER + 1, 2))
    weights[:ORDER, 0] = gauss_weights / 2
    weights[ORDER:, 1] = 1 / (ORDER * (ORDER + 1) * basis(lobatto) ** 2)
    lobatto[[0, -1]] *= 1 - 1e-12  # a shape may be infinite at the very end of its range
    return (np.concatenate([gauss, lobatto]) + 1) / 2, weights


class ErrorEstimate(NamedTuple):
    """The integrals of a shape by Gauss's rule, and their errors by comparison with Lobatto's."""

    errors: Floats
    """Each panel's error, as a share of its bin's integral."""
    tails: Floats
    """The share of the first and of the last panel in the whole."""
    integrals: Floats
    """Each bin's integral, divided by exp(its exponent)."""
    exponents: Floats | None
    """The largest exponent of the integrand in each bin."""
    missed: bool
    """Whether some probe stands well above all the points of its panel."""


@dataclass(frozen=True)
class Panels:
    """A partition of some bins. An infinite end is cut off where the shape has died away."""

    cuts: Floats
    edges: Floats
    floors: Floats
    """For each bin, the share of the whole below which its own integral need not be precise."""
    tolerance: float | Floats = _TOLERANCE
    """The error that each panel may have. It is larger at a pole, and for a shape that is noisy."""
    skipped: Flags | None = None
    """The bins in which the shape is not even called. Their integrals are 0."""

    @classmethod
    def between(cls, edges: Floats, floors: Floats, seeds: Floats, skipped: Flags | None) -> Panels:
        cuts = np.unique(np.concatenate([edges, seeds[(seeds > edges[0]) & (seeds < edges[-1])]]))
        if math.isfinite(edges[-1] - edges[0]):
            return cls(cuts, edges, floors, skipped=skipped)
        finite = cls(cuts[np.isfinite(cuts)], edges, floors, skipped=skipped)
        return finite._widened(np.isinf(edges[[0, -1]]))

    def graded(self, places: Floats, span: float) -> Panels:
        """A graded mesh: cuts that halve their distance to each place, down to its rounding."""
        distances = 2.0 ** (math.floor(math.log2(span)) - np.arange(3, 60))
        resolved = distances > 100 * np.spacing(abs(places))[:, None]
        cuts = np.concatenate(
            [places, *((places[:, None] + s * distances)[resolved] for s in (-1, 1))]
        )
        inside = cuts[(self.cuts[0] < cuts) & (cuts < self.cuts[-1])]
        return replace(self, cuts=np.union1d(self.cuts, inside))

    @cached_property
    def first_panels(self) -> Integers:
        """The index of each bin's first panel."""
        return np.searchsorted(self.cuts, self.edges[:-1])

    @cached_property
    def bins(self) -> Integers:
        """The index of each panel's bin."""
        return np.searchsorted(self.edges, self.cuts[:-1], "right") - 1

    @cached_property
    def _widths(self) -> Floats:
        widths = (self.cuts[1:] - self.cuts[:-1])[:, None]
        return widths if self.skipped is None else widths * ~self.skipped[self.bins, None]

    @cached_property
    def _points(self) -> Floats:
        points = self.cuts[:-1, None] + self._widths * _unit_rules()[0]
        if self.skipped is not None:
            points[self.skipped[self.bins]] = points[np.argmax(self._widths), ORDER // 2]
        return points

    def nodes_and_weights(self) -> tuple[Floats, Floats]:
        weights = self._widths * _unit_rules()[1][:ORDER, 0]
        return frozen(self._points[:, :ORDER].flatten()), frozen(weights.ravel())

    def offsets(self) -> Integers:
        """Where each bin's nodes begin, and where the last end."""
        return np.append(self.first_panels, len(self.cuts) - 1).astype(np.int64) * ORDER

    def rests_on(self, x: Floats) -> bool:
        """Whether any of these points lies in a bin whose integral is needed however small."""
        return not self.floors[np.searchsorted(self.edges[1:-1], x)].all()

    def measure(self, integrand: Integrand, probes: Floats) -> ErrorEstimate:
        """Apply both rules. ``probes`` are places at which a peak might hide between nodes."""
        shape, size = self._points.shape, self._points.size
        probes = probes[(probes > self.cuts[0]) & (probes < self.cuts[-1])]
        if self.skipped is not None:
            probes = probes[self._widths[np.searchsorted(self.cuts, probes) - 1, 0] > 0]
        panel_of_probe = np.searchsorted(self.cuts, probes) - 1
        points = np.concatenate([self._points.ravel(), probes])
        values, exponent = integrand(points)
        exponents, scales = None, 1.0
        if exponent is not None:
            exponents = np.maximum.reduceat(exponent[:size], self.first_panels * shape[1])
            bins = np.concatenate([np.repeat(self.bins, shape[1]), self.bins[panel_of_probe]])
            values = values * np.exp(np.minimum(exponent - exponents[bins], 700))
            scales = np.exp(np.maximum(exponents - exponents.max(), -700))
        table = values[:size].reshape(shape)
        if not math.isfinite(table.sum()):
            # Lobatto's points can lie on a pole, which Gauss's avoid.
            table[:, ORDER:][np.isinf(table[:, ORDER:])] = 0.0
            if not np.isfinite(table).all():
                first = int(np.argmin(np.isfinite(table).ravel()))
                raise NoIntegralError(f"is {values[first]:g} at", points[first])
        gauss, lobatto = ((table @ _unit_rules()[1]) * self._widths).T
        integrals = np.add.reduceat(abs(gauss), self.first_panels)
        whole = (integrals * scales).sum()
        yardsticks = np.maximum(integrals, self.floors * whole / scales) + 1e-300
        missed = (values[size:] > 1.5 * abs(table[panel_of_probe]).max(axis=1)).any()
        ends = abs(gauss[[0, -1]]) * (scales if exponent is None else scales[[0, -1]])  # type: ignore[index]
        return ErrorEstimate(
            abs(gauss - lobatto) / yardsticks[self.bins],
            ends / (whole + 1e-300),
            np.add.reduceat(gauss, self.first_panels),
            exponents,
            bool(missed),
        )

    def holds(self, found: ErrorEstimate) -> bool:
        """Whether the panels still serve the shape that was measured."""
        tails = found.tails[np.isinf(self.edges[[0, -1]])]
        precise = (found.errors <= self.tolerance).all() and tails.sum() <= np.min(self.tolerance)
        return bool(precise) and not found.missed

    def refined(
        self, integrand: Integrand, resolution: Callable[[Floats], Floats] = np.spacing
    ) -> tuple[Panels, ErrorEstimate]:
        """Split every panel in which the two rules disagree, and follow the tails outward.

        ``resolution`` gives the least distance that the integrand can tell at some points.
        """
        panels, earlier = self, math.inf
        for rounds_left in range(_MOST_ROUNDS, -1, -1):
            found, cuts = panels.measure(integrand, np.zeros(0)), panels.cuts
            open_ends = np.isinf(self.edges[[0, -1]]) & (found.tails > 0.1 * _BUILD_TOLERANCE)
            rough = np.flatnonzero(found.errors > _BUILD_TOLERANCE)
            widths = cuts[rough + 1] - cuts[rough]
            rough = rough[widths > 400 * abs(resolution(cuts[rough] + widths / 2))]
            worst = found.errors[rough].max(initial=0.0)
            too_many = len(cuts) + 3 * len(rough) > 16 * len(self.cuts) + _MOST_NEW_PANELS
            if not (rough.size or open_ends.any()) or too_many or cuts[-1] - cuts[0] > _FARTHEST:
                break
            is_noise = len(rough) > 2.5 * earlier and worst < 1e-7 and not open_ends.any()
            if is_noise or not rounds_left:  # splitting would make the rough panels fewer
                break
            earlier = len(rough) or math.inf
            quarters = cuts[rough, None] + panels._widths[rough] * np.array([0.25, 0.5, 0.75])
            finer = np.sort(np.concatenate([cuts, quarters.ravel()]))
            panels = replace(self, cuts=finer)._widened(open_ends)
        if (found.tails[np.isinf(self.edges[[0, -1]])] > _WORST_ERROR).any():
            raise NoIntegralError(
                "has no finite integral, since it does not die away toward infinity"
            )
        if worst > _WORST_ERROR or found.errors.max() > _WORST_AT_POLE:
            near = cuts[np.argmax(found.errors) :][:2].mean()
            raise NoIntegralError("has no finite integral that can be found near", near)
        tolerance = np.maximum(max(_TOLERANCE, 30 * worst), 30 * found.errors)
        return replace(panels, tolerance=tolerance), found

    def _widened(self, ends: Flags) -> Panels:
        """Add eight panels of doubling width at the ends (low, high) that are marked."""
        first, last = self.cuts[[0, -1]]
        reach = (last - first or abs(first) or 1.0) * (2.0 ** np.arange(1, 9) - 1) / 4
        below, above = (first - reach[::-1])[: 8 * ends[0]], (last + reach)[: 8 * ends[1]]
        return replace(self, cuts=np.concatenate([below, self.cuts, above]))
