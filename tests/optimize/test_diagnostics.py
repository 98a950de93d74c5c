"""Effective sample size, R-hat and the tail index, on series for which they are known."""

import numpy as np
import pytest
from scipy.signal import lfilter

from talweg.optimize.sampling.diagnostics import mixing, tail_index


def noise(steps):
    return np.random.default_rng(1).normal(size=(8, steps, 1))


@pytest.mark.parametrize("memory", [0, 0.5, 0.95])
@pytest.mark.parametrize("steps", [4000, 40_000])
def test_the_effective_size_of_an_autoregressive_series(memory, steps):
    ess, rhat = mixing(lfilter([1], [1, -memory], noise(steps), axis=1))
    assert ess[0] == pytest.approx(8 * steps * (1 - memory) / (1 + memory), rel=0.15)
    assert rhat[0] < 1.02


@pytest.mark.parametrize("fault", ["place", "spread", "drift"])
def test_chains_that_disagree(fault):
    chains = noise(1000)
    if fault == "place":
        chains[0] += 2
    elif fault == "spread":
        chains[0] *= 4
    else:
        chains += np.linspace(0, 3, 1000)[:, None]
    assert mixing(chains)[1][0] > 1.1


@pytest.mark.parametrize("index", [0.3, 1.0])
def test_the_tail_index_of_pareto_weights(index):
    weights = np.random.default_rng(1).random(100_000) ** -index
    assert tail_index(weights) == pytest.approx(index, rel=0.1)
