"""A fit does no more work than its answer needs. Calls are counted, and nothing is timed."""

import struct

import numpy as np
import pytest
from iminuit import Minuit
from scipy.optimize import curve_fit

import talweg as tw
from talweg.fitting import restart

X = np.linspace(0.5, 10, 80)


class Hidden:
    """A function that cannot be traced, and counts its calls."""

    def __init__(self, function):
        self.function, self.calls = function, 0

    def __call__(self, x, *p):
        self.calls += 1
        return self.function(x, *np.frombuffer(struct.pack(f"{len(p)}d", *p)))


def decay(x, a, tau, c):
    return a * np.exp(-x / tau) + c


def line(x, a, b):
    return a + b * x


def two_peaks(x, a, m, s, b, n, w, c):
    return a * np.exp(-0.5 * ((x - m) / s) ** 2) + b * np.exp(-0.5 * ((x - n) / w) ** 2) + c


PEAKS = np.array([5, 3, 0.7, 3, 6, 1.1, 1])


def noisy(model, x, truth, sigma):
    return np.random.default_rng(3).normal(model(x, *truth), sigma)


@pytest.fixture
def no_search(monkeypatch):
    monkeypatch.setattr(restart, "minima", lambda *_: pytest.fail("it searched"))


@pytest.mark.parametrize(
    ("model", "truth"), [(decay, [5, 2, 1]), (line, [3, 2]), (two_peaks, PEAKS)]
)
def test_an_opaque_model_is_called_about_as_often_as_by_curve_fit(model, truth):
    y, start = noisy(model, X, truth, 0.05), np.multiply(truth, 1.02)
    ours, theirs = Hidden(model), Hidden(model)
    result = tw.fit(tw.LeastSquares(ours, X, y, 0.05), start)
    values, covariance = curve_fit(theirs, X, y, start, np.full(len(X), 0.05), True)
    assert ours.calls <= 1.5 * theirs.calls
    assert [*result.values.values()] == pytest.approx(values, rel=1e-5)
    assert np.diag(result.covariance) == pytest.approx(np.diag(covariance), rel=1e-3)


def test_a_repeated_opaque_fit_follows_its_data_and_its_function():
    scale = [1.0]
    hidden = Hidden(lambda x, *p: scale[0] * decay(x, *p))

    def model(x, a, tau, c):
        return hidden(x, a, tau, c)

    for scale[0] in (1.0, 2.0, 3.0, 4.0):
        x = X * scale[0] ** 0.3
        y = noisy(decay, x, (5, scale[0], 1), 0.05)
        result = tw.fit(tw.LeastSquares(model, x, y, 0.05), [4, 2, 1], tied={"c": "a / 5"})
        values, _ = curve_fit(lambda x, a, tau: model(x, a, tau, a / 5), x, y, [4, 2])
        assert [result.values["a"], result.values["tau"]] == pytest.approx(values, rel=1e-5)
    assert "model" in next(n.message for n in result.notes if n.kind == "numerical-derivatives")
    traced = tw.LeastSquares("4 * (a * exp(-x / tau) + a / 5)", x, y, 0.05)
    assert result.interval("tau") == pytest.approx(tw.fit(traced, [4, 2]).interval("tau"), rel=1e-5)


@pytest.mark.parametrize("offset", [0, 1e5])
def test_an_opaque_custom_cost_takes_hundreds_of_calls(offset):
    y = noisy(two_peaks, X, PEAKS, 0.1)
    hidden = Hidden(lambda x, *p: offset + np.sum((y - two_peaks(x, *p)) ** 2) / 0.01)

    def chi2(a, m, s, b, n, w, c):
        return hidden(X, a, m, s, b, n, w, c)

    result = tw.fit(tw.Custom(chi2, "chi2"), 1.05 * PEAKS)
    assert hidden.calls < 600
    minuit = Minuit(chi2, *PEAKS).migrad().hesse()
    assert (
        abs(np.subtract([*result.values.values()], minuit.values)) < 0.03 * np.array(minuit.errors)
    ).all()
    assert [*result.errors.values()] == pytest.approx([*minuit.errors], rel=3e-3)


def test_no_step_carries_a_threshold_past_all_the_data(no_search):
    def gap(x, a, power, end):
        return a * np.maximum(end - x, 1e-12) ** power

    x, truth = np.linspace(4.4, 4.433, 15), (2.0, 0.6, 4.436)
    cost = tw.LeastSquares(gap, x, noisy(gap, x, truth, 0.003), 0.003)
    assert tw.fit(cost, [2.04, 0.59, 4.53]).minimum == pytest.approx(tw.fit(cost, truth).minimum)


def test_a_redundant_parameter_is_named_without_a_search(no_search):
    y = noisy(decay, X, (5, 2, 0), 0.05)
    with pytest.warns(tw.FitWarning, match="cannot tell a and b apart"):
        result = tw.fit(tw.LeastSquares("a * b * exp(-x / tau)", X, y, 0.05), [2, 2, 1.5])
    values, _ = curve_fit(lambda x, a, tau: decay(x, a, tau, 0), X, y, [5, 2])
    assert result.values["tau"] == pytest.approx(values[1], rel=1e-5)


def test_an_angle_that_cancels_stays_where_it_was_and_is_named():
    def spot(x, a, width, angle, ratio):
        u, v = x[0], x[1] * ratio
        along, across = np.cos(angle) * u - np.sin(angle) * v, np.sin(angle) * u + np.cos(angle) * v
        return (
            a
            * np.exp(-(along**2 + across**2) / width**2)
            * (np.sin(angle) ** 2 + np.cos(angle) ** 2)
        )

    x = np.indices((9, 9)).reshape(2, -1) - 4.3
    with pytest.warns(tw.FitWarning, match="angle"):
        result = tw.fit(
            tw.LeastSquares(spot, x, noisy(spot, x, (5, 2, 0, 1), 0.1), 0.1), [4, 3, 0.5, 1.1]
        )
    assert result.values["angle"] == 0.5
    assert result.values["width"] == pytest.approx(2, abs=4 * result.errors["width"])
