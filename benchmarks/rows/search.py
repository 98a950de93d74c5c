"""Fits without start values, each of which should take well under a second.

No peer fits without help, so SciPy's global search is given a box around the answer. It then hands
its best point to the local fitter. Talweg gets neither a box nor a start.
"""

import numpy as np

import talweg as tw
from benchmarks.harness import Contest, numbers, row, same_fit
from benchmarks.rows.curves import by_curve_fit, decay, opaque_decay, peak_on_line, simulate
from benchmarks.rows.likelihoods import HIGH, RANGE, SHAPES, events, minuit_unbinned
from benchmarks.rows.models import edge, ringing

POINTS = 300
PEER = "`differential_evolution` in a given box, then"


def three_peaks(x, h1, m1, s1, h2, m2, s2, h3, m3, s3):
    pieces = (h1, m1, s1), (h2, m2, s2), (h3, m3, s3)
    return sum(height * np.exp(-0.5 * ((x - mu) / sigma) ** 2) for height, mu, sigma in pieces)


def two_decays(x, a, slow, b, fast):
    return a * np.exp(-slow * x) + b * np.exp(-fast * x)


HEIGHT, PLACE, WIDTH, LEVEL = (0, 20), (0, 10), (0.01, 10), (-10, 10)
CURVES = {
    "Decay with offset": (decay, (5, 2, 0.5), [HEIGHT, WIDTH, LEVEL]),
    "Two decays": (two_decays, (3, 0.3, 5, 3), [HEIGHT, (0, 1), HEIGHT, (1, 30)]),
    "Peak on a line": (peak_on_line, (3, 7, 0.3, 1, 0.2), [HEIGHT, PLACE, WIDTH, LEVEL, LEVEL]),
    "Three overlapping peaks": (
        three_peaks,
        (2, 3.5, 0.5, 1, 5, 0.4, 3, 6.3, 0.6),
        [HEIGHT, (0, 4), WIDTH, HEIGHT, (4, 6), WIDTH, HEIGHT, (6, 10), WIDTH],
    ),
    "Damped oscillation": (ringing, (2, 4, 9, 1), [HEIGHT, WIDTH, (0, 30), (-np.pi, np.pi)]),
    "Edge": (edge, (2, 6, 0.7, 1), [HEIGHT, PLACE, WIDTH, LEVEL]),
    "Opaque decay": (opaque_decay, (5, 2, 0.5), [HEIGHT, WIDTH, LEVEL]),
}


def evolved(cost, box):
    """The best point of a search that evaluates its whole population in one call."""
    from scipy.optimize import differential_evolution

    options = {"vectorized": True, "updating": "deferred", "polish": False}
    return differential_evolution(cost, box, seed=1, **options).x


def curve(model, truth, box):
    x = np.linspace(0, 10, POINTS)
    y, sigma = simulate(model, x, truth, 0.05)

    def chi2(population):
        if model is opaque_decay:
            curves = np.array([model(x, *member) for member in population.T])
        else:
            curves = model(x, *population[:, :, None])
        return np.sum(((y - curves) / sigma) ** 2, axis=1)

    return Contest(
        lambda: numbers(tw.fit(tw.LeastSquares(model, x, y, sigma))),
        lambda: by_curve_fit(model, x, y, sigma, evolved(chi2, box))(),
        same_fit,
    )


for number, (title, case) in enumerate(CURVES.items(), 80):
    row(f"m{number}", f"{title}, {POINTS} points, no start values", f"{PEER} `curve_fit`", None)(
        lambda case=case: curve(*case)
    )


@row("m87", "Extended unbinned, 1,000 events, no start values", f"{PEER} iminuit", None)
def peak_among_events():
    from scipy.special import ndtr

    x, names = events(1000), ["signal", "background", "mu", "sigma", "tau"]

    def cost(population):
        signal, background, mu, sigma, tau = population[:, :, None]
        area = np.sqrt(2 * np.pi) * sigma * (ndtr((HIGH - mu) / sigma) - ndtr(-mu / sigma))
        peak = np.exp(-0.5 * ((x - mu) / sigma) ** 2) / area
        slope = np.exp(-x / tau) / (-tau * np.expm1(-HIGH / tau))
        return np.sum(
            (signal + background) / len(x) - np.log(signal * peak + background * slope), 1
        )

    def peer():
        start = evolved(cost, [(1, 2000), (1, 2000), RANGE, (0.01, 1), (0.1, 10)])
        return minuit_unbinned(x, dict(zip(names, start, strict=True)))

    return Contest(lambda: numbers(tw.fit(tw.Unbinned(SHAPES, x, RANGE))), peer, same_fit)
