"""From CSV, text, JSON Lines, xlsx or Parquet to lines of cells, whatever the cells mean."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from transferlab.data import files
from transferlab.data.csv_formulas import unescape
from transferlab.data.reading import names, parquet_files, workbooks
from transferlab.data.reading.tree import Tree
from transferlab.runtime.errors import InputError, first_line

LISTS = (".txt", ".lst", ".list")
_RECORDS = (".jsonl", ".ndjson")
SUFFIXES = (".csv", ".tsv", ".tab", ".xlsx", ".parquet", *_RECORDS, *LISTS)
TITLE_LINES = 50
_AFTER_PATH, _WORDS = " ", "words"  # The two ways to cut a line at its spaces.
_GLANCE, _SAMPLE, _MOST_KEYS = 1_000_000, 200, 2000
_IMAGE_SUFFIX = "|".join(map(re.escape, files.SUFFIXES))
_PATH_FIRST = re.compile(rf'"?(.+?(?:{_IMAGE_SUFFIX}))"?(?:(?:\s*[,;]\s*|\s+)"?(.*?)"?)?', re.I)


@dataclass(slots=True)
class Line:
    number: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


@dataclass(frozen=True)
class Grid:
    """One way to take a file apart: by one delimiter, or one sheet of a workbook."""

    lines: list[Line]
    way: str = ""
    has_header: bool = False  # True where the format itself names the columns.


def is_text(name: str) -> bool:
    return not name.lower().endswith((".xlsx", ".parquet"))


def glance(tree: Tree, name: str) -> Iterator[Grid]:
    """The ways to read a file, likeliest first. Of text, only the start is read, and leniently."""
    if not is_text(name):
        yield from _binary(tree, name)
        return
    text = files.glance(tree.path(name), _GLANCE)
    if len(text) > _GLANCE // 4:
        text = text.rpartition("\n")[0]  # The last line may be cut short.
    if name.lower().endswith(_RECORDS):
        yield _records(name, text)
        return
    ways = [way for way in ",;\t|" if way in text]
    ways.sort(key=lambda way: _regularity(text, way), reverse=True)
    spaces_first = name.lower().endswith(LISTS) and ways[:1] != ["\t"]
    for way in [_AFTER_PATH, *ways, _WORDS] if spaces_first else [*ways, _AFTER_PATH, _WORDS]:
        yield Grid(_first_lines(text, way, files.MAX_IMAGES), way)


def whole(tree: Tree, name: str, seen: Grid) -> Grid:
    """All of the file, read in the way that `glance` found."""
    if not is_text(name):
        return seen
    text = files.read_text(tree.path(name))
    if seen.has_header:
        return _records(name, text)
    try:
        return Grid(_limited(_split(text, seen.way), name), seen.way)
    except csv.Error as error:
        raise InputError(f"{name} is not a valid table: {error}. Is a quote left open?") from None


def _limited(lines: Iterable[Any], name: str) -> list[Any]:
    found = list(islice(lines, files.MAX_IMAGES + TITLE_LINES + 1))
    files.check_count(len(found) - TITLE_LINES, Path(name))
    return found


def _first_lines(text: str, way: str, most: int) -> list[Line]:
    found: list[Line] = []
    with suppress(csv.Error):  # The lines before the fault are kept.
        found.extend(islice(_split(text, way), most))
    return found


def _regularity(text: str, delimiter: str) -> int:
    widths = Counter(len(line.cells) for line in _first_lines(text, delimiter, _SAMPLE))
    return max((lines for width, lines in widths.items() if width > 1), default=0)


def _split(text: str, way: str) -> Iterator[Line]:
    if way in (_AFTER_PATH, _WORDS):
        yield from _split_at_spaces(text, way)
        return
    reader = csv.reader(io.StringIO(text), delimiter=way, skipinitialspace=True)
    for cells in reader:
        if any(cells := [unescape(cell.strip()) for cell in cells]):
            yield Line(reader.line_num, cells)


def _split_at_spaces(text: str, way: str) -> Iterator[Line]:
    """A path or a label may hold spaces too. Where labels do, only wider gaps part the columns."""
    filled = ((n, line.strip()) for n, line in enumerate(io.StringIO(text), 1) if line.strip())
    rows, spaced_labels = [], False
    for number, line in islice(filled, files.MAX_IMAGES + TITLE_LINES + 1):
        if way == _AFTER_PATH and (match := _PATH_FIRST.fullmatch(line)):
            rest = (match[2] or "").strip()
            rows.append((number, [match[1], rest]))
            numeric = [word.lstrip("-")[:1].isdigit() for word in rest.split()]
            if len(numeric) > 1 and not numeric[0] and not all(numeric[-2:]):
                spaced_labels = True
        else:
            rows.append((number, [line] if line.startswith("#") else line.split()))
    top = rows[0][1] if rows else []
    has_header = len(top) > 2 and "path" in map(names.key, top)
    gap = re.compile(r"\t|\s{2,}" if spaced_labels and not has_header else r"\s+")
    for number, (first, *rest) in rows:
        yield Line(number, [first, *(cell for part in rest if part for cell in gap.split(part))])


def _text(value: Any) -> str:
    if isinstance(value, dict) and "path" in value:
        value = value["path"]
    if value is None or isinstance(value, bytes) or value != value:
        return ""
    return json.dumps(value, default=str) if isinstance(value, list | dict) else str(value).strip()


def _from_columns(columns: dict[str, list[Any]]) -> Grid:
    rows = enumerate(zip(*columns.values(), strict=True), 1)
    lines = [Line(number, [*map(_text, row)]) for number, row in rows]
    return Grid([Line(0, list(columns)), *lines], has_header=True)


def _records(name: str, text: str) -> Grid:
    lines = _limited(filter(str.strip, io.StringIO(text)), name)
    records = []
    for number, line in enumerate(lines, 1):
        try:
            records.append({**json.loads(line)})
        except (ValueError, TypeError, RecursionError):
            raise InputError(f"{name}, line {number} is not one JSON object.") from None
    keys = islice(dict.fromkeys(key for record in records for key in record), _MOST_KEYS)
    return _from_columns({key: [record.get(key) for record in records] for key in keys})


def _binary(tree: Tree, name: str) -> Iterator[Grid]:
    try:
        if name.lower().endswith(".parquet"):
            yield _from_columns(parquet_files.read(tree, name))
            return
        for title, rows in workbooks.read(tree.path(name)).items():
            yield Grid([Line(number, cells) for number, cells in rows.items()], title)
    except InputError:
        raise
    except Exception as error:  # Both libraries report damage with many exception types.
        raise InputError(
            f"Cannot read {name}: {first_line(error)}. "
            f"Save it again, or leave it out with {tree.excluding([name])}."
        ) from error
