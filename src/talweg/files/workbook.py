"""A sheet of a workbook as tab-separated lines, so that one finder serves every kind of file."""

import io
import re
import zipfile
from collections.abc import Sequence

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from talweg.errors import InputError, unknown_name
from talweg.files import storage
from talweg.files.cells import NUMBER, Splitter
from talweg.files.lines import Lines
from talweg.files.notation import find_notation
from talweg.files.wording import option

# A choice: a sheet is held as a full rectangle of Python objects, empty cells included.
MAX_SHEET_CELLS = 20_000_000

_PLAIN = Splitter("\t")
_VISIBLE = SheetVisibleEnum.Visible

Rows = Sequence[Sequence[object]]


def sheet_lines(
    content: bytes, sheet: str | int | None, span: slice, columns: slice, decimal: str | None
) -> tuple[str, Lines, str]:
    """The sheet's name, its lines within ``columns``, and the decimal mark of those in ``span``."""
    try:
        _check_size(content)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        name, rows = _only_sheet(book) if sheet is None else _given_sheet(book, sheet)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"it cannot be opened as a workbook ({error}). Save it again as .xlsx, .ods or CSV."
        ) from error
    rows = [row[columns] for row in rows]
    # Only numbers that were stored as text have a notation; the others are written to match.
    typed = (
        (index + 1, cell.strip())
        for index in range(len(rows))[span]
        for cell in rows[index]
        if isinstance(cell, str) and _PLAIN.kind(cell.strip()) == NUMBER
    )
    mark = find_notation(typed, decimal, point_is_usual=True).decimal
    text = "\n".join("\t".join(_as_text(cell, mark) for cell in row) for row in rows)
    return name, Lines(text.encode()), mark


def _check_size(content: bytes) -> None:
    """Refuse a workbook that would unpack beyond the limits, before any of it is parsed."""
    if not content.startswith(b"PK"):
        return
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(part.file_size for part in archive.infolist()) > storage.MAX_BYTES:
            raise storage.too_large(f"it unpacks to more than {storage.MAX_BYTES / 2**20:g} MiB")


def _rows(book: CalamineWorkbook, name: str) -> Rows:
    """The sheet from cell A1 to its last value. An empty row has no cells."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    height, width = (last + 1 for last in sheet.end or (0, 0))
    if height * width > MAX_SHEET_CELLS:
        raise InputError(
            f"sheet {name!r} has values as far as row {height} and column {width}, which makes "
            f"more than {MAX_SHEET_CELLS:,} cells. Delete stray values, or save it as CSV."
        )
    return [row if row.count("") < width else [] for row in sheet.to_python(skip_empty_area=False)]


def _given_sheet(book: CalamineWorkbook, sheet: str | int) -> tuple[str, Rows]:
    names = book.sheet_names
    by_position = {str(position): name for position, name in enumerate(names, start=1)}
    name = sheet if isinstance(sheet, str) and sheet in names else by_position.get(str(sheet))
    if name is None:
        raise unknown_name(sheet, names, "sheet", "sheet / --sheet")
    return name, _rows(book, name)


def _only_sheet(book: CalamineWorkbook) -> tuple[str, Rows]:
    """The one sheet with numbers. A hidden one counts only if no visible one has any."""
    visible = [each.name for each in book.sheets_metadata if each.visible == _VISIBLE]
    filled = _with_numbers(book, visible) or _with_numbers(book, book.sheet_names)
    if not filled:
        raise InputError(
            "no sheet holds numbers. Give each its own cell, without a unit. If whole rows stand "
            "in one cell, read the text file that they came from."
        )
    if len(filled) > 1:
        names = ", ".join(repr(name) for name, _ in filled)
        raise InputError(
            f"several sheets hold numbers: {names}. Choose one, as in "
            f"{option('sheet', filled[0][0])}."
        )
    return filled[0]


def _with_numbers(book: CalamineWorkbook, names: list[str]) -> list[tuple[str, Rows]]:
    return [(name, rows) for name in names if _has_numbers(rows := _rows(book, name))]


def _has_numbers(rows: Rows) -> bool:
    return any(_PLAIN.kind(_as_text(cell, ".")) == NUMBER for row in rows for cell in row)


def _as_text(cell: object, decimal: str) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0").replace(".", decimal)
    text = re.sub(r"[\t\r\n]+", " ", str(cell)).strip()
    # Unquoted, a heading such as "% yield" would be taken for a comment.
    return '"' + text.replace('"', '""') + '"' if '"' in text or text[:1] == "%" else text
