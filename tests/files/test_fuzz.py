"""Simulated exports: whole ones read exactly, and damaged ones never lose a row in silence."""

import os
import random
import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from talweg import InputError
from talweg.files.table import read_table

CASES = int(os.environ.get("TALWEG_FUZZ_CASES", "200"))
DIALECTS = [(",", "."), (", ", "."), *((gap, mark) for gap in (";", "\t", "  ") for mark in ".,")]
PREAMBLE = [
    "Run 7 of the day",
    "Gain: 2.5",
    "# 1 2 3",
    "",
    "Date: 2024-01-02",
    "Rate = 50",
    "[Log]",
]


def export(generator):
    """The lines of a file, the indices of its rows, and its numeric columns by name."""
    separator, decimal = generator.choice(DIALECTS)
    count = generator.randint(3, 25)
    cells, columns = {}, {}
    for name in ["time", "left", "right", "error"][: generator.randint(2, 4)]:
        style = generator.choice([".0f", ".1f", ".2f", ".5e", ".12g"])
        written = [format(generator.uniform(-500, 3000), style) for _ in range(count)]
        columns[name] = np.array(written, dtype=float)
        cells[name] = [cell.replace(".", decimal) for cell in written]
    if generator.random() < 0.3:
        cells["label"] = [generator.choice(["abc", "2024-01-02", "12:30:05"])] * count
    names = generator.sample(list(cells), len(cells))
    quote = generator.choice(["{}", "{}", '"{}"']).format
    ending = generator.choice(["", "", separator])
    lines = generator.sample(PREAMBLE, generator.randint(0, 5))
    lines.append(separator.join(map(quote, names)) + ending)
    if generator.random() < 0.3:
        lines.append(separator.join(["(V)"] * len(names)))
    rows = []
    for row in range(count):
        if generator.random() < 0.1:
            lines.append(generator.choice(["", "# checked"]))
        rows.append(len(lines))
        lines.append(separator.join(quote(cells[name][row]) for name in names) + ending)
    lines.append(generator.choice(["", "End of data", "# 3 rows"]))
    return lines, rows, columns


@pytest.fixture
def save(tmp_path):
    def save(lines, generator):
        text = generator.choice(["\n", "\r\n", "\r"]).join(lines)
        path = tmp_path / "export.txt"
        path.write_bytes(text.encode(generator.choice(["utf-8", "utf-8-sig", "utf-16"])))
        return path

    return save


def read_unless_reported(path):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            table = read_table(path)
        except InputError:
            return None
    return None if caught else table


def test_whole_files_read_exactly(save):
    for seed in range(CASES):
        generator = random.Random(seed)
        lines, rows, columns = export(generator)
        table = read_table(save(lines, generator))
        assert_array_equal(table.lines - 1, rows, err_msg=f"{seed}: {lines}")
        for name, values in columns.items():
            assert_array_equal(table[name], values, err_msg=f"{seed}: {lines}")


def test_damage_is_reported_or_leaves_every_other_row_intact(save):
    reported = 0
    for seed in range(CASES):
        generator = random.Random(seed)
        lines, rows, columns = export(generator)
        hit = generator.choice([0, len(rows) - 1, generator.randrange(len(rows))])
        line = lines[rows[hit]]
        cut = generator.randrange(1, len(line))
        junk = generator.choice(["x", " oops ", ",", ";", "\t", ".", '"', "-"])
        lines[rows[hit]] = generator.choice([line[:cut] + junk + line[cut:], line[:cut]])
        # What is left without a digit is a footer or a blank to any reader.
        if not any(map(str.isdigit, lines[rows[hit]])):
            continue
        table = read_unless_reported(save(lines, generator))
        if table is None:
            reported += 1
            continue
        assert_array_equal(table.lines - 1, rows, err_msg=f"{seed}: {lines}")
        for name, values in columns.items():
            if table.resolve(name) not in table.text_columns:
                others = np.delete([table[name], values], hit, axis=1)
                assert_array_equal(*others, err_msg=f"{seed}: {lines}")
    assert reported > CASES / 2


def test_noise_gives_a_table_or_a_message(save):
    pieces = [*'0123456789,,;;\t\t  ..\n\n\n"#-e|:=%\xa0', "nan", "abc", "Total", "1.5", "\0"]
    for seed in range(3 * CASES):
        generator = random.Random(seed)
        text = "".join(generator.choices(pieces, k=generator.randint(0, 60)))
        table = read_unless_reported(save([text], generator))
        assert table is None or {len(values) for values in table.values()} == {len(table.lines)}
