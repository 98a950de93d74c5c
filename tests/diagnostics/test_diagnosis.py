import numpy as np
import pytest
from cases import (
    DECAY_T,
    DECAY_Y,
    bell,
    both_ways,
    decay,
    errors_of,
    kinds_of,
    line,
    noisy,
    peak_on_slope,
)

import talweg as tw

X = np.arange(1.0, 41)
Y = noisy(line, X, (2, 0.7), 0.2)


def note_of(result, kind):
    (note,) = (note for note in result.notes if note.kind == kind)
    return note


@both_ways
@pytest.mark.parametrize(
    ("model", "combination"),
    [
        (lambda x, c, a, b: c + a * b * x, "a*b"),
        (lambda x, c, a, b: c + a / b**2 * x, "a/b^2"),
        (lambda x, c, a, b: c + (a - 2 * b) * x, "a - 2*b"),
    ],
)
@pytest.mark.parametrize("yerr", [0.2, None])
def test_a_degenerate_pair_is_named_and_leaves_the_rest_right(form, model, combination, yerr):
    plain = tw.fit(tw.LeastSquares(line, X, Y, yerr))
    with pytest.warns(tw.FitWarning, match="cannot tell a and b apart"):
        result = tw.fit(tw.LeastSquares(form(model), X, Y, yerr), [1, 1, 2])
    note = note_of(result, "undetermined")
    assert note.parameters == ("a", "b")
    assert f"only {combination} = {plain.values['b']:.6g}" in note.message
    assert errors_of(result) == pytest.approx([plain.errors["a"], np.inf, np.inf])
    assert result.ndf == plain.ndf
    assert result.propagate(combination) == pytest.approx((plain.values["b"], plain.errors["b"]))
    assert result.predict(50) == pytest.approx(plain.predict(50))
    assert result.interval("c") == pytest.approx(plain.interval("a"), rel=1e-5)


@both_ways
def test_an_amplitude_and_a_delay_of_an_exponential(form):
    cost = tw.LeastSquares(
        form(lambda t, a, t0, tau, c: decay(t - t0, a, tau, c)), DECAY_T, DECAY_Y, 0.1
    )
    with pytest.warns(tw.FitWarning, match="a and t0"):
        result = tw.fit(cost, [4, 0.3, 1.5, 0])
    assert errors_of(result)[2:] == pytest.approx(
        errors_of(tw.fit(tw.LeastSquares(decay, DECAY_T, DECAY_Y, 0.1), [4, 1.5, 0]))[1:], rel=1e-5
    )


@both_ways
def test_an_unused_parameter(form):
    with pytest.warns(tw.FitWarning, match="spare has no effect"):
        result = tw.fit(
            tw.LeastSquares(form(lambda x, a, b, spare: a + b * x), X, Y, 0.2), [1, 1, 1]
        )
    assert result.interval("spare") == (-np.inf, np.inf)
    assert result.errors["b"] == pytest.approx(0.2 / np.sqrt(40 * X.var()))


@both_ways
def test_degeneracy_in_a_likelihood_and_in_a_custom_cost(form):
    events = np.random.default_rng(1).normal(size=200)
    with pytest.warns(tw.FitWarning, match=r"only a\*b"):
        result = tw.fit(
            tw.Unbinned(form(lambda x, mu, a, b: bell(x, mu, a * b)), events, (-9, 9)), [0, 1, 2]
        )
    assert errors_of(result) == pytest.approx([events.std() / 200**0.5, np.inf, np.inf], rel=1e-5)
    function = form(lambda x, a, b, c: (a * b - 3) ** 2 + 4 * c**2 + 1)
    with pytest.warns(tw.FitWarning, match=r"only a\*b"):
        result = tw.fit(tw.Custom(lambda a, b, c: function(0.0, a, b, c), "chi2"), [1, 1, 1])
    assert errors_of(result) == pytest.approx([np.inf, np.inf, 0.5], rel=1e-5)


def test_two_equal_shapes():
    with pytest.warns(tw.FitWarning, match=r"only n1 \+ n2 = 200"):
        tw.fit(
            tw.Unbinned(
                {"n1": tw.shapes.uniform, "n2": tw.shapes.uniform}, peak_on_slope(0, 200), (0, 2)
            )
        )


@both_ways
def test_a_minimum_on_a_kink(form):
    def hinge(x, base, slope, knee):
        return base + slope * np.maximum(x - knee, 0)

    for seed in range(12):
        y = noisy(hinge, X, (1, 0.3, 20), 0.3, seed)
        result = tw.fit(tw.LeastSquares(form(hinge), X, y, 0.3), [0, 0.2, 18.5])
        knees = result.values["knee"] + np.linspace(-0.05, 0.05, 21)
        lowest = min(
            np.linalg.lstsq(np.column_stack([X**0, np.maximum(X - knee, 0)]), y)[1][0]
            for knee in knees
        )
        assert result.chi2 <= lowest / 0.09 + 1e-4


def test_residuals_that_run_in_a_pattern():
    for yerr in (0.3, None):
        order = np.random.default_rng(1).permutation(40)
        bent = tw.fit(tw.LeastSquares(line, X[order], (Y + 0.003 * (X - 20) ** 2)[order], yerr))
        assert "pattern" in kinds_of(bent)
        assert "pattern" not in kinds_of(tw.fit(tw.LeastSquares(line, X, Y, yerr)))


@pytest.mark.parametrize("yerr", [0.2, None])
@pytest.mark.parametrize("row", [0, 17])
def test_a_single_outlier_is_named(yerr, row):
    result = tw.fit(tw.LeastSquares(line, X, Y + 5 * (np.arange(40) == row), yerr))
    assert f"Point {row} (x = {row + 1}" in note_of(result, "outlier").message
    assert "pattern" not in kinds_of(result)


def test_clean_fits_are_rarely_flagged():
    flagged = [
        bool(
            {"pattern", "outlier"}
            & kinds_of(
                tw.fit(
                    tw.LeastSquares(
                        line, X[:count], noisy(line, X[:count], (2, 0.7), 0.2, seed), yerr
                    )
                )
            )
        )
        for seed in range(100)
        for count in (4, 12, 40)
        for yerr in (0.2, None)
    ]
    assert np.mean(flagged) < 0.015


def test_strong_correlation_comes_with_the_shift_that_removes_it():
    note = note_of(tw.fit(tw.LeastSquares(line, X + 2000, Y, 0.2)), "strong-correlation")
    assert note.parameters == ("a", "b")
    assert "x - 2020" in note.message
    assert "strong-correlation" not in kinds_of(tw.fit(tw.LeastSquares(line, X - 20, Y, 0.2)))


def test_a_shift_is_offered_only_where_it_helps():
    x = np.linspace(0, 1, 30)
    result = tw.fit(
        tw.LeastSquares("a*x/(b + x)", x, noisy(lambda x: 9 * x / (8 + x), x, (), 0.002), 0.002),
        [9, 8],
    )
    assert "x -" not in note_of(result, "strong-correlation").message


def test_a_moderate_correlation_is_noted_with_the_name_of_its_variable():
    result = tw.fit(tw.LeastSquares("a + b*day", {"day": X + 25}, Y, 0.2))
    assert 0.95 < -result.correlation[0, 1] < 0.98
    assert "With day - 45.5 in place of day" in note_of(result, "strong-correlation").message


def test_an_outlier_does_not_hide_a_pattern():
    y = Y + 0.003 * (X - 20) ** 2 + 8 * (X == 10)
    assert {"outlier", "pattern"} <= kinds_of(tw.fit(tw.LeastSquares(line, X, y, 0.2)))


def test_a_bend_shows_in_ten_points():
    x = X[:10]
    assert "pattern" in kinds_of(tw.fit(tw.LeastSquares(line, x, Y[:10] + x**2)))


def test_an_outlier_is_named_in_a_sum_in_a_histogram_and_in_complex_data():
    spike = 3.0 * (X == 10)
    both = tw.LeastSquares(line, X, Y, 0.2) + tw.LeastSquares(line, X, Y + spike, 0.2)
    assert "of data set 2 lies" in note_of(tw.fit(both), "outlier").message

    events = np.append(np.random.default_rng(1).normal(size=5000), np.full(120, 1.6))
    histogram = tw.Binned(tw.shapes.gauss, np.histogram(events, 32, (-4, 4)))
    assert "Bin 22 (1.5 to 1.75" in note_of(tw.fit(histogram), "outlier").message

    y = Y + 1j * (noisy(line, X, (0, 0.7), 0.2, seed=2) + spike)
    result = tw.fit(tw.LeastSquares(lambda x, a, b: a + (1 + 1j) * b * x, X, y, 0.2))
    assert "imaginary part of point 9" in note_of(result, "outlier").message


@pytest.mark.parametrize(("yerr", "kind"), [(0.1, "poor-fit"), (0.4, "too-good")])
def test_a_chi2_that_is_far_too_large_or_too_small(yerr, kind):
    result = tw.fit(tw.LeastSquares(line, X, Y, yerr))
    assert f"{(result.chi2 / 38) ** 0.5:.2g} times" in note_of(result, kind).message


def test_sparse_counts_still_show_a_model_that_is_plainly_wrong():
    random, flagged = np.random.default_rng(1), []
    for height in np.geomspace(0.5, 300, 60):
        counts = random.poisson(height * np.exp(-X / 5))
        result = tw.fit(tw.Counts("a*exp(-x/tau)", X, counts), [height, 5])
        flagged.append(bool({"poor-fit", "outlier", "pattern"} & kinds_of(result)))
    assert sum(flagged) <= 1
    wrong = tw.fit(tw.Counts("a*exp(-(x/tau)^2)", X, counts), [300, 5])
    assert wrong.pvalue is None
    assert {"poor-fit", "sparse-bins"} <= kinds_of(wrong)


def test_a_degenerate_sum_with_one_term_at_zero():
    cost = tw.LeastSquares("(a + b)*x", X, Y, 0.2)
    with pytest.warns(tw.FitWarning, match=rf"only a \+ b = {X @ Y / (X @ X):.6g}"):
        tw.fit(cost, bounds={"a": (0, 1), "b": (0, 1)})


def test_a_polynomial_that_rounding_makes_degenerate_still_follows_the_data():
    years = np.arange(1990.0, 2020)
    y = 0.1 * (years - 1970) + np.random.default_rng(0).normal(0, 0.1, 30)
    with pytest.warns(tw.FitWarning, match="subtract its mean from x"):
        result = tw.fit(tw.LeastSquares(tw.shapes.polynomial(6), years, y, 0.1))
    centred = np.polynomial.Polynomial.fit(years, y, 5)(years)
    assert result.chi2 == pytest.approx(np.sum((centred - y) ** 2) / 0.01, rel=0.01)


def test_a_negative_yield_that_makes_the_density_negative_warns():
    events = np.r_[np.linspace(0, 7.7, 500), np.linspace(7.84, 10, 140), 7.75]
    cost = tw.Unbinned({"s": tw.shapes.gauss, "b": tw.shapes.uniform}, events, (0, 10))
    with pytest.warns(tw.FitWarning, match="density is negative near x = 7.77"):
        tw.fit(cost, {"k": 1}, tied={"s": "0.8*k"}, fixed={"mu": 7.77, "sigma": 0.01})


def test_slips_are_named():
    with pytest.warns(tw.FitWarning, match="does not use x"):
        tw.fit(tw.LeastSquares("a*t", X, Y, 0.1), [1, 1])
    with pytest.raises(tw.InputError, match="relative uncertainty is 0"):
        tw.fit(tw.LeastSquares("a*x", [0, 1, 2], [0.1, 1, 2], tw.Uncertainty(0.1, relative=True)))
    with pytest.raises(IndexError, match="one number for each of: p"):
        tw.fit(tw.LeastSquares(lambda x, p: p[0] * x, X, Y, 0.1))
    with pytest.raises(tw.InputError, match="names no parameter"):
        tw.LeastSquares(lambda x, **p: p["a"] * x, X, Y, 0.1)
    assert np.isnan(tw.fit(tw.LeastSquares("a*x", X, X, 0.1)).propagate("sqrt(-a)")).all()


@both_ways
@pytest.mark.parametrize(
    ("model", "claim"),
    [
        (lambda x, p, q, r: 2 + (p / q - r) * x, None),
        (lambda x, p, q, r: 2 + (p + q * r) * x, None),
        (lambda x, p, q, r: 2 + p * (q + r) * x, None),
        (lambda x, p, q, r: 2 + p * q / r**2 * x, "p*q/r^2"),
        (lambda x, p, q, r: 2 + (p + q - 3 * r) * x, "p + q - 3*r"),
    ],
)
def test_a_combination_of_three_is_stated_only_if_it_is_the_one(form, model, claim):
    with pytest.warns(tw.FitWarning, match="cannot tell p, q and r apart.*Fix 2 of them"):
        result = tw.fit(tw.LeastSquares(form(model), X, Y, 0.2), [2, 1.5, 0.8])
    message = note_of(result, "undetermined").message
    assert f"only {claim} = {X @ (Y - 2) / (X @ X):.6g}" in message if claim else "=" not in message


def test_a_stationary_parameter_is_not_said_to_have_no_effect():
    cost = tw.Custom(lambda a, b: (a - 1) ** 2 + b**4, "chi2")
    with pytest.warns(tw.FitWarning, match="no slope in b"):
        result = tw.fit(cost, {"a": 0, "b": 0})
    assert result.interval("b") == pytest.approx((-1, 1), rel=1e-4)


@pytest.mark.parametrize("bounds", [(0, None), (0, 40), (None, None), (-1e-3, None)])
def test_counts_that_equal_their_background_raise_no_alarm(bounds):
    cost = tw.Counts("4*s + 36*(1 + 0.25*k) + 0*x", [0], [36]) + tw.Prior(k=(0, 1))
    result = tw.fit(cost, {"s": 2, "k": 0}, bounds={"s": bounds})
    assert result.errors["s"] == pytest.approx(np.hypot(6, 9) / 4, rel=1e-4)
    assert "undetermined" not in kinds_of(result)
    if bounds[0] == 0:
        assert (result.values["s"], "at-bound" in kinds_of(result)) == (0, True)


@pytest.mark.parametrize("seed", range(4))
def test_no_combination_is_named_unless_the_cost_depends_on_it_alone(seed):
    x = np.linspace(0, 4, 30)
    y = np.random.default_rng(seed).normal(2.37 * x, 0.05)
    with pytest.warns(tw.FitWarning, match="cannot tell") as caught:
        tw.fit(tw.LeastSquares("(a*b + c*d)*x", x, y, 0.05))
    assert not any("determine only" in str(each.message) for each in caught)


def test_a_large_fit_names_the_profiles_that_its_report_leaves_out(monkeypatch):
    cost = tw.LeastSquares(decay, DECAY_T, noisy(decay, DECAY_T, (5, 2, 0.5), 0.6), 0.6)
    shown = tw.fit(cost, [5, 2, 0.5]).summary.intervals
    monkeypatch.setattr("talweg.diagnostics.summary._MOST_WORK", 10)
    summary = tw.fit(cost, [5, 2, 0.5]).summary
    assert shown
    assert not summary.intervals
    assert set(shown) <= set(note_of(summary, "no-interval").parameters)
