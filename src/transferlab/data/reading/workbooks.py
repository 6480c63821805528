"""The sheets of an Excel workbook, as a person sees them."""

import zipfile
from bisect import bisect_right
from pathlib import Path
from typing import Any

from transferlab.data import files
from transferlab.data.reading import limits
from transferlab.runtime.errors import InputError

Sheet = dict[int, list[str]]  # The rows that hold anything, by their numbers.

_TITLE_ROWS = 50
_LAST_ROW = 1_048_576
# A table's XML compresses by some tens.
_MOST_COMPRESSED, _ALWAYS_READ, _MOST_XML = 100, 20_000_000, 500_000_000


def read(file: Path) -> dict[str, Sheet]:
    import openpyxl

    with zipfile.ZipFile(file) as archive:
        parts = [part for part in archive.infolist() if "/media/" not in part.filename]
    most = min(_MOST_XML, max(_ALWAYS_READ, _MOST_COMPRESSED * file.stat().st_size))
    limits.check_bytes(file.name, sum(part.file_size for part in parts), most)
    sheets, cells = {}, 0
    with file.open("rb") as stream:
        for sheet in openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets:
            rows = sheets[sheet.title] = _read_sheet(file, sheet, cells)
            cells += len(rows) * max(map(len, rows.values()), default=0)
    # A text that repeats is stored once.
    text = sum(sum(map(len, row)) for rows in sheets.values() for row in rows.values())
    limits.check_bytes(file.name, text)
    return sheets


def _read_sheet(file: Path, sheet: Any, cells_before: int) -> Sheet:
    # A read-only sheet does not tell its merged cells, but the parser behind it does.
    from openpyxl.worksheet._reader import WorkSheetParser

    rows: Sheet = {}
    width = 0
    with sheet._get_source() as source:
        parser = WorkSheetParser(
            source,
            sheet._shared_strings,
            data_only=True,
            epoch=sheet.parent.epoch,
            date_formats=sheet.parent._date_formats,
            timedelta_formats=sheet.parent._timedelta_formats,
        )
        for number, cells in parser.parse():
            if number > _LAST_ROW:
                raise InputError(
                    f"{file.name} has a row {number:,}, past Excel's limit of {_LAST_ROW:,} rows. "
                    "Remove it, or save the sheet as a CSV file."
                )
            row: list[str] = []
            for cell in cells:
                if cell["value"] is not None:
                    _put(row, cell["column"], str(cell["value"]))
            if any(row):
                width = max(width, len(row))
                limits.check_cells(file.name, cells_before + (len(rows) + 1) * width)
                rows[number] = row
                files.check_count(len(rows) - _TITLE_ROWS, Path(file.name))
    if parser.merged_cells:
        _fill_down(rows, parser.merged_cells.mergeCell)
    return rows


def _fill_down(rows: Sheet, merged: Any) -> None:
    """Repeat each merged cell in the rows that it spans. Filling across would copy titles."""
    numbers = sorted(rows)
    for area in merged:
        top, column = rows.get(area.min_row, []), area.min_col
        if column > len(top) or not top[column - 1]:
            continue
        below = numbers[bisect_right(numbers, area.min_row) : bisect_right(numbers, area.max_row)]
        for number in below:
            _put(rows[number], column, top[column - 1])


def _put(row: list[str], column: int, text: str) -> None:
    row.extend([""] * (column - len(row)))
    row[column - 1] = text.strip()
