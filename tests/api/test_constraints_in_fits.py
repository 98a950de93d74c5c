"""Constrained fits, against the textbook's projection and against substitution."""

import pickle

import numpy as np
import pytest
from cases import (
    DECAY_START,
    DECAY_T,
    DECAY_Y,
    assert_same_fit,
    both_ways,
    decay,
    errors_of,
    five_points,
    kinds_of,
    peak_on_slope,
    values_of,
)
from optimize.landscapes import interpreted  # noqa: F401
from untraceable import number

import talweg as tw

ANGLES, ERRORS = np.array([61.0, 48.0, 74.0]), np.array([1.0, 2.0, 0.5])
TRIANGLE = tw.LeastSquares(
    lambda x, a, b, c: a * x[0] + b * x[1] + c * x[2], np.eye(3), ANGLES, ERRORS
)
DECAY = tw.LeastSquares(decay, DECAY_T, DECAY_Y, 0.1)


@pytest.mark.parametrize(
    "rule",
    [
        "a + b + c - 180",
        lambda a, b, c: a + b + c - 180,
        lambda c, a, b: number(a) + b + c - 180,
    ],
    ids=["formula", "traced", "opaque"],
)
def test_the_angles_of_a_triangle(rule):
    result = tw.fit(TRIANGLE, constraints=[tw.Equality(rule)])
    variances, excess = ERRORS**2, ANGLES.sum() - 180
    total = variances.sum()
    projected = np.diag(variances) - np.outer(variances, variances) / total
    np.testing.assert_allclose(values_of(result), ANGLES - excess * variances / total, rtol=1e-9)
    np.testing.assert_allclose(result.covariance, projected, rtol=1e-6)
    np.testing.assert_allclose(result.multipliers, [2 * excess / total], rtol=1e-6)
    assert (result.ndf, result.chi2) == (1, pytest.approx(excess**2 / total))
    assert result.propagate("a + b + c") == pytest.approx((180, 0), abs=1e-6)
    reach = projected[1, 1] ** 0.5
    assert result.interval("b") == pytest.approx(result.values["b"] + np.array([-reach, reach]))


@both_ways
@pytest.mark.parametrize("yerr", [0.1, None])
def test_a_curved_equality_gives_what_substitution_does(form, yerr):
    cost = tw.LeastSquares(form(decay), DECAY_T, DECAY_Y, yerr)
    result = tw.fit(cost, DECAY_START, constraints=tw.Equality("a*tau - 10.5"))
    tied = tw.fit(cost, {"tau": 2, "c": 0.5}, tied={"a": "10.5/tau"})
    assert_same_fit(result, tied)
    assert result.ndf == tied.ndf == 18
    for name in ("tau", "c"):
        np.testing.assert_allclose(result.interval(name), tied.interval(name), rtol=1e-5)
    np.testing.assert_allclose(
        result.interval("a")[::-1], 10.5 / np.array(tied.interval("tau")), 1e-5
    )


def test_a_likelihood_under_an_equality():
    cost = tw.Unbinned(
        {"s": tw.shapes.gauss, "b": tw.shapes.exponential}, peak_on_slope(100, 300), (0, 2)
    )
    start = {"s": 80, "mu": 1.05, "sigma": 0.15, "tau": 1.2}
    result = tw.fit(cost, start | {"b": 250}, constraints=tw.Equality("s*b - 33000"))
    assert_same_fit(result, tw.fit(cost, start, tied={"b": "33000/s"}))


def test_a_contour_keeps_the_constraint():
    result = tw.fit(TRIANGLE, constraints=tw.Equality("a + b + c - 180"))
    a, b = result.contour("a", "b", points=12).T
    chi2 = (((np.column_stack([a, b, 180 - a - b]) - ANGLES) / ERRORS) ** 2).sum(axis=1)
    np.testing.assert_allclose(chi2 - result.chi2, 2.2957, rtol=1e-3)


def test_an_active_inequality_counts_as_an_equality_but_intervals_reach_inside():
    result = tw.fit(TRIANGLE, constraints=tw.Inequality("60.5 - a"))
    np.testing.assert_allclose(errors_of(result), [0, 2, 0.5], atol=1e-7)
    assert (result.ndf, result.multipliers[0]) == (1, pytest.approx(1))
    assert result.interval("a") == pytest.approx((61 - 1.25**0.5, 60.5), rel=1e-6)
    assert "constrained" in kinds_of(result)


def test_an_idle_inequality_changes_only_the_intervals_that_reach_it():
    result = tw.fit(TRIANGLE, constraints=tw.Inequality("a - b - 12"))
    np.testing.assert_allclose(errors_of(result), ERRORS)
    assert (result.ndf, result.multipliers.tolist()) == (0, [0])
    # Along a = b + 12, χ² = (b - 49)² + (b - 48)² / 4 reaches 1 at b = 49.6.
    assert result.interval("b") == pytest.approx((46, 49.6), rel=1e-6)


def test_a_repeated_equality_removes_one_parameter():
    rules = [tw.Equality("a + b - 2"), tw.Equality("2*a + 2*b - 4")]
    result = tw.fit(five_points(), constraints=rules)
    assert_same_fit(result, tw.fit(five_points(), tied={"b": "2 - a"}))
    assert result.ndf == 4


def test_an_equality_settles_what_the_data_cannot():
    cost = tw.LeastSquares("(a + b)*x", [1, 2, 3], [2.1, 3.9, 6.0], 0.1)
    result = tw.fit(cost, constraints=tw.Equality("a - 3*b"))
    np.testing.assert_allclose(errors_of(result), np.array([0.75, 0.25]) * 0.1 / 14**0.5)
    assert result.ndf == 2


def test_without_start_values_and_after_pickling():
    result = tw.fit(DECAY, constraints=tw.Equality("a*tau - 10.5"))
    assert_same_fit(result, tw.fit(DECAY, {"tau": 2, "c": 0.5}, tied={"a": "10.5/tau"}))
    assert pickle.loads(pickle.dumps(result)).interval("c") == pytest.approx(result.interval("c"))


def test_infeasible():
    with pytest.raises(tw.FitError, match="infeasible"):
        tw.fit(five_points(), constraints=[tw.Inequality("a - 2"), tw.Inequality("1 - a")])


@pytest.mark.parametrize(
    ("rule", "options", "message"),
    [
        ("a + b = 1", {}, "one side"),
        ("a + bb", {}, "no parameter 'bb'"),
        ("a - 1", {"fixed": {"a": 1}}, "no free parameter"),
        (lambda a, b: [a, b], {"start": [1, 1]}, "Return one number"),
        ("log(a - 5)", {"start": [1, 1]}, "at the start"),
    ],
)
def test_bad_constraints(rule, options, message):
    with pytest.raises(tw.InputError, match=message):
        tw.fit(five_points(), constraints=tw.Equality(rule), **options)


def test_a_saved_result_keeps_its_multipliers(tmp_path):
    cost = tw.Custom("x^2 + y^2", "chi2")
    tw.fit(cost, [1, 1], constraints=[tw.Equality("x + y - 1")]).save(tmp_path / "fit.json")
    assert tw.load(tmp_path / "fit.json").multipliers == pytest.approx([-1])
