import numpy as np
import pytest
from scipy import stats

import talweg as tw

RANDOM = np.random.default_rng(0)
FEW, MANY = RANDOM.normal(3, 0.3, 4), RANDOM.normal(3, 1, 40)


def level(name, y, **errors):
    return tw.LeastSquares(f"{name} + 0*x", np.arange(len(y)), y, **errors)


@pytest.mark.parametrize("errors", [{}, {"yerr": 1.0}])
def test_an_unrelated_data_set_changes_no_interval_or_test(errors):
    result = tw.fit(level("a", FEW) + level("b", MANY, **errors))
    alone = stats.ttest_1samp(FEW, 2.5)
    assert result.interval("a", 0.95) == pytest.approx(alone.confidence_interval(0.95), rel=1e-6)
    assert result.test("a", 2.5).pvalue == pytest.approx(alone.pvalue, rel=1e-6)
    assert result.test("b").kind == ("z" if errors else "t")


def test_a_shared_mean_ends_where_the_score_test_rejects_it():
    def pvalue(mean):
        sizes = np.array([len(FEW), len(MANY)])
        weights = sizes / np.array([np.mean((y - mean) ** 2) for y in (FEW, MANY)])
        z = weights @ (np.array([FEW.mean(), MANY.mean()]) - mean) / weights.sum() ** 0.5
        count = weights.sum() ** 2 / np.sum(weights**2 / sizes)
        return stats.beta.sf(z * z / count, 0.5, (count - 1) / 2)

    result = tw.fit(level("a", FEW) + level("a", MANY))
    assert list(map(pvalue, result.interval("a", 0.9))) == pytest.approx([0.1, 0.1], rel=0.03)
    assert result.test("a", 2.6).pvalue == pytest.approx(pvalue(2.6), rel=1e-3)


@pytest.mark.parametrize(("sets", "points"), [(12, 3), (3, 5)])
@pytest.mark.study
def test_small_sets_that_share_a_rate_cover_it(sets, points):
    random, x, hits, alarms = np.random.default_rng(1), np.linspace(0, 2, points), [], 0
    for _ in range(150):
        curves = random.normal(np.exp(-x), 0.01 * 1.2 ** np.arange(sets)[:, None])
        cost = sum(tw.LeastSquares(f"a{j}*exp(-k*x)", x, y) for j, y in enumerate(curves))
        result = tw.fit(cost, dict.fromkeys(cost.names, 1))
        low, high = result.interval("k", 0.9)
        hits.append([low < 1 < high, abs(result.values["k"] - 1) < 2 * result.errors["k"]])
        alarms += any(note.kind == "outlier" for note in result.notes)
    assert np.mean(hits, axis=0) == pytest.approx([0.9, 0.93], abs=0.07)
    assert alarms < 4


def test_a_large_calibration_error_scales_with_the_value_that_is_tested():
    errors = tw.Uncertainty(0.001, True) + tw.Uncertainty(0.25, True, correlation=1)
    x = np.arange(1.0, 6)
    result = tw.fit(tw.LeastSquares("k*x", x, 8 * x + [0, 1e-4, 0, -1e-4, 0], errors), [7])
    two_sigma = 2 * stats.norm.cdf(2) - 1
    assert result.interval("k", two_sigma) == pytest.approx((8 / 1.5, 8 / 0.5), rel=1e-3)
    assert result.interval("k", 0.99999)[1] == np.inf
    assert result.test("k", 16).statistic == pytest.approx(-2, rel=1e-3)
    assert result.upper_limit("k") == pytest.approx(8 / (1 - 0.25 * 1.645), rel=5e-3)  # CLb is 0.99
    assert result.summary.intervals["k"] == pytest.approx((8 / 1.25, 8 / 0.75), rel=1e-3)
