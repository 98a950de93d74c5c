"""``tw.curve_fit`` beside SciPy's, argument by argument, on simulated data."""

import functools
import inspect
import math
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats
from scipy.optimize import Bounds, OptimizeWarning
from untraceable import number

import talweg as tw


def decay(x, a, b, c):
    return a * np.exp(-b * x) + c


def decay_jacobian(x, a, b, c):
    return np.column_stack([np.exp(-b * x), -a * x * np.exp(-b * x), np.ones_like(x)])


def line(x, a, b):
    return a + b * x


X = np.linspace(0, 4, 30)
SIGMA = np.linspace(0.05, 0.2, 30)
Y = decay(X, 2.5, 1.3, 0.5) + SIGMA * np.random.default_rng(1).normal(size=30)
COVARIANCE = np.outer(SIGMA, SIGMA) * 0.4 ** abs(np.subtract.outer(*[np.arange(30)] * 2))
OUTLYING = Y + 3 * (np.arange(30) == 7)
HOLED_X, HOLED_Y = (np.where(np.arange(30) == at, np.nan, each) for at, each in ((3, X), (9, Y)))
GRID = np.array(np.meshgrid(np.linspace(-2, 2, 6), np.linspace(-2, 2, 5)))
SPOT = 3 * np.exp(-((GRID[0] - 0.3) ** 2) - GRID[1] ** 2).ravel() + Y - decay(X, 2.5, 1.3, 0.5)
TIGHT = {"ftol": 1e-14, "xtol": 1e-14, "gtol": 1e-14}


def spot(xy, height, centre):
    x, y = xy
    return (height * np.exp(-((x - centre) ** 2) - y**2)).ravel()


class Detector:
    def response(self, x, a, b, c):
        return decay(x, a, b, c)

    __call__ = response


def wrapped(function):
    @functools.wraps(function)
    def wrapper(*arguments):
        return function(*arguments)

    return wrapper


def overwrites_its_result(x, a, b, c):
    y = np.zeros_like(x)
    for j in range(len(x)):
        y[j] = a * math.exp(-b * x[j]) + c
    return y


def geman_mcclure(z):
    return np.array([z / (1 + z), (1 + z) ** -2, -2 * (1 + z) ** -3])


def biweight(z):
    inside = np.maximum(1 - z, 0)
    return np.array([(1 - inside**3) / 3, inside**2, -2 * inside])


def pseudo_huber(z):
    """It is not 0 at 0, and loses digits near there."""
    return np.array([2 * (1 + z) ** 0.5, (1 + z) ** -0.5, -0.5 * (1 + z) ** -1.5])


ROBUST = {"ydata": OUTLYING, "method": "trf", "p0": [2.4, 1.2, 0.5], "f_scale": 0.6}

AGREEING = {
    "callable loss": {**ROBUST, "loss": geman_mcclure},
    "callable loss that levels off": {**ROBUST, "loss": biweight},
    "callable loss with an offset": {**ROBUST, "loss": pseudo_huber, "p0": None},
    "callable loss on small residuals": {**ROBUST, "loss": geman_mcclure, "f_scale": 1e4},
    "callable loss, absolute": {
        **ROBUST,
        "loss": geman_mcclure,
        "f_scale": 3,
        "sigma": SIGMA,
        "absolute_sigma": True,
    },
    "callable loss with covariance": {**ROBUST, "loss": pseudo_huber, "sigma": COVARIANCE},
    "callback": {"method": "trf", "callback": lambda x: None, "sigma": COVARIANCE},
    "empty keywords": {"method": "dogbox", "callback": None, "kwargs": {}},
    "lower half of a covariance": {"sigma": np.tril(COVARIANCE)},
    "infinite x, unchecked": {"xdata": np.r_[X[:-1], np.inf], "check_finite": False},
    "omit keeps a series": {
        "f": lambda x, a, b, c: decay(x.to_numpy(), a, b, c),
        "xdata": pd.Series(X),
        "nan_policy": "omit",
    },
    "omit without NaN takes any shape": {
        "f": lambda x, a, b: x @ [a, b],
        "xdata": np.c_[X, X**2],
        "nan_policy": "omit",
    },
    "a series that is no mere array": {
        "f": lambda x, a, b: line(x / x.std(), a, b),
        "xdata": pd.Series(X),
    },
    "defaults": {},
    "p0 list": {"p0": [2, 1, 0]},
    "p0 integers": {"p0": np.array([2, 1, 0])},
    "p0 scalar": {"f": lambda x, b: decay(x, 2.5, b, 0.5), "p0": 2},
    "p0 series": {"p0": pd.Series([2.0, 1, 0], list("abc"))},
    "sigma scalar": {"sigma": 0.1},
    "sigma scalar absolute": {"sigma": 0.1, "absolute_sigma": True},
    "sigma of one": {"sigma": [0.1], "absolute_sigma": True},
    "sigma": {"sigma": SIGMA},
    "sigma list absolute": {"sigma": SIGMA.tolist(), "absolute_sigma": True},
    "sigma infinite": {"sigma": np.where(X == 0, np.inf, SIGMA)},
    "sigma tiny": {"sigma": np.where(X == 0, 1e-7, 1.0)},
    "sigma far too large": {"sigma": 1e9 * SIGMA},
    "sigma far too small": {"sigma": 1e-9 * SIGMA},
    "covariance": {"sigma": COVARIANCE},
    "covariance absolute": {"sigma": COVARIANCE, "absolute_sigma": True},
    "covariance far too large": {"sigma": 1e12 * COVARIANCE},
    "absolute without sigma": {"absolute_sigma": True},
    "absolute with small data": {
        "ydata": 1e-6 * Y,
        "p0": [2e-6, 1, 1e-6],
        "absolute_sigma": True,
    },
    "bounds idle": {"bounds": (0, 10)},
    "bounds active": {"bounds": (0, [3, 1, 0.5])},
    "bounds one-sided": {"bounds": ([-np.inf, 1.5, -np.inf], np.inf)},
    "bounds object": {"bounds": Bounds([0, 0, 0], [3, 1, 0.5]), "sigma": SIGMA},
    "bounds array": {"bounds": np.array([[0, 0, 0], [3, 1, 0.5]]), "p0": [3, 0, 0.5]},
    "bounds open": {"bounds": ([-np.inf] * 3, [np.inf] * 3), "method": "lm"},
    "bounds and covariance": {"bounds": (0, [3, 1, 0.5]), "sigma": COVARIANCE},
    "trf": {"method": "trf", "x_scale": [10, 1, 1]},
    "dogbox": {"method": "dogbox", "bounds": (0, [3, 1, 0.5]), "max_nfev": 500},
    "jac": {"jac": decay_jacobian, "sigma": SIGMA},
    "jac scheme": {"jac": "3-point", "method": "trf"},
    "jac complex step": {"jac": "cs", "method": "dogbox"},
    "maxfev": {"maxfev": 10_000},
    "maxfev zero": {"maxfev": 0},
    "unchecked": {"check_finite": False},
    "raise without NaN": {"nan_policy": "raise"},
    "omit": {"xdata": HOLED_X, "ydata": HOLED_Y, "nan_policy": "omit"},
    "omit with sigma": {"ydata": HOLED_Y, "sigma": SIGMA + 0 * HOLED_Y, "nan_policy": "omit"},
    "omit with covariance": {"xdata": HOLED_X, "sigma": COVARIANCE, "nan_policy": "omit"},
    "omit with two variables": {
        "f": spot,
        "xdata": GRID.reshape(2, -1) + 0 * HOLED_X,
        "ydata": SPOT,
        "nan_policy": "omit",
    },
    **{
        loss: {"ydata": OUTLYING, "method": "trf", "loss": loss, "f_scale": 0.3, "p0": [2, 1, 0.4]}
        for loss in ("linear", "huber", "soft_l1", "cauchy", "arctan")
    },
    "robust absolute": {
        "ydata": OUTLYING,
        "sigma": SIGMA,
        "absolute_sigma": True,
        "bounds": (0, 9),
        "loss": "soft_l1",
        "f_scale": 2,
    },
    "robust with covariance": {"sigma": COVARIANCE, "method": "trf", "loss": "soft_l1"},
    "lists": {"xdata": X.tolist(), "ydata": tuple(Y)},
    "integers": {"f": line, "xdata": np.arange(30), "ydata": np.rint(10 * Y).astype(int)},
    "range": {"f": lambda x, a, b: a + b * np.asarray(x), "xdata": range(30)},
    "float32": {"xdata": X.astype("f4"), "ydata": Y.astype("f4")},
    "series": {"xdata": pd.Series(X), "ydata": pd.Series(Y), "sigma": pd.Series(SIGMA)},
    "data frame": {"f": lambda d, a, b, c: decay(d["t"], a, b, c), "xdata": pd.DataFrame({"t": X})},
    "dictionary": {"f": lambda d, a, b, c: decay(d["t"], a, b, c), "xdata": {"t": X}},
    "no x": {"f": lambda _, a, b, c: decay(X, a, b, c), "xdata": None},
    "x of another length": {"f": lambda x, a, b: np.tile(a + b * x, 2), "xdata": X[:15]},
    "rows of variables": {"f": spot, "xdata": GRID.reshape(2, -1), "ydata": SPOT},
    "tuple of grids": {"f": spot, "xdata": tuple(GRID), "ydata": SPOT},
    "grids that are no mere lists of points": {
        "f": lambda xy, a, b: (a * xy[0] + b * xy[1].max(axis=-1, keepdims=True)).ravel(),
        "xdata": GRID,
        "p0": [1, 0],
    },
    "grids that are indexed": {
        "f": lambda xy, a, b: line(xy[0][:, :], a, b).ravel(),
        "xdata": GRID,
    },
    "residuals": {"f": lambda x, a, b, c: decay(x, a, b, c) - Y, "ydata": 0},
    "one row": {"f": lambda x, a, b: a + b * x[0], "xdata": X[None]},
    "columns of variables": {"f": lambda x, a, b: x @ [a, b], "xdata": np.c_[X, X**2]},
    "variadic": {"f": lambda x, *p: np.polyval(p, x), "p0": [0, 0, 0, 0]},
    "defaults are fitted from one": {"f": lambda x, a, b=50, c=-3: decay(x, a, b, c)},
    "defaults beyond p0 stay": {"f": lambda x, a, b, c=0.5: decay(x, a, b, c), "p0": [1, 1]},
    "keyword only": {"f": lambda x, a, b, *, c=0.5: decay(x, a, b, c)},
    "partial": {"f": functools.partial(decay, c=0.5)},
    "method": {"f": Detector().response},
    "callable": {"f": Detector()},
    "decorated": {"f": wrapped(decay)},
    "vectorised": {"f": np.vectorize(decay), "p0": [1, 1, 1]},
    "loop": {"f": overwrites_its_result},
    "returns a list": {"f": lambda x, a, b: [a + b * each for each in x]},
    "constant": {"f": lambda x, a: a},
    "branch": {"f": lambda x, a, b, c: decay(x, a, b, c) if b > 0 else c + 0 * x},
    "scipy.stats": {"f": lambda x, n, s, c: n * stats.norm.pdf(x, 0, s) + c},
    "as many points, absolute": {"f": line, "xdata": X[:2], "ydata": Y[:2], "absolute_sigma": True},
}


def arguments(given):
    return {"f": decay, "xdata": X, "ydata": Y, **given}


@pytest.mark.parametrize("given", AGREEING.values(), ids=AGREEING)
def test_agrees_with_scipy(given):
    *theirs, their_details, _, _ = optimize.curve_fit(**arguments(given), **TIGHT, full_output=True)
    values, covariance, details, message, flag = tw.curve_fit(**arguments(given), full_output=True)
    errors = np.sqrt(np.diag(theirs[1]))
    assert_allclose(values, theirs[0], rtol=2e-5)
    scale = np.outer(errors, errors)
    assert_allclose(covariance / scale, theirs[1] / scale, atol=2e-4)
    assert details.keys() == their_details.keys()
    largest = abs(their_details["fvec"]).max()
    assert_allclose(details["fvec"], their_details["fvec"], atol=1e-4 * largest + 1e-12)
    assert (type(message), flag) in [(str, 1), (str, 2), (str, 3), (str, 4)]
    assert values.flags.writeable
    assert covariance.flags.writeable


def test_the_signature_is_scipys():
    ours, theirs = (inspect.signature(each.curve_fit).parameters for each in (tw, optimize))
    assert [(p.name, p.kind, p.default) for p in ours.values()] == [
        (p.name, p.kind, p.default) for p in theirs.values()
    ]


def test_the_factor_in_the_details_gives_the_covariance():
    _, covariance, details, *_ = tw.curve_fit(decay, X, Y, None, SIGMA, True, full_output=True)
    theirs = optimize.curve_fit(decay, X, Y, None, SIGMA, True, full_output=True)[2]
    factor = np.triu(details["fjac"].T[:3]) @ np.eye(3)[details["ipvt"]]
    assert_allclose(np.linalg.inv(factor.T @ factor), covariance, rtol=1e-6)
    assert_array_equal(details["ipvt"], theirs["ipvt"])
    assert {key: np.shape(details[key]) for key in theirs} == {
        key: np.shape(item) for key, item in theirs.items()
    }


REFUSED = {
    "NaN in x": {"xdata": HOLED_X},
    "NaN in y": {"ydata": HOLED_Y},
    "infinity": {"ydata": Y + np.where(X == 0, np.inf, 0)},
    "NaN raised": {"xdata": HOLED_X, "nan_policy": "raise"},
    "checked before omitted": {"ydata": HOLED_Y, "nan_policy": "omit", "check_finite": True},
    "propagate": {"nan_policy": "propagate"},
    "empty": {"xdata": [], "ydata": []},
    "lengths": {"xdata": X[1:]},
    "no parameter": {"f": lambda x: x},
    "variadic without p0": {"f": lambda x, *p: x},
    "p0 too long": {"p0": [1, 1, 1, 1]},
    "p0 too short": {"p0": [1, 1]},
    "p0 outside": {"p0": [1, 5, 1], "bounds": (0, 2)},
    "bounds reversed": {"bounds": (2, 0)},
    "bounds equal": {"bounds": ([0, 1, 0], [9, 1, 9])},
    "bounds too few": {"bounds": ([0, 0], [9, 9]), "p0": [1, 1, 1]},
    "bounds in pairs": {"bounds": [(0, 9)] * 3},
    "lm with bounds": {"bounds": (0, 9), "method": "lm"},
    "method": {"method": "simplex"},
    "scheme": {"jac": "5-point", "method": "trf"},
    "loss": {"loss": "square", "method": "trf"},
    "loss's shape": {"loss": np.sqrt, "method": "trf"},
    "callback": {"callback": 3, "method": "trf"},
    "f_scale": {"loss": "huber", "f_scale": 0, "method": "trf"},
    "args": {"args": (1,)},
    "keyword": {"weights": SIGMA},
    "sigma's shape": {"sigma": SIGMA[1:]},
    "sigma indefinite": {"sigma": -COVARIANCE},
    "too few points": {"xdata": X[:2], "ydata": Y[:2]},
    "maxfev": {"p0": [50, 9, -20], "maxfev": 2},
    "max_nfev": {"p0": [50, 9, -20], "max_nfev": 2, "method": "trf"},
    "the model's own error": {"f": lambda x, a: {}["gain"]},
}


@pytest.mark.parametrize("given", REFUSED.values(), ids=REFUSED)
def test_raises_what_scipy_raises(given):
    kinds = (ValueError, TypeError, RuntimeError, KeyError)
    with np.errstate(all="ignore"), pytest.raises(kinds) as theirs:
        optimize.curve_fit(**arguments(given))
    with pytest.raises(theirs.type):
        tw.curve_fit(**arguments(given))


def test_running_out_is_worded_as_scripts_expect():
    with pytest.raises(RuntimeError, match=r"^Optimal parameters not found: .* maxfev = 2\."):
        tw.curve_fit(decay, X, Y, [50, 9, -20], maxfev=2)


@pytest.mark.parametrize(
    "given",
    [
        {"f": lambda x, a, b, unused: a + b * x},
        {"f": line, "xdata": X[:2], "ydata": Y[:2]},
        {"f": line, "xdata": X[:2], "ydata": Y[:2], "sigma": SIGMA[:2], "method": "trf"},
        {"xdata": X[:2], "ydata": Y[:2], "method": "trf"},
        {"f": line, "xdata": X[:1], "ydata": Y[:1], "method": "dogbox"},
    ],
)
def test_an_unknown_covariance_is_infinite_with_a_warning(given):
    curves = []
    for library in (optimize, tw):
        with pytest.warns(OptimizeWarning, match="could not be estimated") as caught:
            values, covariance = library.curve_fit(**arguments(given))
        assert [each.filename for each in caught] == [__file__]
        assert np.isposinf(covariance).all()
        curves.append(arguments(given)["f"](arguments(given)["xdata"], *values))
    assert_allclose(*curves, rtol=1e-6)


def test_a_singular_jacobian_gives_the_pseudoinverse_for_trf():
    given = arguments({"f": lambda x, a, b, unused: a + b * x, "method": "trf"})
    with pytest.warns(OptimizeWarning, match="pseudoinverse"):
        ours = tw.curve_fit(**given)
    assert_allclose(ours[1], optimize.curve_fit(**given)[1], rtol=1e-6, atol=1e-15)


@pytest.mark.parametrize("given", [{}, {"sigma": SIGMA}, {"absolute_sigma": True}])
def test_exact_data_give_exact_values_and_no_warning(given):
    with warnings.catch_warnings(action="error"):
        values, _ = tw.curve_fit(decay, X, decay(X, 2.5, 1.3, 0.5), **given)
    assert_allclose(values, [2.5, 1.3, 0.5], rtol=1e-9)


def test_badly_scaled_parameters_need_no_help():
    values, _ = tw.curve_fit(decay, X, decay(X, 500_000, 0.01, 15), method="trf")
    assert_allclose(values, [500_000, 0.01, 15], rtol=1e-4)


def test_a_peak_far_from_the_default_start_is_found():
    def peak(x, height, mu, sigma):
        return height * np.exp(-0.5 * ((x - mu) / sigma) ** 2)

    x = np.linspace(600, 700, 30)
    y = peak(x, 9, 662, 8) + Y - decay(X, 2.5, 1.3, 0.5)
    assert_allclose(
        tw.curve_fit(peak, x, y)[0], optimize.curve_fit(peak, x, y, [9, 662, 8])[0], 1e-5
    )


def test_a_default_start_at_which_the_model_is_not_finite_is_replaced():
    def root(x, a, threshold):
        return a * np.sqrt(x - threshold)

    assert_allclose(tw.curve_fit(root, X, root(X, 2, -0.5))[0], [2, -0.5])
    with pytest.raises(ValueError, match="At the start values"):
        tw.curve_fit(root, X, root(X, 2, -0.5), [1, 1])


def bump_on_decay(x, a, rate, height, centre, width):
    return a * np.exp(-rate * x) + height * np.exp(-(((x - centre) / width) ** 2))


@pytest.mark.parametrize("container", [np.array, pd.Series])
@pytest.mark.parametrize("opaque", [False, True])
@pytest.mark.parametrize(
    ("truth", "seed"),
    [([9, 0.4, 0.7, 6.5, 0.4], 0), ([20, 0.9, 0.5, 7, 0.3], 1)],
)
def test_without_p0_a_local_minimum_is_left(truth, seed, opaque, container):
    model, random = bump_on_decay, np.random.default_rng(seed)
    x = random.uniform(0, 9, 80)
    y = random.normal(model(x, *truth), 0.06)

    def f(x, a, b, c, d, e):
        return model(x, *(map(float, (a, b, c, d, e)) if opaque else (a, b, c, d, e)))

    def squares(values):
        return np.sum((model(x, *values) - y) ** 2)

    least = squares(optimize.curve_fit(model, x, y, truth)[0])
    assert squares(tw.curve_fit(model, x, y, np.ones(5))[0]) > 2 * least
    assert squares(tw.curve_fit(f, container(x), y)[0]) == pytest.approx(least, rel=1e-6)


def test_an_easy_fit_without_p0_takes_no_search():
    calls = []

    def counted(x, a, b, c):
        calls.append(number(a))
        return decay(x, a, b, c)

    tw.curve_fit(counted, X, Y, [1, 1, 1], SIGMA)
    from_a_start = len(calls)
    tw.curve_fit(counted, X, Y, None, SIGMA)
    assert len(calls) - from_a_start <= from_a_start + 10


def test_a_model_that_raises_at_the_default_start_is_searched():
    def saturating(x, top, ratio):
        return top * (1 - np.exp(-x / math.log(ratio - 1)))

    assert_allclose(tw.curve_fit(saturating, X, saturating(X, 3, 5))[0], [3, 5], 1e-6)


@pytest.mark.parametrize("kind", [pd.Series, pd.DataFrame])
def test_omit_drops_rows_and_keeps_the_kind_of_x(kind):
    def f(x, a, b, c):
        assert type(x) is kind
        return decay(x.squeeze(), a, b, c)

    x, kept = kind(HOLED_X, index=np.arange(30)[::-1]), np.isfinite(HOLED_X + HOLED_Y)
    ours = tw.curve_fit(f, x, pd.Series(HOLED_Y), [1, 1, 1], SIGMA, nan_policy="omit")
    assert_allclose(
        ours[0], optimize.curve_fit(decay, X[kept], Y[kept], None, SIGMA[kept])[0], 1e-5
    )


def test_kwargs_go_to_the_function():
    values, _ = tw.curve_fit(decay, X, Y, kwargs={"c": 0.4})
    assert_allclose(values, optimize.curve_fit(functools.partial(decay, c=0.4), X, Y)[0], 1e-5)


@pytest.mark.parametrize("loss", ["linear", "cauchy", geman_mcclure])
def test_a_callback_follows_the_descent(loss):
    given = arguments({"method": "trf", "sigma": SIGMA, "loss": loss, "f_scale": 4})
    ours, theirs, points = [], [], []
    for library, seen in ((tw, ours), (optimize, theirs)):
        keep = functools.partial(
            lambda seen, intermediate_result: seen.append(intermediate_result), seen
        )
        library.curve_fit(**given, p0=[2, 1, 0.6], callback=keep)
    assert ours[0].keys() == theirs[0].keys()
    assert [step.nit for step in ours] == list(range(1, len(ours) + 1))
    assert len(ours) > 2
    assert (np.diff([step.cost for step in ours]) < 1e-9).all()
    for key in ("x", "cost", "fun"):
        assert_allclose(ours[-1][key], theirs[-1][key], atol=1e-3)
    values, _ = tw.curve_fit(**given, callback=points.append)
    assert_array_equal(points[-1], values)


def test_a_callback_stops_the_fit():
    def stop(x):
        raise StopIteration

    for library in (optimize, tw):
        with pytest.raises(RuntimeError, match="not found: Stopped because `callback`"):
            library.curve_fit(decay, X, Y, method="trf", callback=stop)


def test_p0_chooses_among_minima():
    x, given = np.linspace(0, 20, 30), {"f": lambda x, w: np.sin(w * x), "p0": 1.6}
    ours, theirs = (each.curve_fit(xdata=x, ydata=np.sin(x), **given) for each in (tw, optimize))
    assert_allclose(ours[0], theirs[0], rtol=1e-3)


def test_the_arguments_are_left_as_they_were():
    given = [X.copy(), Y.copy(), np.ones(3), SIGMA.copy()]
    tw.curve_fit(decay, *given)
    for after, before in zip(given, [X, Y, np.ones(3), SIGMA], strict=True):
        assert_array_equal(after, before)
        assert after.flags.writeable


@pytest.mark.parametrize("bad", [0.0, np.nan])
def test_an_unusable_sigma_is_named(bad):
    with pytest.raises(ValueError, match=r"sigma\[1\] is"):
        tw.curve_fit(lambda x, a: a * x, [1, 2, 3], [2, 4, 7], sigma=[1, bad, 1])
