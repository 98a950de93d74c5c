"""Arrays of many parameters, against dense fits by SciPy, and the size of their code."""

import numpy as np
import pytest
from scipy import optimize

import talweg as tw

T = np.linspace(0, 8, 25)


def decays(sets):
    random = np.random.default_rng(sets)
    y = random.normal(random.uniform(2, 6, (sets, 1)) * np.exp(-T / 2) + 0.5, 0.1)
    return y, {"a": np.full(sets, 4.0), "tau": 1.5, "c": np.zeros(sets)}


def stacked(t, a, tau, c):
    return a[:, None] * np.exp(-t / tau) + c[:, None]


def flat(result):
    return [np.hstack([*each.values()]) for each in (result.values, result.errors)]


@pytest.mark.parametrize("is_long_table", [False, True])
def test_many_sets_agree_with_a_dense_fit(is_long_table):
    (y, start), group = decays(110), np.repeat(np.arange(110), len(T))
    cost = tw.LeastSquares(stacked, T, y, 0.1)
    if is_long_table:
        x = np.tile(T, 110)
        cost = tw.LeastSquares(
            lambda t, a, tau, c: a[group] * np.exp(-t / tau) + c[group], x, y.ravel(), 0.1
        )
    values, errors = flat(tw.fit(cost, start))
    dense = optimize.least_squares(
        lambda p: ((stacked(T, p[:110], p[110], p[111:]) - y) / 0.1).ravel(),
        values + errors,
        method="lm",
    )
    assert (abs(values - dense.x) < 1e-3 * errors).all()
    assert errors == pytest.approx(
        np.sqrt(np.linalg.inv(dense.jac.T @ dense.jac).diagonal()), rel=1e-4
    )


def test_the_code_does_not_grow_with_the_elements():
    def lines(sets):
        y, start = decays(sets)
        problem = tw.fit(tw.LeastSquares(stacked, T, y, 0.1), start).estimate.problem
        kernels = problem.sparse._rows[0].routine.kernel, problem.form("residuals").kernel
        return [kernel.text.count("\n") for kernel in kernels]

    assert lines(40) == lines(160)


def test_counts_have_the_errors_of_the_exact_hessian():
    x, knots = np.linspace(0, 10, 400), np.linspace(0, 10, 60)
    counts = np.random.default_rng(0).poisson(40 + 20 * np.sin(x))
    result = tw.fit(
        tw.Counts(lambda x, v: np.interp(x, knots, v), x, counts), {"v": np.full(60, 40.0)}
    )
    basis = np.array([np.interp(x, knots, unit) for unit in np.eye(60)])
    mean = result.values["v"] @ basis
    assert abs(basis @ (1 - counts / mean)).max() < 1e-4
    np.testing.assert_allclose(
        result.covariance, np.linalg.inv(basis * counts / mean**2 @ basis.T), atol=1e-4
    )


def test_a_default_that_is_an_array_is_a_parameter_unless_it_goes_with_the_points():
    def model(t, c=np.array([1.0, 1.0]), template=np.cos(T)):  # noqa: B008
        return c[0] * template + c[1] * t

    result = tw.fit(tw.LeastSquares(model, T, 2 * np.cos(T) + 3 * T, 0.1))
    assert result.names == ("c[0]", "c[1]")
    assert result.values["c"] == pytest.approx([2, 3])


def test_minimize_traces_a_long_vector():
    calls, weights = [], np.linspace(1, 9, 3000)

    def chain(v):
        calls.append(1)
        return weights @ (v - 1) ** 2 + np.sum(np.diff(v) ** 4) + np.cosh(v[0] - v.mean())

    assert tw.minimize(chain, np.zeros(3000)).x == pytest.approx(1, abs=1e-5)
    assert len(calls) < 10


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (lambda t, a: a * t, r"shapes \(3,\) \(25,\)"),
        (lambda t, a: a[3] * t, "index 3 is out of bounds"),
    ],
)
def test_a_shape_or_an_index_that_does_not_fit_is_named_with_its_line(model, words):
    with pytest.raises(tw.InputError, match=rf"line \d+.*{words}.*a has the shape \(3,\)"):
        tw.fit(tw.LeastSquares(model, T, T, 0.1), {"a": np.ones(3)})


@pytest.mark.parametrize("arranged", [np.array, np.transpose, np.hstack])
def test_sets_of_several_outputs_each(arranged):
    def species(t, a, tau):
        return arranged([a * np.exp(-t / tau), a * (1 - np.exp(-t / tau))])

    y = np.random.default_rng(0).normal([species(T, a, 2) for a in (1, 2, 3)], 0.05)
    cost = tw.LeastSquares(species, T, y, 0.05)
    dense = optimize.least_squares(
        lambda p: np.ravel([species(T, a, p[3]) for a in p[:3]] - y) / 0.05, [1, 2, 3, 2]
    )
    result = tw.fit(cost, shared=["tau"])
    values, errors = flat(result)
    assert values == pytest.approx(dense.x, rel=1e-5)
    assert errors == pytest.approx(np.sqrt(np.linalg.inv(dense.jac.T @ dense.jac).diagonal()), 1e-4)
    assert result.predict(T)[0] == pytest.approx(
        np.array([species(T, a, values[3]) for a in values[:3]])
    )
    assert "tau" in str(result)
    assert result.plot().axes
    alone = tw.fit(tw.LeastSquares(species, T, y[1], 0.05), [1, 1])
    assert tw.fit_each(cost).values["tau"][1] == pytest.approx(alone.values["tau"], rel=1e-5)
