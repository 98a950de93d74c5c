"""Run the benchmark: ``python -m benchmarks``, or with row numbers such as ``1 3 7``."""

import argparse
import importlib
import pkgutil
import platform
import re
from importlib.metadata import version

from benchmarks import rows
from benchmarks.harness import ROWS, measure
from talweg.kernel.machine import processor
from talweg.kernel.threads import thread_count


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size * 0.9995:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def in_order(row):
    number = re.match(r"\d*", row.number)[0]
    return int(number) if number else 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help="rows to run; 'm' is the matrix (default: all)")
    chosen = parser.parse_args().rows
    for module in pkgutil.iter_modules(rows.__path__):
        importlib.import_module(f"{rows.__name__}.{module.name}")

    packages = ("numpy", "scipy", "llvmlite", "numba", "iminuit", "jax", "emcee")
    print(
        f"{thread_count()} cores ({processor()[0]}), Python {platform.python_version()}, ", end=""
    )
    print(", ".join(f"{name} {version(name)}" for name in packages), end="\n\n")
    print("| Row | Work | First call | Talweg | Peer | Its time | Ratio | Target |")
    print("|---|---|--:|--:|---|--:|--:|--:|")
    for row in sorted(ROWS, key=in_order):
        if chosen and not {row.number, re.match(r"\d+|\D+", row.number)[0]} & set(chosen):
            continue
        timing = measure(row.prepare())
        target = (
            ""
            if row.target is None
            else f"{row.target:g}×" + " **missed**" * (timing.ratio < row.target)
        )
        ratio = f"{timing.ratio:.3g}×" if timing.ratio < 999 else f"{timing.ratio:.0f}×"
        cells = (
            row.number,
            row.work,
            duration(timing.first_call),
            duration(timing.ours),
            row.peer,
            duration(timing.peer),
            ratio,
            target,
        )
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
