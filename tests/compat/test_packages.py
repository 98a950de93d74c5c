"""Costs handed to iminuit, and results to uncertainties and pandas. Data are simulated."""

import numpy as np
import pytest
from cases import DECAY_START, DECAY_T, DECAY_Y, decay, five_points, opaque, peak_on_slope
from iminuit import Minuit
from numpy.testing import assert_allclose
from uncertainties import covariance_matrix

import talweg as tw

MIXTURE = {"signal": tw.shapes.gauss, "background": tw.shapes.exponential}
START = {"signal": 150, "background": 700, "mu": 1.02, "sigma": 0.12, "tau": 1.2}
EVENTS = peak_on_slope(200, 800)
COSTS = {
    "formula": lambda: (five_points(model="a + lambda*x"), {"a": 1, "lambda": 1}),
    "opaque": lambda: (tw.LeastSquares(opaque(decay), DECAY_T, DECAY_Y, 0.1), DECAY_START),
    "sum": lambda: (five_points() + tw.Prior(b=(0.6, 0.1)), {"a": 1, "b": 1}),
    "binned": lambda: (tw.Binned(MIXTURE, np.histogram(EVENTS, 40, (0, 2))), START),
    "unbinned": lambda: (tw.Unbinned(MIXTURE, EVENTS, (0, 2)), START),
}


@pytest.mark.parametrize("make", COSTS.values(), ids=COSTS)
def test_minuit_finds_the_same_minimum_with_the_gradient(make):
    cost, start = make()
    minuit, result = Minuit(cost, **start).migrad().hesse(), tw.fit(cost, start)
    errors = np.array(list(result.errors.values()))
    assert minuit.valid
    assert minuit.ngrad > 0
    assert minuit.parameters == result.names
    assert_allclose((np.array(minuit.values) - list(result.values.values())) / errors, 0, atol=0.03)
    assert_allclose(minuit.errors, errors, rtol=0.02)
    assert minuit.fval == pytest.approx(result.minimum, abs=1e-3)
    assert minuit.ndof == (result.ndf or np.inf)


def test_correlated_numbers():
    result = tw.fit(five_points(model="a + b*x + c + d"), fixed={"c": 0}, tied={"d": "b/9"})
    numbers = result.to_uncertainties()
    varying = [0, 1, 3]
    found = covariance_matrix([numbers[result.names[j]] for j in varying])
    assert_allclose(found, result.covariance[np.ix_(varying, varying)])
    ratio = numbers["a"] / numbers["b"] + numbers["c"]
    assert (ratio.nominal_value, ratio.std_dev) == pytest.approx(result.propagate("a/b"))


def test_an_infinite_error_is_no_correlated_number():
    with pytest.warns(tw.FitWarning):
        result = tw.fit(five_points(model="a + b + c*x"))
    with pytest.raises(tw.InputError, match="error of a, b is not finite"):
        result.to_uncertainties()


def test_a_data_frame():
    result = tw.fit(five_points(), fixed={"a": 1})
    assert result.to_pandas().to_dict() == {
        "value": result.values,
        "error": result.errors,
        "role": {"a": "fixed", "b": "free"},
    }
