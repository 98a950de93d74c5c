"""NIST's Statistical Reference Datasets for regression, against their certified values."""

import json

import numpy as np
import pytest
from formulas import as_function

import talweg as tw

LINEAR = "Filip Longley NoInt1 NoInt2 Norris Pontius Wampler1 Wampler2 Wampler3 Wampler4 Wampler5"
NONLINEAR = """
    Bennett5 BoxBOD Chwirut1 Chwirut2 DanWood ENSO Eckerle4 Gauss1 Gauss2 Gauss3 Hahn1 Kirby2
    Lanczos1 Lanczos2 Lanczos3 MGH09 MGH10 MGH17 Misra1a Misra1b Misra1c Misra1d Nelson Rat42 Rat43
    Roszman1 Thurber
"""
STARTS = ("start1", "start2")


@pytest.fixture(scope="module")
def problems(reference_data):
    files = (reference_data / "nist" / name for name in ("linear.json", "nonlinear.json"))
    return {name: each for file in files for name, each in json.loads(file.read_text()).items()}


def fitted(problem, form, start=None, **options):
    x = {name: np.array(problem["data"][name], float) for name in problem["predictors"]}
    y = np.array(problem["data"]["y"], float)
    y = y if problem["response"] == "y" else np.log(y)
    model, names = problem["model"], problem["parameters"]
    if form != "formula":
        model = as_function(model, names, form == "opaque", list(x))
        x = tuple(x.values()) if len(x) > 1 else x["x"]
    start = start and dict(zip(names, problem[start], strict=True))
    return tw.fit(tw.LeastSquares(model, x, y), start, **options)


def digits(found, problem, key):
    """Of the worst parameter, and no more than are certified."""
    certified = np.array(problem[key])
    found = np.array([found[name] for name in problem["parameters"]])
    misses = abs(found - certified) / np.where(certified == 0, 1.0, abs(certified))
    return -np.log10(max(misses.max(), 1e-11))


@pytest.mark.parametrize("form", ["formula", "function"])
@pytest.mark.parametrize("name", LINEAR.split())
def test_linear(problems, name, form):
    result = fitted(problems[name], form)
    assert digits(result.values, problems[name], "certified") >= 6
    assert digits(result.errors, problems[name], "certified_sd") >= 6


@pytest.mark.parametrize("form", ["formula", "function", "opaque"])
@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize("name", NONLINEAR.split())
def test_nonlinear(problems, name, start, form):
    result = fitted(problems[name], form, start)
    assert digits(result.values, problems[name], "certified") >= 6
    # Lanczos1's residuals are the rounding of its data to 13 digits.
    assert name == "Lanczos1" or digits(result.errors, problems[name], "certified_sd") >= 4


def test_without_a_tolerance_ten_digits_are_right(problems, speed):
    runs = [(problems[name], start) for name in NONLINEAR.split() for start in STARTS]
    found = [
        digits(fitted(problem, "formula", start, tolerance=0).values, problem, "certified")
        for problem, start in runs
    ]
    assert np.mean(found) >= 10


@pytest.mark.parametrize("form", ["formula", "opaque"])
@pytest.mark.parametrize("name", NONLINEAR.split())
def test_without_start_values(problems, name, form):
    problem = problems[name]
    result = fitted(problem, form)
    assert result.chi2 == pytest.approx(problem["certified_rss"], rel=1e-8, abs=1e-23)
    assert digits(result.values, problem, "certified") >= 6
