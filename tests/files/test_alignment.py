"""Empty cells between aligned spaces. All numbers are made up."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import talweg as tw

VALUES = np.array([[1, -20.5, 0.25], [2, 3.125, 11], [30, 400, 0.5], [41, 5.5, 2], [500, -6, 0.75]])
FORMS = {
    "right": lambda value: f"{value:10g}",
    "left": lambda value: f"{value:<10g}",
    "fixed": lambda value: f"{value:10.3f}",
    "decimal commas": lambda value: f"{value:10.4f}".replace(".", ","),
}


def lines_of(values, form):
    rows = ("".join(" " * 10 if np.isnan(v) else form(v) for v in row) for row in values)
    return ["Title", "t   U   s", *rows, "End"]


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_an_empty_cell_anywhere_shifts_nothing(tmp_path, form):
    for place in itertools.product(range(5), range(3)):
        values = VALUES.copy()
        values[place] = np.nan
        (tmp_path / "a.txt").write_text("\n".join(lines_of(values, form)))
        table = tw.read_table(tmp_path / "a.txt")
        assert list(table) == ["t", "U", "s"]
        assert_array_equal(list(table.values()), values.T)


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_row_that_is_cut_inside_a_number_or_out_of_line_is_refused(tmp_path, form):
    lines = lines_of(VALUES, form)
    for damaged in (lines[3][:20].rstrip()[:-1], "  " + lines[3][:20]):
        (tmp_path / "a.txt").write_text("\n".join([*lines[:3], damaged, *lines[4:]]))
        with pytest.raises(tw.InputError, match=r"line 4: .* has 2 cells"):
            tw.read_table(tmp_path / "a.txt")
