"""Other starts for a likelihood that fails from the minimum of its sketch.

On a histogram, a shape may end endlessly wide or within one bin. From the first the real fit has no
slope to follow, and from the second it shrinks onto one event.
"""

import math
from collections.abc import Iterator

import numpy as np

from talweg.arrays import Floats
from talweg.starts.probing import examine
from talweg.starts.proposals import Proposals

# Choices, in units of the range.
_LEAST_WIDTHS, _MOST_WIDTH = (1e-4, 1e-3, 0.003, 0.01, 0.03, 0.1), 10.0


def tamer_starts(proposals: Proposals, point: Floats) -> Iterator[Floats]:
    """The point with the widths of its shapes brought into an ever narrower range."""
    setup, objective, last = proposals.setup, proposals.objective, point
    scales = {
        setup.free.index(name): role
        for outline in proposals.outlines
        for shape, _ in (outline.models if outline.normalised else ())
        for name, role in examine(shape, outline.x, setup, normalised=True).roles.items()
        if role.kind == "scale" and role.power
    }
    for least in _LEAST_WIDTHS:
        tamer = point.copy()
        for j, role in scales.items():
            width, span = abs(point[j]) ** (1 / role.power), np.ptp(role.variable)
            if not least * span <= width <= _MOST_WIDTH * span:
                width = np.clip(width, least * span, _MOST_WIDTH * span)
                tamer[j] = math.copysign(width**role.power, point[j])
        tamer = tamer.clip(objective.lower, objective.upper)
        if not np.array_equal(tamer, last):
            yield (last := tamer)
