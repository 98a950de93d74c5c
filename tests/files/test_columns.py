import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from talweg import InputError
from talweg.files.table import read_table


@pytest.fixture
def table(tmp_path):
    path = tmp_path / "made_up.csv"
    path.write_text(
        "day,Time (s),U / V,U / mV,spare,gain\nMon,1,5,,,1\n\nTue,2,,7,,inf\nWed,3,6,8,,1\n"
    )
    return read_table(path)


@pytest.mark.parametrize("column", ["Time (s)", "Time", "time", 2, "2", np.int64(2)])
def test_resolve(table, column):
    assert table.resolve(column) == "Time (s)"


def test_select_leaves_out_only_rows_that_are_empty_in_its_columns(table):
    selection = table.select(3, "time")
    assert selection.names == ("U / V", "Time (s)")
    assert_array_equal(selection.columns, [[5, 6], [1, 3]])
    assert_array_equal(selection.lines, [2, 5])
    assert selection.left_out == (4,)
    assert selection.message == "Left out 1 row with an empty cell: line 4."
    assert table.select("time").message is None


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ("Tyme (s)", r"Did you mean 'Time \(s\)'"),
        ("U", "could be 'U / V' or 'U / mV'"),
        (0, "from 1 to 6"),
        ("7", "from 1 to 6"),
        ("day", "holds text, such as 'Mon' in line 2"),
        ("spare", "'spare' is empty"),
        ("gain", "infinite in line 4"),
    ],
)
def test_unusable_columns(table, column, message):
    with pytest.raises(InputError, match=message):
        table.select(column)


def test_is_a_read_only_mapping(table):
    assert table.text_columns == ("day",)
    assert len(dict(table)) == 6
    assert table.get("absent") is None
    assert_array_equal(pickle.loads(pickle.dumps(table))["Time"], [1, 2, 3])
    with pytest.raises(ValueError, match="read-only"):
        table["Time"][0] = 0


@pytest.mark.parametrize("column", ["day", "spore", "weight"])
def test_a_refusal_offers_only_columns_with_numbers(table, column):
    with pytest.raises(InputError, match=r"from 'Time \(s\)', 'U / V', 'U / mV', 'gain'\.$"):
        table.select(column)


def test_a_position_may_be_spelled_out(table):
    assert table.resolve("column2") == "Time (s)"
