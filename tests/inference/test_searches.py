"""Expected limits, the significance of a signal, and impacts."""

import matplotlib
import numpy as np
import pytest
from scipy import optimize, stats

import talweg as tw

BANDS = stats.norm.cdf([-2, -1, 0, 1, 2])
POSITIVE = {"s": (0, None)}


def count(observed, background, bounds=POSITIVE):
    return tw.fit(tw.Counts(f"s + {background} + 0*x", [0.0], [observed]), {"s": 1}, bounds=bounds)


def poisson_cls(signal, observed, background):
    return stats.poisson.cdf(observed, signal + background) / stats.poisson.cdf(
        observed, background
    )


@pytest.mark.parametrize(("observed", "background"), [(0, 0.1), (5, 3.2)])
def test_few_counts_give_the_poisson_limits(observed, background):
    result, counts = count(observed, background), stats.poisson.ppf(BANDS, background)
    known = [
        optimize.brentq(lambda s, n=n: poisson_cls(s, n, background) - 0.05, 0, 50) for n in counts
    ]
    assert result.expected_limits("s") == pytest.approx(known, rel=1e-4)
    curve = result.cls("s", [0.5, 4.0])
    assert curve.observed == pytest.approx(poisson_cls(curve.values, observed, background))
    assert curve.expected == pytest.approx(poisson_cls(curve.values, counts[:, None], background))


@pytest.mark.parametrize("cl", [0.9, 0.95])
def test_a_normal_measurement_gives_the_limits_of_cowan_et_al(cl):
    result = tw.fit(tw.LeastSquares("s + 0*x", [0.0], [0.7], 2.0))
    known = 2 * (stats.norm.ppf(BANDS) + stats.norm.isf((1 - cl) * BANDS))
    assert result.expected_limits("s", cl) == pytest.approx(known, rel=1e-5)


def test_the_figure_marks_the_limits():
    matplotlib.use("Agg")
    result = count(1050, 1000)
    (axes,) = result.plot_limit("s").axes
    limits = result.upper_limit("s"), result.expected_limits("s")[2]
    for line, limit in zip(axes.lines, limits, strict=False):
        assert np.interp(limit, *line.get_data()) == pytest.approx(0.05, rel=1e-3)


@pytest.mark.parametrize("bounds", [POSITIVE, None], ids=["bounded", "free"])
def test_the_significance_of_a_count(bounds):
    test, known = count(20, 10, bounds).significance("s"), np.sqrt(2 * (20 * np.log(2) - 10))
    assert [test.significance, test.expected] == pytest.approx([known, known], rel=1e-5)
    assert test.pvalue == test.local_pvalue == pytest.approx(stats.norm.sf(known), rel=1e-4)
    deficit = count(5, 10, bounds).significance("s")
    assert (deficit.significance, deficit.pvalue, deficit.expected) == (0, 0.5, 0)


def test_the_significance_is_that_of_compare_and_is_expected_of_the_fitted_yield():
    x = np.linspace(-3, 3, 12)
    peak = np.exp(-(x**2))
    counts = np.random.default_rng(0).poisson(12 * peak + 10)
    cost = tw.Counts("s*exp(-x^2) + b", x, counts)
    result = tw.fit(cost, {"s": 10, "b": 10}, bounds=POSITIVE)
    test, known = result.significance("s"), tw.compare(tw.fit(cost, fixed={"s": 0}), result)
    assert (test.kind, test.ndf) == (known.kind, known.ndf)
    assert [test.statistic, test.pvalue] == pytest.approx([known.statistic, known.pvalue], rel=1e-4)
    means = result.values["s"] * peak + result.values["b"]
    assert test.expected**2 == pytest.approx(2 * means @ np.log(means / means.mean()), rel=1e-4)


@pytest.mark.parametrize("refits", [0, 100])
def test_the_impacts_in_a_linear_model(refits):
    x = np.linspace(0, 1, 9)
    cost = tw.LeastSquares("s*x + a + b*x^2 - c*x^3", x, 1 + 2 * x + np.sin(9 * x) / 9, 0.1)
    result = tw.fit(cost + tw.Prior(b=(0.2, 0.5), c=(0, 0.02)))
    impacts = result.impacts("s", refits)
    assert list(impacts) == ["b", "a", "c"]
    for name, row in impacts.items():
        shift = result.covariance_of(["s", name])[0, 1] / result.errors[name]
        assert [row.shift, row.up, -row.down] == pytest.approx([shift] * 3, rel=1e-4)
    assert impacts["b"].pull == pytest.approx((result.values["b"] - 0.2) / 0.5)
    assert impacts["b"].constraint == pytest.approx(result.errors["b"] / 0.5)
    assert impacts["b"].prior_up == pytest.approx(impacts["b"].up / impacts["b"].constraint)
    assert np.isnan(impacts["a"].pull)


def test_impacts_come_from_refits_and_are_shown():
    matplotlib.use("Agg")
    cost = tw.LeastSquares("s*k + 0*x", [0.0], [10.0], 1.0) + tw.Prior(k=(1, 0.2))
    impacts = tw.fit(cost, {"s": 9}).impacts("s")
    assert [impacts["k"].up, impacts["k"].down] == pytest.approx([10 / 1.2 - 10, 10 / 0.8 - 10])
    assert str(impacts).splitlines()[1].split()[0::3] == ["k", "-1.67"]
    assert impacts.to_pandas().loc["k", "down"] == pytest.approx(2.5)
    assert impacts.plot().axes[0].patches[0].get_width() == impacts["k"].up


def test_bad_input():
    result = count(5, 3.2)
    for method in result.expected_limits, result.significance, result.impacts, result.plot_limit:
        with pytest.raises(tw.InputError, match="no parameter 'z'"):
            method("z")
    with pytest.raises(tw.InputError, match=r"cl=0\.95"):
        result.expected_limits("s", 0.05)
    with pytest.raises(tw.InputError, match=r"values\[1\] is -1"):
        result.cls("s", [1, -1])
    with pytest.raises(tw.InputError, match="impossible with s = 0"):
        count(5, 0).expected_limits("s")
