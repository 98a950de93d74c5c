"""A large fit that begins on a sample ends where it would have without one."""

import numpy as np
import pytest
from cases import assert_same_fit, bell, decay
from untraceable import number

import talweg as tw
from talweg.fitting import local, subsample

X = np.linspace(0, 8, 50_000)
NOISE = np.random.default_rng(1).normal(size=len(X))
DRIFT = np.sin(X)
START = {"a": 4, "tau": 1.5, "c": 0.2}


def opaque(x, a, tau, c):
    return decay(x, a, number(tau), c)


def with_closure(x, a, tau, c):
    return a * np.exp(-x / tau) + c * DRIFT


def by_samples(x, a, tau, c):
    return a * np.exp(-np.arange(len(x)) * X[1] / tau) + c


def needle(x, a, tau, c, height, mu):
    return decay(x, a, tau, c) + height * np.exp(-0.5 * ((x - mu) / 3e-4) ** 2)


@pytest.mark.parametrize(
    ("model", "truth", "options", "used"),
    [
        (decay, (5, 2, 0.5), {}, True),
        (opaque, (5, 2, 0.5), {}, True),
        (decay, (5, 2, 0.5), {"yerr": None}, True),
        (decay, (5, 2, 0.5), {"xerr": 0.001}, True),
        (decay, (5, 2, 0.5), {"yerr": 0.1 + tw.Uncertainty(0.01, relative=True)}, True),
        (with_closure, (5, 2, 0.5), {}, False),
        (by_samples, (5, 2, 0.5), {}, False),
        (needle, (5, 2, 0.5, 3, 4), {}, False),
    ],
)
def test_the_sample_changes_no_result(model, truth, options, used, monkeypatch):
    cost = tw.LeastSquares(model, X, model(X, *truth) + 0.1 * NOISE, **{"yerr": 0.1} | options)
    start = START | ({"height": 2, "mu": 4.0001} if model is needle else {})
    outcomes, by_subsample = [], subsample.by_subsample

    def watched(*arguments):
        outcomes.append(by_subsample(*arguments))
        return outcomes[-1]

    monkeypatch.setattr(local, "by_subsample", watched)
    previewed = tw.fit(cost, start)
    assert (outcomes[0] is not None) == used
    monkeypatch.setattr(local, "MANY", np.inf)
    assert_same_fit(previewed, tw.fit(cost, start), 1e-5, 1e-5)


@pytest.mark.parametrize("seed", [8, 10])
def test_a_peak_that_only_all_the_data_show_is_kept(seed):
    x, truth = np.linspace(0, 10, 400_000), [0.06, 5, 0.3, 1]
    y = 0.06 * bell(x, 5, 0.3) + 1 + np.random.default_rng(seed).normal(size=len(x))
    result = tw.fit(tw.LeastSquares("a*exp(-((x - mu)/sigma)^2/2) + c", x, y, 1.0), truth)
    assert result.values["mu"] == pytest.approx(5, abs=0.2)
