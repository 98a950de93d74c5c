import tracemalloc

import numpy as np
import pytest
from cases import five_points
from experiments import LINE

import talweg as tw
from talweg.studies.table import MOST_MESSAGES, ResultTable, Rows


def rows(values, **messages):
    texts = {int(key[1:]): text for key, text in messages.items()}
    return Rows({"v": np.array(values, float)}, np.zeros(len(values), np.int8), texts)


def test_rows_arrive_in_any_order_and_count_up_to_the_first_gap():
    table = ResultTable(6)
    table.put(4, rows([7, 8], _1="last"))
    table.put(0, rows([7, 7]))
    assert table.finished().columns["v"].tolist() == [7, 7]
    assert not table.finished().messages
    table.put(2, rows([7, 6]))
    assert table.finished().columns["v"].tolist() == [7, 7, 7, 6, 7, 8]
    assert table.finished().messages == {5: "last"}


def test_a_constant_column_is_filled_in_when_it_first_varies():
    table = ResultTable(4)
    table.put(2, rows([1, 1]))
    table.put(0, rows([1, np.nan]))
    np.testing.assert_array_equal(table.finished().columns["v"], [1, np.nan, 1, 1])


def test_only_the_first_messages_are_kept():
    table, many = ResultTable(3 * MOST_MESSAGES), rows(np.zeros(MOST_MESSAGES))
    many.messages = dict.fromkeys(range(MOST_MESSAGES), "failed")
    for part in (2, 1, 0):
        table.put(part * MOST_MESSAGES, many)
    assert list(table.finished().messages) == list(range(MOST_MESSAGES))


@pytest.mark.study
def test_ten_million_toys_need_little_beside_their_results():
    tw.toys(five_points(), 10_000, truth=LINE, seed=1).report()
    tracemalloc.start()
    try:
        toys = tw.toys(five_points(), 10_000_000, truth=LINE, seed=1)
        width = toys.summary.parameters["b"].pull_width
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    results = len(toys) * (3 * 8 + 1)  # a, b, chi2 and the status; a line's errors never vary
    assert results < peak < results + 50e6
    assert width.deviation(1.0) < 3
