"""Error bars and pulls of Poisson counts."""

import numpy as np
lazy from scipy.special import gammaincinv, ndtr, xlogy

from talweg.arrays import Floats


def poisson_bars(counts: Floats) -> Floats:
    """The arms (2, n) of Garwood's 68 % interval, which unlike sqrt(n) holds for an empty bin."""
    distinct, places = np.unique(counts, return_inverse=True)
    low = np.where(distinct > 0, gammaincinv(distinct, ndtr(-1)), 0.0)
    high = gammaincinv(distinct + 1, ndtr(1))
    return np.array([distinct - low, high - distinct])[:, places]


def poisson_pulls(counts: Floats, means: Floats) -> Floats:
    """The signed square root of each count's deviance."""
    deviances = 2 * (means - counts + xlogy(counts, counts) - xlogy(counts, means))
    return np.asarray(np.sign(counts - means) * np.sqrt(abs(deviances)))
