"""A convolution as Chebyshev series on panels, so that many points need few integrals."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
lazy from numpy.polynomial.chebyshev import chebvander

from talweg.arrays import Floats
from talweg.models.convolution.landmarks import graded
from talweg.models.convolution.quadrature import Quadrature
from talweg.models.densities.cubature import unit_rule

TERMS = 16
# A choice, in widths: the first cuts round a peak.
_CUTS = np.concatenate([[1.5, 3.5], 8 * 2.5 ** np.arange(45)])
# The last terms of a series, as a share of its panel's height, but of no less than a share of the
# highest. Where they are more than `_LOST` of a value, that gets an integral of its own.
_TOLERANCE, _LEAST_HEIGHT, _LOST = 1e-7, 1e-6, 1e-4
# Choices. If more points than the last lie in far tails, another shape must be explaining them.
_MOST_ROUNDS, _MOST_PANELS, _MOST_LOST = 40, 500, 1024
# Choices: an endless range is cut off so many reaches away, where this share may be left.
_FAR, _MOST_BEYOND = 1e12, 1e-6


@cache
def _grid() -> tuple[Floats, Any]:
    """Points on [0, 1] with both ends, and what takes values there to coefficients."""
    points = (1 - 1e-10) * np.cos(np.linspace(np.pi, 0, TERMS))
    return (points + 1) / 2, np.linalg.inv(chebvander(points, TERMS - 1)).T


@dataclass(frozen=True)
class Table:
    """The series of the integrals of a `Quadrature`, and of their derivatives."""

    quadrature: Quadrature
    cuts: Floats
    coefficients: Floats
    """Shape (derivatives, panels, terms)."""

    @classmethod
    def of(cls, quadrature: Quadrature, low: float, high: float) -> Table:
        shape, kernel, reach = quadrature.shape, quadrature.kernel, quadrature.reach
        cuts = [np.array([low, high]), np.add.outer(shape.edges, kernel.edges).ravel()]
        shape_peaks, kernel_peaks = (
            each.peaks + [(at, 0.0) for at in each.edges] for each in (shape, kernel)
        )
        for a, v in shape_peaks:
            cuts += [
                a + b + graded(max(v, w), max(reach, high - low), _CUTS)
                for b, w in kernel_peaks
                if v or w
            ]
        inner = np.unique(np.concatenate(cuts).clip(low, high))
        ends, found, highest = np.array([inner[:-1], inner[1:]]), [], 0.0
        (points, to_coefficients), spent = _grid(), 0
        for rounds_left in range(_MOST_ROUNDS, -1, -1):
            x = ends[0, :, None] + np.diff(ends, axis=0).T * points
            values = quadrature(x.ravel()).reshape(-1, *x.shape)
            series, heights = values @ to_coefficients, abs(values[0]).max(axis=1)
            highest = max(highest, heights.max())
            is_rough = _last_terms(series) > _TOLERANCE * np.maximum(
                heights, _LEAST_HEIGHT * highest
            )
            spent += len(heights)
            if not rounds_left or spent + 2 * is_rough.sum() > _MOST_PANELS:
                series[:, _last_terms(series) > _LOST * highest], is_rough[:] = np.nan, False
            found.append((ends[0, ~is_rough], series[:, ~is_rough]))
            if not is_rough.any():
                break
            (first, last), middle = ends[:, is_rough], ends[:, is_rough].mean(axis=0)
            ends = np.concatenate([[first, middle], [middle, last]], axis=1)
        firsts, parts = zip(*found, strict=True)
        order = np.argsort(starts := np.concatenate(firsts))
        return cls(
            quadrature, np.append(starts[order], high), np.concatenate(parts, axis=1)[:, order]
        )

    def __call__(self, x: Floats) -> Floats:
        """An array (derivatives, len(x)), for rising x."""
        bounds = np.concatenate([[0], x.searchsorted(self.cuts[1:-1]), [len(x)]])
        sizes, out = np.diff(bounds), np.empty((len(self.coefficients), len(x)))
        u = 2 * (x - np.repeat(self.cuts[:-1], sizes)) / np.repeat(np.diff(self.cuts), sizes) - 1
        terms = chebvander(u, TERMS - 1).T
        for panel in np.flatnonzero(sizes).tolist():
            own = slice(bounds[panel], bounds[panel + 1])
            np.matmul(self.coefficients[:, panel], terms[:, own], out=out[:, own])
        lost = np.flatnonzero(
            np.repeat(_last_terms(self.coefficients), sizes) > _LOST * abs(out[0])
        )
        if 0 < len(lost) <= _MOST_LOST:
            out[:, lost] = self.quadrature(x[lost])
        return out

    def integrals(self, edges: Floats) -> Floats:
        """An array (derivatives, len(edges) - 1) of those between neighbouring edges."""
        finite = edges.clip(*self.cuts[[0, -1]])
        cuts = np.union1d(finite, self.cuts.clip(finite[0], finite[-1]))
        (points, weights), widths = unit_rule(TERMS // 2), np.diff(cuts)
        values = self((cuts[:-1, None] + widths[:, None] * points).ravel())
        pieces = values.reshape(len(values), len(widths), -1) @ weights * widths
        beyond = abs(pieces[0, [0, -1]]) > _MOST_BEYOND * abs(pieces[0]).sum()
        pieces[:, np.array([0, -1])[beyond & np.isinf(edges[[0, -1]])]] = np.nan
        return np.add.reduceat(pieces, cuts.searchsorted(finite[:-1]), axis=1)


def _last_terms(series: Floats) -> Floats:
    return abs(series[0, :, -2:]).max(axis=1)


def finite_ends(quadrature: Quadrature, low: float, high: float) -> tuple[float, float]:
    """Those of a table for a range that may be endless."""
    far = _FAR * quadrature.reach
    return max(low, -far) if np.isinf(low) else low, min(high, far) if np.isinf(high) else high
