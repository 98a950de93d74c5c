"""How often the search finds the minimum, over simulated problems in arbitrary units."""

import numpy as np
import pytest
from cases import bell, both_ways, noisy
from formulas import as_function
from starts.families import FAMILIES, problem, succeeds

import talweg as tw


@pytest.mark.parametrize(("opaque", "seeds"), [(False, 2), (True, 1)], ids=["traced", "opaque"])
@pytest.mark.study
def test_at_least_95_of_100_searches_succeed(opaque, seeds):
    names = [name for name in FAMILIES if not (opaque and name == "five peaks")]  # it takes long
    outcomes = [succeeds(name, seed, opaque) for name in names for seed in range(seeds)]
    assert np.mean(outcomes) >= 0.95


def test_the_same_input_gives_the_same_bits_and_leaves_numpys_seed_alone():
    cost, _ = problem("two tones", 4)
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    first, second = tw.fit(cost), tw.fit(cost)
    assert dict(first.values) == dict(second.values)
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002


@both_ways
def test_four_peaks_are_found_in_rising_order(form):
    def peaks(x, h1, m1, s1, h2, m2, s2, h3, m3, s3, h4, m4, s4):
        pieces = (h1, m1, s1), (h2, m2, s2), (h3, m3, s3), (h4, m4, s4)
        return sum(height * bell(x, mu, sigma) for height, mu, sigma in pieces)

    x, truth = np.linspace(0, 10, 200), [1, 2, 0.3, 0.3, 4, 0.2, 2, 6, 0.4, 0.7, 7.2, 0.3]
    result = tw.fit(tw.LeastSquares(form(peaks), x, noisy(peaks, x, truth, 0.01), 0.01))
    assert [*result.values.values()] == pytest.approx(truth, abs=0.02)


@both_ways
def test_uneven_points_reveal_a_period_far_below_their_spacing(form):
    def wave(t, a, period, phase):
        return a * np.sin(2 * np.pi * t / period + phase)

    t = np.sort(np.random.default_rng(1).uniform(0, 1000, 80))
    result = tw.fit(tw.LeastSquares(form(wave), t, noisy(wave, t, (1, 0.63, 1), 0.2), 0.2))
    assert result.values["period"] == pytest.approx(0.63, rel=1e-4)


@both_ways
def test_a_spot_in_two_variables(form):
    def spot(x, a, u, v, width, c):
        return a * bell(x[0], u, width) * bell(x[1], v, width) + c

    x, truth = np.indices((30, 20)).reshape(2, -1) * 1.0, (2, 21, 6, 1.5, 1)
    result = tw.fit(tw.LeastSquares(form(spot), x, noisy(spot, x, truth, 0.05), 0.05))
    assert [*result.values.values()] == pytest.approx(truth, abs=0.1)


@both_ways
@pytest.mark.parametrize("y_unit", [1e-11, 1e9])
def test_nonlinear_parameters_that_carry_the_unit_of_y(form, y_unit):
    def current(w, r, inductance, capacity):
        return (r**2 + (w * inductance - 1 / (w * capacity)) ** 2) ** -0.5

    w, truth = np.linspace(1e3, 1e5, 100), (0.5 / y_unit, 1e-4 / y_unit, 1e-5 * y_unit)
    y = noisy(current, w, truth, 0.01 * y_unit)
    result = tw.fit(tw.LeastSquares(form(current), w, y, 0.01 * y_unit))
    assert [*result.values.values()] == pytest.approx(truth, rel=0.03, abs=0)


@pytest.mark.parametrize(
    ("formula", "ends", "truth"),
    [
        ("a*exp(-E/(1.38e-23*x))", (300, 400), {"a": 1e7, "E": 1e-19}),
        ("a*x^2*exp(-m*x^2/(2*1.38e-23*300))", (10, 1500), {"a": 1e-6, "m": 4.6e-26}),
        ("a*cos(2*pi*28e9*B*x)*exp(-x/t)", (0, 1e-6), {"a": 1, "B": 4e-4, "t": 5e-7}),
        ("a/(1 + ((x*1e9 - f)/w)^2)", (5.09, 5.11), {"a": 1, "f": 5.103e9, "w": 6e5}),
    ],
)
def test_constants_and_conversions_of_units_in_a_formula(formula, ends, truth):
    x, function = np.linspace(*ends, 150), as_function(formula, truth)
    sigma = 0.01 * np.ptp(function(x, **truth))
    result = tw.fit(tw.LeastSquares(formula, x, noisy(function, x, truth.values(), sigma), sigma))
    for name, value in truth.items():
        assert abs(result.values[name] - value) < 4 * result.errors[name], name
