"""Folders that stand where classes would, and may be something else.

Each check names the folder and gives the options for either reading. --label-pattern settles all.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from itertools import combinations, islice

import numpy as np

from transferlab.data.reading import names
from transferlab.data.reading.folders import Folder, Layout, arrange
from transferlab.data.reading.tree import Entry, Tree
from transferlab.runtime.errors import InputError, UnreadableImage
from transferlab.runtime.images import decode
from transferlab.text import shell
from transferlab.text.console import abbreviate

_SOURCE = "batch|part|patient|subject|participant|case|fold|shard|chunk|session|study|scan|video"
_SOURCES = re.compile(rf"(.*[\W_])?({_SOURCE}|images?)[\W_]*\d+", re.I)
_SERIES = re.compile(
    rf"(.*[\W_])?({_SOURCE}|images?|day|cam|camera|site|run|seq|clip|slide|p)[\W_]*\d+"
    r"|\d{4}([\W_]?\d\d){0,2}|0\d+",
    re.I,
)
_MASK_WORDS = "masks?|seg|segmentations?|trimaps?|gt|groundtruth|truth|annotations?|labels?|matte"
_MASK_ENDING = re.compile(rf"[\W_]({_MASK_WORDS})([\W_]?\d{{1,2}})?$", re.I)
_CAMERAS = re.compile(r"img|image|images|dsc[nf]?|pxl|photo|pic|frame|aug|copy|screenshot|p|im")
_VARIANTS = re.compile(
    r"^(old|new|extra|more|orig|left|right|front|back|side|top|aug|flip|rot|crop|copy|small)", re.I
)
_PREFIXED = r"(?:^|/)([^/\d]+?)[-._ ]*\d+\.\w+$"
_SAMPLES, _SIDE = 6, 32


def check(tree: Tree, layout: Layout, classes: Collection[str]) -> None:
    """Folders that are named as `classes`, which a model is known to have, are classes."""
    for split, parent in layout.parents.items():
        _check_nested_copy(tree, parent)
        _check_masks(tree, parent)
        if split in (None, "train") and not parent.inside.keys() <= set(classes):
            levels = _Levels(parent)
            _check_versions(tree, parent, levels)
            _check_names(tree, parent, levels)
            _check_depth(tree, parent, levels)
            _check_sources(parent, levels)
            _check_file_names(tree, parent, levels)


def check_listed(tree: Tree, entries: list[Entry]) -> None:
    """For the images of lists without labels, whose folders are to be the classes."""
    layout = arrange([entry.name for entry in entries if entry.split in (None, "train")])
    for parent in layout.parents.values():
        _check_names(tree, parent, _Levels(parent))
        _check_depth(tree, parent, _Levels(parent))
        _check_sources(parent, _Levels(parent))


class _Levels:
    """The options that take labels from the level of the class folders, or from another."""

    def __init__(self, parent: Folder) -> None:
        depth = len([*filter(None, parent.path.split("/"))])
        self._above = "^" + "[^/]+/" * depth
        self.these = self.option("label", 0)

    def option(self, role: str, deeper: int) -> str:
        return f"--{role}-pattern {shell.quote(self._above + '[^/]+/' * deeper + '([^/]+)/')}"


def _paths(folders: list[Folder]) -> str:
    return abbreviate([folder.path for folder in folders], 4)


def _check_nested_copy(tree: Tree, parent: Folder) -> None:
    for folder in parent.folders:
        again = (folder.unwrapped().inside.keys() & parent.inside.keys()) - {folder.name}
        if len(again) > 1 and 2 * len(again) >= len(folder.unwrapped().inside):
            raise InputError(
                f"{folder.path} is no class: it holds the classes beside it once more "
                f"({abbreviate(sorted(again))}). Leave it out with {tree.excluding([folder.path])}."
            )


def _spread(items: list) -> list:
    return items[:: len(items) // _SAMPLES + 1]


def _is_mask(tree: Tree, image: str) -> bool:
    """Whether a few flat levels make up nearly all of the picture."""
    try:
        levels = np.array(decode(tree.path(image), 128).convert("L").histogram())
    except UnreadableImage:
        return False
    # JPEG smears the two levels of a black and white mask.
    flat = max(np.sort(levels)[-12:].sum(), levels[:16].sum() + levels[-16:].sum())
    return bool(flat > 0.95 * levels.sum())


def _mostly_masks(tree: Tree, images: list[str]) -> bool:
    sample = _spread(images)
    return 2 * sum(_is_mask(tree, image) for image in sample) > len(sample)


def _check_masks(tree: Tree, parent: Folder) -> None:
    """Masks go by their names and their looks, since 'mask' is also a class of faces."""
    suspects: dict[str, list[str]] = defaultdict(list)
    for folder in parent.descendants():
        if any(re.fullmatch(_MASK_WORDS, word) for word in names.words(folder.name)):
            suspects[folder.name] += folder.all_images()
    for image in parent.all_images():
        if ending := _MASK_ENDING.search(names.stem(image)):
            suspects[f"*{ending[0][0]}{ending[1]}*.*"].append(image)
    suspected = {image for images in suspects.values() for image in images}
    if not suspects or not (others := [i for i in parent.all_images() if i not in suspected]):
        return
    masks = [glob for glob, images in islice(suspects.items(), 20) if _mostly_masks(tree, images)]
    if masks and not _mostly_masks(tree, others):
        raise InputError(
            f"{suspects[masks[0]][0]} and others look like masks, which are no images to classify. "
            f"Leave them out with {tree.excluding_globs(masks)}."
        )


def _shape(tree: Tree, image: str) -> np.ndarray:
    try:
        grey = np.asarray(decode(tree.path(image), 128).convert("L").resize((_SIDE, _SIDE)), float)
    except UnreadableImage:
        return np.zeros(_SIDE**2)
    centred = (grey - grey.mean()).ravel()
    return centred / max(np.linalg.norm(centred), 1)


def _are_versions(tree: Tree, first: Folder, second: Folder) -> bool:
    """Whether files of one name show one picture. Classes share names too, such as 1.jpg."""
    a, b = (
        {i.removeprefix(f.path).rpartition(".")[0]: i for i in f.all_images()}
        for f in (first, second)
    )
    shared = sorted(a.keys() & b.keys())
    if len(shared) < max(3, min(len(a), len(b)) / 2):
        return False
    sides = [[side[name] for name in _spread(shared)] for side in (a, b)]
    shapes = [np.stack([_shape(tree, image) for image in side]) for side in sides]
    correlations = np.abs(shapes[0] @ shapes[1].T)
    own = np.diag(correlations)
    typical = np.median(correlations[~np.eye(len(own), dtype=bool)])
    return bool(np.median(own) > max(0.6, typical + 0.05, (1 + typical) / 2))


def _check_versions(tree: Tree, parent: Folder, levels: _Levels) -> None:
    for holder in (parent, *parent.folders[:2]):
        for first, second in combinations(holder.folders[:4], 2):
            if _are_versions(tree, first, second):
                others = [f for f in holder.folders if f is first or _are_versions(tree, first, f)]
                others.sort(
                    key=lambda f: not re.search("colou?r|rgb|orig|raw|^images?$", f.name, re.I)
                )
                leave = (
                    tree.excluding(f.path for f in others[1:])
                    if holder is parent
                    else tree.excluding_globs(f.name for f in others[1:])
                )
                raise InputError(
                    f"{_paths(others)} hold versions of the same pictures. Keep one, as with "
                    f"{leave}. To use all, give {levels.these}."
                )


def _check_names(tree: Tree, parent: Folder, levels: _Levels) -> None:
    if len(parent.inside) < 2:
        return
    held_out = [f for f in parent.folders if names.split_named(f.name) not in (None, "train")]
    plain = [f for f in parent.folders if names.is_plain(f.name) and not _SOURCES.fullmatch(f.name)]
    if odd := held_out + plain:
        # Of images/ and annotations/, it is the other that must go.
        holders = [f for f in plain if len(f.unwrapped().inside) > 1 and not held_out]
        leave = [f for f in parent.folders if f is not holders[0]] if holders else odd
        raise InputError(
            f"By its name, {odd[0].path} is no class, but it stands beside "
            f"{_paths([f for f in parent.folders if f is not odd[0]])}. Leave out what is no "
            f"class, as with {tree.excluding(f.path for f in leave[:10])}. "
            f"If all are classes, give {levels.these}."
        )


def _check_sources(parent: Folder, levels: _Levels) -> None:
    if len(parent.inside) > 1 and all(_SOURCES.fullmatch(name) for name in parent.inside):
        deeper = all(f.inside and not any(map(names.split_in, f.inside)) for f in parent.folders)
        remedy = (
            f"If their subfolders are the classes, give {levels.option('label', 1)} "
            f"{levels.option('group', 0)}."
            if deeper
            else labels_remedy(parent.all_images())
        )
        raise InputError(
            f"By their names, {_paths(parent.folders)} are no classes. {remedy} "
            f"If they are the classes, give {levels.these}."
        )


def _check_depth(tree: Tree, parent: Folder, levels: _Levels) -> None:
    """Subfolders that recur across the folders are as likely to be the classes."""
    total = len(parent.all_images())
    level = {folder.name: [folder] for folder in parent.folders}
    for deeper in (1, 2, 3):
        level = {top: [f for each in held for f in each.folders] for top, held in level.items()}
        tops, sizes = defaultdict(set), Counter[str]()
        for top, held in level.items():
            for folder in held:
                if not (names.split_named(folder.name) or _SERIES.fullmatch(folder.name)):
                    tops[folder.name].add(top)
                    sizes[folder.name] += len(folder.all_images())
        recurring = sorted(name for name in tops if len(tops[name]) > 1)
        if len(recurring) > 1 and 2 * sum(sizes[name] for name in recurring) > total:
            raise InputError(
                f"The same subfolders ({abbreviate(recurring)}) recur in {_paths(parent.folders)}, "
                f"so either could be the classes. For the subfolders, give "
                f"{levels.option('label', deeper)}, and add {levels.option('group', 0)} if the "
                f"folders above are patients or other groups. For those above, give {levels.these}."
            )
    nested = [f for f in parent.folders if len(f.unwrapped().inside) > 1 and not f.images]
    nested = [f for f in nested if not any(map(names.split_named, f.unwrapped().inside))]
    if len(nested) == 1 < len(parent.inside) and len(nested[0].all_images()) > 0.6 * total:
        others = [folder for folder in parent.folders if folder is not nested[0]]
        raise InputError(
            f"Most images are in the subfolders of {nested[0].path}. If those are the classes, "
            f"give {tree.excluding(f.path for f in others[:10])}. If {_paths(parent.folders)} "
            f"are, give {levels.these}."
        )
    if nested:
        tree.notes.append(
            f"The subfolders of {_paths(nested)} are pooled. If they are classes, give "
            f"{levels.option('label', 1)}; if groups, such as patients, "
            f"{levels.option('group', 1)}."
        )


def _prefixes(images: list[str]) -> set[str]:
    """The words that the files' names begin with, if all are a word and a number and few differ."""
    found = set()
    for image in images:
        match = re.match(_PREFIXED, image.rpartition("/")[2])
        if not match or _CAMERAS.fullmatch(match[1].lower()):
            return set()
        found.add(match[1])
    return found if 1 < len(found) <= len(images) / 3 else set()


def _check_file_names(tree: Tree, parent: Folder, levels: _Levels) -> None:
    found = [_prefixes(folder.all_images()) for folder in parent.folders]
    if len(found) > 1 and len(shared := set.intersection(*found)) > 1:
        if all(map(names.split_named, shared)):
            remedy = "If those are splits, give each a folder."
        else:
            remedy = f"If those are the classes, give --label-pattern {shell.quote(_PREFIXED)}."
        said = (
            f"In each of {_paths(parent.folders)}, file names begin with "
            f"{abbreviate(sorted(shared))}. {remedy}"
        )
        if sum(not _VARIANTS.search(prefix) for prefix in shared) > 1:
            raise InputError(f"{said} To use the folders alone, give {levels.these}.")
        tree.notes.append(said)


def labels_remedy(images: list[str]) -> str:
    """How to give labels to images that have none."""
    if found := _prefixes(images):
        return (
            f"If the file names give them ({abbreviate(sorted(found))}), "
            f"give --label-pattern {shell.quote(_PREFIXED)}."
        )
    return (
        "Put them in one folder per class, add a CSV file with the columns path and label, "
        "or find the labels in their paths with --label-pattern."
    )
