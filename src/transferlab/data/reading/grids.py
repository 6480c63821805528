"""From a file to rows of text cells, before anything is known about its columns."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from transferlab.data import files
from transferlab.data.csv_formulas import unescape
from transferlab.data.reading import containers, names, workbooks
from transferlab.data.reading.tree import Tree
from transferlab.runtime.errors import InputError, first_line

LISTS = (".txt", ".lst", ".list")
_RECORDS = (".jsonl", ".ndjson")
SUFFIXES = (".csv", ".tsv", ".tab", ".xlsx", ".parquet", *_RECORDS, *LISTS)
SPACES = " "
_GLANCE, _SAMPLE = 1_000_000, 200
_TITLE_ROWS = 50
_IMAGE_SUFFIX = "|".join(map(re.escape, files.SUFFIXES))
_PATH_FIRST = re.compile(rf'"?(.+?(?:{_IMAGE_SUFFIX}))"?(?:(?:\s*[,;]\s*|\s+)"?(.*?)"?)?', re.I)

Row = tuple[int, list[str]]  # With its line in the file.


@dataclass(frozen=True)
class Grid:
    """One way to take a file apart: by one delimiter, or one sheet of a workbook."""

    rows: list[Row]
    way: str = ""
    has_header: bool = False  # True where the format itself names the columns.


def is_text(name: str) -> bool:
    return not name.lower().endswith((".xlsx", ".parquet"))


def glance(tree: Tree, name: str) -> Iterator[Grid]:
    """The ways to read a file, likeliest first. Of text, only the start is read, and leniently."""
    file, lower = tree.path(name), name.lower()
    if not is_text(name):
        try:
            yield from _sheets(file) if lower.endswith(".xlsx") else [_parquet(tree, name)]
        except InputError:
            raise
        except Exception as error:  # Both libraries report damage with many exception types.
            raise InputError(
                f"Cannot read {name}: {first_line(error)}. "
                f"Save it again, or leave it out with {tree.excluding([name])}."
            ) from error
        return
    text = files.glance(file, _GLANCE)
    if len(text) > _GLANCE // 4:
        text = text.rpartition("\n")[0]  # The last line may be cut short.
    if lower.endswith(_RECORDS):
        yield _records(name, text)
        return
    ways = [way for way in ",;\t|" if way in text]
    ways.sort(key=lambda way: -_regularity(text, way))
    spaced = lower.endswith(LISTS) and "\t" not in ways[:1]
    for way in [SPACES, *ways, "words"] if spaced else [*ways, SPACES, "words"]:
        yield Grid(list(islice(_split(text, way, None), files.MAX_IMAGES)), way)


def whole(tree: Tree, name: str, seen: Grid) -> Grid:
    """All of the file, read in the way that `glance` found."""
    if not is_text(name):
        return seen
    text = files.read_text(tree.path(name))
    if seen.has_header:
        return _records(name, text)
    return Grid(_limited(_split(text, seen.way, name), name), seen.way)


def _limited(rows: Iterable[Any], name: str) -> list[Any]:
    found = list(islice(rows, files.MAX_IMAGES + _TITLE_ROWS + 1))
    files.check_count(len(found) - _TITLE_ROWS, Path(name))
    return found


def _regularity(text: str, delimiter: str) -> int:
    widths = Counter(len(cells) for _, cells in islice(_split(text, delimiter, None), _SAMPLE))
    return max((rows for width, rows in widths.items() if width > 1), default=0)


def _split(text: str, way: str, strict_for: str | None) -> Iterator[Row]:
    if way in (SPACES, "words"):
        yield from _spaced(text, way == SPACES)
        return
    reader = csv.reader(io.StringIO(text), delimiter=way, skipinitialspace=True)
    try:
        for cells in reader:
            if any(cells := [unescape(cell.strip()) for cell in cells]):
                yield reader.line_num, cells
    except csv.Error as error:
        if strict_for:
            raise InputError(
                f"{strict_for} is not a valid table: {error}. Is a quote left open?"
            ) from None


def _spaced(text: str, path_first: bool) -> Iterator[Row]:
    """Columns between spaces, although a path or a label may hold spaces too."""
    lines = ((n, line.strip()) for n, line in enumerate(io.StringIO(text), 1) if line.strip())
    rows, columns = [], True
    for number, line in islice(lines, files.MAX_IMAGES + _TITLE_ROWS + 1):
        if path_first and (match := _PATH_FIRST.fullmatch(line)):
            rest = (match[2] or "").strip()
            rows.append((number, [match[1], rest]))
            numbers = [word.lstrip("-")[:1].isdigit() for word in rest.split()]
            columns &= len(numbers) < 2 or numbers[0] or all(numbers[-2:])
        else:
            rows.append((number, [line] if line.startswith("#") else line.split()))
    headed = bool(rows) and len(rows[0][1]) > 2 and "path" in map(names.key, rows[0][1])
    gap = re.compile(r"\s+" if columns or headed else r"\t|\s{2,}")
    for number, (first, *rest) in rows:
        yield number, [first, *(cell for part in rest if part for cell in gap.split(part))]


def _text(value: Any) -> str:
    if isinstance(value, dict) and "path" in value:
        value = value["path"]
    if value is None or isinstance(value, bytes) or value != value:
        return ""
    return json.dumps(value, default=str) if isinstance(value, list | dict) else str(value).strip()


def _from_columns(columns: dict[str, list[Any]]) -> Grid:
    rows = enumerate(([*map(_text, row)] for row in zip(*columns.values(), strict=True)), 1)
    return Grid([(0, list(columns)), *rows], has_header=True)


def _records(name: str, text: str) -> Grid:
    lines = _limited(filter(str.strip, io.StringIO(text)), name)
    records = []
    for number, line in enumerate(lines, 1):
        try:
            records.append({**json.loads(line)})
        except (ValueError, TypeError, RecursionError):
            raise InputError(f"{name}, line {number} is not one JSON object.") from None
    keys = islice(dict.fromkeys(key for record in records for key in record), _SAMPLE * 10)
    return _from_columns({key: [record.get(key) for record in records] for key in keys})


def _sheets(file: Path) -> list[Grid]:
    return [Grid(list(rows.items()), title) for title, rows in workbooks.read(file).items()]


def _parquet(tree: Tree, name: str) -> Grid:
    import pyarrow.parquet

    file = tree.path(name)
    with pyarrow.parquet.ParquetFile(file) as parquet:
        size, schema = parquet.metadata.num_rows, parquet.schema_arrow
        files.check_count(size, Path(name))
        first = next(parquet.iter_batches(batch_size=1)).to_pylist()[0] if size else {}
        pictures = [
            column
            for column, cell in first.items()
            if isinstance(cell.get("bytes") if isinstance(cell, dict) else cell, bytes)
        ]
        columns = parquet.read([c for c in schema.names if c not in pictures]).to_pydict()
        for column in pictures:
            folder = containers.embedded(file, parquet, column)
            columns[column] = [f"{name}/{column}/{number}" for number in range(1, size + 1)]
            tree.embedded |= {n: folder / n.rpartition("/")[2] for n in columns[column]}
    # Hugging Face stores class numbers, -1 for none, and keeps their names in the schema.
    info = json.loads((schema.metadata or {}).get(b"huggingface", "{}")).get("info", {})
    for column, feature in info.get("features", {}).items():
        if column in columns and isinstance(feature, dict) and "names" in feature:
            classes = {-1: None, **dict(enumerate(feature["names"]))}
            columns[column] = [classes.get(number, number) for number in columns[column]]
    return _from_columns(columns)
