"""Tell a fit that is plainly wrong where counts are too few for a p-value."""

import math

import numpy as np

from talweg.arrays import Floats
from talweg.inference.estimate import Estimate

# Choices: standard deviations, and room for the long tail that a handful of counts gives.
_PLAINLY, _ROOM = 5.0, 15.0


def usual_deviance(estimate: Estimate, found: float) -> float | None:
    """The cost that a correct model would have on average, if the one found is far above that."""
    problem, mean, variance = estimate.problem, 0.0, 0.0
    for each in problem.expressions:
        if each.goodness != "deviance" or each.expected is None:
            mean, variance = mean + each.measurements, variance + 2 * each.measurements
            continue
        expected = problem.column(each.expected, each.terms[0].axis, estimate.point)
        scales = each.observed["scales"].value if "scales" in each.observed else 1.0
        means, variances = _moments(expected * scales)
        mean, variance = mean + means.sum(), variance + variances.sum()
    return mean if found > mean + _PLAINLY * math.sqrt(variance) + _ROOM else None


def _moments(expected: Floats) -> tuple[Floats, Floats]:
    """The mean and variance of each bin's deviance, which tend to 1 and 2 for large counts."""
    mu, n = np.geomspace(1e-6, 30, 80)[:, None], np.arange(100.0)
    chances = np.exp(n * np.log(mu) - mu - np.cumsum(np.log(np.maximum(n, 1))))
    deviances = 2 * (mu - n + n * np.log(np.maximum(n, 1) / mu))
    means = np.sum(chances * deviances, axis=1)
    variances = np.sum(chances * deviances**2, axis=1) - means**2
    return np.interp(expected, mu[:, 0], means), np.interp(expected, mu[:, 0], variances)
