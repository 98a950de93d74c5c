"""Real files through the command, without start values, against recorded fits."""

import json

import pytest

LINES = " + ".join(f"h{j}*exp(-0.5*((x-c{j})/s)^2)" for j in (1, 2, 3))
FITS = {
    ("pearson_york", 0): "-m a+b*x --xerr 1/sqrt(wx) --yerr 1/sqrt(wy)",
    ("hogg2010", 1): "-m b+m*x --yerr sigma_y",
    ("cms_psi2s", 0): "--events --x M --range 3.5:3.9 -m 'ns=gauss(M, m, sigma)' -m nb=exponential",
    (
        "hpge_gamma",
        0,
    ): f"--counts --cells 13:8204 --range 1500:1799 -m 'b0 + b1*(x-1650) + {LINES}'",
}


@pytest.mark.parametrize(("name", "position"), FITS)
def test_agrees_with_the_record(talweg, reference_data, name, position):
    entry = json.loads((reference_data / "real" / "index.json").read_text())[name]
    path, recorded = reference_data / "real" / entry["files"][0], entry["fits"][position]
    found = talweg.json(f"fit '{path}' {FITS[name, position]}")["parameters"]
    for parameter, value in recorded["values"].items():
        assert found[parameter]["value"] == pytest.approx(
            value, abs=0.01 * found[parameter]["error"]
        )
