"""What the data, or the residuals of the best fit so far, suggest: places and frequencies."""

import functools
import math

import numpy as np

from talweg.arrays import Floats
from talweg.starts.subsample import Rows

# Points of a periodogram for each independent frequency, and in all.
_OVERSAMPLING = 8
_LONGEST_TRANSFORM = 2**21
_STRONGEST = 8
_ENOUGH_POINTS = 256  # a choice: so many show how the points are grouped


class Clues:
    """Random draws that favour the features of one signal.

    On uneven points, ``depth`` multiplies the highest frequency that is looked at.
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
        level = np.sort(heights)[len(heights) // 2]
        shares = [
            (0.25, local),
            (0.3, local * local),
            (0.15, np.square((heights - level) / (np.ptp(heights) or 1.0))),
            (0.1, np.abs(np.diff(heights, append=heights[-1])) / (np.ptp(heights) or 1.0)),
            (0.2, np.ones(len(signal))),
        ]
        self._cumulative = np.cumsum(sum(part * row / (row.sum() or 1.0) for part, row in shares))

    def rows(self, count: int) -> Rows:
        """Rows at which something happens."""
        rows: Rows = self._cumulative.searchsorted(self.random.random(count) * self._cumulative[-1])
        return rows

    def frequencies(self, variable: Floats, count: int) -> Floats:
        """Angular frequencies along a variable, most of them at peaks of the periodogram."""
        key = variable.tobytes()
        if key not in self._peaks:
            self._peaks[key] = _peaks(variable, self.signal, self.depth)
        peaks, powers, highest = self._peaks[key]
        random, resolution = self.random, 2 * math.pi / (np.ptp(variable) or 1.0)
        anywhere = decades(random, 0.1 * resolution, max(highest, resolution), count)
        if not len(peaks):
            return anywhere
        chosen = random.choice(peaks, count, p=powers / powers.sum())
        # A product of two waves shows at their sum and difference.
        partners = random.choice(peaks, count, p=powers / powers.sum()) * random.choice(
            [-1, 1], count
        )
        paired = (random.random(count) < 0.25) & (chosen + partners != 0)
        chosen = np.where(paired, (chosen + partners) / 2, chosen)
        # A squared or rectified wave shows at twice its frequency, and a close pair as one peak.
        chosen = chosen * random.choice([1.0, 0.5, 1 / 3], count, p=[0.8, 0.16, 0.04])
        chosen += resolution * random.normal(size=count) * random.choice([0.03, 0.15, 0.7], count)
        return np.where(random.random(count) < 0.8, abs(chosen), anywhere)


def decades(
    random: np.random.Generator, low: Floats | float, high: Floats | float, count: int
) -> Floats:
    """Draws whose logarithm is uniform."""
    return low * (high / low) ** random.random(count)


def grid_step(variable: Floats) -> float | None:
    """The step of the even grid that the values lie on, if there is one. It may have gaps."""
    places = np.sort(variable) - variable.min()
    gaps = np.diff(places)
    gaps = gaps[gaps > 1e-9 * places[-1]]
    if not len(gaps):
        return None
    step = gaps.min()
    for _ in range(2):  # the smallest gap is rounded, and the whole span tells the step better
        step = gaps.sum() / np.rint(gaps / step).sum()
    on_grid = abs(places / step - np.rint(places / step)).max() < 0.05
    return float(step) if on_grid else None


def periodogram(variable: Floats, signal: Floats, depth: float = 1) -> tuple[Floats, float]:
    """|Σ signal exp(i w x)|² at multiples of an angular frequency, and that frequency.

    It ends at Nyquist's on a grid. Uneven points have no such limit, and several times the mean
    rate is a choice. The points move to the nearest nodes of a fine grid, for a fast transform.
    """
    span, step = float(np.ptp(variable)), grid_step(variable)
    nodes = span / step if step else 32.0 * depth * len(variable)
    nodes = min(nodes, _LONGEST_TRANSFORM / 2)
    length = min(2 ** math.ceil(math.log2(_OVERSAMPLING * nodes + 2)), _LONGEST_TRANSFORM)
    gridded = np.bincount(
        np.rint((variable - variable.min()) / span * nodes).astype(np.intp), signal
    )
    power = np.abs(np.fft.rfft(gridded, length)[: length // (2 if step else 6) + 1]) ** 2
    return power, 2 * math.pi * nodes / (span * length)


def side_lobe(variable: Floats) -> float:
    """The share of a wave's chi2 that one of another frequency can take up on the same points.

    It is the second peak of the spectral window: near 1 for points in a few distant groups. The
    exact aliases of an even grid are the same fit, and do not count.
    """
    steps = variable[1:] - variable[:-1]
    if len(variable) < 3 or steps.max() - steps.min() <= 1e-6 * abs(steps[0]):
        return 0.0
    if len(variable) > _ENOUGH_POINTS:
        variable = np.random.default_rng(0).choice(variable, _ENOUGH_POINTS, replace=False)
    return _side_lobe_of(variable.astype(float).tobytes())


@functools.lru_cache(16)  # a loop of fits often has the same x each time
def _side_lobe_of(points: bytes) -> float:
    variable = np.frombuffer(points)
    if not np.ptp(variable):
        return 0.0
    window = periodogram(variable, np.full(len(variable), 1 / len(variable)))[0]
    beyond_main_lobe = np.cumsum(np.diff(window) > 0) > 0
    return float(window[1:][beyond_main_lobe].max(initial=0.0))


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
    # A trend leaks into low frequencies and can hide a wave, which still stands out in its octave.
    octaves = np.log2(tops).astype(int)
    leaders = [
        group[np.argmax(power[group])]
        for group in np.split(tops, 1 + np.flatnonzero(np.diff(octaves)))
        if len(group) > 3 and power[group].max() > 10 * np.sort(power[group])[len(group) // 2]
    ]
    chosen = np.concatenate([strongest, np.array(leaders, np.intp)])
    powers = np.sqrt(power[chosen] / power.max(initial=1e-300))
    powers[len(strongest) :] = np.maximum(powers[len(strongest) :], 0.3)
    return spacing * chosen, powers**2 + 0.02, spacing * len(power)
