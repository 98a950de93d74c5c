"""The flags for bands, inverse prediction, rivals, fitted scatter and dates, on simulated data."""

import csv
from pathlib import Path

import matplotlib.dates
import numpy as np
import pytest
from astropy import units

import talweg as tw

DAYS = np.array([0.0, 1, 3, 4, 6, 9])
Y = np.array([1.1, 1.6, 4.4, 4.7, 7.5, 9.8])
FIT = 'fit log.csv -m "a + b*x" --dates dmy'


@pytest.fixture
def talweg(talweg):
    rows = (f"{1 + day:02.0f}/03/2024,{y},-0.1,0.2" for day, y in zip(DAYS, Y, strict=True))
    Path("log.csv").write_text("\n".join(["=day,y,low,high", *rows]))
    return talweg


def line(*errors):
    return tw.fit(tw.LeastSquares("a + b*x", DAYS, Y, *errors))


def test_the_flags_give_what_the_result_does(talweg):
    flags = "--band 2024-03-06 --observation --cl 0.9 --invert 5+-0.1 --criteria --rival a"
    found, result = talweg.json(f"{FIT} {flags} --derive r=a/b --intervals"), line()
    sections = {key: each["rows"] for key, each in found["sections"].items()}
    (band,), (inverse,) = sections["band"].values(), sections["inverse"].values()
    assert (band["low"], band["high"]) == pytest.approx(result.band(5, 0.9, True))
    assert tuple(inverse.values()) == pytest.approx(result.invert(5, 0.1))
    assert sections["criteria"]["AIC"]["value"] == pytest.approx(result.aic)
    assert list(sections["ranking"]) == ["a + b*x", "a"]
    assert tuple(sections["intervals"]["r"].values()) == pytest.approx(result.interval("a/b", 0.9))


def test_residuals_are_written_beside_their_dates(talweg):
    talweg.run(f"{FIT} --residuals r.csv --range 2024-03-01:2024-03-10")
    rows = list(csv.DictReader(Path("r.csv").read_text().splitlines()))
    assert rows[2]["'=day"] == "2024-03-04 00:00:00"
    assert [float(row["pull"]) for row in rows] == pytest.approx(line().pulls)


@pytest.mark.parametrize(
    ("flags", "yerr"),
    [
        ("--yerr high --yerr fit=s", 0.2 + tw.Uncertainty("s")),
        ("--yerr high:fit=s", tw.Uncertainty("s", times=0.2)),
        ("--yerr fit=s:relative", tw.Uncertainty("s", relative=True)),
        ("--yerr low:plus=high", tw.Asymmetric(0.1, 0.2)),
    ],
)
def test_fitted_sizes_and_unequal_bars(talweg, flags, yerr):
    talweg.run(f"{FIT} {flags} --report fit.json")
    assert dict(tw.load("fit.json").errors) == pytest.approx(line(yerr).errors, rel=1e-4)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ('fit log.csv -m "a + b*x"', "--dates dmy"),
        (f"{FIT} --band 5", "as 2024-03-31T18:30"),
        (f"{FIT} --range 2025-01-01:", "no row is in"),
        (f"{FIT} --invert 50 --within 0:9", "--invert: the curve never passes"),
        (f"{FIT} --observation", "no effect without --band"),
        (f"{FIT} --yerr 0.1*x", "holds dates or times"),
    ],
)
def test_refusals(talweg, words, message):
    assert message in talweg.refusal(words)


def test_the_plot_shows_dates_and_units():
    dates = np.datetime64("2024-03-01") + DAYS.astype("m8[D]")
    above, below = tw.fit(tw.LeastSquares("a + b*x", dates, Y * units.kg)).plot().axes[:2]
    assert (below.get_xlabel(), above.get_ylabel()) == ("Date", "y (kg)")
    assert above.lines[0].get_xdata() == pytest.approx(matplotlib.dates.date2num(dates))
    assert isinstance(below.xaxis.get_major_formatter(), matplotlib.dates.ConciseDateFormatter)
