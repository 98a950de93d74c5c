"""Histograms of simulated weighted events."""

import boost_histogram as bh
import numpy as np
import pytest
from cases import assert_same_fit, bell, opaque
from scipy import stats

import talweg as tw
from talweg.data.weighted_bins import Weighting

EDGES = np.linspace(-4, 4, 61)


def histogram(x, weights):
    sums, squares = (np.histogram(x, EDGES, weights=w)[0] for w in (weights, weights**2))
    return {"counts": sums, "edges": EDGES, "variances": squares}


def spread_weights(random):
    x = random.normal(0.3, 0.9, random.poisson(1500))
    return histogram(x, random.lognormal(-0.4, 0.8**0.5, len(x)))


def weights_along_x(random):
    x = random.uniform(-4, 4, random.poisson(3000))
    return histogram(x, 4 * stats.norm.pdf(x, 0.3, 0.9))


def subtracted(random):
    signal = random.normal(0.3, 0.9, random.poisson(1500))
    both, sideband = (random.uniform(-4, 4, random.poisson(n)) for n in (4000, 8000))
    weights = np.r_[np.ones(len(signal) + len(both)), np.full(len(sideband), -0.5)]
    return histogram(np.r_[signal, both, sideband], weights)


@pytest.mark.parametrize("draw", [spread_weights, weights_along_x, subtracted])
@pytest.mark.parametrize("extended", [True, False])
def test_pulls_are_standard(draw, extended):
    random, pulls = np.random.default_rng(1), []
    truth = {"n": 1500, "mu": 0.3, "sigma": 0.9}
    if not extended:
        del truth["n"]
    for _ in range(150):
        cost = tw.Binned({"n": tw.shapes.gauss} if extended else tw.shapes.gauss, **draw(random))
        result = tw.fit(cost, truth)
        pulls.append([(result.values[n] - value) / result.errors[n] for n, value in truth.items()])
    assert abs(np.mean(pulls, axis=0)).max() < 0.3
    assert np.std(pulls, axis=0) == pytest.approx(1, abs=0.17)


def test_weights_that_depend_on_x_give_a_chi2_of_the_right_size():
    random, edges, ratios = np.random.default_rng(8), np.linspace(0, 10, 51), []
    for _ in range(40):
        x = random.uniform(0, 10, random.poisson(3000))
        sums, squares = (np.histogram(x, edges, weights=np.exp(-n * x / 1.5))[0] for n in (1, 2))
        cost = tw.Binned({"n": tw.shapes.exponential}, sums, edges, variances=squares)
        result = tw.fit(cost, [450, 1.5])
        ratios.append(result.chi2 / result.ndf)
    assert np.mean(ratios) == pytest.approx(1, abs=0.1)
    # Each event tells as much as without its weight: the error of a line through uniform events.
    assert result.errors["tau"] == pytest.approx(1.5**2 / np.sqrt(3000 * 100 / 12), rel=0.1)


@pytest.mark.filterwarnings("ignore::talweg.FitWarning")
def test_a_peak_that_starts_where_there_is_none_has_positive_variances():
    random, edges = np.random.default_rng(0), np.linspace(0, 20, 101)
    x = np.r_[random.exponential(6, 20000), random.normal(12, 0.3, 400)]
    weights = random.exponential(1, len(x))
    sums, squares = (np.histogram(x, edges, weights=w)[0] for w in (weights, weights**2))
    model = {"s": tw.shapes.gauss, "b": tw.shapes.exponential}
    start = {"s": 300, "b": 2e4, "tau": 6, "sigma": 0.3, "mu": 18}
    result = tw.fit(tw.Binned(model, sums, edges, variances=squares), start)
    assert min(result.errors.values()) > 0
    assert result.errors["b"] == pytest.approx(np.sqrt(squares.sum()), rel=0.25)


def test_the_scale_of_a_bin_does_not_follow_its_own_content():
    given = weights_along_x(np.random.default_rng(10))
    sums, squares = given["counts"], given["variances"]
    heavy = 6.0 * (np.arange(60) == 30)
    before = Weighting.of(sums, squares)
    after = Weighting.of(sums + heavy, squares + heavy**2)
    assert after.local_scales[30] < 0.9 * before.local_scales[30]
    assert after.scales[30] == pytest.approx(before.scales[30], rel=0.03)


def test_scales_that_follow_x_leave_no_bias():
    random = np.random.default_rng(9)
    x = random.uniform(-4, 4, random.poisson(10**6))
    weights = np.exp(-x / 2) * random.lognormal(-0.5, 1, len(x))
    edges = np.linspace(-4, 4, 2001)
    sums, squares = (np.histogram(x, 2000, (-4, 4), weights=w)[0] for w in (weights, weights**2))
    cost = tw.Binned({"n": tw.shapes.exponential}, sums, edges, variances=squares)
    result = tw.fit(cost, [2e6, 2])
    assert result.values["n"] == pytest.approx(1e6 * np.sinh(2) / 2, abs=3 * result.errors["n"])


@pytest.mark.parametrize("draw", [spread_weights, subtracted])
def test_a_flat_yield_is_the_sum_of_the_weights(draw):
    given = draw(np.random.default_rng(2))
    result = tw.fit(tw.Binned({"n": tw.shapes.uniform}, **given))
    assert result.values["n"] == pytest.approx(given["counts"].sum())
    assert result.errors["n"] == pytest.approx(given["variances"].sum() ** 0.5)


@pytest.mark.parametrize("shape", [bell, opaque(bell)])
def test_negative_bins_need_no_start(shape):
    given = subtracted(np.random.default_rng(3))
    assert given["counts"].min() < 0
    known = tw.fit(tw.Binned({"n": tw.shapes.gauss}, **given), [1500, 0.3, 0.9])
    assert_same_fit(tw.fit(tw.Binned({"n": shape}, **given)), known, 1e-3, 1e-3)


@pytest.mark.parametrize("draw", [spread_weights, subtracted])
def test_toys_scatter_as_the_experiment_does(draw):
    random = np.random.default_rng(4)
    real = [draw(random) for _ in range(300)]
    result = tw.fit(tw.Binned({"n": tw.shapes.gauss}, **real[0]), [1500, 0.3, 0.9])
    toys = result.toys(300, seed=1)
    # A histogram does not tell how its negative weights are spread.
    for name, within in [("counts", 0.15), *[("variances", 0.6)] * (draw is spread_weights)]:
        ours, theirs = (
            np.std([each[name][25:40] for each in sets], axis=0).mean()
            for sets in ([toys.data(j) for j in range(100)], real)
        )
        assert ours == pytest.approx(theirs, rel=within)
    again = tw.fit(toys.cost(5), dict(result.values))
    assert [again.values["mu"], again.errors["mu"], again.chi2] == pytest.approx(
        [toys.values["mu"][5], toys.errors["mu"][5], toys.chi2[5]], rel=1e-5
    )


def test_each_histogram_of_a_batch_has_its_own_weighting():
    random = np.random.default_rng(5)
    sets = [draw(random) for draw in (spread_weights, subtracted, weights_along_x)]
    counts, variances = (np.array([each[key] for each in sets]) for key in ("counts", "variances"))
    model, start = {"n": tw.shapes.gauss}, [1500, 0.3, 0.9]
    fits = tw.fit_each(tw.Binned(model, counts, EDGES, variances=variances), start)
    alone = [tw.fit(tw.Binned(model, **each), start) for each in sets]
    assert fits.errors["sigma"] == pytest.approx([each.errors["sigma"] for each in alone], rel=1e-5)


def test_a_histogram_object_keeps_its_weights_beside_edges():
    random = np.random.default_rng(6)
    x, weights = random.normal(0, 1, 500), random.uniform(2, 6, 500)
    kept, lost = (
        bh.Histogram(bh.axis.Variable(EDGES), storage=storage).fill(x, weight=weights)
        for storage in (bh.storage.Weight(), bh.storage.Double())
    )
    known = tw.fit(tw.Binned(tw.shapes.gauss, **histogram(x, weights)))
    assert_same_fit(tw.fit(tw.Binned(tw.shapes.gauss, kept, EDGES)), known)
    assert_same_fit(tw.fit(tw.Binned(tw.shapes.gauss, lost, variances=kept.variances())), known)
    with pytest.raises(tw.InputError, match="kept no variances"):
        tw.Binned(tw.shapes.gauss, lost, EDGES)


def test_the_pulls_of_a_plot_are_standard_for_weighted_events():
    from talweg.present.plot_data import panels

    random = np.random.default_rng(7)
    pulls = []
    for _ in range(20):
        x, weights = random.uniform(0, 1, 1500), random.lognormal(0, 1, 1500)
        result = tw.fit(tw.Unbinned({"n": tw.shapes.uniform}, x, (0, 1), weights), [2000])
        pulls += panels(result.estimate, None, False)[0].pulls.tolist()
    assert np.mean(pulls) == pytest.approx(0, abs=0.12)
    assert np.std(pulls) == pytest.approx(1, abs=0.1)
