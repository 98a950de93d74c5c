"""Models in the manner of public code, on simulated data. They come from the reference data.

``python -m benchmarks.rows.field`` gives a line for each model, or for those that are named.
"""

import argparse
import functools
import os
import runpy
import statistics
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import curve_fit

import talweg as tw
from benchmarks.harness import Timing, numbers, row
from talweg.kernel import switch

DATA = Path(os.environ.get("TALWEG_REFERENCE_DATA", Path(__file__).parents[3] / "shared" / "data"))
_SAME = 0.01  # in chi2


class Outcome(NamedTuple):
    name: str
    timing: Timing
    is_traced: bool
    excess: float
    """Our chi2 less that of the peer."""


@functools.cache
def entries():
    return runpy.run_path(str(DATA / "field_models.py"))["MODELS"]


def simulate(entry, off, seed=21):
    """Noisy data, and a start whose values each lie the share ``off`` above or below the truth."""
    random, truth = np.random.default_rng(seed), np.array([*entry.truth.values()])
    curve = entry.function(entry.x, *truth)
    y = random.normal(curve, entry.sigma, np.shape(curve) or entry.x.shape)
    start = truth * (1 + off * random.choice([-1, 1], len(truth)))
    return y, dict(zip(entry.truth, start.tolist(), strict=True))


def seconds(function):
    began = time.perf_counter()
    function()
    return time.perf_counter() - began


def contest(entry, off=0.02):
    """The best of alternating turns, after five fits that compile and plan what is needed."""
    y, start = simulate(entry, off)
    sigma = np.full(len(y), float(entry.sigma))

    def ours():
        result = tw.fit(tw.LeastSquares(entry.function, entry.x, y, sigma), start)
        return result, numbers(result)[0]

    def peer():
        first = [*start.values()]
        try:
            values, covariance = curve_fit(entry.function, entry.x, y, first, sigma, True)
        except RuntimeError, ValueError:  # it gives up, or steps past a guard of the model
            return first, None
        return values, np.sqrt(np.diag(covariance))

    def chi2(values):
        return np.sum(((entry.function(entry.x, *values) - y) / sigma) ** 2)

    first_call, times = seconds(ours), []
    for _ in range(4):
        result, values = ours()
    until = time.perf_counter() + 0.05
    while not times or time.perf_counter() < until:
        repeats = range(2 if first_call < 1 else 1)
        times.append([min(seconds(side) for _ in repeats) for side in (ours, peer)])
    timing = Timing(first_call, *np.min(times, axis=0))
    is_traced = not result.estimate.problem.is_opaque
    return Outcome(entry.name, timing, is_traced, chi2(values) - chi2(peer()[0]))


@functools.cache
def outcome(index, off=0.02):
    with warnings.catch_warnings(action="ignore"), switch.forced("compiled"):
        return contest(entries()[index], off)


def timings():
    found = [outcome(index) for index in range(len(entries()))]
    assert not [each.name for each in found if not each.excess < _SAME]
    return comparable(found)


def comparable(found):
    """The timings of the models whose minimum the peer found too, from the worst to the best."""
    kept = (each.timing for each in found if each.excess > -_SAME)
    return sorted(kept, key=lambda timing: timing.ratio)


def total(found):
    return Timing(*np.sum([[each.first_call, each.ours, each.peer] for each in found], axis=0))


row("21a", "All field models from a start 2 % off", "`curve_fit`", 5)(lambda: total(timings()))
row("21b", "The median one", "`curve_fit`", 3)(lambda: timings()[len(timings()) // 2])
row("21c", "The worst one", "`curve_fit`", 0.5)(lambda: timings()[0])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="models or idioms (default: all)")
    parser.add_argument("--off", type=float, default=0.02, help="the start's share off the truth")
    arguments, found = parser.parse_args(), []
    print(f"{'Model':28}{'First/ms':>10}{'Warm/ms':>10}{'Peer/ms':>10}{'Ratio':>8}")
    for index, entry in enumerate(entries()):
        if arguments.names and {entry.name, *entry.idioms}.isdisjoint(arguments.names):
            continue
        try:
            found.append(each := outcome(index, arguments.off))
        except (tw.FitError, tw.InputError) as error:
            print(f"{entry.name:28} failed: {error}")
            continue
        times = each.timing.first_call, each.timing.ours, each.timing.peer
        line = f"{each.name:28}" + "".join(f"{1e3 * time:10.2f}" for time in times)
        line += f"{each.timing.ratio:8.2f}" + "  opaque" * (not each.is_traced)
        print(line + f"  chi2 {each.excess:+.3g}" * int(abs(each.excess) > _SAME), flush=True)
    ratios = [timing.ratio for timing in comparable(found)]
    print(
        f"Total {total(comparable(found)).ratio:.2f}×, median "
        f"{statistics.median(ratios):.2f}×, worst {min(ratios):.2f}×, on the {len(ratios)} that "
        f"curve_fit solves too. Traced: {sum(each.is_traced for each in found)} of {len(found)}."
    )


if __name__ == "__main__":
    main()
