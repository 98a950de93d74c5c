"""A variance model for sums of weights, which turns them into effective Poisson counts.

A bin with the mean mu is given the variance (mu + offset) / scale. The offset is the noise that a
subtracted background or negative weights leave in a bin that expects nothing. Arrays have the bins
along their last axis, and any leading axes count histograms.
"""

from typing import Any, NamedTuple

import numpy as np

from talweg.arrays import Floats

# Choices: the effective counts from which a local scale is taken, for each unit of
# `Weighting.spread`. With an offset, a bin's variance hardly follows its content: fewer will do.
_POOLED_COUNTS = 20.0, 100.0
# A choice: scales follow x where their variance is so many times that of a window's noise.
_NOISE_MARGIN = 4.0
# A choice: with an offset this far above every count, the fit is already unweighted least squares.
_LARGEST_OFFSET = 10.0
# A choice: the offset is so many times the most negative bin, whose noise is then nearly symmetric.
_ROOM = 4.0


class Weighting(NamedTuple):
    """The variance model of some histograms."""

    offset: Any
    scales: Floats
    """Those that the fit uses. Each comes from other bins, since a bin's own sum(w) / sum(w^2)
    falls when a heavy event raises its content, and would bias the fit low."""

    local_scales: Floats
    """Each from its own bin and the neighbours. They serve the pulls, chi2 and toys."""

    spread: Any
    """E[w^2 (w / r - 1)^2] / E[w^2] with r = E[w^2] / E[w], which is 0 for equal weights."""

    @classmethod
    def of(cls, sums: Floats, variances: Floats, used: Floats | None = None) -> Weighting:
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
        # With an offset, only the variance tells how many events a bin has.
        events = np.where(
            np.expand_dims(offset, -1) > 0,
            variances * np.expand_dims(scale, -1) ** 2,
            _ratio(sums**2, variances),
        )
        spread = _spread(shifted, variances, events)
        pooled = np.where(np.expand_dims(offset, -1) > 0, *_POOLED_COUNTS)
        needed, common = pooled * np.expand_dims(spread, -1), np.expand_dims(scale, -1)
        contents = np.array([shifted, variances, events])
        local = _pooled_scales(contents, needed, common, 0 * contents)
        # Shrink toward the common scale, which loses little unless the weights depend on x.
        ratios = np.log(_pooled_scales(contents, needed, common, contents) / common)
        shares = _ratio(events, events.sum(axis=-1, keepdims=True))
        trend = (shares * ratios**2).sum(axis=-1, keepdims=True)
        kept = np.maximum(_ratio(trend - _NOISE_MARGIN / pooled, trend), 0.0)
        return cls(offset + 0.0, common * np.exp(kept * ratios), local, spread)

    def leaves(self) -> dict[str, Floats]:
        """The arrays that a cost's graph holds, by their names in `Expression.observed`."""
        return {"offset": self.offset, "scales": self.scales, "local scales": self.local_scales}

    def draw(
        self, effective: Floats, used: Floats | None, random: np.random.Generator, sets: int
    ) -> dict[str, Floats]:
        """Compound Poisson toys (sets, bins), for the means of one histogram in effective counts.

        A histogram does not keep its weights. So each bin has light and heavy events, in numbers
        that give it its mean and its variance, and whose weights differ as much as `spread` says.
        """
        # Two kinds with 1 / w = scale (1 ± gap), each with half of the variance, have this spread.
        gaps = np.linspace(0, 0.9, 91)
        spreads = ((gaps / (1 + gaps)) ** 2 + (gaps / (1 - gaps)) ** 2) / 2
        factors = 1 + np.array([[1], [-1]]) * np.interp(self.spread, spreads, gaps)
        weights = 1 / (self.local_scales * factors)
        sums = weights * random.poisson(
            effective[..., None, :] * factors**2 / 2, (sets, *weights.shape)
        )
        counts = sums.sum(axis=1) - self.offset * (1.0 if used is None else used)
        variances = (weights * sums).sum(axis=1)
        leaves = Weighting.of(counts, variances, used).leaves()
        return {"counts": counts, "variances": variances, **leaves}


def _ratio(numerator: Any, denominator: Any) -> Any:
    return numerator / np.where(denominator > 0, denominator, np.inf)


def _pooled_scales(contents: Floats, needed: Floats, common: Floats, left_out: Floats) -> Floats:
    """sum(w) / sum(w^2) in the narrowest window around each bin that holds enough events.

    ``contents`` has those two sums and the effective counts along its first axis. ``left_out`` is
    taken from each window.
    """
    scales = common + np.zeros(contents.shape[1:])
    pending, reach, windows = np.ones(scales.shape, bool), 1, contents
    while pending.any() and reach < 2 * scales.shape[-1]:
        sums, variances, events = windows - left_out
        enough = pending & (events > needed) & (sums > 0) & (variances > 0)
        scales[enough], pending = sums[enough] / variances[enough], pending & ~enough
        windows, reach = _widened(windows, reach), 3 * reach
    return scales


def _widened(windows: Floats, width: int) -> Floats:
    """Sums over windows of some width, joined with those that adjoin them on each side."""
    wider = windows.copy()
    wider[..., width:] += windows[..., :-width]
    wider[..., :-width] += windows[..., width:]
    return wider


def _spread(sums: Floats, variances: Floats, events: Floats) -> Any:
    """Estimate `Weighting.spread` from the second differences of ln r over filled bins.

    A bin's own r has the relative variance spread / events, and a trend in r cancels.
    """
    with np.errstate(all="ignore"):
        differences, inverse = np.diff(np.log(variances / sums), 2), 1 / events
        terms = differences**2 / (inverse[..., 2:] + 4 * inverse[..., 1:-1] + inverse[..., :-2])
    known = np.isfinite(terms)
    return _ratio(np.where(known, terms, 0.0).sum(axis=-1), known.sum(axis=-1))
