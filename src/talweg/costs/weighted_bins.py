"""A variance model for sums of weights, which turns them into effective Poisson counts.

A bin with the mean mu is given the variance (mu + offset) / scale. The offset is the noise that a
subtracted background or negative weights leave in a bin that expects nothing. Arrays have the bins
along their last axis, and any leading axes count histograms.
"""

from typing import Any, NamedTuple

import numpy as np

from talweg.arrays import Floats

# A choice: the effective counts from which a local scale is taken, for each unit of
# `weight_spread`. That fixes it to a tenth.
_POOLED_COUNTS = 100.0
# A choice: with an offset this far above every count, the fit is already unweighted least squares.
_LARGEST_OFFSET = 10.0
# A choice: the offset is so many times the most negative bin, whose noise is then nearly symmetric.
_ROOM = 4.0


class Weighting(NamedTuple):
    """The variance model of some histograms."""

    offset: Any
    scale: Any
    """One for all bins, which the fit uses. A bin's own sum(w) / sum(w^2) falls when a heavy event
    raises its content, and would bias the fit low."""

    local_scales: Floats
    """One for each bin, pooled with its neighbours. They serve the pulls, chi2 and toys."""

    @classmethod
    def of(cls, sums: Floats, variances: Floats, used: Floats | None = None) -> "Weighting":
        """From each bin's sum(w) and sum(w^2). Both are 0 where ``used`` is."""
        used = np.ones(sums.shape[-1]) if used is None else used
        negative, size = sums < 0, abs(sums)
        # The variance is taken as noise + slope * mu, and a negative bin holds little but noise.
        noise = (variances * negative).sum(axis=-1) / np.maximum(negative.sum(axis=-1), 1)
        slope = _ratio(variances.sum(axis=-1) - noise * used.sum(), size.sum(axis=-1))
        slope = np.maximum(slope, _ratio(noise, _LARGEST_OFFSET * size.max(axis=-1)))
        offset = np.maximum(_ratio(noise, slope), -_ROOM * sums.min(axis=-1))
        shifted = (sums + np.expand_dims(offset, -1)) * used
        scale = _ratio(shifted.sum(axis=-1), variances.sum(axis=-1))
        scale = np.where(scale > 0, scale, 1.0)  # a histogram with no entries
        return cls(offset + 0.0, scale + 0.0, _pooled_scales(shifted, variances, scale))

    def leaves(self) -> dict[str, Floats]:
        """By their names in `Expression.observed`."""
        return {"offset": self.offset, "scale": self.scale, "local scales": self.local_scales}


def _ratio(numerator: Any, denominator: Any) -> Any:
    return numerator / np.where(denominator > 0, denominator, np.inf)


def _pooled_scales(sums: Floats, variances: Floats, whole: Any) -> Floats:
    """sum(w) / sum(w^2) in the narrowest window around each bin that holds enough events."""
    scales = np.expand_dims(whole, -1) + np.zeros(sums.shape)
    pending, reach = np.ones(sums.shape, bool), 1
    needed = _POOLED_COUNTS * np.expand_dims(weight_spread(sums, variances), -1)
    while pending.any() and reach < 2 * sums.shape[-1]:
        local = _ratio(sums, variances)
        enough = pending & (local * sums > needed)
        scales[enough], pending = local[enough], pending & ~enough
        sums, variances, reach = _widened(sums, reach), _widened(variances, reach), 3 * reach
    return scales  # type: ignore[no-any-return]


def _widened(windows: Floats, width: int) -> Floats:
    """Sums over windows of some width, joined with those that adjoin them on each side."""
    wider = windows.copy()
    wider[..., width:] += windows[..., :-width]
    wider[..., :-width] += windows[..., width:]
    return wider


def weight_spread(sums: Floats, variances: Floats) -> Any:
    """E[w^2 (w / r - 1)^2] / E[w^2] with r = E[w^2] / E[w], which is 0 for equal weights.

    A bin's own r has that relative variance, divided by its effective counts. So it is read from
    the second differences of ln r over neighbouring filled bins, in which a trend cancels.
    """
    with np.errstate(all="ignore"):
        differences = np.diff(np.log(variances / sums), 2)
        inverse = variances / sums**2
        terms = differences**2 / (inverse[..., 2:] + 4 * inverse[..., 1:-1] + inverse[..., :-2])
    known = np.isfinite(terms)
    return _ratio(np.where(known, terms, 0.0).sum(axis=-1), known.sum(axis=-1))
