"""Counts, histograms and events, against closed forms and iminuit."""

import boost_histogram as bh
import numpy as np
import pytest
from cases import (
    assert_fit,
    assert_same_fit,
    bell,
    both_ways,
    errors_of,
    kinds_of,
    minuit,
    opaque,
    peak_on_slope,
    values_of,
)
from scipy import special, stats

import talweg as tw
from talweg import shapes

EVENTS = peak_on_slope(300, 700)
EDGES = np.array([0, 0.1, 0.3, 0.6, 0.8, 0.9, 0.95, 1.0, 1.1, 1.15, 1.3, 1.7, 2.0])
COUNTS = np.histogram(EVENTS, EDGES)[0]
START = {"s": 400, "b": 600, "mu": 0.95, "sigma": 0.13, "tau": 1.3}
NORMAL = np.random.default_rng(1).normal(3, 2, 500)


def slope(x, tau):
    return np.exp(-x / tau)


MIXTURES = pytest.mark.parametrize(
    "mixture",
    [
        {"s": shapes.gauss, "b": shapes.exponential},
        {"s": bell, "b": "exp(-x/tau)"},
        {"s": opaque(bell), "b": opaque(slope)},
        {"s": lambda x, mu, sigma: stats.norm.pdf(x, mu, sigma), "b": shapes.exponential},
    ],
    ids=["built-in", "traced", "opaque", "scipy"],
)


def distributions(mu, sigma, tau):
    return stats.truncnorm(-mu / sigma, (2 - mu) / sigma, mu, sigma), stats.truncexpon(
        2 / tau, 0, tau
    )


def cumulative(x, s, b, mu, sigma, tau):
    peak = special.ndtr((x - mu) / sigma) - special.ndtr(-mu / sigma)
    return s * peak / peak[-1] + b * np.expm1(-x / tau) / np.expm1(-2 / tau)


def assert_as_minuit(result, function, start=START):
    found = minuit(function, start)
    assert_fit(result, found.values, found.errors, 2e-3, 2e-3)
    assert result.minimum == pytest.approx(found.fval, abs=1e-5)


@MIXTURES
def test_extended_unbinned(mixture):
    def cost(p):
        s, b, mu, sigma, tau = p
        peak = bell(EVENTS, mu, sigma) / (
            sigma * np.sqrt(2 * np.pi) * np.ptp(special.ndtr((np.array([0, 2]) - mu) / sigma))
        )
        return (
            2 * (s + b)
            - 2 * np.log(s * peak + b * slope(EVENTS, tau) / (-tau * np.expm1(-2 / tau))).sum()
        )

    result = tw.fit(tw.Unbinned(mixture, EVENTS, (0, 2)), START)
    assert_as_minuit(result, cost)
    assert result.values["s"] + result.values["b"] == pytest.approx(1000)
    assert result.chi2 is result.ndf is result.pvalue is None


STATISTICS = {
    "poisson": lambda n, mu: 2 * np.sum(mu - n + special.xlogy(n, n / mu)),
    "neyman": lambda n, mu: np.sum((n - mu) ** 2 / np.maximum(n, 1)),
    "pearson": lambda n, mu: np.sum((n - mu) ** 2 / mu),
}


@MIXTURES
@pytest.mark.parametrize("statistic", STATISTICS)
def test_extended_binned_with_uneven_bins(mixture, statistic):
    result = tw.fit(tw.Binned(mixture, COUNTS, EDGES, statistic), START)
    assert_as_minuit(
        result, lambda p: STATISTICS[statistic](COUNTS, np.diff(cumulative(EDGES, *p)))
    )
    mean, variance = 1.0, 2.0
    if statistic == "poisson":  # the deviance has moments of its own
        mu, n = np.diff(cumulative(EDGES, *result.values.values())), np.arange(2000)[:, None]
        deviances, chances = 2 * (mu - n + special.xlogy(n, n / mu)), stats.poisson.pmf(n, mu)
        means = np.sum(chances * deviances, axis=0)
        mean, variance = means.mean(), np.sum(chances * (deviances - means) ** 2, axis=0).mean()
    law = stats.gamma((12 - 5) * mean**2 / variance, scale=variance / mean)
    assert result.pvalue == pytest.approx(law.sf(result.chi2), rel=1e-4)


@pytest.mark.parametrize("shape", [shapes.gauss, bell, opaque(bell)])
@pytest.mark.parametrize("ends", [(-np.inf, np.inf), (None, 1e4), (-60, 50)])
def test_gaussian_events_give_their_mean_and_deviation(shape, ends, speed):
    result = tw.fit(tw.Unbinned(shape, NORMAL, ends), {"mu": 2, "sigma": 3})
    assert_fit(result, [NORMAL.mean(), NORMAL.std()], NORMAL.std() / np.sqrt([500, 1000]))


def test_a_heavy_tail_on_an_infinite_range():
    events = (1 - np.random.default_rng(2).random(400)) ** (-1 / 0.5)
    result = tw.fit(tw.Unbinned("x^(-1 - k)", events, (1, np.inf)), {"k": 2})
    k = 1 / np.log(events).mean()
    assert_fit(result, [k], [k / 20])


def test_an_integrable_pole_at_the_end_of_the_range():
    events = np.random.default_rng(2).random(400) ** 2
    k = -1 / np.log(events).mean()
    assert_fit(tw.fit(tw.Unbinned("x^(k - 1)", events, (0, 1)), {"k": 1}), [k], [k / 20])


@both_ways
@pytest.mark.parametrize("binned", [False, True])
def test_a_peak_a_hundred_thousandth_of_its_range(form, binned):
    generator = np.random.default_rng(3)
    events = np.concatenate([generator.normal(37_123.4, 1, 200), generator.uniform(0, 1e5, 5000)])
    edges = np.concatenate([[0, 2e4], 37_123 + np.arange(-2.0, 3), [6e4, 1e5]])
    start = {"s": 100, "b": 4000, "mu": 37_122, "sigma": 3}

    def fit(peak):
        mixture = {"s": peak, "b": shapes.uniform}
        return tw.fit(
            tw.Binned(mixture, np.histogram(events, edges))
            if binned
            else tw.Unbinned(mixture, events, (0, 1e5)),
            start,
            bounds={"sigma": (0, None)},
        )

    result, exact = fit(form(bell)), fit(shapes.gauss)
    assert_same_fit(result, exact, 1e-3, 1e-3)
    assert result.interval("sigma", 0.99) == pytest.approx(exact.interval("sigma", 0.99), rel=1e-4)
    assert abs(result.values["s"] - 200) < 2 * result.errors["s"]


@pytest.mark.parametrize("shape", [shapes.gauss, bell])
def test_a_far_event_does_not_underflow(shape):
    events = np.append(np.random.default_rng(4).normal(size=5000), 90.0)
    result = tw.fit(tw.Unbinned(shape, events, (-100, 100)), {"mu": 0.1, "sigma": 1})
    assert_fit(result, [events.mean(), events.std()], events.std() / np.sqrt([5001, 10002]))


@pytest.mark.parametrize("shape", [shapes.gauss, bell])
def test_a_far_bin_does_not_underflow(shape):
    counts, edges = np.histogram(
        np.append(np.random.default_rng(4).normal(size=20_000), 70.2), 160, (-80, 80)
    )

    def cost(p):
        near, far = np.sort(
            abs(np.array([edges[:-1], edges[1:]])[:, counts > 0] - p[0]) / p[1], axis=0
        )
        tails = special.log_ndtr(-near) + np.log1p(
            -np.exp(special.log_ndtr(-far) - special.log_ndtr(-near))
        )
        central = (edges[:-1][counts > 0] < p[0]) & (edges[1:][counts > 0] > p[0])
        return (
            -2
            * counts[counts > 0]
            @ np.where(central, np.log(special.ndtr(near) - special.ndtr(-far)), tails)
        )

    found = minuit(cost, {"mu": 0.01, "sigma": 1.1})
    result = tw.fit(tw.Binned(shape, counts, edges), {"mu": 0, "sigma": 1})
    assert_fit(result, found.values, found.errors, 2e-3, 2e-3)
    assert (result.pvalue, "sparse-bins" in kinds_of(result)) == (None, True)


@pytest.mark.parametrize("shape", [shapes.exponential, slope])
def test_a_range_far_from_the_origin(shape):
    times = np.random.default_rng(5).exponential(2, 300)
    result = tw.fit(tw.Unbinned(shape, 1e6 + times, (1e6, np.inf)), {"tau": 1})
    assert_fit(result, [times.mean()], [times.mean() / 300**0.5])


@pytest.mark.parametrize("shape", [shapes.gauss, bell, opaque(bell)])
def test_a_truncated_histogram_with_coarse_bins(shape):
    counts, edges = np.histogram(NORMAL, [2.5, 3, 5, 9, 40])

    def cost(p):
        shares = np.diff(stats.norm.cdf(edges, *p))
        return STATISTICS["poisson"](counts, counts.sum() * shares / shares.sum())

    result = tw.fit(tw.Binned(shape, counts, edges), {"mu": 3, "sigma": 1})
    assert_as_minuit(result, cost, {"mu": 3, "sigma": 2})
    assert result.ndf == 1


@pytest.mark.parametrize("shape", [shapes.gauss, bell])
def test_overflow_bins_and_masked_bins(shape):
    counts, edges = np.histogram(NORMAL, [-np.inf, 0, 2, 3, 4, 6, np.inf])
    kept = np.arange(6) != 3

    def cost(p):
        shares = np.diff(stats.norm.cdf(edges, *p))[kept]
        return STATISTICS["poisson"](counts[kept], counts[kept].sum() * shares / shares.sum())

    result = tw.fit(tw.Binned(shape, np.ma.array(counts, mask=~kept), edges), {"mu": 3, "sigma": 1})
    assert_as_minuit(result, cost, {"mu": 3, "sigma": 2})
    assert result.ndf == 2


@pytest.mark.parametrize("statistic", STATISTICS)
def test_equal_weights_change_only_the_yield(statistic):
    counts, edges = np.histogram(NORMAL, 30, (-8, 14))
    plain = tw.fit(tw.Binned({"n": shapes.gauss}, counts, edges, statistic), {"mu": 2, "sigma": 3})
    weighted = tw.fit(
        tw.Binned({"n": shapes.gauss}, 0.3 * counts, edges, statistic, 0.09 * counts),
        {"mu": 2, "sigma": 3},
    )
    assert_fit(weighted, values_of(plain) * (0.3, 1, 1), errors_of(plain) * (0.3, 1, 1))


def test_histogram_objects():
    weights, start = np.random.default_rng(6).uniform(0.5, 2, 500), {"mu": 2, "sigma": 3}
    plain = bh.Histogram(bh.axis.Regular(10, -2, 8)).fill(NORMAL)
    weighted = bh.Histogram(bh.axis.Regular(10, -2, 8), storage=bh.storage.Weight()).fill(
        NORMAL, weight=weights
    )
    sums, squares = (np.histogram(NORMAL, 10, (-2, 8), weights=w) for w in (weights, weights**2))
    for histogram, arrays in (
        (plain, tw.Binned(bell, np.histogram(NORMAL, 10, (-2, 8)))),
        (weighted, tw.Binned(bell, *sums, variances=squares[0])),
    ):
        assert_same_fit(tw.fit(tw.Binned(bell, histogram), start), tw.fit(arrays, start))
    with pytest.raises(tw.InputError, match="Weight storage"):
        tw.Binned(bell, bh.Histogram(bh.axis.Regular(10, -2, 8)).fill(NORMAL, weight=weights))


@both_ways
def test_weighted_events_get_the_sandwich_covariance(form):
    generator = np.random.default_rng(7)
    times, weights = generator.exponential(2, 400), generator.uniform(-1, 9, 400)
    tau = weights @ times / weights.sum()
    errors = [np.linalg.norm(weights), np.linalg.norm(weights * (times - tau)) / weights.sum()]
    result = tw.fit(tw.Unbinned({"n": form(slope)}, times, (0, np.inf), weights), {"tau": 1})
    assert_fit(result, [weights.sum(), tau], errors)
    assert np.diff(result.interval("tau")) == pytest.approx(2 * errors[1], rel=0.01)


def test_events_outside_the_range_are_counted():
    result = tw.fit(tw.Unbinned(shapes.exponential, EVENTS, (0, 0.5)), {"tau": 1})
    assert any(f"{np.sum(EVENTS > 0.5)} events" in note.message for note in result.notes)


@both_ways
def test_counts_with_empty_points(form):
    t = np.arange(30.0)
    counts = np.random.default_rng(9).poisson(6 * np.exp(-t / 4) + 0.3)
    start = {"a": 3, "tau": 2, "c": 1}
    result = tw.fit(tw.Counts(form(lambda t, a, tau, c: a * slope(t, tau) + c), t, counts), start)
    assert_as_minuit(
        result,
        lambda p: STATISTICS["poisson"](counts, p[0] * slope(t, p[1]) + p[2]),
        {"a": 6, "tau": 4, "c": 0.3},
    )
    assert result.pvalue is None


def test_an_expectation_that_is_stopped_at_zero():
    result = tw.fit(tw.Counts("a + b*x", [0, 1, 2, 3], [9, 4, 0, 0]), [9, -1])
    assert values_of(result) == pytest.approx([6.5, -6.5 / 3], rel=1e-5)
    assert "at-bound" in kinds_of(result)


@pytest.mark.parametrize("seed", range(4))
def test_fits_and_profiles_slide_along_an_expectation_of_zero(seed):
    x = np.arange(12.0)
    counts = np.random.default_rng(seed).poisson(np.maximum(6 - 0.65 * x, 0.02))
    result = tw.fit(tw.Counts("a + b*x", x, counts), [5, -0.1])
    bounded = tw.fit(
        tw.Counts("last + b*(x - 11)", x, counts), [1, -0.1], bounds={"last": (0, None)}
    )
    assert bounded.values["last"] == 0
    assert result.values["b"] == pytest.approx(bounded.values["b"], rel=1e-5)
    assert result.errors["b"] == pytest.approx(bounded.errors["b"], rel=1e-3)
    assert result.interval("b") == pytest.approx(bounded.interval("b"), rel=1e-4)


def test_no_counts_at_all():
    result = tw.fit(tw.Counts("rate", [0, 1], [0, 0]), {"rate": 1}, bounds={"rate": (0, None)})
    assert result.values["rate"] == 0
    assert result.interval("rate") == pytest.approx((0, 0.25))


def test_a_signal_that_is_not_there_stops_at_zero():
    events = np.linspace(0.001, 1.999, 200) ** 1.2 / 2**0.2
    mixture = {"s": shapes.gauss, "b": shapes.uniform}
    result = tw.fit(tw.Unbinned(mixture, events, (0, 2)), fixed={"mu": 1.5, "sigma": 0.1})
    assert (result.values["s"], result.values["b"]) == (0, pytest.approx(200))
    assert result.summary.intervals["s"][0] == 0


def test_shared_parameters_join_two_data_sets():
    first, second = (
        tw.Unbinned(shapes.gauss, part, (None, None)) for part in np.split(NORMAL, [100])
    )
    assert_fit(
        tw.fit(sum([first, second]), [2, 3]),
        [NORMAL.mean(), NORMAL.std()],
        NORMAL.std() / np.sqrt([500, 1000]),
    )


@both_ways
@pytest.mark.parametrize(
    ("shape", "start"),
    [
        (lambda x, height, mu, sigma: height * bell(x, mu, sigma), [2, 1, 0.5]),
        (lambda x, p, q, tau: p * bell(x, 1, 0.1) + q * slope(x, tau), [1, 1, 1]),
        (lambda x, norm, tau: slope(x, tau) / norm, [3, 1]),
    ],
)
def test_an_amplitude_is_explained(form, shape, start):
    for cost in (tw.Unbinned(form(shape), EVENTS, (0, 2)), tw.Binned(form(shape), COUNTS, EDGES)):
        with pytest.raises(tw.InputError, match=r'mapping such as \{"signal"'):
            tw.fit(cost, start)


def test_an_amplitude_is_explained_without_start_values():
    with pytest.raises(tw.InputError, match="height only sets the height"):
        tw.fit(tw.Unbinned("height*exp(-x/tau)", EVENTS, (0, 2)))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: tw.Counts("a", [1, 2], [3, -1]), r"counts\[1\] is -1"),
        (lambda: tw.Counts("a", [1, 2], [3, 1.5]), "whole numbers"),
        (lambda: tw.Counts("a - x", [1, 2], [3, 1]), "expected count must be positive"),
        (lambda: tw.Binned(slope, [1, np.nan], [0, 1, 2]), r"counts\[1\] is nan"),
        (lambda: tw.Binned(slope, [1, 2.5], [0, 1, 2]), "as variances"),
        (lambda: tw.Binned(slope, [1, 2], [0, 1, 1]), r"edges\[2\] is 1. Each edge must be above"),
        (lambda: tw.Binned(slope, [1, 2], [0, 1]), r"n \+ 1 edges"),
        (lambda: tw.Binned(slope, [1, 2]), "edges is missing"),
        (lambda: tw.Binned(slope, [0, 0], [0, 1, 2]), "Every bin is empty"),
        (lambda: tw.Binned(slope, [1, 2], [0, 1, 2], variances=[1, 0]), r"variances\[1\] is 0"),
        (lambda: tw.Binned(slope, [1, 2], [0, 1, 2], "chi2"), "no statistic 'chi2'"),
        (
            lambda: tw.Unbinned(slope, [5, 6], (0, 2)),
            "No event lies in the range 0 to 2. They lie between 5 and 6",
        ),
        (lambda: tw.Unbinned(slope, [1, np.nan], (0, 2)), r"events\[1\] is nan"),
        (lambda: tw.Unbinned(slope, [1], (2, 0)), "must rise"),
        (lambda: tw.Unbinned(slope, [1, 1], (0, 2), [1]), "1 weights for 2 events"),
        (lambda: tw.Unbinned({"tau": slope}, [1], (0, 2)), "both a key and a parameter"),
        (lambda: tw.Unbinned("a - x", [0.1, 0.2], (0, 2)), "negative at x"),
        (lambda: tw.Unbinned("x^-a", [1, 2], (0, 3)), "no finite integral"),
        (lambda: tw.Unbinned("exp(x/a)", [1, 2], (0, np.inf)), "no finite integral"),
        (lambda: tw.Unbinned("1/(a + x)", [1, 2], (0, np.inf)), "no finite integral"),
        (lambda: tw.Unbinned(shapes.exponential, [1, 2], (-np.inf, 5)), "no finite integral"),
        (
            lambda: tw.Unbinned(lambda x, a: bell(x, x.mean(), a), EVENTS, (0, 2)),
            "cannot be normalised",
        ),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(tw.InputError, match=message):
        tw.fit(make(), [1])


@pytest.mark.parametrize("statistic", ["poisson", "pearson"])
def test_an_opaque_shape_may_underflow_in_empty_bins(statistic):
    histogram = np.histogram(np.random.default_rng(0).normal(size=3000), 100, (-40, 40))
    opaque, traced = (
        tw.fit(tw.Binned({"n": shape}, histogram, statistic=statistic), {"mu": 0, "sigma": 1})
        for shape in (lambda x, mu, sigma: stats.norm.pdf(x, mu, sigma), tw.shapes.gauss)
    )
    assert_same_fit(opaque, traced, 1e-4, 1e-4)


def test_no_counts_at_all_give_a_rate_of_zero_and_its_interval():
    result = tw.fit(tw.Counts("rate", np.arange(12), np.zeros(12)), {"rate": 1})
    assert (result.values["rate"], result.minimum) == (0, 0)
    assert result.errors["rate"] == pytest.approx(1 / 24, rel=1e-3)
    assert result.interval("rate") == pytest.approx((0, 1 / 24), abs=5e-4)


def test_many_parameters_get_the_errors_of_the_hessian(monkeypatch):
    x = np.linspace(0, 8, 60)
    counts = np.random.default_rng(2).poisson(30 * np.exp(-x / 2) + 2)
    cost, start = tw.Counts("a*exp(-x/tau) + c", x, counts), [25, 1.5, 1]
    exact = tw.fit(cost, start)
    monkeypatch.setattr("talweg.problem.problem.MOST_IN_SUMS", 2)
    assert_same_fit(tw.fit(cost, start), exact, 1e-6, 1e-7)
