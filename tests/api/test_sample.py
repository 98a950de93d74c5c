"""The samplers, against densities whose moments and integrals are known."""

import pickle

import numpy as np
import pytest
from cases import FIVE_X, FIVE_Y, five_points, line, values_of
from optimize.landscapes import interpreted, opaque  # noqa: F401
from scipy import stats

import talweg as tw
from talweg.kernel import switch

both_methods = pytest.mark.parametrize("method", ["metropolis", "importance"])

MEAN, SPREAD = np.array([1.0, -2e-6, 3e4]), np.array([1.0, 1e-6, 50.0])
CORRELATION = np.array([[1, 0.95, -0.5], [0.95, 1, -0.4], [-0.5, -0.4, 1]])
PRECISION = np.linalg.inv(CORRELATION)


def gaussian(x):
    z = (x - MEAN) / SPREAD
    return 0.5 * z @ PRECISION @ z


def gamma(x):
    """Of shape 3."""
    return x[0] - 2 * np.log(x[0])


def many(function, start, n=40_000, **options):
    with switch.forced("compiled"):
        return tw.sample(function, start, n, **{"seed": 1} | options)


def follows(samples, name, distribution):
    """Kolmogorov's test at the level 1e-3, for the effective number of draws."""
    shares = np.linspace(0.01, 0.99, 99)
    distance = abs(distribution.cdf(samples.quantile(name, shares)) - shares).max()
    return distance * samples.ess**0.5 < 1.95


@both_methods
def test_a_correlated_gaussian_in_unequal_units(method):
    samples = many(gaussian, [0, 0, 1e4], method=method)
    assert samples.x.shape == (40_000, 3)
    assert samples.weights.sum() == pytest.approx(1)
    assert samples.ess > 10_000
    assert samples.rhat < 1.01
    np.testing.assert_array_less(abs(samples.mean - MEAN), 4 * SPREAD / samples.ess**0.5)
    np.testing.assert_allclose(
        samples.covariance / np.outer(SPREAD, SPREAD), CORRELATION, atol=0.04
    )
    assert follows(samples, "x1", stats.norm(MEAN[1], SPREAD[1]))
    assert not follows(samples, "x1", stats.norm(MEAN[1], 1.15 * SPREAD[1]))


@both_methods
@pytest.mark.parametrize("bounds", [None, [(0, None)]], ids=["NaN", "bound"])
def test_a_skewed_density(method, bounds):
    samples = many(gamma, 1.0, method=method, bounds=bounds)
    assert follows(samples, "x0", stats.gamma(3))
    assert not follows(samples, "x0", stats.norm(3, 3**0.5))
    assert not follows(many(lambda x: 1.2 * gamma(x), 1.0, method=method), "x0", stats.gamma(3))


@both_methods
@pytest.mark.parametrize(
    ("function", "bounds", "distribution"),
    [
        (lambda x: 0 * x[0], [(0, 3)], stats.uniform(0, 3)),
        (lambda x: x[0], [(0, None)], stats.expon()),
        (lambda x: abs(x[0]), None, stats.laplace()),
        (lambda x: 2.5 * np.log1p(x[0] ** 2 / 4), None, stats.t(4)),
    ],
    ids=["flat", "mode on a bound", "kink", "heavy tails"],
)
def test_densities_without_a_parabola(method, function, bounds, distribution):
    assert follows(many(function, 1.0, method=method, bounds=bounds), "x0", distribution)


def test_the_effective_size_predicts_the_scatter_of_the_mean():
    def banana(x):
        return 0.5 * x[0] ** 2 + 2 * (x[1] - 0.3 * x[0] ** 2) ** 2

    runs = [many(banana, [0, 0], 8000, seed=seed) for seed in range(40)]
    pulls = [(run.mean[1] - 0.3) * (run.ess / 0.43) ** 0.5 for run in runs]
    assert 0.7 < np.std(pulls) < 1.35


def test_the_integral_and_its_error():
    runs = [many(gamma, 1.0, 2000, method="importance", seed=seed) for seed in range(40)]
    pulls = [(run.log_integral - np.log(2)) / run.log_integral_error for run in runs]
    assert abs(np.mean(pulls)) < 0.5
    assert 0.7 < np.std(pulls) < 1.35
    samples = many(lambda x: gaussian(x) + 1000, MEAN, method="importance")
    exact = 0.5 * np.linalg.slogdet(2 * np.pi * CORRELATION * np.outer(SPREAD, SPREAD))[1] - 1000
    assert abs(samples.log_integral - exact) < 4 * samples.log_integral_error < 0.02


@both_methods
def test_the_seed_gives_the_same_draws_at_both_speeds(method):
    slow = tw.sample(gamma, 1.0, 3001, method=method, seed=1)
    np.testing.assert_allclose(slow.x, many(gamma, 1.0, 3001, method=method).x, rtol=1e-6)
    assert not np.array_equal(slow.x, many(gamma, 1.0, 3001, method=method, seed=2).x)


def test_an_opaque_density():
    assert follows(tw.sample(opaque(gamma), 1.0, 5000, seed=1), "x0", stats.gamma(3))


def test_too_few_draws_are_warned_of():
    with pytest.warns(tw.FitWarning, match="effective sample size is only"):
        many(gaussian, MEAN, 50)


def test_chains_in_separate_modes_are_warned_of():
    def wells(x):
        return 1e4 * (x[0] ** 2 - 1) ** 2 + 1e4 * (x[1] - x[0]) ** 2 + 1e4 * (x[2] ** 2 - 1) ** 2

    with pytest.warns(tw.FitWarning, match="chains disagree"):
        assert many(wells, [1, 1, 1], 4000, bounds=[(-2, 2)] * 3).rhat > 1.1


@both_methods
@pytest.mark.parametrize("function", [lambda x: -x[0], lambda x: -x @ x, lambda x: x[0] ** 2])
def test_a_density_without_an_integral_is_reported(method, function):
    with pytest.raises((tw.FitError, tw.FitWarning), match="no finite integral"):
        many(function, [1, 1], 5000, method=method)


def test_samples_print_plot_and_pickle():
    samples = pickle.loads(pickle.dumps(many(gaussian, MEAN, 5000, method="importance")))
    assert "5,000 draws by importance" in str(samples)
    assert (
        len([axes for axes in samples.plot().axes if axes.get_visible() and axes.has_data()]) == 6
    )


@both_methods
def test_the_posterior_of_a_line_is_its_gaussian(method):
    result = tw.fit(five_points())
    samples = result.sample(6000, 1, method)
    assert follows(samples, "a", stats.norm(1.460139333253, 0.164461217693))
    assert follows(samples, "b", stats.norm(0.447730932477, 0.095164148546))
    np.testing.assert_allclose(samples.covariance, result.covariance, rtol=0.1)
    assert np.array_equal(samples.values["b"], samples.x[:, 1])


def test_without_errors_the_posterior_is_students():
    result = tw.fit(tw.LeastSquares(line, FIVE_X, FIVE_Y))
    slope = stats.linregress(FIVE_X, FIVE_Y)
    samples = result.sample(12_000, 1, "importance")
    assert follows(samples, "b", stats.t(3, slope.slope, slope.stderr))
    assert not follows(samples, "b", stats.norm(slope.slope, slope.stderr))


@pytest.mark.parametrize(
    "options", [{"bounds": {"b": (0.5, None)}}, {"constraints": tw.Inequality("b - 0.5")}]
)
def test_a_bound_or_an_inequality_cuts_the_posterior(options):
    mean, error = 0.447730932477, 0.095164148546
    samples = tw.fit(five_points(), **options).sample(6000, seed=1)
    assert follows(samples, "b", stats.truncnorm((0.5 - mean) / error, np.inf, mean, error))


def test_fixed_and_tied_parameters_have_draws_too():
    cost = tw.LeastSquares("a + b*x + c*x^2", FIVE_X, FIVE_Y, 0.5)
    result = tw.fit(cost, fixed={"c": 0}, tied={"b": "a/2"})
    values = result.sample(2000, seed=1).values
    np.testing.assert_array_equal([values["b"], values["c"]], [values["a"] / 2, np.zeros(2000)])
    assert values["a"].mean() == pytest.approx(values_of(result)[0], abs=0.02)


def test_a_posterior_without_volume_or_integral_is_refused():
    with pytest.raises(tw.InputError, match="no volume"):
        tw.fit(five_points(), constraints=tw.Equality("a - b - 1")).sample(1000)
    with pytest.warns(tw.FitWarning):
        result = tw.fit(tw.LeastSquares("(a + b)*x", FIVE_X, FIVE_Y, 1.0))
    with pytest.raises(tw.InputError, match="no finite integral"):
        result.sample(1000)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n": 0}, "n: give a whole number"),
        ({"n": 1e12}, "Take fewer"),
        ({"x0": -1.0}, "NaN at the start"),
        ({"method": "gibbs"}, "'metropolis', 'importance'"),
        ({"chains": 1}, "chains"),
        ({"bounds": [(1, 1)]}, "no room"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(tw.InputError, match=message):
        tw.sample(**{"f": gamma, "x0": 1.0, "n": 1000} | arguments)


@pytest.mark.parametrize("names", [3, [["x0"]], "x9"])
def test_a_plot_refuses_what_names_no_variable(names):
    draws = tw.sample(lambda x: x @ x, [1.0], 1000, method="importance", seed=1)
    with pytest.raises(tw.InputError, match="variable"):
        draws.plot(names)
