"""Several files, several columns or a column of labels as data sets."""

import csv
import io
from pathlib import Path

import numpy as np
import pytest

X = np.linspace(0, 4, 9)
Y = np.random.default_rng(0).normal(np.arange(3)[:, None] + 2 * X, 0.1)
CENTRED = X - X.mean()
SLOPES = Y @ CENTRED / (CENTRED @ CENTRED)
MODEL = '--model "a + b*x" --yerr 0.1'


@pytest.fixture
def talweg(talweg):
    for j, y in enumerate(Y):
        talweg.write(f"run{j}.csv", {"x": X, f"U{j}": y})
    talweg.write("wide.csv", {"x": X, "A": Y[0], "B": Y[1], "C": Y[2]})
    talweg.write(
        "numbered.csv", {"run": np.repeat([8, 9, 10], 9), "x": np.tile(X, 3), "y": Y.ravel()}
    )
    rows = (
        f"{name};{x};{y[i]}"
        for i, x in enumerate(X)
        for name, y in zip(["=Al", "Cu", "Zn"], Y, strict=True)
    )
    Path("long.csv").write_text("\n".join(["metal;x;y", *rows]).replace(".", ","))
    return talweg


@pytest.mark.parametrize(
    ("sets", "groups"),
    [
        ("run0.csv run1.csv run2.csv", ["run0.csv", "run1.csv", "run2.csv"]),
        ("wide.csv --y A --y B --y C", ["A", "B", "C"]),
        ("long.csv --by metal", ["=Al", "Cu", "Zn"]),
        ("numbered.csv --by run", ["8", "9", "10"]),
    ],
)
def test_a_shared_slope_is_the_mean_and_without_it_each_has_its_own(talweg, sets, groups):
    document = talweg.json(f"fit {sets} {MODEL} --shared b")
    assert document["sets"]["groups"] == groups
    assert document["parameters"]["b"]["value"] == pytest.approx(SLOPES.mean())
    assert document["parameters"]["a[2]"]["value"] == pytest.approx(Y[2].mean() - 2 * SLOPES.mean())
    each = talweg.json(f"fit {sets} {MODEL}")
    assert [each[group]["b"] for group in groups] == pytest.approx(SLOPES)
    assert all(group in talweg.run(f"fit {sets} {MODEL}").stdout for group in groups)


def test_a_global_fit_has_the_further_results_and_can_be_shown_again(talweg):
    further = '--intervals --derive "d=a[2] - a[0]" --toys 20 --plot all.png --report all.json'
    printed = talweg.run(
        f"fit long.csv --by metal {MODEL} --shared b --fixed a[1]=1 {further}"
    ).stdout
    assert f"{Y[2].mean() - Y[0].mean():.2f} ± 0.05" in printed
    assert Path("all.png").stat().st_size
    assert talweg.run("show all.json").stdout == printed


def test_a_label_is_no_formula_in_a_spreadsheet(talweg):
    printed = talweg.run(f"fit long.csv --by metal {MODEL} --report csv").stdout
    assert [row[0] for row in csv.reader(io.StringIO(printed))] == ["data set", "'=Al", "Cu", "Zn"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run0.csv --shared b", "several files"),
        ("run0.csv run0.csv --shared b", "given twice"),
        ("run0.csv run1.csv --shared c", "--shared: there is no parameter 'c'"),
        ("run0.csv run1.csv --intervals", "Add --shared"),
        ("long.csv --by metall", "--by: "),
        ("run0.csv run1.csv --report latex", "Use csv"),
    ],
)
def test_refusals(talweg, words, message):
    assert message in talweg.refusal(f"fit {words} {MODEL}")


def test_a_bad_error_is_placed_in_its_own_file(talweg):
    for j, y in enumerate(Y[:2]):
        talweg.write(f"run{j}.csv", {"x": X, "y": y, "sy": np.where(j * X == 1, -1, 0.1)})
    message = talweg.refusal('fit run0.csv run1.csv --model "a + b*x" --yerr sy --shared b')
    assert "run1.csv, line 4" in message
