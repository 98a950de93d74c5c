"""A seeded generator of simulated fitting problems in arbitrary units.

A search succeeds if it ends no higher than SciPy does when started at the truth, or for events no
higher than the fit from the truth. For the large run, from ``tests``:
``python -m starts.families [problems per family] [--opaque]``.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from formulas import as_function
from scipy import optimize, special

import talweg as tw


class Family(NamedTuple):
    """Its truth is drawn for x in [0, 10] and y of order 1, and the data are then transformed."""

    formula: str
    truth: Callable[[Callable[[float, float], float]], dict[str, float]]
    x_may_shift: bool = False
    """Whether the model can follow a new origin of x. It can follow one of y if it has a c."""
    logarithmic: bool = False
    counted: bool = False
    """Whether y are Poisson counts."""


def _bell(number):
    return f"h{number}*exp(-0.5*((x - m{number})/s{number})^2)"


def _overlapping(u):
    m1, s1, s2 = u(3, 5), u(0.3, 0.8), u(0.3, 0.8)
    m2 = m1 + u(1, 2) * (s1 + s2)
    return {"h1": u(0.4, 1), "m1": m1, "s1": s1, "h2": u(0.4, 1), "m2": m2, "s2": s2, "c": u(0, 1)}


def _spectrum(u, count, negative=0.0):
    """Peaks anywhere, of heights and widths that differ by a factor of 8. Many overlap."""
    truth = {"c": u(0.1, 1)}
    for i in range(1, count + 1):
        sign = -1 if u(0, 1) < negative else 1
        truth |= {f"h{i}": sign * 8 ** u(-1, 0), f"m{i}": u(1, 9), f"s{i}": 0.7 * 8 ** u(-1, 0)}
    return truth


def _bells(count):
    return " + ".join(map(_bell, range(1, count + 1)))


CURVES = {
    "decay": Family(
        "a*exp(-x/tau) + c", lambda u: {"a": u(0.5, 2), "tau": u(0.4, 5), "c": u(-1, 1)}
    ),
    "two decays": Family(
        "a*exp(-k1*x) + b*exp(-k2*x) + c",
        lambda u: {"a": u(1, 2), "k1": u(2, 5), "b": u(1, 2), "k2": u(0.2, 0.5), "c": u(0, 1)},
    ),
    "stretched decay": Family(
        "a*exp(-(x/tau)^beta)", lambda u: {"a": u(1, 2), "tau": u(1, 4), "beta": u(0.5, 2.5)}
    ),
    "peak on a line": Family(
        f"{_bell(1)} + b*x + c",
        lambda u: {"h1": u(0.5, 2), "m1": u(1, 9), "s1": u(0.15, 1), "b": u(-0.1, 0.1), "c": 1},
        x_may_shift=True,
    ),
    "overlapping peaks": Family(f"{_bell(1)} + {_bell(2)} + c", _overlapping, x_may_shift=True),
    "three dips": Family(
        "c - a1/(1 + ((x - m1)/g)^2) - a2/(1 + ((x - m2)/g)^2) - a3/(1 + ((x - m3)/g)^2)",
        lambda u: (
            {"c": 2, "g": u(0.15, 0.5)}
            | {f"a{i}": u(0.3, 1) for i in (1, 2, 3)}
            | {f"m{i}": u(3 * i - 2, 3 * i) for i in (1, 2, 3)}
        ),
        x_may_shift=True,
    ),
    "sine": Family(
        "a*sin(2*pi*f*x + phi) + c",
        lambda u: {"a": u(0.3, 2), "f": u(0.1, 1.6), "phi": u(-3, 3), "c": u(-1, 1)},
        x_may_shift=True,
    ),
    "damped oscillation": Family(
        "a*exp(-x/tau)*cos(w*x + phi) + c",
        lambda u: {"a": u(1, 2), "tau": u(2, 10), "w": u(1.5, 10), "phi": u(-3, 3), "c": u(-1, 1)},
    ),
    "two tones": Family(
        "a*sin(w1*x + p1) + b*sin(w2*x + p2)",
        lambda u: (
            {"a": u(0.5, 1), "w1": (w := u(2, 7)), "p1": u(-3, 3)}
            | {"b": u(0.2, 1), "w2": w + u(0.5, 4), "p2": u(-3, 3)}
        ),
    ),
    "logistic step": Family(
        "a/(1 + exp(-k*(x - x0))) + c",
        lambda u: {"a": u(0.5, 2), "k": u(0.8, 6), "x0": u(2, 8), "c": u(-1, 1)},
        x_may_shift=True,
    ),
    "edge": Family(
        "a*erf((x - x0)/w) + b*x + c",
        lambda u: {"a": u(-2, -0.5), "x0": u(2, 8), "w": u(0.2, 1.5), "b": u(-0.1, 0.1), "c": 0},
        x_may_shift=True,
    ),
    "power law": Family(
        "a*x^n + c", lambda u: {"a": u(0.5, 2), "n": u(-1.5, 2.5), "c": u(0, 1)}, logarithmic=True
    ),
    "saturation": Family("v*x/(K + x)", lambda u: {"v": u(1, 3), "K": u(0.3, 6)}),
    "dose response": Family(
        "c + a/(1 + (K/x)^n)",
        lambda u: {"c": u(0, 1), "a": u(1, 2), "K": u(0.3, 3), "n": u(0.8, 4)},
        logarithmic=True,
    ),
    "resonance": Family(
        "a/sqrt((w0^2 - x^2)^2 + (g*x)^2)", lambda u: {"a": u(2, 9), "w0": u(2, 8), "g": u(0.3, 2)}
    ),
    "rational": Family(
        "(a + b*x)/(1 + p*x + q*x^2)",
        lambda u: {"a": u(0.5, 2), "b": u(1, 3), "p": u(-0.5, 0.5), "q": u(0.15, 1)},
    ),
    "peaks and dips": Family(f"{_bells(3)} + c", lambda u: _spectrum(u, 3, 0.5), x_may_shift=True),
    "five peaks": Family(f"{_bells(5)} + c", lambda u: _spectrum(u, 5), x_may_shift=True),
    "peaks on a decay": Family(
        f"{_bells(2)} + a*exp(-x/tau) + c",
        lambda u: _spectrum(u, 2, 0.3) | {"a": u(1, 5), "tau": u(0.5, 5)},
    ),
    "counted peaks": Family(
        f"{_bells(3)} + c", lambda u: _spectrum(u, 3), x_may_shift=True, counted=True
    ),
    "sine on a trend": Family(
        "a*sin(w*x + phi) + b*x + q*x^2 + c",
        lambda u: (
            {"a": u(0.3, 1), "w": u(1.5, 14), "phi": u(-3, 3)}
            | {"b": u(-1, 1), "q": u(-0.1, 0.1), "c": 0}
        ),
    ),
    "sine on a decay": Family(
        "a*sin(2*pi*(x - t0)/T) + b*exp(-k*x)",
        lambda u: {"a": u(0.2, 1), "t0": u(0, 1), "T": u(0.5, 4), "b": u(2, 5), "k": u(0.1, 1)},
    ),
    "two ring-downs": Family(
        "a*exp(-k1*x)*cos(w1*x + p1) + b*exp(-k2*x)*cos(w2*x + p2) + c",
        lambda u: (
            {"a": u(0.5, 1), "k1": u(0.05, 0.5), "w1": u(2, 12), "p1": u(-3, 3), "c": 0}
            | {"b": u(0.2, 1), "k2": u(0.05, 0.5), "w2": u(2, 12), "p2": u(-3, 3)}
        ),
    ),
    "chirp": Family(
        "a*cos(w*x + q*x^2 + phi)",
        lambda u: {"a": 1, "w": u(1, 5), "q": u(0.05, 0.4), "phi": u(-3, 3)},
    ),
    "wave packet": Family(
        f"{_bell(1)}*cos(w*(x - m1) + phi) + c",
        lambda u: {"h1": 1, "m1": u(3, 7), "s1": u(0.6, 2), "w": u(3, 12), "phi": u(-3, 3), "c": 0},
        x_may_shift=True,
    ),
    "three decays": Family(
        "a1*exp(-x/t1) + a2*exp(-x/t2) + a3*exp(-x/t3)",
        lambda u: (
            {"a1": u(1, 3), "t1": u(0.05, 0.15), "a2": u(-2, 2), "t2": u(0.5, 1)}
            | {"a3": u(1, 2), "t3": u(3, 9)}
        ),
        logarithmic=True,
    ),
    "two steps": Family(
        "a*tanh((x - x1)/w1) + b*tanh((x - x2)/w2) + c",
        lambda u: (
            {"a": u(0.3, 1), "x1": u(1, 9), "w1": u(0.1, 1), "c": 0}
            | {"b": u(-1, -0.3), "x2": u(1, 9), "w2": u(0.1, 1)}
        ),
        x_may_shift=True,
    ),
    "Fano line": Family(
        "a*(q + (x - m)/g)^2/(1 + ((x - m)/g)^2) + c",
        lambda u: {"a": 1, "q": u(-3, 3), "m": u(2, 8), "g": u(0.1, 1), "c": 0},
        x_may_shift=True,
    ),
    "tuned circuit": Family(
        "a/sqrt(1 + Q^2*(x/f0 - f0/x)^2) + c",
        lambda u: {"a": 1, "Q": 30 ** u(0.2, 1), "f0": u(2, 8), "c": 0},
    ),
    "two slits": Family(
        "a*(sin(b*(x - m))/(b*(x - m)))^2*cos(d*(x - m))^2 + c",
        lambda u: {"a": 1, "b": u(0.5, 1.5), "m": u(4, 6), "d": u(2.5, 6), "c": 0},
        x_may_shift=True,
    ),
}

# Two peaks on a flat background, as events or in bins; with built-in shapes or with functions.
SAMPLES = ("events", "histogram")
FAMILIES = (*CURVES, *SAMPLES)


def problem(name, seed, opaque=False):
    """A cost in arbitrary units, and the highest value that counts as its minimum."""
    random = np.random.default_rng([seed, *name.encode()])
    if name in SAMPLES:
        return _sample(random, name == "histogram", seed % 2 == 0, opaque)
    family = CURVES[name]
    truth, count = family.truth(random.uniform), int(random.integers(50, 400))
    x = np.linspace(0.05, 10, count) if seed % 3 else np.sort(random.uniform(0.05, 10, count))
    x = 0.05 * 200 ** (x / 10) if family.logarithmic else x
    function = as_function(family.formula, truth)
    model = as_function(family.formula, truth, opaque=True) if opaque else family.formula
    clean = function(x, **truth)
    sigma = np.ptp(clean) * 10 ** random.uniform(-3, -1.3)
    x_unit, y_unit = 10 ** random.uniform(-15, 15, 2)
    x_origin, y_origin = random.choice([0, 1, 1, -1], 2) * 10 ** random.uniform(0, 5, 2)
    moved = (x + x_origin * family.x_may_shift) * x_unit
    if family.counted:
        rate = 10 ** random.uniform(1.5, 3)
        counts = random.poisson(rate * clean)
        least = _least(lambda p: np.sqrt(2 * special.kl_div(counts, rate * function(x, *p))), truth)
        return tw.Counts(model, moved, counts), least
    y = clean + sigma * random.normal(size=count)
    least = _least(lambda p: (function(x, *p) - y) / sigma, truth)
    y, sigma, known = (y + y_origin * ("c" in truth)) * y_unit, sigma * y_unit, seed % 2 == 0
    cost = tw.LeastSquares(model, moved, y, sigma if known else None)
    return cost, least * (1.0 if known else sigma**2)


def _least(residuals, truth):
    with np.errstate(all="ignore"):
        return 2 * optimize.least_squares(residuals, [*truth.values()], max_nfev=50).cost + 0.1


def _sample(random, binned, built_in, opaque):
    unit, origin = 10 ** random.uniform(-15, 15), random.choice([0, 1]) * 10 ** random.uniform(0, 4)
    ends, shapes = (origin * unit, (origin + 10) * unit), {"b": tw.shapes.uniform}
    truth = {"b": random.integers(200, 1000)}
    events = [random.uniform(*ends, truth["b"])]
    for i in (1, 2):
        n, m, s = f"n{i}", f"m{i}", f"s{i}"
        truth |= {n: random.integers(80, 400), m: (origin + random.uniform(1, 9)) * unit}
        truth[s] = 0.4 * 8 ** random.uniform(-1, 0) * unit
        events.append(random.normal(truth[m], truth[s], truth[n]))
        shapes[n] = as_function(f"exp(-0.5*((x - {m})/{s})^2)", [m, s], opaque)
        if built_in and not opaque:
            shapes[n] = tw.rename(tw.shapes.gauss, mu=m, sigma=s)
    events = np.concatenate(events)
    events = events[(ends[0] < events) & (events < ends[1])]
    bins = np.histogram(events, 100, ends)
    cost = tw.Binned(shapes, bins) if binned else tw.Unbinned(shapes, events, ends)
    return cost, _minimum(cost, truth) + 0.1


def _minimum(cost, start=None):
    with warnings.catch_warnings(action="ignore", category=tw.FitWarning):
        try:
            return tw.fit(cost, start).minimum
        except tw.FitError, tw.InputError:
            return np.inf


def succeeds(name, seed, opaque=False):
    cost, ceiling = problem(name, seed, opaque)
    return _minimum(cost) < ceiling


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=100)
    parser.add_argument("--opaque", action="store_true", help="hide the models from the tracer")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    options, missed = parser.parse_args(), 0
    seeds = range(options.first, options.first + options.count)
    for name in FAMILIES:
        began = time.process_time()
        failed = [seed for seed in seeds if not succeeds(name, seed, options.opaque)]
        each, missed = (time.process_time() - began) / len(seeds), missed + len(failed)
        print(f"{name:20} {each:6.3f} s each, failed seeds: {failed}", flush=True)
    total = len(seeds) * len(FAMILIES)
    print(f"{total - missed} of {total} succeeded ({1 - missed / total:.1%})")


if __name__ == "__main__":
    main()
