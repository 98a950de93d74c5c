"""Equalities and inequalities in `tw.minimize`."""

import numpy as np
import pytest
from optimize.landscapes import (
    GLOBAL,
    LOCAL,
    both_ways,
    failure,
    interpreted,  # noqa: F401
    quick,
)

import talweg as tw

LINE = tw.Equality(lambda x: x[0] + x[1] - 1)


def square(x):
    return x @ x


@pytest.mark.parametrize("method", [*LOCAL, *GLOBAL, "lagrangian", "penalty", "sine-box"])
def test_the_nearest_point_of_a_line(method):
    box = [(-4, 5), (-3, 4)]
    found = tw.minimize(square, [3, 1], bounds=box, constraints=LINE, method=quick(method), seed=1)
    np.testing.assert_allclose(found.x, 0.5, rtol=1e-6)
    np.testing.assert_allclose(found.multipliers, [-1], rtol=1e-5)
    assert found.value == pytest.approx(0.5, rel=1e-8)
    assert found.violation < 1e-9


@both_ways
def test_the_shortest_vector_beyond_a_plane(form):
    b = np.array([1.0, -2.0, 3.0])
    found = tw.minimize(square, np.zeros(3), constraints=[tw.Inequality(form(lambda w: w @ b - 1))])
    np.testing.assert_allclose(found.x, b / 14, rtol=1e-7)
    np.testing.assert_allclose(found.multipliers, [2 / 14], rtol=1e-6)


def test_an_idle_inequality_has_no_multiplier():
    found = tw.minimize(square, [3, 1], constraints=[tw.Inequality(lambda x: 2 - x[0]), LINE])
    assert found.multipliers[0] == 0
    assert found.multipliers[1] == pytest.approx(-1)


def test_a_growing_penalty_does_not_cost_the_multiplier_its_digits():
    ring = tw.Equality(lambda x: x @ x - 5)
    found = tw.minimize(lambda x: x[0] + 2 * x[1], [3, 1], constraints=ring, method="penalty")
    assert found.multipliers[0] == pytest.approx(0.5, rel=2e-8)


@pytest.mark.parametrize("weight", [0.1, 1, 100, 1e5])
def test_the_violation_under_a_penalty(weight):
    found = tw.minimize(square, [3, 1], constraints=LINE, method=tw.methods.Penalty(weight))
    assert found.violation == pytest.approx(1 / (1 + 2 * weight), rel=1e-6)
    assert found.multipliers[0] == pytest.approx(-2 * weight / (1 + 2 * weight), rel=1e-6)
    assert found.value == pytest.approx(square(found.x))


@both_ways
@pytest.mark.parametrize("start", [[0, 0], [1, 1], [30, -5]], ids=["centre", "maximum", "far"])
def test_the_lowest_point_of_a_circle(form, start):
    found = tw.minimize(form(np.sum), start, constraints=tw.Equality(form(lambda x: x @ x - 2)))
    np.testing.assert_allclose([*found.x, *found.multipliers], [-1, -1, 0.5], rtol=1e-6)


@both_ways
def test_a_linear_programme_with_its_constraints_in_one_array(form):
    rows = tw.Inequality(form(lambda x: [4, 6] - np.array([[1, 1], [1, 3]]) @ x))
    found = tw.minimize(
        lambda x: -x[0] - 2 * x[1], [0, 0], bounds=[(0, None)] * 2, constraints=rows
    )
    np.testing.assert_allclose([*found.x, *found.multipliers], [3, 1, 0.5, 0.5], rtol=1e-6)


def test_the_distribution_of_greatest_entropy_is_boltzmanns():
    levels = np.arange(6.0)
    expected = np.exp(-0.7 * levels) / np.exp(-0.7 * levels).sum()
    rules = [tw.Equality(lambda p: p.sum() - 1), tw.Equality(lambda p: (p - expected) @ levels)]
    found = tw.minimize(
        lambda p: p @ np.log(p), [1 / 6] * 6, bounds=[(0, 1)] * 6, constraints=rules
    )
    np.testing.assert_allclose(found.x, expected, rtol=1e-7)
    assert found.multipliers[1] == pytest.approx(0.7)


@pytest.mark.parametrize(("height", "stretch"), [(1e-12, 1e9), (1e12, 1e-9)])
def test_units_change_only_the_multiplier(height, stretch):
    line = tw.Equality(lambda x: stretch * (x[0] + x[1] - 1))
    found = tw.minimize(lambda x: height * (x @ x), [3, 1], constraints=line)
    np.testing.assert_allclose([*found.x, *found.multipliers], [0.5, 0.5, -height / stretch], 1e-6)


def test_a_function_that_is_unbounded_only_off_its_constraint():
    found = tw.minimize(lambda x: -x[0] * x[1], [3, 1], constraints=LINE)
    np.testing.assert_allclose(found.x, 0.5)


def test_a_repeated_constraint_shares_its_multiplier():
    assert tw.minimize(
        square, [3, 1], constraints=(LINE for _ in range(2))
    ).multipliers.sum() == pytest.approx(-1)


@pytest.mark.parametrize("method", ["auto", "bfgs", "nelder-mead", "penalty"])
@pytest.mark.parametrize(
    "options",
    [
        {"constraints": [tw.Inequality(lambda x: x[0] - 2), tw.Inequality(lambda x: 1 - x[0])]},
        {"constraints": tw.Equality(lambda x: x @ x + 1)},
        {"constraints": LINE, "bounds": [(1, 2), (1, 2)]},
    ],
    ids=["each other", "itself", "the bounds"],
)
def test_infeasible(method, options):
    last = failure(square, [1, 1], method=method, **options)
    assert last.status == "infeasible"
    assert last.violation >= 0.5


@pytest.mark.parametrize("method", ["auto", "bfgs", "conjugate-gradient", "nelder-mead"])
def test_unbounded_along_a_constraint(method):
    last = failure(lambda x: x[0] - x[1], [3, 1], constraints=LINE, method=method)
    assert last.status == "unbounded"


def test_a_minimum_that_has_no_multipliers():
    cusp, box = tw.Inequality(lambda x: (1 - x[0]) ** 3 - x[1]), [(0, None)] * 2
    last = failure(lambda x: square(x - [2, 0]), [0, 0], bounds=box, constraints=cusp)
    assert last.status == "irregular"
    with pytest.warns(tw.FitWarning, match="no finite multiplier"):
        found = tw.minimize(square, [3, 1], constraints=tw.Equality(lambda x: (x.sum() - 1) ** 2))
    np.testing.assert_allclose([*found.x, *found.multipliers], [0.5, 0.5, np.inf], rtol=1e-6)


@both_ways
def test_a_constraint_on_variables_far_smaller_than_their_start(form):
    ring = tw.Equality(form(lambda x: x @ x - 2e-18))
    found = tw.minimize(form(np.sum), [1, 0], constraints=ring)
    np.testing.assert_allclose([*found.x, *found.multipliers], [-1e-9, -1e-9, 5e8], rtol=1e-6)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x[0] > 1, "truth value"),
        (lambda x: np.log(-x[0]), "NaN or infinite at the start"),
        ("a + b", "function of one vector"),
        (3, "function or a formula"),
    ],
)
def test_bad_constraints(function, message):
    with pytest.raises(tw.InputError, match=message):
        tw.minimize(square, [3, 1], constraints=tw.Inequality(function))
