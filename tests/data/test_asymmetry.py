"""Unequal error bars."""

import numpy as np
import pytest
from interpreting import interpreted  # noqa: F401
from scipy import optimize

import talweg as tw

X = np.arange(1.0, 9.0)
Y = np.array([1.2, 2.3, 2.7, 4.4, 4.9, 6.3, 6.6, 8.5])  # simulated
MINUS, PLUS = np.linspace(0.2, 0.4, 8), np.linspace(0.5, 0.3, 8)


def test_one_measurement_gives_back_its_bars():
    result = tw.fit(tw.LeastSquares("m", [0], [5.0], tw.Asymmetric(1, 2.5)), {"m": -100})
    assert result.interval("m") == pytest.approx((4, 7.5), abs=1e-4)


def test_two_counts_combine_as_their_likelihoods_do():
    """Barlow's example: 5 -1.916 +2.581 twice is 10 counts, or 5 -1.419 +1.752."""
    result = tw.fit(tw.LeastSquares("m", [0, 1], [5.0, 5.0], tw.Asymmetric(1.916, 2.581)))
    assert result.interval("m") == pytest.approx((5 - 1.419, 5 + 1.752), abs=0.005)


def test_a_line_minimises_barlows_chi2():
    def chi2(p):
        d = p[0] + p[1] * X - Y
        return np.sum(d * d / (MINUS * PLUS + (PLUS - MINUS) * d))

    cost, expected = (
        tw.LeastSquares("a + b*x", X, Y, tw.Asymmetric(MINUS, PLUS)),
        optimize.minimize(chi2, [0.3, 0.95], method="Nelder-Mead", tol=1e-10),
    )
    result = tw.fit(cost)
    assert [*result.values.values(), result.chi2] == pytest.approx(
        [*expected.x, expected.fun], abs=1e-5
    )
    assert cost.error_bars(Y)[1] == pytest.approx(np.array([MINUS, PLUS]))


def test_bars_in_x_are_those_of_the_inverse_curve():
    bars = tw.Asymmetric(MINUS, PLUS)
    direct = tw.fit(tw.LeastSquares("a + b*x", X, -Y, tw.Asymmetric(PLUS, MINUS)))
    swapped = tw.fit(tw.LeastSquares("-(x + a)/b", Y, X, None, bars), {"a": 0, "b": -1})
    assert swapped.values == pytest.approx(direct.values, abs=1e-5)


def test_equal_bars_masks_and_several_sets():
    plain = tw.fit(tw.LeastSquares("a + b*x", X[1:], Y[1:], np.hypot(MINUS[1:], 0.1)))
    masked = np.ma.masked_invalid([np.nan, *MINUS[1:]])
    equal = tw.fit(tw.LeastSquares("a + b*x", X, Y, tw.Asymmetric(masked, MINUS) + 0.1))
    assert equal.errors == pytest.approx(plain.errors)
    bars = np.array([[MINUS, PLUS], [PLUS, MINUS]])
    fits = tw.fit_each(tw.LeastSquares("a + b*x", X, [Y, Y], tw.Asymmetric(*bars)), [0, 1])
    for row in range(2):
        single = tw.fit(tw.LeastSquares("a + b*x", X, Y, tw.Asymmetric(*bars[:, row])), [0, 1])
        assert fits.values["a"][row] == pytest.approx(single.values["a"], abs=1e-6)


def test_toys_are_unbiased():
    cost = tw.LeastSquares("m", np.arange(100), np.zeros(100), tw.Asymmetric(1, 1.5))
    toys = tw.toys(cost, 300, truth={"m": 0}, seed=1)
    assert np.mean(toys.values["m"] / toys.errors["m"]) == pytest.approx(0, abs=0.2)
    assert np.std(toys.values["m"] / toys.errors["m"]) == pytest.approx(1, abs=0.15)


def test_bad_bars_are_refused():
    with pytest.raises(tw.InputError, match=r"minus is -0.2. Give the length"):
        tw.Asymmetric(-0.2, 0.3)
    with pytest.raises(tw.InputError, match="minus has 8 values and plus has 7"):
        tw.Asymmetric(MINUS, PLUS[1:])
    with pytest.raises(tw.InputError, match="independent errors"):
        tw.LeastSquares("a", X, Y, tw.Asymmetric(1, 2) + tw.Uncertainty(1, correlation=1))
