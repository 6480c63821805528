"""The files that a reading did not use. Those that may hold labels or splits stop it."""

import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from transferlab.data import files
from transferlab.data.reading import grids, lists, names
from transferlab.data.reading.tree import Entry, Tree
from transferlab.runtime.errors import InputError
from transferlab.text.console import abbreviate, count

_MARKUP = (".json", ".xml", ".yaml", ".yml")
_BINARY = (".xls", ".ods", ".mat", ".pkl", ".npy", ".npz", ".h5", ".feather", ".arrow", ".numbers")
_ARCHIVES = (".zip", ".tar", ".tgz", ".tar.gz", ".7z", ".rar")
_OTHER_PICTURES = (
    *(".dcm", ".dicom", ".nii", ".nii.gz", ".svs", ".ndpi", ".czi", ".mha", ".fits", ".exr"),
    *(".dng", ".cr2", ".cr3", ".nef", ".arw", ".psd", ".svg", ".jxl", ".mp4", ".avi", ".mov"),
)
NO_TABLES = (*_MARKUP, *_BINARY, *_ARCHIVES, *_OTHER_PICTURES, *files.SUFFIXES)
_SAYS_LABELS = re.compile(r"label|annot|ground_?truth|categor|choice|class", re.I)
_OWN_LABEL = re.compile(r'[^{]*\{[^{\[]*"(?:label|class|category)"\s*:\s*"([^"]*)"')
_GLANCE, _FILES_READ = 2_000_000, 30
_AS_TABLE = "as a CSV file with the columns path, label and, if it has splits, split"


def not_a_table(file: Path) -> str:
    if file.name.lower().endswith(_ARCHIVES):
        return f"{file} is an archive, but not a zip file. Unpack it and give the folder."
    if file.name.lower().endswith((*_MARKUP, *_BINARY)):
        return f"{file} is not in a form that can be read. Export it {_AS_TABLE}."
    return f"{file} is one picture. Give a folder of images, a table or a zip file."


def _unread(tree: Tree, used: Collection[str]) -> list[str]:
    kinds = (*grids.SUFFIXES, *_MARKUP, *_BINARY)
    found = [name for name in tree.others if name.lower().endswith(kinds)]
    return [name for name in found if name not in used and name not in tree.passed_over]


def _beside_images(tree: Tree, unread: list[str]) -> list[str]:
    """Files of which there is one for each image, as detection tools write."""
    stems = set(map(names.stem, tree.images)) if unread else set()
    return [name for name in unread if names.stem(name) in stems]


def _mentions_images(tree: Tree, text: str) -> bool:
    words = set(re.findall(r"[^\s\"'<>,/\\]+", text))
    words |= {word.partition("-")[2] for word in words}  # Label Studio adds a prefix.
    known = {image.rpartition("/")[2] for image in tree.images}
    known |= {stem for stem in map(names.stem, known) if not stem.isdigit() or len(stem) > 3}
    return len(words & known) >= max(2, min(10, len(tree.images) / 4))


def check(tree: Tree, used: Collection[str], entries: list[Entry], from_table: bool) -> None:
    """Refuse a reading beside a file that seems to give other labels, or the splits it lacks."""
    has_splits = any(entry.split in ("val", "test") for entry in entries)
    classes = {entry.label for entry in entries}
    unread = _unread(tree, used)
    sidecars = set(_beside_images(tree, unread))
    if entries and not from_table:
        _check_sidecars(tree, sidecars, entries)
    for name in sorted(set(unread) - sidecars, key=lambda n: (n.count("/"), n))[:_FILES_READ]:
        stem, lower = names.stem(name), name.lower()
        binary = lower.endswith(_BINARY) or not grids.is_text(name)
        text = "" if binary else files.glance(tree.path(name), _GLANCE)
        mentions = lower.endswith(_MARKUP) and _mentions_images(tree, text)
        # As many lines as a good part of the images, or no lines to count.
        long = binary or (
            not lower.endswith(_MARKUP) and text.count("\n") >= max(3, len(entries) / 20)
        )
        splits = bool(names.says_splits(name) or names.split_named(stem)) and (long or mentions)
        splits |= mentions and bool(re.search(r"""["'>](val|valid|validation|test)["'<]""", text))
        if splits and not has_splits and entries:
            raise InputError(
                f"{name} seems to give splits, but not in a form that can be read. Save it "
                f"{_AS_TABLE}. To have the images split anew, give {tree.excluding([name])}."
            )
        if not from_table and lower.endswith((".csv", ".tsv", ".xlsx")):
            _check_table_of_folders(tree, name, classes)
        agrees = len(classes) > 1 and all(f'"{label}"' in text for label in classes)
        labels = mentions and not agrees and (not entries or bool(_SAYS_LABELS.search(stem + text)))
        labels |= lower.endswith(_BINARY) and not entries and bool(_SAYS_LABELS.search(stem))
        if labels and not from_table:
            raise InputError(
                f"{name} seems to give labels, but not in a form that can be read. Export it "
                f"{_AS_TABLE}. To go on without it, give {tree.excluding([name])}."
            )


def _check_sidecars(tree: Tree, sidecars: set[str], entries: list[Entry]) -> None:
    """A JSON file for each image, whose label is not the image's folder."""
    labels = {entry.name.rpartition(".")[0] + ".json": entry.label for entry in entries}
    for name in sorted(sidecars & labels.keys())[:: len(sidecars) // 10 + 1]:
        own = _OWN_LABEL.match(files.glance(tree.path(name), 10_000))
        if own and own[1].casefold() != labels[name].casefold() and not own[1].isdigit():
            raise InputError(
                f"{name} gives the label {own[1]!r} to an image of the class {labels[name]!r}. "
                f"List such labels {_AS_TABLE}, or give {tree.excluding_globs(['*.json'])}."
            )


def _check_table_of_folders(tree: Tree, name: str, classes: set[str]) -> None:
    """A table with a row for each numbered folder and a label beside it, as of patients."""
    if len(classes) < 4 or not all(re.search(r"\d", label) for label in classes):
        return
    for grid in grids.glance(tree, name):
        rows = [cells for _, cells in grid.rows if classes.intersection(cells)]
        kinds = [len(set(column)) for column in zip(*rows, strict=False)]
        if len(rows) >= 0.8 * len(classes) and any(1 < n <= len(rows) / 2 for n in kinds):
            raise InputError(
                f"{name} has a row for each of the folders {abbreviate(sorted(classes), 3)}, "
                "as if they were patients or other groups. If it gives their labels, list "
                "the images in a CSV file with the columns path, label and group. If the "
                f"folders are the classes, give {tree.excluding([name])}."
            )


def describe(tree: Tree, used: Collection[str]) -> list[str]:
    """A sentence for each kind of file that was not used."""
    reasons = defaultdict(list)
    for name, reason in tree.passed_over.items():
        reasons[reason].append(name)
    unread = _unread(tree, used)
    sidecars = set(_beside_images(tree, unread))
    for name in unread:
        lower, stem = name.lower(), names.stem(name)
        telling = _SAYS_LABELS.search(stem) or names.says_splits(name) or names.split_in(stem)
        if name in sidecars:
            reasons["a file for each image is not read; list any labels in one CSV file"].append(
                name
            )
        elif not lower.endswith(grids.SUFFIXES):
            if telling or lower.endswith(_BINARY):
                reasons["the format is not read; save any labels or splits as CSV"].append(name)
        elif not tree.path(name).exists() or not tree.path(name).stat().st_size:
            reasons["the file is empty"].append(name)
        elif (telling and not lists.names_classes(name)) or not lower.endswith(grids.LISTS):
            reasons["no column names these images; if one does, give --path-column"].append(name)
    for name in tree.others:
        if name.lower().endswith(_ARCHIVES):
            reasons["archives inside the data folder are not opened; unpack them"].append(name)
        elif name.lower().endswith(_OTHER_PICTURES):
            reasons["the format is not read; convert the pictures to PNG or TIFF"].append(name)
    if tree.empty:
        reasons["they hold no images"] = tree.empty
    return [
        f"Not used, as {reason}: {abbreviate(found, 3)}"
        + (
            f" ({count(len(found), 'file')})."
            if len(found) > 3 and found is not tree.empty
            else "."
        )
        for reason, found in reasons.items()
    ]
