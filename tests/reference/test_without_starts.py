"""Real measurements without start values, against fits that SciPy and iminuit made with them."""

import json

import numpy as np
import pytest
from formulas import as_function
from reference.test_measurements import check, masses, peaks

import talweg as tw

pytestmark = pytest.mark.study

traced_or_not = pytest.mark.parametrize("opaque", [False, True], ids=["traced", "opaque"])


@pytest.fixture(scope="module")
def real(reference_data):
    return reference_data / "real"


@pytest.fixture(scope="module")
def fits(real):
    index = json.loads((real / "index.json").read_text("utf-8"))
    return {name: entry["fits"][-1] for name, entry in index.items()}


@traced_or_not
def test_torsion_pendulum(real, fits, opaque):
    table, reference = tw.read_table(real / "Cassy.txt"), fits["torsion_pendulum"]
    t, _, angle, *_ = table.values()
    model = as_function(reference["model"], reference["values"], opaque, ["t"])
    check(tw.fit(tw.LeastSquares(model, t[t < 60], angle[t < 60])), reference)


@traced_or_not
def test_sodium_chloride(real, fits, opaque):
    table, reference = np.loadtxt(real / "nacl01.dat"), fits["xrd_nacl"]
    x, y = table[abs(table[:, 0] - 41.5) < 3.5].T
    model = as_function(peaks(41), reference["values"], opaque)
    check(tw.fit(tw.LeastSquares(model, x, y, np.sqrt(y))), reference)


@traced_or_not
def test_gamma_spectrum(real, fits, opaque):
    counts = np.loadtxt(real / "Mendocino_kelp.Spe", skiprows=1512, max_rows=300)
    model = as_function(peaks(1650), fits["hpge_gamma"]["values"], opaque)
    check(tw.fit(tw.Counts(model, np.arange(1500, 1800), counts)), fits["hpge_gamma"])


@traced_or_not
def test_muon_lifetime(real, fits, opaque):
    formula = "(1 - fbg)*exp(-x/tau)/(tau*(exp(-1.5/tau) - exp(-15/tau))) + fbg/13.5"
    times = np.loadtxt(real / "dpKanne2_180403.dat", delimiter=",", usecols=2)
    cost = tw.Unbinned(as_function(formula, ["tau", "fbg"], opaque), times[times > 1.5], (1.5, 15))
    check(tw.fit(cost), fits["muon_lifetime"])


def test_cms_z(real, fits):
    shapes = {"s": tw.rename(tw.shapes.voigt, mu="m"), "b": tw.shapes.exponential}
    cost = tw.Unbinned(shapes, masses(real / "Zmumu_Run2011A_masses.csv"), (70, 110))
    result, reference = tw.fit(cost, fixed={"gamma": 2.4952 / 2}), fits["cms_z"]
    values = dict(reference["values"])
    assert result.propagate("s/(s + b)")[0] == pytest.approx(values.pop("fs"), abs=1e-4)
    check(result, reference | {"values": values})


@pytest.mark.parametrize(
    "shapes",
    [
        {"ns": tw.rename(tw.shapes.gauss, mu="m"), "nb": tw.shapes.exponential},
        {"ns": "exp(-0.5*((x - m)/sigma)^2)", "nb": "exp(-x/tau)"},
    ],
    ids=["shapes", "formulas"],
)
def test_cms_psi(real, fits, shapes):
    cost = tw.Unbinned(shapes, masses(real / "peakdata6.csv"), (3.5, 3.9))
    check(tw.fit(cost), fits["cms_psi2s"])


def test_battery_impedance_reaches_the_lower_of_its_minima(real, fits):
    reference = fits["battery_impedance"]
    formula = reference["model"].split(",")[0].replace("s*", "2j*pi*x*")
    f, real_part, imaginary = np.loadtxt(real / "battery_impedance.csv", delimiter=",").T
    kept, model = imaginary < 0, as_function(formula, reference["values"])
    result = tw.fit(tw.LeastSquares(model, f[kept], (real_part + 1j * imaginary)[kept]))
    assert result.chi2 <= reference["cost_min"] * (1 + 1e-6)
