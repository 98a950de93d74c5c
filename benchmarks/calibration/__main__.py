"""Print the calibration tables: ``python -m benchmarks.calibration [--only TEXT]``."""

import argparse
from concurrent.futures import ProcessPoolExecutor

from benchmarks.calibration.catalogue import EXPERIMENTS, HYPOTHESES
from benchmarks.calibration.rows import experiment_row, hypothesis_row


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
