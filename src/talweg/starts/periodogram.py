"""The periodogram of a signal on even or uneven points, and their spectral window."""

import functools
import math

import numpy as np

from talweg.arrays import Floats

# Choices: the points of a periodogram for each independent frequency and in all, and how many
# data points are enough to show how they are grouped.
_OVERSAMPLING, _LONGEST_TRANSFORM, _ENOUGH_POINTS = 8, 2**21, 256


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
