"""The wait for a new model, fitted once and printed: ``python -m benchmarks.first_answer``.

LLVM is loaded beforehand. Each count of peaks makes a new model. All data are simulated.
"""

import time

import numpy as np
from iminuit import Minuit
from scipy.optimize import curve_fit

import talweg as tw
from benchmarks.__main__ import duration
from benchmarks.harness import same_fit

_ALLOWED = 0.15  # seconds beyond the peer's


def peaks(x, height, centre, width):
    return height @ np.exp(-0.5 * ((x - centre[:, None]) / width[:, None]) ** 2)


def spectrum(count, random):
    x = np.linspace(0, 10 * count, 100 * count)
    truth = [random.uniform(1, 3, count), 10 * np.arange(count) + 5.0, random.uniform(1, 2, count)]
    y = random.normal(peaks(x, *truth), 0.05)
    start = {"height": 1.1 * truth[0], "centre": truth[1] + 0.2, "width": 0.9 * truth[2]}

    def peer():
        values, covariance = curve_fit(
            lambda x, *p: peaks(x, *np.reshape(p, (3, count))),
            x,
            y,
            np.concatenate([*start.values()]),
            np.full(len(x), 0.05),
            absolute_sigma=True,
        )
        return values, np.sqrt(covariance.diagonal())

    return lambda: tw.fit(tw.LeastSquares(peaks, x, y, 0.05), start), peer


def mixture(count, random):
    centres = 10 * np.arange(count) + 5.0
    events = random.normal(centres, 0.8, (300, count)).ravel()
    start = {"centre": centres + 0.2, "width": np.ones(count)}

    def density(x, centre, width):
        return peaks(x, 1 / (count * width * np.sqrt(2 * np.pi)), centre, width)

    def peer():
        minuit = Minuit(
            lambda p: -2 * np.log(density(events, *p.reshape(2, count))).sum(),
            np.concatenate([*start.values()]),
        )
        minuit.migrad().hesse()
        return minuit.values, minuit.errors

    return lambda: tw.fit(tw.Unbinned(density, events, (0, 10 * count)), start), peer


def main():
    random = np.random.default_rng(18)
    str(tw.fit(tw.LeastSquares("a*exp(-x/b)", [0, 1, 2, 3], [4.1, 1.9, 1, 0.5], 0.1), [4, 1]))
    print("| Work | Fit | Report | Peer | Its time | Target |\n|---|--:|--:|---|--:|---|")
    for prepare, peer_name, work, counts in (
        (spectrum, "`curve_fit`", "Peaks: {}, with 100 points each", (1, 5, 15, 40, 100)),
        (mixture, "iminuit", "Unbinned Gaussians: {}, with 300 events each", (3, 14, 30)),
    ):
        for count in counts:
            ours, peer = prepare(count, random)
            began = time.perf_counter()
            result = ours()
            fitted = time.perf_counter()
            str(result)
            printed = time.perf_counter()
            answer = peer()
            theirs = time.perf_counter() - printed
            same_fit([np.hstack([*v.values()]) for v in (result.values, result.errors)], answer)
            verdict = "met" if printed - began <= theirs + _ALLOWED else "**missed**"
            waits = f"{duration(fitted - began)} | {duration(printed - fitted)}"
            print(
                f"| {work.format(count)} | {waits} | {peer_name} | {duration(theirs)} | {verdict} |"
            )


if __name__ == "__main__":
    main()
