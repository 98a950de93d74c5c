import numpy as np
import pytest
import statsmodels.api as sm
from scipy import special, stats

import talweg as tw

LOGISTIC = "1/(1 + exp(-a - b*x))"
X = np.linspace(-3, 3, 15)


def drawn(total, seed=0, shape=None):
    return np.random.default_rng(seed).binomial(total, special.expit(0.3 + 1.2 * X), shape)


@pytest.mark.parametrize("total", [np.arange(20, 35), np.ones(15, int)], ids=["groups", "single"])
def test_logistic_regression_is_that_of_statsmodels(total):
    passed = drawn(total)
    result = tw.fit(tw.Binomial(LOGISTIC, X, passed, total))
    outcomes = np.column_stack([passed, total - passed])
    known = sm.GLM(outcomes, sm.add_constant(X), sm.families.Binomial()).fit(tol=1e-12)
    assert [*result.values.values()] == pytest.approx(known.params, rel=1e-6)
    assert result.covariance == pytest.approx(known.cov_params(), rel=1e-5)
    assert result.minimum == pytest.approx(known.deviance)
    assert result.pulls == pytest.approx(known.resid_deviance, abs=1e-5)
    assert result.r_squared == pytest.approx(1 - known.deviance / known.null_deviance)
    assert (result.chi2 is None) == (total.max() == 1)


def test_the_p_value_of_ample_counts():
    result = tw.fit(tw.Binomial(LOGISTIC, X, drawn(5000), 5000))
    assert result.pvalue == pytest.approx(stats.chi2.sf(result.chi2, 13), abs=0.002)


@pytest.mark.parametrize(("passed", "ends"), [(0, (0, 0.02469)), (20, (0.97531, 1))])
def test_none_or_all_pass(passed, ends):
    result = tw.fit(tw.Binomial("p", [0], [passed], 20), bounds={"p": (0, 1)})
    assert result.values["p"] == passed / 20
    assert result.interval("p") == pytest.approx(ends, abs=1e-5)  # 1 - exp(-1 / 40)


@pytest.mark.parametrize(("passed", "total"), [(0, 20), (0, 1000), (3, 10), (45, 50)])
def test_the_limit_is_that_of_clopper_and_pearson(passed, total):
    result = tw.fit(tw.Binomial("p", [0], [passed], total), bounds={"p": (0, 1)})
    known = stats.beta.ppf(0.95, passed + 1, total - passed)
    assert result.upper_limit("p") == pytest.approx(known, rel=2e-3)


def test_a_plateau_at_1_needs_no_bound():
    passed = np.where(X > 0, 50, np.rint(50 * special.expit(4 * (X + 1))))
    result = tw.fit(tw.Binomial("top/(1 + exp(-(x - m)/w))", X, passed, 50))
    assert result.values["top"] == pytest.approx(1, abs=1e-3)
    assert result.values["m"] == pytest.approx(-1, abs=0.03)


def test_masked_points_and_those_without_trials_are_left_out():
    total, kept = np.where(np.arange(15) == 3, 0, 30), ~np.isin(range(15), [3, 7])
    passed = np.ma.masked_where(np.arange(15) == 7, drawn(total))
    result = tw.fit(tw.Binomial(LOGISTIC, X, passed, total))
    known = tw.fit(tw.Binomial(LOGISTIC, X[kept], passed.data[kept], 30))
    assert dict(result.values) == pytest.approx(dict(known.values))


def test_toys_the_bootstrap_and_many_data_sets():
    passed = drawn(30, shape=(3, 15))
    result = tw.fit(tw.Binomial(LOGISTIC, X, passed[2], 30))
    for repeated in result.toys(150, seed=1), result.bootstrap(150, seed=1):
        assert np.std(repeated.values["b"]) == pytest.approx(result.errors["b"], rel=0.25)
    each = tw.fit_each(tw.Binomial(LOGISTIC, X, passed, 30))
    assert each.values["b"][2] == pytest.approx(result.values["b"])


@pytest.mark.parametrize(
    ("passed", "total", "message"),
    [
        ([1, 6, 2], 5, r"passed\[1\] is 6\. That is more than its total"),
        ([1, 0.5, 2], 5, r"passed\[1\] is 0.5\. Give whole numbers"),
        ([1, 1, 2], [5, -5, 5], r"total\[1\] is -5"),
        ([1, 1, 2], [5, np.nan, 5], r"total\[1\] is nan"),
        ([1, 1, 2], [5, 5], "Give one total"),
        ([0, 0, 0], 0, "Every total is 0"),
    ],
)
def test_bad_input(passed, total, message):
    with pytest.raises(tw.InputError, match=message):
        tw.Binomial("p", [0, 1, 2], passed, total)
