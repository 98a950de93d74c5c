"""Every minimiser can drive a fit."""

import numpy as np
import pytest
from cases import (
    DECAY_START,
    DECAY_T,
    DECAY_Y,
    assert_fit,
    assert_same_fit,
    decay,
    five_points,
    opaque,
    peak_on_slope,
)
from optimize.landscapes import GLOBAL, LOCAL, interpreted, quick  # noqa: F401
from scipy.optimize import curve_fit

import talweg as tw

BOUNDS = {"a": (0, 20), "tau": (0.1, 10), "c": (-3, 3)}


@pytest.mark.parametrize("method", [*LOCAL, *GLOBAL, "levenberg-marquardt", "sine-box"])
def test_a_decay_comes_out_as_in_scipy(method):
    cost = tw.LeastSquares(decay, DECAY_T, DECAY_Y, 0.1)
    values, matrix = curve_fit(decay, DECAY_T, DECAY_Y, [5, 2, 0.5], np.full(20, 0.1), True)
    result = tw.fit(cost, DECAY_START, bounds=BOUNDS, method=quick(method))
    assert_fit(result, values, np.sqrt(matrix.diagonal()))
    assert result.ndf == 17


def test_bisection_fits_one_parameter():
    result = tw.fit(
        tw.LeastSquares("m + 0*x", [0, 1], [1, 4], [1, 2]), {"m": 9}, method="bisection"
    )
    assert_fit(result, [1.6], [0.8**0.5])


@pytest.mark.parametrize("method", ["bfgs", "nelder-mead", "newton"])
@pytest.mark.parametrize(
    ("cost", "options"),
    [
        (tw.LeastSquares(opaque(decay), DECAY_T, DECAY_Y, 0.1), {}),
        (tw.LeastSquares(decay, DECAY_T, DECAY_Y), {}),
        (tw.LeastSquares(decay, DECAY_T, DECAY_Y, tw.Uncertainty(0.05, relative=True)), {}),
        (tw.LeastSquares(decay, DECAY_T, DECAY_Y, 0.1), {"bounds": {"c": (None, 0.3)}}),
        (tw.LeastSquares(decay, DECAY_T, DECAY_Y, 0.1), {"constraints": tw.Equality("a*tau - 11")}),
    ],
    ids=["opaque", "no errors", "relative errors", "at a bound", "constrained"],
)
def test_other_least_squares(method, cost, options):
    result = tw.fit(cost, DECAY_START, method=method, **options)
    assert_same_fit(result, tw.fit(cost, DECAY_START, **options))


def test_a_likelihood_and_its_intervals():
    shapes = {"s": tw.shapes.gauss, "b": tw.shapes.exponential}
    cost = tw.Unbinned(shapes, peak_on_slope(100, 300), (0, 2))
    start = {"s": 80, "b": 250, "mu": 1.05, "sigma": 0.15, "tau": 1.2}
    result, usual = tw.fit(cost, start, method="lbfgs"), tw.fit(cost, start)
    assert_same_fit(result, usual)
    np.testing.assert_allclose(result.interval("s"), usual.interval("s"), rtol=1e-5)


@pytest.mark.parametrize("method", ["bfgs", "nelder-mead"])
def test_a_minimum_on_a_kink(method):
    cost = tw.Custom(lambda a, b: (a - 1) ** 2 + (b - a) ** 2 + 50 * abs(b - 0.3), "chi2")
    result = tw.fit(cost, [2, 2], method=method)
    assert dict(result.values) == pytest.approx({"a": 0.65, "b": 0.3}, rel=1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_a_minimum_on_a_kink_that_no_single_parameter_places(seed):
    """The penalty is exact, so the minimum is the projection of the centre onto its line."""
    generator = np.random.default_rng(seed)
    centre, w = generator.normal(0, 3, 2), generator.uniform(0.5, 2, 2)

    def cost(a, b):
        return (a - centre[0]) ** 2 + (b - centre[1]) ** 2 + 40 * abs(w[0] * a + w[1] * b - 1)

    result = tw.fit(tw.Custom(cost, "chi2"), [1, 2])
    expected = centre - w * (w @ centre - 1) / (w @ w)
    np.testing.assert_allclose(list(result.values.values()), expected, atol=3e-3)


def test_a_global_method_finds_a_frequency_from_a_wrong_start():
    t = np.linspace(0, 10, 60)
    cost = tw.LeastSquares("sin(w*x)", t, np.sin(7.3 * t), 1.0) + tw.Prior(w=(7.3, 5))
    result = tw.fit(cost, {"w": 1}, bounds={"w": (0, 15)}, method=tw.methods.Grid(points=200))
    assert result.values["w"] == pytest.approx(7.3)


def test_the_failure_of_a_method_is_that_of_the_fit():
    with pytest.raises(tw.FitError, match="'gradient-descent' diverged"):
        tw.fit(five_points(), [1, 1], method=tw.methods.GradientDescent(rate=1.0))
    with pytest.raises(tw.FitError, match="'nelder-mead' spent its budget"):
        tw.fit(five_points(), [1, 1], method="nelder-mead", max_iterations=3)


@pytest.mark.parametrize("method", GLOBAL)
def test_a_global_method_names_the_parameters_without_bounds(method):
    with pytest.raises(tw.InputError, match="bound for b"):
        tw.fit(five_points(), bounds={"a": (0, 3)}, method=method)
