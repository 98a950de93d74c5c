"""Parameters that move a jump past events or points, against the theory of order statistics."""

import pickle

import numpy as np
import pytest
from cases import bell, both_ways, kinds_of
from scipy import stats
from untraceable import number

import talweg as tw
from talweg.fitting.jumps import search
from talweg.fitting.jumps.breakpoints import breakpoints_of

DELAYS = 4 + np.random.default_rng(1).exponential(1.5, 400)
FLAT = np.random.default_rng(2).uniform(3, 8, 200)
X = np.arange(0, 120, 2)
NOISE = np.random.default_rng(3).normal(0, 0.05, 60)


def delayed(x, start, tau):
    return np.where(x > start, np.exp(-x / tau), 0.0)


def step(x, at, before, after):
    return np.where(x < at, before, after)


@both_ways
@pytest.mark.parametrize("start", [None, {"start": 3, "tau": 1}, {"start": 6, "tau": 3}])
def test_the_start_of_a_decay_lies_on_its_first_event(form, start):
    result = tw.fit(tw.Unbinned(form(delayed), DELAYS, (0, 80)), start)
    first, tau = DELAYS.min(), DELAYS.mean() - DELAYS.min()
    assert first - 1e-9 < result.values["start"] < first
    assert (result.values["tau"], result.errors["tau"]) == pytest.approx((tau, tau / 20), rel=3e-3)
    # The first event lies an exponential distance of mean tau / n beyond the start.
    assert result.errors["start"] == pytest.approx(2**0.5 * tau / 400, rel=0.02)
    low, high = result.interval("start", 0.95)
    assert (first - low, high) == pytest.approx((tau / 400 * np.log(20), first), rel=0.02)
    assert np.diff(result.interval("tau")) == pytest.approx(tau / 10, rel=0.01)
    assert result.profile("tau", [1.1 * tau])[1] == pytest.approx(800 * (np.log(1.1) - 1 / 11))


@pytest.mark.parametrize(
    "shape",
    ["(x > low) & (x < low + width)", lambda x, low, width: stats.uniform.pdf(x, low, width)],
)
def test_two_ends_that_share_a_parameter(shape):
    result = tw.fit(tw.Unbinned(shape, FLAT, (0, 10)), {"low": 2.5, "width": 6})
    result = pickle.loads(pickle.dumps(result))
    assert list(result.values.values()) == pytest.approx([FLAT.min(), np.ptp(FLAT)], abs=1e-8)
    # The range falls short by the sum of two exponential gaps.
    gaps = stats.gamma(2, scale=np.ptp(FLAT) / 200)
    assert result.errors["width"] == pytest.approx(gaps.moment(2) ** 0.5, rel=0.04)
    low, high = np.array(result.interval("width", 0.95)) - np.ptp(FLAT)
    assert gaps.cdf(high) - gaps.cdf(low) == pytest.approx(0.95, abs=0.01)


def test_an_end_that_several_parameters_move():
    events = stats.truncexpon.rvs(2, 0, 3, 300, random_state=np.random.default_rng(4))
    result = tw.fit(tw.Unbinned("where(x < b*t, exp(-x/t), 0)", events, (0, 10)), [2.5, 3])
    held = tw.fit(tw.Unbinned(tw.shapes.exponential, events, (0, events.max())))
    assert result.values["b"] * result.values["t"] == pytest.approx(events.max(), abs=1e-8)
    assert result.values["t"] == pytest.approx(held.values["tau"], rel=1e-5)
    assert result.errors["t"] == pytest.approx(held.errors["tau"], rel=0.05)


def over_background(random):
    events = np.r_[
        random.uniform(0, 10, random.poisson(100)), random.uniform(6, 10, random.poisson(120))
    ]
    return tw.Unbinned("where(x < at, 1, 4)", events, (0, 10))


def with_a_pole(random):
    return tw.Unbinned("where(x > at, (x - at)^-0.4, 0)", 6 + 4 * random.power(0.6, 100), (0, 10))


@pytest.mark.parametrize("experiment", [over_background, with_a_pole])
@pytest.mark.study
def test_errors_and_intervals_cover(experiment):
    random, pulls, hits = np.random.default_rng(5), [], []
    for _ in range(60):
        result = tw.fit(experiment(random), {"at": 5.9})
        low, high = result.interval("at", 0.9)
        pulls.append((result.values["at"] - 6) / result.errors["at"])
        hits.append(low < 6 < high)
    assert 0.8 < np.mean(hits) < 0.98
    assert 0.6 < np.mean(np.abs(pulls) < 1) < 0.95  # an error is a root mean square of long tails


def test_equal_weights_leave_the_error_of_an_end_as_it_is():
    result = tw.fit(tw.Unbinned("x > low", FLAT, (0, 8), np.full(200, 5.0)), [2.5])
    assert result.errors["low"] == pytest.approx(2**0.5 * (8 - FLAT.min()) / 200, rel=0.03)


def test_toys_of_an_end_get_the_errors_of_single_fits():
    result = tw.fit(tw.Unbinned("sqrt(max(top - x, 0))", 5 * (1 - FLAT / 8) ** 0.7, (0, 9)), [4])
    toys = result.toys(6, seed=1)
    assert toys.errors["top"] == pytest.approx([toys.refit(j).errors["top"] for j in range(6)])
    assert "jump" in kinds_of(toys.refit(0))


def test_a_cut_that_no_event_is_near_leaves_the_usual_errors():
    events = np.random.default_rng(6).normal(1, 2, 300)

    def cut(x, mu, sigma):
        return np.where(abs(x - mu) < 7 * sigma, bell(x, mu, sigma), 0.0)

    result = tw.fit(tw.Unbinned(cut, events, (-30, 30)), [0.5, 2.5])
    assert list(result.errors.values()) == pytest.approx(events.std() / np.sqrt([300, 600]))


def test_a_kink_among_events_has_the_error_of_the_median():
    events = np.random.default_rng(7).laplace(2, 3, 401)
    result = tw.fit(tw.Unbinned("exp(-abs(x - m)/b)", events, (None, None)), [1, 2])
    b = abs(events - np.median(events)).mean()
    assert list(result.values.values()) == pytest.approx([np.median(events), b], abs=1e-3)
    assert result.errors["m"] == pytest.approx(b / 401**0.5, rel=0.02)


@both_ways
@pytest.mark.parametrize("start", [None, [30.5, 0, 1]])
@pytest.mark.parametrize("yerr", [0.05, None])
def test_a_step_is_known_to_the_gap_between_two_points(form, start, yerr):
    y = step(X, 75, 2.0, 5.0) + NOISE
    result = tw.fit(tw.LeastSquares(form(step), X, y, yerr), start)
    assert result.values["at"] == pytest.approx(75)
    assert result.errors["at"] == pytest.approx(2 / 12**0.5, rel=1e-3)
    assert result.interval("at") == pytest.approx((74, 76))
    assert (result.values["after"], result.ndf) == pytest.approx((y[X > 75].mean(), 57))
    assert "undetermined" not in kinds_of(result)


def test_a_weak_step_has_an_interval_over_several_points():
    y = step(X, 75, 0.0, 0.07) + NOISE
    result = tw.fit(tw.LeastSquares(step, X, y, 0.05), [60.5, 0, 1])
    costs = np.array([y[:j].var() * j + y[j:].var() * (60 - j) for j in range(1, 60)]) / 0.05**2
    weights, middles = np.exp((costs.min() - costs) / 2), X[1:] - 1
    assert result.chi2 == pytest.approx(costs.min())
    squares = np.average((middles - middles[np.argmin(costs)]) ** 2, weights=weights) + 1 / 3
    assert result.errors["at"] == pytest.approx(squares**0.5, rel=0.05)
    low, high = result.interval("at", 0.95)
    assert 0.95 <= weights[(low < middles) & (middles < high)].sum() / weights.sum() < 0.995


def test_a_search_finds_the_best_step_in_noise_by_one_scan(monkeypatch):
    calls, scanned = [], search._scanned
    monkeypatch.setattr(search, "_scanned", lambda *each: calls.append(1) or scanned(*each))
    least = min(NOISE[:j].var() * j + NOISE[j:].var() * (60 - j) for j in range(1, 60))
    assert tw.fit(tw.LeastSquares(step, X, NOISE, 0.05)).chi2 == pytest.approx(least / 0.05**2)
    assert len(calls) == 1


def test_an_amplitude_inherits_the_gap_in_which_its_decay_begins():
    def pulse(x, at, height):
        return np.where(x > at, height * np.exp((at - x) / 20), 0.0)

    result = tw.fit(tw.LeastSquares(pulse, X, pulse(X, 41, 50), 0.05), [36.5, 40])
    assert list(result.values.values()) == pytest.approx([41, 50])
    assert result.errors["height"] == pytest.approx(50 / 20 * 2 / 12**0.5, rel=0.01)
    assert result.correlation[0, 1] < -0.99


def test_two_steps_with_relative_errors():
    y = (1 + 2 * (X > 31) + 3 * (X > 91)) * (1 + NOISE)
    errors = tw.Uncertainty(0.05, relative=True)
    result = tw.fit(tw.LeastSquares("a + b*(x > p) + c*(x > q)", X, y, errors), [1, 1, 25, 1, 80])
    assert (result.values["p"], result.values["q"]) == pytest.approx((31, 91))
    assert result.values["a"] == pytest.approx(y[X < 31].mean())
    with pytest.raises(tw.InputError, match="p moves a jump"):
        result.contour("a", "p")


def test_a_kink_ends_on_the_best_of_the_events_near_it():
    for seed in range(8):
        events = np.random.default_rng(seed).triangular(0, 0.6, 1, 250)
        result = tw.fit(tw.Unbinned("min(x/top, (1 - x)/(1 - top))", events, (0, 1)), [0.55])
        best = max(events, key=lambda top: stats.triang.logpdf(events, top).sum())
        assert result.values["top"] == pytest.approx(best, abs=1e-4)


def test_a_value_of_an_end_is_tested_by_the_chance_of_its_gap():
    result = tw.fit(tw.Unbinned("x > low", FLAT, (0, 8)), [2.5])
    for low in 2.97, 2.92, 2.5:
        chance = ((8 - FLAT.min()) / (8 - low)) ** 200
        assert result.test("low", low).pvalue == pytest.approx(chance, rel=0.06)
    assert result.test("low", 3.5).pvalue == 0


def test_a_model_of_the_whole_array_is_not_probed_for_jumps():
    def smoothed(x, height, centre):
        return height * np.convolve(np.abs(x - number(centre)) < 3, np.hanning(9), "same")

    x = np.linspace(-10, 10, 60)
    result = tw.fit(tw.LeastSquares(smoothed, x, smoothed(x, 5, 1), 0.1), fixed={"centre": 1})
    assert result.values["height"] == pytest.approx(5)
    assert breakpoints_of(result.estimate.problem, result.estimate.point) == []
