"""The command, the reader, the plot and ``tw.curve_fit``, on simulated data."""

import atexit
import io
import json
import shutil
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

import talweg as tw
from benchmarks.harness import Contest, new_process, row, same_fit
from benchmarks.rows.curves import decay, decay_data, peak_on_line, simulate

SCRIPT = "`read_csv`, `curve_fit`"


@cache
def folder():
    made = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, made)
    return Path(made)


def saved(columns, **form):
    import pandas as pd

    path = folder() / "data.csv"
    frame = pd.DataFrame(dict(zip(("x", "y", "yerr"), columns, strict=True)))
    frame.to_csv(path, index=False, **{"float_format": "%.8g", **form})
    return str(path)


PEER = """
import numpy as np
import pandas as pd
from scipy.optimize import curve_fit
from numpy import exp, sin
data = pd.read_csv({path!r})
x, y, yerr = (data[name].to_numpy() for name in data)
model = lambda x, {names}: {formula}
values, covariance = curve_fit(model, x, y, {start}, yerr, absolute_sigma=True)
{more}
print([values.tolist(), np.sqrt(np.diag(covariance)).tolist()])
"""
PEER_PLOT = """
import matplotlib.pyplot as plt
figure, (above, below) = plt.subplots(2, sharex=True, figsize=(7.8, 4.6), layout="constrained")
grid = np.linspace(x.min(), x.max(), 1000)
above.errorbar(x, y, yerr, fmt="o", label="Data")
above.plot(grid, model(grid, *values), label="Fit")
above.legend()
below.plot(x, (y - model(x, *values)) / yerr, "o")
figure.savefig({path!r}, dpi=200)
"""


def against_script(columns, formula, start, told=True, plot=False, **form):
    """The script always has the start values, and the command has them if it is ``told``."""
    path, figure = saved(columns, **form), str(folder() / "figure.png")
    flags = ["--start", ",".join(f"{name}={value}" for name, value in start.items())] * told
    flags += ["--plot", figure] * plot
    script = PEER.format(
        path=path,
        names=", ".join(start),
        formula=formula,
        start=list(start.values()),
        more=PEER_PLOT.format(path=figure) * plot,
    )

    def check(ours, theirs):
        found = json.loads(ours)["parameters"]
        numbers = [[found[name][key] for name in start] for key in ("value", "error")]
        same_fit(numbers, json.loads(theirs))

    words = ("fit", path, "--model", formula, "--yerr", "yerr", "--json", *flags)
    return Contest(new_process("-m", "talweg", *words), new_process("-c", script), check)


DECAY = "a*exp(-x/tau) + c", {"a": 4, "tau": 1.5, "c": 0.2}
PEAK = "h*exp(-0.5*((x - mu)/s)**2) + a + b*x", {"h": 2, "mu": 4.7, "s": 0.7, "a": 0.5, "b": 0}


def peak_data(count):
    x = np.linspace(0, 10, count)
    return x, *simulate(peak_on_line, x, (3, 5, 0.5, 1, 0.1), 0.2)


@row("17a", "`talweg fit` on 20 rows", SCRIPT, 1.5)
def short_file():
    return against_script(decay_data(), *DECAY)


@row("17b", "`talweg fit` on 10⁶ rows", SCRIPT, 1.5)
def long_file():
    return against_script(decay_data(1_000_000), *DECAY)


@row("m90", "`talweg fit` on 20 rows, without start values", SCRIPT, 1.5)
def short_file_searched():
    return against_script(decay_data(), *DECAY, told=False)


@row("m91", "`talweg fit` on 10⁶ rows, without start values", SCRIPT, 1.5)
def long_file_searched():
    return against_script(decay_data(1_000_000), *DECAY, told=False)


@row("m92", "`talweg fit`, a straight line on 10⁶ rows", SCRIPT, 1.5)
def long_line():
    x = np.linspace(0, 10, 1_000_000)
    columns = x, *simulate(lambda x, a, b: a + b * x, x, (1, 2), 0.2)
    return against_script(columns, "a + b*x", {"a": 1, "b": 1}, told=False)


@row("m93", "`talweg fit`, a peak on 10⁶ rows", SCRIPT, 1.5)
def long_peak():
    return against_script(peak_data(1_000_000), *PEAK)


@row("m94", "`talweg fit`, a damped sine on 1,000 rows, without start values", SCRIPT, 1.5)
def damped_sine():
    x = np.linspace(0, 20, 1000)
    columns = x, *simulate(lambda x: 2 * np.exp(-x / 9) * np.sin(3 * x + 0.5), x, (), 0.1)
    start = {"a": 2, "tau": 8, "w": 3, "phi": 0.4}
    return against_script(columns, "a*exp(-x/tau)*sin(w*x + phi)", start, told=False)


@row("m95", "`talweg fit --plot` on 20 rows", f"{SCRIPT}, Matplotlib", None)
def short_file_plotted():
    return against_script(decay_data(), *DECAY, plot=True)


def against_read_csv(**form):
    import pandas as pd

    path = saved(peak_data(1_000_000), **form)
    form.pop("float_format", None)
    return Contest(
        lambda: tw.read_table(path),
        lambda: pd.read_csv(path, **form),
        lambda ours, theirs: np.testing.assert_allclose([*ours.values()], theirs.T, 1e-11, 1e-15),
    )


for number, work, form in (
    ("m96", "commas", {}),
    ("m97", "17 digits", {"float_format": "%.17g"}),
    ("m98", "semicolons and decimal commas", {"sep": ";", "decimal": ","}),
    ("m99", "as `savetxt` writes", {"sep": " ", "float_format": "%.18e"}),
):
    register = row(number, f"`read_table`, 10⁶ rows, {work}", "`read_csv`, told the form", None)
    register(lambda form=form: against_read_csv(**form))


@row("m100", "Plot of 10⁶ points with pulls, saved as PNG", "Matplotlib, as dots", None)
def long_plot():
    import matplotlib.pyplot as plt

    plt.switch_backend("agg")
    x, y, sigma = peak_data(1_000_000)
    result = tw.fit(tw.LeastSquares(PEAK[0], x, y, sigma), PEAK[1])
    curve = peak_on_line(x, *result.values.values())

    def by_hand():
        figure, (above, below) = plt.subplots(2, figsize=(7.8, 4.6), layout="constrained")
        above.plot(x, y, ".", x, curve, markersize=2)
        below.plot(x, (y - curve) / sigma, ".", markersize=2)
        return figure

    def top_of(figure):
        figure.savefig(io.BytesIO(), format="png")
        plt.close(figure)
        return figure.axes[0].get_ylim()[1]

    return Contest(
        lambda: top_of(result.plot()),
        lambda: top_of(by_hand()),
        lambda *tops: np.testing.assert_allclose(*tops, rtol=0.02),
    )


def against_scipy(*arguments, **options):
    from scipy.optimize import curve_fit

    def by(fit):
        values, covariance = fit(*arguments, **options)
        return values, np.sqrt(np.diag(covariance))

    return Contest(lambda: by(tw.curve_fit), lambda: by(curve_fit), same_fit)


@row("m101", "`tw.curve_fit`, 20 points", "`curve_fit`", 2)
def small_curve_fit():
    t, y, sigma = decay_data()
    return against_scipy(decay, t, y, [4, 1.5, 0.2], sigma, True)


@row("m102", "`tw.curve_fit`, 20 points, no `p0` or `sigma`", "`curve_fit`", 2)
def bare_curve_fit():
    return against_scipy(decay, *decay_data()[:2])


@row("m103", "`tw.curve_fit`, 20 points with bounds", "`curve_fit`", 2)
def bounded_curve_fit():
    t, y, sigma = decay_data()
    return against_scipy(decay, t, y, [4, 1.5, 0.2], sigma, bounds=(0, 10))


@row("m104", "`tw.curve_fit`, 10⁶ points", "`curve_fit`", 20)
def large_curve_fit():
    x, y, sigma = peak_data(1_000_000)
    return against_scipy(peak_on_line, x, y, list(PEAK[1].values()), sigma)


@row("m105", "`tw.curve_fit`, an image of 200 × 200 pixels", "`curve_fit`", 5)
def image():
    def spot(xy, height, x0, y0, width, floor):
        x, y = xy
        return (height * np.exp(-((x - x0) ** 2 + (y - y0) ** 2) / (2 * width**2)) + floor).ravel()

    grids = tuple(np.meshgrid(np.arange(200.0), np.arange(200.0)))
    y, _ = simulate(spot, grids, (3, 90, 110, 20, 1), 0.2)
    return against_scipy(spot, grids, y, [2, 100, 100, 25, 0])


@row("m106", "`talweg fit` on 10⁶ rows of 19 digits, as `savetxt` writes", SCRIPT, 1.5)
def long_numbers():
    return against_script(decay_data(1_000_000), *DECAY, float_format="%.18e")
