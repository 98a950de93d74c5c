"""Workbooks, written here with the fewest parts that their formats allow. Numbers are made up."""

import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from talweg import InputError
from talweg.files import storage, workbook
from talweg.files.table import read_table

ROWS = [["Title"], [None], [None, "% yield", "U\n(V)"], [None, 0.1 + 0.2, 1.234], [None, 2, None]]


def write_xlsx(path, sheets, corner="A1", hidden=(), extra=""):
    def cell(value, place):
        if isinstance(value, str):
            return f'<c r="{place}" t="inlineStr"><is><t>{value}</t></is></c>'
        return "" if value is None else f'<c r="{place}"><v>{value}</v></c>'

    schema = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    entries = links = ""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for n, (name, rows) in enumerate(sheets.items(), start=1):
            state = "hidden" if name in hidden else "visible"
            entries += f'<sheet name="{name}" sheetId="{n}" state="{state}" r:id="r{n}"/>'
            target = f"worksheets/{n}.xml"
            links += f'<Relationship Id="r{n}" Type="{schema}/worksheet" Target="{target}"/>'
            body = ""
            for line, row in enumerate(rows, start=1):
                cells = (cell(value, f"{'ABCDEF'[at]}{line}") for at, value in enumerate(row))
                body += f'<row r="{line}">{"".join(cells)}</row>'
            size = f'<dimension ref="A1:{corner}"/>'
            archive.writestr(
                f"xl/{target}", f"<worksheet>{size}<sheetData>{body}{extra}</sheetData></worksheet>"
            )
        book = f'<workbook xmlns:r="{schema}"><sheets>{entries}</sheets></workbook>'
        archive.writestr("xl/workbook.xml", book)
        archive.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
        root = f'<Relationship Id="r" Type="{schema}/officeDocument" Target="xl/workbook.xml"/>'
        archive.writestr("_rels/.rels", f"<Relationships>{root}</Relationships>")
    return path


def test_the_one_sheet_with_numbers_is_read_exactly(tmp_path):
    table = read_table(write_xlsx(tmp_path / "a.xlsx", {"Notes": [["Hello"]], "Data": ROWS}))
    assert list(table) == ["% yield", "U (V)"]
    assert_array_equal(list(table.values()), [[0.1 + 0.2, 2], [1.234, np.nan]])
    assert_array_equal(table.lines, [4, 5])


def test_sheets_and_cells_are_chosen(tmp_path):
    path = write_xlsx(tmp_path / "a.xlsx", {"First": [[1, 2]], "Second": ROWS})
    with pytest.raises(InputError, match='sheet="First" / --sheet First'):
        read_table(path)
    with pytest.raises(InputError, match="Did you mean 'Second'"):
        read_table(path, sheet="Secnd")
    for sheet in ("Second", 2, "2"):
        table = read_table(path, sheet=sheet, cells="C4:C4")
        assert {name: list(values) for name, values in table.items()} == {"U (V)": [1.234]}


def test_a_hidden_sheet_counts_only_if_it_is_named_or_alone(tmp_path):
    sheets = {"Lookup": [[7, 8]], "Run": [[1, 2]]}
    path = write_xlsx(tmp_path / "a.xlsx", sheets, hidden=["Lookup"])
    assert_array_equal(list(read_table(path).values()), [[1], [2]])
    assert_array_equal(list(read_table(path, sheet="Lookup").values()), [[7], [8]])
    path = write_xlsx(path, {**sheets, "Run": [["Hello"]]}, hidden=["Lookup"])
    assert_array_equal(list(read_table(path).values()), [[7], [8]])


@pytest.mark.parametrize(
    ("row", "place", "content"),
    [(1048576, "XFD1048576", ' s="1">'), (9000, "H9000", ' t="inlineStr"><is><t> </t></is>')],
)
def test_a_stray_cell_that_shows_nothing_is_passed_over(tmp_path, row, place, content):
    stray = f'<row r="{row}"><c r="{place}"{content}</c></row>'
    path = write_xlsx(tmp_path / "a.xlsx", {"Notes": [], "Data": ROWS}, place, extra=stray)
    assert_array_equal(read_table(path)["% yield"], [0.1 + 0.2, 2])


def test_numbers_stored_as_text_mix_with_true_ones(tmp_path):
    path = write_xlsx(tmp_path / "a.xlsx", {"Data": [["x", "y"], ["0,5", 1.234], [1.5, "2"]]})
    assert_array_equal(list(read_table(path).values()), [[0.5, 1.5], [1.234, 2]])


def test_open_document(tmp_path):
    cell = '<table:table-cell office:value-type="float" office:value="{}"/>'
    row = f"<table:table-row>{cell}{cell}</table:table-row>"
    sheet = f'<table:table table:name="Data">{row.format(1, 2.5)}{row.format(3, 4)}</table:table>'
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f"<office:spreadsheet>{sheet}</office:spreadsheet>")
    assert_array_equal(list(read_table(tmp_path / "a.ods").values()), [[1, 3], [2.5, 4]])


def test_excel_97():
    table = read_table(Path(__file__).with_name("made_up.xls"))  # written with xlwt
    assert list(table) == ["t", "U"]
    assert_array_equal(list(table.values()), [[1, 2, 3], [2.5, np.nan, 0.1 + 0.2]])


def test_refusals(tmp_path, monkeypatch):
    path = tmp_path / "a.xlsx"
    stray = '<row r="5"><c r="Z5"><v>1</v></c></row>'
    with monkeypatch.context() as patch:
        patch.setattr(workbook, "MAX_SHEET_CELLS", 100)
        with pytest.raises(InputError, match="as far as row 5 and column 26"):
            read_table(write_xlsx(path, {"Data": [[1, 2]]}, extra=stray))
    with pytest.raises(InputError, match="no sheet holds numbers"):
        read_table(write_xlsx(path, {"Notes": [["Hello"]]}))
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(InputError, match="cannot be opened as a workbook"):
        read_table(path)
    monkeypatch.setattr(storage, "MAX_BYTES", 5000)
    with pytest.raises(InputError, match="unpacks to more"):
        read_table(write_xlsx(path, {"Data": [["a" * 9000]]}))
