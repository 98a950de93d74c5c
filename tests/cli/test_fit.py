"""``talweg fit`` gives what the library gives, and writes where it is told to."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from cases import DECAY_T, DECAY_Y, FIVE_ERRORS, FIVE_X, FIVE_Y, decay, five_points, peak_on_slope
from numpy.testing import assert_allclose

import talweg as tw

LINE = "fit line.csv -m a+b*x"
MIXTURE = {"signal": tw.shapes.gauss, "background": tw.shapes.exponential}
SHAPES = "-m signal=gauss -m background=exponential"
START = {"signal": 200, "background": 800, "mu": 1, "sigma": 0.1, "tau": 1}
STARTED = "--start signal=200,background=800,mu=1 --start sigma=0.1,tau=1"
EVENTS = peak_on_slope(200, 800)
WEIGHTS = 0.5 + EVENTS / 2
COUNTS, EDGES = np.histogram(EVENTS, 20, (0, 2))


def assert_same(document, result):
    assert tuple(document["parameters"]) == result.names
    for name, entry in document["parameters"].items():
        expected = {"value": result.values[name], "error": result.errors[name]}
        assert {key: entry[key] for key in expected} == pytest.approx(expected, rel=1e-5, abs=1e-9)
    assert (document["chi2"], document["ndf"]) == pytest.approx((result.chi2, result.ndf))


def test_the_five_point_line(talweg):
    document = talweg.json(f"{LINE} --yerr sy")
    a, b = document["parameters"].values()
    correlation = document["covariance"][0][1] / a["error"] / b["error"]
    assert_allclose(
        [a["value"], a["error"], b["value"], b["error"], correlation],
        [1.460139333253, 0.164461217693, 0.447730932477, 0.095164148546, -0.849577880473],
        rtol=1e-9,
    )
    assert_allclose([document["chi2"], document["pvalue"]], [6.541629064061, 0.088035135122], 1e-9)
    assert (document["format"], document["ndf"], document["notes"]) == (1, 3, [])


UNCERTAINTIES = {
    "": {},
    "--yerr column3": {"yerr": FIVE_ERRORS},
    "--yerr SY --x 1 --y 2": {"yerr": FIVE_ERRORS},
    "--yerr 3.0": {"yerr": 3},
    "--yerr 1": {"yerr": 1},
    "--yerr 10%": {"yerr": tw.Uncertainty(0.1, relative=True)},
    "--yerr sy:relative": {"yerr": tw.Uncertainty(FIVE_ERRORS, relative=True)},
    "--yerr sy:percent --yerr 0.3": {
        "yerr": tw.Uncertainty(FIVE_ERRORS / 100, relative=True) + tw.Uncertainty(0.3)
    },
    "--yerr 'sqrt(y)/4 + 0.1*sy'": {"yerr": np.sqrt(FIVE_Y) / 4 + 0.1 * FIVE_ERRORS},
    "--yerr sy --yerr '2 %:correlated' --yerr 0.1:correlated=0.5": {
        "yerr": tw.Uncertainty(FIVE_ERRORS)
        + tw.Uncertainty(0.02, relative=True, correlation=1)
        + tw.Uncertainty(0.1, correlation=0.5)
    },
    "--yerr sy --xerr 0.2": {"yerr": FIVE_ERRORS, "xerr": 0.2},
    "--yerr 0.3 --xerr 5% --xerr sy": {
        "yerr": 0.3,
        "xerr": tw.Uncertainty(0.05, relative=True) + tw.Uncertainty(FIVE_ERRORS),
    },
    "--yerr sy --loss huber": {"yerr": FIVE_ERRORS, "loss": "huber"},
}


@pytest.mark.parametrize("flags", UNCERTAINTIES)
def test_uncertainties(talweg, flags):
    cost = tw.LeastSquares("a+b*x", FIVE_X, FIVE_Y, **UNCERTAINTIES[flags])
    assert_same(talweg.json(f"{LINE} {flags}"), tw.fit(cost))


SETTINGS = {
    "--fixed a=pi/2": {"fixed": {"a": np.pi / 2}},
    "--bounds b=0.5:,a=:9": {"bounds": {"b": (0.5, None)}},
    "--tied 'a=maximum(2*b, 0)' --start b=1": {"tied": {"a": "2*b"}},
    "--constraint 'a + b = 2'": {"constraints": [tw.Equality("a + b - 2")]},
    "--constraint 'a <= 2*b'": {"constraints": [tw.Inequality("2*b - a")]},
    "--method nelder-mead --start a=1,b=1 --tolerance 1e-8 --max-iterations 900": {},
}


@pytest.mark.parametrize("flags", SETTINGS)
def test_settings(talweg, flags):
    assert_same(talweg.json(f"{LINE} --yerr sy {flags}"), tw.fit(five_points(), **SETTINGS[flags]))


def test_priors_stated_and_saved(talweg):
    stated = talweg.json(f"{LINE} --yerr sy --prior b=0.6+-0.1,a=-1±2 --report first.json")
    first = tw.fit(five_points() + tw.Prior(b=(0.6, 0.1), a=(-1, 2)))
    assert_same(stated, first)
    assert json.loads(Path("first.json").read_text()) == stated
    saved = talweg.json(f"{LINE} --yerr sy --prior first.json")
    assert_same(saved, tw.fit(five_points() + tw.Prior(first)))


def test_a_covariance_file_follows_the_range(talweg):
    matrix = np.diag(FIVE_ERRORS**2) + 0.02 * np.outer(FIVE_X, FIVE_X)
    np.savetxt("matrix.txt", matrix)
    cost = tw.LeastSquares("a+b*x", FIVE_X[1:], FIVE_Y[1:], tw.Covariance(matrix[1:, 1:]))
    assert_same(talweg.json(f"{LINE} --covariance matrix.txt --range 1.5:"), tw.fit(cost))


@pytest.mark.parametrize(
    "words",
    ["-m a*exp(-x/tau)+c", "-m 'U = a*exp(-t/tau)+c'", "--model=a*exp(-t/tau)+c --y 'U (V)' --x t"],
)
def test_the_variable_is_x_or_the_columns_name(talweg, words):
    cost = tw.LeastSquares(decay, DECAY_T, DECAY_Y, 0.1)
    assert_same(talweg.json(f"fit decay.csv {words} --yerr 0.1"), tw.fit(cost, [5, 2, 0.5]))


@pytest.mark.parametrize(
    ("header", "words", "chosen"),
    [
        ("a,b,c", "-m a*x+b", "x = 'a', y = 'b'"),
        ("y,x,e", "-m a*x", "x = 'x', y = 'y'"),
        (",x,y", "-m a*x", "x = 'x', y = 'y'"),
        ("U,I,s", "-m R*I --yerr s", "x = 'I', y = 'U'"),
        ("U,I,t", "-m a*t", "x = 't', y = 'I'"),
        ("t,st,U", "-m a*t --xerr st", "x = 't', y = 'U'"),
    ],
)
def test_which_columns_are_x_and_y(talweg, header, words, chosen):
    talweg.write(
        "some.csv", dict(zip(header.split(","), [FIVE_X, FIVE_Y, FIVE_ERRORS], strict=True))
    )
    assert chosen in talweg.json(f"fit some.csv {words}")["source"]


def test_e_to_a_power_gets_a_hint(talweg):
    assert "write exp(" in talweg.run("fit line.csv -m a*e^x --start a=1,e=1").stderr


def test_several_variables(talweg):
    document = talweg.json("fit line.csv -m a*x+b*sy --x x --x sy --y y")
    solution = np.linalg.lstsq(np.c_[FIVE_X, FIVE_ERRORS], FIVE_Y)[0]
    assert_allclose([each["value"] for each in document["parameters"].values()], solution)


EXTENDED = {
    "events.csv --events --range 0:2": lambda: tw.Unbinned(MIXTURE, EVENTS, (0, 2)),
    "events.csv --events --range 0.2:2 --weights w": lambda: tw.Unbinned(
        MIXTURE, EVENTS, (0.2, 2), WEIGHTS
    ),
    "events.csv --events --range 0:2 --bins 20": lambda: tw.Binned(MIXTURE, COUNTS, EDGES),
    "bins.csv --histogram --statistic pearson": lambda: tw.Binned(
        MIXTURE, COUNTS, EDGES, "pearson"
    ),
    "bins.csv --histogram --x low --x high --y n --range 0.15:": lambda: tw.Binned(
        MIXTURE, COUNTS[2:], EDGES[2:]
    ),
    "bins.csv --histogram --yerr sqrt(2*n)": lambda: tw.Binned(
        MIXTURE, COUNTS, EDGES, variances=2 * COUNTS
    ),
}


@pytest.mark.parametrize("words", EXTENDED)
def test_events_and_histograms(talweg, words):
    assert_same(talweg.json(f"fit {words} {SHAPES} {STARTED}"), tw.fit(EXTENDED[words](), START))


def test_one_column_of_counts_is_numbered_from_zero(talweg):
    document = talweg.json("fit channels.txt --counts -m a*exp(-x/tau) --start a=80,tau=10")
    assert_same(document, tw.fit(tw.Counts("a*exp(-x/tau)", range(20), COUNTS), [80, 10]))


def test_a_shape_may_be_a_formula_in_the_columns_name(talweg):
    document = talweg.json("fit events.csv --events --range 0:inf -m exp(-mass/tau) --start tau=1")
    assert document["parameters"]["tau"]["value"] == pytest.approx(EVENTS.mean())


def test_further_results(talweg):
    flags = "--yerr sy:name=reading --intervals --cl 0.95 --derive s=a+b --budget --limit b"
    sections = talweg.json(f"{LINE} {flags}")["sections"]
    rows = {key: section["rows"] for key, section in sections.items()}
    result = tw.fit(five_points())
    ends = 0.447730932477 + 1.959963984540 * 0.095164148546 * np.array([-1, 1])
    assert_allclose(list(rows["intervals"]["b"].values()), ends, rtol=1e-5)
    assert_allclose(list(rows["derived"]["s"].values()), result.propagate("a+b"))
    assert rows["budget"]["a"] == pytest.approx({"reading": 0.164461217693})
    assert rows["limits"]["b"]["limit"] == pytest.approx(result.upper_limit("b"))


def test_toys_repeat_with_a_seed(talweg):
    words = f"{LINE} --yerr sy --toys 300 --seed 1"
    document = talweg.json(f"{words} --plot-toys toys.svg")
    assert document == talweg.json(words)
    assert document["sections"]["toys"]["rows"]["b"]["pull width"] == pytest.approx(1, abs=0.15)
    assert "<svg" in Path("toys.svg").read_text()


def test_standard_input_and_an_empty_cell(talweg):
    text = "Made up\nt;U;remark\n1;2,5;\n2;;lost\n3;6,5;\n4;8,5;\n"
    document = talweg.json("fit - -m a+b*t --yerr 0.1", input=text)
    assert document["parameters"]["b"]["value"] == pytest.approx(2)
    assert document["notes"][0]["message"] == "Left out 1 row with an empty cell: line 4."


def test_an_outlier_is_named_by_its_line(talweg):
    talweg.write("odd.csv", {"t": DECAY_T, "U": DECAY_Y + (np.arange(20) == 7)})
    assert "point in line 9" in talweg.run("fit odd.csv -m a*exp(-t/tau)+c --yerr 0.1").stdout


def test_files_are_written_and_only_the_result_is_on_standard_output(talweg):
    beginnings = {"a.txt": b"Least", "a.md": b"###", "a.tex": b"\\begin", "a.html": b"<!DOCTYPE"}
    figures = {"a.PNG": b"\x89PNG", "a.pdf": b"%PDF", "b.svg": b"<?xml", "c.svg": b"<?xml"}
    flags = " ".join(f"--report {name}" for name in beginnings)
    flags += " --plot a.PNG --plot a.pdf --plot-profiles b.svg --plot-corner c.svg --xlabel Time"
    ended = talweg.run(f"fit decay.csv -m a+b*t --yerr 1.0 --log y {flags}")
    assert ended.stdout.strip() == Path("a.txt").read_text("utf-8").strip()
    assert ended.stderr.splitlines() == [f"Wrote {name}" for name in beginnings | figures]
    for name, beginning in (beginnings | figures).items():
        assert Path(name).read_bytes().startswith(beginning)
    above, below = plt.figure(plt.get_fignums()[0]).axes
    assert (below.get_xlabel(), above.get_ylabel(), above.get_yscale()) == ("Time", "U (V)", "log")


def test_a_warning_goes_to_standard_error(talweg):
    ended = talweg.run("fit line.csv -m a+b+c*x --yerr sy --json")
    assert json.loads(ended.stdout)["parameters"]["a"]["error"] == "Infinity"
    assert ended.stderr.startswith("Warning:")


def test_a_header_cannot_steer_the_terminal(talweg):
    Path("odd.csv").write_text("t\x1b[2J,U\x07\u202e,s\x1b]0;\n1,2,1\n2,4,1\n3,7,1\n", "utf-8")
    for words, status in (
        ("columns odd.csv", 0),
        ("fit odd.csv -m a*x", 0),
        ("fit odd.csv -m a*u", 2),
    ):
        assert talweg.run(words, status).output.replace("\n", "").isprintable()


def test_columns_and_show(talweg):
    assert re.search(r"U \(V\) +2 +U +20 ", talweg.run("columns decay.csv").stdout)
    printed = talweg.run(f"{LINE} --yerr sy --report line.json").stdout
    assert talweg.run("show line.json").stdout == printed
    assert "twice,2.92027" in talweg.run("show line.json --derive twice=2*a --report csv").stdout


def test_a_new_process_loads_nothing_heavy_and_redirects_utf8(talweg):
    words = shlex.split("-X importtime -m talweg fit decay.csv -m a*exp(-t/τ)+c --yerr 0.1")
    settings = {**os.environ, "PYTHONIOENCODING": "cp1252"}
    settings.pop("TALWEG_SOLVERS", None)
    ended = subprocess.run(
        [sys.executable, *words], capture_output=True, encoding="utf-8", env=settings, check=True
    )
    assert re.search(r"τ = +\S+ ± ", ended.stdout)
    assert not re.search(r"\| +(numba|scipy|matplotlib|pandas|rich)$", ended.stderr, re.M)


def test_a_spreadsheets_export(talweg, reference_data):
    path = reference_data / "lab-files" / "excel_semicolon.csv"
    document = talweg.json(f"fit '{path}' -m a*x+b --yerr sy")
    x, y, errors, _ = np.loadtxt(
        path.read_text().replace(",", ".").split("\n")[1:], delimiter=";"
    ).T
    values = [each["value"] for each in document["parameters"].values()]
    assert_allclose(values, np.polyfit(x, y, 1, w=1 / errors))


def test_two_columns_of_edges_are_not_taken_for_centres_and_entries(talweg):
    talweg.write("edges.csv", {"from": [0, 1, 3], "to": [1, 3, 4], "entries": [10, 22, 8]})
    found = talweg.json("fit edges.csv --histogram -m n=uniform")
    assert found["parameters"]["n"]["value"] == pytest.approx(40, abs=0.01)


def test_a_model_may_have_a_left_side_and_a_prior_a_percentage(talweg):
    words = "fit line.csv --yerr sy -m 'y(x) = a + b*x' --prior a="
    assert talweg.json(f"{words}2+-5%")["parameters"] == talweg.json(f"{words}2+-0.1")["parameters"]


@pytest.mark.parametrize(
    ("content", "model", "remark"),
    [
        (",t,U\n0,0.1,5.0\n1,0.5,3.1\n2,1.0,1.9\n", "a+b*x", '--x "t" --y "U"'),
        ("0 1 2 3 4\n5.0 3.1 1.9 1.2 0.7\n", "a*x", "transpose it"),
        ("t,U\n0.1,5.0\n0.5,3.1\n1.0,1.9\n", "linear", "a constant called linear"),
    ],
)
def test_a_fit_that_was_hardly_meant_says_so(talweg, content, model, remark):
    assert remark in talweg.run(f"fit - -m {model}", input=content).stderr
