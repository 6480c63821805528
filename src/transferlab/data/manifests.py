"""CSV and TSV manifests, as spreadsheets and people save them."""

import csv
import io
import re
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from transferlab.console import abbreviate
from transferlab.data.files import (
    SPLIT_NAMES,
    SUFFIXES,
    Entry,
    Listing,
    check_count,
    read_text,
)
from transferlab.data.locate import locate
from transferlab.data.options import DataOptions
from transferlab.runtime.errors import InputError

# Headers in order of preference, in lower case and without spaces or punctuation.
_HEADERS = {
    "path": "path filepath imagepath imgpath filename file imagefile imagename image img imageid",
    "label": "label labels class classname category target",
    "split": "split set subset partition",
    "group": "group groupid patient patientid subject subjectid",
}
_TITLE_ROWS = 50


@dataclass(frozen=True)
class _Header:
    delimiter: str
    row: int
    cells: list[str]
    columns: dict[str, int]


def _key(cell: str) -> str:
    return re.sub(r"[\W_]", "", cell.casefold())


def _named(options: DataOptions) -> dict[str, str]:
    return {role: name for role in _HEADERS if (name := getattr(options, f"{role}_column"))}


def _header(text: str, options: DataOptions) -> _Header | None:
    named = _named(options)
    for delimiter in ",;\t|":
        for number, cells in enumerate(islice(_reader(text, delimiter), _TITLE_ROWS)):
            keys = [_key(cell) for cell in cells]
            columns = {}
            for role, usual in _HEADERS.items():
                wanted = [_key(named[role])] if role in named else usual.split()
                if found := [keys.index(key) for key in wanted if key in keys]:
                    columns[role] = found[0]
            if {"path", "label"} <= columns.keys():
                return _Header(delimiter, number, keys, columns)
    return None


def _reader(text: str, delimiter: str) -> Any:
    return csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)


def find(children: list[Path], options: DataOptions) -> tuple[list[Path], list[str]]:
    """The manifests, and why each other table that names images is not one."""
    files, rejected = [], []
    for child in children:
        if child.suffix.lower() not in (".csv", ".tsv") or not child.is_file():
            continue
        # The start, read leniently, is enough to tell a manifest from a stray file.
        with child.open(encoding="utf-8-sig", errors="ignore") as file:
            start = file.read(65536).replace("\0", "")
        header = _header(start, options)
        # A table of confidences is a model's output, and must never be taken for the truth.
        if header and "confidence" not in header.cells:
            files.append(child)
        elif not header and any(suffix in start.lower() for suffix in SUFFIXES):
            rejected.append(_no_header(child, start, options))
    if not files and rejected and _named(options):
        raise InputError(rejected[0])
    if len(files) > 1 and not all(file.stem.lower() in SPLIT_NAMES for file in files):
        raise InputError(
            f"{files[0].parent} holds several manifests ({abbreviate([f.name for f in files])}). "
            "Give the right one as --data-root."
        )
    return files, rejected


def _no_header(file: Path, text: str, options: DataOptions) -> str:
    named = _named(options)
    return (
        f"{file} has no header with the columns '{named.get('path', 'path')}' and "
        f"'{named.get('label', 'label')}'; it starts {text.strip()[:80]!r}. "
        "Add one, or name yours with --path-column and --label-column."
    )


def read(files: list[Path], options: DataOptions) -> Listing:
    listing = Listing(files[0].parent, f"manifest {abbreviate([file.name for file in files])}", [])
    for file in files:
        try:
            _add(listing, file, options, SPLIT_NAMES[file.stem.lower()] if files[1:] else None)
        except csv.Error as error:
            raise InputError(
                f"{file} is not a valid table: {error}. Is a quote left open?"
            ) from None
    return listing


def _add(listing: Listing, file: Path, options: DataOptions, file_split: str | None) -> None:
    text = read_text(file)
    header = _header(text, options)
    if header is None:
        raise InputError(_no_header(file, text, options))
    for role, name in _named(options).items():
        if role not in header.columns:
            raise InputError(f"{file} has no column '{name}', which --{role}-column names.")
    for role, column in header.columns.items():
        if header.cells.count(header.cells[column]) > 1:
            raise InputError(f"{file} has two {role} columns of the same name. Remove one.")
    by_split: dict[str | None, list[dict[str, str]]] = {}
    reader = _reader(text, header.delimiter)
    for number, cells in enumerate(islice(reader, header.row + 1, None), 1):
        check_count(number, file)
        if row := _row(cells, header, f"{file}, line {reader.line_num}"):
            by_split.setdefault(row.get("split", file_split), []).append(row)
    if not by_split:
        raise InputError(f"{file} lists no images.")
    for split, rows in by_split.items():
        paths = locate(file, [row["path"] for row in rows], split)
        listing.entries += [
            Entry(path, row["label"], split, row.get("group", ""))
            for path, row in zip(paths, rows, strict=True)
        ]


def _row(cells: list[str], header: _Header, place: str) -> dict[str, str] | None:
    cells = [cell.strip() for cell in cells]
    filled = [cell for cell in cells if cell]
    comment = len(filled) == 1 and filled[0].startswith("#") and not filled[0].endswith(SUFFIXES)
    if not filled or comment or [_key(cell) for cell in cells] == header.cells:
        return None
    if any(cells[len(header.cells) :]):
        raise InputError(
            f"{place} has more cells than the header. Quote any that holds {header.delimiter!r}."
        )
    row = {role: "".join(cells[column : column + 1]) for role, column in header.columns.items()}
    row |= {role: row[role].replace("\N{NO-BREAK SPACE}", " ") for role in row if role != "path"}
    for role, value in row.items():
        if "\n" in value:
            raise InputError(f"{place}: the {role} runs over several lines. Is a quote left open?")
        if not value and role != "group":
            raise InputError(f"{place} has no {role}: {filled[0][:80]!r}. Fill it in or remove it.")
    if "split" in row:
        if row["split"].lower() not in SPLIT_NAMES:
            raise InputError(f"{place}: the split {row['split']!r} is not train, val or test.")
        row["split"] = SPLIT_NAMES[row["split"].lower()]
    return row
