"""The fit ends in the right minimum where a wrong one looks plausible."""

import warnings

import numpy as np
import pytest
from cases import bell, both_ways, noisy
from scipy import optimize

import talweg as tw
from talweg.fitting import restart

X = np.linspace(0, 12, 160)
UNEVEN = np.sort(np.random.default_rng(0).uniform(0, 12, 110))


def ripple(x, base, rise, a, w, phase):
    return base + rise * x**2 + a * np.cos(w * x + phase)


def quietly(*arguments, **options):
    with warnings.catch_warnings(action="ignore", category=tw.FitWarning):
        return tw.fit(*arguments, **options)


@pytest.mark.parametrize(("x", "w"), [(X, 4), (UNEVEN, 21)], ids=["even", "sparse"])
@pytest.mark.parametrize("errors", ["right", "small", "none", "counts"])
def test_a_wrong_frequency_under_a_trend_is_rescued(x, w, errors):
    truth = [100, 4, 32, w, 1]
    y = np.random.default_rng(1).poisson(ripple(x, *truth))
    yerr = {"right": np.sqrt(y), "small": np.sqrt(y) / 3}.get(errors)
    cost = tw.Counts(ripple, x, y) if errors == "counts" else tw.LeastSquares(ripple, x, y, yerr)
    for wrong in (w - 1.4, w + 0.9):
        result = tw.fit(cost, [100, 4, 32, wrong, 1])
        assert result.values["w"] == pytest.approx(w, abs=0.08)


@both_ways
@pytest.mark.parametrize("yerr", [0.05, None])
@pytest.mark.parametrize("a", [0.15, 2])
def test_errors_that_are_merely_too_small_cost_no_search(monkeypatch, form, yerr, a):
    monkeypatch.delattr(restart, "minima")
    truth = [1, 0.1, a, 4, 1]
    for seed in range(5):
        cost = tw.LeastSquares(form(ripple), X, noisy(ripple, X, truth, 0.2, seed), yerr)
        assert tw.fit(cost, truth).values["w"] == pytest.approx(4, abs=0.15)


@pytest.mark.parametrize("count", [17, 120])
def test_the_lowest_minimum_of_a_kink(count):
    for seed in range(6):
        random = np.random.default_rng(seed)
        x = np.sort(random.uniform(0, 5, count))
        y = random.normal(np.minimum(x, 3), 0.4)

        def squares(knee, x=x, y=y):
            return (1 - np.corrcoef(np.minimum(x, knee), y)[0, 1] ** 2) * count * y.var()

        least = min(map(squares, np.r_[x[1:], np.linspace(x[1], x[-1], 300)]))
        assert quietly(tw.LeastSquares("c + b*minimum(x, knee)", x, y)).chi2 < least * (1 + 1e-5)


def two_rates(x, a, k, b, m):
    return a * np.exp(-k * x) + b * np.exp(-m * x)


@both_ways
@pytest.mark.parametrize("start", [(1, 0.8, 1, 0.9), (1, 0.9, 1, 0.8), (5, 0.1, -1, 0.3)])
def test_like_pieces_keep_the_order_of_their_starts(form, start):
    data = [noisy(two_rates, X, (4, 2, b, 0.25), 0.02) for b in (-1.5, 0.6, 2)]
    rates = [0.25, 2] if start[1] < start[3] else [2, 0.25]
    for y in data:
        values = tw.fit(tw.LeastSquares(form(two_rates), X, y, 0.02), start).values
        assert [values["k"], values["m"]] == pytest.approx(rates, rel=0.05)
    fits = tw.fit_each(tw.LeastSquares(form(two_rates), X, np.array(data * 10), 0.02), start)
    assert fits.values["k"] == pytest.approx(np.full(30, rates[0]), rel=0.05)


def test_peaks_in_one_place_are_told_apart_by_their_widths():
    def core_and_halo(x, a, m, s, b, n, t):
        return a * bell(x, m, s) + b * bell(x, n, t)

    truth = (3, 6.05, 0.3, 1, 5.9, 2)
    cost = tw.LeastSquares(core_and_halo, X, noisy(core_and_halo, X, truth, 0.02), 0.02)
    assert [*tw.fit(cost, (2, 5.9, 0.4, 1, 6.1, 1.5)).values.values()] == pytest.approx(
        truth, abs=0.03
    )


def spring(t, a, k, damping):
    return a * np.exp(-damping * t) * np.cos(np.sqrt(k / 0.3 - damping**2) * t)


@pytest.mark.parametrize("yerr", [0.02, 0.012])
def test_the_slowest_alias_wins_under_x_errors(yerr):
    t = np.arange(90) * 0.4
    for seed in range(5):
        random = np.random.default_rng(seed)
        y = random.normal(spring(random.normal(t, 0.002), 1, 0.8, 0.03), 0.02)
        result = tw.fit(tw.LeastSquares(spring, t, y, yerr, 0.002))
        assert result.values["k"] == pytest.approx(0.8, rel=0.01)


@pytest.mark.parametrize("w", [27, 33])
def test_a_start_on_a_steep_wave_is_rescued(w):
    random = np.random.default_rng(0)
    y = random.normal(np.sin(3 * random.normal(X, 0.15)), 0.04)
    result = tw.fit(tw.LeastSquares("a*sin(w*x + p)", X, y, 0.04, 0.15), (1, w, 0))
    assert result.values["w"] == pytest.approx(3, abs=0.03)


@pytest.mark.parametrize(("index", "slow"), [(1.8, 1.1), (2.7, 1.6), (4.2, 0.9)])
def test_a_wave_of_modulated_frequency(index, slow):
    def wave(t, a, w, p, b, v, q):
        return a * np.cos(w * t + p + b * np.cos(v * t + q))

    t, truth = np.linspace(0, 18, 350), (2, 11, 0.4, index, slow, 2)
    y = noisy(wave, t, truth, 0.1)
    best = optimize.least_squares(lambda p: (wave(t, *p) - y) / 0.1, truth)
    assert tw.fit(tw.LeastSquares(wave, t, y, 0.1)).chi2 == pytest.approx(2 * best.cost)


@both_ways
@pytest.mark.parametrize("start", [None, (50, -0.1)])
def test_a_decay_on_julian_dates_is_told_to_shift_x(form, start):
    def fading(x, a, rate):
        with np.errstate(all="ignore"):
            return a * np.exp(rate * x)

    days = 2_460_000.5 + np.arange(0, 24, 3)
    cost = tw.LeastSquares(form(fading), days, 50 * np.exp(-0.1 * (days - days[0])), 0.5)
    with pytest.raises((tw.FitError, tw.InputError, tw.FitWarning), match=r"2460000\.5 from x"):
        tw.fit(cost, start)
