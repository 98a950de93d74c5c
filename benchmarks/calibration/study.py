"""Repeat an experiment, and count how often Talweg's statements about it hold."""

import warnings
import zlib
from typing import NamedTuple

import numpy as np
from scipy import stats

import talweg as tw

LEVELS = (0.6827, 0.95)
ALARMS = {"outlier", "pattern", "poor-fit", "too-good"}
"""Notes that find fault with the data. On correct data they add up to 2.6 % by design."""


class Calibration(NamedTuple):
    """Arrays have an element for each parameter."""

    names: tuple
    bias: np.ndarray
    """The mean of the estimates less the truth, in units of their standard deviation."""
    coverage: np.ndarray
    """A row for each of `LEVELS`."""
    uniformity: float | None
    """The p-value of Kolmogorov's test of the fits' p-values."""
    notes: float
    """The share of the fits with one of the `ALARMS`."""
    warned: float
    """The share that warned or failed. They count in no other figure."""


def generator(label, seed):
    return np.random.default_rng([zlib.crc32(label.encode()), seed])


def calibrate(experiment, size, repetitions, seed=0):
    random = generator(f"{experiment.label} {size}", seed)
    truth = experiment.truth(size) if callable(experiment.truth) else experiment.truth
    names = experiment.judged or tuple(truth)
    misses, hits, pvalues, notes = [], [], [], []
    for _ in range(repetitions):
        cost = experiment.draw(random, size)
        with warnings.catch_warnings():
            warnings.simplefilter("error", tw.FitWarning)
            try:
                result = tw.fit(cost, experiment.start or truth, **(experiment.options or {}))
                ends = np.array([[result.interval(name, cl) for name in names] for cl in LEVELS])
            except tw.FitError, tw.FitWarning:
                continue
        values = np.array([truth[name] for name in names])
        misses.append([result.values[name] for name in names] - values)
        hits.append((ends[..., 0] <= values) & (values <= ends[..., 1]))
        pvalues += [] if result.pvalue is None else [result.pvalue]
        notes.append(any(note.kind in ALARMS for note in result.notes))
    # Where only some fits have a p-value, those are a selection, and need not be uniform.
    tested = len(pvalues) > 0.9 * len(misses)
    return Calibration(
        names,
        np.mean(misses, axis=0) / np.std(misses, axis=0),
        np.mean(hits, axis=0),
        stats.kstest(pvalues, "uniform").pvalue if tested else None,
        np.mean(notes),
        1 - len(misses) / repetitions,
    )


def rejections(hypothesis, repetitions, seed=0):
    """The share of the repetitions in which a true hypothesis is rejected, and their number."""
    random, count = generator(hypothesis.label, seed), round(hypothesis.effort * repetitions)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", tw.FitWarning)
        return np.mean([hypothesis.rejected(random) for _ in range(count)]), count
