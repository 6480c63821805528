"""The files that a reading did not use. Those that may hold labels or splits stop it."""

import re
from collections import defaultdict
from pathlib import Path

from transferlab.data import files
from transferlab.data.reading import list_labels, names, table_formats
from transferlab.data.reading.tree import Entry, Tree, has_held_out
from transferlab.runtime.errors import InputError
from transferlab.text.console import abbreviate, count

_MARKUP = (".json", ".xml", ".yaml", ".yml")
_BINARY = (".xls", ".ods", ".mat", ".pkl", ".npy", ".npz", ".h5", ".feather", ".arrow", ".numbers")
_ARCHIVES = (".zip", ".tar", ".tgz", ".tar.gz", ".7z", ".rar")
_OTHER_PICTURES = (
    *(".dcm", ".dicom", ".nii", ".nii.gz", ".svs", ".ndpi", ".czi", ".mha", ".fits", ".exr"),
    *(".dng", ".cr2", ".cr3", ".nef", ".arw", ".psd", ".svg", ".jxl", ".mp4", ".avi", ".mov"),
)
_NO_TEXT = (*_BINARY, ".xlsx", ".parquet")
_DATA = (*table_formats.SUFFIXES, *_MARKUP, *_BINARY)
_SAYS_LABELS = re.compile(r"label|annot|ground_?truth|categor|choice|class", re.I)
_SAYS_HELD_OUT = re.compile(r"""["'>](val|valid|validation|test)["'<]""")
_OWN_LABEL = re.compile(r'[^{]*\{[^{\[]*"(?:label|class|category)"\s*:\s*"([^"]*)"')
_GLANCE, _FILES_READ = 2_000_000, 30
_AS_TABLE = "as a CSV file with the columns path and label, and split or group if there are any"


def check_is_table(file: Path) -> None:
    name = file.name.lower()
    if name.endswith(_ARCHIVES):
        raise InputError(
            f"{file} is an archive, but not a zip file. Unpack it and give the folder."
        )
    if name.endswith(_MARKUP + _BINARY):
        raise InputError(f"{file} is not in a form that can be read. Export it {_AS_TABLE}.")
    if name.endswith(_OTHER_PICTURES + files.SUFFIXES):
        raise InputError(f"{file} is one picture. Give a folder of images, a table or a zip file.")


def check(tree: Tree, unread: list[str], entries: list[Entry], from_table: bool) -> None:
    """Refuse a reading beside a file that seems to give other labels, or the splits it lacks."""
    data = sorted(name for name in unread if name.lower().endswith(_DATA))
    sidecars = [name for name in data if names.stem(name) in tree.stems]
    if sidecars and not from_table:
        _check_sidecars(tree, sidecars, entries)
    lacks_splits = bool(entries) and not has_held_out(entries)
    classes = {entry.label for entry in entries}
    others = [name for name in data if names.stem(name) not in tree.stems]
    for name in sorted(others, key=lambda name: name.count("/"))[:_FILES_READ]:
        text = "" if name.lower().endswith(_NO_TEXT) else files.glance(tree.path(name), _GLANCE)
        if name.lower().endswith(_MARKUP) and not _mentions_images(tree, text):
            continue
        if lacks_splits and _gives_splits(name, text, len(entries)):
            missed = "splits"
        elif not from_table and _gives_labels(name, text, classes):
            missed = "labels"
        elif not from_table and _has_a_row_for_each_folder(tree, name, classes):
            missed = "labels to whole folders, as if they were patients or other groups"
        else:
            continue
        raise InputError(
            f"{name} seems to give {missed}, but not in a form that can be read. Save it "
            f"{_AS_TABLE}. To go on without it, give {tree.excluding([name])}."
        )


def _mentions_images(tree: Tree, text: str) -> bool:
    words = set(re.findall(r"[^\s\"'<>,/\\]+", text))
    words |= {word.partition("-")[2] for word in words}  # Label Studio adds a prefix.
    known = {image.rpartition("/")[2] for image in tree.images}
    known |= {stem for stem in tree.stems if not stem.isdigit() or len(stem) > 3}
    return len(words & known) >= max(2, min(10, len(tree.images) / 4))


def _gives_splits(name: str, text: str, images: int) -> bool:
    by_name = names.says_splits(name) or bool(names.split_named(names.stem(name)))
    if name.lower().endswith(_MARKUP):
        return by_name or bool(_SAYS_HELD_OUT.search(text))
    return by_name and (name.lower().endswith(_NO_TEXT) or text.count("\n") >= max(3, images / 20))


def _gives_labels(name: str, text: str, classes: set[str]) -> bool:
    says_labels = bool(_SAYS_LABELS.search(names.stem(name) + text))
    if not name.lower().endswith(_MARKUP):
        return name.lower().endswith(_BINARY) and says_labels and not classes
    agrees = len(classes) > 1 and all(f'"{label}"' in text for label in classes)
    return not agrees and (says_labels or not classes)


def _has_a_row_for_each_folder(tree: Tree, name: str, classes: set[str]) -> bool:
    """As a table of numbered patients has, with a label beside each."""
    numbered = len(classes) >= 4 and all(re.search(r"\d", label) for label in classes)
    if not numbered or not name.lower().endswith((".csv", ".tsv", ".xlsx")):
        return False
    for grid in table_formats.glance(tree, name):
        rows = [line.cells for line in grid.lines if classes.intersection(line.cells)]
        kinds = [len(set(column)) for column in zip(*rows, strict=False)]
        if len(rows) >= 0.8 * len(classes) and any(1 < n <= len(rows) / 2 for n in kinds):
            return True
    return False


def _check_sidecars(tree: Tree, sidecars: list[str], entries: list[Entry]) -> None:
    """A JSON file for each image, whose label is not the image's folder."""
    labels = {entry.name.rpartition(".")[0] + ".json": entry.label for entry in entries}
    for name in [name for name in sidecars if name in labels][:: len(sidecars) // 10 + 1]:
        own = _OWN_LABEL.match(files.glance(tree.path(name), 10_000))
        if own and own[1].casefold() != labels[name].casefold() and not own[1].isdigit():
            raise InputError(
                f"{name} gives the label {own[1]!r} to an image of the class {labels[name]!r}. "
                f"List such labels {_AS_TABLE}, or give {tree.excluding_globs(['*.json'])}."
            )


def file_notes(tree: Tree, unread: list[str]) -> list[str]:
    """A sentence for each kind of file that was not used."""
    by_reason = defaultdict(list)
    for name in [*tree.unused, *unread]:
        if reason := tree.unused.get(name) or _reason(tree, name):
            by_reason[reason].append(name)
    return [f"Not used, as {why}: {abbreviate(found, 3)}." for why, found in by_reason.items()]


def _reason(tree: Tree, name: str) -> str | None:
    """Why a file was not read, if its owner might have expected it to be."""
    lower, stem = name.lower(), names.stem(name)
    if name.endswith("/"):
        return "they hold no images"
    if lower.endswith(_ARCHIVES):
        return "archives inside the data folder are not opened; unpack them"
    if lower.endswith(_OTHER_PICTURES):
        return "the format is not read; convert the pictures to PNG or TIFF"
    if not lower.endswith(_DATA):
        return None
    if stem in tree.stems:
        return "a file for each image is not read; list any labels in one CSV file"
    telling = _SAYS_LABELS.search(stem) or names.says_splits(name) or names.split_in(stem)
    if lower.endswith(_MARKUP) and not telling:
        return None
    if lower.endswith(_MARKUP + _BINARY):
        return "the format is not read; save any labels or splits as CSV"
    if not tree.path(name).exists() or not tree.path(name).stat().st_size:
        return "the file is empty"
    if lower.endswith(table_formats.LISTS) and (not telling or list_labels.names_classes(name)):
        return None
    return "no column names these images; if one does, give --path-column"


def image_notes(tree: Tree, entries: list[Entry], title: str) -> list[str]:
    used = {entry.name for entry in entries}
    folders_used = set(map(names.folder_of, used))
    unlisted = "in no class folder or list" if title.endswith("folders") else f"not in the {title}"
    by_reason = defaultdict(list)
    for image in tree.images:
        if image in used:
            continue
        if names.splits_above(image) - {"train"} and names.folder_of(image) not in folders_used:
            by_reason["they have no labels"].append(image)
        else:
            by_reason[f"they are {unlisted}"].append(image)
    return [
        f"Not used, as {reason}: {count(len(images), 'image')} ({abbreviate(images, 3)})."
        for reason, images in by_reason.items()
    ]


def splits_beside(root: Path) -> list[str]:
    """A note on the splits beside a table or folder that is only the training split of a set."""
    for own in (root, root.parent) if root.is_file() else (root,):
        if names.split_in(own.stem) != "train":
            continue
        beside = [other for other in files.visible(own.parent) if other.suffix == own.suffix]
        if others := [
            other.name for other in beside if names.split_in(other.stem) in names.HELD_OUT
        ]:
            return [
                f"Only {own.name} is read, and not {abbreviate(others)} beside it. To keep the "
                "set's own splits, give the folder that holds them all as --data-root."
            ]
    return []
