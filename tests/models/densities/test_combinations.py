"""Built-in shapes inside a formula for events or bins, against SciPy's distributions."""

import re

import numpy as np
import pytest
from cases import assert_fit, bell, errors_of, kinds_of, peak_on_slope, values_of
from newton import assert_minimum_of
from scipy import integrate, special, stats

import talweg as tw

EVENTS = peak_on_slope(250, 750, seed=5)
HISTOGRAM = np.histogram(EVENTS, 25, (0, 2))
START = {"f": 0.4, "m": 0.97, "w": 0.12, "t": 1.2}
PLAIN = "f*gauss(x, m, w) + (1 - f)*exponential(x, t)"
GRID = np.linspace(1e-12, 2, 2001)

both_costs = pytest.mark.parametrize(
    "cost_of",
    [lambda model: tw.Unbinned(model, EVENTS, (0, 2)), lambda model: tw.Binned(model, HISTOGRAM)],
    ids=["events", "bins"],
)


def unit(function):
    """The function with the area 1 between 0 and 2."""
    return lambda x: function(x) / integrate.simpson(function(GRID), x=GRID)


def with_slope(peak, f, t):
    return lambda x: f * unit(peak)(x) + (1 - f) * unit(lambda x: np.exp(-x / t))(x)


@both_costs
def test_a_fraction_is_the_share_that_yields_give(cost_of):
    yields = tw.fit(cost_of({"s": "gauss(x, m, w)", "b": "exponential(x, t)"}))
    result = tw.fit(cost_of(PLAIN))
    share, error = yields.propagate("s/(s + b)")
    assert_fit(result, [share, *values_of(yields)[2:]], [error, *errors_of(yields)[2:]])
    assert 1000 * result.predict(GRID)[0] == pytest.approx(yields.predict(GRID)[0], rel=1e-5)
    assert "shares" not in kinds_of(result)
    extended = tw.fit(cost_of({"n": PLAIN}))
    assert values_of(extended) == pytest.approx([1000, *values_of(result)], rel=1e-6)


@pytest.mark.parametrize(
    ("peak", "function"),
    [
        ("gauss((m - x)/3, 0, w/3)", bell),
        ("voigt(x, m, w, 0.02)", lambda x, m, w: special.voigt_profile(x - m, w, 0.02)),
        ("gauss(log(x/m), 0, w)/x", lambda x, m, w: stats.lognorm.pdf(x, w, 0, m)),
        ("gauss(x, m, w)*exponential(x, 0.3)", lambda x, m, w: bell(x, m, w) * np.exp(-x / 0.3)),
    ],
)
def test_other_arguments_products_and_shapes_without_an_integral(peak, function):
    formula = f"f*{peak} + (1 - f)*exponential(x, t)"

    def cost(p):
        density = with_slope(lambda x: function(x, *p[1:3]), p[0], p[3])
        return -2 * np.log(density(EVENTS)).sum()

    assert_minimum_of(cost, tw.fit(tw.Unbinned(formula, EVENTS, (0, 2)), START), 1e-3)


def test_a_factor_that_is_no_shape_acts_on_the_normalised_shapes():
    def cost(p):
        mixed = with_slope(lambda x: bell(x, *p[1:3]), p[0], p[3])
        return -2 * np.log(unit(lambda x: (1 + x) * mixed(x))(EVENTS)).sum()

    result = tw.fit(tw.Unbinned(f"(1 + x)*({PLAIN})", EVENTS, (0, 2)), START)
    assert_minimum_of(cost, result, 1e-3)


@both_costs
def test_toys_draw_and_fit_the_fraction(cost_of):
    result = tw.fit(cost_of(PLAIN), START)
    fractions = result.toys(100, seed=1).values["f"]
    assert abs(fractions.mean() - result.values["f"]) < 0.35 * result.errors["f"]
    assert fractions.std() == pytest.approx(result.errors["f"], rel=0.25)


def test_a_fraction_stays_between_0_and_1():
    events = np.linspace(0.001, 1.999, 200) ** 1.2 / 2**0.2
    cost = tw.Unbinned("f*gauss(x, 1.5, 0.1) + (1 - f)*uniform(x)", events, (0, 2))
    assert tw.fit(cost, {"f": 0.5}).values["f"] == 0
    assert tw.fit(cost, {"f": 0.01}, bounds={"f": (-0.1, 1)}).values["f"] < 0


@pytest.mark.parametrize(
    ("formula", "ends", "message"),
    [
        ("a*gauss(x, 1, 0.1) + b*exponential(x, 1)", (0, 2), "together set the height"),
        ("a*gauss(x, 1, b) + (1 - a)*uniform(x)", (0, None), "uniform in .* no finite integral"),
    ],
)
def test_a_sum_that_cannot_be_normalised(formula, ends, message):
    with pytest.raises(tw.InputError, match=message):
        tw.fit(tw.Unbinned(formula, EVENTS, ends), [0.5, 0.5])


@pytest.mark.parametrize(
    "function",
    [
        lambda x, f, m, w, t: (f * bell(x, m, w) + np.exp(-x / t)) / 7,
        lambda x, f, m, w, t: f * stats.norm.pdf(x, m, w) + (1 - f) * stats.expon.pdf(x, 0, t),
    ],
    ids=["traced", "scipy"],
)
def test_the_report_gives_the_shares_of_a_function_that_is_a_sum(function):
    formula, result = (tw.fit(tw.Unbinned(f, EVENTS, (0, 2)), START) for f in (PLAIN, function))
    (note,) = (note for note in result.notes if note.kind == "shares")
    stated = np.array(re.findall(r"([\d.]+) ± ([\d.]+) %", note.message), float) / 100
    share, error = formula.values["f"], formula.errors["f"]
    assert stated == pytest.approx(np.array([[share, error], [1 - share, error]]), abs=6e-4)
