"""Telling whether a file is a table of this set's images, by its column of paths and its header."""

import os
import re
import statistics
from dataclasses import dataclass
from functools import cached_property

from transferlab.data.files import SUFFIXES
from transferlab.data.reading import names, table_formats
from transferlab.data.reading.image_paths import Locator
from transferlab.data.reading.preferences import best
from transferlab.data.reading.table_formats import TITLE_LINES, Grid, Line
from transferlab.runtime.errors import InputError
from transferlab.text.console import abbreviate

# In order of preference.
_PATH_HEADERS = (
    "path filepath imagepath imgpath filename file imagefile imagename image img imageid"
)
_IDENTIFIES = re.compile(r"id|name|im(a?)g|file|path|photo|pic|num|^n[or]$|code")
_LABELLED = re.compile("label|class|categor|target", re.IGNORECASE)
_SAMPLE = 300
FRAME = "DataFrame.csv"  # What a table from Python is saved as.


@dataclass(frozen=True, eq=False)
class Table:
    """A table whose column `path` names images. Without a header, columns go by number from 1."""

    name: str
    header: list[str]
    has_header: bool
    rows: list[list[str]]
    lines: list[int]
    path: int
    sheet: str = ""

    @cached_property
    def keys(self) -> tuple[str, ...]:
        return tuple(map(names.key, self.header))

    @property
    def title(self) -> str:
        return f"{self.name} (sheet {self.sheet})" if self.sheet else self.name

    @cached_property
    def split(self) -> str | None:
        """The split that its sheet, its name or else its nearest folder mentions."""
        parts = [self.sheet, names.stem(self.name), *self.name.split("/")[-2::-1]]
        return next(filter(None, map(names.split_in, parts)), None)

    @property
    def is_of_a_split(self) -> bool:
        """By its own name or its own folder's, and not by a folder further up."""
        parts = [self.sheet, names.stem(self.name), *self.name.split("/")[-2:-1]]
        return any(map(names.split_in, parts))

    def column(self, number: int) -> list[str]:
        return [row[number] for row in self.rows]

    def place(self, row: int) -> str:
        if self.name == FRAME:
            return f"Row {row} (counting from 0)"
        return f"{self.title}, line {self.lines[row]}"

    def find(self, wanted: str | None) -> int | None:
        """The column of this name, in any case and with any punctuation."""
        if wanted is None or names.key(wanted) not in self.keys:
            return None
        if self.header.count(wanted) == 1:
            return self.header.index(wanted)
        return self.keys.index(names.key(wanted))


class _PathColumn:
    """A column that may name the images, as a sample of its cells shows it."""

    def __init__(self, grid: Grid, number: int, found: list[str], first_named: int) -> None:
        self.number, self.found = number, found  # The cells that fit a file.
        self.header, self.start = _header(grid, number, first_named)
        self.title = self.header[number] if self.header else str(number + 1)
        self.key = names.key(self.title)
        self.is_usual = self.key in _PATH_HEADERS.split()
        self.is_numeric = all(names.whole_number(cell) is not None for cell in found)

    def is_named(self, wanted: str | None) -> bool:
        return wanted is not None and self.key == names.key(wanted)


def read(locator: Locator, name: str) -> list[Table]:
    """The file as a table, one for each such sheet, or none if no column names images."""
    found = []
    for seen in table_formats.glance(locator.tree, name):
        if paths := _path_column(locator, name, seen):
            found.append((table_formats.whole(locator.tree, name, seen), paths))
            if table_formats.is_text(name):
                break
    return [_table(name, grid, paths, grid.way if len(found) > 1 else "") for grid, paths in found]


def _path_column(locator: Locator, name: str, grid: Grid) -> _PathColumn | None:
    wanted = locator.tree.options.path_column
    lines = grid.lines[:TITLE_LINES] + grid.lines[TITLE_LINES :: len(grid.lines) // _SAMPLE + 1]
    width = max((len(line.cells) for line in lines), default=0)
    sample = [[line.cell(number) for line in lines] for number in range(width)]
    # True paths come first, so that the folder is searched only when they are absent.
    columns = _candidates(locator, name, grid, sample, exact_only=True)
    full = [c for c in columns if 2 * len(set(c.found)) >= len(lines) - c.start]
    if not any(not wanted or column.is_named(wanted) for column in full):
        columns = _candidates(locator, name, grid, sample, exact_only=False)
    columns = best(columns, lambda c: c.is_named(wanted))
    columns = best(columns, lambda c: bool(c.found))
    columns = best(columns, lambda c: c.is_usual or not c.is_numeric)
    columns = best(columns, lambda c: round(len(set(c.found)) / len(lines), 1))
    for key in _PATH_HEADERS.split():
        columns = [column for column in columns if column.key == key] or columns
    columns = best(columns, lambda c: bool(c.key))
    if len(columns) > 1 and not wanted:
        data = grid.lines[columns[-1].start :][:_SAMPLE]
        files = [locator.fits(name, [line.cell(c.number) for line in data]) for c in columns]
        if any(each != files[0] for each in files):
            raise InputError(
                f"Several columns of {name} name images: {abbreviate([c.title for c in columns])}. "
                "Choose one with --path-column."
            )
    return columns[-1] if columns else None


def _candidates(
    locator: Locator, name: str, grid: Grid, sample: list[list[str]], exact_only: bool
) -> list[_PathColumn]:
    candidates = []
    for number, cells in enumerate(sample):
        fits = locator.fits(name, cells, exact_only)
        found = [cell for cell, files in zip(cells, fits, strict=True) if files]
        # With the extension, a cell names an image even if the file is missing.
        naming = [row for row, cell in enumerate(cells) if fits[row] or _is_file_name(cell)]
        if not naming or (exact_only and not found):
            continue
        column = _PathColumn(grid, number, found, min(naming[0], TITLE_LINES))
        if column.is_named(locator.tree.options.path_column):
            counts = True
        elif not found:
            is_list = bool(names.split_named(names.stem(name))) and 2 * len(naming) > len(cells)
            counts = column.is_usual or is_list
        elif column.is_numeric:
            counts = _are_ids(locator, name, grid, column)
        else:
            half = 2 * len(found) >= len(cells) - column.start
            counts = column.is_usual or half or len(set(found)) >= 10
        if counts:
            candidates.append(column)
    return candidates


def _is_file_name(cell: str) -> bool:
    return cell.lower().endswith(SUFFIXES) and not cell.startswith("# ")


def _are_ids(locator: Locator, name: str, grid: Grid, column: _PathColumn) -> bool:
    """Any count from 1 fits files such as 1.jpg, so numbers must also cover their folders."""
    cells = [line.cell(column.number) for line in grid.lines[column.start :]]
    if (column.header and not _IDENTIFIES.search(column.key)) or 2 * len(set(cells)) <= len(cells):
        return False
    hits = [found for found in locator.fits(name, list(set(cells))) if found]
    if names.split_in(names.stem(name)) or names.split_in(grid.way):
        return 2 * len(hits) > len(cells)
    ambiguous = [found for found in hits if len(found) > 1]
    if 2 * len(ambiguous) > len(hits) and not _LABELLED.search(" ".join(column.header)):
        return False
    folders = {names.folder_of(found[0]) for found in hits}
    held = [image for image in locator.tree.images if names.folder_of(image) in folders]
    return bool(hits) and len(hits) >= min(1000, len(held) / 2)


def _header(grid: Grid, column: int, first_named: int) -> tuple[list[str], int]:
    """The header, if any, below any title and above any missing files; and where the data start."""
    if grid.has_header:
        return grid.lines[0].cells, 1
    data = [line.cells for line in grid.lines[first_named : first_named + _SAMPLE]]
    width = statistics.mode(sum(map(bool, cells)) for cells in data)
    values = {(c, cell) for cells in data for c, cell in enumerate(cells) if cell}
    pattern = _pattern(grid.lines[first_named].cell(column))
    start = first_named
    for place in reversed(range(first_named)):
        cells = grid.lines[place].cells
        if cells[0].startswith("# ") and len(cells) == 1:
            continue
        like_ids = "0" in pattern and _pattern(grid.lines[place].cell(column)) == pattern
        like_data = any((c, each) in values for c, each in enumerate(cells) if not each.isdigit())
        if (like_data or like_ids) and cells not in data:
            start = place
        elif 2 * sum(map(bool, cells)) > width and len(cells) > column:
            return cells, place + 1
    return [], start


def _pattern(cell: str) -> str:
    """What ids of one kind have in common."""
    return "0" if re.fullmatch(r"(?=.*\d)[\da-f-]+", cell) else re.sub(r"\d+", "0", cell)


def _table(name: str, grid: Grid, paths: _PathColumn, sheet: str) -> Table:
    given = grid.lines[0].cells if grid.has_header else paths.header
    body = [line for line in grid.lines[paths.start :] if _is_data(line, given, paths.number)]
    if not body:
        raise InputError(f"{name} lists no images.")
    width = len(given) or max(len(line.cells) for line in body)
    for line in body:
        if any(
            "\n" in cell and _has_row_inside(cell) and not os.path.isfile(cell)
            for cell in line.cells
        ):
            raise InputError(
                f"{name}, line {line.number}: a cell holds other rows. Is a quote left open?"
            )
        if any(line.cells[width:]):
            raise InputError(
                f"{name}, line {line.number} has more cells than the header. "
                f"Quote any that holds {grid.way!r}."
            )
    rows = [(line.cells + [""] * width)[:width] for line in body]
    header = given or [str(number) for number in range(1, width + 1)]
    return Table(name, header, bool(given), rows, [ln.number for ln in body], paths.number, sheet)


def _is_data(line: Line, header: list[str], path: int) -> bool:
    """Neither a comment nor the header once more."""
    cells = line.cells
    if cells[0].startswith(("#", "```")) and not any(cells[1:]) and not _is_file_name(cells[0]):
        return False
    if header and line.cell(path).casefold() == header[path].casefold():
        return [*map(names.key, cells)] != [*map(names.key, header)]
    return True


def _has_row_inside(cell: str) -> bool:
    return any(suffix in cell.lower().partition("\n")[2] for suffix in SUFFIXES)
