"""Splits and classes from the folders that images lie in, or labels from a pattern."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from transferlab.data.reading import names, numbers
from transferlab.data.reading.names import UNLABELLED
from transferlab.data.reading.tree import Entry, Tree
from transferlab.runtime.errors import InputError

_NO_CLASS = ("unknown", "unsorted", "all")


@dataclass(eq=False)
class Folder:
    """A folder that holds images at some depth."""

    path: str
    images: list[str] = field(default_factory=list)  # Those directly inside.
    inside: dict[str, "Folder"] = field(default_factory=dict)

    @classmethod
    def of(cls, images: Iterable[str]) -> "Folder":
        root, by_folder = cls(""), defaultdict(list)
        for image in images:
            by_folder[names.folder_of(image)].append(image)
        for path, held in by_folder.items():
            folder = root
            for part in filter(None, path.split("/")):
                folder = folder.inside.setdefault(part, cls(f"{folder.path}/{part}".lstrip("/")))
            folder.images = held
        return root

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def folders(self) -> list["Folder"]:
        return list(self.inside.values())

    def subtree(self) -> list["Folder"]:
        """This folder, and then all below it."""
        return [self, *(each for folder in self.folders for each in folder.subtree())]

    def all_images(self) -> list[str]:
        return [image for folder in self.subtree() for image in folder.images]

    def unwrapped(self, classes: Iterable[str] = ()) -> "Folder":
        """The folder below any that only wrap it, as train/train/ does."""
        only = self.folders[0] if len(self.inside) == 1 else None
        if only and only.inside and only.name not in classes:
            return only.unwrapped(classes)
        return self


@dataclass(frozen=True)
class Layout:
    """Where the class folders are, by split. Without split folders the split is None."""

    parents: dict[str | None, Folder]
    unlabelled: list[Folder]
    strangers: list[Folder]  # Beside split folders, and named for no split.

    @property
    def title(self) -> str:
        return "class folders" if None in self.parents else "split folders"


def arrange(images: list[str]) -> Layout:
    top = Folder.of(images)
    while not (named := _split_folders(top)):
        if len(top.inside) != 1 or not top.folders[0].inside:
            return Layout({None: top}, [], [])
        top = top.folders[0]
    strangers = [folder for folder in top.folders if folder.name not in named]
    by_split = defaultdict(list)
    for name, split in named.items():
        by_split[split].append(top.inside[name])
    classes = {name for folder in by_split["train"] for name in folder.unwrapped().inside}
    layout = Layout({}, by_split.pop(UNLABELLED, []), strangers)
    for split, found in by_split.items():
        known = () if split == "train" else classes
        for folder in found:
            inner = folder.unwrapped(known)
            if not _has_classes(inner, known):
                layout.unlabelled.append(folder)
            elif layout.parents.setdefault(split, inner) is not inner:
                layout.strangers.append(folder)
    return layout


def _split_folders(parent: Folder) -> dict[str, str]:
    """The split of each folder that has one, or nothing if they are classes, such as 'train'."""
    named = {name: split for name in parent.inside if (split := names.split_in(name))}
    splits = set(named.values())
    if len(splits) > 1 and 2 * len(named) >= len(parent.inside):
        return named
    plain = [parent.inside[name] for name in named if names.split_named(name)]
    holds_classes = any(len(folder.unwrapped().inside) > 1 for folder in plain)
    return named if holds_classes and splits != {UNLABELLED} else {}


def _has_classes(folder: Folder, classes: Iterable[str]) -> bool:
    if len(folder.inside) != 1:
        return bool(folder.inside)
    name = folder.folders[0].name
    wraps = names.is_plain(name) or names.split_in(name) or name.lower() in _NO_CLASS
    return name in classes or not wraps


def entries(layout: Layout) -> list[Entry]:
    """With the folders as classes; or none, if the training images are in no class."""
    unlabelled = {names.split_in(folder.name) for folder in layout.unlabelled}
    if "train" in unlabelled and "train" not in layout.parents:
        return []
    found = []
    for split, parent in layout.parents.items():
        for folder in parent.folders:
            for inner in folder.subtree():
                # Splits may also lie below the classes, as in cat/train/ and cat/test/.
                own = split or names.first_split(inner.path.removeprefix(folder.path).split("/"))
                if own != UNLABELLED:
                    found += [Entry(image, folder.name, own) for image in inner.images]
    classes = {entry.label for entry in found}
    if len(classes) == 1 and (names.is_plain(*classes) or names.split_named(*classes)):
        return []
    if any(entry.split for entry in found):
        return [entry if entry.split else entry._replace(split="train") for entry in found]
    return found


def split_by_folders(tree: Tree, found: list[Entry]) -> list[Entry]:
    """Images whose labels come from elsewhere, with the splits that their folders give, if any."""
    top = Folder.of(entry.name for entry in found if not entry.name.startswith("/")).unwrapped()
    by_folder: dict[str, str | None] = {}
    for parent in top.subtree():
        named = _split_folders(parent)
        for folder in parent.folders:
            if split := named.get(folder.name) or names.split_named(folder.name):
                given = None if split == UNLABELLED else split
                by_folder |= {each.path: given for each in folder.subtree()}
    splits = [by_folder.get(names.folder_of(entry.name)) for entry in found]
    labels = [entry.label for entry in found]
    are_classes = len(set(zip(splits, labels, strict=True))) == len(set(labels))
    if tree.options.kind in ("regression", "multilabel") or numbers.are_measurements(labels):
        are_classes = False  # Each value may well stand in one split alone.
    if are_classes or len({split or "train" for split in splits}) < 2:
        return [Entry(entry.name, entry.label, None, entry.group) for entry in found]
    return [e._replace(split=split or "train") for e, split in zip(found, splits, strict=True)]


def by_pattern(tree: Tree, pattern: str, images: list[str]) -> list[Entry]:
    search, labels, unmatched = re.compile(pattern).search, {}, []
    for image in images:
        if (match := search(image)) and (label := match[1 if match.re.groups else 0]):
            labels[image] = label
        else:
            unmatched.append(image)
    labelled = set(map(names.folder_of, labels))
    for image in unmatched:
        folder = names.folder_of(image)
        held_out = names.splits_above(image) & {"test", UNLABELLED}
        if not labels or folder in labelled or not held_out:
            odd = image if folder in labelled else folder or image
            raise InputError(
                f"--label-pattern {pattern} finds no label in {image}. Correct the pattern, or "
                f"leave that out with {tree.excluding([odd])}."
            )
    return split_by_folders(tree, [Entry(image, label) for image, label in labels.items()])
