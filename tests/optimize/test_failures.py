"""Whatever is no minimum is reported as what it is, and what is one is accepted."""

import numpy as np
import pytest
from optimize.landscapes import (
    LOCAL,
    SEARCHING,
    both_ways,
    bowl,
    failure,
    interpreted,  # noqa: F401
    rosenbrock,
)

import talweg as tw


@pytest.mark.parametrize("method", LOCAL)
@pytest.mark.parametrize(
    ("function", "start"),
    [
        (lambda x: x[0] + x[1], [1, 1]),
        (lambda x: -x @ x, [1, 2]),
        (lambda x: x[0] ** 2 - x[1] ** 2, [0, 0]),
    ],
    ids=["plane", "dome", "saddle"],
)
def test_unbounded_below(method, function, start):
    last = failure(function, start, method=method)
    assert last.status == "unbounded"
    assert "unbounded below" in last.message


@both_ways
@pytest.mark.parametrize(
    ("function", "start", "status"),
    [
        (lambda x: x[0] ** 3 + x[1] ** 2, [1, 1], "unbounded"),
        (lambda x: x[0] ** 3 - 3 * x[0] * x[1] ** 2, [0, 0], "unbounded"),
        (lambda x: x[1] ** 2 - np.log(x[0]), [1, 1], "unbounded"),
        (lambda x: np.exp(x[0]) + x[1] ** 2, [1, 1], "asymptote"),
        (lambda x: -1 / (x @ x), [1, 1.3], "singular"),
        (lambda x: np.sqrt(x[0]) + x[0] + x[1] ** 2, [1, 1], "edge"),
        (lambda x: -np.exp(-(x @ x)), [40, 40], "flat"),
    ],
    ids=["inflection", "monkey saddle", "logarithm", "asymptote", "pole", "edge", "plateau"],
)
def test_a_vanishing_step_or_slope_is_not_a_minimum(form, function, start, status):
    assert failure(form(function), start).status == status


def test_a_pole_between_two_floating_point_numbers():
    def pole(x):
        return x[1] ** 2 - 1 / (x[0] ** 2 - 2) ** 2

    assert failure(pole, [1.3, 1], method="nelder-mead").status == "singular"


def test_a_saddle_that_is_a_minimum_along_every_line():
    """Peano's surface, which falls only between two parabolas."""
    found = tw.minimize(lambda x: (x[1] - x[0] ** 2) * (x[1] - 3 * x[0] ** 2) + x[0] ** 6, [0, 0])
    assert found.value == pytest.approx(-4 / 27)


def test_the_end_of_a_level_stretch_is_no_asymptote():
    found = tw.minimize(lambda x: np.maximum(x[0], 0) ** 2 + (x[1] - 1) ** 2, [2, 3])
    assert found.value == pytest.approx(0, abs=1e-14)


def test_a_wrong_gradient_does_not_hold_a_variable_at_its_bound():
    last = failure(lambda x: (x[0] - 1) ** 2, [0], bounds=[(0, 3)], gradient=lambda x: 2 * x + 1)
    assert "gradient does not match" in last.message


@pytest.mark.parametrize("method", LOCAL)
def test_a_start_on_the_ridge_of_a_saddle_ends_in_a_well(method):
    found = tw.minimize(lambda x: x[0] ** 2 + (x[1] ** 2 - 1) ** 2, [1, 0], method=method)
    np.testing.assert_allclose(abs(found.x), [0, 1], atol=1e-7)


def test_a_given_rate_that_leads_to_a_saddle_says_so():
    method = tw.methods.GradientDescent(rate=0.1)
    last = failure(lambda x: x[0] ** 2 - x[1] ** 2, [1, 0], method=method)
    assert last.status == "saddle"
    assert "saddle point" in last.message


@pytest.mark.parametrize("method", LOCAL)
def test_a_spent_budget(method):
    last = failure(rosenbrock, [-1.2, 1], method=method, max_iterations=5)
    assert (last.status, last.iterations) == ("budget", 5)
    assert last.value == pytest.approx(rosenbrock(last.x))


@both_ways
@pytest.mark.parametrize(
    ("function", "start", "place", "precision"),
    [
        (lambda x: (x[0] - 1) ** 4 + (x[1] + 2) ** 4, [0, 0], [1, -2], 1e-4),
        (lambda x: abs(x[0] - 1) + abs(x[1] + 2), [0, 0], [1, -2], 1e-7),
        (lambda x: 1e6 + rosenbrock(x), [-1.2, 1], [1, 1], 2e-4),
        (lambda x: 1e-30 * rosenbrock(x), [-1.2, 1], [1, 1], 1e-7),
        (lambda x: rosenbrock(x / [1e-19, 1e9]), [-1.2e-19, 1e9], [1e-19, 1e9], 1e-7),
        (lambda x: (x[0] / 1.6e-19 - 1) ** 2 + (x[1] - 1) ** 2, [0, 0], [1.6e-19, 1], 1e-7),
        (lambda x: np.sum(x * np.log(x)), [3, 0.01], [1 / np.e] * 2, 1e-7),
    ],
    ids=["quartic", "kink", "offset", "tiny", "units", "tiny from zero", "beside NaN"],
)
def test_awkward_minima_are_accepted(form, function, start, place, precision):
    np.testing.assert_allclose(tw.minimize(form(function), start).x, place, rtol=precision)


@both_ways
@pytest.mark.parametrize("size", [1e-6, 1e-9, 1.6e-19, 6.6e-34])
@pytest.mark.parametrize("start", [0, 1])
def test_a_variable_far_smaller_than_its_start(form, size, start):
    found = tw.minimize(form(lambda x: rosenbrock(x / [size, 1])), [start, 0])
    np.testing.assert_allclose(found.x, [size, 1], rtol=1e-6)


@both_ways
def test_any_point_of_a_level_valley_is_a_minimum(form):
    assert tw.minimize(form(lambda x: (x[0] + x[1] - 1) ** 2), [3, 0]).x.sum() == pytest.approx(1)


def test_a_variable_without_effect_is_named():
    with pytest.warns(tw.FitWarning, match=r"variables at \[1\]"):
        found = tw.minimize(lambda x: (x[0] - 2) ** 2, [0, 7])
    np.testing.assert_allclose(found.x, [2, 7])


@pytest.mark.parametrize("method", SEARCHING)
@pytest.mark.parametrize("wrong", [lambda x: -x, lambda x: x - 2], ids=["sign", "place"])
def test_a_wrong_gradient_is_named(method, wrong):
    last = failure(bowl, [3, 1], gradient=wrong, method=method)
    assert "gradient does not match" in last.message
