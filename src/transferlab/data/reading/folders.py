"""Splits and classes from the folders that images lie in, or labels from a pattern."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from transferlab.data.reading import names
from transferlab.data.reading.names import UNLABELLED
from transferlab.data.reading.tree import Entry, Tree
from transferlab.runtime.errors import InputError
from transferlab.text.console import abbreviate

_NO_CLASS = ("unknown", "unsorted", "all")


@dataclass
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

    def descendants(self) -> list["Folder"]:
        return [each for folder in self.folders for each in (folder, *folder.descendants())]

    def all_images(self) -> list[str]:
        return [image for folder in (self, *self.descendants()) for image in folder.images]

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
        for folder in found:
            inner = folder.unwrapped(() if split == "train" else classes)
            if not _has_classes(inner, () if split == "train" else classes):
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
    found = []
    for split, parent in layout.parents.items():
        for folder in parent.folders:
            for inner in (folder, *folder.descendants()):
                below = inner.path.removeprefix(folder.path).split("/")
                # Splits may also lie below the classes, as in cat/train/ and cat/test/.
                own = split or next(filter(None, map(names.split_named, below)), None)
                found += [Entry(image, folder.name, own) for image in inner.images]
    return [entry for entry in found if entry.split != UNLABELLED]


def check_splits(tree: Tree, layout: Layout) -> None:
    """Refuse split folders that leave a doubt."""
    for folder in layout.strangers:
        split = names.split_in(folder.name)
        if split and split in layout.parents:
            raise InputError(
                f"{layout.parents[split].path} and {folder.path} are both the {split} split. "
                f"Merge them, or leave one out, as with {tree.excluding([folder.path])}."
            )
    if others := [folder.path for folder in layout.strangers]:
        named = [folder.path for folder in (*layout.parents.values(), *layout.unlabelled)]
        raise InputError(
            f"{tree.shown} mixes split folders ({abbreviate(named)}) with other folders of images "
            f"({abbreviate(others)}). Leave those out with {tree.excluding(others[:10])}."
        )


def given_splits(images: list[str], labels: list[str]) -> list[str | None]:
    """The splits that folders give to images whose labels come from elsewhere, if they give any."""
    top = Folder.of(image for image in images if not image.startswith("/")).unwrapped()
    by_folder: dict[str, str] = {}
    for parent in (top, *top.descendants()):
        named = {n: s for n in parent.inside if (s := names.split_named(n))} | _split_folders(
            parent
        )
        for name, split in named.items():
            folder = parent.inside[name]
            by_folder |= {each.path: split for each in (folder, *folder.descendants())}
    splits = [by_folder.get(names.folder_of(image)) for image in images]
    splits = [None if split == UNLABELLED else split for split in splits]
    pairs = set(zip(splits, labels, strict=True))
    is_a_class = len(pairs) == len(set(labels))
    if is_a_class or len({split or "train" for split in splits}) < 2:
        return [None] * len(images)
    return [split or "train" for split in splits]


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
        held_out = {*map(names.split_in, folder.split("/"))} & {"test", UNLABELLED}
        if not labels or folder in labelled or not held_out:
            odd = image if folder in labelled else folder or image
            raise InputError(
                f"--label-pattern {pattern} finds no label in {image}. Correct the pattern, or "
                f"leave that out with {tree.excluding([odd])}."
            )
    splits = given_splits(list(labels), list(labels.values()))
    return [Entry(*pair, split) for pair, split in zip(labels.items(), splits, strict=True)]
