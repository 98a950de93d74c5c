"""A model computes what it does on the x that the user gave: masked points, integers and all."""

import pickle

import numpy as np
import pandas as pd
import pytest
from cases import assert_fit, assert_same_fit, kinds_of, values_of
from interpreting import interpreted  # noqa: F401
from scipy import optimize

import talweg as tw
from talweg.present.plot_data import panels

T = np.linspace(0.5, 6, 30)
HIDDEN = np.isin(np.arange(30), [0, 11, 12, 13, 29])
NOISE = np.random.default_rng(5).normal(0, 0.05, (4, 30))
RIPPLE = np.cos(3 * T)


def masked(values, hidden=HIDDEN):
    return np.ma.array(values, mask=np.broadcast_to(hidden, np.shape(values)))


def by_scipy(model, x, y, start, kept=~HIDDEN):
    """The values and errors for the model on all of x, compared at some points."""

    def pulls(values):
        misses = ((model(x, *values) - y) / 0.05)[kept]
        return np.r_[misses.real, misses.imag]

    found = optimize.least_squares(pulls, start, "3-point", xtol=1e-14, ftol=1e-14, gtol=None)
    return found.x, np.sqrt(np.linalg.inv(found.jac.T @ found.jac).diagonal())


def running_total(t, a, b):
    return np.cumsum(a * np.exp(-t / b))


ACROSS_POINTS = [
    running_total,
    lambda t, a, b: a * np.exp(-t / b) / np.exp(-t / b).mean(),
    lambda t, a, b: a * np.exp(-(t - t[0]) / b),
    lambda t, a, b: a + b * (t - t.mean()) ** 2,
    lambda t, a, b: a * np.exp(-np.arange(len(t)) / (5 * b)),
    lambda t, a, b: a + 30 * b * t / len(t),
    lambda t, a, b: a * np.gradient(t) + b * RIPPLE,
]


@pytest.mark.parametrize("model", ACROSS_POINTS)
def test_a_mask_leaves_points_out_of_the_comparison_only(model):
    y = model(T, 2.0, 1.5) + NOISE[0]
    expected = by_scipy(model, T, y, [2, 1.5])
    for data in (T, masked(y), 0.05), (masked(T), y, 0.05), (T, y, masked(np.full(30, 0.05))):
        result = tw.fit(tw.LeastSquares(model, *data), [1.5, 1.2])
        assert_fit(result, *expected)
    assert result.ndf == 23
    assert "numerical-derivatives" not in kinds_of(result)
    curve = model(T, *values_of(result))
    assert pickle.loads(pickle.dumps(result)).predict(T)[0] == pytest.approx(curve)
    line = panels(result.estimate, None, False)[0].line
    assert np.interp(T[~HIDDEN], line.x, line.y) == pytest.approx(curve[~HIDDEN], rel=1e-3)


@pytest.mark.parametrize("model", ACROSS_POINTS[:3])
def test_searches_stacks_and_toys_keep_the_masked_points(model):
    y, hidden = model(T, 2.0, 1.5) + NOISE, np.array([HIDDEN, ~HIDDEN, HIDDEN[::-1], T < 0])
    expected = [by_scipy(model, T, y[j], [2, 1.5], ~hidden[j])[0] for j in range(4)]
    for x in T, np.tile(T, (4, 1)):
        fits = tw.fit_each(tw.LeastSquares(model, x, masked(y, hidden), 0.05), [1.5, 1.2])
        np.testing.assert_allclose(np.c_[fits.values["a"], fits.values["b"]], expected, rtol=1e-6)
    assert values_of(tw.fit(tw.LeastSquares(model, T, masked(y[0]), 0.05))) == pytest.approx(
        expected[0]
    )
    toys = tw.toys(tw.LeastSquares(model, T, masked(y[0]), 1e-9), 2, truth=[2, 1.5], seed=1)
    assert toys.cost(0).points.y == pytest.approx(model(T, 2.0, 1.5)[~HIDDEN])
    assert toys.values["b"] == pytest.approx(1.5)


def test_masked_counts():
    counts = np.random.default_rng(2).poisson(running_total(T, 9.0, 1.5))

    def deviance(values):
        mean = running_total(T, *values)
        return 2 * np.sum((mean - counts * np.log(mean))[~HIDDEN])

    options = {"xatol": 1e-9, "fatol": 1e-12}
    best = optimize.minimize(deviance, [9, 1.5], method="Nelder-Mead", options=options).x
    result = tw.fit(tw.Counts(running_total, T, masked(counts)), [8, 1])
    assert values_of(result) == pytest.approx(best, rel=1e-5)


@pytest.mark.parametrize("hidden", [HIDDEN, T < 0])
@pytest.mark.parametrize(
    "model",
    [
        lambda t, a, b: a / (1 + 1j * b * (t - t[0])),
        lambda t, a, b: a * np.exp(1j * b * np.arange(len(t)) / 30),
        lambda t, a, b: np.fft.fft(a * np.exp(-t / b)),
    ],
)
def test_complex_data(model, hidden):
    z = model(T, 2.0, 1.5) + NOISE[0] + 1j * NOISE[1]
    result = tw.fit(tw.LeastSquares(model, T, masked(z, hidden), 0.05), [1.8, 1.4])
    assert_fit(result, *by_scipy(model, T, z, [2, 1.5], ~hidden))
    assert result.predict(T)[0] == pytest.approx(model(T, *values_of(result)))


def test_a_masked_image_is_blurred_whole():
    grid = np.indices((5, 6), float)

    def blurred(x, a, b):
        sharp = (a * np.exp(-(x[0] + x[1]) / b)).reshape(5, 6)
        return (sharp + np.roll(sharp, 1, 0)).ravel()

    z = blurred(grid, 2.0, 1.5) + NOISE[0]
    for x in grid, tuple(grid):
        result = tw.fit(tw.LeastSquares(blurred, x, masked(z).reshape(5, 6), 0.05), [1.5, 1.2])
        assert_fit(result, *by_scipy(blurred, grid, z, [2, 1.5]))


def test_a_repeated_fit_follows_no_plan_of_another_mask():
    for shift in range(5):
        for model in ACROSS_POINTS[4], lambda t, a, b: a * t + b * RIPPLE:
            hidden, y = np.roll(HIDDEN, shift), model(T, 2.0, 1.5) + NOISE[0]
            result = tw.fit(tw.LeastSquares(model, T, masked(y, hidden), 0.05), [1, 1])
            assert_fit(result, *by_scipy(model, T, y, [2, 1.5], ~hidden))


@pytest.mark.parametrize(
    ("model", "hides"),
    [
        (lambda t, a, b: a + b * (t - t.mean()), np.nan),
        (lambda t, a, b: a + b * np.vectorize(lambda each: 1 / float(each))(t), 0.0),
        (lambda t, a, b: a + b * np.log(t) / np.log(t).sum(), -1.0),
    ],
)
def test_masked_points_that_the_model_cannot_take_are_kept_from_it(model, hides):
    x, y = np.where(HIDDEN, hides, T), 2 + T + NOISE[0]
    result, bare = (
        tw.fit(tw.LeastSquares(model, *data, 0.05), [1, 1])
        for data in ((masked(x), y), (x[~HIDDEN], y[~HIDDEN]))
    )
    assert_same_fit(result, bare)


EPOCH = 1_650_000_000_123_456_789


@pytest.mark.parametrize("container", [np.array, list, pd.Series, np.uint64])
@pytest.mark.parametrize(
    "elapsed", [lambda t: t - t[0], lambda t: t - EPOCH, lambda t: np.asarray(t) - t.min()]
)
def test_time_stamps_keep_their_nanoseconds(container, elapsed):
    def model(t, a, b):
        return a * np.exp(-elapsed(t) / (100 * b))

    stamps = EPOCH + 37 * np.arange(30)
    y = model(stamps, 2.0, 1.5) + NOISE[0]
    result = tw.fit(tw.LeastSquares(model, container(stamps), masked(y), 0.05), [1.5, 1.2])
    assert_fit(result, *by_scipy(model, stamps, y, [2, 1.5]))
    a, b = values_of(result)
    assert result.predict(EPOCH + 5)[0] == pytest.approx(a * np.exp(-0.05 / b))


def test_time_stamps_without_a_start_in_stacks_and_beside_other_variables():
    def model(x, a, b):
        return a * np.exp(-(x["t"] - x["t"][0]) / (100 * b)) * x["n"] ** -1

    x = {"t": EPOCH + 37 * np.arange(30), "n": 1 + np.arange(30) % 2}
    exact = {"t": x["t"], "n": 1.0 * x["n"]}
    y = model(exact, 2.0, 1.5) + NOISE
    expected = [by_scipy(model, exact, row, [2, 1.5], T > 0)[0] for row in y]
    assert values_of(tw.fit(tw.LeastSquares(model, x, y[0], 0.05))) == pytest.approx(expected[0])
    for each in x, {**x, "t": x["t"] + 1001 * np.arange(4)[:, None]}:
        fits = tw.fit_each(tw.LeastSquares(model, each, y, 0.05), [1.5, 1.2])
        np.testing.assert_allclose(np.c_[fits.values["a"], fits.values["b"]], expected, rtol=1e-6)


def piecewise(t, a, b):
    y = np.zeros_like(t)
    y[t > t[9]] = a
    return y + b


@pytest.mark.parametrize(
    ("model", "x"),
    [
        (lambda x, a, b: a * x**-1 + b, np.arange(1, 31)),
        (lambda x, a, b: a * x**10 / 1e24 + b, np.arange(10, 310, 10)),
        (piecewise, np.arange(30)),
        (piecewise, EPOCH + 1_000_003 * np.arange(30)),
        (lambda t, a, b: a * (t - t[0]) ** 2 / 1e21 + b, EPOCH + 1_000_000_007 * np.arange(30)),
    ],
)
@pytest.mark.parametrize("start", [[0, 1], None])
def test_what_needs_floats_gets_them(model, x, start):
    y = model(1.0 * x, 2.3, 1.5) + NOISE[0]
    result = tw.fit(tw.LeastSquares(model, x, y, 0.05), start)
    assert_fit(result, *by_scipy(model, 1.0 * x, y, [2, 1.5], T > 0))


@pytest.mark.parametrize(
    ("model", "x"),
    [
        (lambda i, a, b: a * RIPPLE[i] + b * (i & 1), np.arange(30, dtype=np.uint8)[::-1]),
        (lambda i, a, b: np.array([float(a), b])[i], np.arange(30) % 2),
        (lambda x, a, b: a * RIPPLE[x[0]] + b * x[1], [np.arange(30), T]),
        (lambda x, a, b: a * RIPPLE[x[0]] + b * x[1], np.array([np.arange(30)] * 2)),
        (lambda on, a, b: a * on + b * ~on, T > 3),
    ],
)
def test_indices_and_flags(model, x):
    y = model(x, 2.0, 1.5) + NOISE[0]
    for start in [1, 1], None:
        result = tw.fit(tw.LeastSquares(model, x, masked(y), 0.05), start)
        assert_fit(result, *by_scipy(model, x, y, [2, 1.5]))
    assert result.predict(x)[0] == pytest.approx(model(x, *values_of(result)))
    assert len(panels(result.estimate, None, False)) == 1
    assert result.bootstrap(3, seed=1).converged.all()


def test_an_error_in_a_model_of_indices_is_its_own():
    def model(i, a):
        picked = RIPPLE[i]
        if a < 0:
            raise ArithmeticError("mine")
        return a * picked

    with pytest.raises(ArithmeticError, match="mine"):
        tw.fit(tw.LeastSquares(model, np.arange(30), RIPPLE, 0.05), [-1])


def test_a_formula_refuses_integers_that_floats_would_blur():
    with pytest.raises(tw.InputError, match="multiples of 256"):
        tw.LeastSquares("a*(x - 1.65e18)", EPOCH + 37 * np.arange(30), T)
    seconds = EPOCH + 10**9 * np.arange(30)
    result = tw.fit(tw.LeastSquares("a*(x - 1.65e18)/1e9", seconds, 2 * (seconds - 1.65e18) / 1e9))
    assert result.values["a"] == pytest.approx(2)
