"""Real measurements, against fits made with SciPy and iminuit."""

import json

import numpy as np
import pytest
from scipy import integrate, special

import talweg as tw


@pytest.fixture(scope="module")
def real(reference_data):
    return reference_data / "real"


@pytest.fixture(scope="module")
def index(real):
    return json.loads((real / "index.json").read_text("utf-8"))


def check(result, reference, error_share=0.01):
    for name, value in reference["values"].items():
        error = reference["errors"][name]
        assert result.values[name] == pytest.approx(value, abs=0.01 * error), name
        assert result.errors[name] == pytest.approx(error, rel=error_share), name


def peaks(origin):
    heights = " + ".join(f"h{i}*exp(-0.5*((x - c{i})/s)^2)" for i in (1, 2, 3))
    return f"b0 + b1*(x - {origin}) + {heights}"


@pytest.mark.parametrize(
    ("number", "first", "model"), [(0, 4, "b + m*x"), (1, 0, "b + m*x"), (2, 4, "b + m*x + q*x^2")]
)
def test_hogg(real, index, number, first, model):
    _, x, y, sigma, *_ = np.loadtxt(real / "hogg2010_table1.csv", delimiter=",", skiprows=1)[
        first:
    ].T
    result = tw.fit(tw.LeastSquares(model, x, y, sigma))
    reference = index["hogg2010"]["fits"][number]
    check(result, reference)
    assert result.chi2 == pytest.approx(reference["cost_min"])
    assert ("poor-fit" in {note.kind for note in result.notes}) == (first == 0)


def test_mauna_loa(real, index):
    year, ppm = np.loadtxt(real / "co2-mm-mlo.csv", delimiter=",", skiprows=1, usecols=(1, 2)).T
    reference = index["mauna_loa"]["fits"][0]
    model = reference["model"].split(",")[0]
    result = tw.fit(tw.LeastSquares(model, {"t": year - 2000}, ppm))
    check(result, reference)
    assert result.chi2 == pytest.approx(reference["cost_min"])
    assert result.pvalue is None


def test_sodium_chloride(real, index):
    x, y = np.loadtxt(real / "nacl01.dat").T
    x, y = x[(x > 38) & (x < 45)], y[(x > 38) & (x < 45)]
    reference = index["xrd_nacl"]["fits"][0]
    check(tw.fit(tw.LeastSquares(peaks(41), x, y, np.sqrt(y)), reference["start"]), reference)


def test_torsion_pendulum(real, index):
    rows = (real / "Cassy.txt").read_text("utf-8").replace(",", ".").split("\n")
    t, angle = np.loadtxt([row for row in rows if row][5:], usecols=(0, 2)).T
    reference = index["torsion_pendulum"]["fits"][0]
    cost = tw.LeastSquares(reference["model"], {"t": t[t < 60]}, angle[t < 60])
    check(tw.fit(cost, reference["start"]), reference)


@pytest.mark.parametrize("systematics", [True, False])
def test_pantheon(real, index, systematics):
    def magnitude(z, Om, M):
        def inverse_hubble(t):
            return (Om * (1 + t) ** 3 + 1 - Om) ** -0.5

        distance = [integrate.quad(inverse_hubble, 0, end)[0] for end in z]
        return M + 5 * np.log10((1 + z) * np.array(distance))

    z, m, error = np.loadtxt(real / "lcparam_DS17f.txt", usecols=(1, 4, 5)).T
    matrix = np.loadtxt(real / "sys_DS17f.txt", skiprows=1).reshape(40, 40)
    yerr = tw.Covariance(matrix + np.diag(error**2)) if systematics else error
    reference = index["pantheon"]["fits"][0 if systematics else 1]
    result = tw.fit(tw.LeastSquares(magnitude, z, m, yerr), reference["start"])
    check(result, reference)
    assert result.chi2 == pytest.approx(reference["cost_min"])
    assert "numerical-derivatives" not in {note.kind for note in result.notes}


def test_pearson_york(real, index):
    x, y, wx, wy = np.loadtxt(real / "pearson_york.csv", delimiter=",", skiprows=1).T
    result = tw.fit(tw.LeastSquares("a + b*x", x, y, wy**-0.5, wx**-0.5), {"a": 5, "b": -0.5})
    check(result, index["pearson_york"]["fits"][0])
    assert [*result.values.values()] == pytest.approx([5.47991, -0.480533], abs=1e-6)


def masses(path):
    return np.genfromtxt(path, delimiter=",", names=True, usecols=["M"])["M"]


def test_cms_z(real, index):
    shapes = {"signal": tw.rename(tw.shapes.voigt, mu="m"), "background": tw.shapes.exponential}
    cost = tw.Unbinned(shapes, masses(real / "Zmumu_Run2011A_masses.csv"), (70, 110))
    reference = index["cms_z"]["fits"][0]
    result = tw.fit(
        cost,
        reference["start"],
        fixed={"gamma": 2.4952 / 2},
        tied={"signal": "10110*fs", "background": "10110*(1 - fs)"},
    )
    check(result, reference)


def test_cms_psi(real, index):
    shapes = {"ns": tw.rename(tw.shapes.gauss, mu="m"), "nb": tw.shapes.exponential}
    reference = index["cms_psi2s"]["fits"][0]
    result = tw.fit(
        tw.Unbinned(shapes, masses(real / "peakdata6.csv"), (3.5, 3.9)), reference["start"]
    )
    check(result, reference)
    assert result.minimum == pytest.approx(reference["cost_min"], abs=1e-3)


def test_muon_lifetime(real, index):
    def density(t, tau, fbg):
        area = tau * (np.exp(-1.5 / tau) - np.exp(-15 / tau))
        return (1 - fbg) * np.exp(-t / tau) / area + fbg / 13.5

    times = np.loadtxt(real / "dpKanne2_180403.dat", delimiter=",", usecols=2)
    reference = index["muon_lifetime"]["fits"][0]
    result = tw.fit(tw.Unbinned(density, times[times > 1.5], (1.5, 15)), reference["start"])
    check(result, reference)
    for name, offsets in reference["minos"].items():
        assert np.subtract(result.interval(name), result.values[name]) == pytest.approx(
            offsets, rel=0.01
        )
    assert "tau" in result.summary.intervals


def test_gamma_spectrum(real, index):
    counts = np.loadtxt(real / "Mendocino_kelp.Spe", skiprows=12, max_rows=8192)
    reference = index["hpge_gamma"]["fits"][0]
    result = tw.fit(
        tw.Counts(peaks(1650), np.arange(1500, 1800), counts[1500:1800]), reference["start"]
    )
    check(result, reference)
    assert result.chi2 == pytest.approx(reference["cost_min"])


def test_rutherford_geiger(real, index):
    def expected(k, lam):
        return 2608 * np.exp(k * np.log(lam) - lam - special.gammaln(k + 1))

    k, intervals = np.loadtxt(real / "rutherford_geiger.csv", delimiter=",", skiprows=1).T
    reference = index["rutherford_geiger"]["fits"][0]
    check(tw.fit(tw.Counts(expected, k, intervals), reference["start"]), reference)
    each = np.repeat(k, intervals.astype(int))
    result = tw.fit(tw.Counts("lam", np.arange(len(each)), each), reference["start"])
    assert result.values["lam"] == pytest.approx(reference["exact"]["lam"], rel=1e-9)
    assert result.errors["lam"] == pytest.approx(reference["exact"]["error"], rel=1e-6)


def test_battery_impedance(real, index):
    def circuit(f, R0, R1, C1, R2, W, T, C2):
        s = 2j * np.pi * f
        diffusion = W / (np.sqrt(s * T) * np.tanh(np.sqrt(s * T)))
        return R0 + 1 / (1 / R1 + s * C1) + 1 / (1 / (R2 + diffusion) + s * C2)

    f, resistance, reactance = np.loadtxt(real / "battery_impedance.csv", delimiter=",").T
    kept = reactance < 0
    reference = index["battery_impedance"]["fits"][0]
    result = tw.fit(
        tw.LeastSquares(circuit, f[kept], (resistance + 1j * reactance)[kept]), reference["start"]
    )
    check(result, reference)
    assert result.ndf == 114 - 7
