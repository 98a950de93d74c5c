"""Upper limits with few counts, against the Poisson distribution itself."""

import itertools

import matplotlib.pyplot as plt
import numpy as np
import pytest
from cases import bell, both_ways
from scipy import optimize, stats

import talweg as tw
from talweg.inference.compound_poisson import CompoundPoisson
from talweg.kernel import switch

POSITIVE = {"s": (0, None)}
SHAPES, KNOWN = {"s": tw.shapes.gauss, "b": tw.shapes.uniform}, {"mu": 5, "sigma": 0.1}


def exact_limit(count, background, cl):
    def log_cls(s):
        return np.diff(stats.poisson.logcdf(count, [background, s + background]))[0]

    return optimize.brentq(lambda s: log_cls(s) - np.log1p(-cl), 1e-9, 100)


@both_ways
@pytest.mark.parametrize(
    ("count", "background", "cl"),
    [(0, 0, 0.95), (0, 0.7, 0.9), (0, 40, 0.95), (3, 0, 0.95), (2, 4.5, 0.9), (14, 9, 0.99)],
)
def test_one_count_has_the_exact_limit(form, count, background, cl):
    cost = tw.Counts(form(lambda x, s: 0.4 * s + background + 0 * x), [0], [count])
    limit = tw.fit(cost, [1], bounds=POSITIVE).upper_limit("s", cl)
    assert 0.4 * limit == pytest.approx(exact_limit(count, background, cl), rel=1e-4)


def test_bins_of_equal_purity_act_as_one():
    cost = tw.Counts("(s + 2.5) * x", [0.5, 0.3, 0.2], [1, 0, 3])
    limit = tw.fit(cost, [1], bounds=POSITIVE).upper_limit("s")
    assert limit == pytest.approx(exact_limit(4, 2.5, 0.95), rel=1e-3)


def test_no_count_excludes_three_events_whatever_is_known_of_the_background():
    cost = tw.Counts("s + b + 0*x", [0], [0]) + tw.Prior(b=(2, 0.4))
    limit = tw.fit(cost, {"s": 1}, bounds=POSITIVE | {"b": (0, None)}).upper_limit("s")
    assert limit == pytest.approx(-np.log(0.05), rel=0.02)


def test_many_counts_have_the_asymptotic_limit():
    result = tw.fit(tw.Counts("s + 900 + 0*x", [0], [915]), [1], bounds=POSITIVE)
    assert result.upper_limit("s") == result.upper_limit("s", method="asymptotic")
    assert result.upper_limit("s") == pytest.approx(exact_limit(915, 900, 0.95), rel=0.01)


@both_ways
@pytest.mark.parametrize("events", [[], [-3.0]])
def test_a_search_that_saw_nothing(form, events):
    shapes, known = {"s": form(bell), "b": tw.shapes.uniform}, {"mu": 2, "sigma": 0.3}
    for cost in (tw.Unbinned(shapes, events, (0, 5)), tw.Binned(shapes, np.zeros(9), range(10))):
        result = tw.fit(cost, fixed=known)
        assert (result.values["s"], result.values["b"]) == (0, 0)
        assert result.upper_limit("s", 0.9) == pytest.approx(np.log(10), rel=1e-3)
        loose = tw.fit(cost + tw.Prior(sigma=(0.3, 0.02)), fixed={"mu": 2})
        assert loose.upper_limit("s", 0.9) == pytest.approx(np.log(10), rel=0.01)
        assert "at bound" in str(result)
        plt.close(result.plot())
        with pytest.raises(tw.InputError, match=r"fix mu"):
            tw.fit(cost)


@pytest.mark.parametrize("normal_variance", [0.0, 0.3])
@pytest.mark.parametrize("counts", [(0, 0, 9), (1, 2, 3), (6, 1, 0)])
def test_the_distribution_of_weighted_counts(counts, normal_variance):
    weights, rates = np.array([1.0, 0.37, -0.11]), np.array([3.0, 4.0, 2.0])
    every = np.array(list(itertools.product(range(30), repeat=3)))
    room = (counts - every) @ weights
    below = stats.norm.cdf(room / normal_variance**0.5) if normal_variance else room > -1e-9
    expected = stats.poisson.pmf(every, rates).prod(axis=1) @ below
    found = CompoundPoisson(weights, rates, normal_variance, np.inf * rates).log_cdf(
        (counts - rates) @ weights
    )
    assert np.exp(found) == pytest.approx(expected, rel=0.01)


def test_a_search_that_saw_nothing_with_a_narrow_peak():
    result = tw.fit(tw.Unbinned(SHAPES, [], (0, 10)), fixed=KNOWN)
    assert result.upper_limit("s") == pytest.approx(np.log(20), rel=1e-3)
    with pytest.raises(tw.InputError, match="there are none"):
        result.goodness(20)


@pytest.mark.parametrize(
    ("model", "start", "constraint", "share"),
    [
        ("s + 0.1 + 0*x", [1], tw.Inequality("100 - s"), 1.0),
        ("s + t + 0.1 + 0*x", [1, 2], tw.Equality("t - 2*s"), 1 / 3),
    ],
)
@switch.unhurried()
def test_a_constraint_keeps_the_limit_exact(model, start, constraint, share):
    result = tw.fit(tw.Counts(model, [0], [2]), start, bounds=POSITIVE, constraints=constraint)
    assert result.upper_limit("s") == pytest.approx(share * exact_limit(2, 0.1, 0.95), rel=1e-3)


@pytest.mark.parametrize("count", [0, 3])
@pytest.mark.parametrize(("efficiency", "background"), [(0.1, 1e-3), (0.2, 1e-3), (0.1, 0.4)])
def test_uncertain_rates_give_the_limit_of_cousins_and_highland(count, efficiency, background):
    e, b = np.random.default_rng(0).normal((1, 2), (efficiency, background), (20_000, 2)).T

    def cls(s):
        return np.divide(*(stats.poisson.cdf(count, mean).mean() for mean in (s * e + b, b)))

    cost = tw.Counts("s*e + b + 0*x", [0], [count])
    cost += tw.Prior(e=(1, efficiency), b=(2, background))
    limit = tw.fit(cost, {"s": 1}, bounds=POSITIVE).upper_limit("s")
    assert limit == pytest.approx(optimize.brentq(lambda s: cls(s) - 0.05, 1, 20), rel=0.01)


@pytest.mark.parametrize("weight", [1.0, 0.25])
@pytest.mark.parametrize("seen", [[], [5.0, 5.05]])
def test_equal_weights_scale_the_limit(weight, seen):
    events, edges = np.array([0.5, 1, 2, 3, 7, 8, 9, 9.5, *seen]), np.linspace(0, 10, 21)
    counts = np.histogram(events, edges)[0]
    pairs = [
        [tw.Unbinned(SHAPES, events, (0, 10), w) for w in (None, np.full(len(events), weight))],
        [tw.Binned(SHAPES, counts, edges)] * 2,
    ]
    pairs[1][1] = tw.Binned(SHAPES, weight * counts, edges, variances=weight**2 * counts)
    for pair in pairs:
        plain, weighted = (tw.fit(cost, fixed=KNOWN).upper_limit("s") for cost in pair)
        assert weighted == pytest.approx(weight * plain, rel=2e-3)
        assert seen or plain == pytest.approx(np.log(20), rel=0.01)


def test_unequal_weights_give_the_limit_of_their_compound_poisson_sum():
    def excess(s):  # P(light + 3 heavy <= 4), with s / 4 events of each kind
        return stats.poisson.pmf([0, 1], s / 4) @ stats.poisson.cdf([4, 1], s / 4) - 0.05

    result = tw.fit(tw.Unbinned({"s": tw.shapes.uniform}, [2, 6], (0, 10), [1, 3]))
    assert result.upper_limit("s") == pytest.approx(optimize.brentq(excess, 4, 40), rel=1e-3)
