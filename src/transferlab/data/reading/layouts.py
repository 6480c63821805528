"""Recognising how a data set is laid out."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from transferlab.data import files
from transferlab.data.options import DataOptions
from transferlab.data.reading import (
    containers,
    folders,
    grids,
    leftovers,
    manifests,
    names,
    sources,
    suspects,
    tables,
)
from transferlab.data.reading.locate import Locator
from transferlab.data.reading.sources import Source
from transferlab.data.reading.tree import Entry, Tree
from transferlab.runtime.errors import InputError
from transferlab.text.console import abbreviate

_LIST_FOLDERS = r"meta(data)?|annotations?|labels?|lists?|splits?|imagesets|main|csvs?|tables?"


@dataclass(frozen=True)
class Listing:
    """The labelled images of a tree, and in a few words how they were read."""

    tree: Tree
    layout: str
    entries: list[Entry]


def discover(root: Path, options: DataOptions, known: Collection[str] = ()) -> Listing:
    """`known` are the classes of the model that the images are meant for, if there is one."""
    if root.is_dir():
        tree = Tree(root, options)
        archives = [name for name in tree.others if name.lower().endswith(".zip")]
        if len(archives) == 1 and not tree.images and not sources.find(Locator(tree)):
            return discover(tree.path(archives[0]), options, known)
        listing = _read_folder(tree, known)
    elif not root.is_file():
        raise InputError(f"{root} is neither a folder nor a regular file.")
    elif root.suffix.lower() == ".zip":
        listing = _read_folder(Tree(containers.unzipped(root), options, root), known)
    else:
        listing = _read_file(root, options)
    files.check_count(len(listing.entries), root)
    if not any(entry.split in ("val", "test") for entry in listing.entries):
        listing.tree.notes += _other_splits(root)
    return listing


def _home(file: Path) -> Path:
    """The folder of a table's images: its own, or the one above a folder of lists."""
    folder = file.parent
    if file.suffix.lower() == ".parquet":
        return folder
    text = files.glance(file, 10_000) if grids.is_text(file.name) else ""
    paths = [cell.strip().replace("\\", "/") for cell in re.split(r'[,;\t\n"| ]', text)][:500]
    for base in (folder, *filter(Path.is_dir, files.visible(folder))):
        if any("." in path and os.path.isfile(base / path) for path in paths[:50]):
            return folder
    while re.fullmatch(_LIST_FOLDERS, folder.name, re.IGNORECASE):
        folder = folder.parent
    above = any("/" in path and os.path.isfile(folder.parent / path) for path in paths)
    return folder.parent if above and folder == file.parent else folder


def _other_splits(root: Path) -> list[str]:
    """A note on the splits beside a table or folder that is only the training split of a set."""
    for own in (root, root.parent)[: 1 + root.is_file()]:
        if names.split_in(own.stem) == "train":
            others = [
                other.name
                for other in files.visible(own.parent)
                if other.suffix == own.suffix and names.split_in(other.stem) in ("val", "test")
            ]
            if others:
                return [
                    f"Only {own.name} is read, and not {abbreviate(others)} beside it. To keep the "
                    "set's own splits, give the folder that holds them all as --data-root."
                ]
    return []


def _read_file(file: Path, options: DataOptions) -> Listing:
    """One table alone."""
    if file.name.lower().endswith(leftovers.NO_TABLES):
        raise InputError(leftovers.not_a_table(file))
    tree = Tree(_home(file), options)
    name, locator = tree.name(str(file)), Locator(tree, walked=False)
    found = sources.interpret(locator, tables.read(locator, name), ())
    if not found:
        if grids.is_text(name):
            files.read_text(file)  # If it is too large or not UTF-8, that is the cause.
        raise InputError(
            f"No column of {file} names images in {file.parent}. Write each image's path "
            "relative to that folder, or name the column with --path-column."
        )
    labelled = sources.select(tree, manifests.with_labels(tree, found, {}))
    if options.label_pattern:
        images = [row.image for source in found for row in source.rows]
        entries = folders.by_pattern(tree, options.label_pattern, images)
        return Listing(tree, "--label-pattern", manifests.overlaid(tree, entries, found))
    if not labelled:
        for row in found[0].rows:
            row.split = row.split or "train"
    entries = manifests.entries(tree, labelled, [] if labelled else found)
    if not entries:
        images = [row.image for row in found[0].rows]
        raise InputError(
            f"{file} gives no labels. If a column holds them, name it with --label-column. "
            f"{suspects.labels_remedy(images)}"
        )
    return Listing(tree, _title(labelled or found), _as_a_whole(entries, labelled))


def _as_a_whole(entries: list[Entry], labelled: list[Source]) -> list[Entry]:
    """A lone manifest is the whole set, even if it is called test.csv."""
    by_name = all(s.split_column is None and s.table.has_header for s in labelled)
    if labelled and by_name and len({entry.split for entry in entries}) == 1:
        return [entry._replace(split=None) for entry in entries]
    return entries


def _read_folder(tree: Tree, known: Collection[str]) -> Listing:
    locator = Locator(tree)
    found = sources.find(locator)
    layout = folders.arrange(tree.images)
    by_folder, doubt = _class_folders(tree, layout, known)
    classes = {entry.label for entry in by_folder if entry.split in (None, "train")}
    read = sources.interpret(locator, found, classes)
    rivals = {e.name: e.label for e in by_folder if e.label in classes and len(classes) > 1}
    labelled = manifests.with_labels(tree, read, rivals)
    sides = sources.sides(tree, [source for source in read if source not in labelled])
    labelled = sources.select(tree, labelled)
    listed = {row.split for side in sides for row in side.rows}
    is_list = any(names.split_named(names.stem(side.table.name)) for side in sides)
    by_lists = "train" in listed and is_list and not tree.options.label_pattern
    if labelled or by_lists:
        entries = manifests.entries(tree, labelled, sides)
        entries = _with_split_folders(entries, by_folder)
        title = _title(labelled or sides)
        if labelled:
            _check_coverage(tree, labelled[0].table.name, entries, rivals, doubt)
            entries = _as_a_whole(entries, labelled)
        else:
            suspects.check_listed(tree, entries)
    else:
        entries, title = by_folder, "class folders" if None in layout.parents else "split folders"
        title = "--label-pattern" if tree.options.label_pattern else title
    used = {source.table.name for source in (*labelled, *sides)}
    entries = manifests.overlaid(tree, entries, sides) if labelled or not by_lists else entries
    leftovers.check(tree, used, entries, bool(labelled))
    if not entries:
        cause = doubt or _no_labels(tree, layout)
        raise InputError("\n".join([cause, *leftovers.describe(tree, used)]))
    _check_columns_were_used(tree, found)
    tree.notes += leftovers.describe(tree, used)
    _note_unused_images(tree, entries, title)
    return Listing(tree, title, entries)


def _class_folders(
    tree: Tree, layout: folders.Layout, known: Collection[str]
) -> tuple[list[Entry], str | None]:
    """What the folders alone would say, or else why they cannot be trusted."""
    if pattern := tree.options.label_pattern:
        return folders.by_pattern(tree, pattern, tree.images), None
    try:
        folders.check_splits(tree, layout)
        suspects.check(tree, layout, known)
    except InputError as doubt:
        return [], str(doubt)
    entries = folders.entries(layout)
    if (
        any(names.split_in(f.name) == "train" for f in layout.unlabelled)
        and "train" not in layout.parents
    ):
        return [], None
    if len({entry.label for entry in entries}) == 1 and _is_no_class(entries[0].label):
        return [], None
    if any(entry.split for entry in entries):
        entries = [entry._replace(split=entry.split or "train") for entry in entries]
    return entries, None


def _is_no_class(name: str) -> bool:
    return names.is_plain(name) or bool(names.split_named(name))


def _with_split_folders(entries: list[Entry], by_folder: list[Entry]) -> list[Entry]:
    """Class folders give the splits that no table covers, as where only val/ has a table."""
    listed = {entry.name for entry in entries}
    covered = {entry.split for entry in by_folder if entry.name in listed}
    covered |= {None, *(entry.split for entry in entries)}
    more = [entry for entry in by_folder if entry.split not in covered]
    fits = {entry.label for entry in more} & {entry.label for entry in entries}
    if not fits and not any(entry.split == "train" for entry in more):
        return entries
    own = {entry.name: entry.split for entry in by_folder}

    def split(entry: Entry) -> str:
        named = filter(None, map(names.split_named, entry.name.split("/")[:-1]))
        return entry.split or own.get(entry.name) or next(named, "train")

    return [entry._replace(split=split(entry)) for entry in entries] + more


def _check_coverage(
    tree: Tree, table: str, entries: list[Entry], by_folder: dict[str, str], doubt: str | None
) -> None:
    """A table of the test images alone, or of a few among many in class folders, is not the set."""
    used = {entry.name for entry in entries}
    rest = [image for image in tree.images if image not in used]
    alone = f"To use only what {table} lists, give it as --data-root."
    if all(entry.split in ("val", "test") for entry in entries) and len(rest) > len(used):
        cause = doubt or f"The others, such as {rest[0]}, have none. {suspects.labels_remedy(rest)}"
        raise InputError(f"{table} gives labels to held-out images only. {cause} {alone}")
    if 4 * len(used) < len(by_folder) and not any(entry.split for entry in entries):
        raise InputError(
            f"{table} lists {len(used):,} images, and the class folders hold {len(by_folder):,}. "
            f"To use the folders, give {tree.excluding([table])}. {alone}"
        )


def _title(read: list[Source]) -> str:
    kind = "manifest" if any(source.table.has_header for source in read) else "list files"
    return f"{kind} {abbreviate([source.table.title for source in read])}"


def _check_columns_were_used(tree: Tree, found: list[tables.Table]) -> None:
    for role in ("path", "label", "split", "group"):
        if not found and getattr(tree.options, f"{role}_column") not in (None, "none"):
            raise InputError(
                f"--{role}-column is given, but no table in {tree.shown} names its images. "
                "Name the column of images with --path-column, or leave the option out."
            )


def _no_labels(tree: Tree, layout: folders.Layout) -> str:
    if not tree.images:
        return f"{tree.shown} holds no images. Use JPEG, PNG, WebP, AVIF, HEIC, TIFF, BMP or GIF."
    training = [f for f in layout.unlabelled if names.split_in(f.name) == "train"]
    images = training[0].all_images() if training else tree.images
    where = tree.shown / names.folder_of(images[0])
    return f"The images in {where} have no classes. {suspects.labels_remedy(images)}"


def _note_unused_images(tree: Tree, entries: list[Entry], title: str) -> None:
    used = {entry.name for entry in entries}
    folders_used = set(map(names.folder_of, used))
    unlabelled, unlisted = list[str](), list[str]()
    for image in tree.images:
        if image not in used:
            folder = names.folder_of(image)
            held_out = {*map(names.split_in, folder.split("/"))} - {None, "train"}
            (unlabelled if held_out and folder not in folders_used else unlisted).append(image)
    tree.note_unused("they have no labels", unlabelled)
    by_folders = title.endswith("folders")
    tree.note_unused(
        "they are in no class folder or list" if by_folders else f"they are not in the {title}",
        unlisted,
    )
