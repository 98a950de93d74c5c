"""Fits of several observables and of a convolution, beside RooFit.

TALWEG_ROOT_PYTHON names a Python that can import ROOT. Without it these rows are skipped.
"""

import atexit
import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from scipy import stats

import talweg as tw
from benchmarks.harness import Contest, row, same_fit

ROOT_PYTHON = os.environ.get("TALWEG_ROOT_PYTHON")
DATA = Path(os.environ.get("TALWEG_REFERENCE_DATA", Path(__file__).parents[3] / "shared" / "data"))


def beside_roofit(number, work, target):
    return row(number, work, "RooFit", target) if ROOT_PYTHON else lambda prepare: prepare


def contest(name, events, start, cost):
    """RooFit runs in a process of its own, which stays warm between its fits."""
    folder = tempfile.TemporaryDirectory()
    np.savez(path := Path(folder.name, "events.npz"), **events)
    script = Path(__file__).parents[1] / "roofit.py"
    command = [ROOT_PYTHON, "-I", script, name, path, json.dumps(start)]
    worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    atexit.register(lambda: (worker.communicate(), folder.cleanup()))

    def peer():
        print(file=worker.stdin, flush=True)
        return json.loads(next(line for line in worker.stdout if line.startswith("[[")))

    def ours():
        result = tw.fit(cost(), start)
        return [[numbers[key] for key in start] for numbers in (result.values, result.errors)]

    peer()  # so that its start does not take a core from our first call
    return Contest(ours, peer, same_fit, turns=3)


def falling(random, scale, width, count):
    return stats.truncexpon(width / scale, scale=scale).rvs(count, random_state=random)


@beside_roofit(24, "Unbinned mass × time, 10⁶ events, 7 parameters", 30)
def mass_and_time():
    random, signal, background = np.random.default_rng(24), 300_000, 700_000
    m = np.r_[random.normal(5.28, 0.03, signal), 5 + falling(random, 0.5, 0.6, background)]
    t = np.r_[falling(random, 1.5, 10, signal), falling(random, 0.6, 10, background)]
    order = random.permutation(len(m))
    events, ranges = {"m": m[order], "t": t[order]}, {"m": (5, 5.6), "t": (0, 10)}
    model = {
        "ns": "gauss(m, mu, sigma)*exp_slope(t, st_slope)",
        "nb": "exp_slope(m, bm_slope)*exp_slope(t, bt_slope)",
    }
    start = {"ns": 4e5, "nb": 6e5, "mu": 5.27, "sigma": 0.04}
    start |= {"st_slope": -0.8, "bm_slope": -1.5, "bt_slope": -2.0}
    return contest("mass_and_time", events, start, lambda: tw.Unbinned(model, events, ranges))


@beside_roofit(25, "Decay time with an error for each event, 10⁵ events", 10)
def decay_time():
    random = np.random.default_rng(25)
    dt = 0.02 + random.gamma(4, 0.04, 100_000)
    t = random.normal(random.exponential(1.5, len(dt)) + 0.05 * dt, 1.1 * dt)
    inside = (t > -1) & (t < 10)
    events, model = {"t": t[inside], "dt": dt[inside]}, "exp_gauss(t, tau, bias*dt, scale*dt)"
    start = {"tau": 1.2, "bias": 0.0, "scale": 1.0}
    return contest(
        "decay_time", events, start, lambda: tw.Unbinned(model, events, {"t": (-1, 10)}, given="dt")
    )


@beside_roofit(26, "CMS Z peak: Breit–Wigner convolved with a Crystal Ball", 5)
def z_peak():
    masses = tw.read_table(DATA / "real" / "Zmumu_Run2011A_masses.csv")["M"]
    m = masses[(masses > 70) & (masses < 110)]
    start = {"ns": 9000, "nb": 1000, "mass": 91, "sigma": 1.5, "alpha": 1.5, "slope": -0.05}

    def cost():
        peak = tw.convolve("lorentz(x, mass, 2.4952/2)", "crystal_ball(x, 0, sigma, alpha, 3)")
        return tw.Unbinned({"ns": peak, "nb": tw.shapes.exp_slope}, m, (70, 110))

    return contest("z_peak", {"m": m}, start, cost)
