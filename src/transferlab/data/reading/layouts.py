"""Recognising how a data set is laid out."""

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from transferlab.data import files, label_marks
from transferlab.data.options import DataOptions
from transferlab.data.reading import (
    archives,
    folder_doubts,
    folders,
    names,
    numbers,
    table_entries,
    table_formats,
    table_roles,
    tables,
    unused_files,
)
from transferlab.data.reading.image_paths import Locator
from transferlab.data.reading.manifests import Manifest
from transferlab.data.reading.tree import Entry, Tree, has_held_out
from transferlab.runtime.errors import InputError
from transferlab.text.console import abbreviate

_LIST_FOLDERS = r"meta(data)?|annotations?|labels?|lists?|splits?|imagesets|main|csvs?|tables?"


@dataclass(frozen=True)
class Listing:
    """The labelled images of a tree, and in a few words how they were read."""

    tree: Tree
    layout: str
    entries: list[Entry]
    manifests: Sequence[Manifest] = ()  # The tables that gave labels, splits or groups.
    kind: str = "auto"  # Until kinds.py has settled it.

    @cached_property
    def labels(self) -> list[str]:
        return [entry.label for entry in self.entries]

    def place(self, label: str) -> str:
        """The first row, or else the first image, whose label is this or has it for a part."""
        if label not in self.tree.places and label not in self.labels:
            part = re.compile(rf"(?<!\w){re.escape(label)}(?!\w)")
            labels = [*self.tree.places, *self.labels]
            if (whole := next(filter(part.search, labels), None)) is None:
                return f"In the {self.layout}"
            label = whole
        return self.tree.places.get(label) or self.entries[self.labels.index(label)].name


def discover(root: Path, options: DataOptions, known: Collection[str] = ()) -> Listing:
    """`known` are the classes of the model that the images are meant for, if there is one."""
    if root.is_dir():
        tree = Tree(root, options)
        zips = [name for name in tree.others if name.lower().endswith(".zip")]
        if len(zips) == 1 and not tree.images and not table_roles.find(Locator(tree)):
            return discover(tree.path(zips[0]), options, known)
        listing = _read_folder(tree, known)
    elif not root.is_file():
        raise InputError(f"{root} is neither a folder nor a regular file.")
    elif root.suffix.lower() == ".zip":
        listing = _read_folder(Tree(archives.unzipped(root), options, root), known)
    else:
        listing = _read_table(root, options)
    files.check_count(len(listing.entries), root)
    if not has_held_out(listing.entries):
        listing.tree.notes += unused_files.splits_beside(root)
    return listing


def _read_table(file: Path, options: DataOptions) -> Listing:
    unused_files.check_is_table(file)
    tree = Tree(_folder_of_images(file), options)
    locator = Locator(tree, walked=False)
    found = tables.read(locator, tree.name(str(file)))
    if not found:
        if table_formats.is_text(file.name):
            files.read_text(file)  # If it is too large or not UTF-8, that is the cause.
        raise InputError(
            f"No column of {file} names images in {file.parent}. Write each image's path "
            "relative to that folder, or name the column with --path-column."
        )
    options = tree.options = label_marks.options_for(tree, found[0])
    manifests = table_roles.manifests(locator, found, ())
    trusted, rest = table_roles.by_labels(tree, manifests, {})
    if options.label_pattern:
        images = [row.image for each in rest for row in each.rows]
        entries = folders.by_pattern(tree, options.label_pattern, images)
        return Listing(tree, "--label-pattern", table_entries.with_side_tables(entries, rest), rest)
    labelled = table_roles.label_tables(tree, trusted)
    sides = [] if labelled else rest
    if sides:  # With no column of labels, the folders of its images may give them.
        for row in sides[0].rows:
            row.split = row.split or "train"
    entries = table_entries.read(tree, labelled, sides, [])
    if not entries:
        raise InputError(
            f"{file} gives no labels. If a column holds them, name it with --label-column. "
            + folder_doubts.labels_remedy([row.image for row in manifests[0].rows])
        )
    return Listing(
        tree,
        _title(labelled or sides),
        table_entries.as_a_whole(entries, labelled),
        labelled + sides,
    )


def _folder_of_images(table: Path) -> Path:
    """The table's own folder, or the one above a folder of lists."""
    own = table.parent
    if table.suffix.lower() == ".parquet":
        return own
    text = files.glance(table, 10_000) if table_formats.is_text(table.name) else ""
    cells = [cell.strip().replace("\\", "/") for cell in re.split(r'[,;\t\n"| ]', text)][:500]
    for base in (own, *filter(Path.is_dir, files.visible(own))):
        if any("." in cell and os.path.isfile(base / cell) for cell in cells[:50]):
            return own
    folder = own
    while re.fullmatch(_LIST_FOLDERS, folder.name, re.IGNORECASE):
        folder = folder.parent
    if folder == own and any("/" in cell and os.path.isfile(own.parent / cell) for cell in cells):
        return own.parent
    return folder


def _read_folder(tree: Tree, known: Collection[str]) -> Listing:
    """Labels come from tables if any is trusted, else from a pattern, lists or class folders."""
    locator, pattern = Locator(tree), tree.options.label_pattern
    found = table_roles.find(locator)
    layout = folders.arrange(tree.images)
    if pattern:
        doubt, by_folder = None, folders.by_pattern(tree, pattern, tree.images)
    else:
        doubt = next(folder_doubts.about_layout(tree, layout, known), None)
        by_folder = [] if doubt else folders.entries(layout)
    classes = {entry.label for entry in by_folder if entry.split in (None, "train")}
    labels = {e.name: e.label for e in by_folder if e.label in classes and len(classes) > 1}
    kind = tree.options.kind
    if kind == "multilabel" or (kind == "regression" and not numbers.among(classes)):
        labels = {}  # Such folders are no rival to a table.
    trusted, rest = table_roles.by_labels(
        tree, table_roles.manifests(locator, found, classes), labels
    )
    sides = table_roles.side_tables(tree, rest)
    labelled = table_roles.label_tables(tree, trusted)
    if labelled:
        entries, title = table_entries.read(tree, labelled, sides, by_folder), _title(labelled)
        _check_coverage(tree, labelled[0].table.name, entries, len(labels), doubt)
        entries = table_entries.with_side_tables(table_entries.as_a_whole(entries, labelled), sides)
    elif not pattern and _are_split_lists(sides):
        entries, title = table_entries.read(tree, [], sides, by_folder), _title(sides)
        if listed_doubt := next(folder_doubts.about_listed(tree, entries), None):
            raise InputError(listed_doubt)
    else:
        entries = table_entries.with_side_tables(by_folder, sides)
        title = "--label-pattern" if pattern else layout.title
    seen = {each.table.name for each in labelled + sides} | tree.unused.keys()
    unread = [name for name in tree.others if name not in seen]
    unused_files.check(tree, unread, entries, from_table=bool(labelled))
    notes = unused_files.file_notes(tree, unread)
    if not entries:
        raise InputError("\n".join([doubt or folder_doubts.no_classes(tree, layout), *notes]))
    tree.notes += notes + unused_files.image_notes(tree, entries, title)
    return Listing(tree, title, entries, labelled + sides)


def _are_split_lists(sides: list[Manifest]) -> bool:
    """Whether lists such as train.txt say which images make up the set."""
    lists_training = any(row.split == "train" for side in sides for row in side.rows)
    return lists_training and any(names.split_named(names.stem(s.table.name)) for s in sides)


def _check_coverage(
    tree: Tree, table: str, entries: list[Entry], in_class_folders: int, doubt: str | None
) -> None:
    """A table of the test images alone, or of a few among many in class folders, is not the set."""
    used = {entry.name for entry in entries}
    rest = [image for image in tree.images if image not in used]
    alone = f"To use only what {table} lists, give it as --data-root."
    if all(entry.split in names.HELD_OUT for entry in entries) and len(rest) > len(used):
        remedy = folder_doubts.labels_remedy(rest)
        cause = doubt or f"The others, such as {rest[0]}, have none. {remedy}"
        raise InputError(f"{table} gives labels to held-out images only. {cause} {alone}")
    if 4 * len(used) < in_class_folders and not any(entry.split for entry in entries):
        raise InputError(
            f"{table} lists {len(used):,} images, and the class folders hold {in_class_folders:,}. "
            f"To use the folders, give {tree.excluding([table])}. {alone}"
        )


def _title(manifests: list[Manifest]) -> str:
    kind = "manifest" if any(each.table.has_header for each in manifests) else "list files"
    return f"{kind} {abbreviate([each.table.title for each in manifests])}"
