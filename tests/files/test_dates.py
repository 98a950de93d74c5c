"""Dates, times of day and durations in files."""

import datetime as dt

import numpy as np
import pytest

import talweg as tw

STAMPS = [dt.datetime(2024, 1, 5, 9, 30), dt.datetime(2024, 2, 13, 14), dt.datetime(2024, 3, 1)]


@pytest.fixture
def table(tmp_path):
    def read(cells, header="when;y", **options):
        separator = ";" if ";" in header else " "
        rows = (f"{cell}{separator}{j}.5" for j, cell in enumerate(cells))
        (tmp_path / "log.csv").write_text("\n".join([header, *rows]))
        return tw.read_table(tmp_path / "log.csv", **options)

    return read


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%dT%H:%M:%S", "%Y/%m/%d %H:%M", "%d.%m.%Y %H:%M", "%d.%m.%y %H:%M:%S",
        "%m/%d/%y %I:%M %p", "%d/%m/%Y, %H:%M", "%d %b %Y %H:%M",
        "%B %d, %Y %I:%M %p", "%d-%b-%y %H:%M", "%a %b %d %H:%M:%S %Y",
    ],
)  # fmt: skip
def test_a_date_is_read_however_it_is_written(table, form):
    assert table([each.strftime(form) for each in STAMPS])["when"].tolist() == STAMPS


@pytest.mark.parametrize(
    ("form", "header"),
    [("%F %T", "when y"), ("%m/%d/%Y %I:%M %p", "when time half y"), ("%F;%R", "when;Time;y")],
)
def test_a_time_of_day_in_the_next_column_belongs_to_the_date(table, form, header):
    selection = table([each.strftime(form) for each in STAMPS], header).select("when", "y")
    assert selection.columns[0].tolist() == STAMPS
    assert "'when' has its time of day from" in selection.message


def test_a_date_that_reads_two_ways_is_refused_once_it_is_used(table):
    cells = ["01/01/2024", "01/02/2024", "01/03/2024"]
    assert table(cells)["y"].tolist() == [0.5, 1.5, 2.5]
    with pytest.raises(
        tw.InputError, match=r"line 3: .*1 February 2024 or 2 January 2024.*dmy.*mdy"
    ):
        table(cells)["when"]
    assert table(cells, dates="dmy")["when"][2] == np.datetime64("2024-03-01")
    assert table(cells, dates="mdy")["when"][2] == np.datetime64("2024-01-03")
    with pytest.raises(tw.InputError, match="13 January 2024 or 24 January 2013"):
        table(["13/01/24", "14/01/24"])["when"]


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (["13/01/2024", "01/14/2024", "15/01/2024"], "line 3: .* in the order of those before"),
        (["2024-01-01", "2024-02-30", "2024-03-01"], "line 3: '2024-02-30' is no date"),
        (["2024-01-01", "later", "2024-03-01"], "line 3: 'later' is no date"),
        (["2024-01-01 10:00Z", "2024-01-02 10:00"], "line 3: the time zone"),
        (["2024-01-01 10:00 PST", "2024-06-02 10:00 PDT"], "line 3: the time zone"),
        (["10:00:00", "10:61:00", "11:00:00"], "line 3: '10:61:00' is no time"),
        (["00:00", "00:30", "01:00"], "hh:mm.*mm:ss"),
    ],
)
def test_a_broken_cell_is_named(table, cells, words):
    with pytest.raises(tw.InputError, match=words):
        table(cells).select("when")


def test_zones_and_gaps(table):
    found = table(["2024-03-31T01:30+01:00", "n/a", "2024-03-31T03:30+02:00"]).select("when", "y")
    assert found.columns[0].tolist() == [dt.datetime(2024, 3, 31, hour, 30) for hour in (0, 1)]
    assert found.left_out == (3,)


@pytest.mark.parametrize(
    ("cells", "options", "seconds"),
    [
        (["0:00:01,5", "25:00:00", "1 day, 2:00:00"], {}, [1.5, 90_000, 93_600]),
        (["23:59:00", "00:00:30", "00:02:00"], {}, [86_340, 86_430, 86_520]),
        (["12:15 AM", "11:00 AM", "12:30 PM"], {}, [900, 39_600, 45_000]),
        (["08:30", "09:00"], {}, [30_600, 32_400]),
        (["00:30", "09:00"], {"dates": "mm:ss"}, [30, 540]),
        (["01:30", "09:00"], {"header": "when (mm:ss);y"}, [90, 540]),
    ],
)
def test_times_are_durations(table, cells, options, seconds):
    assert (table(cells, **options)["when"] / np.timedelta64(1, "s")).tolist() == seconds


@pytest.mark.parametrize("line", [1, 4])
def test_a_dated_row_with_a_broken_number_is_no_header_or_footer(tmp_path, line):
    rows = ["date,y", *(f"2024-01-0{day},{day}.5" for day in range(1, 5))]
    rows[line] = "2024-01-09,#DIV/0!"
    (tmp_path / "log.csv").write_text("\n".join(rows))
    with pytest.raises(
        tw.InputError, match=f"line {line + 1}: .* where the other rows have a number"
    ):
        tw.read_table(tmp_path / "log.csv")


def test_dates_that_were_saved_as_numbers_are_pointed_out(table):
    with pytest.warns(tw.FitWarning, match="20240131, which are not read as dates"):
        table(["20240131", "20240201"], "Date;y").select("Date")


def test_labels_stay_text(table):
    for cells in (["May", "June"], ["1.2.3", "1.2.4"], ["10-20", "20-30"]):
        assert table(cells).date_columns == ()
