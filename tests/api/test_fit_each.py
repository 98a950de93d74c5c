"""Many data sets in, and for each the fit that `tw.fit` makes."""

import pickle

import numpy as np
import pytest
from cases import DECAY_START, DECAY_T, bell, decay, line, opaque, peak_on_slope
from experiments import NEIGHBOURS, PEAK, RANGE, SHAPES, assert_identical, assert_row
from scipy import stats

import talweg as tw

COUNT = 30
RANDOM = np.random.default_rng(1)
TAUS = RANDOM.uniform(1, 3, COUNT)
Y = decay(DECAY_T, 5, TAUS[:, None], 0.5) + RANDOM.normal(0, 0.1, (COUNT, 20))
X = DECAY_T + RANDOM.uniform(0, 0.05, Y.shape)
ERRORS = RANDOM.uniform(0.1, 0.2, Y.shape)
COUNTS = RANDOM.poisson(decay(DECAY_T, 100, TAUS[:, None], 10))
EVENTS = [peak_on_slope(150 + seed, 300 - seed, seed) for seed in range(COUNT)]
EDGES = np.linspace(*RANGE, 21)
HISTOGRAMS = np.array([np.histogram(each, EDGES)[0] for each in EVENTS])
RELATIVE = tw.Uncertainty(0.02, relative=True)
ALL = slice(None)

# Each makes the cost of one data set from its position, and that of all from a slice.
DECAYS = {
    "shared": lambda j: tw.LeastSquares(decay, DECAY_T, Y[j], ERRORS[0]),
    "no uncertainties": lambda j: tw.LeastSquares(decay, DECAY_T, Y[j]),
    "own x and errors": lambda j: tw.LeastSquares(decay, X[j], Y[j], ERRORS[j]),
    "one error each": lambda j: tw.LeastSquares(decay, DECAY_T, Y[j], ERRORS[j, :1] + 0 * Y[j]),
    "x errors": lambda j: tw.LeastSquares("a*exp(-x/tau) + c", X[j], Y[j], 0.1, 0.02),
    "relative": lambda j: tw.LeastSquares(
        decay, DECAY_T, Y[j], tw.Uncertainty(ERRORS[j]) + RELATIVE
    ),
    "dense": lambda j: tw.LeastSquares(decay, DECAY_T, Y[j], tw.Covariance(NEIGHBOURS)),
    "masked": lambda j: tw.LeastSquares(decay, DECAY_T, np.ma.masked_greater(Y, 5.55)[j], 0.1),
    "opaque": lambda j: tw.LeastSquares(opaque(decay), DECAY_T, Y[j], 0.1),
    "x as a whole": lambda j: tw.LeastSquares(
        lambda t, a, tau, c: decay(t - t[0], a, tau, c), X[j], Y[j], 0.1
    ),
    "with a prior": lambda j: tw.LeastSquares(decay, DECAY_T, Y[j], 0.1) + tw.Prior(c=(0.5, 0.02)),
    "counts": lambda j: tw.Counts(decay, DECAY_T, COUNTS[j]),
}
PEAKS = {
    "bins": lambda j: tw.Binned(SHAPES, HISTOGRAMS[j], EDGES),
    "events": lambda j: tw.Unbinned(SHAPES, EVENTS[j], RANGE),
}


@pytest.mark.parametrize("name", [*DECAYS, *PEAKS])
def test_each_row_is_a_single_fit(name):
    make, start = (DECAYS[name], DECAY_START) if name in DECAYS else (PEAKS[name], PEAK)
    fits = tw.fit_each(make(ALL), start)
    assert len(fits) == COUNT
    assert fits.converged.all()
    for index in (0, 13, COUNT - 1):
        single = tw.fit(make(index), start)
        assert_row(fits, index, single)
        if single.pvalue is not None:
            assert fits.pvalues[index] == pytest.approx(single.pvalue, rel=1e-4)


@pytest.mark.parametrize(
    "name", ["shared", "no uncertainties", "own x and errors", "opaque", "bins"]
)
def test_missing_start_values_are_searched_for(name):
    make, start = (DECAYS[name], DECAY_START) if name in DECAYS else (PEAKS[name], PEAK)
    fits, guided = tw.fit_each(make(ALL)), tw.fit_each(make(ALL), start)
    np.testing.assert_allclose(fits.minimum, guided.minimum, rtol=1e-6)


@pytest.mark.parametrize("start", [None, {"width": 0.2}, [3, 5, 0.2, 1]], ids=str)
def test_narrow_peaks_are_found_wherever_they_lie(start):
    random, x = np.random.default_rng(2), np.linspace(0, 10, 100)
    places = random.uniform(1, 9, 16 if isinstance(start, list) else 100)
    y = 3 * bell(x, places[:, None], 0.15) + random.normal(1, 0.2, (len(places), 100))

    def peak(x, height, place, width, level):
        return height * bell(x, place, width) + level

    fits = tw.fit_each(tw.LeastSquares(peak, x, y, 0.2), start)
    np.testing.assert_allclose(fits.values["place"], places, atol=0.05)


def test_peaks_dips_and_nothing_at_all_in_one_batch():
    random, x = np.random.default_rng(5), np.linspace(0, 10, 100)
    heights, places = random.uniform((-3, 1), (3, 9), (40, 2)).T
    heights[::13] = 0
    y = heights[:, None] * bell(x, places[:, None], 0.2) + random.normal(0, 0.1, (40, 100))
    fits = tw.fit_each(tw.LeastSquares("a * exp(-((x - place) / w)^2)", x, y, 0.1))
    clear = abs(heights) > 0.5
    np.testing.assert_allclose(fits.values["place"][clear], places[clear], atol=0.15)


def test_one_count_in_each_data_set():
    fits = tw.fit_each(tw.Counts("rate + 0*x", [0], COUNTS[:, :1]), {"rate": 50})
    np.testing.assert_allclose(fits.values["rate"], COUNTS[:, 0])
    np.testing.assert_allclose(fits.errors["rate"], np.sqrt(COUNTS[:, 0]), rtol=1e-5)


def test_each_frequency_is_found():
    random, x = np.random.default_rng(3), np.linspace(0, 10, 100)
    omega, phase = random.uniform((1, 0), (8, 6), (40, 2)).T[:, :, None]
    y = np.sin(omega * x + phase) + random.normal(0, 0.2, (40, 100))
    fits = tw.fit_each(tw.LeastSquares("a * sin(omega*x + phase)", x, y, 0.2))
    np.testing.assert_allclose(abs(fits.values["omega"]), omega[:, 0], atol=0.05)


def test_images_with_two_variables():
    def spot(xy, height, x0, y0):
        return height * bell(xy[0], x0, 1.0) * bell(xy[1], y0, 1.0)

    random, xy = np.random.default_rng(4), tuple(np.meshgrid(np.arange(5.0), np.arange(6.0)))
    images = spot(xy, 50, *random.uniform(1.5, 2.5, (2, 12, 1, 1))) + random.normal(size=(12, 6, 5))
    fits = tw.fit_each(tw.LeastSquares(spot, xy, images, 1.0), [40, 2, 2])
    assert_row(fits, 11, tw.fit(tw.LeastSquares(spot, xy, images[11], 1.0), [40, 2, 2]))


def test_starts_and_fixed_values_may_differ_between_data_sets():
    cost, offsets = DECAYS["shared"], np.linspace(0.45, 0.55, COUNT)
    fits = tw.fit_each(cost(ALL), {"a": 4, "tau": TAUS[:, None]}, fixed={"c": offsets})
    for index in (0, 13):
        assert_row(
            fits, index, tw.fit(cost(index), {"a": 4, "tau": 2}, fixed={"c": offsets[index]})
        )


def test_each_start_chooses_its_own_minimum():
    cost = tw.LeastSquares("a^2 * x", DECAY_T, np.tile(4 * DECAY_T, (12, 1)), 0.1)
    signs = np.resize([1.0, -1.0], 12)
    np.testing.assert_allclose(tw.fit_each(cost, signs[:, None]).values["a"], 2 * signs)


@pytest.mark.parametrize(
    "options",
    [{"bounds": {"c": (0.5, 1)}, "start": [4, 2, 0.7]}, {"tied": {"c": "a / 10"}}],
    ids=str,
)
def test_options_reach_every_fit(options):
    fits = tw.fit_each(DECAYS["shared"](ALL), **options)
    for index in range(6):
        assert_row(fits, index, tw.fit(DECAYS["shared"](index), **options))
    assert ("at-bound" in fits.status) == ("bounds" in options)


@pytest.mark.parametrize("start", [DECAY_START, None], ids=["given", "searched"])
def test_bad_rows_are_marked_and_stop_nothing(start):
    y, errors = Y.copy(), ERRORS.copy()
    y[0, 3], y[5], y[7], errors[9, 2] = np.nan, np.inf, 0.0, -1.0
    fits = tw.fit_each(tw.LeastSquares(decay, DECAY_T, y, errors), start)
    assert fits.status[[0, 5, 7, 9]].tolist() == [*["bad-input"] * 2, "undetermined", "bad-input"]
    assert fits.failed == 3
    assert np.isnan(fits.values["tau"][[0, 5, 9]]).all()
    assert "y[3] is nan" in fits.messages[0]
    assert "3 had data that cannot be fitted" in " ".join(str(fits).split())
    assert_row(fits, 1, tw.fit(tw.LeastSquares(decay, DECAY_T, y[1], errors[1]), DECAY_START))
    assert fits.to_pandas()["converged"].sum() == COUNT - 3
    assert_identical(pickle.loads(pickle.dumps(fits)), fits)


def test_a_missing_fixed_value_is_named():
    fits = tw.fit_each(DECAYS["shared"](slice(2)), DECAY_START, fixed={"c": [np.nan, 0.5]})
    assert fits.status.tolist() == ["bad-input", "converged"]
    assert "fixed['c'] is nan" in fits.messages[0]


def test_a_model_that_raises_fails_only_its_own_row():
    def picky(x, a, b):
        if x[0] > 100:
            raise ZeroDivisionError("far out")
        return line(x, a, b)

    x = X + 1000 * (np.arange(COUNT) == 4)[:, None]
    fits = tw.fit_each(tw.LeastSquares(picky, x, Y, 0.1), [1, 1])
    assert np.flatnonzero(~fits.converged).tolist() == [4]
    assert "far out" in fits.messages[4]


def test_empty_data_sets_are_marked():
    histograms = HISTOGRAMS[:4] * [[1], [0], [1], [1]]
    for cost in (
        tw.Binned(SHAPES, histograms, EDGES),
        tw.Unbinned(SHAPES, [EVENTS[0], [], *EVENTS[2:4]], RANGE),
    ):
        assert tw.fit_each(cost, PEAK).converged.tolist() == [True, False, True, True]


@pytest.mark.parametrize(
    ("total", "biases"), [(10, (-18.9, 28.2, 0)), (100, (-6.7, 4.7, 0)), (1000, (-1.1, 0.7, 0))]
)
def test_sparse_bins_bias_least_squares_and_not_the_likelihood(total, biases):
    edges = np.linspace(0, 10, 21)
    shares = np.diff(stats.norm.cdf(edges, 5, 1))
    counts = np.random.default_rng(total).multinomial(total, shares / shares.sum(), 4000)
    for statistic, bias in zip(("neyman", "pearson", "poisson"), biases, strict=True):
        cost = tw.Binned({"n": tw.shapes.gauss}, counts, edges, statistic)
        fits = tw.fit_each(cost, {"n": total, "mu": 5, "sigma": 1}, bounds={"sigma": (0.1, 5)})
        percent = 100 * (fits.values["n"] / total - 1)
        assert percent.mean() == pytest.approx(
            bias, abs=0.5 * (total < 1000) + 0.1 + stats.sem(percent)
        )
    if total == 10:
        assert fits.values["sigma"].mean() == pytest.approx(0.924, abs=0.012)
        assert np.isnan(fits.pvalues).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tw.fit_each(DECAYS["shared"](0)), "use tw.fit"),
        (lambda: tw.fit_each(DECAYS["shared"](ALL), {"tau": [[1, 2], [1]]}), "different lengths"),
        (lambda: tw.fit_each(Y), "must be a cost"),
        (lambda: tw.fit_each(DECAYS["shared"](ALL) + DECAYS["counts"](slice(5))), "5 and 30"),
        (lambda: tw.fit_each(DECAYS["shared"](ALL), {"tau": [1, 2]}), "one for each"),
        (
            lambda: tw.fit_each(DECAYS["shared"](ALL), {"tau": TAUS}, bounds={"tau": (0, 2.9)}),
            "bounds",
        ),
        (lambda: tw.fit_each(tw.LeastSquares(decay, DECAY_T, Y, TAUS)), r"\(30, 1\)"),
        (lambda: tw.fit(DECAYS["shared"](ALL), DECAY_START), "fit_each"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(tw.InputError, match=message):
        call()


@pytest.mark.parametrize("binned", [False, True])
def test_a_batch_marks_what_a_single_fit_warns_of(binned):
    random, x = np.random.default_rng(3), np.linspace(0.125, 9.875, 40)
    if binned:
        counts = random.poisson(random.choice([0, 30], (24, 1)) * np.exp(-((x - 5) ** 2)) + 5)
        start = {"mu": 5, "sigma": 0.7}
    else:
        counts = random.poisson(random.choice([0.1, 1, 30], (60, 1)) * np.exp(-x / 3))
        start = {"a": 5, "tau": 3, "c": 0.1}

    def cost(counts):
        if binned:
            return tw.Binned(
                {"s": tw.shapes.gauss, "b": tw.shapes.uniform}, counts, np.r_[0:10:41j]
            )
        return tw.Counts("a*exp(-x/tau) + c", x, counts)

    def warns(row):
        try:
            tw.fit(cost(row), start)
        except tw.FitWarning, tw.FitError:
            return True
        return False

    marked = ~np.isin(tw.fit_each(cost(counts), start).status, ["converged", "at-bound"])
    assert marked.any()
    assert marked.tolist() == list(map(warns, counts))
