import numpy as np
import pytest
from cases import assert_same_fit, kinds_of, noisy, opaque, peak_on_slope
from scipy import integrate, special, stats

import talweg as tw
from talweg import shapes

X = np.linspace(-6, 9, 61)


def two_tails(x):
    def height(x):
        low, high = stats.crystalball(1.1, 3, 1, 1.2), stats.crystalball(1.6, 5, 1, 1.2)
        return np.where(x < 1, low.pdf(x) / low.pdf(1), high.pdf(2 - x) / high.pdf(1))

    return height(x) / TWO_TAILS


TWO_TAILS = sum(
    each.cdf(0) / each.pdf(0)
    for each in (stats.crystalball(1.1, 3, 0, 1.2), stats.crystalball(1.6, 5, 0, 1.2))
)


def pseudo_voigt(x):
    return 0.3 * stats.cauchy.pdf(x, 1, 2) + 0.7 * stats.norm.pdf(x, 1, 2 / np.sqrt(np.log(4)))


def doniach(x):
    wave = np.cos(np.pi * 0.1 + 0.8 * np.arctan((x - 1) / 0.7))
    return wave / (0.49 + (x - 1) ** 2) ** 0.4 / (np.pi * 0.7**0.2)


CASES = [
    (shapes.gauss, (1, 1.5), stats.norm(1, 1.5).pdf),
    (shapes.exponential, (2,), lambda x: np.exp(-x / 2) / 2),
    (shapes.uniform, (), np.ones_like),
    (shapes.lorentz, (1, 0.7), stats.cauchy(1, 0.7).pdf),
    (shapes.voigt, (1, 0.8, 0.5), lambda x: special.voigt_profile(x - 1, 0.8, 0.5)),
    (shapes.crystal_ball, (1, 1.2, 1.1, 3), stats.crystalball(1.1, 3, 1, 1.2).pdf),
    (shapes.polynomial(2), (3, -1, 0.5), lambda x: 3 - x + 0.5 * x**2),
    (shapes.bernstein(1, (-6, 9)), (1, 4), lambda x: 1 + (x + 6) / 5),
    (shapes.chebyshev(2, (-6, 9)), (3, 1, 2), np.polynomial.Chebyshev([3, 1, 2], (-6, 9))),
    (shapes.exp_slope, (0.3,), lambda x: np.exp(0.3 * x)),
    (shapes.exp_slope, (-0.01,), lambda x: np.exp(-0.01 * x)),
    (shapes.exp_slope, (0.0,), np.ones_like),
    (shapes.exp_gauss, (1.5, 1, 0.8), stats.exponnorm(1.5 / 0.8, 1, 0.8).pdf),
    (shapes.double_crystal_ball, (1, 1.2, 1.1, 3, 1.6, 5), two_tails),
    (shapes.breit_wigner, (3, 0.6), stats.rel_breitwigner(5, scale=0.6).pdf),
    (shapes.argus, (8.1, -2.0), stats.argus(2, scale=8.1).pdf),
    (shapes.argus, (8.1, -0.02), stats.argus(0.2, scale=8.1).pdf),
    (shapes.pseudo_voigt, (1, 2, 0.3), pseudo_voigt),
    (shapes.skew_gauss, (1, 2, 3), stats.skewnorm(3, 1, 2).pdf),
    (shapes.doniach, (1, 0.7, 0.2), doniach),
]


@pytest.mark.parametrize(
    ("shape", "values", "expected"), CASES, ids=[case[0].label for case in CASES]
)
def test_values_and_integrals(shape, values, expected):
    assert shape(X, *values) == pytest.approx(expected(X), rel=1e-12)
    for ends in [(-5, -3), (-2, 0.5), (0, 4), (3, 3.001), (12, 13)] if shape.integral else []:
        assert shape.integral(*np.array(ends, float), *values) == pytest.approx(
            integrate.quad(expected, *ends, epsabs=0, epsrel=1e-12)[0], rel=1e-9
        )


PEAKS = [case[:2] for case in CASES if {"mu", "mass"} & {*case[0].names}]
# Differences would average the curvature of events that lie on either side of two joins.
SMOOTH = [case for case in PEAKS if case[0] is not shapes.double_crystal_ball]
ON_THE_LINE = [case for case in PEAKS if case[0] not in (shapes.doniach, shapes.breit_wigner)]


@pytest.mark.parametrize(("shape", "values"), SMOOTH, ids=[case[0].label for case in SMOOTH])
def test_exact_derivatives_agree_with_differences(shape, values):
    generator, grid = np.random.default_rng(1), np.linspace(-6, 9, 100_000)
    weights = shape(grid, *values)
    events = generator.choice(grid, 2000, p=weights / weights.sum())
    for cost in (
        lambda f: tw.Unbinned(f, events, (-6, 9)),
        lambda f: tw.Binned(f, np.histogram(events, 30, (-6, 9))),
    ):
        exact = tw.fit(cost(shape), values)
        assert "numerical-derivatives" not in kinds_of(exact)
        assert_same_fit(tw.fit(cost(opaque(shape.function)), values), exact, 2e-3, 5e-3)


@pytest.mark.parametrize(
    ("shape", "values"), ON_THE_LINE, ids=[case[0].label for case in ON_THE_LINE]
)
def test_peaks_have_unit_area_and_fit_on_the_whole_line(shape, values):
    assert integrate.quad(shape, -np.inf, np.inf, values)[0] == pytest.approx(1)
    grid = np.linspace(-30, 30, 100_000)
    weights = shape(grid, *values)
    events = np.random.default_rng(1).choice(grid, 2000, p=weights / weights.sum())
    assert_same_fit(
        *(tw.fit(tw.Unbinned(f, events, (None, None)), values) for f in (shape, shape.function)),
        2e-3,
        5e-3,
    )


def test_the_slope_of_an_exponential_passes_through_zero():
    events = np.random.default_rng(0).triangular(0, 1, 1, 2000)
    closed, numerical = (
        tw.fit(tw.Unbinned(shape, events, (0, 1)), {"slope": start})
        for shape, start in ((shapes.exp_slope, 0.0), ("exp(slope*x)", -1.0))
    )
    assert_same_fit(closed, numerical)


def test_the_endpoint_of_argus_is_found():
    events = stats.argus(3, scale=5.29).rvs(3000, random_state=1)
    result = tw.fit(tw.Unbinned(shapes.argus, events, (0, 5.4)), {"m0": 5.3, "c": -3})
    chi, _, m0 = stats.argus.fit(events, 3, floc=0, scale=5.3)
    assert result.values["m0"] == pytest.approx(m0, abs=2e-4)
    assert result.values["c"] == pytest.approx(-(chi**2) / 2, abs=0.01)


def test_shapes_in_formulas_and_functions_are_traced_and_keep_their_bounds():
    def model(x, area, m, w):
        return area * shapes.gauss(x, m, sigma=w)

    y = noisy(model, X, (10, 1, 1.5), 0.1)
    function, formula = (tw.LeastSquares(f, X, y, 0.1) for f in (model, "area*gauss(x, m, w)"))
    assert formula.bounds == {"w": (0, np.inf)}
    results = [tw.fit(cost, (5, 0, 1)) for cost in (function, formula)]
    assert_same_fit(*results)
    assert "numerical-derivatives" not in kinds_of(results[0])


def test_polynomial_densities_have_no_amplitude():
    events = peak_on_slope(0, 2000)
    plain, positive = (
        tw.fit(tw.Unbinned(shape, events, (0, 2)))
        for shape in (shapes.polynomial(2), shapes.bernstein(2))
    )
    assert (plain.names, positive.names) == (("c1", "c2"), ("b1", "b2"))
    assert plain.minimum == pytest.approx(positive.minimum)
    assert plain.predict(1.0) == pytest.approx(positive.predict(1.0), rel=1e-4)


def test_a_shape_that_ends_up_negative_is_reported():
    with pytest.warns(tw.FitWarning, match="negative near"):
        tw.fit(
            tw.Unbinned(
                shapes.polynomial(1), np.random.default_rng(1).triangular(0, 0, 0.8, 300), (0, 1)
            ),
            [0],
        )


def test_rename():
    second = tw.rename(shapes.gauss, mu="mu2")
    cost = tw.Unbinned({"n1": shapes.gauss, "n2": second}, [1.0], (0, 2))
    assert cost.names == ("n1", "n2", "mu", "sigma", "mu2")
    assert tw.rename(shapes.gauss, sigma="w").bounds == {"w": (0, np.inf)}
    assert tw.rename("e*exp(-x/1e3) + exp", e="a", exp="e") == "a*exp(-x/1e3) + e"
    with pytest.raises(tw.InputError, match="no parameter 'mean'"):
        tw.rename(shapes.gauss, mean="m")


def test_shapes_and_methods_are_modules():
    from talweg.methods import Momentum
    from talweg.shapes import gauss

    assert (gauss, Momentum) == (tw.shapes.gauss, tw.methods.Momentum)


@pytest.mark.parametrize("start", [None, {"mu": 5, "sigma": 1, "s": 5, "b": 5}])
def test_a_flat_background_on_an_infinite_range_is_refused(start):
    events = np.linspace(1, 9, 20)
    cost = tw.Unbinned({"s": shapes.gauss, "b": shapes.uniform}, events, (0, np.inf))
    with pytest.raises(tw.InputError, match="uniform has no finite integral from 0 to inf"):
        tw.fit(cost, start)


def test_a_polynomial_that_is_negative_all_over_its_range_is_a_density():
    edges = np.linspace(100, 160, 7)
    counts = [20, 40, 60, 80, 100, 120]  # a line that crosses 0 at x = 95
    result = tw.fit(tw.Binned(shapes.polynomial(1), counts, edges))
    assert result.values["c1"] == pytest.approx(-1 / 95)


def test_one_light_event_in_a_tail_does_not_drag_a_weighted_fit():
    edges, random = np.linspace(0, 10, 31), np.random.default_rng(0)
    events, weights = np.r_[random.normal(5, 1, 1000), 2.1], np.r_[np.ones(1000), 1e-3]
    weights[:-1][(events[:-1] > 2) & (events[:-1] < 2.34)] = 0.0
    sums, squares = (np.histogram(events, edges, weights=w)[0] for w in (weights, weights**2))
    result = tw.fit(tw.Binned(shapes.gauss, sums, edges, variances=squares))
    spread = np.cov(events, aweights=weights) ** 0.5
    assert result.values["sigma"] == pytest.approx(spread, abs=0.5 * result.errors["sigma"])
