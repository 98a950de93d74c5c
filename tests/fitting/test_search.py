"""Every kind of cost and option, without start values: the result is that from the truth."""

import math
import subprocess
import sys

import numpy as np
import pytest
from cases import assert_same_fit, bell, both_ways, decay, noisy, opaque, peak_on_slope
from untraceable import number

import talweg as tw


def peak(x, height, mu, sigma, base):
    return height * bell(x, mu, sigma) + base


X = np.linspace(600, 700, 150)
TRUTH = {"height": 20, "mu": 670, "sigma": 3, "base": 10}
Y = noisy(peak, X, TRUTH.values(), 0.5)
TWO_PEAKS = Y + 10 * bell(X, 620, 3)
EVENTS = 5e-9 + 1e-9 * peak_on_slope(150, 500)
EVENT_TRUTH = {"mu": 6e-9, "sigma": 1e-10, "tau": 1e-9}


def assert_found(cost, truth, **options):
    assert_same_fit(tw.fit(cost, **options), tw.fit(cost, truth, **options), 1e-3, 1e-3)


@both_ways
@pytest.mark.parametrize(
    "make",
    [
        lambda model: tw.LeastSquares(model, X, Y, 0.5, xerr=0.1),
        lambda model: tw.LeastSquares(model, X, Y, tw.Uncertainty(0.04, relative=True)),
        lambda model: tw.LeastSquares(model, X, Y, tw.Covariance(0.25 * np.eye(150) + 0.1)),
        lambda model: tw.LeastSquares(model, X, Y + 300 * (X % 17 < 0.7), 0.5, loss="cauchy"),
        lambda model: tw.LeastSquares(model, X, Y, 0.5) + tw.Prior(sigma=(3, 0.1)),
        lambda model: tw.Counts(model, X, np.random.default_rng(1).poisson(Y)),
    ],
    ids=["x errors", "relative", "covariance", "robust", "prior", "counts"],
)
def test_curves(form, make):
    assert_found(make(form(peak)), TRUTH)


@pytest.mark.parametrize("binned", [False, True])
@pytest.mark.parametrize("signal", [tw.shapes.gauss, bell, opaque(bell)])
def test_a_peak_among_events(signal, binned):
    shapes, ends = {"s": signal, "b": tw.shapes.exponential}, (5e-9, 7e-9)
    if binned:
        assert_found(tw.Binned(shapes, np.histogram(EVENTS, 50, ends)), EVENT_TRUTH)
    else:
        assert_found(tw.Unbinned(shapes, EVENTS, ends), EVENT_TRUTH)


def test_a_shape_is_not_judged_at_values_far_from_the_events():
    def student(x, mu, width, nu):  # at 1, 1, 1 its width would only set its height
        return (1 + ((x - mu) / width) ** 2 / nu) ** (-(nu + 1) / 2)

    events = 1e9 + 1e7 * np.random.default_rng(1).standard_t(3, 500)
    assert_found(tw.Unbinned(student, events, (9e8, 11e8)), [1e9, 1e7, 3])


@both_ways
def test_a_custom_cost(form):
    function = form(lambda _, a, b: (a - 3e5) ** 2 / 100 + (np.log(b) + 9) ** 2)
    result = tw.fit(tw.Custom(lambda a, b: function(0.0, a, b), "chi2"))
    assert [*result.values.values()] == pytest.approx([3e5, math.exp(-9)], rel=1e-5)


def test_a_sum_of_costs_in_very_different_units():
    t = np.linspace(0, 1e-6, 40)
    slow = tw.LeastSquares(decay, t, noisy(decay, t, (5e-12, 2e-7, 0), 1e-13))
    assert_found(tw.LeastSquares(peak, X, Y) + slow, TRUTH | {"a": 5e-12, "tau": 2e-7, "c": 0})


@both_ways
@pytest.mark.parametrize(
    "options",
    [
        {"bounds": {"mu": (600, 640), "height": (0, None)}},
        {"constraints": [tw.Inequality("640 - mu")]},
    ],
    ids=["bounds", "constraint"],
)
def test_the_user_can_pick_the_smaller_peak(form, options):
    result = tw.fit(tw.LeastSquares(form(peak), X, TWO_PEAKS, 0.5), **options)
    assert result.values["mu"] == pytest.approx(620, abs=0.5)


def test_the_model_is_never_called_outside_its_bounds():
    seen = []

    def watched(x, height, mu, sigma, base):
        seen.append((number(height), number(mu), number(sigma)))
        return peak(x, height, mu, sigma, base)

    bounds = {"height": (5, None), "mu": (650, 690), "sigma": (0.1, 10)}
    result = tw.fit(tw.LeastSquares(watched, X, Y, 0.5), bounds=bounds)
    assert result.values["mu"] == pytest.approx(670, abs=0.1)
    assert (np.min(seen, axis=0) >= [5, 650, 0.1]).all()
    assert (np.max(seen, axis=0)[1:] <= [690, 10]).all()


@both_ways
def test_fixed_and_tied_parameters(form):
    cost = tw.LeastSquares(form(peak), X, Y, 0.5)
    assert_found(cost, {"height": 20, "mu": 670}, fixed={"sigma": 3}, tied={"base": "height/2"})


def test_a_model_that_refuses_most_values():
    def choosy(x, a, x0):
        return a * np.array([math.log(value - x0) for value in x])

    y = noisy(choosy, X[::5], (3, 595), 0.02)
    assert_found(tw.LeastSquares(choosy, X[::5], y, 0.02), [3, 595])


def test_a_mistake_in_the_model_reaches_the_user():
    with pytest.raises(AttributeError, match="expp"):
        tw.fit(tw.LeastSquares(lambda x, a, tau: a * np.expp(-x / tau), X, Y))


def test_a_model_that_is_nowhere_finite_names_the_point():
    with pytest.raises(tw.InputError, match=r"point 0 \(x = 600\)"):
        tw.fit(tw.LeastSquares("a*exp(-k*x)*log(x - 600)", X, Y))


@both_ways
def test_a_weak_narrow_peak_among_many_points(form):
    x, truth = np.linspace(0, 10, 50_000), (0.5, 3.3, 0.01, 1)
    assert_found(tw.LeastSquares(form(peak), x, noisy(peak, x, truth, 0.5), 0.5), truth)


def test_each_data_set_of_a_batch_gets_its_own_search():
    places = [610, 650, 690]
    y = [noisy(peak, X, (20, mu, 2, 10), 0.5, mu) for mu in places]
    fits = tw.fit_each(tw.LeastSquares(peak, X, np.array(y), 0.5))
    assert fits.values["mu"] == pytest.approx(places, abs=0.2)


def test_a_first_search_waits_for_no_compiler_but_llvm(monkeypatch):
    monkeypatch.delenv("TALWEG_SOLVERS", raising=False)
    script = (
        "import sys, numpy as np, talweg as tw; x = np.linspace(0, 10, 300);"
        "y = np.exp(-x / 4) * np.cos(5 * x + 1) + 0.01 * np.sin(x**5);"
        "tw.fit(tw.LeastSquares('a*exp(-x/tau)*cos(w*x + phi) + c', x, y));"
        "print({'numba', 'scipy'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


@pytest.mark.parametrize(("signal", "flat", "width"), [(30, 300, 2.0), (40, 20_000, 0.01)])
def test_a_narrow_cluster_among_flat_events(signal, flat, width):
    random = np.random.default_rng(1)
    events = np.r_[random.normal(731, width, signal), random.uniform(0, 1000, flat)]
    cost = tw.Unbinned({"s": tw.shapes.gauss, "b": tw.shapes.uniform}, events, (0, 1000))
    assert_found(cost, {"s": signal, "b": flat, "mu": 731, "sigma": width})


def test_a_line_of_a_few_samples_in_a_long_record():
    x, truth = np.arange(50_000.0), {"height": 10, "mu": 25_591, "sigma": 2, "base": 0}
    assert_found(tw.LeastSquares(peak, x, noisy(peak, x, truth.values(), 1.0), 1.0), truth)


def test_a_resonance_whose_position_enters_as_a_ratio():
    def notch(f, f0, q, depth):
        return 1 - depth / (1 + (q * (f / f0 - f0 / f)) ** 2)

    f, truth = np.linspace(5.099e9, 5.101e9, 300), {"f0": 5.1001e9, "q": 3e4, "depth": 0.6}
    assert_found(tw.LeastSquares(notch, f, noisy(notch, f, truth.values(), 0.006), 0.006), truth)


def test_a_peak_of_few_events_does_not_shrink_onto_one():
    random = np.random.default_rng(0)
    events = np.r_[random.normal(731, 5, 8), random.uniform(0, 1000, 30)]
    cost = tw.Unbinned({"s": tw.shapes.gauss, "b": tw.shapes.uniform}, events, (0, 1000))
    assert_found(cost, {"s": 8, "b": 30, "mu": 731, "sigma": 5})


def test_a_steep_opaque_model_in_small_units():
    def potential(r, depth, size):
        return 4 * depth * ((size / r) ** 12 - (size / r) ** 6)

    r, truth = np.linspace(3.2e-10, 9e-10, 40), {"depth": 1.65e-21, "size": 3.4e-10}
    y = noisy(potential, r, truth.values(), 5e-23)
    assert_found(tw.LeastSquares(opaque(potential), r, y, 5e-23), truth)


@pytest.mark.parametrize("seed", [4, 21])
def test_counts_whose_least_squares_fit_goes_negative(seed):
    x = np.linspace(0, 10, 60)
    y = np.random.default_rng(seed).poisson(30 * bell(x, 4, 0.6) + 0.6 * (1 - x / 10.5))
    cost = tw.Counts("a*exp(-0.5*((x - m)/s)^2) + b + c*x", x, y)
    assert tw.fit(cost).minimum == pytest.approx(tw.fit(cost, [30, 4, 0.6, 0.6, -0.05]).minimum)
