"""Profile intervals of functions of the parameters, on simulated data."""

import math

import numpy as np
import pytest
from interpreting import interpreted  # noqa: F401
from scipy import stats

import talweg as tw

X = np.linspace(0, 5, 10)
NOISE = np.random.default_rng(3).normal(size=10)


def fieller(result, level):
    (a, b), ((aa, ab), (_, bb)) = result.values.values(), level * result.covariance
    return np.sort(np.roots([b * b - bb, -2 * (a * b - ab), a * a - aa]))


@pytest.mark.parametrize("unit", [1.0, 1e-9])
@pytest.mark.parametrize("known", [True, False])
def test_a_ratio_has_fiellers_interval(known, unit):
    y = unit * (2 + 0.8 * X + 0.5 * NOISE)
    result = tw.fit(tw.LeastSquares("a + b*x", X, y, 0.5 * unit if known else None))
    level = (stats.norm if known else stats.t(8)).ppf(0.975) ** 2
    assert result.interval("a/b", 0.95) == pytest.approx(fieller(result, level), rel=2e-4)
    assert result.interval(lambda a, b, c=2: c * a / b, 0.95) == pytest.approx(
        2 * fieller(result, level), rel=2e-4
    )
    value, error = result.propagate("a - 3*b")
    assert result.interval("a - 3*b", 0.95)[1] == pytest.approx(value + error * level**0.5)


def test_a_denominator_that_may_be_zero_leaves_the_ratio_open():
    result = tw.fit(tw.LeastSquares("a + b*x", X, 5 + 0.1 * X + 0.5 * NOISE, 0.5))
    assert abs(result.values["b"]) < 1.9 * result.errors["b"]
    assert result.interval("a/b", 0.95) == result.interval("1/b", 0.95) == (-math.inf, math.inf)


@pytest.mark.parametrize(
    "cost",
    [
        lambda model, y: tw.LeastSquares(model, X, y, 3.0),
        lambda model, y: tw.LeastSquares(model, X, y),
        lambda model, y: tw.LeastSquares(model, X, y, tw.Uncertainty(0.2, relative=True)),
        lambda model, y: tw.LeastSquares(model, X, y) + tw.Prior(tau=(2, 0.5)),
        lambda model, y: tw.Counts(model, X, y),
    ],
)
def test_it_equals_that_of_the_model_written_in_the_function(cost):
    y = np.rint(30 * np.exp(-X / 2) * (1 + 0.2 * NOISE) + 1)
    result = tw.fit(cost("a*exp(-x/tau)", y), {"a": 30, "tau": 2})
    direct = tw.fit(cost("area/tau*exp(-x/tau)", y), {"area": 60, "tau": 2})
    expected = direct.interval("area", 0.95)
    assert result.interval("a*tau", 0.95) == pytest.approx(
        expected, abs=0.005 * direct.errors["area"]
    )
    opaque = result.interval(lambda a, tau: math.prod([float(str(a)), tau]), 0.95)
    assert opaque == pytest.approx(expected, abs=0.005 * direct.errors["area"])


def test_bounds_ties_and_arrays():
    cost = tw.LeastSquares("a + b*x", X, 0.1 * NOISE, 1.0)
    assert tw.fit(cost, bounds={"a": (0, None), "b": (0, None)}).interval("a + b")[
        0
    ] == pytest.approx(0, abs=1e-9)
    assert tw.fit(cost).interval("a**2 + b**2")[0] == pytest.approx(0, abs=1e-6)
    tied = tw.fit(tw.LeastSquares("a + b*x + 0*c", X, 0.1 * NOISE, 1.0), tied={"c": "a + b"})
    assert tied.interval("c")[1] == pytest.approx(tied.values["c"] + tied.errors["c"])
    arrays = tw.fit(
        tw.LeastSquares(lambda x, p: p[0] + p[1] * x, X, 0.1 * NOISE, 1.0), {"p": np.zeros(2)}
    )
    assert arrays.interval(lambda p: p.sum()) == pytest.approx(tied.interval("c"), rel=1e-4)
    with pytest.raises(tw.InputError, match="interval: there is no parameter 'd'"):
        tied.interval("a/d")
