"""A spectrum as a sum of peaks, of which a few neighbours can be refitted in constant time.

A refit sees the points near its peaks one by one, and the others averaged in wide groups, which
still hold the baseline and the tails. It needs no compiling, since the count changes all the time.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from talweg.arrays import Flags, Floats, Integers
from talweg.starts.peaks.profile import Profile

# Choices: in full widths from a peak's centre, where groups end. The nearest err by 1e-4 of it.
_NEAR, _FAR = np.arange(0, 2.5, 1 / 40), 2.5 * 1.1 ** np.arange(120)
_CUTS = np.concatenate([-_FAR, -_NEAR, _NEAR, _FAR])
_FEWEST_GROUPS = 48
_MOST_STEPS = 40
_LIFT = 0.3  # a choice, in counts: added to data and model, so that empty channels stay finite


class Ranged(NamedTuple):
    """Parameters with their bounds, which coincide for a fixed one."""

    values: Floats
    lower: Floats
    upper: Floats

    def at(self, values: Floats) -> Ranged:
        return self._replace(values=np.clip(values, self.lower, self.upper))


@dataclass(frozen=True, eq=False)
class Peak:
    parameters: Ranged
    """The area, and then the shape's."""
    curve: Floats
    centre: float
    width: float
    """Of the rows above half its height, counted in rows like ``centre``."""

    def overlap(self, other: Peak) -> float:
        """The correlation of two Gaussians of these centres and widths."""
        squares = self.width**2 + other.width**2
        distance = (self.centre - other.centre) ** 2 / squares
        return math.sqrt(2 * self.width * other.width / squares) * 16**-distance


class State(NamedTuple):
    peaks: tuple[Peak, ...]
    baseline: Ranged
    total: Floats
    """The sum of the peaks at each point."""
    fitted: Floats
    misfit: float
    """Chi2, or the deviance of counts."""


@dataclass
class Spectrum:
    """Data in rising order of x. ``weights`` are inverse variances, or None for counts."""

    x: Floats
    y: Floats
    weights: Floats | None
    profile: Profile
    shared: Flags
    baseline: Callable[[Floats], Floats]
    slopes: Floats | None
    """The baseline's derivatives (parameters, points), if they are constant."""
    tolerance: float
    """A change of the misfit that does not matter."""

    def peak(self, parameters: Ranged) -> Peak:
        heights = self.profile(self.x, parameters.values[None, 1:])[0]
        upper = np.flatnonzero(~(heights < heights.max() / 2))[[0, -1]]
        return Peak(parameters, parameters.values[0] * heights, upper.mean(), np.ptp(upper) + 1.0)

    def state(self, peaks: Sequence[Peak], baseline: Ranged, total: Floats) -> State:
        fitted = total + self.baseline(baseline.values)
        misfit = self._misfit(self.y, fitted, 1.0 if self.weights is None else self.weights)
        return State(tuple(peaks), baseline, total, fitted, misfit)

    def lifted(self, state: State) -> State:
        """The state with its baseline raised until it expects a count wherever there is one."""
        if self.weights is not None or state.fitted[self.y > 0].min(initial=1) > 0:
            return state
        (values, lower, upper), rise = state.baseline, _LIFT - state.fitted.min()
        slopes = differences(self.baseline, values) * (lower < upper)[:, None]
        step = np.linalg.lstsq(np.nan_to_num(slopes.T), np.full(len(self.x), rise))[0]
        return self.state(state.peaks, state.baseline.at(values + step), state.total)

    def weights_at(self, fitted: Floats) -> Floats:
        return 1 / (np.maximum(fitted, 0) + _LIFT) if self.weights is None else self.weights

    def _misfit(self, y: Floats, fitted: Floats, weights: Floats | float) -> float:
        if self.weights is None:
            # Below 0 it goes on as a parabola, with the weight that `weights_at` has there.
            below, mean, seen = np.minimum(fitted, 0), np.maximum(fitted, 0) + _LIFT, y + _LIFT
            deviances = 2 * (mean - seen + seen * np.log(seen / mean))
            value = np.sum(weights * (deviances + below * (below - 2 * y) / _LIFT))
        else:
            value = np.sum(weights * (y - fitted) ** 2)
        return float(value) if value == value else np.inf

    def refitted(self, state: State, old: Sequence[Peak], new: Sequence[Peak]) -> State:
        """The state with ``new`` in place of ``old``, at the minimum in those and the baseline.

        Shared parameters move only if no other peak is left.
        """
        kept = [peak for peak in state.peaks if peak not in old]
        total = state.total - sum(peak.curve for peak in old) if kept else np.zeros(len(self.x))
        table = np.reshape([peak.parameters for peak in new], (len(new), 3, len(self.shared)))
        if kept:
            table[:, 1:, self.shared] = table[:, :1, self.shared]
        # Each peak's parameters by their place in one vector, behind those of the baseline.
        places = np.arange(table[:, 0].size).reshape(table[:, 0].shape)
        places[:, self.shared] = places[:1, self.shared]
        _, firsts, inverse = np.unique(places, return_index=True, return_inverse=True)
        count = len(state.baseline.values)
        flat = table.swapaxes(0, 1).reshape(3, -1)[:, firsts]
        places = count + inverse.reshape(places.shape)
        found = _Refit(self, self._groups(new), total, new, places).descended(
            Ranged(*np.hstack([np.array(state.baseline), flat]))
        )
        moved = [self.peak(p.parameters.at(found[row])) for p, row in zip(new, places, strict=True)]
        total = total + sum(peak.curve for peak in moved)
        return self.state([*kept, *moved], state.baseline.at(found[:count]), total)

    def _groups(self, peaks: Sequence[Peak]) -> Integers:
        """The first row of each group."""
        size = len(self.x)
        cuts = [np.arange(_FEWEST_GROUPS) * size / _FEWEST_GROUPS]
        cuts += [peak.centre + peak.width * _CUTS for peak in peaks]
        rows = np.concatenate(cuts).astype(np.int64)
        return np.unique(rows[(rows >= 0) & (rows < size)])


class _Refit:
    """Least squares, or Fisher scoring for counts, in some peaks on grouped points."""

    def __init__(
        self,
        spectrum: Spectrum,
        firsts: Integers,
        others: Floats,
        peaks: Sequence[Peak],
        places: Integers,
    ) -> None:
        self.spectrum, self.firsts, self.places = spectrum, firsts, places
        self.each = np.ones(len(others)) if spectrum.weights is None else spectrum.weights
        self.weights = np.add.reduceat(self.each, firsts)
        self.x, self.y, self.others = map(self.mean, (spectrum.x, spectrum.y, others))
        self.slopes = None if spectrum.slopes is None else self.mean(spectrum.slopes)
        spacing, profile = np.ptp(spectrum.x) / len(others), spectrum.profile
        sizes = np.array([peak.width * spacing / profile.width for peak in peaks])
        self.steps = 1e-6 * sizes[:, None] ** profile.powers
        self.steps[:, profile.position] = 1e-6 * sizes

    def mean(self, values: Floats) -> Floats:
        means: Floats = np.add.reduceat(values * self.each, self.firsts, axis=-1) / self.weights
        return means

    def descended(self, start: Ranged) -> Floats:
        """Levenberg-Marquardt with an active set for the bounds."""
        spectrum, (point, lower, upper) = self.spectrum, start
        count, damping = int(self.places.min(initial=len(point))), 1e-3
        if self.slopes is not None:
            self.others += self.mean(spectrum.baseline(point[:count])) - point[:count] @ self.slopes
        value, fitted, heights = self._at(point, count)
        for _ in range(_MOST_STEPS):
            weights = self.weights * (
                spectrum.weights_at(fitted) if spectrum.weights is None else 1
            )
            jacobian = self._jacobian(point, count, heights) * np.sqrt(weights)
            downhill = jacobian @ ((self.y - fitted) * np.sqrt(weights))
            matrix = jacobian @ jacobian.T
            norms = np.sqrt(matrix.diagonal())
            free = (norms > 0) & np.where(downhill > 0, point < upper, point > lower)
            matrix = matrix[free][:, free] / np.outer(norms[free], norms[free])
            # A linear baseline needs less damping, and its terms may be nearly parallel.
            powers = np.where(np.arange(len(point)) < count * (self.slopes is not None), 3, 1)[free]
            while damping < 1e5:
                damped, step = (
                    matrix + np.diag(np.minimum(damping**powers, damping) + 1e-14),
                    np.zeros(len(point)),
                )
                step[free] = np.linalg.solve(damped, downhill[free] / norms[free]) / norms[free]
                trial = np.clip(point + step, lower, upper)
                if not step @ downhill > spectrum.tolerance:
                    return point
                if (found := self._at(trial, count))[0] < value:
                    break
                damping = max(8 * damping, 1e-4)
            else:
                break
            gain, point, damping = value - found[0], trial, damping / 6
            value, fitted, heights = found
            if gain < max(spectrum.tolerance, 1e-6 * value):
                break
        return point

    def _baseline(self, values: Floats) -> Floats:
        if self.slopes is not None:
            return values @ self.slopes
        return self.mean(self.spectrum.baseline(values))

    def _at(self, point: Floats, count: int) -> tuple[float, Floats, Floats]:
        table = point[self.places]
        heights = self.spectrum.profile(self.x, table[:, 1:])
        fitted = self.others + self._baseline(point[:count]) + table[:, 0] @ heights
        return self.spectrum._misfit(self.y, fitted, self.weights), fitted, heights

    def _jacobian(self, point: Floats, count: int, heights: Floats) -> Floats:
        table, rows = point[self.places], np.empty((len(point), len(self.x)))
        rows[:count] = (
            differences(self._baseline, point[:count]) if self.slopes is None else self.slopes
        )
        for j, is_shared in enumerate(self.spectrum.shared if len(table) else ()):
            slopes = heights
            if j:
                moved = table.copy()
                moved[:, j] += np.maximum(self.steps[:, j - 1], 1e-12 * abs(table[:, j]))
                factors = table[:, 0] / (moved[:, j] - table[:, j])
                slopes = (self.spectrum.profile(self.x, moved[:, 1:]) - heights) * factors[:, None]
            rows[self.places[:, j]] = slopes.sum(axis=0) if is_shared else slopes
        return rows if np.isfinite(rows.sum()) else np.nan_to_num(rows, posinf=0, neginf=0)


def differences(function: Callable[[Floats], Floats], point: Floats, size: float = 1e-7) -> Floats:
    """The derivatives (parameters, points) by forward differences of a relative size."""
    here, steps = function(point), size * np.where(point, abs(point), 1.0)
    rows = [(function(point + move) - here) / move.sum() for move in np.diag(steps)]
    return np.reshape(rows, (len(point), len(here)))
