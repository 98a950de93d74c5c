"""Experiments with trials, templates and workspaces. None uses Talweg to draw its data."""

import numpy as np
from scipy import special, stats

import talweg as tw
from benchmarks.calibration.experiments import Experiment
from benchmarks.calibration.hypotheses import SIZE, Hypothesis

EDGES = np.linspace(0, 10, 16)
PEAK, SLOPE = (
    each / each.sum()
    for each in np.diff([stats.norm.cdf(EDGES, 4, 1), stats.expon.cdf(EDGES, 0, 6)])
)
TILT = np.linspace(-0.1, 0.15, len(PEAK))


def efficiency(random, trials):
    x = np.linspace(0, 10, 20)
    passed = random.binomial(trials, 0.85 * special.expit((x - 4) / 0.8))
    return tw.Binomial("top/(1 + exp(-(x - middle)/width))", x, passed, trials)


def yields(size):
    return {"signal": 0.3 * size, "background": 0.7 * size}


def simulated_templates(random, size):
    """The simulations hold as many events as the data."""
    means = np.array([PEAK, SLOPE]) * np.array([*yields(size).values()])[:, None]
    shapes = dict(zip(yields(size), map(tw.Template, random.poisson(means)), strict=True))
    return tw.Binned(shapes, random.poisson(means.sum(axis=0)), EDGES)


def varied_templates(random, size):
    """The true shift and scale are drawn from their priors."""
    shift, scale = random.normal(size=2)
    means = size * (0.3 * PEAK * 1.1**scale + 0.7 * SLOPE * (1 + shift * TILT))
    shapes = {
        "signal": tw.Template(PEAK, 0, scales={"scale": (1 / 1.1, 1.1)}),
        "background": tw.Template(SLOPE, 0, {"shift": (SLOPE * (1 - TILT), SLOPE * (1 + TILT))}),
    }
    return tw.Binned(shapes, random.poisson(means), EDGES)


def workspace(random, size, mu=1.0):
    """The auxiliary measurements are drawn too, around true values that are nominal."""
    signal, top, fakes = size * np.array([0.2 * PEAK, 0.6 * SLOPE, np.full(len(PEAK), 0.01)])
    shift = {"lo_data": (top * (1 - TILT / 2)).tolist(), "hi_data": (top * (1 + TILT)).tolist()}
    samples = {
        "signal": (
            signal,
            [("mu", "normfactor", None), ("theory", "normsys", {"lo": 0.9, "hi": 1.15})],
        ),
        "top": (
            top,
            [
                ("k", "normfactor", None),
                ("jes", "histosys", shift),
                ("stat", "staterror", (0.04 * top).tolist()),
            ],
        ),
        "fakes": (fakes, [("closure", "shapesys", (0.2 * fakes).tolist())]),
    }
    listed = [
        {
            "name": name,
            "data": nominal.tolist(),
            "modifiers": [dict(zip(("name", "type", "data"), each, strict=True)) for each in own],
        }
        for name, (nominal, own) in samples.items()
    ]
    measured = {
        "theory": random.normal(size=1),
        "jes": random.normal(size=1),
        "stat": random.normal(1, 0.04, len(PEAK)),
        "closure": random.poisson(0.2**-2, len(PEAK)),
    }
    settings = [{"name": name, "auxdata": each.tolist()} for name, each in measured.items()]
    counts = random.poisson(mu * signal + top + fakes).tolist()
    return tw.read_workspace(
        {
            "channels": [{"name": "all", "samples": listed}],
            "observations": [{"name": "all", "data": counts}],
            "measurements": [{"name": "fit", "config": {"poi": "mu", "parameters": settings}}],
            "version": "1.0.0",
        }
    )


def workspace_limit(random):
    return tw.fit(workspace(random, 150), bounds={"mu": (0, None)}).upper_limit("mu") < 1


def workspace_discovery(random):
    return tw.fit(workspace(random, 400, mu=0.0)).significance("mu").pvalue < SIZE


def template_limit(random):
    """The background's simulation holds as many events as it expects."""
    shapes = {
        "signal": tw.Template(PEAK, 0),
        "background": tw.Template(random.poisson(150 * SLOPE) + 0.0),
    }
    counts = random.poisson(35 * PEAK + 150 * SLOPE)
    return tw.fit(tw.Binned(shapes, counts, EDGES)).upper_limit("signal") < 35


HYPOTHESES = [
    Hypothesis("`upper_limit`: a workspace", workspace_limit, effort=0.5, at_most=True),
    Hypothesis("`significance`: a workspace", workspace_discovery, effort=0.5),
    Hypothesis(
        "`upper_limit`: a template from few events", template_limit, effort=0.5, at_most=True
    ),
]
EXPERIMENTS = [
    Experiment(
        "Binomial, an efficiency", efficiency, {"top": 0.85, "middle": 4.0, "width": 0.8}, (15, 500)
    ),
    Experiment("Templates from small simulations", simulated_templates, yields, (400, 10_000)),
    Experiment("Templates with a shift and a scale", varied_templates, yields, (400, 10_000)),
    Experiment("Workspace", workspace, {"mu": 1.0, "k": 1.0}, (400, 10_000)),
]
