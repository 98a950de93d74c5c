"""A seeded generator of simulated fitting problems in arbitrary units.

A search succeeds if it ends no higher than SciPy does when started at the truth. For the large
run, from ``tests``: ``python -m starts.families [problems per family] [--opaque]``.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from formulas import as_function
from scipy import optimize

import talweg as tw


class Family(NamedTuple):
    """Its truth is drawn for x in [0, 10] and y of order 1, and the data are then transformed."""

    formula: str
    truth: Callable[[Callable[[float, float], float]], dict[str, float]]
    x_may_shift: bool = False
    """Whether the model can follow a new origin of x. It can follow one of y if it has a c."""
    logarithmic: bool = False


def _bell(number):
    return f"h{number}*exp(-0.5*((x - m{number})/s{number})^2)"


def _overlapping(u):
    m1, s1, s2 = u(3, 5), u(0.3, 0.8), u(0.3, 0.8)
    m2 = m1 + u(1, 2) * (s1 + s2)
    return {"h1": u(0.4, 1), "m1": m1, "s1": s1, "h2": u(0.4, 1), "m2": m2, "s2": s2, "c": u(0, 1)}


FAMILIES = {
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
}


def problem(name, seed, opaque=False):
    """A cost in arbitrary units, and the chi2 of the minimum next to the truth."""
    family, random = FAMILIES[name], np.random.default_rng([seed, *name.encode()])
    truth, count = family.truth(random.uniform), int(random.integers(50, 400))
    x = np.linspace(0.05, 10, count) if seed % 3 else np.sort(random.uniform(0.05, 10, count))
    x = 0.05 * 200 ** (x / 10) if family.logarithmic else x
    function = as_function(family.formula, truth)
    clean = function(x, **truth)
    sigma = np.ptp(clean) * 10 ** random.uniform(-3, -1.3)
    y = clean + sigma * random.normal(size=count)
    with np.errstate(all="ignore"):
        best = optimize.least_squares(lambda p: (function(x, *p) - y) / sigma, [*truth.values()])

    x_unit, y_unit = 10 ** random.uniform(-12, 12, 2)
    x_origin, y_origin = random.choice([0, 1, 1, -1], 2) * 10 ** random.uniform(0, 4, 2)
    x, y = (x + x_origin * family.x_may_shift) * x_unit, (y + y_origin * ("c" in truth)) * y_unit
    model = as_function(family.formula, truth, opaque=True) if opaque else family.formula
    known = seed % 2 == 0
    cost = tw.LeastSquares(model, x, y, sigma * y_unit if known else None)
    return cost, (2 * best.cost + 0.1) * (1.0 if known else (sigma * y_unit) ** 2)


def succeeds(name, seed, opaque=False):
    cost, ceiling = problem(name, seed, opaque)
    with warnings.catch_warnings(action="ignore", category=tw.FitWarning):
        try:
            return tw.fit(cost).chi2 <= ceiling
        except (tw.FitError, tw.InputError):
            return False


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
