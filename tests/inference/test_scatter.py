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


def test_a_shared_mean_has_the_degrees_of_freedom_of_satterthwaite():
    result = tw.fit(level("a", FEW) + level("a", MANY))
    sizes = np.array([len(FEW), len(MANY)])
    squares = np.array([np.sum((y - result.values["a"]) ** 2) for y in (FEW, MANY)])
    weights = sizes * (sizes - 0.5) / squares
    assert result.errors["a"] == pytest.approx(weights.sum() ** -0.5, rel=1e-4)
    ndf = weights.sum() ** 2 / np.sum(weights**2 / (sizes - 0.5))
    assert result.test("a").ndf == pytest.approx(ndf, rel=1e-4)
