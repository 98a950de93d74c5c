"""Residuals, R², information criteria, bands and inverse prediction, on simulated data."""

import numpy as np
import pytest
import statsmodels.api as sm
from interpreting import interpreted  # noqa: F401
from scipy import stats

import talweg as tw

RANDOM = np.random.default_rng(16)
X = np.linspace(1, 10, 12)
SIGMA = 0.2 + 0.05 * X
Y = 1 + 0.5 * X + SIGMA * RANDOM.normal(size=12)
DESIGN = sm.add_constant(X)
COUNTS = RANDOM.poisson(40 * np.exp(-X / 4))


def fitted(model="a + b*x", *errors, **options):
    return tw.fit(tw.LeastSquares(model, X, Y, *errors), **options)


def test_a_line_without_errors_agrees_with_statsmodels():
    result, peer = fitted(), sm.OLS(Y, DESIGN).fit()
    assert result.residuals == pytest.approx(peer.resid)
    assert result.pulls == pytest.approx(peer.resid_pearson)
    assert result.r_squared == pytest.approx(peer.rsquared)
    assert result.aic == pytest.approx(peer.aic + 2)  # the scatter counts here
    assert result.bic == pytest.approx(peer.bic + np.log(12))
    new = np.array([0.0, 4.0, 15.0])
    prediction = peer.get_prediction(sm.add_constant(new))
    for observation in (False, True):
        expected = prediction.conf_int(obs=observation, alpha=0.05).T
        assert np.array(result.band(new, 0.95, observation)) == pytest.approx(expected)


@pytest.mark.parametrize(("model", "design"), [("a + b*x", DESIGN), ("b*x", X)])
def test_r_squared_with_weights_and_correlations(model, design):
    assert fitted(model, SIGMA).r_squared == pytest.approx(
        sm.WLS(Y, design, SIGMA**-2).fit().rsquared
    )
    matrix = np.outer(SIGMA, SIGMA) * 0.5 ** abs(np.subtract.outer(X, X))
    found = fitted(model, tw.Covariance(matrix))
    assert found.r_squared == pytest.approx(sm.GLS(Y, design, matrix).fit().rsquared)
    normal = stats.multivariate_normal(Y - found.residuals, matrix)
    assert found.aic == pytest.approx(2 * len(found.free) - 2 * normal.logpdf(Y))


def test_aic_with_a_common_shift():
    found = fitted("b*x", tw.Uncertainty(SIGMA) + tw.Uncertainty(0.7, correlation=1))
    normal = stats.multivariate_normal(Y - found.residuals, np.diag(SIGMA**2) + 0.49)
    assert found.aic == pytest.approx(2 - 2 * normal.logpdf(Y))


def test_counts_agree_with_a_generalised_linear_model():
    result = tw.fit(tw.Counts("exp(a + b*x)", X, COUNTS), [3, -0.2])
    constant = tw.fit(tw.Counts("exp(a)", X, COUNTS), [3])
    peer = sm.GLM(COUNTS, DESIGN, sm.families.Poisson()).fit()
    null = sm.GLM(COUNTS, np.ones(12), sm.families.Poisson()).fit()
    assert result.residuals == pytest.approx(peer.resid_response, abs=1e-5)
    assert result.pulls == pytest.approx(peer.resid_deviance, abs=1e-5)
    assert result.r_squared == pytest.approx(1 - peer.deviance / peer.null_deviance)
    assert constant.aic - result.aic == pytest.approx(null.aic - peer.aic)
    assert constant.bic - result.bic == pytest.approx(null.bic_llf - peer.bic_llf)
    mean, error = result.predict(2.0)
    draws = RANDOM.poisson(RANDOM.normal(mean, error, 100_000))
    assert result.band(2.0, 0.9, True) == pytest.approx(np.quantile(draws, [0.05, 0.95]), abs=1)


def test_residuals_keep_shape_mask_and_parts():
    masked = np.ma.masked_array(Y, X > 9).reshape(3, 4)
    cost = tw.LeastSquares("a + b*x", X.reshape(3, 4), masked, 0.5) + tw.Prior(a=(1.5, 0.2))
    result = tw.fit(cost)
    (data, prior), (a, b) = result.residuals, result.values.values()
    assert (data.mask == masked.mask).all()
    assert data.compressed() == pytest.approx((Y - a - b * X)[X <= 9])
    assert prior == pytest.approx([1.5 - a])
    assert result.pulls[1] == pytest.approx(prior / 0.2)
    assert sum(np.sum(each**2) for each in result.pulls) == pytest.approx(result.chi2)


def test_histograms_events_and_complex_data():
    events = RANDOM.normal(size=300)
    counts, edges = np.histogram(events, 10, (-3, 3))
    binned = tw.fit(tw.Binned({"n": tw.shapes.gauss}, counts, edges), {"mu": 0, "sigma": 1})
    shares = np.diff(stats.norm.cdf(edges, binned.values["mu"], binned.values["sigma"]))
    assert binned.residuals == pytest.approx(
        counts - counts.sum() * shares / shares.sum(), abs=1e-4
    )
    assert 0.9 < binned.r_squared < 1
    unbinned = tw.fit(tw.Unbinned(tw.shapes.gauss, events, (-9, 9)), {"mu": 0, "sigma": 1})
    assert unbinned.residuals is unbinned.pulls is unbinned.r_squared is None
    likelihood = stats.norm.logpdf(events, events.mean(), events.std()).sum()
    assert unbinned.bic == pytest.approx(2 * np.log(300) - 2 * likelihood)
    with pytest.raises(tw.InputError, match="fits a distribution"):
        unbinned.band(0.0, observation=True)
    waves = tw.fit(tw.LeastSquares(lambda x, a, b: a + 1j * b * x, X, Y + 1j * X, 0.5), [1, 1])
    assert waves.pulls == pytest.approx((Y - Y.mean()) / 0.5, abs=1e-6)


def test_a_new_observation_has_the_errors_of_the_data():
    result = fitted("a + b*x", tw.Uncertainty(0.3) + tw.Uncertainty(0.1, relative=True))
    value, error = result.predict(20.0)
    assert result.band(20.0, observation=True)[1] - value == pytest.approx(
        np.hypot(error, np.hypot(0.3, 0.1 * value))
    )
    uneven = fitted("a + b*x", SIGMA)
    value, error = uneven.predict(X)
    assert uneven.band(X, observation=True)[0] == pytest.approx(value - np.hypot(error, SIGMA))
    with pytest.raises(tw.InputError, match="Give it as yerr"):
        uneven.band(3.0, observation=True)
    assert uneven.band(X[0], observation=True, yerr=2)[1] == pytest.approx(
        value[0] + np.hypot(error[0], 2)
    )


def test_inverse_prediction_is_the_textbook_formula():
    result, peer = fitted(), sm.OLS(Y, DESIGN).fit()
    (a, b), levels = peer.params, np.array([3.0, 0.0, 20.0])
    leverage = 1 / 12 + (levels - Y.mean()) ** 2 / (b**2 * 12 * X.var())
    x, error = result.invert(levels)
    assert x == pytest.approx((levels - a) / b)
    assert error == pytest.approx(np.sqrt(peer.scale * (1 + leverage)) / b)
    assert result.invert(3.0, 0) == pytest.approx((x[0], np.sqrt(peer.scale * leverage[0]) / b))


def test_inverse_prediction_without_one_solution():
    peak = tw.fit(tw.LeastSquares("h*exp(-(x - m)**2/8)", X, np.exp(-((X - 5) ** 2) / 8), 0.01))
    with pytest.raises(tw.InputError, match=r"x = 2.64518, 7.35482. Choose one with within"):
        peak.invert(0.5)
    assert peak.invert(0.5, within=(5, 9))[0] == pytest.approx(5 + np.sqrt(8 * np.log(2)))
    for level in (1.2, 0.0):
        with pytest.raises(tw.InputError, match="never passes"):
            peak.invert(level)
    pole = tw.fit(tw.LeastSquares("a/(x - 5)", X, 1 / (X - 5), 0.01))
    assert pole.invert(0.5)[0] == pytest.approx(7)


def test_rank_orders_models_that_are_not_nested():
    designs = {"a + b*log(x)": sm.add_constant(np.log(X)), "a + b*x": DESIGN, "a": np.ones(12)}
    peers = [sm.OLS(Y, design).fit() for design in designs.values()]
    ranking = tw.rank(*map(fitted, reversed(designs)))
    assert ranking.names == tuple(designs)
    assert ranking.delta_aic == pytest.approx([each.aic - peers[0].aic for each in peers])
    assert ranking.delta_bic == pytest.approx([each.bic - peers[0].bic for each in peers])
    odds = np.exp([-each.aic / 2 for each in peers])
    assert list(ranking.to_pandas()["weight"]) == pytest.approx(odds / odds.sum())
    assert f"{ranking.delta_aic[1]:.2f}" in str(ranking)
    assert tw.rank(flat=fitted("a"), line=ranking.best).names == ("line", "flat")


def test_rank_refuses_other_data_and_robust_fits():
    for other in (
        tw.LeastSquares("a", X[1:], Y[1:]),
        tw.LeastSquares("a", X, Y, SIGMA),
        tw.Counts("a", X, COUNTS),
    ):
        with pytest.raises(tw.InputError, match="different data"):
            tw.rank(fitted(), tw.fit(other))
    with pytest.raises(tw.InputError, match="no likelihood"):
        tw.rank(fitted("a + b*x", SIGMA, None, "huber"))


def test_a_weak_global_fit_has_open_intervals():
    cost = tw.LeastSquares("a*exp(-x/tau)", X, np.outer([1, 2], np.exp(-X / 3)), 3.0)
    assert tw.fit(cost, {"a": 1, "tau": 3}, shared="tau").interval("tau")[1] == np.inf


def test_a_global_fit_is_a_regression_with_indicators():
    y = np.array([Y, Y[::-1] + X])
    labels, shuffled = np.repeat(["u", "v"], 12), RANDOM.permutation(24)
    peer = sm.OLS(y.ravel(), np.c_[labels == "u", labels == "v", np.tile(X, 2)]).fit()
    stacked = tw.fit(tw.LeastSquares("a + b*x", X, y), shared="b")
    long = tw.LeastSquares("a + b*x", np.tile(X, 2)[shuffled], y.ravel()[shuffled])
    table = tw.fit(long, shared="b", by=labels[shuffled])
    assert stacked.residuals == pytest.approx(peer.resid.reshape(2, 12))
    assert table.pulls == pytest.approx(peer.resid_pearson[shuffled])
    assert stacked.aic == pytest.approx(peer.aic + 2)
    assert stacked.r_squared == pytest.approx(1 - peer.ssr / (12 * y.var(axis=1).sum()))
    expected = peer.get_prediction([0, 1, 4]).conf_int(obs=True)[0]
    assert table.band(4.0, 0.95, True, group="v") == pytest.approx(expected)
    assert stacked.invert(4.0)[0] == pytest.approx((4 - peer.params[:2]) / peer.params[2])
    assert stacked.interval("a[1] - a[0]", 0.95) == pytest.approx(
        peer.t_test([-1, 1, 0]).conf_int()[0], 1e-4
    )
    separate = tw.fit(tw.LeastSquares("a + b*x", X, y), shared=[])
    assert sorted(tw.rank(stacked, separate).parameters) == [4, 5]


def test_an_observation_on_a_plateau_has_no_finite_error():
    dose = np.geomspace(0.1, 100, 12)
    result = tw.fit(tw.LeastSquares("top*x/(half + x)", dose, 2 * dose / (3 + dose), 0.05))
    with pytest.warns(tw.FitWarning, match="1.95 is within 2 errors"):
        places, errors = result.invert([1.0, 1.95])
    assert places == pytest.approx([3, 117])
    assert np.isfinite(errors).tolist() == [True, False]
