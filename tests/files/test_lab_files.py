"""Real exports, compared with readings that were recorded independently."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from talweg import FitWarning, InputError
from talweg.files.table import read_matrix, read_table


def test_every_export_gives_its_recorded_rows_and_sums(reference_data):
    folder = reference_data / "lab-files"
    index = json.loads((folder / "index.json").read_text())
    assert len(index) >= 12
    for name, entry in index.items():
        if entry["column_sums"] is None:
            with pytest.raises(InputError, match=r"line 2, column 2.*more than one point"):
                read_table(folder / name)
            continue
        table = read_table(folder / name, sheet=entry.get("sheet"), cells=entry.get("cells"))
        rows = np.column_stack(list(table.values()))
        ends = np.array([entry["first_row"], entry["last_row"]], dtype=float)
        assert len(rows) == entry["n_rows"], name
        assert_array_equal(rows[[0, -1]], ends, err_msg=name)
        assert_allclose(np.nansum(rows, axis=0), entry["column_sums"], rtol=1e-12, err_msg=name)


@pytest.mark.parametrize(
    ("name", "column", "rows", "first"),
    [
        ("Cassy.txt", 3, 6609, -1.42546245919478),
        ("dpKanne2_180403.dat", "Tau", 1081, 2.348),
        ("nacl01.dat", 2, 840, 31),
        ("Zmumu_Run2011A_masses.csv", "M", 10851, 89.9557),
    ],
)
def test_measurements(reference_data, name, column, rows, first):
    (values,) = read_table(reference_data / "real" / name).select(column).columns
    assert (len(values), values[0]) == (rows, first)


def test_a_spectrum_in_sections_gives_its_counts(reference_data):
    path = reference_data / "real" / "Mendocino_kelp.Spe"
    (counts,) = read_table(path).values()
    assert_array_equal(counts, np.loadtxt(path, skiprows=12, max_rows=8192))


def test_a_header_one_name_short_shifts_nothing(reference_data):
    with pytest.warns(FitWarning, match="6 names but the rows have 7"):
        table = read_table(reference_data / "real" / "co2-mm-mlo.csv")
    assert (table["Decimal Date"][0], table["Average"][0]) == (1958.2027, 315.71)


def test_supernovae_and_their_covariance(reference_data):
    folder = reference_data / "real"
    with pytest.warns(FitWarning, match="19 names but the rows have 18"):
        table = read_table(folder / "lcparam_DS17f.txt")
    assert_array_equal(table["mb"], np.loadtxt(folder / "lcparam_DS17f.txt")[:, 4])
    expected = np.loadtxt(folder / "sys_DS17f.txt")[1:].reshape(40, 40)
    assert_array_equal(read_matrix(folder / "sys_DS17f.txt"), expected)
