"""A peak's shape as the search sees it: which parameters are widths, and values for any width."""

import itertools
import math
from contextlib import suppress

import numpy as np

from talweg.arrays import Floats
from talweg.errors import InputError
from talweg.models.base import UNBOUNDED, Model

# Choices: far enough from 0 for a shape that needs a positive position, and a grid around it.
_CENTRE = 40.0
_OFFSETS = np.sinh(np.linspace(-4, 4, 401))
_MOST_WIDTHS = 3


class Profile:
    """A shape with the position ``mu``. Arrays of parameters are in the order of its names."""

    def __init__(self, shape: Model) -> None:
        self.shape, self.position = shape, shape.names.index("mu")
        self.broadcasts = False
        self.standard = np.array([_typical(shape, name) for name in shape.names])
        self.standard[self.position] = _CENTRE
        x = _CENTRE + _OFFSETS
        heights = self(x, self.standard[None])[0]
        self.powers = self._powers(x, heights)
        """The power of the unit of x that each parameter has."""
        upper = x[heights >= heights.max() / 2]
        if len(upper) < 2 or upper[0] == x[0] or upper[-1] == x[-1]:
            raise InputError(
                f"peaks: {shape.label} has no peak near mu. Give a shape such as tw.shapes.gauss, "
                "or start values for all parameters."
            )
        self.width, self.offset = np.ptp(upper), x[heights.argmax()] - _CENTRE
        with suppress(Exception):
            pair = np.array([self.standard, self.standard * 1.01])
            together = shape.function(x, *pair.T[:, :, None])
            self.broadcasts = np.allclose(together, self(x, pair), rtol=1e-12, atol=0)

    def __call__(self, x: Floats, table: Floats) -> Floats:
        """The heights (peaks, points) for parameters (peaks, names)."""
        if self.broadcasts:
            return np.asarray(self.shape.function(x, *table.T[:, :, None]))
        return np.reshape([self.shape.function(x, *row) for row in table], (len(table), len(x)))

    def placed(self, centre: float, width: float) -> Floats:
        """The parameters of a peak with this top and this full width at half maximum."""
        scale = width / self.width
        values: Floats = self.standard * scale**self.powers
        values[self.position] = centre - scale * self.offset * self.powers[self.position]
        return values

    def _powers(self, x: Floats, heights: Floats) -> Floats:
        """Dimensional analysis: the powers with which the shape stays the same in another unit."""
        others = [j for j in range(len(self.standard)) if j != self.position]
        for count in range(1, _MOST_WIDTHS + 1):
            for powers in itertools.product((1, -1, 2, -2), repeat=count):
                for chosen in itertools.combinations(others, count):
                    trial = np.zeros(len(self.standard))
                    trial[[self.position, *chosen]] = 1, *powers
                    scaled = self(2 * x, (self.standard * 2**trial)[None])[0]
                    if np.allclose(scaled / scaled.max(), heights / heights.max(), atol=1e-4):
                        return trial
        return np.zeros(len(self.standard))  # the width is built into the shape


def _typical(shape: Model, name: str) -> float:
    low, high = shape.bounds.get(name, UNBOUNDED)
    if name in shape.starts:
        return shape.starts[name]
    if math.isfinite(high - low):
        return low + 0.25 * (high - low)
    return low + 1 if math.isfinite(low) else min(1.0, high - 1)
