"""Find features too narrow for the rows of a sketch, so that it can have finer rows there.

A peak within one row shows neither its place nor its width, and the real fit would begin beside it.
"""

import math
from typing import NamedTuple

import numpy as np

from talweg.arrays import Floats

# Choices: the features that are kept, the new cuts in units of their width, and by how much the
# logarithm of a likelihood ratio must exceed that of the number of places that were tried.
_MOST, _AROUND, _MARGIN = 3, np.arange(-6, 7) / 3, 1.0
_MEDIAN_SQUARE = 0.4549  # of a standard normal variable


class _Feature(NamedTuple):
    strength: float
    centre: float
    width: float


def around_clusters(events: Floats, most: int) -> Floats:
    """Edges for the places where up to so many of some sorted events crowd together."""
    features, count = [], 4
    while count <= most and len(events) > 3 * count:
        side, stride = min(8 * count, (len(events) - count - 1) // 3), count // 4
        firsts = np.arange(0, len(events) - count, stride)
        low, high = events[firsts], events[firsts + count]
        before, after = (
            np.maximum(firsts - side, 0),
            np.minimum(firsts + count + side, len(events) - 1),
        )
        # The denser side counts, so that a slope or an edge is no cluster.
        density = np.fmax(
            (firsts - before) / (low - events[before]),
            (after - firsts - count) / (events[after] - high),
        )
        share = np.minimum(density * (high - low) / count, 1.0)
        strengths = np.where(share > 0, count * (share - 1 - np.log(share)), 0.0)
        features += _strongest(strengths, (low + high) / 2, high - low)
        count *= 2
    return _cuts(features, len(events))


def around_lines(pulls: Floats, widest: int) -> Floats:
    """Positions between rows, where runs of up to so many residuals stand out together."""
    features, sums, step = [], pulls, 1
    while step < widest:
        squares = (pairs := sums[:-1] + sums[1:]) ** 2
        noise = np.median(squares[:: len(squares) // 4096 + 1]) / _MEDIAN_SQUARE
        centres = step * np.arange(1.0, len(sums))
        features += _strongest(squares / (2 * noise), centres, np.full(len(pairs), 2.0 * step))
        sums, step = pairs[::2], 2 * step
    return _cuts(features, len(pulls))


def _strongest(strengths: Floats, centres: Floats, widths: Floats) -> list[_Feature]:
    found, strengths = [], np.nan_to_num(strengths)
    for _ in range(_MOST):
        j = int(np.argmax(strengths))
        found.append(_Feature(strengths[j], centres[j], widths[j]))
        strengths[max(j - 8, 0) : j + 9] = 0.0
    return found


def _cuts(features: list[_Feature], trials: int) -> Floats:
    kept: list[_Feature] = []
    for each in sorted(features, reverse=True):
        is_new = all(abs(each.centre - old.centre) > each.width + old.width for old in kept)
        if each.strength > math.log(trials) + _MARGIN and is_new and len(kept) < _MOST:
            kept.append(each)
    return np.array([each.centre + each.width * _AROUND for each in kept]).reshape(-1)
