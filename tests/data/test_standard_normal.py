import numpy as np
from scipy import stats

from talweg.data.simulation import standard_normal


def test_the_numbers_are_normal_into_the_tails():
    numbers = standard_normal(np.random.default_rng(1), (1001, 1999)).ravel()
    edges = np.r_[-np.inf, np.linspace(-4.2, 4.2, 43), np.inf]
    expected = len(numbers) * np.diff(stats.norm.cdf(edges))
    assert stats.chisquare(np.histogram(numbers, edges)[0], expected).pvalue > 0.01


def test_the_two_numbers_of_a_pair_are_independent():
    first, second = standard_normal(np.random.default_rng(2), (2, 200_000))
    edges = stats.norm.ppf(np.linspace(0, 1, 11))
    assert stats.chi2_contingency(np.histogram2d(first, second, edges)[0]).pvalue > 0.01
