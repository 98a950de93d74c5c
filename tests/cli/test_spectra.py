"""Spectra and windows from the command line. Data are simulated."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

X = np.linspace(0, 30, 301)
Y = 4 + stats.norm.pdf(X[:, None], [5, 15, 25], 0.5) @ [30, 20, 40]
Y += np.random.default_rng(0).normal(0, 0.5, len(X))


@pytest.fixture
def spectrum(talweg):
    talweg.write("s.csv", {"$E$": X, "=I": Y})
    return talweg


def test_one_call_gives_the_table_the_figure_and_the_components(spectrum):
    found = spectrum.json("fit s.csv --peaks gauss --plot s.png --components c.csv --ylabel $I$")
    rows = found["sections"]["peaks"]["rows"].values()
    assert_allclose([row["area"] for row in rows], [30, 20, 40], atol=1)
    above, below = plt.gcf().axes
    assert (below.get_xlabel(), above.get_ylabel()) == (r"\$E\$", "$I$")
    assert Path("c.csv").read_text().startswith("$E$,'=I,fit,peak 0,peak 1,peak 2,baseline\n")
    _, y, fit, *parts = np.loadtxt("c.csv", delimiter=",", skiprows=1).T
    assert_allclose([y, fit], [Y, sum(parts)])


def test_windows_leave_out_what_lies_between(spectrum):
    words = "--peaks gauss --shared sigma --baseline c --range 20.05:30 --range 0:9.95"
    found = spectrum.json(f"fit s.csv {words}")
    assert found["names"] == ["area[0]", "area[1]", "mu[0]", "mu[1]", "sigma", "c"]
    assert found["ndf"] == 200 - 6


def test_a_histogram_and_events_take_windows(talweg):
    words = "-m n=exponential --range 0:0.7 --range 1.3:2"
    bins = talweg.json(f"fit bins.csv --histogram {words}")
    events = talweg.json(f"fit events.csv --events {words}")
    assert bins["ndf"] == 14 - 2
    tau = events["parameters"]["tau"]
    assert bins["parameters"]["tau"]["value"] == pytest.approx(tau["value"], abs=0.3 * tau["error"])


def test_a_table_for_a_paper_has_no_path_and_no_flag(talweg):
    words = r"--symbol 'tau=T_2' --unit tau=s,half=s --derive 'half=tau*log(2)' --report latex"
    latex = talweg.run(f"fit decay.csv -m 'a*exp(-x/tau)' {words}").stdout
    assert "$T_2$ &" in latex
    assert "half (s) &" in latex
    assert "decay" not in latex
    assert "yerr" not in latex


def test_the_start_is_drawn_even_if_the_fit_fails(talweg):
    words = "--start a=1,tau=50 --max-iterations 1 --plot-start start.png"
    talweg.run(f"fit decay.csv -m 'a*exp(-x/tau)' {words}", status=1)
    assert Path("start.png").stat().st_size > 1000


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--peaks gauss --at 5,99", "peak at 99 lies outside"),
        ("--peaks gaus", "Did you mean 'gauss'"),
        ("--peaks gauss -m a*x", "--model cannot be used with --peaks"),
        ("--peaks gauss --peak-count 0", "--peak-count is 0"),
        ("--peaks gauss --range 0:9 --range 8:20", "overlap"),
        ("--peaks gauss --range 8:12", "give --peak-count or --at"),
        ("--peaks gauss --components s.csv", "is an input"),
        ("-m a*x --at 5", "no effect without --peaks"),
    ],
)
def test_refusals_name_the_flag(spectrum, words, message):
    assert message in spectrum.refusal(f"fit s.csv {words}")
