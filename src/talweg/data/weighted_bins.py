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

    spread: Any
    """E[w^2 (w / r - 1)^2] / E[w^2] with r = E[w^2] / E[w], which is 0 for equal weights."""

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
        # With an offset, only the variance tells how many events a bin has.
        events = np.where(
            np.expand_dims(offset, -1) > 0,
            variances * np.expand_dims(scale, -1) ** 2,
            _ratio(sums**2, variances),
        )
        spread = _spread(shifted, variances, events)
        needed = np.expand_dims(np.where(offset > 0, *_POOLED_COUNTS) * spread, -1)
        local = _pooled_scales(np.array([shifted, variances, events]), needed, scale)
        return cls(offset + 0.0, scale + 0.0, local, spread)

    def leaves(self) -> dict[str, Floats]:
        """By their names in `Expression.observed`."""
        return {"offset": self.offset, "scale": self.scale, "local scales": self.local_scales}


def _ratio(numerator: Any, denominator: Any) -> Any:
    return numerator / np.where(denominator > 0, denominator, np.inf)


def _pooled_scales(windows: Floats, needed: Floats, whole: Any) -> Floats:
    """sum(w) / sum(w^2) in the narrowest window around each bin that holds enough events.

    ``windows`` has those two sums and the effective counts along its first axis.
    """
    scales = np.expand_dims(whole, -1) + np.zeros(windows.shape[1:])
    pending, reach = np.ones(scales.shape, bool), 1
    while pending.any() and reach < 2 * scales.shape[-1]:
        enough = pending & (windows[2] > needed)
        scales[enough], pending = _ratio(*windows[:2])[enough], pending & ~enough
        windows, reach = _widened(windows, reach), 3 * reach
    return scales  # type: ignore[no-any-return]


def _widened(windows: Floats, width: int) -> Floats:
    """Sums over windows of some width, joined with those that adjoin them on each side."""
    wider = windows.copy()
    wider[..., width:] += windows[..., :-width]
    wider[..., :-width] += windows[..., width:]
    return wider


def _spread(sums: Floats, variances: Floats, events: Floats) -> Any:
    """A bin's own r has the relative variance `Weighting.spread` / events. So that is read from
    the second differences of ln r over neighbouring filled bins, in which a trend cancels.
    """
    with np.errstate(all="ignore"):
        differences, inverse = np.diff(np.log(variances / sums), 2), 1 / events
        terms = differences**2 / (inverse[..., 2:] + 4 * inverse[..., 1:-1] + inverse[..., :-2])
    known = np.isfinite(terms)
    return _ratio(np.where(known, terms, 0.0).sum(axis=-1), known.sum(axis=-1))
