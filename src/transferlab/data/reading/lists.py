"""Labels that a list leaves to something else: class numbers, and rows with a path alone."""

import re
from dataclasses import dataclass

from transferlab.data.files import read_text
from transferlab.data.reading import names
from transferlab.data.reading.tables import Table
from transferlab.data.reading.tree import Tree
from transferlab.runtime.errors import InputError

_NAME_FILES = {"classes", "classnames", "labels", "names", "categories"}


@dataclass(slots=True)
class Listed:
    """One row of a table, with its file found."""

    table: Table
    number: int
    image: str
    label: str
    split: str | None
    group: str

    @property
    def place(self) -> str:
        return self.table.place(self.number)

    @property
    def written(self) -> str:
        return self.table.rows[self.number][self.table.path].replace("\\", "/")


def names_classes(name: str) -> bool:
    return name.lower().endswith(".txt") and names.key(names.stem(name)) in _NAME_FILES


def complete(tree: Tree, rows: list[Listed]) -> None:
    """Name the class numbers of lists, and label what has no label by its folder, in place."""
    lists = not any(row.table.has_header for row in rows if row.label)
    if not lists and all(row.label for row in rows):
        return
    folders = _class_folders(rows)
    if lists:
        _check_no_stray_word(rows, folders)
        named = _listed_names(tree, rows) or _folder_names(tree, rows, folders)
        for row in rows:
            row.label = named.get(row.label, row.label)
    pairs = {(folder, row.label) for row, folder in zip(rows, folders, strict=True) if row.label}
    of_folder = dict(pairs)
    if len(of_folder) < len(pairs) or "" in of_folder:
        return  # The folders are not the classes.
    for row, folder in zip(rows, folders, strict=True):
        row.label = row.label or of_folder.get(folder, folder if lists else "")


def _class_folders(rows: list[Listed]) -> list[str]:
    """For each row, the first folder of its path that neither all share nor names its split."""
    own = all("/" in row.written and f"/{row.written}" in f"/{row.image}" for row in rows)
    places = [(names.folder_of(row.written if own else row.image), row.split) for row in rows]
    trails = {
        (folder, split): [p for p in folder.split("/") if p and not _names_split(p, split)]
        for folder, split in set(places)
    }
    while all(trails.values()) and len({trail[0] for trail in trails.values()}) == 1:
        trails = {place: trail[1:] for place, trail in trails.items()}
    folders = ["".join(trails[place][:1]) for place in places]
    # Caltech-256 numbers its folders, as in 001.ak47, and the number is no part of the name.
    bare = {folder: re.sub(r"^\d{3}\.(?=\D)", "", folder) for folder in set(folders)}
    if all(name != folder for folder, name in bare.items()) and len({*bare.values()}) == len(bare):
        return [bare[folder] for folder in folders]
    return folders


def _names_split(folder: str, split: str | None) -> bool:
    named = names.split_named(folder)
    return bool(named and split) and named in (split, "train" if split == "val" else split)


def _numbers(rows: list[Listed]) -> dict[str, int]:
    """Each label's number, if all are numbers."""
    labels = {row.label for row in rows if row.label}
    numbers = {label: n for label in labels if (n := names.whole_number(label)) is not None}
    return numbers if len(numbers) == len(labels) else {}


def _check_no_stray_word(rows: list[Listed], folders: list[str]) -> None:
    labelled = [(row, folder) for row, folder in zip(rows, folders, strict=True) if row.label]
    numbered = {f for row, f in labelled if f and names.whole_number(row.label) is not None}
    for row, folder in labelled:
        if folder in numbered and names.whole_number(row.label) is None:
            raise InputError(
                f"{row.place}: {row.label!r} is not a class number, as the others are."
            )


def _folder_names(tree: Tree, rows: list[Listed], folders: list[str]) -> dict[str, str]:
    """Class numbers take their folders' names where the two match one to one."""
    pairs = {(row.label, folder) for row, folder in zip(rows, folders, strict=True) if row.label}
    named = dict(pairs)
    if not _numbers(rows) or not all(named.values()):
        return {}
    numbered = {(names.whole_number(label), folder) for label, folder in pairs}
    if len(numbered) == len(dict(numbered)) == len({folder for _, folder in pairs}):
        return named
    tree.notes.append(
        "The lists' labels do not match their folders, so classes are named by number."
    )
    return {}


def _listed_names(tree: Tree, rows: list[Listed]) -> dict[str, str]:
    """Names from a file with one class a line, each with or without its number."""
    if not (numbers := _numbers(rows)):
        return {}
    tables = {row.table.name for row in rows}
    near = {"", *map(names.folder_of, tables)}
    files = [f for f in tree.others if names_classes(f) and names.folder_of(f) in near]
    if not (files := [file for file in files if file not in tables]):
        return {}
    lines = [line.strip() for line in read_text(tree.path(files[0])).splitlines() if line.strip()]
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
