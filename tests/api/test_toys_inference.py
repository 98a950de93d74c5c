"""P-values, intervals and limits from toys."""

import numpy as np
import pytest
from cases import both_ways, five_points, line
from experiments import EVENTS, PEAK, RANGE, SHAPES
from scipy import optimize, stats

import talweg as tw


def measurement(x):
    return tw.fit(tw.LeastSquares("mu + 0*x", [0.0], [x], 1.0), bounds={"mu": (0, None)})


def counted(observed, background):
    cost = tw.Counts(f"s + {background} + 0*x", [0.0], [observed])
    return tw.fit(cost, {"s": 1}, bounds={"s": (0, None)})


@pytest.mark.parametrize(
    ("x", "interval", "limit"),
    [(-1, (0, 0.814), 1.412), (0, (0, 1.645), 1.960), (2, (0.582, 3.645), 3.656)],
)
def test_a_gaussian_mean_that_cannot_be_negative(x, interval, limit):
    result = measurement(x)
    found = result.interval("mu", 0.9, "toys", n=30_000, seed=1)
    assert found == pytest.approx(interval, abs=0.03)
    assert (found[0] == 0) == (interval[0] == 0)
    assert result.upper_limit("mu", method="toys", n=50_000, seed=1) == pytest.approx(
        limit, abs=0.04
    )


@pytest.mark.parametrize(("observed", "interval"), [(3, (0, 4.42)), (8, (1.51, 10.99))])
def test_counts_above_a_background_match_table_four_of_feldman_and_cousins(observed, interval):
    found = counted(observed, 3).interval("s", 0.9, "toys", n=10_000, seed=1)
    assert found == pytest.approx(interval, abs=0.15)


@pytest.mark.parametrize("observed", [0, 2])
def test_cls_of_a_count_is_a_ratio_of_poisson_tails(observed):
    def excess(s):
        return stats.poisson.cdf(observed, s + 1.5) / stats.poisson.cdf(observed, 1.5) - 0.05

    found = counted(observed, 1.5).upper_limit("s", method="toys", n=30_000, seed=1)
    assert found == pytest.approx(optimize.brentq(excess, 0, 20), rel=0.04)


@both_ways
def test_a_nuisance_parameter_is_profiled(form):
    result = tw.fit(five_points(model=form(line)), [1, 1])
    count = 20_000 if form(line) is line else 100
    ends = result.interval("b", method="toys", n=count, seed=1)
    value, error = result.values["b"], result.errors["b"]
    assert ends == pytest.approx((value - error, value + error), abs=3 * error / count**0.5)


def test_an_estimated_scatter_gives_students_interval():
    result = tw.fit(five_points(None))
    low, high = result.interval("b", 0.9, "toys", n=20_000, seed=1)
    assert (high - low) / 2 == pytest.approx(stats.t(3).ppf(0.95) * result.errors["b"], rel=0.04)


def test_an_interval_with_relative_errors_agrees_with_the_profile():
    result = tw.fit(five_points(tw.Uncertainty(0.05, relative=True)))
    ends = result.interval("b", method="toys", n=10_000, seed=1)
    assert ends == pytest.approx(result.interval("b"), abs=0.1 * result.errors["b"])


def test_a_limit_on_a_yield_agrees_with_the_asymptotic_one():
    cost = tw.Binned(SHAPES, np.histogram(EVENTS[300:], 20, RANGE))
    result = tw.fit(cost, {"tau": 1}, fixed={"mu": 1, "sigma": 0.1})
    found = result.upper_limit("signal", method="toys", n=4000, seed=1)
    assert found == pytest.approx(result.upper_limit("signal"), rel=0.08)


def test_an_interval_ends_on_a_constraint_as_on_a_bound(monkeypatch):
    monkeypatch.setattr("talweg.studies.ratios.Ratios._alone", None)  # all in the loop
    result = tw.fit(tw.LeastSquares("mu + 0*x", [0.0], [1.0], 1.0), constraints=tw.Inequality("mu"))
    low, high = result.interval("mu", 0.9, method="toys", n=3000, seed=1)
    assert low == pytest.approx(0, abs=1e-7)
    assert high == pytest.approx(2.645, abs=0.1)


def test_too_few_toys_for_the_level_are_refused():
    with pytest.raises(tw.InputError, match="n=1,000 at the very least"):
        measurement(1).interval("mu", 0.99, "toys", n=100)


@pytest.mark.parametrize(("name", "message"), [("a", "tied"), ("slope", "'slope'")])
def test_only_a_free_parameter_has_an_interval_from_toys(name, message):
    with pytest.raises(tw.InputError, match=message):
        tw.fit(five_points(), tied={"a": "3 * b"}).interval(name, method="toys")


def test_a_limit_far_below_the_background_warns_of_few_toys():
    with pytest.warns(tw.FitWarning, match="very few toys"):
        measurement(-2.5).upper_limit("mu", method="toys", n=2000, seed=1)


def test_goodness_of_a_line_is_the_tail_of_chi2():
    assert tw.fit(five_points()).goodness(100_000, 1) == pytest.approx(0.088035, abs=0.003)


def test_goodness_of_sparse_counts_is_that_of_a_plain_simulation():
    counts = np.array([0, 0, 3, 0, 1, 0, 0, 0, 2, 0])
    result = tw.fit(tw.Counts("rate + 0*x", np.arange(10), counts), {"rate": 1})

    def deviance(n):
        mean = np.maximum(n.mean(axis=-1, keepdims=True), 1e-300)
        return 2 * (n * np.log(np.maximum(n, 1) / mean)).sum(axis=-1)

    drawn = np.random.default_rng(1).poisson(0.6, (200_000, 10))
    expected = np.mean(deviance(drawn) >= deviance(counts) - 1e-9)
    assert result.pvalue is None
    assert result.goodness(10_000, 1) == pytest.approx(expected, abs=0.008)
    assert abs(stats.chi2(9).sf(result.chi2) - expected) > 0.016


@both_ways
def test_goodness_of_events_rejects_a_wrong_shape(form):
    cost = tw.Unbinned(form(lambda x, tau: np.exp(-x / tau)), EVENTS, RANGE)
    assert tw.fit(cost, {"tau": 1}).goodness(49, 1) == 1 / 50


def test_goodness_of_events_is_uniform_for_the_right_shape():
    cost = tw.Unbinned(tw.shapes.exponential, EVENTS[-100:], RANGE)
    toys = tw.toys(cost, 40, truth={"tau": 0.7}, seed=1)
    pvalues = [toys.refit(index).goodness(99, index) for index in range(40)]
    assert stats.kstest(pvalues, "uniform").pvalue > 0.01


def test_goodness_of_a_sum_counts_every_part():
    cost = tw.Unbinned(SHAPES, EVENTS, RANGE)
    assert tw.fit(cost + tw.Prior(mu=(1.0, 0.01)), PEAK).goodness(200, 1) > 0.02
    assert tw.fit(cost + tw.Prior(mu=(1.1, 0.01)), PEAK).goodness(200, 1) < 0.01


def test_goodness_of_two_earlier_measurements():
    result = tw.fit(tw.Prior(a=(0, 1)) + tw.Prior(a=(2, 1)))
    assert result.goodness(10_000, seed=1) == pytest.approx(stats.chi2(1).sf(2), abs=0.011)


def test_goodness_needs_uncertainties():
    with pytest.raises(tw.InputError, match="Give yerr"):
        tw.fit(five_points(None)).goodness(100, 1)


@pytest.mark.parametrize("options", [{}, {"shared": ["b"]}])
def test_goodness_refuses_a_fitted_size(options):
    x = np.linspace(0, 8, 30)
    y = np.random.default_rng(0).normal(x + np.sin(3 * x), 0.1, (3, 30) if options else 30)
    result = tw.fit(tw.LeastSquares("a + b*x", x, y, tw.Uncertainty("s")), **options)
    with pytest.raises(tw.InputError, match="s was fitted"):
        result.goodness(20, 1)
