import math

import numpy as np
import pytest
from cases import (
    FIVE_ERRORS,
    FIVE_X,
    FIVE_Y,
    assert_fit,
    assert_same_fit,
    five_points,
    generalised_least_squares,
    line,
    values_of,
)

import talweg as tw

GENERATOR = np.random.default_rng(1)
DESIGN = GENERATOR.normal(size=(40, 6)) + GENERATOR.normal(size=(40, 1))
Y = DESIGN @ [3, 0, -2, 0, 0.1, 0] + GENERATOR.normal(size=40)
NAMES = [f"w{j}" for j in range(6)]


def regression(rows=40, yerr=1.0):
    formula = " + ".join(f"w{j}*x{j}" for j in range(6))
    return tw.LeastSquares(formula, {f"x{j}": DESIGN[:rows, j] for j in range(6)}, Y[:rows], yerr)


def test_a_prior_is_one_more_measurement():
    design = np.vstack([np.column_stack([np.ones(5), FIVE_X]), [0, 1]])
    values, matrix, chi2 = generalised_least_squares(
        design, [*FIVE_Y, 0.6], np.diag([*FIVE_ERRORS, 0.05]) ** 2
    )
    result = tw.fit(five_points() + tw.Prior(b=(0.6, 0.05)))
    assert_fit(result, values, np.sqrt(np.diag(matrix)), 1e-9, 1e-9)
    assert (result.chi2, result.ndf) == (pytest.approx(chi2), 4)


def test_an_earlier_fit_as_a_prior_equals_the_joint_fit():
    early, late = (
        tw.LeastSquares(line, FIVE_X[rows], FIVE_Y[rows], FIVE_ERRORS[rows])
        for rows in (slice(3), slice(3, 5))
    )
    assert_same_fit(tw.fit(late + tw.Prior(tw.fit(early))), tw.fit(five_points()), 1e-9, 1e-9)


@pytest.mark.parametrize("rows", [40, 4])
@pytest.mark.parametrize(
    ("penalty", "operator"), [(tw.Ridge, np.eye(6)), (tw.Smoothness, np.diff(np.eye(6), 2, axis=0))]
)
def test_quadratic_penalties(rows, penalty, operator):
    design = DESIGN[:rows]
    matrix = np.linalg.inv(design.T @ design + 5 * operator.T @ operator)
    result = tw.fit(regression(rows) + penalty(5, NAMES))
    assert_fit(result, matrix @ design.T @ Y[:rows], np.sqrt(np.diag(matrix)), 1e-9, 1e-9)
    assert result.chi2 == pytest.approx(np.sum((Y[:rows] - design @ values_of(result)) ** 2))
    assert result.ndf == pytest.approx(rows - np.trace(design @ matrix @ design.T))
    assert result.pvalue is None


@pytest.mark.parametrize("alpha", [1, 20, 100, 1000])
@pytest.mark.parametrize("rows", [40, 4])
def test_lasso_reaches_the_exact_zeros_of_coordinate_descent(alpha, rows, speed):
    design, weights = DESIGN[:rows], np.zeros(6)
    for j in np.tile(range(6), 3000):
        pull = (
            design[:, j] @ (Y[:rows] - design @ weights) + design[:, j] @ design[:, j] * weights[j]
        )
        weights[j] = np.sign(pull) * max(abs(pull) - alpha / 2, 0) / (design[:, j] @ design[:, j])
    result = tw.fit(regression(rows) + tw.Lasso(alpha, NAMES))
    assert values_of(result) == pytest.approx(weights, abs=1e-7)
    assert ((values_of(result) == 0) == (weights == 0)).all()


@pytest.mark.parametrize("convert", [lambda value: value, float], ids=["traced", "opaque"])
@pytest.mark.parametrize(("kind", "factor"), [("chi2", 1), ("nll", 0.5)])
def test_custom_cost(convert, kind, factor):
    def cost(a, b):
        return factor * sum(
            ((y - line(x, convert(a), b)) / s) ** 2
            for x, y, s in zip(FIVE_X, FIVE_Y, FIVE_ERRORS, strict=True)
        )

    result = tw.fit(tw.Custom(cost, kind), {"a": 0, "b": 0})
    assert_same_fit(result, tw.fit(five_points()))
    assert result.interval("b") == pytest.approx(tw.fit(five_points()).interval("b"), rel=1e-5)
    assert result.chi2 is None


def test_custom_cost_on_arrays_and_as_a_formula():
    arrays = tw.Custom(
        lambda a, b: np.sum(((FIVE_Y - line(FIVE_X, a, b)) / FIVE_ERRORS) ** 2), "chi2"
    )
    result = tw.fit(arrays + tw.Custom("((b - 0.6)/0.05)^2", "chi2"), [0, 0])
    assert_same_fit(result, tw.fit(five_points() + tw.Prior(b=(0.6, 0.05))))


@pytest.mark.parametrize("start", [0.0, 1e-3, 5.0])
def test_custom_cost_leaves_a_maximum(start):
    result = tw.fit(tw.Custom("100*(a^2 - 1)^2", "chi2"), [start])
    assert (abs(result.values["a"]), result.errors["a"]) == pytest.approx((1, 1 / 20))


def test_custom_cost_without_a_minimum_fails():
    with pytest.raises(tw.FitError):
        tw.fit(tw.Custom("a + b^2", "chi2"), [1, 1])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: tw.Prior(), "empty"),
        (lambda: tw.Prior(a=1), "Give a pair"),
        (lambda: tw.Prior(a=(1, 0)), "sigma of a is 0"),
        (lambda: tw.Prior(a=(math.nan, 1)), "mean of a is nan"),
        (lambda: tw.Ridge(-1, ["a"]), "cannot be negative"),
        (lambda: tw.Smoothness(1, ["a", "b"]), "3 or more"),
        (lambda: tw.Custom("a", "loglike"), "no kind 'loglike'"),
        (lambda: tw.fit(five_points() + tw.Prior(B=(1, 1))), "Did you mean 'b'"),
        (lambda: tw.fit(five_points() + tw.Ridge(1, ["slope"])), "no parameter 'slope'"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(tw.InputError, match=message):
        make()


def test_a_result_with_a_tie_or_a_constraint_is_never_dropped_silently():
    x = np.arange(5.0)
    cost = tw.LeastSquares("a + b*x", x, 1 + 2 * x, 0.3)
    earlier = tw.Prior(tw.fit(cost, {"k": 1}, tied={"b": "1/k"}))
    with pytest.raises(tw.InputError, match="b was tied"):
        tw.fit(cost + earlier)
    both = tw.fit(cost + earlier, tied={"b": "1/k"})
    assert both.errors["b"] == pytest.approx(0.3 / 20**0.5)
    with pytest.raises(tw.InputError, match="constrain the new fit"):
        tw.Prior(tw.fit(cost, constraints=tw.Equality("b - 2*a")))
