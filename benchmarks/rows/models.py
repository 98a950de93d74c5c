"""The matrix for curves: each model as a function, a formula and opaque, small and large."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

import talweg as tw
from benchmarks.harness import Contest, row, same_fit, untraceable
from benchmarks.rows.curves import by_curve_fit, by_minuit, minuit_numbers, simulate

SMALL, LARGE = 60, 200_000


class Case(NamedTuple):
    function: Callable
    formula: str
    truth: dict
    span: tuple


def ringing(x, a, tau, w, phi):
    return a * np.exp(-x / tau) * np.sin(w * x + phi)


def power_law(x, a, b, c):
    return a * x**b + c


def edge(x, a, mu, w, c):
    return a * special.erf((x - mu) / w) + c


def hysteresis(x, m, h, w, chi):
    return m * np.tanh((x - h) / w) + chi * x


def knee(x, a, b, x0, tau):
    return np.where(x < x0, a + b * (x - x0), a * np.exp(-(x - x0) / tau))


def line_profile(x, area, mu, sigma, gamma):
    return area * special.voigt_profile(x - mu, sigma, gamma)


def tailed_peak(x, a, mu, sigma, alpha):
    z, n = (x - mu) / sigma, 3
    tail = np.exp(-0.5 * alpha**2) / (1 - alpha / n * (np.minimum(z, -alpha) + alpha)) ** n
    return a * np.where(z > -alpha, np.exp(-0.5 * z * z), tail)


def resonance(x, a, x0, q):
    return a / np.sqrt((1 - (x / x0) ** 2) ** 2 + (x / (x0 * q)) ** 2)


def spot(x, a, u0, v0, w, c):
    return a * np.exp(-((x[0] - u0) ** 2 + (x[1] - v0) ** 2) / (2 * w**2)) + c


def cubic(x, a, b, c, d):
    return a + b * x + c * x**2 + d * x**3


CASES = {
    "Damped sine": Case(
        ringing, "a*exp(-x/tau)*sin(w*x + phi)", {"a": 3, "tau": 4, "w": 2, "phi": 0.6}, (0, 6)
    ),
    "Power law": Case(power_law, "a*x^b + c", {"a": 2, "b": 0.7, "c": 1}, (0.2, 9)),
    "Edge with erf": Case(
        edge, "a*erf((x - mu)/w) + c", {"a": 2, "mu": 1, "w": 0.8, "c": 3}, (-2, 4)
    ),
    "Loop with tanh": Case(
        hysteresis, "m*tanh((x - h)/w) + chi*x", {"m": 3, "h": 0.5, "w": 0.7, "chi": 0.2}, (-4, 4)
    ),
    "Knee with where": Case(
        knee,
        "where(x < x0, a + b*(x - x0), a*exp(-(x - x0)/tau))",
        {"a": 4, "b": 1.5, "x0": 2, "tau": 1.4},
        (0, 7),
    ),
    "Voigt": Case(
        line_profile,
        "area*voigt(x, mu, sigma, gamma)",
        {"area": 30, "mu": 1, "sigma": 0.6, "gamma": 0.4},
        (-4, 6),
    ),
    "Crystal Ball": Case(
        tailed_peak,
        "a*where((x - mu)/sigma > -alpha, exp(-((x - mu)/sigma)^2/2),"
        " exp(-alpha^2/2)/(1 - alpha/3*(min((x - mu)/sigma, -alpha) + alpha))^3)",
        {"a": 6, "mu": 1, "sigma": 0.7, "alpha": 1.1},
        (-5, 4),
    ),
    "Resonance": Case(
        resonance, "a/sqrt((1 - (x/x0)^2)^2 + (x/(x0*q))^2)", {"a": 1, "x0": 3, "q": 4}, (0.5, 6)
    ),
    "Two variables": Case(
        spot,
        "a*exp(-((u - u0)^2 + (v - v0)^2)/(2*w^2)) + c",
        {"a": 5, "u0": 1, "v0": 0.6, "w": 1.2, "c": 0.5},
        (-2, 4),
    ),
    "Cubic": Case(cubic, "a + b*x + c*x^2 + d*x^3", {"a": 1, "b": -2, "c": 0.5, "d": 0.1}, (-3, 3)),
}


def hidden(function):
    """The same model, made opaque by a look at its first parameter."""

    def model(x, *p):
        return function(x, *p) if np.isfinite(untraceable(p[0])) else None

    return model


def contest(case, count, interface):
    x = np.linspace(*case.span, count)
    if case.function is spot:
        x = np.random.default_rng(2).uniform(*case.span, (2, count))
    y, sigma = simulate(case.function, x, case.truth.values(), 0.1)
    start = {name: value * (0.9, 1.1)[j % 2] for j, (name, value) in enumerate(case.truth.items())}
    model, given = case.function, x
    if interface == "formula":
        model, given = case.formula, x if x.ndim == 1 else {"u": x[0], "v": x[1]}
    elif interface == "opaque":
        model = hidden(model)

    def ours():
        result = tw.fit(tw.LeastSquares(model, given, y, sigma), start)
        return [result.values[name] for name in start], [result.errors[name] for name in start]

    if interface == "opaque" and count == SMALL:
        from iminuit.cost import LeastSquares

        def peer():
            cost = LeastSquares(x, y, sigma, model, name=list(start))
            return minuit_numbers(by_minuit(cost, start))

        # iminuit's errors come from the Hessian, and ours from the Jacobian.
        return Contest(ours, peer, lambda *answers: same_fit(*answers, error_share=0.15))
    peer_model = model if interface == "opaque" else case.function
    return Contest(ours, by_curve_fit(peer_model, x, y, sigma, [*start.values()]), same_fit)


for number, (title, case) in enumerate(CASES.items(), 1):
    for letter, interface, count, peer, target in (
        ("a", "function", SMALL, "`curve_fit`", 2),
        ("b", "formula", SMALL, "`curve_fit`", 2),
        ("c", "opaque", SMALL, "iminuit", 1),
        ("d", "function", LARGE, "`curve_fit`", 10),
        ("e", "formula", LARGE, "`curve_fit`", 10),
        ("f", "opaque", LARGE, "`curve_fit`", 1),
    ):
        row(f"m{number}{letter}", f"{title}, {count:,} points, {interface}", peer, target)(
            lambda given=(case, count, interface): contest(*given)
        )
