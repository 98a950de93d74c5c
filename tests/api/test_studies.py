"""What the results of toys and of a bootstrap offer."""

import pickle

import numpy as np
import pytest
from cases import DECAY_START, decay, five_points, line, noisy
from experiments import (
    DECAY,
    EVENTS,
    EXPERIMENTS,
    HISTOGRAM,
    LINE,
    RANGE,
    assert_identical,
    assert_row,
    decay_cost,
)
from scipy import stats

import talweg as tw


@pytest.fixture(scope="module")
def toys():
    return tw.toys(decay_cost(), 70_000, truth=DECAY, seed=1)


def test_the_summary_holds_the_moments_of_the_arrays(toys):
    root = len(toys) ** 0.5
    for name, each in toys.summary.parameters.items():
        offsets = toys.values[name] - DECAY[name]
        pulls = offsets / toys.errors[name]
        np.testing.assert_array_equal(toys.pulls[name], pulls)
        assert each.bias == pytest.approx((offsets.mean(), stats.sem(offsets)))
        assert each.pull_mean == pytest.approx((pulls.mean(), stats.sem(pulls)))
        assert each.pull_width.value == pytest.approx(pulls.std(ddof=1))
        assert each.pull_width.error == pytest.approx(0.5**0.5 / root, rel=0.05)
        assert each.coverage.value == np.mean(abs(pulls) <= 1)
        assert each.coverage.error == pytest.approx(0.465 / root, rel=0.01)
    assert toys.summary.chi2.mean.value == pytest.approx(toys.chi2.mean())
    np.testing.assert_allclose(toys.pvalues, stats.chi2(17).sf(toys.chi2))
    counts = np.histogram(toys.pvalues, 20, (0, 1))[0]
    assert toys.summary.uniformity == pytest.approx(stats.chisquare(counts).pvalue)


def test_the_report_gives_the_counts_and_a_verdict(toys):
    report = str(toys)
    assert "70,000 toys (simulated data), seed 1" in report
    assert "70,000 converged, 0 failed" in report
    assert "no bias or wrong error" in report


def test_few_toys_give_no_praise():
    assert "too few to rule out" in str(tw.toys(five_points(), 20, truth=LINE, seed=1))
    assert "nan" not in str(tw.toys(five_points(), 1, truth=LINE, seed=1))


def test_the_plot_spans_toys_far_from_their_curves():
    toys = tw.toys(five_points(), 1000, truth=LINE, fixed={"a": 3}, seed=1)
    assert toys.pulls["b"].mean() < -5
    for each in toys.plot(np.array(["b"])).axes:
        density, edges, _ = each.patches[0].get_data()
        assert density @ np.diff(edges) > 0.99


def test_the_plot_has_each_distribution_under_its_curve(toys):
    axes = toys.plot().axes
    labels = [each.get_xlabel() for each in axes]
    assert labels == ["Pull of a", "Pull of tau", "Pull of c", "χ²", "p-value"]
    for each, law in zip(axes, [*[stats.norm] * 3, stats.chi2(17), stats.uniform], strict=True):
        x, curve = each.lines[0].get_data()
        np.testing.assert_allclose(curve, law.pdf(x))
        density, edges, _ = each.patches[0].get_data()
        expected = np.diff(law.cdf(edges)) / np.diff(edges)
        np.testing.assert_allclose(density, expected, atol=0.13 * expected.max())


@pytest.mark.parametrize("count", [1, 3])
def test_very_few_toys_still_print_and_plot(count):
    toys = tw.toys(five_points(), count, truth=LINE, seed=1)
    assert f"{count} converged" in str(toys)
    assert len(toys.plot("b").axes) == 3


def test_the_data_frame_has_a_row_for_each_toy(toys):
    frame = toys.to_pandas()
    assert len(frame) == len(toys)
    for label, column in [
        ("tau", toys.values["tau"]),
        ("tau_error", toys.errors["tau"]),
        ("tau_pull", toys.pulls["tau"]),
        ("pvalue", toys.pvalues),
        ("status", toys.status),
    ]:
        np.testing.assert_array_equal(frame[label], column)


def test_toys_are_immutable_and_can_be_pickled_with_a_lambda():
    toys = tw.toys(five_points(model=lambda x, a, b: a + b * x), 20, truth=LINE, seed=1)
    copy = pickle.loads(pickle.dumps(toys))
    assert_identical(copy, toys)
    assert_row(toys, 7, copy.refit(7))
    with pytest.raises(ValueError, match="read-only"):
        toys.values["a"][0] = 0
    with pytest.raises(AttributeError):
        toys.seed = 2


def test_slips_are_named(toys):
    with pytest.raises(KeyError, match="tau"):
        toys.values["tua"]
    with pytest.raises(tw.InputError, match="0 to 69,999"):
        toys.cost(70_000)
    with pytest.raises(tw.InputError, match="tau"):
        toys.plot(["tua"])


def test_the_bootstrap_of_a_mean_has_the_plug_in_variance():
    y = np.random.default_rng(1).exponential(size=40)
    samples = tw.fit(tw.LeastSquares("m + 0*x", np.arange(40), y)).bootstrap(20_000, 1)
    error = y.std() / 40**0.5
    assert samples.covariance[0, 0] ** 0.5 == pytest.approx(error, rel=0.02)
    means = stats.bootstrap((y,), np.mean, random_state=1).bootstrap_distribution
    reach = stats.t.ppf([0.025, 0.975], 39) * (40 / 39) ** 0.5
    shares = stats.norm.cdf(2 * stats.norm.ppf(np.mean(means < y.mean())) + reach)
    assert samples.interval("m", 0.95) == pytest.approx(np.quantile(means, shares), abs=error / 8)
    assert "20,000 bootstrap samples, seed 1" in str(samples)
    assert samples.plot().axes[0].get_xlabel() == "m"


def test_the_bootstrap_sees_through_wrong_uncertainties():
    x = np.linspace(0, 1, 300)
    result = tw.fit(tw.LeastSquares(line, x, noisy(line, x, (1, 2), 0.3), 0.1))
    assert result.bootstrap(2000, 1).values["b"].std() == pytest.approx(
        3 * result.errors["b"], 0.12
    )


def test_points_stay_in_place_if_the_model_needs_their_order():
    t = np.linspace(1, 9, 200)
    y = noisy(decay, t - 1, (5, 2, 0.5), 0.1)
    cost = tw.LeastSquares(lambda t, a, tau, c: decay(t - t[0], a, tau, c), t, y, 0.1)
    result = tw.fit(cost, DECAY_START)
    assert result.bootstrap(2000, 1).values["a"].std() == pytest.approx(result.errors["a"], 0.25)


@pytest.mark.parametrize(
    "name",
    ["dense", "x errors", "complex", "two variables", "prior", "counts", "bins", "weighted events"],
)
def test_each_kind_of_data_is_resampled(name):
    cost, options = EXPERIMENTS[name]()
    result = tw.fit(cost, **options)
    samples = result.bootstrap(300, 1)
    assert_row(samples, 0, tw.fit(samples.cost(0), **options))
    for parameter, each in samples.summary.parameters.items():
        assert 0.5 < each.spread.value / result.errors[parameter] < 2


@pytest.mark.parametrize("kind", ["events", "bins"])
def test_an_extended_bootstrap_lets_the_total_vary(kind):
    shape = {"n": tw.shapes.uniform}
    cost = tw.Binned(shape, HISTOGRAM) if kind == "bins" else tw.Unbinned(shape, EVENTS, RANGE)
    assert tw.fit(cost).bootstrap(2000, 1).values["n"].var() == pytest.approx(1000, rel=0.1)


@pytest.mark.parametrize("names", [3, [["a"]], ["a", 2.5]])
def test_a_plot_of_toys_refuses_what_is_no_name(names):
    toys = tw.fit(tw.LeastSquares("a + b*x", [1, 2, 3], [1, 2, 3.1], 0.1)).toys(5, seed=1)
    with pytest.raises(tw.InputError):
        toys.plot(names)
