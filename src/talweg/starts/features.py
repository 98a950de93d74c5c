"""Features of the data, or of the residuals of the best fit so far: places and frequencies."""

import math

import numpy as np

from talweg.arrays import Floats, Integers
from talweg.starts.periodogram import periodogram

_STRONGEST = 8  # a choice: how many peaks of a periodogram are drawn from


class DataFeatures:
    """Draws rows and frequencies at random, in favour of those at which a signal stands out.

    ``signal`` (points,) is the centred data or the residuals, and ``heights`` the data. On uneven
    points, ``depth`` multiplies the highest frequency that is looked at. All shares are choices.
    """

    def __init__(
        self, random: np.random.Generator, signal: Floats, heights: Floats, depth: int = 1
    ) -> None:
        self.random, self.heights, self.depth = random, heights, depth
        self.signal = np.nan_to_num(signal / (np.abs(signal).max() or 1.0), posinf=0.0, neginf=0.0)
        self._peaks: dict[bytes, tuple[Floats, Floats, float]] = {}
        # Noise cancels among neighbours, and a feature does not.
        padded = np.concatenate([self.signal[:1], self.signal, self.signal[-1:]])
        local = np.square(padded[:-2] + padded[1:-1] + padded[2:])
        shares = [(0.35, local), (0.35, local * local), (0.3, np.ones(len(signal)))]
        self._cumulative = np.cumsum(sum(part * row / (row.sum() or 1.0) for part, row in shares))

    def rows(self, count: int) -> Integers:
        """The indices of rows, most of them where the signal stands out."""
        rows: Integers = self._cumulative.searchsorted(
            self.random.random(count) * self._cumulative[-1]
        )
        return rows

    def frequencies(self, variable: Floats, count: int) -> Floats:
        """Angular frequencies along a variable, most of them at peaks of the periodogram."""
        key = variable.tobytes()
        if key not in self._peaks:
            self._peaks[key] = _peaks(variable, self.signal, self.depth)
        peaks, powers, highest = self._peaks[key]
        random, resolution = self.random, 2 * math.pi / (np.ptp(variable) or 1.0)
        anywhere = log_uniform(random, 0.1 * resolution, max(highest, resolution), count)
        if not len(peaks):
            return anywhere
        chosen = random.choice(peaks, count, p=powers / powers.sum())
        # A squared or rectified wave shows at twice its frequency, and a close pair as one peak.
        chosen = chosen * random.choice([1.0, 0.5, 1 / 3], count, p=[0.8, 0.16, 0.04])
        chosen += resolution * random.normal(size=count) * random.choice([0.03, 0.15, 0.7], count)
        return np.where(random.random(count) < 0.8, abs(chosen), anywhere)


def log_uniform(
    random: np.random.Generator, low: Floats | float, high: Floats | float, count: int
) -> Floats:
    """Draws whose logarithm is uniform."""
    return low * (high / low) ** random.random(count)


def _peaks(variable: Floats, signal: Floats, depth: int) -> tuple[Floats, Floats, float]:
    """The strongest frequencies with their powers, and the highest frequency that was tried."""
    span = float(np.ptp(variable))
    if not 0 < span < math.inf:
        return np.zeros(0), np.zeros(0), 1.0
    along = (variable - variable.min()) / span
    centred = along - along.mean()
    level = signal - signal.mean() - centred * (centred @ signal) / (centred @ centred)
    power, spacing = periodogram(variable, level, depth)
    tops = 1 + np.flatnonzero((power[1:-1] > power[:-2]) & (power[1:-1] >= power[2:]))
    strongest = tops[np.argsort(-power[tops])[:_STRONGEST]]
    weights = power[strongest] / power.max(initial=1e-300) + 0.02
    return spacing * strongest.astype(float), weights, spacing * len(power)
