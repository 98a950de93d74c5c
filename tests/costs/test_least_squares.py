"""The error model: independent, correlated, relative and x uncertainties."""

import tracemalloc

import numpy as np
import pytest
from cases import (
    DECAY_START,
    DECAY_T,
    DECAY_Y,
    assert_fit,
    assert_same_fit,
    both_ways,
    decay,
    errors_of,
    five_points,
    generalised_least_squares,
    kinds_of,
    line,
    noisy,
    values_of,
)
from scipy import optimize, stats

import talweg as tw
from talweg import Covariance, Uncertainty

X = np.linspace(1, 10, 12)
Y = noisy(line, X, (2, 0.7), 0.2)
DESIGN = np.column_stack([np.ones(12), X])
SIGMA = np.linspace(0.1, 0.3, 12)
SMOOTH = 0.02 * np.exp(-abs(X - X[:, None]))
START = {"a": 1, "b": 1}


def correlated(sizes, correlation):
    sizes = np.broadcast_to(sizes, 12)
    return np.outer(sizes, sizes) * (correlation + (1 - correlation) * np.eye(12))


@both_ways
@pytest.mark.parametrize(
    ("yerr", "covariance"),
    [
        (0.2, 0.04 * np.eye(12)),
        (SIGMA, np.diag(SIGMA**2)),
        (Covariance(SMOOTH), SMOOTH),
        (Uncertainty(0.1) + Uncertainty(SIGMA), np.diag(0.01 + SIGMA**2)),
        (SIGMA + Uncertainty(0.5, correlation=1), np.diag(SIGMA**2) + 0.25),
        (Uncertainty(SIGMA, correlation=0.6), correlated(SIGMA, 0.6)),
        (Uncertainty(SIGMA, correlation=-0.05), correlated(SIGMA, -0.05)),
        (
            [0.1, Uncertainty(0.3, correlation=1), Uncertainty(0.01 * (X - 5) ** 3, correlation=1)],
            0.01 * np.eye(12) + 0.09 + correlated(0.01 * (X - 5) ** 3, 1),
        ),
        (
            Covariance(SMOOTH) + 0.1 + Uncertainty(SIGMA, correlation=0.3),
            SMOOTH + 0.01 * np.eye(12) + correlated(SIGMA, 0.3),
        ),
    ],
)
def test_sources_add_up_to_their_covariance(form, yerr, covariance):
    values, matrix, chi2 = generalised_least_squares(DESIGN, Y, covariance)
    result = tw.fit(tw.LeastSquares(form(line), X, Y, yerr), START)
    assert values_of(result) == pytest.approx(values, rel=1e-8)
    assert result.covariance == pytest.approx(matrix, rel=1e-7)
    assert (result.chi2, result.ndf) == (pytest.approx(chi2), 10)


def test_without_uncertainties_the_scatter_is_estimated():
    expected = stats.linregress(X, Y)
    result = tw.fit(tw.LeastSquares(line, X, Y))
    assert_fit(
        result,
        [expected.intercept, expected.slope],
        [expected.intercept_stderr, expected.stderr],
        1e-9,
        1e-9,
    )
    assert result.chi2 == pytest.approx(np.sum((Y - line(X, *values_of(result))) ** 2))
    assert (result.pvalue, kinds_of(result)) == (None, {"scale-estimated"})


def test_two_points_say_nothing_of_their_scatter():
    with pytest.warns(tw.FitWarning, match="Give yerr"):
        result = tw.fit(tw.LeastSquares(line, [1, 2], [3, 5]))
    assert values_of(result) == pytest.approx([1, 2])
    assert np.isinf(errors_of(result)).all()


def test_given_uncertainties_are_never_rescaled():
    small, large = (tw.fit(tw.LeastSquares(line, X, Y, size)) for size in (0.02, 2.0))
    assert errors_of(large) == pytest.approx(100 * errors_of(small))
    assert "poor-fit" in kinds_of(small)
    assert "too-good" in kinds_of(large)


@both_ways
def test_a_common_relative_error_does_not_pull_the_average_down(form, speed):
    yerr = Uncertainty([0.16, 0.17]) + Uncertainty(0.1, relative=True, correlation=1)
    result = tw.fit(
        tw.LeastSquares(form(lambda x, mean: mean), [0, 1], [8.0, 8.5], yerr), {"mean": 1}
    )
    assert (result.values["mean"], result.errors["mean"]) == pytest.approx(
        (8.2349, 0.8317), abs=5e-5
    )


@both_ways
@pytest.mark.parametrize("correlation", [0, 0.5, 1])
@pytest.mark.parametrize("dense", [False, True])
def test_relative_errors_follow_the_prediction(form, correlation, dense):
    fixed = SMOOTH if dense else 0.01 * np.eye(12)
    values = np.array([2, 0.7])
    for _ in range(30):
        values, matrix, chi2 = generalised_least_squares(
            DESIGN, Y, fixed + correlated(0.05 * DESIGN @ values, correlation)
        )
    yerr = (Covariance(SMOOTH) if dense else 0.1) + Uncertainty(0.05, True, correlation)
    result = tw.fit(tw.LeastSquares(form(line), X, Y, yerr), {"a": 0, "b": 0})
    assert_fit(result, values, np.sqrt(np.diag(matrix)))
    assert result.chi2 == pytest.approx(chi2, rel=1e-5)


@both_ways
def test_the_slope_ignores_an_origin_taken_from_x(form):
    moved = tw.fit(tw.LeastSquares(form(lambda x, a, b: a + b * (x - x[0])), X, Y, 0.1, 0.3), START)
    plain = tw.fit(tw.LeastSquares(line, X - X[0], Y, 0.1, 0.3), START)
    assert_same_fit(moved, plain)


def test_a_calibration_error_on_a_million_points_needs_no_matrix():
    x = np.linspace(0, 1, 1_000_000)
    y = noisy(line, x, (2, 3), 0.1)
    tracemalloc.start()
    result = tw.fit(
        tw.LeastSquares(line, x, y, 0.1 + Uncertainty(0.02, relative=True, correlation=1))
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    plain = tw.fit(tw.LeastSquares(line, x, y, 0.1))
    assert_fit(result, values_of(plain), np.hypot(errors_of(plain), 0.02 * values_of(plain)))
    assert peak < 2 * (x.nbytes + y.nbytes)


@both_ways
def test_complex_data_are_fitted_on_both_parts(form):
    def response(w, gain, tau):
        return gain / (1 + 1j * w * tau)

    def stacked(w, *p):
        return np.concatenate([response(w, *p).real, response(w, *p).imag])

    parts = noisy(stacked, X, (5, 0.3), 0.05)
    values, covariance = curve = optimize.curve_fit(
        stacked, X, parts, (4, 1), 0.05, True, xtol=1e-14, ftol=1e-14
    )
    result = tw.fit(tw.LeastSquares(form(response), X, parts[:12] + 1j * parts[12:], 0.05), (4, 1))
    assert_fit(result, values, np.sqrt(np.diag(covariance)))
    assert result.ndf == 22
    assert result.predict(2.0)[0] == pytest.approx(response(2.0, *curve[0]))


@both_ways
@pytest.mark.parametrize("loss", ["huber", "soft-l1", "cauchy"])
def test_robust_losses_are_scipys(form, loss):
    y = DECAY_Y + 3 * (np.arange(20) == 7)
    expected = optimize.least_squares(
        lambda p: (y - decay(DECAY_T, *p)) / 0.1,
        [5, 2, 0.5],
        loss=loss.replace("-", "_"),
        xtol=1e-15,
        ftol=1e-15,
        gtol=1e-12,
    )
    result = tw.fit(tw.LeastSquares(form(decay), DECAY_T, y, 0.1, loss=loss), DECAY_START)
    assert values_of(result) == pytest.approx(expected.x, rel=1e-5)
    assert (result.minimum, result.pvalue) == (pytest.approx(2 * expected.cost), None)


@pytest.mark.parametrize("loss", ["huber", "soft-l1", "cauchy"])
@pytest.mark.parametrize("yerr", [1e-3, None])
def test_robust_errors_cover_the_truth(loss, yerr):
    generator, x = np.random.default_rng(2), np.linspace(-1, 1, 80)
    noise = generator.normal(size=(400, 80)) * np.where(generator.random((400, 80)) < 0.1, 20, 1)
    cost = tw.LeastSquares(line, x, line(x, 2, 1) + 1e-3 * noise, yerr, loss=loss)
    fits = tw.fit_each(cost, [2, 1])
    pulls = [
        (fits.values[name] - true) / fits.errors[name]
        for name, true in zip("ab", (2, 1), strict=True)
    ]
    assert np.std(pulls) == pytest.approx(1, abs=0.08)
    assert fits.errors["a"][-1] < 0.4 * 1e-3 * 6.4 / np.sqrt(80)  # that of least squares


def test_robust_errors_have_huber_s_correction_for_small_samples():
    x = np.arange(10.0)
    y = 1 + 2 * x + np.random.default_rng(3).normal(0, 1.5, 10)
    result = tw.fit(tw.LeastSquares(line, x, y, 1.0, loss="huber"))
    residuals = y - line(x, *values_of(result))
    inside = np.mean(abs(residuals) <= 1)
    correction = 1 + 2 / 10 * (1 - inside) / inside  # Robust Statistics, section 7.6
    variance = correction**2 * np.sum(np.clip(residuals, -1, 1) ** 2) / 8 / inside**2
    design = np.array([np.ones(10), x])
    assert correction > 1.05
    assert result.covariance == pytest.approx(variance * np.linalg.inv(design @ design.T), rel=1e-6)


@pytest.mark.parametrize(("loss", "size", "sets"), [("huber", 5, 6), ("arctan", 8, 4)])
def test_small_sets_with_a_robust_loss_and_their_own_scatters_cover(loss, size, sets):
    random, x, covered = np.random.default_rng(4), np.arange(1.0 * size), []
    start = {"b": 2} | {f"a{j}": 1 for j in range(sets)}
    for _ in range(60):
        y = random.normal(1 + 2 * x, 0.1, (sets, size))
        y[0, random.integers(size)] += 3
        cost = sum(tw.LeastSquares(f"a{j} + b*x", x, y[j], loss=loss) for j in range(sets))
        result = tw.fit(cost, start)
        covered.append(abs(result.values["b"] - 2) / result.errors["b"])
    assert np.mean(np.array(covered) < 2) > 0.88
    assert np.median(covered) > 0.4  # it is 0.67 for normal pulls


def test_parts_without_uncertainties_each_find_their_own_scatter():
    def joint(unit):
        other = tw.LeastSquares(
            lambda x, c, b: unit * (c + b * x), X, unit * noisy(line, X, (0, 0.7), 0.05, 2)
        )
        return tw.fit(tw.LeastSquares(line, X, Y) + other)

    assert_same_fit(joint(1e6), joint(1.0))
    assert joint(1.0).errors["b"] < 0.5 * tw.fit(tw.LeastSquares(line, X, Y)).errors["b"]


def test_a_prior_meets_data_without_uncertainties_on_the_right_scale():
    alone = tw.fit(tw.LeastSquares(line, X, 1e-6 * Y))
    value, error = alone.values["b"], alone.errors["b"]
    result = tw.fit(tw.LeastSquares(line, X, 1e-6 * Y) + tw.Prior(b=(value, error)))
    assert result.errors["b"] == pytest.approx(error / np.sqrt(2))


@pytest.mark.parametrize(
    ("yerr", "message"),
    [
        (0, "yerr is 0. An uncertainty must be positive"),
        (-0.1, "yerr is -0.1"),
        ([1, 1, 1, 0, 1], r"yerr\[3\] is 0"),
        ([1, np.inf, 1, 1, 1], r"yerr\[1\] is inf"),
        (np.nan, "yerr is nan"),
        ([1, 1], "yerr has 2 values but there are 5"),
        (np.eye(5), r"tw.Covariance\(yerr\)"),
        (Covariance(np.eye(4)), "for 4 points, but there are 5"),
        (Covariance(np.ones((5, 5))), "not positive definite"),
        (
            Covariance(np.eye(5) + 0.7 * (np.eye(5, k=1) + np.eye(5, k=-1))),
            "not positive definite: its first 4 rows",
        ),
        (Uncertainty(0.1, correlation=1), "Add an independent one"),
        (Uncertainty(0.1, correlation=-0.5), "at least -0.25"),
        (Uncertainty([1, 0, 1, 1, 1]) + Uncertainty([0, 0, 1, 1, 1]), "point 1 adds up to 0"),
    ],
)
def test_bad_uncertainties(yerr, message):
    with pytest.raises(tw.InputError, match=message):
        five_points(yerr)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Uncertainty(1, correlation=50), "between -1 and 1"),
        (
            lambda: Covariance(np.triu(np.ones((3, 3)))),
            r"not symmetric: \[0, 1\] is 1 but \[1, 0\] is 0",
        ),
        (lambda: Covariance([1, 2]), "square matrix"),
        (lambda: Covariance(np.diag([1, np.nan])), r"covariance\[1, 1\] is nan"),
        (lambda: Covariance(np.broadcast_to(1.0, (20_000, 20_000))), "the limit is 10,000"),
        (lambda: tw.LeastSquares(line, X, Y, loss="hubber"), "Did you mean 'huber'"),
        (
            lambda: tw.LeastSquares(line, X, Y, Covariance(SMOOTH), loss="huber"),
            "must be independent",
        ),
        (lambda: tw.LeastSquares(line, (X, X), Y, 1, 1), "one variable"),
    ],
)
def test_bad_sources(make, message):
    with pytest.raises(tw.InputError, match=message):
        make()
