"""Templates as shapes of a histogram, against iminuit and pyhf."""

import boost_histogram as bh
import iminuit
import iminuit.cost
import numpy as np
import pyhf
import pytest
from scipy import stats

import talweg as tw

EDGES = np.linspace(0, 2, 16)
PEAK, SLOPE = np.diff(stats.norm.cdf(EDGES, 1, 0.15)), np.diff(stats.expon.cdf(EDGES))
RANDOM = np.random.default_rng(0)
COUNTS = RANDOM.poisson(400 * PEAK + 1500 * SLOPE)
SIGNAL, BACKGROUND = RANDOM.poisson(300 * PEAK), RANDOM.poisson(900 * SLOPE)
TILT = 0.15 * (EDGES[1:] - 0.6)
SHIFTS = {"jes": (BACKGROUND * (1 - 0.7 * TILT), BACKGROUND * (1 + TILT))}


def numbers(result):
    return [[each[name] for name in result.names] for each in (result.values, result.errors)]


def agrees_with_iminuit(result, cost):
    minuit = iminuit.Minuit(cost, *(1.1 * result.values[name] for name in result.names))
    minuit.tol = 1e-4
    minuit.migrad().hesse()
    values, errors = numbers(result)
    assert values == pytest.approx(list(minuit.values), rel=1e-4)
    assert errors == pytest.approx(list(minuit.errors), rel=3e-3)
    assert result.minimum == pytest.approx(minuit.fval, abs=1e-5)


@pytest.mark.parametrize("weight", [1.0, 2.5])
def test_yields_and_errors_are_those_of_iminuit(weight):
    variances = weight * BACKGROUND
    shapes = {"s": tw.Template(SIGNAL), "b": tw.Template(BACKGROUND, variances)}
    theirs = [SIGNAL, np.column_stack([BACKGROUND, variances])]
    result = tw.fit(tw.Binned(shapes, COUNTS, EDGES))
    agrees_with_iminuit(result, iminuit.cost.Template(COUNTS, EDGES, theirs))


def test_a_template_beside_an_ordinary_shape():
    def peak(edges, s, mu, sigma):
        low, high = stats.norm.cdf([0, 2], mu, sigma)
        return s * stats.norm.cdf(edges, mu, sigma) / (high - low)

    def ordered(s, b, mu, sigma):
        return theirs(s, mu, sigma, b)

    theirs = iminuit.cost.Template(COUNTS, EDGES, [peak, BACKGROUND])
    result = tw.fit(tw.Binned({"s": tw.shapes.gauss, "b": tw.Template(BACKGROUND)}, COUNTS, EDGES))
    agrees_with_iminuit(result, ordered)


def test_two_dimensions():
    axes = bh.axis.Regular(3, 0, 1), bh.axis.Regular(5, 0, 1)
    data, signal, background = (bh.Histogram(*axes) for _ in range(3))
    for histogram, counts in (data, COUNTS), (signal, SIGNAL), (background, BACKGROUND):
        histogram[...] = counts.reshape(3, 5)
    result = tw.fit(tw.Binned({"s": tw.Template(signal), "b": tw.Template(background)}, data))
    agrees_with_iminuit(result, iminuit.cost.Template(COUNTS, EDGES, [SIGNAL, BACKGROUND]))


def systematic(signal=SIGNAL):
    return {
        "s": tw.Template(signal, 0, scales={"xsec": (0.8, 1.1), "jes": (1.02, 0.97)}),
        "b": tw.Template(BACKGROUND, 0, shifts=SHIFTS),
    }


def test_shifts_and_scales_are_those_of_pyhf():
    def sample(name, counts, *modifiers):
        listed = [(name, "normfactor", None), *modifiers]
        listed = [dict(zip(("name", "type", "data"), each, strict=True)) for each in listed]
        return {"name": name, "data": counts.tolist(), "modifiers": listed}

    down, up = (each.tolist() for each in SHIFTS["jes"])
    scales = (
        ("xsec", "normsys", {"lo": 0.8, "hi": 1.1}),
        ("jes", "normsys", {"lo": 1.02, "hi": 0.97}),
    )
    shift = "jes", "histosys", {"lo_data": down, "hi_data": up}
    samples = [sample("s", SIGNAL, *scales), sample("b", BACKGROUND, shift)]
    model = pyhf.Model({"channels": [{"name": "all", "samples": samples}]}, poi_name="s")
    cost, gaps = tw.Binned(systematic(), COUNTS, EDGES), []
    for jes, xsec in (0, 0), (0.4, -0.7), (-1.6, 1.3), (1.2, -2):
        values = {"s": 400, "b": 1300, "jes": jes, "xsec": xsec}
        factors = values | {"s": 400 / SIGNAL.sum(), "b": 1300 / BACKGROUND.sum()}
        theirs = model.logpdf([factors[n] for n in model.config.par_names], [*COUNTS, 0, 0])
        gaps.append(cost(*map(values.get, cost.names)) + 2 * theirs[0])
    assert np.ptp(gaps) < 1e-8
    result = tw.fit(cost)
    assert result.minimum == pytest.approx(cost(*map(result.values.get, cost.names)))
    assert result.ndf == 15 - 2


def test_a_prior_counts_once_in_a_sum_and_is_redrawn_in_toys():
    cost = tw.Binned(systematic(), COUNTS, EDGES)
    assert tw.fit(cost + cost).errors["xsec"] == pytest.approx(1)
    result = tw.fit(cost)
    toys = result.toys(100, seed=1)
    for name in "xsec", "jes":
        assert np.std(toys.values[name]) == pytest.approx(result.errors[name], rel=0.25)
    assert next(iter(result.impacts("s"))) == "xsec"


def test_a_noisy_template_weakens_the_limit():
    counts = np.random.default_rng(1).poisson(60 * SLOPE)
    exact, noisy = (
        tw.fit(tw.Binned({"s": tw.Template(PEAK, 0), "b": shape}, counts, EDGES)).expected_limits(
            "s"
        )
        for shape in (tw.Template(60 * SLOPE, 0), tw.Template(60 * SLOPE))
    )
    assert 1.25 < noisy[2] / exact[2] < 1.5  # the variance of each bin is doubled


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda: tw.Binned({"s": tw.Template(SIGNAL[1:])}, COUNTS, EDGES),
            "s has 14 bins and the data 15",
        ),
        (
            lambda: tw.Binned({"s": tw.Template((SIGNAL, 2 * EDGES))}, COUNTS, EDGES),
            "has an edge at",
        ),
        (
            lambda: tw.Binned({"s": tw.Template(SIGNAL)}, COUNTS, EDGES),
            "Bin 0 holds .* every template is empty",
        ),
        (
            lambda: tw.Unbinned({"s": tw.Template(SIGNAL)}, [0.5, 1.0], (0, 2)),
            r"shape for tw\.Binned",
        ),
        (lambda: tw.Template([0, 0]), "add up to 0"),
        (lambda: tw.Template([3, -1]), "as variances"),
        (lambda: tw.Template([3, 1], [1, 2, 3]), "3 variances for 2 bins"),
        (lambda: tw.Template([3, 1], shifts={"a": ([1], [2, 3])}), "same edges"),
        (lambda: tw.Template([3, 1], shifts={"a": 2}), "names to pairs"),
        (lambda: tw.Template([3, 1], scales={"a": (-0.1, 0.1)}), "positive factors"),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(tw.InputError, match=message):
        make()


def test_toys_vary_with_the_simulation():
    shapes = {"s": tw.Template(SIGNAL), "b": tw.Template(BACKGROUND)}
    result = tw.fit(tw.Binned(shapes, COUNTS, EDGES))
    assert np.std(result.toys(150, seed=1).values["s"]) == pytest.approx(
        result.errors["s"], rel=0.2
    )
    assert result.goodness(150, seed=1) == pytest.approx(result.pvalue, abs=0.15)


def test_many_histograms_share_a_prior():
    counts = np.random.default_rng(2).poisson(COUNTS, (3, 15))
    cost = tw.Binned(systematic(), counts, EDGES)
    alone = tw.fit(tw.Binned(systematic(), counts[2], EDGES))
    assert tw.fit_each(cost).errors["s"][2] == pytest.approx(alone.errors["s"], rel=1e-4)
    assert tw.fit(cost, shared=["s", "xsec"]).errors["xsec"] == pytest.approx(1, rel=1e-4)
