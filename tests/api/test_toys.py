"""Each toy is the fit that `tw.fit` makes, and together they show what the textbooks say."""

import numpy as np
import pytest
from cases import DECAY_T, FIVE_X, decay, five_points, line
from experiments import (
    DECAY,
    EVENTS,
    EXPERIMENTS,
    HISTOGRAM,
    LINE,
    PEAK,
    RANGE,
    SHAPES,
    assert_identical,
    assert_row,
    decay_cost,
)
from scipy import stats

import talweg as tw

# A penalty biases, a wall cuts the distribution off, and a robust loss overstates small samples.
NOT_UNIT_PULLS = {"ridge", "bound", "inequality", "robust", "no uncertainties"}


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_toys_are_single_fits_with_unit_pulls(name):
    cost, options = EXPERIMENTS[name]()
    count = 300 if name == "opaque" else 2000
    toys = tw.fit(cost, **options).toys(count, seed=1)
    assert len(toys) == count
    assert toys.converged.all()
    for index in (0, 1, count - 1):
        assert_row(toys, index, tw.fit(toys.cost(index), **options))
    for each in () if name in NOT_UNIT_PULLS else toys.summary.parameters.values():
        # A width or a lifetime is biased by about a tenth of its error.
        assert abs(each.pull_mean.value) < 0.1 + 4 / count**0.5
        assert each.pull_width.value == pytest.approx(1, abs=0.02 + 4 / (2 * count) ** 0.5)


def test_both_speeds_give_the_same_toys(speed):
    # A tolerance of one's own turns off the forecast, so that toy and fit take the same steps.
    toys = tw.toys(decay_cost(), 5, truth=DECAY, seed=1, tolerance=1e-8)
    foreseen = tw.toys(decay_cost(), 5, truth=DECAY, seed=1)
    for index in range(5):
        cost = tw.LeastSquares(decay, DECAY_T, toys.data(index)["y"], 0.1)
        assert_row(toys, index, tw.fit(cost, DECAY, tolerance=1e-8), 1e-9, 1e-9)
        assert_row(foreseen, index, tw.fit(cost, DECAY, tolerance=0), 1e-7, 1e-7)


@pytest.mark.parametrize(
    ("noise", "kurtoses", "variance", "uniform"),
    [
        ("normal", (0, 0), 6, True),
        ("uniform", (-0.623, -0.300), 3.308, False),
        ("laplace", (1.557, 0.750), 12.731, False),
    ],
)
def test_noise_changes_the_shapes_but_not_the_first_moments(noise, kurtoses, variance, uniform):
    toys = tw.toys(five_points(), 400_000, truth=LINE, seed=2, noise=noise)
    for pulls, kurtosis in zip(toys.pulls.values(), kurtoses, strict=True):
        assert pulls.mean() == pytest.approx(0, abs=0.006)
        assert pulls.std() == pytest.approx(1, abs=0.006)
        assert stats.kurtosis(pulls) == pytest.approx(kurtosis, abs=0.03 + 0.04 * abs(kurtosis))
    assert toys.chi2.mean() == pytest.approx(3, abs=0.02)
    assert toys.chi2.var() == pytest.approx(variance, rel=0.03)
    assert (toys.summary.uniformity > 1e-3) == uniform
    assert (stats.kstest(toys.pvalues, "uniform").pvalue > 1e-3) == uniform
    assert ("misleads" in toys.report()) != uniform


def test_nine_points_with_one_parameter_follow_chi2_of_eight():
    t = np.arange(1.0, 10.0)
    cost = tw.LeastSquares("exp(-x / tau)", t, np.exp(-t / 4), 0.02)
    toys = tw.toys(cost, 20_000, truth={"tau": 4}, seed=1)
    assert stats.kstest(toys.chi2, stats.chi2(8).cdf).pvalue > 0.01
    assert stats.kstest(toys.chi2, stats.chi2(9).cdf).pvalue < 1e-6


def test_the_mean_of_a_tight_constraint_is_drawn_again():
    toys = tw.toys(five_points() + tw.Prior(b=(0.45, 0.01)), 20_000, truth=LINE, seed=1)
    assert toys.pulls["b"].mean() == pytest.approx(0, abs=0.03)
    assert toys.pulls["b"].std() == pytest.approx(1, abs=0.02)
    assert toys.chi2.mean() == pytest.approx(4, abs=0.08)


def test_an_earlier_fit_is_drawn_again_with_its_correlations():
    cost = five_points(5.0) + tw.Prior(earlier := tw.fit(five_points()))
    toys = tw.toys(cost, 20_000, truth=LINE, seed=1)
    found = np.corrcoef(toys.values["a"], toys.values["b"])[0, 1]
    assert found == pytest.approx(earlier.correlation[0, 1], abs=0.01)


@pytest.mark.parametrize("kind", ["events", "bins"])
def test_the_total_of_an_extended_fit_is_drawn_again(kind):
    shape = {"n": tw.shapes.exponential}
    cost = tw.Binned(shape, HISTOGRAM) if kind == "bins" else tw.Unbinned(shape, EVENTS, RANGE)
    toys = tw.toys(cost, 10_000, truth={"n": 200, "tau": 0.5}, seed=1)
    assert toys.values["n"].mean() == pytest.approx(200, abs=0.5)
    assert toys.values["n"].var() == pytest.approx(200, rel=0.05)
    assert toys.pulls["n"].std() == pytest.approx(1, abs=0.03)


def test_an_estimated_scatter_gives_students_pulls():
    toys = tw.toys(five_points(None), 20_000, truth=LINE, seed=1)
    assert stats.kstest(toys.pulls["b"], stats.t(3).cdf).pvalue > 0.01
    assert toys.summary.expected_coverage == pytest.approx(2 * stats.t(3).cdf(1) - 1)
    assert toys.pvalues is None


@pytest.mark.parametrize("bounds", [None, {"b": (0, 0.5)}])
def test_a_toy_that_rests_on_zero_counts_has_the_errors_of_a_single_fit(bounds):
    cost, truth = tw.Counts(line, np.arange(10.0), np.ones(10)), {"a": 0.3, "b": 0.5}
    toys = tw.toys(cost, 40, truth=truth, seed=1, bounds=bounds)
    on_wall = toys.values["a"] == 0
    assert 10 < on_wall.sum() < 30
    assert set(toys.status[on_wall]) == {"at-bound"}
    for index in range(len(toys)):
        assert_row(toys, index, tw.fit(toys.cost(index), truth, bounds=bounds))


def test_a_toy_without_events_has_a_yield_of_zero():
    cost = tw.Unbinned({"n": tw.shapes.uniform}, [0.5], (0, 1))
    toys = tw.toys(cost, 2000, truth={"n": 1.5}, seed=1)
    assert toys.failed == 0
    assert np.mean(toys.values["n"] == 0) == pytest.approx(np.exp(-1.5), abs=0.03)
    assert toys.values["n"].mean() == pytest.approx(1.5, abs=0.1)


def test_a_wrong_fixed_value_shows_as_a_bias():
    toys = tw.toys(five_points(), 2000, truth=LINE, fixed={"a": 1.2}, seed=1)
    weights = np.array([0.10, 0.30, 0.25, 0.50, 0.75]) ** -2
    expected = -0.2 * (weights @ FIVE_X) / (weights @ FIVE_X**2)
    assert toys.summary.parameters["b"].bias.deviation(expected) < 3
    assert "b comes out low" in toys.report()


def test_a_parameter_that_is_fixed_by_name_is_held_at_its_start():
    options = {"start": {"a": 1.2}, "fixed": ["a"]}
    toys = tw.toys(five_points(), 3, truth=LINE, seed=1, **options)
    assert_row(toys, 0, tw.fit(toys.cost(0), **options))


def test_a_fixed_parameter_may_be_called_length():
    cost = tw.LeastSquares("a + length * x", FIVE_X, np.ones((3, 5)), 0.1)
    fits = tw.fit_each(cost, fixed={"length": [0.0, 1.0, 2.0]})
    np.testing.assert_allclose(fits.values["a"], [1, -2, -5])


def test_a_toy_that_its_start_leads_astray_is_rescued_as_a_single_fit_is():
    cost = tw.LeastSquares("a * sin(omega * x)", np.linspace(0, 10, 60), np.zeros(60), 0.1)
    start = {"a": 1, "omega": 4}
    toys = tw.toys(cost, 3, truth={"a": 1, "omega": 2}, start=start, seed=1)
    np.testing.assert_allclose(toys.values["omega"], 2, atol=0.02)
    assert_row(toys, 2, tw.fit(toys.cost(2), start))


def test_failed_fits_are_counted_and_explained():
    far = {"a": 1, "tau": 9, "c": 0}
    toys = tw.toys(decay_cost(), 6, truth=DECAY, start=far, seed=1, max_iterations=1)
    assert toys.failed == len(toys) == 6
    assert np.isnan(toys.values["tau"]).all()
    assert "did not converge" in toys.messages[5]
    assert "6 failed" in toys.report()
    assert "failed" in {note.kind for note in toys.refit(0).notes}
    assert toys.refit(0).options.max_iterations == 1
    assert "biased selection" in toys.report()


def test_undetermined_parameters_give_no_pulls_and_no_praise():
    toys = tw.toys(five_points(model="a * b * x"), 3, truth=LINE, seed=1)
    assert set(toys.status) == {"undetermined"}
    assert np.isnan(toys.pulls["a"]).all()
    assert "did not determine it" in toys.report()
    assert "no bias" not in toys.report()


def test_a_toy_whose_shape_turns_negative_is_doubtful():
    cost = tw.Unbinned("1 + k * x", np.linspace(0.1, 9.9, 60), (0, 10))
    toys = tw.toys(cost, 50, truth={"k": -0.09}, seed=1)
    negative = toys.values["k"] < -0.1
    assert negative.any()
    np.testing.assert_array_equal(toys.status == "doubtful", negative)
    assert "is negative near" in toys.messages[int(np.argmax(negative))]


def test_a_run_without_a_seed_records_one():
    first, second = (tw.toys(five_points(), 50, truth=LINE) for _ in range(2))
    assert first.seed != second.seed
    assert str(first.seed) in first.report()
    assert_identical(first, tw.toys(five_points(), 5000, truth=LINE, seed=first.seed))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"truth": {"a": 1}}, "truth has no value for b"),
        ({"truth": {**LINE, "c": 1}}, "truth.*'c'"),
        ({"truth": {"a": 1, "b": np.nan}}, r"truth\['b'\]"),
        ({"truth": [1, 2, 3]}, "truth has 3 values"),
        ({"bounds": {"b": (1, 2)}}, r"truth\['b'\] is 0.6, outside its bounds"),
        ({"n": 10**13}, "GB"),
        ({"n": 0}, "from 1 up, not 0"),
        ({"n": 2.5}, "whole number"),
        ({"seed": -1}, "seed is -1"),
        ({"noise": "cauchy"}, "laplace"),
        ({"executor": 4}, "executor is 4"),
        ({"cost": five_points() + tw.Custom(lambda b: b * b, "chi2")}, "cannot be drawn"),
        ({"cost": tw.Counts(line, FIVE_X, [1] * 5), "truth": [1, -1]}, "At the true values"),
        ({"cost": tw.LeastSquares("a*log(b-x)", FIVE_X, FIVE_X, 1)}, "At the true values"),
        ({"cost": tw.Binned(SHAPES, HISTOGRAM), "truth": {**PEAK, "sigma": -1}}, "outside"),
        ({"cost": tw.Unbinned(SHAPES, EVENTS, RANGE), "truth": {**PEAK, "signal": 1e12}}, "Binned"),
    ],
)
def test_bad_input_is_refused_before_any_work(changes, message, monkeypatch):
    monkeypatch.delattr("talweg.studies.schedule.Runner.fill")
    with pytest.raises(tw.InputError, match=message):
        tw.toys(**{"cost": five_points(), "n": 10, "truth": LINE, **changes})


def test_a_toy_with_no_event_under_its_peak_has_the_error_of_a_single_fit():
    shapes = {"s": tw.shapes.gauss, "b": tw.shapes.exponential}
    cost = tw.Unbinned(shapes, np.random.default_rng(1).exponential(3, 15), (0, 10))
    toys = tw.fit(cost, fixed={"mu": 7, "sigma": 0.2}).toys(20, seed=1)
    refits = [toys.refit(index).errors["s"] for index in range(20)]
    assert toys.errors["s"] == pytest.approx(refits, rel=1e-3)
    assert np.median(refits) == pytest.approx(0.5, rel=0.01)  # the cost is 2 s
