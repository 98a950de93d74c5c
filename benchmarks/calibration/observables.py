"""Experiments with several observables, windows and convolutions. None uses Talweg to draw."""

import numpy as np
from scipy import stats

import talweg as tw
from benchmarks.calibration.experiments import Experiment
from benchmarks.calibration.hypotheses import SIZE, Hypothesis

RANGES = {"m": (0, 10), "t": (0, 8)}
PRODUCTS = {
    "signal": "gauss(m, mu, sigma)*exponential(t, tau)",
    "background": "exponential(m, fall)*exponential(t, prompt)",
}
SHAPES = {"mu": 4.0, "sigma": 0.5, "tau": 1.5, "fall": 5.0, "prompt": 0.6}
CORRELATED = (
    "exp(-(((x - a)/sx)^2 - 2*rho*(x - a)*(y - b)/(sx*sy) + ((y - b)/sy)^2)/(2*(1 - rho^2)))"
)
NORMAL = {"a": 0.2, "b": -0.1, "sx": 1.0, "sy": 1.5, "rho": 0.6}
BOX = {"x": (-3, 3), "y": (-4, 4)}


def falling(random, scale, end, count):
    return stats.truncexpon(end / scale, scale=scale).rvs(count, random_state=random)


def yields(size):
    return {"signal": 0.3 * size, "background": 0.7 * size} | SHAPES


def mass_and_time(random, size):
    signal, background = random.poisson([0.3 * size, 0.7 * size])
    return {
        "m": np.r_[random.normal(4, 0.5, signal), falling(random, 5, 10, background)],
        "t": np.r_[falling(random, 1.5, 8, signal), falling(random, 0.6, 8, background)],
    }


def products(random, size):
    return tw.Unbinned(PRODUCTS, mass_and_time(random, size), RANGES)


def correlated(random, size):
    x, y = random.multivariate_normal([0.2, -0.1], [[1, 0.9], [0.9, 2.25]], size).T
    return {"x": x, "y": y}


def correlated_events(random, size):
    return tw.Unbinned(CORRELATED, correlated(random, size), BOX)


def correlated_bins(random, size):
    return tw.Binned(
        CORRELATED, np.histogram2d(*correlated(random, size).values(), 6, [*BOX.values()])
    )


def decay_times(random, size):
    dt = 0.05 + random.gamma(4, 0.08, size)
    t = random.normal(random.exponential(1.5, size), 1.1 * dt)
    return tw.Unbinned(
        "exp_gauss(t, tau, 0, scale*dt)", {"t": t, "dt": dt}, {"t": (-2, 9)}, given="dt"
    )


def sidebands(random, size):
    events = random.exponential(5, random.poisson(size))
    return tw.Unbinned({"n*0.5": tw.shapes.exponential}, events, [(0, 3), (5, 10)])


def in_sidebands(size):
    return {"n": 2 * size * np.diff(stats.expon.cdf([[0, 3], [5, 10]], scale=5)).sum(), "tau": 5.0}


SMEARED = tw.convolve(tw.shapes.lorentz, "gauss(x, 0, sigma)")


def smeared(random, size):
    return tw.Unbinned(SMEARED, random.normal(0.7 * random.standard_cauchy(size), 1), (-8, 8))


def goodness(random):
    result = tw.fit(products(random, 500), yields(500))
    return result.goodness(99, random.integers(2**31)) <= SIZE


EXPERIMENTS = [
    Experiment(
        "Events in two observables, extended",
        products,
        yields,
        (1000,),
        judged=("signal", "sigma", "tau"),
    ),
    Experiment(
        "Events of a correlated Gaussian", correlated_events, NORMAL, (500,), judged=("sx", "rho")
    ),
    Experiment(
        "A correlated Gaussian in 6 × 6 bins",
        correlated_bins,
        NORMAL,
        (2000,),
        judged=("sx", "rho"),
    ),
    Experiment("Decay times, given their errors", decay_times, {"tau": 1.5, "scale": 1.1}, (1000,)),
    Experiment("Two windows, and a yield that is a formula", sidebands, in_sidebands, (500,)),
    Experiment(
        "A Lorentz peak convolved with a Gaussian",
        smeared,
        {"mu": 0.0, "gamma": 0.7, "sigma": 1.0},
        (2000,),
        judged=("sigma",),
    ),
]

HYPOTHESES = [Hypothesis("`goodness` of events in two observables", goodness, 0.3)]
