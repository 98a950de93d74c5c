"""Finding the table in text. All numbers are made up."""

import io
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from talweg import FitWarning, InputError
from talweg.files import storage
from talweg.files.table import read_matrix, read_table

NAN = np.nan
CLEAN = "x,y\n0.5,1200.25\n1.5,-2\n3,0.001\n"
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
COLUMNS = [[0.5, 1.5, 3], [1200.25, -2, 0.001]]


@pytest.fixture
def read(tmp_path):
    def read(content, reader=read_table, **options):
        path = tmp_path / "data.txt"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return reader(path, **options)

    return read


SAME_AS_CLEAN = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "   "),
    "padded": CLEAN.replace(",", " , "),
    "uneven tabs": "x\t\ty\n0.5\t1200.25\n1.5\t\t-2\n3\t\t\t0.001",
    "decimal commas": GERMAN,
    "decimal commas and spaces": GERMAN.replace(";", " "),
    "quoted decimal commas": 'x,y\n"0,5","1200,25"\n"1,5",-2\n3,"0,001"\n',
    "all quoted": '"x","y"\n"0.5","1200.25"\n"1.5","-2"\n"3","0.001"\n',
    "thousands commas": CLEAN.replace("1200.25", '"1,200.25"'),
    "thousands points": GERMAN.replace("1200", "1.200"),
    "thousands spaces": GERMAN.replace("1200", "1\u202f200"),
    "thousands apostrophes": CLEAN.replace("1200", "1'200"),
    "typographic minus": CLEAN.replace("-", "−"),
    "Fortran exponent": CLEAN.replace("0.001", "1.0D-03"),
    "CR LF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "CR CR LF": CLEAN.replace("\n", "\r\r\n"),
    "UTF-8 that is also Windows-1252": "Δt;σ\n\n" + GERMAN.replace("-", "−"),
    "NUL": CLEAN.replace("\n", "\n\0"),
    "BOM": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "title and footer": "Pendulum, second try\n\n" + CLEAN + "End of data\n",
    "a date as the footer": CLEAN + "2024-01-02\n",
    "padded title": "Pendulum,\n,\n" + CLEAN + ",\n,\n",
    "long preamble": "".join(f"Setting {n},{n}.5\n" for n in range(12)) + CLEAN,
    "settings": "MIN=0\t1\nGain: 4\n" + CLEAN.replace(",", "\t"),
    "comments": "# made up\n" + CLEAN.replace("-2\n", "-2 # 1,2\n# 7,8\n% again\n"),
    "commented header": "# " + CLEAN.replace(",", " "),
    "header with spaces over commas": CLEAN.replace("x,y", "# x y"),
    "header with commas over spaces": "x, y\n" + CLEAN[4:].replace(",", " "),
    "header aligned by tabs": "x\t\ty\n" + CLEAN[4:].replace(",", "\t"),
    "labelled header": "Data: " + CLEAN.replace(",", " "),
    "blank lines": CLEAN.replace("\n", "\n\n  \n"),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "margin": "".join(f",{line}\n" for line in CLEAN.split()),
    "remark": CLEAN.replace("-2", "-2,bumped the table"),
    "Markdown": "```\n|x|y|\n|---|--:|\n|0.5|1200.25|\n|1.5|-2|\n|3|0.001|\n```",
    "rows down to a formatted cell": CLEAN + ",\n" * 5000,
    "a remark far below": CLEAN + "\n" * 5000 + "End\n",
    "remarks below the header": CLEAN.replace("y\n", "y\n# second run\n# lamp off\n"),
    "a header above many comments": "# x y\n" + "# kept in the dark room\n" * 5 + CLEAN[4:],
    "a header above settings": "# x y\n# Author: Ann Lee\n" + CLEAN[4:],
    "a setting beside the names": CLEAN.replace("x,y", "x,y,,Gain,10"),
    "a setting in one cell": CLEAN.replace("x,y", "x,y,Gain: 10"),
    "banner": "$" * 200 + "\n" + CLEAN,
    "group row": "Run A,Run B\n" + CLEAN,
}


@pytest.mark.parametrize("content", SAME_AS_CLEAN.values(), ids=SAME_AS_CLEAN)
def test_reads_like_the_clean_file(read, content):
    table = read(content)
    assert list(table) == ["x", "y"]
    assert_array_equal(list(table.values()), COLUMNS)


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("", ["column1", "column2"]),
        ("Begin of the data\n", ["column1", "column2"]),
        ("t\tU\n(s)\t( mV )\n\n", ["t (s)", "U (mV)"]),
        ("t\tU\ns\tm/s\n", ["t (s)", "U (m/s)"]),
        ("t\tU\n10^3 s\t(V)\n", ["t (10^3 s)", "U (V)"]),
        ("t\tU\n-\tV\n", ["t", "U (V)"]),
        ("n\tCH3\tDelay\tStep\nIndex\tVolt\t-2e-3\t1e-6\n", ["n (Index)", "CH3 (Volt)"]),
        ("Time of day\tNumber of counts\n", ["Time of day", "Number of counts"]),
        ("# Columns: time voltage\n# made up today\n# never measured here\n", ["time", "voltage"]),
        ("Ohm's law\t\nV\tA\n", ["V", "A"]),
        ("U\tU\n", ["U_1", "U_2"]),
        ("Left\tRight\nmass\tmass\n", ["Left mass", "Right mass"]),
        ("t (s) U [V]\n", ["t (s)", "U [V]"]),
        ("Kanal 1   Kanal 2\n", ["Kanal 1", "Kanal 2"]),
        ('"Time\n(s)"\tZ"/ohm\n', ["Time (s)", 'Z"/ohm']),
        ("Länge\tT/°C\n", ["Länge", "T/°C"]),
        ("Weg/µm\tGröße\n", ["Weg/µm", "Größe"]),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_names(read, header, names, encoding):
    table = read((header + CLEAN[4:].replace(",", "\t")).encode(encoding))
    assert list(table) == names
    assert_array_equal(list(table.values()), COLUMNS)


@pytest.mark.parametrize(
    ("content", "options", "columns"),
    [
        ("1\t1.250\n2\t2.125\n", {}, [[1, 2], [1.25, 2.125]]),
        ("1.5\n2\n", {}, [[1.5, 2]]),
        ("x,y\n1,2\n", {}, [[1], [2]]),
        ("0,57\n1,203\n", {}, [[0, 1], [57, 203]]),
        ("t\n1,5\n2,25\n", {"decimal": ","}, [[1.5, 2.25]]),
        ("1;1,234\n2;2,500\n", {"decimal": ","}, [[1, 2], [1.234, 2.5]]),
        ("1;1,234\n2;2,500\n", {"decimal": "."}, [[1, 2], [1234, 2500]]),
        ("1:2\n3:4\n", {"separator": ":"}, [[1, 3], [2, 4]]),
        ("x,y\n1,\n2,NA\n3,4\n,5\n", {}, [[1, 2, 3, NAN], [NAN, NAN, 4, 5]]),
        ("x\ty\tz\n1\t\t3\n4\t5\t\n", {}, [[1, 4], [NAN, 5], [3, NAN]]),
        ("x,y\n1,OVER\n2,-999.0\n3,4\n", {"missing": ["over", "-999"]}, [[1, 2, 3], [NAN, NAN, 4]]),
        ("1,2\n3,4\nagain\n5,6\n7,8\n", {"cells": "4:"}, [[5, 7], [6, 8]]),
        ("1,2,3\n4,5,bad\n7,8,9\n", {"cells": "a1:b2"}, [[1, 4], [2, 5]]),
        ("day,n\n31 Jan,5\n1 Feb,7\n", {}, [[NAN, NAN], [5, 7]]),
        ("a;b;1,5\nc;d;2,5\n", {}, [[NAN, NAN], [NAN, NAN], [1.5, 2.5]]),
        ('x,a\n1,"two\nlines"\n3,"b,c"\n', {}, [[1, 3], [NAN, NAN]]),
        ('a,x,b\n"p\nq",1,"r\n\ns"\nt,3,u\n', {"cells": "B:B"}, [[1, 3]]),
        ('x,a\n1,"\n2,"\n3,"\n', {}, [[1, 2, 3]]),
    ],
)
def test_values(read, content, options, columns):
    values = list(read(content, **options).values())
    assert_array_equal(values[: len(columns)], columns)
    assert np.isnan(values[len(columns) :]).all()


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("x,y\n1,2\n3,4\npause\n5,6\n", {}, r"line 4: 'pause' is text.*--cells 2:3"),
        ("x,y\n1,2\n3,4\nx,y\n5,6\n", {}, "line 4"),
        ("x,y\n1,2\n3\n5,6\n", {}, "line 3.* has 1 cell where"),
        ("x,y\n1,2\n3,4\n5", {}, "line 4.* has 1 cell where"),
        ("x,y\n1,2\n3,4,5\n5,6\n", {}, "line 3.* has 3 cells"),
        ("x,y,\n1,2,\n3,4,5,\n5,6,\n", {}, "line 3"),
        ("x,y\n1,2\n3,4o\n5,6\n", {}, "line 3, column 2: '4o'.*--missing 4o"),
        ("x,y\n#DIV/0!,2\n3,4\n5,6\n", {}, "line 2.*#DIV/0!"),
        ("x,y\n1.o,2.o\n3,4\n5,6\n", {}, "line 2"),
        ("1,two\n3,4\n5,6\n", {}, "line 1"),
        ("run,w,x,y\na,0,1,2\nb,0,3,4\nc,0,5,six\n", {}, "line 4.*'six'"),
        ("x,y\n1,2\n3,4\n5,six\n", {}, "line 4.*'six'"),
        ("x;y\n1;1,234\n2;2,500\n", {}, r'line 2.*1234 or 1.234.*decimal="," / --decimal ,'),
        ("x;y\n1;1.234\n2;987\n", {}, "line 2.*1.234 or 1234"),
        ("x;y\n0,5;1.234\n1,5;2\n", {}, "line 2, column 2.*groups thousands"),
        ("x;y\n0,5;1.2\n1,5;2\n", {}, "line 2, column 2.*one decimal mark"),
        ("x;y\n0,5;5.002.491\n1,5;50.022.881\n", {}, "line 2.*more than one point"),
        ("1,05\n2,25\n", {}, "line 1.*--decimal ,.*--separator ,"),
        ("t\n1,5\n2,25\n", {}, "line 2.*--decimal ,.*--separator ,"),
        ("x,y\n1,5,2,3\n2,5,3,1\n", {}, "2 names.*both as decimal"),
        (CLEAN, {"decimal": ","}, "cannot be decimal marks too"),
        ("x\ty\tz\n1\t\t3\n4\t5\n", {}, "3 names.*--separator tab"),
        ("x y z\n1 2 3\n4   6\n7 8 9\n", {}, "line 3.*write nan"),
        ("x\ty\n1\t1.250\n2\t987\n", {}, "line 2.*1.25 or 1250"),
        ("at;x;y\n12:30:05;\n12:31:05;1;2\n12:32:05;3;4\n", {}, "line 2: '12:30:05;'"),
        ("", {}, "is empty"),
        ("x,y\n", {}, "no rows of numbers"),
        ("Kanal 1,Kanal 2\n", {}, "no rows of numbers"),
        ("U,I\n1.5 V,2 A\n2.5 V,3 A\n", {}, "units in the header"),
        (bytes(range(128, 255)), {}, "neither a workbook nor text"),
        (CLEAN, {"cells": "9:"}, "range 9: is empty"),
        (CLEAN, {"cells": "D:E"}, "hold no numbers"),
        (CLEAN, {"cells": "5:2"}, "not a range"),
        (CLEAN, {"decimal": "comma"}, "not a decimal mark"),
        (CLEAN, {"separator": "ab"}, "cannot separate"),
        (CLEAN, {"sheet": 1}, "has no sheets"),
    ],
)
def test_refusals(read, content, options, message):
    with pytest.raises(InputError, match=message):
        read(content, **options)


@pytest.mark.parametrize(
    ("content", "message", "name", "values"),
    [
        ("d,x\nMay,1.5,7\nJune,2.5,8\n", "2 names but the rows have 3", "x", [1.5, 2.5]),
        ("a b c d\n1 2 3\n4 5 6\n", "4 names but the rows have 3", "c", [3, 6]),
        ("x y\n1 0.5 7\n2 1.5 8\n", "names are not used", "column2", [0.5, 1.5]),
        ("x,y\n1,2\n3,4\nTotal,6\n", "without line 4", "y", [2, 4]),
        ("run,y\na,2\nb,4\nMean,3\n", "without line 4", "y", [2, 4]),
        ("x,10,20\n1,2,3\n4,5,6\n", "without line 1", "20", [3, 6]),
        ("x,y\n1,2\n3,4\n5,6\nnext\n1,2,3\n", "without line 6", "y", [2, 4, 6]),
    ],
)
def test_doubts_are_reported(read, content, message, name, values):
    with pytest.warns(FitWarning, match=message):
        assert_array_equal(read(content)[name], values)


def test_a_range_confirms_the_table_and_keeps_its_header(read):
    assert_array_equal(read("x,y\n1,2\n3,4\nTotal,6\n", cells="2:3")["y"], [2, 4])


def test_a_date_with_its_time_does_not_shift_spaced_names(read):
    table = read("date x y\n2024-01-02 12:00 1 2\n2024-01-03 12:30 3 4\n")
    assert_array_equal([table["x"], table["y"]], [[1, 3], [2, 4]])


@pytest.mark.parametrize(("separator", "decimal"), [(",", "."), (";", ","), ("\t", ",")])
def test_a_long_table_is_exact_across_blocks(read, separator, decimal):
    values = np.random.default_rng(1).normal(size=(2, 9000))
    rows = [f"{x!r}|run|{y!r}" for x, y in values.T.tolist()]
    rows[3000], values[:, 3000] = "1|run|", [1, NAN]
    rows[7000] = "# pause\n\n" + rows[7000]
    text = "\n".join(rows).replace(".", decimal).replace("|", separator)
    table = read(text)
    assert_array_equal([table["column1"], table["column3"]], values)
    assert_array_equal(table.lines, [*range(1, 7001), *range(7003, 9003)])
    with pytest.raises(InputError, match=r"line 7001: 'pause'.*--cells 1:7000"):
        read(text.replace("# ", ""))


@pytest.mark.parametrize("separator", [",", "   "])
def test_a_long_table_has_the_gaps_and_comments_of_a_short_one(read, separator):
    rows = [f" run|{n}|{n}.5 " for n in range(20_000)]
    rows[10], rows[5000], rows[9000] = "run|10|NA", "#run|1|2", "-|-|-"
    rows[15_000], rows[19_000] = "run|15000|-999", "run|19000|over"
    table = read("\n".join(rows).replace("|", separator), missing=["-999", "OVER"])
    x = np.delete(np.arange(20_000), [5000, 9000])
    assert_array_equal([table.lines - 1, table["column2"]], [x, x])
    assert_array_equal(table["column3"], np.where(np.isin(x, [10, 15_000, 19_000]), NAN, x + 0.5))


@pytest.mark.parametrize("count", [12, 9000])
def test_time_stamps_that_floats_would_round_stay_whole(read, count):
    stamps = 1_700_000_000_000_000_001 + 100 * np.arange(count)
    rows = [f"{stamp},{stamp if row != 3 else ''},{row}e17" for row, stamp in enumerate(stamps)]
    table = read("\n".join(["t,gappy,n", *rows]))
    assert table["t"].tolist() == stamps.tolist()
    assert table["gappy"].tolist() == [*stamps[:3].tolist(), None, *stamps[4:].tolist()]
    assert table.select("gappy").columns[0].tolist() == np.delete(stamps, 3).tolist()
    assert table["n"].dtype == read(f"1,{2**60}\n2,{2**61}\n")["column2"].dtype == float


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(GERMAN.encode())))
    assert_array_equal(list(read_table("-").values()), COLUMNS)


def test_unusable_paths(tmp_path):
    for path in (tmp_path, tmp_path / "absent.csv"):
        with pytest.raises(InputError, match="cannot be read"):
            read_table(path)
    with pytest.raises(InputError, match="expected a file name"):
        read_table(3)


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_LINES", "MAX_CELLS", "MAX_LINE_LENGTH"])
def test_limits(read, monkeypatch, limit):
    monkeypatch.setattr(storage, limit, 3)
    with pytest.raises(InputError, match="the most that is read"):
        read(CLEAN)


@pytest.mark.parametrize(
    "content", ["4 1\n1 9", "4,1\n1,9", ",a,b\na,4,1\nb,1,9", "4\n1\n1\n9", "2\n4\n1\n1\n9"]
)
def test_matrix(read, content):
    assert_array_equal(read(content, read_matrix), [[4, 1], [1, 9]])


@pytest.mark.parametrize(
    ("content", "message"), [("1 2 3\n4 5 6", "2 × 3"), ("4;\n1;9", "line 1 has an empty cell")]
)
def test_matrix_must_be_square_and_whole(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content, read_matrix)


@pytest.mark.parametrize(("separator", "decimal"), [(",", "."), (" ", "."), (";", ",")])
def test_a_long_plain_table_is_exact_and_checked(read, separator, decimal):
    generator = np.random.default_rng(2)
    values = generator.normal(size=(2, 6000)) * 10.0 ** generator.integers(-300, 300, (2, 6000))
    rows = [f"{x!r}{separator}{y!r}".replace(".", decimal) for x, y in values.T.tolist()]
    assert_array_equal(list(read("\n".join(rows)).values()), values)
    for damage in (["1", "1|2|3"], ["0x10|2", "1|2"], ["true|2", "1|2"]):
        rows[4000:4002] = [row.replace("|", separator) for row in damage]
        with pytest.raises(InputError, match="line 4001"):
            read("\n".join(rows))


@pytest.mark.parametrize("form", ["%.18e", "%+.16E", "%+28.18e"])
@pytest.mark.parametrize("separator", [",", " ", "\t"])
def test_long_tables_as_savetxt_and_instruments_write_them(read, form, separator):
    generator = np.random.default_rng(3)
    values = generator.normal(size=(2, 5100)) * 10.0 ** generator.integers(-200, 200, (2, 5100))
    rows = [separator.join([form] * 2) % tuple(row) for row in values.T]
    assert_array_equal(list(read("\n".join(rows)).values()), values)
    for damage in ("+-1", "1+2", "1.234567890123456789e+"):
        rows[4000] = f"1{separator}{damage}"
        with pytest.raises(InputError, match="line 4001"):
            read("\n".join(rows))


@pytest.mark.parametrize(
    "header", ["t (s),U (V)\ns,V", "t,U\ns,V\nrun 1,run 1", "t (s),U (V),remark\n0,0,begun"]
)
def test_units_comments_and_remarks_leave_the_names_plain(read, header):
    assert list(read(f"{header}\n1,2.5\n2,3\n3,4\n")) == ["t (s)", "U (V)"]


def test_bare_pairs_that_may_be_decimals_get_a_warning(read):
    with pytest.warns(FitWarning, match=r"read as two columns.*--decimal ,"):
        read("9,8\n9,7\n10,1\n")
    assert_array_equal(read("9,8\n9,7\n10,1\n", decimal=",")["column1"], [9.8, 9.7, 10.1])
    assert len(read("9,8\n9,7\n10,1\n", separator=",")) == len(read("1,8\n2,7\n3,1\n")) == 2


def test_a_unit_that_changes_its_prefix_is_named(read):
    content = "0 s 1.2 V\n1 s 0.9 V\n2 s 850 mV\n"
    with pytest.warns(FitWarning, match="line 3: the unit changes from 'V' to 'mV'"):
        read(content)
    assert len(read(content.replace("mV", "V")).lines) == 3


def test_a_group_names_all_the_columns_below_it(read):
    table = read("Cold,,Warm,\nt,U,t,U\n0,5.0,0,4.0\n1,3.1,1,2.0\n")
    assert list(table) == ["Cold t", "Cold U", "Warm t", "Warm U"]


def test_labels_that_look_like_settings_or_comments_lose_no_row_silently(read):
    rows = "name,t,U\n{},0,1.5\nB,1,2.5\nC,2,3.5\n{},3,4.5\n".format
    assert_array_equal(read(rows("T=20", "T = 30"))["t"], [0, 1, 2, 3])
    with pytest.warns(FitWarning, match="without lines 2, 5"):
        read(rows("A:", "D:"))
    with pytest.warns(FitWarning, match="comment of lines 2, 5"):
        read(rows("#1", "#4"))
    with pytest.raises(InputError, match="makes it a comment"):
        read("#1,0,1.5\n#2,1,2.5\n")


@pytest.mark.parametrize("summary", ["15,12.7", "3,2.54"])
def test_a_row_of_sums_or_means_without_a_label_is_named(read, summary):
    content = f"t,U\n1,5.0\n2,3.1\n3,2.2\n4,1.4\n5,1.0\n{summary}\n"
    with pytest.warns(FitWarning, match="line 7 .* sums or means .*--cells 2:6"):
        read(content)
    assert len(read(content, cells="2:6").lines) == 5


@pytest.mark.parametrize("separator", [" ", ","])
@pytest.mark.parametrize(
    "above",
    [
        "# Kindly acknowledge everyone\n# Values may change without any notice\n# left right\n"
        "# Old readings were revised last spring\n# Sensors drift during winter nights\n",
        "# Contact Ann, Bob, Carl\n" + "# Terms apply worldwide without further notice\n" * 2,
        "# Swing of pendulum\n",
        "Swing of pendulum\n",
        "# Values remain preliminary.\n",
        "# Operator: Ann Marie Lee\n",
    ],
)
def test_prose_names_no_column(read, above, separator):
    table = read(above + "1 2.5 7\n2 3.5 9\n".replace(" ", separator))
    assert list(table) == ["column1", "column2", "column3"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("##XYDATA=(X++(Y..Y))\n10 0.5 0.6 0.7\n13 0.8 0.9 1.0\n", "several points"),
        ("##XYDATA= (X++(Y..Y))\n10+5+6-7\n13+8+9+1\n", "several points"),
        ("##XYDATA=(X++(Y..Y))\n10A2J3%T\n", "several points"),
        ("##PEAK TABLE=(XY..XY)\n10,5 11,6\n12,7 13,8\n", "several points"),
        ("##YFACTOR=0.01\n##XYPOINTS=(XY..XY)\n10, 5\n11, 6\n", "numbers that are scaled"),
    ],
)
def test_jcamp_is_refused_unless_its_lines_are_its_points(read, data, message):
    spectrum = "##TITLE=made up\n##XFACTOR=1.0\n{}##END=\n".format
    with pytest.raises(InputError, match=f"JCAMP-DX spectrum with {message}"):
        read(spectrum(data))
    table = read(spectrum("##XYPOINTS=(XY..XY)\n10.5, 5\n11.5, 6\n"))
    assert_array_equal(list(table.values()), [[10.5, 11.5], [5, 6]])


def test_a_small_file_asks_for_little_memory(read):
    read(CLEAN)
    tracemalloc.start()
    read(CLEAN)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**20


def test_standard_input_arrives_in_pieces_up_to_the_limit(monkeypatch):
    content = bytes(range(256)) * 3000
    monkeypatch.setattr(storage, "MAX_BYTES", len(content))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert storage.read_bytes("-") == content
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content + b"1")))
    with pytest.raises(InputError, match="the most that is read"):
        storage.read_bytes("-")
