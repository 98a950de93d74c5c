"""Simulated spectra. Talweg gets no start values; lmfit gets the count and starts 5 % off."""

import numpy as np

import talweg as tw
from benchmarks.harness import Contest, row, same_fit

PEER = "lmfit, given the count and good starts"


def spectrum(count, shape):
    random = np.random.default_rng(count)
    x = np.linspace(0, count + 1, 100 * (count + 1))
    places = np.arange(1, count + 1) + random.uniform(-0.3, 0.3, count)
    truth = np.column_stack(
        [random.uniform(2, 20, count), places, random.uniform(0.05, 0.12, count)]
    )
    y = 5 + 0.1 * x + sum(area * shape(x, mu, width) for area, mu, width in truth)
    return x, y + random.normal(size=len(x)), truth


def contest(count, shape, peer_shape, is_counted):
    from lmfit import models

    x, y, truth = spectrum(count, shape)
    model = models.LinearModel()
    for j in range(count):
        model += getattr(models, peer_shape)(prefix=f"p{j}_")
    start = model.make_params(slope=0.1, intercept=5)
    for j, (area, mu, width) in enumerate(truth):
        own = {"amplitude": 1.05 * area, "center": mu + 0.05 * width, "sigma": 0.95 * width}
        for name, value in own.items():
            start[f"p{j}_{name}"].set(value)

    def ours():
        peaks = tw.peaks(shape, count if is_counted else None, baseline="c0 + c1*x")
        table = tw.fit(tw.LeastSquares(peaks, x, y, 1.0)).peaks()
        return [np.ravel(list(each.values())) for each in (table.values, table.errors)]

    def peer():
        found = model.fit(y, start, x=x, scale_covar=False).params
        keys = ("center", "amplitude", "height", "fwhm")
        chosen = [found[f"p{j}_{key}"] for key in keys for j in range(count)]
        return [each.value for each in chosen], [each.stderr for each in chosen]

    return Contest(ours, peer, same_fit, turns=3)


@row("m140", "Thirty peaks without start values, to their table", PEER, None)
def thirty():
    return contest(30, tw.shapes.gauss, "GaussianModel", True)


@row("m141", "Eleven peaks without their count, to their table", PEER, None)
def eleven():
    return contest(11, tw.shapes.lorentz, "LorentzianModel", False)
