"""Telling whether a file is a table of this set's images, and which row and column name them."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from transferlab.data.files import SUFFIXES
from transferlab.data.reading import grids, names
from transferlab.data.reading.grids import Grid, Row
from transferlab.data.reading.locate import Locator
from transferlab.runtime.errors import InputError
from transferlab.text.console import abbreviate

# In order of preference.
_PATH_HEADERS = (
    "path filepath imagepath imgpath filename file imagefile imagename image img imageid"
)
_IDENTIFIES = re.compile(r"id|name|im(a?)g|file|path|photo|pic|num|^n[or]$|code")
_LABELLED = re.compile("label|class|categor|target", re.IGNORECASE)
_TITLE_ROWS, _SAMPLE = 50, 300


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
        return f"{self.title}, line {self.lines[row]}"

    def find(self, wanted: str) -> int | None:
        """The column of this name, in any case and with any punctuation."""
        if self.header.count(wanted) == 1:
            return self.header.index(wanted)
        return self.keys.index(names.key(wanted)) if names.key(wanted) in self.keys else None

    def named(self, role: str, wanted: str) -> int:
        if (column := self.find(wanted)) is None:
            raise InputError(
                f"{self.title} has no column '{wanted}', which --{role}-column names. "
                f"It has {abbreviate(self.header, 12)}."
            )
        return column


def read(locator: Locator, name: str) -> list[Table]:
    """The file as a table, one for each such sheet, or none if no column names images."""
    tree, found = locator.tree, []
    for seen in grids.glance(tree, name):
        if (shape := _shape(locator, name, seen)) is not None:
            found.append((seen, shape))
            if grids.is_text(name):
                break
    return [
        _table(name, grids.whole(tree, name, seen), *shape, seen.way if found[1:] else "")
        for seen, shape in found
    ]


def _cell(row: Row, column: int) -> str:
    return row[1][column] if column < len(row[1]) else ""


def _shape(locator: Locator, name: str, grid: Grid) -> tuple[int, int | None, int] | None:
    """The column that names images, the header's row if there is one, and the first row of data."""
    rows, wanted = grid.rows, locator.tree.options.path_column
    ranked = sorted(_path_columns(locator, name, grid), reverse=True)
    if not ranked:
        return None
    rank, column, header, first = ranked[0]
    if rivals := [c for r, c, *_ in ranked[1:] if r == rank and not wanted]:
        sample = rows[first : first + _SAMPLE]
        files = [locator.fits(name, [_cell(r, c) for r in sample]) for c in (column, *rivals)]
        if any(each != files[0] for each in files):
            titles = [
                str(c + 1) if header is None else _cell(rows[header], c) for c in (column, *rivals)
            ]
            raise InputError(
                f"Several columns of {name} name images: {abbreviate(titles)}. "
                "Choose one with --path-column."
            )
    return column, header, first


def _path_columns(
    locator: Locator, name: str, grid: Grid
) -> Iterator[tuple[tuple[float, ...], int, int | None, int]]:
    rows, wanted = grid.rows, locator.tree.options.path_column
    usual = _PATH_HEADERS.split()
    sample = rows[:_TITLE_ROWS] + rows[_TITLE_ROWS :: len(rows) // _SAMPLE + 1]
    width = max((len(cells) for _, cells in sample), default=0)
    # True paths come first, so that the folder is searched only when they are absent.
    for exact_only in (True, False):
        done = False
        for column in range(width):
            cells = [_cell(row, column) for row in sample]
            fits = locator.fits(name, cells, exact_only)
            # With the extension, a cell names an image even if the file is missing.
            naming = [bool(f) or _is_file_name(c) for f, c in zip(fits, cells, strict=True)]
            if not any(naming):
                continue
            header, first = _header(grid, column, min(naming.index(True), _TITLE_ROWS))
            title = str(column + 1) if header is None else _cell(rows[header], column)
            key = names.key(title)
            chosen = key == names.key(wanted or "\0") and bool(wanted)
            hits = {cell: found for cell, found in zip(cells, fits, strict=True) if found}
            numbers = all(names.whole_number(cell) is not None for cell in hits)
            if not hits:
                counts = not exact_only and (chosen or key in usual or _is_list(name, naming))
            elif numbers and not chosen:
                counts = _are_ids(locator, name, grid, column, header, first)
            else:
                counts = (
                    chosen
                    or key in usual
                    or len(hits) >= 10
                    or 2 * sum(map(bool, fits)) >= len(cells) - first
                )
            if counts:
                done |= 2 * len(hits) >= len(cells) - first and (chosen or not wanted)
                share = round(len(hits) / len(cells), 1)
                preference = -usual.index(key) if key in usual else -len(usual)
                rank = (
                    chosen,
                    bool(hits),
                    not numbers or key in usual,
                    share,
                    preference,
                    bool(key),
                )
                yield rank, column, header, first
        if done:
            return


def _is_file_name(cell: str) -> bool:
    return cell.lower().endswith(SUFFIXES) and not cell.startswith("# ")


def _is_list(name: str, naming: list[bool]) -> bool:
    return bool(names.split_named(names.stem(name))) and 2 * sum(naming) > len(naming)


def _are_ids(
    locator: Locator, name: str, grid: Grid, column: int, header: int | None, first: int
) -> bool:
    """Any count from 1 fits files such as 1.jpg, so numbers must also cover their folders."""
    key = "id" if header is None else names.key(_cell(grid.rows[header], column))
    cells = [_cell(row, column) for row in grid.rows[first:]]
    hits = [found for found in locator.fits(name, list(set(cells))) if found]
    if not _IDENTIFIES.search(key) or 2 * len(set(cells)) <= len(cells):
        return False
    if names.split_in(names.stem(name)) or names.split_in(grid.way):
        return 2 * len(hits) > len(cells)
    titles = " ".join(grid.rows[header][1]) if header is not None else ""
    if 2 * sum(len(found) > 1 for found in hits) > len(hits) and not _LABELLED.search(titles):
        return False
    sizes = Counter(map(names.folder_of, locator.tree.images))
    folders = {names.folder_of(found[0]) for found in hits}
    return bool(hits) and len(hits) >= min(1000, sum(sizes[folder] for folder in folders) / 2)


def _header(grid: Grid, column: int, first_named: int) -> tuple[int | None, int]:
    """The header's row, below any title and above any rows whose files are missing."""
    if grid.has_header:
        return 0, 1
    rows = grid.rows
    data = rows[first_named : first_named + _SAMPLE]
    width = Counter(sum(map(bool, cells)) for _, cells in data).most_common(1)[0][0] if data else 0
    values = {(c, cell) for _, cells in data for c, cell in enumerate(cells) if cell}
    pattern = _pattern(_cell(data[0], column)) if data else None
    first = first_named
    for place in reversed(range(first_named)):
        cells, cell = rows[place][1], _cell(rows[place], column)
        if cells[0].startswith("# ") and len(cells) == 1:
            continue
        repeated = any(cells == other for _, other in data)
        like_data = any((c, each) in values for c, each in enumerate(cells) if not each.isdigit())
        if not repeated and (like_data or (_pattern(cell) == pattern and "0" in pattern)):
            first = place
        elif 2 * sum(map(bool, cells)) > width and len(cells) > column:
            return place, place + 1
    return None, first


def _pattern(cell: str) -> str:
    """What ids of one kind have in common."""
    return "0" if re.fullmatch(r"(?=.*\d)[\da-f-]+", cell) else re.sub(r"\d+", "0", cell)


def _table(name: str, grid: Grid, path: int, top: int | None, first: int, sheet: str) -> Table:
    title = None if top is None else grid.rows[top][1]
    body = [
        (line, cells)
        for line, cells in grid.rows[first:]
        if not _is_comment(cells) and not (title and _is_header_again(cells, title, path))
    ]
    if not body:
        raise InputError(f"{name} lists no images.")
    width = len(title) if title else max(len(cells) for _, cells in body)
    for line, cells in body:
        if any("\n" in cell and _has_row_inside(cell) for cell in cells):
            raise InputError(f"{name}, line {line}: a cell holds other rows. Is a quote left open?")
        if any(cells[width:]):
            raise InputError(
                f"{name}, line {line} has more cells than the header. "
                f"Quote any that holds {grid.way!r}."
            )
    rows = [(cells + [""] * width)[:width] for _, cells in body]
    header = title or [str(number) for number in range(1, width + 1)]
    return Table(name, header, bool(title), rows, [line for line, _ in body], path, sheet)


def _is_comment(cells: list[str]) -> bool:
    return cells[0].startswith(("#", "```")) and not any(cells[1:]) and not _is_file_name(cells[0])


def _is_header_again(cells: list[str], header: list[str], path: int) -> bool:
    same_start = cells[path : path + 1] and cells[path].casefold() == header[path].casefold()
    return bool(same_start) and [*map(names.key, cells)] == [*map(names.key, header)]


def _has_row_inside(cell: str) -> bool:
    return any(suffix in cell.lower().partition("\n")[2] for suffix in SUFFIXES)
