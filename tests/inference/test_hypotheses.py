"""Tests of hypotheses on simulated data, where Wilks's theorem holds and where it fails."""

import numpy as np
import pytest
from cases import bell, both_ways, decay, noisy, peak_on_slope
from scipy import optimize, stats

import talweg as tw
from talweg.kernel import switch

X = np.linspace(0, 10, 50)


def fits(models, y, yerr=0.2, **options):
    simple, full = (tw.LeastSquares(model, X, y, yerr) for model in models)
    return tw.fit(simple), tw.fit(full, **options)


@pytest.mark.parametrize(
    "options", [{"bounds": {"k": (0, None)}}, {"constraints": tw.Inequality("k")}]
)
@pytest.mark.parametrize("yerr", [0.2, None])
def test_a_bound_halves_the_p_value(options, yerr):
    y = np.random.default_rng(1).normal(1 + 0.02 * X, 0.2)
    free, held = (tw.compare(*fits(("c", "d + k*x"), y, yerr, **o)) for o in ({}, options))
    assert held.pvalue == held.local_pvalue == pytest.approx(free.pvalue / 2)
    assert held.significance == pytest.approx(free.significance)


def test_an_estimate_on_its_bound_is_no_evidence():
    y = np.random.default_rng(1).normal(1 - 0.05 * X, 0.2)
    found = tw.compare(*fits(("c", "c + k*x"), y, bounds={"k": (0, None)}))
    assert (found.pvalue, found.significance) == pytest.approx((0.5, 0), abs=1e-4)


@pytest.mark.parametrize("count", [2, 3])
def test_several_bounds_have_their_mixture(count):
    random, names = np.random.default_rng(2), "stu"[:count]
    design = np.array([bell(X, 4 + j, 1) for j in range(count)]).T / 0.2
    model = " + ".join(f"{name}*exp(-(x - {4 + j})^2/2)" for j, name in enumerate(names))
    cost = tw.LeastSquares(model, X, random.normal(0.15 * bell(X, 4.5, 1), 0.2), 0.2)
    simple = tw.fit(cost, fixed=dict.fromkeys(names, 0))
    found = tw.compare(simple, tw.fit(cost, bounds=dict.fromkeys(names, (0, None))))
    gains = [z @ z - optimize.nnls(design, z)[1] ** 2 for z in random.normal(size=(20_000, 50))]
    assert 0.005 < found.pvalue < 0.3
    assert found.pvalue == pytest.approx(np.mean(np.greater(gains, found.statistic)), rel=0.15)


@pytest.mark.parametrize("height", [0.3, 0.9])
def test_the_global_p_value_of_a_peak(height):
    """The reference counts the upcrossings of the smoothed noise by Rice's formula."""
    y = np.random.default_rng(3).normal(height * bell(X, 6, 0.3), 0.2)
    models = "0*x", "a*exp(-(x - mu)^2/(2*0.3^2))"
    found = tw.compare(*fits(models, y, bounds={"a": (0, None), "mu": (0, 10)}))
    z = found.statistic**0.5
    excursions = stats.norm.sf(z) + 10 / (2 * np.pi * 0.3 * 2**0.5) * np.exp(-z * z / 2)
    assert found.local_pvalue == pytest.approx(stats.norm.sf(z))
    assert found.pvalue == pytest.approx(-np.expm1(-excursions), rel=0.5)
    assert found.significance == pytest.approx(max(stats.norm.isf(found.pvalue), 0))
    assert "global p" in str(found)


def test_a_search_in_events_whose_background_has_other_names():
    events = peak_on_slope(25, 400)
    simple = tw.fit(tw.Unbinned({"n": tw.rename(tw.shapes.exponential, tau="t")}, events, (0, 2)))
    cost = tw.Unbinned({"s": tw.shapes.gauss, "b": tw.shapes.exponential}, events, (0, 2))
    found = tw.compare(simple, tw.fit(cost, fixed={"sigma": 0.1}, bounds={"mu": (0, 2)}), n=20)
    assert found.local_pvalue == pytest.approx(stats.norm.sf(found.statistic**0.5))
    assert found.local_pvalue * 1.5 < found.pvalue < found.local_pvalue * 50


@both_ways
def test_a_second_lifetime_is_searched_for(form):
    def two(t, a, tau, c, b, slow):
        return decay(t, a, tau, c) + b * np.exp(-t / slow)

    y = noisy(two, X, (5, 0.5, 0.2, 0.8, 3), 0.05)
    found = tw.compare(*fits((form(decay), form(two)), y, 0.05), n=20)
    assert found.local_pvalue == pytest.approx(stats.chi2.sf(found.statistic, 1))
    assert found.local_pvalue <= found.pvalue < 1e-3


@both_ways
@pytest.mark.parametrize(
    "models",
    [
        (lambda x, a, tau: a * np.exp(-x / tau), lambda x, a, b, c: a + b * x + c * x * x),
        (lambda x, a, b: a + b * x, lambda x, a, b, c: a / (1 + ((x - b) / c) ** 2)),
    ],
)
def test_models_that_are_not_nested_are_refused(form, models):
    y = np.random.default_rng(4).normal(4 / (1 + (X - 2) ** 2 / 9), 0.1)
    with pytest.raises(tw.InputError, match="not nested"):
        tw.compare(*fits(map(form, models), y, 0.1))


def test_a_model_in_other_parameters_is_nested():
    y = np.random.default_rng(5).normal(2 * np.exp(-X / 4), 0.1)
    found = tw.compare(*fits(("a*exp(-x/tau)", "exp(p + q*x) + c"), y, 0.1))
    assert found.pvalue == found.local_pvalue == pytest.approx(stats.chi2.sf(found.statistic, 1))


def test_equal_weights_change_no_comparison():
    counts, edges = np.histogram(peak_on_slope(30, 500), 30, (0, 2))
    shapes, known = {"s": tw.shapes.gauss, "b": tw.shapes.exponential}, {"mu": 1, "sigma": 0.1}
    plain, weighted = (
        tw.compare(tw.fit(cost, fixed=known | {"s": 0}), tw.fit(cost, fixed=known))
        for cost in (
            tw.Binned(shapes, counts, edges),
            tw.Binned(shapes, 7 * counts, edges, variances=49 * counts),
        )
    )
    assert weighted.pvalue == pytest.approx(plain.pvalue, rel=1e-4)


@both_ways
def test_one_value_is_tested_by_its_profile(form):
    y = np.random.default_rng(6).normal(np.exp(-X / 9), 0.3)
    result = tw.fit(
        tw.LeastSquares(form(lambda x, a, tau: a * np.exp(-x / tau)), X, y, 0.3), [1, 9]
    )
    curve = np.exp(-X / 40)
    rise = (y @ y - (y @ curve) ** 2 / (curve @ curve)) / 0.09 - result.chi2
    found = result.test("tau", 40)
    assert found.statistic == pytest.approx(-(rise**0.5), rel=1e-4)
    assert found.pvalue == pytest.approx(stats.chi2.sf(rise, 1), rel=1e-3)
    assert result.test("tau", result.interval("tau", 0.9)[0]).pvalue == pytest.approx(0.1, rel=1e-3)


def test_a_tied_parameter_is_tested_by_its_profile():
    y = np.random.default_rng(6).normal(np.exp(-X / 9), 0.3)
    cost = tw.LeastSquares("a*exp(-x/tau)", X, y, 0.3)
    tied = tw.fit(cost, {"a": 1, "rate": 0.1}, tied={"tau": "1/rate"}).test("tau", 40)
    assert tied.statistic == pytest.approx(tw.fit(cost).test("tau", 40).statistic, rel=1e-3)


@pytest.mark.parametrize(("start", "tied"), [(None, None), ({"h": 0.2, "mu": 6}, {"a": "2*h"})])
@switch.unhurried()
def test_the_height_of_a_peak_that_was_searched_for_gets_the_global_p_value(start, tied):
    y = np.random.default_rng(3).normal(0.5 * bell(X, 6, 0.3), 0.2)
    cost = tw.LeastSquares("a*exp(-(x - mu)^2/0.18)", X, y, 0.2)
    found = tw.fit(cost, start, bounds={"mu": (0, 10)}, tied=tied).test("a", n=20)
    assert found.local_pvalue == pytest.approx(2 * stats.norm.sf(found.statistic))
    assert found.pvalue > 5 * found.local_pvalue


@pytest.mark.parametrize("count", [60, 6000])
def test_the_p_value_of_the_deviance_is_uniform(count):
    random, x = np.random.default_rng(7), np.linspace(0, 1, count)
    costs = (tw.Counts("a*exp(b*x)", x, random.poisson(6.5 * np.exp(x / 3))) for _ in range(150))
    pvalues = [tw.fit(cost, [6.5, 0.3]).pvalue for cost in costs]
    assert stats.kstest([p for p in pvalues if p is not None], "uniform").pvalue > 0.01


@pytest.mark.parametrize("first", [0.0, 0.2])
def test_a_value_at_which_the_model_is_singular_is_tested_by_its_limit(first):
    x = np.linspace(first, 6, 25)
    y = np.random.default_rng(1).normal(1.0 * (x > 0), 0.05) - 0.1 * (x < 0.3) * (x > 0)
    cost = tw.LeastSquares("a*(1 - exp(-x/tau))", x, y, 0.05)
    result = tw.fit(cost, {"a": 1, "tau": 0.1}, bounds={"tau": (0, None)})
    step = (x > 0) * y[x > 0].mean()
    z = np.sqrt(np.sum((y - step) ** 2) / 0.05**2 - result.chi2)
    found = result.test("tau", 0)
    assert (found.statistic, found.pvalue) == pytest.approx((z, stats.norm.sf(z)), rel=1e-3)


def test_a_rate_of_zero_cannot_give_a_count():
    assert tw.fit(tw.Counts("s", [0], [1]), [1], bounds={"s": (0, None)}).test("s").pvalue == 0


Y_OFFSET = noisy(decay, X, (5, 2, 0.2), 0.2)


def offset_chi2(a, tau, c):
    return np.sum((decay(X, a, tau, c) - Y_OFFSET) ** 2) / 0.04


@switch.unhurried()
def test_a_bound_is_found_under_any_name():
    bound, start = {"c": (0, None)}, {"a": 5, "tau": 2, "c": 0.1}
    renamed, full = fits(("c*exp(-x/tau)", "a*exp(-x/tau) + c"), Y_OFFSET, bounds=bound)
    custom = tw.fit(tw.Custom(offset_chi2, "chi2"), start, bounds=bound)
    cost = tw.LeastSquares(decay, X, Y_OFFSET, 0.2)
    tests = [
        tw.compare(renamed, full),
        tw.fit(cost, {"d": 1}, tied={"c": "2*d"}, bounds={"d": (0, None)}).test("c", 0),
        *(
            tw.compare(tw.fit(tw.Custom(simple, "chi2"), [5, 2]), custom)
            for simple in (lambda a, tau: offset_chi2(a, tau, 0), lambda c, t: offset_chi2(c, t, 0))
        ),
    ]
    expected = stats.chi2.sf(renamed.chi2 - full.chi2, 1) / 2
    assert [each.pvalue / expected for each in tests] == pytest.approx([1] * 4, rel=1e-3)


@pytest.mark.parametrize(
    "options", [{"bounds": {"c": (2, None)}}, {"constraints": tw.Inequality("c - 2")}]
)
@switch.unhurried()
def test_the_bound_of_a_nuisance_parameter_is_no_part_of_the_hypothesis(options):
    y = np.random.default_rng(1).normal(1.8 + 0.03 * (X - 5), 0.2)
    simple, full = (
        tw.fit(tw.LeastSquares(model, X, y, 0.2), **options) for model in ("c", "c + k*(x - 5)")
    )
    expected = stats.chi2.sf(simple.chi2 - full.chi2, 1)
    assert tw.compare(simple, full).pvalue == pytest.approx(expected, rel=1e-3)
    assert full.test("k").pvalue == pytest.approx(expected, rel=1e-3)


def test_a_custom_cost_has_no_global_p_value():
    cost = tw.Custom(offset_chi2, "chi2")
    with pytest.raises(tw.InputError, match="fix that parameter"):
        tw.fit(cost, [5, 2, 0]).test("a")
    local = tw.fit(cost, [5, 2, 0], fixed={"tau": 2})
    assert local.test("a").statistic == pytest.approx(local.values["a"] / local.errors["a"], 1e-4)


def test_equal_weights_of_events_change_no_comparison():
    events = np.random.default_rng(0).normal(0.15, 1, 200)
    cost = tw.Unbinned(tw.shapes.gauss, events, (None, None), np.full(200, 7.0))
    simple, full = (tw.fit(cost, fixed={"sigma": 1} | more) for more in ({"mu": 0}, {}))
    z = events.mean() / events.std() * 200**0.5
    assert tw.compare(simple, full).statistic == pytest.approx(z * z, rel=1e-3)


@pytest.mark.parametrize("value", [4.0, 8.0])
def test_a_value_is_judged_by_the_relative_error_that_it_would_bring(value):
    result = tw.fit(tw.LeastSquares("m + 0*x", [0], [5], tw.Uncertainty(0.2, relative=True)), [5])
    assert result.test("m", value).statistic == pytest.approx((5 - value) / (0.2 * value), rel=1e-4)
