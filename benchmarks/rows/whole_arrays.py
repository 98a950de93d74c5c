"""Models that solve differential equations or convolve. Data not from odes.json are simulated."""

import json
import os
from functools import partial
from pathlib import Path

import numpy as np
from iminuit import Minuit
from scipy.integrate import odeint, solve_ivp
from scipy.optimize import curve_fit
from scipy.signal import fftconvolve

import talweg as tw
from benchmarks.harness import Contest, numbers, row, same_fit

DATA = Path(os.environ.get("TALWEG_REFERENCE_DATA", Path(__file__).parents[3] / "shared" / "data"))

SOURCE = """
def model(t, {names}):
    def change({order}):
        {states} = y
        return {rates}
    return {solution}.ravel()
"""
SOLVERS = {
    "odeint": ("y, _", "odeint(change, {}, np.append(0, t))[1:]"),
    "solve_ivp": ("_, y", "solve_ivp(change, (0, t[-1]), {}, t_eval=t, rtol=1e-6, atol=1e-9).y.T"),
}


def against_curve_fit(model, t, y, start, sigma=None, bounds=None):
    limits = dict.fromkeys(start, bounds) if bounds else None

    def ours():
        return numbers(tw.fit(tw.LeastSquares(model, t, y, sigma), start, bounds=limits))

    def peer():
        # With its default steps, the differences of a stiff system are noise and the fit fails.
        options = {"bounds": bounds} if bounds else {} if sigma is None else {"epsfcn": 1e-8}
        values, matrix = curve_fit(
            model, t, y, [*start.values()], sigma, sigma is not None, **options
        )
        return values, np.sqrt(matrix.diagonal())

    return ours, peer


def published(solver):
    pairs, (order, solution) = [], SOLVERS[solver]
    for case in json.loads((DATA / "odes.json").read_text()).values():
        space = {"np": np, "odeint": odeint, "solve_ivp": solve_ivp}
        text = SOURCE.format(
            names=", ".join(case["start"]),
            order=order,
            states=", ".join(f"y{j}" for j in range(len(case["initial"]))),
            rates=", ".join(case["equations"]),
            solution=solution.format(case["initial"]),
        )
        exec(text, space)
        t, y = np.array(case["times"]), np.ravel(case["observed"])
        bounds = None if "errors" in case else (0, np.inf)
        pairs.append(against_curve_fit(space["model"], t, y, case["start"], bounds=bounds))

    def check(ours, theirs):
        for (values, errors), (others, _) in zip(ours, theirs, strict=True):
            np.testing.assert_array_less(abs(values - others), 0.05 * np.array(errors))

    return Contest(
        *(lambda side=side: [fit() for fit in side] for side in zip(*pairs, strict=True)), check
    )


if DATA.is_dir():
    row("22a", "The three published ODE fits, by `odeint`", "`curve_fit`", 10)(
        partial(published, "odeint")
    )
    row("22b", "The same by `solve_ivp`", "`curve_fit`", 30)(partial(published, "solve_ivp"))


def robertson(t, k1, k2, k3):
    def change(y, _):
        slow, fast, back = k1 * y[0], k2 * y[1] ** 2, k3 * y[1] * y[2]
        return back - slow, slow - fast - back, fast

    return (odeint(change, [1, 0, 0], np.append(0, t), atol=1e-12)[1:] * [1, 1e4, 1]).ravel()


@row("22c", "Robertson's stiff reactions", "`curve_fit`", 3)
def stiff():
    t = np.geomspace(1e-4, 1e4, 30)
    y = np.random.default_rng(22).normal(robertson(t, 0.04, 3e7, 1e4), 0.005)
    start = {"k1": 0.05, "k2": 2.5e7, "k3": 1.2e4}
    return Contest(*against_curve_fit(robertson, t, y, start, np.full(len(y), 0.005)), same_fit)


@row(
    "23",
    "Lifetime convolved with a measured response, 4,096 channels",
    "iminuit with `fftconvolve`",
    5,
)
def lifetime():
    random, t = np.random.default_rng(23), np.arange(4096) * 0.0122
    response = random.poisson(2e4 * np.exp(-0.5 * ((t - 4) / 0.15) ** 2)).astype(float)
    response /= response.sum()

    def model(t, a1, tau1, a2, tau2, background):
        decay = a1 * np.exp(-t / tau1) + a2 * np.exp(-t / tau2)
        return fftconvolve(decay, response)[: len(t)] + background

    counts = random.poisson(model(t, 6000, 0.9, 3000, 4.1, 8))
    start = {"a1": 5000, "tau1": 1.0, "a2": 3500, "tau2": 3.7, "background": 10}

    def deviance(values):
        expected = np.maximum(model(t, *values), 1e-300)
        return 2 * np.sum(expected - counts * np.log(expected))

    def peer():
        minuit = Minuit(deviance, [*start.values()]).migrad().hesse()
        return [*minuit.values], [*minuit.errors]

    return Contest(lambda: numbers(tw.fit(tw.Counts(model, t, counts), start)), peer, same_fit)
