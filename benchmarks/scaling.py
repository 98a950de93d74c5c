"""Time and memory at ten times each size, and a new user's waits: ``python -m benchmarks.scaling``.

Each line is a process of its own. It needs Linux, which lets a process reset its peak of memory.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import talweg as tw
from benchmarks.rows import curves, likelihoods

TRUTH = {"a": 5, "tau": 2, "c": 0.5}


def points(count):
    x = np.linspace(0, 10, count)
    y, sigma = curves.simulate(curves.peak_on_line, x, (3, 5, 0.5, 1, 0.1), 0.2)
    return lambda: tw.fit(tw.LeastSquares(curves.peak_on_line, x, y, sigma), [2, 5.2, 0.7, 0.8, 0])


def events(count):
    sample, start = likelihoods.events(count), likelihoods.extended_start(count)
    return lambda: tw.fit(tw.Unbinned(likelihoods.SHAPES, sample, likelihoods.RANGE), start)


def toys(count, **options):
    cost = tw.LeastSquares(curves.decay, *curves.decay_data())
    return lambda: tw.toys(cost, count, truth=TRUTH, seed=1, **options)


def constrained_toys(count):
    return toys(count, constraints=tw.Equality("a*tau - 10"))


def megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3


def measure(work, count, warm):
    prepare = globals()[work]
    for _ in range(3 * warm):
        prepare(100_000)()
    run = prepare(count)
    Path("/proc/self/clear_refs").write_text("5")
    before, began = megabytes("VmRSS"), time.perf_counter()
    run()
    print(f"{time.perf_counter() - began:.3g} s | {megabytes('VmHWM') - before:.0f} MB |")


def line(title, work, count, warm, **environment):
    print(f"| {title} | {count:,} | ", end="", flush=True)
    code = f"from benchmarks.scaling import measure; measure({work!r}, {count}, {warm})"
    subprocess.run([sys.executable, "-c", code], env=os.environ | environment, check=True)


def main():
    print("| Work | Size | Time | Added memory |\n|---|--:|--:|--:|")
    for title, work in (
        ("Row 3, with 24 bytes of input a point", "points"),
        ("Row 7, with 8 bytes of input an event", "events"),
        ("Row 14, with 57 bytes of results a toy", "toys"),
    ):
        for count in (10**6, 10**7):
            line(title, work, count, True)
    for title, work, count in (
        ("A first fit, empty cache", "points", 100),
        ("First toys, empty cache", "toys", 10**5),
        ("The same with a constraint", "constrained_toys", 10**5),
    ):
        with tempfile.TemporaryDirectory() as empty:
            line(title, work, count, False, NUMBA_CACHE_DIR=empty)


if __name__ == "__main__":
    main()
