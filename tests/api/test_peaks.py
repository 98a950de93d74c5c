"""Models of many peaks. Spectra are simulated with NumPy, but for those of the reference data."""

import json
import pickle

import numpy as np
import pytest
from interpreting import interpreted  # noqa: F401
from lmfit import models
from numpy.testing import assert_allclose
from scipy import stats

import talweg as tw

LINE = "c0 + c1*x"
GAUSS = tw.shapes.gauss


def spectrum(count, seed=0, density=stats.norm):
    random = np.random.default_rng(seed)
    x = np.linspace(0, count + 1, 60 * (count + 1))
    mu = np.arange(1, count + 1) + random.uniform(-0.3, 0.3, count)
    area, width = random.uniform(3, 20, count), random.uniform(0.06, 0.12, count)
    mean = 5 + 0.1 * x + density.pdf(x[:, None], mu, width) @ area
    return x, mean + random.normal(size=len(x)), {"area": area, "mu": mu}, mean


X, Y, TRUTH, MEAN = spectrum(3)


def cost(*count, y=Y, shape=GAUSS, **options):
    return tw.LeastSquares(tw.peaks(shape, *count, **{"baseline": LINE} | options), X, y, 1.0)


def assert_found(result, truth):
    for name, values in truth.items():
        assert result.values[name].shape == values.shape
        assert (abs(result.values[name] - values) < 4 * result.errors[name]).all()


@pytest.fixture(scope="module")
def three():
    return tw.fit(cost())


@pytest.mark.parametrize(("count", "given"), [(30, 30), (11, None)])
def test_many_peaks_need_no_start(count, given):
    x, y, truth, _ = spectrum(count, count)
    assert_found(tw.fit(tw.LeastSquares(tw.peaks(GAUSS, given, baseline=LINE), x, y, 1.0)), truth)


def by_lmfit(kind, x, y, rows, line):
    model = sum((kind(prefix=f"p{j}_") for j in range(len(rows))), models.LinearModel())
    start = model.make_params(intercept=line[0], slope=line[1])
    for j, row in enumerate(rows):
        for name, value in zip(("amplitude", "center", "sigma", "gamma"), row, strict=False):
            start[f"p{j}_{name}"].set(value, vary=True, expr="")
    noisy = model.eval(start, x=x) + y
    return noisy, model.fit(noisy, start, x=x, scale_covar=False)


RAMAN = [(4e3, 1200, 70), (3e4, 1350, 55), (6e3, 1510, 60), (1.3e4, 1585, 28), (2e3, 1618, 14)]
XPS = [(400, 284.8, 0.5, 0.12), (140, 286.2, 0.5, 0.15), (50, 288.9, 0.55, 0.15)]


@pytest.mark.parametrize(
    ("shape", "kind", "x", "rows"),
    [
        (tw.shapes.lorentz, models.LorentzianModel, np.linspace(800, 2000, 600), RAMAN),
        (tw.shapes.voigt, models.VoigtModel, np.linspace(294, 280, 281), XPS),
    ],
)
def test_overlapping_bands_agree_with_lmfit_from_the_truth(shape, kind, x, rows):
    y, peer = by_lmfit(kind, x, np.random.default_rng(2).normal(size=len(x)), rows, (20, 0.01))
    result = tw.fit(tw.LeastSquares(tw.peaks(shape, baseline=LINE), x, y, 1.0))
    assert result.chi2 == pytest.approx(peer.chisqr, abs=1e-3)
    table = result.peaks()
    for ours, theirs in zip(table.values, ("center", "amplitude", "height", "fwhm"), strict=True):
        found = [peer.params[f"p{j}_{theirs}"] for j in range(len(rows))]
        errors = np.array([each.stderr for each in found])
        values = np.array([each.value for each in found])
        slack = 3e-4 * values * (ours == "fwhm")  # lmfit approximates that of a Voigt profile
        assert (abs(table.values[ours] - values) < 0.05 * errors + slack).all()
        assert_allclose(table.errors[ours], errors, rtol=0.03)


def test_gamma_lines_agree_with_their_reference(reference_data):
    folder = reference_data / "real"
    counts = np.loadtxt(folder / "Mendocino_kelp.Spe", skiprows=1512, max_rows=300)
    model = tw.peaks(GAUSS, 3, shared=["sigma"], baseline=LINE)
    result = tw.fit(tw.Counts(model, np.arange(1500, 1800), counts))
    (known,) = json.loads((folder / "index.json").read_text("utf-8"))["hpge_gamma"]["fits"]
    assert result.chi2 == pytest.approx(known["cost_min"], abs=1e-3)
    table = result.peaks()
    for column, letter in (("position", "c"), ("height", "h")):
        for ours, theirs in ((table.values, known["values"]), (table.errors, known["errors"])):
            wanted = [theirs[f"{letter}{j}"] for j in (1, 2, 3)]
            assert_allclose(ours[column], wanted, rtol=1e-4 if ours is table.values else 0.01)


def test_dips_are_found():
    assert_found(tw.fit(cost(y=100 - Y)), TRUTH | {"area": -TRUTH["area"]})


def test_a_nonlinear_baseline_needs_no_start():
    y = Y - 0.1 * X + 60 * np.exp(-X / 0.8)
    assert_found(tw.fit(cost(y=y, baseline="c + b*exp(-x/t)")), TRUTH)


def test_neither_a_spike_nor_noise_that_grows_with_the_signal_is_a_peak():
    y = np.random.default_rng(3).poisson(30 * MEAN) / 30
    y[5] += 4
    result = tw.fit(tw.LeastSquares(tw.peaks(GAUSS, baseline=LINE), X, y))
    assert_allclose(result.values["mu"], TRUTH["mu"], atol=0.01)


def test_smoothed_noise_is_not_taken_for_a_crowd_of_peaks():
    y = MEAN + np.convolve(Y - MEAN, np.ones(5) / 3, "same")
    assert len(tw.fit(tw.LeastSquares(tw.peaks(GAUSS, baseline=LINE), X, y)).peaks()) == 3


def test_a_baseline_that_holds_an_array_is_known_at_the_data_alone():
    result = tw.fit(cost(baseline=lambda x, c0, c1: c0 + c1 * X))
    assert_allclose(sum(result.components(X).values()), Y - result.residuals)
    with pytest.raises(tw.InputError, match="fitted points only"):
        result.components([1.05, 2.05])


def test_noise_has_no_peaks():
    for seed in range(5):
        with pytest.raises(tw.InputError, match="No peak stands out"):
            tw.fit(cost(y=np.random.default_rng(seed).normal(size=len(X))))


def test_peaks_rise_whatever_the_order_of_their_starts(three):
    start = {"mu": TRUTH["mu"][::-1], "area": 9, "sigma": 0.1, "c0": 5, "c1": 0}
    for result in (tw.fit(cost(), start), tw.fit(cost(at=TRUTH["mu"][::-1] + 0.05))):
        assert_allclose(result.values["area"], three.values["area"], rtol=1e-4)


def test_positions_choose_among_the_peaks():
    assert tw.fit(cost(at=[TRUTH["mu"][1]])).values["mu"] == pytest.approx(TRUTH["mu"][1], abs=0.02)


def test_elements_can_be_fixed_tied_and_given_priors():
    whole = cost(3) + tw.Prior({"area[2]": (10, 1e-4)})
    values = tw.fit(whole, fixed={"sigma[0]": 0.1}, tied={"sigma[2]": "sigma[1]"}).values
    assert (values["sigma[0]"], values["sigma[2]"]) == (0.1, values["sigma[1]"])
    assert values["area[2]"] == pytest.approx(10, abs=1e-3)


def test_components_are_the_peaks_and_the_baseline(three):
    parts, values = three.components(X), three.values
    assert list(parts) == ["peak 0", "peak 1", "peak 2", "baseline"]
    wanted = values["area[1]"] * stats.norm.pdf(X, values["mu[1]"], values["sigma[1]"])
    assert_allclose(parts["peak 1"], wanted, atol=1e-12)
    assert_allclose(sum(parts.values()), three.predict(X)[0])


def test_any_sum_has_components_and_peaks(three):
    formula = " + ".join(f"h{j}*exp(-(x - m{j})**2/w{j})" for j in range(3)) + " + c0 + c1*x"
    start = {f"m{j}": mu for j, mu in enumerate(TRUTH["mu"])} | {"c0": 5, "c1": 0}
    start |= {f"{name}{j}": value for j in range(3) for name, value in (("h", 50), ("w", 0.02))}
    result = tw.fit(tw.LeastSquares(formula, X, Y, 1.0), start)
    parts = result.components([0.5, 7.0])
    assert list(parts) == ["h0, m0, w0", "h1, m1, w1", "h2, m2, w2", "c0", "c1"]
    assert_allclose(sum(parts.values()), result.predict([0.5, 7.0])[0])
    for table in (result.peaks(), tw.fit(cost(shape="exp(-(x - mu)**2/w)")).peaks()):
        assert_allclose(table.to_pandas(), three.peaks().to_pandas(), rtol=1e-3)


def test_the_table_survives_saving(three, tmp_path):
    three.save(tmp_path / "fit.json")
    for table in (
        tw.load(tmp_path / "fit.json").peaks(),
        pickle.loads(pickle.dumps(three)).peaks(),
    ):
        assert list(table) == list(three.peaks())
    assert_allclose(three.peaks()["fwhm"], np.sqrt(8 * np.log(2)) * three.values["sigma"])
    assert "number of peaks (3) was fitted" in str(three)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: tw.fit(cost(at=[1, 70])), "peak at 70 lies outside the data.* 0 to 4"),
        (lambda: tw.fit(cost(1), {"mu": [-3]}), "outside the data"),
        (lambda: tw.fit(cost(3), {"mu": [1, 2]}), "one for each of the 3 peaks"),
        (lambda: tw.fit(cost(), fixed={"mu[0]": 1}), "count or positions"),
        (lambda: tw.fit(cost(100)), "too few"),
        (lambda: tw.fit(cost(3, y=[Y, Y]), shared=["c0"]), "global fit"),
        (lambda: cost(0), "from 1 to 250"),
        (lambda: cost(2, at=[1]), "count is 2"),
        (lambda: cost(at=[np.nan]), "finite position"),
        (lambda: cost(shared=["sigam"]), "Did you mean 'sigma'"),
        (lambda: cost(shape=tw.shapes.exponential), "must be called mu"),
        (lambda: cost(baseline="sigma*x"), "tw.rename"),
        (lambda: tw.fit(cost(shape="mu*x")), "has no peak"),
        (lambda: tw.fit(tw.Unbinned(tw.peaks(GAUSS, 2), X, (0, 4))), "tw.Counts"),
        (lambda: tw.fit(tw.LeastSquares(LINE, X, Y)).peaks(), "no summand"),
    ],
)
def test_bad_input_names_its_mend(call, words):
    with pytest.raises(tw.InputError, match=words):
        call()
