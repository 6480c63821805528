"""List files such as Train.txt and Eval.txt: a path and perhaps a label on each line."""

import re
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from transferlab.data.files import (
    SPLIT_NAMES,
    SUFFIXES,
    Entry,
    Listing,
    check_count,
    read_text,
    visible,
)
from transferlab.data.locate import locate
from transferlab.runtime.errors import InputError

_NAME_FILES = {
    "classes",
    "class_names",
    "classnames",
    "class-names",
    "labels",
    "names",
    "categories",
}
_SUFFIX = "|".join(map(re.escape, SUFFIXES))
_LINE = re.compile(rf'"?(.+?(?:{_SUFFIX}))"?(?:(?:\s*[,;]\s*|\s+)"?(.*?)"?)?', re.IGNORECASE)
_NAMES_AN_IMAGE = re.compile(rf'(?:{_SUFFIX})"?(?:[\s,;]+\S+)?\s*$'.encode(), re.I | re.M)


class _Row(NamedTuple):
    place: str
    written: str
    label: str
    split: str
    path: Path


def by_split(paths: list[Path]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in paths:
        split = SPLIT_NAMES[path.stem.lower()]
        if found.setdefault(split, path) != path:
            raise InputError(
                f"{found[split]} and {path.name} are both the {split} split. Keep one."
            )
    return found


def find(children: list[Path]) -> dict[str, Path]:
    named = [c for c in children if c.suffix.lower() == ".txt" and c.stem.lower() in SPLIT_NAMES]
    # Without the zero bytes, a UTF-16 list is seen too, and then refused by name.
    files = [f for f in named if _NAMES_AN_IMAGE.search(f.read_bytes().replace(b"\0", b""))]
    return by_split(named) if files else {}


def read(root: Path, files: dict[str, Path]) -> Listing:
    listing = Listing(root, "list files", [])
    rows = [row for split, file in files.items() for row in _rows(file, split)]
    check_count(len(rows), root)
    folders = _class_folders(rows)
    _check_no_stray_word(rows, folders)
    names = _listed_names(root, rows) or _folder_names(rows, folders, listing.notes)
    of_folder = {
        f: names.get(r.label, r.label) for r, f in zip(rows, folders, strict=True) if r.label
    }
    for row, folder in zip(rows, folders, strict=True):
        label = names.get(row.label, row.label) or of_folder.get(folder, folder)
        if label:
            listing.entries.append(Entry(row.path, label, row.split))
        elif row.split != "test":
            raise InputError(f"{row.place}: {row.written} has no label and is in no class folder.")
    return listing


def _rows(file: Path, split: str) -> list[_Row]:
    parsed = []
    for number, line in enumerate(map(str.strip, read_text(file).splitlines()), 1):
        place = f"{file}, line {number}"
        if match := _LINE.fullmatch(line):
            parsed.append((place, match[1].replace("\\", "/"), (match[2] or "").strip()))
        elif line and not line.startswith("#"):
            raise InputError(f"{place}: expected an image's path and its label, not {line[:80]!r}.")
    paths = locate(file, [written for _, written, _ in parsed], split)
    return [_Row(*row, split, path) for row, path in zip(parsed, paths, strict=True)]


def _class_folders(rows: list[_Row]) -> list[str]:
    """For each row, the first folder of its path that neither all share nor names its split."""
    trails = [
        [
            p
            for p in PurePosixPath(row.written).parent.parts
            if SPLIT_NAMES.get(p.lower()) != row.split
        ]
        for row in rows
    ]
    while all(trails) and len({trail[0] for trail in trails}) == 1:
        trails = [trail[1:] for trail in trails]
    folders = [trail[0] if trail else "" for trail in trails]
    # Caltech-256 numbers its folders, as in 001.ak47, and the number is no part of the name.
    bare = {folder: re.sub(r"^\d{3}\.(?=\D)", "", folder) for folder in folders}
    if all(name != folder for folder, name in bare.items()) and len({*bare.values()}) == len(bare):
        return [bare[folder] for folder in folders]
    return folders


def _number(label: str) -> int | None:
    """The class number that a label spells, as 3, 3.0 or 3e0."""
    try:
        return int(float(label)) if float(label).is_integer() else None
    except ValueError:
        return None


def _numbers(rows: list[_Row]) -> dict[str, int]:
    """Each label's number, if all are numbers."""
    labels = {row.label for row in rows if row.label}
    numbers = {label: n for label in labels if (n := _number(label)) is not None}
    return numbers if len(numbers) == len(labels) else {}


def _check_no_stray_word(rows: list[_Row], folders: list[str]) -> None:
    labelled = [(row, folder) for row, folder in zip(rows, folders, strict=True) if row.label]
    numbered = {folder for row, folder in labelled if folder and _number(row.label) is not None}
    for row, folder in labelled:
        if folder in numbered and _number(row.label) is None:
            raise InputError(
                f"{row.place}: {row.label!r} is not a class number, as the others are."
            )


def _folder_names(rows: list[_Row], folders: list[str], notes: list[str]) -> dict[str, str]:
    """Class numbers take their folders' names where the two match one to one."""
    pairs = {(row.label, folder) for row, folder in zip(rows, folders, strict=True) if row.label}
    names = dict(pairs)
    if not _numbers(rows) or not all(names.values()):
        return {}
    numbered = {(_number(label), folder) for label, folder in pairs}
    if len(numbered) == len(dict(numbered)) == len({folder for _, folder in pairs}):
        return names
    notes.append("The lists' labels do not match their folders, so classes are named by number.")
    return {}


def _listed_names(root: Path, rows: list[_Row]) -> dict[str, str]:
    """Names from a file with one class a line, each with or without its number."""
    numbers = _numbers(rows)
    files = [
        f for f in visible(root) if f.suffix.lower() == ".txt" and f.stem.lower() in _NAME_FILES
    ]
    if not numbers or not files:
        return {}
    lines = [line.strip() for line in read_text(files[0]).splitlines() if line.strip()]
    leading = [re.fullmatch(r"(\d+)[\s:,]+(.+)", line) for line in lines]
    trailing = [re.fullmatch(r"(.+?)[\s:,]+(\d+)", line) for line in lines]
    used = set(numbers.values())
    readings = [
        {int(match[1]): match[2] for match in leading if match},
        {int(match[2]): match[1] for match in trailing if match},
    ]
    readings = [r for r in readings if len(r) == len(set(r.values())) == len(lines)]
    readings = [r for r in readings if used <= r.keys()][:1] or [
        r for r in (dict(enumerate(lines)), dict(enumerate(lines, 1))) if used <= r.keys()
    ]
    if len(readings) != 1:
        raise InputError(
            f"Cannot tell which of the {len(lines)} names in {files[0]} go with the labels "
            f"{min(used)} to {max(used)}. Write each line as a number and then its name."
        )
    return {label: readings[0][number] for label, number in numbers.items()}
