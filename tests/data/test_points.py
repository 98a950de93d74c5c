"""Every container gives the clean result, or a message that names the cause."""

import math

import numpy as np
import pandas as pd
import pytest
from cases import (
    DECAY_START,
    DECAY_T,
    DECAY_Y,
    assert_same_fit,
    both_ways,
    decay,
    five_points,
    line,
    noisy,
    values_of,
)

import talweg as tw

X = np.arange(10, 130, 10)
Y = np.array([3, 9, 11, 22, 30, 41, 50, 63, 80, 99, 110, 127])
ERRORS = np.arange(1, 13)
START = {"a": 1, "b": 1}


def parabola(x, a, b):
    return a + b * x * x


def fit(*data, model=parabola):
    return tw.fit(tw.LeastSquares(model, *data), START)


def read_only(array):
    return np.broadcast_to(array, array.shape)


@both_ways
@pytest.mark.parametrize(
    "container",
    [
        list,
        tuple,
        np.int8,
        np.uint8,
        np.float32,
        np.float16,
        read_only,
        pd.Series,
        np.ma.array,
        lambda array: np.repeat(array, 3)[::3].astype(">f8"),
        lambda array: np.repeat(array * 1.0, 3)[::3],
        lambda array: array[:, None],
        lambda array: array.reshape(3, 4),
        lambda array: array.astype(object),
        lambda array: pd.Series(array, index=list("lkjihgfedcba"), dtype="Int64"),
    ],
)
def test_containers(form, container):
    clean = fit(X * 1.0, Y * 1.0, ERRORS * 1.0)
    assert_same_fit(fit(*map(container, (X, Y, ERRORS)), model=form(parabola)), clean)


def test_a_column_vector_does_not_broadcast():
    assert_same_fit(fit(X, Y[:, None], ERRORS), fit(X, Y, ERRORS))


@pytest.mark.parametrize("masked", range(3))
def test_masked_points_are_left_out(masked):
    data = [X * 1.0, Y * 1.0, ERRORS * 1.0]
    kept = [np.delete(array, [2, 9]) for array in data]
    data[masked][[2, 9]] = [np.nan, -999]
    data[masked] = np.ma.array(data[masked], mask=np.isin(np.arange(12), [2, 9]))
    result = fit(*data)
    assert_same_fit(result, fit(*kept))
    assert result.ndf == 8


def test_a_mask_reaches_the_covariance():
    matrix, kept = np.diag(ERRORS**2.0) + 4, np.arange(12) != 5
    result = fit(X, np.ma.array(Y, mask=~kept), tw.Covariance(matrix))
    assert_same_fit(result, fit(X[kept], Y[kept], tw.Covariance(matrix[np.ix_(kept, kept)])))


U, V = np.meshgrid(np.linspace(0, 1, 5), np.linspace(0, 2, 4))
Z = noisy(lambda x, a, b: a * x[0] + np.sin(b * x[1]), (U, V), (2, 0.7), 0.05)


@pytest.mark.parametrize(
    ("model", "x", "z"),
    [
        (lambda x, a, b: a * x[0] + np.sin(b * x[1]), (U, V), Z),
        (lambda x, a, b: a * x[0] + np.sin(b * x[1]), [U, V], Z.ravel()),
        (
            lambda x, a, b: a * x[0, :] + np.sin(b * x.T[:, 1]),
            np.array([U.ravel(), V.ravel()]),
            Z.ravel(),
        ),
        (lambda x, a, b: a * x[0] + np.sin(b * x[1]), np.array([U, V]), Z),
        (lambda x, a, b: a * x["u"] + np.sin(b * x["v"]), {"u": U, "v": V}, Z),
        (
            "a*u + sin(b*v)",
            pd.DataFrame({"v": V.ravel(), "note": "text", "u": U.ravel()}),
            Z.ravel(),
        ),
    ],
)
def test_several_variables(model, x, z):
    from scipy.optimize import curve_fit

    expected = curve_fit(
        lambda x, a, b: a * x[0] + np.sin(b * x[1]), (U.ravel(), V.ravel()), Z.ravel()
    )[0]
    result = fit(x, z, 0.05, model=model)
    assert values_of(result) == pytest.approx(expected, rel=1e-6)
    new = {"u": 0.3, "v": [0.1, 0.2]} if hasattr(x, "keys") else (0.3, [0.1, 0.2])
    assert result.predict(new)[0] == pytest.approx(
        expected[0] * 0.3 + np.sin(expected[1] * np.array([0.1, 0.2]))
    )


def in_single_precision(t, a, tau, c):
    return a * np.exp((-t / tau).astype(np.float32)) + c


def writing_into_x(t, a, tau, c):
    t /= -tau
    return a * np.exp(t, out=t) + c


BUFFER = np.empty(20)


def reusing_a_buffer(t, a, tau, c):
    BUFFER[:] = decay(t, a, tau, c)
    return BUFFER


def point_by_point(t, a, tau, c):
    return [a * math.exp(-each / tau) + c for each in t]


def rounded_output(t, a, tau, c):
    return np.round(decay(t, a, tau, c), 7)


def by_an_ode_solver(t, a, tau, c):
    from scipy.integrate import solve_ivp

    return solve_ivp(lambda _, y: -y / tau, (0, 8), [a], t_eval=t, rtol=1e-6, atol=1e-9).y[0] + c


@both_ways
@pytest.mark.parametrize(
    "model",
    [
        in_single_precision,
        writing_into_x,
        reusing_a_buffer,
        point_by_point,
        rounded_output,
        by_an_ode_solver,
    ],
)
def test_awkward_models(form, model):
    clean, result = (
        tw.fit(tw.LeastSquares(f, DECAY_T, DECAY_Y, 0.1), DECAY_START) for f in (decay, form(model))
    )
    assert_same_fit(result, clean, 5e-3, 2e-3)
    assert result.interval("tau") == pytest.approx(
        clean.interval("tau"), abs=5e-3 * clean.errors["tau"]
    )


@both_ways
def test_a_model_that_returns_a_scalar(form):
    result = tw.fit(tw.LeastSquares(form(lambda x, level: level), X, Y, 2.0), [0])
    assert (result.values["level"], result.errors["level"]) == pytest.approx(
        (Y.mean(), 2 / 12**0.5)
    )


@pytest.mark.parametrize("root", [np.sqrt, np.vectorize(math.sqrt)])
def test_a_model_whose_domain_ends_next_to_the_data(root):
    x = np.linspace(1, 5, 30)
    y = noisy(lambda x, a, x0: a * np.sqrt(x - x0), x, (2, 0.9999), 1e-3)
    result = tw.fit(
        tw.LeastSquares(lambda x, a, x0: a * root(x - x0), x, y, 1e-3), {"a": 1, "x0": -3}
    )
    safe = tw.fit(tw.LeastSquares("a*sqrt(x - 1 + exp(u))", x, y, 1e-3), {"a": 2, "u": -9})
    assert (result.values["x0"], result.errors["x0"]) == pytest.approx(
        safe.propagate("1 - exp(u)"), rel=1e-4
    )


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (X, Y[:-1], "x has 12 values but y has 11"),
        (X, np.where(X == 50, np.nan, Y), r"y\[4\] is nan.*mask"),
        (np.where(X > 100, np.inf, X), Y, r"x\[10\] is inf \(and 1 more\)"),
        (X, pd.Series([1, None] * 6, dtype="Int64"), r"y\[1\] is nan"),
        ([], [], "no points"),
        (X, ["a"] * 12, "numbers only"),
        (X * 1j, Y, "x is complex"),
        (np.column_stack([X, X]), Y, r"pass x.T"),
        (pd.Series(X), pd.Series(Y)[::-1], "different index labels"),
        (X, np.ma.masked_all(12), "Every point is masked"),
    ],
)
def test_bad_data(x, y, message):
    with pytest.raises(tw.InputError, match=message):
        fit(x, y)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda x, a, b: None, "returned nothing"),
        (lambda x, a, b: (a + b * x)[1:], "returned 4 values where 5 were expected"),
        (lambda x, a, b: a + 1j * b * x, "complex values for real data"),
        (3, "must be a function"),
        ("a + b*", "character 6"),
        ("__import__('os')", "not arithmetic"),
    ],
)
def test_bad_models(model, message):
    with pytest.raises(tw.InputError, match=message):
        tw.fit(five_points(model=model), START)


def test_unused_columns_do_not_become_parameters():
    assert (
        tw.LeastSquares("a + b*t", {"t": X, "other": Y}, Y).names
        == tw.LeastSquares(line, X, Y).names
    )


def test_one_variable_in_a_row_of_its_own_stays_a_row():
    x = np.arange(6.0)
    result = tw.fit(tw.LeastSquares(lambda x, a, b: a + b * x[0], x[None], 1 + 2 * x, 0.1))
    assert list(result.values.values()) == pytest.approx([1, 2])


def test_data_with_a_leading_axis_are_copied_for_both_readings():
    x = np.tile(np.arange(5.0), (3, 1))
    y = 1 + 2 * x + np.array([[0.0], [1.0], [2.0]])
    cost = tw.LeastSquares("a + b*x", x, y, 0.1)
    x[:], y[:] = 0.0, 0.0
    assert tw.fit(cost).values["a"] == pytest.approx(2)
    assert tw.fit_each(cost).values["a"] == pytest.approx([1, 2, 3])
