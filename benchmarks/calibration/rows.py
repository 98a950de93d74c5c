"""One row of each table. Worker processes import these functions by name."""

from benchmarks.calibration.catalogue import EXPERIMENTS, HYPOTHESES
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
