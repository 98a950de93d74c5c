"""Fitted sizes of uncertainties, unequal bars, prediction bands and inverse prediction."""

from functools import partial

import numpy as np
from scipy import stats

import talweg as tw
from benchmarks.calibration.experiments import DECAY, LINE, Experiment, decay
from benchmarks.calibration.hypotheses import SIZE, Hypothesis

S = tw.Uncertainty("s")


def pooled(random, n):
    """Three short series on one slope."""
    x = np.linspace(0, 1, n)
    return sum(
        tw.LeastSquares(f"a{j} + b*x", x, random.normal(j + 2 * x, 0.3), S) for j in range(3)
    )


def separate(random, n):
    """Ten sets, each with a scatter of its own."""
    sources = [tw.Uncertainty(f"s{j}") for j in range(10)]
    return sum(tw.LeastSquares("m", np.arange(n), random.normal(1, 0.5, n), s) for s in sources)


def weights(random, n):
    t = np.linspace(0, 8, n)
    sigma = 1 + t / 2
    y = random.normal(decay(t, **DECAY), 0.03 * sigma)
    return tw.LeastSquares(decay, t, y, tw.Uncertainty("s", times=sigma))


def relative(random, n):
    t = np.linspace(0, 8, n)
    y = decay(t, **DECAY) * random.normal(1, 0.05, n)
    return tw.LeastSquares(decay, t, y, tw.Uncertainty("s", relative=True))


def intrinsic(random, n, xerr=None):
    x, sigma = np.linspace(0, 5, n), random.uniform(0.1, 0.6, n)
    y = random.normal(LINE["a"] + LINE["b"] * x, np.hypot(sigma, 0.5))
    return tw.LeastSquares("a + b*x", random.normal(x, xerr or 0), y, sigma + S, xerr)


def unequal_bars(random, n):
    """Lifetimes from twenty decays each, with the bars of their likelihoods."""
    x = np.linspace(0, 1, n)
    y = random.gamma(20, (LINE["a"] + LINE["b"] * x) / 20)
    return tw.LeastSquares("a + b*x", x, y, tw.Asymmetric(0.1934 * y, 0.2609 * y))


def _calibration(random, kind):
    """A fit, and one new observation at t = 1.5."""
    t = np.append(np.linspace(0, 8, 10), 1.5)
    mean = decay(t, **DECAY)
    if kind == "counts":
        y = random.poisson(40 * mean)
        return tw.fit(tw.Counts(decay, t[:-1], y[:-1]), [200, 2, 20]), y[-1]
    sigma, yerr = {
        "estimated": (0.1, None),
        "known": (0.1, 0.1),
        "relative": (0.04 * mean, tw.Uncertainty("s", relative=True)),
        "intrinsic": (np.hypot(0.05, 0.1), 0.05 + S),
    }[kind]
    y = random.normal(mean, sigma)
    return tw.fit(tw.LeastSquares(decay, t[:-1], y[:-1], yerr), DECAY), y[-1]


def outside_band(random, kind):
    result, y = _calibration(random, kind)
    low, high = result.band(1.5, 1 - SIZE, observation=True)
    return not low <= y <= high


def inverse_misses(random, kind):
    result, y = _calibration(random, kind)
    x, error = result.invert(y, within=(-2, 8))
    law = stats.norm if kind in ("known", "counts") else stats.t(result.ndf)
    return abs(x - 1.5) > law.isf(SIZE / 2) * error


def ratio_misses(random):
    x = np.linspace(0, 1, 8)
    result = tw.fit(tw.LeastSquares("a + b*x", x, random.normal(1 + 2 * x, 0.5)))
    low, high = result.interval("a/b", 1 - SIZE)
    return not low <= 0.5 <= high


_SEPARATE = {"m": 1.0} | {f"s{j}": 0.5 for j in range(10)}
EXPERIMENTS = [
    Experiment("Fitted size: pooled", pooled, {"a0": 0, "a1": 1, "a2": 2, "b": 2, "s": 0.3}, (4,)),
    Experiment("Fitted size: weights", weights, DECAY | {"s": 0.03}, (12, 200)),
    Experiment("Fitted size: relative", relative, DECAY | {"s": 0.05}, (12, 200)),
    Experiment("Fitted size: intrinsic", intrinsic, LINE | {"s": 0.5}, (10, 100)),
    Experiment(
        "Fitted size: intrinsic, x errors", partial(intrinsic, xerr=0.2), LINE | {"s": 0.5}, (30,)
    ),
    Experiment("Fitted size: ten separate sets", separate, _SEPARATE, (4,), judged=("m",)),
    Experiment("Unequal bars", unequal_bars, LINE, (10,)),
]
HYPOTHESES = [
    *(
        Hypothesis(f"A new observation is in its band: {kind}", partial(outside_band, kind=kind))
        for kind in ("estimated", "known", "relative", "intrinsic", "counts")
    ),
    *(
        Hypothesis(f"Inverse prediction: {kind}", partial(inverse_misses, kind=kind))
        for kind in ("estimated", "known", "relative", "counts")
    ),
    Hypothesis("The interval of a ratio holds it", ratio_misses, 0.5),
]
