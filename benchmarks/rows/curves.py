"""Least-squares fits."""

import json

import numpy as np

import talweg as tw
from benchmarks.harness import Contest, new_process, numbers, row, same_fit, untraceable


def decay(t, a, tau, c):
    return a * np.exp(-t / tau) + c


def peak_on_line(x, height, mu, sigma, offset, slope):
    return height * np.exp(-0.5 * ((x - mu) / sigma) ** 2) + offset + slope * x


def simulate(model, x, truth, sigma, seed=1):
    y = model(x, *truth)
    return y + sigma * np.random.default_rng(seed).normal(size=len(y)), np.full(len(y), sigma)


def decay_data(count=20):
    t = np.linspace(0, 8, count)
    return t, *simulate(decay, t, (5.0, 2.0, 0.5), 0.1)


DECAY_START = {"a": 4.0, "tau": 1.5, "c": 0.2}


def opaque_decay(t, a, tau, c):
    return a * np.exp(-t / untraceable(tau)) + c


def by_curve_fit(model, x, y, sigma, start, **options):
    from scipy.optimize import curve_fit

    def peer():
        values, covariance = curve_fit(model, x, y, start, sigma, absolute_sigma=True, **options)
        return values, np.sqrt(np.diag(covariance))

    return peer


def against_curve_fit(model, x, y, sigma, start):
    def ours():
        return numbers(tw.fit(tw.LeastSquares(model, x, y, sigma), start))

    return Contest(ours, by_curve_fit(model, x, y, sigma, list(start.values())), same_fit)


@row(1, "Decay with offset, 20 points", "`curve_fit`", 3)
def small_fit():
    return against_curve_fit(decay, *decay_data(), DECAY_START)


SCRIPT = """
import numpy as np
{imports}
def decay(t, a, tau, c):
    return a * np.exp(-t / tau) + c
t, y, sigma = map(np.array, {data})
{fit}
print([[float(v) for v in values], [float(e) for e in errors]])
"""


def scripts(extra):
    data = [array.tolist() for array in decay_data()]
    ours = f"result = tw.fit(tw.LeastSquares(decay, t, y, sigma), {DECAY_START})\n{extra}\n"
    ours += "values, errors = result.values.values(), result.errors.values()"
    peer = f"values, covariance = curve_fit(decay, t, y, {[*DECAY_START.values()]}, sigma, True)\n"
    peer += "errors = np.sqrt(np.diag(covariance))"
    return Contest(
        new_process("-c", SCRIPT.format(imports="import talweg as tw", data=data, fit=ours)),
        new_process(
            "-c", SCRIPT.format(imports="from scipy.optimize import curve_fit", data=data, fit=peer)
        ),
        lambda *printed: same_fit(*(json.loads(text.splitlines()[-1]) for text in printed)),
    )


@row("2a", "New process: import, that fit, values and errors", "`curve_fit`", 2)
def first_fit():
    return scripts("")


@row("2b", "The same with the printed report", "`curve_fit`", 1)
def first_report():
    return scripts("print(result)")


@row(3, "Peak on a line, 10⁶ points, 5 parameters", "`curve_fit`", 25)
def large_fit():
    x = np.linspace(0, 10, 1_000_000)
    start = {"height": 2.0, "mu": 4.7, "sigma": 0.7, "offset": 0.5, "slope": 0.0}
    return against_curve_fit(
        peak_on_line, x, *simulate(peak_on_line, x, (3, 5, 0.5, 1, 0.1), 0.2), start
    )


@row(4, "Ten peaks, 4,096 points, 30 parameters", "`curve_fit`", 15)
def many_parameters():
    def peaks(x, *p):
        return sum(
            h * np.exp(-0.5 * ((x - c) / w) ** 2)
            for h, c, w in zip(p[::3], p[1::3], p[2::3], strict=True)
        )

    generator, x = np.random.default_rng(4), np.linspace(0, 100, 4096)
    truth = np.column_stack(
        [generator.uniform(2, 6, 10), np.arange(5, 100, 10), generator.uniform(1, 2, 10)]
    )
    start = {
        f"p{j}": value for j, value in enumerate((truth * [0.8, 1, 1.2] + [0, 0.4, 0]).ravel())
    }
    return against_curve_fit(peaks, x, *simulate(peaks, x, truth.ravel(), 0.1), start)


@row(5, "2,000 points with a full covariance matrix", "`curve_fit`", 1.5)
def dense_covariance():
    t = np.linspace(0, 8, 2000)
    matrix = 0.01 * np.eye(len(t)) + 0.005 * np.exp(-abs(t - t[:, None]) / 0.5)
    y = decay(t, 5, 2, 0.5) + np.linalg.cholesky(matrix) @ np.random.default_rng(5).normal(
        size=len(t)
    )

    def ours():
        return numbers(tw.fit(tw.LeastSquares(decay, t, y, tw.Covariance(matrix)), DECAY_START))

    return Contest(ours, by_curve_fit(decay, t, y, matrix, [*DECAY_START.values()]), same_fit)


def by_minuit(cost, start, limits=None, **options):
    from iminuit import Minuit

    minuit = Minuit(cost, **start, **options)
    for name, ends in (limits or {}).items():
        minuit.limits[name] = ends
    minuit.migrad()
    assert minuit.valid
    return minuit


def minuit_numbers(minuit):
    return list(minuit.values), list(minuit.errors)


@row("6a", "Opaque model, 20 points", "iminuit", 1)
def small_opaque():
    from iminuit.cost import LeastSquares

    t, y, sigma = decay_data()
    return Contest(
        lambda: numbers(tw.fit(tw.LeastSquares(opaque_decay, t, y, sigma), DECAY_START)),
        lambda: minuit_numbers(by_minuit(LeastSquares(t, y, sigma, opaque_decay), DECAY_START)),
        same_fit,
    )


@row("6b", "Opaque model, 10⁵ points", "`curve_fit`", 1)
def large_opaque():
    return against_curve_fit(opaque_decay, *decay_data(100_000), DECAY_START)


@row(10, "Row 1 with all profile intervals and a 100-point contour", "iminuit", 10)
def intervals():
    from iminuit.cost import LeastSquares

    t, y, sigma = decay_data()

    def ours():
        result = tw.fit(tw.LeastSquares(decay, t, y, sigma), DECAY_START)
        return [result.interval(name) for name in result.names], result.contour("a", "tau")

    def peer():
        minuit = by_minuit(LeastSquares(t, y, sigma, decay), DECAY_START).minos()
        ends = [
            (minuit.values[name] + found.lower, minuit.values[name] + found.upper)
            for name, found in minuit.merrors.items()
        ]
        return ends, minuit.mncontour("a", "tau", cl=0.6827, size=100)

    def check(mine, theirs):
        assert (abs(np.subtract(mine[0], theirs[0])) < 0.01 * np.diff(theirs[0])).all()
        for extreme in (np.min, np.max):
            assert (
                abs(extreme(mine[1], 0) - extreme(theirs[1], 0)) < 0.01 * np.ptp(theirs[1], 0)
            ).all()

    return Contest(ours, peer, check)
