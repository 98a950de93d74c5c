"""Whether draws can be trusted. Vehtari et al., Bayesian Analysis 16, 667 (2021)."""

import numpy as np

from talweg.arrays import Floats

# A choice: longer chains are averaged in blocks first, which keeps the variance of their mean.
_MOST_BLOCKS = 2048


def _halves(chains: Floats) -> Floats:
    """Each chain cut in two, so that a drift shows as discord. Axes: chain, step, variable."""
    half = chains.shape[1] // 2
    return chains[:, : 2 * half].reshape(2 * len(chains), half, -1)


def mixing(chains: Floats) -> tuple[Floats, Floats]:
    """The effective sample size and the split R-hat of each variable.

    R-hat is the larger of those for the draws and for their distances from the centre, which
    shows chains that agree in place but not in spread.
    """
    if chains.shape[1] < 4:
        return np.ones(chains.shape[2]), np.full(chains.shape[2], np.inf)
    series = np.ascontiguousarray(_halves(chains).transpose(2, 0, 1))
    series = series - series.mean(axis=(1, 2), keepdims=True)
    with np.errstate(all="ignore"):
        rhat = np.maximum(_rhat(series), _rhat(np.abs(series)))
        ess = np.array([_effective_size(variable) for variable in series])
    return np.nan_to_num(ess, nan=1.0), np.nan_to_num(rhat, nan=np.inf, posinf=np.inf)


def _rhat(series: Floats) -> Floats:
    length, means = series.shape[2], series.mean(axis=2)
    within = (np.einsum("ijk,ijk->ij", series, series) / length - means**2).mean(axis=1)
    return np.asarray(
        np.sqrt(1 - 1 / length + means.var(axis=1, ddof=1) / within * (1 - 1 / length))
    )


def _effective_size(series: Floats) -> float:
    """Geyer's initial monotone sequence, on autocovariances that count the chains' disagreement."""
    count, length = series.shape
    variance = np.vdot(series, series) / series.size
    block = -(-length // _MOST_BLOCKS)
    length //= block
    blocks = series[:, : length * block].reshape(count, length, block).mean(axis=2)
    means = blocks.mean(axis=1, keepdims=True)
    padded = 1 << (2 * length - 1).bit_length()
    power = np.abs(np.fft.rfft(blocks - means, padded)) ** 2
    covariances = np.fft.irfft(power.mean(axis=0), padded)[:length] / length + means.var(ddof=1)
    pairs = covariances[: length // 2 * 2].reshape(-1, 2).sum(axis=1)
    pairs = np.minimum.accumulate(np.maximum(pairs, 0))
    variance_of_mean = (2 * pairs.sum() - covariances[0]) / blocks.size
    return float(variance / np.maximum(variance_of_mean, variance / series.size))


def tail_index(weights: Floats) -> float:
    """Hill's estimate of the Pareto shape k of the largest weights. Above ½, no variance exists."""
    count = int(min(weights.size / 5, 3 * weights.size**0.5))
    if count < 5:
        return 0.0
    largest = np.partition(weights, -count - 1)[-count - 1 :]
    return float(np.log(largest[1:] / largest[0]).mean()) if largest[0] > 0 else np.inf
