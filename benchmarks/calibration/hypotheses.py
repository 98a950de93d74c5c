"""True hypotheses, each with a function that says whether Talweg rejects it at 5 %."""

from typing import NamedTuple

import numpy as np

import talweg as tw
from benchmarks.calibration.experiments import DECAY, RANGE, decay, hidden_decay, own_scatters

SIZE = 0.05


class Hypothesis(NamedTuple):
    label: str
    rejected: object
    """Takes a random generator."""
    effort: float = 1.0
    """The share of the study's repetitions that it gets."""
    at_most: bool = False
    """Whether the method rejects less often than it may by design, as CLs does."""


def curvature(random):
    x = np.linspace(0, 1, 10)
    y = random.normal(1 + x, 0.2)
    fits = [tw.fit(tw.LeastSquares(model, x, y)) for model in ("a + b*x", "p + q*x + r*x^2")]
    return tw.compare(*fits).pvalue < SIZE


def _search(random, background):
    shapes = {"signal": tw.shapes.gauss, "background": tw.shapes.uniform}
    return tw.Unbinned(shapes, random.uniform(*RANGE, random.poisson(background)), RANGE)


def known_peak(random):
    cost, known = _search(random, 300), {"mu": 5, "sigma": 0.4}
    fits = tw.fit(cost, fixed=known | {"signal": 0}), tw.fit(cost, fixed=known)
    return tw.compare(*fits).pvalue < SIZE


def two_yields(random):
    x = np.linspace(0, 10, 40)
    y = random.normal(2, 0.5, 40)
    cost = tw.LeastSquares("c + s*exp(-(x - 4)^2) + t*exp(-(x - 5)^2)", x, y, 0.5)
    fits = tw.fit(cost, fixed={"s": 0, "t": 0}), tw.fit(cost, bounds=dict.fromkeys("st", (0, None)))
    return tw.compare(*fits).pvalue < SIZE


def peak_anywhere(random):
    x = np.linspace(0, 40, 80)
    y = random.normal(1, 0.3, 80)
    models = "c + 0*x", "c + a/(1 + (x - mu)^2)"
    return tw.compare(*(tw.fit(tw.LeastSquares(m, x, y, 0.3)) for m in models)).pvalue < SIZE


def weighted_peak(random):
    x = random.uniform(*RANGE, random.poisson(3000))
    weights = random.lognormal(0, 0.5, len(x)) * (1 + np.cos(x * np.pi / 5) / 2)
    shapes = {"s": tw.shapes.gauss, "b": lambda x: 1 + np.cos(x * np.pi / 5) / 2}
    sums, squares = (np.histogram(x, 40, RANGE, weights=w)[0] for w in (weights, weights**2))
    cost = tw.Binned(shapes, sums, np.linspace(*RANGE, 41), variances=squares)
    known = {"mu": 5, "sigma": 0.4}
    fits = tw.fit(cost, fixed=known | {"s": 0}), tw.fit(cost, fixed=known)
    return tw.compare(*fits).pvalue < SIZE


def shared_slope(random):
    cost = own_scatters(random, 24, sets=6)
    return tw.compare(tw.fit(cost, fixed={"b": 2}), tw.fit(cost)).pvalue < SIZE


def lifetime(random):
    t = np.linspace(0, 4, 10)
    cost = tw.LeastSquares("a*exp(-x/tau)", t, random.normal(np.exp(-t / 3), 0.15), 0.15)
    return tw.fit(cost, {"a": 1, "tau": 3}).test("tau", 3).pvalue < SIZE


def counted_limit(random):
    count, known = random.poisson(5 + 0.8), random.normal(0.8, 0.2)
    cost = tw.Counts("s + b + 0*x", [0], [count]) + tw.Prior(b=(known, 0.2))
    return (
        tw.fit(cost, {"s": 1, "b": 0.8}, bounds=dict.fromkeys("sb", (0, None))).upper_limit("s") < 5
    )


def limit_from_events(random):
    events = np.r_[
        random.uniform(*RANGE, random.poisson(8)), random.normal(5, 0.4, random.poisson(4))
    ]
    cost = tw.Unbinned({"signal": tw.shapes.gauss, "background": tw.shapes.uniform}, events, RANGE)
    return tw.fit(cost, fixed={"mu": 5, "sigma": 0.4}).upper_limit("signal") < 4


def _outside_bootstrap(random, cost, truth, name, samples=1000):
    low, high = tw.fit(cost, truth).bootstrap(samples, random).interval(name, 1 - SIZE)
    return not low < truth[name] < high


def bootstrap_of_points(random, model=decay, samples=1000):
    t = np.linspace(0, 8, 30)
    cost = tw.LeastSquares(model, t, random.normal(decay(t, **DECAY), 0.2 - 0.02 * t))
    return _outside_bootstrap(random, cost, DECAY, "tau", samples)


def bootstrap_of_events(random):
    cost = tw.Unbinned(tw.shapes.gauss, random.normal(0, 1, 30), (-np.inf, np.inf))
    return _outside_bootstrap(random, cost, {"mu": 0, "sigma": 1}, "sigma")


HYPOTHESES = [
    Hypothesis("`compare`: a line against a parabola, no errors given", curvature),
    Hypothesis("`compare`: a yield on its bound", known_peak),
    Hypothesis("`compare`: two correlated heights on their bounds", two_yields),
    Hypothesis("`compare`: a yield in a weighted histogram", weighted_peak),
    Hypothesis("`compare`: the slope of 6 sets of 4 points without errors", shared_slope),
    Hypothesis("`compare`: a peak anywhere", peak_anywhere, effort=0.2),
    Hypothesis("`test`: a poorly known lifetime", lifetime),
    Hypothesis("`upper_limit`: 5 counts over 0.8 ± 0.2", counted_limit, at_most=True),
    Hypothesis("`upper_limit`: a peak of 4 events on 8", limit_from_events, at_most=True),
    Hypothesis("`bootstrap`: 30 points of uneven scatter", bootstrap_of_points),
    Hypothesis(
        "`bootstrap`: the same, opaque",
        lambda random: bootstrap_of_points(random, hidden_decay, 200),
        effort=0.2,
    ),
    Hypothesis("`bootstrap`: the width of 30 events", bootstrap_of_events),
]
