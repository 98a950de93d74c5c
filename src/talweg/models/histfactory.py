"""The expected counts of a HistFactory model, with their exact first and second derivatives.

A cell is one bin of one sample. It expects

    (nominal + sum of shifts) * (product of the sample's scales) * (product of the cell's factors),

and a bin expects the sum of its cells. Each kind of modifier is one table with a row for each place
where it acts, so the work is a few dozen array operations however many modifiers there are.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from talweg.arrays import Flags, Floats, Integers
from talweg.models.exact_column import ExactColumn
from talweg.models.interpolation import EVEN_PART

# It stands in for a factor of 0, so that dividing a product by one factor leaves the others.
_TINY = 1e-60
_DERIVATIVE = np.diag(np.arange(1.0, len(EVEN_PART)), 1)


def _with_derivatives(coefficients: Floats) -> Floats:
    """Polynomials (7, ...) with their first and second derivatives, as (3, 7, ...)."""
    first = _DERIVATIVE @ coefficients
    return np.array([coefficients, first, _DERIVATIVE @ first])


_EVEN_PART = _with_derivatives(EVEN_PART)


class Shifts(NamedTuple):
    """Additive changes of cells, as in `even_part`. All arrays have one length."""

    cells: Integers
    parameters: Integers
    odd: Floats
    even: Floats


class Scales(NamedTuple):
    """Factors on whole samples. A parameter scales a sample at most once."""

    samples: Integers
    parameters: Integers
    coefficients: Floats
    """The `scale_coefficients` (9, rows). The outer slopes are NaN where there is no outside."""


class Factors(NamedTuple):
    """Parameters that multiply single cells."""

    cells: Integers
    parameters: Integers


class Rates(ExactColumn):
    """The expected count in each bin, as a function of m parameters."""

    def __init__(
        self,
        nominal: Floats,
        bins: Integers,
        samples: Integers,
        modifiers: tuple[Shifts, Scales, Factors],
        m: int,
    ) -> None:
        """The first three arrays have an element for each cell."""
        self.nominal, self.bins, self.samples, self.m = nominal, bins, samples, m
        self.shifts, self.scales, self.factors = shifts, scales, factors = modifiers
        self.bin_count, self.sample_count = int(bins.max()) + 1, int(samples.max()) + 1
        self.polynomials = _with_derivatives(scales.coefficients[2:])
        is_interpolated = np.isfinite(scales.coefficients[0])
        self.interpolated = np.union1d(shifts.parameters, scales.parameters[is_interpolated])
        # Shifts and factors are local: each has a derivative in one cell.
        cells, parameters = np.r_[shifts.cells, factors.cells], np.r_[shifts[1], factors[1]]
        self.local_bins = bins[cells]
        self.by_bin, self.by_sample = (rows[cells] * m + parameters for rows in (bins, samples))
        local, factor = _pairs(cells, factors.cells)
        distinct = local < len(shifts.cells) + factor
        local, factor = local[distinct], factors.parameters[factor[distinct]]
        self.pairs = local, factor, parameters[local] * m + factor
        """Each two local modifiers of one cell, of which the second is a factor, once."""

    def values(self, x: Floats) -> Floats:
        return Evaluation(self, x).rates

    def jacobian(self, x: Floats) -> Floats:
        return Evaluation(self, x).jacobian

    def hessians(self, x: Floats) -> Floats:
        return np.array([*map(Evaluation(self, x).hessian, np.eye(self.bin_count))])


def _pairs(left: Integers, right: Integers) -> tuple[Integers, Integers]:
    """The positions i and j of all equal elements left[i] and right[j]."""
    order = np.argsort(right, kind="stable")
    first, last = (np.searchsorted(right[order], left, side) for side in ("left", "right"))
    counts = last - first
    offsets = np.repeat(last - np.cumsum(counts), counts)
    return np.repeat(np.arange(len(left)), counts), order[offsets + np.arange(counts.sum())]


def _nonzero(factors: Floats) -> Floats:
    return np.where(abs(factors) < _TINY, _TINY, factors)


class Evaluation:
    """The `Rates` at one point. Derivatives are computed when they are asked for."""

    def __init__(self, model: Rates, x: Floats) -> None:
        self.model, self.x = model, _nonzero(x)
        shifts, scales, factors = model.shifts, model.scales, model.factors
        powers = np.ones((len(EVEN_PART), len(x)))
        powers[1:] = x
        powers = powers.cumprod(axis=0)
        self.even_part = _EVEN_PART @ powers
        self.scales = np.einsum("ijn,jn->in", model.polynomials, powers.take(scales.parameters, 1))
        """Like `even_part`, it has rows for the value and two derivatives."""
        if (outside := abs(x) > 1)[model.interpolated].any():
            self._extrapolate(x, outside)
        self.scales[0] = _nonzero(self.scales[0])
        products = np.ones(model.sample_count)
        np.multiply.at(products, scales.samples, self.scales[0])
        self.products = products[model.samples]
        np.multiply.at(self.products, factors.cells, self.x[factors.parameters])
        changes = shifts.odd * x[shifts.parameters]
        changes += shifts.even * self.even_part[0][shifts.parameters]
        changes = np.bincount(shifts.cells, changes, len(model.nominal))
        self.cells = (model.nominal + changes) * self.products
        rates = np.bincount(model.bins, self.cells)
        self.rates = np.where(abs(rates) < 1e15 * _TINY, 0.0, rates)

    def _extrapolate(self, x: Floats, outside: Flags) -> None:
        """Replace the polynomials beyond +-1."""
        _, parameters, (below, above, *_) = self.model.scales
        far = x[outside]
        self.even_part[:, outside] = abs(far), np.sign(far), 0 * far
        if (rows := np.flatnonzero(outside[parameters] & (below == below))).size:
            alpha = x[parameters[rows]]
            slopes = np.where(alpha < 0, below[rows], above[rows])
            self.scales[:, rows] = np.exp(alpha * slopes) * slopes ** np.arange(3)[:, None]

    @cached_property
    def _slopes(self) -> tuple[Floats, Floats]:
        """Of its cell by each local modifier; and (samples, m), of the logarithm of each scale."""
        model = self.model
        shifts, scales, factors = model.shifts, model.scales, model.factors
        shifted = shifts.odd + shifts.even * self.even_part[1][shifts.parameters]
        shifted *= self.products[shifts.cells]
        logarithmic = np.zeros((model.sample_count, model.m))
        logarithmic[scales.samples, scales.parameters] = self.scales[1] / self.scales[0]
        scaled = self.cells[factors.cells] / self.x[factors.parameters]
        return np.concatenate([shifted, scaled]), logarithmic

    @cached_property
    def jacobian(self) -> Floats:
        """Of the shape (bins, m)."""
        model, (local, logarithmic) = self.model, self._slopes
        by_sample = np.zeros((model.bin_count, model.sample_count))
        by_sample[model.bins, model.samples] = self.cells
        return by_sample @ logarithmic + self._table(model.by_bin, local, model.bin_count)

    def hessian(self, weights: Floats) -> Floats:
        """That (m, m) of the sum of the rates with these weights."""
        model, (local, logarithmic), m = self.model, self._slopes, self.model.m
        shifts, scales, (first, second, places) = model.shifts, model.scales, model.pairs
        local, weights = local * weights[model.local_bins], weights[model.bins]
        totals = np.bincount(model.samples, weights * self.cells)
        hessian = (logarithmic.T * totals) @ logarithmic
        bends = totals[scales.samples] * self.scales[2] / self.scales[0]
        even = shifts.even * (weights * self.products)[shifts.cells]
        diagonal = np.bincount(shifts.parameters, even, m) * self.even_part[2]
        hessian.flat[:: m + 1] = diagonal + np.bincount(scales.parameters, bends, m)
        mixed = self._table(model.by_sample, local, model.sample_count).T @ logarithmic
        mixed += self._table(places, local[first] / self.x[second], m)
        return hessian + mixed + mixed.T

    def _table(self, places: Integers, values: Floats, rows: int) -> Floats:
        return np.bincount(places, values, rows * self.model.m).reshape(rows, -1)
