"""What many toys say of a fit: bias, pulls, coverage, and whether chi2 follows its distribution.

Columns are read in stretches, so that ten million toys need no array of that length beside them.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from talweg.arrays import Floats, Integers
from talweg.fitting.confidence import ONE_SIGMA
from talweg.studies.table import STATUSES, Rows

_STRETCH = 2**16
_MOST_BINS = 20

Column = Callable[[slice], Floats]
"""Gives some rows of a quantity, with NaN where a toy has none."""


class Measured(NamedTuple):
    """A property of the toys, with its statistical error."""

    value: float
    error: float

    def deviation(self, expected: float) -> float:
        """How many of its errors it lies from a value."""
        return abs(self.value - expected) / self.error if self.error > 0 else 0.0


@dataclass(frozen=True)
class Moments:
    count: int
    mean: Measured
    variance: Measured

    @property
    def width(self) -> Measured:
        root = math.sqrt(self.variance.value)
        return Measured(root, self.variance.error / (2 * root) if root else 0.0)


@dataclass(frozen=True)
class ParameterSummary:
    truth: float
    bias: Measured
    spread: Measured
    """The standard deviation of the estimates."""
    pull_mean: Measured
    pull_width: Measured
    coverage: Measured
    """The share of the toys whose estimate lies within its error of the truth."""


@dataclass(frozen=True)
class ToySummary:
    """The numbers in the report of some toys."""

    count: int
    seed: int
    statuses: Mapping[str, int]
    parameters: Mapping[str, ParameterSummary]
    expected_width: float
    """Of the pulls: 1, or that of Student's t where the scatter is estimated."""
    expected_coverage: float
    ndf: float | None
    chi2: Moments | None
    """None unless it is meant to follow the chi2 distribution."""
    pvalue_counts: Integers | None
    """In equal bins from 0 to 1."""
    uniformity: float | None
    """The p-value of Pearson's test that those counts are level."""
    student_ndf: float | None
    expected_chi2: tuple[float, float] | None
    """Its mean and variance. For few counts they are not ``ndf`` and twice that."""


def stretches(count: int) -> Iterator[slice]:
    return (slice(first, first + _STRETCH) for first in range(0, count, _STRETCH))


def finite_stretches(column: Column, count: int) -> Iterator[Floats]:
    for rows in stretches(count):
        values = column(rows)
        yield values[np.isfinite(values)]


def moments(column: Column, count: int) -> Moments:
    """The error of the variance comes from the fourth moment, and assumes no shape."""
    sums, centre = np.zeros(5), None
    with np.errstate(all="ignore"):
        for values in finite_stretches(column, count):
            if values.size:
                centre = float(values.mean()) if centre is None else centre
                d = values - centre
                square = d * d
                sums += d.size, d.sum(), square.sum(), (square * d).sum(), (square**2).sum()
        n, (m1, m2, m3, m4) = sums[0], sums[1:] / sums[0]
        variance = max(m2 - m1**2, 0.0) * n / (n - 1)
        fourth = m4 - 4 * m1 * m3 + 6 * m1**2 * m2 - 3 * m1**4
        of_variance = np.sqrt(max(fourth - variance**2 * (n - 3) / (n - 1), 0.0) / n)
        mean = Measured(float((centre or 0.0) + m1), float(np.sqrt(variance / n)))
    return Moments(int(n), mean, Measured(float(variance), float(of_variance)))


def histogram(column: Column, count: int, bins: int, ends: tuple[float, float]) -> Integers:
    counts = np.zeros(bins, np.int64)
    for values in finite_stretches(column, count):
        counts += np.histogram(values, bins, ends)[0]
    return counts


def pulls(rows: Rows, name: str, truth: float) -> Column:
    """An estimate without a finite error above 0 has no pull."""

    def column(part: slice) -> Floats:
        errors = rows.columns["error", name][part]
        usable = np.where((errors > 0) & (errors < math.inf), errors, np.nan)
        return (rows.columns["value", name][part] - truth) / usable

    return column


def pvalues(rows: Rows) -> Column:
    def column(part: slice) -> Floats:
        chi2, mean = rows.columns["chi2"][part], rows.columns["ndf"][part]
        if "chi2 mean" in rows.columns:  # as in `goodness.pvalue`
            mean = rows.columns["chi2 mean"][part]
            with np.errstate(invalid="ignore"):
                scale = 2 * mean / rows.columns["chi2 variance"][part]
            chi2, mean = scale * chi2, scale * mean
        return special.chdtrc(np.where(mean > 0, mean, np.nan), chi2)  # type: ignore[no-any-return]

    return column


def whole(column: Column, count: int) -> Floats:
    values = np.empty(count)
    for rows in stretches(count):
        values[rows] = column(rows)
    values.setflags(write=False)
    return values


def status_counts(rows: Rows) -> dict[str, int]:
    counts = np.zeros(len(STATUSES), np.int64)
    for part in stretches(len(rows)):
        counts += np.bincount(rows.status[part], minlength=len(STATUSES))
    return dict(zip(STATUSES, counts.tolist(), strict=True))


def summarise(
    rows: Rows, truth: Mapping[str, float], seed: int, tested: bool, scatter_estimated: bool
) -> ToySummary:
    """``truth`` holds the parameters to report; ``tested`` says if chi2 has a distribution."""
    count, width, coverage = len(rows), 1.0, ONE_SIGMA
    student_ndf = None
    if scatter_estimated:
        student_ndf = moments(rows.columns["ndf"].__getitem__, count).mean.value
        width = math.sqrt(student_ndf / (student_ndf - 2)) if student_ndf > 2 else math.inf
        coverage = 2 * float(special.stdtr(student_ndf, 1.0)) - 1
    ndf = chi2 = counts = uniformity = expected = None
    if tested and count:
        ndf = moments(rows.columns["ndf"].__getitem__, count).mean.value
    if ndf is not None and ndf > 0:
        chi2, expected = moments(rows.columns["chi2"].__getitem__, count), (ndf, 2 * ndf)
        if "chi2 mean" in rows.columns:
            mean, variance = (rows.columns[f"chi2 {key}"] for key in ("mean", "variance"))
            expected = float(np.nanmean(mean[:_STRETCH])), float(np.nanmean(variance[:_STRETCH]))
        counts = histogram(pvalues(rows), count, min(max(count // 20, 2), _MOST_BINS), (0.0, 1.0))
        pearson = np.var(counts) * len(counts) / max(counts.mean(), 1e-300)
        uniformity = float(special.chdtrc(len(counts) - 1, pearson)) if counts.any() else None
    parameters = {name: _parameter(rows, name, value) for name, value in truth.items() if count}
    return ToySummary(
        count, seed, status_counts(rows), parameters, width, coverage, ndf, chi2, counts,
        uniformity, student_ndf, expected,
    )  # fmt: skip


def _parameter(rows: Rows, name: str, truth: float) -> ParameterSummary:
    """A toy that leaves this parameter undetermined has no estimate of it to count."""
    values, errors, count = rows.columns["value", name], rows.columns["error", name], len(rows)

    def offsets(part: slice) -> Floats:
        return np.where(np.isfinite(errors[part]), values[part] - truth, np.nan)

    estimates, pull = moments(offsets, count), moments(pulls(rows, name, truth), count)
    covered = sum(np.count_nonzero(abs(offsets(part)) <= errors[part]) for part in stretches(count))
    share = covered / estimates.count if estimates.count else math.nan
    coverage = Measured(share, math.sqrt(share * (1 - share) / max(estimates.count, 1)))
    return ParameterSummary(truth, estimates.mean, estimates.width, pull.mean, pull.width, coverage)
