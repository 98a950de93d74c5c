"""Simulated spectra. Talweg gets no start values; the peer gets the count and starts 5 % off."""

import numpy as np

import talweg as tw
from benchmarks.harness import Contest, numbers, row, same_fit

PEER = "`curve_fit`, given the count and good starts"


def spectrum(count, shape):
    random = np.random.default_rng(count)
    x = np.linspace(0, count + 1, 100 * (count + 1))
    places = np.arange(1, count + 1) + random.uniform(-0.3, 0.3, count)
    truth = np.column_stack(
        [random.uniform(2, 20, count), places, random.uniform(0.05, 0.12, count)]
    )
    y = 5 + 0.1 * x + sum(area * shape(x, mu, width) for area, mu, width in truth)
    return x, y + random.normal(size=len(x)), truth


def contest(count, shape, is_counted):
    from scipy.optimize import curve_fit

    x, y, truth = spectrum(count, shape)
    area, mu, width = truth.T
    start = [*1.05 * area, *(mu + 0.05 * width), *0.95 * width, 5, 0.1]

    def curve(x, *values):
        rows = np.reshape(values[:-2], (3, -1)).T
        return values[-2] + values[-1] * x + sum(a * shape.function(x, m, w) for a, m, w in rows)

    def ours():
        peaks = tw.peaks(shape, count if is_counted else None, baseline="c0 + c1*x")
        return numbers(tw.fit(tw.LeastSquares(peaks, x, y, 1.0)))

    def peer():
        values, covariance = curve_fit(curve, x, y, start, absolute_sigma=True)
        return values, np.sqrt(covariance.diagonal())

    return Contest(ours, peer, same_fit, turns=3)


@row("m140", "Thirty peaks without start values", PEER, None)
def thirty():
    return contest(30, tw.shapes.gauss, True)


@row("m141", "Eleven peaks without their count", PEER, None)
def eleven():
    return contest(11, tw.shapes.lorentz, False)
