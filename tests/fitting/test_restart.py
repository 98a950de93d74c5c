"""What becomes of the user's start, and what is said of other minima."""

import math
import re

import numpy as np
import pytest
from cases import assert_same_fit, bell, both_ways, kinds_of, noisy

import talweg as tw
from talweg.fitting import restart


def peak(x, height, mu, sigma):
    return height * bell(x, mu, sigma)


def wave(x, a, w, phase):
    return a * np.sin(w * x + phase)


def peak_on_decay(x, height, mu, sigma, a, tau):
    return peak(x, height, mu, sigma) + a * np.exp(-x / tau)


X = np.linspace(0, 10, 150)


def message_of(result, kind):
    return next(note.message for note in result.notes if note.kind == kind)


@both_ways
@pytest.mark.parametrize(
    ("model", "truth", "start"),
    [
        (peak, (2, 7, 0.2), (1, -3000, 0.1)),
        (peak, (2, 7, 0.2), (0, 20, 0.01)),
        (wave, (2, 6, 1), (1, 1, 1)),
        (peak_on_decay, (0.4, 7, 0.2, 3, 2), (0.1, 1.5, 0.3, 3, 2)),
    ],
    ids=["plateau", "no effect", "wrong frequency", "lost peak"],
)
def test_a_start_that_leads_astray_is_rescued(form, model, truth, start):
    cost = tw.LeastSquares(form(model), X, noisy(model, X, truth, 0.02), 0.02)
    result, direct = tw.fit(cost, start), tw.fit(cost, truth)
    assert result.chi2 == pytest.approx(direct.chi2)
    assert "From the given start values" in message_of(result, "rescued")
    assert "rescued" not in kinds_of(direct)


@pytest.mark.parametrize("yerr", [0.02, 0.002, None])
@pytest.mark.parametrize("tails", [0, 0.3])
def test_a_good_start_costs_no_search_even_if_the_fit_is_poor(monkeypatch, yerr, tails):
    monkeypatch.delattr(restart, "minima")
    y = noisy(peak, X, (2, 7, 0.4), 0.02) + tails / (1 + 4 * (X - 7) ** 2) - 0.06 * tails
    result = tw.fit(tw.LeastSquares("c + a*exp(-0.5*((x - m)/s)^2)", X, y, yerr), [0, 1, 6.8, 0.5])
    assert result.values["m"] == pytest.approx(7, abs=0.01)


@pytest.mark.parametrize("start", [[1, 2.1, 0.2], {"mu": 2.1}])
def test_a_start_on_one_of_three_peaks_is_kept_and_the_lower_minimum_named(start):
    y = noisy(peak, X, (2, 7, 0.2), 0.02) + peak(X, 1, 2, 0.2) + peak(X, 1, 4.5, 0.2)
    with pytest.warns(tw.FitWarning, match=r"Another is lower .* mu=(6\.99|7\.00)"):
        result = tw.fit(tw.LeastSquares(peak, X, y, 0.02), start, bounds={"sigma": (0, 0.5)})
    assert result.values["mu"] == pytest.approx(2, abs=0.01)
    assert "lower-minimum" in kinds_of(result)


def test_a_chosen_method_is_not_overruled():
    cost = tw.LeastSquares(wave, X, noisy(wave, X, (2, 6, 1), 0.02), 0.02)
    result = tw.fit(cost, [1, 1, 1], method="newton")
    assert "rescued" not in kinds_of(result)
    assert "poor-fit" in kinds_of(result)


def test_a_signal_that_starts_beside_its_peak_is_found():
    random = np.random.default_rng(1)
    events = np.concatenate([random.normal(8, 0.05, 80), random.uniform(0, 10, 1000)])
    cost = tw.Unbinned({"s": tw.shapes.gauss, "b": tw.shapes.uniform}, events, (0, 10))
    result = tw.fit(cost, {"mu": 2, "sigma": 0.05, "s": 10})
    assert_same_fit(result, tw.fit(cost, {"mu": 8, "sigma": 0.05}), 1e-3, 1e-3)


@both_ways
@pytest.mark.parametrize(("second", "height"), [(1.0, "just as low"), (0.995, "higher in chi2")])
def test_a_second_minimum_that_is_as_good_warns(form, second, height):
    y = peak(X, 1, 3, 0.2) + peak(X, second, 7, 0.2)
    with pytest.warns(tw.FitWarning, match=f"second minimum is .*{height}"):
        result = tw.fit(tw.LeastSquares(form(peak), X, y, 0.3), bounds={"sigma": (0, 0.5)})
    other = 10 - round(result.values["mu"])
    assert f"mu={other}," in message_of(result, "second-minimum")


@pytest.mark.parametrize(("second", "reported"), [(0.97, True), (0.6, False)])
def test_a_second_minimum_is_noted_only_if_it_is_nearly_as_good(second, reported):
    y = peak(X, 1, 3, 0.2) + peak(X, second, 7, 0.2)
    result = tw.fit(tw.LeastSquares(peak, X, y, 0.3), bounds={"sigma": (0, 0.5)})
    assert result.values["mu"] == pytest.approx(3)
    assert ("second-minimum" in kinds_of(result)) == reported


def test_other_values_that_give_the_same_curve_are_named():
    t, chain = np.linspace(0, 48, 20), "a*k1/(k2 - k1)*(exp(-k1*x) - exp(-k2*x))"
    y = 11 * (np.exp(-0.1 * t) - np.exp(-1.1 * t)) + np.random.default_rng(0).normal(0, 0.17, 20)
    result = tw.fit(tw.LeastSquares(chain, t, y, 0.17))
    a, k1, k2 = result.values.values()
    (message,) = (note.message for note in result.notes if note.kind == "second-solution")
    named = [float(number) for number in re.findall(r"=([\d.]+\d)", message)]
    assert named == pytest.approx([a * k1 / k2, k2, k1], rel=1e-3)


def test_a_search_through_an_opaque_tie():
    x = np.linspace(0, 5, 20)
    cost = tw.LeastSquares("a*exp(-x/tau) + c", x, 20 * np.exp(-x / 2) + 2, 0.1)
    result = tw.fit(cost, tied={"c": lambda a: math.sqrt(a / 5)})
    assert dict(result.values) == pytest.approx({"a": 20, "tau": 2, "c": 2})


def test_a_start_that_misses_a_weak_signal_is_rescued():
    x = np.linspace(0, 10, 80)
    y = np.sin(4 * x + 1) + np.random.default_rng(1).normal(0.5, 0.7, 80)
    result = tw.fit(tw.LeastSquares("a*sin(w*x + p) + c", x, y, 0.7), [1, 5, 1, 0.5])
    assert result.values["w"] == pytest.approx(4, abs=0.15)
