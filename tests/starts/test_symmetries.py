"""Of the many ways to write one fit, the result is the one that the data were made with."""

import numpy as np
import pytest
from cases import kinds_of, noisy
from formulas import as_function

import talweg as tw

X = np.linspace(0, 10, 120)


@pytest.mark.parametrize("opaque", [False, True], ids=["traced", "opaque"])
@pytest.mark.parametrize(
    ("formula", "truth", "x"),
    [
        ("a/s*exp(-0.5*((x - m)/s)^2)", {"a": 2, "s": 0.5, "m": -4}, X - 10),
        ("a*sin(w*x + p) + c", {"a": 2, "w": 3, "p": 2.9, "c": -1}, X),
        ("a*cos(2*pi*x/T + p)", {"a": 2, "T": 0.2, "p": -2}, X),
        ("a*sin(2*pi*x + p) + b*(x - 2000)", {"a": 3, "p": 2.5, "b": 1}, X + 2000),
        ("a*cos(2*pi*(x - t0)/3)", {"a": 3, "t0": 1.2}, X),
        ("a*cos((x - p)*pi/180)^2 + c", {"a": 3, "p": 70, "c": -0.5}, 36 * X),
        ("a*sin(w*x + p) + b*sin(2*w*x + q)", {"a": 1, "w": 2.7, "p": 2, "b": 2, "q": -1}, X),
        ("a*exp(-k*x) + b*exp(-l*x)", {"a": 3, "k": 0.3, "b": 5, "l": 3}, X),
        (
            "a/(1 + 9*(x - m)^2) + b/(1 + 9*(x - m - d)^2)",
            {"a": 1, "m": 4, "b": 2, "d": 1.8},
            X,
        ),
    ],
)
def test_the_form_that_a_person_would_write(formula, truth, x, opaque):
    function = as_function(formula, truth)
    y = noisy(function, x, truth.values(), 0.02)
    result = tw.fit(tw.LeastSquares(as_function(formula, truth, opaque), x, y, 0.02))
    for name, value in truth.items():
        assert result.values[name] == pytest.approx(value, abs=5 * result.errors[name]), name
    assert "second-minimum" not in kinds_of(result)


def test_an_alias_gives_way_to_the_lowest_frequency_within_the_bounds():
    x = np.arange(60.0)
    y = noisy(lambda x: np.sin((2 * np.pi + 0.8) * x + 1), x, (), 0.02)
    cost = tw.LeastSquares("a*sin(w*x + p)", x, y, 0.02)
    assert tw.fit(cost).values["w"] == pytest.approx(0.8, abs=1e-3)
    bounded = tw.fit(cost, bounds={"w": (6.5, 8)})
    assert bounded.values["w"] == pytest.approx(2 * np.pi + 0.8, abs=1e-3)


@pytest.mark.parametrize("frequency", ["k + 3", "exp(k)"])
def test_the_lowest_alias_of_a_frequency_that_is_no_power_of_its_parameter(frequency):
    formula, x = f"a*cos(({frequency})*x + p)", np.linspace(0, 60, 121)
    for seed in range(4):
        y = noisy(as_function(formula, "akp"), x, (1, 1.3, 1), 0.05, seed)
        assert tw.fit(tw.LeastSquares(formula, x, y, 0.05)).values["k"] == pytest.approx(1.3, 0.01)


def test_a_custom_cost_gets_a_positive_amplitude_too():
    y = np.sin(4 * X + 1)
    cost = tw.Custom(lambda a, w, p: 100 * np.sum((y - a * np.sin(w * X + p)) ** 2), "chi2")
    result = tw.fit(cost, bounds={"w": (-10, 10)})
    assert [*result.values.values()] == pytest.approx([1, 4, 1], abs=1e-5)


def test_given_starts_decide_which_piece_is_which():
    y = noisy(lambda x: 3 * np.exp(-0.3 * x) + 5 * np.exp(-3 * x), X, (), 0.02)
    result = tw.fit(tw.LeastSquares("a*exp(-k*x) + b*exp(-l*x)", X, y, 0.02), {"k": 4})
    assert [*result.values.values()] == pytest.approx([5, 3, 3, 0.3], rel=0.02)


@pytest.mark.parametrize("opaque", [False, True], ids=["traced", "opaque"])
@pytest.mark.parametrize("height", ["a", "a/s"])
def test_a_width_keeps_the_sign_of_its_start(height, opaque):
    model = as_function(f"{height}*exp(-0.5*((x - m)/s)^2)", "ams", opaque)
    cost = tw.LeastSquares(model, X, noisy(model, X, (2, 5, 0.3), 0.02), 0.02)
    for width in np.geomspace(0.5, 5, 12):
        for place in (4.5, 5.2):
            assert tw.fit(cost, [0.3, place, width]).values["s"] == pytest.approx(0.3, rel=0.02)
