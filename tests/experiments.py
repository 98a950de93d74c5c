"""Simulated experiments of every kind of cost, each with the options of its fit."""

import numpy as np
import pytest
from cases import (
    DECAY_START,
    DECAY_T,
    DECAY_Y,
    assert_fit,
    bell,
    decay,
    five_points,
    noisy,
    opaque,
    peak_on_slope,
)

import talweg as tw

LINE = {"a": 1.0, "b": 0.6}
DECAY = {"a": 5.0, "tau": 2.0, "c": 0.5}
RANGE = (0, 2)
SHAPES = {"signal": tw.shapes.gauss, "background": tw.shapes.exponential}
OWN_SHAPES = {"signal": bell, "background": lambda x, tau: np.exp(-x / tau)}
PEAK = {"signal": 300, "background": 700, "mu": 1.0, "sigma": 0.1, "tau": 1.0}
EVENTS = peak_on_slope(300, 700)
HISTOGRAM = np.histogram(EVENTS, 40, RANGE)
WEIGHTS = np.random.default_rng(2).uniform(0.5, 1.5, len(EVENTS))
NEIGHBOURS = 0.006 * np.eye(20) + 0.004 * np.exp(-abs(DECAY_T - DECAY_T[:, None]))


def decay_cost(yerr=0.1, model=decay, **named):
    return tw.LeastSquares(model, DECAY_T, DECAY_Y, yerr, **named)


def _decay(yerr=0.1, extra=None, options=None, **named):
    cost = decay_cost(yerr, **named)
    return cost if extra is None else cost + extra, {"start": DECAY_START, **(options or {})}


def _counts():
    counts = np.random.default_rng(3).poisson(decay(DECAY_T, 200, 2, 20))
    return tw.Counts(decay, DECAY_T, counts), {"start": {"a": 150, "tau": 1.5, "c": 10}}


def _weighted_bins():
    sums, squares = (np.histogram(EVENTS, 20, RANGE, weights=w)[0] for w in (WEIGHTS, WEIGHTS**2))
    return tw.Binned(SHAPES, sums, np.linspace(*RANGE, 21), variances=squares), {"start": PEAK}


def _complex():
    def response(w, r, tau):
        return r / (1 + 1j * w * tau)

    w = np.geomspace(0.1, 10, 15)
    y = response(w, 3, 1) + np.random.default_rng(4).normal(0, 0.05, (15, 2)) @ [1, 1j]
    return tw.LeastSquares(response, w, y, 0.05), {"start": {"r": 2, "tau": 2}}


def _two_variables():
    def plane(x, a, b):
        return a * x[0] + np.exp(b * x[1])

    x = np.random.default_rng(5).random((2, 30))
    return tw.LeastSquares(plane, x, noisy(plane, x, (2, 1), 0.1), 0.1), {"start": [1, 0.5]}


def _two_data_sets():
    other = tw.LeastSquares(
        "b * exp(-x / tau)", DECAY_T, noisy(decay, DECAY_T, (3, 2, 0), 0.2), 0.2
    )
    return decay_cost() + other, {"start": {**DECAY_START, "b": 2}}


_PEAK_ONLY = {"start": {"mu": 1, "sigma": 0.1}}

EXPERIMENTS = {
    "line": lambda: (five_points(), {}),
    "decay": _decay,
    "opaque": lambda: _decay(model=opaque(decay)),
    "no uncertainties": lambda: _decay(None),
    "relative": lambda: _decay(tw.Uncertainty(0.05) + tw.Uncertainty(0.02, relative=True)),
    "common shift": lambda: _decay(tw.Uncertainty(0.1, correlation=0.4)),
    "dense": lambda: _decay(tw.Covariance(NEIGHBOURS)),
    "x errors": lambda: _decay(xerr=0.02),
    "robust": lambda: _decay(loss="soft-l1"),
    "complex": _complex,
    "two variables": _two_variables,
    "two data sets": _two_data_sets,
    "prior": lambda: _decay(extra=tw.Prior(tau=(2.0, 0.03))),
    "ridge": lambda: _decay(extra=tw.Ridge(20.0, "c")),
    "bound": lambda: _decay(options={"bounds": {"c": (None, 0.48)}}),
    "fixed": lambda: _decay(options={"fixed": {"c": 0.5}}),
    "tied": lambda: _decay(options={"tied": {"c": "a / 10"}}),
    "equality": lambda: _decay(options={"constraints": [tw.Equality("a * tau - 10")]}),
    "inequality": lambda: _decay(options={"constraints": [tw.Inequality("10.2 - a * tau")]}),
    "counts": _counts,
    "bins": lambda: (tw.Binned(SHAPES, HISTOGRAM), {"start": PEAK}),
    "bins of own shapes": lambda: (tw.Binned(OWN_SHAPES, HISTOGRAM), {"start": PEAK}),
    "bins of one shape": lambda: (tw.Binned(bell, np.histogram(EVENTS[:300], 12)), _PEAK_ONLY),
    "constrained bins": lambda: (
        tw.Binned(SHAPES, HISTOGRAM),
        {"start": PEAK, "constraints": tw.Equality("signal * sigma - 30")},
    ),
    "weighted bins": _weighted_bins,
    "events": lambda: (tw.Unbinned(SHAPES, EVENTS, RANGE), {"start": PEAK}),
    "events of own shapes": lambda: (tw.Unbinned(OWN_SHAPES, EVENTS, RANGE), {"start": PEAK}),
    "events without ends": lambda: (tw.Unbinned(bell, EVENTS[:300], (None, None)), _PEAK_ONLY),
    "weighted events": lambda: (tw.Unbinned(SHAPES, EVENTS, RANGE, WEIGHTS), {"start": PEAK}),
}


def assert_row(fits, index, result, sigmas=1e-4, share=1e-4):
    """One of many fits has the numbers of a single fit."""
    assert fits.names == result.names
    values, errors = (
        [each[name][index] for name in fits.names] for each in (fits.values, fits.errors)
    )
    assert_fit(result, np.array(values), errors, sigmas, share)
    assert fits.minimum[index] == pytest.approx(result.minimum, rel=1e-6, abs=1e-6)
    if result.chi2 is None:
        assert fits.chi2 is None
    else:
        assert fits.chi2[index] == pytest.approx(result.chi2, rel=1e-6, abs=1e-6)
        assert fits.ndf[index] == pytest.approx(result.ndf, rel=1e-6)


def assert_identical(fits, others):
    """To the last bit, for as many fits as the first holds."""
    count = len(fits)
    for name in fits.names:
        np.testing.assert_array_equal(fits.values[name], others.values[name][:count])
        np.testing.assert_array_equal(fits.errors[name], others.errors[name][:count])
    np.testing.assert_array_equal(fits.minimum, others.minimum[:count])
    np.testing.assert_array_equal(fits.status, others.status[:count])
