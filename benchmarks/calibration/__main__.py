"""Print the calibration tables: ``python -m benchmarks.calibration [--only TEXT]``."""

import argparse
from concurrent.futures import ProcessPoolExecutor

from benchmarks.calibration.experiments import EXPERIMENTS
from benchmarks.calibration.hypotheses import HYPOTHESES
from benchmarks.calibration.study import calibrate, rejections


def experiment_row(position, size, repetitions, seed):
    experiment = EXPERIMENTS[position]
    found = calibrate(experiment, size, repetitions, seed)
    worst = abs(found.bias).argmax()
    ranges = (f"{100 * row.min():.1f} to {100 * row.max():.1f}" for row in found.coverage)
    return (
        experiment.label,
        f"{size:,}",
        f"{found.bias[worst]:+.2f} ({found.names[worst]})",
        *ranges,
        "" if found.uniformity is None else f"{found.uniformity:.2g}",
        f"{100 * found.notes:.1f}",
        f"{100 * found.warned:.1f}",
    )


def hypothesis_row(position, repetitions, seed):
    share, count = rejections(HYPOTHESES[position], repetitions, seed)
    error = (share * (1 - share) / count) ** 0.5
    return HYPOTHESES[position].label, f"{100 * share:.1f} ± {100 * error:.1f}"


def show(header, futures):
    if futures:
        print("|", " | ".join(header), "|\n|---|" + "--:|" * (len(header) - 1))
        for future in futures:
            print("|", " | ".join(future.result()), "|", flush=True)
        print()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="text that a row's label must hold")
    parser.add_argument("--repetitions", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        fits = [
            pool.submit(experiment_row, j, size, given.repetitions, given.seed)
            for j, each in enumerate(EXPERIMENTS)
            for size in each.sizes
            if given.only in each.label
        ]
        tests = [
            pool.submit(hypothesis_row, j, given.repetitions, given.seed)
            for j, each in enumerate(HYPOTHESES)
            if given.only in each.label
        ]
        columns = "Size", "Bias", "68 %", "95 %", "Uniform p", "Notes", "Warned"
        show(("Experiment", *columns), fits)
        show(("A true hypothesis", "Rejected at 5 %"), tests)


if __name__ == "__main__":
    main()
