"""Labels that a list leaves to something else: class numbers, and rows with a path alone."""

import re

from transferlab.data.files import read_text
from transferlab.data.reading import names
from transferlab.data.reading.manifests import Row
from transferlab.data.reading.numbers import are_measurements
from transferlab.data.reading.tree import Tree
from transferlab.runtime.errors import InputError

_NAME_FILES = {"classes", "classnames", "labels", "names", "categories"}


def names_classes(name: str) -> bool:
    return name.lower().endswith(".txt") and names.key(names.stem(name)) in _NAME_FILES


def complete(tree: Tree, rows: list[Row]) -> None:
    """Name the class numbers of lists, and label what has no label by its folder, in place."""
    if tree.options.kind in ("regression", "multilabel") and any(row.label for row in rows):
        return
    lists = not any(row.table.has_header for row in rows if row.label)
    if not lists and all(row.label for row in rows):
        return
    folders = _class_folders(rows)
    labelled = [(row, folder) for row, folder in zip(rows, folders, strict=True) if row.label]
    if lists and not are_measurements([row.label for row, _ in labelled]):
        _name_class_numbers(tree, rows, labelled)
    of_folder = {folder: row.label for row, folder in labelled}
    if "" in of_folder or any(of_folder[folder] != row.label for row, folder in labelled):
        return  # The folders are not the classes.
    for row, folder in zip(rows, folders, strict=True):
        row.label = row.label or of_folder.get(folder, folder if lists else "")


def _class_folders(rows: list[Row]) -> list[str]:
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
    return named is not None and (named == split or (named == "train" and split == "val"))


def _name_class_numbers(tree: Tree, rows: list[Row], labelled: list[tuple[Row, str]]) -> None:
    """From a file of class names, or else from folders that match the numbers one to one."""
    labels = {row.label for row, _ in labelled}
    numbers = {label: n for label in labels if (n := names.whole_number(label)) is not None}
    numbered = {(numbers[row.label], folder) for row, folder in labelled if row.label in numbers}
    folders = {folder for _, folder in numbered}
    for row, folder in labelled:
        if folder and folder in folders and row.label not in numbers:
            raise InputError(
                f"{row.place}: {row.label!r} is not a class number, as the others are."
            )
    if not numbers or len(numbers) < len(labels):
        return
    named = _listed_names(tree, {row.table.name for row in rows}, set(numbers.values()))
    if not named and "" not in folders:
        if len(numbered) == len(dict(numbered)) == len(folders):
            named = dict(numbered)
        else:
            tree.notes.append(
                "The lists' labels do not match their folders, so classes are named by number."
            )
    for row, _ in labelled:
        row.label = named.get(numbers[row.label], row.label)


def _listed_names(tree: Tree, tables: set[str], used: set[int]) -> dict[int, str]:
    """Names from a file with one class a line, each with or without its number."""
    near = {"", *map(names.folder_of, tables)}
    files = [f for f in tree.others if names_classes(f) and names.folder_of(f) in near]
    if not (files := [file for file in files if file not in tables]):
        return {}
    lines = [line.strip() for line in read_text(tree.path(files[0])).splitlines() if line.strip()]
    leading = [re.fullmatch(r"(\d+)[\s:,]+(.+)", line) for line in lines]
    trailing = [re.fullmatch(r"(.+?)[\s:,]+(\d+)", line) for line in lines]
    for named in (
        {int(match[1]): match[2] for match in leading if match},
        {int(match[2]): match[1] for match in trailing if match},
    ):
        if len(set(named.values())) == len(lines) and used <= named.keys():
            return named
    readings = [dict(enumerate(lines, start)) for start in (0, 1)]
    readings = [named for named in readings if used <= named.keys()]
    if len(readings) != 1:
        raise InputError(
            f"Cannot tell which of the {len(lines)} names in {files[0]} go with the labels "
            f"{min(used)} to {max(used)}. Write each line as a number and then its name."
        )
    return readings[0]
