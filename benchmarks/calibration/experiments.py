"""An experiment for each cost and error model. None uses Talweg to draw its data."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import stats

import talweg as tw


class Experiment(NamedTuple):
    label: str
    draw: Callable
    """Takes a random generator and a size, and gives a cost."""
    truth: dict
    sizes: tuple
    options: dict | None = None
    judged: tuple = ()
    """The parameters to report, if not all."""
    start: dict | None = None
    """If the truth does not name all parameters."""


DECAY = {"a": 5.0, "tau": 2.0, "c": 0.5}
PEAK = {"height": 6.0, "centre": 4.2, "width": 0.9}
WAVE = {"a": 2.0, "w": 1.8, "phase": 0.4}
LINE = {"a": 1.0, "b": 2.0}
RANGE = (0.0, 10.0)
SHAPES = {"signal": tw.shapes.gauss, "background": tw.shapes.exponential}
SHARED = {"mu": 4.0, "sigma": 0.5, "tau": 5.0}


def decay(t, a, tau, c):
    return a * np.exp(-t / tau) + c


def wave(x, a, w, phase):
    return a * np.sin(w * x + phase)


def peak(x, height, centre, width):
    return height * np.exp(-0.5 * ((x - centre) / width) ** 2)


def hidden_decay(t, a, tau, c):
    """It cannot be traced."""
    return np.vectorize(float)(decay(np.asarray(t), float(a), float(tau), float(c)))


def _curve(n):
    t = np.linspace(0, 8, n)
    return t, decay(t, **DECAY)


def absolute(random, n, model=decay):
    t, y = _curve(n)
    errors = 0.05 + 0.02 * t
    return tw.LeastSquares(model, t, random.normal(y, errors), errors)


def no_errors(random, n):
    t, y = _curve(n)
    return tw.LeastSquares(decay, t, random.normal(y, 0.1))


def relative(random, n):
    t, y = _curve(n)
    return tw.LeastSquares(decay, t, random.normal(y, 0.08 * y), tw.Uncertainty(0.08, True))


def calibration(random, n):
    t, y = _curve(n)
    errors = tw.Uncertainty(0.04, True) + tw.Uncertainty(0.15, True, correlation=1)
    return tw.LeastSquares(decay, t, random.normal(y, 0.04 * y) * random.normal(1, 0.15), errors)


def common_offset(random, n):
    t, y = _curve(n)
    errors = 0.1 + tw.Uncertainty(0.3, correlation=1)
    return tw.LeastSquares(decay, t, random.normal(y + random.normal(0, 0.3), 0.1), errors)


def covariance(random, n):
    t, y = _curve(n)
    matrix = 0.005 * (np.eye(n) + np.exp(-abs(t - t[:, None])))
    noise = np.linalg.cholesky(matrix) @ random.normal(size=n)
    return tw.LeastSquares(decay, t, y + noise, tw.Covariance(matrix))


def x_errors(random, n, model=decay, truth=DECAY, xerr=0.25, yerr=0.08):
    t = np.linspace(0, 8, n)
    y = random.normal(model(t, *truth.values()), yerr)
    return tw.LeastSquares(model, random.normal(t, xerr), y, yerr, xerr)


def relative_x_errors(random, n):
    t = np.linspace(1, 10, n)
    x, y = random.normal(t, 0.1 * t), random.normal(LINE["a"] + LINE["b"] * t, 0.2)
    return tw.LeastSquares("a + b*x", x, y, 0.2, tw.Uncertainty(0.1, True))


def robust(random, n, loss="huber", yerr=0.1):
    t, y = _curve(n)
    noise = random.normal(0, 0.1, n) * np.where(random.random(n) < 0.05, 8, 1)
    return tw.LeastSquares(decay, t, y + noise, yerr, loss=loss)


def complex_data(random, n):
    w = np.geomspace(0.1, 10, n)
    y = 3 / (1 + 1j * w * 0.8) + random.normal(0, 0.05, (n, 2)) @ [1, 1j]
    return tw.LeastSquares(lambda w, r, tau: r / (1 + 1j * w * tau), w, y, 0.05)


def own_scatters(random, n, sets=8, spread=1.0, intercepts="a{}", loss="square"):
    x = np.linspace(0, 1, n // sets)
    return sum(
        tw.LeastSquares(
            f"{intercepts.format(j or '')} + b*x", x, random.normal(1 + 2 * x, noise), loss=loss
        )
        for j, noise in enumerate(0.1 * np.geomspace(1, spread, sets))
    )


def many_sets(random, n, poisson=False):
    t = np.linspace(0, 8, 8)
    y = decay(t, np.linspace(3, 7, n // len(t))[:, None], DECAY["tau"], DECAY["c"])
    if poisson:
        return tw.Counts(decay, t, random.poisson(20 * y))
    return tw.LeastSquares(decay, t, random.normal(y, 0.1))


def with_prior(random, n):
    return absolute(random, n) + tw.Prior(c=(random.normal(DECAY["c"], 0.03), 0.03))


def counts(random, n, scale=1.0):
    t, y = _curve(n)
    return tw.Counts(lambda t, a, tau, c: scale * decay(t, a, tau, c), t, random.poisson(scale * y))


def _events(random, signal, background):
    slope = stats.truncexpon(RANGE[1] / SHARED["tau"], scale=SHARED["tau"])
    bump = random.normal(SHARED["mu"], SHARED["sigma"], random.poisson(signal))
    return np.r_[bump, slope.ppf(random.random(random.poisson(background)))]


def events(random, n):
    return tw.Unbinned(SHAPES, _events(random, 0.3 * n, 0.7 * n), RANGE)


def fraction(random, n):
    formula = "f*gauss(x, mu, sigma) + (1 - f)*exponential(x, tau)"
    return tw.Unbinned(formula, _events(random, 0.3 * n, 0.7 * n), RANGE)


def weighted_events(random, n):
    x = _events(random, 0.3 * n, 0.7 * n)
    return tw.Unbinned(SHAPES, x, RANGE, random.lognormal(-0.18, 0.6, len(x)))


def histogram(random, n):
    return tw.Binned(SHAPES, np.histogram(_events(random, 0.3 * n, 0.7 * n), 40, RANGE))


def _weighted(shapes, x, weights):
    sums, squares = (np.histogram(x, 40, RANGE, weights=w)[0] for w in (weights, weights**2))
    return tw.Binned(shapes, sums, np.linspace(*RANGE, 41), variances=squares)


def weighted_histogram(random, n):
    x = _events(random, 0.3 * n, 0.7 * n)
    return _weighted(SHAPES, x, random.lognormal(-0.32, 0.8, len(x)))


def reweighted_histogram(random, n):
    x = random.uniform(*RANGE, random.poisson(n))
    return _weighted({"total": tw.shapes.exponential}, x, np.exp(-x / 2))


def subtracted_histogram(random, n):
    both, sideband = _events(random, 0.3 * n, 0.7 * n), _events(random, 0, 1.4 * n)
    weights = np.r_[np.ones(len(both)), np.full(len(sideband), -0.5)]
    return _weighted({"signal": tw.shapes.gauss}, np.r_[both, sideband], weights)


def yields(n):
    """True values that depend on the size."""
    return {"signal": 0.3 * n, "background": 0.7 * n, **SHARED}


EXPERIMENTS = [
    Experiment("Errors in y", absolute, DECAY, (12, 2000)),
    Experiment("The same, opaque", partial(absolute, model=hidden_decay), DECAY, (12,)),
    Experiment("No errors given", no_errors, DECAY, (8, 500)),
    Experiment("Relative errors of 8 %", relative, DECAY, (12, 2000)),
    Experiment("A calibration error of 15 %", calibration, DECAY, (20, 500)),
    Experiment("A common offset", common_offset, DECAY, (12, 500)),
    Experiment("A covariance matrix", covariance, DECAY, (12, 150)),
    Experiment("Errors in x on a decay", x_errors, DECAY, (20, 1000)),
    Experiment(
        "Errors in x on a peak",
        partial(x_errors, model=peak, truth=PEAK, xerr=0.1, yerr=0.1),
        PEAK,
        (30, 500),
    ),
    Experiment(
        "Errors in x on a wave",
        partial(x_errors, model=wave, truth=WAVE, xerr=0.12, yerr=0.1),
        WAVE,
        (200,),
    ),
    Experiment("Errors in x of 10 % on a line", relative_x_errors, LINE, (300,)),
    Experiment("Huber's loss, 5 % outliers", robust, DECAY, (30, 500)),
    Experiment(
        "Cauchy's loss, no errors", partial(robust, loss="cauchy", yerr=None), DECAY, (30, 500)
    ),
    Experiment("Complex data", complex_data, {"r": 3.0, "tau": 0.8}, (8, 300)),
    Experiment("8 sets, equal unknown scatter", own_scatters, LINE, (32, 160), judged=("a", "b")),
    Experiment(
        "8 sets, scatter over a decade",
        partial(own_scatters, spread=10),
        LINE,
        (32,),
        judged=("b",),
    ),
    Experiment("8 sets that share all", partial(own_scatters, intercepts="a"), LINE, (32,)),
    Experiment(
        "8 sets under Huber's loss", partial(own_scatters, loss="huber"), LINE, (40,), judged=("b",)
    ),
    Experiment(
        "Global fit, sets of 8 points without errors",
        many_sets,
        {"tau": 2.0, "a[0]": 3.0},
        (32, 400),
        {"shared": ["tau"]},
        start=DECAY,
    ),
    Experiment(
        "Global fit, sets of 8 counts",
        partial(many_sets, poisson=True),
        {"tau": 2.0, "a[0]": 60.0},
        (400,),
        {"shared": ["tau"]},
        start={"a": 100.0, "tau": 2.0, "c": 10.0},
    ),
    Experiment("With a prior", with_prior, DECAY, (12,)),
    Experiment("Counts from 55 to 6", partial(counts, scale=10), DECAY, (20, 5000)),
    Experiment("Counts from 5.5 to 0.6", counts, DECAY, (100, 5000)),
    Experiment("Histogram", histogram, yields, (300, 20_000)),
    Experiment("Weighted histogram", weighted_histogram, yields, (1000, 20_000)),
    Experiment(
        "Histogram weighted by exp(-x/2)",
        reweighted_histogram,
        lambda n: {"total": 0.2 * n * (1 - np.exp(-5)), "tau": 2.0},
        (3000,),
    ),
    Experiment(
        "Subtracted histogram",
        subtracted_histogram,
        lambda n: {"signal": 0.3 * n, "mu": SHARED["mu"], "sigma": SHARED["sigma"]},
        (1000, 20_000),
    ),
    Experiment("Events", events, yields, (200, 10_000)),
    Experiment("A fraction in a formula", fraction, {"f": 0.3, **SHARED}, (300, 5000)),
    Experiment("Weighted events", weighted_events, yields, (500, 10_000)),
]
