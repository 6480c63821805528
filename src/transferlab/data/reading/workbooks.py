"""The sheets of an Excel workbook, as a person sees them."""

from bisect import bisect_right
from pathlib import Path
from typing import Any

from transferlab.data import files
from transferlab.runtime.errors import InputError

Sheet = dict[int, list[str]]  # The rows that hold anything, by their numbers.

_TITLE_ROWS = 50
_MAX_FILLED_CELLS = 50_000_000


def read(file: Path) -> dict[str, Sheet]:
    import openpyxl

    with file.open("rb") as stream:
        book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
        return {sheet.title: _read_sheet(file, sheet) for sheet in book.worksheets}


def _read_sheet(file: Path, sheet: Any) -> Sheet:
    # A read-only sheet does not tell its merged cells, but the parser behind it does.
    from openpyxl.worksheet._reader import WorkSheetParser

    rows: Sheet = {}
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
            row: list[str] = []
            for cell in cells:
                _put(row, cell["column"], "" if cell["value"] is None else str(cell["value"]))
            if any(row):
                rows[number] = row
                files.check_count(len(rows) - _TITLE_ROWS, Path(file.name))
    if parser.merged_cells:
        _fill_down(file, rows, parser.merged_cells.mergeCell)
    return rows


def _fill_down(file: Path, rows: Sheet, merged: Any) -> None:
    """Repeat each merged cell in the rows that it spans. Filling across would copy titles."""
    numbers = sorted(rows)
    filled = 0
    for area in merged:
        top, column = rows.get(area.min_row, []), area.min_col
        if column > len(top) or not top[column - 1]:
            continue
        below = numbers[bisect_right(numbers, area.min_row) : bisect_right(numbers, area.max_row)]
        filled += len(below) * column  # Each row grows to reach the column.
        if filled > _MAX_FILLED_CELLS:
            raise InputError(
                f"The merged cells of {file.name}, such as {area.coord}, reach over more than "
                f"{_MAX_FILLED_CELLS:,} cells. Unmerge them, or save the sheet as a CSV file."
            )
        for number in below:
            _put(rows[number], column, top[column - 1])


def _put(row: list[str], column: int, text: str) -> None:
    row.extend([""] * (column - len(row)))
    row[column - 1] = text.strip()
