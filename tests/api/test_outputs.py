"""Models whose output has another shape than x. All data are simulated."""

import numpy as np
import pytest
from scipy.integrate import odeint
from scipy.optimize import curve_fit

import talweg as tw
from talweg.present.plot_data import panels

T = np.linspace(0, 5, 40)


def species(t, a, tau):
    return np.array([a * np.exp(-t / tau), a * (1 - np.exp(-t / tau))])


def integrated(t, a, tau):
    """It starts at the first time that it is given."""
    return odeint(lambda y, _: [-y[0] / tau, y[0] / tau], [a, 0], t, rtol=1e-11, atol=1e-12).T


Y = np.random.default_rng(0).normal(species(T, 3, 2), 0.1)
FORMS = {
    "rows": lambda y: y,
    "columns": np.transpose,
    "joined": np.ravel,
    "interleaved": lambda y: y.T.ravel(),
}


@pytest.mark.parametrize("function", [species, integrated])
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("yerr", [0.1, None])
def test_values_errors_and_predictions_are_those_of_the_flat_fit(function, form, yerr):
    cost = tw.LeastSquares(lambda t, a, tau: form(function(t, a, tau)), T, form(Y), yerr)
    result = tw.fit(cost, [1, 1])
    options = {"sigma": np.full(80, yerr), "absolute_sigma": True} if yerr else {}
    (a, tau), covariance = curve_fit(
        lambda t, *p: species(t, *p).ravel(), T, Y.ravel(), [1, 1], **options
    )
    assert [*result.values.values()] == pytest.approx([a, tau], rel=1e-5)
    np.testing.assert_allclose(result.covariance, covariance, rtol=1e-3)
    later = np.array([4.0, 1.0, 7.0])
    by_tau = a * later / tau**2 * np.exp(-later / tau) * [[1], [-1]]
    slopes = np.array([species(later, 1, tau), by_tau])
    band = np.sqrt(np.einsum("i...,ij,j...->...", slopes, covariance, slopes))
    values, errors = result.predict(later)
    np.testing.assert_allclose(values, form(species(later, a, tau)), rtol=1e-5)
    np.testing.assert_allclose(errors, form(band), rtol=1e-3)


def test_each_output_has_a_panel_with_its_own_unmasked_points():
    y = np.ma.masked_greater(Y, 2.5)
    result = tw.fit(tw.LeastSquares(species, T, y, 0.1))
    assert result.ndf == y.count() - 2
    first, second = panels(result.estimate, None, False)
    np.testing.assert_array_equal(second.x, T[~y.mask[1]])
    np.testing.assert_array_equal(first.y, y[0].compressed())
    assert second.line.y == pytest.approx(species(second.line.x, *result.values.values())[1])


def test_each_output_may_have_its_own_uncertainty():
    result = tw.fit(tw.LeastSquares(species, T, Y, [[0.1], [0.2]]), [1, 1])
    pulls = (Y - species(T, *result.values.values())) / [[0.1], [0.2]]
    assert result.chi2 == pytest.approx(np.sum(pulls**2))


def test_an_outlier_is_named_by_its_index():
    y = Y.copy()
    y[1, 7] += 3
    assert "(index 1, 7, y =" in str(tw.fit(tw.LeastSquares(species, T, y, 0.1), [1, 1]))


def test_counts_between_edges():
    def between(edges, n, tau):
        if tau <= 0:
            raise ValueError("tau must be positive")
        return -n * np.diff(np.exp(-edges / tau))

    counts = np.random.default_rng(1).poisson(between(T, 500, 0.3))
    result = tw.fit(tw.Counts(between, T, counts), [100, 5])
    assert result.predict(T)[0].sum() == pytest.approx(counts.sum(), rel=1e-4)
    assert result.values["tau"] == pytest.approx(0.3, abs=3 * result.errors["tau"])


def test_toys_and_the_bootstrap_scatter_as_the_errors_say():
    result = tw.fit(tw.LeastSquares(species, T, Y, 0.1), [1, 1])
    for study in result.toys(150, seed=1), result.bootstrap(150, seed=1):
        assert study.values["tau"].std() == pytest.approx(result.errors["tau"], rel=0.25)


def test_a_model_that_holds_the_times_is_known_there_alone():
    result = tw.fit(tw.LeastSquares(lambda t, a, tau: species(T, a, tau), T, Y, 0.1), [1, 1])
    assert result.predict(T)[0] == pytest.approx(species(T, *result.values.values()))
    assert len(panels(result.estimate, None, False)) == 2
    with pytest.raises(tw.InputError, match="fitted points only"):
        result.predict([0.3, 0.4])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: tw.fit(tw.LeastSquares(species, T, Y.T)), r"\(2, 40\).*\(40, 2\). Transpose"),
        (lambda: tw.fit(tw.LeastSquares(lambda t, a: a * t, T, Y)), "tw.fit_each"),
        (lambda: tw.LeastSquares("a*x", T, Y[0, 1:]), "x has 40 values but y has 39"),
        (lambda: tw.LeastSquares(species, T, Y.T, 0.1, 0.1), "xerr needs an x for each y"),
        (lambda: tw.fit_each(tw.LeastSquares(species, T, Y[:, 1:])), "y has 2 x 39"),
    ],
)
def test_shapes_that_do_not_match(call, words):
    with pytest.raises(tw.InputError, match=words):
        call()


def test_a_mask_on_the_uncertainty_of_a_time_hides_all_its_outputs():
    y = np.where(T > 3, 0, species(T, 3, 2))
    result = tw.fit(tw.LeastSquares(species, T, y, np.ma.array(0.05 + 0 * T, mask=T > 3)), [1, 1])
    assert [*result.values.values()] == pytest.approx([3, 2])
    assert result.ndf == 2 * np.sum(T <= 3) - 2
